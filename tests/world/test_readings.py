"""Readings that are missing, or are no ordinary number."""

import itertools
import math
import re

import numpy as np
import pytest

from surefoot import Agent, SurefootError, tool
from surefoot.world import Goals, World, action, load, rule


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


@pytest.mark.parametrize("reading", ["ERR", "0.2", math.nan, np.float32("nan"), True, False, []])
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


@pytest.mark.parametrize("seen", [{"gas": {"lab": []}}, {"gas(lab)": {}}, {"gas": {"lab": np.array([])}}])
def test_an_empty_list_is_no_reading_of_one_fact(seen):
    assert (
        "gas(lab) is unknown"
        in World([act("go", needs="not gas('lab')")], observe=lambda: seen).validate(["(go)"]).reason
    )


@pytest.mark.parametrize("empty", [[], {}, (), set()])
def test_an_empty_list_says_none_of_a_kind_a_fact_with_arguments_or_an_optional_variable(empty):
    go = act("go", needs=["not gas('lab')", "not any(True for each in box)", "held == None"])
    seen = dict.fromkeys(["gas", "box", "held"], empty)
    world = World([go], facts={"gas": ["lab"], "held": "cup"}, objects={"box": ["tin"]}, observe=lambda: seen)
    assert world.validate(["(go)"])


def test_false_takes_a_row_out_of_a_table_of_numbers_and_true_is_unknown():
    seen = {"length": {"a": False, "b": True}}
    world = World([act("go", lambda to: None, needs="length(to) < 30")], observe=lambda: seen)
    assert "length(a) has no value" in world.validate(["(go a)"]).reason
    assert "length(b) is unknown" in world.validate(["(go b)"]).reason


def test_sensors_that_fail_in_turn_are_read_together():
    reports = itertools.cycle([{"left": 2, "right": None}, {"left": None, "right": 2}])
    world = World([act("go", needs="left > 1 and right > 1")], observe=lambda: next(reports))
    assert Agent(world=world, store=":memory:").run(plan="answer(go())").status == "done"


def test_a_second_look_does_not_bring_back_what_the_first_has_replaced():
    reports = iter([{"safe": False, "gap": None}])
    go, facts = act("go", needs="safe and gap > 1"), {"safe": True, "gap": 3}
    world = World([go], facts=facts, observe=lambda: next(reports, {"gap": 2}))
    assert "go() needs safe" in Agent(world=world, store=":memory:").run(plan="answer(go())").error


def test_a_fact_that_no_look_has_read_stays_unknown_when_the_rest_of_its_table_is_back():
    reports = itertools.chain([[], None], itertools.repeat({"lab": None}))
    world = World([act("go", needs="not gas('lab')")], observe=lambda: {"gas": next(reports)})
    run = Agent(world=world, store=":memory:").run(plan="answer(go())")
    assert run.status == "failed" and "gas(lab) is unknown" in run.error


def test_an_unknown_fact_is_named_once():
    world = World([act("go", needs="gap > 1", effects="gap = 5")], observe=lambda: {"gap": None})
    run = Agent(world=world, store=":memory:").run(plan='answer(achieve("gap == 5"))')
    assert run.error.count("gap is unknown") == 1


def test_a_bare_result_beside_an_observer_is_no_reading_and_the_error_says_what_to_return():
    run = drive([act("go", needs="clear", effects="through"), act("scan", lambda: True, senses="clear")], {})
    assert "scan returned True, which is no reading" in run.error and "{'clear': ...}" in run.error


def test_a_bare_result_for_a_pattern_is_not_taken_for_nothing_found():
    actions = [act("go", needs="not gas('lab')", effects="through"), act("scan", lambda: ["lab"], senses="gas(_)")]
    run = Agent(world=World(actions), store=":memory:").run(plan='answer(achieve("through"))')
    assert "returns a dict of them, not ['lab']" in run.error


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


NO_FLAGS = ["ERR", "false", "", np.str_("ERR"), -1, 0.5, math.nan, ("ERR", 5), [], {}, ()]


@pytest.mark.parametrize("reading", NO_FLAGS)
@pytest.mark.parametrize("needs", ["clear", "not clear", "clear != False", "clear != True", "1 if clear else 0"])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_flags_reading_that_is_neither_true_nor_false_is_unknown(needs, reading, is_given):
    facts = {"clear": "ERR"} if is_given else {}
    run = drive([act("go", needs=needs, effects="through")], {"clear": reading}, facts=facts)
    assert [step.tool for step in run.steps] == ["achieve"] and "clear is unknown" in run.error


@pytest.mark.parametrize("reading", [True, False, 1, 0, 1.0, np.True_, np.False_, np.uint8(1), np.array(False)])
def test_a_flag_may_be_read_as_any_boolean_or_as_0_or_1(reading):
    world = World([act("go", needs="clear"), act("wait", needs="not clear")], observe=lambda: {"clear": reading})
    assert list(world.applicable()) == ["(go)" if reading else "(wait)"]


@pytest.mark.parametrize(("more", "good"), [("True", True), ("clear > 9", 2)])
def test_another_actions_test_for_a_fault_lets_no_guard_pass(more, good):
    seen = {"clear": "ERR"}
    actions = [act("go", needs="clear"), act("reset", needs="clear == 'ERR'"), act("hum", needs=f"False and {more}")]
    world = World(actions, observe=lambda: seen)
    assert list(world.applicable()) == ["(reset)"]
    seen["clear"] = good
    assert list(world.applicable()) == ["(go)"]


def test_a_name_that_is_only_tested_for_its_truth_is_told_what_to_write():
    assert "write user != None" in drive([act("go", needs="user", effects="through")], {"user": "ann"}).error
    assert drive([act("go", needs="user != None", effects="through")], {"user": "ann"}).answer == ["(go)"]


def test_a_flag_is_not_made_true_by_a_copy_of_a_bad_reading():
    actions = [act("check", effects="safe = clear"), act("go", needs="safe")]
    assert not World(actions, facts={"clear": None}, observe=lambda: {"clear": "ERR"}).validate(["(check)", "(go)"])


@pytest.mark.parametrize(
    ("rules", "facts", "reading"),
    [
        ({"effects": "held = 'cup'"}, {}, "mug"),
        ({"needs": "heavy(held)"}, {}, "mug"),
        ({"needs": "held == wanted"}, {"wanted": "cup"}, "mug"),
        ({"needs": "held == 'cup'"}, {"held": "cup"}, "mug"),
        ({"needs": "held[0] > 9"}, {}, (1, 2)),
        ({"cost": "held"}, {}, 5),
        ({"effects": "held = 2"}, {}, 5),
        ({}, {"held": 0}, 5),
        ({}, {}, np.int64(5)),
        ({"effects": "not held"}, {}, 5),
        ({"effects": "held = None"}, {}, "mug"),
        ({"needs": "held == 'ERR'"}, {}, 5),
    ],
)
def test_a_variable_that_holds_a_name_or_a_number_is_true(rules, facts, reading):
    world = World([act("go", needs="held"), act("other", **rules)], facts=facts, observe=lambda: {"held": reading})
    assert world.validate(["(go)"])


@pytest.mark.parametrize(
    ("rules", "facts"), [({}, {"clear": False}), ({}, {"clear": True}), ({"effects": "clear"}, {})]
)
def test_a_count_is_no_reading_for_what_is_given_or_set_as_a_flag(rules, facts):
    world = World([act("go", needs="clear"), act("other", **rules)], facts=facts, observe=lambda: {"clear": 255})
    assert "clear is unknown" in world.validate(["(go)"]).reason


@pytest.mark.parametrize("other", [3, True, False])
def test_a_table_may_hold_text_beside_other_values(other):
    seen = {"setting": {"sound": other, "mode": "eco"}}
    world = World([act("go", needs="setting('sound') or True")], facts=seen, observe=lambda: seen)
    assert world.validate(["(go)"], "setting('mode') == 'eco'")


@pytest.mark.parametrize("reading", ["ERR", True])
@pytest.mark.parametrize(
    ("rules", "goal"),
    [({"effects": "if clear: safe"}, "safe"), ({"needs": "not (False if clear else True)"}, []), ({}, {"clear": True})],
)
def test_expected_text_is_not_true_in_an_effect_a_choice_or_a_goals_dict(rules, goal, reading):
    world = World([act("check", **rules), act("reset", needs="clear == 'ERR'")], observe=lambda: {"clear": reading})
    assert world.validate(["(check)"], goal).valid is (reading is True)


@pytest.mark.parametrize("engine", [None, "search", "downward"])
def test_a_flag_whose_fault_is_expected_can_be_solved_for(engine, downward):
    reset = act("reset", needs="clear == 'ERR'", effects="clear")
    world = World([act("go", needs="clear", effects="through"), reset], observe=lambda: {"clear": "ERR"})
    assert world.solve("through", engine=engine) == ["(reset)", "(go)"]


@pytest.mark.parametrize(("needs", "facts"), [("gap != limit", {"limit": 0}), ("gap", {"gap": 3})])
def test_text_is_no_reading_for_what_is_given_as_a_number_or_compared_with_one(needs, facts):
    world = World([act("go", needs=needs)], facts=facts, observe=lambda: {"gap": "ERR"})
    assert "gap is unknown" in world.validate(["(go)"]).reason


@pytest.mark.parametrize(("reading", "status"), [("ERR", "failed"), (True, "done"), (3, "done")])
def test_text_does_not_meet_a_goal_that_no_rule_tests(reading, status):
    assert drive([act("look", lambda: reading, senses="through")], {"through": reading}).status == status


@pytest.mark.parametrize(("reading", "count"), [("ERR", 0), (True, 1)])
def test_text_fires_no_rule(reading, count):
    world = World([act("run", effects="out")], facts={"alarm": False}, observe=lambda: {"alarm": reading})
    assert len(Goals(Agent(world=world, store=":memory:"), rules=[rule("alarm", achieve="out")]).run()) == count


def test_text_that_a_queue_is_told_of_a_flag_is_unknown():
    goals = Goals(Agent(world=World([act("go", needs="clear")], facts={"clear": True}), store=":memory:"))
    goals.believe({"clear": "ERR"})
    assert goals.beliefs == ["clear is unknown"]


def test_text_for_a_pddl_predicate_is_unknown(tmp_path):
    domain, problem = tmp_path / "domain.pddl", tmp_path / "problem.pddl"
    domain.write_text(
        "(define (domain d) (:predicates (clear) (out)) (:action go :precondition (clear) :effect (out)))"
    )
    problem.write_text("(define (problem p) (:domain d) (:init) (:goal (out)))")
    assert "clear is unknown" in load(domain, problem, observe=lambda: {"clear": "ERR"}).validate(["(go)"]).reason


LOOKUPS = {"risky": lambda to: {}["limit"], "first": lambda to: [][0]}


@pytest.mark.parametrize("engine", [None, "search"])
@pytest.mark.parametrize(
    "rules",
    [
        {"needs": "not risky(to)"},
        {"needs": "first(to) != 'wall'"},
        {"needs": "first(to) == None"},
        {"needs": "not any(risky(each) for each in to_do) and to_do(to)"},
        {"cost": "first(to)"},
    ],
)
def test_a_functions_failed_lookup_lets_no_guard_pass_and_is_named(rules, engine):
    go = act("go", lambda to: None, effects="through", **rules)
    world = World([go], objects={"to_do": ["lab"]}, functions=LOOKUPS, engine=engine)
    cause = r"\('lab'\) failed: (KeyError: 'limit'|IndexError)"
    assert re.search(cause, world.validate(["(go lab)"]).reason)
    with pytest.raises(SurefootError, match=cause):
        world.solve("through")


@pytest.mark.parametrize("engine", ["search", "downward"])
def test_a_table_may_lack_rows(engine, downward):
    go = act("go", lambda to: None, needs="not shut(here, to)", effects="here = to", cost="length(here, to)")
    roads = {("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 1}
    shut = {("a", "b"): False, ("b", "c"): False}
    functions = {"length": lambda *ends: roads[ends], "shut": lambda *ends: shut[ends]}
    world = World([go], facts={"here": "a"}, objects={"spot": list("abc")}, functions=functions)
    assert world.solve("here == c", engine=engine) == ["(go b)", "(go c)"]


def test_a_samplers_failed_lookup_is_an_error():
    put = act("put", lambda spot: None, samples={"spot": "risky(1)"}, effects="cup = spot")
    with pytest.raises(SurefootError, match="KeyError: 'limit'"):
        World([put], functions=LOOKUPS).solve("cup == 2")
