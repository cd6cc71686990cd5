"""Whose turn it is: priorities, suspension, people, and planning ahead."""

import asyncio
import re

import pytest
from support import until_async
from world.goals.house import House, outcomes

from surefoot import Agent, Approve, Budget, RunBusy, SurefootError, tool
from surefoot.testing import ScriptedModel
from surefoot.world import Goals, fast_forward


def test_goals_are_taken_by_priority_and_then_by_age():
    house = House()
    goals = house.goals()
    for room, priority in zip("bcdef", ["normal", "high", "normal", "pre-emptive", "high"], strict=True):
        assert goals.add(achieve=f"here == {room}", priority=priority).status == "queued"
    assert outcomes(goals.run()) == [(number, "done") for number in (4, 2, 5, 1, 3)]
    assert [run.status for run in house.agent.runs()] == ["done"] * 5
    assert goals.run() == []


def test_a_high_goal_goes_next_and_interrupts_nothing():
    house = House(dirty="a")
    goals = house.goals()
    goals.add(achieve="here == c")
    goals.add(achieve="here == b")
    house.after["go b"].append(lambda: goals.add(achieve="not dirty(a)", priority="high"))
    assert outcomes(goals.run()) == [(1, "done"), (3, "done"), (2, "done")]
    assert house.calls == ["go b", "go c", "go b", "go a", "sweep a", "go b"]


def test_a_preemptive_goal_suspends_work_which_is_then_checked_and_resumed():
    house, seen = House(dirty="ae"), []
    goals = house.goals()
    first = goals.add(achieve="not dirty(e)")
    house.after["go c"].append(lambda: goals.add(achieve="not dirty(a)", priority="preemptive"))
    house.after["go a"].append(lambda: goals.add(achieve="here == f", priority="high"))
    house.after["sweep a"].append(lambda: seen.extend(outcomes(goals.all())))
    assert outcomes(goals.run()) == [(2, "done"), (1, "done"), (3, "done")]
    assert seen == [(1, "suspended"), (2, "running"), (3, "queued")]
    assert ", ".join(house.calls) == "go b, go c, go b, go a, sweep a, go b, go c, go d, go e, sweep e, go f"
    assert "Redoing 2 actions that the world has undone." in house.notes(goals.get(first))
    assert house.agent.replay(goals.get(first).run.id).status == "done"


def test_what_the_preemptive_goal_has_done_is_not_done_again():
    house = House(dirty="d")
    goals = house.goals()
    goals.add(achieve="not dirty(d)")
    house.after["go b"].append(lambda: goals.add(achieve="here == d", priority="preemptive"))
    assert outcomes(goals.run()) == [(2, "done"), (1, "done")]
    assert house.calls == ["go b", "go c", "go d", "sweep d"]


def test_a_written_plan_is_patched_after_its_suspension():
    house = House()
    goals = house.goals()
    goals.add(plan='go("b")\ngo("c")\ngo("d")\nanswer("there")')
    house.after["go c"].append(lambda: goals.add(achieve="here == a", priority="preemptive"))
    assert goals.run()[1].run.answer == "there"
    assert house.calls == ["go b", "go c", "go b", "go a", "go b", "go c", "go d"]


def test_with_no_world_a_step_under_way_finishes_before_the_preemptive_goal_starts():
    log = []

    async def work(name: str):
        log.append(f"start {name}")
        if name == "one":
            goals.add(plan='work("urgent")\nanswer(1)', priority="preemptive")
            await asyncio.sleep(1)  # Simulated time passes only once all else that can happen has.
        log.append(f"end {name}")

    goals = Goals(Agent([work], store=":memory:"))
    goals.add(plan='work("one")\nwork("two")\nanswer(1)')
    fast_forward(goals.arun())
    assert log == ["start one", "end one", "start urgent", "end urgent", "start two", "end two"]


def test_a_preemptive_goal_does_not_wait_for_a_slow_planner():
    house = House()

    async def slow(_):
        goals.add(achieve="here == b", priority="preemptive")
        await until_async(lambda: house.calls)
        return 'answer(achieve("here == c"))'

    goals = house.goals(model=ScriptedModel([slow]))
    goals.add("Go to c")
    assert outcomes(goals.run()) == [(2, "done"), (1, "done")]
    assert house.calls == ["go b", "go c"]


def test_a_goal_that_waits_for_a_person_keeps_its_turn_against_its_equals_only():
    house = House(dirty="a")
    goals = house.goals(world=house.world(sweep={"approval": True}))
    first = goals.add(achieve="not dirty(a)")
    goals.add(achieve="here == c")
    assert outcomes(goals.run()) == [(1, "waiting"), (2, "queued")]
    goals.add(achieve="here == b", priority="high")
    assert outcomes(goals.run()) == [(3, "done"), (1, "waiting"), (2, "queued")]
    while (run := goals.get(first).run).pending:
        house.agent.decide(run.id, run.pending[0].id, Approve())
        goals.run()
    assert house.calls == ["go b", "go a", "sweep a", "go b", "go c"]


def test_each_goal_has_the_budget_and_a_failure_leaves_the_rest_alone():
    house = House()
    goals = house.goals(budget=Budget(steps=3))
    goals.add(achieve="burning(a)")
    goals.add(achieve="here == c")
    goals.add(achieve="here == f")
    impossible, near, far = goals.run()
    assert "No actions can achieve burning(a)" in impossible.run.error
    assert (impossible.status, near.status, far.run.pending[0].kind) == ("failed", "done", "budget")


def test_serving_takes_goals_and_decisions_as_they_come_and_stops_at_a_step_boundary():
    house = House()
    goals = house.goals(approve="writes")
    house.after["go c"].append(goals.stop)

    async def story():
        serving = asyncio.create_task(goals.aserve())
        goal = goals.add(achieve="here == e")
        await until_async(lambda: goals.get(goal).status == "waiting")
        with pytest.raises(RunBusy, match="being pursued by process"):
            await Goals(house.agent).arun()
        run = goals.get(goal).run
        await house.agent.adecide(run.id, run.pending[0].id, Approve())
        await serving

    asyncio.run(story())
    assert (outcomes(goals.all()), house.here) == ([(1, "suspended")], "c")
    assert (outcomes(goals.run()), house.calls) == ([(1, "done")], ["go b", "go c", "go d", "go e"])


def test_cancelling_a_queued_goal_and_a_running_one():
    house = House()
    goals = house.goals()
    running, queued, _ = (goals.add(achieve=f"here == {room}") for room in "fea")
    assert goals.cancel(queued).status == "cancelled"

    async def story():
        house.after["go b"].append(asyncio.Event().wait)
        pursuing = asyncio.create_task(goals.arun())
        await until_async(lambda: house.calls)
        assert (await goals.acancel(running)).status == "cancelled"
        return await pursuing

    assert outcomes(asyncio.run(story())) == [(1, "cancelled"), (3, "done")]
    assert (house.calls, goals.get(queued).run, goals.cancel(3).status) == (["go b", "go a"], None, "done")


def test_the_next_goal_is_solved_while_this_one_acts():
    house = House(dirty="b")
    goals = house.goals()
    house.after["go b"].append(lambda: asyncio.sleep(1))
    goals.add(achieve="here == d")
    goals.add(achieve="not dirty(b)")
    assert house.notes(fast_forward(goals.arun())[1]) == ["Solved ahead: 3 actions."]


def test_a_plan_solved_ahead_is_dropped_if_the_world_turns_out_otherwise():
    house = House()
    goals = house.goals()
    house.after["go b"].append(lambda: asyncio.sleep(1))
    house.after["go c"].append(lambda: house.burning.add("c"))
    goals.add(achieve="here == c")
    goals.add(achieve=["here == b", "not burning(c)"])
    assert house.notes(fast_forward(goals.arun())[1]) == ["Solved: 2 actions."]
    assert house.calls[2:] == ["douse c", "go b"]


def test_a_model_plans_the_next_goal_while_this_one_acts_and_none_of_its_steps_start():
    house = House(dirty="d")

    @tool(effect="read")
    def where() -> str:
        return house.here

    model = ScriptedModel(['room = where()\nsweep("d")\nanswer(room)'])
    goals = house.goals(where, model=model)
    house.after["go b"].append(lambda: until_async(lambda: model.prompts))
    house.after["go c"].append(lambda: until_async(lambda: goals.get(2).run.interrupted))
    goals.add(achieve="here == d")
    goals.add("Sweep, and say where")
    run = goals.run()[1].run
    assert (run.answer, run.usage.model_calls, house.calls[-1]) == ("d", 1, "sweep d")
    assert "here = d" in model.prompts[0]


@pytest.mark.parametrize(("fire", "answer", "calls"), [("", "nothing", 1), ("e", "e", 2)])
def test_an_answer_written_ahead_stands_only_if_the_world_is_as_expected(fire, answer, calls):
    house = House()
    model = ScriptedModel(lambda prompt: f"answer({[*re.findall(r'(?m)^burning.(.).$', prompt), 'nothing'][0]!r})")
    goals = house.goals(model=model)
    house.after["go b"].append(lambda: until_async(lambda: model.prompts))
    house.after["go c"].append(lambda: house.burning.update(fire))
    goals.add(achieve="here == c")
    goals.add("What is burning?")
    run = goals.run()[1].run
    assert (run.answer, run.usage.model_calls) == (answer, calls)


def test_a_goal_whose_model_is_out_of_reach_is_kept_and_tried_again():
    replies = [None, "answer('at last')"]
    goals = Goals(Agent(model=ScriptedModel(lambda _: replies.pop(0)), store=":memory:"))
    goals.add("Say something")
    goals.add(plan="answer(2)")
    assert outcomes(goals.run()) == [(2, "done"), (1, "failed")]
    assert goals.run()[0].run.answer == "at last"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda goals: goals.add(), "Give one of these"),
        (lambda goals: goals.add("  "), "Give one of these"),
        (lambda goals: goals.add("Go", achieve="here == b"), "Give one of these"),
        (lambda goals: goals.add(achieve=[]), "at least one fact"),
        (lambda goals: goals.add(achieve=7), "A goal is a fact"),
        (lambda goals: goals.add(achieve="drity(a)"), "no fact 'drity'. Did you mean 'dirty'"),
        (lambda goals: goals.add(achieve="not bel"), "no fact 'bel'. Did you mean 'bell'"),
        (lambda goals: goals.add(plan="fly()\nanswer(1)"), "does not pass the check.*fly"),
        (lambda goals: goals.add("Go", priority="urgent"), "priority is"),
        (lambda goals: goals.add("Go", key=3), "key is text"),
        (lambda goals: goals.believe("wet(a)"), "no fact 'wet'"),
        (lambda goals: goals.get(1), "no goal 1"),
        (lambda goals: goals.cancel("x"), "no goal 'x'"),
        (lambda _: Goals(House().world()), "takes an Agent"),
        (lambda _: Goals(Agent(store=":memory:"), name="a/b"), "name is"),
        (lambda _: Goals(Agent(store=":memory:"), look_every=0), "look_every"),
        (lambda _: Goals(Agent(store=":memory:")).add(achieve="lit"), "needs a world model"),
    ],
)
def test_bad_input_is_named_and_adds_nothing(call, message):
    goals = House().goals()
    with pytest.raises(SurefootError, match=message):
        call(goals)
    assert goals.all() == []


def test_a_served_goal_goes_on_when_its_sleep_ends(skip):
    goals = Goals(Agent(store=":memory:"))
    goal = goals.add(plan="import time\ntime.sleep(3600)\nanswer(1)")

    async def served():
        serving = asyncio.create_task(goals.aserve())
        await until_async(lambda: goals.get(goal).status == "waiting")
        skip(3600)
        await until_async(lambda: goals.get(goal).status == "done")
        goals.stop()
        await serving

    asyncio.run(served())
    assert goals.get(goal).run.answer == 1
