"""From an agent's arguments to its Setup."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from surefoot.engine.misdeclared import MisdeclaredHook, with_misdeclared
from surefoot.engine.session import Session, Setup
from surefoot.errors import SurefootError
from surefoot.executors.registry import FORMS, STEPS
from surefoot.hooks import Hooks, UserHooks
from surefoot.journal import open_store
from surefoot.journal.store import is_postgres
from surefoot.limits import Limits
from surefoot.memory.scope import Memory, settings_of
from surefoot.models.roles import Roles
from surefoot.plan.sites import ToolScope, reserved_names
from surefoot.protocols import Planner, RunHook, ToolTransport, WorldModel
from surefoot.run_setups import Choice, RunSetups
from surefoot.skills.hooks import MemoryHook, RecalledPlanHook, SkillTools, opening
from surefoot.strategies import Graph, Tree, parsed
from surefoot.team import Critic, Specialist
from surefoot.tools.catalog import Catalog
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool, adapted, tool
from surefoot.tools.toolbox import Embedder, Toolbox
from surefoot.tracing import trace_of

if TYPE_CHECKING:
    from surefoot.world.api import World


HookMaker = Callable[[Session], RunHook[Session] | None]


def assemble(
    *,
    tools: Iterable[Callable[..., Any]],
    model: Any,
    store: str | os.PathLike[str],
    instructions: str | Choice,
    specialists: Iterable[Specialist],
    judge: Any,
    limits: Limits | None,
    max_parallel: int,
    secrets: Mapping[str, str] | Iterable[str],
    embeddings: str | Embedder | None,
    world: "World | None" = None,
    memory: Memory | str | bool | None = None,
    deps: Choice | None = None,
    tool_filter: Choice | None = None,
    hooks: Iterable[Any] = (),
) -> Setup:
    if type(max_parallel) is not int or max_parallel < 1:
        raise SurefootError(f"max_parallel must be a whole number above 0, not {max_parallel!r:.80}.")
    if not (isinstance(instructions, str) or callable(instructions)):
        raise SurefootError(f"instructions must be text or a function of a run's context, not {instructions!r:.80}.")
    if not isinstance(limits, Limits | None):
        raise SurefootError(f"limits must be a Limits, such as Limits(steps=100_000), not {limits!r:.80}.")
    team = _team(specialists)
    made: dict[Any, list[Tool]] = {}  # One function may serve several.
    own, *theirs = (_tools(each, made) for each in (tools, *(specialist.tools for specialist in team.values())))
    acting, steps = None, FORMS
    if world is not None:
        from surefoot.world.acting import Acting
        from surefoot.world.acting.simulation import with_goal_check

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
        if name not in STEPS and not catalog.named(name):
            raise SurefootError(f"The critic is to review the results of {name!r:.80}, but no tool has that name.")
    judges = [reviewer.judge] if reviewer and not callable(reviewer.judge) else []
    with_skills, users_hooks = SkillTools(), Hooks(hooks, vault)
    return Setup(
        catalog=catalog,
        vocabulary=ToolScope(subsets[0], steps, dict(zip(team, subsets[1:], strict=True))),
        specialists=team,
        store=journal,
        models=Roles(model, vault.values),
        secrets=vault,
        limits=limits or Limits(),
        instructions=instructions if isinstance(instructions, str) else "",
        max_parallel=max_parallel,
        scope=memories.scope if memories else None,
        toolbox=Toolbox(embeddings),
        planner=_planner_for,
        steps=STEPS,
        hooks=list(_hooks(acting, reviewer, memories is not None, users_hooks)),
        for_run=RunSetups(deps, None if isinstance(instructions, str) else instructions, tool_filter),
        transport=_remote_calls if is_postgres(journal.name) and any(each.queue for each in catalog) else None,
        for_scope=lambda setup, scope: with_skills(with_misdeclared(setup), scope),
        opening=opening,
        parts=[part for part in (acting, memories, reviewer, users_hooks) if part is not None],
        other_models=[model for model in (*judges, *(each.model for each in team.values())) if model is not None],
    )


# These import their work when it is first needed.


def _planner_for(text: str) -> Planner[Session]:
    from surefoot.planners import react, search, stepwise, tasks, voting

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
    return voting.VotingPlanner()


def _hooks(acting: "WorldModel | None", critic: Critic | None, has_memory: bool, users: Hooks) -> Iterator[HookMaker]:
    """In the order of their say. A run gets only those that it can need, so that the others cost its steps nothing."""
    yield trace_of
    yield _turn_hook
    if acting:
        from surefoot.world.acting import WorldHook

        yield WorldHook
    else:
        yield lambda session: _MissingWorld(session) if session.state.world_log else None
    yield lambda session: RecalledPlanHook(session) if session.state.start.recalled.get("guesses") else None
    if critic:
        from surefoot.executors.critic import CriticHook

        yield partial(CriticHook, critic)
    yield MisdeclaredHook
    if has_memory:
        yield MemoryHook
    if any(users.by_moment.values()):
        yield partial(UserHooks, users)


def _turn_hook(session: Session) -> RunHook[Session] | None:
    if not (session.state.start.after or session.state.start.turn > 1) or session.state.start.background:
        return None
    from surefoot.conversations.turns import TurnHook

    return TurnHook(session)


class _MissingWorld(RunHook[Session]):
    """Stops a run that began with a world model from going on without one."""

    def __init__(self, session: Session) -> None:
        self._run_id = session.state.id

    async def before_plan(self, *_: object) -> None:
        fix = "Nothing is lost: resume it with the world that it had, or cancel it."
        raise SurefootError(f"Run {self._run_id} cannot go on, as this agent has no world model. {fix}")


def _remote_calls(session: Session) -> ToolTransport:
    from surefoot.cluster.remote_calls import RemoteCalls

    return RemoteCalls(session)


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
