"""The events, step ids and request keys of a broad set of runs. Waiting runs depend on them, so they must not drift.

After a change that is meant: SUREFOOT_PIN=1 python3 dev.py test tests/compatibility/test_pinned.py
"""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest
from compatibility import release, replanned
from depot import GOAL, OPTIONS, Depot, script
from engine.intents import Case

PINNED = Path(__file__).with_name("pinned.json")
_DETAILS = ("about", "author", "ending", "cause", "status", "source", "decision", "retrying", "in_doubt")


def outline(agent, run):
    """What happened to each step, model call, request and plan. Among those, the order is partly chance."""
    subjects, requests = defaultdict(list), {}
    for event in agent.events(run.id):
        if event.kind == "tools_noted":
            continue  # A read that starts while the plan is being written notes its tool, so their number is chance.
        if event.kind == "requested":
            requests[event.request] = event.key
        subject = requests.get(getattr(event, "request", None)) or getattr(event, "step", getattr(event, "key", None))
        details = [str(value) for name in _DETAILS if (value := getattr(event, name, None)) not in (None, False, "")]
        if event.kind == "run_forked":
            subject, details = None, []
        subjects[subject or "run"].append(":".join([event.kind, *details]))
    return {subject: " ".join(kinds) for subject, kinds in sorted(subjects.items())}


def strategy(name, tracking, folder):
    depot, failures = Depot(folder), [ValueError("the van is lost")] * (tracking == "fails once")

    def track():
        if failures:
            raise failures.pop()

    depot.hooks["track"] = track
    agent = depot.agent(script(name, tracking), **OPTIONS[name])
    return [outline(agent, agent.run(GOAL))]


def everything(folder):
    agent = release.fill(folder / "runs.db")
    return [outline(agent, run) for run in agent.runs()]


def replanning(goal, folder):
    agent = replanned.agent_of(":memory:", [], replanned.REPLIES[goal])
    return [outline(agent, agent.run(goal))]


def recovery(seed, folder):
    run = (case := Case(seed)).run()
    return [outline(case.agent, run)]


def _takes_turns(case):
    return "think" not in case.text and all(each.tool not in ("pay", "mail") for each in case.meant)


RUNS = {
    **{f"{name}, {way}": (strategy, name, way) for name in OPTIONS for way in ("works", "fails once")},
    "one of everything": (everything,),
    **{goal: (replanning, goal) for goal in replanned.REPLIES if "ahead" not in goal},
    **{f"recovery {seed}": (recovery, seed) for seed in range(120) if _takes_turns(Case(seed))},
}


@pytest.mark.parametrize("name", RUNS)
def test_runs_go_as_they_did(name, tmp_path):
    function, *given = RUNS[name]
    found, pinned = function(*given, tmp_path), json.loads(PINNED.read_text())
    if os.environ.get("SUREFOOT_PIN"):
        PINNED.write_text(json.dumps(pinned := pinned | {name: found}, indent=1) + "\n")
    assert found == pinned[name]
