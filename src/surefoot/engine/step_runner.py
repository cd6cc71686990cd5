"""Performing one step, whoever asks for it: a plan, a nested plan or an executor. Every safeguard applies here.

A tool's step goes down through `perform` (is it settled already?), `_use_tool` (arguments and approval), `call_tool`
(attempts, each recorded first) and `_attempt`, to `tool_call.call_here`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.jobs import SETTLED, Job, idempotency_key, outcome_of, type_names
from surefoot.engine.repeats import Repeats, question
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Suspended
from surefoot.engine.state import NOT_STARTED, OPEN, REPEATED, STEERED, StepRecord
from surefoot.engine.threads import Turns, keys_under_way
from surefoot.engine.tool_call import Fault, Prepared, call_here, context_of, describe, hook_here, kept
from surefoot.engine.tool_snapshot import note_tools
from surefoot.errors import Refused, RunBusy, StoreError
from surefoot.evaluator.calls import Outcome
from surefoot.journal.leases import Lease
from surefoot.protocols import NotStarted, RemoteCall, Returned
from surefoot.tools.arguments import ArgumentError, is_async, prepare
from surefoot.tools.context import Declined, Question
from surefoot.tools.tool import Tool
from surefoot.util import backoff
from surefoot.values.codec import encode, plain
from surefoot.values.preview import call_text
from surefoot.values.types import MARK, marked_steps

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 30.0


async def perform(session: Session, job: Job) -> Outcome:
    """Raises Suspended if the step waits for a person. Performing it again then goes on from where it was."""
    steps = session.state.steps
    if (step := steps.get(job.id)) and step.unsettled and (step.call.effect == "write" or step.id in session.changes):
        await settle(session, step)
    if _is_stopped(session, job) and (step is None or (step.status == "waiting" and not step.held)):
        stop_for_message(session, job)
    elif step is None or step.status not in SETTLED:
        is_settled = step is None and job.repeats and await _settled_by_the_past(session, job, job.repeats)
        job.key = (step and step.call.key) or job.key or _key(session, job)
        if not is_settled and not _skipped(session, job):
            await (_use_tool(session, job) if job.tool and not job.nested else _run_built_in(session, job))
    for hook in session.step_hooks:
        if hook.holds_back(steps[job.id]):
            await hook.review_result(job, steps[job.id])
    return outcome_of(steps[job.id])


async def perform_all(session: Session, jobs: list[Job]) -> None:
    """Side by side. One that must wait does not cut the others short."""
    for ended in await asyncio.gather(*(perform(session, job) for job in jobs), return_exceptions=True):
        if isinstance(ended, BaseException):
            raise ended


def _is_stopped(session: Session, job: Job) -> bool:
    return session.state.is_steered and not job.is_trial


def stop_for_message(session: Session, job: Job) -> None:
    """As a denial does, it ends the plan at this step, and nothing after it is changed."""
    _reach(session, job)
    session.record(e.StepFailed(step=job.id, error=STEERED, denied=True))


def _key(session: Session, job: Job) -> str:
    for hook in session.step_hooks:
        if key := hook.earlier_key(job):
            return key
    return idempotency_key(session.state.id, job.id)


def _reach(session: Session, job: Job) -> None:
    if job.id not in session.state.steps:
        session.record(job.event())


async def _settled_by_the_past(session: Session, job: Job, rule: Repeats) -> bool:
    """Whether the step has taken an earlier one's outcome, or has been sent back as a possible repeat."""
    while not (source := rule.source(job)) and (earlier := rule.uncertain(job)):
        if earlier.call.effect == "idempotent" and rule.earlier.is_same(job.name, job.arguments, earlier):
            job.key = earlier.call.key  # Under which the two calls are one change.
            break
        await confirm(session, earlier, job)
    if source:
        session.record(job.event(), e.StepReused(step=job.id, source=source.id))
    elif source := rule.repeated(job):
        session.record(job.event(), e.StepFailed(step=job.id, error=question(job, source), types=[REPEATED]))
    return source is not None


def _skipped(session: Session, job: Job) -> bool:
    """In a dry run no change is made. In any run, no step is taken that needs the result of a skipped one."""
    state, reason = session.state, None
    if state.start.dry_run and (job.changes or MARK in encode(job.arguments)):
        if job.gate and ">" in job.id and job.changes:
            job.gate.waiting[job.id] = job
    else:
        marked = map(state.steps.get, marked_steps(encode(job.arguments))) if state.has_left_out else ()
        if (needed := next((step for step in marked if step and step.status == "skipped"), None)) is None:
            return False
        reason = f"It needs the result of step {needed.id}, which was not taken."
    _reach(session, job)
    session.record(e.StepDropped(step=job.id, status="skipped", reason=reason))
    return True


async def _use_tool(session: Session, job: Job) -> None:
    tool = job.tool
    assert tool
    if tool.name not in session.state.tools:
        note_tools(session, [tool])
    try:
        if step := session.state.steps.get(job.id):
            job = job if step.call.planned is None else job.amended(step.call.arguments)
        else:
            for hook in session.step_hooks:
                job = await hook.before_call(job)
        first = prepared(session, job)
    except (ArgumentError, Refused) as error:
        _fail(session, job, error)
        return
    if job.gate and (job.is_routine or job.needs_a_look):
        if (admitted := await job.gate.admit(job)) is None:
            return
        try:
            job, first = admitted, first if admitted is job else prepared(session, admitted)
        except ArgumentError as error:
            _fail(session, job, error)
            return
    call: Callable[[], Awaitable[None]] = partial(call_tool, session, job, first)
    for hook in session.step_hooks:
        call = partial(hook.around_call, job, call)
    await call()


async def _run_built_in(session: Session, job: Job) -> None:
    if (step := session.state.steps.get(job.id)) is None or not step.attempts:
        if job.gate and job.is_routine and not await job.gate.admit(job):
            return
        session.budget.afford("steps")
        session.record(job.event(e.StepStarted))
    try:
        result = await (job.nested.perform if job.nested else session.setup.steps[job.name].run)(session, job)
    except (StoreError, RunBusy):
        raise
    except Denied as denial:
        await settle_changes(session, f"{job.id}>")
        session.record(e.StepFailed(step=job.id, error=str(denial), denied=True))
    except Exception as error:
        await settle_changes(session, f"{job.id}>")
        _fail(session, job, error)
    else:
        finish(session, job, kept(job.name, result, session.setup.secrets))


def _fail(session: Session, job: Job, error: BaseException) -> None:
    _reach(session, job)
    session.record(e.StepFailed(step=job.id, error=describe(session, error), types=type_names(error)))


async def settle_changes(session: Session, scope: str) -> None:
    """Before anyone plans on or finishes, what came of every change that was started must be known."""
    await session.changes_ended(scope)
    # An idempotent change that was cut short, and is between attempts, must be finished under its own key too.
    steps = (step for step in session.state.steps.values() if step.id.startswith(scope))
    for step in [step for step in steps if step.unsettled or (step.uncertain and step.status == "retrying")]:
        tool = session.setup.catalog.named(step.call.tool)
        if step.call.effect == "write" or tool is None:
            await settle(session, step)
        else:
            call = step.call
            job = Job(step.id, call.tool, tool, call.arguments, call.title, call.plan, call.line, key=call.key)
            job.planned = call.planned
            await call_tool(session, job, prepared(session, job))


def drop_requests(session: Session, scope: str) -> None:
    for request in list(session.state.pending.values()):
        asked = request.asked
        waiting = asked.details.get("before") if asked.about == "in_doubt" else asked.step
        waiting = asked.details["scope"] if asked.changes is not None else waiting
        if waiting is not None and waiting.startswith(scope):
            session.record(e.RequestWithdrawn(request=asked.request))


def drop_open_steps(session: Session, scope: str, status: Literal["discarded", "cancelled"] = "discarded") -> None:
    """Nothing will come back for these, or for what they asked. A change in doubt stays so."""
    drop_requests(session, scope)
    for step in list(session.state.steps.values()):
        if step.status in OPEN and not step.unsettled and step.id.startswith(scope):
            session.record(e.StepDropped(step=step.id, status="in_doubt" if step.held and step.changes else status))


# Attempts: record, then act; and try again only where that is safe


def prepared(session: Session, job: Job) -> Prepared:
    """Raises ArgumentError. Each attempt gets its own copy of the arguments."""
    assert job.tool
    if mark := session.setup.secrets.mark_in(job.arguments):
        raise ArgumentError(
            f"{job.name}() was not called: its arguments hold {mark}, which only stands for a hidden value and would "
            "be taken for it. Leave that part out, for example by changing only the other lines of a file."
        )
    context = context_of(session, job.id, job.key)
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
        held = await _take_slots(session, job, tool)
        try:
            if job.admit and not await job.admit():
                return
            session.may_act()
            if job.id not in steps or not steps[job.id].attempts:
                if _is_stopped(session, job):
                    stop_for_message(session, job)
                    return
                session.budget.afford("steps")
            ready = prepared(session, job) if retry else first
            session.record(job.event(e.StepStarted), commit=_is_remote(session, tool), sync=job.changes)
            attempt = _attempt(session, job, ready, may_retry)
            asked_wait = await (session.shielded(job.id, attempt) if job.changes else attempt)
        finally:
            for slots in held:
                slots.release()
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
        await asyncio.sleep(max(asked_wait or 0, backoff.delay(retry + 1, _FIRST_WAIT, _LONGEST_WAIT)))


async def _take_slots(session: Session, job: Job, tool: Tool) -> list[asyncio.Semaphore | Turns]:
    """Wait for a turn by every bound that applies, so that a call's time-out never runs while it is queued."""
    needs_thread = not (is_async(tool) or _is_remote(session, tool))
    if needs_thread and job.changes and session.threads.own is None:
        await session.threads.need_own()
    if tool.max_parallel or (job.changes and session.threads.is_counted and not session.changes):
        needs_thread = False  # Its threads are bounded already.
    held: list[asyncio.Semaphore | Turns] = []
    try:
        for slots in (session.setup.slots_of(tool), session.slots, session.threads.calls if needs_thread else None):
            if slots and await slots.acquire():
                held.append(slots)
    except BaseException:
        for slots in held:
            slots.release()
        raise
    return held


def _is_remote(session: Session, tool: Tool) -> bool:
    return session.transport is not None and session.transport.takes(tool)


async def call_hook(session: Session, tool: Tool, hook: str, step: StepRecord, *operands: Any) -> Any:
    """Call a tool's `undo` or `reconcile`, where the tool itself is called. See `hook_here`."""
    if session.transport and session.transport.takes(tool):
        return await session.transport.call_hook(tool, hook, step, list(operands))
    thread = session.threads.own if hook == "undo" else None
    return await hook_here(tool, hook, list(operands), context_of(session, step.id), session.setup.secrets, thread)


def _wait_for_reply(session: Session, step: StepRecord) -> None:
    if step.question and (request := session.state.requests.get(step.question)) and not request.decided:
        raise Suspended


async def rejoin(session: Session, step: StepRecord) -> None:
    """If an earlier owner left this step with a worker, wait for it and record what came of it."""
    tool, call = session.setup.catalog.named(step.call.tool), step.call
    if not (tool and session.transport) or step.status not in ("running", "in_doubt") or step.id in session.changes:
        return
    if remote := await session.transport.inherited(tool, step):
        if doubt := session.state.requests.get(f"doubt:{step.id}#{step.attempts}"):
            session.record(e.RequestWithdrawn(request=doubt.asked.request))
        job = Job(step.id, call.tool, tool, call.arguments, key=call.key)
        attempt = _attempt_elsewhere(session, job, remote, may_retry=True)
        await (session.shielded(job.id, attempt) if job.changes else attempt)


async def _attempt(session: Session, job: Job, ready: Prepared, may_retry: bool) -> float | None:
    """Call the tool once, and record the outcome. Gives the wait that the tool asks for before another attempt."""
    assert job.tool
    if job.changes or session.journal.owes:
        await session.before_acting(or_else=not_started(job.id))
        if _is_stopped(session, job) and session.state.steps[job.id].attempts == 1:  # It came with that commit.
            stop_for_message(session, job)
            return None
    if session.transport and session.transport.takes(job.tool):
        remote = session.transport.call(job.tool, session.state.steps[job.id], ready[1])
        return await _attempt_elsewhere(session, job, remote, may_retry)
    thread = session.threads.own if job.changes else None
    call = partial(call_here, job.tool, job.arguments, ready, session.setup.secrets, thread)
    return await _call_and_record(session, job, call, may_retry)


async def _attempt_elsewhere(session: Session, job: Job, remote: RemoteCall, may_retry: bool) -> float | None:
    step = session.state.steps[job.id]
    try:
        wait = await _call_and_record(
            session, job, remote.outcome, may_retry, passing=(NotStarted, StoreError, RunBusy)
        )
    except NotStarted:
        session.record(not_started(step.id), commit=True)
        session.hold_if_draining()
        return None
    except Suspended:
        await remote.forget()
        raise
    if not (step.unsettled and remote.is_lost):  # A worker that was only paused may yet say what came of it.
        await remote.forget()
    return wait


def not_started(step: str) -> e.StepFailed:
    return e.StepFailed(step=step, error=NOT_STARTED, retrying=True)


async def _call_and_record(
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
        returned = await (_within_hooks(session, job, call) if session.step_hooks else call())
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
        for hook in session.step_hooks if session.state.steps[job.id].status == "failed" else ():
            await hook.after_failure(job, fault.message)
        return fault.after
    for hook in session.step_hooks:
        returned = await hook.after_call(job, returned)
    finish(session, job, returned)
    return None


async def _within_hooks(session: Session, job: Job, call: Callable[[], Awaitable[Returned]]) -> Returned:
    with ExitStack() as around:
        for hook in session.step_hooks:
            around.enter_context(hook.around_attempt(job.id))
        return await call()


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


def finish(session: Session, job: Job, returned: Returned) -> None:
    result, error, notes = returned
    finished = e.StepFinished(step=job.id, result=result, error=error, notes=list(notes))
    session.record(finished, commit=job.changes or not session.journal.is_rushed)


# Doubts: what came of a change is found out, and never guessed


def note_doubt(session: Session, step: StepRecord, reason: str | None, holder: str | None = None) -> None:
    """Other processes must know if this one, or a worker that it sent the step to, is still inside the call."""
    holder = holder or (str(session.journal.lease) if step.call.key in keys_under_way() else None)
    session.record(e.StepDropped(step=step.id, status="in_doubt", reason=reason, holder=holder), commit=True)


def ask_about(session: Session, step: StepRecord, more: str = "") -> e.Requested:
    cause = f"It was cut short: {step.error.rstrip('.')}." if step.error else "The run stopped while it was under way."
    message = f"It is not known whether {call_text(step.call.tool, step.call.arguments)} took effect. {cause}{more}"
    return session.request(f"doubt:{step.id}#{step.attempts}", "in_doubt", message, step=step.id).asked


async def settle(session: Session, step: StepRecord, rejoins: bool = True) -> None:
    """By the worker that has it, its tool's `reconcile` function, or else a person. Raises Suspended until then."""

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
    may_yet_happen = who_is_inside(step)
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


def who_is_inside(step: StepRecord) -> str:
    if step.call.key in keys_under_way():
        return " Its function was still running when this was asked."
    if step.holder and (holder := Lease.parse(step.holder)).may_be_elsewhere:
        return f" It may still be made by {holder.holder}."
    return ""
