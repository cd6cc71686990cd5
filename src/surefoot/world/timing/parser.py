"""Parses and checks the text of a `timed` step. Like a plan, it is read with `ast` and never executed."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.calls import NOT_LITERAL, keyword, literal
from surefoot.plan.parse import dotted, parse
from surefoot.plan.problems import Unsound
from surefoot.plan.sites import Access, Fault, ToolScope
from surefoot.tools.arguments import bind, literal_problem
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest
from surefoot.world.timing.activities import Activity, Limit, Moment, when
from surefoot.world.timing.network import Inconsistent, Network
from surefoot.world.timing.schedule import Schedule

_WORDS: dict[type, tuple[str, ...]] = {
    Activity: ("takes", "lasts", "on", "after", "during", "not_before", "by"),
    Moment: ("after", "not_before", "by"),
    Schedule: ("every", "by"),
}
_EXAMPLE = 'lid = fetch("lid").takes(4, 6).on("robot")'
_UNLIMITED = Limits(steps=10**9, plan_characters=10**12)  # The plan that holds it has passed the agent's own.


def read(text: str, tools: Catalog, limits: Limits, values: Mapping[str, Any]) -> Schedule:
    """Parse a schedule. Raises SurefootError, with the line, for the first thing that is wrong."""
    try:
        statements = parse(text, limits).body
    except Unsound as unsound:
        problem = unsound.problems[0]
        raise SurefootError(f"Line {problem.line} of the schedule: {problem.message}") from None
    reader = _Reader(tools, values)
    for statement in statements:
        try:
            reader.take(statement)
        except SurefootError as error:
            raise SurefootError(f"Line {statement.lineno} of the schedule: {error}") from None
        if len(reader.schedule._steps) > limits.steps:
            raise SurefootError(f"The schedule is past the limit steps={limits.steps:,}. Do less, or raise that limit.")
    return reader.schedule


class _Reader:
    def __init__(self, tools: Catalog, values: Mapping[str, Any]) -> None:
        self.schedule = Schedule()
        self._tools = tools
        self._values = values
        self._names: dict[str, Activity | Moment | Schedule] = {"schedule": self.schedule}

    def take(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                self._names[name] = self._call(call)
            case ast.Expr(ast.Call() as call):
                self._call(call)
            case _:
                raise SurefootError(f"Each line is a call with its times, such as {_EXAMPLE}.")

    def _call(self, node: ast.Call) -> Activity | Schedule:
        name = dotted(node.func) or ""
        if tool := self._tools.get(name) or self._tools.named(name):  # A Schedule does not know the spellings.
            return self._with_arguments(self.schedule.add, tool, node.args, node)
        if not isinstance(node.func, ast.Attribute) or (name and name.partition(".")[0] not in self._names):
            raise self._unknown(name or ast.unparse(node.func))
        owner, word = self._subject(node.func.value), node.func.attr
        if word not in (words := _WORDS[type(owner)]):
            fix = suggest(word, words) or f" Use: {', '.join(words)}."
            raise SurefootError(f"There is no {word}() here.{fix}")
        if isinstance(owner, Schedule):
            return self._of_schedule(word, node)
        args = [self._partner(each) if word in ("after", "during") else self._value(each) for each in node.args]
        try:
            activity: Activity = getattr(owner, word)(*args, **self._keywords(node))
        except TypeError as error:
            raise SurefootError(f"{str(error).partition('.')[2]}.") from None
        return activity

    def _of_schedule(self, word: str, node: ast.Call) -> Activity | Schedule:
        if word == "every" and node.args:
            return self._with_arguments(self.schedule.every, self._tool(node.args[0]), node.args[1:], node)
        if len(node.args) != 1 or node.keywords:
            raise SurefootError("Write schedule.by(time) or schedule.every(tool).")
        self.schedule._deadline = when(self._value(node.args[0]))
        return self.schedule

    def _with_arguments(self, make: Any, tool: Tool, args: list[ast.expr], node: ast.Call) -> Activity:
        activity: Activity = make(tool, *map(self._value, args), **self._keywords(node))
        for name, value in activity._arguments.items():
            if fault := literal_problem(tool, name, value):
                raise SurefootError(fault[1])
        return activity

    def _keywords(self, node: ast.Call) -> dict[str, Any]:
        if any(each.arg is None for each in node.keywords):
            raise SurefootError("A schedule has no `**`. Write each argument out.")
        return {str(each.arg): self._value(each.value) for each in node.keywords}

    def _subject(self, node: ast.expr) -> Activity | Moment | Schedule:
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Name(name) if name in self._names:
                return self._names[name]
            case ast.Attribute(owner, "start" | "end" as side):
                if isinstance(activity := self._subject(owner), Activity):
                    return activity.start if side == "start" else activity.end
        raise SurefootError(f"{ast.unparse(node):.80} is not a step of an earlier line, nor its .start or .end.")

    def _partner(self, node: ast.expr) -> object:
        first = (dotted(node) or "").partition(".")[0]
        return self._subject(node) if first in self._names or isinstance(node, ast.Call) else self._tool(node).name

    def _tool(self, node: ast.expr) -> Tool:
        name = dotted(node) or str(self._value(node))
        if tool := self._tools.named(name) or self._tools.get(name):
            return tool
        near = suggest(name, [*self._names, *self._tools.spellings])
        raise SurefootError(f"{name!r:.80} is neither a step of an earlier line nor a tool.{near}")

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in self._values:
                return self._values[name]
            case ast.List(items):
                return list(map(self._value, items))
            case ast.Tuple(items):
                return tuple(map(self._value, items))
            case ast.Dict(keys, items) if all(isinstance(key, ast.Constant) for key in keys):
                return {literal(key): self._value(item) for key, item in zip(keys, items, strict=True) if key}
        if (value := literal(node)) is NOT_LITERAL:
            raise SurefootError(
                f"{ast.unparse(node):.80} is not a value. Write it out, or pass it in: timed(text, name=value)."
            )
        return value

    def _unknown(self, name: str) -> SurefootError:
        return SurefootError(f"No tool is named {name!r:.80}.{suggest(name, self._tools.spellings, 'Tools')}")


# Checks that come before anything runs


def check_timed(call: ast.Call, vocabulary: ToolScope) -> tuple[Access, list[Fault]]:
    """Check a schedule that is written out in a plan. Gives what it may touch, and its faults."""
    node = call.args[0] if call.args else keyword(call, "schedule")
    text = literal(node) if node else None
    if not isinstance(text, str) or any(each.arg != "schedule" for each in call.keywords):
        return Access.of_tools(vocabulary.tools), []  # It is checked when the step is reached, before its first call.
    try:
        schedule = read(text, vocabulary.tools, _UNLIMITED, {})
        Network(schedule, None).earliest()
    except SurefootError as error:
        fault = "inconsistent" if isinstance(error, Inconsistent) else "bad-schedule", str(error)
        return Access.of_tools(vocabulary.tools), [fault]
    names = {step._tool for step in schedule._steps}
    return Access.of_tools(tool for tool in vocabulary.tools if tool.name in names), []


def check_rules(rules: object, tools: Iterable[Tool]) -> None:
    """Check a world's schedule. A rule with a misspelled name would apply to nothing, and its deadline go unnoticed."""
    if not isinstance(rules, Schedule):
        raise SurefootError(f"`schedule` is a Schedule, such as Schedule(by=120), not {rules!r:.80}.")
    if rules._steps:
        raise SurefootError(f"A world's plans bring their own steps. Use every(), not add(), for {rules._steps[0]}.")
    named = {tool.name: tool for tool in tools}
    for rule in rules._rules:
        for name in (rule._tool, *(str(clause.other) for clause in rule._clauses if not isinstance(clause, Limit))):
            if name not in named:
                raise SurefootError(f"The rule for {rule} names {name!r}, which is no action.{suggest(name, named)}")
        for code, message in bind(named[rule._tool], (), rule._arguments)[1]:
            if code != "missing-argument":
                raise SurefootError(f"In the rule for {rule}: {message}")
