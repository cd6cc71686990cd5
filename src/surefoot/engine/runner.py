"""Owning a run: taking it as far as it can go, and leaving it in a clear state however that ends."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from surefoot import events as e
from surefoot.engine.attempts import doubt
from surefoot.engine.invoking import in_threads
from surefoot.engine.jobs import idempotency_key
from surefoot.engine.pursuit import Pursuit, Rehearsed, Unreached
from surefoot.engine.session import Session, Watcher
from surefoot.engine.setup import Setup
from surefoot.engine.signals import Escaped, Halt, Suspended
from surefoot.engine.situation import Aim
from surefoot.engine.state import RunState
from surefoot.engine.steps import drop_open_steps
from surefoot.engine.undo import undo_changes
from surefoot.errors import RunBusy, StoreError
from surefoot.journal.leases import Lease
from surefoot.models.base import ModelError
from surefoot.tools.schema import Expected

_STOP_SECONDS = 0.5  # For tools to notice that they are cancelled.


def begin(setup: Setup, run_id: str, events: Sequence[e.Event], watcher: Watcher) -> Session:
    """A new run with these first events."""
    for seq, event in enumerate(events, 1):
        event.run_id, event.seq = run_id, seq
        event.time = event.time if event.time.year > 1970 else datetime.now(UTC)
    state, lease = RunState(events), Lease.new()
    try:
        setup.store.create(run_id, state.start.goal, lease, events)
    except BaseException:
        lease.drop()
        raise
    for event in events:
        watcher.event(event)
    return Session(setup, state, lease, watcher)


def take_over(setup: Setup, state: RunState, watcher: Watcher, *first: e.Event) -> Session:
    """Raises RunBusy if the run has a live owner."""
    lease = Lease.new()
    try:
        setup.store.acquire(state.id, lease)
        for event in setup.store.load(state.id, after=state.seq):
            state.apply(event)
        session = Session(setup, state, lease, watcher)
        session.record(*first, e.RunResumed())
    except BaseException:
        lease.drop()
        raise
    return session


async def advance(session: Session, expected: Expected | None = None) -> None:
    """Until the run has finished or waits for a person. The session is over when this returns or raises."""
    work = asyncio.create_task(_work(session, expected))
    listening = asyncio.create_task(session.listen())
    try:
        try:
            await asyncio.wait([work, session.stopped], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
            else:
                await _stop(session, work)
                _finish_cancelled(session)
        except (StoreError, RunBusy):
            await _stop(session, work)
            raise
        except BaseException as interruption:
            await _stop(session, work)
            _leave(session)
            session.release()
            raise interruption.error if isinstance(interruption, Escaped) else interruption from None
        session.release()
    except BaseException:
        session.abandon()
        raise
    finally:
        listening.cancel()


async def _work(session: Session, expected: Expected | None) -> None:
    state = session.state
    while state.finish is None or state.undoing:
        if state.cancel:
            _finish_cancelled(session)
            continue
        decided = state.decided
        try:
            await (undo_changes(session) if state.undoing else _pursue(session, expected))
        except Suspended:
            await session.changes_ended()
            session.poll()
            if state.decided == decided and not state.cancel:
                session.record(e.RunWaiting(), sync=True)
                return


async def _pursue(session: Session, expected: Expected | None) -> None:
    state, start = session.state, session.state.start
    expected = expected or (None if start.returns is None else Expected(start.returns))
    aim = Aim(start.goal, "", start.background, start.inputs, expected, frozenset(start.untrusted))
    try:
        finished = e.RunFinished(status="done", answer=await Pursuit(session, aim).answer())
    except Rehearsed as rehearsed:
        finished = e.RunFinished(status="done", error=str(rehearsed))
    except Unreached as unreached:
        finished = e.RunFinished(status="failed", answer=unreached.best, error=str(unreached))
    except Halt as halt:
        finished = e.RunFinished(status="failed", answer=halt.answer, error=str(halt), resumable=halt.resumable)
    except ModelError as error:
        end = state.plans[""][-1].end if state.plans[""] else None
        after = f" It was to plan again after: {end.reason}" if end else ""
        finished = e.RunFinished(status="failed", error=f"{error}{after}", resumable=True)
    if not finished.resumable:
        await session.changes_ended()
        drop_open_steps(session, "")
        ahead = state.plans[""][-1].end.ahead if state.plans[""] and state.plans[""][-1].end else []
        for step in (state.steps[step_id] for step_id in ahead):
            if step.call.effect == "read" and step.status != "discarded":
                session.record(e.StepDropped(step=step.id, status="discarded"))
    session.record(finished, sync=True)


async def _stop(session: Session, work: asyncio.Task[None]) -> None:
    """Cancel all that is under way, and give it a moment to end."""
    work.cancel()
    for change in list(session.changes):
        change.cancel()
    deadline = time.monotonic() + _STOP_SECONDS
    await asyncio.wait([work, *session.changes], timeout=_STOP_SECONDS)
    while session.state.cancel and _still_running(session.state) and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    if work.done() and not work.cancelled():
        work.exception()


def _still_running(state: RunState) -> list[str]:
    running = (step for step in state.steps.values() if step.status in ("running", "in_doubt"))
    return [step.id for step in running if (step.call.key or idempotency_key(state.id, step.id)) in in_threads]


def _leave(session: Session) -> None:
    """After Ctrl-C or the like. The run can be resumed, and a write that was cut short waits to be settled."""
    state = session.state
    if state.finish is None:
        writes = [step for step in state.steps.values() if step.unsettled and step.call.effect == "write"]
        for step in writes:
            doubt(session, step)
        if writes:
            session.record(e.RunWaiting(), sync=True)


def _finish_cancelled(session: Session) -> None:
    state = session.state
    if state.cancel is None:
        session.save()  # It was the store that stopped the run, and this raises its error.
        return
    notes = [f"Cancelled by {state.cancel.by}."]
    for step_id in _still_running(state):
        notes.append(f"Step {step_id} ({state.steps[step_id].call.tool}) could not be stopped, and is still running.")
    drop_open_steps(session, "", "cancelled")
    for step in [step for step in state.steps.values() if step.unsettled]:
        notes.append(f"Step {step.id} ({step.call.tool}) may have taken effect.")
        session.record(e.StepDropped(step=step.id, status="in_doubt", reason=step.error))
    session.record(e.RunFinished(status="cancelled", error=" ".join(notes)), sync=True)
