"""The public `Schedule`, its forecast of times and slack, and its form as text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.arguments import bind
from surefoot.tools.names import dotted_identifier, identifier
from surefoot.tools.tool import Tool
from surefoot.tools.tool import tool as make_tool
from surefoot.util import clock
from surefoot.world.timing.activities import (
    FOREVER,
    SECOND,
    Activity,
    After,
    Clause,
    During,
    Limit,
    Span,
    ToolOrName,
    When,
    seconds,
    span,
    time_text,
    tool_name,
    when,
)
from surefoot.world.timing.dispatch import is_controllable
from surefoot.world.timing.network import Inconsistent, Network, Points

_MOST_IN_A_CHAIN = 8  # Each call in a chain is one level of nesting, and those are limited.


class Schedule:
    """A set of tool calls with constraints on their times.

    They run side by side, each as early as its constraints let it. `by` is a deadline for all.
    """

    def __init__(self, *, by: When | None = None) -> None:
        self._deadline = None if by is None else when(by)
        self._steps: list[Activity] = []
        self._rules: list[Activity] = []
        self._tools: dict[Any, Tool] = {}  # Making one from a function is slow.

    def add(self, tool: ToolOrName, /, *args: Any, **kwargs: Any) -> Activity:
        """Add a step that calls the tool with these arguments."""
        self._steps.append(step := Activity(self, *self._call(tool, args, kwargs, whole=True)))
        return step

    def every(self, tool: ToolOrName, /, *args: Any, **kwargs: Any) -> Activity:
        """Add a rule for each step that calls the tool with these arguments, whatever its others are."""
        self._rules.append(rule := Activity(self, *self._call(tool, args, kwargs, whole=False), is_rule=True))
        return rule

    def forecast(self) -> "Forecast":
        """Work out when each step would run if it began now. Raises Inconsistent if it cannot be kept."""

        return Forecast(self)

    def plan(self) -> str:
        """A plan that runs it, and answers with the list of its steps' results."""
        text = str(self)
        is_plain = '"""' not in text and "\\" not in text
        return f'answer(timed("""\n{text}"""))\n' if is_plain else f"answer(timed({text!r}))\n"

    def __str__(self) -> str:
        """The text that a plan's `timed` step takes."""

        return _format_schedule(self)

    def _call(
        self, given: ToolOrName, args: tuple[Any, ...], kwargs: dict[str, Any], whole: bool
    ) -> tuple[str, dict[str, Any]]:
        if isinstance(given, str):
            if args:
                raise SurefootError(f"Only the name of {given!r:.80} is given, so pass its arguments by name.")
            return given, kwargs
        tool_name(given, "a tool")
        if not isinstance(given, Tool):
            given = self._tools.get(given) or self._tools.setdefault(given, make_tool(given))
        arguments, faults = bind(given, args, kwargs)
        if messages := [message for code, message in faults if whole or code != "missing-argument"]:
            raise SurefootError(" ".join(messages))
        return given.name, arguments


@dataclass(frozen=True)
class Window:
    """When a step runs, in seconds from the schedule's start, if every call takes its least time."""

    start: float
    end: float
    slack: float  # How much later it may end. Infinite if nothing limits that.


class Forecast:
    """The times and slack of a schedule's steps. `forecast[step]` is that step's window."""

    def __init__(self, schedule: Schedule) -> None:
        self._network = Network(schedule, clock.now())
        self._points = dict(zip(schedule._steps, self._network.steps, strict=True))
        self._earliest = self._network.earliest()
        self._latest = self._network.latest()

    def __getitem__(self, step: Activity) -> Window:
        points, earliest = self._of(step), self._earliest.values
        slack = self._slack(points.end)
        return Window(
            _rounded(earliest[points.start]),
            _rounded(earliest[points.end]),
            _rounded(slack) if slack < FOREVER // 2 else math.inf,
        )

    @property
    def end(self) -> float:
        """When the last step ends."""
        return _rounded(max(self._earliest.values))

    @cached_property
    def certain(self) -> bool:
        """Whether the schedule as written is kept however long each call takes, within what `takes` says."""
        return is_controllable(self._network)

    def delay(self, step: Activity, by: Span) -> None:
        """Have a step end so much later. Past its slack, this raises Inconsistent and changes nothing."""
        points, delay = self._of(step), span(by)
        end = self._earliest.values[points.end] + delay
        if delay > self._slack(points.end):
            raise Inconsistent(
                f"{points.label} would end at {time_text(end)}, which is too late for these to hold",
                (edge.words for edge, _ in self._latest.trail(points.end)),
            )
        self._earliest.values[points.end], self._earliest.causes[points.end] = end, None
        self._earliest.spread(points.end)

    def _slack(self, point: int) -> int:
        return -self._latest.values[point] - self._earliest.values[point]

    def _of(self, step: Activity) -> Points:
        if not isinstance(step, Activity) or step not in self._points:
            raise SurefootError(f"{step!r:.80} is not a step of this forecast. Give what add() returned.")
        return self._points[step]


def _rounded(time: int) -> float:
    """Round to milliseconds, which hides the instant that a call of unknown length is taken to need."""
    return seconds(round(time / (SECOND // 1000)) * (SECOND // 1000))


# A schedule as text, which is what a person approves and what the journal keeps


def _format_schedule(schedule: Schedule) -> str:
    activities = [*schedule._steps, *schedule._rules]
    places = {activity: place for place, activity in enumerate(activities, 1)}
    names = {activity: f"{identifier(activity._tool)}_{place}" for activity, place in places.items()}
    partners = {_partner(clause) for activity in activities for clause in activity._clauses}
    lines = [] if schedule._deadline is None else [f"schedule.by({_time(schedule._deadline)})"]
    afterwards = []
    for activity in activities:
        chained = list(_durations(activity))
        apart: list[str] = []
        for clause in activity._clauses:
            partner = _partner(clause)
            fits = len(chained) < _MOST_IN_A_CHAIN and (partner is None or places[partner] < places[activity])
            (chained if fits else apart).append(_clause(clause, names))
        name = f"{names[activity]} = " if apart or activity in partners else ""
        lines.append(name + _head(activity) + "".join(chained))
        afterwards += [names[activity] + words for words in apart]
    return "".join(f"{line}\n" for line in (*lines, *afterwards))


def _partner(clause: Clause) -> Activity | None:
    return clause.other if not isinstance(clause, Limit) and isinstance(clause.other, Activity) else None


def _head(activity: Activity) -> str:
    for name, value in activity._arguments.items():
        if not _is_literal(value):
            raise SurefootError(
                f"{activity} has an argument {name!r} that cannot be written in a schedule. "
                "Give it as text, numbers, lists and dicts, which the tool's type hints convert."
            )
    arguments = [f"{identifier(name)}={value!r}" for name, value in activity._arguments.items()]
    if activity._is_rule:
        return f"schedule.every({', '.join([repr(activity._tool), *arguments])})"
    return f"{dotted_identifier(activity._tool, ())}({', '.join(arguments)})"


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_literal, value.items() if isinstance(value, dict) else value))
    return math.isfinite(value) if type(value) is float else type(value) in (str, int, bool, bytes, type(None))


def _durations(activity: Activity) -> Iterator[str]:
    if takes := activity._takes:
        yield f".takes({', '.join(map(_time, dict.fromkeys(takes)))})"
    if lasts := activity._lasts:
        yield f".lasts({', '.join(_time(each) for each in lasts if each is not None)})"
    if activity._timelines:
        yield f".on({', '.join(map(repr, activity._timelines))})"


def _clause(clause: Clause, names: dict[Activity, str]) -> str:
    def named(other: Activity | str) -> str:
        return repr(other) if isinstance(other, str) else names[other]

    match clause:
        case During(other):
            return f".during({named(other)})"
        case Limit(side, kind, time):
            is_usual = (side == "end") == (kind == "by")
            return f"{'' if is_usual else f'.{side}'}.{kind}({_time(time)})"
        case After(side, other, other_side, wait, within):
            words = [named(other) + ".start" * (other_side == "start")]
            words += [f"wait={_time(wait)}"] if wait else []
            words += [] if within is None else [f"within={_time(within)}"]
            return f"{'.end' * (side == 'end')}.after({', '.join(words)})"


def _time(time: int | datetime) -> str:
    return repr(time.isoformat() if isinstance(time, datetime) else seconds(time))
