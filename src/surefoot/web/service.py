"""The runs that a server has under way, of every scope. Routes reach them only through `scoped.py`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from surefoot.agent import Agent
from surefoot.background import BackgroundRuns, load_unasked, require_own_tools
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import Summary
from surefoot.run_setups import FunctionFailed
from surefoot.runtime import runtime_of
from surefoot.util import clock
from surefoot.util.blocking import in_thread
from surefoot.web.following import Followers, Notifier
from surefoot.web.schemas import Refusal

log = logging.getLogger("surefoot.web")
_RETRY_SECONDS = 1.0
_FUNCTION_RETRY_SECONDS = 30.0  # After a user's function has failed, as when its database is not up yet.


class Service:
    """Starts, resumes and stops a server's runs, within its limit, and takes up those left unfinished or asleep."""

    def __init__(self, agent: Agent, max_runs: int, has_callers: bool) -> None:
        self.agent = agent
        self.runtime = runtime_of(agent)
        self.store = self.runtime.store
        self.followers = Followers(self.store)
        self.background = BackgroundRuns(self.runtime)
        self.is_stopping = False
        self._max_runs = max_runs
        self._has_callers = has_callers  # The host application gives requests their scopes, so it serves them all.
        self._chores: set[asyncio.Task[None]] = set()
        self._is_open = False

    # Acting on runs

    async def resume(self, run_id: str) -> None:
        state = await self.own(run_id)
        self.require_room()
        await self.go_on(state)

    async def take_up(self, run_id: str) -> None:
        """Go on with a run if it has something new to do and no owner. An owner hears of that before letting go."""
        summary = await in_thread(self.store.summary, run_id)
        if await in_thread(self._can_go_on, summary):
            with suppress(RunBusy):
                await self.go_on(await self.own(run_id))

    async def go_on(self, state: RunState) -> None:
        if not state.is_over:
            self.require_not_stopping()
            await self.background.start(self.runtime.reopen(state, Notifier(self.followers)))

    async def own(self, run_id: str) -> RunState:
        """Load a run, if it was given this server's tools."""
        state = await in_thread(self.runtime.load, run_id)
        require_own_tools(self.runtime, state)
        return state

    def require_room(self) -> None:
        self.require_not_stopping()
        if self.background.under_way >= self._max_runs:
            raise Refusal(429, f"Too many runs are under way: the limit is {self._max_runs}. Try again shortly.")

    def require_not_stopping(self) -> None:
        if self.is_stopping:
            raise Refusal(503, "The server is stopping. Try again once it is back.")

    def has_store(self) -> bool:
        with suppress(StoreError):
            self.store.runs(1)
            return True
        return False

    # Starting and stopping

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        await self.open()
        try:
            yield
        finally:
            await self.stop()

    async def open(self) -> None:
        if not self._is_open:
            self._is_open = True
            self.add_chore(self._recover())
            self.add_chore(self.background.keep_waking(self.go_on, self._max_runs))

    def add_chore(self, work: Coroutine[Any, Any, None]) -> None:
        """Have some work done in the background, unless the server stops first."""
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)

    async def stop(self) -> None:
        self.is_stopping = True
        for chore in self._chores:
            chore.cancel()
        try:
            await self.background.drain()
        finally:
            self.followers.close()

    async def _recover(self) -> None:
        """Resume what is unfinished now. A run that a live process has is watched, since that may be on its way out."""
        try:
            left = await in_thread(self.store.runs, statuses=("running", "waiting"))
        except StoreError as error:
            log.error("No run was resumed: %s", error)
            return
        await self._keep_recovering([summary.id for summary in left])

    async def _keep_recovering(self, left: list[str], delay: float = 0) -> None:
        await clock.pause(delay)
        while left := [run_id for run_id in left if not await self._recovered(run_id)]:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _recovered(self, run_id: str) -> bool:
        """Try to resume a run, and give whether there is no more to do about it."""
        try:
            summary = await in_thread(self.store.summary, run_id)
            if not await in_thread(self._can_go_on, summary):
                return True
            if not self._has_callers:
                await in_thread(load_unasked, self.runtime, run_id)
            if summary.owned or self.background.under_way >= self._max_runs:
                return False
            await self.resume(run_id)
        except RunBusy:
            return False
        except SurefootError as error:
            log.warning("Run %s was not resumed: %s", run_id, error)
            if isinstance(error, FunctionFailed):
                self.add_chore(self._keep_recovering([run_id], _FUNCTION_RETRY_SECONDS))
        return True

    def _can_go_on(self, summary: Summary) -> bool:
        if summary.status != "waiting":
            return summary.status == "running" and not summary.queued
        is_due = summary.wakes_at is not None and summary.wakes_at <= clock.now()  # It is for `keep_waking`.
        return not (is_due or self.runtime.still_waits(summary))
