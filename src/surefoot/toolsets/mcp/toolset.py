"""Makes Tools of an MCP server's tools and resources, and carries out their calls."""

import asyncio
import json
import re
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypedDict

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic_core import to_jsonable_python

from surefoot.errors import Refused, Retry, SurefootError
from surefoot.tools.adapters.common import NO_RUN, effect_of, is_untrusted
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import Question, ToolContext
from surefoot.tools.services import LONGEST_WAIT, BadRequest, ServerError, require_finite, with_numbers
from surefoot.tools.signatures import fingerprint, signatures
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.mcp import results
from surefoot.toolsets.mcp.connection import Connection, Server, every, explain, submit
from surefoot.toolsets.mcp.questions import Call, Interview
from surefoot.toolsets.mcp.results import Rejected, ToolError, error_text
from surefoot.toolsets.mcp.scopes import ScopedServers
from surefoot.toolsets.mcp.settings import Entry, launch_of, log
from surefoot.toolsets.mcp.transports import HttpError
from surefoot.util.english import suggest

_TIMEOUT = 600


class Resource(TypedDict):
    uri: str
    name: str
    description: str


def tools_of_all(entries: list[Entry], on_failure: Callable[[str], None] = log.warning) -> list[Tool]:
    """Start the servers side by side, and give their tools."""
    answers: dict[str, str] = {}
    servers = []
    for entry in entries:
        try:
            servers.append((entry, Server(launch_of(entry, answers))))
        except SurefootError as error:
            on_failure(f"The MCP server {entry.name!r} of {entry.origin} did not start: {error}")
    starts = [submit(server.connect()) for _, server in servers]
    found = []
    for (entry, server), start in zip(servers, starts, strict=True):
        if (connection := start.result()).failure:
            on_failure(connection.failure)
        else:
            found += _tools_of(entry, ScopedServers(entry, server), connection)
    return found


def _tools_of(entry: Entry, servers: ScopedServers, connection: Connection) -> list[Tool]:
    listed = {each.name: each for each in connection.tools if not _needs_tasks(each)}
    own = _resource_tools(servers) if connection.has_resources else {}
    names = list(dict.fromkeys([*listed, *own]))
    overrides: dict[str, dict[str, Any]] = entry.values.get("overrides", {})
    for key in ("overrides", "tools"):
        for pattern in entry.values.get(key, ()):
            if pattern != "*" and not any(_matches(name, [pattern]) for name in names):
                fault = f"{entry.name}.{key} names {pattern!r}, which is no tool of that server."
                raise SurefootError(f"{entry.origin}: {fault}{suggest(pattern, names)}")
    found = []
    for name in names:
        if not _matches(name, entry.values.get("tools", "*")) or _matches(name, entry.values.get("disabledTools", ())):
            continue
        options = {"timeout": entry.values.get("timeout", _TIMEOUT)}
        for pattern in sorted(overrides, key=lambda pattern: pattern == name):  # Its own name beats a pattern.
            options |= overrides[pattern] if _matches(name, [pattern]) else {}
        parse_json = options.pop("parse_json", True)
        try:
            made = _tool(servers, listed[name], parse_json) if name in listed else own[name]
            _try_schemas(made)
        except (SurefootError, TypeError, AttributeError) as error:
            log.warning("The MCP server %r has a tool, %r, that cannot be used: %s", entry.name, name, error)
            continue
        try:
            found.append(tool(replace(made, _erase=servers.erase), name=f"{entry.name}.{name}", **options))
        except SurefootError as error:
            raise SurefootError(f"{entry.origin}: {entry.name}.overrides: {error}") from None
    return found


def _try_schemas(made: Tool) -> None:
    """Raise if a tool's schema is malformed.

    A malformed one would otherwise raise in every run, whichever tools it used.
    """
    signatures(Catalog([tool(made, name="tried")]))
    fingerprint(made)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _needs_tasks(listed: types.Tool) -> bool:
    """Whether a tool can be called only as a task.

    Tasks were an experiment of the older protocol, which the SDK does not speak.
    """
    return listed.execution is not None and listed.execution.task_support == "required"


def _tool(servers: ScopedServers, listed: types.Tool, parse_json: bool) -> Tool:
    parameters, defaults = _with_defaults_optional(listed.input_schema)

    async def call(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        require_finite(arguments)
        given = _as_json(with_numbers(defaults | arguments, parameters))
        server = await servers.of(context)
        secrets = server.launch.secrets

        async def report(progress: float, total: float | None, message: str | None) -> None:
            context.progress(secrets.scrub(message or ""), progress, total)

        async def send(client: Client, **replies: Any) -> Any:
            return await client.session.call_tool(
                listed.name, given, progress_callback=report, allow_input_required=True, **replies
            )

        return results.value_of(await exchange(server, send, context), listed, secrets, context.note, parse_json)

    hints = listed.annotations or types.ToolAnnotations()
    return Tool.from_schema(
        listed.name,
        servers.launch.secrets.scrub(listed.description or listed.title or ""),
        parameters,
        call,
        returns=results.declared(listed.output_schema),
        effect=effect_of(hints.read_only_hint, hints.idempotent_hint),
        untrusted=is_untrusted(hints.open_world_hint, is_mcp=True),
    )


def _with_defaults_optional(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The schema with its defaulted parameters optional, and their defaults.

    Zod lists a parameter that has a default as required.
    """
    properties, required = schema.get("properties"), schema.get("required")
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return schema, {}
    defaults = {
        name: each["default"]
        for name, each in properties.items()
        if name in required and isinstance(each, dict) and "default" in each
    }
    return schema | {"required": [name for name in required if name not in defaults]}, defaults


def _as_json(arguments: dict[str, Any]) -> Any:
    """The arguments as JSON data.

    Checked here, because what the transport cannot write would end the connection, or turn into null.
    """
    try:
        converted = to_jsonable_python(arguments, bytes_mode="base64")
        json.dumps(converted, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise BadRequest(f"An MCP server takes only what JSON can hold: {error}.") from None
    return converted


def _resource_tools(servers: ScopedServers) -> dict[str, Tool]:
    async def scrubbed(send: Send, context: ToolContext, convert: Callable[[Any], Any]) -> Any:
        server = await servers.of(context)
        return server.launch.secrets.scrub(convert(await exchange(server, send, context)))

    async def list_resources(context: ToolContext = NO_RUN) -> list[Resource]:
        """List the documents that read_resource can read. In a uri with {braces}, fill those parts in."""
        return await scrubbed(_list_resources, context, list)  # type: ignore[no-any-return]

    async def read_resource(uri: str, context: ToolContext = NO_RUN) -> Any:
        """Read a document of this server."""

        _as_json({"uri": uri})

        async def send(client: Client, **replies: Any) -> Any:
            return await client.session.read_resource(uri, allow_input_required=True, **replies)

        return await scrubbed(send, context, results.contents_of)

    # The protocol gives a server no way to say that a resource is closed.
    reads = tool(list_resources), tool(read_resource)
    return {each.name: tool(each, effect="read", untrusted=True) for each in reads}


async def _list_resources(client: Client) -> list[dict[str, str]]:
    found = [each async for each in every(client.list_resources, "resources", "uri")]
    try:
        found += [each async for each in every(client.list_resource_templates, "resource_templates", "uri_template")]
    except MCPError as error:
        if error.code != types.METHOD_NOT_FOUND:
            raise
    return [results.described(each) for each in found]


# One step's requests, the questions between them, and what a failure means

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
    """One step's requests to a server.

    In the newest protocol a server ends its call with its questions, and is called again with the replies.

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
        """The error to raise for a failed request.

        Refused and Retry say that nothing happened, and a ConnectionError leaves a write in doubt.
        """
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
    """Whether the server asked a question in the older protocol.

    A server on the Python SDK offers the newest protocol even if its tools were written for the older.
    """
    return isinstance(error, MCPError) and error.code == types.INVALID_REQUEST and "elicitation/create" in error.message


def _visits(error: MCPError) -> types.InputRequiredResult:
    """An older server's refusal to work until a person has been to its pages."""
    pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
    requests: types.InputRequests = {str(index): types.ElicitRequest(params=page) for index, page in enumerate(pages)}
    return types.InputRequiredResult(input_requests=requests, request_state=_VISIT)
