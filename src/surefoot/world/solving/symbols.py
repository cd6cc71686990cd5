"""The objects, types, predicates and functions of a problem that is written for an engine.

All get new names, so nothing that a user wrote can be taken for syntax.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from surefoot.world.domain import Domain
from surefoot.world.logic import ARITHMETIC, COMPARISONS, Const, Effect, Expr, Fact, Op, Parameter, Quantified, Var
from surefoot.world.state import State, rank
from surefoot.world.tasks import Goal

Range = frozenset[Any]
Rows = Mapping[tuple[Any, ...], Any]
_ROOT = ("any object",)  # In a column: a variable of the root type stands there.
_TESTS = ("and", "or", "not", "==", *COMPARISONS)


@dataclass
class _Symbol:
    kind: str  # "predicate", "function", "task", or "variable" for a predicate whose last argument is a value.
    rows: Rows
    columns: list[set[Any]]


class Symbols:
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
        """A variable is a number if it is computed with, and has one of a few values if it is only ever assigned."""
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
        return (isinstance(value, Op) and value.name in ARITHMETIC) or (
            isinstance(value, Fact) and value.name in self.numbers
        )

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
        """Aries takes whole numbers only, so amounts and times are all counted in a smaller unit."""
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

    def initial(self, fill: bool) -> Iterator[str]:
        """`fill` gives every function a value everywhere, as Aries needs."""
        for symbol in self._symbols.values():
            for value in sorted({each for column in symbol.columns for each in column} - {_ROOT}, key=rank):
                self.object(value)
        for value in sorted(set().union(*self._types), key=rank):
            self.object(value)
        for name, symbol in self._symbols.items():
            rows = dict(symbol.rows)
            if symbol.kind == "variable":
                columns = [sorted(column - {_ROOT}, key=rank) for column in symbol.columns[:-1]]
                rows = {(*row, rows.get(row)): True for row in itertools.product(*columns)}
            elif symbol.kind == "function" and fill:
                columns = [sorted(self._around(column) or self._objects, key=rank) for column in symbol.columns]
                rows = {row: rows.get(row, 0) for row in itertools.product(*columns)}
            for row in sorted(rows, key=lambda row: [*map(rank, row)]):
                atom = f"({' '.join([name, *map(self.object, row)])})"
                yield f"(= {atom} {rows[row]})" if symbol.kind == "function" else atom

    def declarations(self) -> str:
        types = (f"{name} - {self.type_name(self._around(each, True) or set())}" for each, name in self._types.items())
        objects = (f"{name} - {self.type_name(self._around({each}) or set())}" for each, name in self._objects.items())
        return f"(:types thing - object {' '.join(types)})\n(:constants spare - thing {' '.join(objects)})"
