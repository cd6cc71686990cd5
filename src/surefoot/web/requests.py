"""A run's requests as JSON, and JSON as a decision. The HTTP API, A2A and AG-UI all use these two forms."""

from typing import Any

from pydantic import ValidationError

from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Edit, Happened, Reply
from surefoot.engine import approvals
from surefoot.events import RequestKind
from surefoot.run import Request, Run
from surefoot.values.codec import readable
from surefoot.web.schemas import DecisionName, NewDecision, Refusal, in_words


def request_json(run: Run, request: Request) -> dict[str, Any]:
    """In the form of `schemas.Request`."""
    asked = run._state.pending[request.id].asked
    fitting = [approvals.NAMES[kind] for kind in approvals.FITTING[request.kind]]
    more: dict[str, Any] = readable({"asked": asked.time, "decisions": fitting, "details": asked.details})
    return request.to_dict() | more


def run_json(run: Run) -> dict[str, Any]:
    return run.to_dict() | {"pending": [request_json(run, request) for request in run.pending]}


def decision_of(given: NewDecision | dict[str, Any]) -> Decision:
    try:
        body = NewDecision.model_validate(given)
    except ValidationError as error:
        raise Refusal(422, in_words({**each, "loc": ("body", *each["loc"])} for each in error.errors())) from None
    if body.decision != "approve" and (body.only, body.arguments) != (None, None):
        raise Refusal(422, f"decision: Only approve takes `only` and `arguments`, and this is {body.decision}.")
    if body.decision == "approve" and body.value not in (None, ""):  # To ignore it could approve too much.
        raise Refusal(422, "value: Approve takes none. To choose, put `only` and `arguments` beside `decision`.")
    made: dict[DecisionName, Decision] = {
        "approve": Approve(body.only, body.arguments),
        "deny": Deny("" if body.value is None else body.value),
        "edit": Edit(body.value),
        "reply": Reply(body.value),
        "happened": Happened(body.value),
        "did_not_happen": DidNotHappen(),
    }
    return made[body.decision]


def reply_or_decision(data: Any, kind: RequestKind) -> Decision:
    """Data that is sent in answer to a request. What a question gets is its reply, unless it is a decision."""
    if isinstance(data, dict) and "decision" in data:
        try:
            return decision_of(data)
        except Refusal:
            if kind != "question":
                raise
    return Reply(data)
