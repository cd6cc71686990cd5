"""What the rules imply about a sensor's readings: where None is a value, and which values make sense."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Flag, auto

from surefoot.world.actions import Method, Schema
from surefoot.world.logic import (
    ARITHMETIC,
    FALSE,
    TRUE,
    Const,
    Expr,
    External,
    Fact,
    Op,
    Quantified,
    Var,
    all_of,
    operands_in,
    parts_of,
    walk,
)
from surefoot.world.state import UNKNOWN, Changes, Value
from surefoot.world.vocabulary import Readings

_NONE = Const(None)


class _Use(Flag):
    """The signs of what a fact holds."""

    TESTED = auto()  # For its truth, or cleared. A name or a number may be too.
    FLAG = auto()
    FALSE = auto()  # It is given as False, as a name or a number may be at first.
    NUMBER = auto()
    OBJECT = auto()
    WORD = auto()  # It is compared with some text, which may be a sensor's word for a fault.
    TEXT = auto()  # The given facts have text for it, which may be a first reading.
    OPEN = auto()  # It is compared with another fact, or is set to None or by a function.


def readings_of(schemas: Sequence[Schema], methods: Sequence[Method], given: Changes) -> Readings:
    """What each fact may hold. `given` are the facts that the world was described with."""
    uses = _uses([*schemas, *methods], given)
    objects = {name for name, use in uses.items() if _holds_objects(use)}
    simple = {name: use for name, use in uses.items() if name not in objects and _Use.WORD not in use}
    numeric = {name for name, use in simple.items() if _Use.NUMBER in use}
    flags = {name for name, use in simple.items() if use & (_Use.TESTED | _Use.FLAG)} - numeric
    settled = {*objects, *numeric, *flags, *(name for name, use in simple.items() if _Use.TEXT in use)}
    amounts = {name for name, use in uses.items() if _Use.NUMBER in use}
    counts = {name for name in flags if not uses[name] & (_Use.FLAG | _Use.FALSE)}
    never_true = {name for name in amounts - objects if not uses[name] & (_Use.FLAG | _Use.FALSE)}
    never_false = {name for name in never_true if _Use.TESTED not in uses[name]}
    optional = _optional(schemas, methods)
    return Readings(optional, numeric, flags, settled, amounts - settled, counts, never_true, never_false)


def strict(condition: Expr, readings: Readings, holds: bool = True) -> Expr:
    """The same condition, in which text does not pass for true where readings must be kept as they come."""
    match condition:
        case Fact(name) if holds and name not in readings.settled:
            if name in readings.mixed:
                return all_of(condition, Op(">", (Op("abs", (condition,)), Const(0))))
            return all_of(condition, Op("or", (Op("==", (condition, TRUE)), Op(">", (condition, Const(1))))))
        case Op("if", (test, *branches)):
            return Op("if", (strict(test, readings), *(strict(each, readings, holds) for each in branches)))
        case Op("and" | "or" | "not" as name, parts):
            return Op(name, tuple(strict(each, readings, holds is not (name == "not")) for each in parts))
        case Quantified():
            return replace(condition, body=strict(condition.body, readings, holds))
    return condition


def _holds_objects(use: _Use) -> bool:
    is_likely = _Use.OPEN in use or (_Use.WORD | _Use.TEXT) in use
    return _Use.OBJECT in use or (is_likely and not use & (_Use.FLAG | _Use.NUMBER))


def _uses(owners: Sequence[Schema | Method], given: Changes) -> dict[str, _Use]:
    uses: dict[str, _Use] = defaultdict(lambda: _Use(0))
    for name, use in {(key[0], _use_given(value)) for key, value in given.items()}:
        uses[name] |= use
        if _Use.TEXT in uses[name] and uses[name] & (_Use.FLAG | _Use.FALSE | _Use.NUMBER):
            uses[name] |= _Use.WORD  # As in a table of settings.
    links = []
    for owner in owners:
        for term, use in _roles(owner):
            for name in _names(_branches(term)):
                uses[name] |= use
        effects = owner.effects if isinstance(owner, Schema) else ()
        pairs = [(name, other, True) for name, other in _equalities(owner.expressions())]
        for name, value, is_compared in (*pairs, *((each.target.name, each.result, False) for each in effects)):
            for other in _branches(value):
                uses[name] |= _use_beside(other, owner, is_compared)
                links += [(name, other.name)] if isinstance(other, Fact) else []
    while unlike := [(left, right) for left, right in links if uses[left] != uses[right]]:
        for left, right in unlike:
            uses[left] = uses[right] = uses[left] | uses[right]
    return uses


def _use_given(value: Value | None) -> _Use:
    match value:
        case bool():
            return _Use.FLAG if value else _Use.FALSE
        case str():
            return _Use.TEXT
        case tuple():
            return _Use.OBJECT
    return _Use(0) if value is None or value is UNKNOWN else _Use.NUMBER


def _roles(owner: Schema | Method) -> Iterator[tuple[Expr, _Use]]:
    """The terms that stand where only a condition, a number or an object can."""
    tests, objects, numbers = [*owner.needs], list[Expr](), [*operands_in(*owner.expressions())]
    if isinstance(owner, Schema):
        tests += [each.when for each in owner.effects + owner.senses]
        numbers += [owner.cost, owner.chance, owner.duration or _NONE]
        numbers += operands_in(*(each.result for each in owner.effects))
    else:
        objects += [arg for step in owner.steps for arg in step.args]
    for each in walk(*owner.expressions()):
        match each:
            case Op("and" | "or" | "not", parts):
                tests += parts
            case Op("if", (test, *_)):
                tests.append(test)
            case Quantified(_, over, body):
                tests += [body, Fact(over.kind)] if over.kind else [body]
            case Fact(_, parts) | Op("tuple" | "[]", parts):
                objects += parts
    for terms, use in ((tests, _Use.TESTED), (numbers, _Use.NUMBER), (objects, _Use.OBJECT)):
        yield from ((each, use) for each in terms)


def _branches(term: Expr) -> list[Expr]:
    is_choice = isinstance(term, Op) and term.name == "if"
    return [each for part in parts_of(term)[1:] for each in _branches(part)] if is_choice else [term]


def _use_beside(other: Expr, owner: Schema | Method, is_compared: bool) -> _Use:
    """What it shows of a fact that it is compared with this, or else set to it."""
    match other:
        case Const(None) if not is_compared:
            return _Use.OPEN
        case Const(value) if value is None or value is UNKNOWN:
            return _Use(0)
        case Const(bool(value)):
            return _Use.FLAG if value else _Use.TESTED
        case Const(str()) if is_compared:
            return _Use.WORD
        case Fact():
            return _Use.OPEN if is_compared else _Use(0)
        case External():
            return _Use.OPEN
        case Op("tuple" | "[]"):
            return _Use.OBJECT
        case Op() | Quantified():
            return _Use.NUMBER if other.name in ARITHMETIC else _Use.FLAG
    if _is_object(other, owner, set()):
        return _Use.OBJECT
    own = (each for each in owner.parameters if Var(each.name) == other)
    return _Use.FLAG if any(bool in map(type, each.choices or ()) for each in own) else _Use.NUMBER


def _optional(schemas: Sequence[Schema], methods: Sequence[Method]) -> set[str]:
    """None is a value for a variable that may hold nothing, such as `holding`, and otherwise a missing reading."""
    rules = [[*each.expressions()] for each in schemas] + [[*each.expressions()] for each in methods]
    exprs = [each for rule in rules for each in rule]
    effects = [(effect, schema) for schema in schemas for effect in schema.effects]
    things = _names(arg for each in walk(*exprs) if isinstance(each, Fact) for arg in each.args)
    named = {effect.target.name for effect, schema in effects if _is_object(effect.result, schema, things)}
    amounts = _names(operands_in(*exprs, *(effect.result for effect, _ in effects)))
    amounts |= {name for name, other in _equalities(exprs) if _is_number(other)}

    flags = {effect.target.name for effect, _ in effects if effect.value == FALSE}
    flags |= _names(each.args[0] for each in walk(*exprs) if isinstance(each, Op) and each.name == "not")
    emptied = {effect.target.name for effect, _ in effects if effect.value == _NONE} | (flags & named)
    # A test for None must not let another rule pass on a missing reading, nor keep a number from being sensed.
    unguarded = {name for rule in rules for name in {*_denied(rule)} - _tested_for_none(rule)} - named
    sensed = {each.target.name for schema in schemas for each in schema.senses}
    return emptied | (_tested_for_none(exprs) - unguarded - (amounts & sensed))


def _names(exprs: Iterable[Expr]) -> set[str]:
    return {each.name for each in exprs if isinstance(each, Fact)}


def _equalities(exprs: Iterable[Expr]) -> Iterator[tuple[str, Expr]]:
    """Each fact that is compared by `==` or `!=`, with the other side."""
    for test in walk(*exprs):
        if isinstance(test, Op) and test.name == "==":
            yield from ((one.name, other) for one, other in (test.args, test.args[::-1]) if isinstance(one, Fact))


def _tested_for_none(exprs: Iterable[Expr]) -> set[str]:
    return {name for name, other in _equalities(exprs) if other == _NONE}


def _denied(exprs: Iterable[Expr], is_negated: bool = False) -> Iterator[str]:
    """The facts that a negation would hold of if they had no value. That leaves out what is computed with."""
    for each in exprs:
        if isinstance(each, Fact) and is_negated:
            yield each.name
        if isinstance(each, Fact | Quantified) or (
            isinstance(each, Op) and each.name in ("not", "and", "or", "if", "==", "tuple")
        ):
            yield from _denied(parts_of(each), is_negated != (isinstance(each, Op) and each.name == "not"))


def _is_number(expr: Expr) -> bool:
    return isinstance(expr, Const) and not isinstance(expr.constant, str | tuple | bool | None)


def _is_object(value: Expr, schema: Schema | Method, things: set[str]) -> bool:
    """Whether a value is surely no flag or number. `things` are the variables that are arguments of facts."""
    if isinstance(value, Var):
        own = (each for each in schema.parameters if each.name == value.name)
        return not any(each.sort in (int, float) or True in (each.choices or ()) for each in own)
    if isinstance(value, Const):
        return isinstance(value.constant, str | tuple)
    return isinstance(value, Fact) and value.name in things
