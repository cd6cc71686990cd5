"""Durations that we do not control: what must wait, so that the schedule holds whatever they turn out to be.

This is Morris's test of dynamic controllability (2014), keeping what it finds on the way. Each constraint that makes
something follow a point is carried on through the constraints that let something come before, until it says nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from surefoot.errors import SurefootError
from surefoot.world.timing.constraints import Network
from surefoot.world.timing.network import ORIGIN, Edge
from surefoot.world.timing.times import FOREVER

_MOST_DERIVED = 1_000_000  # Where latest times tie all the steps together, they grow as the square.


class Wait(NamedTuple):
    """Until `gap` after `source`, unless the call that ends at the point `unless` returns first."""

    source: int
    gap: int
    unless: int | None = None


class _Call(NamedTuple):
    start: int
    returned: int
    early: int  # It may return this soon, so it must start late enough for that.
    late: int  # It may return this late, so what depends on it must be ready for that.


class _Uncontrollable(Exception):
    pass


def is_controllable(network: Network) -> bool:
    return _Search(network.edges, _calls(network)).waits() is not None


def waits_of(network: Network) -> dict[int, list[Wait]]:
    """For each point of a consistent network. Where no waits can make it certain, these hope for the best."""
    edges = [edge for edge in network.edges if edge.later != ORIGIN]  # A deadline is never a reason to wait.
    waits = _Search(edges, _calls(network)).waits()
    if waits is None:
        hopeful = [call._replace(early=call.late, late=call.early) for call in _calls(network)]
        waits = _Search(edges, hopeful).waits()
    return waits or {}


def _calls(network: Network) -> list[_Call]:
    return [_Call(step.start, step.returned, step.least, step.most) for step in network.steps]


class _Search:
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
        """None if some durations within their bounds would break the schedule, whatever we do."""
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
