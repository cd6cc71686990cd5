"""A simple temporal network (Dechter, Meiri and Pearl): points in time, with least gaps between them.

`unified-planning` has one too, which tells whether constraints can hold. It gives no latest times and does not say
which constraints clash, and dispatching needs both.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from surefoot.errors import SurefootError
from surefoot.world.timing.times import FOREVER

ORIGIN = 0  # The point at which the schedule starts.
_MOST_SHOWN = 8


class Inconsistent(SurefootError, TimeoutError):
    """A schedule cannot be kept. `constraints` are those at fault, in words."""

    def __init__(self, what: str, constraints: Iterable[str] = ()) -> None:
        self.constraints = [words for words in constraints if words]
        shown, half = self.constraints, _MOST_SHOWN // 2
        if len(shown) > _MOST_SHOWN + 1:
            shown = [*shown[:half], f"... {len(shown) - _MOST_SHOWN:,} more ...", *shown[-half:]]
        super().__init__(f"{what}: {'; '.join(shown)}." if shown else what)


class Edge(NamedTuple):
    """`later` comes at least `gap` after `earlier`. A gap below zero is how a latest time is said."""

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
        """Pass on a point's bound, and give the points that it moves. Raises Inconsistent if it would go round."""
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
    """The points, as a depth-first search leaves them. Reversed, each is before its successors, cycles apart."""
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
