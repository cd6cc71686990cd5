"""Formats whose values have types of their own: JSON, JSON Lines and SQLite."""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.toolsets.folder.layout import Declared, Grid
from surefoot.toolsets.folder.limits import FolderLimits
from surefoot.toolsets.folder.paths import open_sqlite
from surefoot.toolsets.folder.wording import encoding_notes, listed, shown

EMPTY_TEXT = "\x1f"  # Stands for "" among cells, where "" itself means NULL.

_SPACE = re.compile(r"\s*")
_DECLARED: list[tuple[set[type], Declared]] = [
    ({str}, "text"),
    ({bool}, "boolean"),
    ({int, float}, "number"),
    ({bytes}, "bytes"),
]


def read_json(path: Path, limits: FolderLimits, encoding: str | None, most: int | None) -> Grid:
    found = decoded(path.read_bytes(), encoding)
    notes = encoding_notes(found)
    records = _records(list(islice(_documents(found.text), most)), notes)[:most]
    if not records:
        raise SurefootError("it holds no records. Export it again.")
    if all(isinstance(record, dict) for record in records):
        header = list(dict.fromkeys(key for record in records for key in record))
        limits._check("columns", len(header), "its number of keys", "Save it as a list of records.")
        return _grid(header, [[record.get(key) for key in header] for record in records], notes)
    if any(isinstance(record, dict) for record in records):
        odd = next(at for at, record in enumerate(records, 1) if not isinstance(record, dict))
        raise SurefootError(f"record {odd} is not an object, as the others are. Remove it.")
    return _grid(["value"], [[record] for record in records], notes)


def sqlite_tables(path: Path) -> list[str]:
    with _database(path) as database:
        found = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
        return [name for (name,) in found if not name.startswith("sqlite_")]


def read_sqlite(path: Path, table: str, limits: FolderLimits, most: int | None) -> Grid:
    with _database(path) as database:
        stop_at = monotonic() + limits.query_seconds  # A view can run for ever.
        database.set_progress_handler(lambda: monotonic() > stop_at, 100_000)
        cursor = database.execute('SELECT * FROM "{}" LIMIT ?'.format(table.replace('"', '""')), [most or -1])
        rows, size = [], 0
        while batch := cursor.fetchmany(1_000):
            rows += batch
            size += len(repr(batch[0])) * len(batch)
            limits._check("table_bytes", size, "its size", "Export the part that you need.")
        return _grid([column[0] for column in cursor.description], rows, [])


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(open_sqlite(path)) as database:
            yield database
    except sqlite3.Error as error:
        cause = "it took longer than the limit query_seconds" if str(error) == "interrupted" else error
        raise SurefootError(f"SQLite cannot read it: {cause}. Export the table as CSV.") from None


def _documents(text: str) -> Iterator[Any]:
    """Each JSON value in the text, so that JSON Lines reads the same under either file ending."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    at = 0
    try:
        while (gap := _SPACE.match(text, at)) and gap.end() < len(text):
            value, at = decoder.raw_decode(text, gap.end())
            yield value
    except json.JSONDecodeError as error:
        near = shown(text[error.pos : error.pos + 20])
        raise SurefootError(f"line {error.lineno} is not valid JSON at {near}: {error.msg}. Correct it.") from None
    except (RecursionError, ValueError):
        raise SurefootError("it is nested too deeply, or has a number with too many digits. Simplify it.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise SurefootError(f"an object has two values for the key {shown(key)}. Remove one.")
    return found


def _records(documents: list[Any], notes: list[str]) -> list[Any]:
    if len(documents) != 1:
        return documents
    if isinstance(document := documents[0], list):
        return document
    if not isinstance(document, dict):
        return documents
    lists = [key for key, value in document.items() if isinstance(value, list) and value and type(value[0]) is dict]
    if len(lists) != 1:
        return documents
    others = [key for key in document if key != lists[0]]
    if others:
        notes.append(f"its rows are the list {shown(lists[0])}; left out: {listed(map(shown, others), 5)}")
    return list(document[lists[0]])


def _grid(header: list[str], rows: Sequence[Sequence[Any]], notes: list[str]) -> Grid:
    declared: dict[int, Declared] = {}
    for at in range(len(header)):
        types = {type(row[at]) for row in rows} - {type(None)}
        if types & {list, dict}:
            declared[at] = "nested"
        elif kind := next((kind for allowed, kind in _DECLARED if types <= allowed), None):
            declared[at] = kind
        else:
            notes.append(f"{shown(header[at])} mixes kinds of value, and is read as CSV cells would be")
    writers = [
        _nested if declared.get(at) == "nested" else _cell if at in declared else _loose for at in range(len(header))
    ]
    cells = (["" if value is None else write(value) for write, value in zip(writers, row, strict=True)] for row in rows)
    return Grid(header, enumerate(cells, 1), notes, declared)


def _cell(value: object) -> str:
    return value.hex() or EMPTY_TEXT if isinstance(value, bytes) else str(value) or EMPTY_TEXT


def _loose(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value).strip()


def _nested(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
