"""Taking a run's changes back, newest first. A compensation is a write, and never repeated blindly."""

from surefoot import events as e
from surefoot.engine.calling import Fault
from surefoot.engine.doubts import settle
from surefoot.engine.placing import call_hook, is_placed
from surefoot.engine.session import Session
from surefoot.engine.state import RunState, StepRecord
from surefoot.engine.steps import drop_open_steps
from surefoot.errors import RunBusy, StoreError
from surefoot.values.preview import call_text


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


async def _undo(session: Session, step: StepRecord) -> None:
    tool = session.setup.catalog.named(step.call.tool)
    if tool is None or tool.undo is None or not step.finished:
        why = "has no undo function" if tool else "is not among this agent's tools"
        why = why if step.finished else "failed, but may have taken effect"
        session.record(e.UndoEnded(step=step.id, error=f"{step.call.tool} {why}."))
        return
    session.before_acting(listen=False)
    session.record(e.UndoStarted(step=step.id), sync=True)
    try:
        await call_hook(session, tool, "undo", step, step.call.arguments, step.result)
    except Exception as error:
        if is_placed(session, tool) and isinstance(error, StoreError | RunBusy):
            raise  # It is not the tool's, and says nothing of how far that got.
        if not (fault := Fault.of(error, tool, session.setup.secrets)).in_doubt:
            session.record(e.UndoEnded(step=step.id, error=fault.message), commit=True)
    else:
        session.record(e.UndoEnded(step=step.id), commit=True)
