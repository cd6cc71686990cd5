"""One owner's time with a run: recording what happens, and hearing from outside."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot import events as e
from surefoot.engine.signals import Halt, Suspended
from surefoot.engine.state import RequestRecord, RunState
from surefoot.errors import SurefootError
from surefoot.journal.leases import LEASE_SECONDS, Lease

if TYPE_CHECKING:
    from surefoot.engine.setup import Setup

T = TypeVar("T")
_SHARE_SECONDS = 0.005  # For this long, fast reads share a commit.
_UNSHARED_COMMITS = 50
_POLL_SECONDS = 0.05


class Watcher:
    """Sees a run as it goes. It is called on the run's loop, so it must be quick."""

    def event(self, event: e.Event) -> None:
        """Called once the event is in the store."""

    def draft(self, scope: str, text: str) -> None:
        """Called with the plan so far, while a model is writing it."""


class Session:
    def __init__(self, setup: "Setup", state: RunState, lease: Lease, watcher: Watcher) -> None:
        self.setup = setup
        self.state = state
        self.watcher = watcher
        self.slots = asyncio.Semaphore(setup.max_parallel)
        self.listeners: set[Callable[[], None]] = set()  # Told when a decision arrives.
        self.changes: dict[asyncio.Task[Any], str] = {}  # Under way, by step. Only the session's end interrupts one.
        self.stopped: asyncio.Future[None] = (
            asyncio.get_running_loop().create_future()
        )  # By a cancel, or a failed store.
        self.reserved: dict[object, tuple[float, float]] = {}  # Tokens and cost of the model calls under way.
        self.unreserved = asyncio.Event()
        self._lease = lease
        self._unsaved: list[e.Event] = []
        self._commits = 0
        self._saved_at = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._failure: SurefootError | None = None

    # Recording

    def record(self, *events: e.Event, commit: bool = False, sync: bool = False) -> None:
        """All or none are kept. `commit` makes them survive the death of this process, and `sync` of the machine."""
        if self._failure:
            raise self._failure
        for event in events:
            event.run_id, event.seq, event.time = self.state.id, self.state.seq + 1, datetime.now(UTC)
            self.state.apply(event)
        self._unsaved += events
        if commit or sync or self._commits < _UNSHARED_COMMITS or time.monotonic() - self._saved_at > _SHARE_SECONDS:
            self.save(sync)
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SHARE_SECONDS, self._quietly, self.save)

    def save(self, sync: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        if self._failure:
            raise self._failure
        events, self._unsaved, self._timer = self._unsaved, [], None
        try:
            self.setup.store.append(self.state.id, self._lease, events, self.state.status, sync=sync)
        except SurefootError as error:
            self._failure = error  # The state is now ahead of the store, so nothing more may be done on it.
            self._stop()
            raise
        self._commits += 1
        self._saved_at = time.monotonic()
        for event in events:
            self.watcher.event(event)

    def _quietly(self, action: Callable[[], None]) -> None:
        """For work with no caller to raise to."""
        try:
            action()
        except SurefootError as error:
            self._failure = error
            self._stop()

    def _stop(self) -> None:
        if not self.stopped.done():
            self.stopped.set_result(None)

    def release(self) -> None:
        try:
            if self._unsaved:
                self.save()
            if self._failure:
                raise self._failure
            self._hear(self.setup.store.release(self.state.id, self._lease))
        finally:
            self._lease.drop()

    def abandon(self) -> None:
        """Let go of the run after a failure, if the store will still have it."""
        self._failure = self._failure or SurefootError("This process has let go of the run.")
        self._lease.drop()
        if self._timer:
            self._timer.cancel()
        with suppress(SurefootError):
            self.setup.store.release(self.state.id, self._lease)

    # Hearing from outside

    async def listen(self) -> None:
        while not self._failure:
            await asyncio.sleep(_POLL_SECONDS)
            self._quietly(self.poll)

    def poll(self) -> None:
        if self._unsaved or time.monotonic() - self._saved_at > LEASE_SECONDS / 6:
            self.save()
        self._hear(self.setup.store.collect(self.state.id, self._lease))

    def _hear(self, events: list[e.Event]) -> None:
        for event in events:
            self.state.apply(event)
            self.watcher.event(event)
        if self.state.cancel:
            self._stop()
        elif events:
            for listener in list(self.listeners):
                listener()

    async def before_acting(self) -> None:
        """A cancel that has been posted must stop the very next change or model call."""
        self.poll()
        if self.stopped.done():
            await asyncio.Future()

    async def shielded(self, step: str, work: Coroutine[Any, Any, T]) -> T:
        """Let a change run to its end and be recorded, even if the plan no longer wants it."""
        task = asyncio.create_task(work)
        self.changes[task] = step
        task.add_done_callback(self._change_done)
        return await asyncio.shield(task)

    async def changes_ended(self, scope: str = "") -> None:
        if tasks := [task for task, step in self.changes.items() if step.startswith(scope)]:
            await asyncio.wait(tasks)

    def _change_done(self, task: asyncio.Task[Any]) -> None:
        del self.changes[task]
        if not task.cancelled():
            task.exception()  # If nobody waits for it, the journal has what came of it.

    # People

    def request(self, key: str, about: e.RequestKind, message: str, **more: Any) -> RequestRecord:
        """The request with this key, made now if it is new."""
        if key not in self.state.requests:
            number = f"q{self.state.asked + 1}"
            self.record(e.Requested(request=number, key=key, about=about, message=message, **more), commit=True)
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
            return state.seconds + ((datetime.now(UTC) - state.active_at).total_seconds() if state.active_at else 0)
        usage = state.usage
        return {
            "steps": state.steps_taken,
            "model_calls": usage.model_calls,
            "tokens": usage.input_tokens + usage.output_tokens,
            "cost": usage.cost,
            "replans": state.replans,
        }[name]

    def afford(self, *names: str) -> None:
        """Raises Suspended if one of these, or the run's time, is used up."""
        budget = self.state.budget
        while budget and (used := [each for each in (*names, "seconds") if self.spent(each) >= budget.get(each, 1e99)]):
            settled = self.state.decisions("budget:")
            message = "The budget is used up: " + ", ".join(f"{name} {_amount(budget[name])}" for name in used) + "."
            if any(request.decided and request.decided.decision == "deny" for request in settled):
                raise Halt(f"{message} A person chose not to raise it.")
            spent = {name: self.spent(name) for name in used}
            self.decision(f"budget:{len(settled)}", "budget", message, details={"spent": spent})


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number == int(number) else f"{number:,.4g}"
