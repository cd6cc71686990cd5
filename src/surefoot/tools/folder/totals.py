"""Rows of totals, which would be counted twice if they were taken for data."""

import math
import re

from surefoot.tools.folder.staging import Cells, literal

_LABEL = (
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|gesamt|gesamtsumme|итого|合计|合計"
    r"|average|mean)( \(.*\))? ?:?|.* (sub)?total:?|total .*"
)


def remove_totals(cells: Cells) -> list[str]:
    """A label alone is no proof, as "Total" may be a name. The row must add up, or lack what every other row has."""
    words = [at for at in range(cells.width) if not _holds_numbers(cells, at)]
    numbers = [at for at in range(cells.width) if at not in words]
    if not numbers:
        return []
    first_cell = f"coalesce({', '.join(f'c{at}' for at in range(min(cells.width, 4)))})"
    labelled = f"regexp_full_match({first_cell}, {literal(_LABEL)})"
    marked = [number for (number,) in cells.ask(f"SELECT n FROM cells WHERE {labelled} LIMIT 1")]
    totals = _lacking(cells, words, labelled) if marked else []
    if totals:
        cells.remove(f"n IN ({', '.join(map(str, totals))})")
    for last, is_labelled, *values in cells.ask(
        f"SELECT n, {labelled}, * EXCLUDE (n) FROM cells ORDER BY n DESC LIMIT 3"
    ):
        unlabelled = words and not any(values[at] for at in words)
        if not (is_labelled or unlabelled):
            break
        if any(_adds_up(cells, at, last) for at in numbers[:20]):
            cells.remove(f"n = {last}")
            totals.append(last)
    notes = [f"{len(totals):,} row(s) of totals, first row {min(totals)}, are left out"] if totals else []
    if marked and (kept := cells.ask(f"SELECT n FROM cells WHERE {labelled} LIMIT 1")):
        notes.append(f"row {kept[0][0]} is named like a total but could be data, so it is kept")
    return notes


def _holds_numbers(cells: Cells, at: int) -> bool:
    sample = cells.sample(at)
    return (
        sum(bool(re.fullmatch(r"\W{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,3}", value)) for value in sample)
        > len(sample) / 2
    )


def _lacking(cells: Cells, words: list[int], labelled: str) -> list[int]:
    full = [
        at
        for at in words
        if not cells.ask(f"SELECT 1 FROM cells WHERE c{at} ISNULL AND {labelled} IS NOT TRUE LIMIT 1")
    ]
    lacks = " OR ".join(f"c{at} ISNULL" for at in full) or "false"
    return [number for (number,) in cells.ask(f"SELECT n FROM cells WHERE {labelled} AND ({lacks})")]


def _adds_up(cells: Cells, at: int, last: int) -> bool:
    for mark in ".,":
        value = f"try_cast(replace(regexp_replace(c{at}, '[^-0-9{mark}]', '', 'g'), ',', '.') AS DOUBLE)"
        [(above, count, total)] = cells.ask(
            f"SELECT sum({value}) FILTER (n < {last}), count({value}) FILTER (n < {last}),"
            f" sum({value}) FILTER (n = {last}) FROM cells"
        )
        if count > 1 and total and math.isclose(above, total, abs_tol=0.0051):
            return True
    return False
