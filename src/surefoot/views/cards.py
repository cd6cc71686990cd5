"""A request to a person, as its card shows it."""

import re
from typing import Any

from surefoot.decisions import Change
from surefoot.engine.state import RequestRecord, RunState
from surefoot.formatting import legible, visible, whole
from surefoot.tools.annotations import annotation
from surefoot.values.codec import readable
from surefoot.values.preview import clip
from surefoot.views.steps import origins
from surefoot.views.values import Data

_ARGUMENT = 100_000  # Characters. What is approved must be what was shown, so a longer one is marked as cut.
_LISTED = re.compile(r"\n +\d+  .*")  # A change's line in a message.


def requests(state: RunState, most: int | None = None) -> list[Data]:
    """What waits for a person, with all that the decision rests on."""
    found: list[Data] = legible([_request(state, each) for each in list(state.pending.values())[:most]])
    return found


def _request(state: RunState, request: RequestRecord) -> Data:
    asked, details = request.asked, request.asked.details
    data: Data = {
        "run": state.id,
        "goal": clip(state.start.goal, 300),
        "id": asked.request,
        "kind": asked.about,
        "message": asked.message if asked.changes else clip(asked.message, 20_000),
        "asked": asked.time.isoformat(),
        "plan": asked.plan,
        "flows": details.get("flows", []),
        "is_from_tool": "held" in details,  # The words are the tool's own.
        "is_undo": bool(details.get("undo")),
    }
    if asked.changes:
        data["message"] = clip(_LISTED.sub("", asked.message), 20_000)
        data["changes"] = [_change(Change._of(each)) for each in asked.changes]
    if asked.about == "stuck":
        plans = state.plans.get("", [])
        data["plan"] = plans[-1].accepted.text if plans else ""
    if asked.about == "plan":
        effects = {note["spelling"]: note["effect"] for note in state.tools.values()}
        data["changing"] = [name for name, effect in effects.items() if effect != "read"]
    if details.get("returns") is not None:
        data |= {"returns": readable(details["returns"]), "type": annotation(details["returns"])}
    if "spent" in details:
        spent = details["spent"].items()
        data["spent"] = [{"name": name, "used": used, "limit": state.budget.get(name)} for name, used in spent]
    if asked.step:
        step = state.steps[asked.step]
        data |= {"step": step.id, "tool": step.call.tool, "title": clip(step.call.title, 300)}
        if step.call.effect != "built-in":
            data["arguments"] = [_argument(name, value) for name, value in step.call.arguments.items()]
        data["untrusted"] = origins(state, step, details.get("untrusted", {}))
    return data


def _change(change: Change) -> Data:
    facts = {name: getattr(change, name) for name in ("id", "summary", "diff", "warnings", "unknown", "certain")}
    facts |= {"done": change.done, "may_repeat": change.may_repeat, "undoable": change.undoable}
    return facts | {"arguments": [_argument(name, value) for name, value in change.arguments.items()]}


def _argument(name: str, value: Any) -> Data:
    """An argument to approve. Text keeps its line breaks. Any other character that cannot be seen is written out."""
    is_prose = isinstance(value, str) and "\n" in value.strip()
    text = value if is_prose else whole(value)
    lines = clip(text, _ARGUMENT).split("\n")
    return {"name": name, "text": "\n".join(map(visible, lines)), "is_cut": len(text) > _ARGUMENT}
