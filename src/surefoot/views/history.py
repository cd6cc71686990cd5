"""The journal in words, one entry for each event. A kind that has no words here is told by its fields."""

from surefoot import events as e
from surefoot.journal.rows import payload
from surefoot.narration import heading, plan_name, progress_text, remarks, verdict
from surefoot.util.english import counted
from surefoot.values.preview import call_text, clip, preview
from surefoot.views.reading import Reading
from surefoot.views.values import Data, paged

_EVENTS = 200


def events(reading: Reading, _at: str, offset: int) -> Data:
    listed, page = paged(reading.events, offset, _EVENTS)
    return {"events": [entry(reading, event) for event in listed], "page": page}


def entry(reading: Reading, event: e.Event) -> Data:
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
            return event.error + " (it is tried again)" * event.retrying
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
        case e.PlanAccepted():
            return heading(event)
        case e.PlanEnded():
            return ": ".join(filter(None, [f"{plan_name(event.scope, event.number)}, {event.ending}", event.reason]))
        case e.Requested():
            return event.message
        case e.Decided():
            says_more = event.value not in (None, "") and event.decision != "edit"
            return verdict(event) + f": {preview(event.value, 200)}" * says_more
    fields = ((name, value) for name, value in payload(event).items() if name != "step" and value not in (None, ""))
    return " ".join(remarks(event, reading.state)) or ", ".join(f"{k}={preview(v, 100)}" for k, v in fields)
