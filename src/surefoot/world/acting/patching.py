"""Mending a plan that a model or a person wrote, by a patch that puts actions before the statement that failed."""

import ast

from surefoot import events as e
from surefoot.engine.state import StepRecord
from surefoot.plan.lowering import blocks, ending_of
from surefoot.plan.parse import Comprehension, walk
from surefoot.plan.program import Place, Program
from surefoot.util.english import counted
from surefoot.values.codec import frozen
from surefoot.world.acting.course import Course
from surefoot.world.acting.mender import TRIES, Mend, Mender, expected_table
from surefoot.world.acting.table import Table, fault_in
from surefoot.world.actions import Action, Goal
from surefoot.world.solving import Solved

_MOST_MENDS = 200


def failed_action(
    run_steps: list[StepRecord], program: Program, end: e.PlanEnded
) -> tuple[ast.stmt, StepRecord] | None:
    """The statement that failed and its step, if running it again would repeat no other change or model call."""
    if end.cause != "step" or end.place is None:
        return None
    statement = program.statement(Place(**end.place))
    nodes = walk(statement)
    sites = [program.sites[node] for node in nodes if node in program.sites]
    others = [site for site in sites if site.tool is None or site.access.changes] or sites
    if blocks(statement) or len(others) != 1 or any(isinstance(node, Comprehension | ast.Lambda) for node in nodes):
        return None
    ahead, place = set(end.ahead), (others[0].plan, others[0].line)
    own = (step for step in run_steps if step.is_in(end.scope) and (step.call.plan, step.call.line) == place)
    last = max((step for step in own if step.id not in ahead), key=lambda step: step.call.seq, default=None)
    return (statement, last) if last and last.status == "failed" and last.call.tool == others[0].name else None


async def patch(mender: Mender, statement: ast.stmt, step: StepRecord) -> Mend | None:
    action = mender.beliefs.action_of(step)
    if action is None or _is_futile(mender, step):
        return None
    await mender.back_off()
    course = mender.beliefs.course(mender.scope, len(mender.situation.plans))
    index = course.steps.index(step.id) if course and step.id in course.steps else None
    may_drop = isinstance(statement, ast.Expr) and not ending_of(statement) and _is_bare(statement)
    table = Table(course.actions, course.start, course.goal) if course else None
    if may_drop and table and index is not None and table.is_done(index, mender.state):
        return Mend("carry_on()\n", "mender", "resumed", "The action's effects hold all the same, so the plan goes on.")
    if action not in mender.spent and (bridge := await _bridge_to(mender, action, course, index)) is not None:
        lines = [*mender.lines(bridge), ast.unparse(statement), *([] if ending_of(statement) else ["carry_on()"])]
        if not bridge:
            return Mend(_text(lines), "mender", "resumed", "The action had no effect and still applies. Trying again.")
        return Mend(_text(lines), "mender", "mended", f"Mended with {counted(len(bridge), 'new action')}.")
    if may_drop and course and index is not None and (detour := await _detour(mender, course, index)):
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
    last = [step for step in steps if (step.call.tool, frozen(step.call.arguments)) == call][-2 * TRIES :]
    is_blocked = len(last) == 2 * TRIES and all(step.status == "failed" for step in last)
    return is_blocked or len(mender.situation.plans) >= _MOST_MENDS


async def _bridge_to(mender: Mender, action: Action, course: Course | None, index: int | None) -> list[Action] | None:
    """To all that the rest of the plan relies on, or failing that to what this action needs."""
    if not action.unmet(mender.state):
        return []
    if course and index is not None:
        bridge = await mender.bridge(expected_table(course, course.rest(mender.run)).kernel(0))
        if bridge is not None and not fault_in([*bridge, action], mender.state, None):
            return bridge
    found = await mender.solve(mender.world._domain.goal_for(action))
    return list(found.actions) if isinstance(found, Solved) else None


async def _detour(mender: Mender, course: Course, index: int) -> list[Action] | None:
    """Another way to what the action would have brought about, which spoils nothing that later ones rely on."""
    if not (news := Table(course.actions, course.start, course.goal).news[index]):
        return None
    kernel = expected_table(course, [each for each in course.rest(mender.run) if each != index]).kernel(0)
    changing = mender.world._domain.changing
    return await mender.bridge({key: value for key, value in kernel.items() if key[0] in changing} | news)


async def finish(mender: Mender, program: Program, goal: Goal) -> Mend | None:
    """For a plan that came to its answer with the goal unmet."""
    last = program.body[-1]
    has_one_ending = sum(bool(ending_of(node)) for line in program.body for node in walk(line)) == 1  # type: ignore[arg-type]
    if not (has_one_ending and ending_of(last)) or any(node in program.sites for node in walk(last)):
        return None
    recent = [plan.end.cause for plan in mender.situation.plans[-TRIES:] if plan.end]
    if recent == ["goal"] * TRIES or not isinstance(found := await mender.solve(goal), Solved):
        return None
    message = f"Mended with {counted(len(found.actions), 'new action')}, to reach the goal."
    return Mend(_text([*mender.lines(found.actions), ast.unparse(last)]), "mender", "mended", message)


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
