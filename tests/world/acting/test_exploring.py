"""Acting in worlds that are not yet known."""

import itertools

import numpy as np
import pytest

from surefoot import Agent, Approve, SurefootError, tool
from surefoot.world import UNKNOWN, Goals, SolveStopped, World, action, method

from .town import told


def achieve(world, *facts, **options):
    agent = Agent(world=world, store=":memory:", **options)
    return agent, agent.run(plan=f"answer(achieve({', '.join(map(repr, facts))}))")


def act(name, **rules):
    return action(**rules)(tool(lambda: None, name=name))


DOORS = {"hall": ["study", "kitchen"], "study": ["hall"], "kitchen": ["hall", "pantry"], "pantry": ["kitchen"]}


class House:
    """Rooms whose doors and contents are seen only from inside."""

    def __init__(self):
        self.here, self.place, self.calls = "hall", {"cup": "pantry", "pen": "study"}, []
        self.slips = []

    def look(self):
        seen = {thing: place for thing, place in self.place.items() if place in (self.here, "bag")}
        return {"here": self.here, "door": {self.here: DOORS[self.here]}, "place": seen, "thing": list(seen)}

    def world(self, **options):
        @action(needs="door(here, to)", effects="here = to", senses="door(to, _)")
        def go(to: str):
            self.here = self.here if self.slips and self.slips.pop() else to
            self.calls.append(to)

        @action(needs="place(thing) == here", effects="place(thing) = 'bag'")
        def take(thing: str):
            self.place[thing] = "bag"
            self.calls.append(thing)

        return World([go, take], observe=self.look, unknown=["place", "thing"], **options)


@pytest.mark.parametrize(
    "needs", ["obstacle", "not obstacle", "obstacle != wall", "not (obstacle or stopped)", "gap < 3"]
)
@pytest.mark.parametrize("reading", [None, UNKNOWN])
def test_a_missing_reading_satisfies_neither_a_condition_nor_its_negation(needs, reading):
    seen = {"obstacle": reading, "gap": reading}
    drive = act("drive", needs=needs, effects="through")
    world = World([drive], facts=dict.fromkeys(seen), objects={"thing": ["wall"]}, observe=lambda: seen)
    assert "is unknown" in world.validate(["(drive)"]).reason
    _, run = achieve(world, "through")
    assert (run.status, [step.tool for step in run.steps]) == ("failed", ["achieve"]) and "is unknown" in run.error


@pytest.mark.parametrize("reading", [None, {"a": None}])
@pytest.mark.parametrize(
    "needs", ["not blocked('a')", "not any(True for each in blocked)", "all(False for each in blocked)"]
)
def test_a_missing_reading_of_a_fact_with_arguments_lasts_until_the_next(needs, reading):
    seen = {"blocked": reading}
    world = World([act("drive", needs=needs, effects="through")], observe=lambda: seen)
    with pytest.raises(SolveStopped, match="is unknown"):
        world.solve("through")
    unread = world._present()
    assert world._domain.action("(drive)").applies(world._domain.observed({"blocked": []}, unread))


def test_what_is_known_can_decide_a_condition_alone():
    world = World([act("drive", needs="not obstacle or flying", effects="through")], observe=lambda: seen)
    seen = {"obstacle": None, "flying": True}
    assert world.solve("through") == ["(drive)"]


def test_an_effect_on_an_unknown_condition_leaves_its_target_unknown():
    press = act("press", effects="if wired:\n    lit")
    world = World([press], facts={"wired": UNKNOWN, "lit": False})
    assert not world.validate(["(press)"], "lit") and not world.validate(["(press)"], "not lit")


@pytest.mark.parametrize("empty", ["holding == None", "not holding"])
def test_none_is_a_value_for_a_variable_that_the_rules_let_hold_nothing(empty):
    grab = act("grab", needs=empty, effects="holding = 'cup'")
    assert World([grab], observe=lambda: {"holding": None}).solve("holding == cup") == ["(grab)"]


def test_none_is_unknown_for_a_flag_that_an_action_sets_to_its_argument():
    @action(effects="valve = to")
    def turn(to: bool): ...

    world = World([turn, act("fill", needs="not valve", effects="full")], observe=lambda: {"valve": None})
    assert world.solve("full") == ["(turn False)", "(fill)"]


def test_a_boolean_array_is_a_mask():
    seen = {"wall": np.array([[False, True], [False, False]]), "level": np.float32(0.1)}
    for wall in ("wall({})", "wall(({}))"):
        world = World(
            [act("wait", needs=[wall.format("0, 1"), f"not {wall.format('1, 0')}", "level == 0.1"])],
            observe=lambda: seen,
        )
        assert world.validate(["(wait)"])


def test_an_observer_may_return_numpy_values():
    seen = {"pos": np.array([1, 2]), "clear": np.True_, "fuel": np.float32(2.5), "wall": np.array([[3, 2], [0, 0]])}
    step = act("step", needs=["clear", "fuel > 1", "not wall(pos + (1, 0))"], effects="pos += (1, 0)")
    world = World([step], observe=lambda: seen)
    assert world.solve("pos == (2, 2)") == ["(step)"] and not world.validate(["(step)", "(step)"])


def test_a_goal_may_name_what_has_not_been_seen():
    house = House()
    agent, run = achieve(house.world(), "place(cup) == 'bag'", "here == hall")
    assert (run.status, house.place["cup"], house.here) == ("done", "bag", "hall")
    assert told(agent, run)[0] == "exploring" and len(run.answer) == len(house.calls)
    assert not any(step.status == "failed" for step in run.steps)
    assert not any(event.surprises for event in agent.events(run.id) if event.kind == "observed")


def test_an_action_that_had_no_effect_has_sensed_nothing():
    house = House()
    house.slips = [True] * 4
    _, run = achieve(house.world(), "place(cup) == 'bag'")
    assert (run.status, house.place["cup"]) == ("done", "bag")


def test_a_dry_run_stops_where_it_would_have_to_look():
    house = House()
    run = Agent(world=house.world(), store=":memory:").run(
        plan="""answer(achieve("place(cup) == 'bag'"))""", dry_run=True
    )
    assert (run.status, house.calls) == ("done", [])


def test_a_queue_of_goals_shares_what_each_discovers():
    house = House()
    goals = Goals(Agent(world=house.world(), store=":memory:"))
    for fact in ("all(place(each) != None for each in thing)", "place(pen) == 'bag'", "place(cup) == 'bag'"):
        goals.add(achieve=fact)
    assert [goal.status for goal in goals.run()] == ["done"] * 3
    assert house.calls[-5:] == ["pen", "hall", "kitchen", "pantry", "cup"]


def test_a_goal_about_every_object_waits_until_all_are_found():
    house = House()
    _, run = achieve(house.world(), "all(place(each) == 'bag' for each in thing)")
    assert (run.status, set(house.place.values())) == ("done", {"bag"})


def test_exploring_ends_when_nothing_is_left_to_sense():
    house = House()
    _, run = achieve(house.world(), "place(sock) == 'bag'")
    assert run.status == "failed" and "Nothing is left to sense" in run.error and "place(sock) is unknown" in run.error
    assert set(house.calls) == set(DOORS)


def test_what_was_discovered_survives_from_process_to_process(tmp_path):
    whole, house = House(), House()
    achieve(whole.world(), "place(cup) == 'bag'", "place(pen) == 'bag'", "here == hall")

    def agent():
        return Agent(world=house.world(), store=tmp_path / "runs.db", approve="writes")

    run = agent().run(plan="""answer(achieve("place(cup) == 'bag'", "place(pen) == 'bag'", "here == hall"))""")
    while run.status == "waiting":
        agent().decide(run.id, run.pending[0].id, Approve())
        run = agent().resume(run.id)
    assert (run.status, house.calls) == ("done", whole.calls)


def boxes(count, answer):
    looks = []

    @action(senses="full(box)")
    def look(box: str):
        looks.append(box)
        return answer(box)

    @action(needs="full(box)", effects="rich")
    def take(box: str): ...

    @action(senses="raining")
    def check_weather():
        looks.append("weather")

    return World([check_weather, look, take], objects={"box": [f"b{each:02}" for each in range(count)]}), looks


@pytest.mark.parametrize("answer", [lambda box: box == "b57", lambda box: {"full": {box: box == "b57"}, "took": 3}])
def test_a_tool_may_return_its_reading_and_learning_is_progress(answer):
    world, looks = boxes(60, answer)
    _, run = achieve(world, "rich")
    assert (run.status, run.answer[-1], len(looks)) == ("done", "(take b57)", 58)


@pytest.mark.parametrize("report", [lambda full: {"full": full}, lambda full: [("full", box) for box in full]])
def test_what_was_just_sensed_is_false_if_a_list_omits_it(report):
    looks = []

    @action(senses="full(box)")
    def look(box: str):
        looks.append(box)

    world = World([look], objects={"box": ["a", "b", "c"]}, observe=lambda: report(["b"] * ("b" in looks)))
    _, run = achieve(world, "not full(a)", "full(b)", "not full(c)")
    assert (run.error, looks) == (None, ["a", "b", "c"])


def test_a_goal_may_be_to_know_something():
    world, looks = boxes(5, lambda box: False)
    assert achieve(world, "full(b03) != UNKNOWN")[1].answer == ["(look b03)"] and looks == ["b03"]


@pytest.mark.parametrize("forgets", [["blocked = UNKNOWN"], []])
def test_a_reading_that_goes_stale_is_taken_anew(forgets):
    real = {"x": 0, "blocked": None}

    @action(needs="blocked == UNKNOWN", senses="blocked")
    async def scan():
        real["blocked"] = False

    @action(needs="not blocked", effects=["x += 1", *forgets])
    async def drive():
        real.update(x=real["x"] + 1, blocked=None)

    _, run = achieve(World([scan, drive], observe=lambda: real), "x == 55")
    assert (run.error, run.answer) == (None, ["(scan)", "(drive)"] * 55)


def test_an_action_with_an_unknown_outcome_is_taken_until_it_turns_out_well():
    throws = [6, 2, 2, 1]
    roll = action(effects="die = UNKNOWN", senses="die")(tool(lambda: throws.pop(), name="roll"))
    assert achieve(World([roll]), "die == 6")[1].answer == ["(roll)"] * 4


def test_a_task_is_done_once_exploring_has_found_a_way():
    house = House()
    steps = ["go(kitchen)", "go(pantry)", "take(cup)"]
    fetch = method("fetch()", needs=["here == 'pantry'", "place('cup') == 'pantry'"], steps=steps)
    _, run = achieve(house.world(methods=[fetch], objects={"room": DOORS, "item": ["cup"]}), "fetch()")
    assert (run.error, house.calls[-3:]) == (None, ["kitchen", "pantry", "cup"])


def test_a_sensor_that_tells_nothing_is_given_up():
    world, looks = boxes(2, lambda box: None if box == "b00" else True)
    _, run = achieve(world, "rich")
    assert (run.status, looks) == ("done", ["b00", "b00", "b00", "b01"])


def test_a_reading_that_makes_no_sense_fails_its_step():
    world, _ = boxes(1, lambda box: object)
    run = Agent(world=world, store=":memory:").run(plan='look("b00")\nanswer(1)')
    assert run.status == "failed"


def test_a_written_plan_may_rely_on_what_it_will_sense():
    for is_full in (True, False):
        world, looks = boxes(1, lambda box, is_full=is_full: is_full)
        run = Agent(world=world, store=":memory:").run(plan='look("b00")\ntake("b00")\nanswer(1)')
        assert (run.status, looks) == ("done" if is_full else "failed", ["b00"])


@pytest.mark.parametrize("blackouts", [False, True])
def test_it_heads_for_a_known_goal_through_unknown_ground(blackouts, tmp_path):
    walls, real = {(6, y) for y in range(-3, 3)}, {"pos": (0, 0)}
    looks = itertools.count()
    sides = [(1, 0), (0, 1), (-1, 0), (0, -1)]

    @action(
        needs=["side(way)", "not wall(pos + way)"],
        effects="pos += way",
        senses="for each in side:\n    wall(pos + each)",
    )
    def step(way: tuple[int, int]):
        real["pos"] = real["pos"][0] + way[0], real["pos"][1] + way[1]

    def look():
        if blackouts and next(looks) % 7 == 6:
            raise ValueError("the camera is off")
        near = [(real["pos"][0] + x, real["pos"][1] + y) for x, y in sides]
        return real | {"wall": {cell: cell in walls for cell in near}}

    def agent():
        return Agent(world=World([step], facts={"side": sides}, observe=look), store=tmp_path / "runs.db")

    run = agent().run(plan='answer(achieve("pos == (12, 0)"))')
    while "the camera is off" in (run.error or ""):
        run = agent().resume(run.id)
    assert (run.error, real["pos"]) == (None, (12, 0)) and len(run.answer) < 30


def test_an_object_is_not_forgotten_when_no_fact_mentions_it():
    real, jams = {"at": "base", "site": ["crater"], "drilled": False}, [RuntimeError("jam")]

    @action(needs="at != to", effects="at = to")
    def rove(to: str):
        real["at"] = to

    @action(needs="site(at)", effects="drilled")
    def drill():
        if jams:
            raise jams.pop()
        real["drilled"] = True

    _, run = achieve(World([rove, drill], observe=lambda: real), "drilled", "at == base")
    assert (run.status, real["at"]) == ("done", "base")


def test_a_later_goal_may_name_what_an_earlier_action_brings_to_light():
    real = {"near": [], "got": []}
    reveal = action()(tool(lambda: real["near"].append("cup"), name="reveal"))
    take = action(needs="near(thing)", effects="got(thing)")(tool(lambda thing: real["got"].append(thing), name="take"))
    agent = Agent(world=World([reveal, take], observe=lambda: real), store=":memory:")
    assert agent.run(plan='reveal()\nanswer(achieve("got(cup)"))').answer == ["(take cup)"]


def test_an_action_that_changes_nothing_is_no_progress():
    _, run = achieve(World([act("push", effects="x += 1")], observe=lambda: {"x": 0}), "x == 1")
    assert run.status == "failed" and "changed nothing. The goal needs x == 1, where x = 0." in run.error


def test_bad_descriptions_of_sensing_are_named():
    with pytest.raises(SurefootError, match="not their values"):
        World([act("look", senses="level = 3")])
    with pytest.raises(SurefootError, match="untrusted"):
        World([action(senses="open")(tool(lambda: None, name="browse", untrusted=True))])
    with pytest.raises(SurefootError, match="must be a Python name"):
        World([], unknown="wall(x)")
    with pytest.raises(SurefootError, match="smash"):
        cellar(harmless="smesh")


def cellar(*more, **options):
    """A crate that shows its contents once it is open, and that only `smash` opens unless there are `more` ways."""
    look = action(needs="open", senses="gold")(tool(lambda: True, name="look"))
    tools = [act("smash", effects=["open", "broken"]), look, act("take", needs="gold", effects="rich"), *more]
    return World(tools, **options)


def test_exploring_takes_no_action_that_cannot_be_undone():
    _, run = achieve(cellar(), "rich")
    assert [step.tool for step in run.steps] == ["achieve"]
    assert "(smash)" in run.error and "harmless=" in run.error and "Nothing is left" not in run.error


def test_exploring_takes_a_dearer_way_that_can_be_undone():
    lid = act("lift", effects="open", cost=9), act("shut", effects="not open")
    assert achieve(cellar(*lid), "rich")[1].answer == ["(lift)", "(look)", "(take)"]


@pytest.mark.parametrize(("options", "goal"), [({"harmless": ["smash"]}, "rich"), ({}, "rich and broken")])
def test_exploring_takes_what_is_called_harmless_or_the_goal_cannot_do_without(options, goal):
    assert achieve(cellar(**options), goal)[1].answer == ["(smash)", "(look)", "(take)"]


@pytest.mark.parametrize("harm", ["money -= 5", "money = UNKNOWN", "if mined:\n    not alive", "not mined"])
def test_exploring_neither_spends_nor_gambles(harm):
    probe = action(effects=harm, senses="gold")(tool(lambda: True, name="probe"))
    facts = {"money": 20, "alive": True, "mined": UNKNOWN}
    _, run = achieve(World([probe, act("take", needs="gold", effects="rich")], facts=facts), "rich")
    assert [step.tool for step in run.steps] == ["achieve"] and "(probe)" in run.error


def test_exploring_avoids_a_door_that_is_known_to_lead_one_way():
    @action(needs="door(here, to)", effects="here = to", senses="gold(to)")
    def go(to: str):
        return to == "attic"

    doors = [("hall", "pit"), ("hall", "stairs"), ("stairs", "hall"), ("stairs", "attic"), ("attic", "stairs")]
    world = World([go], facts={"door": doors, "here": "hall", "gold": {"hall": False}})
    assert achieve(world, "gold(here)")[1].answer == ["(go stairs)", "(go attic)"]


def test_a_goal_about_every_object_is_not_met_while_a_place_could_not_be_searched():
    house = House()
    house.slips = [True] * 6
    _, run = achieve(house.world(), "all(place(each) == 'bag' for each in thing)")
    assert run.status == "failed" and "more objects" in run.error


@pytest.mark.parametrize("dear", [{"cost": 100}, {"chance": 0.01}])
@pytest.mark.parametrize("options", [{"unknown": "raining"}, {"heuristic": "0"}, {"senses": "raining"}])
def test_costs_and_chances_count_in_a_world_with_unknowns_or_a_heuristic(dear, options):
    tools = [act("fly", effects="there", **dear), act("board", effects="aboard")]
    tools += [act("ride", needs="aboard", effects="there"), act("wait", senses=options.get("senses", ()))]
    world = World(tools, **{name: each for name, each in options.items() if name != "senses"})
    assert world.solve("there") == achieve(world, "there")[1].answer == ["(board)", "(ride)"]


def test_an_action_that_had_no_effect_has_sensed_nothing_though_the_run_stopped_before_it_saw_that(tmp_path):
    house = House()
    house.slips, look, outages = [True], house.look, [ValueError("the camera is off")]

    def flaky():
        if house.calls and outages:
            raise outages.pop()
        return look()

    house.look = flaky
    run = Agent(world=house.world(), store=tmp_path / "runs.db").run(plan="""answer(achieve("place(cup) == 'bag'"))""")
    assert "the camera is off" in run.error
    assert Agent(world=house.world(), store=tmp_path / "runs.db").resume(run.id).error is None


@pytest.mark.parametrize("needs", ["not any(True for each in intruder)", "all(each == 'cat' for each in intruder)"])
@pytest.mark.parametrize("found", [[], ["thief"]])
def test_nothing_holds_of_all_of_a_kind_before_that_is_sensed(needs, found):
    scan = action(senses="intruder(_)")(tool(lambda: {"intruder": found}, name="scan"))
    world = World([scan, act("unbar", needs=needs, effects="open")])
    assert "intruder is unknown" in world.validate(["(unbar)"]).reason
    assert [step.tool for step in achieve(world, "open")[1].steps[1:]] == ["scan", "unbar"][: 2 - len(found)]


def test_a_queue_of_goals_does_not_share_what_an_action_failed_to_sense():
    house = House()
    house.slips = [True] * 6
    goals = Goals(Agent(world=house.world(), store=":memory:"))
    for fact in ("place(pen) == 'bag'", "place(cup) == 'bag'"):
        goals.add(achieve=fact)
    assert [goal.status for goal in goals.run()] == ["done"] * 2


def test_a_long_way_back_is_found_among_many_actions_that_may_apply():
    forward = action(effects="pos += heading", senses="gold(pos)")(tool(lambda: True, name="forward"))
    turn = act("turn", effects="heading = (heading[1], -heading[0])")
    label = action(needs="gold(pos)", effects="labelled(item)")(tool(lambda item: None, name="label"))
    facts = {"pos": (0, 0), "heading": (1, 0), "gold": {(0, 0): False}}
    world = World([forward, turn, label], facts=facts, objects={"item": [f"i{n}" for n in range(30)]})
    assert achieve(world, "gold(pos)")[1].answer == ["(forward)"]


def caves(has_torch, senses=("door(to, _)", "lies(_, to)"), pit=()):
    """The pit has no way out, which shows only from inside it, or by a torch from next door."""
    doors, real = {"hall": ["pit", "stairs"], "pit": list(pit), "stairs": ["hall"]}, {"here": "hall", "bag": []}

    @action(needs="door(here, to)", effects="here = to", senses=senses)
    def go(to: str):
        real["here"] = to

    @action(needs="door(here, to)", senses="door(to, _)", cost=2)
    def shine(to: str):
        return {"door": {to: doors[to]}}

    @action(needs="lies(coin, here)", effects="bag(coin)")
    def take(coin: str):
        real["bag"].append(coin)

    def look():
        here = real["here"]
        coins = ["penny"] * (here == "stairs")
        return real | {"door": {here: doors[here]}, "coin": coins, "lies": [(each, here) for each in coins]}

    return World([go, take, *[shine] * has_torch], observe=look, unknown=["coin", "lies"])


def test_a_way_back_that_can_be_sensed_is_sensed_before_going_on():
    _, run = achieve(caves(has_torch=True), "bag(penny)")
    assert run.status == "done" and "(go pit)" not in run.answer


def test_a_goal_about_every_object_is_not_met_by_being_stranded():
    _, run = achieve(caves(has_torch=False), "all(bag(each) for each in coin)")
    assert run.status == "failed" and "more objects" in run.error


def test_a_look_from_afar_does_not_replace_a_visit_that_shows_more():
    _, run = achieve(caves(has_torch=True, senses="door(to, _)", pit=["hall"]), "all(bag(each) for each in coin)")
    assert run.answer[0] == "(go pit)" and "(take penny)" in run.answer
