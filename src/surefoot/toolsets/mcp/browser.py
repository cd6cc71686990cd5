"""A real browser: Playwright's MCP server, driving the Chromium on the PATH."""

import asyncio
import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from surefoot.errors import SurefootError
from surefoot.tools.adapters.common import NO_RUN
from surefoot.tools.context import ToolContext
from surefoot.tools.services import BadRequest
from surefoot.tools.tool import Tool
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.mcp.results import Rejected, ToolError
from surefoot.toolsets.mcp.settings import Entry
from surefoot.toolsets.mcp.toolset import tools_of_all
from surefoot.toolsets.options import require_switches, texts
from surefoot.util.blocking import in_thread
from surefoot.values.types import Image

_PACKAGE = "@playwright/mcp@0.0.86"
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge")
_MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
_QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
_HOST = re.compile(r"(\*\.)?[A-Za-z0-9_.-]+")
# It leaves out the tools that run code outside the page, or read the machine's files.
_TOOLS = (
    *("navigate", "navigate_back", "snapshot", "find", "click", "type", "fill_form", "select_option", "press_key"),
    *("hover", "drag", "handle_dialog", "wait_for", "evaluate", "take_screenshot", "tabs", "resize", "close"),
    "console_messages",
)
_TARGET = (
    'A ref from the latest snapshot, such as "e12", or a selector that matches one element, such as "#email",'
    """ "text=Next" or 'role=button[name="Save"]'"""
)
_DESCRIPTIONS = {"target": _TARGET, "paths": "The files to upload, by their paths in the folder"}
_SNAPSHOT_LINK = re.compile(r"^- \[Snapshot\]\((?:.*[/\\])?(tmp\w+[/\\]page-[\w-]+\.yml)\)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[\d*m")
# Errors that come before the page is touched. Any other, such as a time-out, may come after the click.
_UNTOUCHED = re.compile(r'Error: (The tool|Tool) "\w+" (can only be used when|does not handle the modal state)')
_NO_TARGET = re.compile(
    r'Error: (Ref \w+ not found in the current page|".*" (does not match any elements|is not a valid target)\.$'
    r"|(\w+\.\w+: )?(Error: )?strict mode violation)"
)
_NOT_REACHED = re.compile(r"net::ERR_(NAME_NOT_RESOLVED|CONNECTION_REFUSED|CERT_|UNSAFE_PORT|INTERNET_DISCONNECTED)")
_LOG_LINK = re.compile(r"^- New console entries: .*\n?", re.MULTILINE)


def tools_of_browser(hosts: Iterable[str] | None, headless: bool, uploads: Folder | None) -> list[Tool]:
    require_switches(headless=headless)
    scratch = _Scratch()
    settings = scratch.path / "settings.json"
    settings.write_text(json.dumps(_settings(hosts, headless)), encoding="utf-8")
    program = [found] if (found := shutil.which("playwright-mcp")) else [_npx(), "--yes", _PACKAGE]
    values = {
        "command": program[0],
        "args": [*program[1:], "--config", str(settings)],
        "protocol": "legacy",
        "start_timeout": 180,  # npx may have to download it.
        "overrides": {"*": {"parse_json": False}},
    }
    # Snapshots are named by their time, so in one folder a scope could be given another's.
    entry = Entry("browser", values, "the browser toolset", scratch.path, folder_variable="PLAYWRIGHT_MCP_OUTPUT_DIR")
    listed = tools_of_all([entry], _refuse)
    named = {tool.name.removeprefix("browser.browser_"): tool for tool in listed}
    wanted = [*_TOOLS, "file_upload"] if uploads else _TOOLS
    return [_adapted(name, named, scratch, uploads) for name in wanted if name in named]


class _Scratch:
    """The server's folder, which lasts as long as its tools."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="surefoot-browser-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def copy(self, folder: Folder, name: str) -> str:
        """Copy a file for upload.

        The server can read only its own folder, so the rules of the user's decide what a page may be given.
        """
        try:
            return str(shutil.copy(folder.file(name), tempfile.mkdtemp(dir=self.path)))
        except (SurefootError, OSError, ValueError) as error:
            raise BadRequest(str(error)) from None


def _refuse(message: str) -> NoReturn:
    raise SurefootError(message)


def _npx() -> str:
    return shutil.which("npx") or _refuse("The browser needs Node.js 20 or later, and npx is not on the PATH.")


def _settings(hosts: Iterable[str] | None, headless: bool) -> dict[str, Any]:
    chromium = next(filter(None, map(shutil.which, (*_BROWSERS, _MAC_CHROME))), None)
    if chromium is None:
        _refuse("The browser needs Chromium or Chrome, and neither is on the PATH. Install one.")
    flags = _QUIET.split()
    if hosts is not None:
        names = texts("hosts", hosts)
        for name in names:
            if not _HOST.fullmatch(name):
                _refuse(f'{name!r:.80} is not a host. Write it like "example.com", with no scheme or port.')
        # Every other name and address fails to resolve, after a redirect too. A proxy would resolve them itself.
        rules = ", ".join(["MAP * ~NOTFOUND", *(f"EXCLUDE {name}" for name in names)])
        flags += [f"--host-resolver-rules={rules}", "--no-proxy-server"]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox does not start for root.
    launch = {"executablePath": chromium, "headless": headless, "chromiumSandbox": not is_root, "args": flags}
    return {
        "browser": {"browserName": "chromium", "isolated": True, "launchOptions": launch},
        "outputMaxSize": 50_000_000,
        "timeouts": {"action": 15_000},  # Its own 5 s are too few on a busy machine.
        "codegen": "none",
        "webmcp": False,
    }


def _adapted(name: str, named: dict[str, Tool], scratch: _Scratch, uploads: Folder | None) -> Tool:
    tool = named[name]

    async def call(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        if uploads and "paths" in arguments:
            arguments["paths"] = [await in_thread(scratch.copy, uploads, each) for each in arguments["paths"]]
        try:
            return _value(name, await tool.function(context, **arguments), scratch.path)
        except ToolError as error:
            if name == "navigate" and re.search(r"net::ERR_(?!ABORTED)", str(error)):
                await _error_page(named["evaluate"], context)
            text = _COLOUR.sub("", str(error)).removeprefix("### Error\n").strip()
            kind = Rejected if _did_nothing(name, text.partition("\n")[0]) else type(error)
            raise kind(text) from None

    # `filename` would let a read write a file, and `element` only repeats the target in words.
    properties = {
        key: schema | {"description": _DESCRIPTIONS.get(key, schema.get("description", ""))}
        for key, schema in tool.parameters.get("properties", {}).items()
        if key != "filename" and not key.lower().endswith("element")
    }
    return replace(
        tool,
        name=f"browser.{name}",
        parameters=tool.parameters | {"properties": properties, "additionalProperties": False},
        function=call,
        returns=None if name in ("evaluate", "take_screenshot") else {"type": "string"},
        effect="idempotent" if name == "wait_for" else tool.effect,  # As a read, later reads would not wait for it.
        repeatable=True,
        untrusted=True,
        failure=False,  # What a page gives, such as {"error": ...}, does not say that nothing was done.
    )


def _did_nothing(name: str, error: str) -> bool:
    if _UNTOUCHED.match(error) or (name == "navigate" and _NOT_REACHED.search(error)):
        return True
    return name != "fill_form" and bool(_NO_TARGET.match(error))  # It may have filled the fields before that one.


async def _error_page(evaluate: Tool, context: ToolContext) -> None:
    """Wait for Chromium's error page.

    It comes after the failure is reported, and would interrupt the next navigation.
    """
    for _ in range(20):
        with suppress(ToolError):
            if "chrome-error:" in await evaluate(context, function="() => location.protocol"):
                return
        await asyncio.sleep(0.1)


def _value(name: str, result: Any, output: Path) -> Any:
    parts = result if isinstance(result, list) else [result]
    if name == "take_screenshot":
        return next((part for part in parts if isinstance(part, Image)), result)
    text = "\n".join(part for part in parts if isinstance(part, str))
    if name == "evaluate" and text.startswith("### Result\n"):
        shown = text.removeprefix("### Result\n")
        with suppress(ValueError):
            return None if shown.startswith("undefined") else json.JSONDecoder().raw_decode(shown)[0]
    text = _LOG_LINK.sub("", text).removesuffix("### Events\n").rstrip()
    return _SNAPSHOT_LINK.sub(lambda link: _snapshot(output / link[1]), text)


def _snapshot(file: Path) -> str:
    """Read a page's snapshot.

    The server leaves the page as it is after an action in a file, which a plan could not read.
    """
    try:
        return f"```yaml\n{file.read_text('utf-8')}\n```"
    except OSError:
        return "Call snapshot() to see it."
