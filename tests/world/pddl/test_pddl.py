import random
import re

import pytest
from world.samples import FILES, paths, sample

from surefoot import SurefootError, tool
from surefoot.world import load
from surefoot.world.pddl.reader import read_world

DOMAIN, PROBLEM = (FILES / "lift-domain.pddl").read_text(), (FILES / "lift-problem.pddl").read_text()
PLAN = ["(open-doors ground)", "(move ground first)", "(move first top)", "(open-doors top)", "(move top first)"]
PLAN += ["(open-doors first)"]


def test_quantifiers_conditional_effects_and_costs():
    world = sample("lift")
    assert world.validate(PLAN).cost == 7.5
    assert world.validate(PLAN[:-1]).reason == "The goal needs (served boss)."
    assert world.validate([*PLAN[:2], "(move first ground)"]).reason.endswith("a value for (travel first ground).")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.upper().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("; café (\n" + text.replace("\n", " ;) x\n")).encode("cp1252"),
        lambda text: ('(in-package "PDDL")\n' + text.replace(" - ", " -").replace("?a ?b", "?a?b") + "\x1a").encode(),
    ],
)
def test_files_load_as_people_save_them(saved, tmp_path):
    (tmp_path / "d").write_bytes(saved(DOMAIN))
    (tmp_path / "p").write_bytes(saved(PROBLEM))
    assert load(tmp_path / "d", tmp_path / "p").validate(PLAN)


@pytest.mark.parametrize(
    "line",
    [
        "{n}: {action}",
        "{n}.000: {action} [1.000]",
        "{n}. {action} ; a comment",
        "{n}) {action}\r\n",
        "step {n}: {bare}",
        "  {bare}\n; cost = 3\n",
    ],
)
def test_plans_load_as_planners_and_people_write_them(line):
    lines = [line.format(n=n, action=each.upper(), bare=each[1:-1]) for n, each in enumerate(PLAN, 8)]
    assert sample("lift").validate("\ufeff" + "\n".join(lines))


def test_a_plan_may_stand_on_one_line():
    assert sample("lift").validate(" ".join(PLAN))


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("(fly ground)", "unknown_action"),
        ("(open_doors ground)", "unknown_action"),
        ("(move ground)", "arity"),
        ("(move ground attic)", "unknown_object"),
        ("(move ground ann)", "type"),
        ("(move ground first", "syntax"),
        ("(move first top)", "precondition"),
    ],
)
def test_each_kind_of_fault(step, kind):
    verdict = sample("lift").validate([PLAN[0], step, "(also wrong)"])
    assert (verdict.valid, verdict.step, verdict.kind) == (False, 1, kind)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("(lift-at ?to) (inc", "(lift-att ?to) (inc", "d, line 12: The world has no fact 'lift-att'. Did you mean"),
        ("(lift-at ?to) (inc", "(lift-at ?t) (inc", "d, line 12: ?t is not a parameter"),
        ("(lift-at ?to) (inc", "(lift-at) (inc", "d, line 12: The fact 'lift-at' takes 1 argument, not 0"),
        ("(travel ?from ?to))))", "(travel ?from ?to)))", "d, line 8: The (:action that opens here is never closed"),
        ("(travel ?from ?to))))", "(travel ?from ?to)))))", "d, line 20: This ) closes nothing"),
        (":precondition (and (lift-at ?f)\n", ":precond (and (lift-at ?f)\n", "line 15: ':precond' does not belong"),
        ("(?from ?to - Floor)", "(?from ?to - Flor)", "d, line 9: The world has no type 'flor'. Did you mean 'floor'"),
        ("(:action Move", "(:derived (in ?p) (served ?p)) (:action Move", "line 8: Derived predicates (:derived) are"),
        ("(lift-at ?to) (inc", "(oneof (lift-at ?to)) (inc", "Non-deterministic effects are not supported"),
        ("?b - Floor) - number", "?b - Floor) - Floor", "(:object-fluents) are not supported"),
        ("(waits Ann Ground)", "(waits Anna Ground)", "p, line 3: The world has no object 'Anna'"),
        ("(served ?p)))\n  (:metric", "(preference a (served ?p))))\n  (:metric", "Preferences are not supported"),
        ("(domain Lift)", "(problem Lift)", "Give the domain first"),
        ("(lift-at Ground)", "(" * 200 + ")" * 200, "nested more than 100 deep"),
    ],
)
def test_a_fault_gives_its_file_and_line(old, new, said):
    assert old in DOMAIN + PROBLEM
    with pytest.raises(SurefootError) as caught:
        read_world(DOMAIN.replace(old, new), PROBLEM.replace(old, new), ("d", "p"))
    assert said in str(caught.value)


@pytest.mark.parametrize("name", ["lift", "cellar", "tanks", "kitchen"])
def test_damaged_files_load_or_give_a_clear_error(name):
    chance = random.Random(name)
    originals = [re.findall(r"[()]|[^\s()]+", re.sub(";.*", "", open(path).read())) for path in paths(name)]  # noqa: SIM115
    refused = 0
    for _ in range(150):
        files = [list(each) for each in originals]
        words = chance.choice(files)
        at = chance.choice([at for at, word in enumerate(words) if word not in "()"])
        words[at] = chance.choice(["", "()", f"({words[at]})", chance.choice(words), "-", "3"])
        try:
            read_world(" ".join(files[0]), " ".join(files[1]), ("d", "p"))
        except SurefootError as error:
            refused += str(error).startswith(("d", "p"))
    assert refused > 75


def test_actions_bind_to_tools_by_name_or_by_position():
    def move(origin, destination, speed=1): ...

    def doors(f): ...

    world = sample("lift", tools={"move": move, "Open-Doors": doors})
    step = world._domain.action("(move ground top)")
    assert step.arguments == {"origin": "Ground", "destination": "Top"}
    assert world._domain.action_for("move", step.arguments) == step
    assert len(sample("lift", tools=[move, tool(doors, name="open_doors"), tool(doors)]).tools) == 2
    with pytest.raises(SurefootError, match="No tool is bound to the action open-doors"):
        sample("lift", tools=[move])
    with pytest.raises(SurefootError, match=r"move has 2 arguments \(from, to\), and the tool doors takes \(f\)"):
        sample("lift", tools={"move": doors})


@pytest.mark.parametrize("goal", ["lift-at(First)", "lift_at('first')", "(LIFT-AT first)", "lift-at first"])
def test_a_loaded_world_takes_goals_in_either_notation(goal):
    world = sample("lift", engine="search")
    assert world.solve(goal) == ["(move ground first)"]
    assert world.solve([goal, "in(ann) and not in(boss)"]) == PLAN[:2]


def test_a_loaded_world_is_observed_in_any_case():
    seen = ["lift_at(TOP)", "(in Boss)", ("served", "Ann")]
    assert sample("lift", observe=lambda: seen, engine="search").solve() == PLAN[-2:]


@pytest.mark.parametrize("name", ["lift", "tanks", "kitchen"])
def test_a_goal_is_rebuilt_from_its_texts(name):
    world = sample(name, engine="search")
    assert world.validate(world.solve(list(world._goal.texts)))


TIMED = ["3.1: (strike m1) [8]", "3.2: (mend f1 m1) [5]", "8.3: (strike m2) [8]", "8.4: (mend f2 m2) [4.5]"]


@pytest.mark.parametrize(
    ("step", "line", "said"),
    [
        (0, "2: (strike m1) [8]", "At 2, (strike m1) needs (open)."),
        (1, "3.2: (mend f1 m1) [4]", "takes 5, not 4"),
        (3, "8.4: (mend f2 m1) [4.5]", "At 11.1, (mend f2 m1) needs (light m1) for as long as it runs."),
        (3, "8.2: (mend f2 m1) [4.5]", "needs (hands-free)"),
        (2, "3.1: (strike m1) [8]", "use unused(m1) at the same instant"),
    ],
)
def test_timed_plans_are_checked_at_each_instant(step, line, said):
    world = sample("cellar")
    assert world.validate(TIMED)
    assert world.repair(TIMED)[0] == "3.100: (strike m1) [8.000]"
    assert said in world.validate([*TIMED[:step], line, *TIMED[step + 1 :]]).reason


def test_without_a_metric_every_action_costs_one():
    domain, state, _ = read_world(DOMAIN, PROBLEM.replace("(:metric minimize (total-cost))", ""), ("d", "p"))
    assert domain.action("(move ground top)").cost(state) == 1


def test_a_goal_whose_object_is_of_the_wrong_type_is_refused():
    domain = "(define (domain d) (:types car port) (:predicates (at ?c - car ?p - port)))"
    problem = "(define (problem p) (:domain d) (:objects van - car dock - port) (:init)\n(:goal (at {})))"
    with pytest.raises(SurefootError, match=r"p, line 2: In the goal's \(at dock van\), dock is not of type car"):
        read_world(domain, problem.format("dock van"), ("d", "p"))
    rules, state, _ = read_world(domain, problem.format("van dock"), ("d", "p"))
    with pytest.raises(SurefootError, match="dock is not of type car"):
        rules.goal("at(dock, van)", state)
