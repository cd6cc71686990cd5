"""Changes that were started, with no word of what came of them. That is found out, and never guessed."""

import asyncio
from functools import partial
from inspect import iscoroutinefunction

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.invoking import keys_under_way, within_timeout
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.journal.leases import Lease
from surefoot.values.codec import plain
from surefoot.values.preview import call_text


def note_doubt(session: Session, step: StepRecord, reason: str | None) -> None:
    """Other processes must know if this one is still inside the call."""
    holder = str(session.lease) if step.call.key in keys_under_way() else None
    session.record(e.StepDropped(step=step.id, status="in_doubt", reason=reason, holder=holder), commit=True)


def ask_about(session: Session, step: StepRecord, more: str = "") -> e.Requested:
    cause = f"It was cut short: {step.error.rstrip('.')}." if step.error else "The run stopped while it was under way."
    message = f"It is not known whether {call_text(step.call.tool, step.call.arguments)} took effect. {cause}{more}"
    return session.request(f"doubt:{step.id}#{step.attempts}", "in_doubt", message, step=step.id).asked


async def settle(session: Session, step: StepRecord) -> None:
    """By its tool's `reconcile` function, or else by a person. Raises Suspended until then."""
    if change := session.changes.get(step.id):
        await asyncio.wait([change])  # A plan lost interest in it and has come back to it.
    verdict = await _reconcile(session, step) if step.unsettled else ""
    if not step.unsettled:
        return  # It has ended, or a person was quicker.
    if isinstance(verdict, str):
        ask_about(session, step, verdict)
        raise Suspended
    request = ask_about(session, step).request
    if isinstance(verdict, Happened):
        decided = e.Decided(request=request, decision="happened", value=verdict.result, by="reconcile")
    else:
        decided = e.Decided(request=request, decision="did_not_happen", by="reconcile")
    session.record(decided, commit=True)


async def _reconcile(session: Session, step: StepRecord) -> Happened | DidNotHappen | str:
    """The verdict, or what to tell a person about why there is none."""
    may_yet_happen = _who_is_inside(step)
    tool, secrets = session.setup.catalog.named(step.call.tool), session.setup.secrets
    if tool is None or tool.reconcile is None:
        return may_yet_happen
    call = partial(tool.reconcile, plain(step.call.arguments), step.call.key)
    try:
        verdict = await within_timeout(tool, call, session.context(step.id), iscoroutinefunction(tool.reconcile))
        verdict = verdict() if verdict is Happened or verdict is DidNotHappen else verdict
        if isinstance(verdict, Happened):
            return Happened(secrets.scrub(plain(verdict.result)))
    except Exception as error:
        return f" Its reconcile function failed: {secrets.describe(error)}"
    return may_yet_happen or (verdict if isinstance(verdict, DidNotHappen) else " Its reconcile function cannot tell.")


def _who_is_inside(step: StepRecord) -> str:
    if step.call.key in keys_under_way():
        return " Its function is still running."
    if step.holder and (holder := Lease.parse(step.holder)).may_be_elsewhere:
        return f" It may still be made by {holder.holder}."
    return ""
