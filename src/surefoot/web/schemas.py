"""The API's request and response bodies, from which its OpenAPI document is made, and the status of each error."""

import json
import logging
from base64 import b64decode
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from surefoot.attachments import MOST, Attachment
from surefoot.background import OtherTools
from surefoot.decisions import Change
from surefoot.engine.approvals import NoSuchRequest, Settled
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.events import Approval, RequestKind, Status
from surefoot.journal.store import NoSuchRun
from surefoot.models.base import Usage
from surefoot.plan.problems import Problem, Unsound
from surefoot.run import Step
from surefoot.run_setups import FunctionFailed
from surefoot.values.preview import clip

DecisionName = Literal["approve", "deny", "edit", "reply", "happened", "did_not_happen"]
Cursor = Annotated[str | None, Field(description="The `cursor` for the next page, if there is one.")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewRun(_Body):
    goal: str | None = None
    plan: str | None = Field(None, description="A written plan, which needs no model.")
    after: str | None = Field(None, description="The id of an earlier run that this one may refer to.")
    dry_run: bool = Field(False, description="Make the reads, and only list the changes.")


class File(_Body):
    name: str = Field(min_length=1, max_length=255)
    data: str = Field(description="Its bytes, in base64.")
    media_type: str | None = Field(None, max_length=255, description="By default, what its name says.")


def attachment(name: str, data: str, media_type: str | None) -> Attachment:
    try:
        return Attachment(name, b64decode("".join(data.split()), validate=True), media_type)
    except ValueError:
        raise Refusal(422, f"The data of the attachment {name!r:.80} is not base64.") from None


class NewMessage(_Body):
    text: str = ""
    attachments: list[File] = Field([], max_length=MOST)
    history: list[dict[str, Any]] = Field([], description="OpenAI-style messages from elsewhere, for the first turn.")
    steer: bool = Field(False, description="Give it to the turn that is under way, if there is one.")


class Actor(_Body):
    by: str | None = Field(None, max_length=200, description="Who, for the journal. It counts only with the token.")


class NewDecision(Actor):
    decision: DecisionName
    value: Any = Field(None, description="Feedback for deny, a plan for edit, the reply, or a result for happened.")
    only: list[str | int] | None = Field(None, description="With approve: the ids of the changes to make.")
    arguments: dict[str, dict[str, Any]] | None = Field(None, description="With approve: new values, by a change's id.")


class Fork(_Body):
    step: str = Field(description="The id of the first step to do anew.")


class Check(_Body):
    plan: str
    run: str | None = Field(None, description="With `request`, it is checked as an edit of that request's plan.")
    request: str | None = None
    after: str | None = Field(None, description="It is checked as a follow-up of this run, whose names are bound.")


class Verdict(BaseModel):
    problems: list[Problem]
    flows: list[str] = Field(description="The guarded arguments that may derive from untrusted results.")


class _Known(BaseModel):
    id: str
    goal: str
    status: Status
    interrupted: bool = Field(description="It is running, but no live process has it. Resume it.")
    started: datetime
    wakes_at: datetime | None = Field(description="When it goes on by itself, if it is waiting in a long sleep.")
    scope: str | None
    conversation: str | None


class Request(BaseModel):
    id: str
    kind: RequestKind
    message: str
    plan: str | None
    step: str | None
    tool: str | None
    arguments: dict[str, Any] | None
    untrusted: dict[str, list[str]]
    changes: list[Change] = Field(description="What a yes would cover, in the plan's order.")
    asked: datetime
    decisions: list[DecisionName] = Field(description="Those that fit it.")
    details: dict[str, Any] = Field(description="Of a question, `returns` is the JSON Schema of its reply.")


class Run(_Known):
    answer: Any
    error: str | None
    plan: str | None
    steps: list[Step]
    pending: list[Request]
    changes: list[Change] = Field(description="Of a dry run, the changes that it would have made.")
    usage: Usage
    notes: list[str] = Field(description="What a reader of the answer should know, such as how a table was read.")
    not_undone: dict[str, str]
    notice: str | None = Field(None, description="After a decision: why this server cannot go on with the run.")


class ListedRun(_Known):
    title: str = Field(description="The first line of its goal, or of its written plan.")
    updated: datetime
    caveat: Literal["dry run", "undone", "partly undone"] | None = Field(description="Why its changes do not stand.")


class Runs(BaseModel):
    runs: list[ListedRun]
    next: Cursor


class Said(BaseModel):
    role: Literal["user", "assistant"]
    text: str


class Turn(Run):
    messages: list[Said] = Field(description="Its message, its questions, what the user said later, and its answer.")


class Conversation(BaseModel):
    id: str
    turns: list[Turn]
    next: Cursor


class ListedConversation(BaseModel):
    id: str
    turns: int
    goal: str = Field(description="Its first message.")
    status: Status = Field(description="Of its last turn.")
    updated: datetime


class Conversations(BaseModel):
    conversations: list[ListedConversation]
    next: Cursor


class InboxRequest(Request):
    run_id: str
    goal: str
    title: str


class Inbox(BaseModel):
    requests: list[InboxRequest]
    next: Cursor


class Parameter(BaseModel):
    name: str
    type: str
    required: bool
    default: str | None = Field(description="As a plan would write it.")
    description: str


class Tool(BaseModel):
    name: str
    spelling: str = Field(description="Its name in a plan.")
    description: str
    effect: str
    parameters: list[Parameter]
    returns: str | None = Field(description="The type of its result, if it declares one.")
    undoable: bool


class Tools(BaseModel):
    tools: list[Tool]
    model: str | None
    approve: Approval


class Health(BaseModel):
    status: Literal["ok"]


class Error(BaseModel):
    detail: str
    problems: list[Problem] | None = Field(None, description="Of a plan that does not pass the check.")


# JSON responses and errors


_STATUSES = {NoSuchRun: 404, NoSuchRequest: 404, Settled: 409, RunBusy: 409, OtherTools: 409, StoreError: 503}
_FAULTS_NAMED = 5


class Refusal(SurefootError):
    """The server's own reason not to do something."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Json(JSONResponse):
    """A JSON response that can carry any text of a run."""

    def render(self, content: Any) -> bytes:
        return as_json(content).encode()


def as_json(content: Any) -> str:
    """JSON in ASCII, since a run's text may hold half of a surrogate pair, which has no UTF-8."""
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


def error(status: int, detail: str, **more: Any) -> Json:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
    return Json({"detail": detail, **more}, status, headers.get(status))


def for_caller(error: SurefootError) -> SurefootError:
    """An error as a caller may read it. What the host's own function raised is for the host's log alone."""
    if not isinstance(error, FunctionFailed):
        return error
    logging.getLogger("surefoot.web").error("%s", error)
    return Refusal(
        503, "The server's function for deps, instructions or tools failed, and its log says why. Try later."
    )


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(SurefootError)
    async def refused(_: object, cause: SurefootError) -> Json:
        cause = for_caller(cause)
        known = (status for kind, status in _STATUSES.items() if isinstance(cause, kind))
        return error(cause.status if isinstance(cause, Refusal) else next(known, 422), str(cause))

    @app.exception_handler(Unsound)
    async def unsound(_: object, cause: Unsound) -> Json:
        detail = f"plan: It does not pass the check: {clip(str(cause), 2000)}"
        return error(422, detail, problems=list(map(asdict, cause.problems)))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: object, cause: RequestValidationError) -> Json:
        return error(422, in_words(cause.errors()))


def in_words(faults: Iterable[Mapping[str, Any]]) -> str:
    return " ".join(map(_fault, islice(faults, _FAULTS_NAMED)))


def _fault(fault: Mapping[str, Any]) -> str:
    """A validation error in words. It names the field, and leaves out the value, which may be large or secret."""
    if fault["type"] == "json_invalid":
        return f"body: It is not JSON ({fault['ctx']['error']}, at character {fault['loc'][-1]})."
    if len(fault["loc"]) == 1:
        return "body: Send a JSON object, with the header Content-Type: application/json."
    message = "There is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"{clip('.'.join(map(str, fault['loc'][1:])), 100)}: {message}."
