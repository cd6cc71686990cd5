"""What the rules imply about a sensor's readings: where None is a value, and where only a number will do."""

from collections.abc import Iterable, Iterator, Sequence

from surefoot.world.actions import Method, Schema
from surefoot.world.logic import FALSE, Const, Expr, Fact, Op, Quantified, Var, operands_in, parts_of, walk
from surefoot.world.vocabulary import Readings

_NONE = Const(None)


def readings_of(schemas: Sequence[Schema], methods: Sequence[Method]) -> Readings:
    """None is a value for a variable that may hold nothing, such as `holding`, and otherwise a missing reading."""
    rules = [[*each.expressions()] for each in schemas] + [[*each.expressions()] for each in methods]
    exprs = [each for rule in rules for each in rule]
    effects = [(effect, schema) for schema in schemas for effect in schema.effects]
    things = _names(arg for each in walk(*exprs) if isinstance(each, Fact) for arg in each.args)
    named = {effect.target.name for effect, schema in effects if _is_object(effect.result, schema, things)}
    pairs = list(_equalities(exprs))
    amounts = _names(operands_in(*exprs, *(effect.result for effect, _ in effects)))
    amounts |= {name for name, other in pairs if _is_number(other)}
    textual = {name for name, other in pairs if other != _NONE and not _is_number(other)}

    flags = {effect.target.name for effect, _ in effects if effect.value == FALSE}
    flags |= _names(each.args[0] for each in walk(*exprs) if isinstance(each, Op) and each.name == "not")
    emptied = {effect.target.name for effect, _ in effects if effect.value == _NONE} | (flags & named)
    # A test for None must not let another rule pass on a missing reading, nor keep a number from being sensed.
    unguarded = {name for rule in rules for name in {*_denied(rule)} - _tested_for_none(rule)} - named
    sensed = {each.target.name for schema in schemas for each in schema.senses}
    optional = emptied | (_tested_for_none(exprs) - unguarded - (amounts & sensed))
    return Readings(optional, amounts - textual - named - things)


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


def _is_object(value: Expr, schema: Schema, things: set[str]) -> bool:
    """Whether a value is surely no flag or number. `things` are the variables that are arguments of facts."""
    if isinstance(value, Var):
        own = (each for each in schema.parameters if each.name == value.name)
        return not any(each.sort in (int, float) or True in (each.choices or ()) for each in own)
    if isinstance(value, Const):
        return isinstance(value.constant, str | tuple)
    return isinstance(value, Fact) and value.name in things
