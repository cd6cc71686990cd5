"""Best-first width search (Lipovetzky and Geffner): states that are new in a way that matters come first.

The facts of a state fall into three groups. *Positions* are what actions can change again and again, such as where a
robot is. *Helpful* facts are those of a relaxed plan. Of the *others*, it matters only which have changed.

| rank | a state is the cheapest so far to have                               |
|------|----------------------------------------------------------------------|
| 0    | Its helpful facts with its positions, or with some fact's value      |
| 1    | Its positions with its changed facts. Those with fewest come first.  |
| 2    | Anything else, so that the search is complete                        |

Within a rank the order is by goals left, and then by cost plus heuristic. When rank 0 first runs out, the search begins
again with more helpful facts: those that lead to the actions which it could not use, such as a key for a locked door.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from surefoot.world.actions import Action, Schema, is_unsensed
from surefoot.world.domain import Domain
from surefoot.world.logic import Expr, View
from surefoot.world.matching import Universe
from surefoot.world.memo import Memo
from surefoot.world.solving.relaxation import Relaxation, distances
from surefoot.world.solving.search import Meter, unwound
from surefoot.world.solving.successors import Successors
from surefoot.world.state import Key, State

_MOST_CONTEXTS = 32  # Sets of helpful facts that are told apart. Later ones are told apart only by their size.
_FAIR_SHARE = 16  # One state in so many is of a later rank, as those of rank 0 may never run out.


class WidthSearch:
    """A search for a goal, or for an action that senses something for which `wanted` holds, or for either."""

    def __init__(
        self,
        domain: Domain,
        start: State,
        universe: Universe,
        meter: Meter,
        goal: Relaxation | None,
        wanted: Callable[[Key], bool] | None = None,
    ) -> None:
        self._start, self._meter, self._wanted = start.rebased(), meter, wanted
        self._successors = Successors(domain, self._start, universe)
        self._positions, self._relative = domain.positions, domain.relative
        self._conditions = None if goal is None else goal.conditions
        self._progress = partial(_progress, self._conditions, distances(domain, goal.conditions) if goal else ())
        self._memo: Memo[tuple[float, float]] = Memo()
        self._relaxation = goal or Relaxation(domain, self._start, (), universe)
        self._used: set[tuple[Schema, tuple[Any, ...]]] = set()
        self._helpful: set[tuple[Key, Any]] = set()
        self._helpful_keys: set[Key] = set()
        self._contexts: dict[Any, Any] = {}
        self._cheapest: dict[Any, float] = {}

    def plan(self, spare: float = math.inf) -> list[Action] | None:
        """Search, taking up to `spare` states of the later ranks. With no such bound, None proves there is no plan."""
        return self._plan(spare, may_widen=True)

    def _helpful_facts(self) -> set[tuple[Key, Any]]:
        return {each for each in self._relaxation.helpful if each[0][0] not in self._positions}

    def _plan(self, spare: float, may_widen: bool) -> list[Action] | None:
        self._helpful, self._contexts, self._cheapest = self._helpful_facts(), {}, {}
        self._helpful_keys = {key for key, _ in self._helpful}
        ticket, start = itertools.count(), self._start
        first: list[Any] = [(self._memo.of(start, self._progress)[0], 0, 0, 0, start, 0, None)]
        later: list[Any] = []
        reached = {start: 0.0}
        for turn in itertools.count(1):
            if may_widen and later and not first:
                may_widen = False
                self._relaxation.enable(self._used)
                if self._helpful_facts() != self._helpful:
                    return self._plan(spare, may_widen)
            if later and spare > 0 and (not first or (spare == math.inf and not turn % _FAIR_SHARE)):
                spare -= 1
                *_, state, cost, trail = heapq.heappop(later)
            elif first:
                left, *_, state, cost, trail = heapq.heappop(first)
                if state is None or left == 0:
                    return unwound(trail)
            else:
                break
            if cost > reached[state]:
                continue
            self._meter.keep()
            for action, writes, price, sensed in self._successors.of(state):
                after, total = state.updated(writes), cost + float(price)
                self._used.add((action.schema, action.args))
                if self._wanted and any(is_unsensed(key, after) and self._wanted(key) for key in sensed):
                    unmet = self._memo.of(state, self._progress)[0]
                    heapq.heappush(first, (unmet, total, 0, next(ticket), None, total, (action, trail)))
                if total >= reached.get(after, math.inf):
                    continue
                reached[after] = total
                unmet, estimate = self._memo.of(after, self._progress)
                entry = total + estimate, -total if estimate else 0, next(ticket), after, total, (action, trail)
                if (rank := self._rank(after, writes, unmet, total)) is None:
                    heapq.heappush(first, (unmet, *entry))
                elif spare > 0:
                    heapq.heappush(later, (*rank, *entry))
        return None

    def _rank(self, state: State, writes: Any, unmet: float, cost: float) -> tuple[int, float, int] | None:
        """The order of a state among those of the later ranks, or None if it is of rank 0."""
        positions, helpful, others = [], [], []
        for fact in state.delta.items():
            if (name := fact[0][0]) in self._positions:
                positions.append(fact)
            elif fact in self._helpful:
                helpful.append(fact)
            elif name not in self._relative:
                others.append(fact[0])
        if (context := self._contexts.get(met := (unmet, frozenset(helpful)))) is None:
            is_own = len(self._contexts) < _MOST_CONTEXTS
            context = self._contexts[met] = len(self._contexts) if is_own else (unmet, len(helpful))
        place = context, frozenset(positions)
        is_new = self._is_cheapest(place, cost) or not unmet
        for fact in writes.items():
            is_new |= self._is_cheapest((context, fact), cost)
        is_new_beside_others = self._is_cheapest((place, frozenset(others)), cost)
        if is_new:
            return None
        return (
            (1, unmet, sum(key not in self._helpful_keys for key in others)) if is_new_beside_others else (2, unmet, 0)
        )

    def _is_cheapest(self, feature: Any, cost: float) -> bool:
        if cost >= self._cheapest.get(feature, math.inf):
            return False
        self._cheapest[feature] = cost
        return True


def _progress(conditions: tuple[Expr, ...] | None, terms: tuple[Expr, ...], view: View) -> tuple[float, float]:
    """How many of the goal's conditions are unmet, and the heuristic."""
    if conditions is None:
        return 1, 0
    amounts = (term.value(view, {}) or 0 for term in terms)
    estimate = sum(sum(each) if type(each) is tuple else 0 if type(each) is str else each for each in amounts)
    return sum(not each.value(view, {}) for each in conditions), float(estimate)
