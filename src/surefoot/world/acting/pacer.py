"""Keeps a world's schedule while a plan of its actions runs, by holding each action until its time has come."""

import asyncio
from collections.abc import Callable, Sized

from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.util import clock
from surefoot.world.acting.beliefs import GroundPlan
from surefoot.world.timing.activities import Limit, span
from surefoot.world.timing.executor import DispatchTimer
from surefoot.world.timing.network import Network, applies
from surefoot.world.timing.schedule import Schedule

_LOOK_SECONDS = 0.1  # Nothing tells a step that is held when the one that it waits for has asked a person.


class Pacer:
    """Releases one plan's actions, by their places in it. Raises SurefootError if the rules do not fit the plan.

    Times count from the start of `achieve`, or of the run. `fail` is told if the schedule cannot be kept.
    """

    def __init__(self, session: Session, rules: Schedule, grounded: GroundPlan, fail: Callable[[str], None]) -> None:
        state = self._state = session.state
        origin = state.steps[grounded.scope[:-1]].call.time if grounded.scope else state.start.time
        past = _past(session, rules, grounded)
        self._session = session
        self._past = len(past)
        self._ids = [*(step.id for step in past), *grounded.steps]
        self._fail = fail
        self._released = [asyncio.Event() for _ in self._ids]
        self._active: set[int] = set()  # Released, and not yet over.
        self._timer = DispatchTimer(Network(_schedule(rules, past, grounded), origin, len(past)), origin, self._changed)
        session.alarms.append(self._timer.next_time)
        records = [state.steps.get(step_id) for step_id in self._ids]
        self._timer.released += (place for place, record in enumerate(records) if record and record.attempts)
        self._timer.catch_up(records)

    async def hold(self, index: int, at_gate: Sized) -> None:
        """Wait until this action may start. It is cancelled if the plan is given up.

        The calls `at_gate` wait for a yes, which is not asked for until this one has stopped too.
        """
        released = asyncio.ensure_future(self._released[self._past + index].wait())
        try:
            while not released.done():
                pause = asyncio.ensure_future(clock.pause(_LOOK_SECONDS))
                try:
                    await asyncio.wait([released, pause], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    pause.cancel()
                self._session.hold_if_draining()
                if not released.done() and (self._state.pending or at_gate) and self._all_wait():
                    raise Suspended
        finally:
            released.cancel()

    def started(self, index: int) -> None:
        asyncio.get_running_loop().call_soon(self.ended, index, True)  # By then its start is in the journal.

    def ended(self, index: int, ok: bool) -> None:
        if ok and (record := self._state.steps.get(self._ids[place := self._past + index])):
            self._timer.note(place, record)

    def close(self) -> None:
        self._timer.close()

    def _changed(self) -> None:
        timer = self._timer
        if timer.failure:
            timer.close()
            self._fail(str(timer.failure))
            return
        for place in timer.take_released():
            self._active.add(place)
            self._released[place].set()

    def _all_wait(self) -> bool:
        steps = self._state.steps
        statuses = {place: step.status for place in self._active if (step := steps.get(self._ids[place]))}
        self._active -= {place for place, status in statuses.items() if status in ("done", "reused", "skipped")}
        all_wait = all(statuses.get(place) in ("waiting", "in_doubt") for place in self._active)
        return bool(self._active) and all_wait and not self._timer.waits_for_time


def _past(session: Session, rules: Schedule, grounded: GroundPlan) -> list[StepRecord]:
    """The steps of earlier plans that a rule may time this plan's steps against, or that had a deadline."""
    clauses = [(rule, clause) for rule in rules._rules for clause in rule._clauses]
    tools = {rule._tool if isinstance(clause, Limit) else clause.other for rule, clause in clauses}
    done = (step for step in session.state.steps.values() if step.status == "done" and step.end_seq < grounded.seq)
    return [step for step in done if step.call.tool in tools and step.is_in(grounded.scope)] if tools else []


def _schedule(rules: Schedule, past: list[StepRecord], grounded: GroundPlan) -> Schedule:
    schedule, state = Schedule(), grounded.start
    schedule._deadline, schedule._rules = rules._deadline, rules._rules
    for record in past:
        step = schedule.add(record.call.tool, **record.call.arguments)
        if grounded.scope:  # No new plan undoes a missed deadline, so `achieve` must not end as if it had been kept.
            clauses = (clause for rule in rules._rules if applies(rule, step) for clause in rule._clauses)
            step._clauses = [clause for clause in clauses if isinstance(clause, Limit) and clause.kind == "by"]
    for action, after in zip(grounded.actions, grounded.after, strict=True):
        step = schedule.add(action.tool.name if action.tool else action.name, **action.arguments)
        step._needs = [schedule._steps[len(past) + index] for index in sorted(after)]
        if duration := action.duration(state):
            step._usual = span(duration), span(duration)
        state = action.apply(state)
    return schedule
