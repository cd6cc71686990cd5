"""Servers as the settings files of Claude Desktop, Cursor, VS Code and Surefoot describe them."""

import json
import logging
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.text import path_of, read_text
from surefoot.toolsets.folder.options import texts
from surefoot.util.english import suggest

Source = str | os.PathLike[str] | Mapping[str, Any]
Rules = dict[str, tuple[str, Callable[[Any], bool]]]  # By key: what its value must be, and the test of that.

log = logging.getLogger("surefoot")
_LARGEST_FILE = 20_000_000
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])")
_SECTIONS = ("mcpServers", "servers")
_TRANSPORTS = ("stdio", "http", "sse", "streamable-http", "streamableHttp", "streamable_http", "local")
_SYNONYMS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "transportType": "type",
    "auth": "oauth",
    "CLIENT_ID": "clientId",
    "CLIENT_SECRET": "clientSecret",
}
# What other programs keep beside a server. Approval is not taken from them.
_THEIRS = {"alwaysAllow", "autoApprove", "description", "dev", "gallery", "icon", "name", "source", "trust", "version"}


@dataclass(frozen=True)
class Entry:
    """One server, with its variables not yet filled in."""

    name: str
    values: dict[str, Any] = field(repr=False)
    origin: str  # The file, for errors.
    workspace: Path
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)


def read_servers(
    sources: Iterable[Source], only: Iterable[str] | None, folder: str | os.PathLike[str] | None
) -> list[Entry]:
    """A later entry replaces an earlier one of its name; with no command or url, it adds to it."""
    found: dict[str, Entry] = {}
    workspace = Path(os.path.abspath(os.path.expanduser("." if folder is None else path_of(folder))))
    for source in sources:
        for entry in _entries(source, workspace):
            if entry.values.keys() & {"command", "url"}:
                found[entry.name] = entry
            elif earlier := found.get(entry.name):
                found[entry.name] = replace(earlier, values=_merged(earlier.values, entry.values))
            elif not entry.values.get("disabled"):
                near = suggest(entry.name, found)
                raise SurefootError(f"{entry.origin}: the server {entry.name!r} needs a command or a url.{near}")
    if only is None:
        return [entry for entry in found.values() if not entry.values.get("disabled")]
    names = list(dict.fromkeys(texts("only", only)))
    for name in names:
        if name not in found:
            raise SurefootError(f"The settings have no server {name!r}.{suggest(name, found)}")
    return [found[name] for name in names]


def _merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in later if isinstance(earlier.get(key), dict) and isinstance(later[key], dict))
    return earlier | later | {key: earlier[key] | later[key] for key in tables}


def _entries(source: Source, workspace: Path) -> list[Entry]:
    if isinstance(source, Mapping):
        origin, document, shared = "MCP settings", source, False
    elif isinstance(source, str | os.PathLike):
        path = Path(os.path.abspath(os.path.expanduser(source)))
        shared = path.suffix.lower() != ".toml"
        origin, document = os.fspath(source), _parse(path, shared)
        if not shared:
            workspace, document = path.parent, {"servers": document.get("servers", {})}
        elif path.parent.name in (".vscode", ".cursor") and path.parent.parent != Path.home():
            workspace = path.parent.parent
    else:
        raise SurefootError(f"MCP settings are a file's path or a mapping, not {type(source).__name__}.")
    try:
        servers, inputs = _servers_in(document)
        return [
            Entry(name, _server(name, values, origin if shared else None), origin, workspace, inputs)
            for name, values in servers.items()
        ]
    except SurefootError as error:
        raise SurefootError(f"{origin}: {error}") from None


def _parse(path: Path, as_json: bool) -> Any:
    if path.is_file() and path.stat().st_size > _LARGEST_FILE:
        raise SurefootError(f"{path} is over {_LARGEST_FILE // 10**6} MB, too large for settings. Check the path.")
    text = re.sub(r"\r\n?", "\n", read_text(path))
    try:
        if not as_json:
            return tomllib.loads(text)
        for extra in (_COMMENT, _TRAILING_COMMA):  # Blanked, so that an error keeps its line and column.
            text = extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
        return json.loads(text if text.strip() else "{}")
    except ValueError as error:
        raise SurefootError(f"{path} is not valid {'JSON' if as_json else 'TOML'}: {error}. Correct that.") from None
    except RecursionError:
        raise SurefootError(f"{path} is nested too deeply for a settings file. Check the path.") from None


def _servers_in(document: Any) -> tuple[dict[Any, Any], dict[str, dict[str, Any]]]:
    if not isinstance(document, Mapping):
        raise SurefootError('it must hold an object, such as {"mcpServers": {...}}.')
    for holder in (document, document.get("settings")):  # VS Code's general settings, and a workspace's.
        if isinstance(holder, Mapping) and isinstance(inner := holder.get("mcp"), Mapping) and "servers" in inner:
            document = inner
    servers: dict[Any, Any] = {}
    sections = [key for key in _SECTIONS if key in document]
    for key in sections:
        if not isinstance(document[key], Mapping | None):
            raise SurefootError(f"{key} must be an object that holds each server under its name.")
        servers |= document[key] or {}
    if not sections:
        for key in document:
            if (near := suggest(key, _SECTIONS)) and not _is_server(document[key]):
                raise SurefootError(f"there is no setting {key!r:.80}.{near}")
        if not any(map(_is_server, document.values())):
            raise SurefootError('it names no server. List them under "mcpServers" or "servers".')
        return dict(document), {}
    inputs = document["inputs"] if isinstance(document.get("inputs"), list) else []
    return servers, {each["id"]: each for each in inputs if isinstance(each, dict) and isinstance(each.get("id"), str)}


def _is_server(value: Any) -> bool:
    return isinstance(value, Mapping) and any(_SYNONYMS.get(key, key) in _SERVER for key in value)


def _server(name: Any, given: Any, shared_file: str | None) -> dict[str, Any]:
    if not isinstance(name, str) or not name.strip():
        raise SurefootError(f"a server's name must be text that is not empty, not {name!r:.80}.")
    values = _checked(given, _SERVER, name, shared_file)
    if values.pop("enabled", True) is False:
        values["disabled"] = True
    if "command" in values and "url" in values:
        raise SurefootError(f"the server {name!r} has both a command and a url. Keep one.")
    if isinstance(values.get("oauth"), Mapping):
        values["oauth"] = _checked(values["oauth"], _OAUTH, f"{name}.oauth", shared_file)
    for pattern, options in values.get("overrides", {}).items():
        values["overrides"][pattern] = _checked(options, _OVERRIDE, f"{name}.overrides.{pattern}", None)
    return values


def _checked(given: Any, rules: Rules, where: str, shared_file: str | None) -> dict[str, Any]:
    """No value is repeated in an error, as any may be a secret."""
    if not isinstance(given, Mapping):
        raise SurefootError(f"{where} must be a table of settings, not {type(given).__name__}.")
    values = {}
    for spelling, value in given.items():
        if (key := _SYNONYMS.get(spelling, spelling)) not in rules:
            near = suggest(key, rules.keys() - given.keys())
            if shared_file and key in _THEIRS:
                continue
            if near or not shared_file:
                fix = near or f" There are: {', '.join(rules)}."
                raise SurefootError(f"there is no setting {f'{where}.{key}'!r:.120}.{fix}")
            log.warning("%s: Surefoot has no setting %s.%s, and ignores it.", shared_file, where, key)
        elif value is not None:
            wanted, holds = rules[key]
            if not holds(value):
                near = suggest(value, re.findall(r'"(.+?)"', wanted))
                raise SurefootError(f"{where}.{spelling} must be {wanted}.{near}")
            values[key] = dict(value) if isinstance(value, Mapping) else value
    return values


def _is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and bool(os.fspath(value).strip())


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float | os.PathLike)


def _list_of(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and all(map(holds, value))


def _one_of(*choices: str) -> tuple[str, Callable[[Any], bool]]:
    return " or ".join(map(json.dumps, choices)), lambda value: value in choices


_TEXT = ("text that is not empty", _is_text)
_TEXTS = ("a list of text", _list_of(_is_text))
_FLAG = ("true or false", lambda value: isinstance(value, bool))
_SECONDS = ("a number of seconds above 0", lambda value: type(value) in (int, float) and 0 < value < math.inf)
_PAIRS = (
    "a table of names and text",
    lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(name, str) and (each is None or _is_scalar(each)) for name, each in value.items())
    ),
)
_SERVER: Rules = {
    "command": _TEXT,
    "args": ("a list of text", _list_of(_is_scalar)),
    "env": _PAIRS,
    "envFile": _TEXT,
    "cwd": _TEXT,
    "url": _TEXT,
    "headers": _PAIRS,
    "oauth": ("a table, or false", lambda value: isinstance(value, Mapping | bool)),
    "type": ('"stdio", "http" or "sse"', lambda value: value in _TRANSPORTS),
    "protocol": _one_of("auto", "legacy"),
    "disabled": _FLAG,
    "enabled": _FLAG,
    "tools": _TEXTS,
    "disabledTools": _TEXTS,
    "timeout": _SECONDS,
    "start_timeout": _SECONDS,
    "overrides": (
        "a table of options for each tool",
        lambda value: isinstance(value, Mapping) and all(map(_is_text, value)),
    ),
}
_OAUTH: Rules = {
    "clientId": _TEXT,
    "clientSecret": _TEXT,
    "scopes": _TEXTS,
    "issuer": _TEXT,
    "redirectUri": _TEXT,
}
_OVERRIDE: Rules = {
    "effect": _one_of("read", "idempotent", "write"),
    "resource": _TEXT,
    "approval": _FLAG,
    "timeout": _SECONDS,
    "retries": ("a whole number", lambda value: type(value) is int),
    "max_parallel": ("a whole number", lambda value: type(value) is int),
    "repeatable": _FLAG,
    "untrusted": _FLAG,
    "guarded": _TEXTS,
    "parse_json": _FLAG,
}
