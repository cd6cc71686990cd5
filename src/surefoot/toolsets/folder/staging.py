"""A grid's cells in DuckDB, all still text, where they can be examined quickly."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.toolsets.folder.layout import Grid

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAMPLE = 500


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Cells:
    """The temporary table or view `cells`: each row's number `n`, then those of `c0`, `c1` and so on that it has."""

    def __init__(self, cursor: "DuckDBPyConnection", columns: Sequence[int]) -> None:
        self._cursor = cursor
        self.columns = columns
        self._head: list[tuple[Any, ...]] | None = None

    def ask(self, query: str) -> list[tuple[Any, ...]]:
        return self._cursor.execute(query).fetchall()

    def remove(self, condition: str) -> None:
        self.ask(f"DELETE FROM cells WHERE {condition}")
        self._head = None

    def sample(self, at: int) -> list[str]:
        """The first values of a column; none only if it is empty."""
        if self._head is None:
            self._head = self.ask(f"SELECT * EXCLUDE (n) FROM cells LIMIT {_SAMPLE}")
        place = self.columns.index(at)
        values = [row[place] for row in self._head if row[place] is not None]
        if len(values) < 20 and len(self._head) == _SAMPLE:
            return [value for (value,) in self.ask(f"SELECT c{at} FROM cells WHERE c{at} NOTNULL LIMIT {_SAMPLE}")]
        return values

    def first(self, at: int, condition: str) -> tuple[int, str] | None:
        """The row and value of a column's first cell that meets a condition."""
        found = self.ask(f"SELECT n, c{at} FROM cells WHERE c{at} NOTNULL AND ({condition}) LIMIT 1")
        return (found[0][0], found[0][1]) if found else None

    def all_match(self, at: int, pattern: str) -> bool:
        """The pattern must mean the same to Python and to DuckDB. The sample spares most columns a scan."""
        matches = re.compile(pattern, re.ASCII).fullmatch
        return all(map(matches, self.sample(at))) and not self.first(at, f"NOT {matching(at, pattern)}")


def matching(at: int, pattern: str) -> str:
    return f"regexp_full_match(c{at}, {literal(pattern)})"


def as_typed(cell: str) -> str:
    """Accents and no-break spaces as a query would type them."""
    return f"nfc_normalize(replace({cell}, chr(160), ' '))"


def stage(cursor: "DuckDBPyConnection", grid: Grid, file: Path) -> Cells:
    """Go through a CSV file of our own writing, so that DuckDB has nothing to guess."""
    with file.open("w", encoding="utf-8", errors="replace", newline="") as out:
        csv.writer(out).writerows((number, *cells) for number, cells in grid.rows)
    width = len(grid.header)
    columns = ", ".join(["n: 'BIGINT'", *(f"c{at}: 'VARCHAR'" for at in range(width))])
    values = ", ".join(["n", *(f"{as_typed(f'c{at}')} AS c{at}" for at in range(width))])
    cursor.execute(
        f"CREATE TEMP TABLE cells AS SELECT {values} FROM read_csv({literal(str(file))}, auto_detect=false,"
        f" header=false, delim=',', quote='\"', escape='\"', new_line='\\r\\n', hive_partitioning=false,"
        f" max_line_size={min(file.stat().st_size + 1_000, 64_000_000)}, columns={{{columns}}})"
    ).fetchall()
    return Cells(cursor, range(width))
