"""The checks on a plan before it changes anything: its goal is parsed, and its actions are simulated."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from surefoot.authors import PEOPLE, SOLVERS
from surefoot.engine.jobs import UNMET, step_error
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.plan.calls import NOT_LITERAL, literal
from surefoot.plan.sites import Access, Fault, StepForms, ToolScope
from surefoot.protocols import Rehearsing
from surefoot.values.codec import encode
from surefoot.values.preview import call_text
from surefoot.values.types import MARK, NeedsResult, Unknown
from surefoot.world.actions import Action, Goal
from surefoot.world.api import World
from surefoot.world.state import UNKNOWN, State


class Simulation:
    """One more evaluation of a scope's latest plan, with the world model standing in for its actions.

    It goes on past an unmet precondition, so that the whole plan can be repaired.
    """

    def __init__(self, world: World, start: State) -> None:
        self.state = start
        self.steps: list[str] = []
        self.actions: list[Action] = []
        self.fault: str | None = None  # The first.
        self.repairable = True
        self.answers = False  # It could be followed all the way to an answer.
        self._world = world
        self._sensed = False
        self._acts = {tool.name for tool in world.tools}
        self._raised: dict[BaseException, str] = {}

    async def run(self, rehearsal: Rehearsing) -> None:
        end = await rehearsal.run(self._outcome)
        self.answers = isinstance(end, Ended) and end.ending == "answer"
        if isinstance(end, Failed) and end.error in self._raised:
            self.fault, self.repairable = self.fault or self._raised[end.error], False

    def unmet(self, goal: Goal) -> str | None:
        """What the goal would lack at the end, unless that depends on what will be sensed."""
        return None if self._sensed and UNKNOWN in goal.reads(self.state).values() else goal.unmet(self.state)

    def _outcome(self, call: Call) -> Outcome:
        site = call.site
        if (site.name not in self._acts) if site.tool else not site.access.changes:
            return Outcome(Unknown(call.id))
        try:
            if site.tool and MARK not in encode(call.arguments):
                return self._take(call)
            if site.name == "achieve" and MARK not in encode(call.arguments):
                self._check_goal(call.arguments["facts"])
        except SurefootError as error:
            self.fault, self.repairable = self.fault or f"line {site.line}: {error}", False
        return Outcome(error=NeedsResult(Unknown(call.id), "What this step does cannot be told beforehand."))

    def _check_goal(self, facts: Sequence[Any]) -> None:
        """Raise if the facts are no goal. Earlier actions may bring objects to light, but none of a listed kind."""
        if self.actions and (self._world._observer or self._sensed):
            self._world._domain.require_listed(goal_from(self._world, facts, None), self.state)
        else:
            goal_from(self._world, facts, self.state)

    def _take(self, call: Call) -> Outcome:
        site, action = call.site, self._world._domain.action_for(call.site.name, call.arguments)
        assert action
        if self._sensed and UNKNOWN in action.reads(self.state).values():
            return Outcome(error=NeedsResult(Unknown(call.id), "It depends on what will be sensed."))
        if unmet := action.unmet(self.state):
            fault = f"line {site.line}: {call_text(site.name, call.arguments)} needs {unmet}."
            if call.in_try:  # The plan may have reckoned with that.
                self._raised[error := step_error(call.id, fault, [UNMET])] = fault
                return Outcome(error=error)
            self.fault = self.fault or fault
        self.steps.append(call.id)
        self.actions.append(action)
        self.state = action.apply(self.state)
        self._sensed |= bool(action.schema.senses)
        return Outcome(Unknown(call.id))


# What a plan is held to: the facts of its `achieve` step, or the world's own goal


def goal_from(world: World, facts: Sequence[Any], state: State | None) -> Goal:
    """The goal that `achieve`'s arguments state: each a fact or a list of them, and none for the world's own goal."""
    if facts:
        return world._domain.goal([each for fact in facts for each in (fact if type(fact) is list else [fact])], state)
    if world._goal is None:
        raise SurefootError('achieve() needs facts, as this world has no goal of its own. Write achieve("fact").')
    return world._goal


def facts_wanted(run: RunState, scope: str) -> list[Any] | None:
    """The arguments of the `achieve` step that opened this scope, or None if none did."""
    call = run.steps[scope[:-1]].call if scope else None
    return call.arguments["facts"] if call and call.effect == "built-in" and call.tool == "achieve" else None


def goal_in(world: World, run: RunState, scope: str, state: State, will_act: bool = False) -> Goal | None:
    """The goal that a scope's plan must reach, if any.

    The world's own goal binds a model that takes actions itself. A person's plan or `achieve` says what it means.
    """
    if (facts := facts_wanted(run, scope)) is not None:
        return goal_from(world, facts, state)
    if scope or world._goal is None or world._goal.tasks:
        return None
    authors = [plan.accepted.author for plan in run.plans[""]]
    if run.start.plan is not None or next(each for each in reversed(authors) if each not in SOLVERS) in PEOPLE:
        return None
    taken = {step.call.tool for step in run.steps.values() if step.finished}
    return world._goal if "achieve" not in taken and (will_act or taken & {tool.name for tool in world.tools}) else None


def fault_in_goal(world: World, facts: Sequence[Any], state: State | None) -> str | None:
    try:
        goal_from(world, facts, state)
    except SurefootError as error:
        return str(error)
    return None


def with_goal_check(steps: StepForms, goal_fault: Callable[[list[Any]], str | None]) -> StepForms:
    """The built-in steps of an agent that has a world model. `goal_fault` says what is wrong with facts as a goal."""

    def check(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
        written = [fact for fact in map(literal, call.args) if fact is not NOT_LITERAL]
        fault = goal_fault(written) if written or not call.args else None
        return Access(changes=True, prefixes=("",)), [("bad-goal", fault)] if fault else []

    return {**steps, "achieve": replace(steps["achieve"], check=check)}
