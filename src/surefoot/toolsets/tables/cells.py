"""A grid's cells in DuckDB, all still text, and the search among them for rows of totals."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.toolsets.tables.layout import Grid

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
        """Whether every cell of a column matches.

        The pattern must mean the same to Python and to DuckDB. The sample spares most columns a scan.
        """
        matches = re.compile(pattern, re.ASCII).fullmatch
        return all(map(matches, self.sample(at))) and not self.first(at, f"NOT {matching(at, pattern)}")


def matching(at: int, pattern: str) -> str:
    return f"regexp_full_match(c{at}, {literal(pattern)})"


def as_typed(cell: str) -> str:
    """The SQL for a cell with its accents and no-break spaces as a query would type them."""
    return f"nfc_normalize(replace({cell}, chr(160), ' '))"


def stage(cursor: "DuckDBPyConnection", grid: Grid, file: Path) -> Cells:
    """Load a grid into DuckDB. It goes through a CSV file of our own writing, so that DuckDB has nothing to guess."""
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


# Rows of totals, which would be counted twice if they were taken for data

_TOTAL = (
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|gesamt|gesamtsumme"
    r"|итого|合计|合計)( \(.*\))? ?:?"
)
_AVERAGE = r"(?i)(average|mean) ?:?"
ANY_LABEL = rf"{_TOTAL}|{_AVERAGE}|.* (sub)?total:?|total .*"
# These are ordinary names too, so they count only at the table's end.
CLOSING_LABEL = r"(?i)(all|alle|overall|net|combined|insgesamt|sum of)( .*)? ?:?"
LABEL_COLUMNS = 4
_ROUNDING = 0.0051


def find_totals(cells: Cells) -> tuple[set[int], list[str]]:
    """The numbers of the rows of totals, and notes.

    A label alone is no proof, as "Total Wine" is a name. The row must add up, or say just "Total" and lack what every
    other row has.
    """
    words = [at for at in cells.columns if not _holds_numbers(cells, at)]
    numbers = [at for at in cells.columns if at not in words][:20]
    if not numbers:
        return set(), []
    labelled = _says(cells, ANY_LABEL)
    amounts = [amount for at in numbers for amount in _amounts(cells, at)]
    totals: set[int] = set()
    if marked := cells.ask(f"SELECT n FROM cells WHERE {labelled} LIMIT 1"):
        lacking = _lacking(cells, words)
        totals.update(n for (n,) in cells.ask(f"SELECT n FROM cells WHERE {_says(cells, _TOTAL)} AND {lacking}"))
        totals.update(_subtotals(cells, amounts, lacking))
    notes = []
    for last, is_labelled, closes, *values in cells.ask(
        f"SELECT n, {labelled}, {_says(cells, CLOSING_LABEL)}, * EXCLUDE (n) FROM cells ORDER BY n DESC LIMIT 3"
    ):
        may_be_total = is_labelled or closes or (words and not any(values[at] for at in words))
        adds_up = last in totals or _sums_up_table(cells, amounts, last, fewest=2 if is_labelled or closes else 3)
        if adds_up and may_be_total:
            totals.add(last)
        elif adds_up and words:
            notes.append(f"row {last} holds the sum of the rows above it but could be data, so it is kept")
        elif closes and not is_labelled:
            notes.append(_named_like_total(last))
        if not may_be_total:
            break
    if totals:
        notes.append(f"{len(totals):,} row(s) of totals, first row {min(totals)}, are left out")
    if marked and (kept := cells.ask(f"SELECT n FROM cells WHERE {labelled} AND NOT {among(totals)} LIMIT 1")):
        notes.append(_named_like_total(kept[0][0]))
    return totals, notes


def _named_like_total(row: int) -> str:
    return f"row {row} is named like a total but could be data, so it is kept"


def among(rows: set[int]) -> str:
    return f"n IN ({', '.join(map(str, rows))})" if rows else "false"


def _says(cells: Cells, label: str) -> str:
    first_cell = f"coalesce({', '.join(f'c{at}' for at in cells.columns[:LABEL_COLUMNS])}, '')"
    return f"regexp_full_match({first_cell}, {literal(label)})"


def _holds_numbers(cells: Cells, at: int) -> bool:
    sample = cells.sample(at)
    return (
        sum(bool(re.fullmatch(r"\W{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,3}", value)) for value in sample)
        > len(sample) / 2
    )


def _lacking(cells: Cells, words: list[int]) -> str:
    """The condition that a row is empty where every unlabelled row has a word."""
    labelled = _says(cells, ANY_LABEL)
    gaps = ", ".join(["count(*)", *(f"bool_or(c{at} ISNULL)" for at in words)])
    [(_, *has_gaps)] = cells.ask(f"SELECT {gaps} FROM cells WHERE NOT {labelled}")
    return f"({' OR '.join(f'c{at} ISNULL' for at, gap in zip(words, has_gaps, strict=True) if not gap) or 'false'})"


def _amounts(cells: Cells, at: int) -> list[str]:
    """A column as numbers, under each decimal mark that it may have."""
    signed = rf"regexp_replace(c{at}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    point, comma = (
        f"try_cast(replace(regexp_replace({signed}, '[^-0-9{mark}]', '', 'g'), ',', '.') AS DOUBLE)" for mark in ".,"
    )
    may_have_comma = any(re.search(r",|\.\d{3}\b", value) for value in cells.sample(at))
    return [f"coalesce(nullif(try_cast(c{at} AS DOUBLE), 'nan'), {point})", *[comma] * may_have_comma]


def _subtotals(cells: Cells, amounts: list[str], lacking: str) -> list[int]:
    """The labelled rows that hold the sum of the rows since the labelled one before."""
    adds_up = " OR ".join(
        f"(count(a{at}) > 2 OR bool_or(lacks)) AND sum(a{at}) <> 0"
        f" AND abs(sum(a{at}) FILTER (labelled) - fsum(a{at}) FILTER (NOT labelled)) < {_ROUNDING}"
        for at in range(len(amounts))
    )
    named = ", ".join(f"{amount} AS a{at}" for at, amount in enumerate(amounts))
    rows = f"SELECT n, {named}, {_says(cells, ANY_LABEL)} AS labelled, labelled AND {lacking} AS lacks FROM cells"
    # A window with no ORDER BY goes by the file's order, and needs no memory.
    blocks = f"SELECT *, sum(labelled::INT) OVER (ROWS UNBOUNDED PRECEDING) - labelled::INT AS block FROM ({rows})"
    return [number for (number,) in cells.ask(f"SELECT max(n) FROM ({blocks}) GROUP BY block HAVING {adds_up}")]


def _sums_up_table(cells: Cells, amounts: list[str], last: int, fewest: int) -> bool:
    """Whether a row holds the sum, or under that label the average, of all the data above it."""
    figures = ", ".join(
        f"[fsum({amount}) FILTER (data), count({amount}) FILTER (data), sum({amount}) FILTER (n = {last})]"
        for amount in amounts
    )
    [(is_average, *columns)] = cells.ask(
        f"SELECT bool_or(CASE WHEN n = {last} THEN {_says(cells, _AVERAGE)} END), {figures}"
        f" FROM (SELECT *, n < {last} AND NOT {_says(cells, ANY_LABEL)} AS data FROM cells)"
    )
    return any(
        count >= fewest and stated and math.isclose(above / (count if is_average else 1), stated, abs_tol=_ROUNDING)
        for above, count, stated in columns
    )
