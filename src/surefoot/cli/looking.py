"""The commands that run no step."""

import re
from dataclasses import asdict
from datetime import timedelta

from surefoot.cli import report, requests
from surefoot.cli.invocation import Invocation, read_plan
from surefoot.cli.status import Status
from surefoot.cli.story import Story
from surefoot.cli.words import counted, lines_of, moment
from surefoot.errors import SurefootError
from surefoot.journal.rows import payload
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool
from surefoot.values.codec import readable

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_GOAL_WIDTH = 100


def check(invocation: Invocation, file: str) -> Status:
    streams, text = invocation.streams, read_plan(file)
    agent = invocation.agent(acts=False)
    problems, flows = agent.check(text), agent.flows(text)
    if invocation.as_json:
        streams.put_json({"problems": list(map(asdict, problems)), "flows": list(map(asdict, flows))})
    else:
        for line in (*map(str, problems), *(f"note: {flow}, so that step will ask a person" for flow in flows)):
            streams.put(line)
    streams.say(f"The plan has {counted(len(problems), 'problem')}." if problems else "The plan is sound.")
    return Status.FAILED if problems else Status.DONE


def tools(invocation: Invocation) -> Status:
    streams, setup = invocation.streams, invocation.agent(acts=False)._setup
    own, team = setup.vocabulary.tools, setup.vocabulary.specialists
    if invocation.as_json:
        streams.put_json([_tool_data(tool, setup.catalog) for tool in setup.catalog])
        return Status.DONE
    if not setup.catalog:
        streams.say("There are no tools. Give some with --dir FOLDER or --tools FILE.py.")
    parts = [signatures(own)] if own else []
    for name, catalog in team.items():
        parts.append(f"# Specialist {name}: {setup.specialists[name].description}\n{signatures(catalog)}")
    for line in lines_of("\n\n".join(parts)) if parts else ():
        streams.put(line)
    return Status.DONE


def _tool_data(tool: Tool, catalog: Catalog) -> object:
    names = ("name", "description", "parameters", "returns", "effect", "resource", "approval", "untrusted", "guarded")
    return readable({name: getattr(tool, name) for name in names} | {"spelling": catalog.spelling(tool)})


def runs(invocation: Invocation, last: int | None) -> Status:
    streams, found = invocation.streams, invocation.reader().runs(last)
    if invocation.as_json:
        names = ("id", "goal", "status", "started")
        streams.put_json([readable({name: getattr(run, name) for name in names}) for run in found])
        return Status.DONE
    if not found:
        streams.say(f"There are no runs in {invocation.store}.")
    for run in found:
        goal = " ".join(run.goal.split()) or "(a written plan)"
        streams.put(
            f"{run.id}  {run.status:<9}  {moment(run.started)}  {goal[:_GOAL_WIDTH]}{'...' * (len(goal) > _GOAL_WIDTH)}"
        )
    return Status.DONE


def show(invocation: Invocation, run_id: str, as_lines: bool) -> Status:
    if as_lines and invocation.as_json:
        raise SurefootError("Give --json for the run as one object, or --jsonl for its journal, not both.")
    streams, reader = invocation.streams, invocation.reader()
    if as_lines:
        for event in reader.events(run_id):
            head = {"run_id": event.run_id, "seq": event.seq, "time": event.time, "kind": event.kind}
            streams.put_json(readable(head | payload(event)))
        return Status.DONE
    run = reader.get(run_id)
    if invocation.as_json:
        streams.put_json(run.to_dict())
        return Status.DONE
    events = [event for event in reader.events(run.id) if event.seq <= run._state.seq]  # It may be running now.
    for line in Story(run._state, events).lines():
        streams.put(line)
    for request in run.pending:
        streams.put(f"{requests.title(request)}: {request.message}")
        for way in requests.ways(invocation, run, request):
            streams.put(f"    {way}")
    return Status.DONE


def replay(invocation: Invocation, run_id: str) -> Status:
    run = invocation.reader(invocation.get(run_id)).replay(run_id)
    invocation.streams.say(f"Run {run.id} replays as it was recorded ({run.status}), with no tool or model called.")
    report.put_answer(invocation, run)
    return Status.DONE


def prune(invocation: Invocation, age: str) -> Status:
    if not (found := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", age.strip())):
        raise SurefootError(f"{age!r:.80} is not an age. Give a number and one of s, m, h, d and w, such as 30d.")
    pruned = invocation.reader().prune(timedelta(**{_UNITS[found[2]]: float(found[1])}))
    invocation.streams.say(f"Deleted {counted(len(pruned), 'run')}.")
    if invocation.as_json:
        invocation.streams.put_json(pruned)
    return Status.DONE
