"""A change set as tables in words: one for each tool, with a row for each change and a column for each argument."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from surefoot.engine.gate import LATER
from surefoot.formatting import visible
from surefoot.util.english import words_of
from surefoot.values.preview import clip
from surefoot.values.types import Image, Secret, holds
from surefoot.views.values import Data
from surefoot.views.wording import call_in_words, in_words, label

Stored = Mapping[str, Any]  # A change, as its request holds it.
_LONGEST = 100_000  # Characters. What is approved must be what was shown, so a longer argument is marked as cut.
# A column of numbers has a total if they have fractions or its name is of an amount, unless the name says otherwise.
_AMOUNTS = re.compile(r"(amount|total|sum|cost|fee|credit|cent|quantity|qty|count|point|hour)s?|quantities|units")
_NOT_AMOUNTS = re.compile(
    r"id|no|number|code|version|unit|per|rate|ratio|percent(age)?|score|limit|min|max|time(out|stamp)?"
    r"|temperature|lat(itude)?|lo?ng?|longitude|x|y"
)
_UNITS = ("currency", "currency_code", "unit")
_SHORT_CALL = r"""\((?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)  """  # As the built-in previews begin.


class _Column(NamedTuple):
    is_amount: bool
    places: int  # After the point, at the least.


class ChangeTable:
    def __init__(self, changes: Sequence[Stored]) -> None:
        self._numbers = {change["step"]: change["id"] for change in changes}
        self._by_tool: defaultdict[str, list[Stored]] = defaultdict(list)
        values: defaultdict[str, defaultdict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for change in changes:
            self._by_tool[change["tool"]].append(change)
            for name, value in (change["arguments"] | dict.fromkeys(change.get("unknown", ()))).items():
                values[change["tool"]][name].append(value)
        self._columns = {
            tool: {name: _column(name, each) for name, each in values[tool].items()} for tool in self._by_tool
        }

    def groups(self) -> Iterator[Data]:
        for tool, changes in self._by_tool.items():
            columns = self._columns[tool]
            yield {
                "tool": tool,
                "title": label(tool),
                "undoable": all(change["undoable"] for change in changes),
                "columns": [
                    {"name": name, "label": label(name), "is_amount": each.is_amount, "is_unit": name in _UNITS}
                    for name, each in columns.items()
                ],
                "rows": list(map(self._row, changes)),
            }

    def cell(self, tool: str, name: str, value: Any) -> Data:
        """An amount comes exact as well, for the page's totals."""
        column = self._columns[tool].get(name)
        if not (column and column.is_amount and _is_number(value)):
            return cell(value)
        exact = Decimal(str(value))
        places = _places(exact, column.places)
        return {"text": f"{exact:,.{places}f}", "amount": f"{exact:.{places}f}"}

    def _row(self, change: Stored) -> Data:
        tool, unknown, needs = change["tool"], change.get("unknown", {}), set()

        def later(mark: re.Match[str]) -> str:
            if number := self._numbers.get(mark[0].removeprefix("<known after ")[:-1]):
                needs.add(number)
            return f"[known after change {number}]" if number else "[known later]"

        cells = {name: self.cell(tool, name, value) for name, value in change["arguments"].items()}
        for name, form in unknown.items():
            cells[name] = cell(form) | {"is_later": True}
            cells[name]["text"] = LATER.sub(later, cells[name]["text"])
        for name in change.get("untrusted", {}).keys() & cells.keys():
            cells[name]["is_suspect"] = True
        remarks = {"May not come": not change.get("certain", True), "May be a repeat": change.get("may_repeat")}
        row = {
            "words": _has_preview(change) and _preview(change),
            "diff": change.get("diff"),
            "done": change["done"],
            "needs": sorted(needs),
            "remarks": [text for text, holds in remarks.items() if holds],
            "warnings": list(map(visible, change.get("warnings", ()))),
        }
        cells_in_order = [cells.get(name) for name in self._columns[tool]]
        return {"id": change["id"], "cells": cells_in_order} | {name: each for name, each in row.items() if each}


def cell(value: Any) -> Data:
    """One argument."""
    text = in_words(value)
    flags = {"is_cut": len(text) > _LONGEST, "is_fixed": holds(value, (bytes, Image, Secret))}
    return {"text": clip(text, _LONGEST)} | {name: True for name, is_set in flags.items() if is_set}


def sums(calls: Iterable[tuple[str, Mapping[str, Any]]]) -> Iterator[str]:
    """A line for each amount of each tool that is called more than once, as in "Refund, total amount: 42.50 EUR"."""
    by_tool: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for tool, arguments in calls:
        by_tool[tool].append(arguments)
    for tool, rows in by_tool.items():
        for name in dict.fromkeys(name for row in rows if len(rows) > 1 for name in row):
            if (column := _column(name, [row.get(name) for row in rows])).is_amount:
                yield f"{label(tool)}, total {label(name).lower()}: {_sum(rows, name, column.places)}"


def _sum(rows: list[Mapping[str, Any]], name: str, places: int) -> str:
    """Apart for each unit."""
    by_unit: defaultdict[str, Decimal] = defaultdict(Decimal)
    for row in (row for row in rows if _is_number(row.get(name))):
        unit = next((clip(" ".join(in_words(row[key]).split()), 40) for key in _UNITS if key in row), "")
        by_unit[unit] += Decimal(str(row[name]))
    parts = [f"{total:,.{_places(total, places)}f} {unit}".strip() for unit, total in by_unit.items()]
    unknown = sum(row.get(name) is not None and not _is_number(row[name]) for row in rows)
    return " and ".join(parts + [f"{unknown:,} not known"] * bool(unknown))


def _places(amount: Decimal, least: int) -> int:
    return max(-int(amount.as_tuple().exponent), least)


def change_in_words(change: Stored) -> str:
    """One line: what its tool's preview says, or else the call."""
    if _has_preview(change):
        return visible(change["summary"])
    return LATER.sub("[known later]", call_in_words(change["tool"], change["arguments"] | change.get("unknown", {})))


def _has_preview(change: Stored) -> bool:
    """Otherwise its summary only writes out the call."""
    names = "|".join(map(re.escape, [*change["arguments"], *change.get("unknown", ())]))
    return not re.fullmatch(rf"{re.escape(change['tool'])}\((?:(?:{names})=.*)?\)", change["summary"], re.DOTALL)


def _preview(change: Stored) -> str:
    """Without the call that it may begin with, which the columns show."""
    summary = change["summary"]
    if short := re.match(re.escape(change["tool"]) + _SHORT_CALL, summary):
        summary = re.sub(r"^\+(\d+) -(\d+) ?", r"Lines: \1 added, \2 removed", summary[short.end() :])
    return visible(summary)


def _column(name: str, values: list[Any]) -> _Column:
    words, numbers = [word.lower() for word in words_of(name)], list(filter(_is_number, values))
    has_fractions = any(not isinstance(each, int) for each in numbers)
    is_amount = bool(numbers) and (has_fractions or any(map(_AMOUNTS.fullmatch, words)))
    return _Column(is_amount and not any(map(_NOT_AMOUNTS.fullmatch, words)), 2 * has_fractions)


def _is_number(value: Any) -> bool:
    """Of a size that can be written out."""
    if type(value) is int:
        return abs(value) < 10**30
    return type(value) in (float, Decimal) and (exact := Decimal(str(value))).is_finite() and abs(exact.adjusted()) < 30
