"""A world's rules of time, kept while the plans of `achieve` run."""

import asyncio

import pytest
from world.timing.workshop import at

from surefoot import Agent, Approve, SurefootError, tool
from surefoot.world import Schedule, World, action

PLAN = 'achieve("packed")\nanswer("done")'


class Kiln:
    """A pot is fired and then glazed, while a box is folded beside it."""

    def __init__(self, shop, asks=False):
        self.shop, self.rules, self.glazes_to_drop = shop, Schedule(), 0
        shop.durations |= {"fire": 10, "glaze": 3, "fold": 2, "pack": 1}

        @action(effects="fired", duration=10)
        @tool(approval=asks)
        async def fire():
            await shop.spend("fire")

        @action(needs="fired", effects="glazed", duration=3)
        @tool(effect="idempotent")
        async def glaze():
            if self.glazes_to_drop:
                self.glazes_to_drop -= 1
                raise ValueError("dropped the brush")
            await shop.spend("glaze")

        @action(effects="boxed", duration=2)
        async def fold():
            await shop.spend("fold")

        @action(needs=["glazed", "boxed"], effects="packed", duration=1)
        async def pack():
            await shop.spend("pack")

        self.actions = [fire, glaze, fold, pack]

    def agent(self):
        return Agent(world=World(self.actions, schedule=self.rules), store=self.shop.store)

    def run(self, plan=PLAN):
        return at(0, self.agent().arun(plan=plan))


def plans_of(agent, run):
    return sum(event.kind == "plan_accepted" and event.author == "solver" for event in agent.events(run.id))


def test_rules_hold_actions_back_and_a_delay_within_the_slack_needs_no_new_plan(shop):
    kiln = Kiln(shop)
    kiln.rules.every("glaze").after("fire", wait=30)
    kiln.rules.every("fold").not_before(5)
    kiln.rules.every("pack").by(60)
    shop.durations["fire"] = 26
    run = kiln.run()
    assert (run.status, plans_of(kiln.agent(), run)) == ("done", 1)
    assert shop.began == {"fire": 0, "fold": 5, "glaze": 56, "pack": 59}


def test_they_hold_for_a_written_plan_too(shop):
    kiln = Kiln(shop)
    kiln.rules.every("glaze").after("fire", wait=30)
    assert kiln.run("fire()\nglaze()\nanswer(1)").status == "done"
    assert shop.began == {"fire": 0, "glaze": 40}


@pytest.mark.parametrize(("by", "fire", "calls"), [(13, 10, set()), (20, 17, {"fire", "fold"})])
def test_a_deadline_that_no_plan_can_keep_fails_the_run_with_its_constraints(shop, by, fire, calls):
    kiln = Kiln(shop)
    kiln.rules.every("pack").by(by)
    shop.durations["fire"] = fire
    run = kiln.run()
    assert (run.status, set(shop.calls)) == ("failed", calls)
    assert f"pack() ends by {by} s" in run.error
    assert "glaze() takes at least 3 s" in run.error


def test_a_mended_plan_is_still_timed_against_the_steps_of_the_last(shop):
    kiln = Kiln(shop)
    kiln.glazes_to_drop = 1
    kiln.rules.every("pack").after("fire", wait=50)
    run = kiln.run()
    assert (run.status, plans_of(kiln.agent(), run), shop.began["pack"]) == ("done", 2, 60)


def test_a_wait_goes_on_from_where_it_was_after_a_restart(shop):
    kiln = Kiln(shop)
    kiln.rules.every("glaze").after("fire", wait=30)

    async def interrupted():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(kiln.agent().arun(plan=PLAN), 20)

    at(0, interrupted())
    agent = kiln.agent()
    assert at(25, agent.aresume(agent.runs()[0].id)).status == "done"
    assert (shop.began["glaze"], len(shop.calls)) == (40, 4)


def test_a_step_held_for_one_that_waits_for_a_person_lets_the_run_wait(shop):
    kiln = Kiln(shop, asks=True)
    kiln.rules.every("fold").during("fire")
    agent, run = kiln.agent(), kiln.run()
    assert (run.status, shop.calls) == ("waiting", [])
    agent.decide(run.id, run.pending[0].id, Approve())
    assert at(100, agent.aresume(run.id)).status == "done"
    assert (shop.began["fire"], shop.began["fold"]) == (100, 100)


@pytest.mark.parametrize("late", ["fold", "pack"])
def test_an_action_that_ends_late_is_not_passed_off_as_on_time(shop, late):
    kiln = Kiln(shop)
    kiln.rules.every(late).by(20)
    shop.durations[late] = 21
    run = kiln.run()
    assert run.status == "failed"
    assert f"{late}() ends by 20 s" in run.error


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda rules: rules.every("pakc").by(5), "Did you mean 'pack'"),
        (lambda rules: rules.every("pack").after("dry"), "names 'dry', which is no action"),
        (lambda rules: rules.every("pack", box=1), "no parameter 'box'"),
        (lambda rules: rules.add("pack"), "Use every"),
    ],
)
def test_a_rule_that_fits_no_action_is_refused(shop, slip, message):
    kiln = Kiln(shop)
    slip(kiln.rules)
    with pytest.raises(SurefootError, match=message):
        kiln.agent()
