"""What the engine needs from any place that keeps journals, and how such a place is named."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from types import EllipsisType
from typing import Protocol, TypeVar

from surefoot.errors import SurefootError
from surefoot.events import Event, Status
from surefoot.journal.leases import Lease
from surefoot.journal.notes import Notes

T = TypeVar("T")
Filter = str | EllipsisType | None  # `...` takes any, and None only those that have none.


class NoSuchRun(SurefootError):
    """The store has no run with that id."""


class KeyTaken(SurefootError):
    """Another run was started with the same idempotency key."""


class TurnTaken(SurefootError):
    """Another run is that turn of the conversation."""


@dataclass(frozen=True)
class Summary:
    id: str
    goal: str
    status: Status
    started: datetime
    updated: datetime
    title: str
    number: int  # Runs are numbered in the order in which they were started.
    seq: int  # Of its last event.
    owned: bool  # By a process that is alive, as far as can be told, and whose lease has not expired.
    queued: bool = False  # It is running, and has been left for a cluster's workers to take.
    asking: bool = False  # A request was open when its owner last appended.
    wakes_at: datetime | None = None  # The end of the long sleep in which it waits.
    scope: str | None = None
    conversation: str | None = None
    turn: int = 0

    @property
    def interrupted(self) -> bool:
        return self.status == "running" and not (self.owned or self.queued)

    @property
    def asleep(self) -> bool:
        """Whether it waits for a time, and for no person."""
        return self.wakes_at is not None and not self.asking


@dataclass(frozen=True)
class ConversationSummary:
    id: str
    turns: int
    goal: str  # Of its first turn.
    status: Status  # This and the rest are of its last turn.
    updated: datetime
    number: int


class Store(Protocol):
    """Methods raise StoreError if the store fails, and NoSuchRun for a run that it does not have."""

    name: str  # For messages. It holds no password.
    lease_seconds: float  # How long an owner may be silent before another can take its run.

    @property
    def notes(self) -> Notes: ...

    def create(self, run_id: str, goal: str, lease: Lease, events: Sequence[Event], key: str | None = None) -> None:
        """Add a run with its first events, owned by `lease`. With `key`, durably, or it raises KeyTaken.

        Its scope, conversation and turn are those of the first event. Raises TurnTaken if another run has all three.
        """

    def keyed(self, key: str) -> str | None:
        """The id of the run that was created with this key."""

    def acquire(self, run_id: str, lease: Lease) -> Lease | None:
        """Become its owner, and collect. Raises RunBusy if it has a live one.

        Gives the lease that it takes the run from, if that has only expired: its holder may yet wake up.
        """

    def append(
        self,
        run_id: str,
        lease: Lease,
        events: Sequence[Event],
        status: Status,
        *,
        sync: bool,
        asking: bool = False,
        wakes_at: datetime | None = None,
        collected: int = 0,
    ) -> None:
        """Raises RunBusy unless `lease` owns the run and the first event's `seq` is next. It renews the lease.

        With `sync`, these events and all before them survive a loss of power. `asking` is whether a request is open,
        and `wakes_at` is when its sleep ends.
        `collected` of the events are the oldest posted ones, which leave the inbox in the same transaction.
        """

    def post(self, run_id: str, key: str, event: Event, status: Status) -> bool:
        """Add an event from outside, durably: at once, or if the run has an owner, when an owner next collects.

        False if the poster must look again: an event with this key is still to be collected, or one that it had not
        seen (at `event.seq` or later) may make this one pointless.
        """

    def has_posted(self, run_id: str) -> bool:
        """Whether there is anything to collect. It is cheap enough to ask before every change."""

    def release(self, run_id: str, lease: Lease, queued: bool = False, force: bool = False) -> list[Event]:
        """Give up ownership. Unless `force`, posted events prevent that, and are given so that none goes unheeded.

        `queued` is whether a cluster will go on with the run.
        """

    def soon(
        self, work: Callable[[], T], *, sync: bool = False, writes: bool = False, is_long: bool = False
    ) -> asyncio.Future[T]:
        """Have some calls of the other methods made without blocking the running event loop.

        Work that `writes` may share a transaction with other work, which is flushed if any of it says `sync`.
        """

    def load(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        """Its events, from the one that follows `after`."""

    def changes(self, run_id: str) -> int:
        """A number that moves soon after anything is added to the run. It costs nothing, so pollers ask it first."""

    def posted(self, run_id: str) -> list[Event]:
        """Events that the owner has yet to collect."""

    def runs(
        self,
        limit: int | None = None,
        *,
        before: int | None = None,
        statuses: Collection[Status] = (),
        words: str = "",
        asking: bool = False,
        scope: Filter = ...,
        conversation: Filter = ...,
        updated_after: datetime | None = None,
    ) -> list[Summary]:
        """Newest first, from below the number `before`.

        Each of the `words` must be in the goal or the title, or be the start of the id.
        Case and accents do not count.
        With `asking`, only the runs that had an open request when their owner last appended.
        With `updated_after`, only those that have had an event since then.
        """

    def conversations(
        self, scope: str | None, limit: int | None = None, before: int | None = None
    ) -> list[ConversationSummary]:
        """A scope's, by when their last turns began, latest first, from below the number `before`."""

    def due(self, now: datetime) -> list[Summary]:
        """The runs whose sleep has ended by then, earliest first. A cluster's are left to its own timers."""

    def summary(self, run_id: str) -> Summary: ...

    def find(self, start: str) -> str:
        """The id of the one run whose id starts so."""

    def prune(self, before: datetime) -> list[str]:
        """Delete the runs that ended before this time, and give their ids. A turn stays while a later one does."""

    def erase(self, scope: str) -> list[str]:
        """Delete a scope's runs and notes, wipe what is left of them from the store's files, and give the runs' ids.

        Raises RunBusy, and deletes nothing, if one has a live owner. Raises StoreError if they are deleted but cannot
        yet be wiped: erasing again finishes that. It rewrites the store, so it must not be given to `soon`.
        """

    def close(self) -> None: ...


def is_postgres(location: object) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def without_password(location: str) -> str:
    """For messages. A path is left as it is."""
    if "://" not in location:
        return location
    hidden = re.sub(r"(?is)([?&]\w*password=)[^&]*", r"\1***", location)
    return re.sub(r"(?s)(://[^:/@]*):.*@", r"\1:***@", hidden, count=1)
