"""Notes in a table of either kind of database. See `Notes` for what each method promises."""

import hashlib
import heapq
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from surefoot.errors import StoreError, SurefootError
from surefoot.journal.notes import Entry, Note
from surefoot.journal.tables import NO_LIMIT, Database, TableStore, patient
from surefoot.values.codec import decode, encode

T = TypeVar("T")
_LONGEST_NAME = 2000  # In bytes. Postgres cannot index much more.
_INSERT = "INSERT INTO notes (updated, data, words, run, kind, name, version) VALUES"
_ROW = "(?, ?, ?, ?, ?, ?, 1)"
_REPLACE = (
    "ON CONFLICT (kind, name) DO UPDATE SET updated = excluded.updated, data = excluded.data, "
    "words = excluded.words, run = excluded.run, version = notes.version + 1"
)
_NAMED = "kind = ? AND name >= ? AND name < ?"
_ROWS_A_STATEMENT = 160  # An old SQLite takes 999 values.
_MOST_WORDS = 48  # Of one search.
_MATCHES = 500  # A word that more notes have is common, and only the newest of them are looked at.


class TableNotes(ABC):
    def __init__(self, store: TableStore) -> None:
        self._store = store

    def get(self, kind: str, name: str) -> Note | None:
        return next(iter(self._select("kind = ? AND name = ?", kind, _key(name))), None)

    @patient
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
        row = _row(kind, name, value, words, run)
        with self._store._writing(sync=True) as database:
            if version is None:
                done = database.execute(f"{_INSERT} {_ROW} {_REPLACE}", row)
            elif version == 0:
                done = database.execute(f"{_INSERT} {_ROW} ON CONFLICT (kind, name) DO NOTHING", row)
            else:
                change = "updated = ?, data = ?, words = ?, run = ?, version = version + 1"
                query = f"UPDATE notes SET {change} WHERE kind = ? AND name = ? AND version = ?"
                done = database.execute(query, (*row, version))
            return bool(done.rowcount)

    def put_many(self, entries: Iterable[Entry], *, drop: Iterable[tuple[str, str]] = ()) -> int:
        rows = {entry[:2]: _row(*entry) for entry in entries}  # One statement cannot put a note twice.
        return self._replace(list(drop), list(rows.values())) if rows or not self._store._is_missing else 0

    @patient
    def _replace(self, drop: Sequence[tuple[str, str]], rows: Sequence[Sequence[Any]]) -> int:
        with self._store._writing(sync=True) as database:
            deleting = f"DELETE FROM notes WHERE {_NAMED}"
            deleted = sum(database.execute(deleting, (kind, *_range(prefix))).rowcount for kind, prefix in drop)
            for start in range(0, len(rows), _ROWS_A_STATEMENT):
                batch = rows[start : start + _ROWS_A_STATEMENT]
                database.execute(f"{_INSERT} {', '.join([_ROW] * len(batch))} {_REPLACE}", list(chain(*batch)))
        if deleted:
            self._store._after_deleting()
        return int(deleted)

    def all(self, kind: str, prefix: str = "", limit: int | None = None) -> list[Note]:
        return self._select(
            f"{_NAMED} ORDER BY name LIMIT ?", kind, *_range(prefix), NO_LIMIT if limit is None else limit
        )

    def newest(self, kind: str, limit: int | None = None) -> list[Note]:
        numbers = "SELECT number FROM notes WHERE kind = ? ORDER BY number DESC LIMIT ?"  # The index has all it needs.
        return self._select(f"number IN ({numbers}) ORDER BY number DESC", kind, NO_LIMIT if limit is None else limit)

    def search(self, kind: str, words: Iterable[str], limit: int) -> list[Note]:
        tokens = [_token(kind, word) for word in dict.fromkeys(words)][:_MOST_WORDS]
        if self._store._is_missing or not (best := self._best(tokens, limit)):
            return []
        found = {row[0]: row[2:] for row in self._rows(_by_number("kind, name, data, version", best)) if row[1] == kind}
        return [_note(*found[number]) for number in best if number in found]

    @patient
    def _best(self, tokens: Sequence[str], limit: int) -> list[int]:
        with self._store._using() as database:
            if len(tokens) == 1:
                return self._holding(database, tokens, limit)
            holders = {token: set(found) for token in tokens if (found := self._holding(database, [token], _MATCHES))}
            last = database.execute("SELECT max(number) FROM notes").fetchone()[0] or 1
            weights = {token: _rarity(found, last) for token, found in holders.items()}
            rare = {token: found for token, found in holders.items() if len(found) < _MATCHES}
            common = sorted(holders.keys() - rare.keys(), key=lambda token: (-weights[token], token))
            # Older notes get credit for a common word if they have a rare one too, or the other common ones.
            if rare and common:
                for number, words in database.execute(_by_number("words", _top(rare, weights, _MATCHES))):
                    for token in (token for token in common if token in (words or "")):
                        holders[token].add(number)
            together = common[:1]
            for token in common[1:]:
                known = holders[token].intersection(*map(holders.__getitem__, together))
                if shared := known or self._holding(database, [*together, token], limit):
                    together.append(token)
                    for each in together:
                        holders[each].update(shared)
        return _top(holders, weights, limit)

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

    @abstractmethod
    def _holding(self, database: Database, tokens: Sequence[str], limit: int) -> list[int]:
        """The numbers of the newest notes that have all of these tokens."""


class SqliteNotes(TableNotes):
    def _holding(self, database: Database, tokens: Sequence[str], limit: int) -> list[int]:
        query = "SELECT rowid FROM note_words WHERE note_words MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [row[0] for row in database.execute(query, (" AND ".join(tokens), limit))]


class PostgresNotes(TableNotes):
    def _holding(self, database: Database, tokens: Sequence[str], limit: int) -> list[int]:
        holding = "SELECT number FROM notes WHERE string_to_array(words, ' ') @> ?::text[]"
        # With "+ 0" it cannot choose to walk back through every note in search of a rare word.
        query = f"SELECT array({holding} ORDER BY number + 0 DESC LIMIT ?)"
        return list(database.execute(query, (list(tokens), limit)).fetchone()[0])


def _rarity(holders: Collection[int], last: int) -> float:
    """How far back the newest notes with a common word reach tells how many there are."""
    among = last if len(holders) < _MATCHES else max(last - min(holders) + 1, 1)
    return math.log1p(among / len(holders))


def _top(holders: Mapping[str, Iterable[int]], weights: Mapping[str, float], limit: int) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for token, numbers in holders.items():
        for number in numbers:
            scores[number] += weights[token]
    return [number for _, number in heapq.nlargest(limit, zip(scores.values(), scores, strict=True))]


def _by_number(columns: str, numbers: Iterable[int]) -> str:
    return f"SELECT number, {columns} FROM notes WHERE number IN ({', '.join(map(str, numbers))})"


def _row(kind: str, name: str, value: Any, words: Collection[str], run: str | None = None) -> tuple[Any, ...]:
    if len(key := _key(name)) > _LONGEST_NAME:
        raise SurefootError(f"The name {name!r:.80} is too long: the limit is {_LONGEST_NAME:,} bytes.")
    tokens = " ".join(_token(kind, word) for word in dict.fromkeys(words)) or None
    return time.time(), encode(value), tokens, run, kind, key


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
