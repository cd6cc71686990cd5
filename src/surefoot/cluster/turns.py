"""A worker's turn with a run: waiting until it is free, advancing it on the engine, and saying when it is next due."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, cast

from surefoot.cluster.fitting import require_fit
from surefoot.cluster.link import Link
from surefoot.cluster.metrics import Counting, Metrics
from surefoot.cluster.remote_calls import RemoteCalls
from surefoot.cluster.workflows import Needs
from surefoot.engine import runner
from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy
from surefoot.journal.store import NoSuchRun, Summary
from surefoot.protocols import Watcher
from surefoot.runtime import Runtime
from surefoot.util import clock

NOW = 0.0
SHORTEST_REST = timedelta(seconds=6)
HEAD_START = timedelta(seconds=3)  # For the queue, and for reading the journal again.
_IDLE_SECONDS = 0.5
_STORING_SECONDS = 45  # A run is announced before it is stored, which may wait out an outage or never happen.


class Turns:
    """It lives on the engine's loop."""

    def __init__(self, runtime: Runtime, link: Link, metrics: Metrics, counts: bool) -> None:
        self._setup = replace(runtime.setup, transport=partial(RemoteCalls, courier=link.deliver))
        self._store = runtime.store
        self._folder = runtime.command.get("dir")
        self._link = link
        self._metrics = metrics
        self._counts = counts
        self._sessions: dict[Session, asyncio.Task[Any]] = {}
        self._is_draining = False

    async def drain(self) -> None:
        self._is_draining = True
        for session in self._sessions:
            session.drain()

    async def stop(self) -> None:
        """As with Ctrl-C, the tools are cancelled. Temporal then gives each run to another worker."""
        if tasks := [task for task in self._sessions.values() if task.cancel()]:
            await asyncio.wait(tasks, timeout=5)

    async def take(self, run_id: str, needs: Needs, due: float) -> float | None:
        """When the run is next due, as a time stamp, or None if it has ended or waits for a person."""
        while summary := await self._once_free(run_id):
            if self._is_draining:
                return NOW
            if summary.status not in ("running", "waiting"):
                break
            state = RunState(await asyncio.to_thread(self._store.load, run_id))
            require_fit(state, needs, self._setup, self._folder)
            ready_at = max(due, state.active_at.timestamp() if state.active_at else 0)
            watcher = Counting(self._metrics, state) if self._counts else Watcher()
            try:
                session = await runner.take_over(self._setup, state, watcher, is_queued=True)
                self._metrics.taken("run", self._link.cluster.queue, ready_at)
                return await self._advance(session)
            except RunBusy:
                continue  # Another process has it now. If that one dies, this is still the run's only turn.
        return None

    async def _once_free(self, run_id: str) -> Summary | None:
        """The owner may be its submitter, a worker that has died, or one that only Temporal took for dead."""
        began, pause = time.monotonic(), 0.005
        while True:
            try:
                summary = await asyncio.to_thread(self._store.summary, run_id)
                if not summary.owned or self._is_draining:
                    return summary
            except NoSuchRun:
                if self._is_draining:
                    raise
                if time.monotonic() - began > _STORING_SECONDS:
                    return None
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)

    async def _advance(self, session: Session) -> float | None:
        if self._is_draining:
            session.drain()
        self._sessions[session] = cast(asyncio.Task[Any], asyncio.current_task())
        resting = asyncio.create_task(_rest_if_idle(session))
        try:
            await runner.advance(session)
        finally:
            del self._sessions[session]
            resting.cancel()
        if session.state.status != "running":
            return None
        seq, due = resting.result() if resting.done() else (0, NOW)
        return due if seq == session.state.seq else NOW  # Or else it was not idle after all.


async def _rest_if_idle(session: Session) -> tuple[int, float]:
    """Drains a run that only waits for a distant time. Gives its last event's number, and when to take it up again."""
    state = session.state
    while True:
        seq = state.seq
        await asyncio.sleep(_IDLE_SECONDS)
        if seq != state.seq or session.calling or session.changes or state.unanswered or session.is_draining:
            continue
        times = [when for alarm in session.alarms if (when := alarm())]
        if times and min(times) - clock.now() > SHORTEST_REST:
            session.drain()
            return seq, (min(times) - HEAD_START).timestamp()
