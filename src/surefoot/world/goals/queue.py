"""A queue of goals as the store keeps it, and the lease that lets one process at a time pursue it."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar, get_args

from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.leases import Lease, living
from surefoot.journal.notes import Notes
from surefoot.journal.store import Store

P = ParamSpec("P")
T = TypeVar("T")
Priority = Literal["normal", "high", "preemptive"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
_KIND = "goal_seat"


def priority_of(given: object) -> Priority:
    for priority in PRIORITIES:
        if isinstance(given, str) and given.lower().replace("-", "") == priority:
            return priority
    raise SurefootError(f'priority is "normal", "high" or "preemptive", not {given!r:.80}.')


@dataclass(frozen=True)
class Entry:
    """One goal's record in the queue."""

    priority: Priority
    words: str | None = None
    facts: list[str] | None = None
    plan: str | None = None
    key: str | None = None
    rule: str | None = None  # The condition that brought it about.
    token: str = field(default_factory=lambda: f"goal:{uuid.uuid4().hex}")  # Its run's key, so it has one at most.
    run: str | None = None
    begun: bool = False  # A run that is only planning ahead has not.
    ended: str | None = None
    scope: str | None = None
    binding: Sequence[Any] = ()  # The objects that its rule fired on, as `State.to_json` writes them.
    id: int = 0
    version: int = 0

    @property
    def text(self) -> str:
        return self.words or self.plan or ", ".join(self.facts or ())

    @property
    def written(self) -> str | None:
        """The plan that its run starts with."""
        if self.facts is None:
            return self.plan
        title = " ".join(self.text.split())
        return (
            f"# Achieve {title if title.isprintable() else ascii(title)}\nanswer(achieve({repr(self.facts)[1:-1]}))\n"
        )

    @property
    def cause(self) -> str | None:
        """What identifies a firing: it is the same each time that one rule fires on the same objects."""
        return self.rule and f"{self.rule}\n{self.text}"

    @property
    def rank(self) -> int:
        return PRIORITIES.index(self.priority)


class Queue:
    """The goals, as notes numbered from 1 with no gaps, so that finding a new one takes one read.

    Any number of processes may use it at once.
    """

    def __init__(self, notes: Notes, name: str) -> None:
        self._notes = notes
        self._name = name
        self._known = 0  # There are at least so many.

    def append(self, entry: Entry) -> Entry:
        """Add a goal. If an earlier one had its key, that one is given instead."""
        while entry.key is None or not (claim := self._notes.get("goal_key", f"{self._name}/{entry.key}")):
            number = self._last() + 1
            self._put(replace(entry, id=number))
            if (stored := self._read(number)) and stored.token == entry.token and self._counts(stored):
                return stored
        first = self._read(claim.value)
        assert first
        return first

    def get(self, number: int) -> Entry | None:
        entry = self._read(number)
        return entry if entry and self._counts(entry) else None

    def after(self, number: int) -> Iterator[Entry]:
        while entry := self._read(number := number + 1):
            if self._counts(entry):
                yield entry

    def update(self, entry: Entry) -> Entry | None:
        """Store a changed entry. Gives None if someone else has changed it since it was read."""
        return replace(entry, version=entry.version + 1) if self._put(entry) else None

    def _counts(self, entry: Entry) -> bool:
        """Whether an entry is the first to claim its key. A reader claims it for a writer that has died."""
        if entry.key is None or entry.version > 1:
            return True
        name = f"{self._name}/{entry.key}"
        while not (claim := self._notes.get("goal_key", name)):
            self._notes.put("goal_key", name, entry.id, version=0)
        return bool(claim.value == entry.id)

    def _last(self) -> int:
        known, stride = self._known, 1
        while stride:
            known, stride = (known + stride, stride * 2) if self._read(known + stride) else (known, stride // 2)
        self._known = known
        return known

    def _read(self, number: int) -> Entry | None:
        note = self._notes.get("goal", f"{self._name}/{number}")
        return Entry(**note.value, id=number, version=note.version) if note else None

    def _put(self, entry: Entry) -> bool:
        value = {name: each for name, each in asdict(entry).items() if name not in ("id", "version")}
        return self._notes.put("goal", f"{self._name}/{entry.id}", value, version=entry.version)


def erase_goals(notes: Notes, scope: str) -> bool:
    """Blank a scope's goals in every queue, and give whether it had any. They keep their numbers."""
    found = False
    for note in notes.all("goal"):
        if note.value.get("scope") != scope:
            continue
        found, (name, _, number) = True, note.name.rpartition("/")
        queue = Queue(notes, name)
        while (entry := queue._read(int(number))) and entry.scope == scope:
            if queue.update(Entry(entry.priority, ended="erased", id=entry.id, version=entry.version)) and entry.key:
                notes.delete("goal_key", f"{name}/{entry.key}")
    return found


def goal_of_run(notes: Notes, run_id: str) -> str | None:
    """The queue and number, as in "default/3", of the goal whose run this is."""
    return next((note.name for note in notes.all("goal") if note.value.get("run") == run_id), None)


def lease_record(store: Store, name: str) -> dict[str, Any]:
    note = store.notes.get(_KIND, name)
    return note.value if note else {}


class QueueLease:
    """The right to pursue a queue, with what its holder must leave for the next.

    It is one note. Each write names the version that it expects, so a process that has lost the lease finds out.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.kept: dict[str, Any] = {}
        self._store = store
        self._name = name
        self._version = 0
        self._lease = Lease.new()

    def take(self) -> None:
        """Become its holder. Raises RunBusy if a live process is."""
        if note := self._store.notes.get(_KIND, self._name):
            self.kept, self._version = note.value, note.version
        if (other := living(self.kept.get("owner"))) and self.kept["expires"] > time.time():
            raise RunBusy(
                f"The goals {self._name!r} are being pursued by {other.holder}. Add to them, or stop it first."
            )
        self.keep(owner=str(self._lease))

    def keep(self, **values: Any) -> None:
        """Store these values durably. It writes only if one of them has changed, or the lease needs renewing."""
        now, seconds = time.time(), self._store.lease_seconds
        if self.kept | values == self.kept and self.kept["expires"] - now > seconds * 2 / 3:
            return
        kept = self.kept | values | {"expires": now + seconds}
        if not self._store.notes.put(_KIND, self._name, kept, version=self._version):
            raise RunBusy(f"Another process has taken over the goals {self._name!r}.")
        self.kept, self._version = kept, self._version + 1

    def leave(self) -> None:
        with suppress(SurefootError):
            if self.kept.get("owner") == str(self._lease):
                self.keep(owner=None)
        self._lease.drop()


class StoreThread:
    """Makes a scheduler's store calls off the event loop.

    There is one thread, so a call whose caller was cancelled cannot overtake a later one.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "surefoot-goals")

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._pool, partial(function, *args, **kwargs))

    async def close(self, last: Callable[[], None]) -> None:
        """End the thread after this call, which is made even if the wait for it is cancelled."""
        made = self.call(last)
        self._pool.shutdown(wait=False)
        await asyncio.shield(made)
