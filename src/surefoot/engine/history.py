"""Going back over a run: replaying it, forking it, and telling a follow-up about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from surefoot import events as e
from surefoot.engine.noting import noted_catalog
from surefoot.engine.state import RunState, StepRecord, lineage
from surefoot.engine.timeline import Timeline
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Ended
from surefoot.limits import Limits
from surefoot.plan.sites import Vocabulary
from surefoot.text import suggest
from surefoot.values.codec import same
from surefoot.values.preview import clip, preview

_NOT_COPIED = (
    *(e.RunWaiting, e.RunResumed, e.CancelAsked, e.RunFinished),
    *(e.UndoAsked, e.UndoStarted, e.UndoEnded, e.UndoFinished),
)
_BLANKS: dict[str, Any] = {
    "result": None,
    "error": "",
    "notes": [],
    "message": "",
    "text": "",
    "calls": [],
    "native": None,
}


def replay(state: RunState, limits: Limits) -> None:
    """Evaluate the run's plans against its journal, and raise unless they end as they did."""
    if state.finish is None:
        raise SurefootError(f"Run {state.id} is {state.status}. Only a run that has ended can be replayed.")
    timeline = Timeline(state, "", Vocabulary(noted_catalog(state)), limits, state.start.inputs, strict=False)
    plans = timeline.plans
    if not plans or (recorded := plans[-1].end) is None or recorded.ending == "stopped":
        raise SurefootError(f"Run {state.id} was stopped before a plan ended, so there is no ending to replay to.")
    end = timeline.catch_up()
    if isinstance(end, Ended) and end.ending == "answer":
        converted = state.start.returns is not None
        matches = recorded.cause in ("answer", "goal") or (
            recorded.ending == "answer" and (converted or same(end.values[0], recorded.answer))
        )
    else:
        matches = recorded.ending in ("rehearsed", end.ending if isinstance(end, Ended) else "failed")
    if not matches:
        raise SurefootError(f"The replay of run {state.id} ends otherwise than its journal says: {preview(end)}")


def fork_events(events: Sequence[e.Event], step_id: str) -> list[e.Event]:
    """The journal as it stood just before a step, with the outcomes of the steps then under way beside it."""
    state = RunState(events)
    if (step := state.steps.get(step_id)) is None:
        hint = suggest(str(step_id), state.steps, "Its steps")
        raise SurefootError(f"Run {state.id} has no step {step_id!r:.80}.{hint}")
    cut, around = step.call.seq, lineage(step_id)
    earlier = [each for each in state.steps.values() if each.call.seq < cut and each.id not in around]
    beside = {each.id for each in earlier if not 0 < each.end_seq < cut}
    plan_cut = max(cut, _accepted_at(state, step))
    subjects: dict[str, str] = {}  # Of requests, by id.

    def is_kept(event: e.Event) -> bool:
        subject = _subject(event, subjects)
        if isinstance(event, _NOT_COPIED) or (isinstance(event, e.StepDropped) and event.seq > cut):
            return False
        if event.seq < cut or not beside.isdisjoint(lineage(subject)):
            return True
        return isinstance(event, e.ToolsNoted) or (event.seq <= plan_cut and subject not in state.steps)

    kept = [replace(event) for event in events if is_kept(event)]
    for each in (state.steps[event.step] for event in kept if isinstance(event, e.StepStarted)):
        if each.unsettled or each.undo in ("done", "started"):
            why = "is in doubt" if each.unsettled else "has been undone"
            raise SurefootError(f"Step {each.id}, before the fork, {why}. Fork from it, or from an earlier step.")
    return [*kept, e.RunForked(source=state.id, step=step_id)]


def _accepted_at(state: RunState, step: StepRecord) -> int:
    """When its plan was accepted, which for a read that started from a draft is later than the step."""
    plans = state.plans.get(step.id[: step.id.rfind(">") + 1], [])
    return plans[step.call.plan - 1].accepted.seq if 0 < step.call.plan <= len(plans) else 0


def _subject(event: e.Event, of_requests: dict[str, str]) -> str:
    """The id of the step that an event is about, or a key that starts with it."""
    if isinstance(event, e.Decided | e.RequestWithdrawn):
        return of_requests[event.request]
    subject = getattr(event, "step", None) or getattr(event, "scope", None) or getattr(event, "key", "")
    if isinstance(event, e.Requested):
        of_requests[event.request] = subject
    return subject.removeprefix("result:")


def without_discarded(events: list[e.Event]) -> list[e.Event]:
    """The journal with nothing left of what was read or thought ahead of a plan that never came to it."""
    state = RunState(events)
    gone = state.hidden.keys() - {step.source for step in state.steps.values() if step.status != "discarded"}

    def blanked(event: e.Event) -> e.Event:
        subject = getattr(event, "step", None) or (event.key if isinstance(event, e.ModelReplied) else "")
        if gone.isdisjoint(lineage(subject)) or isinstance(event, e.Requested):
            return event
        if isinstance(event, e.StepReached):
            call = state.steps[event.step].call if event.step in gone else None
            return replace(event, arguments=call.arguments if call else {}, resource=call.resource if call else None)
        return replace(event, **{name: blank for name, blank in _BLANKS.items() if getattr(event, name, None)})

    return list(map(blanked, events)) if gone else events


def follow_up(state: RunState) -> dict[str, Any]:
    """What a run that comes after this one starts with."""
    if state.finish is None:
        raise SurefootError(f"Run {state.id} is {state.status}. A follow-up needs a run that has ended.")
    ran = [plan.accepted.text for plan in state.plans[""] if not plan.void]
    lines = [
        f"Goal: {clip(state.start.goal, 4000)}",
        *(f"```python\n{clip(text.strip(), 2000)}\n```" for text in ran[-3:]),
    ]
    done = state.finish.status == "done"
    lines.append(
        f"Answer: {preview(state.finish.answer, 2000)}"
        if done
        else f"It ended with: {clip(state.finish.error or '', 1000)}"
    )
    earlier = state.start.background[-8000:]
    noted = (name for name, note in state.tools.items() if note["untrusted"])
    return {
        "after": state.id,
        "background": "\n".join(filter(None, [earlier, *lines])),
        "inputs": {"previous": state.finish.answer} if done else {},
        "untrusted": sorted(
            {*state.start.untrusted, *noted, *(name for plan in state.plans[""] for name in plan.accepted.untrusted)}
        ),
    }
