"""The JSON Schema of a `returns=` argument, read from its text."""

import ast
from typing import Any

from surefoot.plan.parse import dotted

Schema = dict[str, Any]

ANSWER: Schema = {"title": "Answer"}  # Stands for the type that the run's answer must have.
_SIMPLE: dict[str, Schema] = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "list": {"type": "array"},
    "dict": {"type": "object"},
    "any": {},
}
_NULL: Schema = {"type": "null"}


def schema_of(node: ast.expr) -> Schema:
    """Raises ValueError for anything but a type that JSON can hold."""
    match node:
        case ast.Constant(None):
            return _NULL
        case ast.Name("Answer"):
            return ANSWER
        case ast.Name() | ast.Attribute() if _name(node) in _SIMPLE:
            return _SIMPLE[_name(node)]
        case ast.BinOp(left, ast.BitOr(), right):
            return {"anyOf": [schema_of(left), schema_of(right)]}
        case ast.List([item]):
            return {"type": "array", "items": schema_of(item)}
        case ast.Dict(keys, values):
            fields = {_text(key): schema_of(value) for key, value in zip(keys, values, strict=True)}
            return {"type": "object", "properties": fields, "required": list(fields)}
        case ast.Subscript(generic, inner):
            return _generic(_name(generic), inner.elts if isinstance(inner, ast.Tuple) else [inner])
    raise ValueError("not a type")


def _generic(name: str, arguments: list[ast.expr]) -> Schema:
    match name, arguments:
        case "list", [item]:
            return {"type": "array", "items": schema_of(item)}
        case "dict", [ast.Name("str"), value]:
            return {"type": "object", "additionalProperties": schema_of(value)}
        case "optional", [value]:
            return {"anyOf": [schema_of(value), _NULL]}
        case "union", [_, *_]:
            return {"anyOf": [schema_of(value) for value in arguments]}
        case "literal", [_, *_]:
            choices = [choice.value if isinstance(choice, ast.Constant) else ... for choice in arguments]
            if all(choice is None or isinstance(choice, str | int) for choice in choices):
                return {"enum": choices}
    raise ValueError("not a type")


def _name(node: ast.expr) -> str:
    return (dotted(node) or "").removeprefix("typing.").lower()


def _text(node: ast.expr | None) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise ValueError("not a field's name")
