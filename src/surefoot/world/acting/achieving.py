"""The planner of an `achieve` step. After a failure it goes on, mends or solves afresh, whichever first will do."""

from collections.abc import Sequence
from functools import partial

from surefoot import events as e
from surefoot.engine.signals import Denied
from surefoot.engine.state import StepRecord
from surefoot.protocols import NoPlan
from surefoot.util.english import counted
from surefoot.world.acting.course import Course
from surefoot.world.acting.mender import TRIES, Mend, Mender, expected_table
from surefoot.world.acting.monitor import lateness
from surefoot.world.acting.table import Table, fault_in, needed
from surefoot.world.actions import Action, Goal
from surefoot.world.solving import Impossible, Solved
from surefoot.world.solving.repair import finish_tasks
from surefoot.world.state import State

_IDLE_PLANS = 3 * TRIES  # In a row, with no action done.
_LATE_PLANS = 3
_NO_NEARER = 50  # Plans since the one that had the least left to do.


async def next_plan(mender: Mender, goal: Goal) -> Mend:
    """Raises NoPlan, or Denied if a person has said no."""
    plans = mender.situation.plans
    if not plans:
        return await _afresh(mender, goal, "solved", "Solved")
    end = plans[-1].end
    assert end
    if end.ending == "denied" or end.cause == "denial":
        raise Denied(end.reason)
    if why := _stalled(mender):
        raise NoPlan(f"{why} The last failure: {end.reason}")
    await mender.back_off()
    course = mender.beliefs.course(mender.scope, end.number)
    is_kept = course and plans[-1].accepted.author == "solver" and not lateness(mender.run, mender.scope, end.number)
    if course and is_kept and (mend := _go_on(mender, course) or await _bridged(mender, course, goal)):
        return mend
    return await _afresh(mender, goal, "afresh", "Solved afresh")


def _go_on(mender: Mender, course: Course) -> Mend | None:
    rest = course.rest(mender.run)
    kept = Table(course.actions, course.start, course.goal).remainder(rest, mender.state, redo=True)
    if kept is None or not mender.spent.isdisjoint(actions := [course.actions[index] for index in kept]):
        return None
    if redone := len(set(kept) - set(rest)):
        return _plan(mender, actions, "redone", f"Redoing {counted(redone, 'action')} that the world has undone.")
    return _plan(mender, actions, "resumed", f"The plan still holds, with {counted(len(actions), 'action')} to go.")


async def _bridged(mender: Mender, course: Course, goal: Goal) -> Mend | None:
    rest = course.rest(mender.run)
    remaining = [course.actions[index] for index in rest]
    if not mender.spent.isdisjoint(remaining):
        return None
    bridge = await mender.bridge(expected_table(course, rest).kernel(0))
    if bridge is None or fault_in(actions := bridge + remaining, mender.state, goal):
        return None
    kept = range(len(actions)) if goal.tasks else needed(actions, mender.state, goal)
    new = sum(place < len(bridge) for place in kept)
    message = f"Mended with {counted(new, 'new action')}, keeping {len(kept) - new} of {len(remaining)}."
    return _plan(mender, [actions[place] for place in kept], "mended", message)


async def _afresh(mender: Mender, goal: Goal, about: str, verb: str) -> Mend:
    found = await mender.solve(goal)
    if isinstance(found, Solved):
        if goal.tasks:
            found = await _without_repeats(mender, goal, found)
        if fault_in(found.actions, mender.state, goal):
            raise NoPlan("The solver's plan works only if dependent actions overlap, which achieve() does not support.")
        message = f"{verb}: {counted(len(found.actions), 'action')}."
        return _plan(mender, found.actions, about, message, engine=found.engine)
    wanted = " and ".join(goal.texts)
    verdict = f"No actions can achieve {wanted}" if isinstance(found, Impossible) else f"No way to {wanted} was found"
    for action in sorted(mender.spent, key=str):
        failures = mender.failures[action]
        times = f" {len(failures)} times" if len(failures) > 1 else ""
        verdict += f" without {mender.lines([action])[0]}, which failed{times} ({failures[-1].error})"
    raise NoPlan(f"{verdict}. {found.reason}")


async def _without_repeats(mender: Mender, goal: Goal, found: Solved) -> Solved:
    """Tasks are broken down from their top, and only a method's precondition can tell that work is done."""
    steps = [step for step in mender.run.steps.values() if step.is_in(mender.scope) and step.finished]
    done = [(step, action) for step in steps if (action := mender.beliefs.action_of(step))]
    repeats = [action for step, action in done if action in found.actions and _stands(mender, step, action)]
    if not repeats:
        return found
    if first := mender.beliefs.course(mender.scope, 1):
        domain, actions = mender.world._domain.without(mender.spent), [action for _, action in done]
        rest = await mender.think(partial(finish_tasks, domain, first.start, actions, mender.state, goal))
        if isinstance(rest, Solved):
            return rest
    calls = ", ".join(mender.lines(list(dict.fromkeys(repeats))))
    raise NoPlan(f"The only way found to {' and '.join(goal.texts)} would repeat what is done: {calls}.")


def _stands(mender: Mender, step: StepRecord, action: Action) -> bool:
    """Whether it is a write that the world has not been seen to undo."""
    looks = (each for each in mender.run.world_log if isinstance(each, e.Observed) and each.seq > step.end_seq)
    moved = {key for look in looks for key in State.from_json([*look.facts, *look.gone]).values}
    return step.call.effect == "write" and moved.isdisjoint(action.writes(mender.state))


def _plan(mender: Mender, actions: Sequence[Action], about: str, message: str, **details: str) -> Mend:
    return Mend("\n".join([*mender.lines(actions), "answer(True)\n"]), "solver", about, message, details)


def _stalled(mender: Mender) -> str | None:
    run, scope, plans = mender.run, mender.scope, mender.situation.plans
    worked = max(
        (step.call.plan for step in run.steps.values() if step.status == "done" and step.is_in(scope)), default=0
    )
    idle = plans[worked:]
    if sum(bool(lateness(run, scope, plan.accepted.number)) for plan in idle) >= _LATE_PLANS:
        return f"{_LATE_PLANS} plans in a row could not keep to the schedule."
    if len(idle) >= _IDLE_PLANS:
        return f"No progress: {_IDLE_PLANS} plans in a row got no action done."
    lengths = [plan.accepted.text.count("\n") for plan in plans]
    if len(plans) - lengths.index(min(lengths)) > _NO_NEARER:
        return f"No progress: the goal is no nearer after {_NO_NEARER} plans."
    return None
