"""Rows of totals, which would be counted twice if they were taken for data."""

import math
import re
from collections.abc import Iterator

from surefoot.tools.folder.staging import Cells, literal

_TOTAL = (
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|gesamt|gesamtsumme"
    r"|итого|合计|合計)( \(.*\))? ?:?"
)
_AVERAGE = r"(?i)(average|mean) ?:?"
_ANY_LABEL = rf"{_TOTAL}|{_AVERAGE}|.* (sub)?total:?|total .*"
_ROUNDING = 0.0051


def remove_totals(cells: Cells) -> list[str]:
    """A label alone is no proof, as "Total Wine" is a name.

    The row must add up, or say just "Total" and lack what every other row has.
    """
    words = [at for at in range(cells.width) if not _holds_numbers(cells, at)]
    numbers = [at for at in range(cells.width) if at not in words][:20]
    if not numbers:
        return []
    labelled = _says(cells, _ANY_LABEL)
    totals: set[int] = set()
    if marked := cells.ask(f"SELECT n FROM cells WHERE {labelled} LIMIT 1"):
        lacking = _lacking(cells, words)
        totals.update(n for (n,) in cells.ask(f"SELECT n FROM cells WHERE {_says(cells, _TOTAL)} AND {lacking}"))
        totals.update(n for at in numbers for n in _subtotals(cells, at, lacking))
    for last, is_labelled, *values in cells.ask(
        f"SELECT n, {labelled}, * EXCLUDE (n) FROM cells ORDER BY n DESC LIMIT 3"
    ):
        unlabelled = words and not any(values[at] for at in words)
        if not (is_labelled or unlabelled):
            break
        if any(_sums_up_table(cells, at, last, fewest=2 if is_labelled else 3) for at in numbers):
            totals.add(last)
    notes = []
    if totals:
        cells.remove(f"n IN ({', '.join(map(str, totals))})")
        notes.append(f"{len(totals):,} row(s) of totals, first row {min(totals)}, are left out")
    if marked and (kept := cells.ask(f"SELECT n FROM cells WHERE {labelled} LIMIT 1")):
        notes.append(f"row {kept[0][0]} is named like a total but could be data, so it is kept")
    return notes


def _says(cells: Cells, label: str) -> str:
    first_cell = f"coalesce({', '.join(f'c{at}' for at in range(min(cells.width, 4)))}, '')"
    return f"regexp_full_match({first_cell}, {literal(label)})"


def _holds_numbers(cells: Cells, at: int) -> bool:
    sample = cells.sample(at)
    return (
        sum(bool(re.fullmatch(r"\W{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,3}", value)) for value in sample)
        > len(sample) / 2
    )


def _lacking(cells: Cells, words: list[int]) -> str:
    """The condition that a row is empty where every unlabelled row has a word."""
    labelled = _says(cells, _ANY_LABEL)
    full = [at for at in words if not cells.ask(f"SELECT 1 FROM cells WHERE c{at} ISNULL AND NOT {labelled} LIMIT 1")]
    return f"({' OR '.join(f'c{at} ISNULL' for at in full) or 'false'})"


def _amounts(at: int) -> list[str]:
    """A column as numbers, under each decimal mark."""
    return [f"try_cast(replace(regexp_replace(c{at}, '[^-0-9{mark}]', '', 'g'), ',', '.') AS DOUBLE)" for mark in ".,"]


def _subtotals(cells: Cells, at: int, lacking: str) -> Iterator[int]:
    """The labelled rows that hold the sum of the rows since the labelled one before."""
    for amount in _amounts(at):
        for (number,) in cells.ask(
            f"SELECT max(n) FROM (SELECT n, {amount} AS amount, {_says(cells, _ANY_LABEL)} AS labelled,"
            f" labelled AND {lacking} AS lacks, sum(labelled::INT) OVER (ORDER BY n DESC) AS block FROM cells)"
            " GROUP BY block HAVING (count(amount) > 2 OR bool_or(lacks)) AND sum(amount) <> 0"
            f" AND abs(sum(amount) FILTER (labelled) - sum(amount) FILTER (NOT labelled)) < {_ROUNDING}"
        ):
            yield number


def _sums_up_table(cells: Cells, at: int, last: int, fewest: int) -> bool:
    """Whether a row holds the sum, or under that label the average, of all the data above it."""
    data = f"n < {last} AND NOT {_says(cells, _ANY_LABEL)}"
    for amount in _amounts(at):
        [(above, count, stated, is_average)] = cells.ask(
            f"SELECT sum({amount}) FILTER ({data}), count({amount}) FILTER ({data}), sum({amount}) FILTER (n = {last}),"
            f" bool_or({_says(cells, _AVERAGE)}) FILTER (n = {last}) FROM cells"
        )
        if count >= fewest and stated and math.isclose(above / (count if is_average else 1), stated, abs_tol=_ROUNDING):
            return True
    return False
