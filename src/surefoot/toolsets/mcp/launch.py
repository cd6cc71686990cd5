"""From a server's settings to what starts or reaches it: variables filled in, and secrets known."""

import getpass
import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from surefoot.errors import SurefootError
from surefoot.text import read_text
from surefoot.tools.secrets import Secrets
from surefoot.toolsets.mcp.settings import Entry, Source, read_servers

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
    name: str
    secrets: Secrets
    start_timeout: float
    protocol: str
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    sse: bool = False  # The transport that came before streamable HTTP.
    headers: dict[str, str] = field(default_factory=dict)
    oauth: dict[str, Any] | None = None  # None if it never signs in.


def launch_of(entry: Entry, answers: dict[str, str]) -> Launch:
    """`answers` holds what a person has typed for inputs, so that servers which share one ask once."""
    values, fill = entry.values, _Filler(entry, answers)
    launch = Launch(entry.name, Secrets(), values.get("start_timeout", 60), values.get("protocol", "auto"))
    (_as_program if "command" in values else _as_address)(launch, values, fill)
    launch.secrets = Secrets(fill.secrets)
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
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(r"[\t -~]*", value.strip()):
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
        """What VS Code would ask for."""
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
