"""The goals as the store keeps them: notes numbered from 1 with no gaps, so that finding a new one takes one read."""

import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, get_args

from surefoot.errors import SurefootError
from surefoot.journal.notes import Notes

Priority = Literal["normal", "high", "preemptive"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)


def priority_of(given: object) -> Priority:
    for priority in PRIORITIES:
        if isinstance(given, str) and given.lower().replace("-", "") == priority:
            return priority
    raise SurefootError(f'priority is "normal", "high" or "preemptive", not {given!r:.80}.')


@dataclass(frozen=True)
class Entry:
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
        """The same for each firing of one rule on the same objects."""
        return self.rule and f"{self.rule}\n{self.text}"

    @property
    def rank(self) -> int:
        return PRIORITIES.index(self.priority)


class Queue:
    """Any number of processes may use it at once."""

    def __init__(self, notes: Notes, name: str) -> None:
        self._notes = notes
        self._name = name
        self._known = 0  # There are at least so many.

    def append(self, entry: Entry) -> Entry:
        """Gives the first that had its key, if there is one."""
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
        """None if someone else has changed it since it was read."""
        return replace(entry, version=entry.version + 1) if self._put(entry) else None

    def _counts(self, entry: Entry) -> bool:
        """Of those with one key, only the first to claim it does. A reader claims it for a writer that has died."""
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
