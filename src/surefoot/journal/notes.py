"""Small documents that a store keeps beside its runs, each under a kind and a name."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

from surefoot.journal.scopes import escaped

MEMORY = "memory/"
Entry = tuple[str, str, Any, Collection[str]]  # A kind, a name, a value, and the words by which it is found.


@dataclass(frozen=True)
class Note:
    name: str
    value: Any  # Whatever the codec takes.
    version: int  # 1 when it is first put, and one more each time after.


class Notes(Protocol):
    def get(self, kind: str, name: str) -> Note | None: ...

    def put(
        self,
        kind: str,
        name: str,
        value: Any,
        *,
        version: int | None = None,
        words: Collection[str] = (),
        run: str | None = None,
    ) -> bool:
        """Durably. With `version`, only if the note still has that one, where 0 means that there is none.

        With `run`, the note is deleted when that run is pruned or erased.
        """

    def put_many(self, entries: Iterable[Entry], *, drop: Iterable[tuple[str, str]] = ()) -> int:
        """In one transaction, delete the notes of each kind and prefix in `drop`, then put these. How many are gone."""

    def all(self, kind: str, prefix: str = "", limit: int | None = None) -> list[Note]:
        """In the order of their names."""

    def newest(self, kind: str, limit: int | None = None) -> list[Note]:
        """By when each was first put."""

    def search(self, kind: str, words: Iterable[str], limit: int) -> list[Note]:
        """Those that share the most and the rarest of these words, which are compared exactly. Of equals, the newest.

        To be quick among any number of notes, an old one that shares only common words may be missed.
        """

    def count(self, kind: str) -> int: ...

    def kinds(self, prefix: str) -> list[str]:
        """Those that have a note, in order."""

    def delete(self, kind: str, name: str) -> bool:
        """Whether there was one."""


def memory_prefix(scope: str) -> str:
    """What every kind of note in a scope's memory starts with."""
    return f"{MEMORY}{quote(scope, safe='', errors='surrogatepass')}/"


def skill_kinds(scope: str | None) -> list[str]:
    """The kinds of notes that a scope reads, of which it writes the first. With no scope, skills are shared."""
    return ["skill"] if scope is None else [f"skill/{escaped(scope)}", "skill"]


def skill_notes(notes: Notes, scope: str | None) -> list[Note]:
    """In the order of their names. A scope's own hides a shared one with the same name."""
    found = {note.name: note for kind in reversed(skill_kinds(scope)) for note in notes.all(kind)}
    return [found[name] for name in sorted(found)]
