"""The engine as a guest in someone else's process: it blocks no loop, and its threads are bounded."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot import Agent, Approve, tool
from surefoot.journal.sqlite import SqliteStore
from surefoot.testing import ScriptedModel


async def goes_on_while_locked(path, work):
    """Only the loop lets go of the lock, so work that blocks the loop would wait until the store gives up."""
    other = sqlite3.connect(path)
    other.execute("BEGIN IMMEDIATE")
    task = asyncio.create_task(work)
    for _ in range(20):
        await asyncio.sleep(0.001)
    assert not task.done()
    other.close()
    return await task


@pytest.mark.parametrize("memory", [None, True])
def test_a_locked_store_holds_up_no_other_task_of_the_loop(tmp_path, memory):
    def pay(amount: int):
        return amount

    model = ScriptedModel(lambda _: "answer(pay(1))")
    agent = Agent([tool(pay, approval=True)], model=model, store=(path := tmp_path / "runs.db"), memory=memory)
    waiting = agent.run("Pay")

    async def host():
        run = await goes_on_while_locked(path, agent.arun("Pay"))
        await goes_on_while_locked(path, agent.adecide(run.id, "q1", Approve()))
        resumed = await goes_on_while_locked(path, agent.aresume(run.id))
        forked = await goes_on_while_locked(path, agent.afork(run.id, "1.1"))
        cancelled = await goes_on_while_locked(path, agent.acancel(waiting.id))
        return [each.status for each in (resumed, forked, cancelled)]

    assert asyncio.run(host()) == ["done", "waiting", "cancelled"]


def test_a_blocking_run_that_waits_for_a_locked_store_holds_up_no_other(tmp_path):
    locked, free = (Agent(store=tmp_path / name) for name in ("locked.db", "free.db"))
    locked.run(plan="answer(0)")
    other = sqlite3.connect(tmp_path / "locked.db")
    other.execute("BEGIN IMMEDIATE")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(locked.run, plan="answer(1)")
        assert [free.run(plan="answer(2)").answer for _ in range(20)] == [2] * 20
        other.close()
    assert waiting.result().answer == 1


def test_no_change_is_made_until_a_store_that_is_locked_midway_has_its_record(tmp_path):
    made, path = [], tmp_path / "runs.db"

    async def host():
        other, locked = sqlite3.connect(path), asyncio.Event()

        async def lock():
            other.execute("BEGIN IMMEDIATE")
            locked.set()

        async def pay(_: None):
            made.append(other.in_transaction)

        agent = Agent([tool(lock, effect="read"), pay], store=path)
        running = asyncio.create_task(agent.arun(plan="answer(pay(lock()))"))
        await locked.wait()
        for _ in range(20):
            await asyncio.sleep(0.001)
        other.rollback()
        run = await running
        other.close()
        return run

    assert (asyncio.run(host()).status, made) == ("done", [False])


def test_concurrent_runs_share_threads_and_commits(tmp_path, monkeypatch):
    before, counts, commits = threading.active_count(), [], []
    batch = SqliteStore._batch
    monkeypatch.setattr(SqliteStore, "_batch", lambda store, sync: commits.append(sync) or batch(store, sync))

    def look(n: int):
        counts.append(threading.active_count())
        return n

    def save(n: int):
        return look(n)

    agent = Agent([tool(look, effect="read"), save], store=tmp_path / "runs.db")

    async def host():
        plan = "answer(save(sum(look(n) for n in range(5))))"
        return await asyncio.gather(*(agent.arun(plan=plan) for _ in range(200)))

    assert {run.answer for run in asyncio.run(host())} == {10}
    assert max(counts) - before <= 100
    assert any(commits)


def test_a_run_keeps_its_thread_while_it_waits_so_an_approved_step_commits_its_transaction():
    local, saved = threading.local(), []

    def stage(row: str):
        local.rows = [row]

    def commit():
        saved.extend(local.rows)

    agent = Agent([stage, tool(commit, approval=True)], store=":memory:")
    run = agent.run(plan='stage("a")\nanswer(commit())')
    agent.decide(run.id, "q1", Approve())
    assert (agent.resume(run.id).status, saved) == ("done", ["a"])


def test_a_tool_may_run_an_agent_however_many_others_do(tmp_path):
    def inner(n: int):
        return n

    def outer(n: int):
        return agent.run(plan=f"answer(inner({n}))").answer

    agent = Agent([inner, tool(outer, effect="read")], store=tmp_path / "runs.db", max_parallel=2)
    assert agent.run(plan="answer([outer(n) for n in range(6)])").answer == list(range(6))


def test_a_tool_may_run_an_agent_from_a_thread_of_its_own(tmp_path):
    def inner(n: int):
        return n

    def outer(n: int):
        with ThreadPoolExecutor() as pool:
            return pool.submit(agent.run, plan=f"answer(inner({n}))").result().answer

    tools = [tool(each, effect="read") for each in (inner, outer)]
    agent = Agent(tools, store=tmp_path / "runs.db", max_parallel=2)
    assert agent.run(plan="answer([outer(n) for n in range(2)])").answer == [0, 1]


def test_an_undo_leaves_nothing_on_a_thread_that_other_runs_use():
    local = threading.local()
    pay = tool(lambda: 1, name="pay", undo=lambda *_: setattr(local, "session", "open"))
    agent = Agent([pay, tool(lambda: vars(local), name="look", effect="read")], store=":memory:")
    agent.undo(agent.run(plan="answer(pay())").id)
    assert agent.run(plan="answer([look() for _ in range(20)])").answer == [{}] * 20
