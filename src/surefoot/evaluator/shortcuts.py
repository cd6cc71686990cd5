"""The commonest calls of the library, for operands too small to need a guard. All others take the guarded way."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from surefoot.evaluator.compiler import Code, Compiler, Mode
from surefoot.evaluator.limits import BIG, LONG
from surefoot.evaluator.natives import library_value
from surefoot.evaluator.operators import NUMBERS, as_key
from surefoot.evaluator.tasks import Frame
from surefoot.evaluator.variables import GROWTH, is_library_name
from surefoot.plan.library import words

_SHORT = 100
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "float": float,
    "int": int,
    "max": max,
    "min": min,
    "round": round,
}
_OF_TEXT = words("isalpha isdigit lower lstrip rstrip strip title upper")


def function(c: Compiler, name: str, given: Sequence[Code]) -> Code | None:
    if not (name in ("len", *_OF_NUMBERS) and is_library_name(c, name) and 0 < len(given) < 3):
        return None
    first, last, plain, guarded = given[0], given[-1], _OF_NUMBERS.get(name, len), library_value(name)

    def of_one(frame: Frame) -> Any:
        value = first(frame)
        return plain(value) if type(value) in NUMBERS and abs(value) < BIG else guarded(value)

    def of_two(frame: Frame) -> Any:
        value, other = first(frame), last(frame)
        is_small = type(value) in NUMBERS and type(other) in NUMBERS and abs(value) < BIG
        return plain(value, other) if is_small and (name != "round" or abs(other) < _SHORT) else guarded(value, other)

    return of_two if len(given) == 2 else (lambda frame: len(first(frame))) if name == "len" else of_one


def method(
    c: Compiler, name: str, owner_of: Code, given: Sequence[Code], guarded: Callable[[Any, Frame], Any], last: ast.AST
) -> Code | None:
    """`guarded` makes the call on an owner of any other type. `last` is the last operand."""
    meter, count, may_wait = c.meter, len(given), c.mode is not Mode.DIRECT
    first, second = (*given, _none, _none)[:2]
    may_skip_default = not may_wait and (count == 1 or type(last) is ast.Constant or getattr(last, "elts", None) == [])

    def append(frame: Frame) -> Any:
        owner = owner_of(frame)
        if type(owner) is not list:
            return guarded(owner, frame)
        value = first(frame)
        if may_wait:
            c.dependencies.before_changing(owner)
        owner.append(value)
        return None if len(owner) % GROWTH else meter.grew(owner, GROWTH)

    def look_up(frame: Frame) -> Any:
        owner = owner_of(frame)
        if not isinstance(owner, dict):
            return guarded(owner, frame)
        key = first(frame)
        if type(key) is not str or len(key) > LONG:
            as_key(key)
        elif may_skip_default and key in owner:
            return owner[key]
        default = second(frame)
        if name == "get":
            return owner.get(key, default)
        if may_wait:
            c.dependencies.before_changing(owner)
        if not len(owner) % GROWTH and key not in owner:
            meter.grew(owner, GROWTH)
        return owner.setdefault(key, default)

    def of_text(frame: Frame) -> Any:
        owner = owner_of(frame)
        if type(owner) is not str or len(owner) > _SHORT:
            return guarded(owner, frame)
        return meter.made_small(result, 56 + len(owner)) if type(result := plain(owner)) is str else result

    if (name, count) == ("append", 1):
        return append
    if count in (1, 2) and name in ("get", "setdefault"):
        return look_up
    if name in _OF_TEXT and not count:
        plain = getattr(str, name)
        return of_text
    return None


def _none(frame: Frame) -> None:
    return None
