"""Execution monitoring: an action starts only if its preconditions were just seen, and its effects are checked."""

import asyncio
import re
from ast import Expr
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from surefoot import events as e
from surefoot.engine.jobs import UNMET, Job
from surefoot.engine.session import Session
from surefoot.engine.state import NO_EFFECT, PlanRecord, RunState, StepRecord
from surefoot.errors import Retry, SurefootError
from surefoot.plan.lowering import statements
from surefoot.plan.program import Program
from surefoot.values.codec import same
from surefoot.world.acting.beliefs import Beliefs, GroundPlan, action_of
from surefoot.world.acting.briefing import unmet_text
from surefoot.world.acting.simulation import goal_in
from surefoot.world.acting.triangle_table import altered_by, amounts_of, fault_in
from surefoot.world.actions import Action, BadAction, Goal, is_unsensed
from surefoot.world.api import World
from surefoot.world.solving.exploring import is_within_reach
from surefoot.world.state import Changes, State, format_fact

if TYPE_CHECKING:
    from surefoot.world.acting.pacer import Pacer


class _Watch:
    """The monitor's state for one running plan.

    A solver's is `whole`: it stops as soon as any of the rest would fail.
    """

    def __init__(self, grounded: GroundPlan, whole: bool, skippable: set[int]) -> None:
        self.grounded = grounded
        self.whole = whole
        self.skippable = skippable  # Nothing uses their results.
        self.pacer: Pacer | None = None
        self.halted: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.assessed = grounded.seq
        self.unneeded: set[int] = set()
        self.sought: Goal | None = None  # For a plan that explores: the goal, if that was out of reach.

    def halt(self, why: str) -> None:
        if not self.halted.done():
            self.halted.set_result(why)


class Monitor:
    """Observes the world before and after each of one run's actions."""

    def __init__(self, session: Session, world: World) -> None:
        self.beliefs = Beliefs(session, world)
        self._session = session
        self._world = world
        self._places: dict[str, tuple[_Watch, int]] = {}  # By step.
        self._expected: dict[str, Changes] = {}  # By step: the facts that it is to alter, as they were before.

    @contextmanager
    def watching(self, plan: PlanRecord, program: Program) -> Iterator[None]:
        session, accepted = self._session, plan.accepted
        grounded = None if session.state.start.dry_run else self.beliefs.ground_plan(accepted.scope, accepted.number)
        if grounded is None:
            yield
            return
        bare = (line.value for line in statements(program.body) if isinstance(line, Expr))
        labels = {grounded.scope + program.sites[node].label for node in bare if node in program.sites}
        skippable = {index for index, step in enumerate(grounded.steps) if re.sub(r"[/~][^>]*$", "", step) in labels}
        watch = _Watch(grounded, accepted.author == "solver", skippable)
        if watch.whole and grounded.goal is None:
            goal = goal_in(self._world, session.state, grounded.scope, grounded.start)
            watch.sought = goal if goal and not is_within_reach(self._world._domain, grounded.start, goal) else None
        if why := lateness(session.state, grounded.scope, accepted.number):
            watch.halt(why)
        elif (rules := self._world._schedule) is not None:
            from surefoot.world.acting.pacer import Pacer

            try:
                watch.pacer = Pacer(session, rules, grounded, partial(self._too_late, watch))
            except SurefootError as error:
                self._too_late(watch, str(error))
        self._places |= {step: (watch, index) for index, step in enumerate(grounded.steps)}
        try:
            yield
        finally:
            for step in grounded.steps:
                del self._places[step]
            if watch.pacer:
                watch.pacer.close()

    def _too_late(self, watch: _Watch, why: str) -> None:
        """Halt a plan that cannot keep to its schedule, so that the next is solved afresh."""
        if not watch.halted.done():
            self._session.record(e.WorldNoted(key=f"late:{watch.grounded.key}", about="late", message=why))
            watch.halt(why)

    def after(self, step_id: str) -> list[str]:
        """The steps that this one must follow."""
        if step_id not in self._places:
            return []
        watch, index = self._places[step_id]
        return [watch.grounded.steps[earlier] for earlier in sorted(watch.grounded.after[index])]

    async def perform(self, job: Job, call: Callable[[], Awaitable[None]]) -> None:
        """Take an action between two observations. `call` makes the attempts, and asks `job.admit` before each."""
        watch, index = self._places.get(job.id, (None, 0))
        pacer = watch and watch.pacer
        if watch and pacer and not watch.halted.done():
            held: asyncio.Future[Any] = asyncio.ensure_future(pacer.hold(index, job.gate.waiting if job.gate else ()))
            try:
                await asyncio.wait([held, watch.halted], return_when=asyncio.FIRST_COMPLETED)
                if held.done():
                    held.result()
            finally:
                held.cancel()
        job.admit = partial(self.admit, job, job.admit)
        # A read is tried again, once the budget has been raised.
        with self.beliefs.vision.counting(SurefootError if job.changes else Retry):
            await call()
        step, before = self._session.state.steps[job.id], self._expected.pop(job.id, None)
        if step.attempts:
            self._compare(step, before or {}, await self.beliefs.observe(checks_effects=True))
            if step.status == "done" and step.result is not None and (action := action_of(step, self._world)):
                self._check_readings(step, action)
        ok = step.status in ("done", "skipped")
        if watch and pacer:
            pacer.ended(index, ok)
            if watch.whole and not ok:  # Steps that wait for their time would otherwise hold up the next plan.
                watch.halt(f"step {job.id} has failed")

    def _compare(self, step: StepRecord, before: Changes, state: State) -> None:
        """Record where the world contradicts what the tool has said, which undo needs to know."""
        unaltered = [format_fact(key, value) for key, value in before.items() if state.get(key) == value]
        if before and step.status == "done" and len(unaltered) == len(before):
            error = f"It returned, but had no effect: {', '.join(unaltered[:3])}."
            self._session.record(e.StepRefuted(step=step.id, error=self._session.setup.secrets.scrub(error)))
        elif before and step.status == "failed" and not (step.finished or unaltered):
            error = f"{(step.error or '').rstrip('.')}. Its effects are to be seen all the same."
            self._session.record(e.StepFailed(step=step.id, error=error, types=step.types, in_doubt=True))
        elif before and step.uncertain and self._world._observer and len(unaltered) == len(before):
            self._session.record(e.StepFailed(step=step.id, error=step.error or "", types=step.types))

    def _check_readings(self, step: StepRecord, action: Action) -> None:
        try:
            if action.schema.senses:
                self._world._domain.after(action, step.result, self.beliefs.state)
        except SurefootError as error:
            why = self._session.setup.secrets.scrub(f"What it returned cannot be read as facts. {error}")
            self._session.record(e.StepFailed(step=step.id, error=why, types=["TypeError"]))

    def earlier_key(self, job: Job) -> str | None:
        """The key of a failed idempotent call of this action. It may yet take effect, so its key is used again."""
        if job.tool is None or job.tool.effect != "idempotent":
            return None
        for step in reversed(self._session.state.steps.values()):
            if step.attempts and step.call.tool == job.name and same(step.call.arguments, job.arguments):
                is_open = step.status == "failed" and not step.finished and NO_EFFECT not in step.types
                return step.call.key if is_open else None
        return None

    async def admit(self, job: Job, also: Callable[[], Awaitable[bool]] | None) -> bool:
        """Whether the action may start now. If not, its step has been skipped or has failed. `also` has a say too."""
        session, beliefs = self._session, self.beliefs
        watch, index = self._places.get(job.id, (None, 0))
        step = session.state.steps.get(job.id)
        is_dropped = watch and watch.grounded.goal is None and index in watch.unneeded
        state = beliefs.state if is_dropped else await beliefs.observe()
        beliefs.vision.afford()
        try:
            action = self._world._domain.action_for(job.name, job.arguments)
        except BadAction as error:
            return self._refuse(job, str(error), "ValueError")
        assert action
        # A call that may have taken effect in part is made again under its key, as for any idempotent tool.
        if not (step and (step.unsettled or step.uncertain or step.held)):
            if watch and self._is_unneeded(watch, index):
                why = "The world has made it unnecessary."
                session.record(job.event(), e.StepDropped(step=job.id, status="skipped", reason=why))
                return False
            if watch and watch.halted.done():
                return self._refuse(job, f"Not started: {watch.halted.result().rstrip('.')}.", UNMET)
            if unmet := action.unmet(state):
                return self._refuse(job, f"Not started: it needs {unmet}.", UNMET)
            altered = altered_by(action.writes(state), state, amounts_of([action]))
            self._expected[job.id] = {key: state.get(key) for key in altered}
        if also and not await also():
            return False
        beliefs.starting(job.id, action)
        if watch and watch.pacer and not (step and step.attempts):
            watch.pacer.started(index)
        return True

    def _is_unneeded(self, watch: _Watch, index: int) -> bool:
        """Whether the world has made an action unnecessary. A plan is looked over only after a surprise."""
        beliefs, grounded = self.beliefs, watch.grounded
        if not watch.whole:
            return index in watch.skippable and grounded.table.is_done(index, beliefs.state)
        surprises, watch.assessed = beliefs.surprises_since(watch.assessed), self._session.state.seq
        if surprises and grounded.goal is None and self._has_learned(watch):
            watch.unneeded = set(range(len(grounded.steps)))
        elif surprises and (watch.unneeded or grounded.table.bears_on(surprises)):
            state, rest = beliefs.ahead(), grounded.rest(self._session.state)
            kept = grounded.table.remainder(rest, state)
            watch.unneeded = set() if kept is None else set(rest) - set(kept)
            if kept is None and (fault := fault_in([grounded.actions[each] for each in rest], state, grounded.goal)):
                watch.halt(f"the world has changed, and {unmet_text(*fault, self._session.setup.catalog)}")
        return index in watch.unneeded

    def _has_learned(self, watch: _Watch) -> bool:
        """Whether a plan that explores has served its purpose: it has nothing left to show, or the goal is in reach."""
        state, reveals = self.beliefs.state, watch.grounded.reveals
        # One that was known at the start is to be sensed anew, after the plan has made it unknown.
        if all(is_unsensed(key, watch.grounded.start) and not is_unsensed(key, state) for key in reveals):
            return True
        return watch.sought is not None and is_within_reach(self._world._domain, state, watch.sought)

    def _refuse(self, job: Job, why: str, kind: str) -> bool:
        error = self._session.setup.secrets.scrub(why)
        self._session.record(job.event(), e.StepFailed(step=job.id, error=error, types=[kind]))
        return False


def lateness(run: RunState, scope: str, number: int) -> str | None:
    """Why that plan could not keep to its schedule, if it could not."""
    note = run.notes.get(f"late:{scope}{number}")
    return note.message if note else None
