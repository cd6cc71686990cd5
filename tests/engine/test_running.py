"""The engine under the sync and async calls: threads, bounds, time-outs and retries."""

import asyncio
import contextvars
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import surefoot
from surefoot import Agent, Reply, Retry, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel


def agent_with(*tools, **options):
    return Agent(tools, store=":memory:", **options)


def test_sync_tools_overlap_in_threads_and_async_ones_run_on_the_callers_loop():
    barrier = threading.Barrier(20, timeout=10)

    @tool(effect="read")
    def blocking(n: int):
        barrier.wait()
        return threading.get_ident()

    @tool(effect="read")
    async def on_loop():
        return threading.get_ident()

    run = asyncio.run(
        agent_with(blocking, on_loop).arun(plan="answer([len({blocking(n) for n in range(20)}), on_loop()])")
    )
    assert run.answer == [20, threading.get_ident()]


def test_a_tool_that_was_quick_and_then_blocks_holds_up_nothing():
    barrier = threading.Barrier(2, timeout=10)
    wait = tool(lambda blocks: barrier.wait() if blocks else 0, name="wait", effect="read")
    assert agent_with(wait).run(plan="x = wait(wait(wait(0)))\nanswer({wait(x + 1), wait(x + 2)})").answer == {0, 1}


@pytest.mark.parametrize(("per_run", "per_tool", "most"), [(3, None, 3), (64, 2, 2), (64, None, 12)])
def test_concurrency_is_bounded_per_run_and_per_tool(per_run, per_tool, most):
    running, peaks = set(), []

    @tool(effect="read", max_parallel=per_tool)
    async def work(n: int):
        running.add(n)
        await asyncio.sleep(0)
        peaks.append(len(running))
        running.remove(n)

    agent_with(work, max_parallel=per_run).run(plan="answer([work(n) for n in range(12)])")
    assert max(peaks) == most


def test_after_a_failure_no_queued_change_starts():
    started = []

    @tool(resource="item:{n}", max_parallel=1)
    def put(n: int):
        started.append(n)
        assert n != 1

    run = agent_with(put).run(plan="answer([put(n) for n in range(5)])")
    assert (run.status, started) == ("failed", [0, 1])


@pytest.mark.parametrize(
    ("effect", "error", "attempts"),
    [
        ("read", ConnectionError(), 3),
        ("read", TimeoutError(), 3),
        ("read", ValueError(), 1),
        ("idempotent", ConnectionError(), 3),
        ("write", Retry(), 3),
        ("write", ValueError(), 1),
        ("write", ConnectionError(), 1),
    ],
)
def test_what_is_retried_depends_on_the_effect(effect, error, attempts):
    keys = []

    @tool(effect=effect)
    def flaky(context: ToolContext):
        keys.append(context.key)
        if len(keys) < 3:
            raise error
        return "ok"

    run = agent_with(flaky).run(plan="answer(flaky())")
    assert (len(keys), len(set(keys)), run.answer) == (attempts, 1, "ok" if attempts == 3 else None)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_time_out_fails_a_read_and_can_be_caught(is_async):
    release = threading.Event()

    async def hang():
        await asyncio.Event().wait()

    slow = tool(hang if is_async else release.wait, name="slow", effect="read", timeout=0.02, retries=0)
    run = agent_with(slow).run(
        plan="try:\n    slow()\nexcept TimeoutError as error:\n    answer(str(error))\nanswer(0)"
    )
    release.set()
    assert run.answer == "slow timed out after 0.02 s."


def test_the_blocking_call_works_inside_a_running_loop_and_inside_a_tool():
    inner = agent_with()
    user = contextvars.ContextVar("user")

    @tool(effect="read")
    async def nested():
        return inner.run(plan="answer(2)").answer

    who = tool(lambda: user.get(), name="who", effect="read")

    async def cell():
        user.set("ada")
        return agent_with(nested, who).run(plan="answer([nested(), who()])")

    assert asyncio.run(cell()).answer == [2, "ada"]


def test_a_stream_gives_typed_events_in_order():
    look = tool(lambda: 1, name="look", effect="read")
    agent = agent_with(look, model=ScriptedModel(["# Have a look\nanswer(look())"]))

    async def collect():
        return [event async for event in agent.stream("Look")]

    events = asyncio.run(collect())
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert {event.run_id for event in events} == {agent.runs()[0].id}
    kinds = [event.kind for event in events]
    assert (kinds[0], kinds[-1], events[-1].answer) == ("run_started", "run_finished", 1)
    assert events[kinds.index("step_started")].title == "Have a look"
    assert events == agent.events(events[0].run_id)


def test_a_new_process_resumes_without_repeating_finished_work(tmp_path):
    script = """
import os, sys
from surefoot import Agent, tool
from surefoot.testing import ScriptedModel

def note(text):
    print(text, flush=True)

@tool(effect="read")
def look(n: int):
    note(f"look {n}")
    if n == 2 and sys.argv[1] == "first":
        os._exit(9)
    return n + 1

replies = ["a = look(0)\\nnote(f'write {a}')\\nanswer(look(look(a)))"] if sys.argv[1] == "first" else []
agent = Agent([look, note], model=ScriptedModel(replies))
print((agent.run("Count") if replies else agent.resume(agent.runs()[0].id)).answer)
"""
    first, second = (
        subprocess.run([sys.executable, "-c", script, turn], cwd=tmp_path, capture_output=True, text=True).stdout
        for turn in ("first", "second")
    )
    assert first.splitlines() == ["look 0", "write 1", "look 1", "look 2"]
    assert second.splitlines() == ["look 2", "3"]


def test_the_async_twins_decide_and_look_back():
    async def story(agent):
        assert [problem.code for problem in await agent.acheck("x = 1")] == ["no-ending"]
        assert await agent.aflows("answer(1)") == []
        run = await agent.arun(plan='answer(ask("Which?"))')
        await agent.adecide(run.id, run.pending[0].id, Reply("figs"))
        await agent.aresume(run.id)
        assert (await agent.aget(run.id)).answer == (await agent.areplay(run.id)).answer == "figs"
        assert (await agent.aevents(run.id))[-1].kind == "run_finished"
        assert await agent.aprune(timedelta(0)) == [run.id]
        assert await agent.aruns() == []

    asyncio.run(story(agent_with()))


def test_runs_are_listed_newest_first():
    agent = agent_with()
    ids = [agent.run(plan=f"answer({n})").id for n in range(3)]
    assert [(run.id, run.answer) for run in agent.runs()] == [(ids[2], 2), (ids[1], 1), (ids[0], 0)]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Agent(approve="always"),
        lambda: Agent(tools=len),
        lambda: Agent(store="mysql://user:password@host/db"),
        lambda: agent_with().run(),
        lambda: agent_with().run("   "),
        lambda: agent_with().resume("nothing"),
    ],
)
def test_a_callers_mistake_is_one_line(mistake):
    with pytest.raises(SurefootError) as raised:
        mistake()
    assert "\n" not in str(raised.value)
    assert "password" not in str(raised.value)


def test_every_public_name_is_there_and_importing_loads_none_of_them():
    assert all(getattr(surefoot, name).__name__ == name for name in surefoot.__all__)
    script = "import sys, surefoot; print([name for name in sys.modules if name.startswith(('surefoot.', 'pydantic'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
