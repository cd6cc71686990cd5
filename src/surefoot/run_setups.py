"""The setup of one run: its scope and deps, and the instructions and tools that a user's functions choose."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from inspect import iscoroutinefunction
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Setup
from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import Context

Choice = Callable[[Any], Any]


class FunctionFailed(SurefootError):
    """A function for a run's deps, instructions or tools has raised. It may work when it is tried again."""


class RunSetups:
    """Makes each from the agent's own setup. The functions are called whenever a process takes a run."""

    def __init__(self, deps: Choice | None, instructions: Choice | None, tool_filter: Choice | None) -> None:
        for name, given, of in (("deps", deps, "a scope"), ("tool_filter", tool_filter, "a run's context")):
            if given is not None and not callable(given):
                raise SurefootError(f"An agent's {name} is a function of {of}, not {given!r:.80}.")
        self.deps = deps
        self.instructions, self.tool_filter = instructions, tool_filter
        # What is worked out from a catalog is kept by its identity.
        self._narrowed = lru_cache(256)(_narrowed)

    async def context(self, setup: Setup, start: e.RunStarted, deps: Any = None) -> Context:
        scope = start.scope or start.memory
        if deps is None and self.deps:
            deps = await _ask(setup, "deps", self.deps, scope)
        if deps is None and start.has_deps:
            fix = "Nothing is lost: give them as deps=, or give the agent a function of the scope as Agent(deps=...)."
            raise SurefootError(f"Run {start.run_id} began with deps, and cannot go on without them. {fix}")
        return Context(start.run_id, scope, start.conversation, deps)

    async def __call__(self, setup: Setup, start: e.RunStarted, deps: Any) -> Setup:
        context = await self.context(setup, start, deps)
        scope = context.scope
        parts = [part._in_scope(scope) if scope and hasattr(part, "_in_scope") else part for part in setup.parts]
        setup = replace(setup, context=context, scope=scope, parts=parts)
        if self.instructions:
            if not isinstance(text := await _ask(setup, "instructions", self.instructions, context), str):
                raise SurefootError(f"The function for instructions must give text, not {text!r:.80}.")
            setup = replace(setup, instructions=text)
        if self.tool_filter:
            chosen = await _ask(setup, "tool_filter", self.tool_filter, context)
            if not isinstance(chosen, Iterable) or isinstance(chosen, str):
                raise SurefootError(f"tool_filter must give a list of tools or of their names, not {chosen!r:.80}.")
            own, team = setup.vocabulary.tools, setup.vocabulary.specialists
            names = frozenset(_name_of(each, setup.catalog) for each in chosen)
            catalog, own, *theirs = self._narrowed(names, setup.catalog, own, *team.values())
            vocabulary = replace(setup.vocabulary, tools=own, specialists=dict(zip(team, theirs, strict=True)))
            setup = replace(setup, catalog=catalog, vocabulary=vocabulary)
        return setup


async def _ask(setup: Setup, name: str, function: Choice, given: Any) -> Any:
    try:
        return await invoke(partial(function, given), is_async=iscoroutinefunction(function))
    except Exception as error:
        cause = f"{type(error).__name__}: {setup.secrets.describe(error)}"
        raise FunctionFailed(f"The function for {name} failed: {cause}") from error


def _name_of(given: Any, catalog: Catalog) -> str:
    by_function = (tool.name for tool in catalog if tool.function == given)
    return given if isinstance(given, str) else getattr(given, "name", None) or next(by_function, repr(given))


def _narrowed(names: frozenset[str], whole: Catalog, *parts: Catalog) -> list[Catalog]:
    kept = whole.only(names)
    return [kept, *(part.only(tool.name for tool in part if kept.named(tool.name)) for part in parts)]
