"""Compiles the reading, binding and deleting of names and items."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from surefoot.evaluator.compiler import Code, Compiler, Mode, Rule
from surefoot.evaluator.dependencies import UNBOUND
from surefoot.evaluator.limits import BIG, LONG, current_meter, gathered
from surefoot.evaluator.natives import library_value
from surefoot.evaluator.operators import as_key
from surefoot.evaluator.tasks import Frame
from surefoot.plan.parse import access_path

Assign = Callable[[Frame, Any], None]
GROWTH = 16  # The growth of a collection is counted so many items at a time.


def near_name(c: Compiler, node: ast.AST) -> str | None:
    """The name, if the node is one that can be used straight from the frame's own variables."""
    if type(node) is not ast.Name or node in c.sites:
        return None
    if c.mode is Mode.DIRECT or (c.locals.is_private and type(node.ctx) is ast.Store):
        return node.id if c.locals.outer is None or c.locals.distance(node.id) == 0 else None
    return None


def is_library_name(c: Compiler, name: str) -> bool:
    """Whether nothing can ever bind it."""
    return name not in c.footprints.aliases.bound and name not in c.scope.names


def unbound(name: str, frame: Frame) -> Any:
    if frame.home(name).outer:
        raise UnboundLocalError(f"cannot access local variable {name!r} where it is not associated with a value")
    return library_value(name)


def load(c: Compiler, name: str, indices: Sequence[ast.expr] = ()) -> Code:
    """Reads a variable, once nothing earlier can rebind it or change its part at the indices."""
    if is_library_name(c, name):
        return lambda frame: library_value(name)
    top, wait = c.scope.names, c.dependencies.load
    if c.mode is not Mode.DIRECT:
        return lambda frame: unbound(name, frame) if (value := wait(name, frame, indices)) is UNBOUND else value

    def own(frame: Frame) -> Any:
        try:
            return frame.variables[name]
        except KeyError:
            return unbound(name, frame)

    def outermost(frame: Frame) -> Any:
        try:
            return top[name]
        except KeyError:
            return library_value(name)

    distance = c.locals.distance(name)
    return outermost if distance is None else own if distance == 0 else lambda frame: own(frame.home(name))


def _subscript(c: Compiler, node: ast.Subscript) -> Code:
    if c.takes_steps(node.slice):
        both = c.operands([node.value, node.slice])
        return lambda frame: item(c, *both(frame))
    if c.mode is not Mode.DIRECT and (path := access_path(node)):
        first, indices = load(c, path[0].id, path[1]), list(map(c.code, path[1]))

        def follow(frame: Frame) -> Any:
            value = first(frame)
            for index in indices:
                value = item(c, value, index(frame))
            return value

        return follow
    owner_of, index_of = c.code(node.value), c.code(node.slice)

    def any_item(frame: Frame) -> Any:
        owner, index = owner_of(frame), index_of(frame)
        if (len(index) <= LONG if type(index) is str else type(index) is int and -BIG < index < BIG) and (
            type(owner) is not defaultdict or index in owner
        ):
            return owner[index]
        return item(c, owner, index)

    if not isinstance(node.slice, ast.Constant) or len(repr(key := node.slice.value)) > 18 + LONG * (type(key) is str):
        return any_item
    name = near_name(c, node.value)

    def field(frame: Frame) -> Any:
        owner = owner_of(frame)
        return item(c, owner, key) if type(owner) is defaultdict else owner[key]

    def field_of_name(frame: Frame) -> Any:
        owner = frame.variables.get(name)  # type: ignore[arg-type]
        return field(frame) if owner is None or type(owner) is defaultdict else owner[key]

    return field_of_name if name else field


def item(c: Compiler, owner: Any, index: Any) -> Any:
    if type(index) is slice:
        return c.meter.made(owner[index])
    as_key(index)
    if type(owner) is defaultdict and index not in owner:
        c.dependencies.before_changing(owner)
        c.meter.grew(owner)
    return owner[index]


def _slice(c: Compiler, node: ast.Slice) -> Code:
    lower, upper, step = (c.code(part or ast.Constant(None)) for part in (node.lower, node.upper, node.step))
    return lambda frame: slice(lower(frame), upper(frame), step(frame))


def _named(c: Compiler, node: ast.NamedExpr) -> Code:
    value_of, bind = c.code(node.value), assign(c, node.target)

    def named(frame: Frame) -> Any:
        bind(frame, value := value_of(frame))
        return value

    return named


def assign(c: Compiler, target: ast.expr) -> Assign:
    if name := near_name(c, target):

        def bind(frame: Frame, value: Any) -> None:
            frame.variables[name] = value

        return bind
    if isinstance(target, ast.Name):
        return lambda frame, value: c.dependencies.bind(target.id, value, frame)
    if isinstance(target, ast.Subscript):
        owner_of, index_of, put = c.code(target.value), c.code(target.slice), store(c)
        return lambda frame, value: put(owner_of(frame), index_of(frame), value)
    assert isinstance(target, ast.Tuple | ast.List)
    parts = [assign(c, part.value if isinstance(part, ast.Starred) else part) for part in target.elts]
    star = next((index for index, part in enumerate(target.elts) if type(part) is ast.Starred), None)
    names, count = [near_name(c, part) for part in target.elts], len(parts)

    def unpack(frame: Frame, value: Any) -> None:
        for part, each in zip(parts, _unpacked(value, count, star)):  # noqa: B905
            part(frame, each)

    def unpack_pair(frame: Frame, value: Any) -> None:
        variables = frame.variables
        variables[first], variables[second] = value if type(value) is tuple else _unpacked(value, 2, None)

    if count != 2 or not all(names):
        return unpack
    first, second = map(str, names)
    return unpack_pair


def store(c: Compiler) -> Callable[[Any, Any, Any], None]:
    """Sets an item."""
    meter, may_wait = c.meter, c.mode is not Mode.DIRECT

    def put(owner: Any, index: Any, value: Any) -> None:
        if may_wait:
            c.dependencies.before_changing(owner)
        if type(index) is slice and isinstance(value, Iterable):
            owner[index] = items = gathered(value)
            meter.spend(len(owner) // 8)
            meter.grew(owner, len(items))
            return
        if not (len(index) <= LONG if type(index) is str else type(index) is int and -BIG < index < BIG):
            as_key(index)
        if isinstance(owner, dict) and not len(owner) % GROWTH and index not in owner:
            meter.grew(owner, GROWTH)
        owner[index] = value

    return put


def delete(c: Compiler, target: ast.expr) -> Code:
    def delete_name(frame: Frame) -> None:
        c.dependencies.load(name, frame)
        if not c.is_bound(name, frame):
            raise (UnboundLocalError if frame.home(name).outer else NameError)(f"name {name!r} is not defined")
        c.dependencies.bind(name, UNBOUND, frame)

    def delete_item(frame: Frame) -> None:
        owner, index = both(frame)
        c.dependencies.before_changing(owner)
        del owner[as_key(index)]
        c.meter.spend(0 if isinstance(owner, dict) else len(owner) // 16)

    def delete_all(frame: Frame) -> None:
        for part in parts:
            part(frame)

    if isinstance(target, ast.Name):
        name = target.id
        return delete_name
    if isinstance(target, ast.Subscript):
        both = c.operands([target.value, target.slice])
        return delete_item
    assert isinstance(target, ast.Tuple | ast.List)
    parts = [delete(c, part) for part in target.elts]
    return delete_all


def _unpacked(value: Any, wanted: int, star: int | None) -> Sequence[Any]:
    if star is None and type(value) in (tuple, list) and len(value) == wanted:
        return tuple(value)
    if not isinstance(value, Iterable):
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object")
    items = list(islice(value, wanted + 1)) if star is None else gathered(value)
    if star is None and len(items) > wanted:
        raise ValueError(f"too many values to unpack (expected {wanted})")
    least = wanted - (star is not None)
    if len(items) < least:
        raise ValueError(
            f"not enough values to unpack (expected {'' if star is None else 'at least '}{least}, got {len(items)})"
        )
    if star is None:
        return items
    end = len(items) - (least - star)
    return [*items[:star], current_meter().made(items[star:end]), *items[end:]]


RULES: dict[type, Rule] = {ast.Subscript: _subscript, ast.Slice: _slice, ast.NamedExpr: _named}
