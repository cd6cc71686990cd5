"""Conditions and terms in the PDDL that engines take.

PDDL has no variables whose value is an object, and no Python. So such a variable becomes a predicate with one more
argument, read through a hidden parameter, and whatever depends on nothing that changes becomes a table.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from surefoot.world.actions import DURATION
from surefoot.world.explaining import text
from surefoot.world.logic import (
    COMPARISONS,
    Binding,
    Const,
    Expr,
    Fact,
    Op,
    Parameter,
    Quantified,
    Var,
    all_of,
    facts_in,
    free,
    negated,
    substituted,
)
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.solving.symbols import Range, Symbols
from surefoot.world.state import State, rank

YES, NO = "(and)", "(or)"
_MOST_ROWS = 1_000_000


class Unsuited(Exception):
    """This engine cannot take the problem, or failed on it. A `minor` reason gives way to any other."""

    def __init__(self, reason: str, minor: bool = False) -> None:
        super().__init__(reason)
        self.minor = minor


@dataclass
class Scope:
    """The variables of an action or a quantifier, and the facts that give the hidden ones their values."""

    outer: "Scope | None" = None
    ranges: dict[str, Range] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    guards: list[str] = field(default_factory=list)
    hidden: dict[Expr, Var] = field(default_factory=dict)

    def owner(self, names: set[str]) -> "Scope":
        return self if not self.outer or names & self.ranges.keys() else self.outer.owner(names)

    def range(self, term: Expr) -> Range:
        if isinstance(term, Var):
            return self.owner({term.name}).ranges[term.name]
        return frozenset([term.value(State(), {})])


def joined(word: str, parts: Sequence[str]) -> str:
    neutral, decisive = (YES, NO) if word == "and" else (NO, YES)
    kept = [part for part in dict.fromkeys(parts) if part != neutral]
    return decisive if decisive in kept else kept[0] if len(kept) == 1 else f"({' '.join([word, *kept])})"


class Lowering:
    def __init__(self, symbols: Symbols, state: State, allowance: Allowance, for_aries: bool) -> None:
        self.symbols, self._state, self._allowance, self._for_aries = symbols, state, allowance, for_aries
        self._serial = itertools.count()

    def declare(self, scope: Scope, name: str, values: Range) -> None:
        scope.ranges[name], scope.names[name] = values, f"?v{next(self._serial)}"
        if self.symbols.type_for(values) != values:
            rows = {(each,): True for each in values}
            scope.guards.append(self._atom(self.symbols.table(rows, 1), [Var(name)], scope))

    def variables(self, scope: Scope) -> str:
        return " ".join(f"{scope.names[name]} - {self.symbols.type_name(each)}" for name, each in scope.ranges.items())

    def enter(self, scope: Scope, over: Sequence[Parameter]) -> Iterator[tuple[Scope, Binding, Expr]]:
        """A quantifier's scope and its test of kind. Aries takes no quantifiers, and gets each instance instead."""
        ranges = [self.symbols.range_of(each) for each in over]
        of_kind = all_of(*(Fact(each.kind, (Var(each.name),)) for each in over if each.kind and each.choices is None))
        if self._for_aries:
            for row in self._product(ranges):
                yield scope, dict(zip((each.name for each in over), row, strict=True)), of_kind
        else:
            inner = Scope(scope)
            for parameter, values in zip(over, ranges, strict=True):
                self.declare(inner, parameter.name, values)
            yield inner, {}, of_kind

    def condition(self, expr: Expr, scope: Scope) -> str:
        symbols = self.symbols
        if self._is_fixed(expr) and not free(expr):
            return YES if expr.value(self._state, {}) else NO
        match expr:
            case Op("and" | "or" as word, parts):
                return joined(word, [self.condition(part, scope) for part in parts])
            case Op("not", (part,)):
                inner = self.condition(part, scope)
                return {YES: NO, NO: YES}.get(inner, f"(not {inner})")
            case Quantified():
                return self._quantified(expr, scope)
            case Op("==", (Fact() as fact, Const() | Var() as other) | (Const() | Var() as other, Fact() as fact)) if (
                fact.name in symbols.valued
            ):
                return self.atom(fact, scope, other)
        expr = self._resolved(expr, scope)
        match expr:
            case Fact(name, args) if name not in symbols.numbers and (name in symbols.changing or _are_simple(args)):
                return self.atom(expr, scope)
            case Op("==", args) if _are_simple(args) and not self._for_aries and DURATION not in free(expr):
                return f"(= {' '.join(self.word(arg, scope) for arg in args)})"
            case _ if self._is_fixed(expr):
                names, rows = self.tabulated(expr, scope)
                true = {row: True for row in rows if rows[row]}
                return YES if len(true) == len(rows) else self._atom(symbols.table(true, len(names)), names, scope)
            case Op("defined", (term,)):
                return self._defined(term, scope)
            case Op(name, args) if name == "==" or name in COMPARISONS:
                test = f"({name.replace('==', '=')} {' '.join(self.amount(arg, scope) for arg in args)})"
                return joined("and", [*(self._defined(arg, scope) for arg in args), test])
        raise self.unsuited(expr)

    def _quantified(self, expr: Quantified, scope: Scope) -> str:
        parts = []
        for inner, binding, of_kind in self.enter(scope, [expr.over]):
            body = Op("or", (negated(of_kind), expr.body)) if expr.name == "all" else all_of(of_kind, expr.body)
            part = self.condition(substituted(body, binding), inner)
            if inner is not scope and expr.name == "all":
                guards = joined("and", inner.guards)
                part = f"(forall ({self.variables(inner)}) {part if guards == YES else f'(imply {guards} {part})'})"
            elif inner is not scope:
                part = f"(exists ({self.variables(inner)}) {joined('and', [*inner.guards, part])})"
            parts.append(part)
        return joined("and" if expr.name == "all" else "or", parts)

    def _defined(self, term: Expr, scope: Scope) -> str:
        if isinstance(term, Fact) and term.name in self.symbols.numbers:
            args = [self.term(arg, scope) for arg in term.args]
            if all(self._state.get((term.name, *row)) is not None for row in self._product(map(scope.range, args))):
                return YES
            return self.has_value(term, scope)
        if isinstance(term, Var | Const):
            return YES
        if self._is_fixed(term):
            return self.condition(Op("defined", (term,)), scope)
        if isinstance(term, Op):
            return joined("and", [self._defined(arg, scope) for arg in term.args])
        raise self.unsuited(term)

    def has_value(self, fact: Fact, scope: Scope) -> str:
        rows = {key[1:]: True for key in self._state.matching(fact.name)}
        table = self.symbols.table(rows, len(fact.args), identity=("defined", fact.name))
        return self._atom(table, [self.term(arg, scope) for arg in fact.args], scope)

    def amount(self, expr: Expr, scope: Scope) -> str:
        if not self._for_aries:
            raise Unsuited("Fast Downward takes no numbers that change.", minor=True)
        expr = self._resolved(expr, scope)
        if expr == Var(DURATION) and DURATION not in scope.ranges:
            return "?duration"
        if self._is_fixed(expr):
            names, rows = self.tabulated(expr, scope)
            if any(isinstance(each, str) for each in rows.values()):
                raise self.unsuited(expr)
            return self.numbers(
                names, {row: self.symbols.whole(rows[row]) for row in rows if rows[row] is not None}, scope
            )
        match expr:
            case Fact(name) if name in self.symbols.numbers:
                return self.atom(expr, scope)
            case Op("+" | "-" as name, args):
                return f"({name} {' '.join(self.amount(arg, scope) for arg in args)})"
            case Op("*", (Const(int(factor)), other) | (other, Const(int(factor)))):
                return f"(* {factor} {self.amount(other, scope)})"
        raise self.unsuited(expr)

    def numbers(self, names: list[Var], rows: dict[tuple[Any, ...], int], scope: Scope) -> str:
        if len(set(rows.values())) <= 1:
            return str(next(iter(rows.values()), 0))
        return self._atom(self.symbols.table(rows, len(names), numeric=True), names, scope)

    def atom(self, fact: Fact, scope: Scope, *value: Expr) -> str:
        return self._atom(
            self.symbols.fact(fact.name, len(fact.args)),
            [self.term(each, scope) for each in (*fact.args, *value)],
            scope,
        )

    def _atom(self, symbol: str, terms: Sequence[Expr], scope: Scope) -> str:
        self.symbols.use(symbol, [scope.range(term) for term in terms], [isinstance(term, Var) for term in terms])
        return f"({' '.join([symbol, *(self.word(term, scope) for term in terms)])})"

    def call(self, symbol: str, args: Sequence[Expr], scope: Scope) -> str:
        return self._atom(symbol, [self.term(arg, scope) for arg in args], scope)

    def word(self, term: Expr, scope: Scope) -> str:
        if isinstance(term, Var):
            return scope.owner({term.name}).names[term.name]
        return self.symbols.object(term.value(self._state, {}))

    def term(self, expr: Expr, scope: Scope) -> Expr:
        """A variable or a constant with the same value."""
        expr = self._resolved(expr, scope)
        if isinstance(expr, Var | Const):
            return expr
        if not self._is_fixed(expr):
            raise self.unsuited(expr)
        names, rows = self.tabulated(expr, scope)
        if not names:
            return Const(rows[()])
        table = self.symbols.table({(*row, value): True for row, value in rows.items()}, len(names) + 1)
        return self._hide(expr, scope, frozenset(rows.values()), table, names)

    def _hide(self, expr: Expr, scope: Scope, values: Range, symbol: str, args: Sequence[Expr]) -> Var:
        owner = scope.owner(free(expr))
        if expr not in owner.hidden:
            owner.hidden[expr] = variable = Var(f"hidden {next(self._serial)}")
            self.declare(owner, variable.name, values)
            owner.guards.append(self._atom(symbol, [*args, variable], owner))
        return owner.hidden[expr]

    def _resolved(self, expr: Expr, scope: Scope) -> Expr:
        """With a hidden parameter in place of each variable whose value is an object that changes."""
        if isinstance(expr, Const | Var | Quantified):
            return expr
        expr = replace(expr, args=tuple(self._resolved(arg, scope) for arg in expr.args))
        if isinstance(expr, Fact) and expr.name in self.symbols.valued:
            args = tuple(self.term(arg, scope) for arg in expr.args)
            symbol = self.symbols.fact(expr.name, len(args))
            return self._hide(Fact(expr.name, args), scope, self.symbols.valued[expr.name], symbol, args)
        return expr

    def _is_fixed(self, expr: Expr) -> bool:
        lasting = self.symbols.durative and DURATION in free(expr)
        return not lasting and self.symbols.changing.isdisjoint(facts_in(expr))

    def tabulated(self, expr: Expr, scope: Scope) -> tuple[list[Var], dict[tuple[Any, ...], Any]]:
        """Its value for all values of its variables."""
        expr = self._resolved(expr, scope)
        if not self._is_fixed(expr):
            raise self.unsuited(expr)
        names = sorted(free(expr))
        variables = list(map(Var, names))
        rows = self._product(map(scope.range, variables))
        return variables, {row: expr.value(self._state, dict(zip(names, row, strict=True))) for row in rows}

    def _product(self, ranges: Iterator[Range] | Sequence[Range]) -> Iterator[tuple[Any, ...]]:
        columns = [sorted(each, key=rank) for each in ranges]
        if math.prod(map(len, columns)) > _MOST_ROWS:
            raise Unsuited(f"An engine would need a table of more than {_MOST_ROWS:,} rows.")
        for row in itertools.product(*columns):
            self._allowance.check()
            yield row

    def unsuited(self, expr: Expr) -> Unsuited:
        return Unsuited(f"The engines cannot take {text(expr, {}):.200}, so only plain search was tried.")


def _are_simple(terms: Sequence[Expr]) -> bool:
    return all(isinstance(term, Var | Const) for term in terms)
