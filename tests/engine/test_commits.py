"""Steps may share commits and flushes, but no tool is called before the store has what it must."""

import asyncio

from surefoot import Agent, tool


def watched(*tools, **options):
    """An agent, and the events that its store has been given and has flushed."""
    agent = Agent(tools, store=":memory:", **options)
    committed, flushed, append = [], [], agent._store.append

    def note(run_id, lease, events, status, *, sync, **more):
        append(run_id, lease, events, status, sync=sync, **more)
        committed.extend(events)
        if sync:
            flushed.append(len(committed))

    agent._store.append = note
    return agent, committed, flushed


def test_changes_that_start_together_share_a_flush_which_comes_before_any_of_them():
    @tool(resource="item:{number}")
    async def put(number: int) -> bool:
        intents = (event for event in committed[: flushed[-1]] if event.kind == "step_started")
        return {"number": number} in (event.arguments for event in intents)

    agent, committed, flushed = watched(put)
    assert agent.run(plan="done = [put(n) for n in range(50)]\nanswer(done)").answer == [True] * 50
    assert len(flushed) == 2  # And one for the run's end.


def test_a_fast_changes_outcome_is_committed_before_the_next_tool_is_called():
    def finished() -> int:
        return sum(event.kind == "step_finished" and event.result == "put" for event in committed)

    @tool
    async def put(before: int) -> str:
        assert finished() == before
        return "put"

    @tool(effect="read")
    async def count() -> int:
        return finished()

    agent, committed, _ = watched(put, count)
    plan = "n = 0\nfor _ in range(40):\n    put(n)\n    put(n + 1)\n    n = count()\nanswer(n)"
    assert agent.run(plan=plan).answer == 80


def test_a_long_queue_for_one_tool_holds_up_no_other():
    opened = asyncio.Event()

    @tool(effect="read", max_parallel=1)
    async def narrow(number: int) -> int:
        await opened.wait()
        return number

    @tool(effect="read")
    async def open_up() -> None:
        opened.set()

    run = Agent([narrow, open_up], store=":memory:").run(
        plan="x = [narrow(n) for n in range(400)]\nopen_up()\nanswer(x)"
    )
    assert run.answer == list(range(400))


def test_a_failure_stops_the_changes_that_are_queued():
    made = []

    @tool(resource="item:{number}")
    async def put(number: int) -> None:
        assert number != 2
        made.append(number)

    run = Agent([put], store=":memory:", max_parallel=1).run(plan="x = [put(n) for n in range(400)]\nanswer(x)")
    assert (run.status, made) == ("failed", [0, 1])
