"""Notes in the SQLite store. See `Notes` for what each method promises."""

import time
from typing import TYPE_CHECKING, Any

from surefoot.journal.notes import Note
from surefoot.values.codec import decode, encode

if TYPE_CHECKING:
    from surefoot.journal.sqlite import SqliteStore


class SqliteNotes:
    def __init__(self, store: "SqliteStore") -> None:
        self._store = store

    def get(self, kind: str, name: str) -> Note | None:
        return next(iter(self._select("kind = ? AND name = ?", kind, _key(name))), None)

    def put(self, kind: str, name: str, value: Any, *, version: int | None = None) -> bool:
        data = encode(value)
        with self._store._writing(sync=True) as database:
            query = "SELECT version FROM notes WHERE kind = ? AND name = ?"
            (found,) = database.execute(query, (kind, _key(name))).fetchone() or (0,)
            if version not in (None, found):
                return False
            row = (kind, _key(name), found + 1, time.time(), data)
            database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?)", row)
            return True

    def all(self, kind: str, prefix: str = "") -> list[Note]:
        return self._select("kind = ? AND name >= ? AND name < ?", kind, _key(prefix), _key(prefix) + b"\xff")

    def delete(self, kind: str, name: str) -> bool:
        if self._store._is_missing:
            return False
        with self._store._writing(sync=True) as database:
            return bool(database.execute("DELETE FROM notes WHERE kind = ? AND name = ?", (kind, _key(name))).rowcount)

    def _select(self, condition: str, *values: Any) -> list[Note]:
        if self._store._is_missing:
            return []
        with self._store._using() as database:
            rows = database.execute(f"SELECT name, data, version FROM notes WHERE {condition} ORDER BY name", values)
            return [Note(name.decode(errors="surrogatepass"), decode(data), version) for name, data, version in rows]


def _key(name: str) -> bytes:
    """As bytes, any text can be a name."""
    return name.encode(errors="surrogatepass")
