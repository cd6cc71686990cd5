"""Notes in a table of either kind of database. See `Notes` for what each method promises."""

import hashlib
import heapq
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

from surefoot.errors import StoreError, SurefootError
from surefoot.journal.notes import Entry, Note
from surefoot.journal.tables import Database, TableStore, patient
from surefoot.values.codec import decode, encode

T = TypeVar("T")
_LONGEST_NAME = 2000  # In bytes. Postgres cannot index much more.
_ALL = 2**62
_INSERT = "INSERT INTO notes (updated, data, words, kind, name, version) VALUES"
_ROW = "(?, ?, ?, ?, ?, 1)"
_REPLACE = (
    "ON CONFLICT (kind, name) DO UPDATE "
    "SET updated = excluded.updated, data = excluded.data, words = excluded.words, version = notes.version + 1"
)
_NAMED = "kind = ? AND name >= ? AND name < ?"
_ROWS_A_STATEMENT = 190  # An old SQLite takes 999 values.
_MOST_WORDS = 48  # Of one search.
_RARE_WORDS = 8
_MATCHES = 500  # A word that more notes have is common, and only the newest of them are looked at.


class TableNotes(ABC):
    def __init__(self, store: TableStore) -> None:
        self._store = store

    def get(self, kind: str, name: str) -> Note | None:
        return next(iter(self._select("kind = ? AND name = ?", kind, _key(name))), None)

    @patient
    def put(self, kind: str, name: str, value: Any, *, version: int | None = None, words: Collection[str] = ()) -> bool:
        row = _row(kind, name, value, words)
        with self._store._writing(sync=True) as database:
            if version is None:
                done = database.execute(f"{_INSERT} {_ROW} {_REPLACE}", row)
            elif version == 0:
                done = database.execute(f"{_INSERT} {_ROW} ON CONFLICT (kind, name) DO NOTHING", row)
            else:
                change = "updated = ?, data = ?, words = ?, version = version + 1"
                query = f"UPDATE notes SET {change} WHERE kind = ? AND name = ? AND version = ?"
                done = database.execute(query, (*row, version))
            return bool(done.rowcount)

    def put_many(self, entries: Iterable[Entry], *, drop: Iterable[tuple[str, str]] = ()) -> int:
        rows = {entry[:2]: _row(*entry) for entry in entries}  # One statement cannot put a note twice.
        return self._replace(list(drop), list(rows.values())) if rows or not self._store._is_missing else 0

    @patient
    def _replace(self, drop: Sequence[tuple[str, str]], rows: Sequence[Sequence[Any]]) -> int:
        with self._store._writing(sync=True) as database:
            self._before_deleting(database)
            deleting = f"DELETE FROM notes WHERE {_NAMED}"
            deleted = sum(database.execute(deleting, (kind, *_range(prefix))).rowcount for kind, prefix in drop)
            for start in range(0, len(rows), _ROWS_A_STATEMENT):
                batch = rows[start : start + _ROWS_A_STATEMENT]
                database.execute(f"{_INSERT} {', '.join([_ROW] * len(batch))} {_REPLACE}", list(chain(*batch)))
        return int(deleted)

    def all(self, kind: str, prefix: str = "", limit: int | None = None) -> list[Note]:
        return self._select(f"{_NAMED} ORDER BY name LIMIT ?", kind, *_range(prefix), _ALL if limit is None else limit)

    def newest(self, kind: str, limit: int | None = None) -> list[Note]:
        numbers = "SELECT number FROM notes WHERE kind = ? ORDER BY number DESC LIMIT ?"  # The index has all it needs.
        return self._select(f"number IN ({numbers}) ORDER BY number DESC", kind, _ALL if limit is None else limit)

    def search(self, kind: str, words: Iterable[str], limit: int) -> list[Note]:
        scores = self._scores([_token(kind, word) for word in dict.fromkeys(words)][:_MOST_WORDS])
        if not (best := heapq.nlargest(limit, scores, key=lambda number: (scores[number], number))):
            return []
        query = f"SELECT number, kind, name, data, version FROM notes WHERE number IN ({', '.join(map(str, best))})"
        found = {number: row for number, its_kind, *row in self._rows(query) if its_kind == kind}
        return [_note(*found[number]) for number in best if number in found]

    @patient
    def _scores(self, tokens: Sequence[str]) -> dict[int, float]:
        if self._store._is_missing or not tokens:
            return {}
        with self._store._using() as database:
            holders = {token: set(found) for token in tokens if (found := self._holding(database, [token]))}
            last = database.execute("SELECT max(number) FROM notes").fetchone()[0] or 1
            # How far back the newest notes with a common word reach tells how many there are.
            uses = {
                token: len(found) * (1 if len(found) < _MATCHES else last / max(last - min(found) + 1, 1))
                for token, found in holders.items()
            }
            by_rarity = sorted(holders, key=uses.__getitem__)
            rare = [token for token in by_rarity if len(holders[token]) < _MATCHES]
            together: list[str] = []
            # Older notes get credit for a common word if they have a rare one too, or the other common ones.
            for token in by_rarity[len(rare) :]:
                holders[token].update(self._holding(database, [token], rare[:_RARE_WORDS]) if rare else ())
                if found := self._holding(database, [*together, token]):
                    together.append(token)
                    for each in together:
                        holders[each].update(found)
        scores: dict[int, float] = defaultdict(float)
        for token in by_rarity:
            weight = math.log1p(last / uses[token])
            for number in holders[token]:
                scores[number] += weight
        return scores

    def count(self, kind: str) -> int:
        return sum(row[0] for row in self._rows("SELECT count(*) FROM notes WHERE kind = ?", kind))

    def kinds(self, prefix: str) -> list[str]:
        found: list[str] = []
        query = "SELECT kind FROM notes WHERE kind {} ? ORDER BY kind LIMIT 1"  # It leaps from one to the next.
        rows = self._rows(query.format(">="), prefix)
        while rows and rows[0][0].startswith(prefix):
            found.append(rows[0][0])
            rows = self._rows(query.format(">"), found[-1])
        return found

    @patient
    def delete(self, kind: str, name: str) -> bool:
        if self._store._is_missing:
            return False
        with self._store._writing(sync=True) as database:
            self._before_deleting(database)
            return bool(database.execute("DELETE FROM notes WHERE kind = ? AND name = ?", (kind, _key(name))).rowcount)

    def _select(self, rest: str, *values: Any) -> list[Note]:
        return [_note(*row) for row in self._rows(f"SELECT name, data, version FROM notes WHERE {rest}", *values)]

    @patient
    def _rows(self, query: str, *values: Any) -> list[Any]:
        if self._store._is_missing:
            return []
        with self._store._using() as database:
            return list(database.execute(query, values))

    def _patiently(self, work: Callable[[], T]) -> T:
        return self._store._patiently(work)

    def _before_deleting(self, database: Database) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _holding(self, database: Database, every: Sequence[str], some: Sequence[str] = ()) -> list[int]:
        """The numbers of the newest notes that have every one of the first tokens, and some of the second if any."""


class SqliteNotes(TableNotes):
    def _holding(self, database: Database, every: Sequence[str], some: Sequence[str] = ()) -> list[int]:
        match = " AND ".join([*every, f"({' OR '.join(some)})"] if some else every)
        query = f"SELECT rowid FROM note_words WHERE note_words MATCH ? ORDER BY rowid DESC LIMIT {_MATCHES}"
        return [row[0] for row in database.execute(query, (match,))]

    def _before_deleting(self, database: Database) -> None:
        database.execute("PRAGMA secure_delete = ON")


class PostgresNotes(TableNotes):
    def _holding(self, database: Database, every: Sequence[str], some: Sequence[str] = ()) -> list[int]:
        tests = {"@>": list(every), "&&": list(some)} if some else {"@>": list(every)}
        where = " AND ".join(f"string_to_array(words, ' ') {operator} ?::text[]" for operator in tests)
        # With "+ 0" it cannot choose to walk back through every note in search of a rare word.
        newest = f"SELECT number FROM notes WHERE {where} ORDER BY number + 0 DESC LIMIT {_MATCHES}"
        return list(database.execute(f"SELECT array({newest})", list(tests.values())).fetchone()[0])


def _row(kind: str, name: str, value: Any, words: Collection[str]) -> tuple[Any, ...]:
    if len(key := _key(name)) > _LONGEST_NAME:
        raise SurefootError(f"The name {name!r:.80} is too long: the limit is {_LONGEST_NAME:,} bytes.")
    return time.time(), encode(value), " ".join(_token(kind, word) for word in dict.fromkeys(words)) or None, kind, key


def _note(name: bytes, data: str, version: int) -> Note:
    try:
        return Note(name.decode(errors="surrogatepass"), decode(data), version)
    except (ValueError, TypeError) as error:
        raise StoreError(f"A note in the store is damaged ({error!s:.200}). Restore it from a backup.") from error


def _token(kind: str, word: str) -> str:
    """Both databases read it as one plain word, and a search never has to pass over the notes of other kinds."""
    return hashlib.blake2b(_key(f"{kind}\0{word}"), digest_size=6).hexdigest()


def _key(name: str) -> bytes:
    """As bytes, any text can be a name."""
    return name.encode(errors="surrogatepass")


def _range(prefix: str) -> tuple[bytes, bytes]:
    return _key(prefix), _key(prefix) + b"\xff"
