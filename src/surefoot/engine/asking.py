"""Asking for a yes to a change set: of a policy, or of a person, and again once the reads behind it are old."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from itertools import count
from typing import Any

from surefoot import events as e
from surefoot.decisions import Approve, Change, Deny
from surefoot.engine import approvals
from surefoot.engine.change_sets import as_made, in_words
from surefoot.engine.gate import choices, concerns_of, rulings
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.state import RequestRecord, StepRecord, scope_of
from surefoot.engine.step_runner import perform_all
from surefoot.engine.threads import invoke
from surefoot.util import clock
from surefoot.values.codec import frozen, plain, same
from surefoot.values.preview import call_text, preview

_POLICY_SECONDS = 30
_MOST_LISTED = 20
_AGAIN = "~fresh"  # In the id of a step that only checks an earlier read.


def requests_of(session: Session, scope: str) -> list[RequestRecord]:
    """Those about the changes of a scope's latest plan."""
    since = session.state.plans[scope][-1].accepted.seq
    own = (each for each in session.state.requests.values() if each.asked.seq > since)
    return [each for each in own if each.asked.changes is not None and each.asked.details["scope"] == scope]


async def ask(session: Session, scope: str, asked: e.Requested) -> None:
    """Record a request, with its decision if an earlier yes or the policy gives one."""
    asked.details["scope"] = scope
    last = next(reversed(requests_of(session, scope)), None)
    decided, note = None, ""
    if last and last.expired and last.decided and not (note := _differences(session, last, asked)):
        decided, asked.details["renews"] = replace(last.decided, value=None), last.asked.request
    elif not note:
        note = _mismatches(session, asked)
    if decided is None and session.setup.policy and asked.changes:
        decided, failure = await _by_policy(session, asked)
        note = f"{note}\n{failure}".strip()
    asked.message = f"{asked.message}\n{note}".strip()
    asked.request = f"q{session.state.asked + 1}"
    asked.key += f"#{asked.request}"
    session.record(asked, *([replace(decided, request=asked.request)] if decided else []), commit=True)


def message_for(session: Session, changes: list[dict[str, Any]], is_alone: bool) -> str:
    if is_alone and changes[0]["summary"].startswith(f"{changes[0]['tool']}("):
        return " ".join([f"Run {changes[0]['summary']}?", *changes[0]["warnings"]])
    return in_words(session.state.id, changes)


# A policy


async def _by_policy(session: Session, asked: e.Requested) -> tuple[e.Decided | None, str]:
    """Its decision, or else what a person should know of why there is none."""
    setup, policy, changes = session.setup, session.setup.policy, asked.changes or []
    assert policy
    shown = [Change._of(plain(each)) for each in (*_earlier(session, changes), *changes)]
    try:
        async with asyncio.timeout(_POLICY_SECONDS):
            verdict = await invoke(partial(policy, shown, setup.context), is_async=iscoroutinefunction(policy))
        verdict = verdict() if verdict is Approve or verdict is Deny else verdict
        if verdict is None:
            return None, ""
        if not isinstance(verdict, Approve | Deny):
            raise TypeError(f"it gave {verdict!r:.80}, and not Approve(), Deny() or None.")
        if isinstance(verdict, Approve) and verdict.only is not None:  # It may name those that it was only told of.
            told = {change.id for change in shown[: len(shown) - len(changes)]}
            verdict = replace(verdict, only=[each for each in approvals.ids_in(verdict.only) if each not in told])
        decided = approvals.decided(setup, session.state, asked, verdict, e.POLICY)
    except Exception as error:
        return None, f"The policy failed, so a person must decide: {setup.secrets.describe(error)}"
    return (None if decided.decision == "approve" and await _waives(session, changes, decided) else decided), ""


async def _waives(session: Session, changes: list[dict[str, Any]], decided: e.Decided) -> bool:
    """Whether a yes takes in a call that needs a person, as it was shown or as it has been amended."""
    for change, is_left_out, amended in choices(changes, decided):
        tool = session.setup.catalog.named(change["tool"])
        is_opaque = change["tool"] in session.setup.steps  # A policy would not count the calls in a schedule's text.
        if (change.get("needs_person") or is_opaque) and not is_left_out:
            return True
        if tool and tool.approval and amended:
            job = Job(change["step"], tool.name, tool, change["arguments"] | amended)
            if change["unknown"].keys() - amended.keys() or (await concerns_of(session, job)).needs_person:
                return True
    return False


def _earlier(session: Session, changes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The run's other changes that count towards a total: those that it has made, and those that it still may."""
    state, numbers = session.state, (f"earlier-{number}" for number in count(1))
    listed = {change["step"] for change in changes}
    listed.update(filter(None, [step.source for each in listed if (step := state.steps.get(each))]))
    for step in state.steps.values():
        if step.changes and step.id not in listed and (step.finished or step.uncertain or step.unsettled):
            listed.add(step.id)
            yield as_made(session, step, next(numbers))
    for step_id, ruling in rulings(state, state.seq).items():
        plans = state.plans[ruling.request.asked.details["scope"]]
        is_open = step_id not in state.steps or state.steps[step_id].status in ("waiting", "retrying")
        is_current = plans[-1].accepted.patches or plans[-1].accepted.seq < ruling.request.asked.seq
        is_void = plans[-1].end or ruling.is_left_out or ruling.request.expired
        if step_id not in listed and is_open and is_current and not is_void:
            yield ruling.as_approved | {"id": next(numbers)}


# Fresh reads


async def read_again(session: Session, scope: str) -> None:
    """If a yes has waited and nothing has been done on it, it expires with the old reads that it rests on.

    The reads of the plan at hand are discarded, so that it makes them anew. Those of earlier plans, or of steps within
    it, have gone into values that stay: they are made again only to be compared.
    """
    state, fresh_for = session.state, session.setup.fresh_for
    last = next(reversed(requests_of(session, scope)), None)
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


def _differences(session: Session, last: RequestRecord, asked: e.Requested) -> str:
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
    more = [f"  There are {len(lines) - _MOST_LISTED:,} more differences."] * (len(lines) > _MOST_LISTED)
    heading = f"The reads were made again. Since {last.asked.request} was approved:"
    return "\n".join([heading, *lines[:_MOST_LISTED], *more])


def _mismatches(session: Session, asked: e.Requested) -> str:
    """Which of its changes had a yes that does not fit them, as after a deploy."""
    earlier = rulings(session.state, session.state.seq)
    pairs = ((each, earlier[each["step"]]) for each in asked.changes or () if each["step"] in earlier)
    lines = [
        f"Change {each['id']} is not what {ruling.request.asked.request} approved: {ruling.change['summary']}"
        for each, ruling in pairs
        if not (each["done"] or ruling.change["unknown"]) and each["summary"] != ruling.change["summary"]
    ]
    return "\n".join(lines[:_MOST_LISTED])


def _shown(change: dict[str, Any]) -> Any:
    return frozen([change[part] for part in ("tool", "arguments", "unknown", "certain", "diff", "warnings")])


def _lacking(changes: list[dict[str, Any]], others: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    left = Counter(map(_shown, others))
    for change in changes:
        left[key := _shown(change)] -= 1
        if left[key] < 0:
            yield change
