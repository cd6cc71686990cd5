"""A yes does not go stale: the old reads behind it are made again, and what has changed since is put into words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from surefoot import events as e
from surefoot.engine.gate import requests_of, rulings
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.state import RequestRecord, StepRecord, scope_of
from surefoot.engine.step_runner import perform_all
from surefoot.util import clock
from surefoot.values.codec import frozen, same
from surefoot.values.preview import call_text, preview

MOST_LISTED = 20
_AGAIN = "~fresh"  # In the id of a step that only checks an earlier read.


async def read_again(session: Session, scope: str) -> None:
    """If a yes has waited and nothing has been done on it, it expires with the old reads that it rests on.

    The reads of the plan at hand are discarded, so that it makes them anew. Those of earlier plans, or of steps within
    it, have gone into values that stay: they are made again only to be compared.
    """
    state, fresh_for = session.state, session.setup.fresh_for
    last = next(reversed(requests_of(state, scope)), None)
    if fresh_for is None or not (last and last.decided and last.decided.decision == "approve"):
        return
    has_waited = max(state.resumed_at, state.waiting_since) > last.asked.seq
    has_waited |= (last.decided.time - last.asked.time).total_seconds() > max(fresh_for, 1)
    if last.expired is None:
        steps = (state.steps.get(change["step"]) for change in last.asked.changes or () if not change["done"])
        if not has_waited or any(step and (step.attempts or step.status == "skipped") for step in steps):
            return
        reads, now = _reads(session, scope), clock.now()
        if not any((now - (step.ended or now)).total_seconds() >= fresh_for for step in reads):
            reads = []
            if not any(each.get("diff") for each in last.asked.changes or ()):  # Those are always made again.
                return
        since = max((plan.end.seq for plan in state.plans[scope] if plan.end), default=0)  # A patch may yet be denied.
        later = (step for step in reads if step.is_in(scope) and step.call.seq > since)
        own = dict.fromkeys(step.id for step in later if _AGAIN not in step.id and not step.source)
        others = [step.id for step in reads if step.id not in own]
        dropped = (e.StepDropped(step=step_id, status="discarded") for step_id in own)
        session.record(e.ApprovalExpired(key=last.asked.key, compared=others), *dropped, commit=True)
    assert last.expired
    jobs = [_again(session, state.whole(step_id), last) for step_id in last.expired.compared]
    await perform_all(session, jobs)


def _reads(session: Session, scope: str) -> list[StepRecord]:
    """The latest form of each since the run's last change. What a change was made from must stand."""
    state = session.state
    since = max((step.start_seq for step in state.steps.values() if step.changes and step.attempts), default=0)
    asked = rulings(state, 0)
    found = {}
    for step in state.steps.values():
        tool, is_done = session.setup.catalog.named(step.call.tool), step.status in ("done", "reused", "failed")
        is_read = tool and not tool.approval and step.call.effect == "read" and step.id not in asked
        is_near = step.id.startswith(scope) or scope.startswith(scope_of(step.id))
        if is_read and is_done and is_near and step.end_seq > since and step.id not in state.hidden:
            found[step.id.partition(_AGAIN)[0]] = step
    return list(found.values())


def _again(session: Session, step: StepRecord, request: RequestRecord) -> Job:
    call, step_id = step.call, f"{step.id.partition(_AGAIN)[0]}{_AGAIN}-{request.asked.request}"
    tool = session.setup.catalog.named(call.tool)
    return Job(step_id, call.tool, tool, step.planned, "Read again, after the wait", call.plan, call.line)


def differences(session: Session, last: RequestRecord, asked: e.Requested) -> str:
    """In words. Empty if the yes that has expired is a yes to this request as well."""
    own = [each for each in rulings(session.state, 0).values() if each.request is last]
    old = [each.as_approved for each in own if not each.is_left_out]
    new = [
        each | {"diff": each.get("unamended_diff", each["diff"])} for each in asked.changes or () if not each["done"]
    ]
    if len(old) < len(own):  # What needs a change that was left out has gone with it.
        steps = {each["step"] for each in new}
        old = [each for each in old if each["step"] in steps or (each["certain"] and not each["unknown"])]
    lines = [f"  no longer: {each['summary']}" for each in _lacking(old, new)]
    lines += [f"  new: {each['id']}  {each['summary']}" for each in _lacking(new, old)]
    if not lines and list(map(_shown, old)) != list(map(_shown, new)):
        lines.append("  The changes come in another order.")
    for step in map(session.state.whole, last.expired.compared if last.expired else ()):
        now = session.state.whole(_again(session, step, last).id)
        if not same(step.result, now.result) or step.error != now.error:
            was, gives = (each.error or preview(each.result, 300) for each in (step, now))
            lines.append(f"  {call_text(step.call.tool, step.call.arguments)} gave {was}, and now gives {gives}")
    if not lines:
        return ""
    more = [f"  There are {len(lines) - MOST_LISTED:,} more differences."] * (len(lines) > MOST_LISTED)
    heading = f"The reads were made again. Since {last.asked.request} was approved:"
    return "\n".join([heading, *lines[:MOST_LISTED], *more])


def _shown(change: dict[str, Any]) -> Any:
    return frozen([change[part] for part in ("tool", "arguments", "unknown", "certain", "diff", "warnings")])


def _lacking(changes: list[dict[str, Any]], others: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    left = Counter(map(_shown, others))
    for change in changes:
        left[key := _shown(change)] -= 1
        if left[key] < 0:
            yield change
