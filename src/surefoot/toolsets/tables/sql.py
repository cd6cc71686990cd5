"""The sql tool."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.text import encodable
from surefoot.tools.context import ToolContext
from surefoot.tools.faults import clipped, listed
from surefoot.toolsets.options import FolderLimits
from surefoot.toolsets.tables.cells import identifier
from surefoot.toolsets.tables.columns import Table
from surefoot.toolsets.tables.layout import distinct_names
from surefoot.toolsets.tables.query import Query
from surefoot.toolsets.tables.sources import Source
from surefoot.toolsets.tables.worker import Tables, Worker
from surefoot.util.english import suggest

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_log = logging.getLogger("surefoot.tables")
_NO_COLUMN = re.compile(
    r'(?:Referenced column|column named|Column) "?(.*?)"?(?: not found| was not found| in EXCLUDE|$)'
)
_SMALLER = "Aggregate, filter or add a LIMIT."


class Queries:
    """The sql tool."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def sql(self, query: str, *, context: ToolContext) -> list[dict[str, Any]]:
        """Run one SQL SELECT (DuckDB) on the tables and return its rows."""
        rows, notes = self._worker.run(_answer, query, lambda: context.cancelled)
        for note, is_new in notes.items():
            context.note(note)
            if is_new:
                _log.warning("%s", note)
        return rows


def _answer(tables: Tables, text: str) -> tuple[list[dict[str, Any]], dict[str, bool]]:
    """The rows, and the notes on the tables and columns that they come from, each with whether it is new."""
    import duckdb

    warehouse, text = tables.warehouse, unicodedata.normalize("NFC", encodable(text))
    sources: dict[str, Source] = {}
    used: dict[str, Table] = {}
    failure = ""
    while True:  # A large table may turn out to need a closer look.
        try:
            with warehouse.cursor() as cursor:
                query = Query(cursor, text)
            sources, aliases = _sources(tables, query.tables)
            for source in dict.fromkeys(sources.values()):
                warehouse.prepare(source, query.columns(warehouse.table(source)), failure)
            used = {spelling: warehouse.table(source) for spelling, source in sources.items()}
            columns = {spelling: query.columns(table) for spelling, table in used.items()}
            tables.count_time_as("query_seconds")
            with warehouse.cursor() as cursor:
                bound = query.bind(cursor, used, aliases)
                cursor.execute("BEGIN TRANSACTION READ ONLY").fetchall()
                rows = _rows(cursor.execute(bound), query, tables.limits)
            return rows, dict(note for name in used for note in _notes(sources[name], used[name], columns[name]))
        except duckdb.OutOfMemoryException:
            raise tables.limits._exceeded("memory_bytes", "The query's memory", _SMALLER) from None
        except duckdb.Error as error:
            failure = str(error)
            if not any(warehouse.can_mend(source, failure) for source in sources.values()):
                raise SurefootError(_explained(failure, text, used)) from None
            tables.count_time_as("load_seconds")
        except RecursionError:
            raise SurefootError("The query is nested too deeply. Simplify it.") from None


def _notes(source: Source, table: Table, columns: set[str]) -> Iterator[tuple[str, bool]]:
    for note in table.notes_on(columns):
        yield f"{source}: {note}", note not in table.told
        table.told.add(note)


def _sources(tables: Tables, spellings: list[str]) -> tuple[dict[str, Source], dict[str, str]]:
    """Each table's source, and the name that may qualify its columns, by the query's spelling."""
    if not spellings:
        return {}, {}
    catalog = tables.finder.catalog()
    sources = {spelling: tables.finder.find(catalog, spelling) for spelling in spellings}
    tables.warehouse.admit([*catalog.names, *sources.values()])
    return sources, {spelling: catalog.names.get(s) or PurePosixPath(s.file).stem for spelling, s in sources.items()}


def _rows(result: "DuckDBPyConnection", query: Query, limits: FolderLimits) -> list[dict[str, Any]]:
    names = distinct_names(query.column_names([column[0] for column in result.description]))
    readers = [_from_json if str(column[1]) == "JSON" else plain for column in result.description]
    rows: list[dict[str, Any]] = []
    size = 0
    while batch := result.fetchmany(100):
        size += len(repr(batch))
        limits._check("result_rows", len(rows) + len(batch), "The number of rows", _SMALLER)
        limits._check("result_bytes", size, "The size of the result", _SMALLER)
        rows += ({n: read(value) for n, read, value in zip(names, readers, row, strict=True)} for row in batch)
    return rows


def plain(value: Any) -> Any:
    """A DuckDB value as one that a plan can hold."""
    if value is None or isinstance(value, str | int | float | bytes | date):
        return value
    match value:
        case Decimal():
            return _number(value)
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {plain(key): plain(item) for key, item in value.items()}
        case timedelta():
            return value.total_seconds()
        case time():
            return value.isoformat()
    return str(value)


def _number(value: Decimal) -> int | float | Decimal:
    """A float, unless that would be another number."""
    if value.as_tuple().exponent == 0:
        return int(value)
    if Decimal(repr(float(value))) == value and abs(value) < 2**53:
        return float(value)
    return int(value) if value == int(value) else value


def _from_json(value: str | None) -> Any:
    return None if value is None else json.loads(value)


def _explained(error: str, query: str, tables: dict[str, Table]) -> str:
    """DuckDB's first line, and what the tables really hold."""
    first, *rest = error.split("\n\nLINE ")[0].splitlines()
    cause = re.sub(r"^[\w ]+ Error: ", "", first).strip()
    columns = list(dict.fromkeys(identifier(name) for table in tables.values() for name in table.types))
    if columns and (missing := _NO_COLUMN.search(cause)):
        name = missing[1]
        fix = suggest(identifier(name), columns, spell=str, any_case=True)
        twins = [identifier(twin) for table in tables.values() for twin in table.local_times.values()]
        if twins and (time_column := name.rpartition("_local")[0]):
            needs = f"The days and hours of {identifier(time_column)} need {identifier(name)}"
            return f"{needs}. Select that too, from {' or '.join(twins)}."
        if "`" in name or (not fix and identifier(name) in query):
            fix += " Text values take single quotes, and names double quotes."
        return f"There is no column {identifier(clipped(name))}.{fix} Columns: {listed(columns, 40)}."
    if "extension" in cause:
        return f"{cause.partition(', but')[0]}: extensions are not available. Use another function."
    advice = [line for line in rest[:1] if line.startswith(("Did you mean", "Either"))]
    doubts = [why for t in tables.values() for name, why in t.doubts.items() if name.casefold() in query.casefold()]
    return " ".join([clipped(cause, 300), *advice, *(f"Note: {why}." for why in doubts[:2])])
