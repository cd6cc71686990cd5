"""Python's operators, each refusing beforehand what would pass a limit."""

import ast
import decimal
import math
import operator
import re
from collections import Counter, deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Sized,
    ValuesView,
)
from decimal import Decimal
from fractions import Fraction
from sys import getsizeof
from typing import Any

from surefoot.evaluator.limits import (
    BIG,
    LONG,
    NUMBER_LIKE,
    UNPACED,
    Meter,
    current_meter,
    flat_size,
    gathered,
    paced,
    shallow_size,
)
from surefoot.values.codec import SCALARS
from surefoot.values.sets import FrozenPlanSet, PlanSet

Operator = Callable[[Any, Any], Any]

BINARY: dict[type, tuple[Operator, Operator]] = {
    ast.Add: (operator.add, operator.iadd),
    ast.Sub: (operator.sub, operator.isub),
    ast.Mult: (operator.mul, operator.imul),
    ast.Div: (operator.truediv, operator.itruediv),
    ast.FloorDiv: (operator.floordiv, operator.ifloordiv),
    ast.Mod: (operator.mod, operator.imod),
    ast.Pow: (operator.pow, operator.ipow),
    ast.LShift: (operator.lshift, operator.ilshift),
    ast.RShift: (operator.rshift, operator.irshift),
    ast.BitOr: (operator.or_, operator.ior),
    ast.BitAnd: (operator.and_, operator.iand),
    ast.BitXor: (operator.xor, operator.ixor),
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
COMPARISONS: dict[type, Operator] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_TEXT = (str, bytes)
_SEQUENCES = (str, bytes, list, tuple, deque)
_SET_OPERATORS = (ast.BitOr, ast.BitAnd, ast.BitXor, ast.Sub)
_SCANNED = (list, tuple, deque, ValuesView)  # A search goes through them item by item.
_KEYED = (dict, PlanSet, FrozenPlanSet)
_GROWING = (list, deque, dict, PlanSet)
_SHORT = 64
NUMBERS = {int, float}
HARMLESS = {ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod}  # On numbers that are not big.
_PERCENT_FIELD = re.compile(r"%(?:\([^)]{0,200}\))?([-+ #0-9.*]+)")


def use_own_decimal_context() -> None:
    """Gives this greenlet the context that Python starts with, whatever the host has made the default."""
    traps: Any = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    decimal.setcontext(decimal.Context(28, decimal.ROUND_HALF_EVEN, -999_999, 999_999, 1, 0, [], traps))


def unary(meter: Meter, kind: type, operand: Any) -> Any:
    if type(operand) is Counter and kind is not ast.Not:
        meter.spend(30 * len(operand))
    return meter.made(_UNARY[kind](operand))


def binary(kind: type, left: Any, right: Any, in_place: bool = False) -> Any:
    apply = BINARY[kind][in_place]
    if type(left) in NUMBERS and type(right) in NUMBERS and kind in HARMLESS and abs(left) < BIG > abs(right):
        return apply(left, right)
    meter = current_meter()
    meter.spend(800)
    if isinstance(left, int) and isinstance(right, int):
        _check_integers(meter, kind, left, right)
    elif isinstance(left, int | Fraction) and isinstance(right, int | Fraction):
        if kind is ast.Pow:
            _check_integers(meter, kind, _size(left), abs(int(right)))
        else:
            _check_integers(meter, ast.Mult, _size(left), _size(right))
    elif type(left) is Decimal or type(right) is Decimal:
        meter.spend((getsizeof(left) + getsizeof(right)) ** 2 // 100)
        if kind is ast.Pow:  # It is worked out to as many digits as its base has.
            meter.spend(50_000 + meter.weigh(left) ** 3 // 4)
    elif kind is ast.Mult:
        items, times = (left, right) if isinstance(right, int) else (right, left)
        if isinstance(items, _SEQUENCES) and isinstance(times, int):
            meter.allocate(shallow_size(items) * times)
    elif kind is ast.Add and isinstance(left, _SEQUENCES):
        if in_place and isinstance(left, list | deque) and not isinstance(right, list | tuple | deque):
            right = paced(right) if isinstance(right, Iterator) else gathered(right)
        elif isinstance(right, _SEQUENCES):
            meter.allocate(shallow_size(left) + shallow_size(right))
    elif kind is ast.Mod and isinstance(left, str | bytes):
        _check_percent(meter, left if isinstance(left, str) else left.decode("latin-1"), right)
    elif kind in _SET_OPERATORS and (isinstance(left, KeysView | ItemsView) or isinstance(right, KeysView | ItemsView)):
        # Python would make a set in the order of its hashes.
        left = left if isinstance(left, PlanSet | FrozenPlanSet) else PlanSet(hashed(left))
        right = PlanSet(hashed(right))
    elif kind is ast.BitOr and in_place and isinstance(left, dict):
        right = hashed(right)
    if isinstance(left, _KEYED) and isinstance(right, _KEYED):
        goes_through_left = kind in (ast.BitAnd, ast.BitXor) or (kind is ast.Sub and not in_place)
        meter.spend(60 * len(left) if goes_through_left else 15 * len(right))
        if type(left) is Counter:  # It looks for counts that are not positive, even in place.
            meter.spend(20 * len(left))
    if in_place and isinstance(left, _GROWING):
        return growing(meter, left, apply, left, right)
    result = apply(left, right)
    if type(result) is Decimal and result.is_finite():
        meter.integer(abs(result.adjusted()) * 3.3)
    return meter.made(result)


def growing(meter: Meter, owner: Sized, change: Callable[..., Any], /, *operands: Any, **named: Any) -> Any:
    """Makes a change to a collection, and counts the items that it gains."""
    before = len(owner)
    result = change(*operands, **named)
    if (gained := len(owner) - before) > 0:
        meter.spend(2 * gained)
        meter.grew(owner, gained)
    return result


def _size(number: int | Fraction) -> int:
    return max(abs(number.numerator), number.denominator)


def _check_integers(meter: Meter, kind: type, left: int, right: int) -> None:
    if kind is ast.Pow and abs(left) > 1 and right > 0:
        meter.product(math.log2(abs(left)) * min(right, 10**18))
    elif kind is ast.LShift and left:
        meter.integer(left.bit_length() + right)
    elif kind in (ast.Mult, ast.FloorDiv, ast.Mod):
        if kind is ast.Mult:
            meter.integer(left.bit_length() + right.bit_length())
        meter.spend(left.bit_length() * right.bit_length() // 4000)


def _check_percent(meter: Meter, template: str, values: Any) -> None:
    size = meter.weigh(values) * (template.count("%") if isinstance(values, Mapping) else 1)
    meter.afford(template.count("%") * 1e-6)
    for flags in _PERCENT_FIELD.findall(template):
        size += widths(flags)
        if "*" in flags and isinstance(values, tuple):
            size += max((abs(value) for value in values if isinstance(value, int)), default=0)
    if re.search(r"%\([^)]{201}|%\([^)]{0,200}\(", template):
        raise ValueError("a key in a format is too long, or holds brackets")
    meter.allocate(size)


def widths(specification: str) -> int:
    """The most that a format specification can pad by."""
    return sum(int(digits) if len(digits) < 20 else 10**20 for digits in re.findall(r"\d+", specification))


def compare(kind: type, left: Any, right: Any) -> Any:
    if kind is ast.In or kind is ast.NotIn:
        return contains(right, left) is (kind is ast.In)
    if type(left) not in SCALARS and type(right) not in SCALARS and kind is not ast.Is and kind is not ast.IsNot:
        current_meter().weigh(left)
    elif type(left) in NUMBER_LIKE or type(right) in NUMBER_LIKE:  # They are multiplied or converted first.
        current_meter().spend(max(current_meter().weigh(left), current_meter().weigh(right)) ** 2 // 20)
    elif type(left) in _TEXT and len(left) > LONG and type(right) is type(left):
        is_settled = kind in (ast.Eq, ast.NotEq) and len(left) != len(right)
        current_meter().spend(0 if is_settled else min(len(left), len(right)) // 64)
    return COMPARISONS[kind](left, right)


def contains(items: Any, item: Any) -> bool:
    kind = type(items)
    if kind is range and type(item) not in (int, bool):
        current_meter().spend(15 * len(items[:UNPACED]))
        return item in paced(items)
    if kind in _TEXT:
        if len(items) <= _SHORT or type(item) not in (kind, int if kind is bytes else str):
            return item in items
        place = items.find(item)
    else:
        check_search(items, item)
        if kind in _KEYED or not isinstance(items, _SCANNED) or len(items) <= _SHORT:
            return item in items
        try:
            place = operator.indexOf(items, item)
        except ValueError:
            place = -1
    count_search(items, item, len(items) if place < 0 else place)
    return bool(place >= 0)


def count_search(items: Sized, item: Any, distance: int) -> None:
    """Counts a search that looked at so many items or characters."""
    each = 6 if not isinstance(items, str | bytes) else 1 / 32 if operator.length_hint(item) < 2 else 1 / 3
    current_meter().spend(int(each * max(distance, 0)))


def check_search(items: Any, item: Any) -> None:
    """Guards a search, which may compare the item in full with every other."""
    if type(item) is int:
        as_key(item)
    elif type(item) not in SCALARS or (type(item) in _TEXT and len(item) > LONG):
        meter = current_meter()
        size = meter.weigh(item)
        if isinstance(items, Iterable) and not isinstance(items, Mapping | KeysView | PlanSet | FrozenPlanSet):
            meter.afford(size * operator.length_hint(items) * 1e-10)


def as_key(value: Any) -> Any:
    """Counts the hashing of a key. That visits all of a tuple, and CPython does not guard the recursion."""
    if isinstance(value, tuple) or type(value) in NUMBER_LIKE or (type(value) is int and abs(value) >= BIG):
        current_meter().weigh(value)
    elif type(value) in _TEXT and len(value) > LONG:  # It is compared with the key that is found.
        current_meter().spend(len(value) // 64)
    return value


def hashed(items: Any) -> Any:
    """The items, for a built-in that will hash each. Many keys with one hash make that quadratic."""
    if isinstance(items, Mapping | PlanSet | FrozenPlanSet) or not isinstance(items, Iterable):
        return items
    if type(items) in (list, tuple) and len(items) < 1000 and SCALARS.issuperset(map(type, items)):  # type: ignore[arg-type]
        return items
    if type(items) is list and (size := flat_size(items)) is not None:
        current_meter().spend(60 * len(items) + size // 64)
        return items
    return map(_hashed_item, items)


def _hashed_item(item: Any) -> Any:
    meter = current_meter()
    meter.spend(250)
    if isinstance(item, list):  # A key and its value.
        meter.weigh(item)
    return as_key(item)
