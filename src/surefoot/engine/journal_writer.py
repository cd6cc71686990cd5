"""Writing one run's journal under its lease, without ever blocking the event loop.

An event is applied to the run's state at once, and stored a moment later. That is safe because nothing outside the
process is touched before `flush` has returned: this is the write-ahead rule. Events that are recorded together, or
while a commit is under way, share the next commit. The same trip to the store brings back what others have posted.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from surefoot import events as e
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.leases import Lease
from surefoot.journal.store import Store
from surefoot.util import clock

T = TypeVar("T")
_SHARE_SECONDS = 0.005  # For this long, events that nothing waits for are kept back to share a commit.
_GATHER_SECONDS = 0.001  # And any event for this long, so that a step's end shares one with the next one's start.
_UNSHARED_COMMITS = 30  # A short run stores each read's result before it goes on.
_LARGE = 500_000  # Bytes of a result.
_QUICKEST_POLL, _SLOWEST_POLL = 0.05, 0.25


class JournalWriter:
    """It makes one trip to the store at a time, so its events arrive in order."""

    def __init__(
        self,
        store: Store,
        state: RunState,
        on_applied: Callable[[e.Event], None],
        on_stored: Callable[[e.Event], None],
        on_news: Callable[[], None],  # A decision or a cancel has come, or the store has failed.
    ) -> None:
        self.lease = Lease.new()
        self.failure: BaseException | None = None  # Why nothing more can be recorded.
        self.is_queued = False  # A cluster knows of the run, and goes on with it whenever it has no owner.
        self._store, self._state = store, state
        self._on_applied, self._on_stored, self._on_news = on_applied, on_stored, on_news
        self._loop = asyncio.get_running_loop()
        self._now = clock.of(self._loop)
        self._unsaved: list[e.Event] = []
        self._heard = 0  # How many of those were posted, and are to leave the inbox with them.
        self._must_sync = False
        self._needed = self._saved = 0  # The last event that `flush` must wait for, and the last that is stored.
        self._saved_at = self._loop.time()
        self._commits = 0
        self._timer: asyncio.TimerHandle | None = None
        self._trip: asyncio.Future[Any] | None = None
        self._waiters: list[asyncio.Future[None]] = []
        self.is_owner = True
        self._in_store = threading.Lock()  # Held during a trip, so that the last one need not wait for the loop.
        self._closing: asyncio.Future[None] | None = None

    # Recording

    def record(self, *events: e.Event, commit: bool = False, sync: bool = False) -> None:
        """Add events, of which all or none are kept.

        With `commit` they must survive the death of this process before the run next acts, and with `sync` that of the
        machine.
        """
        if self.failure:
            raise self.failure
        now = self._now()
        for event in events:
            event.time = now
            self._add(event)
        if commit or sync:
            self._needed, self._must_sync = self._state.seq, self._must_sync or sync
        if commit or sync or self._timer is None:
            self._schedule()

    def _add(self, event: e.Event) -> None:
        state = self._state
        event.run_id, event.seq = state.start.run_id, state.seq + 1
        state.apply(event)
        self._on_applied(event)
        self._unsaved.append(event)

    def _schedule(self) -> None:
        """Set the timer for what is unsaved. A flush does not wait for it."""
        if self._trip:
            return
        soonest = self._loop.time() + _GATHER_SECONDS
        when = soonest if self._needed > self._saved else max(soonest, self._saved_at + _SHARE_SECONDS)
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self._save)

    @property
    def is_rushed(self) -> bool:
        """Whether events come so fast that a read's result should share a commit, at the risk of being read again."""
        return self._commits >= _UNSHARED_COMMITS and self._loop.time() - self._saved_at < _SHARE_SECONDS

    @property
    def owes(self) -> bool:
        """Whether `flush` has anything to wait for."""
        return self._needed > self._saved or self.failure is not None

    async def flush(self) -> None:
        """Wait until all that was recorded with `commit` or `sync` is stored, and whatever was posted by then heard."""
        needed = self._needed
        while needed > self._saved and not self.failure:
            self._save()
            if self._trip:
                await self._next_return()
        if self.failure:
            raise self.failure

    async def poll(self) -> None:
        """For as long as the run is owned: hear what is posted, and renew the lease."""
        seen = None
        while True:
            saved_at = self._saved_at
            await clock.pause(min(_QUICKEST_POLL + (self._loop.time() - saved_at) / 4, _SLOWEST_POLL))
            is_stale = self._loop.time() - self._saved_at > self._store.lease_seconds / 6
            is_quiet = not self._trip and saved_at == self._saved_at  # Each commit looks for itself.
            if is_quiet and (seen != (seen := self._store.changes(self._state.id)) or is_stale):
                self._save(renews=is_stale)

    # Trips to the store

    def _save(self, renews: bool = False, then: Callable[[], list[e.Event]] | None = None) -> None:
        """Store what is unsaved. `then` gives the posts, and by default only looks for them."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._trip or self.failure or not self.is_owner:
            return
        store, state, lease = self._store, self._state, self.lease
        events, heard, sync = self._unsaved, self._heard, self._must_sync
        self._unsaved, self._heard, self._must_sync = [], 0, False
        run_id, status, asking, writes = state.id, state.status, bool(state.pending), bool(events or renews)
        wakes_at = state.wakes_at

        def work() -> list[e.Event]:
            if writes:
                store.append(
                    run_id, lease, events, status, sync=sync, asking=asking, wakes_at=wakes_at, collected=heard
                )
            return then() if then else store.posted(run_id) if store.has_posted(run_id) else []

        is_long = any(type(each) is e.StepFinished and state.whole(each.step).size > _LARGE for each in events)
        trip = self._send(work, sync, writes or then is not None, is_long)
        self._travel(trip, partial(self._stored, events, writes, then is not None))

    def _send(self, work: Callable[[], T], sync: bool, writes: bool, is_long: bool = False) -> asyncio.Future[T]:
        def in_turn() -> T:
            with self._in_store:
                return work()

        return self._store.soon(in_turn, sync=sync, writes=writes, is_long=is_long)

    def _stored(self, events: Sequence[e.Event], wrote: bool, releases: bool, posted: list[e.Event]) -> None:
        if wrote:
            self._commits += 1
            self._saved_at = self._loop.time()
        if releases and not posted:
            self.is_owner = False
        for event in events:
            self._saved = event.seq
            self._on_stored(event)
        if posted and not self.failure:
            for event in posted:
                self._add(event)
            self._heard, self._needed = len(posted), self._state.seq
            self._on_news()

    def _travel(self, trip: asyncio.Future[T], on_return: Callable[[T], None]) -> None:
        def returned(_: object = None) -> None:
            self._trip = None
            try:
                on_return(trip.result())
            except BaseException as error:
                self.fail(error)  # The state is now ahead of the store, so nothing more may be done on it.
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
            if self._unsaved and not self.failure:
                self._schedule()

        self._trip = trip
        if trip.done():
            returned()
        else:
            trip.add_done_callback(returned)

    def _next_return(self) -> asyncio.Future[None]:
        """A future of its own, so that a waiter who is cancelled does not cancel the trip."""
        self._waiters.append(waiter := self._loop.create_future())
        return waiter

    # The lease

    async def claim(self, work: Callable[[], T], sync: bool = False) -> T:
        """Make the first trip, which creates or acquires the run under `lease`."""
        trip = self._send(work, sync, writes=True)
        self._travel(trip, lambda _: None)
        if self._trip:
            await self._next_return()
        return trip.result()

    async def release(self, unless: Callable[[], object] = bool) -> bool:
        """Store all, and let go of the run. False if a post has come in the meantime, or if `unless` then holds."""
        while self._trip:
            await self._next_return()
        if unless():
            return False
        self._save(then=partial(self._store.release, self._state.id, self.lease, self.is_queued))
        if self._trip:
            await self._next_return()
        if self.failure and self.is_owner:
            raise self.failure
        return not self.is_owner

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self._on_news()

    def close(self) -> None:
        """Store what can be, and let go of the run, even if the loop ends now. Work that goes on can record nothing."""
        store, state, lease = self._store, self._state, self.lease
        events, heard = ([], 0) if self.failure else (self._unsaved, self._heard)
        status, asking, wakes_at, sync = state.status, bool(state.pending), state.wakes_at, self._must_sync
        self.fail(RunBusy(f"This process has let go of run {state.id}."))

        def abandon() -> None:
            with suppress(SurefootError):
                if events:
                    store.append(
                        state.id, lease, events, status, sync=sync, asking=asking, wakes_at=wakes_at, collected=heard
                    )
            with suppress(SurefootError):
                store.release(state.id, lease, self.is_queued, force=True)
            lease.drop()

        if self.is_owner:
            self.is_owner = False
            self._closing = self._send(abandon, sync, writes=True)
            self._closing.add_done_callback(lambda done: lease.drop() if done.exception() else None)
        elif self._closing is None:
            lease.drop()

    def detach(self) -> None:
        """Drop the callbacks, whose cycle would leave all of the run to the collector."""
        self._on_applied = self._on_stored = lambda _: None
        self._on_news = lambda: None

    async def closed(self, timeout: float | None = None) -> None:
        if self._closing and not self._closing.done():
            await asyncio.wait([self._closing], timeout=timeout)
