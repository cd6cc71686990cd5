"""Having another machine call a tool that names a queue. The call and its outcome pass through the store."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.state import StepRecord
from surefoot.engine.tool_call import Fault, Returned, hook_here
from surefoot.errors import StoreError
from surefoot.journal.leases import Lease
from surefoot.journal.locations import is_postgres
from surefoot.tools.context import Declined, Question, ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.journal.postgres.calls import Slip
    from surefoot.journal.postgres.store import PostgresStore

# Given a queue and a call's name, it keeps that before the queue's workers until cancelled, and tells of any delay.
Courier = Callable[[str, str, Callable[[str], None]], Coroutine[Any, Any, None]]
SILENCE_SECONDS = 5.0  # A worker that says nothing of its call for this long may be lost.
SECOND_LOOK_SECONDS = 2.0  # After an outage of the store, every worker seems so for a moment.
_SLOWEST_LOOK = 0.05


class NotStarted(Exception):
    """The call was taken back before any worker had it."""


def is_placed(session: Session, tool: Tool) -> bool:
    return tool.queue is not None and session.courier is not None


async def call_hook(session: Session, tool: Tool, hook: str, step: StepRecord, *operands: Any) -> Any:
    """See `hook_here`. It runs where the tool does."""
    if not is_placed(session, tool):
        thread = session.thread if hook == "undo" else None
        return await hook_here(tool, hook, list(operands), session.context(step.id), session.setup.secrets, thread)
    errand = Errand(session, tool, step, uuid.uuid4().hex)
    errand.offer(hook=hook, operands=list(operands), key="")
    try:
        verdict = (await errand.outcome(may_withdraw=hook != "undo")).result
    except NotStarted:
        session.hold_if_draining()
        raise
    except Fault:
        errand.forget()
        raise
    errand.forget()
    return verdict


class Errand:
    """One call. That of a step is named after its start in the journal, so the run's next owner can find it."""

    def __init__(self, session: Session, tool: Tool, step: StepRecord, name: str = "") -> None:
        from surefoot.journal.postgres.calls import Calls

        self.is_lost = False
        self._session = session
        self._tool = tool
        self._step = step
        self._is_step = not name
        self._name = f"{session.state.id}/{name or step.start_seq}"
        self._calls = Calls(cast("PostgresStore", session.setup.store))
        self._is_inherited = True
        self._told: object = None
        self._silent_since: float | None = None

    @classmethod
    def inherited(cls, session: Session, tool: Tool, step: StepRecord) -> "Errand | None":
        """The call that an earlier owner left with a worker, if there may be more to hear of it."""
        if not is_postgres(session.setup.store.name):
            return None
        slip = (errand := cls(session, tool, step))._look()
        is_known_lost = slip and slip.holder and slip.holder == step.holder and slip.silence > SILENCE_SECONDS
        return errand if slip and not is_known_lost else None

    def offer_step(self, context: ToolContext) -> None:
        replies = self._session.state.decisions(f"ask:{self._step.id}#") if self._step.attempts > 1 else []
        self.offer(
            arguments=self._step.call.arguments,
            key=context.key,
            replies={each.asked.key: [each.decided.decision, each.decided.value] for each in replies if each.decided},
            resumes_held=context._resumes_held,
            kept=context._kept,
        )

    def offer(self, **request: Any) -> None:
        tool, self._is_inherited = self._tool, False
        request |= {"tool": tool.name, "form": [fingerprint(tool), tool.effect], "step": self._step.id}
        self._calls.offer(self._name, self._session.lease, request | {"at": time.time()})

    async def outcome(self, may_withdraw: bool = True) -> Returned:
        """Raises as the tool did, with a Fault for any error, or NotStarted."""
        session, courier, queue = self._session, self._session.courier, self._tool.queue
        sending = None
        if courier and queue and not self._is_inherited:
            sending = asyncio.create_task(courier(queue, self._name, self._tell))
        try:
            while True:
                news = self._news()
                if (slip := self._look()) is None:
                    raise self._lost(None)
                if slip.outcome is not None:
                    return _returned(slip.outcome)
                if slip.holder:
                    if sending:
                        sending.cancel()
                    self._heed(slip)
                elif (not sending or (session.is_draining and may_withdraw)) and self._calls.withdraw(self._name):
                    raise NotStarted
                pause = 0.002
                while news == self._news():
                    await asyncio.sleep(pause := min(pause * 1.2, _SLOWEST_LOOK))
        except asyncio.CancelledError:
            if session.state.cancel or not session.stopped.done():  # Or else the run's next owner will want it.
                with suppress(StoreError):
                    self._call_off()
            raise
        finally:
            if sending:
                sending.cancel()

    def forget(self) -> None:
        """Once its outcome is in the journal."""
        self._session.save()
        self._calls.forget(self._name)

    def _look(self) -> "Slip | None":
        return self._calls.look(self._name)

    def _news(self) -> object:
        """It moves at least once a second."""
        return self._session.setup.store.changes(self._name), self._session.is_draining

    def _heed(self, slip: "Slip") -> None:
        assert slip.holder
        if slip.progress:
            self._tell(*slip.progress)
        now = time.monotonic()
        self._silent_since = (self._silent_since or now) if slip.silence > SILENCE_SECONDS else None
        if Lease.parse(slip.holder).is_gone or now - (self._silent_since or now) > SECOND_LOOK_SECONDS:
            if (last := self._look()) and last.outcome is not None:
                return  # It ended, and then left.
            raise self._lost(slip.holder)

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

    def _call_off(self) -> None:
        """Its worker finds it gone, and cancels the tool."""
        session, step = self._session, self._step
        is_change = self._is_step and step.unsettled
        if self._calls.withdraw(self._name):
            if is_change:
                session.record(not_started(step))
        elif is_change:
            if slip := self._look():  # It stays, in case an undo must know what came of it.
                session.record(e.StepDropped(step=step.id, status="in_doubt", holder=slip.holder))
        else:
            self._calls.forget(self._name)


def not_started(step: StepRecord) -> e.StepFailed:
    return e.StepFailed(step=step.id, error="No worker had started it.", retrying=True)


def _returned(outcome: dict[str, Any]) -> Returned:
    if "fault" in outcome:
        raise Fault(**outcome["fault"])
    if "question" in outcome:
        raise Question(**outcome["question"])
    if "declined" in outcome:
        raise Declined(outcome["declined"])
    return Returned(**outcome)
