"""Answers as JSON, and the HTTP status of each of the library's errors."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from surefoot.engine.approvals import NoSuchRequest, Settled
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import NoSuchRun
from surefoot.plan.problems import Unsound
from surefoot.values.preview import clip

_STATUSES = {NoSuchRun: 404, NoSuchRequest: 404, Settled: 409, RunBusy: 409, StoreError: 503}
_FAULTS_NAMED = 5


class Refusal(SurefootError):
    """The server's own reason not to do something."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return as_json(content).encode()


def as_json(content: Any) -> str:
    """In ASCII, since a run's text may hold half of a surrogate pair, which has no UTF-8."""
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


def error(status: int, detail: str, **more: Any) -> Json:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
    return Json({"detail": detail, **more}, status, headers.get(status))


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(SurefootError)
    async def refused(_: Request, cause: SurefootError) -> Json:
        known = (status for kind, status in _STATUSES.items() if isinstance(cause, kind))
        return error(cause.status if isinstance(cause, Refusal) else next(known, 422), str(cause))

    @app.exception_handler(Unsound)
    async def unsound(_: Request, cause: Unsound) -> Json:
        detail = f"plan: It does not pass the check: {clip(str(cause), 2000)}"
        return error(422, detail, problems=list(map(asdict, cause.problems)))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, cause: RequestValidationError) -> Json:
        return error(422, " ".join(map(_fault, cause.errors()[:_FAULTS_NAMED])))


def _fault(fault: Mapping[str, Any]) -> str:
    """It names the field. The value is left out, as it may be large or secret."""
    if fault["type"] == "json_invalid":
        return f"body: It is not JSON ({fault['ctx']['error']}, at character {fault['loc'][-1]})."
    if len(fault["loc"]) == 1:
        return "body: Send a JSON object, with the header Content-Type: application/json."
    message = "There is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"{clip('.'.join(map(str, fault['loc'][1:])), 100)}: {message}."
