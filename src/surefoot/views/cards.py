"""A request to a person, as its card shows it: what is asked, and what came of it."""

from surefoot import events as e
from surefoot.engine.gate import choices
from surefoot.engine.state import RequestRecord, RunState
from surefoot.formatting import legible
from surefoot.narration import around_changes
from surefoot.values.preview import call_text, clip
from surefoot.views.change_table import ChangeTable, cell, change_in_words
from surefoot.views.forms import Form
from surefoot.views.steps import origins
from surefoot.views.values import Data
from surefoot.views.wording import call_in_words, in_words, label

_SAID = 2000  # Characters of a reply or a reason.
_FRACTIONAL = ("cost", "seconds")


def requests(state: RunState, most: int | None = None) -> list[Data]:
    """What waits for a person, with all that the decision rests on."""
    return [card(state, each) for each in list(state.pending.values())[:most]]


def card(state: RunState, request: RequestRecord) -> Data:
    asked, details = request.asked, request.asked.details
    data: Data = {
        "run": state.id,
        "goal": clip(state.start.goal, 300),
        "id": asked.request,
        "kind": asked.about,
        "message": clip(_message(state, asked), 20_000),
        "asked": asked.time.isoformat(),
        "plan": asked.plan,
        "flows": details.get("flows", []),
        "is_from_tool": "held" in details,  # The words are the tool's own.
        "is_undo": bool(details.get("undo")),
    }
    if asked.changes:
        data["groups"] = list(ChangeTable(asked.changes).groups())
    if asked.about == "in_doubt":
        data["consequences"] = consequences(state, asked)
    if asked.about == "stuck":
        plans = state.plans.get("", [])
        data["plan"] = plans[-1].accepted.text if plans else ""
    if asked.about == "plan":
        effects = {note["spelling"]: note["effect"] for note in state.tools.values()}
        data["changing"] = [name for name, effect in effects.items() if effect != "read"]
    if "spent" in details:
        spent = details["spent"].items()
        data["spent"] = [{"name": label(name), "used": used, "limit": state.budget.get(name)} for name, used in spent]
    if asked.step and (step := state.steps.get(asked.step)):
        data |= {"step": step.id, "tool": step.call.tool, "title": clip(step.call.title, 300)}
        if step.call.effect != "built-in" and not asked.changes:
            given = step.call.arguments.items()
            data["arguments"] = [{"name": name, "label": label(name)} | cell(value) for name, value in given]
        data["untrusted"] = origins(state, step, details.get("untrusted", {}))
    if form := reply_form(asked):
        data["form"] = form.data()
    return dict(legible(data))


def consequences(state: RunState, doubt: e.Requested) -> str:
    """What each answer leads to."""
    if doubt.details.get("undo"):
        return "If the undo happened, the change counts as undone. If not, the undo is tried again."
    if state.undoing:
        return "If it happened, it is undone with the run, if it can be. If not, there is nothing to undo."
    if state.cancel:
        return "The run is being cancelled, so this is not tried again, whether it happened or not."
    if "before" in doubt.details:
        return "If it happened, it is not made again. If not, the run goes on to make it."
    return "If it happened, the run goes on. If not, it is tried again."


def _message(state: RunState, asked: e.Requested) -> str:
    """Without the calls and figures that the card shows in words."""
    if asked.changes:
        return _reworded(state, "\n".join(around_changes(asked)).strip())
    if asked.about == "in_doubt" and (step := state.steps.get(asked.step or "")):
        return asked.message.replace(call_text(step.call.tool, step.call.arguments), f"“{label(step.call.tool)}”", 1)
    return "The budget is used up." if asked.about == "budget" else asked.message


def _reworded(state: RunState, text: str) -> str:
    """What has changed since an earlier yes names changes and reads. Here they are put in words."""
    for request in state.requests.values() if "(" in text else ():
        for change in (each for each in request.asked.changes or () if each["summary"] in text):
            text = text.replace(f" {change['summary']}", f" {change_in_words(change)}")
        for call in (state.whole(step).call for step in (request.expired.compared if request.expired else ())):
            written, words = (write(call.tool, call.arguments) for write in (call_text, call_in_words))
            text = text.replace(f" {written}", f" {words}")
    return text


def reply_form(asked: e.Requested) -> Form | None:
    if asked.about == "question":
        return Form(asked.details["returns"], title="Your answer")
    if asked.about == "stuck":
        return Form({"type": "string"}, title="Advice for the planner")
    if asked.about != "budget":
        return None
    limits = {
        name: {
            "type": "number" if name in _FRACTIONAL else "integer",
            "title": f"New limit on {label(name).lower()}",
            "exclusiveMinimum": round(used + 0.00005, 4) if name in _FRACTIONAL else used,
        }
        for name, used in asked.details["spent"].items()
    }
    return Form({"type": "object", "properties": limits, "required": list(limits)})


def find_request(state: RunState, request_id: str) -> RequestRecord | None:
    """One that is open or decided. A run forgets those that it has withdrawn."""
    return next((each for each in state.requests.values() if each.asked.request == request_id), None)


def outcome(state: RunState, request: RequestRecord | None) -> Data | None:
    """Who decided what. None while the request is open."""
    if request is None:
        why = f"Cancelled by {state.cancel.by}." if state.cancel else state.finish and state.finish.error
        return {"decision": "withdraw", "said": legible(clip(why or "", _SAID))}
    if (decided := request.decided) is None:
        return None
    data: Data = {"decision": decided.decision, "by": decided.by, "time": decided.time.isoformat()}
    if decided.decision == "approve" and (changes := request.asked.changes):
        table, chosen = ChangeTable(changes), list(choices(changes, decided))
        data["count"] = len(chosen)
        data["left_out"] = [change["id"] for change, is_left_out, _ in chosen if is_left_out]
        data["amended"] = {
            change["id"]: {name: table.cell(change, name, value) for name, value in amended.items()}
            for change, _, amended in chosen
            if amended
        }
    elif decided.decision != "edit" and decided.value not in (None, ""):
        data["said"] = clip(in_words(decided.value), _SAID)
    return dict(legible(data))
