"""What every strategy owes its user, as do the critic and a delegate inside a subplan."""

import asyncio
import threading
from unittest.mock import Mock

import pytest
from depot import ANSWER, GOAL, OPTIONS, script
from support import until

from surefoot import Approve, Budget, Deny, Happened, Reply
from surefoot.strategies import NAMES

ONE_ORDER = ["place_order fig 17"]
EACH_ONCE = ["stock fig", *ONE_ORDER, "track PO1"]


@pytest.fixture(params=OPTIONS)
def name(request):
    return request.param


def approve_until_it_ends(agent, run):
    while run.status == "waiting":
        agent.decide(run.id, run.pending[0].id, Approve())
        run = agent.resume(run.id)
    return run


def test_the_contract_covers_every_strategy():
    assert set(NAMES) <= set(OPTIONS)


def test_success(depot, name):
    agent = depot.agent(script(name), **OPTIONS[name])
    run = agent.run(GOAL)
    assert (run.status, run.answer, run.error) == ("done", ANSWER, None)
    assert depot.calls == EACH_ONCE
    assert run.usage.model_calls == len(script(name))
    assert [step.tool for step in run.steps if step.effect != "built-in"] == ["stock", "place_order", "track"]
    assert agent.replay(run.id).answer == ANSWER


def test_after_a_tool_fails_the_model_hears_why_and_no_write_is_repeated(depot, name):
    depot.hooks["track"] = Mock(side_effect=[ValueError("the van is lost"), None])
    run = depot.agent(script(name, "fails once"), **OPTIONS[name]).run(GOAL)
    assert (run.status, run.answer) == ("done", ANSWER)
    assert depot.orders == ONE_ORDER
    assert any("the van is lost" in prompt for prompt in depot.model.prompts)


def test_a_tool_that_stays_down_fails_the_run_with_the_reason(depot, name):
    depot.hooks["track"] = Mock(side_effect=ValueError("the van is lost"))
    replies = script(name, "is down") + ['give_up("tracking is down")'] * 2 * (name == "nested")
    run = depot.agent(replies, **OPTIONS[name]).run(GOAL)
    assert run.status == "failed"
    assert "tracking is down" in run.error
    assert depot.orders == ONE_ORDER


def test_killed_after_a_write_it_resumes_with_no_write_or_model_call_repeated(depot, name):
    depot.run_and_be_killed(name, at="track")
    (run,) = depot.agent([]).runs()
    recorded = run.usage.model_calls
    run = depot.agent(script(name)[recorded:], **OPTIONS[name]).resume(run.id)
    assert (run.status, run.answer) == ("done", ANSWER)
    assert depot.calls == [*EACH_ONCE, "track PO1"]
    assert recorded > 0
    assert recorded + len(depot.model.prompts) == run.usage.model_calls == len(script(name))


@pytest.mark.parametrize("name", ["react", "nested"])
def test_killed_during_a_delegates_write_it_waits_to_hear_what_happened(depot, name):
    depot.run_and_be_killed(name, at="place_order")
    (run,) = depot.agent([]).runs()
    agent = depot.agent(script(name)[run.usage.model_calls :], **OPTIONS[name])
    (doubt,) = agent.resume(run.id).pending
    assert (doubt.kind, doubt.tool) == ("in_doubt", "place_order")
    agent.decide(run.id, doubt.id, Happened("PO1"))
    assert agent.resume(run.id).answer == ANSWER
    assert depot.calls == EACH_ONCE


@pytest.mark.parametrize(
    "asking", [{"approve": "writes"}, {"approve": "plan"}, {"ordering": {"approval": True}}], ids=str
)
def test_nothing_changes_before_a_yes(depot, name, asking):
    agent = depot.agent(script(name), **OPTIONS[name], **asking)
    run = agent.run(GOAL)
    assert (run.status, depot.orders) == ("waiting", [])
    run = approve_until_it_ends(agent, run)
    assert (run.answer, depot.calls) == (ANSWER, EACH_ONCE)
    assert len(depot.model.prompts) == len(script(name))


def test_a_no_stops_the_write_and_reaches_a_model(depot, name):
    agent = depot.agent(script(name), {"approval": True}, **OPTIONS[name])
    run = agent.run(GOAL)
    assert run.pending[0].arguments == {"item": "fig", "quantity": 17}
    agent.decide(run.id, run.pending[0].id, Deny("Figs are out of season."))
    depot.agent([], {"approval": True}, **OPTIONS[name]).resume(run.id)
    assert depot.orders == []
    assert "Figs are out of season." in depot.model.prompts[0]


def test_the_budget_stops_each_model_call_and_none_is_lost(depot, name):
    agent = depot.agent(script(name), budget=Budget(model_calls=0), **OPTIONS[name])
    run = agent.run(GOAL)
    for spent in range(len(script(name))):
        assert ([request.kind for request in run.pending], len(depot.model.prompts)) == (["budget"], spent)
        agent.decide(run.id, run.pending[0].id, Reply({"model_calls": spent + 1}))
        run = agent.resume(run.id)
    assert (run.answer, depot.calls) == (ANSWER, EACH_ONCE)


def test_the_budget_counts_steps_at_any_depth(depot, name):
    agent = depot.agent(script(name), budget=Budget(steps=2), **OPTIONS[name])
    run = agent.run(GOAL)
    assert [request.kind for request in run.pending] == ["budget"]
    assert sum(step.attempts for step in run.steps) == 2
    assert (approve_until_it_ends(agent, run).answer, depot.calls) == (ANSWER, EACH_ONCE)


def test_after_a_cancel_nothing_more_starts(depot, name):
    reading, released = threading.Event(), threading.Event()
    depot.hooks["stock"] = lambda: (reading.set(), released.wait(60))
    agent = depot.agent(script(name), **OPTIONS[name])

    async def cancel_during_the_read():
        running = asyncio.create_task(agent.arun(GOAL))
        assert await asyncio.to_thread(reading.wait, 60)
        asked = len(depot.model.prompts)
        async with asyncio.TaskGroup() as group:
            group.create_task(agent.acancel(agent.runs()[0].id))
            await asyncio.to_thread(until, lambda: "cancel_asked" in [e.kind for e in agent.events(agent.runs()[0].id)])
            released.set()
        return await running, asked

    run, asked = asyncio.run(cancel_during_the_read())
    assert (run.status, agent.resume(run.id).status) == ("cancelled", "cancelled")
    assert (depot.calls, len(depot.model.prompts)) == (["stock fig"], asked)


def test_a_dry_run_changes_nothing(depot, name):
    run = depot.agent(script(name), **OPTIONS[name]).run(GOAL, dry_run=True)
    assert (run.status, depot.orders) == ("done", [])
    assert ("place_order", "skipped") in [(step.tool, step.status) for step in run.steps]


def test_undo_takes_back_the_write(depot, name):
    undo = Mock(return_value=None)
    agent = depot.agent(script(name), {"undo": undo}, **OPTIONS[name])
    assert agent.undo(agent.run(GOAL).id).not_undone == {}
    undo.assert_called_once_with({"item": "fig", "quantity": 17}, "PO1")
