import random
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import psutil
import pytest
from support import until
from world.planbench_data import judged_valid
from world.samples import FILES, act, delivery, paths, puzzle, sample

from surefoot import SurefootError
from surefoot.world import SolveStopped, Unsolvable, World, load
from surefoot.world.solving import Effort, Solved, Stopped, engines, solve
from surefoot.world.validation import deorder, simulate


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where solves keep their files. It must end empty, with no process working in it."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(folder)
    yield folder
    assert (list(folder.iterdir()), _working_in(folder)) == ([], [])


def _working_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(f"{folder}/")]


def test_fast_downward_is_the_default_for_pddl_and_finds_the_cheapest_plan(downward, scratch):
    found = sample("lift")._solved(None, {"optimal": True})
    assert (found.engine, sum(each.cost(sample("lift")._initial) for each in found.actions)) == ("downward", 7.5)


def test_aries_solves_what_needs_overlap_fractions_and_timed_facts(aries, scratch):
    plan = sample("cellar", seconds=300).solve()
    assert judged_valid(*((FILES / f"cellar-{part}.pddl").read_text() for part in ("domain", "problem")), plan)


def test_aries_solves_a_partly_ordered_hierarchy(aries, scratch):
    world = sample("kitchen", seconds=300)
    assert world.validate(world.solve(engine="aries"))


def test_a_large_temporal_problem_that_needs_no_overlap_goes_to_fast_downward(downward, tmp_path):
    jobs = [f"j{n}" for n in range(30)]
    (tmp_path / "d").write_text(
        """(define (domain shop) (:predicates (free ?m) (job ?j) (done ?j))
           (:durative-action work :parameters (?j ?m) :duration (= ?duration 2)
            :condition (and (at start (free ?m)) (over all (job ?j)))
            :effect (and (at start (not (free ?m))) (at end (free ?m)) (at end (done ?j)))))"""
    )
    (tmp_path / "p").write_text(
        f"""(define (problem p) (:domain shop) (:objects m {" ".join(jobs)})
            (:init (free m) {" ".join(f"(job {each})" for each in jobs)})
            (:goal (and {" ".join(f"(done {each})" for each in jobs)})))"""
    )
    found = load(tmp_path / "d", tmp_path / "p", seconds=300)._solved(None, {})
    assert (found.engine, float(found.times[-1].start)) == ("downward", 58.29)


def test_a_numeric_metric_is_minimised(no_engines):
    plan = sample("tanks").solve(optimal=True)
    assert sorted(plan) == ["(ladle big small)"] * 2 + ["(pump big)"] * 2


def test_an_engine_that_is_missing_says_what_to_install(no_engines):
    assert sample("lift").validate(sample("lift").solve())
    with pytest.raises(SurefootError, match=r"Fast Downward needs an extra.*\[downward\]"):
        sample("lift").solve(engine="downward")
    with pytest.raises(SolveStopped, match=r"Aries needs an extra.*\[symbolic\]"):
        sample("cellar").solve()


def test_avoided_actions_are_gone_round():
    world = delivery()
    goal = world._domain.goal("here == shop", world._initial)
    found = solve(world._domain, world._initial, goal, avoid={world._domain.action("(drive mill)")})
    assert found.actions == (world._domain.action("(drive shop)"),)


@pytest.mark.parametrize("engine", ["search", "downward"])
@pytest.mark.parametrize(("limit", "cause"), [({"seconds": 0.4}, "time"), ({"megabytes": 1, "seconds": 300}, "memory")])
def test_a_limit_is_never_called_unsolvable(engine, limit, cause, downward, scratch, tmp_path):
    with pytest.raises(SolveStopped, match=f"{cause} limit") as caught:
        load(*puzzle(tmp_path)).solve(engine=engine, **limit)
    assert caught.value.cause == cause
    assert "unsolvable" not in str(caught.value)


GROWING = """
import psutil
from surefoot.world import SolveStopped, World, action

@action(effects="for c in cell: level(c) += step")
def fill(step: bool): ...

@action(effects="level(cell) += 1")
def add(cell: str): ...

cells = [f"c{n}" for n in range(300)]
world = World([fill, add], facts={"level": dict.fromkeys(cells, 1000)}, objects={"cell": cells})
before = psutil.Process().memory_info().rss
try:
    world.solve("level(c0) < 0", engine="search", megabytes=40, seconds=300)
except SolveStopped as stop:
    print(stop.cause, (psutil.Process().memory_info().rss - before) / 2**20 <= 40)
"""


def test_the_memory_limit_counts_all_that_a_search_holds():
    assert subprocess.run([sys.executable, "-c", GROWING], capture_output=True, text=True).stdout == "memory True\n"


def test_files_that_fast_downward_reads_are_not_translated(downward, scratch, tmp_path, monkeypatch):
    world = load(*_one_step(tmp_path, "(:init (here a))"))
    monkeypatch.delattr(engines, "translate")
    assert world.solve() == ["(go a b)"]


def test_files_that_fast_downward_refuses_are_translated(downward, scratch, tmp_path):
    found = load(*_one_step(tmp_path, "(:init (and (here a)))"))._solved(None, {})
    assert (found.engine, str(found.actions)) == ("downward", "((go a b),)")


def test_another_goal_or_state_than_that_of_the_files_is_the_one_solved(downward, scratch, tmp_path):
    files = _one_step(tmp_path, "(:init (here a))")
    assert load(*files).solve("here(c)", engine="downward") == ["(go a c)"]
    assert load(*files, observe=lambda: ["here(c)"]).solve(engine="downward") == ["(go c b)"]


def test_fast_downward_weighs_the_costs_in_the_files(downward, scratch, tmp_path):
    (tmp_path / "d").write_text(
        """(define (domain d) (:requirements :action-costs) (:predicates (aboard) (there)) (:functions (total-cost))
           (:action fly :parameters () :effect (and (there) (increase (total-cost) 100)))
           (:action board :parameters () :effect (and (aboard) (increase (total-cost) 1)))
           (:action ride :parameters () :precondition (aboard) :effect (and (there) (increase (total-cost) 1))))"""
    )
    (tmp_path / "p").write_text(
        "(define (problem p) (:domain d) (:init (= (total-cost) 0)) (:goal (there)) (:metric minimize (total-cost)))"
    )
    assert load(tmp_path / "d", tmp_path / "p").solve() == ["(board)", "(ride)"]


def _one_step(folder, init):
    (folder / "d").write_text(
        """(define (domain d) (:predicates (here ?x))
           (:action Go :parameters (?a ?b) :precondition (here ?a) :effect (and (not (here ?a)) (here ?b))))"""
    )
    (folder / "p").write_text(f"(define (problem p) (:domain d) (:objects A b c) {init} (:goal (here b)))")
    return folder / "d", folder / "p"


def test_an_action_with_countless_groundings_stops_at_the_limit():
    wide = act("wide", lambda a, b, c, d, e, f: None, needs="a == b != c == d != e == f != f", effects="done")
    wider = act("wider", lambda a, b, c, d, e, f: None, effects="made(a, b, c, d, e, f)")
    with pytest.raises(SolveStopped):
        World([wide, wider], objects={"thing": range(60)}).solve("done", engine="search", seconds=0.2)


def test_cancelling_ends_the_engine(downward, scratch, tmp_path):
    world, cancel = load(*puzzle(tmp_path)), threading.Event()
    with ThreadPoolExecutor() as pool:
        effort = Effort(engine="downward", cancel=cancel, seconds=300)
        outcome = pool.submit(solve, world._domain, world._initial, world._goal, effort)
        until(lambda: _working_in(scratch))
        cancel.set()
    assert outcome.result() == Stopped("The solve was cancelled.", "cancelled")


def test_nothing_is_left_when_the_caller_is_killed(downward, scratch, tmp_path):
    code = "import sys; from surefoot.world import load; load(*sys.argv[1:]).solve(seconds=300)"
    with subprocess.Popen([sys.executable, "-c", code, *puzzle(tmp_path)]) as caller:
        until(lambda: _working_in(scratch))
        caller.kill()
    until(lambda: not any(scratch.iterdir()) and not _working_in(scratch))


def test_eight_solves_at_once_in_one_folder_give_what_they_give_alone(downward, scratch):
    world = load(*paths("lift"), seconds=300)
    goals = ["served(ann)", "served(boss)", "lift-at(top)", "in(ann) and served(ann)"]

    def attempt(goal):
        try:
            return world.solve(goal)
        except Unsolvable:
            return None

    alone = list(map(attempt, goals))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(attempt, goals * 2)) == alone * 2
    assert [plan is None for plan in alone] == [False, False, False, True]


def test_an_action_that_adds_what_it_needs_does_not_mislead_fast_downward(downward):
    stay = act("stay", needs="page == 'cart'", effects=["page = 'cart'", "coupon"])
    world = World([stay, act("pay", needs="page == 'cart'", effects="page = 'paid'")], facts={"page": "cart"})
    assert world.solve("coupon and page == paid", engine="downward", seconds=300) == ["(stay)", "(pay)"]


@pytest.mark.parametrize("needs", ["not gap(x) < 1", "gap(x) + 1 != 1", "not (gap(x) < 1 or there)"])
def test_an_engine_does_not_take_a_missing_number_for_a_negation(needs, downward):
    def go(x: Literal["unread", "wide"]): ...

    world = World(
        [act("go", go, needs=needs, effects="there", cost="2 if x == wide else 1")], facts={"gap": {"wide": 2}}
    )
    assert world.solve("there", engine="downward", optimal=True, seconds=300) == ["(go wide)"]


NEEDS = [
    *("link(here, x)", "owner(x) != here", "not lit(x)", "lit(owner(x)) or flag", "apart(x, here) < 2", "n > level"),
    *("any(lit(s) for s in spot if s != x)", "all(owner(s) != x for s in spot)", "home(x) != here", "not held"),
]
EFFECTS = [
    *("here = x", "owner(x) = here", "lit(x) = not lit(x)", "flag = here == x", "level = n", "lit(home(x))"),
    *("for s in spot:\n if owner(s) == x: not lit(s)", "if flag: held = x\nelse: held = None"),
]
GOALS = ["here == c", "owner(a) == c", "lit(b)", "not lit(a)", "level == 2", "held == b", "lit(owner(b))", "flag"]


def _random_world(seed):
    chance = random.Random(seed)

    def step(x: str, n: Literal[1, 2]): ...

    effects = chance.sample(EFFECTS, len(EFFECTS))
    actions = [
        act(
            f"do{at}",
            step,
            needs=chance.sample(NEEDS, chance.randint(0, 2)),
            effects=effects[2 * at : 2 * at + 2],
            cost=chance.choice([1, 2.5, "n", "1 + apart(x, here)"]),
        )
        for at in range(4)
    ]
    facts = {"here": "a", "owner": {"a": "b", "b": "b"}, "lit": ["a"], "flag": False, "level": 0, "held": None}
    facts |= {"link": [("a", "b"), ("b", "c"), ("c", "a")], "home": {"a": "b", "b": "c"}}
    functions = {"apart": lambda one, other: abs(ord(one) - ord(other))}
    return World(actions, facts=facts, objects={"spot": list("abc")}, functions=functions, goal=chance.sample(GOALS, 3))


@pytest.mark.parametrize("seed", range(4))
def test_the_translation_for_engines_means_what_the_simulator_means(seed, downward):
    world = _random_world(seed)
    costs = []
    for engine in ("search", "downward"):
        try:
            costs.append(world.validate(world.solve(engine=engine, optimal=True, seconds=300)).cost)
        except Unsolvable:
            costs.append(None)
    assert costs[0] == costs[1]


@pytest.mark.parametrize("seed", range(20))
def test_any_order_that_deordering_allows_ends_in_the_same_state(seed):
    chance, world = random.Random(seed), _random_world(seed)
    state, actions = world._initial, []
    while len(actions) < 12 and (possible := world._domain.applicable(state)):
        actions.append(chance.choice(possible))
        state = actions[-1].apply(state)
    after = deorder(actions, world._initial)
    for _ in range(10):
        order = []
        while len(order) < len(actions):
            order.append(
                chance.choice([at for at, needed in enumerate(after) if at not in order and needed <= {*order}])
            )
        verdict = simulate([actions[at] for at in order], world._initial, None)
        assert (verdict.valid, verdict._state) == (True, state)


def test_a_small_solve_imports_no_engine():
    code = (
        "import sys; from surefoot.world import load; load(*sys.argv[1:]).solve();"
        "sys.exit('unified_planning' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, *paths("tanks")]).returncode == 0


def test_a_timed_world_gives_its_times():
    world = delivery()
    found = solve(world._domain, world._initial, world._domain.goal("place(p1) == mill", world._initial))
    assert isinstance(found, Solved)
    assert [(each.start, each.duration) for each in found.times] == [(0, 1), (1, 4), (5, 1)]
