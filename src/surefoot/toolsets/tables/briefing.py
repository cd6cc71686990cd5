"""Describes the tables to the planner, with no credentials among the samples. It is short, for local models."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from surefoot.errors import SurefootError
from surefoot.tools.faults import clipped, listed
from surefoot.toolsets.tables.cells import identifier, literal
from surefoot.toolsets.tables.columns import Table
from surefoot.toolsets.tables.sources import Catalog, Source
from surefoot.toolsets.tables.sql import plain
from surefoot.toolsets.tables.warehouse import Warehouse
from surefoot.toolsets.tables.worker import Tables, Worker

_MOST_TABLES = 8
_MOST_CHARACTERS = 6_000
_MOST_VALUES = 12
_ROWS_FOR_LABELS = 500
_UNASKED_BYTES = 50_000_000  # A larger workbook or JSON file is slow even to sample, so the goal must name it.
_TYPES = {
    "VARCHAR": "text",
    "BIGINT": "int",
    "INTEGER": "int",
    "DOUBLE": "float",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
}


@dataclass(frozen=True)
class ColumnInfo:
    """What the planner is told of a column."""

    name: str
    type: str
    values: tuple[Any, ...]  # The commonest of a text column; the least and the greatest of any other.
    complete: bool  # `values` holds every value but NULL.
    has_nulls: bool


@dataclass(frozen=True)
class TableInfo:
    """What the planner is told of a table."""

    name: str
    file: str
    rows: int | None = 0  # Of a table that is described from a sample, a guess or None.
    columns: tuple[ColumnInfo, ...] = ()  # Empty if the table is merely named, or cannot be read.
    notes: tuple[str, ...] = ()
    is_sample: bool = False


_INFOS: WeakKeyDictionary[Table, TableInfo] = WeakKeyDictionary()  # Until a table is loaded anew.


class Briefing:
    """Describes the tables that bear on a goal."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def __call__(self, goal: str) -> str:
        tables = self.tables(goal)
        described = [table for table in tables if table.columns or table.notes]
        lines = [_described(table, _MOST_CHARACTERS // len(described)) for table in described]
        if others := [spelled(table.name) for table in tables[len(described) :]]:
            lines.append(f"{'Other tables' if described else 'Tables'} (see DESCRIBE name): {listed(others, 20)}")
        return "\n".join(lines) or "There are no tables."

    def tables(self, goal: str) -> list[TableInfo]:
        """Every table. Those that the goal names come first, described; if it names none, the first few are."""
        return self._worker.run(_tables, goal)


def _tables(tables: Tables, goal: str) -> list[TableInfo]:
    catalog = tables.finder.catalog()
    chosen = (_named(catalog, goal) or _unasked(catalog))[:_MOST_TABLES]
    tables.warehouse.admit(catalog.names)
    rest = [TableInfo(name, source.file) for source, name in catalog.names.items() if source not in chosen]
    return [_info(tables.warehouse, source, catalog.names[source]) for source in chosen] + rest


def _info(warehouse: Warehouse, source: Source, name: str) -> TableInfo:
    try:
        table = warehouse.table(source, sample=True)
    except SurefootError as error:
        return TableInfo(name, source.file, notes=(masked(str(error)),))
    if table not in _INFOS:
        _INFOS[table] = _studied(warehouse, source, table)
    return replace(_INFOS[table], name=name)


def _studied(warehouse: Warehouse, source: Source, table: Table) -> TableInfo:
    """Describe a table. Columns that may hold credentials lose their values, and the notes that quote them."""
    with warehouse.cursor() as cursor:
        [(rows,)] = cursor.execute(f"SELECT count(*) FROM {table.stored_as}").fetchall()
        first_rows = cursor.execute(f"FROM {table.stored_as} LIMIT {_ROWS_FOR_LABELS}").fetchall()
    is_settings = (source.format == "json" and rows == 1) or lists_credentials(f"{source.file} {source.part}")
    columns, notes, after_label = [], list(table.notes), False
    for at, name in enumerate(table.types):
        column = _column(warehouse, table, name, with_values=at < 100)
        is_labelled = after_label or (at and "val" in name.lower() and any(map(labels_credential, first_rows)))
        if is_settings or is_labelled or names_credential(name, table.types) or holds_credential(column.values):
            column = replace(column, values=(), complete=False, has_nulls=False)
        elif note := table.column_notes.get(name):  # A sample's rows are not numbered as the file's are.
            notes.append(re.sub(r" \(first in row \d+\)| in row \d+", "", note) if table.is_sample else note)
        columns.append(replace(column, name=masked(name), type=masked(column.type)))
        after_label = labels_credential({row[at] for row in first_rows} if column.type == "text" else ())
    count = table.estimated_rows if table.is_sample else rows
    return TableInfo("", source.file, count, tuple(columns), tuple(map(masked, notes)), table.is_sample)


def _column(warehouse: Warehouse, table: Table, name: str, with_values: bool) -> ColumnInfo:
    import duckdb

    column, kind = identifier(name), table.types[name]
    short_kind = _TYPES.get(re.sub(r"^DECIMAL\(\d+,\d+\)$", "DOUBLE", kind)) or (kind if "(" in kind else kind.lower())
    bare = ColumnInfo(name, short_kind, (), complete=False, has_nulls=False)
    if not with_values or re.search(r"STRUCT|MAP|UNION|JSON|BLOB|\[", kind):
        return bare
    try:
        with warehouse.cursor() as cursor:
            [(least, greatest, has_nulls)] = cursor.execute(
                f"SELECT min({column}), max({column}), count({column}) < count(*) FROM {table.stored_as}"
            ).fetchall()
            common = cursor.execute(
                f"SELECT {column} FROM {table.stored_as} WHERE {column} NOTNULL"
                f" GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_MOST_VALUES + 1}"
            ).fetchall()
    except duckdb.Error:  # Short of memory, say: the name and the type are still worth having.
        return bare
    values = [value for (value,) in common]
    complete = len(values) <= (_MOST_VALUES if kind == "VARCHAR" else 3)
    if kind != "VARCHAR":
        values = sorted(values) if complete else [least, greatest]
    return ColumnInfo(
        name, short_kind, tuple(map(plain, values[:_MOST_VALUES])), complete and not table.is_sample, has_nulls
    )


def spelled(name: str) -> str:
    """A name as a query must write it."""
    return (
        name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _keywords() else identifier(name)
    )


@cache
def _keywords() -> frozenset[str]:
    import duckdb

    with duckdb.connect() as database:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
        return frozenset(word for (word,) in database.execute(query).fetchall())


def _named(catalog: Catalog, goal: str) -> list[Source]:
    """The tables that a goal names. A bare name may be an everyday word, so tables named by their file come first."""
    words = _words(goal)
    by_file = [source for source in catalog.names if _words(source.file.rpartition("/")[2]) in words]
    by_file.sort(key=lambda source: (_words(source.file) not in words, _words(source.part) not in words))
    by_name = [s for s in catalog.names if any(_words(spelling) in words for spelling, _ in s.spellings())]
    return list(dict.fromkeys(by_file + by_name))


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).casefold())) + " "


def _unasked(catalog: Catalog) -> list[Source]:
    sources = sorted(catalog.names, key=lambda source: source.format == "json")  # JSON is often mere settings.
    return [s for s in sources[:100] if s.format not in ("json", "excel") or s.size() <= _UNASKED_BYTES]


def _described(table: TableInfo, room: int) -> str:
    notes = [f"  Note: {clipped(note, 200)}" for note in table.notes[: max(1, room // 800)]]
    if len(notes) < len(table.notes):
        notes[-1] += f" (and {len(table.notes) - len(notes)} more)"
    name = clipped(spelled(table.name), 100)
    if not table.columns:
        return "\n".join([f"Table {name}", *notes])
    title = f"Table {name} ({clipped(table.file, 100)}, {_extent(table)}):"
    room -= len(title) + sum(map(len, notes))
    lines = [f"  {clipped(spelled(column.name), 100)} {clipped(column.type, 120)}" for column in table.columns]
    room -= sum(len(line) + 1 for line in lines)
    for at, column in enumerate(table.columns):  # Names matter most; values get the room that is left.
        if len(values := _values(column)) <= room:
            lines[at] += values
            room -= len(values)
    while room < 0 and lines:
        room += len(lines.pop()) + 1
    if len(lines) < len(table.columns):
        lines.append(f"  and {len(table.columns) - len(lines)} more columns (see DESCRIBE)")
    return _visible("\n".join([title, *lines, *notes]))


def _extent(table: TableInfo) -> str:
    if not table.is_sample:
        return f"{table.rows} rows"
    rows = f"about {round(table.rows, 2 - len(str(table.rows)))}" if table.rows else "many"
    return f"{rows} rows; values from a sample"


def _values(column: ColumnInfo) -> str:
    values = [literal(clipped(" ".join(v.splitlines()))) if isinstance(v, str) else str(v) for v in column.values]
    nulls = ", NULL" if column.has_nulls else ""
    if not values:
        return ": NULL" if nulls else ""
    if column.complete and sum(map(len, values)) <= 160:
        return f": {', '.join(values)}{nulls}"
    if column.type == "text":
        is_short_list = len(values) < _MOST_VALUES and sum(map(len, values)) <= 160  # As a sample may show.
        return f": {', '.join(values if is_short_list else values[:2])}, ...{nulls}"
    return f": {values[0]} to {values[-1]}{nulls}"


def _visible(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


# Credentials among a table's values

_WORDS = (
    r"pass(?:word|wort|wd|phrase|code)s?|pwd?|secrets?|token|credentials?|authorization|dsn"
    r"|(?:api|access|private|secret|license|licence|signing|encryption|account|app) ?keys?|\w+ pass"
)
_NAME = re.compile(rf"\b(?:{_WORDS}|pass|auth|bearer|cookie|pin|cvv|cvc|t?otp)\b|password|secret$|token$")
_LABEL = re.compile(rf"(?:\w+ ){{0,3}}(?:{_WORDS})|(?:\w+ ){{1,3}}key")
_KEY = re.compile(
    r"-----BEGIN .*"
    r"|(?<=://)[^/\s:@]*:[^\s@]+(?=@)"
    r"|\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|ASIA|AIza|eyJ)(?=[\w.-]*[\dA-Z])[\w.-]{12,}"
    r"|(?i:(?:password|passwd|pwd|secret|token|api[-_ ]?key|sig)[\"']? ?[=:] ?[\"']?|\bbearer )[^\s\"']+"
    # A long run of letters and digits that change places often is no word, and no code that a person would type.
    r"|(?<![A-Za-z\d])(?=(?:[A-Za-z]*\d+[A-Za-z]){3})[A-Za-z\d]{20,}"
)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


def names_credential(column: str, columns: Iterable[str]) -> bool:
    """Whether a column's name says that it holds credentials. A bare "key" does, unless it is the key to a value."""
    is_key = _name_words(column) == "key" and not any("val" in other.lower() for other in columns)
    return is_key or bool(_NAME.search(_name_words(column)))


def lists_credentials(file: str) -> bool:
    """Whether a file's name says that any of its columns may hold them."""
    return bool(re.search(rf"\b(?:{_WORDS}|keys|tokens|o?auth|creds|logins)\b", _name_words(file)))


def labels_credential(values: Iterable[object]) -> bool:
    """Whether a column names settings such as `db_password`, whose values then stand beside it."""
    return any(isinstance(value, str) and _LABEL.fullmatch(_name_words(value[:100])) for value in values)


def holds_credential(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) and (_KEY.search(value[:1_000]) or _UUID.fullmatch(value)) for value in values)


def masked(text: str) -> str:
    return _KEY.sub("[withheld]", text)


def _name_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
