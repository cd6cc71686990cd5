"""The parts of a schedule: times as people write them, activities, and the constraints on them.

Inside, times are whole microseconds, so that sums are exact.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any, Literal, Protocol, Self

from surefoot.errors import SurefootError
from surefoot.tools.tool import Tool
from surefoot.tools.tool import tool as make_tool
from surefoot.values.preview import call_text

Span = float | Fraction | str | timedelta
When = Span | datetime

SECOND = 1_000_000
FOREVER = 10**30
_LONGEST = 100 * 365 * 86_400
_YEARS = range(1971, 3000)  # Some systems have no local time for others.
_UNITS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_PART = re.compile(r"\s*(\d{1,12}(?:\.\d{1,12})?)\s*([a-z]+)\s*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FORMS = 'seconds, a timedelta, or text such as "90s" or "1h30m"'
Side = Literal["start", "end"]
ToolOrName = Callable[..., Any] | str


def span(given: object, forms: str = _FORMS) -> int:
    """Parse a length of time into microseconds."""
    amount = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, str) and (parts := _PART.findall(text := given.lower())) and not _PART.sub("", text):
        amount = sum(float(count) * _UNITS.get(unit, float("nan")) for count, unit in parts)
    if isinstance(amount, bool) or not isinstance(amount, int | float | Fraction) or amount != amount:
        raise SurefootError(f"{given!r:.80} is not a time. Give {forms}.")
    if not 0 <= amount <= _LONGEST:
        raise SurefootError(f"A time is between 0 and 100 years, and {given!r:.80} is not.")
    return round(amount * SECOND)


def when(given: object) -> int | datetime:
    """Parse a point in time: so long after the schedule starts, or a time of day. One with no zone is local."""
    if isinstance(given, str) and _DATE.match(given):
        try:
            given = datetime.fromisoformat(given)
        except ValueError as error:
            raise SurefootError(f"{given!r:.80} is not a date and time: {error}.") from None
    if isinstance(given, datetime):
        if given.year not in _YEARS:
            raise SurefootError(f"A date is in the years {_YEARS[0]} to {_YEARS[-1]}, and {given} is not.")
        return given if given.tzinfo else given.astimezone()
    return span(given, f"a datetime, or a time from the start: {_FORMS}")


def since(origin: datetime, moment: datetime) -> int:
    return round((moment.timestamp() - origin.timestamp()) * SECOND)


def seconds(time: int) -> float:
    return time // SECOND if time % SECOND == 0 else time / SECOND


def time_text(time: int | datetime) -> str:
    if isinstance(time, datetime):
        return time.isoformat(" ", "seconds")
    return f"{time / SECOND:,.3f}".rstrip("0").rstrip(".") + " s"


@dataclass(frozen=True)
class After:
    """A constraint: one side of an activity comes `wait` to `within` after one side of another."""

    side: Side
    other: "Activity | str"  # Or the name of a tool, one of whose steps is meant.
    other_side: Side
    wait: int
    within: int | None


@dataclass(frozen=True)
class During:
    """A constraint: an activity starts and ends while another lasts."""

    other: "Activity | str"


@dataclass(frozen=True)
class Limit:
    """A constraint: a release time or a deadline for one side of an activity."""

    side: Side
    kind: Literal["not_before", "by"]
    time: int | datetime


Clause = After | During | Limit


class Activity:
    """One step of a schedule, or a rule for every step of a kind. Each method gives it back, so they can be chained."""

    def __init__(self, schedule: "Stated", tool: str, arguments: dict[str, Any], is_rule: bool = False) -> None:
        self._schedule = schedule
        self._tool = tool
        self._arguments = arguments
        self._is_rule = is_rule
        self._takes: tuple[int, int] | None = None
        self._lasts: tuple[int, int | None] | None = None
        self._timelines: list[str] = []
        self._clauses: list[Clause] = []
        # A world model gives these two: the duration that no rule overrides, and the calls that must have returned.
        self._usual: tuple[int, int] | None = None
        self._needs: list[Activity] = []

    def __repr__(self) -> str:
        return "every " * self._is_rule + call_text(self._tool, self._arguments)

    @property
    def start(self) -> "Moment":
        """The moment at which it starts."""
        return Moment(self, "start")

    @property
    def end(self) -> "Moment":
        """The moment at which it ends."""
        return Moment(self, "end")

    def takes(self, least: Span, most: Span | None = None) -> Self:
        """Say how long its call is expected to take. The step still ends when the tool returns."""
        self._takes = _ordered(span(least), span(least if most is None else most))
        return self

    def lasts(self, at_least: Span = 0, at_most: Span | None = None) -> Self:
        """Say that its call sets up something that then holds, such as a grip, until the schedule ends it."""
        self._lasts = (span(at_least), None) if at_most is None else _ordered(span(at_least), span(at_most))
        return self

    def on(self, *timelines: str) -> Self:
        """Put it on timelines, each of which has one step at a time, in the order added. "{robot}" is that argument."""
        if not timelines or not all(isinstance(name, str) and name for name in timelines):
            raise SurefootError(f'on() takes the names of timelines, such as on("robot"), not {timelines!r:.80}.')
        self._timelines += timelines
        return self

    def after(self, *others: "Activity | Moment | ToolOrName", wait: Span = 0, within: Span | None = None) -> Self:
        """Start it once the others have ended: `wait` later at least, and `within` at most."""
        self.start.after(*others, wait=wait, within=within)
        return self

    def during(self, other: "Activity | ToolOrName") -> Self:
        """Start and end it while the other lasts."""
        self._clauses.append(During(self._partner(other)))
        return self

    def not_before(self, time: When) -> Self:
        """Set its release time, before which it does not start."""
        self.start.not_before(time)
        return self

    def by(self, time: When) -> Self:
        """Set the deadline for its end."""
        self.end.by(time)
        return self

    def _partner(self, other: object) -> "Activity | str":
        if not isinstance(other, Activity):
            return tool_name(other, "a step of the schedule or a tool")
        if other._is_rule:
            raise SurefootError(f"{self} cannot refer to {other}, which is a rule. Name the tool itself.")
        if other._schedule is not self._schedule:
            raise SurefootError(f"{self} cannot refer to {other}, which is a step of another schedule.")
        return other


@dataclass(frozen=True)
class Moment:
    """The start or the end of an activity."""

    _activity: Activity
    _side: Side

    def after(self, *others: "Activity | Moment | ToolOrName", wait: Span = 0, within: Span | None = None) -> Activity:
        """Put it after the others' ends, or after those moments: `wait` later at least, and `within` at most."""
        gaps = (span(wait), None) if within is None else _ordered(span(wait), span(within))
        for other in others:
            partner = other._activity if isinstance(other, Moment) else other
            side: Side = other._side if isinstance(other, Moment) else "end"
            self._activity._clauses.append(After(self._side, self._activity._partner(partner), side, *gaps))
        return self._activity

    def not_before(self, time: When) -> Activity:
        """Put it at this time or later."""
        self._activity._clauses.append(Limit(self._side, "not_before", when(time)))
        return self._activity

    def by(self, time: When) -> Activity:
        """Put it at this time or earlier."""
        self._activity._clauses.append(Limit(self._side, "by", when(time)))
        return self._activity


class Stated(Protocol):
    """What a schedule states, which is all that its network is made from."""

    _deadline: int | datetime | None
    _steps: list[Activity]
    _rules: list[Activity]


def tool_name(tool: object, wanted: str) -> str:
    if isinstance(tool, str):
        return tool
    if not callable(tool):
        raise SurefootError(f"{tool!r:.80} is not {wanted}. Give a tool uncalled, as in add(fetch, 'lid').")
    return tool.name if isinstance(tool, Tool) else getattr(tool, "__name__", "") or make_tool(tool).name


def _ordered(least: int, most: int) -> tuple[int, int]:
    if least > most:
        raise SurefootError(f"The least time, {time_text(least)}, is more than the most, {time_text(most)}. Swap them.")
    return least, most
