"""How a plan ended, as it is recorded, and whether a run's plans are getting anywhere."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from surefoot import events as e
from surefoot.engine.jobs import UNMET, StepError
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Repeated
from surefoot.engine.state import LEFT_OUT, PlanRecord, RunState
from surefoot.evaluator.calls import Ended, Failed
from surefoot.limits import LimitExceeded
from surefoot.plan.program import Program
from surefoot.protocols import Goal
from surefoot.values.codec import encode, frozen, plain
from surefoot.values.preview import clip, display, preview, shared_out
from surefoot.values.types import MARK, marked_as_left_out

FAILURES = frozenset({"failed", "rejected"})
_IDLE_PLANS = 3
_UNSOUND_PLANS = 4
_FAILED_PLANS = 60
_ALL_PLANS = 200
_LEFT_OUT = "Some changes were left out on purpose. Do not make them. Give the ending, and say what was not done."
_SHOWN = 24_000  # Characters, for all the values given to one `replan`.


def ending_event(end: Ended | Failed, program: Program, state: RunState, scope: str, number: int) -> e.PlanEnded:
    event = e.PlanEnded(scope=scope, number=number, ending="failed")
    if isinstance(end, Ended):
        first, *values = end.values
        event.ending, event.reached = end.ending, asdict(end.place) if end.place else None
        if end.ending == "answer":
            event.answer = first
        else:
            event.reason = clip(first, 2000) if isinstance(first, str) else preview(first)
            event.shown = [display(value, size) for value, size in shared_out(values[:100], _SHOWN)]
        return event
    error, place = end.error, end.place
    message = clip(_message(error), 2000)
    event.cause = "step" if isinstance(error, StepError | Repeated) else "expression"
    if isinstance(error, StepError) and type(error).__name__ == UNMET:
        message = f"{state.steps[error.step].call.tool} was {message[:1].lower()}{message[1:]}"
    elif isinstance(error, StepError):
        message = f"{state.steps[error.step].call.tool} failed: {type(error).__name__}: {message}"
        if state.steps[error.step].uncertain:
            message = f"{message.rstrip('.')}. It may have taken effect all the same."
    elif isinstance(error, AssertionError):
        event.cause, message = "assert", f"an expectation failed{message and ': '}{message}"
    elif isinstance(error, Repeated):
        message += " Leave the call out, or write again(call) if it is meant anew."
    elif isinstance(error, Denied):
        event.cause = "denial"
    elif isinstance(error, LimitExceeded):
        event.ending = "stopped"
    elif isinstance(error, Exception):
        message = f"{type(error).__name__}: {message}"
        if place and type(program.statement(place)) is ast.Raise:  # It says what `assert` would.
            event.cause = "assert"
    message += "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    event.cleaned_up = end.is_cleaned_up
    event.reason = f"line {place.line}: {message}" if place else message
    if place:
        event.place, event.may_patch = asdict(place), program.can_patch(place) and not end.is_cleaned_up
    return event


def _message(error: BaseException) -> str:
    if isinstance(error, KeyError) and not isinstance(error, StepError) and error.args:
        return preview(error.args[0])
    return str(error)


def end_dry_run(state: RunState, end: e.PlanEnded) -> None:
    """A failure or a replan after a skipped change says nothing of what a real run would do."""
    if end.ending != "stopped" and any(step.status == "skipped" for step in state.steps.values()):
        end.ending, end.reason = "rehearsed", f"The dry run cannot tell what would follow. It stopped at {end.reason}"


def end_without_some(session: Session, goal: Goal, end: e.PlanEnded, is_cut: bool) -> None:
    """An answer must not claim the changes that were left out. With no model to write another, notes name them.

    `is_cut` says that the plan has stopped for want of the result of one.
    """
    state, plans = session.state, session.state.plans[goal.scope]
    since = plans[-2].end.seq if len(plans) > 1 and plans[-2].end else 0
    steps = (step for step in state.steps.values() if step.error == LEFT_OUT and step.status == "skipped")
    if is_cut or (end.ending == "answer" and any(step.call.seq > since for step in steps)):
        if state.start.plan is None or state.start.model or session.setup.models.name:
            end.ending, end.cause, end.may_patch = "replan", "left_out", False
            end.reason, end.answer = _LEFT_OUT, None
        elif is_cut or (goal.expected and MARK in encode(end.answer)):
            end.ending, end.answer = "rehearsed", None
            end.reason = "It has no answer, as that needs the result of a change that was left out."
    end.answer = marked_as_left_out(end.answer, state.left_out)


def check_answer(state: RunState, goal: Goal, plan: PlanRecord, end: e.PlanEnded) -> None:
    # An empty list or a zero may well be worked out from the goal alone.
    is_empty = end.answer is None or (isinstance(end.answer, str) and not end.answer.strip())
    has_steps = any(step_id.startswith(goal.scope) for step_id in state.steps)
    if is_empty and goal.goal and not (plan.author.is_person or has_steps):
        refuse_answer(end, "The answer is empty, and no step was taken. Work towards the goal, or say why not.")
    elif goal.expected:
        try:
            end.answer = plain(goal.expected.validate(end.answer))
        except ValueError as error:
            refuse_answer(end, f"The answer has the wrong type. {error}")


def refuse_answer(end: e.PlanEnded, reason: str, cause: str = "answer") -> None:
    """Turn an answer into a failure, which goes back to the planner."""
    end.ending, end.cause, end.answer, end.reason = "failed", cause, None, reason


class Novelty:
    """Progress is a step whose arguments or result no earlier plan has had."""

    def __init__(self, state: RunState, scope: str) -> None:
        self._state = state
        self._scope = scope
        self._seen: set[int] = set()
        self._counted: set[str] = set()

    def since(self, seq: int) -> bool:
        found = False
        steps = [step for step in self._state.steps.values() if step.finished and step.id not in self._counted]
        for step in steps:
            if step.id.startswith(self._scope):
                # A model's words differ each time without being news.
                result = None if step.call.effect == "built-in" and step.call.tool != "ask" else step.result
                signature = hash((step.call.tool, frozen(step.call.arguments), frozen(result)))
                found |= signature not in self._seen and step.end_seq > seq
                self._seen.add(signature)
                self._counted.add(step.id)
        return found


def stall(plans: Sequence[PlanRecord]) -> str | None:
    """Why there is no point in asking for another plan after these."""
    latest = [plan.end for plan in plans[-_UNSOUND_PLANS:] if plan.end and plan.end.ending in ("unsound", "repeats")]
    if len(latest) == _UNSOUND_PLANS:
        return f"The planner wrote no sound plan in {_UNSOUND_PLANS} tries. {latest[-1].reason}"
    ends = [plan.end for plan in plans if plan.end and not plan.void]
    if not ends:
        return None
    last = f"The last {'failure' if ends[-1].ending in FAILURES else 'asked to plan again'}: {ends[-1].reason}"
    if len(ends) >= _IDLE_PLANS and not any(end.progress for end in ends[-_IDLE_PLANS:]):
        return f"No progress: {_IDLE_PLANS} plans in a row did nothing new. {last}"
    failures = Counter(
        (plan.accepted.text, plan.end.reason, str(plan.end.place))
        for plan in plans
        if plan.end and plan.end.ending in FAILURES
    )
    if failures and max(failures.values()) >= _IDLE_PLANS:
        return f"No progress: the same plan failed in the same way {_IDLE_PLANS} times. {last}"
    if failures.total() >= _FAILED_PLANS or len(ends) >= _ALL_PLANS:
        return f"No answer after {len(ends)} plans. {last}"
    return None
