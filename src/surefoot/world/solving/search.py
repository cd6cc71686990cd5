"""Best-first search over states or task networks, and the meter that holds any search to its limits."""

import heapq
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from surefoot.errors import SurefootError
from surefoot.world.actions import Action, Goal
from surefoot.world.domain import Domain
from surefoot.world.logic import Expr
from surefoot.world.matching import Samples, Universe
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.solving.successors import Successors
from surefoot.world.state import Number, State

Node = TypeVar("Node", bound=Hashable)
Move = TypeVar("Move", covariant=True)
_ROWS_A_NODE = 20  # Matching this many rows takes about as long as making a node.


class TooLarge(Exception):
    """The search needs more nodes than it was given."""


class Meter:
    """Counts a search's work against its limits."""

    def __init__(self, allowance: Allowance, nodes: int | None, samples: Samples | None = None) -> None:
        self._samples = samples
        self._allowance, self._nodes = allowance, nodes
        self._rows = 0

    def spend(self, rows: int) -> None:
        self._rows += rows
        if self._nodes is not None and self._rows > self._nodes * _ROWS_A_NODE:
            raise TooLarge
        self._allowance.check()

    def universe(self, domain: Domain, state: State, goal: Goal) -> Universe:
        return Universe(lambda: domain.objects(state, goal), self.spend, self._samples)

    def keep(self) -> None:
        self.spend(_ROWS_A_NODE)


class Space(Protocol, Generic[Node, Move]):
    """A search space: a start, the moves from each node, and a test for the end."""

    start: Node
    meter: Meter

    def moves(self, node: Node) -> Iterator[tuple[Move, Node, Number]]: ...
    def is_end(self, node: Node) -> bool: ...
    def estimate(self, node: Node) -> Number:
        """An admissible heuristic: no more than the cost from here to an end."""

    def priority(self, node: Node, turn: int) -> tuple[int, int]:
        """The order of a greedy search, least first. `turn` grows with each node that is expanded."""


def best_first(space: Space[Node, Move], greedy: bool) -> list[Move] | None:
    """Find the cheapest path, or if `greedy` any path. None proves that there is none."""
    ticket = itertools.count()
    reached: dict[Node, tuple[Number, Any]] = {space.start: (0, None)}
    frontier: list[tuple[Any, int, int, Node, Number]] = [(0, 0, 0, space.start, 0)]
    while frontier:
        *_, node, cost = heapq.heappop(frontier)
        least, trail = reached[node]
        if cost > least:
            continue
        if space.is_end(node):
            return unwound(trail)
        turn = next(ticket)
        for move, after, price in space.moves(node):
            known = reached.get(after)
            space.meter.keep()
            if known is None or (not greedy and cost + price < known[0]):
                reached[after] = cost + price, (move, trail)
                rank = space.priority(after, turn) if greedy else (cost + price + space.estimate(after), turn)
                heapq.heappush(frontier, (*rank, next(ticket), after, cost + price))
    return None


def unwound(trail: Any) -> list[Any]:
    moves = []
    while trail:
        move, trail = trail
        moves.append(move)
    return moves[::-1]


class StateSpace:
    """The search space of a classical problem: the states that actions lead to."""

    def __init__(self, domain: Domain, state: State, goal: Goal, meter: Meter) -> None:
        self.start, self.meter = state.rebased(), meter
        self._domain, self._goal = domain, goal
        self._successors = Successors(domain, state, meter.universe(domain, state, goal))

    def moves(self, node: State) -> Iterator[tuple[Action, State, Number]]:
        for action, writes, cost, _ in self._successors.of(node):
            after = node.updated(writes)
            yield action, after, self._price(action, node, after, metric) if (metric := self._domain.metric) else cost

    def _price(self, action: Action, before: State, after: State, metric: Expr) -> Number:
        price: Number = (metric.value(after, {}) or 0) - (metric.value(before, {}) or 0)
        if price < 0:
            raise SurefootError(f"{action} lowers the metric. An optimal solve is not supported for such a metric.")
        return price

    def is_end(self, node: State) -> bool:
        return self._goal.holds(node)

    def estimate(self, node: State) -> Number:
        return 0

    def priority(self, node: State, turn: int) -> tuple[int, int]:
        return 0, turn
