"""Reads MCP servers' settings, as Claude Desktop, Cursor, VS Code and Surefoot write them.

`read_servers` gives each server's checked `Entry`. `launch_of` fills in its variables and notes its secrets.
"""

import getpass
import json
import logging
import math
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from surefoot.errors import SurefootError
from surefoot.text import path_of, read_text
from surefoot.tools.secrets import Secrets
from surefoot.toolsets.headers import HeaderFunction, is_sendable
from surefoot.toolsets.options import texts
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
    header_function: HeaderFunction | None = None
    folder_variable: str = ""  # Names to each of its processes a folder of its own.


def read_servers(
    sources: Iterable[Source], only: Iterable[str] | None, folder: str | os.PathLike[str] | None
) -> list[Entry]:
    """The servers' entries.

    A later entry replaces an earlier one of its name; with no command or url, it adds to it.
    """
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


def with_header_functions(entries: list[Entry], given: HeaderFunction | Mapping[str, HeaderFunction]) -> list[Entry]:
    """One service's token must not go to another, so a function is for one server."""
    remote = [entry.name for entry in entries if "url" in entry.values]
    if callable(given) and len(remote) == 1:
        given = {remote[0]: given}
    if not (isinstance(given, Mapping) and all(name in remote and callable(each) for name, each in given.items())):
        raise SurefootError(
            "headers takes {SERVER: function of a run's context}, or the function alone if just one server has a url. "
            f"Those that have: {', '.join(remote) or 'none'}."
        )
    return [replace(entry, header_function=given.get(entry.name)) for entry in entries]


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
    """A table of settings, checked against its rules. No value is repeated in an error, as any may be a secret."""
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
    "shared": _FLAG,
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


# From an entry to what starts or reaches its server

_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^{}:]+)(?::-([^{}]*))?\}")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*+)"|'([^']*)'|(.*))""", re.MULTILINE
)
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credential|auth|authorization|cookie|signature"
    r"|(?<![a-z])(pat|pass|pwd))s?(?![a-z])",
    re.I,
)
_PLAIN_NAME = re.compile(r"(path|file|dir|url|uri|host|mode|type|method|name|email)$", re.I)
_URL = re.compile(r"\b[a-z][a-z0-9+]{0,20}://\S+", re.I)
_SHORTEST_SECRET = 8  # Hiding "true" or "admin" would garble results.
# Beyond the SDK's PATH, HOME and the like: what a program needs to find its screen, language, proxy and registry.
_INHERITED = (
    *("LANG", "LC_*", "TZ", "TMPDIR", "XDG_*", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"),
)


@dataclass(repr=False)
class Launch:
    """All that starts or reaches one server."""

    name: str
    secrets: Secrets
    start_timeout: float
    protocol: str
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    folder_variable: str = ""
    url: str = ""
    sse: bool = False  # The transport that came before streamable HTTP.
    headers: dict[str, str] = field(default_factory=dict)
    oauth: dict[str, Any] | None = None  # None if it never signs in.


def launch_of(entry: Entry, answers: dict[str, str]) -> Launch:
    """Fill in an entry.

    `answers` holds what a person has typed for inputs, so that servers which share one ask once.
    """
    values, fill = entry.values, _Filler(entry, answers)
    launch = Launch(entry.name, Secrets(), values.get("start_timeout", 60), values.get("protocol", "auto"))
    (_as_program if "command" in values else _as_address)(launch, values, fill)
    launch.secrets, launch.folder_variable = Secrets(fill.secrets), entry.folder_variable
    return launch


def files_of(*settings: Source, folder: str | os.PathLike[str] | None) -> list[str]:
    """The files that servers are started from, such as a script or an envFile. Nothing is asked or started."""
    found = []
    for entry in read_servers(settings, None, folder):
        values, fill = entry.values, _Filler(entry, None)
        if "command" in values:
            with suppress(SurefootError):
                cwd = fill.path(values.get("cwd", "."))
                found += [cwd / part for word in _command(values, fill) for part in (word, word.partition("=")[2])]
            found += [fill.path(values["envFile"])] if "envFile" in values else []
    return [os.path.abspath(path) for path in found if os.path.isfile(path)]


def _command(values: dict[str, Any], fill: "_Filler") -> list[str]:
    words = [values["command"], *values.get("args", ())]
    whole = fill(words[0])
    if len(words) == 1 and " " in whole and not (shutil.which(whole) or os.path.exists(fill.path(words[0]))):
        try:  # Cursor takes a whole command line. It is split first, so that a variable's value stays one word.
            words = shlex.split(os.fspath(words[0]), posix=os.name == "posix")
        except ValueError:
            raise SurefootError("its command has a quote that is not closed.") from None
    return [os.path.expanduser(word) if word.startswith("~/") else word for word in map(fill, words)]


def _as_program(launch: Launch, values: dict[str, Any], fill: "_Filler") -> None:
    launch.cwd = str(fill.path(values.get("cwd", ".")))
    if not os.path.isdir(launch.cwd):
        raise SurefootError(f"its folder {launch.cwd} does not exist.")
    env = _env_file(fill.path(values["envFile"])) if "envFile" in values else {}
    env |= fill.pairs(values.get("env", {}))
    fill.left_to_the_server = set(env)
    launch.env = {name: value for name, value in os.environ.items() if _is_inherited(name.upper())} | env
    launch.command = _command(values, fill)
    for name, value in launch.env.items():
        fill.note(name, value)
    for before, word in zip(launch.command, launch.command[1:], strict=False):
        fill.note(before if before.startswith("-") else "", word)
        if named := re.fullmatch(r"([\w-]+)(?:=|:\s*)(.+)", word):
            fill.note(named[1], named[2])


def _as_address(launch: Launch, values: dict[str, Any], fill: "_Filler") -> None:
    launch.url = fill(values["url"]).strip()
    try:
        parts = urlsplit(launch.url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web:
        raise SurefootError("its url must be an address that starts with http:// or https://.")
    fill.note("url", launch.url)
    launch.sse = values["type"] == "sse" if "type" in values else parts.path.rstrip("/").endswith("/sse")
    for name, value in fill.pairs(values.get("headers", {})).items():
        if not is_sendable(name, value.strip()):
            raise SurefootError(f"its header {name!r:.80} may hold only printable ASCII, on one line.")
        launch.headers[name] = value.strip()
        fill.note(name, value)
    oauth = values.get("oauth", True)
    if oauth is not False and not parts.username and "authorization" not in map(str.lower, launch.headers):
        given = {} if oauth is True else oauth
        launch.oauth = {key: list(map(fill, each)) if key == "scopes" else fill(each) for key, each in given.items()}
        fill.note("clientSecret", launch.oauth.get("clientSecret", ""))


def _is_inherited(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _INHERITED)


def _env_file(path: Path) -> dict[str, str]:
    found = {}
    for name, double, single, bare in _ASSIGNMENT.findall(re.sub(r"\r\n?", "\n", read_text(path))):
        unescaped = re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), double)
        found[name] = unescaped or single or re.split(r"(?:^|\s)#", bare)[0].strip()
    return found


class _Filler:
    """Fills in variables in one pass, so that a value is never read as a template, and notes the secrets it meets."""

    def __init__(self, entry: Entry, answers: dict[str, str] | None) -> None:
        """With no `answers` nobody is asked, and what is unknown is left as it is written."""
        self.secrets: dict[str, str] = {}
        self.left_to_the_server: set[str] = set()  # mcp-remote, for one, fills these in itself.
        self._entry = entry
        self._answers = answers
        self._known = {
            "workspaceFolder": str(entry.workspace),
            "workspaceFolderBasename": entry.workspace.name,
            "cwd": str(entry.workspace),
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def __call__(self, value: Any) -> str:
        text = json.dumps(value) if isinstance(value, int | float) else str(os.fspath(value))
        return _VARIABLE.sub(self._value, text)

    def pairs(self, table: dict[str, Any]) -> dict[str, str]:
        return {name: self(value) for name, value in table.items() if value is not None}

    def path(self, value: Any) -> Path:
        return self._entry.workspace / os.path.expanduser(self(value))

    def note(self, name: str, value: str) -> None:
        if _SECRET_NAME.search(name) and not _PLAIN_NAME.search(name) and not os.path.exists(value):
            self._hide(name.lstrip("-"), re.sub(r"(?i)^(bearer|basic|token) +", "", value))
        for token in re.findall(r"\bBearer +([\w.~+/=-]+)", value):
            self._hide(name, token)
        for url in _URL.findall(value):
            if password := re.match(r"[^/]*//[^/:@]*:([^/]*)@", url):
                self._hide("password", password[1])
                self._hide("password", unquote(password[1]))
            for key, each in parse_qsl(url.partition("?")[2]):
                self.note(key, each)

    def _hide(self, name: str, value: str) -> None:
        if len(value.strip()) >= _SHORTEST_SECRET and value not in self.secrets.values():
            self.secrets[f"{name} {len(self.secrets)}" if name in self.secrets else name] = value

    def _value(self, found: re.Match[str]) -> str:
        kind, name, default = found.groups()
        if kind is None and name in self._known:
            return self._known[name]
        if kind is None and name in self.left_to_the_server:
            return found[0]
        value = self._input(name) if kind == "input" else os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None and self._answers is None:
            return found[0]
        if value is None:
            raise SurefootError(f"it needs the environment variable {name}. Set that, or write ${{{name}:-default}}.")
        self.note(name, value)
        return value

    def _input(self, name: str) -> str | None:
        """The value of an input that VS Code would ask for."""
        declared = self._entry.inputs.get(name, {})
        variable = re.sub(r"\W", "_", name).upper()
        value = os.environ.get(variable, (self._answers or {}).get(name, declared.get("default")))
        if self._answers is None:
            return None if value is None else str(value)
        if value is None and sys.stdin and sys.stdin.isatty():
            value = self._answers[name] = getpass.getpass(f"{self._entry.name} needs the input {name!r}: ")
        if value is None:
            raise SurefootError(f"it needs the input {name!r}. Put that in the environment variable {variable}.")
        if declared.get("password"):
            self._hide(name, str(value))
        return str(value)
