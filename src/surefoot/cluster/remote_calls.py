"""Having another machine call a tool that names a queue. The call and its outcome pass through the store."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.state import StepRecord
from surefoot.engine.step_runner import not_started
from surefoot.engine.tool_call import Fault
from surefoot.errors import StoreError
from surefoot.journal.leases import Lease
from surefoot.protocols import NotStarted, Returned
from surefoot.tools.context import Declined, Question, ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.journal.postgres.store import CallState, PostgresStore

# Given a queue and a call's name, it keeps that before the queue's workers until cancelled, and tells of any delay.
Courier = Callable[[str, str, Callable[[str], None]], Coroutine[Any, Any, None]]
T = TypeVar("T")
SILENCE_SECONDS = 5.0  # A worker that says nothing of its call for this long may be lost.
SECOND_LOOK_SECONDS = 2.0  # After an outage of the store, every worker seems so for a moment.
_SLOWEST_LOOK = 0.05


class RemoteCalls:
    """A run's ToolTransport. With no courier it sends nothing, and only waits for what earlier owners have sent."""

    def __init__(self, session: Session, courier: Courier | None = None) -> None:
        self._session = session
        self._courier = courier

    def takes(self, tool: Tool) -> bool:
        return tool.queue is not None and self._courier is not None

    def call(self, tool: Tool, step: StepRecord, context: ToolContext) -> "StoredCall":
        replies = self._session.state.decisions(f"ask:{step.id}#") if step.attempts > 1 else []
        return StoredCall(self._session, self._courier, tool, step).of(
            arguments=step.call.arguments,
            key=context.key,
            replies={each.asked.key: [each.decided.decision, each.decided.value] for each in replies if each.decided},
            resumes_held=context._resumes_held,
            kept=context._kept,
        )

    async def inherited(self, tool: Tool, step: StepRecord) -> "StoredCall | None":
        if tool.queue is None:
            return None
        found = await (call := StoredCall(self._session, self._courier, tool, step)).look()
        is_known_lost = found and found.holder and found.holder == step.holder and found.silence > SILENCE_SECONDS
        return call if found and not is_known_lost else None

    async def call_hook(self, tool: Tool, hook: str, step: StepRecord, operands: list[Any]) -> Any:
        call = StoredCall(self._session, self._courier, tool, step, uuid.uuid4().hex)
        try:
            verdict = (await call.of(hook=hook, operands=operands, key="").outcome(may_withdraw=hook != "undo")).result
        except NotStarted:
            self._session.hold_if_draining()
            raise
        except Fault:
            await call.forget()
            raise
        await call.forget()
        return verdict


class StoredCall:
    """One call. That of a step is named after its start in the journal, so the run's next owner can find it."""

    def __init__(self, session: Session, courier: Courier | None, tool: Tool, step: StepRecord, name: str = "") -> None:
        from surefoot.journal.postgres.store import Calls

        self.is_lost = False
        self._session = session
        self._tool = tool
        self._step = step
        self._is_step = not name
        self._name = f"{session.state.id}/{name or step.start_seq}"
        self._calls = Calls(cast("PostgresStore", session.setup.store))
        self._courier = courier
        self._request: dict[str, Any] | None = None  # None for a call that an earlier owner has sent.
        self._told: object = None
        self._silent_since: float | None = None

    def of(self, **request: Any) -> Self:
        tool = self._tool
        self._request = request | {"tool": tool.name, "form": [fingerprint(tool), tool.effect], "step": self._step.id}
        return self

    async def outcome(self, may_withdraw: bool = True) -> Returned:
        """Raises as the tool did, with a Fault for any error, or NotStarted."""
        session, courier, queue = self._session, self._courier, self._tool.queue
        sending = offering = None
        try:
            if courier and queue and self._request:
                offer = partial(
                    self._calls.offer, self._name, session.journal.lease, self._request | {"at": time.time()}
                )
                await asyncio.shield(offering := session.setup.store.soon(offer))
                sending = asyncio.create_task(courier(queue, self._name, self._tell))
            while True:
                news = self._news()
                if (found := await self.look()) is None:
                    raise self._lost(None)
                if found.outcome is not None:
                    return _returned(found.outcome)
                if found.holder:
                    if sending:
                        sending.cancel()
                    await self._heed(found)
                elif (not sending or (session.is_draining and may_withdraw)) and await self._ask(self._calls.withdraw):
                    raise NotStarted
                pause = 0.002
                while news == self._news():
                    await asyncio.sleep(pause := min(pause * 1.2, _SLOWEST_LOOK))
        except asyncio.CancelledError:
            if session.state.cancel or not session.stopped.done():  # Or else the run's next owner will want it.
                with suppress(StoreError):
                    if offering:
                        await offering
                    await self._call_off()
            raise
        finally:
            if sending:
                sending.cancel()

    async def forget(self) -> None:
        self._session.record(commit=True)
        await self._session.journal.flush()
        await self._ask(self._calls.forget)

    async def look(self) -> "CallState | None":
        return await self._ask(self._calls.look)

    def _ask(self, method: Callable[[str], T]) -> asyncio.Future[T]:
        return self._session.setup.store.soon(partial(method, self._name))

    def _news(self) -> object:
        """It moves at least once a second."""
        return self._session.setup.store.changes(self._name), self._session.is_draining

    async def _heed(self, found: "CallState") -> None:
        assert found.holder
        if found.progress:
            self._tell(*found.progress)
        now = time.monotonic()
        self._silent_since = (self._silent_since or now) if found.silence > SILENCE_SECONDS else None
        if Lease.parse(found.holder).is_gone or now - (self._silent_since or now) > SECOND_LOOK_SECONDS:
            if (last := await self.look()) and last.outcome is not None:
                return  # It ended, and then left.
            raise self._lost(found.holder)

    def _lost(self, holder: str | None) -> Fault:
        self.is_lost = True
        who = f", {Lease.parse(holder).holder}," if holder else ""
        message = f"its worker{who} on the queue {self._tool.queue} was lost"
        return Fault(message, ["ConnectionError", "OSError"], in_doubt=True, transient=True, holder=holder)

    def _tell(self, message: str, done: float | None = None, total: float | None = None) -> None:
        if self._told != (told := (message, done, total)):
            self._told = told
            event = e.StepProgressed(step=self._step.id, message=message, done=done, total=total)
            self._session.record_from_thread(lambda: event)

    async def _call_off(self) -> None:
        """Its worker finds it gone, and cancels the tool."""
        session, step = self._session, self._step
        is_change = self._is_step and step.unsettled
        if await self._ask(self._calls.withdraw):
            if is_change:
                session.record(not_started(step.id))
        elif is_change:
            if found := await self.look():  # It stays, in case an undo must know what came of it.
                session.record(e.StepDropped(step=step.id, status="in_doubt", holder=found.holder))
        else:
            await self._ask(self._calls.forget)


def _returned(outcome: dict[str, Any]) -> Returned:
    if "fault" in outcome:
        raise Fault(**outcome["fault"])
    if "question" in outcome:
        raise Question(**outcome["question"])
    if "declined" in outcome:
        raise Declined(outcome["declined"])
    return Returned(**outcome)
