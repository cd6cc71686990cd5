"""All that a route can do, held to the scope and the rights of whoever sent the request.

Routes get nothing else, and every method that takes a run's id looks it up in the scope. A run of another scope is
then no different from one that does not exist. A method that acts returns at once, and the run goes on.
"""

import asyncio
import logging
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Request

from surefoot import events as e
from surefoot.conversations.mailbox import Admitted, Mailbox, Message, is_as_stored
from surefoot.conversations.turns import first_plan_checked, first_plan_problems
from surefoot.decisions import Approve, Decision, Deny, Edit
from surefoot.engine import approvals
from surefoot.engine.replay import without_discarded
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.store import ConversationSummary, KeyTaken, NoSuchRun, Summary
from surefoot.plan.check import Checked
from surefoot.plan.problems import Unsound
from surefoot.run import Run
from surefoot.runtime import Runtime
from surefoot.tools.catalog import Catalog
from surefoot.util.blocking import in_thread
from surefoot.views import Reading
from surefoot.views.tools import listed_tools
from surefoot.web.callers import Identity
from surefoot.web.following import News, Notifier
from surefoot.web.schemas import Refusal, for_caller
from surefoot.web.service import Service

log = logging.getLogger("surefoot.web")
_notes_lock = threading.Lock()


class _NoNewTurn(Exception):
    """A message went to a run that was there already."""


class ScopedService:
    """The service, as one request may use it. Its methods that are not async read the store."""

    def __init__(self, service: Service, identity: Identity) -> None:
        self.identity = identity
        self._service = service
        self._runtime, self._store, self._scope = service.runtime, service.store, identity.scope

    # Reading

    def summary(self, run_id: str) -> Summary:
        """Only the operator may give the start of an id, since a clash would tell of another scope's run."""
        if self._scope is None:
            return self._store.summary(self._store.find(run_id))
        with suppress(NoSuchRun):
            if (summary := self._store.summary(run_id)).scope == self._scope:
                return summary
        raise NoSuchRun(f"There is no run {run_id!r:.80}.")

    async def find(self, run_id: str) -> str:
        return (await in_thread(self.summary, run_id)).id

    def runs(self, limit: int | None = None, **filters: Any) -> list[Summary]:
        return self._store.runs(limit, scope=... if self._scope is None else self._scope, **filters)

    def conversations(self, limit: int, before: int | None) -> list[ConversationSummary]:
        return self._store.conversations(self._runtime.scope_for(self._scope), limit, before)

    def turns(self, conversation: str, limit: int, before: int | None = None) -> list[Summary]:
        """Newest first."""
        mailbox = Mailbox(self._runtime, conversation, self._scope)
        return self._store.runs(limit, before=before, scope=mailbox.scope, conversation=mailbox.id)

    def run(self, run_id: str) -> Run:
        return self._runtime.get(self.summary(run_id).id)

    def reading(self, run_id: str) -> Reading:
        return Reading(without_discarded(self._store.load(self.summary(run_id).id)))

    def to_decide(self, run_id: str) -> tuple[RunState, Catalog]:
        """A run, and the tools against which a decision on it is checked. They need not be the run's own."""
        state = self.run(run_id)._state
        setup: Setup = self._runtime.setup
        return state, setup.for_scope(setup, state.scope).catalog

    async def get(self, run_id: str, wait: float = 0) -> Run:
        if wait:
            await self._service.followers.until_still(await self.find(run_id), wait)
        return await in_thread(self.run, run_id)

    async def news(
        self, run_id: str, after: int, until: Callable[[Summary], bool], with_words: bool
    ) -> AsyncIterator[News]:
        async for each in self._service.followers.news(await self.find(run_id), after, until, with_words):
            yield each

    def require_room_to_listen(self) -> None:
        self._service.followers.require_room()

    def note(self, kind: str, run_id: str, **changes: str) -> dict[str, str]:
        """What a protocol keeps about a run, after saving these changes to it."""
        run_id = self.summary(run_id).id
        with _notes_lock:
            found = self._store.notes.get(kind, run_id)
            old: dict[str, str] = found.value if found else {}
            if (new := old | changes) != old:
                self._store.notes.put(kind, run_id, new, run=run_id)
            return new

    async def tools(self) -> dict[str, Any]:
        """The scope's tools, and how runs are planned and approved."""
        runtime = await self._in_scope()
        setup, approve = runtime.setup, "never" if runtime.yes else runtime.approve
        tools = await in_thread(listed_tools, setup.catalog)
        found: dict[str, Any] = setup.secrets.scrub({"tools": tools, "model": setup.models.name, "approve": approve})
        return found

    async def check(self, plan: str, run_id: str | None, request_id: str | None, after: str | None) -> Checked:
        if after is not None and run_id is None:
            self._require_may_plan()
            return await first_plan_checked(await self._in_scope(), plan, await self.find(after))
        setting = None
        if run_id is not None and request_id is not None:
            setting = approvals.edit_setting(approvals.open_request((await self.get(run_id))._state, request_id))
        self._require_may_plan()
        return await in_thread((await self._in_scope()).checked, plan, setting)

    async def with_tools(self, run_id: str) -> tuple[RunState, Catalog]:
        """A run, and the tools with which this server would go on with it."""
        state = await self._service.own(await self.find(run_id))
        return state, (await self._in_scope(state.scope)).setup.catalog

    async def _in_scope(self, of_run: str | None = None) -> Runtime:
        """With the tools and skills that a run of the scope has. It is for reading, and begins nothing."""
        if (scope := self._scope or of_run) is None:
            return self._runtime
        setup: Setup = self._runtime.setup
        return replace(self._runtime, setup=await setup.for_run(setup, e.RunStarted(scope=scope), None))

    # Beginning

    async def start(
        self, goal: str | None, plan: str | None, after: str | None, dry_run: bool, key: str | None
    ) -> tuple[str, bool]:
        """Start a run, and give its id and whether it is new. A key that has been used gives its earlier run."""
        runtime, after = self._runtime, None if after is None else await self.find(after)
        key = key and (f"api:{key}" if self._scope is None else ascii([self._scope, key]))
        while not (earlier := key and await in_thread(self._store.keyed, key)):
            await self._require_sound(plan, after)
            self._service.require_room()
            with suppress(KeyTaken):
                opening = runtime.begin(
                    goal, plan, self._watcher(), key, after=after, dry_run=dry_run, scope=self._scope
                )
                return await self._service.background.start(opening), True
        start = RunState(await in_thread(self._store.load, earlier, limit=1)).start
        is_same = (runtime.setup.secrets.scrub(plan), after, dry_run) == (start.plan, start.after, start.dry_run)
        is_same &= runtime.scope_for(self._scope) in (None, start.scope or start.memory)  # Servers may share a store.
        if not (is_same and is_as_stored(runtime, goal or "", start.goal)):
            raise Refusal(422, f"Idempotency-Key: It started run {start.run_id}, with another request. Use a new key.")
        return start.run_id, False

    async def send(self, conversation: str, message: Message) -> tuple[str, bool]:
        """Give a conversation a message. Gives the id of the run that has it, and whether the message is new."""
        mailbox = Mailbox(self._runtime, conversation, self._scope)
        if message.plan is not None:
            last = await in_thread(self.turns, conversation, 1)
            await self._require_sound(message.plan, last[0].id if last else None)
        self._service.require_room()
        # A sender who goes away must not leave a turn that is stored and never advanced.
        admitted = await asyncio.shield(self._deliver(mailbox, replace(message, by=self.identity.name)))
        return admitted.run_id, admitted.is_new

    async def _deliver(self, mailbox: Mailbox, message: Message) -> Admitted:
        admitted = Admitted("")

        async def opening() -> Session:
            nonlocal admitted
            if session := (admitted := await mailbox.admit(message, self._watcher())).session:
                return session
            raise _NoNewTurn

        try:
            await self._service.background.start(opening())
        except _NoNewTurn:
            await self._service.take_up(admitted.run_id)
            if admitted.is_new or message.steers:
                self._service.add_chore(self._send_if_missed(mailbox, message, admitted.run_id))
        return admitted

    async def _send_if_missed(self, mailbox: Mailbox, message: Message, run_id: str) -> None:
        try:
            await self._service.followers.until_still(run_id, math.inf)
            if await mailbox.missed(run_id, message.text):
                key = message.key and f"{message.key} after {run_id}"
                await self._deliver(mailbox, replace(message, steers=False, key=key))
        except SurefootError as error:
            log.warning("A message that came too late for run %s has begun no turn: %s", run_id, error)

    async def _require_sound(self, plan: str | None, after: str | None) -> None:
        if plan is not None:
            self._require_may_plan()
            if problems := await first_plan_problems(await self._in_scope(), plan, after):
                raise Unsound(problems)

    # Acting on a run

    def may_settle(self, kind: e.RequestKind) -> bool:
        """Whether the caller may do more with such a request than deny it."""
        return kind == "question" or self.identity.may_approve

    async def decide(self, run_id: str, request_id: str, decision: Decision, by: str | None) -> str | None:
        """Record a decision and go on with the run. Gives the reason if this server cannot go on with it."""
        run = await self.get(run_id)
        if not (isinstance(decision, Deny) or self.may_settle(approvals.open_request(run._state, request_id).about)):
            raise Refusal(403, f"Request {request_id} waits for someone who may approve. You may only deny it.")
        if isinstance(decision, Edit) or (isinstance(decision, Approve) and decision.arguments):
            self._require_may_plan()
        await self._service.agent.adecide(run.id, request_id, decision, by=self.identity.name or by)
        self._service.followers.notify(run.id)
        try:
            await self._service.go_on(await self._service.own(run.id))
        except RunBusy:
            pass  # Its owner hears of the decision before letting go.
        except SurefootError as error:
            return f"The decision is recorded. {for_caller(error)}"
        return None

    async def cancel(self, run_id: str, by: str | None) -> Run:
        return await self._runtime.cancel(await self.find(run_id), self.identity.name or by)

    async def resume(self, run_id: str) -> None:
        await self._service.resume(await self.find(run_id))

    async def undo(self, run_id: str, by: str | None) -> None:
        await self._redo(run_id, lambda own: self._runtime.begin_undo(own, self.identity.name or by, self._watcher()))

    async def fork(self, run_id: str, step_id: str) -> str:
        return await self._redo(run_id, lambda own: self._runtime.begin_fork(own, step_id, self._watcher()))

    async def _redo(self, run_id: str, opening: Callable[[str], Awaitable[Session]]) -> str:
        run_id = await self.find(run_id)
        self._require_may_plan()
        await self._service.own(run_id)
        self._service.require_room()
        return await self._service.background.start(opening(run_id))

    def _require_may_plan(self) -> None:
        if not self.identity.may_plan:
            raise Refusal(403, "You may not write or edit plans or changes, fork or undo. Say what you want in words.")

    def _watcher(self) -> Notifier:
        return Notifier(self._service.followers)


async def service_for(request: Request) -> ScopedService:
    return ScopedService(request.app.state.service, request.scope["surefoot.identity"])


Served = Annotated[ScopedService, Depends(service_for)]


async def _run_id(run_id: str, service: Served) -> str:
    return await service.find(run_id)


RunId = Annotated[str, Depends(_run_id)]
