"""Advancing runs that no caller waits for: those of a server, and those whose sleep has ended."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import SOURCES_OF_TOOLS
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.memory.scope import Memory
from surefoot.run import Run
from surefoot.run_setups import FunctionFailed
from surefoot.runtime import Runtime
from surefoot.util import clock
from surefoot.util.blocking import in_thread

_log = logging.getLogger("surefoot")
_LOOK_SECONDS = 1.0  # Between a server's looks for runs that are due.
_RETRY = timedelta(seconds=30)  # After a user's function has failed, as when its database is away.
_MOST_WOKEN = 100  # At once, by one call of `wake_due`.


class OtherTools(SurefootError):
    """The run's tools came from elsewhere. Others of the same names may work on another folder."""


class BackgroundRuns:
    """The runs that a server has under way, each as a task on its event loop."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions: dict[asyncio.Task[None], Session] = {}
        self._openings: set[asyncio.Future[None]] = set()
        self._draining = False

    @property
    def under_way(self) -> int:
        """How many runs it has. Those that still wait for the store count, or a burst would pass any limit."""
        return len(self._sessions) + len(self._openings)

    async def start(self, opening: Awaitable[Session]) -> str:
        """Take the run that `opening` begins or reopens, leave it going, and give its id."""
        self._openings.add(opened := asyncio.get_running_loop().create_future())
        try:
            session = await opening
        finally:
            self._openings.remove(opened)
            opened.set_result(None)
        if self._draining:
            session.drain()
        task = asyncio.create_task(self._advance(session))
        self._sessions[task] = session
        task.add_done_callback(lambda _: self._sessions.pop(task).close())
        return session.state.id

    async def _advance(self, session: Session) -> None:
        try:
            await self._runtime.advance(session)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Even a tool's KeyboardInterrupt must not bring down the other runs.
            cause = session.setup.secrets.describe(error)
            is_fault = not isinstance(error, SurefootError)
            _log.error("Run %s has stopped, and can be resumed: %s", session.state.id, cause, exc_info=is_fault)

    async def keep_waking(self, go_on: Callable[[RunState], Awaitable[object]], most: int) -> None:
        """For ever, hand each run whose sleep has ended to `go_on`, while fewer than `most` are under way."""
        store = self._runtime.store
        left: set[tuple[str, int]] = set()  # So that another agent's run is tried only once for each sleep.
        retries: dict[str, datetime] = {}
        while True:
            retries = {run_id: when for run_id, when in retries.items() if when > clock.now()}
            with suppress(StoreError):
                due = [(run.id, run.seq) for run in await store.soon(partial(store.due, clock.now())) if not run.owned]
                left.intersection_update(due)
                for run_id, seq in due:
                    if (run_id, seq) in left or run_id in retries or self.under_way >= most:
                        continue
                    try:
                        if state := await in_thread(_load_if_due, self._runtime, run_id, clock.now()):
                            await go_on(state)
                            left.add((run_id, seq))
                    except (RunBusy, StoreError):
                        continue
                    except SurefootError as error:
                        if isinstance(error, FunctionFailed):
                            retries[run_id] = clock.now() + _RETRY
                        else:
                            left.add((run_id, seq))
                        _log.warning("Run %s was not woken: %s", run_id, error)
            await clock.pause(_LOOK_SECONDS)

    async def drain(self) -> None:
        """Start no more steps, and wait for those under way. If this is cancelled, so are they."""
        self._draining = True
        for session in self._sessions.values():
            session.drain()
        try:
            while self.under_way:
                await asyncio.wait([*self._sessions, *self._openings])
        except asyncio.CancelledError:
            await asyncio.gather(*(task for task in self._sessions if task.cancel()), return_exceptions=True)
            raise


async def wake_due(runtime: Runtime) -> list[Run]:
    """Resume each run whose sleep has ended. One that cannot be is logged, and does not hold up the others."""
    slots = asyncio.Semaphore(_MOST_WOKEN)

    async def woken(run_id: str) -> Run | None:
        try:
            async with slots:
                if await in_thread(_load_if_due, runtime, run_id, clock.now()):
                    return await runtime.resume(run_id, None)
        except RunBusy:
            pass  # Another process was quicker.
        except SurefootError as error:
            _log.warning("Run %s was not woken: %s", run_id, error)
        return None

    due = await in_thread(runtime.store.due, clock.now())
    return list(filter(None, await asyncio.gather(*(woken(run.id) for run in due))))


def load_unasked(runtime: Runtime, run_id: str) -> RunState:
    """A run to go on with, though nobody has asked. One person's agent may have that person's keys in its tools."""
    serves_all = runtime.makes_deps or runtime.scope_for(None) in (None, Memory.scope)
    return runtime.load(run_id) if serves_all else runtime.load_own(run_id)


def _load_if_due(runtime: Runtime, run_id: str, now: datetime) -> RunState | None:
    """None if another process has woken it since it was listed."""
    state = load_unasked(runtime, run_id)
    require_own_tools(runtime, state)
    return state if state.wakes_at and state.wakes_at <= now else None


def require_own_tools(runtime: Runtime, state: RunState) -> None:
    theirs, ours = state.start.command, runtime.command
    for name in SOURCES_OF_TOOLS:
        if name in theirs and not _is_within(theirs[name], ours.get(name)):
            raise OtherTools(
                f"Run {state.id} was started with other tools than this agent's (the setting {name} differs). "
                f"Use the command for it, as in: surefoot resume {state.id}"
            )


def _is_within(theirs: object, ours: object) -> bool:
    if isinstance(theirs, list) and isinstance(ours, list):
        return all(each in ours for each in theirs)
    return not theirs or theirs == ours
