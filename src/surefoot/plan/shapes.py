"""Follows the declared types of results through a plan, to catch a field that is not there before anything runs."""

import ast
from collections.abc import Sequence
from functools import cached_property

from surefoot.plan.calls import literal
from surefoot.plan.parse import walk
from surefoot.plan.sites import Fault
from surefoot.tools.shapes import Shape
from surefoot.util.english import suggest

_KIND_WORDS = {"array": "a list", "string": "text", "number": "a number", "boolean": "True or False"}


class Shapes:
    """The declared type of each name's value at one point of the check, where that is known."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self._body = body
        self.names: dict[str, Shape | None] = {}

    def bind(self, target: ast.expr, shape: Shape | None) -> None:
        if type(target) is ast.Name:
            self.names[target.id] = shape

    def forget(self, names: set[str]) -> None:
        self.names.update(dict.fromkeys(names))

    def subscript(self, owner: Shape | None, index: ast.expr) -> tuple[Shape | None, Fault | None]:
        """The shape of `owner[index]`, and what is certainly wrong with it."""
        if owner is None or self._touched is None:
            return None, None
        if type(index) is ast.Slice:
            return owner if owner.kind == "array" else None, None
        key = literal(index)
        if not isinstance(key, str):
            return owner.item, None
        if key in self._touched:
            return None, None
        if owner.kind in _KIND_WORDS:
            fix = "Take an item first, or loop over it." if owner.kind == "array" else "Use the value itself."
            return None, ("unknown-field", f"This result is {_KIND_WORDS[owner.kind]}, with no field {key!r}. {fix}")
        if owner.is_closed and key not in owner.fields:
            near = suggest(key, list(owner.fields), "Its fields")
            return None, ("unknown-field", f"This result has no field {key!r:.80}.{near}")
        return owner.field(key), None

    @cached_property
    def _touched(self) -> set[object] | None:
        """The keys that the plan itself adds or tests for. None if it may reshape a result in ways not written out."""
        keys: set[object] = set()
        for node in walk(*self._body):
            match node:
                case ast.Subscript(slice=ast.Constant(str(key)), ctx=ast.Store()):
                    keys.add(key)
                case ast.Compare(ast.Constant(key), [ast.In() | ast.NotIn()]):
                    keys.add(key)
                case ast.Call(ast.Attribute(attr="setdefault" | "get"), [ast.Constant(key), *_]):
                    keys.add(key)
                case (
                    ast.Subscript(value=owner, ctx=ast.Store())
                    | ast.AugAssign(owner, ast.BitOr())
                    | ast.AugAssign(owner, ast.Add(), ast.List() | ast.ListComp() | ast.Call())
                    | ast.Call(ast.Attribute(owner, "update" | "setdefault" | "append" | "extend" | "insert"))
                ) if not (isinstance(owner, ast.Name) and owner.id in self._own):
                    return None
        return keys

    @cached_property
    def _own(self) -> set[str]:
        """The names that only ever hold a value which the plan made."""
        made, bound = set(), []
        for node in walk(*self._body):
            match node:
                case ast.Assign([target], ast.Dict() | ast.DictComp() | ast.List() | ast.ListComp() | ast.Constant()):
                    made.add(target)
                case ast.AugAssign(target):
                    made.add(target)
                case ast.Assign([target], ast.Call(ast.Name("dict" | "set" | "defaultdict" | "Counter"))):
                    made.add(target)
                case ast.Name(ctx=ast.Store()):
                    bound.append(node)
        return {node.id for node in bound} - {node.id for node in bound if node not in made}
