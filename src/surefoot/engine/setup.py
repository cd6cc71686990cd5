"""All that an agent brings to a run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

from surefoot import events as e
from surefoot.engine.threads import ThreadLimits
from surefoot.limits import Limits
from surefoot.models.roles import Roles
from surefoot.plan.sites import ToolScope
from surefoot.protocols import BuiltinStep, Planner, RunHook, S, Store, ToolTransport
from surefoot.team import Specialist
from surefoot.tools.catalog import Catalog
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool
from surefoot.tools.toolbox import Toolbox

T = TypeVar("T")


@dataclass
class Shared:
    """The bounds that hold across all of an agent's runs on one event loop."""

    threads: ThreadLimits
    tool_slots: dict[Tool, asyncio.Semaphore] = field(default_factory=dict)


@dataclass(frozen=True)
class SetupOf(Generic[S]):
    """An agent's tools, models, store and settings, and what is plugged into its runs."""

    catalog: Catalog  # Every tool, the specialists' too.
    vocabulary: ToolScope
    toolbox: Toolbox
    specialists: Mapping[str, Specialist]
    store: Store
    models: Roles
    secrets: Secrets
    limits: Limits
    instructions: str
    max_parallel: int
    scope: str | None  # That of the runs which this agent begins.

    planner: Callable[[str], Planner[S]]  # By the name of its strategy.
    steps: Mapping[str, BuiltinStep[S]]
    hooks: Sequence[Callable[[S], RunHook[S] | None]]  # Each is called when a process takes a run.
    transport: Callable[[S], ToolTransport] | None
    # These two may read the store. One gives a setup with the tools that a scope has now, one a run's first events.
    for_scope: "Callable[[SetupOf[S], str | None], SetupOf[S]]"
    opening: "Callable[[SetupOf[S], e.RunStarted], list[e.Event]]"
    parts: Sequence[object] = ()  # The optional parts, for each other to find.
    other_models: Sequence[Any] = ()  # Those that specialists and optional parts name.
    _shared: WeakKeyDictionary[asyncio.AbstractEventLoop, Shared] = field(default_factory=WeakKeyDictionary)

    def part(self, kind: Callable[..., T]) -> T | None:
        """The optional part of this kind, if the agent has one."""
        return next((cast(T, each) for each in self.parts if isinstance(each, cast(type, kind))), None)

    def as_now(self) -> "SetupOf[S]":
        """With the tools that the agent's own scope has now. It reads the store."""
        return self.for_scope(self, self.scope)

    def check_models(self) -> None:
        """Raise if a model is named but cannot be had, which is better found before a run starts."""
        self.secrets.hide_provider_keys()
        self.models.check()
        for model in self.other_models:
            self.models.chain("executor", model)

    def shared(self) -> Shared:
        if (loop := asyncio.get_running_loop()) not in self._shared:
            self._shared[loop] = Shared(ThreadLimits(self.max_parallel))
        return self._shared[loop]

    def slots_of(self, tool: Tool) -> asyncio.Semaphore | None:
        """A tool's own bound on calls at once."""
        if tool.max_parallel is None:
            return None
        slots = self.shared().tool_slots
        return slots.get(tool) or slots.setdefault(tool, asyncio.Semaphore(tool.max_parallel))
