"""Events in words, as the command, the page and the MCP server all tell them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from surefoot import events as e
from surefoot.engine.change_sets import in_words
from surefoot.engine.runner import undoable
from surefoot.engine.state import RunState, StepRecord
from surefoot.formatting import duration, moment, whole
from surefoot.values.preview import call_text, clip, preview
from surefoot.values.types import marked_as_left_out, marked_steps

_AUTHORS = {
    "person": "given as text",
    "editor": "as a person edited it",
    "plan": "by the planner",
    "skill": "from a skill",
    "cache": "from the cache",
    "auto": "to call the solver",
    "solver": "by the solver",
    "mender": "mended from the world model",
    "repair": "as the world model repaired it",
}
_DECISIONS = {
    "approve": "approved",
    "deny": "denied",
    "edit": "edited",
    "reply": "answered",
    "happened": "settled as having happened",
    "did_not_happen": "settled as not having happened",
}


def plan_name(scope: str, number: int) -> str:
    return f"Plan {number}" + (f" of step {scope[:-1]}" if scope else "")


def heading(plan: e.PlanAccepted) -> str:
    author = _AUTHORS.get(plan.author) or f"by the strategy {plan.author}"
    patch = f", in place of line {plan.patches['line']}" if plan.patches else ""
    return f"{plan_name(plan.scope, plan.number)}, {author}{patch}"


def followed(state: RunState) -> str | None:
    """The run before this one, by `after=` or in its conversation."""
    return state.opened.after if state.opened else state.start.after


def state_of(step: StepRecord) -> str:
    return "undone" if step.undo == "done" else step.status.replace("_", " ")


def around_changes(asked: e.Requested) -> tuple[str, str]:
    """What a request's message says before the list of its changes, and after it."""
    lines = in_words("", asked.changes or []).partition("\n")[2]  # Without their heading.
    before, listed, after = asked.message.partition(f":\n{lines}")
    return (before.rpartition("\n")[0].strip(), after.strip()) if listed else ("", asked.message.partition("\n")[2])


def caveat_of(state: RunState) -> str | None:
    """Why a run's status and answer are not the whole truth: "dry run", "undone" or "partly undone"."""
    if state.start.dry_run:
        return "dry run"
    if not any(step.undo == "done" for step in state.steps.values()):
        return None
    return "undone" if all(step.undo == "done" for step in undoable(state)) else "partly undone"


def standing(status: str, caveat: str | None) -> str:
    """A status with its caveat. A run that has one is never just "done"."""
    return status if not caveat else caveat if status == "done" else f"{status} ({caveat})"


def answer_title(state: RunState) -> str:
    """What its answer is: one that was undone or only rehearsed may claim changes that do not stand."""
    if state.finish and state.finish.status != "done":
        return "Best attempt"
    return {None: "Answer", "dry run": "What it would answer"}.get(caveat_of(state), "Answer before the undo")


def error_of(step: StepRecord) -> str | None:
    return typed(step.error, step.types) if step.error and step.status in ("failed", "retrying") else step.error


def typed(error: str, types: Sequence[str]) -> str:
    """An error after its type, without which a KeyError is only its key."""
    return error if not types or error.startswith(types[0]) else f"{types[0]}: {error}"


def time_of(step: StepRecord) -> str:
    return duration((step.ended - step.started).total_seconds()) if step.started and step.ended else ""


def step_call(step: StepRecord, size: int = 200) -> str:
    text = call_text(step.call.tool, step.call.arguments, size)
    needs_left_out = step.status == "skipped" and step.error  # A dry run gives no reason for what it skips.
    return str(marked_as_left_out(text, marked_steps(text))) if needs_left_out else text


def step_line(step: StepRecord) -> str:
    outcome = f": {clip(error, 300)}" if (error := error_of(step)) else ""
    if step.status in ("done", "reused"):
        outcome = f" -> {preview(step.result, 100)}"
    call, time = step_call(step), time_of(step)
    return f"{state_of(step):<9} {step.id}  {call}{outcome}{time and f' ({time})'}"


def progress_text(event: e.StepProgressed) -> str:
    amount = " of ".join(f"{each:,.6g}" for each in (event.done, event.total) if each is not None)
    return f"{event.message} ({amount})" if event.message and amount else event.message or amount


def sleeping(until: datetime) -> str:
    return f"The run sleeps until {moment(until)} {until.astimezone():%Z}."


def verdict(decided: e.Decided) -> str:
    words = f"{_DECISIONS[decided.decision]} by {'the policy' if decided.by == e.POLICY else decided.by}"
    choices = decided.value if decided.decision == "approve" and isinstance(decided.value, dict) else {}
    parts = [f"only {', '.join(choices['only']) or 'none'}"] if "only" in choices else []
    parts += [f"with {amended(choices['arguments'])}"] if "arguments" in choices else []
    return f"{words} ({'; '.join(parts)})" if parts else words


def what_was_said(decided: e.Decided) -> Any:
    """Its feedback, reply, result or limits, or None. `verdict` tells the choices among changes."""
    is_choice = decided.decision == "approve" and {"only", "arguments"} & set(decided.value or ())
    return None if is_choice or decided.decision == "edit" or decided.value == "" else decided.value


def amended(amendments: Mapping[str, Mapping[str, Any]]) -> str:
    values = ((number, *pair) for number, each in amendments.items() for pair in each.items())
    return ", ".join(f"{number}.{name}={whole(value)}" for number, name, value in values)


def remarks(event: e.Event, state: RunState) -> list[str]:
    """What is worth saying of an event that is not a step's or a plan's ordinary progress."""
    match event:
        case e.RunStarted() if event.recalled and event.plan is not None:
            return [f"Skill {call_text(event.recalled['name'], event.inputs)}"]
        case e.RunForked():
            return [f"Forked from run {event.source}, just before step {event.step}."]
        case e.Steered():
            return [f"{event.by} said: {clip(event.text, 300)}"]
        case e.TranscriptFolded():
            return ["The oldest turns were folded into a summary, to fit the model's window."]
        case e.RunWaiting() if event.until:
            return [sleeping(event.until)]
        case e.ApprovalExpired():
            return ["The reads behind the approved changes have grown old, so they are made again."]
        case e.Requested() if renewed := event.details.get("renews"):
            return [f"The changes are the same, so the yes to {renewed} stands."]
        case e.ModelDelayed():
            return [event.reason + (f" Trying again in {duration(event.seconds)}." if event.seconds else "")]
        case e.PlanRejected():
            return ["A plan was sent back:", *(f"  {problem}" for problem in event.problems[:20])]
        case e.PlanEnded() if event.ending in _ENDINGS:
            return [f"{plan_name(event.scope, event.number)} {_ENDINGS[event.ending]}: {event.reason}"]
        case e.Reviewed() if event.lesson and event.subject == "result":
            return [f"The critic rejected the result of step {event.key.removeprefix('result:')}: {event.lesson}"]
        case e.StrategyChanged() | e.RunDelayed():
            return [event.reason]
        case e.Observed() if event.surprises:
            return [f"The world has changed: {', '.join(event.surprises)}."]
        case e.WorldNoted() if event.message:
            return [event.message]
        case e.StepRefuted():
            return [f"Step {event.step}: {event.error}"]
        case e.UndoEnded() if event.error is None:
            call = state.steps[event.step].call
            return [f"Undid step {event.step}: {call_text(call.tool, call.arguments)}"]
    return []


_ENDINGS = {
    "failed": "failed",
    "unsound": "was not run",
    "repeats": "was not run",
    "replan": "asks for a new plan",
    "rejected": "gave an answer that the critic rejected",
}
