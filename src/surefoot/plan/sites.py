"""The places where a plan takes a step, and what each step may touch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from surefoot.plan.library import words
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool

ENDINGS = words("answer carry_on give_up replan")
BUILT_IN_STEPS = words("achieve ask compute delegate subplan think timed")
RESERVED = ENDINGS | BUILT_IN_STEPS | {"again"}
CLOCK_STEP = "now"


@dataclass(frozen=True)
class Access:
    changes: bool = False
    prefixes: tuple[str, ...] = ()  # How the names of its resources start. "" may be anything.
    early: bool = False  # It is cheap and harmless, so it may start before it is known to be needed.
    untrusted: frozenset[str] = frozenset()  # The untrusted tools that its result may come from.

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
    returns: dict[str, Any] | None = None  # The schema of a built-in step's `returns=`.
    again: bool = False
    parameters: tuple[str, ...] | None = None  # Which of a tool's each operand is for, if the text alone tells.


@dataclass(frozen=True)
class ToolScope:
    """What a plan may call: its own tools, and through `delegate` those of each specialist."""

    tools: Catalog
    specialists: Mapping[str, Catalog] = field(default_factory=dict)
    # With a world model: what is wrong with these facts as a goal, as far as can be told with no look at the world.
    goal_fault: Callable[[list[Any]], str | None] | None = None

    @property
    def everything(self) -> list[Tool]:
        return list(dict.fromkeys(tool for tools in (self.tools, *self.specialists.values()) for tool in tools))

    def delegated(self, to: str | None, names: Iterable[str] | None) -> list[Tool]:
        """The tools that a `delegate` step may come to use. Any specialist can hand its task to any other."""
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
