"""Plans that a model or a person wrote: simulated first, repaired or sent back, and mended as they run."""

import asyncio

import pytest
from world.acting.town import Town, told

from surefoot import tool
from surefoot.testing import ScriptedModel, call
from surefoot.world import fast_forward

SOUND = 'drive("v", "b")\nload("v", "p")\ndrive("v", "c")\nunload("v", "p")\nanswer("delivered")'
CALLS = ["drive v b", "load v p", "drive v c", "unload v p"]


def planned(town, *replies, goal=None, tools=(), **options):
    model = ScriptedModel(replies)
    agent = town.agent(*tools, world=town.world(goal=goal), model=model, **options)
    return agent, agent.run("Take p to c"), model


def test_the_planner_is_told_the_rules_and_the_facts():
    town = Town()
    _, run, model = planned(town, 'answer(achieve("place(p) == c"))')
    assert (run.status, run.usage.model_calls, town.calls) == ("done", 1, CALLS)
    for words in ("achieve(*facts)", "load(van, parcel) needs", "at(v) = a\nplace(p) = b", "road(a, b)"):
        assert words in model.prompts[0]


def test_a_sound_plan_runs_as_written():
    agent, run, _ = planned(town := Town(), SOUND, goal="place(p) == c")
    assert (run.answer, town.calls, told(agent, run)) == ("delivered", CALLS, [])


def test_a_persons_unsound_plan_is_refused_before_any_change():
    town = Town()
    run = town.agent().run(plan='drive("v", "f")\nfor to in "ed":\n    drive("v", to)\nload("v", "p")\nanswer(1)')
    assert (run.status, town.calls) == ("failed", [])
    assert "line 4: load(van='v', parcel='p') needs place(p) == at(v), where place(p) = b, at(v) = d" in run.error


def test_what_a_plan_reads_first_is_part_of_the_simulation():
    town, route = Town(), tool(lambda: ["b", "e"], name="route", effect="read")
    run = town.agent(route).run(plan='for to in route():\n    drive("v", to)\nanswer(1)')
    assert town.calls == [] and "drive(van='v', to='e') needs road" in run.error


def test_a_repair_adds_what_is_missing_and_keeps_the_rest_of_the_text():
    plan = '# Fetch it\nload("v", "p")\nwhere = drive("v", "c")\nunload("v", "p")\nanswer(where)'
    agent, run, _ = planned(town := Town(), plan)
    assert (run.answer, run.usage.model_calls, town.calls) == ("v is at c", 1, CALLS)
    assert (run.plan.strip(), told(agent, run)) == (
        f"# Added by the repair\ndrive(van='v', to='b')\n{plan}",
        ["repaired"],
    )


@pytest.mark.parametrize(
    "plan",
    [
        'drive("v", "b")\nload("v", "p")\nanswer("delivered")',
        'unload("v", "p")\ndrive("v", "b")\nload("v", "p")\ndrive("v", "c")\nanswer("delivered")',
        'for to in "b":\n    drive("v", to)\nanswer("delivered")',
    ],
)
def test_a_repair_reaches_the_worlds_goal(plan):
    _, run, _ = planned(town := Town(), plan, goal="place(p) == c")
    assert (run.answer, run.usage.model_calls, town.place) == ("delivered", 1, {"p": "c"})
    assert all(step.status == "done" for step in run.steps)


def test_the_worlds_goal_does_not_bind_a_plan_that_takes_no_action():
    _, run, _ = planned(town := Town(), 'answer("Hello")', goal="place(p) == c")
    assert (run.answer, town.calls) == ("Hello", [])


@pytest.mark.parametrize(
    ("plan", "fault"),
    [
        ('for to in "be":\n    drive("v", to)\nanswer(1)', "line 2: drive(van='v', to='e') needs road"),
        ('drive("v", "b")\nload("v", "q")\nanswer(1)', "line 2: load(van='v', parcel='q') needs"),
    ],
)
def test_what_cannot_be_repaired_goes_back_to_the_planner(plan, fault):
    _, run, model = planned(town := Town(), plan, SOUND)
    assert (run.answer, town.calls) == ("delivered", CALLS)
    assert f"It was not run. The world model rules it out: {fault}" in model.prompts[1]


def test_a_planner_that_never_gets_it_right_is_stopped():
    _, run, _ = planned(town := Town(), *['load("v", "q")\nanswer(1)'] * 9)
    assert (run.status, run.usage.model_calls, town.calls) == ("failed", 4, [])


def test_a_stepwise_planner_is_offered_the_actions_that_apply():
    lines = SOUND.split("\n")
    replies = ['load("v", "p")\nanswer(1)', *("\n".join(lines[done:]) for done in range(5))]
    _, run, model = planned(town := Town(), *replies, strategy="stepwise")
    assert (run.answer, town.calls) == ("delivered", CALLS)
    offers = [prompt.rpartition("one of them:\n")[2].split("\n") for prompt in model.prompts]
    assert offers[0] == offers[1] == ["drive(van='v', to='b')", "drive(van='v', to='f')"]
    assert offers[2] == ["drive(van='v', to='a')", "drive(van='v', to='c')", "load(van='v', parcel='p')"]


def test_an_executors_calls_are_checked_too():
    replies = [call("load", van="v", parcel="p"), call("drive", van="v", to="b"), "At b."]
    _, run, model = planned(town := Town(), *replies, strategy="react")
    assert (run.answer, town.calls) == ("At b.", ["drive v b"])
    assert "Not started: it needs place(p) == at(v)" in model.prompts[1]


def test_a_written_plan_is_mended_with_no_model():
    agent = (town := Town()).agent()
    town.after["load v p"].append(lambda: town.at.update(v="a"))
    run = agent.run(plan=SOUND)
    assert (run.answer, told(agent, run)) == ("delivered", ["mended"])
    assert town.calls == [*CALLS[:2], "drive v b", *CALLS[2:]]
    assert agent.replay(run.id).answer == "delivered"


def test_a_mend_goes_round_a_closed_road_in_a_loop():
    town = Town()
    town.after["drive v b"].append(lambda: town.close("b", "c"))
    run = town.agent().run(plan='for to in "bcd":\n    drive("v", to)\nanswer("there")')
    assert (run.answer, "".join(each[-1] for each in town.calls)) == ("there", "bafedcd")


def test_a_mended_call_still_gives_its_result():
    town = Town()
    town.before["drive v c"] += [ValueError("stalled"), "nothing"]
    run = town.agent().run(plan='log = []\nfor to in "bc":\n    log.append(drive("v", to))\nanswer(log)')
    assert (run.answer, town.calls.count("drive v b")) == (["v is at b", "v is at c"], 1)


def test_a_written_plan_skips_what_the_world_has_done():
    town = Town()
    town.after["drive v b"].append(lambda: town.place.update(p="c"))
    assert town.agent().run(plan=SOUND).answer == "delivered"
    assert town.calls == ["drive v b", "drive v c"]


def test_an_error_that_the_plan_catches_is_left_to_it():
    town = Town()
    town.before["drive v b"].append(ValueError("stalled"))
    plan = 'try:\n    drive("v", "b")\n    load("v", "p")\nexcept ValueError:\n    pass\ndrive("v", "f")\nanswer(1)'
    town.roads = [*town.roads, ("b", "f")]
    assert (town.agent().run(plan=plan).status, town.calls) == ("done", ["drive v b", "drive v f"])


@pytest.mark.parametrize(("kind", "calls"), [("Exception", ["drive v b"]), ("KeyError", [])])
def test_an_unmet_precondition_is_no_fault_if_the_plan_catches_it(kind, calls):
    town = Town()
    run = town.agent().run(plan=f'try:\n    load("v", "p")\nexcept {kind}:\n    drive("v", "b")\nanswer(1)')
    assert (town.calls, "rules it out" in (run.error or "")) == (calls, not calls)


def test_the_model_is_asked_only_when_no_mend_will_do():
    town = Town()
    town.after["load v p"].append(lambda: (town.close("b", "c"), town.close("c", "d")))
    _, run, model = planned(town, SOUND, 'give_up("c is cut off")')
    assert (run.error, town.calls) == ("c is cut off", CALLS[:2])
    assert "drive was not started: it needs not closed" in model.prompts[1] and "closed(c, d)" in model.prompts[1]


def test_a_new_plan_that_repeats_finished_actions_does_not_take_them_again():
    town, broken = Town(), SOUND.replace('drive("v", "c")', '1 / len(drive("v", "c")[:0])')
    _, run, _ = planned(town, broken, SOUND)
    assert (run.answer, town.calls) == ("delivered", CALLS)


def test_a_goal_undone_at_the_end_is_reached_again():
    town = Town({"v": "a"}, {"p": "a"})
    town.after["drive v b"].append(lambda: town.place.update(p="b"))
    agent, run, _ = planned(town, 'load("v", "p")\ndrive("v", "b")\nanswer("aboard")', goal="place(p) == v")
    assert (run.answer, run.usage.model_calls, town.place) == ("aboard", 1, {"p": "v"})
    assert agent.replay(run.id).answer == "aboard"


def test_actions_on_separate_resources_still_wait_for_the_facts_that_they_need():
    town = Town()
    town.before["drive v b"].append(lambda: asyncio.sleep(1))
    world = town.world(drive={"resource": "van:{van}"}, load={"resource": "parcel:{parcel}"})
    run = fast_forward(town.agent(world=world).arun(plan='drive("v", "b")\nload("v", "p")\nanswer(1)'))
    assert [step.status for step in run.steps] == ["done", "done"]
