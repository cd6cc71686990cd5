"""Checks one call of a tool, a built-in step or an ending, and reads the type in its `returns=`."""

import ast
from collections.abc import Iterator
from typing import Any

from surefoot.plan.parse import children, dotted
from surefoot.plan.sites import Fault, StepForm, ToolScope
from surefoot.tools.arguments import bind, literal_problem
from surefoot.tools.tool import Tool

Schema = dict[str, Any]

NOT_LITERAL: Any = object()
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


def literal(node: ast.expr) -> Any:
    """The value that is written out there, or NOT_LITERAL."""
    if type(node) is ast.Constant:
        return node.value
    if type(node) in (ast.List, ast.Tuple, ast.Dict, ast.UnaryOp) and ast.Name not in map(type, children(node)):
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError, OverflowError):
            pass
    return NOT_LITERAL


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def fit(tool: Tool, call: ast.Call) -> tuple[tuple[str, ...] | None, list[Fault]]:
    """The parameter that each operand is for, unless some are unpacked or do not fit; and the faults."""
    starred = [index for index, argument in enumerate(call.args) if type(argument) is ast.Starred]
    named = {given.arg: given.value for given in call.keywords if given.arg}
    bound, faults = bind(tool, call.args[: starred[0]] if starred else call.args, named)
    unpacks = bool(starred) or len(named) < len(call.keywords)
    parameters = None if unpacks or faults or len(bound) != len(call.args) + len(named) else tuple(bound)
    if unpacks:
        faults = [fault for fault in faults if fault[0] != "missing-argument"]
    for name, node in bound.items():
        if (value := literal(node)) is not NOT_LITERAL and (fault := literal_problem(tool, name, value)):
            faults.append(fault)
    return parameters, faults


def form_faults(name: str, form: StepForm, call: ast.Call) -> Iterator[Fault]:
    fix = f"Write {form.usage}."
    given = call.args + [each.value for each in call.keywords if form.first and each.arg == form.first]
    if form.rest and not form.first:
        yield from [("unknown-argument", f"{name}() takes no named argument. {fix}")] * bool(call.keywords)
        return
    if form.first and (not given or type(given[0]) is ast.Starred):
        yield "missing-argument", f"{name}() needs {form.first!r}. {fix}"
    elif len(given) > bool(form.first) and (not form.rest or len(given) > len(call.args)):
        several = " To give several values, put them in a list or a dict." if name == "answer" else ""
        yield "too-many-arguments", f"{name}() is given too many arguments. {fix}{several}"
    elif given and name != "answer" and (first := literal(given[0])) is not NOT_LITERAL and not isinstance(first, str):
        yield "wrong-type", f"{name}() takes text first. {fix}"
    for each in call.keywords:
        if form.options is not None and not (each.arg and each.arg in (form.first, *form.options)):
            yield "unknown-argument", f"{name}() has no parameter {each.arg or '**'!r}. {fix}"


def returns_of(form: StepForm, call: ast.Call, faults: list[Fault]) -> Schema | None:
    if "returns" not in (form.options or ()) or (node := keyword(call, "returns")) is None:
        return None
    try:
        return schema_of(node)
    except ValueError:
        examples = 'str, int, float, bool, list[str], dict[str, int], Literal["a", "b"] or {"name": str, "age": int}'
        faults.append(("wrong-type", f"returns= takes a type written in place, such as {examples}."))
        return None


def quote_tools(node: ast.expr | None, scope: ToolScope, variables: set[str]) -> None:
    """Turn `tools=[stock]` into `tools=["stock"]`: it names the tool, and does not call it."""
    if isinstance(node, ast.List | ast.Tuple):
        for index, item in enumerate(node.elts):
            if (name := dotted(item)) and name not in variables and scope.find(name):
                node.elts[index] = ast.copy_location(ast.Constant(name), item)


def schema_of(node: ast.expr) -> Schema:
    """The JSON Schema of a type that is written in a plan. Raises ValueError unless JSON can hold it."""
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
