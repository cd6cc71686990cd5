"""Which actions may be taken only to learn something: those that leave no mark, or that the goal needs in any case."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from surefoot.world.actions import Action, Goal
from surefoot.world.domain import Domain
from surefoot.world.logic import substituted
from surefoot.world.matching import Universe
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.solving.relaxation import Relaxation
from surefoot.world.solving.search import Meter, StateSpace, TooLarge, best_first
from surefoot.world.state import UNKNOWN, Changes, Key, State

_NODES = 2_000  # A way back that takes more to find counts as none.


class Risk(NamedTuple):
    """An action that nothing would undo, or whose way back relies on the `doubts`, which could be sensed."""

    action: Action
    doubts: list[Key]


def worst_risk(
    domain: Domain, actions: Sequence[Action], state: State, goal: Goal, allowance: Allowance
) -> Risk | None:
    """A plan's first risk with no way back, or else its first. What is harmless or that the goal needs is none."""
    first = None
    for action in actions:
        after = action.apply(state)
        is_harmless = action.name in domain.harmless or (action.tool and action.tool.effect == "read")
        if not (is_harmless or after == state):
            rules = analysis_of(domain).optimistic
            if not _is_landmark(rules, action, state, goal):
                if (way := _way_back(rules, action, state, allowance)) is None:
                    return Risk(action, [])
                if doubts := [key for key in _doubts(way, after) if key[0] in domain.sensed]:
                    first = first or Risk(action, doubts)
        state = after
    return first


def _doubts(way: Sequence[Action], state: State) -> Iterator[Key]:
    for action in way:
        needs = Goal((), tuple(substituted(each, action.binding) for each in action.schema.needs))
        yield from (key for key, value in needs.reads(state).items() if value is UNKNOWN)
        state = action.apply(state)


def _way_back(domain: Domain, action: Action, state: State, allowance: Allowance) -> list[Action] | None:
    """Actions that undo one. Moves alone are tried first, since very many actions apply in unknown places."""
    before = {key: state.get(key) for key in action.writes(state)}
    own = analysis_of(domain).positions | {key[0] for key in before}
    near = {name: each for name, each in domain.schemas.items() if all(e.target.name in own for e in each.effects)}
    for rules in (replace(domain, schemas=near), domain):
        space = _WayBack(rules, action.apply(state), before, Meter(allowance, _NODES))
        with suppress(TooLarge):
            if (way := best_first(space, greedy=True)) is not None:
                return way
    return None


class _WayBack(StateSpace):
    """A search for actions that give some facts the values that they had `before`, and leave all others as they are."""

    def __init__(self, domain: Domain, state: State, before: Changes, meter: Meter) -> None:
        super().__init__(domain, state, Goal((), ()), meter)
        self._before = before

    def is_end(self, node: State) -> bool:
        wanted = {key: self.start.get(key) for key in node.delta} | self._before
        return all(
            (now := node.get(key)) == value or (now is UNKNOWN and key[0] in self._domain.sensed)  # It is read anew.
            for key, value in wanted.items()
        )


def _is_landmark(domain: Domain, action: Action, state: State, goal: Goal) -> bool:
    """Whether no plan reaches the goal without this very action, and one may after it."""
    conditions = tuple(map(analysis_of(domain).granted, goal.conditions))
    universe = Universe(lambda: domain.objects(state, goal))
    return (
        not Relaxation(domain.without([action]), state, conditions, universe).is_reachable
        and Relaxation(domain, action.apply(state), conditions, universe).is_reachable
    )
