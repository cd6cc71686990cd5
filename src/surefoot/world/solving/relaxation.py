"""The delete relaxation, grounded backwards from the goal: whether it is within reach, and which facts help.

Only what follows from an action's own arguments is tracked. A condition on a fact whose arguments change, such as
`free(here + step)`, is taken to be satisfiable. So the graph stays small however many places there are.
"""

import math
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from surefoot.world.actions import Action, Schema
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    FALSE,
    TRUE,
    Binding,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Op,
    Quantified,
    Var,
    all_of,
    free,
    substituted,
    walk,
)
from surefoot.world.matching import Universe
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.solving.search import TooLarge
from surefoot.world.state import Key, State

_OTHER = object()  # As a wanted value: any but the present one.
_MOST_WAYS = 2_000


class _Atom(NamedTuple):
    key: Key
    value: Any


class _Junction(NamedTuple):
    is_or: bool
    parts: tuple["_Atom | _Junction", ...]


_Formula = _Atom | _Junction
_MET, _NEVER = _Junction(False, ()), _Junction(True, ())


class _Way(NamedTuple):
    """An action that would make an atom true: what it needs first, and the values that it sets."""

    needs: _Formula
    gives: list[_Atom]


def simplified(expr: Expr, state: State, changing: frozenset[str]) -> Expr:
    """Work out the parts of an expression that depend on no fact that changes."""
    if isinstance(expr, Const | Var):
        return expr
    if isinstance(expr, Quantified):
        if expr.over.kind in changing or state.unknowns(expr.over.kind or ""):
            return expr
        bodies = (substituted(expr.body, each) for each in expr.instances(state, {}))
        expr = Op("or" if expr.name == "any" else "and", tuple(bodies))
    args = tuple([simplified(arg, state, changing) for arg in expr.args])
    if isinstance(expr, Op) and expr.name in ("and", "or"):
        decisive = TRUE if expr.name == "or" else FALSE
        if decisive in args or (decisive is FALSE and Const(None) in args):
            return decisive
        args = tuple(each for each in args if each not in (TRUE, FALSE, Const(None)))
    expr = replace(expr, args=args)
    is_fixed = all(isinstance(arg, Const) for arg in args) and not (isinstance(expr, Fact) and expr.name in changing)
    return Const(expr.value(state, {})) if is_fixed else expr


class Relaxation:
    """A relaxed plan by the additive heuristic, with all its ties. `helpful` has the facts that it passes through."""

    def __init__(self, domain: Domain, state: State, conditions: tuple[Expr, ...], universe: Universe) -> None:
        self.conditions = tuple(simplified(each, state, domain.changing) for each in conditions)
        self.is_reachable = True
        self.helpful: set[tuple[Key, Any]] = set()
        self._domain, self._state, self._universe = domain, state, universe
        self._atoms: dict[_Atom, list[_Way]] = {}
        self._waiting: deque[_Atom] = deque()
        self._ways: dict[Any, _Way] = {}
        self._costs: dict[_Atom, float] = {}
        with suppress(TooLarge):
            self.is_reachable = all(self._reach(self._formula(each, True)) for each in self.conditions)

    def enable(self, used: Collection[tuple[Schema, tuple[Any, ...]]]) -> list[Action]:
        """Add to `helpful` what leads to the actions that a search never got to use. Gives those within reach."""
        wanted = {}
        with suppress(TooLarge):
            for schema in self._domain.schemas.values():
                for binding in self._bindings(schema, {}):
                    args: Any = tuple(binding.get(each.name) for each in schema.parameters)
                    if None not in args and (schema, args) not in used:
                        wanted[Action(schema, args)] = self._way(schema, TRUE, binding).needs
            self._reach(*wanted.values())
        return [action for action, needs in wanted.items() if self._cost(needs) < math.inf]

    def _reach(self, *goals: _Formula) -> bool:
        """Add the relaxed plans of these goals. False if none has one."""
        while self._waiting:
            atom = self._waiting.popleft()
            self._atoms[atom] = self._ways_to(atom)
        self._settle()
        reached = [each for each in goals if self._cost(each) < math.inf]
        self._extract(reached.copy())
        return bool(reached)

    def _formula(self, expr: Expr, holds: bool) -> _Formula:
        match expr:
            case Op("not", (inner,)):
                return self._formula(inner, not holds)
            case Op("and" | "or" as name, parts):
                return _Junction((name == "or") is holds, tuple([self._formula(each, holds) for each in parts]))
        if free(expr) or (expr if holds else Op("not", (expr,))).value(self._state, {}):
            return _MET
        match expr:
            case Fact() if key := _key(expr):
                return self._atom(key, True if holds else None)
            case Op("==", (Fact() as fact, Const(value)) | (Const(value), Fact() as fact)) if holds and _key(fact):
                return self._atom(fact.key(self._state, {}), value)
        keys = [_key(each) for each in walk(expr) if isinstance(each, Fact) and each.name in self._domain.changing]
        if not all(keys) or any(isinstance(each, Quantified) for each in walk(expr)):
            return _MET
        return _Junction(True, tuple([self._atom(key, _OTHER) for key in keys]))

    def _atom(self, key: Key, value: Any) -> _Atom:
        if (atom := _Atom(key, value)) not in self._atoms:
            self._atoms[atom] = []
            self._waiting.append(atom)
        return atom

    def _ways_to(self, atom: _Atom) -> list[_Way]:
        found = []
        for schema in self._domain.schemas.values():
            for effect in schema.all_effects:
                if effect.target.name == atom.key[0] and (given := _unified(effect, atom)) is not None:
                    found += [self._way(schema, effect.when, each) for each in self._bindings(schema, given)]
        return found

    def _bindings(self, schema: Schema, given: Binding) -> list[Binding]:
        """Bind the parameters that fixed facts or a list of choices narrow down. The others stay free."""
        if not all(each.allows(given[each.name]) for each in schema.parameters if each.name in given):
            return []
        return list(analysis_of(self._domain).narrowing[schema].matches(self._state, self._universe, given))

    def _way(self, schema: Schema, when: Expr, binding: Binding) -> _Way:
        if (name := (schema, when, *sorted(binding.items()))) not in self._ways:
            if len(self._ways) > _MOST_WAYS:
                raise TooLarge

            def ground(expr: Expr) -> Expr:
                return simplified(substituted(expr, binding), self._state, self._domain.changing)

            needs = self._formula(ground(all_of(*schema.needs, when)), True)
            plain = (each for each in schema.effects if not each.op and isinstance(each.value, Const | Var))
            sets = ((_key(ground(each.target)), ground(each.value)) for each in plain)
            gives = [_Atom(key, _stored(value.constant)) for key, value in sets if key and isinstance(value, Const)]
            self._ways[name] = _Way(needs, gives)
        return self._ways[name]

    def _settle(self) -> None:
        """Find each atom's cost. They were met from the goal backwards, so in reverse a few passes are enough."""
        has_changed = True
        while has_changed:
            has_changed = False
            self._universe.spend(len(self._atoms))
            for atom, ways in reversed(self._atoms.items()):
                cost = 1 + min((self._cost(way.needs) for way in ways), default=math.inf)
                if cost < self._cost(atom):
                    self._costs[atom], has_changed = cost, True

    def _cost(self, formula: _Formula) -> float:
        if isinstance(formula, _Atom):
            return self._costs.get(formula, math.inf)
        costs = map(self._cost, formula.parts)
        return min(costs, default=math.inf) if formula.is_or else sum(costs)

    def _extract(self, pending: list[_Formula]) -> None:
        seen = set()
        while pending:
            cost = self._cost(formula := pending.pop())
            if isinstance(formula, _Junction):
                pending += (each for each in formula.parts if not formula.is_or or self._cost(each) == cost)
            elif formula not in seen:
                seen.add(formula)
                for way in self._atoms[formula]:
                    if 1 + self._cost(way.needs) == cost:
                        self.helpful.update(way.gives)
                        pending.append(way.needs)
        self.helpful.update(each for each in seen if each.value is not _OTHER)


def _key(expr: Expr) -> Key:
    """A fact's key, or () if its arguments are not yet known."""
    if isinstance(expr, Fact) and all(isinstance(arg, Const) for arg in expr.args):
        return (expr.name, *(arg.value(State(), {}) for arg in expr.args))
    return ()


def _stored(value: Any) -> Any:
    return None if value is False else value


def _unified(effect: Effect, atom: _Atom) -> Binding | None:
    """The arguments with which an effect could make an atom true, or None if it never does."""
    pairs = list(zip(effect.target.args, atom.key[1:], strict=True))
    if not effect.op and atom.value is True:  # Any value but false will do.
        if isinstance(effect.value, Const) and not effect.value.constant:
            return None
    elif not effect.op and atom.value is not _OTHER:
        pairs.append((effect.value, atom.value))
    binding: Binding = {}
    for pattern, value in pairs:
        if isinstance(pattern, Var) and binding.setdefault(pattern.name, value) != value:
            return None
        if isinstance(pattern, Const) and (pattern.constant or None) != (value or None):
            return None
    return binding


def distances(domain: Domain, conditions: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """The terms of the heuristic: the user's, or else how far each number or point is from where the goal wants it."""
    tests = (each for each in conditions if isinstance(each, Op))
    if domain.heuristic:
        wanted = dict(each.args for each in tests if each.name == "==")  # type: ignore[arg-type, var-annotated]
        return (_filled(domain.heuristic, wanted),)
    return tuple(Op("abs", (Op("-", each.args),)) for each in tests if each.name == "==" and _is_amount(each.args[1]))


def _is_amount(expr: Expr) -> bool:
    return isinstance(expr, Const) and not isinstance(expr.constant, str | bool | None)


def _filled(expr: Expr, wanted: dict[Expr, Expr]) -> Expr:
    """Put the goal's own values in place of each `goal(fact)`."""
    if isinstance(expr, Op) and expr.name == "goal":
        return wanted.get(expr.args[0], expr.args[0])
    if isinstance(expr, Fact | Op | External):
        return replace(expr, args=tuple(_filled(arg, wanted) for arg in expr.args))
    return expr
