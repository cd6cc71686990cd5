"""What a person has said to allow always: one exact call, or writing one file.

It is kept only in this process's memory. So it ends with the command, and no file can grant it.
"""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from surefoot.cli.config import Settings
from surefoot.cli.rules import SHELL_TOOLS, linked_places
from surefoot.cli.streams import Streams
from surefoot.decisions import Change
from surefoot.formatting import whole_call
from surefoot.run import Request, Run
from surefoot.values.codec import frozen

_CODE_TOOLS = ("replace_text", "create_file")


@dataclass(frozen=True)
class Allowance:
    """The calls that share a key, and the words that tell a person which those are."""

    key: Hashable
    words: str = field(compare=False)


def allowances_for(run: Run, request: Request) -> list[Allowance]:
    """Those that a person can be offered for this request."""
    return list(dict.fromkeys(filter(None, _of_request(run, request))))


def _of_request(run: Run, request: Request) -> list[Allowance | None]:
    if run._state.start.approve == "plan":  # Whoever wants to see every plan is shown them all.
        return []
    return [_of_change(change, run._state.start.command) for change in request.changes if not change.done]


def _of_change(change: Change, settings: Settings) -> Allowance | None:
    """None for a change that a person must see each time."""
    if change.warnings or change.untrusted or change.unknown:
        return None
    folder, toolsets = settings.get("dir"), settings.get("toolsets", ())
    same_call = folder, change.tool, frozen(change.arguments)
    if "shell" in toolsets and change.tool in SHELL_TOOLS:
        return Allowance(same_call, f"exactly {change.summary}, whatever the folder's files then hold")
    if change.needs_person or change.may_repeat:
        return None
    writes_file = change.tool == "write_file" or ("code" in toolsets and change.tool in _CODE_TOOLS)
    if folder and writes_file and isinstance(path := change.arguments.get("path"), str):
        if any(linked_places(path, [folder])):
            return None
        file = os.path.normpath(os.path.join(folder, path))
        return Allowance(file, f"writing any text to the file {file}")
    return Allowance(same_call, f"exactly {whole_call(change.tool, change.arguments)}, as often as it comes")


class Allowances:
    """Those that are in force. `lifetime` names what they end with."""

    def __init__(self, lifetime: str) -> None:
        self.lifetime = lifetime
        self.granted: list[Allowance] = []

    def cover(self, run: Run, request: Request) -> bool:
        needed = _of_request(run, request) if self.granted else []
        return bool(needed) and all(each in self.granted for each in needed)

    def confirm(self, streams: Streams, offered: Iterable[Allowance]) -> bool:
        """Say exactly what would be allowed, and give whether the person agrees."""
        words = f"This says yes to all the changes above. Until {self.lifetime} ends, you will not be asked about:"
        streams.quote(words, "")
        for each in offered:
            streams.quote(each.words, "  - ")
        return streams.confirm("allow that")

    def add(self, offered: Iterable[Allowance]) -> None:
        self.granted = list(dict.fromkeys([*self.granted, *offered]))
