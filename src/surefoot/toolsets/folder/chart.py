"""The chart tool."""

import io
import math
import re
import textwrap
import threading
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from surefoot.errors import SurefootError
from surefoot.tools.context import PreviewContext, ToolContext
from surefoot.tools.faults import clipped, listed, shown
from surefoot.toolsets.folder.files import Writer, Written
from surefoot.toolsets.options import FolderLimits
from surefoot.util.english import counted, suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Kind = Literal["bar", "line", "scatter", "pie"]

_LOCK = threading.Lock()  # Matplotlib's settings and fonts are shared by all threads.
_MOST_SERIES = 10  # After that the colours repeat.
_THOUSANDS = "{x:,.12g}"
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 12),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "date.converter": "concise",
    "svg.fonttype": "none",
}


class Charts:
    """The chart tool."""

    def __init__(self, writer: Writer, limits: FolderLimits) -> None:
        self._writer = writer
        self._limits = limits

    def chart(
        self,
        rows: list[dict[str, Any]],
        x: str,
        y: str | list[str],
        kind: Kind = "bar",
        title: str = "",
        path: str = "chart.png",
        *,
        context: ToolContext,
    ) -> Written:
        """Draw the columns x and y of rows, and save the chart as an image."""
        ending = PurePosixPath(path).suffix.lower()[1:]
        if ending not in ("png", "jpg", "jpeg", "svg", "pdf"):
            raise SurefootError(f"Cannot save a chart as {path!r}. End the path in .png, .jpg, .svg or .pdf.")
        return self._writer.save(path, _drawn(rows, x, y, kind, title, ending, self._limits), context)

    def preview(self, arguments: dict[str, Any], context: PreviewContext) -> str:
        path, kind, x, y, title = (arguments[name] for name in ("path", "kind", "x", "y", "title"))
        drawn = f"a {kind} chart of {y!r} by {x!r}, from {counted(len(arguments['rows']), 'row')}"
        fate = self._writer.previews.of_picture(path, context)
        return f"chart({path!r})  {drawn}{f', titled {title!r}' * bool(title)}  ({fate})"


def is_chart(arguments: Mapping[str, Any], result: Any) -> bool:
    """Whether a call was one of this tool, under whichever name it was given."""
    is_written = isinstance(result, dict) and result.keys() == Written.__required_keys__
    return is_written and {"rows", "x", "y"} <= arguments.keys()


def redrawn(arguments: Mapping[str, Any]) -> bytes:
    """A call's chart as a PNG, drawn anew from its arguments. No file is read: that may be any other by now."""
    kind, title = arguments.get("kind", "bar"), arguments.get("title", "")
    return _drawn(arguments["rows"], arguments["x"], arguments["y"], kind, title, "png", FolderLimits())


def _drawn(
    rows: list[dict[str, Any]], x: str, y: str | list[str], kind: Kind, title: str, ending: str, limits: FolderLimits
) -> bytes:
    names = [y] if isinstance(y, str) else y
    if not rows:
        raise SurefootError("There are no rows to draw. Check the query that made them.")
    if not 1 <= len(names) <= (most := 1 if kind == "pie" else _MOST_SERIES):
        raise SurefootError(f"A {kind} chart takes at least one y column and at most {most}.")
    limits._check("chart_points", len(rows) * len(names), "The number of points", "Aggregate the rows.")
    places = _places(_column(rows, x), kind)
    if isinstance(places[0], str):
        count = len(set(places)) if kind == "scatter" else len(places)
        limits._check("chart_labels", count, "The number of labels", "Aggregate, or draw a line chart.")
    series = {name: _numbers(name, _column(rows, name)) for name in names}
    if all(math.isnan(value) for values in series.values() for value in values):
        raise SurefootError("The rows hold no numbers to draw. Check the query that made them.")
    return _picture(places, series, kind, x, title, ending)


def _column(rows: list[dict[str, Any]], name: str) -> list[Any]:
    if not any(name in row for row in rows):
        known = [repr(key) for key in rows[0]]
        near = suggest(name, map(str, rows[0]), any_case=True)
        raise SurefootError(f"The rows have no column {shown(name)}.{near} Columns: {listed(known)}.")
    return [row.get(name) for row in rows]


def _numbers(name: str, values: list[Any]) -> list[float]:
    for number, value in enumerate(values, 1):
        if value is not None and (not isinstance(value, int | float | Decimal) or value > 1e300 or value < -1e300):
            raise SurefootError(f"{shown(name)} is {clipped(repr(value))} in row {number}. y must hold finite numbers.")
    return [math.nan if value is None else float(value) for value in values]


def _places(values: list[Any], kind: Kind) -> list[Any]:
    """Numbers or times where the chart has a scale along x, else labels."""
    if kind in ("line", "scatter") and (known := [value for value in values if value is not None]):
        if all(isinstance(value, int | float | Decimal) for value in known):
            return _numbers("x", values)
        if all(isinstance(value, date) for value in values):
            return [v.replace(tzinfo=None) if isinstance(v, datetime) else datetime.combine(v, time()) for v in values]
    return ["(none)" if value is None else str(value).removesuffix(" 00:00:00") for value in values]


def _picture(places: list[Any], series: dict[str, list[float]], kind: Kind, x: str, title: str, ending: str) -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    with _LOCK, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 4.8), dpi=150, layout="constrained")
        axes = figure.add_subplot()
        if kind == "pie":
            _pie(axes, places, *series.values())
        else:
            marks = _bars(axes, places, series, x) if kind == "bar" else _points(axes, places, series, x, kind)
            if len(series) > 1:
                figure.legend(marks, [_label(name) for name in series], loc="outside right center", frameon=False)
        figure.suptitle(textwrap.fill(_label(title, 240), 75))
        picture = io.BytesIO()
        figure.savefig(picture, format=ending)
        return picture.getvalue()


def _bars(axes: "Axes", labels: list[str], series: dict[str, list[float]], x: str) -> list[Any]:
    upright = len(labels) * max(len(_label(label)) + 2 for label in labels) <= 80
    draw, along, across = (axes.bar, axes.xaxis, axes.yaxis) if upright else (axes.barh, axes.yaxis, axes.xaxis)
    width = 0.8 / len(series)
    marks = [
        draw([at - 0.4 + width * (nth + 0.5) for at in range(len(labels))], values, width)
        for nth, values in enumerate(series.values())
    ]
    along.set_ticks(range(len(labels)), [_label(label) for label in labels])
    along.set_label_text(_label(x))
    across.set_label_text(_label(next(iter(series))) if len(series) == 1 else "")
    across.set_major_formatter(_THOUSANDS)
    across.grid(True)
    if not upright:
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.figure.set(figheight=max(4.8, 1 + 0.22 * len(labels)))
    return list(marks)


def _points(axes: "Axes", places: list[Any], series: dict[str, list[float]], x: str, kind: Kind) -> list[Any]:
    if isinstance(places[0], str):
        positions = {label: at for at, label in enumerate(dict.fromkeys(places))}
        step = math.ceil(len(positions) / 25)
        labels = [_label(label) for label in positions][::step]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 60 else {}
        axes.set_xticks(range(0, len(positions), step), labels, **slant)
        places = [positions[label] for label in places]
    elif all(isinstance(place, float) and place.is_integer() for place in places):
        axes.locator_params(axis="x", integer=True)  # No year 2024.5.
    order = sorted((at for at, place in enumerate(places) if place == place), key=places.__getitem__)
    style = "o" if kind == "scatter" else "o-" if len(places) <= 60 else "-"
    marks = [
        axes.plot([places[at] for at in order], [values[at] for at in order], style, markersize=4)[0]
        for values in series.values()
    ]
    axes.set(xlabel=_label(x), ylabel=_label(next(iter(series))) if len(series) == 1 else "")
    axes.yaxis.set_major_formatter(_THOUSANDS)
    axes.grid(True)
    return marks


def _pie(axes: "Axes", labels: list[str], values: list[float]) -> None:
    if not all(value >= 0 for value in values) or not any(values) or len(values) > _MOST_SERIES:
        raise SurefootError(f"A pie takes up to {_MOST_SERIES} numbers, none negative or missing. Draw a bar chart.")
    axes.pie(values, startangle=90, counterclock=False, wedgeprops={"edgecolor": "white"})
    shares = [f"{_label(label)} ({value / sum(values):.1%})" for label, value in zip(labels, values, strict=True)]
    axes.legend(axes.patches, shares, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _label(text: str, length: int = 40) -> str:
    return clipped(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text), length)
