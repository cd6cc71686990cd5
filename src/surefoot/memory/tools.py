"""The tools by which plans use the memory of their run's scope.

Trust is a property of a tool, so what is untrusted is found only by tools of its own.
"""

from typing import TYPE_CHECKING, Any

from surefoot.engine.tool_call import StepLine
from surefoot.errors import SurefootError
from surefoot.memory.api import Memories, memory_of
from surefoot.memory.documents import Hit
from surefoot.memory.episodes import untrusted_sources
from surefoot.memory.graph import Found, Value, fact_of, id_of
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool, tool
from surefoot.util.blocking import in_thread

if TYPE_CHECKING:
    from surefoot.engine.session import Session


def memory_tools(memory: Memories) -> list[Tool]:
    def take_back(arguments: dict[str, Any], result: dict[str, str]) -> None:
        facts = memory._in_scope(result["scope"])._facts
        facts.forget(facts.named(result["id"]))

    made = [tool(each, effect="read") for each in (search, follow)]
    made += [tool(each, effect="read", untrusted=True) for each in (search_untrusted, follow_untrusted)]
    made.append(tool(remember, effect="idempotent", undo=take_back))
    return [tool(each, name=f"memory.{each.name}", resource="memory") for each in made]


def is_memory_tool(each: Tool) -> bool:
    return getattr(each.function, "__module__", "") == __name__


def search(context: ToolContext, query: str, limit: int = 5) -> list[Hit]:
    """Passages of remembered documents, and facts, that best match these words."""
    return _memory(context).search(query, limit)


def follow(context: ToolContext, start: str, path: list[str]) -> list[Found]:
    """Follow relations from an entity through the remembered facts, such as ["works at", "based in"].

    "^works at" goes from object to subject, and "*" is any relation. An answer with rules is inferred, not stated.
    """
    return _memory(context).follow(start, path)


def search_untrusted(context: ToolContext, query: str, limit: int = 5) -> list[Hit]:
    """As memory.search, with untrusted items too."""
    return _memory(context).search(query, limit, untrusted=True)


def follow_untrusted(context: ToolContext, start: str, path: list[str]) -> list[Found]:
    """As memory.follow, with untrusted facts too."""
    return _memory(context).follow(start, path, untrusted=True)


async def remember(context: ToolContext, subject: str, relation: str, object: Value) -> dict[str, str]:
    """Keep a fact for later runs, such as ("Ana", "prefers", "email"). Only if the goal asks for that."""
    memory, is_suspect = _memory(context), bool(untrusted_sources(_session(context)))
    fact = fact_of((subject, relation, object), f"run {context.run_id}", is_suspect)
    await in_thread(memory._facts.add, [fact])
    return {"id": id_of(fact), "scope": memory.scope}


def _session(context: ToolContext) -> "Session":
    assert isinstance(context._line, StepLine)
    return context._line._session


def _memory(context: ToolContext) -> Memories:
    session = _session(context)
    if (memory := memory_of(session.setup, session.state)) is None:
        raise SurefootError("This run began without memory, so it has none.")
    return memory
