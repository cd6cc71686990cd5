"""What both kinds of mending share: calling the solver, bridging to a kernel, and knowing when to stop trying."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surefoot.engine.jobs import UNMET
from surefoot.engine.session import Situation
from surefoot.engine.state import StepRecord
from surefoot.engine.threads import invoke
from surefoot.util import backoff
from surefoot.values.codec import frozen
from surefoot.world.acting.beliefs import Beliefs
from surefoot.world.acting.course import Course
from surefoot.world.acting.table import Table
from surefoot.world.acting.writing import call_of
from surefoot.world.actions import Action, Goal
from surefoot.world.api import World
from surefoot.world.solving import Effort, Impossible, Solved, Stopped, solve
from surefoot.world.state import Changes, State

TRIES = 6  # Of one action in a row, where the world is seen not to have changed.
_BRIDGE_SECONDS = 5


@dataclass(frozen=True)
class Mend:
    """A plan that came from the world model, and how."""

    text: str
    author: str
    about: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)


class Mender:
    """For one new plan. `state` has just been observed, with no action under way."""

    def __init__(self, world: World, beliefs: Beliefs, situation: Situation, state: State) -> None:
        self.world = world
        self.beliefs = beliefs
        self.situation = situation
        self.state = state
        self.run = situation.session.state
        self.scope = situation.aim.scope
        self.failures = self._failures()
        self.spent = frozenset(action for action, steps in self.failures.items() if self._is_spent(steps))

    def _failures(self) -> dict[Action, list[StepRecord]]:
        """For each action whose tool has failed, its failures since it last worked."""
        calls: dict[Any, list[StepRecord]] = {}
        for step in self.run.steps.values():
            if step.is_in(self.scope) and step.status in ("done", "failed") and UNMET not in step.types:
                failed = calls.setdefault((step.call.tool, frozen(step.call.arguments)), [])
                failed[:] = [*failed, step] if step.status == "failed" else []
        return {action: steps for steps in calls.values() if steps and (action := self.beliefs.action_of(steps[-1]))}

    def _is_spent(self, failures: Sequence[StepRecord]) -> bool:
        """A write is called again only if a look at the world has shown that it did not happen."""
        last = failures[-1]
        is_blind = last.call.effect == "write" and self.world._observer is None
        return len(failures) >= TRIES or is_blind or last.finished or not last.attempts

    async def back_off(self) -> None:
        """If the action that has just failed had failed before."""
        latest = max(self.failures.values(), key=lambda steps: steps[-1].end_seq, default=None)
        if latest and 1 < len(latest) < TRIES and latest[-1].end_seq > self.situation.plans[-1].accepted.seq:
            await asyncio.sleep(backoff.delay(len(latest) - 1, 0.05, 5, jitter=0))

    def lines(self, actions: Sequence[Action]) -> list[str]:
        return [call_of(action, self.situation.session.setup.catalog) for action in actions]

    async def solve(self, goal: Goal, start: State | None = None, **effort: Any) -> Solved | Impossible | Stopped:
        search = partial(solve, self.world._domain, start or self.state, goal, avoid=self.spent)
        return await self.think(search, **effort)

    async def think(
        self, search: Callable[[Effort], Solved | Impossible | Stopped], **changed: Any
    ) -> Solved | Impossible | Stopped:
        self.situation.session.budget.afford()
        cancel = threading.Event()
        try:
            effort = replace(self.world._effort, cancel=cancel, **changed)
            outcome: Solved | Impossible | Stopped = await invoke(partial(search, effort))
        finally:
            cancel.set()
        return outcome

    async def bridge(self, kernel: Changes) -> list[Action] | None:
        """From the real state to the expected one, as far as the rest of the plan depends on it (P-CLAIM)."""
        domain = self.world._domain
        if any(key[0] not in domain.changing and self.state.get(key) != value for key, value in kernel.items()):
            return None
        seconds = min(_BRIDGE_SECONDS, self.world._effort.seconds)
        found = await self.solve(domain.goal_of(kernel), seconds=seconds, optimal=False)
        return list(found.actions) if isinstance(found, Solved) else None


def expected_table(course: Course, rest: Sequence[int]) -> Table:
    """Of the actions that remain, from the state that those already taken were to lead to."""
    state, remaining = course.start, set(rest)
    for index, action in enumerate(course.actions):
        if index not in remaining:
            state = action.apply(state)
    return Table([course.actions[index] for index in rest], state, course.goal)
