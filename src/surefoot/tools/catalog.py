"""The catalog: the tools of one agent, under the names that plans and providers use."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Mapping
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.functions import needs_instance
from surefoot.tools.names import aliases, dotted_identifier, wire_names
from surefoot.tools.tool import Tool
from surefoot.tools.tool import tool as make_tool
from surefoot.util.english import suggest


class Catalog:
    """A set of tools, in the order given. `reserved` holds the names that mean something else in a plan."""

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
