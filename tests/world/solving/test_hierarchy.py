import itertools
import random

import pytest
from support import json_lines, outside_data
from world.samples import act, delivery, sample

from surefoot import SurefootError
from surefoot.world import Unsolvable, World, load, method, solving
from surefoot.world.reports import plan_file
from surefoot.world.solving import search
from surefoot.world.solving.outcomes import Allowance, Effort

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


def _hddl(folder, domain, problem):
    (folder / "d").write_text(f"(define (domain d) {domain})")
    (folder / "p").write_text(f"(define (problem p) (:domain d) {problem})")
    return load(folder / "d", folder / "p")


def _within(nodes, world):
    return search(world._domain, world._initial, world._goal, Allowance(Effort()), greedy=True, nodes=nodes)


def test_parameters_that_only_an_action_settles_are_not_guessed(tmp_path):
    sizes = [f"s{n}" for n in range(40)]
    world = _hddl(
        tmp_path,
        """(:predicates (size ?a) (next ?a ?b)) (:task shorten :parameters (?from ?unused))
           (:method by-sawing :parameters (?a ?b ?c ?d ?x) :task (shorten ?a ?x) :subtasks (saw ?a ?b ?c ?d))
           (:action saw :parameters (?a ?b ?c ?d) :precondition (and (size ?a) (next ?b ?a) (next ?c ?b) (next ?d ?c))
            :effect (and (not (size ?a)) (size ?d)))""",
        f"""(:objects {" ".join(sizes)})
            (:htn :parameters (?a ?b ?x) :ordered-subtasks (and (shorten ?a ?x) (shorten ?b ?x)))
            (:init (size s9) {" ".join(f"(next {a} {b})" for a, b in itertools.pairwise(sizes))})""",
    )
    found = _within(20, world)
    assert str(found.actions) == "((saw s9 s8 s7 s6), (saw s6 s5 s4 s3))"
    text = plan_file(world, found)
    assert ("shorten s6 s0 -> by-sawing" in text, world.validate(text).valid) == (True, True)
    assert world.validate(text.replace("shorten s6 s0", "shorten s6 s1")).kind == "decomposition"


def test_a_choice_that_spoils_the_goal_is_dropped_before_the_later_tasks_are_tried(tmp_path):
    parts = [f"p{n}" for n in range(12)]
    world = _hddl(
        tmp_path,
        """(:types part colour) (:predicates (has ?p ?c)) (:task finish :parameters (?p - part))
           (:method any :parameters (?p - part ?c - colour) :task (finish ?p) :subtasks (paint ?p ?c))
           (:action paint :parameters (?p - part ?c - colour) :effect (has ?p ?c))""",
        f"""(:objects {" ".join(parts)} - part blue green red - colour)
            (:htn :ordered-subtasks (and {" ".join(f"(finish {each})" for each in parts)}))
            (:goal (and {" ".join(f"(has {each} red)" for each in parts)}))""",
    )
    assert [each.args for each in _within(200, world).actions] == [(each, "red") for each in parts]


@pytest.mark.parametrize("needs", ["", "(begun b)"])
def test_tasks_interleave_only_where_they_must(needs, tmp_path, no_engines, monkeypatch):
    monkeypatch.setattr(solving, "QUICK_SEARCH_NODES", 0)
    world = _hddl(
        tmp_path,
        f"""(:constants a b) (:predicates (begun ?x)) (:task do :parameters (?x))
            (:method m :parameters (?x) :task (do ?x) :ordered-subtasks (and (begin ?x) (end ?x)))
            (:action begin :parameters (?x) :effect (begun ?x))
            (:action end :parameters (?x) :precondition (and (begun a) {needs}))""",
        "(:htn :subtasks (and (do a) (do b)))",
    )
    assert world.solve()[1].startswith("(begin") == bool(needs)


@pytest.mark.parametrize("seed", range(60))
def test_open_parameters_give_the_plans_that_guessing_them_gives(seed, tmp_path):
    """A method whose precondition mentions a parameter has it matched at once."""

    def made(test):
        chance = random.Random(seed)

        def some(*names):
            return f"({chance.choice(names)} {' '.join(chance.choices(['?x', '?y', '?z', 'a'], k=2))})"

        methods = [
            f"""(:method m{at} :parameters (?x ?y - object ?z - small) :task {some(task)}
                 :precondition (and {test} {some("on") * chance.randint(0, 1)})
                 :{chance.choice(["", "ordered-"])}subtasks (and {some(*below)} {some(*below)}))"""
            for at, (task, below) in enumerate([("top", ["low", "put"]), ("low", ["put", "flip"])] * 3)
        ]
        return _hddl(
            tmp_path,
            f"""(:types small) (:constants a b - small c) (:predicates (on ?a ?b))
                (:task top :parameters (?a ?b)) (:task low :parameters (?a ?b)) {" ".join(methods)}
                (:action put :parameters (?a - small ?b) :precondition (not (on ?a ?b)) :effect (on ?a ?b))
                (:action flip :parameters (?a ?b) :precondition (on ?a ?b)
                 :effect (and (not (on ?a ?b)) (on ?b ?a)))""",
            f"""(:htn :parameters (?x ?y ?z) :subtasks (top ?x ?y) :constraints (and {test}))
                (:init (on a c) (on b a)) (:goal (and (on c {chance.choice("ab")}) (on b {chance.choice("bc")})))""",
        )

    def shortest(world):
        try:
            found = world._solved(None, {"engine": "search", "optimal": True})
        except Unsolvable:
            return None
        assert guessed.validate(text := plan_file(world, found)) and lifted.validate(text) and "==>" in text
        return len(found.actions)

    lifted, guessed = made(""), made("(= ?x ?x) (= ?y ?y) (= ?z ?z)")
    assert shortest(lifted) == shortest(guessed)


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
