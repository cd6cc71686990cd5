"""Tuples as objects, sampled parameters and heuristics."""

import itertools
import math
import random
from contextlib import suppress

import pytest

from surefoot import Agent, SurefootError, tool
from surefoot.world import SolveStopped, Unsolvable, World, action, method
from surefoot.world.actions import Schema
from surefoot.world.state import State


@action(needs="link(here, to)", effects="here = to")
def go(to: tuple[int, int]): ...


@pytest.mark.parametrize(
    "links",
    [
        {"link": [((0, 0), (0, 1)), ((0, 1), (-1, 1))], "here": (0, 0)},
        {"link": {(0, 0): [(0, 1)], (0, 1): [(-1, 1)]}, "here": [0, 0]},
        ["link((0, 0), (0, 1))", "(link (0, 1) (-1, 1))", "here = (0, 0)"],
    ],
)
def test_tuples_are_objects_in_every_form_of_facts(links):
    world = World([go], facts=links)
    assert (plan := world.solve("here == (-1, 1)")) == ["(go (0, 1))", "(go (-1, 1))"]
    assert world.validate(plan, "here[0] < 0") and world.validate(["go((0, 1))"], {"here": (0, 1)})
    assert world.validate(plan[1:]).reason == "(go (-1, 1)) needs link(here, (-1, 1)), where here = (0, 0)."
    with pytest.raises(Unsolvable):
        world.solve("here == (5, 5)")


def test_a_goal_shows_that_a_fact_holds_a_tuple():
    world = World([go], facts={"link": [((0, 0), (0, 1))], "here": (0, 0), "dock": (0, 1)}, goal="here == dock")
    assert world.solve() == ["(go (0, 1))"]


def test_a_list_stays_a_list_though_a_parameter_or_a_loop_has_its_name():
    @action(needs="any(spot == to for spot in site)", effects="here = to")
    def fly(to: str): ...

    world = World([fly], facts={"to": ["a", "b"], "spot": ["a"], "site": ["a"]})
    assert world.validate([], ["to(b)", "spot(a)"])


def test_tuples_are_stored_exactly():
    world = World([go], facts={"link": [((0.1, "a"), ((1, 2), 3))], "here": (0.1, "a")})
    assert State.from_json(world._initial.to_json()) == world._initial
    assert world.validate(world.solve("here == ((1, 2), 3)"))


def around(centre):
    luck = random.Random(0)
    while True:
        yield centre[0] + luck.uniform(-1, 1), centre[1] + luck.uniform(-1, 1)


def table(radius, sampler=around, **options):
    placed = {}

    @action(
        needs=[f"dist(spot, at(plate)) < {radius}", "all(at(o) == None or dist(spot, at(o)) > 0.02 for o in item)"],
        effects="at(item) = spot",
        samples={"spot": "around(at(plate))"},
    )
    def put(item: str, spot: tuple[float, float]):
        placed[item] = spot

    functions = {"around": sampler, "dist": math.dist}
    facts = {"at": {"plate": (2, 2)}}
    return World([put], facts=facts, objects={"item": ["cup", "fork"]}, functions=functions, **options), placed


@pytest.mark.parametrize("radius", [1, 0.1])
def test_a_sampler_is_drawn_from_until_its_values_pass_the_test(radius):
    world, placed = table(radius)
    run = Agent(world=world, store=":memory:").run(plan='answer(achieve("at(cup) != None", "at(fork) != None"))')
    assert (run.status, len(run.answer)) == ("done", 2)
    assert math.dist(*placed.values()) > 0.02 and all(math.dist(spot, (2, 2)) < radius for spot in placed.values())


def test_only_a_sampler_that_ends_can_prove_that_there_is_no_plan():
    with pytest.raises(SolveStopped, match=r"values from each sampler. put needs dist\(spot, at\(plate\)\) < 0,"):
        table(0)[0].solve("at(cup) != None")
    with pytest.raises(Unsolvable):
        table(0, lambda centre: itertools.islice(around(centre), 20))[0].solve("at(cup) != None")


def parking(needs, functions, **options):
    @action(samples={"spot": "around((0, 0))"}, needs=needs, effects="base = spot")
    def park(spot: tuple[float, float]): ...

    @action(needs="reaches(base)", effects="held")
    def grasp(): ...

    return World([park, grasp], functions={"around": around, **functions}, observe=lambda: {"base": (9, 9)}, **options)


@pytest.mark.parametrize(("given", "forgotten"), [("reaches", "blocked"), ("blocked", "reaches")])
def test_a_test_of_a_sampled_value_that_nothing_answers_is_refused(given, forgotten):
    with pytest.raises(SurefootError, match=f"{forgotten} is asked of a sampled value"):
        parking("not blocked(spot)", {given: bool})
    assert parking("not blocked(spot)", {given: bool}, facts={forgotten: []}).tools


def test_each_sample_is_tested_once_and_the_test_that_never_passes_is_named():
    tested = []
    world = parking("not blocked(spot)", {"blocked": tested.append, "reaches": lambda _: False})
    with pytest.raises(SolveStopped, match=r"each sampler. grasp needs reaches\(base\), which held for no value"):
        world.solve("held")
    assert len(tested) < 2 * 2048


def test_a_sampler_that_returns_one_point_is_told_so():
    with pytest.raises(SurefootError, match="around yields 2, which the type of spot does not allow"):
        table(1, lambda centre: centre)[0].solve("at(cup) != None")


def test_a_method_may_sample():
    @action(needs="level > 20", effects="set")
    def dial(level: int): ...

    tune = method("tune()", steps="dial(level)", samples={"level": "levels()"})
    assert World([dial], methods=[tune], functions={"levels": itertools.count}).solve("tune()") == ["(dial 21)"]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ({"c": "f()"}, "the parameters are: a, b"),
        ({"a": "3"}, "one of the world's `functions`"),
        ({"a": "f(b)", "b": "f()"}, "must come first"),
        ({"a": "f()", "b": "f()"}, "a sampler yields values"),
        (["a"], "gives parameters their samplers"),
    ],
)
def test_bad_samplers_are_named(samples, message):
    with pytest.raises(SurefootError, match=message):
        put = action(effects="x = a + b", samples=samples)(tool(lambda a, b: None, name="put"))
        World([put], functions={"f": lambda *_: 1}).solve("x == 2")


def plane(**options):
    asked = []

    @action(needs=["side(way)", "is_free(pos + way)"], effects="pos += way")
    def step(way: tuple[int, int]): ...

    facts = {"pos": (0, 0), "side": [(1, 0), (0, 1), (-1, 0), (0, -1)]}
    functions = {"is_free": lambda cell: asked.append(cell) or True, "dist": math.dist}
    return World([step], facts=facts, functions=functions, engine="search", **options), asked


def test_a_search_heads_for_its_goal():
    world, asked = plane()
    assert len(world.solve("pos == (40, 40)")) == 80 and len(asked) < 500


def test_the_grounding_is_kept_and_follows_the_facts(monkeypatch):
    real = {"here": (0, 0), "link": [((0, each), (0, each + 1)) for each in range(5)]}
    world = World([go], observe=lambda: real)
    plan = world.solve("here == (0, 5)")
    with monkeypatch.context() as patch:
        patch.delattr(Schema, "applicable")
        assert world.solve("here == (0, 5)") == plan
    real["link"].append(((0, 1), (0, 5)))
    assert world.solve("here == (0, 5)") == ["(go (0, 1))", "(go (0, 5))"]


def test_the_users_heuristic_guides_the_search():
    world, asked = plane(heuristic="2 * dist(pos, goal(pos))")
    assert len(world.solve("pos == (-30, 30)")) == 60 and len(asked) < 400
    world, asked = plane(heuristic="2 * (50 - pos[0])")
    assert len(world.solve("pos[0] >= 50")) == 50 and len(asked) < 300


def test_observed_facts_are_shared_by_the_states_of_a_search():
    world = World([go], facts={"link": []}, observe=lambda: {"here": (0, 0), "link": [((0, 0), (0, 1))]})
    assert len(world._domain.action("(go (0, 1))").apply(world._present()).delta) == 1


def random_world(luck):
    flags, count = "abcde", luck.randint(3, 7)

    def literals(most):
        return [luck.choice(["", "not "]) + each for each in luck.sample(flags, luck.randint(1, most))]

    def rules():
        step = luck.choice([[], ["n += 1"], ["n -= 1"], ["if a:\n    n = 0"]])
        return {"needs": [*literals(2), "-3 < n < 3"], "effects": literals(2) + step, "cost": luck.randint(0, 3)}

    actions = [action(**rules())(tool(lambda: None, name=f"act{each}")) for each in range(count)]
    facts = {each: luck.random() < 0.5 for each in flags} | {"n": 0}
    return World(actions, facts=facts, engine="search"), [
        *literals(2),
        f"n {luck.choice(['==', '>='])} {luck.randint(-2, 2)}",
    ]


def test_the_width_search_finds_a_plan_exactly_when_there_is_one():
    outcomes = []
    for seed in range(150):
        world, goal = random_world(random.Random(seed))
        found = []
        for optimal in (True, False):
            with suppress(Unsolvable):
                found.append(bool(world.validate(world.solve(goal, optimal=optimal), goal)))
        assert found in ([], [True, True]), seed
        outcomes.append(bool(found))
    assert 20 < sum(outcomes) < 130


def test_fuel_and_things_that_may_be_moved_do_not_swamp_a_search():
    """A corridor with twelve things in it, of which one opens the door half way."""
    asked = []

    @action(needs=["next(here, to)", "not shut(to)", "fuel > 0"], effects=["here = to", "fuel -= 1"])
    def walk(to: int): ...

    @action(needs=["holding == None", "at(thing) == here"], effects=["holding = thing", "at(thing) = None"])
    def take(thing: str): ...

    @action(needs=["holding == thing", "is_fine(here)"], effects=["holding = None", "at(thing) = here"])
    def leave(thing: str): ...

    @action(needs=["fits(thing, door)", "holding == thing", "next(here, door)"], effects="not shut(door)")
    def unlock(thing: str, door: int): ...

    things = {f"t{each}": each for each in range(12)}
    ways = [pair for each in range(60) for pair in ((each, each + 1), (each + 1, each))]
    facts = {"here": 20, "fuel": 500, "next": ways, "at": things, "fits": [("t2", 30)], "shut": [30]}
    functions = {"is_fine": lambda place: asked.append(place) or True}
    world = World(
        [walk, take, leave, unlock], facts=facts, objects={"thing": things}, functions=functions, engine="search"
    )
    assert len(world.solve("here == 60")) == 18 + 58 + 2 and len(asked) < 1000
