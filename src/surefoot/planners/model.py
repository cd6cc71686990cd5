"""The default planner: a model writes the whole plan in one call, and mends what the checker finds."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from surefoot.engine.model_call import Listener, ask_model
from surefoot.engine.session import Situation
from surefoot.models.base import Completion
from surefoot.plan.check import Checked
from surefoot.plan.lowering import always_leaves
from surefoot.planners.replies import answer_so_far, blocks_in, plan_in, plan_so_far
from surefoot.planners.requests import Ask, planning_request
from surefoot.protocols import NoPlan, Proposal
from surefoot.values.preview import clip

_ATTEMPTS = 4
_MOST_BLOCKS = 20
_CUT_OFF = "The reply was cut off before the plan was complete. Reason less, and keep the plan short by using loops."
_NO_ENDING = "The plan seems to have been cut off."
_SPLIT = "The reply has steps in more than one block of code, so it is not clear which to run."
_NO_PLAN = 'The reply holds no plan, and words alone do nothing. To reply directly, write answer("...").'


class ModelPlanner:
    """The planner of the strategy `plan`."""

    async def propose(self, situation: Situation) -> Proposal:
        return Proposal(await sound_plan(situation, Ask(), streams=True))


async def sound_plan(situation: Situation, ask: Ask, streams: bool) -> Checked:
    """Ask the model for a plan until one passes the check. With `streams`, its reads start as it is written."""
    rejected: list[tuple[str, str]] = []
    speak = situation.speak
    listener = Listener(
        by_line=(lambda reply: situation.draft(plan_so_far(reply))) if streams else None,
        by_piece=speak and (lambda reply: speak(answer_so_far(reply))),
    )
    for attempt in range(_ATTEMPTS):
        key = f"{situation.key}.{attempt}"
        compose = partial(planning_request, situation, replace(ask, key=key, rejected=tuple(rejected)))
        reply = await ask_model(situation.session, key, "planner", compose, listener=listener)
        checked, problems = read_plan(situation, reply)
        if checked and not problems:
            return checked
        situation.reject(key, checked.plan.text if checked else reply.text, problems)
        rejected.append((checked.plan.text if checked else reply.text, "\n".join(problems)))
    raise NoPlan(f"The planner wrote no sound plan in {_ATTEMPTS} tries. The last: {clip(' '.join(problems), 1000)}")


def read_plan(situation: Situation, reply: Completion) -> tuple[Checked | None, Sequence[str]]:
    """The checked plan in a reply, and what is wrong with it."""
    block = plan_in(reply.text)
    if block is None:
        return None, [_CUT_OFF if reply.cut_off else _NO_PLAN]
    checked = situation.check(block.text)
    if reply.cut_off:  # Even a whole block may be a draft that the model was about to take back.
        return checked, [_CUT_OFF]
    problems = [str(problem) for problem in checked.problems]
    if any(problem.code == "no-ending" for problem in checked.problems):
        problems.append(_NO_ENDING)
    if not problems and _leaves_steps_out(situation, reply.text, checked):
        problems.append(_SPLIT)
    return checked, problems


def _leaves_steps_out(situation: Situation, reply: str, plan: Checked) -> bool:
    """Whether another block may be a part of the plan, or the real one. A whole plan that it replaces is neither."""
    others = [block.text for block in blocks_in(reply)[:_MOST_BLOCKS] if block.text != plan.plan.text]
    written = {ast.unparse(node) for node in plan.sites} if others else set()
    for other in (situation.check(text, whole=False) for text in others):
        is_replaced = always_leaves(other.plan.body) and bool(plan.sites)
        if not is_replaced and any(ast.unparse(node) not in written for node in other.sites):
            return True
    return False
