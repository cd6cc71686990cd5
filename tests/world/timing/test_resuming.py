"""A schedule's times come from the journal, so they hold across kills, restarts and waits for people."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from world.timing.workshop import at, seconds_after_nine

from surefoot import Approve, Deny, Happened
from surefoot.world import Goals, Schedule

KILLED = """
import asyncio, os, sys
from world.timing.test_resuming import glued
from world.timing.workshop import Workshop, at

async def story(shop):
    asyncio.get_running_loop().call_later(12, os._exit, 9)
    await shop.agent().arun(plan=glued(shop).plan())

at(0, story(Workshop(sys.argv[1])))
"""


def glued(shop):
    schedule = Schedule(by=100)
    glue = schedule.add(shop.work, "glue").takes(2)
    clamp = schedule.add(shop.grip, "lid").lasts(30).after(glue).on("robot")
    schedule.add(shop.work, "sweep").takes(15)
    schedule.add(shop.screw, "lid").after(glue, wait=20, within=40).during(clamp)
    schedule.add(shop.work, "pack").on("robot")
    shop.durations |= {"glue": 2, "sweep": 15}
    return schedule


def interrupted(shop, after):
    async def story():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(shop.agent().arun(plan=glued(shop).plan()), after)

    at(0, story())
    return shop.agent().runs()[0]


def test_after_a_kill_nothing_is_done_twice_and_the_times_stand(shop):
    killed = subprocess.run([sys.executable, "-c", KILLED, shop.store], cwd=Path(__file__).parents[2])
    assert killed.returncode == 9
    agent = shop.agent()
    run = at(14, agent.aresume(agent.runs()[0].id))
    (doubt,) = run.pending
    assert (doubt.kind, doubt.arguments) == ("in_doubt", {"name": "sweep"})
    assert shop.began == {"screw lid": 22, "pack": 32}

    async def settle():
        agent.decide(run.id, doubt.id, Happened("sweep"))
        return await agent.aresume(run.id)

    assert at(40, settle()).answer == ["glue", "grip lid", "sweep", "screw lid", "pack"]
    assert shop.calls == ["screw lid", "pack"]
    assert agent.replay(run.id).status == "done"


@pytest.mark.parametrize(
    ("stopped", "resumed", "screw", "pack"), [(16, 18, 22, 32), (16, 41, 41, 42), (25, 90, 22, 90)]
)
def test_the_time_that_a_run_is_down_is_a_delay_like_any_other(shop, stopped, resumed, screw, pack):
    run = interrupted(shop, stopped)
    assert at(resumed, shop.agent().aresume(run.id)).status == "done"
    assert (shop.began["screw lid"], shop.began["pack"], len(shop.calls)) == (screw, pack, 5)


def test_a_run_that_comes_back_too_late_starts_nothing(shop):
    run = at(43, shop.agent().aresume(interrupted(shop, 16).id))
    assert "starts at most 40 s after work(name='glue') ends; work(name='glue') ended at 2 s" in run.error
    assert "screw lid" not in shop.calls


def decided(shop, decision, seconds):
    schedule, agent = Schedule(), shop.agent()
    weld = schedule.add(shop.weld).by(60)
    schedule.add(shop.work, "cool").after(weld.start, wait=5)
    schedule.add(shop.work, "beside").not_before(3)
    run = at(0, agent.arun(plan=schedule.plan()))
    assert (run.status, shop.calls) == ("waiting", ["beside"])

    async def story():
        agent.decide(run.id, run.pending[0].id, decision)
        return await agent.aresume(run.id)

    return at(seconds, story())


def test_times_count_from_when_an_approved_step_really_starts(shop):
    assert decided(shop, Approve(), 30).status == "done"
    assert shop.began == {"beside": 3, "weld": 30, "cool": 35}


@pytest.mark.parametrize(("decision", "why"), [(Approve(), "weld() ends by 60 s"), (Deny("no"), "denied")])
def test_a_late_yes_or_a_no_starts_nothing(shop, decision, why):
    run = decided(shop, decision, 70 if isinstance(decision, Approve) else 30)
    assert (run.status, run.pending, shop.calls) == ("failed", [], ["beside"])
    assert why in run.error


def test_a_process_that_shuts_down_does_not_sit_out_a_long_wait(shop):
    schedule, goals = Schedule(), Goals(shop.agent())
    schedule.add(shop.work, "tomorrow").after(schedule.add(shop.work, "today"), wait="1d")
    goals.add(plan=schedule.plan())

    async def stopped_after_a_minute():
        asyncio.get_running_loop().call_later(60, goals.stop)
        return (await goals.arun())[0].run, seconds_after_nine()

    run, stopped = at(0, stopped_after_a_minute())
    assert (stopped, shop.calls) == (60, ["today"])
    assert at(70, shop.agent().aresume(run.id)).status == "done"
    assert shop.began["tomorrow"] == 86_401
