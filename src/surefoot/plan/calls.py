"""The checks on one call of a tool, a built-in step or an ending."""

import ast
from collections.abc import Iterator
from typing import Any

from surefoot.plan.parse import children, dotted
from surefoot.plan.returns import Schema, schema_of
from surefoot.plan.sites import Fault, StepForm, ToolScope
from surefoot.tools.arguments import literal_problem
from surefoot.tools.catalog import bind
from surefoot.tools.tool import Tool

NOT_LITERAL: Any = object()


def literal(node: ast.expr) -> Any:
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


def quote_tools(node: ast.expr | None, vocabulary: ToolScope, variables: set[str]) -> None:
    """Turn `tools=[stock]` into `tools=["stock"]`: it names the tool, and does not call it."""
    if isinstance(node, ast.List | ast.Tuple):
        for index, item in enumerate(node.elts):
            if (name := dotted(item)) and name not in variables and vocabulary.find(name):
                node.elts[index] = ast.copy_location(ast.Constant(name), item)
