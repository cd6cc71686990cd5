"""Lowers a world's names, conditions and terms to the PDDL that engines take.

PDDL has no variables whose value is an object, and no Python. So such a variable becomes a predicate with one more
argument, read through a hidden parameter, and whatever depends on nothing that changes becomes a table.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from surefoot.world.actions import DURATION, Goal
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    COMPARISONS,
    TRUE,
    Binding,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Op,
    Parameter,
    Quantified,
    Var,
    all_of,
    facts_in,
    format_expr,
    free,
    negated,
    operands_in,
    substituted,
    walk,
)
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.state import UNKNOWN, State, rank

Range = frozenset[Any]
Rows = Mapping[tuple[Any, ...], Any]
_ROOT = ("any object",)  # In a column: a variable of the root type stands there.
_TESTS = ("and", "or", "not", "==", *COMPARISONS)
YES, NO = "(and)", "(or)"
_MOST_ROWS = 1_000_000


@dataclass
class _Symbol:
    kind: str  # "predicate", "function", "task", or "variable" for a predicate whose last argument is a value.
    rows: Rows
    columns: list[set[Any]]


class Symbols:
    """The symbol table of a translated problem: its objects, types, predicates and functions.

    All get new names, so nothing that a user wrote can be taken for syntax.
    """

    def __init__(self, domain: Domain, state: State, goal: Goal, scale: int) -> None:
        self._state, self.scale = state, scale
        self.denominators = {1}
        self.changing, self.durative = domain.changing, domain.concurrent
        self._everything = domain.objects(state, goal)
        self._objects: dict[Any, str] = {}
        self._types: dict[Range, str] = {}
        self._symbols: dict[str, _Symbol] = {}
        self._named: dict[Hashable, str] = {}
        self.numbers: set[str] = set(domain.vocabulary.numbers & domain.changing)
        self.valued: dict[str, Range] = {}  # The values that each changing variable can take.
        if not domain.vocabulary.closed:
            self._sort_variables(domain)

    def _sort_variables(self, domain: Domain) -> None:
        """Classify variables: a number if it is computed with, or one of a few values if only assigned."""
        effects = [(effect, schema) for schema in domain.schemas.values() for effect in schema.effects]
        for _ in effects:
            self.numbers |= {effect.target.name for effect, _ in effects if self._computes(effect)}
        values: dict[str, set[Any]] = {name: set() for name in sorted(domain.changing - self.numbers)}
        held = {name: {self._state.get(key) for key in self._state.matching(name)} for name in domain.vocabulary.facts}
        for _ in range(len(values)):
            for effect, schema in effects:
                if (name := effect.target.name) in values:
                    ranged = {each.name: each for each in (*schema.parameters, *effect.each)}
                    values[name] |= held[name] | self._values(effect.value, ranged, schema.needs, held | values)
        for name, found in values.items():
            if any(each is not None and not isinstance(each, bool) for each in found):
                self.valued[name] = frozenset({None if each is False else each for each in found} | {None})

    def _computes(self, effect: Effect) -> bool:
        value = effect.result
        return effect.is_arithmetic or (isinstance(value, Fact) and value.name in self.numbers)

    def _values(
        self, expr: Expr, ranged: Mapping[str, Parameter], needs: Sequence[Expr], held: Mapping[str, set[Any]]
    ) -> set[Any]:
        match expr:
            case Const(constant):
                return {constant}
            case Var(name):
                return set(self.range_of(ranged[name], needs))
            case Fact(name):
                return held[name]
            case Op("if", (_, *branches)):
                return set().union(*(self._values(each, ranged, needs, held) for each in branches))
        return {True} if isinstance(expr, Quantified) or expr.name in _TESTS else set(self._everything)

    def range_of(self, parameter: Parameter, needs: Sequence[Expr] = ()) -> Range:
        """The values that it may take, narrowed by the facts that it needs and that never change."""
        if parameter.choices is not None:
            return frozenset(parameter.choices)
        values = {each for each in self._everything if parameter.allows(each)}
        variable = Var(parameter.name)
        for each in (*needs, *([Fact(parameter.kind, (variable,))] if parameter.kind else ())):
            if isinstance(each, Fact) and each.name not in self.changing and variable in each.args:
                values &= {key[each.args.index(variable) + 1] for key in self._state.matching(each.name)}
        return frozenset(values)

    def object(self, value: Any) -> str:
        return self._objects.setdefault(value, f"o{len(self._objects)}")

    def value(self, name: str) -> Any:
        return next(itertools.islice(self._objects, int(name[1:]), None))

    def type_for(self, values: Range) -> Range | None:
        """The smallest type that holds these, or None for the root. Types form a tree, so not every set can be one."""
        if values and all(values <= each or each <= values or not values & each for each in self._types):
            self._types.setdefault(values, f"t{len(self._types)}")
            return values
        return None

    def type_name(self, values: Range | set[Any]) -> str:
        return self._types.get(frozenset(values), "thing")

    def _around(self, values: Range | set[Any], strictly: bool = False) -> Range | None:
        holding = (each for each in self._types if values <= each and not (strictly and values == each))
        return min(holding, key=len, default=None) if _ROOT not in values else None

    def fact(self, name: str, count: int) -> str:
        rows = {key[1:]: self._state.get(key) for key in self._state.matching(name)} if name not in self._named else {}
        if name in self.valued:
            return self._symbol(name, "variable", rows, count + 1)
        if name in self.numbers:
            return self.table({row: self.whole(each) for row, each in rows.items()}, count, True, name)
        return self.table({row: True for row in rows if rows[row]}, count, False, name)

    def whole(self, amount: Any) -> int:
        """Scale an amount or a time to a whole number, which is all that Aries takes."""
        if not isinstance(amount, int | Fraction):
            raise Unsuited(f"The engines cannot take {amount!r:.80} as a number, so only plain search was tried.")
        self.denominators.add(amount.denominator)
        return round(Fraction(amount) * self.scale)

    def table(self, rows: Rows, count: int, numeric: bool = False, identity: Hashable = None) -> str:
        identity = identity or (count, numeric, frozenset(rows.items()))
        return self._symbol(identity, "function" if numeric else "predicate", rows, count)

    def task(self, name: str, count: int) -> str:
        return self._symbol(("task", name), "task", {}, count)

    def _symbol(self, identity: Hashable, kind: str, rows: Rows, count: int) -> str:
        if identity not in self._named:
            self._named[identity] = name = f"{kind[0]}x{len(self._named)}"
            full = [(*row, value) for row, value in rows.items()]
            self._symbols[name] = _Symbol(kind, rows, [{row[place] for row in full} for place in range(count)])
            if kind == "variable":
                self._symbols[name].columns[-1].add(None)
        return self._named[identity]

    def use(self, symbol: str, ranges: Sequence[Range], variable: Sequence[bool]) -> None:
        for column, values, varies in zip(self._symbols[symbol].columns, ranges, variable, strict=True):
            column |= values
            if varies and values not in self._types:
                column.add(_ROOT)

    def signatures(self, *kinds: str) -> Iterator[tuple[str, str]]:
        for name, symbol in self._symbols.items():
            if symbol.kind in kinds:
                types = (self.type_name(self._around(column) or set()) for column in symbol.columns)
                yield name, " ".join(f"?x{place} - {each}" for place, each in enumerate(types))

    def initial(self, fill: bool, product: Callable[[Sequence[Any]], Iterator[Any]]) -> Iterator[str]:
        """The initial facts. `fill` gives every function a value everywhere, as Aries needs."""
        for symbol in self._symbols.values():
            for value in sorted({each for column in symbol.columns for each in column} - {_ROOT}, key=rank):
                self.object(value)
        for value in sorted(set().union(*self._types), key=rank):
            self.object(value)
        for name, symbol in self._symbols.items():
            rows = dict(symbol.rows)
            if symbol.kind == "variable":
                columns = [column - {_ROOT} for column in symbol.columns[:-1]]
                rows = {(*row, rows.get(row)): True for row in product(columns)}
            elif symbol.kind == "function" and fill:
                ranges = [self._around(column) or self._objects for column in symbol.columns]
                rows = {row: rows.get(row, 0) for row in product(ranges)}
            for row in sorted(rows, key=lambda row: [*map(rank, row)]):
                atom = f"({' '.join([name, *map(self.object, row)])})"
                yield f"(= {atom} {rows[row]})" if symbol.kind == "function" else atom

    def declarations(self) -> str:
        types = (f"{name} - {self.type_name(self._around(each, True) or set())}" for each, name in self._types.items())
        objects = (f"{name} - {self.type_name(self._around({each}) or set())}" for each, name in self._objects.items())
        return f"(:types thing - object {' '.join(types)})\n(:constants spare - thing {' '.join(objects)})"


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
    """Writes conditions and terms as PDDL text, adding to the symbol table as it goes."""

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
            for row in self.product(ranges):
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
            case Op("not", (part,)) if _may_be_unknown(part):
                return self._negation(part, scope)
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

    def _negation(self, expr: Expr, scope: Scope) -> str:
        """Deny a condition that may be neither true nor false, for want of a number."""
        match expr:
            case Op("not", (part,)):
                return self.condition(part, scope)
            case Op("and" | "or" as word, parts):
                return self.condition(Op("or" if word == "and" else "and", tuple(map(negated, parts))), scope)
            case Quantified(name, over, body):
                return self.condition(Quantified("any" if name == "all" else "all", over, negated(body)), scope)
        if self._is_fixed(expr := self._resolved(expr, scope)):
            return self.condition(Op("==", (negated(expr), TRUE)), scope)
        inner = self.condition(expr, scope)
        terms = expr.args if isinstance(expr, Op) and expr.name in ("==", *COMPARISONS) else ()
        denial = {YES: NO, NO: YES}.get(inner, f"(not {inner})")
        return joined("and", [*(self._defined(each, scope) for each in terms), denial])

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
            if all(self._state.get((term.name, *row)) is not None for row in self.product(map(scope.range, args))):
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
            if any(isinstance(each, str | float) for each in rows.values()):
                raise self.unsuited(expr)
            known = {row: self.symbols.whole(each) for row, each in rows.items() if each not in (None, UNKNOWN)}
            return self.numbers(names, known, scope)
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
        if UNKNOWN in rows.values():
            raise self.unsuited(expr)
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
        """Put a hidden parameter in place of each variable whose value is an object that changes."""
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
        """Evaluate an unchanging expression for all values of its variables."""
        expr = self._resolved(expr, scope)
        if not self._is_fixed(expr):
            raise self.unsuited(expr)
        names = sorted(free(expr))
        variables = list(map(Var, names))
        rows = self.product(map(scope.range, variables))
        return variables, {row: expr.value(self._state, dict(zip(names, row, strict=True))) for row in rows}

    def product(self, ranges: Iterator[Range] | Sequence[Range]) -> Iterator[tuple[Any, ...]]:
        columns = [sorted(each, key=rank) for each in ranges]
        if math.prod(map(len, columns)) > _MOST_ROWS:
            raise Unsuited(f"An engine would need a table of more than {_MOST_ROWS:,} rows.")
        for row in itertools.product(*columns):
            self._allowance.check()
            yield row

    def unsuited(self, expr: Expr) -> Unsuited:
        return Unsuited(f"The engines cannot take {format_expr(expr, {}):.200}, so only plain search was tried.")


def _may_be_unknown(expr: Expr) -> bool:
    return any(operands_in(expr)) or External in map(type, walk(expr))


def _are_simple(terms: Sequence[Expr]) -> bool:
    return all(isinstance(term, Var | Const) for term in terms)
