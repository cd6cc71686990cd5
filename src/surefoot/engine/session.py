"""One owner's time with a run: recording what happens, and hearing from outside."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import datetime
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot import events as e
from surefoot.engine.signals import Halt, Suspended
from surefoot.engine.state import RequestRecord, RunState
from surefoot.engine.threads import OwnThread
from surefoot.engine.tool_call import StepLine
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.leases import Lease
from surefoot.tools.context import ToolContext
from surefoot.tracing import trace_of
from surefoot.util import clock

if TYPE_CHECKING:
    from surefoot.engine.placing import Courier
    from surefoot.engine.setup import Setup

T = TypeVar("T")
_SHARE_SECONDS = 0.005  # For this long, fast reads share a commit.
_UNSHARED_COMMITS = 30
_POLL_SECONDS = 0.05


class Watcher:
    """Sees a run as it goes. It is called on the run's loop, so it must be quick."""

    def event(self, event: e.Event) -> None:
        """Called once the event is in the store."""

    def draft(self, scope: str, text: str) -> None:
        """Called with the plan so far, while a model is writing it."""


class Session:
    def __init__(self, setup: "Setup", state: RunState, lease: Lease, watcher: Watcher, is_new: bool = False) -> None:
        self._loop = asyncio.get_running_loop()
        self._now = clock.of(self._loop)
        self.setup = setup
        self.state = state
        self.lease = lease
        self.watcher = watcher
        self.trace = trace_of(state, is_new)
        self.slots = asyncio.Semaphore(setup.max_parallel)
        self.thread = OwnThread()
        self.listeners: set[Callable[[], None]] = set()  # Told when a decision arrives.
        self.changes: dict[str, asyncio.Task[Any]] = {}  # Under way, by step. Only the session's end interrupts one.
        self.reserved: dict[object, tuple[float, float]] = {}  # Tokens and cost of the model calls under way.
        self.unreserved = asyncio.Event()
        # Done once nothing more may start: after a cancel, an interruption or a failure of the store.
        self.stopped: asyncio.Future[None] = self._loop.create_future()
        self.held_back = False  # Draining has kept something from starting.
        self.is_draining = False
        self.is_queued = False  # A cluster knows of the run, and goes on with it whenever it has no owner.
        self.courier: Courier | None = None  # On a worker, which can send steps to others.
        self.calling = 0  # Steps that are in their tools' calls, or waiting for a turn at them.
        self.alarms: list[Callable[[], datetime | None]] = []  # When each schedule next has something to do.
        self._unsaved: list[e.Event] = []
        self._owes_flush = False  # There is a change's intent among them.
        self._owes_commit = False  # There is a change's outcome.
        self._commits = 0
        self._changes_seen = 0
        self._saved_at = self._loop.time()
        self._timer: asyncio.TimerHandle | None = None
        self._failure: BaseException | None = None  # Why nothing more can be recorded.
        self._is_owner = True

    # Recording

    def record(self, *events: e.Event, commit: bool = False, sync: bool = False) -> None:
        """All or none are kept. `commit` makes them survive the death of this process, and `sync` of the machine."""
        for event in events:
            self._add(event)
        if commit or sync or self._commits < _UNSHARED_COMMITS or self._loop.time() - self._saved_at > _SHARE_SECONDS:
            self.save(sync)
        elif self._timer is None:
            self._timer = self._loop.call_later(_SHARE_SECONDS, self._quietly, self.save)

    def intend(self, event: e.Event) -> None:
        """Record a change's intent, which must not be acted on before `flush`. Those of one moment share a flush."""
        self._add(event)
        self._owes_flush = True

    def conclude(self, event: e.Event) -> None:
        """Record a change's outcome. Only that of a fast one may wait, as a fast read's does, to share a commit."""
        self._owes_commit = True
        self.record(event)

    def flush(self) -> None:
        """Before any tool is called, the store must have all that is known of changes."""
        if self._owes_flush or self._owes_commit or self._failure:
            self.save()

    def _add(self, event: e.Event) -> None:
        if self._failure:
            raise self._failure
        state = self.state
        event.run_id, event.seq, event.time = state.start.run_id, state.seq + 1, self._now()
        state.apply(event)
        self.trace.event(event)
        self._unsaved.append(event)

    def save(self, sync: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        if self._failure:
            raise self._failure
        events, self._unsaved, self._timer = self._unsaved, [], None
        sync, self._owes_flush, self._owes_commit = sync or self._owes_flush, False, False
        try:
            state = self.state
            self.setup.store.append(state.id, self.lease, events, state.status, sync=sync, asking=bool(state.pending))
        except BaseException as error:
            self._fail(error)  # The state is now ahead of the store, so nothing more may be done on it.
            raise
        self._commits += 1
        self._saved_at = self._loop.time()
        for event in events:
            self.watcher.event(event)

    # Ending

    def drain(self) -> None:
        """Start no more steps or model calls. Those under way are recorded, and then the run is left to be resumed."""
        self.is_draining = True
        for listener in list(self.listeners):
            listener()

    def hold_if_draining(self) -> None:
        if self.is_draining:
            self.held_back = True
            raise Suspended

    def stop(self) -> None:
        if not self.stopped.done():
            self.stopped.set_result(None)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.stop()

    def _quietly(self, action: Callable[[], None]) -> None:
        """For work with no caller to raise to. The run's owner gets the error instead."""
        try:
            action()
        except Exception as error:
            self._fail(error)

    def release(self) -> bool:
        """Whether it has let go of the run. It does not if a decision or a cancel has come in the meantime."""
        if self._is_owner:
            if self._unsaved or self._failure:
                self.save()
            if heard := self.setup.store.release(self.state.id, self.lease, self.is_queued):
                self._hear(heard)
                return False
            self._is_owner = False
        return True

    def close(self) -> None:
        """Let go of the run, whatever state it is in. Work that has outlived the session can record nothing."""
        self.trace.close()
        self.thread.close()
        self._fail(RunBusy(f"This process has let go of run {self.state.id}."))
        self.lease.drop()
        if self._timer:
            self._timer.cancel()
        with suppress(SurefootError):
            while self._is_owner and self.setup.store.release(self.state.id, self.lease, self.is_queued):
                pass

    # Hearing from outside

    async def listen(self) -> None:
        while True:
            await clock.pause(_POLL_SECONDS)
            self._quietly(partial(self.poll, surely=False))

    def poll(self, surely: bool = True) -> None:
        store = self.setup.store
        if self._failure or self._loop.time() - self._saved_at > store.lease_seconds / 6:
            self.save()  # Which renews the lease.
        changes = store.changes(self.state.id)
        if surely or changes != self._changes_seen:
            self._changes_seen = changes
            if store.has_posted(self.state.id):
                if self._unsaved:  # What is collected goes after them.
                    self.save()
                self._hear(store.collect(self.state.id, self.lease))

    def _hear(self, events: list[e.Event]) -> None:
        for event in events:
            self.state.apply(event)
            self.trace.event(event)
        for event in events:
            self.watcher.event(event)
        if self.state.cancel:
            self.stop()
        elif events:
            for listener in list(self.listeners):
                listener()

    def before_acting(self, listen: bool = True) -> None:
        """A cancel that has been posted must stop the very next change or model call. Reads need not `listen`."""
        if listen and not self._owes_flush:  # Otherwise it has listened in this very moment.
            self.poll()
        if self.stopped.done():
            raise asyncio.CancelledError
        self.hold_if_draining()

    # Calling tools

    def context(self, step: str, key: str = "") -> ToolContext:
        return ToolContext(key, self.state.id, step, self.setup.secrets.get, StepLine(self, step))

    def record_from_thread(self, event: Callable[[], e.Event | None]) -> None:
        """`event` is called on the run's loop, and gives what is still worth recording by then."""

        def record() -> None:
            if not self._failure and (made := event()):
                self.record(made)

        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._quietly, record)

    async def shielded(self, step: str, work: Coroutine[Any, Any, T]) -> T:
        """Let a change run to its end and be recorded, even if the plan no longer wants it."""
        self.changes[step] = task = asyncio.create_task(work)
        task.add_done_callback(partial(self._change_done, step))
        return await asyncio.shield(task)

    async def changes_ended(self, scope: str = "") -> None:
        if tasks := [task for step, task in self.changes.items() if step.startswith(scope)]:
            await asyncio.wait(tasks)

    def _change_done(self, step: str, task: asyncio.Task[Any]) -> None:
        del self.changes[step]
        if not task.cancelled():
            task.exception()  # If nobody waits for it, the journal has what came of it.

    # People

    def request(self, key: str, about: e.RequestKind, message: str, **more: Any) -> RequestRecord:
        """The request with this key, made now if it is new."""
        if key not in self.state.requests:
            number = f"q{self.state.asked + 1}"
            asked = e.Requested(request=number, key=key, about=about, message=message, **more)
            by = self.state.start.yes if yes_covers(asked) else None
            self.record(asked, *([e.Decided(request=number, decision="approve", by=by)] if by else []), commit=True)
        return self.state.requests[key]

    def decision(self, key: str, about: e.RequestKind, message: str, **more: Any) -> e.Decided:
        """Raises Suspended until a person has decided."""
        if decided := self.request(key, about, message, **more).decided:
            return decided
        raise Suspended

    # The budget

    def spent(self, name: str) -> float:
        state = self.state
        if name == "seconds":
            return state.seconds + ((clock.now() - state.active_at).total_seconds() if state.active_at else 0)
        usage = state.usage + state.unrecorded
        return {
            "steps": state.steps_taken,
            "model_calls": usage.model_calls,
            "tokens": usage.input_tokens + usage.output_tokens,
            "cost": usage.cost,
            "replans": state.replans,
        }[name]

    def afford(self, *names: str) -> None:
        """Raises Suspended if one of these, or the run's time, is used up."""
        self.hold_if_draining()
        budget = self.state.budget
        if budget and (used := [name for name in (*names, "seconds") if self.spent(name) >= budget.get(name, inf)]):
            settled = self.state.decisions("budget:")
            message = "The budget is used up: " + ", ".join(f"{name} {_amount(budget[name])}" for name in used) + "."
            if any(request.decided and request.decided.decision == "deny" for request in settled):
                raise Halt(f"{message} A person chose not to raise it.")
            spent = {name: self.spent(name) for name in used}
            self.request(f"budget:{len(settled)}", "budget", message, details={"spent": spent})
            raise Suspended


def yes_covers(asked: e.Requested) -> bool:
    """Plans, and the changes of a run that has no plan to approve. Never what asks for a person by name."""
    return asked.about == "plan" or bool(asked.details.get("routine"))


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number == int(number) else f"{number:,.4g}"
