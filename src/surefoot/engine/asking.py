"""Asking for a yes to a change set: of a policy, or of a person."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from itertools import count
from typing import Any

from surefoot import events as e
from surefoot.decisions import Approve, Change, Deny
from surefoot.engine import approvals
from surefoot.engine.change_sets import as_made, in_words
from surefoot.engine.fresh_reads import MOST_LISTED, differences
from surefoot.engine.gate import choices, concerns_of, requests_of, rulings
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.engine.threads import invoke
from surefoot.protocols import Goal
from surefoot.values.codec import plain
from surefoot.values.preview import preview

_POLICY_SECONDS = 30


def request_for(
    state: RunState, goal: Goal, changes: list[dict[str, Any]], waiting: Iterable[Job], is_first: bool
) -> e.Requested:
    """Until a plan has done anything that lasts, the request is about the plan, which can then be edited.

    What needs a person is always asked as steps, as a program may well approve every plan.
    """
    scope, plan = goal.scope, state.plans[goal.scope][-1]
    accepted = plan.accepted
    since = max(accepted.seq, state.fork.seq if state.fork else 0)
    own = [step for step in state.steps_in(scope) if step.call.seq > since]
    has_acted = any((step.changes and step.attempts) or step.call.tool == "ask" for step in own)
    is_routine = any(job.is_routine and ">" not in job.id[len(scope) :] for job in waiting)
    is_routine &= not any(change.get("needs_person") for change in changes)
    listing = in_words(state.id, changes) if changes else ""
    if is_first or (is_routine and not has_acted and plan.author.is_editable):
        key, message = f"plan:{scope}{accepted.number}", f"{_about(goal, accepted, is_first)}\n{listing}".strip()
        return e.Requested(request="", key=key, about="plan", message=message, changes=changes, plan=accepted.text)
    key = f"changes:{scope}{accepted.number}"
    asked = e.Requested(request="", key=key, about="step", message=listing, changes=changes)
    if len(changes) == 1:
        [change] = changes
        asked.step, asked.details = change["step"], {"untrusted": change["untrusted"]}
        if change["summary"].startswith(f"{change['tool']}("):
            asked.message = " ".join([f"Run {change['summary']}?", *change["warnings"]])
    return asked


def _about(goal: Goal, accepted: e.PlanAccepted, is_first: bool) -> str:
    words = ["Run this plan?"] * is_first
    if place := accepted.patches:
        words = [f"Run these lines in place of line {place['line']}, and then the rest of the plan?"]
    if goal.recalled and accepted.number == 1 and goal.inputs:  # Its text does not show them.
        values = (f"{name}={preview(value, 2000)}" for name, value in goal.inputs.items())
        words.append(f"It has {', '.join(values)}.")
    return " ".join(words)


async def ask(session: Session, scope: str, asked: e.Requested) -> None:
    """Record a request, with its decision if an earlier yes or the policy gives one."""
    asked.details["scope"] = scope
    last = next(reversed(requests_of(session.state, scope)), None)
    decided, note = None, ""
    if last and last.expired and last.decided and not (note := differences(session, last, asked)):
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


def _mismatches(session: Session, asked: e.Requested) -> str:
    """Which of its changes had a yes that does not fit them, as after a deploy."""
    earlier = rulings(session.state, session.state.seq)
    pairs = ((each, earlier[each["step"]]) for each in asked.changes or () if each["step"] in earlier)
    lines = [
        f"Change {each['id']} is not what {ruling.request.asked.request} approved: {ruling.change['summary']}"
        for each, ruling in pairs
        if not (each["done"] or ruling.change["unknown"]) and each["summary"] != ruling.change["summary"]
    ]
    return "\n".join(lines[:MOST_LISTED])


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
