"""Changes that were started, with no word of what came of them. That is found out, and never guessed."""

import asyncio

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.invoking import keys_under_way
from surefoot.engine.jobs import Job
from surefoot.engine.placing import call_hook
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.journal.leases import Lease
from surefoot.values.preview import call_text


def note_doubt(session: Session, step: StepRecord, reason: str | None, holder: str | None = None) -> None:
    """Other processes must know if this one, or a worker that it sent the step to, is still inside the call."""
    holder = holder or (str(session.lease) if step.call.key in keys_under_way() else None)
    session.record(e.StepDropped(step=step.id, status="in_doubt", reason=reason, holder=holder), commit=True)


def ask_about(session: Session, step: StepRecord, more: str = "") -> e.Requested:
    cause = f"It was cut short: {step.error.rstrip('.')}." if step.error else "The run stopped while it was under way."
    message = f"It is not known whether {call_text(step.call.tool, step.call.arguments)} took effect. {cause}{more}"
    return session.request(f"doubt:{step.id}#{step.attempts}", "in_doubt", message, step=step.id).asked


async def settle(session: Session, step: StepRecord, rejoins: bool = True) -> None:
    """By the worker that has it, its tool's `reconcile` function, or else a person. Raises Suspended until then."""
    from surefoot.engine.attempts import rejoin  # It imports this module.

    if change := session.changes.get(step.id):
        await asyncio.wait([change])  # A plan lost interest in it and has come back to it.
    if rejoins:
        await rejoin(session, step)
    verdict = await reconcile(session, step) if step.unsettled else ""
    if step.unsettled:  # Or else it has ended, or a person was quicker.
        _decide(session, ask_about(session, step, verdict if isinstance(verdict, str) else ""), verdict)


async def confirm(session: Session, step: StepRecord, job: Job) -> None:
    """Settle a change that has failed but may have taken effect, before `job` repeats it. See `settle`."""
    key = f"doubt:{step.id}#{step.attempts}"
    verdict = "" if key in session.state.requests else await reconcile(session, step)
    message = (
        f"It is not known whether {call_text(step.call.tool, step.call.arguments)} took effect. "
        f"It failed: {(step.error or '').rstrip('.')}. The run is about to make it again."
    )
    more = verdict if isinstance(verdict, str) else ""
    request = session.request(key, "in_doubt", message + more, step=step.id, details={"before": job.id})
    if request.decided is None:
        _decide(session, request.asked, verdict)


def _decide(session: Session, asked: e.Requested, verdict: Happened | DidNotHappen | str) -> None:
    if isinstance(verdict, str):
        raise Suspended
    if isinstance(verdict, Happened):
        decided = e.Decided(request=asked.request, decision="happened", value=verdict.result, by="reconcile")
    else:
        decided = e.Decided(request=asked.request, decision="did_not_happen", by="reconcile")
    session.record(decided, commit=True)


async def reconcile(session: Session, step: StepRecord) -> Happened | DidNotHappen | str:
    """The verdict, or what to tell a person about why there is none."""
    may_yet_happen = _who_is_inside(step)
    tool, secrets = session.setup.catalog.named(step.call.tool), session.setup.secrets
    if tool is None or tool.reconcile is None:
        return may_yet_happen
    try:
        verdict = await call_hook(session, tool, "reconcile", step, step.call.arguments, step.call.key)
    except Exception as error:
        return f" Its reconcile function failed: {secrets.describe(error)}"
    if verdict:
        return Happened(*verdict)
    return may_yet_happen or (DidNotHappen() if verdict is False else " Its reconcile function cannot tell.")


def _who_is_inside(step: StepRecord) -> str:
    if step.call.key in keys_under_way():
        return " Its function is still running."
    if step.holder and (holder := Lease.parse(step.holder)).may_be_elsewhere:
        return f" It may still be made by {holder.holder}."
    return ""
