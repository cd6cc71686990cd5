"""A run at a glance: where it stands, what it has cost, what it waits for, and what can be done with it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from surefoot import events as e
from surefoot.engine.runner import undoable, why_it_stays
from surefoot.engine.state import RunState, StepRecord
from surefoot.formatting import brief_notes
from surefoot.narration import answer_title, caveat_of, followed, state_of
from surefoot.run import notes_of, rehearsed_changes
from surefoot.tools.catalog import Catalog
from surefoot.values.preview import clip
from surefoot.views.cards import requests
from surefoot.views.change_table import change_in_words
from surefoot.views.plans import count_changes
from surefoot.views.reading import Reading
from surefoot.views.results import chart_of, result
from surefoot.views.totals import sums
from surefoot.views.values import Data
from surefoot.views.wording import call_in_words

_REQUESTS = 20
_CHARTS = 12
_LISTED = 50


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
        "caveat": caveat_of(state),
        "rehearsed": _rehearsed(state) if start.dry_run else None,
        "undone": _listed_steps([step for step in steps if step.undo == "done"]),
        "after": followed(state),
        "chat": start.conversation and {"id": start.conversation, "scope": start.scope},
        "fork": state.fork and {"run": state.fork.source, "step": state.fork.step},
        "usage": asdict(state.usage) | {"models": list(dict.fromkeys(each.model for each in state.replies.values()))},
        "states": dict(Counter(map(state_of, steps))),
        "changes": count_changes(reading),
        "answer": reading.kept("answer", finish and finish.seq, lambda: result(reading, "answer"))
        if has_answer
        else None,
        "answer_title": answer_title(state),
        "charts": _charts(reading),
        "notes": brief_notes(notes_of(state, call_in_words)),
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


def undo_preview(state: RunState, catalog: Catalog) -> Data:
    """The changes that an undo with these tools would take back, and those that would stay, each with the reason."""
    standing = [step for step in undoable(state) if step.undo != "done"]
    why = {step.id: why_it_stays(step, catalog.named(step.call.tool)) for step in standing}
    return {
        "back": _listed_steps([step for step in standing if not why[step.id]]),
        "stay": _listed_steps([step for step in standing if why[step.id]], lambda step: f": {why[step.id]}"),
        "unsettled": _listed_steps(list(state.unsettled())),
    }


def _rehearsed(state: RunState) -> Data:
    changes = rehearsed_changes(state)
    calls = [(each["tool"], each["arguments"] | each.get("unknown", {})) for each in changes]
    return _listing(map(change_in_words, changes), calls, {each["tool"] for each in changes if not each["certain"]})


def _listed_steps(steps: list[StepRecord], remark: Callable[[StepRecord], str] = lambda _: "") -> Data:
    lines = (call_in_words(step.call.tool, step.call.arguments) + remark(step) for step in steps)
    return _listing(lines, [(step.call.tool, step.call.arguments) for step in steps])


def _listing(
    lines: Iterable[str], calls: Sequence[tuple[str, Mapping[str, Any]]], uncertain: Collection[str] = ()
) -> Data:
    shown = [clip(line, 400) for line in islice(lines, _LISTED)]
    return {"lines": shown, "total": len(calls), "sums": list(islice(sums(calls, uncertain), _LISTED))}


def _charts(reading: Reading) -> list[Data]:
    """The latest chart of each path, of those that have not been undone."""
    steps = (step for step in reading.state.steps.values() if step.finished and step.undo != "done")
    return list({chart["text"]: chart for step in steps if (chart := chart_of(reading, step))}.values())[-_CHARTS:]
