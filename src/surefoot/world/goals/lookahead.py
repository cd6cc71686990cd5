"""Planning the next goal while another is acting, from the state that the other is expected to leave.

Nothing is accepted ahead of its turn. A solver's plan is only held in memory, and a model's reply is in its run's
journal, where the planner finds it again. Either is then checked against the world as it has turned out.
"""

import asyncio
import hashlib
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Session, Setup, Situation
from surefoot.engine.threads import invoke
from surefoot.models.base import ModelError
from surefoot.plan.program import Program
from surefoot.protocols import NoPlan, Planner, Proposal
from surefoot.util.english import counted
from surefoot.world.acting import Acting
from surefoot.world.acting.beliefs import Beliefs
from surefoot.world.acting.briefing import WorldBriefing, call_of
from surefoot.world.acting.mender import Mend
from surefoot.world.acting.monitor import Monitor
from surefoot.world.acting.simulation import facts_wanted, fault_in_goal, with_goal_check
from surefoot.world.acting.triangle_table import fault_in, needed
from surefoot.world.actions import Action
from surefoot.world.api import World
from surefoot.world.solving import Solved, solve
from surefoot.world.state import State

_AHEAD = "ahead"  # The key of a run's note.
_OVERTAKEN = "It was written ahead of its turn, and the world has turned out otherwise."


class _EarlySolve:
    """A solve that runs in the background, from the state in which its goal is expected to start."""

    def __init__(self, world: World, facts: list[str], state: State) -> None:
        self.facts = facts
        self._world = world
        self._state = state
        self._cancel = threading.Event()
        self._solving = asyncio.create_task(self._solve())

    async def _solve(self) -> Any:
        domain, effort = self._world._domain, replace(self._world._effort, cancel=self._cancel)
        try:
            return await invoke(partial(solve, domain, self._state, domain.goal(self.facts, self._state), effort))
        except Exception:  # If it recurs from the real state, it is the run's to report.
            return None

    async def fitting(self, state: State) -> Sequence[Action] | None:
        """Its plan, if that will do from the real state.

        One that works may no longer be cheapest, or follow the methods.
        """
        as_expected = state == self._state
        if not (as_expected or self._solving.done()) or not isinstance(found := await self._solving, Solved):
            return None
        goal = self._world._domain.goal(self.facts, self._state)
        if fault_in(found.actions, state, goal) or (not as_expected and (self._world._effort.optimal or goal.tasks)):
            return None
        return found.actions if as_expected else [found.actions[at] for at in needed(found.actions, state, goal)]

    def drop(self) -> None:
        self._cancel.set()
        self._solving.cancel()


class SharedActing(Acting):
    """The `Acting` of runs that share their beliefs. They observe by `look`, even where the world has no observer."""

    def __init__(self, world: World, look: Callable[[], Awaitable[State]]) -> None:
        super().__init__(world)
        self.expected: dict[Session, State] = {}  # For the run that is planning ahead.
        self._as_shared = World._of(world._domain, world._initial, world._goal, look)
        self._early_solve: _EarlySolve | None = None

    def monitor(self, session: Session) -> Monitor:
        is_new = session not in self._monitors
        monitor = super().monitor(session)
        if is_new:
            monitor.beliefs = Beliefs(session, self._as_shared)
        return monitor

    def goal_fault(self, facts: list[Any]) -> str | None:
        """Check facts as a goal, with any objects: the agent may have been told of new ones."""
        return fault_in_goal(self.world, facts, None)

    def left_by(self, session: Session) -> State:
        """The state in which the plans that it is running should end."""
        run, beliefs = session.state, self.monitor(session).beliefs
        state = beliefs.ahead()
        for scope, plans in run.plans.items():
            if plans and plans[-1].end is None and (grounded := beliefs.ground_plan(scope, len(plans))):
                for index in grounded.rest(run):
                    state = grounded.actions[index].apply(state)
        return state

    def solve_ahead(self, facts: list[str], state: State) -> None:
        self.close()
        if not self.world._domain.sensed:  # What the goal before it will sense cannot be foreseen.
            self._early_solve = _EarlySolve(self.world, facts, state)

    def close(self) -> None:
        if self._early_solve:
            self._early_solve.drop()
        self._early_solve = None

    async def briefing(self, session: Session) -> WorldBriefing:
        if (state := self.expected.get(session)) is None:
            return await super().briefing(session)
        return WorldBriefing(self.world, state, session.setup.catalog)

    async def mend(self, situation: Situation, program: Program | None) -> Mend | None:
        session, early = situation.session, self._early_solve
        if early and not situation.plans and early.facts == facts_wanted(session.state, situation.aim.scope):
            self._early_solve = None
            try:
                actions = await early.fitting(await self.monitor(session).beliefs.observe())
            finally:
                early.drop()
            if actions is not None:
                text = "\n".join([*(call_of(each, session.setup.catalog) for each in actions), "answer(True)\n"])
                return Mend(text, "solver", "solved", f"Solved ahead: {counted(len(actions), 'action')}.")
        return await super().mend(situation, program)


class Lookahead:
    """Tracks the runs that plan ahead. `setup` is the agent's own, with planners that hold a plan until its turn."""

    def __init__(self, setup: Setup, look: Callable[[], Awaitable[State]]) -> None:
        self.early: set[Session] = set()  # Those whose turn has not come.
        own = setup.part(Acting)
        self.acting = acting = SharedActing(own.world, look) if own else None
        vocabulary = setup.vocabulary
        if acting:
            vocabulary = replace(vocabulary, steps=with_goal_check(vocabulary.steps, acting.goal_fault))
        self.setup = replace(
            setup,
            parts=[acting if part is own else part for part in setup.parts],
            vocabulary=vocabulary,
            planner=lambda name: _HeldPlanner(setup.planner(name), self),
        )

    def plan_ahead(self, session: Session, state: State | None) -> None:
        self.early.add(session)
        if self.acting and state is not None:
            self.acting.expected[session] = state
        details = {"state": None if state is None else _digest(state)}
        session.record(e.WorldNoted(key=_AHEAD, about=_AHEAD, message="Planning ahead of its turn.", details=details))

    def let_go(self, session: Session) -> None:
        self.early.discard(session)
        if self.acting:
            self.acting.expected.pop(session, None)


class _HeldPlanner:
    """A planner whose first plan waits for its goal's turn, and is written again if it is out of date by then."""

    def __init__(self, planner: Planner[Session], lookahead: Lookahead) -> None:
        self._planner = planner
        self._lookahead = lookahead

    async def propose(self, situation: Situation) -> Proposal:
        session = situation.session
        if situation.plans or situation.aim.scope or _AHEAD not in session.state.notes:
            return await self._planner.propose(situation)
        try:  # With no drafts: a read that ran now would miss what the goal before it has yet to do.
            proposal = await self._planner.propose(replace(situation, draft=lambda _: None))
        except (NoPlan, ModelError):
            self._wait_for_turn(session)
            raise
        self._wait_for_turn(session)
        key = f"{situation.key}:{_AHEAD}"
        if key not in session.state.rejected and not await self._is_overtaken(session, proposal):
            return proposal
        situation.reject(key, proposal.checked.plan.text, [_OVERTAKEN])
        return await self._planner.propose(replace(situation, key=key))

    def _wait_for_turn(self, session: Session) -> None:
        if session in self._lookahead.early:
            session.drain()
            session.hold_if_draining()

    async def _is_overtaken(self, session: Session, proposal: Proposal) -> bool:
        """Whether a plan rests on expected facts that turned out otherwise. One with actions is simulated instead."""
        acting = self._lookahead.acting
        if acting is None or not session.state.replies:
            return False
        if any(acting.is_action(site.tool) or site.name == "achieve" for site in proposal.checked.sites.values()):
            return False
        state = await acting.monitor(session).beliefs.observe()
        return bool(_digest(state) != session.state.notes[_AHEAD].details["state"])


def _digest(state: State) -> str:
    return hashlib.sha256(ascii(state.to_json()).encode()).hexdigest()[:16]
