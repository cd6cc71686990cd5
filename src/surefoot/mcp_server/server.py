"""The MCP SDK's server, over this process's standard input and output."""

import asyncio
import json
import os
import re
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import Any, BinaryIO, TextIO, cast

import anyio
import psutil
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.mcp_server.runs import Runs
from surefoot.mcp_server.tools import Advice, ClientTools
from surefoot.tools.adapters.common import NO_RUN
from surefoot.tools.arguments import ArgumentError, prepare
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest
from surefoot.values.codec import readable
from surefoot.values.preview import clip

_TOOLS = {name: each for name, each in vars(ClientTools).items() if isinstance(each, Tool)}
_GRACE_SECONDS = 1.5  # The SDK's client sends SIGTERM two seconds after it has closed our input.


def server_of(runs: Runs, advice: Advice) -> Server[Any]:
    names = clip(", ".join(each.name for each in runs.runtime.setup.catalog), 1000)
    about = f"Surefoot does tasks of many steps in one call{names and f', with these tools: {names}'}."

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(each, about) for each in _TOOLS.values()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        reports = count(1)

        async def report(line: str) -> None:
            await context.session.report_progress(next(reports), None, _encodable(line))

        try:
            if call.name not in _TOOLS:
                fix = suggest(call.name, _TOOLS) or f" There are: {', '.join(_TOOLS)}."
                raise SurefootError(f"No tool is named {call.name!r:.80}.{fix}")
            value = await prepare(getattr(ClientTools(runs, report, advice), call.name), call.arguments or {}, NO_RUN)()
        except (SurefootError, ArgumentError) as error:
            said = _encodable(runs.runtime.setup.secrets.describe(error))
            return types.CallToolResult(content=[types.TextContent(text=said)], is_error=True)
        text = _encodable(json.dumps(readable(value), ensure_ascii=False))
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))

    return Server(
        "surefoot", version=version("surefoot"), instructions=about, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _listed(tool: Tool, about: str) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=f"{tool.description} {about}" if tool.name == "run" else tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(read_only_hint=tool.effect == "read", idempotent_hint=tool.effect != "write"),
    )


def _encodable(text: str) -> str:
    """Text without lone surrogates. A file name that is not UTF-8 holds some, and the SDK cannot send them."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def reserve_stdin() -> BinaryIO:
    """Take standard input for the server alone. A tool that read from it would eat the client's messages."""
    reserved = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return reserved


def refuse_recursion() -> None:
    """Raise if this server was started by itself.

    A client's settings file names this server, so giving it that file with --mcp would start servers without end.
    """

    def identity(process: psutil.Process) -> object:
        with suppress(psutil.Error):
            return process.exe(), process.cmdline()[1:], process.cwd()
        return process.pid

    own = psutil.Process()
    if identity(own) in map(identity, own.parents()):
        raise SurefootError("This server was started by itself, through --mcp. Give it a file that does not name it.")


async def serve(runs: Runs, advice: Advice, stdin: BinaryIO, stdout: TextIO) -> None:
    """Serve until the client closes its end, or a signal comes."""
    scope = anyio.CancelScope()

    async def lines() -> AsyncIterator[str]:
        while line := await invoke(stdin.readline):  # On a thread that cannot keep the process alive.
            yield line.decode(errors="replace")
        runs.is_stopping = True

    def stop() -> None:
        runs.is_stopping = True
        scope.cancel()

    with suppress(NotImplementedError):  # On Windows, the input is closed instead.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
    server, waking = server_of(runs, advice), asyncio.create_task(runs.keep_waking())
    try:
        with scope:
            async with stdio_server(cast(Any, lines()), anyio.wrap_file(stdout)) as (received, sent):
                await server.run(received, sent, server.create_initialization_options())
    except* BrokenPipeError:
        pass  # The client has gone.
    finally:
        waking.cancel()
        await runs.stop(_GRACE_SECONDS)
