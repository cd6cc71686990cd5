"""Notes in a table of either kind of database. See `Notes` for what each method promises."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from surefoot.errors import SurefootError
from surefoot.journal.notes import Note
from surefoot.journal.tables import TableStore, patient
from surefoot.values.codec import decode, encode

T = TypeVar("T")
_LONGEST_NAME = 2000  # In bytes. Postgres cannot index much more.
_INSERT = "INSERT INTO notes (updated, data, kind, name, version) VALUES (?, ?, ?, ?, 1) ON CONFLICT (kind, name) DO"
_UPDATE = "SET updated = ?, data = ?, version = notes.version + 1"


class TableNotes:
    def __init__(self, store: TableStore) -> None:
        self._store = store

    def get(self, kind: str, name: str) -> Note | None:
        return next(iter(self._select("kind = ? AND name = ?", kind, _key(name))), None)

    @patient
    def put(self, kind: str, name: str, value: Any, *, version: int | None = None) -> bool:
        if len(key := _key(name)) > _LONGEST_NAME:
            raise SurefootError(f"The name {name!r:.80} is too long: the limit is {_LONGEST_NAME:,} bytes.")
        row = (time.time(), encode(value), kind, key)
        with self._store._writing(sync=True) as database:
            if version is None:
                done = database.execute(f"{_INSERT} UPDATE {_UPDATE}", row + row[:2])
            elif version == 0:
                done = database.execute(f"{_INSERT} NOTHING", row)
            else:
                query = f"UPDATE notes {_UPDATE} WHERE kind = ? AND name = ? AND version = ?"
                done = database.execute(query, (*row, version))
            return bool(done.rowcount)

    def all(self, kind: str, prefix: str = "") -> list[Note]:
        return self._select("kind = ? AND name >= ? AND name < ?", kind, _key(prefix), _key(prefix) + b"\xff")

    @patient
    def delete(self, kind: str, name: str) -> bool:
        if self._store._is_missing:
            return False
        with self._store._writing(sync=True) as database:
            return bool(database.execute("DELETE FROM notes WHERE kind = ? AND name = ?", (kind, _key(name))).rowcount)

    @patient
    def _select(self, condition: str, *values: Any) -> list[Note]:
        if self._store._is_missing:
            return []
        with self._store._using() as database:
            rows = database.execute(f"SELECT name, data, version FROM notes WHERE {condition} ORDER BY name", values)
            return [Note(name.decode(errors="surrogatepass"), decode(data), version) for name, data, version in rows]

    def _patiently(self, work: Callable[[], T]) -> T:
        return self._store._patiently(work)


def _key(name: str) -> bytes:
    """As bytes, any text can be a name."""
    return name.encode(errors="surrogatepass")
