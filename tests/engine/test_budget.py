"""One budget for a run, across parallel and nested work and across restarts."""

import asyncio
import time

import pytest
from engine.helpers import die, killed, kinds, needs_fork, resume_latest, settle, statuses

from surefoot import Approve, Budget, Deny, Reply, SurefootError, Usage
from surefoot.models.base import Completion, Model, ModelError
from surefoot.testing import ScriptedModel, call

SENDS = "for n in range(5):\n    send(str(n))\nanswer(1)"
THOUGHTS = 'answer(len([think("Describe it", n) for n in range(50)]))'


class Metered(Model):
    """Each call leaves a mark, and takes 100 tokens and a cent."""

    name = "metered"

    def __init__(self, desk, dies_at=None):
        self._desk, self._dies_at = desk, dies_at

    async def complete(self, request, on_text=None):
        self._desk.mark("call")
        is_fatal = len(self._desk.marks) == self._dies_at
        await asyncio.sleep(0)  # Calls that share a commit all begin before one ends.
        if is_fatal:
            die()
        return Completion("words", Usage(1, 90, 10, 0.01))


@pytest.mark.parametrize("resource", [None, "{text}"], ids=["in turn", "in parallel"])
def test_running_out_pauses_with_partial_results_and_each_yes_gives_as_much_again(desk, resource):
    agent = desk.agent(desk.sender(resource=resource), budget=Budget(steps=2))
    run = agent.run(plan=SENDS)
    for sent in (2, 4):
        assert (run.status, kinds(run), statuses(run)) == ("waiting", ["budget"], ["done"] * sent)
        assert sorted(desk.marks) == list("0123"[:sent])
        run = settle(agent, run, Approve())
    assert (run.status, len(desk.marks)) == ("done", 5)


def test_a_budget_that_is_just_enough_asks_nothing(desk):
    agent = desk.agent(model=ScriptedModel([SENDS]), budget=Budget(steps=5, model_calls=1, replans=0))
    assert agent.run("Send five").status == "done"


@pytest.mark.parametrize("value", [3, {"steps": 3}, Budget(steps=3)])
def test_a_reply_sets_the_limit(desk, value):
    agent = desk.agent(budget=Budget(steps=1))
    assert (kinds(settle(agent, agent.run(plan=SENDS), Reply(value))), len(desk.marks)) == (["budget"], 3)


@pytest.mark.parametrize("value", [1, -1, "lots", None, True, float("nan"), {"step": 9}, {"tokens": 9}])
def test_a_limit_that_would_not_help_is_refused(desk, value):
    agent = desk.agent(budget=Budget(steps=1))
    run = agent.run(plan=SENDS)
    with pytest.raises(SurefootError):
        settle(agent, run, Reply(value))
    assert agent.get(run.id).pending == run.pending


def test_a_plan_cannot_catch_a_budget_that_is_not_raised(desk):
    agent = desk.agent(model=(model := ScriptedModel([])), budget=Budget(steps=1))
    run = settle(
        agent, agent.run(plan='send("a")\ntry:\n    send("b")\nexcept Exception:\n    pass\nanswer(1)'), Deny()
    )
    assert (run.status, statuses(run), model.prompts) == ("failed", ["done"], []) and "steps 1" in run.error


@pytest.mark.parametrize("budget", [Budget(model_calls=20), Budget(tokens=2000), Budget(cost=0.195)])
def test_a_fan_out_does_not_overrun_it(desk, budget):
    run = desk.agent(model=Metered(desk), budget=budget).run(plan=THOUGHTS)
    assert (kinds(run), run.usage.model_calls, len(desk.marks)) == (["budget"], 20, 20)


@needs_fork
def test_one_budget_covers_a_fan_out_that_is_killed_midway_and_the_calls_that_were_lost(desk):
    killed(lambda: desk.agent(model=Metered(desk, dies_at=12), budget=Budget(tokens=3000)).run(plan=THOUGHTS))
    agent = desk.agent(model=Metered(desk))
    run = resume_latest(agent)
    assert (kinds(run), len(desk.marks)) == (["budget"], 30)
    lost = 30 - run.usage.model_calls
    run = settle(agent, run, Reply(10_000))
    assert (run.answer, run.usage.model_calls, len(desk.marks)) == (50, 50, 50 + lost)


@pytest.mark.parametrize(
    "replies",
    [['answer(subplan("Send"))', SENDS], ['answer(delegate("Send"))', [call("send", text=n) for n in "01234"], "ok"]],
)
def test_nested_steps_draw_on_the_same_budget(desk, replies):
    agent = desk.agent(model=ScriptedModel(replies), budget=Budget(steps=3))
    run = agent.run("Send")
    assert (kinds(run), desk.marks) == (["budget"], ["0", "1"])
    assert (settle(agent, run, Approve()).status, desk.marks) == ("done", list("01234"))


def test_replans_are_counted(desk):
    model = ScriptedModel([f'send("{n}")\nreplan("more")' for n in range(9)])
    assert (kinds(desk.agent(model=model, budget=Budget(replans=2)).run("Send")), len(desk.marks)) == (["budget"], 3)


def test_time_counts_while_running_and_not_while_waiting(desk):
    agent = desk.agent(desk.sender(after=lambda _: time.sleep(0.6)), budget=Budget(seconds=0.5))
    run = agent.run(plan='send(ask("What?"))\nsend("b")\nanswer(1)')
    time.sleep(0.6)
    run = settle(agent, run, Reply("a"))
    assert (kinds(run), desk.marks) == (["budget"], ["a"]) and "seconds 0.5" in run.pending[0].message


@pytest.mark.parametrize("budget", [lambda: Budget(steps=-1), lambda: Budget(cost="1"), lambda: {"step": 1}, lambda: 5])
def test_a_bad_budget_is_refused(desk, budget):
    with pytest.raises(SurefootError, match="budget"):
        desk.agent(budget=budget())


class Unsteady(Model):
    name = "unsteady"

    def __init__(self, *outcomes):
        self.outcomes = list(outcomes)

    async def complete(self, request, on_text=None):
        if isinstance(outcome := self.outcomes.pop(0), ModelError):
            raise outcome
        return outcome


def test_attempts_that_fail_after_the_provider_took_them_up_count(desk):
    model = Unsteady(*(ModelError("cut off", transient=True, usage=Usage(1, 90, 10, 0.01)) for _ in range(4)))
    run = desk.agent(model=model, budget=Budget(cost=0.02)).run("Go")
    assert (kinds(run), run.usage, len(model.outcomes)) == (["budget"], Usage(2, 180, 20, 0.02), 2)


def test_a_budget_on_cost_stops_a_model_with_no_price_and_keeps_its_reply(desk):
    unpriced = Completion("answer(1)", Usage(1, 90, 10), priced=False)
    agent = desk.agent(model=Unsteady(unpriced), budget=Budget(cost=1))
    run = agent.run("Go")
    assert (run.status, "unsteady has no known price" in run.error) == ("failed", True)
    assert agent.resume(run.id).answer == 1
    assert desk.agent(model=Unsteady(unpriced), budget=Budget(tokens=500)).run("Go").answer == 1
