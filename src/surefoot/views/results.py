"""A run's answer, and its steps' arguments, results and charts: to show, to page through, and to take away whole.

Each has an address: `answer`, or `arguments@STEP`, `result@STEP` or `chart@STEP`. A path may follow the word, as in
`answer/2/0`. All of it comes from the journal.
"""

import csv
import io
import json
import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Literal

from surefoot.engine.state import StepRecord
from surefoot.errors import SurefootError
from surefoot.toolsets.folder.chart import is_chart, redrawn
from surefoot.values.codec import readable
from surefoot.values.preview import clip
from surefoot.values.types import Image, Row
from surefoot.views.reading import NotInRun, Reading
from surefoot.views.values import CONTAINERS, Data, grid, part_of, shown

Form = Literal["text", "json", "csv", "tsv"]
# The first of a kind's forms is the one that is copied. A spreadsheet takes pasted cells apart at tabs.
_FORMS: dict[str, list[Form]] = {
    "table": ["tsv", "csv", "json"],
    "list": ["tsv", "csv", "json"],
    "record": ["json"],
    "text": ["text"],
    "code": ["text"],
}
_ADDRESS = re.compile(r"(answer|arguments|result|chart)((?:/\d{1,9}){0,50})(?:@(.+))?", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d[\d,]*(\.\d*)?|\.\d+)([eE][-+]?\d+)?%?")
# A spreadsheet may split a line at a semicolon or a tab, as its locale says, and so begin a cell within ours.
_FORMULA = re.compile(r"(?:\A|(?<=[;\t\r\n]))(?=[ \0\xa0\ufeff\"]*[-+=@\uff0d\uff0b\uff1d\uff20])")


def result(reading: Reading, at: str, offset: int = 0) -> Data:
    """The value at an address as the page shows it, with what the page needs to ask for more of it."""
    value, is_prose, version = _find(reading, at)
    data = shown(value, is_prose, offset)
    forms = _FORMS.get(data["kind"], [])
    return data | {"source": {"run": reading.state.id, "at": at, "version": version, "forms": forms}}


def chart_of(reading: Reading, step: StepRecord) -> Data | None:
    """What stands for the picture of a step that drew a chart. Drawing takes a while, so the page asks for it apart."""
    if not (step.finished or step.source) or not is_chart(step.call.arguments, step.result):
        return None
    source = {"run": reading.state.id, "at": f"chart@{step.id}", "version": step.end_seq, "forms": []}
    return {"kind": "chart", "text": clip(str(step.result["path"]), 200), "source": source}


def exported(reading: Reading, at: str, form: Form) -> str:
    """All of the value at an address."""
    value = _find(reading, at)[0]
    if form in ("csv", "tsv"):
        return as_csv(value, "," if form == "csv" else "\t")
    return _as_text(value) if form == "text" else json.dumps(_data(value), ensure_ascii=False, indent=2)


def _find(reading: Reading, at: str) -> tuple[Any, bool, int]:
    """The value, whether it was written for people, and a number that changes if the value does."""
    part, path, step_id = match.groups() if (match := _ADDRESS.fullmatch(at)) else ("", "", None)
    step, finish = step_id and reading.step(step_id), reading.state.finish
    try:
        if part == "answer" and finish:
            found = finish.answer, True, finish.seq
        elif part == "arguments" and step:
            found = step.call.arguments, False, step.end_seq
        elif part == "result" and step and (step.finished or step.source):
            found = step.result, _is_prose(step), step.end_seq
        elif part == "chart" and step and chart_of(reading, step):
            found = reading.kept(("chart", step.id), step.end_seq, lambda: _chart(step)), False, step.end_seq
        else:
            raise LookupError(at)
        return part_of(found[0], map(int, path.split("/")[1:])), *found[1:]
    except LookupError:
        raise NotInRun(f"Run {reading.state.id} has no value at {at!r:.80}.") from None


def _is_prose(step: StepRecord) -> bool:
    """Whether a model wrote its result, or it is a Markdown file. Other text may be code, whose # is no heading."""
    return step.call.effect == "built-in" or str(step.call.arguments.get("path")).lower().endswith(".md")


def _chart(step: StepRecord) -> Image | str:
    try:
        return Image(redrawn(step.call.arguments))
    except (SurefootError, TypeError, ValueError, AttributeError) as error:  # The journal may hold any arguments.
        return f"The chart cannot be drawn here. {error}"


def _data(value: Any) -> Any:
    """As JSON data, in which a named tuple keeps its names."""
    if isinstance(value, dict | Row):
        items = (value.by_name() if isinstance(value, Row) else value).items()
        return {_as_text(key): _data(item) for key, item in items}
    return list(map(_data, value)) if isinstance(value, list | tuple) else readable(value)


def _as_text(value: Any) -> str:
    if isinstance(value, str | date | time | timedelta | Decimal):
        return str(value)
    data = _data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def as_csv(value: Any, delimiter: str = ",") -> str:
    """A table, or a list as one column. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not (value and isinstance(value, CONTAINERS)):
        raise NotInRun("Only a table or a list can be saved as CSV.")
    names, rows = grid(value) or ([], map(list, value.items()) if isinstance(value, dict) else ([v] for v in value))
    writer = csv.writer(out := io.StringIO(), delimiter=delimiter)
    writer.writerows(map(_inert, row) for row in ([names, *rows] if names else rows))
    return out.getvalue()


def _inert(cell: Any) -> str:
    text = "" if cell is None else _as_text(cell)
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)
