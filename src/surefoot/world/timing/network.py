"""A schedule as a simple temporal network (Dechter, Meiri and Pearl): points in time, with least gaps between them.

`unified-planning` has one too, which tells whether constraints can hold. It gives no latest times and does not say
which constraints clash, and dispatching needs both.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from surefoot.errors import SurefootError
from surefoot.values.codec import frozen
from surefoot.world.timing.activities import (
    FOREVER,
    Activity,
    After,
    Clause,
    During,
    Limit,
    Side,
    Stated,
    since,
    time_text,
)

ORIGIN = 0  # The point at which the schedule starts.
_MOST_SHOWN = 8
_INSTANT = 1  # No call takes less, so steps that wait for each other in a circle are inconsistent.
_ARGUMENT = re.compile(r"\{(\w+)\}")


class Inconsistent(SurefootError, TimeoutError):
    """A schedule cannot be kept. `constraints` are those at fault, in words."""

    def __init__(self, what: str, constraints: Iterable[str] = ()) -> None:
        self.constraints = [words for words in constraints if words]
        shown, half = self.constraints, _MOST_SHOWN // 2
        if len(shown) > _MOST_SHOWN + 1:
            shown = [*shown[:half], f"... {len(shown) - _MOST_SHOWN:,} more ...", *shown[-half:]]
        super().__init__(f"{what}: {'; '.join(shown)}." if shown else what)


class Edge(NamedTuple):
    """A constraint that `later` comes at least `gap` after `earlier`. A gap below zero states a latest time."""

    earlier: int
    later: int
    gap: int
    words: str


class Bounds:
    """The earliest time of each point, or, going against the edges, the latest time with its sign changed.

    This is Bellman and Ford's method. A pass takes the points whose bounds have moved in the order of the network,
    so that one pass is enough unless a bound has to travel backwards.
    """

    def __init__(self, size: int, edges: Iterable[Edge], *, backwards: bool = False) -> None:
        self.values = [0] + [-FOREVER] * (size - 1)
        self.causes: list[Edge | None] = [None] * size  # The edge that each bound came by.
        self.fixed: set[int] = set()  # A bound may reach these, but goes no further.
        self._backwards = backwards
        self._arcs: list[list[tuple[int, int, Edge]]] = [[] for _ in range(size)]
        for edge in edges:
            source, target = (edge.later, edge.earlier) if backwards else (edge.earlier, edge.later)
            self._arcs[source].append((target, edge.gap, edge))
        self._order = finishing_order([[to for to, gap, _ in arcs if gap >= 0] for arcs in self._arcs])[::-1]
        self._ranks = [0] * size
        for rank, point in enumerate(self._order):
            self._ranks[point] = rank
        self.spread(ORIGIN)

    def drop(self, dropped: set[Edge]) -> None:
        for source in {edge.later if self._backwards else edge.earlier for edge in dropped}:
            self._arcs[source] = [arc for arc in self._arcs[source] if arc[2] not in dropped]

    def spread(self, source: int) -> set[int]:
        """Propagate a point's bound, and give the points that it moves. Raises Inconsistent on a positive cycle."""
        values, causes, ranks, fixed = self.values, self.causes, self._ranks, self.fixed
        moved: set[int] = set()
        next_pass = {source}
        while next_pass:
            queued, next_pass = next_pass, set()
            queue = [ranks[point] for point in queued]
            heapify(queue)
            while queue:
                point = self._order[rank := heappop(queue)]
                value = values[point]
                for target, gap, edge in self._arcs[point]:
                    if value + gap > values[target]:
                        values[target], causes[target] = value + gap, edge
                        moved.add(target)
                        if target in fixed:
                            continue
                        if ranks[target] <= rank:
                            next_pass.add(target)
                        elif target not in queued:
                            queued.add(target)
                            heappush(queue, ranks[target])
            self._refuse_cycle(next_pass)
        return moved

    def trail(self, point: int) -> Iterator[tuple[Edge, int]]:
        """The edges that a point's bound came by, nearest first, each with the point that it came from."""
        while edge := self.causes[point]:
            point = edge.later if self._backwards else edge.earlier
            yield edge, point
            if point in self.fixed:
                return

    def _refuse_cycle(self, points: set[int]) -> None:
        seen: dict[int, int] = {}
        for first in sorted(points):
            for _, point in self.trail(first):
                if seen.get(point) == first:
                    raise Inconsistent("These cannot all hold", (edge.words for edge in self._cycle(point)))
                if point in seen:
                    break
                seen[point] = first

    def _cycle(self, first: int) -> list[Edge]:
        cycle = []
        for edge, point in self.trail(first):
            cycle.append(edge)
            if point == first:
                break
        cycle = cycle if self._backwards else cycle[::-1]
        start = min(range(len(cycle)), key=lambda index: cycle[index].earlier)
        return cycle[start:] + cycle[:start]


def finishing_order(successors: Sequence[Sequence[int]]) -> list[int]:
    """The points in depth-first post-order. Reversed, each is before its successors, cycles apart."""
    order, seen = [], [False] * len(successors)
    for root in range(len(successors)):
        stack = [] if seen[root] else [(root, iter(successors[root]))]
        seen[root] = True
        while stack:
            point = next((each for each in stack[-1][1] if not seen[each]), None)
            if point is None:
                order.append(stack.pop()[0])
            else:
                seen[point] = True
                stack.append((point, iter(successors[point])))
    return order


@dataclass(frozen=True)
class Points:
    """The time points of one step.

    Its call returns `least` to `most` after its start, which is also its end unless it lasts.
    """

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
        words = f"{self.label} takes at least {time_text(self.least)}" if self.least > _INSTANT else ""
        return Edge(self.start, self.returned, self.least, words)

    @property
    def longest(self) -> Edge:
        return Edge(self.returned, self.start, -self.most, f"{self.label} takes at most {time_text(self.most)}")


class Network:
    """The points and edges of a schedule, with its rules applied to its steps.

    Without an `origin`, what is said of times of day is left out. Rules do not bind the first `past` steps.
    """

    def __init__(self, schedule: Stated, origin: datetime | None, past: int = 0) -> None:
        self.size = 1
        self.steps: list[Points] = []
        self.edges: list[Edge] = []  # All but the durations of calls, which are expected and cannot be demanded.
        self._origin = origin
        self._places = {activity: place for place, activity in enumerate(schedule._steps)}
        self._partners = _PartnerIndex(schedule._steps)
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
        """Each point's earliest time. Raises Inconsistent if no durations let the constraints all hold."""
        longest = [step.longest for step in self.steps if step.most < FOREVER]
        bounds = Bounds(self.size, [*self.edges, *(step.shortest for step in self.steps), *longest])
        bounds.drop(set(longest))  # From here on, a call that overruns is merely late.
        return bounds

    def latest(self) -> Bounds:
        return Bounds(self.size, [*self.edges, *(step.shortest for step in self.steps)], backwards=True)

    def _add_points(self, sources: list[Activity]) -> None:
        """Add one step's points. Its own durations win over a rule's, and a later rule's over an earlier one's."""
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
            self.edges.append(Edge(start, step.end, lasts[0], f"{label} lasts at least {time_text(lasts[0])}"))
            if lasts[1] is not None:
                self.edges.append(Edge(step.end, start, -lasts[1], f"{label} lasts at most {time_text(lasts[1])}"))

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
                gap = f" at least {time_text(wait)}" if wait else ""
                self.edges.append(Edge(earlier, later, wait, f"{subject}{gap} {reference}"))
                if within is not None:
                    self.edges.append(
                        Edge(later, earlier, -within, f"{subject} at most {time_text(within)} {reference}")
                    )

    def _add_limit(self, step: Points, limit: Limit, subject: str) -> None:
        time, point = limit.time, step.at(limit.side)
        if isinstance(time, datetime):
            if self._origin is None:
                return
            time = since(self._origin, time)
        if limit.kind == "by":
            self.edges.append(Edge(point, ORIGIN, -time, f"{subject} {limit.side}s by {time_text(limit.time)}"))
        else:
            self.edges.append(
                Edge(ORIGIN, point, time, f"{subject} does not {limit.side} before {time_text(limit.time)}")
            )


def applies(rule: Activity, step: Activity) -> bool:
    """Whether a rule's arguments match a step's."""
    arguments = step._arguments
    return all(name in arguments and frozen(arguments[name]) == frozen(each) for name, each in rule._arguments.items())


def _timeline(name: str, step: Activity) -> str:
    try:
        return _ARGUMENT.sub(lambda found: str(step._arguments[found[1]]), name)
    except KeyError as missing:
        raise SurefootError(f"The timeline {name!r:.80} names {missing}, which is no argument of {step}.") from None


class _PartnerIndex:
    """Finds the step that is meant where a constraint names a tool: one that agrees on shared arguments."""

    def __init__(self, steps: list[Activity]) -> None:
        self._steps = steps
        self._by_tool: defaultdict[str, list[int]] = defaultdict(list)
        self._always_given: dict[str, set[str]] = {}
        self._indexes: dict[tuple[str, tuple[str, ...]], dict[Hashable, list[int]]] = {}
        for place, step in enumerate(steps):
            self._by_tool[step._tool].append(place)
            self._always_given.setdefault(step._tool, set(step._arguments)).intersection_update(step._arguments)

    def find(self, place: int, tool: str) -> int:
        """The last such step before this one, or else the first after it."""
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
