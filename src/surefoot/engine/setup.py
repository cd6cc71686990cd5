"""All that an agent brings to a run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from surefoot.journal.notes import Note
from surefoot.journal.skills import skill_notes
from surefoot.journal.store import Store
from surefoot.limits import Limits
from surefoot.models.roles import Roles
from surefoot.plan.sites import ToolScope
from surefoot.team import Critic, Review, Specialist
from surefoot.tools.catalog import Catalog
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.engine.jobs import Job
    from surefoot.engine.session import Session
    from surefoot.engine.situation import Planner
    from surefoot.engine.state import RunState
    from surefoot.memory.api import Memories
    from surefoot.planners.toolbox import Toolbox
    from surefoot.world.acting import Acting

Executor = Callable[["Session", "Job"], Awaitable[Any]]
Reviewer = Callable[["Session", str, Review], Awaitable[str | None]]


@dataclass(frozen=True)
class Setup:
    catalog: Catalog  # Every tool, the specialists' too.
    vocabulary: ToolScope
    specialists: Mapping[str, Specialist]
    store: Store
    models: Roles
    secrets: Secrets
    limits: Limits
    instructions: str
    max_parallel: int
    critic: Critic | None
    toolbox: "Toolbox"
    planner: Callable[[str], "Planner"]  # By the name of its strategy.
    executors: Mapping[str, Executor]
    review: Reviewer
    skill_tools: Callable[[list[Note], "Setup"], tuple[Catalog, ToolScope]]
    remember: Callable[["Session"], None]  # Called for a run with a memory, once it has ended.
    learn_shapes: Callable[["Session"], None]  # Called for a run with a memory, once it has ended or waits.
    acting: "Acting | None" = None  # If the agent has a world model.
    memory: "Memories | None" = None
    _skills: list[Any] | None = field(default_factory=list)  # What `with_skills` last made, or None if it made this.
    _tool_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Tool, asyncio.Semaphore]] = field(
        default_factory=WeakKeyDictionary
    )

    def check_models(self) -> None:
        """A model that is named but cannot be had is the caller's mistake, and is better found before a run starts."""
        self.secrets.hide_provider_keys()
        self.models.check()
        judges = [self.critic.judge] if self.critic and not callable(self.critic.judge) else []
        for model in (*judges, *(specialist.model for specialist in self.specialists.values())):
            if model is not None:
                self.models.chain("executor", model)

    @property
    def scope(self) -> str | None:
        """That of the runs which this agent begins."""
        return self.memory.scope if self.memory else None

    def memory_of(self, run: "RunState") -> "Memories | None":
        """A run keeps the scope that it began in, whoever goes on with it."""
        scope = run.start.memory
        return self.memory._in_scope(scope) if self.memory and scope is not None else None

    def with_skills(self, run: "RunState | None" = None) -> "Setup":
        """With a tool for each skill that this run's scope, or else the agent's, has now, if it fits the others."""
        scope = run.start.memory if run else self.scope
        if self._skills is None or not (notes := skill_notes(self.store.notes, scope)):
            return self
        made = list(self._skills)
        if made[:2] != [self.catalog, notes]:
            self._skills[:] = made = [self.catalog, notes, *self.skill_tools(notes, self)]
        return replace(self, catalog=made[2], vocabulary=made[3], _skills=None)

    def slots_of(self, tool: Tool) -> AbstractAsyncContextManager[None]:
        """A tool's own bound holds across all of this agent's runs."""
        if tool.max_parallel is None:
            return nullcontext()
        slots = self._tool_slots.setdefault(asyncio.get_running_loop(), {})
        return slots.get(tool) or slots.setdefault(tool, asyncio.Semaphore(tool.max_parallel))
