"""Decisions and interruptions that come while a record is on its way to the store."""

import asyncio
import contextvars
import sqlite3
import threading
from contextlib import closing
from functools import partial

import anyio
import pytest
from support import until

from surefoot import Agent, Approve, Reply, StoreError, ToolContext, tool
from surefoot.journal.committer import Committer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def cancelled_while_storing(agent, kind, work):
    append = agent._store.append

    async def cancel():
        loop, task, cancelled = asyncio.get_running_loop(), asyncio.create_task(work), threading.Event()

        def held(run_id, lease, events, *more, **named):
            if any(event.kind == kind for event in events):
                loop.call_soon_threadsafe(lambda: (task.cancel(), loop.call_later(0.02, cancelled.set)))
                cancelled.wait()
            append(run_id, lease, events, *more, **named)

        agent._store.append = held
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel())
    agent._store.append = append


def test_a_decision_that_comes_while_the_plan_still_reads_is_acted_on(path):
    def look():
        until(lambda: agent.runs()[0].pending)
        agent.decide(agent.runs()[0].id, "q1", Reply("yes"))

    agent = Agent([tool(look, effect="read")], store=path)
    assert agent.run(plan='look()\nanswer(ask("Pay?"))').answer == "yes"


def test_a_tool_goes_on_from_its_question_after_an_attempt_that_never_began(path):
    begun = []

    async def order(context: ToolContext):
        begun.extend([] if context._kept else ["order"])
        return context._line.ask("Sure?", {"type": "string"}, kept={"id": 1})

    agent = Agent([order], store=path)
    run = agent.run(plan="answer(order())")
    agent.decide(run.id, "q1", Reply("yes"))
    cancelled_while_storing(agent, "step_started", agent.aresume(run.id))
    assert (agent.resume(run.id).answer, begun) == ("yes", ["order"])


def test_an_undo_that_never_began_is_not_in_doubt(path):
    undone = []

    def pay():
        return 1

    agent = Agent([tool(pay, undo=lambda *_: undone.append(1))], store=path)
    run = agent.run(plan="answer(pay())")
    cancelled_while_storing(agent, "undo_started", agent.aundo(run.id))
    assert (agent.resume(run.id).pending, undone) == ([], [1])


def test_a_cancel_by_anyio_and_the_end_of_its_loop_leave_a_run_that_resumes(path):
    made, scopes = [], []

    async def pay(n: int):
        made.append(n)
        if n == 3:
            scopes[0].cancel()

    async def main():
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            await agent.arun(plan="for n in range(50):\n    pay(n)\nanswer(1)")

    agent = Agent([pay], store=path)
    anyio.run(main)
    until(lambda: agent.runs()[0].interrupted)
    assert (agent.resume(agent.runs()[0].id).status, made) == ("done", list(range(50)))


def test_a_write_whose_thread_outlives_the_loop_keeps_its_holder_on_record(path):
    may_end, scopes = threading.Event(), []

    def pay():
        scopes[0]()
        may_end.wait()

    async def main():
        with anyio.CancelScope() as scope:
            scopes.append(partial(asyncio.get_running_loop().call_soon_threadsafe, scope.cancel))
            await agent.arun(plan="answer(pay())")

    agent = Agent([pay], store=path)
    anyio.run(main)
    until(lambda: agent.runs()[0].pending)
    may_end.set()
    assert [bool(event.holder) for event in agent.events(agent.runs()[0].id) if event.kind == "step_dropped"] == [True]


def test_a_run_can_be_resumed_straight_after_an_anyio_time_out(path):
    async def pay():
        scopes[-1].cancel()
        await asyncio.Event().wait()

    async def main():
        for _ in range(10):
            with anyio.CancelScope() as scope:
                scopes.append(scope)
                await agent.arun(plan="answer(pay())")
            assert (await agent.aresume(agent.runs()[0].id)).status == "waiting"

    agent, scopes = Agent([pay], store=path), []
    anyio.run(main)


def test_a_busy_plan_sends_its_record_in_the_callers_context_however_deep_it_is(path):
    tenant, tenants = contextvars.ContextVar("tenant", default=None), set()

    async def pay(n: int):
        return n

    async def main():
        tenant.set("acme")
        deep = "f = lambda g, n: g(g, n - 1) if n else sum([i * i for i in range(20000)])"
        return {(await agent.arun(plan=f"a = pay({n})\n{deep}\nanswer(f(f, a))")).status for n in range(120, 180)}

    agent = Agent([pay], store=path)
    soon = agent._store.soon
    agent._store.soon = lambda *given, **named: tenants.add(tenant.get()) or soon(*given, **named)
    assert (asyncio.run(main()) <= {"done", "failed"}, tenants) == (True, {"acme"})


def test_a_request_says_that_an_interrupted_write_is_still_running(path):
    began, may_end = threading.Event(), threading.Event()

    def pay():
        began.set()
        may_end.wait()

    async def interrupt():
        task = asyncio.create_task(agent.arun(plan="answer(pay())"))
        await asyncio.to_thread(began.wait)
        task.cancel()
        await asyncio.wait([task])

    agent = Agent([pay], store=path)
    asyncio.run(interrupt())
    may_end.set()
    assert "still running" in agent.runs()[0].pending[0].message


def test_a_finished_write_is_sent_to_the_store_before_the_plan_computes_for_long(path):
    sent, plan = [], "n = pay()\nanswer(sum(n * each for each in range(50_000)))"

    async def pay():
        return 1

    agent = Agent([pay], store=path)
    append = agent._store.append
    agent._store.append = lambda *given, **named: (sent.append([e.kind for e in given[2]]), append(*given, **named))
    assert agent.run(plan=plan).status == "done"
    assert ["step_finished"] in sent


def test_work_that_rolls_a_batch_back_does_not_fail_the_rest():
    class Batch:
        def __enter__(self):
            pass

        def __exit__(self, *_):
            raise StoreError("The disk is full.")

    def too_large():
        raise StoreError("The disk is full.")

    async def submit():
        committer, busy = Committer(1, lambda _: Batch()), threading.Event()
        trips = [committer.submit(busy.wait, False, False)]
        trips += [committer.submit(work, True, True) for work in (too_large, lambda: "stored")]
        busy.set()
        return await asyncio.gather(*trips, return_exceptions=True)

    _, failed, stored = asyncio.run(submit())
    assert (type(failed), stored) == (StoreError, "stored")


def test_an_outage_leaves_the_hosts_own_threads_free(path):
    agent = Agent([tool(lambda: 1, name="pay", approval=True)], store=path)
    runs = [agent.run(plan="answer(pay())") for _ in range(40)]

    async def host():
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            deciding = asyncio.gather(*(agent.adecide(run.id, "q1", Approve()) for run in runs))
            await asyncio.sleep(0)
            was_free = await asyncio.to_thread(lambda: not deciding.done())
        await deciding
        return was_free

    assert asyncio.run(host())
