"""What the server does to runs. It is the library's methods, except that each returns at once and the run goes on."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import Depends, Request

from surefoot.agent import Agent
from surefoot.background import BackgroundRuns, require_own_tools
from surefoot.conversations.turns import first_plan_problems
from surefoot.decisions import Decision
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import KeyTaken, Summary
from surefoot.plan.problems import Unsound
from surefoot.run import Run
from surefoot.runtime import runtime_of
from surefoot.util import clock
from surefoot.util.blocking import in_thread
from surefoot.web.following import Followers, Notifier
from surefoot.web.schemas import Refusal

log = logging.getLogger("surefoot.web")
_RETRY_SECONDS = 1.0


class Service:
    """Starts, resumes and stops a server's runs, within its limit, and takes up those left unfinished or asleep."""

    def __init__(self, agent: Agent, max_runs: int) -> None:
        self.agent = agent
        self.runtime = runtime_of(agent)
        self.store = self.runtime.store
        self.followers = Followers(self.store)
        self.background = BackgroundRuns(self.runtime)
        self.is_stopping = False
        self._max_runs = max_runs
        self._chores: list[asyncio.Task[None]] = []

    # Acting on runs

    async def start(
        self,
        goal: str | None,
        plan: str | None = None,
        after: str | None = None,
        dry_run: bool = False,
        key: str | None = None,
    ) -> tuple[str, bool]:
        """Start a run, and give its id and whether it is new. A key that has been used gives its earlier run."""
        runtime, scrub = self.runtime, self.runtime.setup.secrets.scrub
        while not (earlier := key and await in_thread(self.store.keyed, key)):
            if plan is not None and (problems := await first_plan_problems(runtime, plan, after)):
                raise Unsound(problems)
            self._require_room()
            with suppress(KeyTaken):
                opening = runtime.begin(goal, plan, Notifier(self.followers), key, after=after, dry_run=dry_run)
                return await self.background.start(opening), True
        start = RunState(await in_thread(self.store.load, earlier, limit=1)).start
        asked = scrub(goal or ""), scrub(plan), after and await in_thread(runtime.find, after), dry_run
        if asked != (start.goal, start.plan, start.after, start.dry_run):
            raise Refusal(422, f"Idempotency-Key: It started run {start.run_id}, with another request. Use a new key.")
        return start.run_id, False

    async def decide(self, run_id: str, request_id: str, decision: Decision, by: str | None) -> str | None:
        """Record a decision and go on with the run. Gives the reason if this server cannot go on with it."""
        await self.agent.adecide(run_id, request_id, decision, by=by)
        self.followers.notify(run_id)
        try:
            await self._go_on(await self._own(run_id))
        except RunBusy:
            pass  # Its owner hears of the decision before letting go.
        except SurefootError as error:
            return f"The decision is recorded. {error}"
        return None

    async def resume(self, run_id: str) -> None:
        state = await self._own(run_id)
        self._require_room()
        await self._go_on(state)

    async def undo(self, run_id: str, by: str | None) -> None:
        await self._own(run_id)
        self._require_room()
        await self.background.start(self.runtime.begin_undo(run_id, by, Notifier(self.followers)))

    async def fork(self, run_id: str, step_id: str) -> str:
        await self._own(run_id)
        self._require_room()
        return await self.background.start(self.runtime.begin_fork(run_id, step_id, Notifier(self.followers)))

    async def get(self, run_id: str, wait: float = 0) -> Run:
        if wait:
            await self.followers.until_still(run_id, wait)
        return await self.agent.aget(run_id)

    async def _go_on(self, state: RunState) -> None:
        if not state.is_over:
            self.require_not_stopping()
            await self.background.start(self.runtime.reopen(state, Notifier(self.followers)))

    async def _own(self, run_id: str) -> RunState:
        """Load a run, if it was given this server's tools."""
        state = await in_thread(self.runtime.load, run_id)
        require_own_tools(self.runtime, state)
        return state

    def _require_room(self) -> None:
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
        self.open()
        try:
            yield
        finally:
            await self.stop()

    def open(self) -> None:
        if not self._chores:
            waking = self.background.keep_waking(self._go_on, self._max_runs)
            self._chores = [asyncio.create_task(self._recover()), asyncio.create_task(waking)]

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
        while left := [summary for summary in left if not await self._recovered(summary.id)]:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _recovered(self, run_id: str) -> bool:
        """Try to resume a run, and give whether there is no more to do about it."""
        try:
            summary = await in_thread(self.store.summary, run_id)
            if not await in_thread(self._can_go_on, summary):
                return True
            if summary.owned or self.background.under_way >= self._max_runs:
                return False
            await self.resume(run_id)
        except RunBusy:
            return False
        except SurefootError as error:
            log.warning("Run %s was not resumed: %s", run_id, error)
        return True

    def _can_go_on(self, summary: Summary) -> bool:
        if summary.status != "waiting":
            return summary.status == "running" and not summary.queued
        is_due = summary.wakes_at is not None and summary.wakes_at <= clock.now()  # It is for `keep_waking`.
        return not (is_due or self.runtime.still_waits(summary))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    service.open()  # An app that is mounted is not told when the server starts.
    return service


async def _run_id(run_id: str, service: "Served") -> str:
    return await in_thread(service.runtime.find, run_id)


Served = Annotated[Service, Depends(_service)]
RunId = Annotated[str, Depends(_run_id)]
