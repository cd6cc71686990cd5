"""Other frameworks' tools as our own. Whoever holds such a tool has imported its library, so none is imported here."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from surefoot.errors import SurefootError
from surefoot.tools.tool import Options, Tool, tool
from surefoot.values.foreign import is_instance


def adapt(foreign: Any, /, *, deps: Any = None, **options: Unpack[Options]) -> list[Tool]:
    """The tools of a LangChain tool or toolkit, a Pydantic AI tool or toolset, or a list of these.

    Each gets `options`. A Pydantic AI tool finds `deps` in its RunContext.
    """
    tools = []
    for each in foreign if isinstance(foreign, list | tuple) else [foreign]:
        if (found := adapted(each, deps)) is None:
            raise SurefootError(
                f"adapt() takes tools, toolkits and toolsets of LangChain or Pydantic AI, not {each!r:.80}."
            )
        tools += [tool(one, **options) for one in found]
    return tools


def adapted(value: Any, deps: Any = None) -> list[Tool] | None:
    """None if it is nothing of another framework's."""
    if is_instance(value, "langchain_core.tools.base", "BaseTool", "BaseToolkit"):
        from surefoot.tools.adapters.langchain import langchain_tools

        return langchain_tools(value)
    if _is_pydantic_ai(value) or _takes_run_context(value):
        from surefoot.tools.adapters.pydantic_ai import pydantic_ai_tools

        return pydantic_ai_tools(value, deps)
    return None


def tools_among(names: Mapping[str, Any]) -> list[Tool]:
    """The tools among a file's names, and in its lists and tuples.

    A foreign one that went into another is left out, or a plan could get around the approval or the filter put on it.
    """
    held = [
        (name, each)
        for name, value in names.items()
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
    tools = list(dict.fromkeys(each for _, each in held if isinstance(each, Tool)))
    foreign = {id(each): each for name, each in held if _is_foreign(each) and not name.startswith("_")}
    sources = [source for each in tools if (source := getattr(each.function, "source", None)) is not None]
    used = {id(part) for whole in (*sources, *foreign.values()) for part in _parts(whole)} | set(map(id, sources))
    toolkits = [each for each in foreign.values() if is_instance(each, "langchain_core.tools.base", "BaseToolkit")]
    used |= set(map(id, toolkits))
    tools += [found for key, each in foreign.items() if key not in used for found in adapted(each) or ()]
    # A toolkit makes new tools each time it is asked, so only their names show that the file has chosen among them.
    taken = {each.name for each in tools} | {getattr(source, "name", None) for source in sources}
    for offered in (adapted(each) or [] for each in toolkits):
        tools += offered if taken.isdisjoint(each.name for each in offered) else []
    return tools


def _is_pydantic_ai(value: object) -> bool:
    return is_instance(value, "pydantic_ai.tools", "Tool") or is_instance(
        value, "pydantic_ai.toolsets.abstract", "AbstractToolset"
    )


def _is_foreign(value: object) -> bool:
    return is_instance(value, "langchain_core.tools.base", "BaseTool", "BaseToolkit") or _is_pydantic_ai(value)


def _takes_run_context(value: object) -> bool:
    """`@agent.tool` gives the plain function back."""
    if "pydantic_ai" not in sys.modules or not (inspect.isfunction(value) or inspect.ismethod(value)):
        return False
    first = next(iter(inspect.signature(value).parameters.values()), None)
    return first is not None and bool(re.search(r"\bRunContext\b", str(first.annotation)))


def _parts(whole: Any) -> Iterator[Any]:
    """The tools and toolsets inside a Pydantic AI toolset."""
    if is_instance(whole, "pydantic_ai.toolsets.abstract", "AbstractToolset"):
        tools = getattr(whole, "tools", None)
        inner = [getattr(whole, "wrapped", None), *getattr(whole, "toolsets", ())]
        for part in (*inner, *(tools.values() if isinstance(tools, Mapping) else ())):
            yield part
            yield from _parts(part)
