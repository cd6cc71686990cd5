"""The rules of surefoot.toml, which allow or deny calls by their tools and arguments, as an agent's policy.

In doubt, a call is not allowed and is denied: a rule that allows matches narrowly, and one that denies widely.
"""

import math
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from inspect import iscoroutinefunction
from itertools import islice
from typing import Any

from surefoot.cli.config import FILE, Settings, number
from surefoot.decisions import Approve, Change, Deny
from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.tools.arguments import unknown_argument
from surefoot.tools.tool import Tool, tool

_SHELL_TOOLS = ("run_command", "run_script")
_DEEPEST = 200  # Parts of a path before a folder begins.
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
        return name in _SHELL_TOOLS if self.command else name == self.tool or fnmatchcase(name, self.tool)

    def matches(self, name: str, known: Mapping[str, Any]) -> bool:
        fits = _is_allowed if self.allows else _is_denied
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

    def _first(self, name: str, known: Mapping[str, Any]) -> Rule | None:
        return next((rule for rule in self.rules if rule.matches(name, known)), None)

    def __call__(self, changes: list[Change], context: object) -> Approve | Deny | None:
        asked = [change for change in changes if change.id.isdigit() and not change.done]
        found = [self._first(change.tool, change.arguments) for change in asked]
        denials = [
            f"A rule forbids {change.summary}. {rule.reason}".strip()
            for change, rule in zip(asked, found, strict=True)
            if rule and not rule.allows
        ]
        if denials:
            return Deny(" ".join(denials[:5]))
        return Approve() if self._approves and all(found) else None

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
            if found := next((rule for rule in own if rule.matches(given.name, arguments)), None):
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


def _is_allowed(value: Any, pattern: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_allowed(each, pattern) for each in value)
    if not (isinstance(pattern, str) and isinstance(value, str)):
        return _is_within(value, pattern)
    is_one = not _BREAKS_OUT.search(value) and (" " in pattern or not re.search(r"\s", value))
    return value == pattern or (is_one and fnmatchcase(value, pattern))


def _is_denied(value: Any, pattern: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_denied(each, pattern) for each in value)
    if not isinstance(pattern, str):
        return _is_within(value, pattern)
    forms = [text := str(value).strip().casefold(), path := posixpath.normpath(text)]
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
