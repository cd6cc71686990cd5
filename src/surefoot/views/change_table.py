"""A change set as tables in words: one for each tool, with a row for each change and a column for each argument."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from surefoot.engine.gate import LATER
from surefoot.formatting import visible
from surefoot.values.preview import clip
from surefoot.values.types import Image, Secret, holds
from surefoot.views.totals import amount_in, columns_of, is_number
from surefoot.views.values import Data
from surefoot.views.wording import call_in_words, in_words, label

Stored = Mapping[str, Any]  # A change, as its request holds it.
_LONGEST = 100_000  # Characters. What is approved must be what was shown, so a longer argument is marked as cut.
_SHORT_CALL = r"""\((?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)  """  # As the built-in previews begin.


class ChangeTable:
    def __init__(self, changes: Sequence[Stored]) -> None:
        self._numbers = {change["step"]: change["id"] for change in changes}
        self._by_tool: defaultdict[str, list[Stored]] = defaultdict(list)
        for change in changes:
            self._by_tool[change["tool"]].append(change)
        self._columns = {
            tool: columns_of([each["arguments"] | each.get("unknown", {}) for each in own])
            for tool, own in self._by_tool.items()
        }

    def groups(self) -> Iterator[Data]:
        for tool, changes in self._by_tool.items():
            columns = self._columns[tool]
            yield {
                "tool": tool,
                "title": label(tool),
                "undoable": all(change["undoable"] for change in changes),
                "columns": [{"name": name, "label": label(name)} | each._asdict() for name, each in columns.items()],
                "rows": list(map(self._row, changes)),
            }

    def cell(self, change: Stored, name: str, value: Any) -> Data:
        """An amount comes exact as well, for the page's totals."""
        columns = self._columns[change["tool"]]
        if not (name in columns and columns[name].is_amount and is_number(value)):
            return cell(value) | ({"is_none": True} if value is None else {})
        exact = amount_in(change["arguments"] | {name: value}, name, columns)
        return {"text": f"{exact:,f}", "amount": f"{exact:f}"}

    def _row(self, change: Stored) -> Data:
        tool, unknown, needs = change["tool"], change.get("unknown", {}), set()

        def later(mark: re.Match[str]) -> str:
            if number := self._numbers.get(mark[0].removeprefix("<known after ")[:-1]):
                needs.add(number)
            return f"[known after change {number}]" if number else "[known later]"

        cells = {name: self.cell(change, name, value) for name, value in change["arguments"].items()}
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
            "is_uncertain": remarks["May not come"],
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
