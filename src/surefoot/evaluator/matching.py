"""Compiles the patterns of `match`."""

import ast
from collections import deque
from collections.abc import Callable
from typing import Any

from surefoot.evaluator.compiler import Compiler
from surefoot.evaluator.limits import gathered
from surefoot.evaluator.natives import attribute, kinds_of
from surefoot.evaluator.operators import as_key, compare
from surefoot.evaluator.tasks import Frame
from surefoot.plan.parse import UnknownNode
from surefoot.values.sets import FrozenPlanSet, PlanSet

Captures = dict[str, Any]
Matcher = Callable[[Any, Frame, Captures], bool]
_SEQUENCES = (list, tuple, deque, range)
_MATCH_THEMSELVES = (bool, bytes, dict, float, FrozenPlanSet, int, list, PlanSet, str, tuple)


def matcher(c: Compiler, pattern: ast.pattern) -> Matcher:
    """Tells whether a value fits, and adds what the pattern captures."""
    match pattern:
        case ast.MatchValue(node):
            expected = c.code(node)
            return lambda value, frame, _: bool(compare(ast.Eq, value, expected(frame)))
        case ast.MatchSingleton(singleton):
            return lambda value, *_: value is singleton
        case ast.MatchOr(patterns):
            choices = [matcher(c, each) for each in patterns]
            return lambda *given: any(choice(*given) for choice in choices)
        case ast.MatchAs(inner, name):
            return _capture(matcher(c, inner) if inner else None, name)
        case ast.MatchStar(name):
            return _capture(None, name)
        case ast.MatchSequence():
            return _sequence(c, pattern)
        case ast.MatchMapping():
            return _mapping(c, pattern)
        case ast.MatchClass():
            return _instance(c, pattern)
    raise UnknownNode(pattern)


def _capture(inner: Matcher | None, name: str | None) -> Matcher:
    def capture(value: Any, frame: Frame, captures: Captures) -> bool:
        fits = inner is None or inner(value, frame, captures)
        if fits and name:
            captures[name] = value
        return fits

    return capture


def _sequence(c: Compiler, pattern: ast.MatchSequence) -> Matcher:
    parts = [matcher(c, each) for each in pattern.patterns]
    star = next((index for index, each in enumerate(pattern.patterns) if type(each) is ast.MatchStar), None)

    def sequence(value: Any, frame: Frame, captures: Captures) -> bool:
        if not isinstance(value, _SEQUENCES) or (
            len(value) != len(parts) if star is None else len(value) < len(parts) - 1
        ):
            return False
        items = gathered(value)
        if star is not None:
            end = len(items) - (len(parts) - 1 - star)
            items[star:end] = [c.meter.made(items[star:end])]
        return all(part(item, frame, captures) for part, item in zip(parts, items, strict=True))

    return sequence


def _mapping(c: Compiler, pattern: ast.MatchMapping) -> Matcher:
    keys_of, parts = c.operands(pattern.keys), [matcher(c, each) for each in pattern.patterns]

    def mapping(value: Any, frame: Frame, captures: Captures) -> bool:
        if not isinstance(value, dict) or not all(as_key(key) in value for key in keys_of(frame)):
            return False
        keys = keys_of(frame)
        if pattern.rest:
            c.meter.spend(40 * len(value))
            captures[pattern.rest] = c.meter.made({key: item for key, item in value.items() if key not in keys})
        return all(part(value[key], frame, captures) for part, key in zip(parts, keys, strict=True))

    return mapping


def _instance(c: Compiler, pattern: ast.MatchClass) -> Matcher:
    class_of, whole = c.code(pattern.cls), [matcher(c, each) for each in pattern.patterns]
    fields = [(name, matcher(c, each)) for name, each in zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True)]

    def instance(value: Any, frame: Frame, captures: Captures) -> bool:
        if not isinstance(value, kind := kinds_of(class_of(frame))):
            return False
        if whole and kind not in _MATCH_THEMSELVES:
            raise TypeError(f"{ast.unparse(pattern.cls)}() takes its patterns by name")
        return all(part(value, frame, captures) for part in whole) and all(
            hasattr(value, name) and part(attribute(value, name), frame, captures) for name, part in fields
        )

    return instance
