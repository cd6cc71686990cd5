"""Calling a tool for a step: record, then act; and try again only where that is safe."""

import asyncio
import random
from collections.abc import Callable
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from surefoot import events as e
from surefoot.engine.doubts import note_doubt, settle
from surefoot.engine.failures import is_transient, leaves_doubt, type_names
from surefoot.engine.invoking import within_timeout
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.errors import Retry
from surefoot.tools.arguments import is_async, prepare
from surefoot.tools.context import Declined, Question, ToolContext
from surefoot.values.codec import plain
from surefoot.values.preview import clip

Prepared = tuple[Callable[[], Any], ToolContext]
_FIRST_WAIT = 0.1
_LONGEST_WAIT = 30.0
_jitter = random.Random()  # Our own, to leave a program's seeded sequence alone.


def prepared(session: Session, job: Job) -> Prepared:
    """Raises ArgumentError. Each attempt gets its own copy of the arguments."""
    assert job.tool
    context = session.context(job.id, job.key)
    return prepare(job.tool, plain(job.arguments), context), context


async def call_tool(session: Session, job: Job, first: Prepared) -> None:
    """Until the step is settled. Raises Suspended if it is in doubt, or if the budget is used up."""
    tool, steps = job.tool, session.state.steps
    assert tool
    _wait_for_reply(session, job)
    for retry in range(tool.retries + 1):
        may_retry = retry < tool.retries
        async with session.setup.slots_of(tool), session.slots:
            if job.admit and not await job.admit():
                return
            session.before_acting(listen=job.changes)
            if job.id not in steps or not steps[job.id].attempts:
                session.afford("steps")
            ready = prepared(session, job) if retry else first
            session.record(job.event(e.StepStarted), sync=job.changes)
            attempt = _attempt(session, job, ready, may_retry)
            asked_wait = await (session.shielded(job.id, attempt) if job.changes else attempt)
        if (step := steps[job.id]).unsettled:
            cause = step.error
            await settle(session, step)
            if not (step.finished or may_retry):
                message = f"{cause} It did not take effect."
                session.record(e.StepFailed(step=job.id, error=message, types=["TimeoutError", "OSError"]), commit=True)
        if step.status != "retrying":
            return
        back_off = min(_FIRST_WAIT * 2.0 ** min(retry, 20), _LONGEST_WAIT)
        await asyncio.sleep(max(asked_wait or 0, back_off * _jitter.uniform(0.75, 1.25)))


def _wait_for_reply(session: Session, job: Job) -> None:
    step = session.state.steps.get(job.id)
    if step and step.question and (request := session.state.requests.get(step.question)) and not request.decided:
        raise Suspended


async def _attempt(session: Session, job: Job, ready: Prepared, may_retry: bool) -> float | None:
    """Gives the wait that the tool asks for before another."""
    tool, (call, context) = job.tool, ready
    assert tool
    awaits = is_async(tool)
    try:
        with session.trace.in_step(job.id):
            result = await within_timeout(tool, call if awaits else partial(_to_its_end, call), context, awaits)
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
        message = describe(session, error)
        # A tool that is being cancelled may raise anything, which says nothing of how far it got.
        if tool.effect == "write" and (leaves_doubt(error) or _is_cancelling()):
            note_doubt(session, session.state.steps[job.id], message)
        elif _is_cancelling():
            raise asyncio.CancelledError from None
        else:
            retrying = may_retry and (isinstance(error, Retry) if tool.effect == "write" else is_transient(error))
            failed = e.StepFailed(step=job.id, error=message, types=type_names(error), retrying=retrying)
            failed.in_doubt = job.changes and leaves_doubt(error)
            session.record(failed, commit=job.changes)
        return error.after if isinstance(error, Retry) else None
    finish(session, job, result, await _rejection(session, job, result, context) if tool.verify else None)
    return None


async def _rejection(session: Session, job: Job, result: Any, context: ToolContext) -> str | None:
    """Why the tool's `verify` function will not have this result."""
    assert job.tool and job.tool.verify
    verify = job.tool.verify
    try:
        call = partial(verify, plain(job.arguments), plain(result))
        verdict = await within_timeout(job.tool, call, context, iscoroutinefunction(verify))
    except Exception as error:
        verdict = describe(session, error)
    if verdict is None or (verdict and not isinstance(verdict, str)):
        return None
    reason = f": {clip(session.setup.secrets.scrub(verdict), 2000)}" if verdict else "."
    return f"{job.name} ran, but its result did not pass its check{reason}"


def _is_cancelling() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _to_its_end(call: Callable[[], Any]) -> Any:
    """A generator's work is done only as it is read, which must not be on the event loop."""
    result = call()
    return plain(result) if hasattr(result, "gi_frame") else result


def describe(session: Session, error: BaseException) -> str:
    return session.setup.secrets.describe(error)


def finish(session: Session, job: Job, result: Any, rejection: str | None = None) -> None:
    try:
        finished = e.StepFinished(step=job.id, result=session.setup.secrets.scrub(plain(result)), error=rejection)
    except Exception as error:
        message = f"{job.name} did its work, but its result cannot be kept: {describe(session, error)}."
        finished = e.StepFinished(step=job.id, error=message)
    session.record(finished, commit=job.changes)
