"""What a plan may call, the places where it does, and what each of those steps may touch."""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool

Fault = tuple[str, str]  # A problem's code and message.
# Earlier work that can hold a step back. A barrier is any that could still fail, short of a change that only awaits its
# result. A check is an `assert` or a `raise`.
Obstacle = Literal["anything", "fence", "check", "barrier"]
CLOCK_STEP, RANDOM_STEP, SLEEP_STEP = "now", "random", "sleep"


@dataclass(frozen=True)
class Access:
    """What a step may touch, which decides what it waits for."""

    changes: bool = False
    prefixes: tuple[str, ...] = ()  # How the names of its resources start. "" may be anything.
    early: bool = False  # It is cheap and harmless, so it may start before it is known to be needed.
    untrusted: frozenset[str] = frozenset()  # The untrusted tools that its result may come from.
    is_fence: bool = False  # It waits for all earlier steps, and all later ones wait for it.

    @property
    def waits_for(self) -> tuple[Obstacle, ...]:
        """What it waits for besides its arguments and earlier changes to its resources, as run and as drawn."""
        if self.is_fence:
            return ("anything",)
        if self.changes:
            return "fence", "check", "barrier"
        return ("fence",) if self.early else ("fence", "check")

    @classmethod
    def of_tool(cls, tool: Tool, ordered: bool = False) -> "Access":
        """If a world model has `ordered` the calls, a tool touches no more than the resource that it names."""
        changes = tool.effect != "read"
        prefixes = () if ordered and tool.resource is None else ((tool.resource or "").partition("{")[0],)
        return cls(changes, prefixes, not changes and not tool.approval, frozenset([tool.name] * tool.untrusted))

    @classmethod
    def of_tools(cls, tools: Iterable[Tool]) -> "Access":
        each = [cls.of_tool(tool) for tool in tools]
        prefixes = {access.prefixes[0] for access in each}
        return cls(
            any(access.changes for access in each),
            ("",) if "" in prefixes else tuple(sorted(prefixes)),
            untrusted=frozenset().union(*(access.untrusted for access in each)),
        )


@dataclass(frozen=True)
class StepForm:
    """The declaration of a built-in step or an ending: how a plan calls it, and what the analyses may assume."""

    usage: str  # Shown with each fault in a call.
    first: str | None = None  # Its first parameter, which takes text.
    rest: str | None = None  # The argument that holds any further values by position.
    options: tuple[str, ...] | None = ()  # Its named parameters. None takes any names, as the argument "values".
    # What one call may touch, and what is wrong with it beyond its form.
    check: "Callable[[ast.Call, ToolScope], tuple[Access, list[Fault]]]" = lambda call, scope: (Access(), [])
    tool_list: str | None = None  # The option that lists tools, which may be written without quotes.
    deterministic: bool = False  # The same arguments give the same result.
    trusted: bool = False  # Its result is trusted whatever it was given.
    approved_apart: bool = False  # Its changes are made by plans of its own, and approved there.
    shown_whole: bool = False  # Its arguments say which changes it makes, so it is approved as one.
    suggested: bool = True  # It is offered in place of a misspelled name.

    def arguments(self, operands: list[Any], named: dict[str, Any], returns: dict[str, Any] | None) -> dict[str, Any]:
        """The arguments of a step, as they are recorded and handed to its executor."""
        if self.first is None:
            return {self.rest: operands} if self.rest else {}
        first = operands[0] if operands else named.pop(self.first)
        if not isinstance(first, str):
            name = self.usage.partition("(")[0]
            raise TypeError(f"{name}() takes text first, not a {type(first).__name__}. Write {self.usage}.")
        more = {self.rest: operands[1:]} if self.rest and operands[1:] else {}
        others = {"values": named} if self.options is None else {"returns": returns, **named}
        return {self.first: first} | more | {name: value for name, value in others.items() if value is not None}


StepForms = Mapping[str, StepForm]
ENDINGS: StepForms = {
    "answer": StepForm("answer(value)", "value"),
    "replan": StepForm('replan("why", *values)', "why", "values"),
    "give_up": StepForm('give_up("why")', "why"),
    "carry_on": StepForm("carry_on()"),
}


def reserved_names(steps: StepForms) -> frozenset[str]:
    """The names that mean the same in every plan, so that no tool can be spelled so."""
    return frozenset({*ENDINGS, *steps, "again"})


@dataclass(eq=False, slots=True)
class Site:
    """A call of a tool or a built-in step, or a mention of a tool that something else will call."""

    plan: int
    label: str  # "2.7" is on line 7 of the second plan, and "2.7.2" is the next one on that line.
    line: int
    title: str
    name: str
    access: Access
    tool: Tool | None = None
    form: StepForm | None = None  # A recorded function has neither this nor a tool.
    returns: dict[str, Any] | None = None  # The schema of a built-in step's `returns=`.
    recorded: str | None = None  # The library's function that it stands for, such as "time.sleep".
    again: bool = False
    parameters: tuple[str, ...] | None = None  # Which of a tool's each operand is for, if the text alone tells.


@dataclass(frozen=True)
class ToolScope:
    """What a plan may call: its own tools, the built-in steps, and through those each specialist's tools."""

    tools: Catalog
    steps: StepForms
    specialists: Mapping[str, Catalog] = field(default_factory=dict)
    misdeclared: frozenset[str] = frozenset()  # The tools whose results have contradicted what they declare.

    @property
    def everything(self) -> list[Tool]:
        return list(dict.fromkeys(tool for tools in (self.tools, *self.specialists.values()) for tool in tools))

    def delegated(self, to: str | None, names: Iterable[str] | None) -> list[Tool]:
        """The tools that a delegated task may come to use. Any specialist can hand its task to any other."""
        tools = self.everything if to is None else [tool for own in self.specialists.values() for tool in own]
        if names is None:
            return tools
        named = {self.find(name) for name in names}
        return [tool for tool in tools if tool in named]

    def find(self, name: str) -> Tool | None:
        for tools in (self.tools, *self.specialists.values()):
            if tool := tools.named(name) or tools.get(name):
                return tool
        return None
