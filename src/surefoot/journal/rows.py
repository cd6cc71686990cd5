"""Events and runs as rows of a table.

A large value is kept apart under its hash, so that one which is passed on is stored once.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from surefoot.events import KINDS, Event, Status
from surefoot.journal.leases import living
from surefoot.journal.scopes import key_of, unescaped
from surefoot.journal.search import folded, like
from surefoot.journal.store import Filter, Summary
from surefoot.values.codec import decode, encode, revive

_LARGE = 1000
_TITLE = 200


class Row(NamedTuple):
    seq: int
    time: float
    kind: str
    data: str
    checksum: int


@cache
def _defaults(kind: str) -> dict[str, Any]:
    own = [field for field in fields(KINDS[kind]) if field.name not in ("run_id", "seq", "time")]
    return {field.name: field.default if field.default_factory is MISSING else field.default_factory() for field in own}


def payload(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in _defaults(event.kind)}


def title_of(text: str) -> str:
    """The first line of a goal or a written plan."""
    return text.lstrip()[:_TITLE].partition("\n")[0].removeprefix("#").strip()


def to_row(event: Event, blobs: dict[str, str]) -> Row:
    """Its large values are added to `blobs`."""
    kind, parts = event.kind, []
    for name, default in _defaults(kind).items():
        value = getattr(event, name)
        if value is not default and (type(value) is not type(default) or value != default):
            text = encode(value)
            parts.append(f'"{name}":{text if len(text) < _LARGE else _set_apart(name, value, text, blobs)}')
    data = f"{{{','.join(parts)}}}"
    return Row(event.seq, event.time.timestamp(), kind, data, _checksum(kind, data))


def to_rows(events: Sequence[Event]) -> tuple[list[Row], dict[str, str]]:
    """With their large values, by hash."""
    blobs: dict[str, str] = {}
    return [to_row(event, blobs) for event in events], blobs


def _set_apart(name: str, value: Any, text: str, blobs: dict[str, str]) -> str:
    if name == "arguments" and type(value) is dict and all(map(_is_plain_name, value)):
        texts = ((key, encode(item)) for key, item in value.items())
        return f"{{{','.join(_pair(key, each, blobs) for key, each in texts)}}}"
    return _blob(text, blobs)


def _pair(key: str, text: str, blobs: dict[str, str]) -> str:
    return f'"{key}":{text if len(text) < _LARGE else _blob(text, blobs)}'


def _blob(text: str, blobs: dict[str, str]) -> str:
    blobs[digest := _digest(text)] = text
    return f'{{"$":"blob","v":"{digest}"}}'


def _is_plain_name(name: object) -> bool:
    return isinstance(name, str) and name.isascii() and name.isidentifier()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _checksum(kind: str, data: str) -> int:
    return zlib.crc32(f"{kind}{data}".encode())


class Reader:
    """Raises ValueError for a row or a blob that is not as it was written."""

    def __init__(self, run_id: str, blob: Callable[[str], object]) -> None:
        self._run_id = run_id
        self._blob = blob
        self._values: dict[str, Any] = {}
        self._decode = json.JSONDecoder(object_hook=self._revive).decode

    def event(self, row: Row) -> Event:
        seq, time, kind, data, checksum = row
        if checksum != _checksum(kind, data):
            raise ValueError(f"event {seq} does not match its checksum")
        try:
            return KINDS[kind](
                run_id=self._run_id, seq=seq, time=datetime.fromtimestamp(time, UTC), **self._decode(data)
            )
        except (LookupError, TypeError, OverflowError, OSError) as error:
            raise ValueError(f"event {seq} cannot be read ({type(error).__name__}: {error})") from None

    def _revive(self, data: dict[str, Any]) -> Any:
        if data.get("$") != "blob":
            return revive(data)
        if (digest := data["v"]) not in self._values:
            if not isinstance(text := self._blob(digest), str) or _digest(text) != digest:
                raise ValueError("a stored value is missing or does not match its hash")
            self._values[digest] = decode(text)
        return self._values[digest]


# Listing and searching runs

SUMMARY = (
    "id, goal, status, started, updated, title, number, seq, asking, wakes, scope, conversation, turn, owner, expires"
)
QUEUED = -1.0  # In place of the end of a lease, for a run that was left to a cluster.


def summary_of(row: Sequence[Any], now: float) -> Summary:
    run_id, goal, status, started, updated, title, number, seq, *rest = row
    asking, wakes, scope, conversation, turn, owner, expires = rest
    owned = False
    with suppress(ValueError, TypeError):  # One damaged run must not hide the others. Reading it names the damage.
        owned = living(owner) is not None and expires > now
    started, updated = datetime.fromtimestamp(started, UTC), datetime.fromtimestamp(updated, UTC)
    queued = status == "running" and expires == QUEUED
    title, wakes_at = title or title_of(goal), None if wakes is None else datetime.fromtimestamp(wakes, UTC)
    more = bool(asking), wakes_at, unescaped(scope), unescaped(conversation), turn or 0
    return Summary(run_id, goal, status, started, updated, title, number, seq, owned, queued, *more)


def conditions(
    before: int | None,
    statuses: Collection[Status],
    words: str,
    asking: bool,
    scope: Filter,
    conversation: Filter,
    containing: Callable[[str, str], tuple[str, list[str]]],
) -> tuple[str, list[object]]:
    """A WHERE clause and its values."""
    clauses = ["asking = 1" if asking else "1 = 1"]
    values: list[object] = []
    if before is not None:
        clauses.append("number < ?")
        values.append(before)
    for column, text in (("scope_key", scope), ("conversation_key", conversation)):
        if text is not ...:
            clauses.append(f"{column} = ?")
            values.append(key_of(text))
    if statuses:
        clauses.append(f"status IN ({', '.join('?' * len(statuses))})")
        values += statuses
    for word in dict.fromkeys(folded(words).replace("\0", " ").split()):
        in_text, patterns = containing("coalesce(title, goal)", word)
        clauses.append(f"({in_text} OR id LIKE ? ESCAPE '\\')")
        values += [*patterns, f"{like(word)}%"]
    return f"WHERE {' AND '.join(clauses)}", values
