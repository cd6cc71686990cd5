"""`achieve`: the solver's plan, what the monitor makes of a changing world, and when it gives up."""

import asyncio
import subprocess
import sys
from collections import Counter

import pytest
from world.acting.disturbances import trial
from world.acting.town import Town, told

from surefoot import Agent, Retry, SurefootError, tool
from surefoot.testing import ScriptedModel
from surefoot.world import World, action, fast_forward, method

DELIVER = 'answer(achieve("place(p) == d"))'
DIRECT = ["drive v b", "load v p", "drive v c", "drive v d", "unload v p"]


def delivered(town, **options):
    agent = town.agent(**options)
    run = agent.run(plan=DELIVER)
    assert (run.status, run.error, town.place["p"], run.usage.model_calls) == ("done", None, "d", 0)
    return told(agent, run)


def test_the_solver_writes_an_ordinary_plan_and_the_step_gives_its_actions():
    agent = (town := Town()).agent()
    run = agent.run(plan=DELIVER)
    assert (town.calls, run.answer) == (DIRECT, [f"({call})" for call in DIRECT])
    [text] = [event.text for event in agent.events(run.id) if event.kind == "plan_accepted" and event.scope]
    assert text.startswith("drive(van='v', to='b')\nload(van='v', parcel='p')\n")
    assert agent.check(text) == []


def test_a_goal_that_holds_needs_no_action():
    town = Town(parcels={"p": "d"})
    assert (town.agent().run(plan=DELIVER).answer, town.calls) == ([], [])


@pytest.mark.parametrize(
    "call",
    [
        'achieve("place(p) == d", "at(v) == e")',
        'achieve(["place(p) == d", "at(v) == e"])',
        'achieve(*[f"{name} == {value}" for name, value in {"place(p)": "d", "at(v)": "e"}.items()])',
        "achieve()",
    ],
)
def test_facts_come_one_by_one_in_a_list_or_from_the_world(call):
    town = Town()
    run = town.agent(world=town.world(goal=["place(p) == d", "at(v) == e"])).run(plan=f"answer({call})")
    assert (run.status, town.place, town.at) == ("done", {"p": "d"}, {"v": "e"})


def test_the_checker_names_what_is_wrong_with_a_goal():
    agent = Town().agent()
    calls = ['achieve("plaec(p) == d")', "achieve()", 'achieve("at(v) == a", fast=True)']
    [unknown], [bare], [named] = (agent.check(f"answer({call})") for call in calls)
    assert (unknown.code, bare.code, named.code) == ("bad-goal", "bad-goal", "unknown-argument")
    assert "'place'" in unknown.message and "no goal of its own" in bare.message


def test_an_unknown_object_stops_the_plan_before_any_change():
    town = Town()
    run = town.agent().run(plan='drive("v", "b")\nanswer(achieve("place(nowt) == d"))')
    assert (run.status, town.calls) == ("failed", []) and "nowt" in run.error


def test_independent_actions_overlap_and_dependent_ones_do_not():
    town, meeting = Town({"v": "a", "w": "d"}), asyncio.Barrier(2)
    for call in ("drive v b", "drive w e"):
        town.before[call].append(lambda: asyncio.wait_for(meeting.wait(), 30))
    run = town.agent().run(plan='answer(achieve("place(p) == v", "at(w) == e"))')
    assert [step.status for step in run.steps] == ["done"] * 4
    assert town.calls[-1] == "load v p"


def test_a_resource_that_tools_name_still_keeps_them_apart():
    town, inside = Town({"v": "a", "w": "d"}), []

    async def dwell():
        inside.append("in")
        await asyncio.sleep(1)
        inside.append("out")

    town.before["drive v b"], town.before["drive w e"] = [dwell], [dwell]
    agent = town.agent(world=town.world(drive={"resource": "the radio"}))
    assert fast_forward(agent.arun(plan='answer(achieve("at(v) == b", "at(w) == e"))')).status == "done"
    assert inside == ["in", "out", "in", "out"]


def test_a_look_during_an_action_does_not_count_its_effect_twice():
    real, paid, seen = {"cash": 10, "rung": False}, asyncio.Event(), asyncio.Event()

    @action(needs="cash >= 4", effects="cash -= 4")
    async def pay():
        real["cash"] -= 4
        paid.set()
        await seen.wait()

    @action(effects="rung")
    async def ring():
        await paid.wait()
        real["rung"] = True

    async def look():
        if real["rung"]:
            seen.set()
        return dict(real)

    agent = Agent(world=World([pay, ring], observe=look), store=":memory:")
    run = agent.run(plan='answer(achieve("cash == 2", "rung"))')
    assert (run.status, real["cash"], told(agent, run)) == ("done", 2, ["solved"])
    assert not any(event.surprises for event in agent.events(run.id) if event.kind == "observed")


def test_what_the_world_has_done_is_skipped():
    town = Town()
    town.after["load v p"].append(lambda: town.at.update(v="d"))
    run = town.agent().run(plan=DELIVER)
    assert town.calls == ["drive v b", "load v p", "unload v p"]
    assert [step.status for step in run.steps[1:]] == ["done", "done", "skipped", "skipped", "done"]


def test_what_the_world_has_undone_is_redone():
    town = Town()
    town.after["drive v c"].append(lambda: (town.at.update(v="b"), town.place.update(p="b")))
    assert delivered(town) == ["solved", "redone"]
    assert town.calls == [*DIRECT[:3], *DIRECT[1:]]


def test_a_mend_leads_back_to_the_plan():
    town = Town()
    town.after["drive v b"].append(lambda: town.place.update(p="a"))
    assert delivered(town) == ["solved", "mended"]
    assert town.calls == ["drive v b", "drive v a", "load v p", "drive v b", *DIRECT[2:]]


def test_a_road_that_closes_ahead_is_not_driven_towards():
    town = Town()
    town.after["load v p"].append(lambda: town.close("c", "d"))
    assert delivered(town) == ["solved", "afresh"]
    assert "drive v c" not in town.calls


def test_a_change_that_does_not_matter_costs_no_plan():
    town = Town()
    town.after["load v p"].append(lambda: town.close("e", "f"))
    assert (delivered(town), town.calls) == (["solved"], DIRECT)


@pytest.mark.parametrize("mishap", [ValueError("stalled"), "nothing"])
@pytest.mark.parametrize("call", ["load v p", "unload v p"])
def test_an_action_that_is_seen_not_to_have_happened_is_taken_again(call, mishap):
    town = Town()
    town.before[call].append(mishap)
    assert delivered(town) == ["solved", "resumed"]
    assert Counter(town.calls) == Counter([*DIRECT, call])


def test_an_action_that_fails_after_its_effect_is_not_repeated():
    town = Town()
    town.after["load v p"].append(ValueError("the scanner jammed"))
    assert (delivered(town), town.calls) == (["solved", "resumed"], DIRECT)


def test_the_goal_is_observed_before_the_step_is_done():
    town = Town({"v": "a"}, {"p": "a", "q": "b"})
    town.after["load v q"].append(lambda: town.place.update(p="b"))
    run = town.agent().run(plan='answer(achieve("place(p) == v", "place(q) == v"))')
    assert (run.status, town.place) == ("done", {"p": "v", "q": "v"})


def test_a_retry_looks_at_the_world_again():
    town = Town()

    def refuse():
        town.close("a", "b")
        raise Retry()

    town.before["drive v b"].append(refuse)
    assert delivered(town) == ["solved", "afresh"]
    assert town.calls[:2] == ["drive v b", "drive v f"]


def test_an_action_that_keeps_failing_is_gone_round():
    town = Town()
    town.before["drive v c"] += [ValueError("mud")] * 99
    assert delivered(town)[-1] == "afresh"
    assert town.calls.count("drive v c") == 6


def test_with_no_observer_a_failed_write_is_not_called_again():
    town = Town()
    town.before["load v p"].append(ValueError("too heavy"))
    run = town.agent(world=town.world(observe=False)).run(plan=DELIVER)
    assert (run.status, town.calls) == ("failed", DIRECT[:2])
    assert "without load(van='v', parcel='p'), which failed (too heavy)" in run.error


def test_a_world_that_undoes_everything_ends_the_run():
    town = Town()
    town.after["drive v c"] += [lambda: (town.at.update(v="a"), town.place.update(p="b"))] * 999
    run = town.agent().run(plan=DELIVER)
    assert run.status == "failed" and "changed nothing. The goal needs place(p) == d, where place(p) = b." in run.error


def test_an_impossible_goal_goes_to_the_planner_and_can_be_caught():
    town = Town()
    town.close("a", "b"), town.close("a", "f")
    model = ScriptedModel([DELIVER, 'give_up("The van is shut in.")'])
    assert town.agent(model=model).run("Take p to d").error == "The van is shut in."
    assert "No actions can achieve place(p) == d" in model.prompts[1]
    caught = 'try:\n    achieve("at(v) == c")\nexcept Exception as error:\n    answer(str(error))\nanswer("there")'
    assert town.agent().run(plan=caught).answer.startswith("No actions can achieve")


def test_a_task_keeps_the_actions_that_change_no_fact():
    real, calls = {"packed": False, "sent": False, "rain": False}, []

    def step(name, sets=None, **rules):
        async def call():
            calls.append(name)
            real.update({"rain": True} | ({sets: True} if sets else {}))
            if calls == ["pack", "tell"]:
                raise ValueError("no signal")

        return action(**rules)(tool(call, name=name))

    actions = [
        step("pack", "packed", effects="packed"),
        step("tell"),
        step("send", "sent", needs="packed", effects="sent"),
    ]
    methods = [method("ship()", steps=["pack()", "tell()", "send()"])]
    world = World(actions, facts=dict(real), methods=methods, observe=lambda: real)
    assert Agent(world=world, store=":memory:").run(plan='answer(achieve("ship()"))').status == "done"
    assert calls == ["pack", "tell", "tell", "send"]


@pytest.mark.parametrize(
    ("by_road", "made"),
    [
        (["charge()", "drive()"], ["charge", "drive"]),
        (["charge()", "drive()", "charge()"], ["charge", "drive", "charge"]),
        (["weigh()", "charge()", "drive()"], ["charge"]),
    ],
)
def test_a_task_that_is_solved_afresh_repeats_no_finished_write(by_road, made):
    real, calls = {"calm": True}, []

    def step(name, **rules):
        def call():
            calls.append(name)
            real["calm"] = False

        return action(**rules)(tool(call, name=name))

    actions = [step("charge"), step("weigh"), step("sail", needs="calm"), step("drive")]
    methods = [method("ship()", steps=["charge()", "sail()"]), method("ship()", steps=by_road)]
    world = World(actions, facts=dict(real), methods=methods, observe=lambda: real)
    run = Agent(world=world, store=":memory:").run(plan='answer(achieve("ship()"))')
    assert calls == made
    assert run.status == "done" if "drive" in made else "would repeat what is done: charge()" in run.error


def test_a_methods_step_waits_for_the_one_before_it():
    shipped = []

    @action()
    async def charge():
        await asyncio.sleep(0)
        raise ValueError("the card is declined")

    @action()
    async def ship():
        shipped.append(True)

    world = World([charge, ship], methods=[method("sell()", steps=["charge()", "ship()"])])
    run = Agent(world=world, store=":memory:").run(plan='answer(achieve("sell()"))')
    assert (run.status, shipped) == ("failed", [])


def test_disturbed_runs_reach_their_goals():
    counts = sum(map(trial, range(30)), Counter())
    assert (counts["reached"], counts["model calls"], counts["started against a precondition"]) == (30, 0, 0)
    assert all(counts[how] for how in ("resumed", "redone", "mended", "afresh", "skipped"))
    assert sum(trial(seed, "blind")["reached"] for seed in range(30)) < 20


def test_a_world_must_be_one():
    with pytest.raises(SurefootError, match="world takes a World"):
        Agent(world="town.pddl", store=":memory:")


def test_a_run_with_no_world_loads_none_of_this():
    script = (
        "import sys, surefoot; surefoot.Agent(store=':memory:').run(plan='answer(1)');"
        "assert not [name for name in sys.modules if name.startswith('surefoot.world')]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
