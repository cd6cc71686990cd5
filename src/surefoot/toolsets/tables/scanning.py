"""Queries over a large CSV file, which DuckDB reads where it lies.

A sample proposes a type for each column, and the view checks every cell that a query reads against it. A cell that
does not fit, or a row that may be no data, raises an error that names what to examine. That column, or the rows, then
go through the same rules as a small file's, and the query is run again. So the sample never decides an answer.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.toolsets.tables.cells import (
    ANY_LABEL,
    CLOSING_LABEL,
    LABEL_COLUMNS,
    Cells,
    among,
    as_typed,
    find_totals,
    literal,
    stage,
)
from surefoot.toolsets.tables.columns import INTEGER, ISO_FORMS, Reading, Table, column_names, read_columns
from surefoot.toolsets.tables.formats import read_delimited, split_rows
from surefoot.toolsets.tables.layout import MISSING, Grid, Row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


# The sample: the file's first rows, and some from all along it

_HEAD_ROWS = 200
_BLOCK = 16_384
_BLOCKS = 20
_ROWS_A_BLOCK = 14


@dataclass(frozen=True)
class Sample:
    """A sample of a large CSV file."""

    grid: Grid  # Only the first rows have their true numbers.
    head: list[Row]
    estimated_rows: int | None = None
    is_regular: bool = False  # It is in UTF-8, and as far as can be seen it is rows of one width to its end.
    may_end_in_total: bool = False


def sample_of(path: Path, encoding: str | None) -> Sample | None:
    """Sample a file. None if the file's start cannot be read alone."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = _whole_lines(file.read(16 * _BLOCK))
        blocks = []
        for nth in range(1, _BLOCKS + 1):
            file.seek((size - _BLOCK) * nth // _BLOCKS)
            blocks.append(file.read(_BLOCK).partition(b"\n")[2])
    try:
        grid = read_delimited(start, encoding)
    except SurefootError:
        return None
    grid = replace(grid, notes=list(grid.notes))  # What is noted from here on would take the cut for the file's end.
    head = _readable(iter(grid.rows))
    if not head or decoded(start, encoding).encoding != "utf-8":
        return Sample(replace(grid, rows=head[:_HEAD_ROWS]), head)
    pieces = [islice(split_rows(_whole_lines(block), grid.separator, True), _ROWS_A_BLOCK) for block in blocks[:-1]]
    tail = [row for row in _readable(split_rows(blocks[-1], grid.separator, True)) if any(row[1])]
    end = [cells for _, cells in tail]
    spread = [cells for piece in pieces for _, cells in _readable(piece)] + end[-_ROWS_A_BLOCK:]
    spread = [cells for cells in spread if len(cells) == len(grid.header) and cells != grid.header and any(cells)]
    last = end[-1] if end else []
    has_footer = sum(map(bool, last)) == 1 or 0 < sum(b > a + 1 for (a, _), (b, _) in pairwise(tail)) < len(tail) - 1
    return Sample(
        replace(grid, rows=[*head[:_HEAD_ROWS], *enumerate(spread, head[-1][0] + 1)]),
        head,
        estimated_rows=size * sum(block.count(b"\n") for block in blocks) // max(sum(map(len, blocks)), 1),
        is_regular=(len(grid.header) == 1 or not has_footer) and b"\x1a" not in blocks[-1],
        may_end_in_total=bool(re.fullmatch(CLOSING_LABEL, next(filter(None, last), "")))
        or any(not cell and all(row[at] for _, row in head) for at, cell in enumerate(last[: len(grid.header)])),
    )


def _whole_lines(data: bytes) -> bytes:
    """The data up to its last line's end.

    In UTF-16 and UTF-32, a line's end is followed by the rest of its character.
    """
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
    if data.startswith(b"\xff\xfe") or data[1:2] == b"\0":
        end += -end % (4 if data[2:4] == b"\0\0" else 2)
    return data[:end]


def _readable(rows: Iterator[Row]) -> list[Row]:
    """The rows up to the first that cannot be read.

    A piece of a file may begin or end inside a quoted cell. What is really broken is told when it is read whole.
    """
    found: list[Row] = []
    with suppress(SurefootError, UnicodeDecodeError):
        found.extend(rows)
    return found


# The checked view

_PLAIN = {
    "BIGINT": INTEGER,
    "DOUBLE": r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]?\d\d?)?",
    "BOOLEAN": "(?i:true|false)",
    "DATE": ISO_FORMS["DATE"],
    "TIMESTAMP": ISO_FORMS["TIMESTAMP"],
    "TIMESTAMP WITH TIME ZONE": ISO_FORMS["TIMESTAMP"] + r"(?:Z|\+00(?::?00)?)",
}
# Tests that most plain cells pass, at a fraction of a regular expression's cost.
_QUICK = {"DATE": "{0} LIKE '____-__-__'", "BIGINT": "strlen({0}) < 19 AND try_cast({0} AS BIGINT)::VARCHAR = {0}"}
SPLIT_NUMBER = "split number"
_COMMON = 5  # Texts that are known to need no trimming. DuckDB would turn a longer list into a join.


class Scan:
    """A view of a large CSV file, and what has been examined of it."""

    def __init__(self, cursor: "DuckDBPyConnection", table: Table, path: Path, sample: Sample, copy: Path) -> None:
        self.table = table
        self._grid = grid = sample.grid
        self._names = column_names(grid.header)
        self._file = _read_csv(path, sample)
        self._is_data = ""  # The condition for a row, once the rows have been examined.
        is_led = all(cells[0] for _, cells in grid.rows)  # Then a row with nothing there is worth a look.
        self._label_columns = range(1 if is_led else min(LABEL_COLUMNS, len(grid.header)))
        self._may_end_in_total = sample.may_end_in_total
        self._left_out: set[int] = set()
        self._examined: dict[int, Reading] = {}
        cells = stage(cursor, grid, copy)
        readings, self._mark = read_columns(cells, grid)
        kinds = cells.ask(f"DESCRIBE SELECT {', '.join(reading.sql for reading in readings.values())} FROM cells")
        self._kinds = {at: kinds[at][1] for at in readings}
        self._proposed = {at: found for at in readings if (found := self._checked(cells, at, readings[at]))}
        cells.ask("DROP TABLE cells")
        table.notes = list(grid.notes)
        self._define(cursor)

    def prepare(self, cursor: "DuckDBPyConnection", names: Collection[str], error: str = "") -> None:
        """Examine what an error of the view names, and those of the columns that the sample could not settle."""
        misfit = self.names_misfit(error)
        if misfit == "rows" or (self._may_end_in_total and not self._is_data):
            self._examine_rows(cursor)
        if misfit.isdigit():
            self._proposed.pop(int(misfit), None)
        for at in sorted(self._kinds.keys() - self._proposed.keys() - self._examined.keys()):
            if self._names[at] in names or str(at) == misfit:
                self._examine(cursor, at)

    def names_misfit(self, error: str) -> str:
        """What has yet to be examined, if an error names it: "rows", or a column's position."""
        open_points = {str(at) for at in self._kinds.keys() - self._examined.keys()} | {"" if self._is_data else "rows"}
        found = re.search(rf"misfit in {self.table.stored_as}, (\w+)", error)
        return found[1] if found and found[1] in open_points else ""

    def _checked(self, cells: Cells, at: int, reading: Reading) -> Reading | None:
        """For a column whose sample is plain, a reading that holds for any cell or raises."""
        kind = self._kinds[at]
        if kind == "VARCHAR":
            if reading.doubtful or cells.all_match(at, MISSING):
                return None
            common = [literal(value) for value, _ in Counter(cells.sample(at)).most_common(_COMMON)]
            return replace(reading, sql=f"CASE WHEN r{at} IN ({', '.join(common)}) THEN r{at} ELSE {_trimmed(at)} END")
        places = re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", kind)
        pattern = rf"-?(?:0|[1-9]\d{{0,14}})(?:\.\d{{1,{places[1]}}})?" if places else _PLAIN.get(kind)
        if reading.note or not pattern or not cells.all_match(at, pattern):
            return None
        fits = [_QUICK[kind].format(f"r{at}")] if kind in _QUICK else []
        fits.append(f"regexp_full_match(r{at}, {literal(pattern)})")
        cases = [f"WHEN {each} THEN try_cast(r{at} AS {kind})" for each in fits]
        if places and self._grid.separator == "," and at + 1 in self._kinds:
            # An unquoted 1,200.00 may have shifted a row, which only reading the file whole can tell.
            is_whole, goes_on = "NOT contains({}, '.')", r"regexp_full_match(coalesce({}, ''), '\d\d\d(\.\d+)?')"
            if not cells.first(at, f"{is_whole.format(f'c{at}')} AND NOT {goes_on.format(f'c{at + 1}')}"):
                is_split = f"{is_whole.format(f'r{at}')} AND {goes_on.format(f'r{at + 1}')}"
                cases.insert(0, f"WHEN {is_split} THEN error('{SPLIT_NUMBER} in {self.table.stored_as}.')")
        return Reading(f"coalesce(CASE {' '.join(cases)} END, {self._unless_empty(at)})")

    def _unless_empty(self, at: int) -> str:
        return f"(CASE WHEN r{at} NOTNULL THEN {self._misfit(at)} END)::{self._kinds[at]}"

    def _misfit(self, where: object) -> str:
        return f"error('misfit in {self.table.stored_as}, {where}')"

    def _define(self, cursor: "DuckDBPyConnection") -> None:
        readings = {
            at: self._examined.get(at) or self._proposed.get(at) or Reading(self._unless_empty(at))
            for at in self._kinds
        }
        selected = self.table.select_list(self._names, readings)
        self.table.create(cursor, "VIEW", f"SELECT {selected} FROM {self._rows(numbered=bool(self._left_out))}")

    def _rows(self, numbered: bool, condition: str = "") -> str:
        """Each cell as it stands in the file, `r0`, and trimmed, `c0`. Numbering them takes away all cores but one."""
        number = f"row_number() OVER () + {self._grid.first_row - 1} AS n, " if numbered else ""
        trimmed = ", ".join(f"{_trimmed(at)} AS c{at}" for at in self._kinds)
        kept = f"FROM (SELECT {number}* FROM {self._file}) WHERE {condition or self._is_data or self._check()}"
        return f"(SELECT *, {trimmed} {kept})"

    def _check(self) -> str:
        """The SQL that is true for a row that is surely data, and raises for any other."""
        label = f"coalesce({', '.join(f'r{at}' for at in self._label_columns)})"
        name = next(filter(None, self._grid.header), "")
        is_figure = f"r0 BETWEEN '0' AND ':' AND NOT contains(r0, ' ') AND r0 <> {literal(name)}"
        odd = rf"[\s\pZ\x{{feff}}]*(?:{ANY_LABEL}|\Q{name}\E|)[\s\pZ]*"
        is_other = f"NOT regexp_full_match({label}, {literal(odd)})"
        return f"CASE WHEN {is_figure} THEN true WHEN {is_other} THEN true ELSE {self._misfit('rows')} END"

    def _examine_rows(self, cursor: "DuckDBPyConnection") -> None:
        columns = list(self._kinds)
        is_filled = f"coalesce({', '.join(map(_trimmed, columns))}) NOTNULL"
        is_header = " AND ".join(
            f"coalesce({_trimmed(at)}, '') IN ({literal(name)}, chr(65279) || {literal(name)})"
            for at, name in enumerate(self._grid.header)
        )
        if len(columns) == 1:
            is_header = "false"
        is_data = f"{is_filled} AND NOT ({is_header})"
        [(repeats,)] = cursor.execute(f"SELECT count(*) FROM {self._rows(False, is_header)}").fetchall()
        cursor.execute(
            f"CREATE OR REPLACE TEMP VIEW cells AS SELECT n, {_listed(columns)} FROM {self._rows(True, is_data)}"
        )
        self._left_out, notes = find_totals(Cells(cursor, columns))
        cursor.execute("DROP VIEW cells")
        self.table.notes += notes + [f"{repeats:,} repeat(s) of the header are left out"] * bool(repeats)
        self._is_data = f"{is_data} AND NOT {among(self._left_out)}"
        self._define(cursor)

    def _examine(self, cursor: "DuckDBPyConnection", at: int) -> None:
        cursor.execute(f"CREATE OR REPLACE TEMP TABLE cells AS SELECT n, c{at} FROM {self._rows(numbered=True)}")
        self._examined |= read_columns(Cells(cursor, [at]), self._grid, self._mark)[0]
        cursor.execute("DROP TABLE cells")
        self._define(cursor)


def reads_alike(cursor: "DuckDBPyConnection", path: Path, sample: Sample) -> bool:
    """Whether DuckDB finds in the file's first rows just what is found when a file is loaded whole."""
    import duckdb

    head = [cells for _, cells in sample.head]
    with suppress(duckdb.Error):
        rows = cursor.execute(f"FROM {_read_csv(path, sample)} LIMIT {len(head)}").fetchall()
        found = [cells for row in rows if any(cells := [(cell or "").strip() for cell in row])]
        return bool(found) and found == head[: len(found)]
    return False


def spellings_of(path: Path) -> list[str]:
    """A path as it is, and as DuckDB must be given it, which takes some signs for wildcards."""
    return [str(path), re.sub(r"[*?[]", r"[\g<0>]", str(path))]


def _read_csv(path: Path, sample: Sample) -> str:
    grid = sample.grid
    columns = ", ".join(f"r{at}: 'VARCHAR'" for at in range(len(grid.header)))
    return (
        f"read_csv({literal(spellings_of(path)[1])}, auto_detect=false, header=false, skip={grid.first_row - 1},"
        f" delim={literal(grid.separator)}, quote='\"', escape='\"', compression='none', hive_partitioning=false,"
        f" columns={{{columns}}})"
    )


def _trimmed(at: int) -> str:
    """The SQL for a trimmed cell. Most cells need nothing, which is quick to see."""
    cell = f"r{at}"
    is_bare = (
        f"{cell} >= '!' AND strlen({cell}) = length({cell}) AND NOT suffix({cell}, ' ') AND NOT suffix({cell}, chr(9))"
        f" AND NOT contains({cell}, chr(0))"
    )
    stripped = rf"regexp_replace({cell}, '^[\s\pZ]+|[\s\pZ]+$|\x00', '', 'g')"
    return f"CASE WHEN {is_bare} THEN {cell} ELSE nullif({as_typed(stripped)}, '') END"


def _listed(columns: Iterable[int]) -> str:
    return ", ".join(f"c{at}" for at in columns)
