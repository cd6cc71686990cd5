"""Steps that ran ahead of where their plan ended: which are kept for a patch, and which are discarded."""

from surefoot import events as e
from surefoot.engine.state import VOID, RunState, StepRecord
from surefoot.plan.check import Checked


def steps_ahead(state: RunState, scope: str, previous: e.PlanEnded | None, reached: set[str]) -> list[str]:
    """Of the plan that has just ended, and those kept from the one before it that it has not reached either."""
    since, kept = (previous.seq, set(previous.ahead)) if previous else (0, set())
    steps = (step for step in state.steps.values() if step.call.seq > since or step.id in kept)
    return [step.id for step in steps if step.id not in reached and step.status != "discarded" and step.is_in(scope)]


def discards_at(state: RunState, end: e.PlanEnded, previous: e.PlanEnded | None) -> list[e.StepDropped]:
    """As a plan ends. Nothing goes while a patch may follow."""
    if end.ending in VOID:  # What ran ahead of the failure before it is still there for the next patch.
        kept = set(previous.ahead if previous else ())
        return _discards(state, end.scope, [step_id for step_id in end.ahead if step_id not in kept])
    may_patch = end.may_patch and end.ending == "failed" and end.cause != "assert"
    return [] if may_patch else _discards(state, end.scope, end.ahead)


def discards_before(state: RunState, end: e.PlanEnded, new: Checked) -> list[e.StepDropped]:
    """As the next plan is accepted. A patch keeps the steps whose results it can go on with."""
    ahead = [state.steps[step_id] for step_id in end.ahead]
    if new.is_patch:
        # What a change was made from must stand. Worked out afresh, it could differ, and bring a second change.
        made_at = _changes_made(state, end.scope)
        last_change = max((made_at.get(step.id, 0) for step in ahead), default=0)
        ahead = [step for step in ahead if not 0 < step.end_seq < last_change]
        if not any(site.access.changes for site in new.sites.values()):
            ahead = [step for step in ahead if not _has_lasting_outcome(step)]
    return _discards(state, end.scope, [step.id for step in ahead])


def _discards(state: RunState, scope: str, step_ids: list[str]) -> list[e.StepDropped]:
    made_at = _changes_made(state, scope) if step_ids else {}
    unused = (each for each in step_ids if each not in made_at and state.steps[each].status != "discarded")
    return [e.StepDropped(step=step_id, status="discarded") for step_id in unused]


def _changes_made(state: RunState, scope: str) -> dict[str, int]:
    """The steps of this scope that are changes or hold some, each with the time in the journal of its last."""
    changes = (step for step in state.steps.values() if step.changes and step.id.startswith(scope))
    times = ((step.id[len(scope) :], max(step.call.seq, step.start_seq)) for step in changes)
    return {scope + own.partition(">")[0]: time for own, time in times}


def _has_lasting_outcome(step: StepRecord) -> bool:
    """A read that has failed has had its retries. A model that has failed may do better next time."""
    return step.status in ("done", "reused", "denied") or (step.status == "failed" and step.call.effect == "read")
