"""Plans that come from the solver and not from a model: for `achieve`, to patch a failure, and to repair a plan."""

import ast
import asyncio
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import UNMET
from surefoot.engine.session import Situation
from surefoot.engine.signals import Denied
from surefoot.engine.state import StepRecord, label_of
from surefoot.engine.threads import invoke
from surefoot.plan.check import Checked
from surefoot.plan.lowering import always_leaves, blocks, ending_of
from surefoot.plan.parse import Comprehension, operands, walk
from surefoot.plan.program import Place, Program, calls_in, outermost
from surefoot.protocols import NoPlan
from surefoot.util import backoff
from surefoot.util.english import counted
from surefoot.values.codec import frozen
from surefoot.world.acting.beliefs import LOOKS, Beliefs, GroundPlan, action_of
from surefoot.world.acting.briefing import call_of
from surefoot.world.acting.monitor import lateness
from surefoot.world.acting.triangle_table import TriangleTable, fault_in, needed
from surefoot.world.actions import Action, Goal, is_unsensed
from surefoot.world.api import World
from surefoot.world.solving import Effort, Impossible, Solved, Stopped, solve
from surefoot.world.solving.exploring import explore
from surefoot.world.solving.repair import finish_tasks, repair
from surefoot.world.state import SENSED, Changes, State, changes_from_json, format_fact

_TRIES = 6  # Of one action in a row, where the world is seen not to have changed.
_BRIDGE_SECONDS = 5
_IDLE_ROUNDS = 3  # Of so many tries, in a row, with nothing changed.
_LATE_PLANS = 3
_NO_NEARER = 50  # Plans since the one that had the least left to do, with nothing learned.
_MOST_MENDS = 200


@dataclass(frozen=True)
class Mend:
    """The text of a plan that came from the world model, and the note that says how."""

    text: str
    author: str
    about: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)


class Mender:
    """What the writing of one new plan needs: the solver, the observed state, and the actions that keep failing.

    `state` has just been observed, with no action under way.
    """

    def __init__(self, world: World, beliefs: Beliefs, situation: Situation, state: State) -> None:
        self.world = world
        self.beliefs = beliefs
        self.situation = situation
        self.state = state
        self.run = situation.session.state
        self.scope = situation.aim.scope
        self.failures = self._failures()
        self.spent = frozenset(action for action, steps in self.failures.items() if self._is_spent(action, steps))

    def _failures(self) -> dict[Action, list[StepRecord]]:
        """For each action whose tool has failed, its failures since it last worked."""
        calls: dict[Any, list[StepRecord]] = {}
        for step in self.run.steps.values():
            if step.is_in(self.scope) and step.status in ("done", "failed") and UNMET not in step.types:
                failed = calls.setdefault((step.call.tool, frozen(step.call.arguments)), [])
                failed[:] = [*failed, step] if step.status == "failed" else []
        return {action: steps for steps in calls.values() if steps and (action := action_of(steps[-1], self.world))}

    def _is_spent(self, action: Action, failures: Sequence[StepRecord]) -> bool:
        """Whether an action may not be tried again. A write may be only if a look has shown that it did not happen."""
        last = failures[-1]
        tries = action.schema.tries
        is_blind = last.call.effect == "write" and self.world._observer is None and (last.uncertain or not tries)
        return len(failures) >= (tries or _TRIES) or is_blind or last.finished or not last.attempts

    async def back_off(self) -> None:
        """Wait, if the action that has just failed had failed before, and was not expected to."""
        action = max(self.failures, key=lambda action: self.failures[action][-1].end_seq, default=None)
        if action is None or action in self.spent or action.chance(self.state) < 1:
            return
        if len(steps := self.failures[action]) > 1 and steps[-1].end_seq > self.situation.plans[-1].accepted.seq:
            await asyncio.sleep(backoff.delay(len(steps) - 1, 0.05, 5, jitter=0))

    def lines(self, actions: Sequence[Action]) -> list[str]:
        return [call_of(action, self.situation.session.setup.catalog) for action in actions]

    async def solve(self, goal: Goal, start: State | None = None, **effort: Any) -> Solved | Impossible | Stopped:
        search = partial(solve, self.world._domain, start or self.state, goal, avoid=self.spent)
        return await self.run_solver(search, **effort)

    async def solve_or_explore(self, goal: Goal) -> Solved | Impossible | Stopped:
        if not (domain := self.world._domain).sensed:
            return await self.solve(goal)
        looks = self.beliefs.looks.items()
        blind = {key for key, steps in looks if sum(step.status == "done" for step in steps) >= LOOKS}
        search = partial(explore, domain, self.state, goal, avoid=self.spent, blind=blind, origin=self.beliefs.origin)
        return await self.run_solver(search)

    async def run_solver(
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
        """Solve from the real state to the expected one, as far as the rest of the plan depends on it (P-CLAIM)."""
        domain = self.world._domain
        if any(key[0] not in domain.changing and self.state.get(key) != value for key, value in kernel.items()):
            return None
        seconds = min(_BRIDGE_SECONDS, self.world._effort.seconds)
        found = await self.solve(domain.goal_of(kernel), seconds=seconds, optimal=False)
        return list(found.actions) if isinstance(found, Solved) else None


def _expected_table(grounded: GroundPlan, rest: Sequence[int]) -> TriangleTable:
    """The triangle table of the actions that remain, from the state that those taken were to lead to."""
    state, remaining = grounded.start, set(rest)
    for index, action in enumerate(grounded.actions):
        if index not in remaining:
            state = action.apply(state)
    return TriangleTable([grounded.actions[index] for index in rest], state, grounded.goal)


# The planner of an `achieve` step. After a failure it goes on, mends or solves afresh, whichever first will do.


async def plan_achieve(mender: Mender, goal: Goal) -> Mend:
    """Write an `achieve` step's next plan. Raises NoPlan, or Denied if a person has said no."""
    plans = mender.situation.plans
    if not plans:
        return await _afresh(mender, goal, "solved", "Solved")
    end = plans[-1].end
    assert end
    if end.ending == "denied" or end.cause == "denial":
        raise Denied(end.reason)
    if why := _stalled(mender):
        lacks = f" The goal needs {unmet}." if (unmet := goal.unmet(mender.state)) else ""
        reason = end.reason.removeprefix(f"line {end.place['line']}: " if end.place else "")  # Nobody wrote that plan.
        raise NoPlan(f"{why}{lacks} The last {'plan' if end.ending == 'replan' else 'failure'}: {reason}")
    if end.ending == "replan":
        return await _afresh(mender, goal, "solved", "Solved")
    await mender.back_off()
    grounded = mender.beliefs.ground_plan(mender.scope, end.number)
    is_kept = grounded and plans[-1].accepted.author == "solver" and not lateness(mender.run, mender.scope, end.number)
    if grounded and is_kept and grounded.goal is None:
        return _explore_on(mender, grounded) or await _afresh(mender, goal, "afresh", "Solved afresh")
    if grounded and is_kept and (mend := _go_on(mender, grounded) or await _bridged(mender, grounded, goal)):
        return mend
    return await _afresh(mender, goal, "afresh", "Solved afresh")


def _go_on(mender: Mender, grounded: GroundPlan) -> Mend | None:
    rest = grounded.rest(mender.run)
    kept = grounded.table.remainder(rest, mender.state, redo=True)
    if kept is None or not mender.spent.isdisjoint(actions := [grounded.actions[index] for index in kept]):
        return None
    if redone := len(set(kept) - set(rest)):
        return _plan(mender, actions, "redone", f"Redoing {counted(redone, 'action')} that the world has undone.")
    return _plan(mender, actions, "resumed", f"The plan still holds, with {counted(len(actions), 'action')} to go.")


def _explore_on(mender: Mender, grounded: GroundPlan) -> Mend | None:
    """The rest of a plan that explores, if it still applies and would still show something."""
    actions, state = [grounded.actions[index] for index in grounded.rest(mender.run)], mender.state
    if not (actions and mender.spent.isdisjoint(actions)) or fault_in(actions, state, None):
        return None
    for action in actions:
        state = action.apply(state)
    is_useful = any(is_unsensed(key, state) and key in grounded.reveals for key in actions[-1].sensed(state))
    return _exploring(mender, actions) if is_useful else None


def _exploring(mender: Mender, actions: Sequence[Action]) -> Mend:
    state = mender.state
    for action in actions:
        state = action.apply(state)
    shown = ", ".join(format_fact(key).removeprefix(SENSED) for key in actions[-1].reveals(state)[:3])
    text = _text([*mender.lines(actions), f"replan({f'Looked for {shown}.'!r})"])
    return Mend(text, "solver", "exploring", f"Exploring: {counted(len(actions), 'action')} to sense {shown}.")


async def _bridged(mender: Mender, grounded: GroundPlan, goal: Goal) -> Mend | None:
    rest = grounded.rest(mender.run)
    remaining = [grounded.actions[index] for index in rest]
    if mender.world._domain.sensed or not mender.spent.isdisjoint(remaining):  # The way back may be unknown.
        return None
    bridge = await mender.bridge(_expected_table(grounded, rest).kernel(0))
    if bridge is None or fault_in(actions := bridge + remaining, mender.state, goal):
        return None
    kept = range(len(actions)) if goal.tasks else needed(actions, mender.state, goal)
    new = sum(place < len(bridge) for place in kept)
    message = f"Mended with {counted(new, 'new action')}, keeping {len(kept) - new} of {len(remaining)}."
    return _plan(mender, [actions[place] for place in kept], "mended", message)


async def _afresh(mender: Mender, goal: Goal, about: str, verb: str) -> Mend:
    found = await mender.solve_or_explore(goal)
    if isinstance(found, Solved):
        if found.explores:
            return _exploring(mender, found.actions)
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
    remark = mender.world._remark(goal) if mender.world._remark else ""
    raise NoPlan(f"{verdict}. {found.reason}{remark}{_unread_result(mender)}")


def _unread_result(mender: Mender) -> str:
    """Beside an observer, a sensing tool's bare result may only say that it has worked, so it is no reading."""
    for key, steps in mender.beliefs.looks.items() if mender.world._domain.is_observed else ():
        if not isinstance(result := steps[-1].result, Mapping | None):
            return (
                f" {steps[-1].call.tool} returned {result!r:.40}, which is no reading in a world with an observer."
                f" Return a dict, {{{format_fact(key).removeprefix(SENSED)!r}: ...}}, or have the observer report it."
            )
    return ""


async def _without_repeats(mender: Mender, goal: Goal, found: Solved) -> Solved:
    """Replace a plan that would repeat finished writes.

    Tasks are broken down from their top, and only a method's precondition can tell that work is done.
    """
    tries = [number for number in range(1, len(mender.situation.plans) + 1) if not _explored(mender, number)]
    own = (step for step in mender.run.steps.values() if step.is_in(mender.scope) and step.call.plan in tries)
    steps = [step for step in own if step.finished]
    done = [(step, action) for step in steps if (action := action_of(step, mender.world))]
    repeats = [action for step, action in done if action in found.actions and _stands(mender, step, action)]
    if not repeats:
        return found
    if first := mender.beliefs.ground_plan(mender.scope, tries[0]):
        domain, actions = mender.world._domain.without(mender.spent), [action for _, action in done]
        rest = await mender.run_solver(partial(finish_tasks, domain, first.start, actions, mender.state, goal))
        if isinstance(rest, Solved):
            return rest
    calls = ", ".join(mender.lines(list(dict.fromkeys(repeats))))
    raise NoPlan(f"The only way found to {' and '.join(goal.texts)} would repeat what is done: {calls}.")


def _explored(mender: Mender, number: int) -> bool:
    """Whether one of an `achieve` step's plans was only to sense something."""
    simulated = mender.beliefs.simulation(mender.scope, number)
    return simulated is not None and simulated.goal is None


def _stands(mender: Mender, step: StepRecord, action: Action) -> bool:
    """Whether it is a write that the world has not been seen to undo."""
    looks = (each for each in mender.run.world_log if isinstance(each, e.Observed) and each.seq > step.end_seq)
    moved = {key for look in looks for key in changes_from_json(look.facts, look.gone)}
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
    most = _IDLE_ROUNDS * max(_TRIES, *(each.tries or 0 for each in mender.world._domain.schemas.values()), 0)
    if len(idle) >= most:
        return f"No progress: {most} plans in a row got no action done."
    if (since := mender.beliefs.plans_since_learning) >= most and len(plans) >= most:
        starts = (mender.beliefs.start_of(scope, plan.accepted.number) for plan in plans[-most:])
        if all(each == mender.state for each in starts):
            return f"No progress: {most} plans in a row changed nothing."
    lengths = [
        math.inf if _explored(mender, each.accepted.number) else each.accepted.text.count("\n") for each in plans
    ]
    if min(since, len(plans) - lengths.index(min(lengths))) > max(_NO_NEARER, most):
        return f"No progress: the goal is no nearer after {max(_NO_NEARER, most)} plans."
    return None


# Patching a plan that a model or a person wrote, with actions before the statement that failed


def failed_action(
    run_steps: list[StepRecord], program: Program, end: e.PlanEnded
) -> tuple[ast.stmt, StepRecord] | None:
    """The statement that failed and its step, if running it again would repeat no other change or model call."""
    if end.cause != "step" or end.place is None:
        return None
    statement = program.statement(failed_at := Place(**end.place))
    if end.cleaned_up or (ending_of(statement) and calls_in(failed_at.iteration)):  # Its names are gone.
        return None
    nodes = walk(statement)
    sites = [program.sites[node] for node in nodes if node in program.sites]
    others = [site for site in sites if site.tool is None or site.access.changes] or sites
    if blocks(statement) or len(others) != 1 or any(isinstance(node, Comprehension | ast.Lambda) for node in nodes):
        return None
    if not _is_repeatable(nodes, program):
        return None
    ahead, place = set(end.ahead), (others[0].plan, others[0].line)
    own = (step for step in run_steps if step.is_in(end.scope) and (step.call.plan, step.call.line) == place)
    own = (step for step in own if calls_in(step.id) == calls_in(failed_at.iteration))
    last = max((step for step in own if step.id not in ahead), key=lambda step: step.call.seq, default=None)
    return (statement, last) if last and last.status == "failed" and last.call.tool == others[0].name else None


def _is_repeatable(nodes: list[ast.AST], program: Program) -> bool:
    """Whether the functions that a statement calls, and its steps' arguments, do nothing but give values."""
    footprints = program.footprints
    names = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    given = [each for node in nodes if isinstance(node, ast.Call) and node in program.sites for each in operands(node)]
    return all(footprints.of(node).only_reads for node in (*names, *given)) and not any(
        footprints.aliases.of(name).iterator for name in names
    )


async def patch(mender: Mender, statement: ast.stmt, step: StepRecord) -> Mend | None:
    action = action_of(step, mender.world)
    if action is None or _is_futile(mender, step):
        return None
    await mender.back_off()
    grounded = mender.beliefs.ground_plan(mender.scope, len(mender.situation.plans))
    index = grounded.steps.index(step.id) if grounded and step.id in grounded.steps else None
    may_drop = isinstance(statement, ast.Expr) and not ending_of(statement) and _is_bare(statement)
    if may_drop and grounded and index is not None and grounded.table.is_done(index, mender.state):
        return Mend("carry_on()\n", "mender", "resumed", "The action's effects hold all the same, so the plan goes on.")
    if action not in mender.spent and (bridge := await _bridge_to(mender, action, grounded, index)) is not None:
        lines = [*mender.lines(bridge), ast.unparse(statement), *([] if always_leaves([statement]) else ["carry_on()"])]
        if not bridge:
            return Mend(_text(lines), "mender", "resumed", "The action had no effect and still applies. Trying again.")
        return Mend(_text(lines), "mender", "mended", f"Mended with {counted(len(bridge), 'new action')}.")
    if may_drop and grounded and index is not None and (detour := await _detour(mender, grounded, index)):
        message = f"Mended with {counted(len(detour), 'new action')} in place of the one that failed."
        return Mend(_text([*mender.lines(detour), "carry_on()"]), "mender", "mended", message)
    return None


def _is_bare(statement: ast.Expr) -> bool:
    """Whether nothing takes the call's result, as `done.append(call())` would."""
    return sum(isinstance(node, ast.Call) for node in walk(statement)) == 1


def _is_futile(mender: Mender, failed: StepRecord) -> bool:
    """Whether the world has kept this call from starting time after time."""
    call = failed.call.tool, frozen(failed.call.arguments)
    steps = (step for step in mender.run.steps.values() if step.is_in(mender.scope))
    last = [step for step in steps if (step.call.tool, frozen(step.call.arguments)) == call][-2 * _TRIES :]
    is_blocked = len(last) == 2 * _TRIES and all(step.status == "failed" for step in last)
    return is_blocked or len(mender.situation.plans) >= _MOST_MENDS


async def _bridge_to(
    mender: Mender, action: Action, grounded: GroundPlan | None, index: int | None
) -> list[Action] | None:
    """Actions that lead to all that the rest of the plan relies on, or failing that to what this action needs."""
    if not action.unmet(mender.state):
        return []
    if grounded and index is not None:
        bridge = await mender.bridge(_expected_table(grounded, grounded.rest(mender.run)).kernel(0))
        if bridge is not None and not fault_in([*bridge, action], mender.state, None):
            return bridge
    found = await mender.solve(mender.world._domain.goal_for(action))
    return list(found.actions) if isinstance(found, Solved) else None


async def _detour(mender: Mender, grounded: GroundPlan, index: int) -> list[Action] | None:
    """Another way to what the action would have brought about, which spoils nothing that later ones rely on."""
    if not (altered := grounded.table.altered[index]):
        return None
    kernel = _expected_table(grounded, [each for each in grounded.rest(mender.run) if each != index]).kernel(0)
    changing = mender.world._domain.changing
    return await mender.bridge({key: value for key, value in kernel.items() if key[0] in changing} | altered)


async def finish(mender: Mender, program: Program, goal: Goal) -> Mend | None:
    """Add the missing actions to a plan that came to its answer with the goal unmet."""
    last = program.body[-1]
    has_one_ending = sum(bool(ending_of(node)) for line in program.body for node in walk(line)) == 1  # type: ignore[arg-type]
    if not (has_one_ending and ending_of(last)) or program.footprints.of(last).steps:
        return None
    recent = [plan.end.cause for plan in mender.situation.plans[-_TRIES:] if plan.end]
    if recent == ["goal"] * _TRIES or not isinstance(found := await mender.solve(goal), Solved):
        return None
    message = f"Mended with {counted(len(found.actions), 'new action')}, to reach the goal."
    return Mend(_text([*mender.lines(found.actions), ast.unparse(last)]), "mender", "mended", message)


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"


# Repairing a model's unsound plan in its own text. Lines are added and bare calls removed; all else stays.


async def repaired(mender: Mender, grounded: GroundPlan) -> Mend | None:
    accepted = mender.situation.plans[-1].accepted
    if (actions := await _sound_actions(mender, grounded)) is None:
        return None
    checked = mender.situation.check(accepted.text)
    places = [outermost(step, *map(int, label_of(step).split(".")[:2])) for step in grounded.steps]
    lines = [line if plan == accepted.number else 0 for plan, line in places]
    body = checked.plan.body
    run = [each for each in body if not isinstance(each, ast.FunctionDef)]
    homes = [next((each for each in run if each.lineno <= line <= (each.end_lineno or 0)), None) for line in lines]
    added: defaultdict[ast.stmt, list[Action]] = defaultdict(list)  # Before each of these.
    removed: list[ast.stmt] = []
    for edit, first, last, start, end in SequenceMatcher(None, grounded.actions, actions, False).get_opcodes():
        if edit == "equal":
            continue
        for home in homes[first:last]:
            if not (isinstance(home, ast.Expr) and home.value in checked.sites and homes.count(home) == 1):
                return None
            removed.append(home)
        if (home := _gap(body, homes, first)) is None:
            return None
        added[home] += actions[start:end]
    if (text := _edited(mender, checked, added, removed)) is None:
        return None
    kept, new = len(grounded.actions) - len(removed), sum(map(len, added.values()))
    message = f"Repaired: kept {kept} of {counted(len(grounded.actions), 'action')}, and added {new}."
    return Mend(text, "repair", "repaired", message)


async def _sound_actions(mender: Mender, grounded: GroundPlan) -> list[Action] | None:
    """Repair a sequence of actions. With no goal to judge by, none is dropped: each gets what it needs."""
    domain, state = mender.world._domain, mender.state
    if grounded.goal:
        found = await mender.run_solver(partial(repair, domain, state, grounded.goal, grounded.actions))
        return list(found.actions) if isinstance(found, Solved) else None
    actions: list[Action] = []
    for action in grounded.actions:
        steps = [action]
        if action.unmet(state):
            if not isinstance(found := await mender.solve(domain.goal_for(action), state), Solved):
                return None
            steps[:0] = found.actions
        for step in steps:
            state = step.apply(state)
        actions += steps
    return actions


def _gap(body: list[ast.stmt], homes: Sequence[ast.stmt | None], place: int) -> ast.stmt | None:
    """The statement before which a line comes between the actions `place - 1` and `place`."""
    if place < len(homes):
        return homes[place] if place == 0 or homes[place - 1] is not homes[place] else None
    if not homes:
        return body[-1]
    after = body.index(homes[-1]) + 1 if homes[-1] else 0
    return body[after] if after and not always_leaves(body[:after]) else None


def _edited(
    mender: Mender, checked: Checked, added: dict[ast.stmt, list[Action]], removed: list[ast.stmt]
) -> str | None:
    body, lines = checked.plan.body, list(checked.plan.lines)
    if any(later.col_offset for later in body):  # Statements share a line.
        return None
    has_acted = bool(mender.run.last_changes)  # An added call could then be taken for a mistaken repeat.
    for index, statement in reversed(list(enumerate(body))):
        first = [*getattr(statement, "decorator_list", ()), statement][0]
        top, floor = first.lineno - 1, (body[index - 1].end_lineno or 0) if index else 0
        while top > floor and lines[top - 1].startswith("#"):  # Its title.
            top -= 1
        calls = [f"again({call})" if has_acted else call for call in mender.lines(added.get(statement, []))]
        title = ["# Added by the repair"] if calls else []
        lines[top : statement.end_lineno if statement in removed else top] = title + calls
    return "\n".join(lines)
