"""Adapters for other frameworks' tools.

Whoever holds such a tool has imported its library, so none is imported here.
"""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from surefoot.values.foreign import is_instance

if TYPE_CHECKING:
    from surefoot.tools.adapters.common import Foreign


def described(value: Any, deps: Any = None) -> "list[Foreign] | None":
    """Describe the tools of another framework's tool or toolset. None if the value is neither."""
    if is_instance(value, "langchain_core.tools.base", "BaseTool", "BaseToolkit"):
        from surefoot.tools.adapters.langchain import langchain_tools

        return langchain_tools(value)
    if _is_pydantic_ai(value) or _takes_run_context(value):
        from surefoot.tools.adapters.pydantic_ai import pydantic_ai_tools

        return pydantic_ai_tools(value, deps)
    return None


def _is_pydantic_ai(value: object) -> bool:
    return is_instance(value, "pydantic_ai.tools", "Tool") or is_instance(
        value, "pydantic_ai.toolsets.abstract", "AbstractToolset"
    )


def is_foreign(value: object) -> bool:
    return is_instance(value, "langchain_core.tools.base", "BaseTool", "BaseToolkit") or _is_pydantic_ai(value)


def is_toolkit(value: object) -> bool:
    return is_instance(value, "langchain_core.tools.base", "BaseToolkit")


def _takes_run_context(value: object) -> bool:
    """Whether it is a function for Pydantic AI. `@agent.tool` gives the plain function back."""
    if "pydantic_ai" not in sys.modules or not (inspect.isfunction(value) or inspect.ismethod(value)):
        return False
    first = next(iter(inspect.signature(value).parameters.values()), None)
    return first is not None and bool(re.search(r"\bRunContext\b", str(first.annotation)))


def parts_of(whole: Any) -> Iterator[Any]:
    """The tools and toolsets inside a Pydantic AI toolset."""
    if is_instance(whole, "pydantic_ai.toolsets.abstract", "AbstractToolset"):
        tools = getattr(whole, "tools", None)
        inner = [getattr(whole, "wrapped", None), *getattr(whole, "toolsets", ())]
        for part in (*inner, *(tools.values() if isinstance(tools, Mapping) else ())):
            yield part
            yield from parts_of(part)
