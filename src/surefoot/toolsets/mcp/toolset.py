"""A server's tools and resources as Tools."""

import json
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any, TypedDict

from mcp import Client, MCPError, types
from pydantic_core import to_jsonable_python

from surefoot.errors import SurefootError
from surefoot.tools.adapters.common import NO_RUN, effect_of, is_untrusted
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import ToolContext
from surefoot.tools.errors import BadRequest
from surefoot.tools.json_numbers import require_finite, with_numbers
from surefoot.tools.signatures import fingerprint, signatures
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.mcp import results
from surefoot.toolsets.mcp.connection import Connection, every
from surefoot.toolsets.mcp.exchange import exchange
from surefoot.toolsets.mcp.launch import launch_of
from surefoot.toolsets.mcp.server import Server, submit
from surefoot.toolsets.mcp.settings import Entry, log
from surefoot.util.english import suggest

_TIMEOUT = 600


class Resource(TypedDict):
    uri: str
    name: str
    description: str


def tools_of_all(entries: list[Entry], on_failure: Callable[[str], None] = log.warning) -> list[Tool]:
    """The servers start side by side."""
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
            found += _tools_of(entry, server, connection)
    return found


def _tools_of(entry: Entry, server: Server, connection: Connection) -> list[Tool]:
    listed = {each.name: each for each in connection.tools if not _needs_tasks(each)}
    own = _resource_tools(server) if connection.has_resources else {}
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
            made = _tool(server, listed[name], parse_json) if name in listed else own[name]
            _try_schemas(made)
        except (SurefootError, TypeError, AttributeError) as error:
            log.warning("The MCP server %r has a tool, %r, that cannot be used: %s", entry.name, name, error)
            continue
        try:
            found.append(tool(made, name=f"{entry.name}.{name}", **options))
        except SurefootError as error:
            raise SurefootError(f"{entry.origin}: {entry.name}.overrides: {error}") from None
    return found


def _try_schemas(made: Tool) -> None:
    """A malformed one would otherwise raise in every run, whichever tools it used."""
    signatures(Catalog([tool(made, name="tried")]))
    fingerprint(made)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _needs_tasks(listed: types.Tool) -> bool:
    """Tasks were an experiment of the older protocol, which the SDK does not speak."""
    return listed.execution is not None and listed.execution.task_support == "required"


def _tool(server: Server, listed: types.Tool, parse_json: bool) -> Tool:
    secrets = server.launch.secrets
    parameters, defaults = _with_defaults_optional(listed.input_schema)

    async def call(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        require_finite(arguments)
        given = _as_json(with_numbers(defaults | arguments, parameters))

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
        secrets.scrub(listed.description or listed.title or ""),
        parameters,
        call,
        returns=results.declared(listed.output_schema),
        effect=effect_of(hints.read_only_hint, hints.idempotent_hint),
        untrusted=is_untrusted(hints.open_world_hint, is_mcp=True),
    )


def _with_defaults_optional(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Zod lists a parameter that has a default as required."""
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
    """Checked here, because what the transport cannot write would end the connection, or turn into null."""
    try:
        converted = to_jsonable_python(arguments, bytes_mode="base64")
        json.dumps(converted, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise BadRequest(f"An MCP server takes only what JSON can hold: {error}.") from None
    return converted


def _resource_tools(server: Server) -> dict[str, Tool]:
    scrub = server.launch.secrets.scrub

    async def list_resources(context: ToolContext = NO_RUN) -> list[Resource]:
        """List the documents that read_resource can read. In a uri with {braces}, fill those parts in."""
        return scrub(await exchange(server, _list_resources, context))  # type: ignore[no-any-return]

    async def read_resource(uri: str, context: ToolContext = NO_RUN) -> Any:
        """Read a document of this server."""

        _as_json({"uri": uri})

        async def send(client: Client, **replies: Any) -> Any:
            return await client.session.read_resource(uri, allow_input_required=True, **replies)

        return scrub(results.contents_of(await exchange(server, send, context)))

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
