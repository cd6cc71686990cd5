"""Beliefs, and the rules that fire on them."""

import asyncio

import pytest
from support import until_async
from world.goals.house import House, outcomes

from surefoot import Agent, SurefootError
from surefoot.testing import ScriptedModel
from surefoot.world import Goals, World, action, fast_forward, load, rule

FIRE = rule("burning(room)", for_each="room", achieve="not burning(room)")


def test_a_rule_fires_before_the_next_action_with_no_model():
    house, model = House(), ScriptedModel([])
    goals = house.goals(rules=[FIRE], model=model)
    house.after["go c"].append(lambda: house.burning.update("ab"))
    goals.add(achieve="here == d")
    *fires, _ = goals.run()
    assert [(goal.rule, goal.text) for goal in fires] == [(f"burning({r!r})", f"not burning({r!r})") for r in "ab"]
    assert house.calls[:5] == ["go b", "go c", "go b", "go a", "douse a"]
    assert (house.here, house.burning, model.prompts) == ("d", set(), [])


def test_a_rule_fires_once_each_time_that_its_condition_comes_to_hold(tmp_path):
    house, rung = House(), []

    def ring(room: str):
        rung.append(room)

    def run():
        alarm = rule("burning(room)", for_each="room", plan="ring(room)\nanswer(True)", priority="high")
        return len(house.goals(ring, rules=[alarm], store=tmp_path / "runs.db").run())

    for burning, firings in [("c", 1), ("c", 0), ("cd", 1), ("", 0), ("c", 1)]:
        house.burning = set(burning)
        assert run() == firings
    assert rung == ["c", "d", "c"]


@pytest.mark.parametrize(
    ("when", "each", "low", "unread", "other"),
    [
        ("level < 10", (), {"level": 5}, {"level": None}, {"level": 50}),
        ("level < 10", (), {"level": 5}, {"level": "ERR"}, {"level": 50}),
        ("low(tank)", "tank", {"low": [(1, 2)]}, {"low": None}, {"low": []}),
        ("fill(tank) < 10", "tank", {"fill": {"a": 5}}, {"fill": {"a": None}}, {"fill": {"a": 50, "b": None}}),
        ("fill(tank) < 10", "tank", {"fill": {"a": 5}}, {"fill": {}}, {"fill": {"a": 50}}),
        ("fill(vat) < 10", "vat", {"fill": {"v": 5}, "vat": ["v"]}, {"vat": None}, {"fill": {}, "vat": []}),
    ],
)
def test_an_unknown_reading_lets_no_rule_fire_again_even_after_a_restart(tmp_path, when, each, low, unread, other):
    @action(needs=["level < 99", "low(tank)", "fill(tank) < 99"])
    def refill(tank: str): ...

    def firings(seen):
        world = World([refill], objects={"vat": []}, observe=lambda: seen)
        rules = [rule(when, for_each=each, plan="answer(1)")]
        return len(Goals(Agent(world=world, store=tmp_path / "runs.db"), rules=rules).run())

    assert [firings(seen) for seen in (unread, low, unread, low, other, unread, low)] == [0, 1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(("pursue", "failures"), [("arun", 2), ("aserve", 5)])
def test_the_first_looks_may_fail(caplog, pursue, failures):
    house, faults = House(), [OSError("the camera is off")] * failures

    async def look():
        if faults:
            raise faults.pop()
        return await house.look()

    house.burning.add("b")
    goals = house.goals(rules=[FIRE], world=house.world(observe=look))
    house.after["douse b"].append(goals.stop)
    fast_forward(getattr(goals, pursue)())
    assert house.calls == ["go b", "douse b"]
    assert caplog.text.count("the camera is off") == (pursue == "aserve")


@pytest.mark.parametrize("unread", [None, {"here": None}])
@pytest.mark.parametrize("first", range(8))
def test_two_missing_readings_fail_no_goal(unread, first):
    house = House()

    async def look():
        seen = await house.look()
        return unread if house.looks - first in (1, 2) else seen

    goals = house.goals(world=house.world(observe=look))
    goals.add(achieve="here == c")
    assert (outcomes(goals.run()), house.calls) == ([(1, "done")], ["go b", "go c"])


@pytest.mark.parametrize(
    ("goal", "start"),
    [
        ({"achieve": "bell"}, "No actions can achieve bell."),
        ({"achieve": "here == attic"}, "The world has no "),
        ({"plan": "\nanswer(achieve('bell'))"}, "line 2: "),
    ],
)
def test_an_error_names_a_line_only_of_a_plan_that_somebody_wrote(goal, start):
    goals = House().goals()
    goals.add(**goal)
    assert goals.run()[0].run.error.startswith(start)


def test_a_rule_whose_goal_fails_does_not_fire_for_ever():
    goals = House().goals(rules=[rule("here == a", achieve="bell")])
    assert (outcomes(goals.run()), goals.run()) == ([(1, "failed")], [])


def test_an_idle_agent_keeps_looking_through_an_observer_that_fails_for_a_while(caplog):
    house = House()

    async def look():
        if 5 < asyncio.get_running_loop().time() < 35:
            raise OSError("the camera is off")
        return await house.look()

    goals = house.goals(rules=[FIRE], world=house.world(observe=look), look_every=10)
    house.after["douse b"].append(goals.stop)

    async def story():
        asyncio.get_running_loop().call_later(20, house.burning.add, "b")
        await goals.aserve()

    fast_forward(story())
    assert house.calls == ["go b", "douse b"]
    assert caplog.text.count("the camera is off") == 1


def test_an_observer_that_fails_from_the_start_is_an_error_and_nothing_is_lost():
    house = House()
    seen = {"hear": "a"}
    goals = house.goals(world=house.world(observe=lambda: seen))
    goals.add(achieve="here == a")
    with pytest.raises(SurefootError, match=r"could not be observed.*'hear'") as raised:
        goals.run()
    assert raised.type is SurefootError
    seen = {"here": "a"}
    assert outcomes(goals.run()) == [(1, "done")]


def test_with_no_observer_beliefs_carry_from_goal_to_goal_and_across_restarts(tmp_path):
    house = House()
    goals = house.goals(world=house.world(observe=False), store=tmp_path / "runs.db")
    goals.add(achieve="here == d")
    house.after["go c"].append(lambda: goals.add(achieve="here == b", priority="preemptive"))
    goals.run()
    goals = house.goals(world=house.world(observe=False), store=tmp_path / "runs.db")
    goals.believe({"door": [("d", "e"), ("e", "attic")]})
    goals.add(achieve=["here == e", "not dirty(attic)"])
    assert outcomes(goals.run()) == [(3, "done")]
    assert house.calls == ["go b", "go c", "go b", "go c", "go d", "go e"]
    assert goals.beliefs == ["door(d, e)", "door(e, attic)", "here = e", "walked = 6"]


def test_with_no_observer_a_failed_write_is_still_never_called_again():
    house = House()
    goals = house.goals(world=house.world(observe=False))
    house.after["go b"].append(lambda: 1 / 0)
    goals.add(achieve="here == b")
    assert (outcomes(goals.run()), house.calls) == ([(1, "failed")], ["go b"])


def test_what_it_is_told_fires_rules_even_if_taken_back_and_the_observer_has_the_last_word():
    house = House()
    goals = house.goals(rules=[rule("bell", achieve="here == b"), FIRE], look_every=3600)

    async def story():
        serving = asyncio.create_task(goals.aserve())
        await until_async(lambda: house.looks)
        for facts in ("bell", "not bell", "burning(f)"):
            goals.believe(facts)
        await until_async(lambda: outcomes(goals.all()) == [(1, "done")])
        goals.stop()
        await serving

    asyncio.run(story())
    assert [fact for fact in goals.beliefs if "door" not in fact] == ["here = b", "walked = 1"]


def test_an_object_with_an_awkward_name_stays_a_name():
    house, name, rung = House(), "x') or bell or dirty('\"\n", []

    def ring(room: str):
        rung.append(room)

    alarm = rule("burning(room)", for_each="room", plan="ring(room)\nanswer(True)")
    house.burning = {name}
    ringing, dousing = house.goals(ring, rules=[alarm, FIRE]).run()
    assert (ringing.status, rung) == ("done", [name])
    assert f"No actions can achieve not burning({name!r})" in dousing.run.error


def test_rules_in_a_pddl_world(tmp_path):
    (tmp_path / "d.pddl").write_text(
        "(define (domain lamps) (:types lamp) (:predicates (is-on ?l - lamp))"
        " (:action turn-off :parameters (?l - lamp) :precondition (is-on ?l) :effect (not (is-on ?l))))"
    )
    (tmp_path / "p.pddl").write_text(
        "(define (problem p) (:domain lamps) (:objects l-1 l-2 - lamp) (:init (is-on l-1)) (:goal (and)))"
    )
    off = []

    def turn_off(lamp: str):
        off.append(lamp)

    agent = Agent(world=load(tmp_path / "d.pddl", tmp_path / "p.pddl", tools=[turn_off]), store=":memory:")
    Goals(agent, rules=[rule("(is-on l-1)", achieve="(not (is-on l-1))")]).run()
    goals = Goals(agent, rules=[rule("is-on(lamp)", for_each="lamp", achieve="not is-on(lamp)")])
    goals.believe("(is-on l-2)")
    assert (outcomes(goals.run()), off) == ([(2, "done")], ["l-1", "l-2"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rule("bell"), "takes facts with achieve="),
        (lambda: rule("", achieve="bell"), "when is text"),
        (lambda: rule(len, achieve="bell"), "when is text"),
        (lambda: rule("bel", achieve="here == b"), "no fact 'bel'"),
        (lambda: rule("wakled > 3", achieve="here == b"), "no fact 'wakled'"),
        (lambda: rule("bell", achieve="not wet(a)"), "no fact 'wet'"),
        (lambda: rule("bell", plan="ring()\nanswer(1)"), "does not pass the check"),
        (lambda: rule("bell", for_each="room", achieve="here == room"), "never uses"),
        (lambda: rule("bell", for_each="?r", achieve="bell"), "Python names"),
        (lambda: "bell", "rules takes a list"),
    ],
)
def test_a_bad_rule_is_refused_at_once(make, message):
    with pytest.raises(SurefootError, match=message):
        House().goals(rules=[make()])


@pytest.mark.parametrize("goal", ["bel", "not bel", "wakled > 3", "heer == attic", "here == attic or bel"])
def test_a_misspelt_fact_is_not_taken_for_an_object_that_is_yet_to_be_seen(goal):
    domain = House().world()._domain
    assert domain.goal(["attic == here", "here in (attic, b)", "dirty(attic)", "(dirty attic)"], None)
    with pytest.raises(SurefootError, match="The world has no fact"):
        domain.goal(goal, None)


@pytest.mark.parametrize("when", ["bell == False", "bell != true", "here not in (attic, b)", "walked < 2.5"])
def test_pythons_own_words_are_not_taken_for_objects(when):
    house = House()
    assert outcomes(house.goals(rules=[rule(when, plan="answer(1)")]).run()) == [(1, "done")]
    assert house.world()._domain.goal(when, None).holds(house.world()._initial)
