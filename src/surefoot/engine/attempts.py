"""Calling a tool for a step: record, then act; retry what is safe to; and never guess what came of a write."""

import asyncio
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.invoking import Pace, in_threads, invoke, is_transient, leaves_doubt, type_names
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.errors import Retry
from surefoot.tools.arguments import is_async, prepare
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import call_text, clip

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 30.0
_LONGEST_ERROR = 4000
_jitter = random.Random()  # Our own, to leave a program's seeded sequence alone.


def prepared(session: Session, job: Job) -> tuple[Callable[[], Any], ToolContext]:
    """Raises ArgumentError. Each attempt gets its own copy of the arguments."""
    assert job.tool
    context = ToolContext(job.key, session.state.id, job.id, session.setup.secrets.get)
    return prepare(job.tool, plain(job.arguments), context), context


async def call_tool(session: Session, job: Job, first: tuple[Callable[[], Any], ToolContext]) -> None:
    """Until the step is settled. Raises Suspended if it is in doubt."""
    tool = job.tool
    assert tool
    steps = session.state.steps
    for retries_left in range(tool.retries, -2, -1):
        if (step := steps.get(job.id)) and step.unsettled and step.call.effect == "write":
            cause = step.error
            await settle(session, step, tool)
            if step.finished:
                return
            if retries_left < 0:
                message = f"{cause} It did not take effect."
                session.record(e.StepFailed(step=job.id, error=message, types=["TimeoutError", "OSError"]), commit=True)
                return
        call, context = first if retries_left == tool.retries else prepared(session, job)
        async with session.setup.slots_of(tool), session.slots:
            if job.changes:
                await session.before_acting()
            if step is None or not step.attempts:
                session.afford("steps")
            session.record(job.event(e.StepStarted), sync=job.changes)
            attempt = _attempt(session, job, call, context, may_retry=retries_left > 0)
            asked_wait = await (session.shielded(job.id, attempt) if job.changes else attempt)
        if (step := steps[job.id]).status == "retrying":
            back_off = min(_FIRST_WAIT * 2.0 ** min(tool.retries - retries_left, 20), _LONGEST_WAIT)
            await asyncio.sleep(max(asked_wait or 0, back_off * _jitter.uniform(0.75, 1.25)))
        elif not step.unsettled:
            return


async def _attempt(
    session: Session, job: Job, call: Callable[[], Any], context: ToolContext, may_retry: bool
) -> float | None:
    """Gives the wait that the tool asks for before another."""
    tool = job.tool
    assert tool
    try:
        result = await timed(tool, call if is_async(tool) else partial(_to_its_end, call), is_async(tool), context)
    except Exception as error:
        message = describe(session, error)
        if tool.effect == "write" and leaves_doubt(error):
            session.record(e.StepDropped(step=job.id, status="in_doubt", reason=message), commit=True)
            return None
        retrying = may_retry and (isinstance(error, Retry) if tool.effect == "write" else is_transient(error))
        failed = e.StepFailed(step=job.id, error=message, types=type_names(error), retrying=retrying)
        session.record(failed, commit=job.changes)
        return error.after if isinstance(error, Retry) else None
    finish(session, job, result)
    return None


def _to_its_end(call: Callable[[], Any]) -> Any:
    """A generator's work is done only as it is read, which must not be on the event loop."""
    result = call()
    return plain(result) if hasattr(result, "gi_frame") else result


async def timed(tool: Tool, call: Callable[[], Any], awaits: bool, context: ToolContext) -> Any:
    pace = tool._compiled.get("pace") or tool._compiled.setdefault("pace", Pace())
    try:
        if tool.timeout is None:
            return await invoke(call, is_async=awaits, key=context.key, pace=pace)
        async with asyncio.timeout(tool.timeout) as deadline:
            return await invoke(call, is_async=awaits, key=context.key, pace=pace)
    except TimeoutError:
        if tool.timeout is None or not deadline.expired():
            raise
        context._cancel()
        raise TimeoutError(f"{tool.name} timed out after {tool.timeout:g} s.") from None
    except asyncio.CancelledError:
        context._cancel()
        raise


def describe(session: Session, error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return clip(session.setup.secrets.scrub(text or type(error).__name__), _LONGEST_ERROR)


def finish(session: Session, job: Job, result: Any) -> None:
    try:
        finished = e.StepFinished(step=job.id, result=session.setup.secrets.scrub(plain(result)))
    except Exception as error:
        message = f"{job.name} did its work, but its result cannot be kept: {describe(session, error)}."
        finished = e.StepFinished(step=job.id, error=message)
    session.record(finished, commit=job.changes)


async def settle(session: Session, step: StepRecord, tool: Tool | None) -> None:
    """Find out whether a write took effect: from its `reconcile` function, or else from a person."""
    verdict, trouble = await _reconcile(session, step, tool)
    request = doubt(session, step, trouble)
    if request is None:
        return  # A person was quicker.
    if verdict is None:
        raise Suspended
    if isinstance(verdict, Happened):
        decided = e.Decided(request=request, decision="happened", value=verdict.result, by="reconcile")
    else:
        decided = e.Decided(request=request, decision="did_not_happen", by="reconcile")
    session.record(decided, commit=True)


def doubt(session: Session, step: StepRecord, more: str = "") -> str | None:
    """Ask what came of it. Gives the request's id, unless that is settled."""
    cause = step.error or "The run stopped while it was under way."
    call = call_text(step.call.tool, step.call.arguments)
    message = f"It is not known whether {call} took effect. {cause}{more}"
    request = session.request(f"doubt:{step.id}#{step.attempts}", "in_doubt", message, step=step.id)
    return None if request.decided else request.asked.request


async def _reconcile(
    session: Session, step: StepRecord, tool: Tool | None
) -> tuple[Happened | DidNotHappen | None, str]:
    still_running = step.call.key in in_threads
    running = " Its function is still running." if still_running else ""
    if tool is None or tool.reconcile is None:
        return None, running
    context = ToolContext("", session.state.id, step.id, session.setup.secrets.get)
    try:
        verdict = await timed(tool, partial(tool.reconcile, plain(step.call.arguments), step.call.key), False, context)
        verdict = verdict() if verdict is Happened or verdict is DidNotHappen else verdict
        if isinstance(verdict, Happened):
            return Happened(session.setup.secrets.scrub(plain(verdict.result))), ""
    except Exception as error:
        return None, f" Its reconcile function failed: {describe(session, error)}"
    if isinstance(verdict, DidNotHappen) and not still_running:  # If it is, it may happen yet.
        return verdict, ""
    return None, running or " Its reconcile function cannot tell."
