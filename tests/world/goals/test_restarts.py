"""No goal is lost or started twice, wherever the process dies."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from support import until_async
from world.goals.house import House, outcomes

from surefoot import Agent, SurefootError
from surefoot.journal.sqlite import SqliteStore
from surefoot.journal.table_notes import TableNotes
from surefoot.world import Goals, fast_forward, rule


def test_killed_after_any_write_it_finishes_each_goal_once(tmp_path):
    """`SUREFOOT_TEST_KILL_STRIDE=1` kills at every write, and not at every sixth."""
    stride = os.environ.get("SUREFOOT_TEST_KILL_STRIDE", "6")
    script = Path(__file__).with_name("killing.py")
    ended = subprocess.run([sys.executable, script, tmp_path, stride], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    whole, *killed = map(json.loads, ended.stdout.splitlines())
    assert whole["calls"] == ["go b", "go a", "douse a", "go b", "go c", "sweep c", "go b"]
    assert (whole["goals"], whole["runs"], whole["walked"]) == (["done"] * 3, 3, ["walked = 5"])
    assert len(killed) >= 8
    assert killed == [whole] * len(killed)


def test_a_key_adds_a_goal_once_whoever_is_quickest(tmp_path):
    def add(number):
        goals = Goals(Agent(store=tmp_path / "runs.db"))
        return goals.add(plan="answer(1)", key="daily").id, goals.add(plan=f"answer({number})").id

    with ThreadPoolExecutor(4) as pool:
        keyed, others = zip(*pool.map(add, range(8)), strict=True)
    agent = Agent(store=tmp_path / "runs.db")
    assert (len(set(keyed)), len(set(others)), len(Goals(agent).run())) == (1, 8, 9)
    agent.prune(timedelta(0))
    again = Goals(agent).add(plan="answer(1)", key="daily")
    assert (again.id, again.status, again.run, Goals(agent).run()) == (keyed[0], "done", None, [])
    assert Goals(agent, name="other").all() == []


def test_a_suspended_goal_that_was_resumed_by_hand_is_not_run_again():
    house = House()
    goals = house.goals()
    house.after["go b"].append(goals.stop)
    goals.add(achieve="here == c")
    house.agent.resume(goals.run()[0].run.id)
    assert (outcomes(goals.run()), house.calls) == ([(1, "done")], ["go b", "go c"])
    assert "walked = 2" in goals.beliefs


def test_a_goal_that_something_else_is_running_keeps_its_turn():
    house = House()
    goals = house.goals()
    house.after["go b"].append(goals.stop)
    house.after["go c"].append(lambda: asyncio.sleep(1))  # Simulated time passes only once the queue waits too.
    goals.add(achieve="here == d")
    goals.add(achieve="here == c")
    run_id = goals.run()[0].run.id

    async def story():
        elsewhere = asyncio.create_task(house.agent.aresume(run_id))
        await until_async(lambda: house.here == "c")
        return (await asyncio.gather(goals.arun(), elsewhere))[0]

    assert outcomes(fast_forward(story())) == [(1, "done"), (2, "done")]
    assert house.calls == ["go b", "go c", "go d", "go c"]


def test_a_missing_tool_is_named_and_the_goal_is_kept(tmp_path):
    def halt():
        goals.stop()

    def later():
        return "done"

    goals = Goals(Agent([halt, later], store=tmp_path / "runs.db"))
    goals.add(plan="halt()\nanswer(later())")
    goals.run()
    with pytest.raises(SurefootError, match=r"Goal 1: .*'later' is missing"):
        Goals(Agent([halt], store=tmp_path / "runs.db")).run()
    assert goals.run()[0].run.answer == "done"


def test_no_store_call_is_made_on_the_event_loop(tmp_path, monkeypatch):
    made = set()

    def watch(kind, name):
        method = getattr(kind, name)

        def call(*args, **kwargs):
            made.add((name, threading.current_thread() is threading.main_thread()))
            return method(*args, **kwargs)

        monkeypatch.setattr(kind, name, call)

    house = House(dirty="b")
    world = house.world(sweep={"approval": True})
    goals = house.goals(rules=[rule("bell", achieve="here == c")], world=world, store=tmp_path / "runs.db")
    goals.believe("bell")
    goals.add(achieve="not dirty(b)")
    spare = goals.add(achieve="here == f")
    calls = {TableNotes: ("get", "put", "all", "delete"), SqliteStore: ("load", "summary", "keyed")}
    for kind, names in calls.items():
        for name in names:
            watch(kind, name)

    async def story():
        await goals.acancel(spare)
        await goals.arun()
        return await goals.arun()

    assert outcomes(asyncio.run(story())) == [(1, "waiting")]
    assert made == {(name, False) for names in calls.values() for name in names}


def test_a_goal_that_another_process_adds_during_a_step_goes_before_the_next(tmp_path):
    log = []

    def work(name: str):
        log.append(name)
        if name == "one":
            Goals(Agent([work], store=tmp_path / "runs.db")).add(plan='answer(work("urgent"))', priority="preemptive")

    goals = Goals(Agent([work], store=tmp_path / "runs.db"))
    goals.add(plan='work("one")\nanswer(work("two"))')
    goals.run()
    assert log == ["one", "urgent", "two"]


def test_cancelling_the_task_frees_the_queue_at_any_moment(tmp_path):
    goals = House().goals(store=tmp_path / "runs.db")

    async def story():
        for turns in range(30):
            serving = asyncio.create_task(goals.aserve())
            for _ in range(turns):
                await asyncio.sleep(0)
            serving.cancel()
            with pytest.raises(asyncio.CancelledError):
                await serving
        return await goals.arun()

    assert asyncio.run(story()) == []


def test_on_postgres(database):
    house = House()
    goals = house.goals(store=database)
    goals.add(achieve="here == c", key="c")
    house.after["go b"].append(lambda: goals.add(achieve="here == a", priority="preemptive"))
    assert outcomes(goals.run()) == [(2, "done"), (1, "done")]


def test_secrets_stay_out_of_the_queue_and_the_beliefs(tmp_path):
    house = House()
    goals = house.goals(store=tmp_path / "runs.db", secrets={"PIN": "swordfish-99"})
    goals.add(plan="answer('swordfish-99')")
    goals.believe([("door", "f", "swordfish-99")])
    goals.run()
    assert not any(b"swordfish-99" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
