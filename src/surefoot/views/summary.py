"""A run at a glance: where it stands, what it has cost, what it waits for, and what can be done with it."""

from collections import Counter
from dataclasses import asdict

from surefoot import events as e
from surefoot.engine.runner import undoable
from surefoot.formatting import brief_notes, legible
from surefoot.narration import followed, state_of
from surefoot.values.preview import clip
from surefoot.views.cards import requests
from surefoot.views.plans import count_changes
from surefoot.views.reading import Reading
from surefoot.views.results import chart_of, result
from surefoot.views.values import Data

_REQUESTS = 20
_CHARTS = 12


def summary(reading: Reading, _at: str, _offset: int) -> Data:
    state = reading.state
    start, finish, steps = state.start, state.finish, state.steps.values()
    has_answer = finish is not None and (finish.answer is not None or not finish.error) and finish.status != "cancelled"
    standing = [step for step in undoable(state) if step.undo != "done"]
    asking = next(iter(reading.open_calls.values()), None)
    last = reading.events[-1]
    is_decided = state.waiting and last.kind == "decided"  # By a program that did not go on with it.
    return {
        "id": state.id,
        "seq": reading.seq,
        "goal": clip(start.goal, 10_000),
        "status": state.status,
        "is_over": state.is_over,
        "activity": "Undoing" if state.undoing else asking and f"Asking {asking.asked.model} ({asking.asked.role})",
        "started": start.time.isoformat(),
        "seconds": state.seconds,
        "dry_run": start.dry_run,
        "after": followed(state),
        "fork": state.fork and {"run": state.fork.source, "step": state.fork.step},
        "usage": asdict(state.usage) | {"models": list(dict.fromkeys(each.model for each in state.replies.values()))},
        "states": dict(Counter(map(state_of, steps))),
        "changes": count_changes(reading),
        "answer": result(reading, "answer") if has_answer else None,
        "charts": _charts(reading),
        "notes": list(map(legible, brief_notes(state.tool_notes))),
        "error": clip(finish.error, 8000) if finish and finish.error else None,
        "delay": clip(last.reason, 2000) if isinstance(last, e.RunDelayed) else None,
        "wakes_at": state.wakes_at and state.wakes_at.isoformat(),
        "not_undone": [{"step": s.id, "why": clip(s.undo_error, 300)} for s in steps if s.undo_error][:_REQUESTS],
        "requests": requests(state, _REQUESTS),
        "waiting": len(state.pending),
        "can": {
            "cancel": not state.has_ended,
            "resume": (finish is not None and finish.resumable) or is_decided,
            "undo": len(standing) if not state.undoing else 0,
        },
    }


def _charts(reading: Reading) -> list[Data]:
    """The latest chart of each path, of those that have not been undone."""
    steps = (step for step in reading.state.steps.values() if step.finished and step.undo != "done")
    return list({chart["text"]: chart for step in steps if (chart := chart_of(reading, step))}.values())[-_CHARTS:]
