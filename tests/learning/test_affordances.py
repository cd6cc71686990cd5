"""Chances of success: declared, and learned from the journal."""

import pytest

from surefoot import Agent, Refused, SurefootError, tool
from surefoot.learning import learn_affordances
from surefoot.testing import ScriptedModel
from surefoot.world import World, action

ACHIEVE = 'answer(achieve("held"))'


class Arm:
    """A suction cup is quick, but never works on the left. A claw is slow."""

    def __init__(self, side="left"):
        self.real, self.calls = {"held": False, "side": side}, []

    def world(self, chance=1, tries=None, **options):
        @action(effects="held", needs="gripper(hand)", cost="slow(hand)", chance=chance, tries=tries)
        async def grasp(hand: str):
            self.calls.append(hand)
            self.real["held"] = hand == "claw" or self.real["side"] == "right"

        facts = {"gripper": ["cup", "claw"], "slow": {"cup": 1, "claw": 3}, "grip": {"cup": 0.25, "claw": 0.9}}
        return World([grasp], facts=facts | self.real, observe=lambda: self.real, **options)


def test_the_chance_counts_in_the_cost():
    assert Arm().world().solve("held") == ["(grasp cup)"]
    world = Arm().world(chance="grip(hand)")
    assert world.solve("held") == ["(grasp claw)"] and world.validate(["(grasp cup)"]).cost == 4


def test_an_action_with_no_chance_does_not_apply():
    assert list(Arm().world(chance="0 if hand == cup else 1").applicable()) == ["(grasp claw)"]


@pytest.mark.parametrize("tries", [1, 3, 30])
def test_an_action_is_tried_so_many_times_and_then_done_without(tries):
    arm = Arm()
    run = Agent(world=arm.world(chance=0.5, tries=tries), store=":memory:").run(plan=ACHIEVE)
    assert (run.status, arm.calls) == ("done", ["cup"] * tries + ["claw"])


@pytest.mark.parametrize(("error", "calls"), [(Refused("slipped"), 3), (RuntimeError("who knows"), 1)])
def test_with_no_observer_only_a_refused_write_is_tried_again(error, calls):
    made = []

    @action(effects="held", chance=0.5, tries=3)
    def grasp():
        made.append(1)
        raise error

    assert Agent(world=World([grasp]), store=":memory:").run(plan=ACHIEVE).status == "failed" and len(made) == calls


def practised(*sides):
    arm = Arm()
    agent = Agent(world=arm.world(chance=0.9, tries=4), store=":memory:")
    for side in sides:
        arm.real.update(held=False, side=side)
        agent.run(plan=ACHIEVE)
    return agent


def test_learned_chances_change_the_plan_and_rank_what_applies():
    world = Arm().world(affordances=learn_affordances(practised("left", "left")))
    assert world.solve("held") == ["(grasp claw)"]
    assert world.applicable() == {"(grasp claw)": 0.67, "(grasp cup)": 0.067}
    assert next(iter(world.applicable(lambda line: 20 if "cup" in line else 1))) == "(grasp cup)"


def test_chances_may_depend_on_facts():
    learned = learn_affordances(practised("left", "left", "right", "right"), given="side")
    assert Arm("left").world(affordances=learned).solve("held") == ["(grasp claw)"]
    assert Arm("right").world(affordances=learned).solve("held") == ["(grasp cup)"]


def test_a_stepwise_planner_is_shown_the_likeliest_first():
    model = ScriptedModel(["answer('none')"])
    Agent(world=Arm().world(chance="grip(hand)"), model=model, strategy="stepwise", store=":memory:").run("Look.")
    assert "grasp(hand='claw')  # Works 90% of the time.\ngrasp(hand='cup')  # Works 25%" in model.prompts[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: action(chance=0), "above 0 and up to 1"),
        (lambda: action(tries=0), "whole number"),
        (lambda: Arm().world(affordances={}), "what learn_affordances returns"),
        (lambda: learn_affordances(practised(), given="sied"), "Did you mean 'side'"),
        (lambda: learn_affordances(Agent([tool(lambda: 1, name="one")], store=":memory:")), "needs the world"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(SurefootError, match=message):
        make()
