"""From an agent's arguments to its Setup."""

import os
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.engine.session import Session
from surefoot.engine.setup import Setup
from surefoot.engine.situation import Planner
from surefoot.errors import SurefootError
from surefoot.executors.forms import FORMS
from surefoot.journal import open_store
from surefoot.journal.notes import Note
from surefoot.limits import Limits
from surefoot.memory.result_shapes import learn_shapes
from surefoot.memory.scope import Memory, settings_of
from surefoot.models.roles import Roles
from surefoot.plan.sites import CLOCK_STEP, ToolScope, reserved_names
from surefoot.planners.toolbox import Embedder, Toolbox
from surefoot.strategies import Graph, Tree, parsed
from surefoot.team import Critic, Specialist
from surefoot.tools.adapters import adapted
from surefoot.tools.catalog import Catalog
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool, tool

if TYPE_CHECKING:
    from surefoot.world import World


def _late(module: str, name: str) -> Callable[..., Any]:
    """An executor that is imported when it is first called, as most runs use none."""
    return lambda *given: getattr(import_module(f"surefoot.executors.{module}"), name)(*given)


_EXECUTORS = {
    **{name: _late(name, name) for name in ("think", "delegate", "compute")},
    **{name: _late("simple", name) for name in ("subplan", "achieve", "ask", "timed")},
    CLOCK_STEP: _late("simple", "now"),
}


def assemble(
    *,
    tools: Iterable[Callable[..., Any]],
    model: Any,
    store: str | os.PathLike[str],
    instructions: str,
    specialists: Iterable[Specialist],
    judge: Any,
    limits: Limits | None,
    max_parallel: int,
    secrets: Mapping[str, str] | Iterable[str],
    embeddings: str | Embedder | None,
    world: "World | None" = None,
    memory: Memory | str | bool | None = None,
) -> Setup:
    if type(max_parallel) is not int or max_parallel < 1:
        raise SurefootError(f"max_parallel must be a whole number above 0, not {max_parallel!r:.80}.")
    if not isinstance(instructions, str):
        raise SurefootError(f"instructions must be text, not {instructions!r:.80}.")
    if not isinstance(limits, Limits | None):
        raise SurefootError(f"limits must be a Limits, such as Limits(steps=100_000), not {limits!r:.80}.")
    team = _team(specialists)
    made: dict[Any, list[Tool]] = {}  # One function may serve several.
    own, *theirs = (_tools(each, made) for each in (tools, *(specialist.tools for specialist in team.values())))
    acting, steps = None, FORMS
    if world is not None:
        from surefoot.world.acting import Acting
        from surefoot.world.acting.checking import with_goal_check

        acting = Acting(world)
        steps = with_goal_check(steps, acting.goal_fault)
        own += [each for each in world.tools if each.name not in {given.name for given in own}]
    journal, memories = open_store(store), None
    if settings := settings_of(memory):
        from surefoot.memory.api import Memories
        from surefoot.memory.tools import memory_tools

        memories = Memories(journal.notes, settings)
        offered = memory_tools(memories) if settings.tools else []
        own += [each for each in offered if each.name not in {given.name for given in own}]
    catalog = Catalog(dict.fromkeys(each for group in (own, *theirs) for each in group), reserved_names(steps))
    subsets = [catalog.only(each.name for each in group) for group in (own, *theirs)]
    vault = Secrets(secrets)
    reviewer = judge if isinstance(judge, Critic) else Critic(None if judge is True else judge) if judge else None
    for name in reviewer.results if reviewer else ():
        if name not in _EXECUTORS and not catalog.named(name):
            raise SurefootError(f"The critic is to review the results of {name!r:.80}, but no tool has that name.")
    return Setup(
        catalog=catalog,
        vocabulary=ToolScope(subsets[0], steps, dict(zip(team, subsets[1:], strict=True))),
        acting=acting,
        specialists=team,
        store=journal,
        memory=memories,
        models=Roles(model, vault.values),
        secrets=vault,
        limits=limits or Limits(),
        instructions=instructions,
        max_parallel=max_parallel,
        critic=reviewer,
        toolbox=Toolbox(embeddings),
        planner=_planner_for,
        executors=_EXECUTORS,
        review=_late("critic", "review"),
        skill_tools=_skill_tools,
        remember=_remember,
        learn_shapes=learn_shapes,
    )


# These three import their work when it is first needed.


def _planner_for(text: str) -> Planner:
    from surefoot.planners import model, react, search, stepwise, tasks

    match parsed(text):
        case Tree() as options:
            return search.TreePlanner(options)
        case Graph() as options:
            return search.GraphPlanner(options)
        case "tasks":
            return tasks.TasksPlanner()
        case "stepwise":
            return stepwise.StepwisePlanner()
        case "react":
            return react.ReactPlanner()
    return model.ModelPlanner()


def _skill_tools(notes: list[Note], setup: Setup) -> tuple[Catalog, ToolScope]:
    from surefoot.skills.calling import as_tools

    return as_tools(notes, setup)


def _remember(session: Session) -> None:
    from surefoot.memory.reflection import episode_of
    from surefoot.skills import cache, merging

    if memory := session.setup.memory_of(session.state):
        memory._episodes.keep(
            [episode_of(session, lambda: merging.merged(session.state, session.setup.limits, FORMS).text)]
        )
        cache.learn(session)


def _team(specialists: Iterable[Specialist]) -> dict[str, Specialist]:
    team: dict[str, Specialist] = {}
    given = list(specialists) if isinstance(specialists, Iterable) else None
    if given is None or not all(isinstance(each, Specialist) for each in given):
        form = "a list of Specialist(name, description, tools)"
        raise SurefootError(f"specialists takes {form}, not {specialists!r:.80}.")
    for each in given:
        if team.setdefault(each.name, each) is not each:
            raise SurefootError(f"Two specialists are named {each.name!r}. Rename one.")
    return team


def _tools(given: Iterable[Callable[..., Any]], made: dict[Any, list[Tool]]) -> list[Tool]:
    if not isinstance(given, Iterable) or isinstance(given, str | Mapping):
        raise SurefootError(f"tools takes a list of functions or tools, not {given!r:.80}.")
    found = []
    for each in list(given):  # Each must stay alive, as its id may be a key.
        key = each if getattr(each, "__hash__", None) else id(each)
        if key not in made:
            foreign = [each] if isinstance(each, Tool) else adapted(each)
            made[key] = [tool(each)] if foreign is None else foreign
        found += made[key]
    return found
