"""The state of a run as its planner is told it: bounded, with the real shapes of values, and no transcripts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from surefoot.engine.session import Situation
from surefoot.engine.state import PlanRecord, StepRecord
from surefoot.evaluator.natives import Native
from surefoot.models.prompting import paragraphs
from surefoot.plan.program import calls_in
from surefoot.values.codec import same
from surefoot.values.preview import call_text, clip, preview

_OLDER_PLANS = 6
_MOST_NAMES = 60
_MOST_STEPS = 30
_UNNAMED = 3


def progress_text(situation: Situation, size: int) -> str:
    """The run so far, in about `size` characters. Each part has its share, so none can push out the rest."""
    plans, state = situation.plans, situation.session.state
    if not plans:
        return _names(situation, size)
    last, ran = plans[-1], [plan for plan in plans if not plan.void]
    is_questioned = bool(ran and last.end and last.end.ending == "repeats")  # What was still to do is in the other.
    steps = [step for step in state.steps.values() if step.id.startswith(situation.aim.scope)]
    return paragraphs(
        clip(_older(plans[:-1]), size // 12),
        *([_last_plan(ran[-1], plans, size // 5), _ending(ran[-1], size // 12)] if is_questioned else []),
        _last_plan(last, plans, size // 5).replace("The last plan:", "You then wrote:", is_questioned),
        _ending(last, size // 3),
        steps_text("That statement's calls gave:", _unnamed(situation, steps), size // 6),
        _names(situation, size // 3),
        _changes(steps, situation.aim.scope, size // 10),
        _uncertain([step for step in steps if step.id in state.uncertain], size // 12),
        _taken_over([step for step in steps if step.call.seq > last.accepted.seq], size // 20),
    )


def _older(plans: Sequence[PlanRecord]) -> str:
    lines = [
        f"- Plan {plan.end.number} ended with {plan.end.ending}: {clip(plan.end.reason, 200)}"
        for plan in plans[-_OLDER_PLANS:]
        if plan.end
    ]
    if more := len(plans) - len(lines):
        lines.insert(0, f"- {more} plans came before these.")
    return "\n".join(["Earlier:", *lines]) if lines else ""


def _last_plan(last: PlanRecord, plans: Sequence[PlanRecord], size: int) -> str:
    if not last.accepted.patches:
        return f"The last plan:\n{_code(last.accepted.text, size)}"
    whole = next(plan for plan in reversed(plans) if not plan.accepted.patches and not plan.void)
    patch = f"These lines then replaced line {last.accepted.patches['line']}:\n{_code(last.accepted.text, size // 3)}"
    return f"The plan:\n{_code(whole.accepted.text, size)}\n{patch}"


def _code(text: str, size: int) -> str:
    return f"```python\n{clip(text.strip(), size)}\n```"


def _ending(plan: PlanRecord, size: int) -> str:
    end = plan.end
    assert end
    reason = clip(end.reason, size // 2)
    if end.ending == "replan":
        shown = [clip(value, size // len(end.shown)) for value in end.shown]
        meant = plan.accepted.remainder and f"You meant to go on with:\n{_code(plan.accepted.remainder, size // 3)}"
        return "\n".join(filter(None, [f"It ran, and asks you to go on: {reason}", *shown, meant]))
    if end.ending == "rejected":
        return f"It ran, and answered {preview(end.answer, size // 2)}\nThe critic rejected that answer: {reason}"
    if plan.void:
        return f"It was not run. {reason}"
    return f"It failed{' at ' if end.place else '. '}{reason}"


def _unnamed(situation: Situation, steps: Sequence[StepRecord]) -> list[StepRecord]:
    """The last steps of the statement that failed, or that ran alone, whose results no name holds."""
    plan, scope = situation.plans[-1], situation.aim.scope
    assert plan.end
    place = plan.end.place or (plan.accepted.remainder and {"plan": plan.accepted.number, "line": 0})
    if not place:
        return []
    own = (step for step in steps if step.is_in(scope) and step.status in ("done", "reused"))
    since = (step for step in own if _is_from(step, place))
    last = [step for step in since if step.id not in plan.end.ahead][-_UNNAMED:]
    return [
        step for step in last if plan.end.place or not any(same(step.result, each) for each in situation.names.values())
    ]


def _is_from(step: StepRecord, place: dict[str, Any]) -> bool:
    """Whether a step was taken from this place on, in the same call of any function around it."""
    calls, path = calls_in(place.get("iteration", "")), [*calls_in(step.id), (step.call.plan, step.call.line)]
    if path[: len(calls)] != calls:
        return False
    return bool(path[len(calls)][0] == place["plan"] and path[len(calls)][1] >= place["line"])


def _names(situation: Situation, size: int) -> str:
    names = {name: value for name, value in situation.names.items() if not isinstance(value, Native)}
    latest = set(re.findall(r"\w+", situation.plans[-1].accepted.text)) if situation.plans else set()
    most = min(_MOST_NAMES, max(size // 80, 3))
    shown = sorted(names, key=lambda name: name in latest)[-most:]
    # Those of the last plan matter most.
    weights = {name: 4 if name in latest or not latest else 1 for name in shown}
    unit = size / max(sum(weights.values()), 1)
    lines = [
        f"{name} = {preview(names[name], min(max(int(unit * weights[name]), 40), 4000))}"
        for name in names
        if name in weights
    ]
    if others := [name for name in names if name not in weights]:
        lines.append(f"Also bound: {clip(', '.join(others), size // 10)}")
    return "\n".join(["Names that are bound:", *lines]) if lines else ""


def _changes(steps: Sequence[StepRecord], scope: str, size: int) -> str:
    made = [step for step in steps if step.changes and step.finished]
    nested = Counter(step.call.tool for step in made if not step.is_in(scope))
    counts = ", ".join(f"{tool} ({count})" for tool, count in nested.most_common(20))
    own = steps_text("Changes that have been made:", [step for step in made if step.is_in(scope)], size)
    return "\n".join(filter(None, [own, counts and f"Changes made within delegate or subplan steps: {counts}"]))


def _uncertain(steps: Sequence[StepRecord], size: int) -> str:
    lines = clip("\n".join(f"- {call_text(step.call.tool, step.call.arguments)}" for step in steps), size)
    return lines and f"These failed, but may have taken effect. Look before you make one anew, in any form:\n{lines}"


def _taken_over(steps: Sequence[StepRecord], size: int) -> str:
    calls = ", ".join(call_text(step.call.tool, step.call.arguments) for step in steps if step.source and step.changes)
    return calls and f"The last plan began as the one before it, so these were not made again: {clip(calls, size)}"


def steps_text(heading: str, steps: Sequence[StepRecord], size: int) -> str:
    """A list of the latest calls and their results, in about `size` characters."""

    def lines() -> Iterator[str]:
        shown = steps[-min(_MOST_STEPS, max(size // 100, 2)) :]
        if len(shown) < len(steps):
            counts = Counter(step.call.tool for step in steps[: -len(shown)]).most_common(10)
            yield "- First: " + ", ".join(f"{tool} ({count})" for tool, count in counts)
        share = min(max(size // len(shown) // 2, 40), 1500)
        for step in shown:
            yield f"- {call_text(step.call.tool, step.call.arguments, share)} gave {preview(step.result, share)}"

    return "\n".join([heading, *lines()]) if steps else ""
