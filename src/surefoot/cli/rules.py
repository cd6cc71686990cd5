"""The rules of surefoot.toml, which allow or deny calls by their tools and arguments, as an agent's policy.

In doubt, a call is not allowed and is denied: a rule that allows matches narrowly, and one that denies widely.
"""

import math
import os
import posixpath
import re
import shlex
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from inspect import iscoroutinefunction
from itertools import islice
from pathlib import Path
from typing import Any

from surefoot.cli.config import FILE, Settings, number
from surefoot.decisions import Approve, Change, Deny
from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.tools.arguments import unknown_argument
from surefoot.tools.tool import Tool, tool
from surefoot.values.preview import call_text

SHELL_TOOLS = ("run_command", "run_script")
_DEEPEST = 200  # Parts of a path before a folder begins.
_LONGEST_PATH = 4096
# One command, whose words no shell expands.
_PLAIN_SCRIPT = re.compile(r"""(?:[A-Za-z0-9_@%+=:,./ -]|'[^'\0-\x1f]*'|"[^"$`\\!\0-\x1f]*")+""")
# What could turn one command, path or address into several, or lead out of a folder.
_BREAKS_OUT = re.compile(r"[;&|<>$`(){}\\,\0-\x1f\x7f]|(?<![^/\s])\.\.(?![^/\s])")


@dataclass(frozen=True)
class Rule:
    """It has a `command`, which stands for the shell's tools, or a `tool`."""

    allows: bool
    tool: str = ""
    command: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""

    def is_for(self, name: str) -> bool:
        return name in SHELL_TOOLS if self.command else name == self.tool or fnmatchcase(name, self.tool)

    def matches(self, name: str, known: Mapping[str, Any], folders: Sequence[str] = ()) -> bool:
        """Text may be a path from one of `folders`. Then the place that its links lead to counts too."""
        fits = partial(_is_allowed if self.allows else _is_denied, folders=folders)
        return (
            self.is_for(name)
            and all(key in known and fits(known[key], pattern) for key, pattern in self.arguments.items())
            and (not self.command or (_starts_with if self.allows else _mentions)(known, shlex.split(self.command)))
        )


class Rules:
    """A policy. Unless it `approves`, it only denies."""

    def __init__(self, settings: Settings, approves: bool = True) -> None:
        given = settings.get("rules", {})
        self.rules = [Rule(kind == "allow", **each) for kind in ("deny", "allow") for each in given.get(kind, ())]
        self.identity = self.rules  # A worker must have the same.
        self._approves = approves
        self._folders = [settings[key] for key in ("dir", "started_in") if key in settings]

    def _first(self, name: str, known: Mapping[str, Any]) -> Rule | None:
        return next((rule for rule in self.rules if rule.matches(name, known, self._folders)), None)

    def forbids(self, name: str, known: Mapping[str, Any]) -> str | None:
        """Why a call is denied, if it is. The engine also asks this of each amended call."""
        rule = self._first(name, known)
        return f"A rule forbids {call_text(name, known)}. {rule.reason}".strip() if rule and not rule.allows else None

    def __call__(self, changes: list[Change], context: object) -> Approve | Deny | None:
        asked = [change for change in changes if change.id.isdigit() and not change.done]
        if denials := [reason for change in asked if (reason := self.forbids(change.tool, change.arguments))]:
            return Deny(" ".join(denials[:5]))
        return Approve() if self._approves and all(self._first(each.tool, each.arguments) for each in asked) else None

    def applied_to(self, given: Tool) -> Tool:
        """The tool, with an approval function if the rules need one.

        A denied call always asks, so it comes before the policy even with --yes. A rule that names a tool outright
        stands in for the person whom that tool wants.
        """
        own = [rule for rule in self.rules if rule.is_for(given.name)]
        for rule in (rule for rule in own if rule.tool == given.name and not given._parameters.open):
            if unknown := rule.arguments.keys() - given._parameters.schemas.keys():
                raise SurefootError(f"{FILE}: rules: {unknown_argument(given, min(unknown))}")
        outright = [rule for rule in own if rule.allows and (rule.command or rule.tool == given.name)]
        own = [rule for rule in own if not rule.allows] + (outright if given.approval else [])

        async def approval(arguments: dict[str, Any], context: object) -> bool:
            if found := next((rule for rule in own if rule.matches(given.name, arguments, self._folders)), None):
                return not found.allows
            if not callable(asks := given.approval):
                return asks
            return bool(await invoke(partial(asks, arguments, context), is_async=iscoroutinefunction(asks)))

        return tool(given, approval=approval) if own else given


def _starts_with(known: Mapping[str, Any], words: list[str]) -> bool:
    script, command = known.get("script"), known.get("command")
    if isinstance(script, str) and _PLAIN_SCRIPT.fullmatch(script.strip(" \n")):
        command = shlex.split(script)
    return isinstance(command, list | tuple) and list(command[: len(words)]) == words and known.get("stdin") == ""


def _mentions(known: Mapping[str, Any], words: list[str]) -> bool:
    """Whether the words come in this order, whatever is between them."""
    parts = (part for value in known.values() for part in (value if isinstance(value, list | tuple) else [value]))
    text = re.sub(r"""\\\n|["'\\]""", "", " ".join(map(str, parts)))
    rest = iter(re.split(r"[\s;&|<>()`{}]+", text))
    return all(any(word in (each, posixpath.basename(each)) for each in rest) for word in " ".join(words).split())


def linked_places(text: str, folders: Sequence[str]) -> Iterator[str]:
    """Where a path really leads, from each folder in which a link takes it elsewhere. The spellings are a Folder's."""
    slashed = text.replace("\\", "/")
    for folder in map(os.path.realpath, folders):
        for spelling in {text, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))}:
            with suppress(ValueError, OSError):  # It cannot be a path.
                if (real := os.path.realpath(path := os.path.join(folder, spelling))) != os.path.normpath(path):
                    yield Path(real if os.path.isabs(text) else os.path.relpath(real, folder)).as_posix()


def _is_allowed(value: Any, pattern: Any, folders: Sequence[str]) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_allowed(each, pattern, folders) for each in value)
    if not (isinstance(pattern, str) and isinstance(value, str)):
        return _is_within(value, pattern)
    is_one = not _BREAKS_OUT.search(value) and (" " in pattern or not re.search(r"\s", value))
    fits = value == pattern or (is_one and fnmatchcase(value, pattern))
    return fits and all(_is_allowed(place, pattern, ()) for place in linked_places(value, folders))


def _is_denied(value: Any, pattern: Any, folders: Sequence[str]) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_denied(each, pattern, folders) for each in value)
    if not isinstance(pattern, str):
        return _is_within(value, pattern)
    places = linked_places(value, folders) if isinstance(value, str) and len(value) <= _LONGEST_PATH else ()
    if any(_is_denied(place, pattern, ()) for place in places):
        return True
    forms = [text := str(value).strip().casefold(), path := posixpath.normpath(text.replace("\\", "/"))]
    if path.startswith(("/", "../")):  # It may lead back into the tool's folder, at any of its parts.
        forms += [path[slash.end() :] for slash in islice(re.finditer("/", path), _DEEPEST)]
    return any(form == pattern.casefold() or fnmatchcase(form, pattern.casefold()) for form in forms)


def _is_within(value: Any, pattern: Any) -> bool:
    """For a number, bounds, or true or false. A tool that takes a number takes it as text too."""
    if isinstance(pattern, bool) or isinstance(value, bool):
        return value is pattern
    bounds = pattern if isinstance(pattern, dict) else {"min": pattern, "max": pattern}
    if isinstance(pattern, str) or (amount := value if isinstance(value, int) else number(str(value))) is None:
        return False
    return bool(bounds.get("min", -math.inf) <= amount <= bounds.get("max", math.inf))
