"""What a plan is held to: the facts of its `achieve` step, or the world's own goal."""

from collections.abc import Sequence
from typing import Any

from surefoot.authors import PEOPLE, SOLVERS
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.world.actions import Goal
from surefoot.world.api import World
from surefoot.world.state import State


def goal_from(world: World, facts: Sequence[Any], state: State | None) -> Goal:
    """Of the arguments of `achieve`. Each is a fact or a list of them, and none at all means the world's own goal."""
    if facts:
        return world._domain.goal([each for fact in facts for each in (fact if type(fact) is list else [fact])], state)
    if world._goal is None:
        raise SurefootError('achieve() needs facts, as this world has no goal of its own. Write achieve("fact").')
    return world._goal


def facts_wanted(run: RunState, scope: str) -> list[Any] | None:
    """None unless the scope is that of an `achieve` step."""
    call = run.steps[scope[:-1]].call if scope else None
    return call.arguments["facts"] if call and call.effect == "built-in" and call.tool == "achieve" else None


def goal_in(world: World, run: RunState, scope: str, state: State, will_act: bool = False) -> Goal | None:
    """The world's own goal binds a model that takes actions itself. A person's plan or `achieve` says what it means."""
    if (facts := facts_wanted(run, scope)) is not None:
        return goal_from(world, facts, state)
    if scope or world._goal is None or world._goal.tasks:
        return None
    authors = [plan.accepted.author for plan in run.plans[""]]
    if run.start.plan is not None or next(each for each in reversed(authors) if each not in SOLVERS) in PEOPLE:
        return None
    taken = {step.call.tool for step in run.steps.values() if step.finished}
    return world._goal if "achieve" not in taken and (will_act or taken & {tool.name for tool in world.tools}) else None
