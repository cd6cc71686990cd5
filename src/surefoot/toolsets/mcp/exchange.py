"""One step's dealings with a server: its requests, the questions between them, and what a failure means."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from typing import Any

import httpx2
from mcp import MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from surefoot.errors import Refused, Retry
from surefoot.tools.context import Question, ToolContext
from surefoot.tools.errors import ServerError
from surefoot.tools.waiting import LONGEST_WAIT
from surefoot.toolsets.mcp.connection import Connection, explain
from surefoot.toolsets.mcp.questions import Call, Interview
from surefoot.toolsets.mcp.results import Rejected, ToolError, error_text
from surefoot.toolsets.mcp.server import Server, submit
from surefoot.toolsets.mcp.transports import HttpError

# Makes a request. It passes the keywords `input_responses` and `request_state` on, when it is given them.
Send = Callable[..., Coroutine[Any, Any, Any]]

_MOST_ROUNDS = 100
_POLL_SECONDS = 0.25
_VISIT = "surefoot:visit"  # In place of a server's state: there is none, and the request is simply made again.
_REJECTIONS = (
    *(types.METHOD_NOT_FOUND, types.INVALID_PARAMS, types.HEADER_MISMATCH),
    *(types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.UNSUPPORTED_PROTOCOL_VERSION),
)
# The SDKs give INVALID_PARAMS for a tool's bad result too, and Python's for any error of pydantic's inside the tool.
_AFTER_THE_CALL = re.compile(
    "Output validation|Invalid tools/call result|structured content|Invalid request parameters"
)


class SignInError(Refused, PermissionError):
    """The server takes no request until the user has signed in."""


async def exchange(server: Server, send: Send, context: ToolContext) -> Any:
    """The server's final result, on any event loop."""
    return await asyncio.wrap_future(submit(_Exchange(server, send, context).result()))


class _Exchange:
    """In the newest protocol a server ends its call with its questions, and is called again with the replies.

    Those questions are kept with the run's own, so any process can go on from them. In the older protocol the call
    stays open while it asks, and only this process can.
    """

    def __init__(self, server: Server, send: Send, context: ToolContext) -> None:
        self._server = server
        self._send = send
        self._context = context
        self._subject = f"The MCP server {server.launch.name!r}"
        self._held = server.held.pop(context.key, None)
        earlier = self._held[2] if self._held else (context._kept or {}).get("earlier", [])
        self._interview = Interview(server.launch, context, earlier)
        self._has_begun = bool(self._held)  # The tool has run as far as a question, so no refusal is of all of it.

    async def result(self) -> Any:
        try:
            return await self._final_outcome()
        except Refused as error:
            if not self._has_begun:
                raise
            failure = ToolError(str(error))
        raise failure

    async def _final_outcome(self) -> Any:
        context = self._context
        if self._held:
            outcome = await self._outcome(*self._held[:2])
        elif context._resumes_held:
            raise ConnectionResetError(f"{self._subject} was stopped while its call waited for the reply.")
        elif context._kept:
            outcome = await self._go_on(types.InputRequiredResult.model_validate(context._kept["asked"]))
        else:
            outcome = await self._request()
        for _ in range(_MOST_ROUNDS):
            if not isinstance(outcome, types.InputRequiredResult):
                return outcome
            outcome = await self._reply_to(outcome)
        raise ToolError(f"{self._subject} still wanted more after {_MOST_ROUNDS} rounds.")

    async def _go_on(self, asked: types.InputRequiredResult) -> Any:
        try:
            return await self._reply_to(asked)
        except ToolError as error:
            if error.code != types.INVALID_PARAMS or asked.request_state is None:
                raise
        # Its state has expired, or was of an earlier life. It will ask again, and get the recorded replies.
        self._interview.start_again()
        return await self._request()

    async def _reply_to(self, asked: types.InputRequiredResult) -> Any:
        as_data = asked.model_dump(mode="json", by_alias=True, exclude_none=True)
        kept = {"asked": as_data, "earlier": list(self._interview.answered)}
        self._has_begun |= asked.request_state != _VISIT
        replies = {}
        for name, request in (asked.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                raise ToolError(f"{self._subject} needs {request.method}, which Surefoot does not offer.")
            replies[name] = self._interview.ask(request.params, kept=kept)
        if not replies:
            await asyncio.sleep(_POLL_SECONDS)
        if asked.request_state == _VISIT:
            if any(reply.action != "accept" for reply in replies.values()):
                raise Rejected(f"{self._subject} needs a page to be visited first, and a person declined.")
            return await self._request()
        return await self._request(input_responses=replies or None, request_state=asked.request_state)

    async def _request(self, **replies: Any) -> Any:
        connection = await self._server.connect()
        if connection.failure:
            raise Retry(connection.failure)
        return await self._outcome(connection, connection.switchboard.start(self._send(connection.client, **replies)))

    async def _outcome(self, connection: Connection, call: Call) -> Any:
        try:
            return await connection.switchboard.outcome(call, self._interview)
        except Question:
            self._server.held[self._context.key] = connection, call, self._interview.answered
            raise
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
                return _visits(error)
            failure = await self._meaning(error, connection)
        raise failure  # With no cause: the engine would judge by that, and it may hold a secret.

    async def _meaning(self, error: Exception, connection: Connection) -> Exception:
        """Refused and Retry say that nothing happened, and a ConnectionError leaves a write in doubt."""
        launch, cause = self._server.launch, error.__cause__
        message = f"{self._subject} failed: {explain(error, launch)}"
        if isinstance(error, OAuthError):
            return SignInError(message)
        if isinstance(cause, HttpError):
            wait = min(cause.wait, LONGEST_WAIT) or None
            if cause.lost_session:
                connection.retire()
            if cause.lost_session or cause.status == 408 or cause.is_rate_limit:
                return Retry(message, wait)
            return ServerError(message, wait) if cause.status >= 500 else Rejected(message)
        if isinstance(error, ConnectionClosedError):
            connection.retire()
            # A refused connection also ends the attempt to pick up a broken reply, whose request did arrive.
            unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unreachable and error.message.startswith("HTTP request failed"):
                return Retry(message)
            return ConnectionResetError(f"{message}{await connection.last_words()}")
        if _asked_the_older_way(error) and connection.client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            launch.protocol = "legacy"
            connection.retire()
            return ConnectionAbortedError(
                f"{self._subject} got as far as a question that only the older protocol can carry. That is used "
                'from now on; to start with it, give the server the setting "protocol": "legacy".'
            )
        if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
            kind = Rejected if error.code in _REJECTIONS and not _AFTER_THE_CALL.search(error.message) else ToolError
            return kind(error_text(*launch.secrets.scrub((error.message, error.data))), error.code)
        return ConnectionAbortedError(f"{self._subject} gave a reply that cannot be read: {explain(error, launch)}")


def _asked_the_older_way(error: Exception) -> bool:
    """A server on the Python SDK offers the newest protocol even if its tools were written for the older."""
    return isinstance(error, MCPError) and error.code == types.INVALID_REQUEST and "elicitation/create" in error.message


def _visits(error: MCPError) -> types.InputRequiredResult:
    """An older server's refusal to work until a person has been to its pages."""
    pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
    requests: types.InputRequests = {str(index): types.ElicitRequest(params=page) for index, page in enumerate(pages)}
    return types.InputRequiredResult(input_requests=requests, request_state=_VISIT)
