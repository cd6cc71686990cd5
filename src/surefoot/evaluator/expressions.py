"""Compiles constants, operators, displays and f-strings.

Each closure deals with small numbers and short texts itself, and leaves all else to the guards in `operators`.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

from surefoot.evaluator.compiler import Code, Compiler, Rule
from surefoot.evaluator.limits import BIG, LONG, gathered
from surefoot.evaluator.natives import format_value, library_value
from surefoot.evaluator.operators import (
    BINARY,
    COMPARISONS,
    HARMLESS,
    NUMBERS,
    as_key,
    binary,
    compare,
    contains,
    hashed,
    unary,
    widths,
)
from surefoot.evaluator.tasks import Frame
from surefoot.values.sets import PlanSet
from surefoot.values.types import Record, Unknown

_CONVERSIONS = {ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}
_FEW = 32


def _constant(c: Compiler, node: ast.Constant) -> Code:
    value = node.value
    return lambda frame: value


def _small_constant(node: ast.expr) -> Any:
    """The node's value if it is a small number or a short text, and otherwise None."""
    value: Any = node.value if type(node) is ast.Constant else None
    return (
        value if (type(value) in NUMBERS and abs(value) < BIG) or (type(value) is str and len(value) <= LONG) else None
    )


# Operators


def operator(c: Compiler, kind: type, in_place: bool = False) -> Callable[[Any, Any], Any]:
    """A binary operator, with all its guards."""

    def change(left: Any, right: Any) -> Any:
        if type(left) not in NUMBERS:
            c.dependencies.before_changing(left)
        return binary(kind, left, right, in_place=True)

    return change if in_place else lambda left, right: binary(kind, left, right)


def arithmetic(c: Compiler, kind: type, first: ast.expr, second: ast.expr, in_place: bool = False) -> Code:
    guarded, plain = operator(c, kind, in_place), BINARY[kind][0]
    if kind not in HARMLESS or c.takes_steps(second):
        both = c.operands([first, second])
        return lambda frame: guarded(*both(frame))
    left_of, right_of, constant = c.code(first), c.code(second), _small_constant(second)

    def of_two(frame: Frame) -> Any:
        left, right = left_of(frame), right_of(frame)
        if type(left) in NUMBERS and type(right) in NUMBERS and abs(left) < BIG > abs(right):
            return plain(left, right)
        return guarded(left, right)

    def with_number(frame: Frame) -> Any:
        left = left_of(frame)
        return plain(left, constant) if type(left) in NUMBERS and abs(left) < BIG else guarded(left, constant)

    return with_number if type(constant) in NUMBERS else of_two


def _unary(c: Compiler, node: ast.UnaryOp) -> Code:
    operand, kind, meter = c.code(node.operand), type(node.op), c.meter
    if kind is ast.Not:
        return lambda frame: not operand(frame)

    def negative(frame: Frame) -> Any:
        value = operand(frame)
        return -value if type(value) in NUMBERS and abs(value) < BIG else unary(meter, kind, value)

    return negative if kind is ast.USub else lambda frame: unary(meter, kind, operand(frame))


def _boolean(c: Compiler, node: ast.BoolOp) -> Code:
    *earlier, last = map(c.code, node.values)
    deciding = isinstance(node.op, ast.Or)

    def of_many(frame: Frame) -> Any:
        for operand in earlier:
            if bool(value := operand(frame)) is deciding:
                return value
        return last(frame)

    first = earlier[0]
    if len(earlier) > 1:
        return of_many
    return (lambda frame: first(frame) or last(frame)) if deciding else lambda frame: first(frame) and last(frame)


def _conditional(c: Compiler, node: ast.IfExp) -> Code:
    test, body, otherwise = map(c.code, (node.test, node.body, node.orelse))
    return lambda frame: body(frame) if test(frame) else otherwise(frame)


def _comparison(c: Compiler, node: ast.Compare) -> Code:
    kinds, (second, *rest) = [type(each) for each in node.ops], node.comparators
    if not rest and not c.takes_steps(second):
        return _one_comparison(c, kinds[0], node.left, second)
    both, later = c.operands([node.left, second]), list(zip(kinds[1:], map(c.code, rest), strict=True))

    def chained(frame: Frame) -> Any:
        left, right = both(frame)
        holds = compare(kinds[0], left, right)
        for kind, operand in later:
            if not holds:
                break
            holds = compare(kind, right, right := operand(frame))
        return holds

    return chained


def _one_comparison(c: Compiler, kind: type, first: ast.expr, second: ast.expr) -> Code:
    left_of, right_of, constant = c.code(first), c.code(second), _small_constant(second)
    if kind is ast.In or kind is ast.NotIn:
        wanted, listed = kind is ast.In, [_small_constant(each) for each in getattr(second, "elts", [second])]
        choices = frozenset(listed) if constant is None and None not in listed else None

        def membership(frame: Frame) -> bool:
            member = left_of(frame)
            is_short = type(member) is str and len(member) <= LONG
            if is_short and choices is not None:
                return (member in choices) is wanted
            items = right_of(frame)
            return (member in items if is_short and type(items) is dict else contains(items, member)) is wanted

        return membership
    plain = COMPARISONS[kind]
    if constant is not None:
        return lambda frame: plain(left_of(frame), constant)
    if kind is ast.Is or kind is ast.IsNot:

        def identity(frame: Frame) -> Any:
            left, right = left_of(frame), right_of(frame)
            return left if type(left) is Unknown else plain(left, right)

        return identity

    def comparison(frame: Frame) -> Any:
        left, right = left_of(frame), right_of(frame)
        is_quick = type(left) in NUMBERS or (type(left) is str and len(left) <= LONG)
        return plain(left, right) if is_quick else compare(kind, left, right)

    return comparison


# Displays


def spread(nodes: Sequence[ast.expr], values: Sequence[Any]) -> list[Any]:
    items: list[Any] = []
    for node, value in zip(nodes, values, strict=False):
        if type(node) is ast.Starred:
            items += value
        else:
            items.append(value)
    return items


def _starred(c: Compiler, node: ast.Starred) -> Code:
    items = c.code(node.value)
    return lambda frame: gathered(items(frame))


def _display(c: Compiler, node: ast.List | ast.Tuple | ast.Set) -> Code:
    parts, made, made_small = node.elts, c.meter.made, c.meter.made_small
    if type(node) is ast.List and not parts:
        return lambda frame: made_small([], 56)
    if type(node) is ast.Tuple and len(parts) == 2 and ast.Starred not in map(type, parts) and not c.takes_steps(node):
        first, second = map(c.code, parts)
        return lambda frame: made_small((first(frame), second(frame)), 72)
    values = c.operands(parts, node)
    items = (lambda frame: spread(parts, values(frame))) if ast.Starred in map(type, parts) else values
    if type(node) is ast.Set:
        return lambda frame: made(PlanSet(hashed(items(frame))))
    return (lambda frame: made(items(frame))) if type(node) is ast.List else lambda frame: made(tuple(items(frame)))


def _dict(c: Compiler, node: ast.Dict) -> Code:
    meter, names = c.meter, [key and _small_constant(key) for key in node.keys]
    if None not in names and len(names) <= _FEW and not c.takes_steps(node):
        fields, size = list(zip(names, map(c.code, node.values), strict=True)), 56 + 32 * len(names)

        def record(frame: Frame) -> Any:
            made = {}
            for name, value in fields:
                made[name] = value(frame)
            return meter.made_small(made, size)

        return record
    parts = c.operands([*filter(None, chain(*zip(node.keys, node.values, strict=True)))], node)

    def mapping(frame: Frame) -> Any:
        values = iter(parts(frame))
        made: dict[Any, Any] = {}
        for key in node.keys:
            if key is not None:
                hashable = as_key(next(values))
                made[hashable] = next(values)
            elif isinstance(other := as_mapping(next(values)), Record):
                made = made | other  # Still a record, whose unset fields stay unset.
            else:
                made.update(other)
        return meter.made(made)

    return mapping


def as_mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{type(value).__name__!r} object is not a mapping")
    return value


def _text(c: Compiler, node: ast.JoinedStr) -> Code:
    values, meter = c.operands(node.values), c.meter

    def text(frame: Frame) -> Any:
        if (size := sum(map(len, parts := values(frame)))) <= LONG:
            return meter.made_small("".join(parts), 56 + size)
        meter.allocate(size)
        return meter.made("".join(parts))

    return text


def _formatted(c: Compiler, node: ast.FormattedValue) -> Code:
    value_of, conversion = c.code(node.value), _CONVERSIONS.get(node.conversion)
    specification_of = c.code(node.format_spec or ast.Constant(""))
    written = [_small_constant(part) for part in getattr(node.format_spec, "values", ())]
    narrow = "".join(written) if None not in written and widths("".join(written)) < LONG and not conversion else None

    def formatted(frame: Frame) -> str:
        value = value_of(frame)
        if narrow is not None and (
            len(value) <= LONG if type(value) is str else type(value) in NUMBERS and abs(value) < BIG
        ):
            return format(value, narrow)
        c.meter.spend(500)
        specification = specification_of(frame)
        return format_value(library_value(conversion)(value) if conversion else value, specification)

    return formatted


RULES: dict[type, Rule] = {
    ast.Constant: _constant,
    ast.BinOp: lambda c, node: arithmetic(c, type(node.op), node.left, node.right),
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _comparison,
    ast.Starred: _starred,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _display),
    ast.Dict: _dict,
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
}
