"""The views of steps and events: one step in full, groups of steps as lists, and the journal in words."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from surefoot import events as e
from surefoot.engine.state import RunState, StepRecord, scope_of
from surefoot.journal.rows import payload
from surefoot.models.base import Usage
from surefoot.narration import (
    error_of,
    heading,
    plan_name,
    progress_text,
    remarks,
    state_of,
    typed,
    verdict,
    what_was_said,
)
from surefoot.util.english import counted
from surefoot.values.preview import call_text, clip, preview
from surefoot.views.reading import ModelCall, NotInRun, Reading
from surefoot.views.results import chart_of, result
from surefoot.views.values import Data, paged

SLOWEST = "slowest "
_STEPS = 100
_HISTORY = 50
_ORIGINS = 5
_LINE = re.compile(r"((?:[^:]*>)?)(\d{1,9})\.(\d{1,9})(?::(.*))?", re.DOTALL)


def seconds_of(step: StepRecord) -> float | None:
    return (step.ended - step.started).total_seconds() if step.started and step.ended else None


def trail(reading: Reading, scope: str) -> list[Data]:
    """The steps that a scope is nested in, outermost first."""
    found = []
    while scope:
        call = reading.state.steps[scope[:-1]].call
        task = str(next(iter(call.arguments.values()), ""))
        found.append({"scope": scope, "name": f"{call.tool}: {task[:60]}{'...' * (len(task) > 60)}"})
        scope = scope_of(call.step)
    return found[::-1]


def progress_of(reading: Reading, step: StepRecord) -> Data | None:
    last = reading.history[step.id][-1]
    if step.status != "running" or not isinstance(last, e.StepProgressed):
        return None
    share = last.done / last.total if last.done is not None and last.total else -1.0
    return {"message": clip(progress_text(last), 200), "share": share if 0 <= share <= 1 else None}


def origins(state: RunState, step: StepRecord, untrusted: Mapping[str, Iterable[str]]) -> list[Data]:
    """For each suspect argument, the untrusted tools that it may derive from, and their latest earlier steps."""
    if not untrusted:
        return []
    earlier = [each for each in state.steps.values() if 0 < each.end_seq < step.call.seq]
    found = []
    for argument, tools in untrusted.items():
        sources = [each for each in earlier if each.call.tool in tools][-_ORIGINS:]
        calls = [{"step": each.id, "call": call_text(each.call.tool, each.call.arguments, 80)} for each in sources]
        found.append({"argument": argument, "tools": list(tools), "steps": calls})
    return found


def steps(reading: Reading, at: str, offset: int) -> Data:
    """A group of steps.

    `at` is a line ("2.7"), one tool on a line ("2.7:stock"), or a state ("=failed"). A line may follow a scope.
    After `SLOWEST`, any of those is sorted by time, with the steps that have not ended first.
    """
    is_sorted, at = at.startswith(SLOWEST), at.removeprefix(SLOWEST)
    if at.startswith("="):
        name = f"Steps: {at[1:]}" if at[1:] else "All steps"
        found = [step for step in reading.state.steps.values() if at[1:] in ("", state_of(step))]
    elif match := _LINE.fullmatch(at):
        scope, plan, line, tool = match[1], int(match[2]), int(match[3]), match[4]
        name = f"{tool or 'Steps'} on line {line} of plan {plan}"
        found = [
            step
            for step in reading.steps_in(scope)
            if (step.call.plan, step.call.line) == (plan, line) and tool in (None, step.call.tool)
        ]
    else:
        raise NotInRun(f"{at!r:.80} is not a group of steps.")
    if is_sorted:
        found.sort(key=lambda step: (step.status != "running", -(seconds_of(step) or 0)))
    listed, page = paged(found, offset, _STEPS)
    order = {"is_sorted": is_sorted, "other_order": at if is_sorted else SLOWEST + at}
    return {"name": clip(name, 200), "steps": list(map(_listed, listed)), "page": page, **order}


def _listed(step: StepRecord) -> Data:
    has_result, error = step.finished or step.source, error_of(step)
    return {
        "id": step.id,
        "to": {"step": step.id},
        "state": state_of(step),
        "call": call_text(step.call.tool, step.call.arguments, 100),
        "outcome": clip(error, 120) if error else f"gave {preview(step.result, 100)}" if has_result else "",
        "seconds": seconds_of(step),
    }


def step(reading: Reading, at: str, _offset: int) -> Data:
    record = reading.step(at)
    call, history = record.call, reading.history[at]
    asked = [event for event in history if isinstance(event, e.Requested) and event.details.get("untrusted")]
    scope = scope_of(at)
    return {
        "id": at,
        "tool": clip(call.tool, 200),
        "title": clip(call.title, 1000),
        "state": state_of(record),
        "effect": call.effect,
        "resource": call.resource and clip(call.resource, 200),
        "place": f"Plan {call.plan}, line {call.line}" if reading.is_planned(scope) else "",
        "parent": scope[:-1],
        "inside": f"{at}>" if reading.holds_work(record) else None,
        "arguments": result(reading, f"arguments@{at}") if call.arguments else None,
        "result": result(reading, f"result@{at}") if (record.finished or record.source) else None,
        "chart": chart_of(reading, record),
        "error": clip(error_of(record) or "", 8000) or None,
        "progress": progress_of(reading, record),
        "reuses": record.source,
        "not_undone": record.undo_error and clip(record.undo_error, 2000),
        "untrusted": origins(reading.state, record, asked[-1].details["untrusted"] if asked else {}),
        "is_untrusted": bool(reading.state.tools.get(call.tool, {}).get("untrusted")),
        "started": record.started and record.started.isoformat(),
        "seconds": seconds_of(record),
        "attempts": record.attempts,
        "usage": _usage(reading, record),
        "history": [entry(reading, event) for event in history[-_HISTORY:]],
    }


def _usage(reading: Reading, step: StepRecord) -> Data:
    """The usage of a step's own model calls, and of all that is nested in it."""
    calls: list[ModelCall] = []
    scopes = [f"{step.id}>"]
    for scope in scopes:
        calls += reading.calls.get(scope, ())
        scopes += [f"{inner.id}>" for inner in reading.steps.get(scope, ())]
    replies = [call.reply for call in calls if call.reply]
    total = sum((Usage(1, each.input_tokens, each.output_tokens, each.cost) for each in replies), Usage())
    return asdict(total) | {"models": list(dict.fromkeys(reply.model for reply in replies))}


# The list of events


_EVENTS = 200


def events(reading: Reading, _at: str, offset: int) -> Data:
    listed, page = paged(reading.events, offset, _EVENTS)
    return {"events": [entry(reading, event) for event in listed], "page": page}


def entry(reading: Reading, event: e.Event) -> Data:
    """An event in words. A kind that has no words here is told by its fields."""
    step = getattr(event, "step", None)
    return {
        "seq": event.seq,
        "time": event.time.isoformat(),
        "kind": event.kind.replace("_", " "),
        "step": step if isinstance(step, str) and step in reading.state.steps else None,
        "text": clip(_words(reading, event), 400),
    }


def _words(reading: Reading, event: e.Event) -> str:
    match event:
        case e.RunStarted():
            return event.goal
        case e.RunFinished():
            return event.error or event.status
        case e.StepReached():
            return call_text(event.tool, event.arguments)
        case e.StepFinished():
            return event.error or f"gave {preview(event.result, 200)}"
        case e.StepFailed():
            return typed(event.error, event.types) + " (it is tried again)" * event.retrying
        case e.StepProgressed():
            return progress_text(event)
        case e.StepDropped():
            return ": ".join(filter(None, [event.status.replace("_", " "), event.reason]))
        case e.ToolsNoted():
            return ", ".join(tool["name"] for tool in event.tools)
        case e.ModelAsked():
            return f"{event.model}, as {event.role}"
        case e.ModelReplied():
            return f"{event.model}: {counted(event.input_tokens, 'token')} in, {event.output_tokens:,} out"
        case e.TurnOpened():
            return f"follows run {event.after}"
        case e.NamesRecalled():
            return ", ".join(event.values)
        case e.PlannerTold():
            return counted(len(event.entries), "message")
        case e.PlanAccepted():
            return heading(event)
        case e.PlanEnded():
            return ": ".join(filter(None, [f"{plan_name(event.scope, event.number)}, {event.ending}", event.reason]))
        case e.Requested():
            return event.message
        case e.Decided():
            return verdict(event) + ("" if (said := what_was_said(event)) is None else f": {preview(said, 200)}")
    fields = ((name, value) for name, value in payload(event).items() if name != "step" and value not in (None, ""))
    return " ".join(remarks(event, reading.state)) or ", ".join(f"{k}={preview(v, 100)}" for k, v in fields)
