"""What Surefoot takes from the application that hosts it: its event loop's time in an outage, and threads.

python benchmarks/host.py
"""

import asyncio
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import postgres_server

from surefoot import Agent, Run, tool

OUTAGE_SECONDS = 4
PLAN = "answer(save(sum(look(n) for n in range(5))))"
most_threads = 0


def look(n: int) -> int:
    global most_threads
    most_threads = max(most_threads, threading.active_count())
    time.sleep(0.02)
    return n


def save(n: int) -> int:
    return look(n)


def agent_of(store: str) -> Agent:
    agent = Agent([tool(look, effect="read"), save], store=store)
    agent.run(plan=PLAN)
    return agent


async def runs(agent: Agent, number: int) -> list[Run]:
    done = await asyncio.gather(*(agent.arun(plan=PLAN) for _ in range(number)))
    assert {run.answer for run in done} == {10}
    return done


async def longest_stall(agent: Agent, outage: Callable[[], None]) -> float:
    """In milliseconds, while the store is away under 10 runs that have begun and 10 that begin then."""
    early = asyncio.create_task(runs(agent, 10))
    await asyncio.sleep(0.01)

    async def late() -> None:
        await asyncio.sleep(1)
        await runs(agent, 10)

    parts: list[Awaitable[object]] = [early, late(), asyncio.to_thread(outage)]
    work, longest = asyncio.gather(*parts), 0.0
    while not work.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - began)
    await work
    return longest * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        agent = agent_of(path := f"{folder}/runs.db")

        def lock() -> None:
            other = sqlite3.connect(path)
            other.execute("BEGIN IMMEDIATE")
            time.sleep(OUTAGE_SECONDS)
            other.close()

        print(f"Longest stall, SQLite locked: {asyncio.run(longest_stall(agent, lock)):.0f} ms")
        began = time.perf_counter()
        asyncio.run(runs(agent, 500))
        print(f"500 runs at once: {most_threads} threads, {time.perf_counter() - began:.1f} s")
    if postgres_server.programs():
        with postgres_server.Postgres() as server:

            def restart() -> None:
                server.stop()
                time.sleep(OUTAGE_SECONDS)
                server.start()

            stall = asyncio.run(longest_stall(agent_of(server.emptied()), restart))
            print(f"Longest stall, Postgres stopped: {stall:.0f} ms")


if __name__ == "__main__":
    main()
