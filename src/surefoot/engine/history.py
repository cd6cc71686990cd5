"""Going back over a run: replaying it, forking it, and telling a follow-up about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from surefoot import events as e
from surefoot.engine.noting import noted_catalog
from surefoot.engine.state import RunState
from surefoot.engine.timeline import Timeline
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Ended
from surefoot.limits import Limits
from surefoot.plan.problems import suggest
from surefoot.plan.sites import Vocabulary
from surefoot.values.codec import same
from surefoot.values.preview import clip, preview

_NOT_COPIED = (e.RunWaiting, e.RunResumed, e.CancelAsked, e.RunFinished, e.RunForked)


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
        matches = recorded.cause == "answer" or (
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
        raise SurefootError(
            f"Run {state.id} has no step {step_id!r:.80}.{suggest(str(step_id), state.steps, 'Its steps')}"
        )
    cut = step.call.seq
    beside = {each.id for each in state.steps.values() if each.call.seq < cut and not step_id.startswith(f"{each.id}>")}
    for each in (state.steps[each] for each in beside):
        if each.unsettled or each.undo in ("done", "started"):
            why = "is in doubt" if each.unsettled else "has been undone"
            raise SurefootError(f"Step {each.id}, before the fork, {why}. Fork from it, or from an earlier step.")

    open_at_cut = {each for each in beside if not 0 < state.steps[each].end_seq < cut}

    def is_beside(of: str | None) -> bool:
        return of is not None and any(of == each or of.startswith(f"{each}>") for each in open_at_cut)

    # A yes was given to the run as it was. The fork asks for its own.
    plans = (plan for plans in state.plans.values() for plan in plans if not plan.end or plan.end.seq > cut)
    latest = {f"plan:{plan.accepted.scope}{plan.accepted.number}" for plan in plans}
    requests = {
        request.asked.request
        for key, request in state.requests.items()
        if request.decided and key not in latest and (request.asked.seq < cut or is_beside(request.asked.step))
    }
    kept: list[e.Event] = []
    for event in events:
        if isinstance(event, e.Requested | e.Decided | e.RequestWithdrawn):
            keep = event.request in requests
        elif (
            (isinstance(event, e.StepDropped) and event.seq > cut)
            or event.kind.startswith("undo")
            or isinstance(event, _NOT_COPIED)
        ):
            keep = False
        else:
            owner = getattr(event, "step", None) or getattr(event, "scope", None) or getattr(event, "key", None)
            keep = event.seq < cut or isinstance(event, e.ToolsNoted) or is_beside(owner)
        if keep:
            kept.append(replace(event))
    return [*kept, e.RunForked(source=state.id, step=step_id)]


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
