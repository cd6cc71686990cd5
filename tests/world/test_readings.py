"""Readings that are missing, or are no ordinary number."""

import math

import numpy as np
import pytest

from surefoot import Agent, SurefootError, tool
from surefoot.world import World, action


def act(name, function=lambda: None, **rules):
    return action(**rules)(tool(function, name=name))


def drive(actions, seen, **options):
    world = World(actions, observe=lambda: seen, **options)
    return Agent(world=world, store=":memory:").run(plan='answer(achieve("through"))')


GUARDS = ["not gap < 1", "gap + 1 != 1", "not gap * 2", "not abs(gap) < 1", "gap != 0", "not (gap < 1 and gap > -1)"]


@pytest.mark.parametrize("needs", [*GUARDS, "not gap", "gap != 'wall'", "not close(gap)"])
def test_another_actions_test_for_none_lets_no_guard_pass(needs):
    actions = [act("go", needs=needs, effects="through"), act("beep", needs="gap == None", effects="alarm")]
    run = drive(actions, {"gap": None}, facts={"gap": 1}, functions={"close": bool})
    assert [step.tool for step in run.steps] == ["achieve"]
    assert "gap is unknown" in run.error or "gap has no value" in run.error


def test_a_rule_may_still_act_on_a_missing_number():
    actions = [act("go", needs="not gap < 1", effects="through"), act("beep", needs="gap == None", effects="alarm")]
    assert World(actions, observe=lambda: {"gap": None}).solve("alarm") == ["(beep)"]


@pytest.mark.parametrize("reading", ["ERR", "0.2", math.nan, np.float32("nan")])
@pytest.mark.parametrize("needs", GUARDS)
def test_a_reading_that_is_no_number_is_unknown(needs, reading):
    world = World([act("go", needs=needs, effects="through")], observe=lambda: {"gap": reading})
    assert "gap is unknown" in world.validate(["(go)"]).reason


def test_text_that_the_rules_expect_is_kept_and_still_cannot_be_ordered():
    actions = [act("go", needs="not gap < 1"), act("reset", needs="gap == 'ERR'")]
    world = World(actions, observe=lambda: {"gap": "ERR"})
    assert world.validate(["(reset)"]) and "gap = ERR" in world.validate(["(go)"]).reason


@pytest.mark.parametrize("unread", [None, "ERR", math.nan])
@pytest.mark.parametrize("when", [(), "gap == None"])
def test_a_missing_number_is_sensed_whatever_tests_it_for_none(unread, when):
    seen = {"gap": unread}
    scan = act("scan", lambda: seen.update(gap=3), needs=when, senses="gap")
    run = drive([act("go", needs="gap != None and gap > 1", effects="through"), scan], seen)
    assert run.answer == ["(scan)", "(go)"]


@pytest.mark.parametrize("needs", ["gap == UNKNOWN", "UNKNOWN == gap"])
def test_a_rule_may_ask_for_a_missing_reading(needs):
    assert drive([act("go", needs=needs, effects="through")], {"gap": None}, facts={"gap": 1}).answer == ["(go)"]


def test_a_dead_sensor_is_named():
    run = drive([act("go", needs="gap > 1", effects="through"), act("scan", senses="gap")], {"gap": None})
    assert "Sensing gave no reading of gap." in run.error


@pytest.mark.parametrize("needs", ["gap > 1", "gap - 0.5 > 1", "1 / gap == 0", "min(gap, 2.5) == 2.5", "gap == inf"])
def test_an_infinite_reading_is_a_number(needs):
    go = act("go", needs=needs, effects="through")
    assert drive([go], {"gap": np.float64("inf")}).answer == ["(go)"]


@pytest.mark.parametrize("needs", ["gap > 1", "gap - gap < 1", "not gap - gap < 1"])
def test_what_does_not_hold_of_minus_infinity(needs):
    assert "gap = -inf" in World([act("go", needs=needs)], facts={"gap": -math.inf}).validate(["(go)"]).reason


def test_a_reading_that_no_world_can_hold_is_named():
    run = drive([act("go", needs="gap('left') > 1", effects="through")], {"gap": {"left": 1j}})
    assert "The fact gap(left) cannot be read." in run.error


def test_senses_without_a_facts_arguments_is_shown_them():
    with pytest.raises(SurefootError, match=r"write link\(_, _\)"):
        World([act("look", senses="link"), act("go", needs="link('a', 'b')")])


def test_usefulness_is_a_function():
    with pytest.raises(SurefootError, match="For a dict of scores"):
        World([act("go")]).applicable({"(go)": 1})
