"""Owning a run: taking it as far as it can go, and leaving it in a clear state however that ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import idempotency_key
from surefoot.engine.plan_loop import PlanLoop, Rehearsed, Unreached
from surefoot.engine.session import HELD_WAIT, Session, Setup
from surefoot.engine.signals import Escaped, Halt, Suspended
from surefoot.engine.state import NOT_STARTED, OPEN, RunState, StepRecord
from surefoot.engine.step_runner import ask_about, call_hook, drop_open_steps, note_doubt, settle, who_is_inside
from surefoot.engine.threads import keys_under_way
from surefoot.engine.tool_call import Fault
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.models.base import ModelError
from surefoot.protocols import Goal, Watcher
from surefoot.tools.result_types import Expected
from surefoot.tools.tool import Tool
from surefoot.util import clock
from surefoot.values.preview import call_text

_STOP_SECONDS = 0.5  # For tools to notice that they are cancelled.
_LEAVE_SECONDS = 3.0  # For an interrupted run to be put in order. After that, it is let go of as it is.
_leaving: dict[str, asyncio.Task[None]] = {}  # By run.
Announce = Callable[[str], Awaitable[None]] | None


async def begin(
    setup: Setup,
    run_id: str,
    events: Sequence[e.Event],
    watcher: Watcher,
    key: str | None = None,
    announce: Announce = None,
) -> Session:
    """Store a new run with these first events. Those that a fork has copied keep their times."""
    for seq, event in enumerate(events, 1):
        event.run_id, event.seq, event.time = run_id, seq, event.time if event.seq else clock.now()
    session = Session(setup, RunState(events), watcher, is_new=True)
    async with _closed_on_error(session):
        await _announce(session, announce)
        create = partial(setup.store.create, run_id, session.state.start.goal, session.journal.lease, events, key)
        await session.journal.claim(create, sync=key is not None)
        for event in events:
            watcher.event(event)
    return session


async def take_over(
    setup: Setup,
    state: RunState,
    watcher: Watcher,
    *first: e.Event,
    announce: Announce = None,
    is_queued: bool = False,
    deps: Any = None,
    cancels: bool = False,
) -> Session:
    """Become the owner of a stored run. Raises RunBusy if it has a live one."""
    store = setup.store
    await _has_left(state.id)
    with suppress(*[SurefootError] * bool(cancels or state.cancel or announce)):  # Those call no tool here.
        setup = await setup.for_run(setup, state.start, deps)
    session = Session(await store.soon(partial(setup.for_scope, setup, state.scope)), state, watcher)
    session.journal.is_queued = is_queued
    async with _closed_on_error(session):
        stalled = await session.journal.claim(partial(store.acquire, state.id, session.journal.lease))
        for event in await store.soon(partial(store.load, state.id, after=state.seq)):
            state.apply(event)
        if first or not state.is_over:  # Another process may just have finished it.
            await _announce(session, None if state.cancel else announce)
            session.record(*first, e.RunResumed(), commit=True)
        for step in state.unsettled() if stalled else ():
            reason = f"its owner, process {stalled and stalled.pid}, stalled"
            session.record(
                e.StepDropped(step=step.id, status="in_doubt", reason=reason, holder=str(stalled)), commit=True
            )
        await session.journal.flush()
    return session


async def _announce(session: Session, announce: Announce) -> None:
    if announce:
        await announce(session.state.id)
        session.journal.is_queued = True


@asynccontextmanager
async def _closed_on_error(session: Session) -> AsyncIterator[None]:
    try:
        yield
    except BaseException:
        session.close()
        await session.journal.closed(_LEAVE_SECONDS)
        raise


async def advance(session: Session, expected: Expected | None = None) -> None:
    """Work until the run has finished, waits for a person or is drained. The session is then over, however it ends."""
    work = asyncio.create_task(_work(session, expected))
    polling = asyncio.create_task(session.journal.poll())
    try:
        await asyncio.wait([work, session.stopped], return_when=asyncio.FIRST_COMPLETED)
        if work.done() and not work.cancelled():
            work.result()
            for hook in session.hooks:
                await hook.on_rest()
        else:
            await _stop(session, work)
            _finish_cancelled(session)
        if session.watcher_error is None:
            await session.journal.release()
        if session.watcher_error:
            raise session.watcher_error
    except BaseException as interruption:
        session.stop()
        # In a task of its own, as anyio cancels this one again at every wait.
        leaving = _leaving[session.state.id] = asyncio.create_task(_leave(session, work))
        leaving.add_done_callback(lambda _: _let_go(session, polling))
        leaving.add_done_callback(lambda _: _leaving.pop(session.state.id, None))
        await asyncio.wait([leaving], timeout=_LEAVE_SECONDS)
        _let_go(session, polling)
        if isinstance(interruption, Escaped):
            raise interruption.error from None
        raise
    polling.cancel()
    session.close()
    await session.journal.closed()
    session.journal.detach()


async def _work(session: Session, expected: Expected | None) -> None:
    state = session.state
    while state.finish is None or state.undoing:
        if state.cancel:
            _finish_cancelled(session)
            continue
        has_news, session.wakes_at = partial(_has_news, session, state.decided), None
        try:
            await (undo_changes(session) if state.undoing else _pursue(session, expected))
        except Suspended:
            await session.changes_ended()
            if session.held_back:
                if await session.journal.release(unless=lambda: state.cancel):
                    return
            elif not has_news():
                session.record(e.RunWaiting(until=session.wakes_at), sync=True)
                await session.journal.flush()  # Whoever answers at once is heard without a new owner.
                if await session.journal.release(unless=has_news):
                    return
                session.record(e.RunResumed())


def _has_news(session: Session, decided_before: int) -> bool:
    is_due = session.wakes_at is not None and session.wakes_at - clock.now() < HELD_WAIT / 2
    return session.state.decided != decided_before or session.state.cancel is not None or is_due


async def _pursue(session: Session, expected: Expected | None) -> None:
    for hook in session.hooks:
        await hook.before_work()
    state, start, opened = session.state, session.state.start, session.state.opened
    expected = expected or (None if start.returns is None else Expected(start.returns))
    aim = Goal(start.goal, "", start.background, start.inputs, expected, frozenset(start.untrusted), start.recalled)
    if start.after or start.history or start.attachments:
        aim = replace(aim, carries=frozenset(["an attachment" if start.attachments else "an earlier run"]))
    if opened:
        carried = {name: frozenset(sources) for name, (_, sources) in opened.names.items()}
        aim = replace(aim, untrusted=frozenset(opened.untrusted), carried=carried)
    try:
        finished = e.RunFinished(status="done", answer=await PlanLoop(session, aim).answer())
    except Rehearsed as rehearsed:
        finished = e.RunFinished(status="done", error=str(rehearsed))
    except Unreached as unreached:
        finished = e.RunFinished(status="failed", answer=unreached.best, error=str(unreached))
    except Halt as halt:
        finished = e.RunFinished(status="failed", answer=halt.answer, error=str(halt), resumable=halt.resumable)
    except ModelError as error:
        after = f" It was to plan again after: {state.last_end.reason}" if state.last_end else ""
        finished = e.RunFinished(status="failed", error=f"{error}{after}", resumable=True)
    await session.changes_ended()
    if not finished.resumable:
        drop_open_steps(session, "")
        end = state.last_end
        for step in (state.steps[step_id] for step_id in (end.ahead if end else ())):
            if not (step.changes or step.has_effect) and step.status != "discarded":
                session.record(e.StepDropped(step=step.id, status="discarded"))
        finished.error = " ".join(filter(None, [finished.error, *_leave_in_doubt(session)])) or None
    for hook in session.hooks:
        await hook.before_finish(finished)
    if state.is_steered and finished.status == "done" and state.last_end and state.last_end.ending == "answer":
        return  # A message has come at the last moment, and the planner is to see it.
    # A flush is slow, and a run that has only read loses nothing if its end must be worked out again.
    session.record(finished, commit=True, sync=any(step.changes for step in state.steps.values()))


async def _stop(session: Session, work: asyncio.Task[None]) -> None:
    """Cancel all that is under way, and give it a moment to end."""
    session.stop()
    tasks = [work, *session.changes.values()]
    for task in tasks:
        task.cancel()
    deadline = time.monotonic() + _STOP_SECONDS
    await asyncio.wait(tasks, timeout=_STOP_SECONDS)
    while session.state.cancel and _still_running(session.state) and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    if work.done() and not work.cancelled():
        work.exception()


def _still_running(state: RunState) -> list[StepRecord]:
    keys = keys_under_way()
    steps = (step for step in state.steps.values() if step.status in OPEN)
    return [step for step in steps if (step.call.key or idempotency_key(state.id, step.id)) in keys]


async def _leave(session: Session, work: asyncio.Task[None]) -> None:
    """After Ctrl-C or the like. The run can be resumed, and a write that was cut short waits to be settled."""
    await _stop(session, work)
    _note_interruption(session)
    with suppress(Exception):  # What is not recorded now is found by whoever resumes.
        await session.journal.release()
    session.close()
    await session.journal.closed()


def _let_go(session: Session, polling: asyncio.Task[None]) -> None:
    """The same with no waiting, for when the loop is ending or the store is slow. It may be called again."""
    polling.cancel()
    _note_interruption(session)
    session.close()


def _note_interruption(session: Session) -> None:
    state = session.state
    if session.journal.failure or not session.journal.is_owner:
        return
    for step in state.unsettled() if state.finish is None else ():
        if step.call.effect == "write":
            note_doubt(session, step, step.error)
            ask_about(session, step, who_is_inside(step))
    if state.pending and not state.waiting:
        session.record(e.RunWaiting(until=session.wakes_at), sync=True)


async def _has_left(run_id: str) -> None:
    """Wait until this loop has let go of a run that was interrupted."""
    if (leaving := _leaving.get(run_id)) and leaving.get_loop() is asyncio.get_running_loop():
        await asyncio.wait([leaving])


def _finish_cancelled(session: Session) -> None:
    state = session.state
    if state.cancel is None:
        return  # A failure of the store or the watcher has stopped the run, and is raised next.
    notes = [f"Cancelled by {state.cancel.by}."]
    for step in _still_running(state):
        notes.append(f"Step {step.id} ({step.call.tool}) could not be stopped, and was still running then.")
    drop_open_steps(session, "", "cancelled")
    notes += _leave_in_doubt(session)
    session.record(e.RunFinished(status="cancelled", error=" ".join(notes)), sync=True)


def _leave_in_doubt(session: Session) -> list[str]:
    """For a run that ends with changes unsettled. Gives what its error must say of them."""
    steps = session.state.unsettled()
    for step in steps:
        note_doubt(session, step, step.error)
    return [f"Step {step.id} ({step.call.tool}) may have taken effect." for step in steps]


# Undo: changes are taken back newest first. A compensation is a write, and never repeated blindly.


def undoable(state: RunState) -> list[StepRecord]:
    """A fork leaves the changes that it inherited to the run that made them."""
    since = state.fork.seq if state.fork else 0
    changes = [step for step in state.steps.values() if step.changes and step.call.seq > since]
    finished_keys = {step.call.key for step in changes if step.finished}
    steps = [step for step in changes if step.finished or (step.uncertain and step.call.key not in finished_keys)]
    return sorted(steps, key=lambda step: step.start_seq, reverse=True)


async def undo_changes(session: Session) -> None:
    state = session.state
    for step in state.unsettled():
        await settle(session, step)
    drop_open_steps(session, "", "cancelled")
    for step in undoable(state):
        while step.undo in (None, "started"):
            if step.undo == "started":
                call = call_text(step.call.tool, step.call.arguments)
                message = f"It is not known whether undoing {call} took effect."
                key = f"undo:{step.id}#{step.undo_attempts}"
                session.decision(key, "in_doubt", message, step=step.id, details={"undo": True})
            else:
                await _undo(session, step)
    session.record(e.UndoFinished(), sync=True)


def why_it_stays(step: StepRecord, tool: Tool | None) -> str | None:
    """The reason that an undo would not take this change back, if there is one."""
    if not step.finished:
        return f"{step.call.tool} failed, but may have taken effect."
    if tool is None:
        return f"{step.call.tool} is not among this agent's tools."
    return None if tool.undo else f"{step.call.tool} has no undo function."


async def _undo(session: Session, step: StepRecord) -> None:
    tool = session.setup.catalog.named(step.call.tool)
    if why := why_it_stays(step, tool):
        session.record(e.UndoEnded(step=step.id, error=why))
        return
    assert tool
    if not iscoroutinefunction(tool.undo):
        await session.threads.need_own()
    session.may_act()
    session.record(e.UndoStarted(step=step.id), sync=True)
    await session.before_acting(or_else=e.UndoEnded(step=step.id, error=NOT_STARTED))
    try:
        await call_hook(session, tool, "undo", step, step.call.arguments, step.result)
    except Exception as error:
        if session.transport and session.transport.takes(tool) and isinstance(error, StoreError | RunBusy):
            raise  # It is not the tool's, and says nothing of how far that got.
        if not (fault := Fault.of(error, tool, session.setup.secrets)).in_doubt:
            session.record(e.UndoEnded(step=step.id, error=fault.message), commit=True)
    else:
        session.record(e.UndoEnded(step=step.id), commit=True)
