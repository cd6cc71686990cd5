import pytest
from support import json_lines, outside_data
from world.samples import act, delivery, sample

from surefoot import SurefootError
from surefoot.world import Unsolvable, World, load, method
from surefoot.world.reports import plan_file

METHODS = [
    method("deliver(parcel, to)", steps=["go(place(parcel))", "pick_up(parcel)", "go(to)", "drop(parcel)"]),
    method("go(to)", needs="here == to", steps=[]),
    method(
        "go(to)",
        choose="via",
        needs=["road(here, via)", "in_range(road(here, via), fuel)"],
        steps=["drive(via)", "go(to)"],
    ),
]


def in_range(length, fuel):
    return length**2 <= fuel


def test_methods_in_python_call_functions_of_numbers_that_change():
    world = delivery(methods=METHODS, functions=[in_range])
    assert world.solve("deliver(p2, shop)") == ["(drive mill)", "(pick_up p2)", "(drive shop)", "(drop p2)"]
    with pytest.raises(Unsolvable):
        delivery({"fuel": 5}, methods=METHODS, functions=[in_range]).solve("deliver(p2, shop)")


def test_a_plan_must_follow_the_methods():
    world = delivery(methods=METHODS, functions=[in_range], goal="deliver(p1, shop)")
    direct = ["(pick_up p1)", "(drive shop)", "(drop p1)"]
    verdict = world.validate(direct)
    assert (verdict.step, verdict.kind) == (1, "decomposition")
    assert world.repair(direct) == ["(pick_up p1)", "(drive mill)", "(drive shop)", "(drop p1)"]
    roundabout = ["(drive mill)", "(drive depot)", *world.solve()]
    assert world.repair(roundabout) == roundabout


def test_a_failing_function_is_named():
    with pytest.raises(SurefootError, match=r"in_range\(2, 20\) failed: ZeroDivisionError"):
        delivery(methods=METHODS, functions={"in_range": lambda *_: 1 / 0}).solve("deliver(p2, shop)")


@pytest.mark.parametrize(("ordered", "solvable"), [(True, False), (False, True), ([(1, 0)], True), ([(0, 1)], False)])
def test_steps_keep_only_the_order_that_is_given(ordered, solvable):
    actions = [act("eat", needs="cooked", effects="fed"), act("cook", effects="cooked")]
    world = World(actions, methods=[method("dine()", steps=["eat()", "cook()"], ordered=ordered)])
    assert world.validate(["(cook)", "(eat)"], "dine()").valid == solvable


def test_a_method_that_begins_with_its_own_task_does_not_trap_the_search(no_engines):
    methods = [method("climb()", steps=["climb()", "step()"]), method("climb()", steps=[])]
    world = World([act("step", effects="height += 1")], facts={"height": 0}, methods=methods)
    assert world.solve(["climb()", "height == 40"]) == ["(step)"] * 40


def test_routes_that_are_built_backwards_are_found_and_checked(no_engines):
    grid = [(x, y) for x in range(3) for y in range(3)]
    roads = {(f"t{a}{b}", f"t{c}{d}"): 1 for a, b in grid for c, d in grid if abs(a - c) + abs(b - d) == 1}
    methods = [
        method("reach(to)", choose="last", steps=["reach(last)", "hop(last, to)"]),
        method("reach(to)", needs="here == to", steps=[]),
    ]
    hop = act("hop", lambda a, b: None, needs="here == a and road(a, b)", effects="here = b")
    world = World([hop], facts={"road": roads, "here": "t00"}, methods=methods, goal=["reach(t22)", "reach(t00)"] * 3)
    plan = world.solve()
    assert (len(plan), world.validate(plan).valid, world.validate(plan[:-1]).step) == (24, True, 23)


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (lambda: method("go(to)", steps="driev(to)"), "no task or action 'driev'. Did you mean 'drive'"),
        (lambda: method("go(to)", steps="drive()"), "drive takes 1 argument, not 0"),
        (lambda: method("drive(to)", steps=[]), "already an action"),
        (lambda: method("go(to)", steps=["go(to)"] * 2, ordered=[(0, 1), (1, 0)]), "in a circle"),
        (lambda: method("go(to)", steps=["go(to)"], ordered=[(0, 1)]), "pairs of positions"),
    ],
)
def test_a_slip_in_a_method_is_named(made, said):
    with pytest.raises(SurefootError, match=said):
        delivery(methods=[made()])


def test_a_decomposition_is_written_and_checked():
    world = sample("kitchen")
    text = plan_file(world, world._solved(None, {}))
    assert world.validate(text)
    assert world.validate(text.replace("already-hot", "light-it")).kind == "decomposition"
    with pytest.raises(SurefootError, match="uses the id 99"):
        world.validate(text.replace("root 0", "root 99"))


def _replay_snake(problem, lines):
    """The game and its grammar, by rules that share nothing with the reader or the simulator."""
    init = problem[problem.index("(:init") + 6 :]
    facts = {tuple(part.strip(") \n\r\t").split()) for part in init.split("(")[1:]}
    for name, snake, *places in (line[1:-1].split() for line in lines):
        to, head = places[1::-1] if name == "strike" else places[:2]
        assert {("head", snake, head), ("adjacent", to, head)} <= facts
        assert ("mouse-at", to) in facts if name == "strike" else ("occupied", to) not in facts
        facts = facts - {("head", snake, head), ("mouse-at", to)} | {("head", snake, to), ("occupied", to)}
        facts.add(("connected", snake, to, head))
        if name != "strike":
            body, tail = places[2:] or (to, head)
            assert {("tail", snake, tail), ("connected", snake, body, tail)} <= facts
            facts -= {("tail", snake, tail), ("connected", snake, body, tail), ("occupied", tail)}
            facts.add(("tail", snake, body))
    return facts


@pytest.mark.parametrize("index", range(5))
def test_snake(index):
    folder = outside_data("hddl-snake")
    row = json_lines(folder / "index.jsonl")[index]
    world = load(folder / row["domain"], folder / row["problem"], seconds=300)
    found = world._solved(None, {})
    plan = list(map(str, found.actions))
    facts = _replay_snake((folder / row["problem"]).read_text(), plan)
    assert plan[-1].startswith("(strike")
    assert not [fact for fact in facts if fact[0] == "mouse-at"]
    assert "==>" in (text := plan_file(world, found))
    assert world.validate(text)
