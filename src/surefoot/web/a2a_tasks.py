"""Runs as A2A tasks, and messages as decisions."""

import json
import re
from contextlib import suppress
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus
from pydantic import ValidationError

from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Happened, Reply
from surefoot.errors import SurefootError
from surefoot.events import Status
from surefoot.remote.parts import data_in, parts_of, text_in, text_part
from surefoot.run import Request, Run
from surefoot.tools.annotations import annotation
from surefoot.web.shapes import NewDecision

STATES: dict[Status, TaskState] = {
    "running": TaskState.TASK_STATE_WORKING,
    "waiting": TaskState.TASK_STATE_INPUT_REQUIRED,
    "done": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
_HOW = {
    "plan": 'Reply "approve", or "deny" and why.',
    "step": 'Reply "approve", or "deny" and why.',
    "in_doubt": 'Reply "happened" or "did not happen".',
    "budget": 'Reply "approve" for as much again, a new limit, or "deny".',
    "stuck": 'Reply with advice, "approve" to try again, or "deny" to stop.',
}
_WORDS: dict[str, Decision] = {
    **dict.fromkeys(("approve", "approved", "yes", "y", "ok"), Approve()),
    "happened": Happened(),
    "did not happen": DidNotHappen(),
}
_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def asked_in(run: Run) -> Request | None:
    """A task asks one thing at a time."""
    return run.pending[0] if run.status == "waiting" and run.pending else None


def task_of(run: Run, context: str) -> Task:
    request, state = asked_in(run), STATES[run.status]
    status = TaskStatus(state=TaskState.TASK_STATE_WORKING if run.status == "waiting" and not request else state)
    if run._state.active_at:
        status.timestamp.FromDatetime(run._state.active_at)
    if words := _question(run, request) if request else run.error:
        status.message.CopyFrom(said(run.id, context, request.id if request else "end", words))
    goal = text_part(run.goal or run._state.start.plan or "")
    first = Message(message_id=f"{run.id}-goal", task_id=run.id, context_id=context, role=Role.ROLE_USER, parts=[goal])
    task = Task(id=run.id, context_id=context, status=status, history=[first])
    if run.status == "done":
        task.artifacts.append(Artifact(artifact_id="answer", name="answer", parts=parts_of(run.answer)))
    return task


def said(run_id: str, context: str, name: str, words: str) -> Message:
    parts = [text_part(words)]
    return Message(message_id=f"{run_id}-{name}", task_id=run_id, context_id=context, role=Role.ROLE_AGENT, parts=parts)


def _question(run: Run, request: Request) -> str:
    """With all that the decision rests on, since the message alone cuts long arguments short."""
    details = run._state.pending[request.id].asked.details
    lines = [request.message, request.plan, *details.get("flows", ())]
    if request.kind == "step":
        lines.append(f"Its arguments: {text_part(request.arguments).text}")
    if request.kind == "question" and details["returns"].get("type") != "string":
        lines.append(f"Reply with JSON of the type {annotation(details['returns'])}.")
    return "\n\n".join(line.strip() for line in (*lines, _HOW.get(request.kind)) if line)


def wanted_by(parts: list[Part]) -> tuple[str, str | None]:
    """The goal, and a written plan if there is one. Other data is a part of the goal."""
    texts, plan = [text_in(parts)], None
    for data in data_in(parts):
        if isinstance(data, dict) and data.keys() == {"plan"} and isinstance(data["plan"], str):
            plan = data["plan"]
        else:
            texts.append(text_part(data).text)
    return "\n\n".join(filter(None, texts)), plan


def readings(parts: list[Part], request: Request) -> list[Decision]:
    """What a reply may mean, the most literal first. Only a plain yes approves: "yes, but ..." does not."""
    for data in data_in(parts):
        if not (isinstance(data, dict) and "decision" in data):
            return [Reply(data)]
        try:
            return [NewDecision.model_validate(data).made()]
        except ValidationError:
            return [Reply(data)]
    text = text_in(parts)
    word = re.sub(r"[\s_]+", " ", text.lower()).strip(" .!")
    if request.kind != "question":
        if word in _WORDS:
            return [_WORDS[word]]
        if denial := re.fullmatch(
            r"\s*(?:deny|denied|no|n)(?:\s*$|[\s]*[,:.!]\s*|(?<=deny)\s+)(.*)", text, re.I | re.S
        ):
            return [Deny(denial[1].strip())]
        if request.kind not in ("budget", "stuck"):
            raise SurefootError("That is not a decision.")
    values: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        values.append(json.loads(text))
    return [Reply(value) for value in (*values, *([_TRUTHS[word]] if word in _TRUTHS else []))]
