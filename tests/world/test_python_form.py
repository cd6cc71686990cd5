import json
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import Field
from world.samples import act, delivery, drive

from surefoot import SurefootError, tool
from surefoot.world import SolveStopped, Unsolvable, World, action, machine, method, transition
from surefoot.world.state import State


def test_the_cheapest_way_is_found():
    assert delivery().solve("place(p1) == shop") == ["(pick_up p1)", "(drive mill)", "(drive shop)", "(drop p1)"]


def test_a_fault_names_the_condition_and_the_values_that_break_it():
    verdict = delivery({"fuel": 3}).validate(["(drive mill)", "drive(to='shop')"])
    assert (verdict.valid, verdict.step, verdict.kind) == (False, 1, "precondition")
    assert verdict.reason == (
        "(drive shop) needs fuel >= road(here, shop), where fuel = 1, here = mill, road(mill, shop) = 2."
    )


@pytest.mark.parametrize(
    "goal",
    [
        "place(p1) == mill",
        "place(p1) = 'mill'",
        "Place(P1) == Mill",
        "place[p1] == mill and fuel > 0",
        "(= (place p1) mill)",
        ["place(p1) in (mill,)", "not closed(depot, mill)", ("road", "mill", "shop"), "road depot mill"],
        {"place": {"p1": "mill"}},
        "all(place(p) == mill for p in parcel)",
        "place(p1) == place(p2), here == mill, place(p1) != van",
    ],
)
def test_goals_are_read_as_people_and_models_write_them(goal):
    assert delivery().solve(goal) == ["(pick_up p1)", "(drive mill)", "(drop p1)"]


@pytest.mark.parametrize(
    ("goal", "said"),
    [
        ("plaec(p1) == shop", "no fact 'plaec'. Did you mean 'place'?"),
        ("place(p1) == shopp", "no object 'shopp'. Did you mean 'shop'?"),
        ("place(p1, shop)", "'place' takes 1 argument, not 2"),
        ("drive(shop)", "drive is an action"),
        ("place(p1) ==", "Cannot read"),
        ("__import__('os').system('true')", "cannot use"),
        ("", "is not a fact"),
        (7, "A goal is a fact"),
        ("not " * 3000 + "fuel", "too deep"),
    ],
)
def test_a_bad_goal_is_named(goal, said):
    with pytest.raises(SurefootError) as caught:
        delivery().solve(goal)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"needs": "opne", "effects": "open"}, "no fact 'opne'. Did you mean 'open'?"),
        ({"effects": "at(thnig)"}, "Action go: The world has no parameter, variable or object 'thnig'. Did you mean"),
        ({"needs": "at(thing, thing)", "effects": "at(thing)"}, "takes 2 arguments, not 1"),
        ({"effects": "fuel > 3"}, "An effect is"),
        ({"effects": "thing = 3"}, "this is a parameter"),
        ({"needs": lambda: True}, "`needs` is text"),
        ({"cost": -1}, "cost is a number, 0 or more"),
    ],
)
def test_a_slip_in_a_description_is_named_at_once(rules, said):
    with pytest.raises(SurefootError) as caught:
        World([act("go", lambda thing: None, **rules)])
    assert said in str(caught.value)


def test_a_tool_with_no_description_is_named():
    with pytest.raises(SurefootError, match="print_it is not described"):
        World([tool(lambda: None, name="print_it")])


def test_the_description_follows_the_tool_through_options_and_instances():
    class Lamp:
        lit = False

        @tool(effect="idempotent")
        @action(effects="lit")
        def light(self):
            self.lit = True

    lamp = Lamp()
    world = World([lamp.light], observe=lambda: {"lit": lamp.lit})
    assert world.solve("lit") == ["(light)"]
    world.tools[0]()
    assert (world.tools[0].effect, world.solve("lit")) == ("idempotent", [])


def test_type_hints_give_the_values_to_try():
    class Mode(Enum):
        ECO = "eco"
        FAST = "fast"

    @action(effects=["mode = to", "level = n", "quiet = hush", "side = where"])
    def tune(to: Mode, n: Annotated[int, Field(ge=1, le=3)], hush: bool, where: Literal["far left", "7"], note=""): ...

    world = World([tune])
    plan = world.solve("mode == fast and level > 2 and quiet and side == 'far left'")
    assert plan == ['(tune fast 3 True "far left")']
    assert world._domain.action(plan[0]).arguments == {"to": "fast", "n": 3, "hush": True, "where": "far left"}
    assert world._domain.action("(tune eco 1 false 7)").args == ("eco", 1, False, "7")
    assert world.validate(["(tune eco 4 True 7)"]).reason == "tune takes one of 1, 2, 3 as n, not 4."


def test_a_number_that_could_be_anything_is_never_called_unsolvable():
    @action(effects="heat = degrees")
    def warm(degrees: float): ...

    assert World([warm]).solve("heat == 20.5") == ["(warm 20.5)"]
    with pytest.raises(SolveStopped, match="warm's degrees"):
        World([warm]).solve("20 < heat < 21")


def test_a_parameter_that_the_world_ignores_can_be_validated_but_not_solved_for():
    world = World([act("send", lambda to, body: None, effects="told(to)")])
    assert world._domain.action_for("send", {"to": "ann", "body": "Hello"}).args == ("ann",)
    with pytest.raises(SurefootError, match="cannot choose send's body"):
        world.solve("told('ann')")


def test_decimals_add_up_as_on_paper():
    world = World([act("pour", effects="level += 0.1")], facts={"level": 0})
    assert world.solve("level == 0.3") == ["(pour)"] * 3


def test_a_number_with_no_value_stops_the_action():
    world = World([act("pour", effects="level += 1")], facts={"level": None})
    assert world.validate(["(pour)"]).reason == "(pour) needs a value for level."


def test_effects_with_loops_and_branches_all_see_the_state_before():
    swap = act(
        "swap", effects=["left = right", "right = left", "for b in box:\n  if full(b): count += 1\n  else: full(b)"]
    )
    world = World(
        [swap], facts={"left": "a", "right": "b", "count": 0, "full": ["x", "y"]}, objects={"box": list("xyz")}
    )
    assert world.validate(["swap"], "left == b and right == a and count == 2 and full(z)")


def test_a_tally_does_not_keep_a_problem_from_being_proved_unsolvable():
    world = World([act("flip", effects=["lit = not lit", "flips += 1"])], facts={"flips": 0, "broken": False})
    with pytest.raises(Unsolvable, match="It needs broken, which no action changes"):
        world.solve("broken")


def test_independent_actions_overlap():
    boil, toast = act("boil", effects="water", duration=3), act("toast", effects="bread", duration=2)
    world = World([boil, toast, act("serve", needs="water and bread", effects="served", duration=1)])
    slots = world.timetable(world.solve("served"))
    assert [(slot.action, slot.start, slot.end) for slot in slots] == [
        ("(boil)", 0, 3),
        ("(toast)", 0, 2),
        ("(serve)", 3, 4),
    ]


@dataclass
class Seen:
    here: str
    closed: list


async def _seen_later():
    return {"here": "mill", "closed(mill, shop)": True}


@pytest.mark.parametrize(
    "observe",
    [
        lambda: {"here": "mill", "closed": {("mill", "shop")}},
        lambda: {"here": "mill", "closed": {"mill": {"shop": True, "depot": False}}},
        lambda: ["here = mill", "fuel = 20", "closed(mill, shop)"],
        lambda: ["(= (here) mill)", "fuel == 20", ("closed", "mill", "shop")],
        lambda: Seen("mill", [["mill", "shop"]]),
        _seen_later,
    ],
)
def test_what_is_observed_replaces_what_was_given(observe):
    assert delivery(observe=observe).solve("here == shop") == ["(drive depot)", "(drive shop)"]


@pytest.mark.parametrize(
    ("seen", "said"),
    [({"heer": "mill"}, "Did you mean 'here'"), (None, "Facts are a dict"), ({"fuel": 1j}, "fact fuel cannot be read")],
)
def test_a_bad_observation_is_named(seen, said):
    with pytest.raises(SurefootError, match=said):
        delivery(observe=lambda: seen).solve("here == shop")


def test_a_state_survives_the_journal_and_its_own_lines():
    world = delivery({"fuel": 0.1, "place": {"p1": "the 'old' mill", 7: "None"}})
    state = world._initial.updated({("closed", "a", "b"): True})
    copy = State.from_json(json.loads(json.dumps(state.to_json())))
    assert (copy, hash(copy)) == (state, hash(state))
    assert world._domain.observed(state.lines(), State()) == state
    assert world._domain.goal(world._domain.goal_of(state.values).texts, state).holds(state)


def test_an_action_goes_to_its_tool_and_back():
    world = delivery()
    first = world._domain.applicable(world._initial)[0]
    assert (first.tool, first.arguments) == (drive, {"to": "mill"})
    assert world._domain.action_for("drive", first.arguments) == first
    assert first.writes(world._initial) == {("here",): "mill", ("fuel",): 18}
    assert first.reads(world._initial)["closed", "depot", "mill"] is None


def _order(**variables):
    add, pay, ship, back = (tool(lambda: None, name=name) for name in ("add", "pay", "ship", "back"))
    return machine(
        [
            transition(add, "cart", None, effects="items += 1"),
            transition(pay, "cart", "review", guard="items > 2", cost=5),
            transition(pay, ["cart", "review"], "paid", guard="items > 0", effects="charged = 3 * items"),
            transition(ship, "paid", "shipped"),
            transition(back, "*", "cart"),
        ],
        start="cart",
        variables={"items": 0} | variables,
    )


def test_a_machine_follows_its_guards():
    assert _order().solve("state == shipped and charged == 6") == ["(add)", "(add)", "(pay)", "(ship)"]
    assert _order().validate(["(ship)"]).reason == "(ship) needs state == paid, where state = cart."


def test_the_first_transition_of_a_tool_that_applies_is_taken():
    world = _order(items=3)
    assert world.solve("state == paid") == ["(pay)", "(pay)"]
    assert world.validate(["(pay)", "(pay)"]).cost == 6


def test_one_tool_may_have_hundreds_of_transitions():
    onward = tool(lambda: None, name="onward")
    pages = [transition(onward, f"page {n}", f"page {n + 1}", cost=n) for n in range(200)]
    assert machine(pages, start="page 195").validate(["(onward)"] * 2, "state == 'page 197'").cost == 391


def click() -> None: ...


@pytest.mark.parametrize(
    "make, said",
    [
        (lambda: World(None), "None is not described"),
        (lambda: World([], objects={"parcel": 5}), "`objects` lists"),
        (lambda: World([], objects=0), "`objects` lists"),
        (lambda: World([], methods=5), "`methods` holds"),
        (lambda: World([], functions="distance"), "`functions` is a list"),
        (lambda: World([], functions={"distance": 5}), "`functions` is a list"),
        (lambda: World([], optimal="no"), "optimal is True or False"),
        (lambda: action()(None), "a function or a tool, not None"),
        (lambda: method("go()", steps=[], ordered=None), "`ordered` holds pairs"),
        (lambda: transition(click, "a", "b", cost=[1]), "cost is a number"),
        (lambda: transition(click, "a", "b", duration=-1), "duration is a number"),
        (lambda: machine(None, start="a"), "A machine is a list"),
        (lambda: machine([transition(None, "a", "b")], start="a"), "a function or a tool, not None"),
        (lambda: machine([], start="a", variables=["paid"]), "a dict of `variables`"),
        (lambda: machine([], start="a", facts={"paid": True}), "a dict of `variables`"),
        (lambda: machine([transition(click, "a", "b")], start="a", objects=["x"]), "`objects` lists"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(make, said):
    with pytest.raises(SurefootError, match=said):
        make()


def test_a_counter_that_only_picks_which_number_changes_still_counts():
    @action(effects="day += 1")
    def sleep() -> None: ...

    @action(effects="sales(day) += 1")
    def sell() -> None: ...

    facts = {"day": 1, "sales": {1: 0, 2: 0}}
    assert World([sleep, sell], facts=facts, seconds=20).solve("sales(2) == 1") == ["(sleep)", "(sell)"]
