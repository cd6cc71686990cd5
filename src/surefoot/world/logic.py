"""The expression trees of a world: conditions, terms and effects, whether written in Python or in PDDL.

Each node evaluates itself with `value(view, binding)`, in Kleene's logic: whatever an unknown fact could decide is
`UNKNOWN`, which counts as not holding. The functions below the nodes walk, rewrite and print the trees.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Protocol

from surefoot.errors import SurefootError
from surefoot.world.state import (
    UNKNOWN,
    Changes,
    Key,
    State,
    Value,
    exact,
    format_fact,
    format_value,
    in_order,
    plain,
    simplest,
)

Binding = dict[str, Any]
_LISP = {"==": "=", "all": "forall", "any": "exists"}
_MOST_VALUES = 6
_OF_UNKNOWN = {"known": False, "maybe": True}  # The operators that can tell something from an unknown value.


class View(Protocol):
    """What an expression reads facts from: a `State` or a `Recorder`."""

    def get(self, key: Key) -> Value | None: ...
    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]: ...
    def unknowns(self, name: str) -> list[Key]: ...


class Recorder:
    """A view of a state that records which facts are read."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.seen: Changes = {}
        self.listed: set[str] = set()  # Names whose facts were gone through, so that a new one would matter too.

    def get(self, key: Key) -> Value | None:
        value = self.state.get(key)
        self.seen.setdefault(key, value)
        return value

    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]:
        self.listed.add(name)
        return [key for key in self.state.matching(name, places, wanted) if self.get(key) is not None]

    def unknowns(self, name: str) -> list[Key]:
        return [key for key in self.state.unknowns(name) if self.get(key) is UNKNOWN]


@dataclass(frozen=True)
class Parameter:
    """A variable of an action, a method or a quantifier.

    It ranges over what `sampler` yields, or else `choices`, or else what the fact `kind` holds of, or else any object.
    """

    name: str
    kind: str | None = None
    choices: tuple[Value, ...] | None = None
    sort: type | None = None  # str, int, float or tuple, where a tool's schema says so.
    sampler: "External | None" = None

    @cached_property
    def _allowed(self) -> frozenset[Value]:
        return frozenset(self.choices or ())

    def allows(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self._allowed
        if self.sort is None:
            return value is not None and value is not UNKNOWN
        return type(value) in ((int, Fraction) if self.sort is float else (self.sort,))

    def members(self, view: View, objects: Iterable[Value] = ()) -> Sequence[Value]:
        if self.choices is not None:
            return self.choices
        if self.kind is not None:
            return in_order(key[1] for key in view.matching(self.kind) if view.get(key))
        return [each for each in objects if self.allows(each)]


@dataclass(frozen=True, slots=True)
class Const:
    constant: Value | None

    def value(self, view: View, binding: Binding) -> Any:
        return self.constant


@dataclass(frozen=True, slots=True)
class Var:
    name: str

    def value(self, view: View, binding: Binding) -> Any:
        return binding[self.name]


@dataclass(frozen=True, slots=True)
class Fact:
    """A predicate or a state variable, applied to arguments."""

    name: str
    args: tuple["Expr", ...] = ()

    def key(self, view: View, binding: Binding) -> Key:
        return (self.name, *[arg.value(view, binding) for arg in self.args])

    def value(self, view: View, binding: Binding) -> Any:
        key = self.key(view, binding) if self.args else (self.name,)
        return UNKNOWN if UNKNOWN in key else view.get(key)


@dataclass(frozen=True, slots=True)
class Op:
    """An operator applied to arguments: logic, a comparison, arithmetic, a tuple or its item, or a test of a value."""

    name: str
    args: tuple["Expr", ...]

    def value(self, view: View, binding: Binding) -> Any:
        name = self.name
        if name == "not":
            inner = self.args[0].value(view, binding)
            return inner if inner is UNKNOWN else not inner
        if name in ("and", "or"):
            return _decided(name == "or", (arg.value(view, binding) for arg in self.args))
        if name == "if":
            test = self.args[0].value(view, binding)
            return test if test is UNKNOWN else self.args[1 if test else 2].value(view, binding)
        values = [arg.value(view, binding) for arg in self.args]
        if UNKNOWN in values:
            return _OF_UNKNOWN.get(name, UNKNOWN)
        if name in _OF_UNKNOWN:
            return name == "known" or values[0]
        if name == "==":
            left, right = values
            return left == right or ((left is None or left is False) and (right is None or right is False))
        if name == "defined":
            return values[0] is not None
        return calculate(name, values)


def _decided(decisive: bool, values: Iterable[Any]) -> Any:
    """The "or" of some values if True is `decisive`, and otherwise their "and"."""
    result: Any = not decisive
    for value in values:
        if value is UNKNOWN:
            result = UNKNOWN
        elif bool(value) is decisive:
            return decisive
    return result


@dataclass(frozen=True, slots=True)
class Quantified:
    name: str  # "all" or "any"
    over: Parameter
    body: "Expr"

    def instances(self, view: View, binding: Binding) -> Iterator[Binding]:
        return ({**binding, self.over.name: each} for each in self.over.members(view))

    def value(self, view: View, binding: Binding) -> Any:
        decisive, over = self.name == "any", self.over
        result = _decided(decisive, (self.body.value(view, inner) for inner in self.instances(view, binding)))
        for key in view.unknowns(over.kind) if over.kind and result is not decisive else ():  # They may be members.
            value = self.body.value(view, {**binding, over.name: key[1]}) if len(key) > 1 else UNKNOWN
            if value is UNKNOWN or bool(value) is decisive:
                return UNKNOWN
        return result


@dataclass(frozen=True, slots=True)
class External:
    """A call of the user's Python function, which must depend on its arguments alone."""

    name: str
    function: Callable[..., Any]
    args: tuple["Expr", ...]
    takes_any: bool = False  # It is called even with an argument that has no value, or is unknown.

    def value(self, view: View, binding: Binding) -> Any:
        values = [arg.value(view, binding) for arg in self.args]
        if not self.takes_any and (UNKNOWN in values or None in values):
            return UNKNOWN
        try:
            return exact(self.function(*map(plain, values)))
        except LookupError:  # A table may have no row for these objects, or the function may have a bug.
            return UNKNOWN
        except Exception as error:
            raise SurefootError(f"The world's function {self.failure(values, error)}") from error

    def fault(self, view: View, binding: Binding) -> str | None:
        """The error for which its value is unknown, if there is one."""
        values = [arg.value(view, binding) for arg in self.args]
        try:
            if UNKNOWN not in values and None not in values:
                self.function(*map(plain, values))
        except LookupError as error:
            return self.failure(values, error)
        return None

    def failure(self, values: Sequence[Any], error: Exception) -> str:
        return f"{self.name}({', '.join(repr(plain(each)) for each in values)}) failed: {type(error).__name__}: {error}"


Expr = Const | Var | Fact | Op | Quantified | External
TRUE, FALSE = Const(True), Const(False)

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "//": operator.floordiv,
    "%": operator.mod,
    "abs": abs,
    "min": min,
    "max": max,
}


def calculate(name: str, values: Sequence[Any]) -> Any:
    """Apply an arithmetic or comparison operator. With an operand that is no number, the result is unknown."""
    if name == "tuple":
        return None if None in values else tuple(values)
    for value in values:
        if value is None or value is UNKNOWN or isinstance(value, str):
            return UNKNOWN
        if type(value) is tuple:
            return _on_tuples(name, values)
    if name in COMPARISONS:
        return COMPARISONS[name](*values)
    try:
        if name == "[]":
            return UNKNOWN
        if float in map(type, values):  # An infinity, which no fraction holds.
            return exact((operator.truediv if name == "/" else ARITHMETIC[name])(*values))
        return simplest(ARITHMETIC[name](*values))
    except ZeroDivisionError:
        return UNKNOWN


def _on_tuples(name: str, values: Sequence[Any]) -> Any:
    """Take an item of a tuple, or work on tuples as vectors. A number beside a tuple stands for each of its items."""
    if name == "[]":
        whole, index = values
        return whole[index] if type(index) is int and -len(whole) <= index < len(whole) else UNKNOWN
    if name in ("+", "-") and type(values[0]) is type(values[1]) and len(values[0]) == len(values[1]):
        with suppress(TypeError):  # The usual case, of two points on a lattice.
            if type(sum(items := tuple(map(ARITHMETIC[name], *values)))) is int:
                return items
    sizes = {len(value) for value in values if type(value) is tuple}
    if len(sizes) > 1 or name in COMPARISONS:
        return UNKNOWN
    columns = [value if type(value) is tuple else (value,) * max(sizes) for value in values]
    items = tuple([calculate(name, row) for row in zip(*columns, strict=True)])
    return UNKNOWN if UNKNOWN in items else items


@dataclass(frozen=True)
class Effect:
    """One assignment that an action makes.

    For each binding of `each` where `when` holds, `target` is set to `value`, or combined with it by `op`.
    """

    target: Fact
    value: Expr = TRUE
    op: str | None = None
    when: Expr = TRUE
    each: tuple[Parameter, ...] = ()

    @property
    def result(self) -> Expr:
        return Op(self.op, (self.target, self.value)) if self.op else self.value

    @property
    def is_arithmetic(self) -> bool:
        return isinstance(self.result, Op) and self.result.name in ARITHMETIC


def changes(effects: Iterable[Effect], view: View, binding: Binding) -> Changes:
    """Compute what these effects write.

    All effects see the state before any of them. Adding a fact wins over deleting it, and increments add up.
    """
    made: Changes = {}
    for effect in effects:
        for inner in bindings_of(effect.each, view, binding) if effect.each else (binding,):
            when = True if effect.when is TRUE else effect.when.value(view, inner)
            if not when and when is not UNKNOWN:
                continue
            key, value = effect.target.key(view, inner), effect.value.value(view, inner)
            if UNKNOWN in key:  # It could be any of them.
                made |= dict.fromkeys(view.matching(key[0]), UNKNOWN)
            elif when is UNKNOWN:
                if effect.op or view.get(key) != (None if value is False else value):
                    made[key] = UNKNOWN
            elif effect.op:
                made[key] = calculate(effect.op, (made[key] if key in made else view.get(key), value))
            elif value is None or value is False:
                made.setdefault(key, None)
            else:
                made[key] = value
    return made


def bindings_of(parameters: Sequence[Parameter], view: View, binding: Binding) -> Iterator[Binding]:
    names = [parameter.name for parameter in parameters]
    for values in itertools.product(*(parameter.members(view) for parameter in parameters)):
        yield binding | dict(zip(names, values, strict=True))


def negated(condition: Expr) -> Expr:
    return Op("not", (condition,))


def all_of(*conditions: Expr) -> Expr:
    parts = conjuncts(*conditions)
    return TRUE if not parts else parts[0] if len(parts) == 1 else Op("and", parts)


def quantified(name: str, parameters: Sequence[Parameter], body: Expr) -> Expr:
    """Wraps a condition in one quantifier, "all" or "any", for each parameter."""
    for parameter in reversed(parameters):
        body = Quantified(name, parameter, body)
    return body


def conjuncts(*conditions: Expr) -> tuple[Expr, ...]:
    """Flatten conditions into the parts that must all hold."""
    found: list[Expr] = []
    for each in conditions:
        if isinstance(each, Op) and each.name == "and":
            found += conjuncts(*each.args)
        elif each != TRUE:
            found.append(each)
    return tuple(found)


def parts_of(expr: Expr) -> tuple[Expr, ...]:
    return () if isinstance(expr, Const | Var) else (expr.body,) if isinstance(expr, Quantified) else expr.args


def walk(*exprs: Expr) -> Iterator[Expr]:
    for expr in exprs:
        yield expr
        yield from walk(*parts_of(expr))


def facts_in(expr: Expr) -> Iterator[str]:
    for each in walk(expr):
        if isinstance(each, Fact):
            yield each.name
        elif isinstance(each, Quantified) and each.over.kind and each.over.choices is None:
            yield each.over.kind


def operands_in(*exprs: Expr) -> Iterator[Expr]:
    """The terms that these order or compute with."""
    for each in walk(*exprs):
        if isinstance(each, Op) and (each.name in COMPARISONS or each.name in ARITHMETIC):
            yield from each.args


def free(expr: Expr) -> set[str]:
    """The names of the free variables."""
    if isinstance(expr, Var):
        return {expr.name}
    inside = set[str]().union(*map(free, parts_of(expr)))
    return inside - {expr.over.name} if isinstance(expr, Quantified) else inside


def substituted(expr: Expr, binding: Binding) -> Expr:
    if isinstance(expr, Const | Var):
        return Const(binding[expr.name]) if isinstance(expr, Var) and expr.name in binding else expr
    if isinstance(expr, Quantified):
        outer = {name: value for name, value in binding.items() if name != expr.over.name}
        return replace(expr, body=substituted(expr.body, outer))
    return replace(expr, args=tuple(substituted(arg, binding) for arg in expr.args))


def constants(*exprs: Expr) -> Iterator[Value]:
    """The objects that these name: any text or tuple, and any number that is an argument of a fact."""
    for expr in walk(*exprs):
        if isinstance(expr, Const) and isinstance(expr.constant, str | tuple):
            yield expr.constant
        elif isinstance(expr, Fact):
            yield from (arg.constant for arg in expr.args if isinstance(arg, Const) and arg.constant is not None)


def is_definedness(condition: Expr) -> bool:
    """Whether a condition only says that a number has a value."""
    return isinstance(condition, Op) and condition.name == "defined"


def definedness(effects: Iterable[Effect], *amounts: Expr | None) -> tuple[Expr, ...]:
    """The implicit preconditions of an action: the numbers that it computes with must have values."""
    needed: list[Expr] = [Op("defined", (each,)) for each in amounts if each and not isinstance(each, Const)]
    for effect in effects:
        if effect.is_arithmetic:
            condition: Expr = Op("defined", (effect.result,))
            if effect.when != TRUE:
                condition = Op("or", (negated(effect.when), condition))
            needed.append(quantified("all", effect.each, condition))
    return tuple(dict.fromkeys(needed))


# Conditions in words: as Python for a world written in Python, and as PDDL for one that was loaded


def first_unmet(conditions: Iterable[Expr], state: State, binding: Binding, lisp: bool) -> str | None:
    """Explain the first condition that is false, if one is."""
    for condition in conditions:
        if not condition.value(state, binding):
            return _why(condition, state, binding, lisp)
    return None


def _why(condition: Expr, state: State, binding: Binding, lisp: bool) -> str:
    """The smallest part that is false, with the values that make it so."""
    match condition:
        case Op("and", parts):
            return first_unmet(parts, state, binding, lisp) or ""
        case Quantified("all", _, body):
            for inner in condition.instances(state, binding):  # If none fails, the kind itself is unknown.
                if not body.value(state, inner):
                    return _why(body, state, inner, lisp)
        case Op("defined", (term,)) if not any(failed_calls(term, state, binding)):
            part = _valueless(term, state, binding)
            if not isinstance(part, Fact) or part.value(state, binding) is None:
                return f"a value for {format_expr(part, binding, lisp)}"
    recorder = Recorder(state)
    condition.value(recorder, binding)
    words = format_expr(condition, binding, lisp)
    seen = ((key, value) for key, value in recorder.seen.items() if value is not None and value is not True)
    values = list(dict.fromkeys(failed_calls(condition, state, binding)))
    values += [format_fact(*each) for each in sorted(seen, key=lambda each: each[1] is not UNKNOWN)]
    terms = [*operands_in(condition), *(arg for each in walk(condition) if type(each) is External for arg in each.args)]
    terms += condition.args if isinstance(condition, Op) and condition.name == "==" else ()
    for term in dict.fromkeys(terms):
        if isinstance(term, Fact) and free(term) <= binding.keys() and term.value(state, binding) is None:
            values.append(f"{format_fact(term.key(state, binding))} has no value")
    return f"{words}, where {', '.join(values[:_MOST_VALUES])}" if values else words


def failed_calls(expr: Expr, state: State, binding: Binding) -> Iterator[str]:
    """The errors of the user's functions that leave an expression unknown."""
    if expr.value(state, binding) is UNKNOWN:
        parts = parts_of(expr)
        if isinstance(expr, Op) and expr.name == "if":  # The other branch may not be fit to call.
            test = parts[0].value(state, binding)
            parts = (parts[0 if test is UNKNOWN else 1 if test else 2],)
        for inner in expr.instances(state, binding) if isinstance(expr, Quantified) else [binding]:
            for part in parts:
                yield from failed_calls(part, state, inner)
        if isinstance(expr, External) and (fault := expr.fault(state, binding)):
            yield fault


def _valueless(term: Expr, state: State, binding: Binding) -> Expr:
    inner = next((part for part in parts_of(term) if part.value(state, binding) in (None, UNKNOWN)), None)
    return term if inner is None else _valueless(inner, state, binding)


def format_expr(expr: Expr, binding: Binding, lisp: bool = False) -> str:
    """An expression as text, with bound variables filled in: as Python, or as PDDL if `lisp`."""
    match expr:
        case Const(constant):
            return constant if lisp and isinstance(constant, str) else format_value(constant)
        case Var(name):
            return format_expr(Const(binding[name]), {}, lisp) if name in binding else f"?{name}" if lisp else name
        case Quantified(name, over, body):
            inside = format_expr(body, {key: value for key, value in binding.items() if key != over.name}, lisp)
            if lisp:
                return f"({_LISP[name]} (?{over.name} - {over.kind}) {inside})"
            return f"{name}({inside} for {over.name} in {over.kind or list(over.choices or ())})"
    words = [format_expr(arg, binding, lisp) for arg in expr.args]
    if lisp:
        return f"({' '.join([_LISP.get(expr.name, expr.name) if isinstance(expr, Op) else expr.name, *words])})"
    if isinstance(expr, Fact | External) or expr.name in ("abs", "min", "max", "defined"):
        return f"{expr.name}({', '.join(words)})" if words else expr.name
    if expr.name == "known":
        return f"{words[0]} != UNKNOWN"
    if expr.name == "tuple":
        return f"({', '.join(words)}{',' * (len(words) == 1)})"
    if expr.name == "[]":
        return f"({words[0]})[{words[1]}]" if isinstance(expr.args[0], Op) else f"{words[0]}[{words[1]}]"
    if expr.name == "if":
        return f"({words[1]} if {words[0]} else {words[2]})"
    if expr.name == "not" and isinstance(inner := expr.args[0], Op) and inner.name == "==":
        return format_expr(Op("!=", inner.args), binding)
    words = [
        f"({word})" if isinstance(arg, Op) and _tightness(arg) <= _tightness(expr) else word
        for arg, word in zip(expr.args, words, strict=True)
    ]
    return f"not {words[0]}" if expr.name == "not" else f" {expr.name} ".join(words)


def _tightness(op: Op) -> int:
    """An operator's precedence."""
    levels = ("or", "and", "not", "known == != < <= > >=", "+ -", "* / // %")
    return next((level for level, names in enumerate(levels) if op.name in names.split()), len(levels))


def format_effect(effect: Effect) -> str:
    words = format_expr(effect.target, {})
    if isinstance(effect.value, Const) and isinstance(effect.value.constant, bool):
        words = words if effect.value.constant else f"not {words}"
    else:
        words += f" {effect.op or ''}= {format_expr(effect.value, {})}"
    words += f" if {format_expr(effect.when, {})}" if effect.when != TRUE else ""
    return words + "".join(f" for each {each.name} in {each.kind or list(each.choices or ())}" for each in effect.each)
