"""Actions in functions and `while` loops are simulated, monitored and mended like any others."""

import pytest
from world.acting.town import Town, told

from surefoot.testing import ScriptedModel

GO = 'def go(to):\n    return drive("v", to)\n'


def test_an_unsound_call_of_a_function_is_refused_before_any_change():
    run = (town := Town()).agent().run(plan=GO + 'go("b")\ngo("e")\nanswer(1)')
    assert (run.status, town.calls) == ("failed", []) and "line 2: drive" in run.error


@pytest.mark.parametrize(
    "plan",
    [
        GO + 'answer([go("b"), go("c"), go("d")][-1])',
        'left = list("bcd")\nwhile left:\n    to = left.pop(0)\n    last = drive("v", to)\nanswer(last)',
        'def go(to):\n    last = drive("v", to[0])\n    return go(to[1:]) if to[1:] else last\nanswer(go("bcd"))',
    ],
)
def test_one_call_or_pass_is_mended(plan):
    agent = (town := Town()).agent()
    town.after["drive v b"].append(lambda: town.close("b", "c"))
    run = agent.run(plan=plan)
    assert (run.answer, "".join(each[-1] for each in town.calls)) == ("v is at d", "bafedcd")
    assert agent.replay(run.id).answer == "v is at d"


@pytest.mark.parametrize(
    "plan",
    [
        'left = list("bf")\ndrive("v", left.pop(0))\nanswer(1)',
        'left = list("bf")\ndef take():\n    return left.pop(0)\ndrive("v", take())\nanswer(1)',
        'to = "f"\ndef go(to):\n    answer(drive("v", to))\ngo("b")',
    ],
)
def test_the_planner_is_asked_if_the_statement_would_do_something_else_a_second_time(plan):
    town = Town()
    town.before["drive v b"].append(ValueError("stalled"))
    run = town.agent(model=ScriptedModel([plan, 'give_up("asked")'])).run("Go")
    assert (run.error, town.calls) == ("asked", ["drive v b"])


def test_a_repair_goes_before_the_call_that_needs_it():
    plan = GO + 'go("b")\ngo("d")\nanswer("there")'
    agent = (town := Town()).agent(model=ScriptedModel([plan]))
    run = agent.run("Go")
    assert (run.answer, told(agent, run), town.calls) == ("there", ["repaired"], [f"drive v {to}" for to in "bcd"])


def test_a_goal_is_not_reached_by_calling_a_function_again():
    town = Town({"v": "a"}, {"p": "a"})
    town.after["drive v b"].append(lambda: town.place.update(p="b"))
    model = ScriptedModel([GO + 'load("v", "p")\nanswer(go("b"))', 'give_up("asked")'])
    run = town.agent(world=town.world(goal="place(p) == v"), model=model).run("Go")
    assert (run.error, town.calls) == ("asked", ["load v p", "drive v b"])
