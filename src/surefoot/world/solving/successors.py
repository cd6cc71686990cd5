"""Successor generation. Actions are grounded only as states are met, and each schema keeps that for later solves."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from surefoot.world.actions import Action, Schema
from surefoot.world.domain import Domain
from surefoot.world.logic import View
from surefoot.world.matching import Universe
from surefoot.world.memo import Memo
from surefoot.world.state import UNKNOWN, Changes, Key, Number, State, Value


class Move(NamedTuple):
    """An action that applies, with what it would write, cost and sense."""

    action: Action
    writes: Changes
    cost: Number
    sensed: list[Key]


class _Changed:
    """A view with some changes made to it."""

    def __init__(self, view: View, changes: Changes) -> None:
        self._view, self._changes = view, changes

    def get(self, key: Key) -> Value | None:
        return self._changes[key] if key in self._changes else self._view.get(key)

    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]:
        kept = [key for key in self._view.matching(name, places, wanted) if key not in self._changes]
        return kept + State(self._changes).matching(name, places, wanted)

    def unknowns(self, name: str) -> list[Key]:
        return [key for key in self._view.unknowns(name) if self.get(key) is UNKNOWN]


class Successors:
    """The moves of one search."""

    def __init__(self, domain: Domain, start: State, universe: Universe) -> None:
        schemas = domain.schemas.values()
        sampled = [each for each in schemas if any(parameter.sampler for parameter in each.parameters)]
        self._schemas = [
            (_memo_for(each, start), partial(_moves, each, universe)) for each in schemas if each not in sampled
        ]
        self._sampled = [(Memo[list[list[Move]]](), partial(_alternatives, each, universe)) for each in sampled]
        self._given: dict[tuple[int, State], list[Move]] = {}  # It holds the lists, so that their ids stay theirs.

    def of(self, state: State) -> Iterator[Move]:
        """The moves from a state, but for sampled ones that lead just where they led from an earlier state.

        Otherwise each of n places to park would lead to all n again.
        """
        for grounding, moves in self._schemas:
            yield from grounding.of(state, moves) if grounding else moves(state)
        for memo, alternatives in self._sampled:
            for group in memo.of(state, alternatives):
                if (outcome := (id(group), state.updated(group[0].writes))) not in self._given:
                    self._given[outcome] = group
                    yield from group

    def restart(self) -> None:
        self._given.clear()


def _memo_for(schema: Schema, start: State) -> Memo[list[Move]] | None:
    """What a user's function said is kept for one search only, in case it looks at something that changes."""
    if schema.ending or schema.matcher.is_open(start):
        return None
    return Memo() if schema.calls_functions else schema.grounding


def _alternatives(schema: Schema, universe: Universe, view: Any) -> list[list[Move]]:
    """An action's moves, in groups that write the same facts."""
    groups: dict[frozenset[Key], list[Move]] = {}
    for move in _moves(schema, universe, view):
        groups.setdefault(frozenset(move.writes), []).append(move)
    return list(groups.values())


def _moves(schema: Schema, universe: Universe, view: Any) -> list[Move]:
    moves = []
    for action in schema.applicable(view, universe):
        writes = action.writes(view)
        sensed = action.sensed(_Changed(view, writes)) if schema.senses else []
        moves.append(Move(action, writes, action.cost(view), sensed))
    return moves
