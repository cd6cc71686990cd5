"""The tools of one agent, under the names that plans and providers use, and the binding of a call's arguments."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Mapping, Sequence
from typing import Any, TypeVar

from surefoot.errors import SurefootError
from surefoot.tools.functions import needs_instance
from surefoot.tools.names import aliases, dotted_identifier, wire_names
from surefoot.tools.tool import Tool
from surefoot.tools.tool import tool as make_tool
from surefoot.util.english import suggest

T = TypeVar("T")


class Catalog:
    """Tools in the order given. `reserved` holds the names that mean something else in a plan."""

    def __init__(self, tools: Iterable[Tool | Callable[..., Any]] = (), reserved: Collection[str] = ()) -> None:
        named: dict[str, Tool] = {}
        for given in tools:
            tool = given if isinstance(given, Tool) else make_tool(given)
            if tool.name in named:
                raise SurefootError(f'Two tools are named {tool.name!r}. Rename one: tool(function, name="...").')
            if needs_instance(tool.function):
                raise SurefootError(f"Tool {tool.name!r} is a method. Take it from an instance, not from its class.")
            named[tool.name] = tool
        self.reserved = reserved  # The names that mean something else in a plan.
        self._spellings = aliases(named, lambda name: dotted_identifier(name, reserved))
        self._wire_names = wire_names(named)
        self._hold(named)

    @classmethod
    def spelled(cls, tools: Mapping[str, Tool], reserved: Collection[str] = ()) -> "Catalog":
        """Tools under the spellings that they had in some larger catalog."""
        catalog = cls(tools.values(), reserved)
        catalog._spellings = {tool.name: spelling for spelling, tool in tools.items()}
        catalog._hold(catalog._named)
        return catalog

    def _hold(self, named: dict[str, Tool]) -> None:
        self._named = named
        self._by_spelling = {self._spellings[name]: tool for name, tool in named.items()}
        self._by_wire_name = {self._wire_names[name]: tool for name, tool in named.items()}

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._named.values())

    def __len__(self) -> int:
        return len(self._named)

    def get(self, spelling: str) -> Tool | None:
        """The tool that a plan spells so."""
        return self._by_spelling.get(spelling)

    def named(self, name: str) -> Tool | None:
        return self._named.get(name)

    def spelling(self, tool: Tool) -> str:
        return self._spellings[tool.name]

    @property
    def spellings(self) -> KeysView[str]:
        return self._by_spelling.keys()

    def wire_name(self, tool: Tool) -> str:
        """The name under which a provider's tool calling knows the tool."""
        return self._wire_names[tool.name]

    def by_wire_name(self, name: str) -> Tool | None:
        return self._by_wire_name.get(name)

    def only(self, names: Iterable[str]) -> "Catalog":
        """The tools with these names or spellings, each spelled as it is here."""
        kept = set()
        for name in [names] if isinstance(names, str) else names:
            if (tool := self.named(name) or self.get(name)) is None:
                raise SurefootError(f"No tool is named {name!r}.{suggest(name, self.spellings)}")
            kept.add(tool.name)
        subset = copy.copy(self)
        subset._hold({name: tool for name, tool in self._named.items() if name in kept})
        return subset


def bind(tool: Tool, positional: Sequence[T], keywords: Mapping[str, T]) -> tuple[dict[str, T], list[tuple[str, str]]]:
    """A call's arguments by their real names, and the code and message of each problem."""
    parameters = tool._parameters
    bound = dict(zip(parameters.positional, positional, strict=False))
    problems: list[tuple[str, str]] = []
    if len(positional) > len(bound):
        problems.append(("too-many-arguments", _too_many(tool, len(positional))))
    for spelling, value in keywords.items():
        name = parameters.real_names.get(spelling)
        if name is None and not takes_extra(tool, spelling):
            problems.append(("unknown-argument", unknown_argument(tool, spelling)))
        elif name in bound:
            problems.append(("repeated-argument", f"{tool.name}() is given {spelling!r} twice. Give it once."))
        else:
            bound[spelling if name is None else name] = value
    for name in parameters.required:
        if name not in bound:
            problems.append(("missing-argument", missing_argument(tool, name)))
    return bound, problems


def takes_extra(tool: Tool, name: object) -> bool:
    """Whether the tool takes an argument of this name, which its schema does not list."""
    fixed = tool._interface.fixed if tool._interface else ()
    return tool._parameters.open and isinstance(name, str) and name not in fixed


def unknown_argument(tool: Tool, name: object) -> str:
    spellings = tool._parameters.spellings.values()
    fix = suggest(name, spellings) or f" It takes: {', '.join(spellings) or 'no arguments'}."
    return f"{tool.name}() has no parameter {name!r:.80}.{fix}"


def missing_argument(tool: Tool, name: str) -> str:
    spelling = tool._parameters.spellings[name]
    return f"{tool.name}() needs {spelling!r}. Add {spelling}=..."


def _too_many(tool: Tool, given: int) -> str:
    parameters = tool._parameters
    names = list(parameters.spellings.values())
    count = len(parameters.positional)
    if not names:
        return f"{tool.name}() takes no arguments{' by position' if parameters.open else ''}, but is given {given}."
    by_name = f" Pass by name: {', '.join(names[count:])}." if names[count:] else ""
    return (
        f"{tool.name}() takes at most {count} by position ({', '.join(names[:count])}), but is given {given}.{by_name}"
    )
