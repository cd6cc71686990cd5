"""Calling a tool for a step: record, then act; and try again only where that is safe."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.calling import Fault, Prepared, Returned, call_here
from surefoot.engine.doubts import note_doubt, reconcile, settle
from surefoot.engine.jobs import SETTLED, Job
from surefoot.engine.placing import Errand, NotStarted, is_placed, not_started
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.errors import RunBusy, StoreError
from surefoot.tools.arguments import ArgumentError, prepare
from surefoot.tools.context import Declined, Question
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import call_text

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 30.0
_jitter = random.Random()  # Our own, to leave a program's seeded sequence alone.


def prepared(session: Session, job: Job) -> Prepared:
    """Raises ArgumentError. Each attempt gets its own copy of the arguments."""
    assert job.tool
    if mark := session.setup.secrets.mark_in(job.arguments):
        raise ArgumentError(
            f"{job.name}() was not called: its arguments hold {mark}, which only stands for a hidden value and would "
            "be taken for it. Leave that part out, for example by changing only the other lines of a file."
        )
    context = session.context(job.id, job.key)
    return prepare(job.tool, plain(job.arguments), context), context


async def call_tool(session: Session, job: Job, first: Prepared) -> None:
    """Until the step is settled. Raises Suspended if it is in doubt, or if the budget is used up."""
    session.calling += 1
    try:
        if step := session.state.steps.get(job.id):
            _wait_for_reply(session, step)
            await rejoin(session, step)
        if step is None or step.status not in SETTLED:
            await _call_until_settled(session, job, first)
    finally:
        session.calling -= 1


async def _call_until_settled(session: Session, job: Job, first: Prepared) -> None:
    tool, steps = job.tool, session.state.steps
    assert tool
    for retry in range(tool.retries + 1):
        may_retry = retry < tool.retries
        async with session.slots if tool.max_parallel is None else _both_slots(session, tool):
            if job.admit and not await job.admit():
                return
            session.before_acting(listen=job.changes)
            if job.id not in steps or not steps[job.id].attempts:
                session.afford("steps")
            ready = prepared(session, job) if retry else first
            if job.changes:
                session.intend(job.event(e.StepStarted))
            else:
                session.record(job.event(e.StepStarted), commit=is_placed(session, tool))
            attempt = _attempt(session, job, ready, may_retry)
            asked_wait = await (session.shielded(job.id, attempt) if job.changes else attempt)
        if (step := steps[job.id]).status == "done":
            return
        if step.unsettled:
            cause = step.error
            await settle(session, step, rejoins=False)
            if not (step.finished or may_retry):
                message = f"{cause} It did not take effect."
                session.record(e.StepFailed(step=job.id, error=message, types=["TimeoutError", "OSError"]), commit=True)
        if step.status != "retrying":
            return
        back_off = min(_FIRST_WAIT * 2.0 ** min(retry, 20), _LONGEST_WAIT)
        await asyncio.sleep(max(asked_wait or 0, back_off * _jitter.uniform(0.75, 1.25)))


@asynccontextmanager
async def _both_slots(session: Session, tool: Tool) -> AsyncIterator[None]:
    async with session.setup.slots_of(tool), session.slots:
        yield


def _wait_for_reply(session: Session, step: StepRecord) -> None:
    if step.question and (request := session.state.requests.get(step.question)) and not request.decided:
        raise Suspended


async def rejoin(session: Session, step: StepRecord) -> None:
    """If an earlier owner left this step with a worker, wait for it and record what came of it."""
    tool, call = session.setup.catalog.named(step.call.tool), step.call
    if tool is None or tool.queue is None or step.status not in ("running", "in_doubt") or step.id in session.changes:
        return
    if errand := Errand.inherited(session, tool, step):
        if doubt := session.state.requests.get(f"doubt:{step.id}#{step.attempts}"):
            session.record(e.RequestWithdrawn(request=doubt.asked.request))
        job = Job(step.id, call.tool, tool, call.arguments, key=call.key)
        attempt = _attempt_elsewhere(session, job, errand, may_retry=True)
        await (session.shielded(job.id, attempt) if job.changes else attempt)


async def _attempt(session: Session, job: Job, ready: Prepared, may_retry: bool) -> float | None:
    """Gives the wait that the tool asks for before another."""
    assert job.tool
    session.flush()
    if is_placed(session, job.tool):
        errand = Errand(session, job.tool, session.state.steps[job.id])
        errand.offer_step(ready[1])
        return await _attempt_elsewhere(session, job, errand, may_retry)
    call = partial(
        call_here, job.tool, job.arguments, ready, session.setup.secrets, session.thread if job.changes else None
    )
    return await _record_outcome(session, job, call, may_retry)


async def _attempt_elsewhere(session: Session, job: Job, errand: Errand, may_retry: bool) -> float | None:
    step = session.state.steps[job.id]
    try:
        wait = await _record_outcome(session, job, errand.outcome, may_retry, passing=(NotStarted, StoreError, RunBusy))
    except NotStarted:
        session.record(not_started(step), commit=True)
        session.hold_if_draining()
        return None
    except Suspended:
        errand.forget()
        raise
    if not (step.unsettled and errand.is_lost):  # A worker that was only paused may yet say what came of it.
        errand.forget()
    return wait


async def _record_outcome(
    session: Session,
    job: Job,
    call: Callable[[], Awaitable[Returned]],
    may_retry: bool,
    passing: tuple[type[Exception], ...] = (),
) -> float | None:
    """`passing` are the errors that are not the tool's."""
    tool = job.tool
    assert tool
    try:
        with session.trace.in_step(job.id):
            returned = await call()
    except passing:
        raise
    except Question as question:
        scrub = session.setup.secrets.scrub
        details = {"returns": question.schema, "held": question.held, "kept": question.kept}
        about: e.RequestKind = "step" if question.schema is None else "question"
        session.request(question.key, about, scrub(question.text), step=job.id, details=scrub(details))
        raise Suspended from None
    except Declined as declined:
        session.record(e.StepFailed(step=job.id, error=str(declined), denied=True), commit=True)
        return None
    except Exception as error:
        fault = Fault.of(error, tool, session.setup.secrets)
        # A tool that is being cancelled may raise anything, which says nothing of how far it got.
        if tool.effect == "write" and (fault.in_doubt or _is_cancelling()):
            note_doubt(session, session.state.steps[job.id], fault.message, fault.holder)
        elif _is_cancelling():
            raise asyncio.CancelledError from None
        else:
            await _record_failure(session, job, tool, fault, may_retry)
        return fault.after
    finish(session, job, returned)
    return None


async def _record_failure(session: Session, job: Job, tool: Tool, fault: Fault, may_retry: bool) -> None:
    is_write, may_have_happened = tool.effect == "write", job.changes and not fault.refused
    if is_write and may_have_happened and tool.reconcile:
        verdict = await reconcile(session, session.state.steps[job.id])
        if isinstance(verdict, Happened):
            note = f"{call_text(job.name, job.arguments)} took effect, in spite of an error: {fault.message}"
            return finish(session, job, Returned(verdict.result, notes=[note]))
        may_have_happened = not isinstance(verdict, DidNotHappen)
    retrying = may_retry and (fault.is_retry if is_write else fault.transient)
    failed = e.StepFailed(step=job.id, error=fault.message, types=fault.types, retrying=retrying)
    failed.in_doubt = may_have_happened
    return session.record(failed, commit=job.changes)


def _is_cancelling() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def describe(session: Session, error: BaseException) -> str:
    return session.setup.secrets.describe(error)


def finish(session: Session, job: Job, returned: Returned) -> None:
    result, error, notes = returned
    finished = e.StepFinished(step=job.id, result=result, error=error, notes=list(notes))
    (session.conclude if job.changes else session.record)(finished)
