"""From a schedule to its network: rules are applied to steps, and all that is said of them becomes edges."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime

from surefoot.errors import SurefootError
from surefoot.values.equality import frozen
from surefoot.world.timing.network import ORIGIN, Bounds, Edge
from surefoot.world.timing.schedule import Activity, After, Clause, During, Limit, Schedule, Side
from surefoot.world.timing.times import FOREVER, since, spoken

_INSTANT = 1  # No call takes less, so steps that wait for each other in a circle are inconsistent.
_ARGUMENT = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Points:
    """Those of one step. Its call returns `least` to `most` after its start, which is also its end unless it lasts."""

    label: str
    start: int
    returned: int
    end: int
    least: int
    most: int

    def at(self, side: Side) -> int:
        return self.start if side == "start" else self.end

    @property
    def shortest(self) -> Edge:
        words = f"{self.label} takes at least {spoken(self.least)}" if self.least > _INSTANT else ""
        return Edge(self.start, self.returned, self.least, words)

    @property
    def longest(self) -> Edge:
        return Edge(self.returned, self.start, -self.most, f"{self.label} takes at most {spoken(self.most)}")


class Network:
    """Without an `origin`, what is said of times of day is left out. Rules do not bind the first `past` steps."""

    def __init__(self, schedule: Schedule, origin: datetime | None, past: int = 0) -> None:
        self.size = 1
        self.steps: list[Points] = []
        self.edges: list[Edge] = []  # All but the durations of calls, which are expected and cannot be demanded.
        self._origin = origin
        self._places = {activity: place for place, activity in enumerate(schedule._steps)}
        self._partners = _Partners(schedule._steps)
        rules = defaultdict(list)
        for rule in schedule._rules:
            rules[rule._tool].append(rule)
        said = [[step, *(rule for rule in rules[step._tool] if applies(rule, step))] for step in schedule._steps]
        for sources in said:
            self._add_points(sources)
        for place, activity in enumerate(schedule._steps[:past]):
            for clause in activity._clauses:
                self._add_clause(place, clause)
        last_on: dict[str, Points] = {}
        for place, sources in enumerate(said[past:], past):
            step = self.steps[place]
            self._add_to_timelines(step, sources, last_on)
            for needed in (self.steps[self._places[each]] for each in sources[0]._needs):
                self.edges.append(Edge(needed.returned, step.start, 0, f"{step.label} needs {needed.label} first"))
            for clause in (clause for source in sources for clause in source._clauses):
                self._add_clause(place, clause)
            if (deadline := schedule._deadline) is not None:
                self._add_limit(step, Limit("end", "by", deadline), "everything")

    def earliest(self) -> Bounds:
        """Raises Inconsistent if the constraints cannot all hold, however long each call takes within its bounds."""
        longest = [step.longest for step in self.steps if step.most < FOREVER]
        bounds = Bounds(self.size, [*self.edges, *(step.shortest for step in self.steps), *longest])
        bounds.drop(set(longest))  # From here on, a call that overruns is merely late.
        return bounds

    def latest(self) -> Bounds:
        return Bounds(self.size, [*self.edges, *(step.shortest for step in self.steps)], backwards=True)

    def _add_points(self, sources: list[Activity]) -> None:
        """What is said of the step itself goes before a rule, and a later rule before an earlier one."""
        by_weight = [sources[0], *sources[:0:-1]]
        lasts = next((each._lasts for each in by_weight if each._lasts), None)
        usual = sources[0]._usual or (0, 0 if lasts else FOREVER)
        least, most = next((each._takes for each in by_weight if each._takes), usual)
        start, label = self.size, repr(sources[0])
        step = Points(label, start, start + 1, start + 1 + bool(lasts), max(least, _INSTANT), max(most, _INSTANT))
        self.steps.append(step)
        self.size = step.end + 1
        self.edges.append(Edge(ORIGIN, start, 0, ""))
        if lasts:
            self.edges.append(Edge(step.returned, step.end, 0, ""))
            self.edges.append(Edge(start, step.end, lasts[0], f"{label} lasts at least {spoken(lasts[0])}"))
            if lasts[1] is not None:
                self.edges.append(Edge(step.end, start, -lasts[1], f"{label} lasts at most {spoken(lasts[1])}"))

    def _add_to_timelines(self, step: Points, sources: list[Activity], last_on: dict[str, Points]) -> None:
        names = (_timeline(name, sources[0]) for source in sources for name in source._timelines)
        for name in dict.fromkeys(names):
            if before := last_on.get(name):
                self.edges.append(Edge(before.end, step.start, 0, f"{step.label} follows {before.label} on {name!r}"))
            last_on[name] = step

    def _add_clause(self, place: int, clause: Clause) -> None:
        step = self.steps[place]
        if isinstance(clause, Limit):
            self._add_limit(step, clause, step.label)
            return
        given = clause.other
        other = self.steps[self._partners.find(place, given) if isinstance(given, str) else self._places[given]]
        match clause:
            case During():
                opens = other.start if other.end == other.returned else other.returned  # A grip must be made first.
                self.edges.append(Edge(opens, step.start, 0, f"{step.label} starts during {other.label}"))
                self.edges.append(Edge(step.end, other.end, 0, f"{step.label} ends during {other.label}"))
            case After(side, _, other_side, wait, within):
                earlier, later = other.at(other_side), step.at(side)
                subject, reference = f"{step.label} {side}s", f"after {other.label} {other_side}s"
                gap = f" at least {spoken(wait)}" if wait else ""
                self.edges.append(Edge(earlier, later, wait, f"{subject}{gap} {reference}"))
                if within is not None:
                    self.edges.append(Edge(later, earlier, -within, f"{subject} at most {spoken(within)} {reference}"))

    def _add_limit(self, step: Points, limit: Limit, subject: str) -> None:
        time, point = limit.time, step.at(limit.side)
        if isinstance(time, datetime):
            if self._origin is None:
                return
            time = since(self._origin, time)
        if limit.kind == "by":
            self.edges.append(Edge(point, ORIGIN, -time, f"{subject} {limit.side}s by {spoken(limit.time)}"))
        else:
            self.edges.append(Edge(ORIGIN, point, time, f"{subject} does not {limit.side} before {spoken(limit.time)}"))


def applies(rule: Activity, step: Activity) -> bool:
    arguments = step._arguments
    return all(name in arguments and frozen(arguments[name]) == frozen(each) for name, each in rule._arguments.items())


def _timeline(name: str, step: Activity) -> str:
    try:
        return _ARGUMENT.sub(lambda found: str(step._arguments[found[1]]), name)
    except KeyError as missing:
        raise SurefootError(f"The timeline {name!r:.80} names {missing}, which is no argument of {step}.") from None


class _Partners:
    """Which step is meant where a tool is named: one that agrees on the arguments that both have, by name."""

    def __init__(self, steps: list[Activity]) -> None:
        self._steps = steps
        self._by_tool: defaultdict[str, list[int]] = defaultdict(list)
        self._always_given: dict[str, set[str]] = {}
        self._indexes: dict[tuple[str, tuple[str, ...]], dict[Hashable, list[int]]] = {}
        for place, step in enumerate(steps):
            self._by_tool[step._tool].append(place)
            self._always_given.setdefault(step._tool, set(step._arguments)).intersection_update(step._arguments)

    def find(self, place: int, tool: str) -> int:
        """The last such before this step, or else the first after it."""
        step = self._steps[place]
        shared = tuple(sorted(self._always_given.get(tool, set()).intersection(step._arguments)))
        if (index := self._indexes.get((tool, shared))) is None:
            index = self._indexes[tool, shared] = defaultdict(list)
            for each in self._by_tool[tool]:
                index[self._key(each, shared)].append(each)
        agreeing = index[self._key(place, shared)]
        at = bisect_left(agreeing, place)
        for partner in agreeing[max(at - 1, 0) : at + 2]:
            if partner != place:
                return partner
        same = f" with the same {' and '.join(shared)}" if shared else ""
        raise SurefootError(f"{step} is timed against a step of {tool!r:.80}{same}, and there is none.")

    def _key(self, place: int, names: Iterable[str]) -> Hashable:
        return tuple(frozen(self._steps[place]._arguments[name]) for name in names)
