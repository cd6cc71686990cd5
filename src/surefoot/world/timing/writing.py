"""A schedule as text, in the words that made it. That text is what a person approves and what the journal keeps."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.names import dotted_identifier, identifier
from surefoot.world.timing.schedule import Activity, After, Clause, During, Limit, Schedule
from surefoot.world.timing.times import seconds

_MOST_IN_A_CHAIN = 8  # Each call in a chain is one level of nesting, and those are limited.


def written(schedule: Schedule) -> str:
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
