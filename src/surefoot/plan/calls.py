"""The checks on one call of a tool, a built-in step or an ending."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from surefoot.plan.parse import children, dotted
from surefoot.plan.returns import Schema, schema_of
from surefoot.plan.sites import Access, ToolScope
from surefoot.text import suggest
from surefoot.tools.arguments import literal_problem
from surefoot.tools.catalog import bind
from surefoot.tools.tool import Tool

Fault = tuple[str, str]  # A problem's code and message.
NOT_LITERAL: Any = object()


@dataclass(frozen=True)
class Form:
    """How a built-in is called."""

    usage: str
    first: str | None
    more: bool = False  # Whether values may follow by position.
    options: tuple[str, ...] | None = ()  # None for any names.


FORMS = {
    "answer": Form("answer(value)", "value"),
    "replan": Form('replan("why", *values)', "why", more=True),
    "give_up": Form('give_up("why")', "why"),
    "carry_on": Form("carry_on()", None),
    "think": Form("think(instruction, *values, returns=str)", "instruction", True, ("returns",)),
    "delegate": Form(
        "delegate(task, *values, to=None, tools=None, returns=str)", "task", True, ("to", "tools", "returns")
    ),
    "subplan": Form("subplan(goal, *values)", "goal", more=True),
    "compute": Form("compute(code, **values)", "code", options=None),
    "achieve": Form("achieve(*facts)", None, more=True),
    "timed": Form("timed(schedule, **values)", "schedule", options=None),
    "ask": Form("ask(question, returns=str)", "question", options=("returns",)),
}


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


def form_faults(name: str, call: ast.Call) -> Iterator[Fault]:
    form = FORMS[name]
    fix = f"Write {form.usage}."
    given = call.args + [each.value for each in call.keywords if form.first and each.arg == form.first]
    if name == "achieve":
        yield from [("unknown-argument", f"achieve() takes no named argument. {fix}")] * bool(call.keywords)
        return
    if form.first and (not given or type(given[0]) is ast.Starred):
        yield "missing-argument", f"{name}() needs {form.first!r}. {fix}"
    elif len(given) > bool(form.first) and (not form.more or len(given) > len(call.args)):
        several = " To give several values, put them in a list or a dict." if name == "answer" else ""
        yield "too-many-arguments", f"{name}() is given too many arguments. {fix}{several}"
    elif given and name != "answer" and (first := literal(given[0])) is not NOT_LITERAL and not isinstance(first, str):
        yield "wrong-type", f"{name}() takes text first. {fix}"
    for each in call.keywords:
        if form.options is not None and not (each.arg and each.arg in (form.first, *form.options)):
            yield "unknown-argument", f"{name}() has no parameter {each.arg or '**'!r}. {fix}"


def returns_of(name: str, call: ast.Call, faults: list[Fault]) -> Schema | None:
    if "returns" not in (FORMS[name].options or ()) or (node := keyword(call, "returns")) is None:
        return None
    try:
        return schema_of(node)
    except ValueError:
        examples = 'str, int, float, bool, list[str], dict[str, int], Literal["a", "b"] or {"name": str, "age": int}'
        faults.append(("wrong-type", f"returns= takes a type written in place, such as {examples}."))
        return None


def access_of(name: str, call: ast.Call, vocabulary: ToolScope, faults: list[Fault]) -> Access:
    if name == "delegate":
        tools = _tool_names(call, vocabulary, faults)
        return Access.of_tools(vocabulary.delegated(_specialist(call, vocabulary, faults), tools))
    if name == "subplan":
        return replace(Access.of_tools(vocabulary.everything), prefixes=("",))
    if name == "achieve":
        faults += _goal_faults(call, vocabulary)
        return Access(changes=True, prefixes=("",))
    if name == "timed":
        from surefoot.world.timing.checking import access_of_timed

        return access_of_timed(call, vocabulary, faults)
    return Access(prefixes=("",) if name == "ask" else ())


def _goal_faults(call: ast.Call, vocabulary: ToolScope) -> Iterator[Fault]:
    if vocabulary.goal_fault is None:
        yield "no-world", "achieve() needs a world model, and this agent has none. Call the tools themselves."
        return
    written = [fact for fact in map(literal, call.args) if fact is not NOT_LITERAL]
    if (written or not call.args) and (fault := vocabulary.goal_fault(written)):
        yield "bad-goal", fault


def _specialist(call: ast.Call, vocabulary: ToolScope, faults: list[Fault]) -> str | None:
    node = keyword(call, "to")
    to = None if node is None else literal(node)
    if to is None or to is NOT_LITERAL:
        return None
    if not isinstance(to, str) or to not in vocabulary.specialists:
        faults.append(("unknown-specialist", unknown_specialist(to, vocabulary)))
        return None
    return to


def unknown_specialist(name: object, vocabulary: ToolScope) -> str:
    known = ", ".join(vocabulary.specialists)
    return f"No specialist is named {name!r:.80}. " + (
        f"Use one of: {known}." if known else "There are none: drop to=."
    )


def _tool_names(call: ast.Call, vocabulary: ToolScope, faults: list[Fault]) -> list[str] | None:
    """The names in `tools=[...]`, if all are written out as text."""
    node = keyword(call, "tools")
    if not isinstance(node, ast.List | ast.Tuple):
        return None
    names = [literal(item) for item in node.elts]
    if not all(isinstance(name, str) for name in names):
        return None
    for name in names:
        if vocabulary.find(name) is None:
            near = suggest(name, (tool.name for tool in vocabulary.everything), "Tools")
            faults.append(("unknown-tool", f"No tool is named {name!r:.80}.{near}"))
    return names


def quote_tools(call: ast.Call, vocabulary: ToolScope, variables: set[str]) -> None:
    """Turn `tools=[stock]` into `tools=["stock"]`: it names the tool, and does not call it."""
    if isinstance(node := keyword(call, "tools"), ast.List | ast.Tuple):
        for index, item in enumerate(node.elts):
            if (name := dotted(item)) and name not in variables and vocabulary.find(name):
                node.elts[index] = ast.copy_location(ast.Constant(name), item)
