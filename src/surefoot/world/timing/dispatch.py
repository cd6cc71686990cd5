"""Dispatching a temporal network: which steps may start now, and whether the schedule can still be kept.

Each point has a latest time, which already allows for all that must follow it. So a delay is absorbed for as long as no
point passes its own, and only a point's neighbours need to hear when it happens. Durations that we do not control add
waits, which are derived first. There is no I/O or clock here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from surefoot.errors import SurefootError
from surefoot.world.timing.activities import FOREVER, SECOND, time_text
from surefoot.world.timing.network import ORIGIN, Edge, Inconsistent, Network, finishing_order

_MOST_DERIVED = 1_000_000  # Where latest times tie all the steps together, they grow as the square.
GRACE = SECOND // 20  # No real clock or thread is on the dot.
_NEVER = FOREVER // 2


class Wait(NamedTuple):
    """A wait until `gap` after `source`, unless the call that ends at the point `unless` returns first."""

    source: int
    gap: int
    unless: int | None = None


class _Call(NamedTuple):
    """A contingent link: a call whose duration we do not control."""

    start: int
    returned: int
    early: int  # It may return this soon, so it must start late enough for that.
    late: int  # It may return this late, so what depends on it must be ready for that.


class _Uncontrollable(Exception):
    pass


def is_controllable(network: Network) -> bool:
    """Whether the schedule can be kept however long each call takes within its bounds."""
    return _Search(network.edges, _calls(network)).waits() is not None


def _waits_of(network: Network) -> dict[int, list[Wait]]:
    """The waits of each point of a consistent network. Where none can make it certain, these hope for the best."""
    edges = [edge for edge in network.edges if edge.later != ORIGIN]  # A deadline is never a reason to wait.
    waits = _Search(edges, _calls(network)).waits()
    if waits is None:
        hopeful = [call._replace(early=call.late, late=call.early) for call in _calls(network)]
        waits = _Search(edges, hopeful).waits()
    return waits or {}


def _calls(network: Network) -> list[_Call]:
    return [_Call(step.start, step.returned, step.least, step.most) for step in network.steps]


class _Search:
    """Morris's test of dynamic controllability (2014), keeping the waits that it finds on the way.

    Each constraint that makes something follow a point is carried on through the constraints that let something come
    before, until it says nothing.
    """

    def __init__(self, edges: Iterable[Edge], calls: list[_Call]) -> None:
        self._followers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # Each by a gap above zero.
        self._leeway: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # At most so long before the point.
        for earlier, later, gap, _ in edges:
            (self._followers if gap > 0 else self._leeway)[earlier].append((-gap, later))
        self._by_start = {call.start: call for call in calls}
        self._by_return = {call.returned: call for call in calls}
        self._unvisited = {*self._followers, *self._by_start}
        self._waits: defaultdict[int, list[Wait]] = defaultdict(list)
        self._open: set[int] = set()
        self._derived = 0

    def waits(self) -> dict[int, list[Wait]] | None:
        """Each point's waits, or None if some durations within their bounds would break the schedule anyway."""
        stack: list[Iterator[int]] = [iter(sorted(self._unvisited))]  # A long chain would be too deep for recursion.
        try:
            while stack:
                if (point := next(stack[-1], None)) is None:
                    stack.pop()
                elif point in self._unvisited:
                    self._unvisited.remove(point)
                    stack.append(self._visit(point))
        except _Uncontrollable:
            return None
        return self._waits

    def _visit(self, source: int) -> Iterator[int]:
        self._open.add(source)
        if call := self._by_start.get(source):
            yield from self._carry(source, [(-call.late, call.returned)], call.returned)
        yield from self._carry(source, self._followers[source], None)
        self._open.remove(source)

    def _carry(self, source: int, queue: list[tuple[int, int]], unless: int | None) -> Iterator[int]:
        """Dijkstra's search, by how long before the source each point may come. Gives the points to visit first."""
        leads = {point: lead for lead, point in sorted(queue, reverse=True)}
        heapify(queue)
        while queue:
            lead, point = heappop(queue)
            if lead > leads[point]:
                continue
            if point in self._open:
                raise _Uncontrollable
            self._waits[point].append(Wait(source, -lead, unless))
            yield point
            onward = self._leeway[point]
            if point != unless and (call := self._by_return.get(point)):
                onward = [*onward, (call.early, call.start)]
            for more, other in onward:
                if (further := lead + more) < leads.get(other, FOREVER // 2):
                    leads[other] = further
                    if further < 0:
                        heappush(queue, (further, other))
        self._derived += len(leads)
        if self._derived > _MOST_DERIVED:
            raise SurefootError(
                f"This schedule's constraints imply more than {_MOST_DERIVED:,} others, which is the limit. "
                "Split it, or use within= on fewer steps."
            )
        for point, lead in leads.items():
            if lead >= 0 and point != source:
                self._leeway[source].append((lead, point))
                if lead == 0:
                    self._waits[point].append(Wait(source, 0, unless))


@dataclass(eq=False)
class _Gate:
    """A group of points that we control and that happen together. Most have one."""

    points: list[int]
    musts: list[Wait] = field(default_factory=list)
    shoulds: list[Wait] = field(default_factory=list)  # They give way if the points would otherwise be too late.
    not_before: int = 0
    is_open: bool = False


class Dispatcher:
    """Releases a network's steps as their times come. Raises Inconsistent as soon as it cannot be kept."""

    def __init__(self, network: Network) -> None:
        network.earliest()
        self.times = {ORIGIN: 0}  # Of the points that have happened.
        self._now = 0
        self._size = network.size
        self._latest = network.latest()
        self._latest.fixed.add(ORIGIN)
        self._steps = {point: step for step in network.steps for point in (step.start, step.returned, step.end)}
        self._starts = {step.start: place for place, step in enumerate(network.steps)}
        self._gates = _gates(network)
        self._watching: defaultdict[int, list[_Gate]] = defaultdict(list)
        self._openings: list[tuple[int, int]] = []  # When to look at a point's gate again.
        self._alarms: list[tuple[int, int]] = []  # When a point is too late.
        for point in range(1, network.size):
            self._set_alarm(point)
        for gate in dict.fromkeys(self._gates.values()):
            self._consider(gate)

    @property
    def is_done(self) -> bool:
        return len(self.times) == self._size

    @property
    def next_opening(self) -> int | None:
        while self._openings and self._gates[self._openings[0][1]].is_open:
            heappop(self._openings)
        return self._openings[0][0] if self._openings else None

    @property
    def next_alarm(self) -> int | None:
        while self._alarms and self._alarms[0][1] in self.times:
            heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else None

    def advance(self, now: int) -> list[int]:
        """Let time pass, and give the places of the steps that may newly start."""
        released = []
        while True:
            opening, alarm = self.next_opening, self.next_alarm
            if opening is not None and opening <= now and (alarm is None or opening <= alarm):
                self._now = max(self._now, opening)
                gate = self._gates[heappop(self._openings)[1]]
                released += self._open(gate) if self._consider(gate, queue_now=False) else []
            elif alarm is not None and alarm <= now:
                point = self._alarms[0][1]
                raise self._too_late(point, f"{self._name(point, 'had not {}ed')} at {time_text(max(now, 0))}")
            else:
                self._now = max(self._now, now)
                return released

    def happened(self, point: int) -> None:
        """Record that a step has started, or its call has returned, at the time last advanced to."""
        if point in self.times:
            return
        latest, step = self._latest, self._steps[point]
        self.times[point] = self._now
        if self._now > GRACE - latest.values[point]:
            raise self._too_late(point, self._fact(point))
        if point == step.returned:
            latest.drop({step.shortest})  # Being quicker than expected is no fault.
        latest.fixed.add(point)
        latest.values[point], latest.causes[point] = -self._now, None
        for moved in sorted(latest.spread(point)):
            if moved not in self.times:
                self._set_alarm(moved)
                if gate := self._gates.get(moved):
                    self._consider(gate)
            elif self.times[moved] > GRACE - latest.values[moved]:
                raise self._too_late(moved, self._fact(moved))
        for gate in self._watching.pop(point, ()):
            self._consider(gate)

    def _set_alarm(self, point: int) -> None:
        if (latest := -self._latest.values[point]) < _NEVER:
            heappush(self._alarms, (latest + GRACE + 1, point))

    def _consider(self, gate: _Gate, queue_now: bool = True) -> bool:
        """Whether a gate is due. If not, it is looked at again when that may have changed."""
        if gate.is_open:
            return False
        while gate.musts:
            source, gap, _ = gate.musts[-1]
            if source not in self.times:
                self._watch(source, gate)
                return False
            gate.not_before = max(gate.not_before, self.times[source] + gap)
            gate.musts.pop()
        latest = min(-self._latest.values[point] for point in gate.points)
        due = max(gate.not_before, min(self._advised(gate), latest))
        if due < _NEVER and (queue_now or due > self._now):
            heappush(self._openings, (due, gate.points[0]))
        return due <= self._now

    def _advised(self, gate: _Gate) -> int:
        """When the first of its waits that still stands will be over."""
        while gate.shoulds:
            source, gap, unless = gate.shoulds[-1]
            if source not in self.times:
                self._watch(source, gate)
                return FOREVER
            if unless not in self.times and self.times[source] + gap > self._now:
                if unless is not None:
                    self._watch(unless, gate)
                return self.times[source] + gap
            gate.shoulds.pop()
        return self._now

    def _watch(self, point: int, gate: _Gate) -> None:
        if gate not in self._watching[point][-1:]:
            self._watching[point].append(gate)

    def _open(self, gate: _Gate) -> list[int]:
        gate.is_open = True
        for point in gate.points:
            if point not in self._starts:  # The end of a step that lasts, which needs nobody to do anything.
                self.happened(point)
        return [self._starts[point] for point in gate.points if point in self._starts and point not in self.times]

    def _too_late(self, point: int, fact: str) -> Inconsistent:
        trail = list(self._latest.trail(point))
        facts = [self._fact(source) for _, source in trail[-1:] if source != ORIGIN]
        return Inconsistent(
            f"{fact}, which is too late for these to hold", [*(edge.words for edge, _ in trail), *facts]
        )

    def _fact(self, point: int) -> str:
        return (
            f"{self._name(point, '{}ed')} at {time_text(self.times[point])}" if point else "The schedule started at 0 s"
        )

    def _name(self, point: int, form: str) -> str:
        step = self._steps[point]
        verb = "start" if point == step.start else "end" if point == step.end else "return"
        return f"{step.label} {form.format(verb)}"


def _gates(network: Network) -> dict[int, _Gate]:
    """The gate of each point that we control."""
    controlled = {*range(1, network.size)} - {step.returned for step in network.steps}
    musts: defaultdict[int, list[Wait]] = defaultdict(list)
    for earlier, later, gap, _ in network.edges:
        if gap >= 0:
            musts[later].append(Wait(earlier, gap))
    shoulds = _waits_of(network)
    no_sooner_than: list[list[int]] = [[] for _ in range(network.size)]
    for point in controlled:
        waits = (*musts[point], *shoulds.get(point, ()))
        no_sooner_than[point] = [wait.source for wait in waits if wait.gap == 0 and wait.source in controlled]
    gates: dict[int, _Gate] = {}
    for points in _components(no_sooner_than):
        if points[0] in controlled:
            gate = _Gate(sorted(points))
            gates |= dict.fromkeys(points, gate)
            for given, kept in ((musts, gate.musts), (shoulds, gate.shoulds)):
                kept += (
                    wait for point in points for wait in given.get(point, ()) if gates.get(wait.source) is not gate
                )
    return gates


def _components(successors: list[list[int]]) -> list[list[int]]:
    """The strongly connected components, by Kosaraju's method."""
    predecessors: list[list[int]] = [[] for _ in successors]
    for point, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(point)
    circles, unplaced = [], set(range(len(successors)))
    for root in reversed(finishing_order(successors)):
        if root in unplaced:
            unplaced.remove(root)
            circles.append(circle := [root])
            for point in circle:
                found = unplaced.intersection(predecessors[point])
                unplaced -= found
                circle += found
    return circles
