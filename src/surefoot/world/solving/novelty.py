"""Best-first width search (Lipovetzky and Geffner): states that are new in a way that matters come first.

The facts of a state fall into three groups. *Positions* are what actions can change again and again, such as where a
robot is. *Helpful* facts are those of a relaxed plan. Of the *others*, it matters only which have changed.

| rank | a state is the cheapest so far to have                               |
|------|----------------------------------------------------------------------|
| 0    | Its helpful facts with its positions, or with some fact's value      |
| 1    | Its positions with its changed facts. Those with fewest come first.  |
| 2    | Anything else, so that the search is complete                        |

Within a rank the order is by goals left, and then by cost plus heuristic. When rank 0 runs out, the search begins again
with what it has learned. More facts are helpful: those that lead to the actions that it could not use, such as holding
a key. And some others are *gates*, which count in rank 0: to change one opened up positions, as moving a crate does.
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from surefoot.world.actions import Action, Schema, is_unsensed
from surefoot.world.domain import Domain
from surefoot.world.logic import Expr, Fact, View, all_of, facts_in, walk
from surefoot.world.matching import Universe
from surefoot.world.memo import Memo
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.solving.relaxation import Relaxation, distances
from surefoot.world.solving.search import Meter, unwound
from surefoot.world.solving.successors import Successors
from surefoot.world.state import Key, State

_MOST_CONTEXTS = 32  # Sets of helpful facts that are told apart. Later ones are told apart only by their size.
_RESTARTS = 3
_NEW_GATES = 3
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
        analysis = analysis_of(domain)
        self._positions, self._supplies = analysis.positions, analysis.supplies
        self._ignored = analysis.relative | analysis.supplies
        conditions = _with_coordinates_joined(goal.conditions, analysis.positions) if goal else None
        self._progress = partial(_progress, conditions, distances(domain, goal.conditions) if goal else ())
        self._memo: Memo[tuple[float, float]] = Memo()
        self._relaxation = goal or Relaxation(domain, self._start, (), universe)
        self._used: set[tuple[Schema, tuple[Any, ...]]] = set()
        self._gates: set[Key] = set()
        self._helpful = self._helpful_facts()
        self._helpful_keys: set[Key] = set()
        self._contexts: dict[Any, Any] = {}
        self._cheapest: dict[Any, float] = {}

    def plan(self, spare: float = math.inf, restarts: int = _RESTARTS) -> list[Action] | None:
        """Search, taking up to `spare` states of the later ranks. With no such bound, None proves there is no plan."""
        self._helpful_keys, self._contexts, self._cheapest = {key for key, _ in self._helpful}, {}, {}
        self._successors.restart()
        taken: list[State] = []
        ticket, start = itertools.count(), self._start
        first: list[Any] = [(self._memo.of(start, self._progress)[0], 0, 0, 0, start, 0, None)]
        later: list[Any] = []
        reached = {start: 0.0}
        for turn in itertools.count(1):
            if restarts and later and not first:
                if self._learn_from(taken):
                    return self.plan(spare, restarts - 1)
                restarts = 0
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
            taken += [state] * bool(restarts)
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

    def _helpful_facts(self) -> set[tuple[Key, Any]]:
        return {each for each in self._relaxation.helpful if each[0][0] not in self._positions}

    def _learn_from(self, states: list[State]) -> bool:
        """Find more helpful facts and gates, once these states are all that rank 0 has. False if there are none."""
        before = self._helpful, set(self._gates)
        pioneers: dict[Any, tuple[State, list[Key]]] = {}  # The first state at each position, and its other changes.
        for state in states:
            positions, _, others = self._grouped(state)
            pioneers.setdefault(frozenset(positions), (state, [key for key in others if len(key) > 1]))
        changed = [(state, others) for state, others in pioneers.values() if others]
        for action in self._relaxation.enable(self._used):
            needs = [each for each in action.schema.needs if not self._positions.isdisjoint(facts_in(each))]
            there = (keys for state, keys in changed if all(each.value(state, action.binding) for each in needs))
            self._gates.update(next(there, ()) if needs else ())
        opened = Counter(key for _, others in changed for key in others)
        usual = 2 * median(opened.values() or [0])
        self._gates.update(key for key, count in opened.most_common(_NEW_GATES) if count > usual)
        self._helpful = self._helpful_facts()
        return before != (self._helpful, self._gates)

    def _grouped(self, state: State) -> tuple[list[Any], list[Any], list[Key]]:
        """What has changed since the start: positions, helpful facts, and the keys of the others."""
        positions, helpful, others = [], [], []
        for fact in state.delta.items():
            if (name := fact[0][0]) in self._positions:
                positions.append(fact)
            elif fact in self._helpful:
                helpful.append(fact)
            elif name not in self._ignored:
                others.append(fact[0])
        return positions, helpful, others

    def _rank(self, state: State, writes: Any, unmet: float, cost: float) -> tuple[int, float, int] | None:
        """The order of a state among those of the later ranks, or None if it is of rank 0."""
        positions, helpful, others = self._grouped(state)
        helpful += self._gates.intersection(state.delta) if self._gates else ()
        if (context := self._contexts.get(met := (unmet, frozenset(helpful)))) is None:
            is_own = len(self._contexts) < _MOST_CONTEXTS
            context = self._contexts[met] = len(self._contexts) if is_own else (unmet, len(helpful))
        place = context, frozenset(positions)
        is_new = self._is_cheapest(place, cost) or not unmet
        for fact in writes.items():
            is_new |= fact[0][0] not in self._supplies and self._is_cheapest((context, fact), cost)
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


def _with_coordinates_joined(conditions: tuple[Expr, ...], positions: frozenset[str]) -> tuple[Expr, ...]:
    """Make one goal of those on variables such as `x` and `y`, since meeting one alone is no progress."""
    facts = ([each for each in walk(condition) if isinstance(each, Fact)] for condition in conditions)
    joins = [bool(own) and all(each.name in positions and not each.args for each in own) for own in facts]
    others = (each for each, is_joined in zip(conditions, joins, strict=True) if not is_joined)
    return (*others, all_of(*itertools.compress(conditions, joins)))


def _progress(conditions: tuple[Expr, ...] | None, terms: tuple[Expr, ...], view: View) -> tuple[float, float]:
    """How many of the goal's conditions are unmet, and the heuristic."""
    if conditions is None:
        return 1, 0
    amounts = (term.value(view, {}) or 0 for term in terms)
    estimate = sum(sum(each) if type(each) is tuple else 0 if type(each) is str else each for each in amounts)
    return sum(not each.value(view, {}) for each in conditions), float(estimate)
