"""The second promise: every later release opens, whole, the stores and skill files of every earlier one."""

import asyncio
import gzip
import json
from datetime import date
from importlib.metadata import version

import pytest
from compatibility import replanned
from compatibility.release import RELEASES, agent_of, reading

from surefoot import Approve, Happened, Reply
from surefoot.world import Goals


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def done():
    return []


@pytest.fixture
def agent(release, tmp_path, done):
    """Its model has no reply, so all that it does comes from the store."""
    (tmp_path / "runs.db").write_bytes(gzip.decompress((release / "runs.db.gz").read_bytes()))
    return agent_of(tmp_path / "runs.db", done=done)


def as_then(now, then):
    """Less the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], each) for key, each in then.items() if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def by_goal(agent):
    return {run.goal: run for run in agent.runs()}


def test_this_version_has_left_a_store():
    assert (RELEASES / version("surefoot")).is_dir(), "run: PYTHONPATH=tests python tests/compatibility/release.py"


def test_everything_reads_as_it_did(release, agent):
    then = json.loads(gzip.decompress((release / "reading.json.gz").read_bytes()))
    assert as_then(reading(agent), then) == then


def test_finished_runs_replay_and_can_be_undone(agent, done):
    for run in agent.runs():
        assert run.status != "done" or agent.replay(run.id).answer == run.answer
    runs = by_goal(agent)
    assert runs["Mend a plan"].answer == {"size": 5000, (1, 2): {0.5}, "on": date(2030, 1, 1)}
    assert (agent.undo(runs["Order 5 of plum"].id).not_undone, done) == ({}, ["took back order for plum"])


@pytest.mark.parametrize(
    ("goal", "decision", "answer", "changes"),
    [
        ("Wait for an answer", Reply(4), 7, []),
        ("Wait in doubt", Happened(), "rung", []),
        ("Wait for a yes", Approve(), 5, ["paid 3"]),
        ("Wait for a second plan", Approve(), "order for date", ["2 date"]),
    ],
)
def test_waiting_runs_go_on_and_do_nothing_twice(agent, done, goal, decision, answer, changes):
    run = by_goal(agent)[goal]
    agent.decide(run.id, run.pending[0].id, decision)
    assert (agent.resume(run.id).answer, done) == (answer, changes)


def test_skills_run_from_the_store_and_from_their_files(release, agent, done):
    agent.skills.load(release / "reorder.skill", "loaded")
    for name in ("reorder", "loaded"):
        assert agent.skills.run(name, item="lime", quantity=2).answer == "order for lime"
    assert done == ["2 lime"] * 2


def test_memories_are_found_and_cached_plans_reused(agent):
    assert [hit.source for hit in agent.memory.search("keeping cold")] == ["handbook"]
    assert [found.answer for found in agent.memory.follow("fig", ["supplied_by", "based_in"])] == ["Faro"]
    run = agent.run("Count the fig crates")
    assert (run.answer, run.usage.model_calls) == (3, 0)


def test_queued_goals_are_pursued(agent):
    assert [(goal.status, goal.run.answer) for goal in Goals(agent).run()] == [("done", 6)]


@pytest.mark.parametrize(
    ("goal", "answer", "changes"),
    [
        ("Done, by another approach", "order for fig", []),
        ("Done, with a read that ran ahead", 3, []),
        ("Wait after a reused step", "order for fig", ["paid 5"]),
        ("Wait before a rerun's rest", "order for fig", ["paid 5", "1 nut"]),
        ("Wait in a delegate", "Ordered.", ["paid 5"]),
    ],
)
def test_runs_with_reused_steps_replay_and_go_on(release, tmp_path, done, goal, answer, changes):
    (tmp_path / "runs.db").write_bytes(gzip.decompress((release / "replanned.db.gz").read_bytes()))
    agent = replanned.agent_of(tmp_path / "runs.db", done, ["Ordered."])
    run = by_goal(agent)[goal]
    assert "reused" in {step.status for step in run.steps} or "delegate" in goal
    if run.pending:
        agent.decide(run.id, run.pending[0].id, Approve())
        agent.resume(run.id)
    assert (agent.replay(run.id).answer, done) == (answer, changes)


def test_a_waiting_follow_up_goes_on_with_the_background_that_0_1_0_gave_it():
    def as_then(started):
        started.after, started.background, started.inputs = "gone", "Goal: Count the figs\nAnswer: 3", {"previous": 3}

    async def begin(runtime):
        return await runtime.advance(await runtime.begin("Pay for them", None, runtime.watcher, prepare=as_then))

    def last_plan(prompt):
        return "answer(previous)" if prompt.count("Count the figs") == 1 else "answer(0)"

    agent = replanned.agent_of(":memory:", done := [], ['pay(previous)\nreplan("More.")', last_plan, last_plan])
    run = asyncio.run(begin(agent._runtime))
    agent.decide(run.id, run.pending[0].id, Approve())
    assert (agent.resume(run.id).answer, agent.run("And?", after=run).answer, done) == (3, 3, ["paid 3"])
