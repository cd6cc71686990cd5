"""The shell tools' commands on stderr: each as it was typed, its output as it comes, and its exit code."""

import re
import shlex
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from surefoot.cli.streams import Streams
from surefoot.formatting import lines_of, visible
from surefoot.util.english import counted

MARGIN = "  | "
_AT_ONCE, _A_SECOND = 1000, 50  # Lines that are shown. A flood beyond that is thinned, and keeps its end.
_LONGEST = 2000  # Characters of a line.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class _Command:
    """The output of one command that is yet to be shown."""

    lines: deque[str] = field(default_factory=lambda: deque(maxlen=_AT_ONCE))
    unfinished: dict[str, str] = field(default_factory=dict)  # By stream.
    began: float = field(default_factory=time.monotonic)
    shown: int = 0
    passed_over: int = 0

    def add(self, lines: list[str]) -> None:
        self.passed_over += max(len(self.lines) + len(lines) - _AT_ONCE, 0)
        self.lines += lines[-_AT_ONCE:]


class CommandOutput:
    """Every line stands behind a margin, with its control characters escaped, so none can pass for a prompt."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._commands: defaultdict[str, _Command] = defaultdict(_Command)
        self._begun: set[str] = set()
        self._lock = threading.RLock()  # Output comes on the tools' threads.

    def add(self, step: str, stream: str, text: str) -> None:
        with self._lock:
            command = self._commands[step]
            *lines, rest = (command.unfinished.get(stream, "") + text).split("\n")
            command.unfinished[stream] = _last_drawn(rest)[: _LONGEST + 1] + "\r" * rest.endswith("\r")
            command.add(lines)

    def begin(self, step: str, arguments: Mapping[str, Any]) -> bool:
        words = arguments.get("command")
        typed = shlex.join(map(str, words)) if isinstance(words, list | tuple) else str(arguments.get("script", ""))
        if not typed:  # It is a user's own tool of the same name.
            return False
        with self._lock:
            for number, line in enumerate(lines_of(typed)):
                self._streams.quote(line, "  > " if number else "  $ ", style="bold")
            self._begun.add(step)
            self.show(step)
        return True

    def show(self, step: str, is_last: bool = False) -> None:
        with self._lock:
            if step not in self._begun:
                return
            command = self._commands[step]
            room = _AT_ONCE + int(_A_SECOND * (time.monotonic() - command.began)) - command.shown
            if not (command.lines and (is_last or room >= min(len(command.lines), _A_SECOND))):
                return
            while len(command.lines) > max(room, _A_SECOND):
                command.lines.popleft()
                command.passed_over += 1
            if command.passed_over:
                self._streams.say(f"  ... {counted(command.passed_over, 'line')} not shown", "dim")
            for line in command.lines:
                self._streams.quote(_tidied(line), MARGIN)
            command.shown, command.passed_over = command.shown + len(command.lines), 0
            command.lines.clear()

    def end(self, step: str, result: Any) -> bool:
        with self._lock:
            command = self._commands[step]
            command.add([line for line in command.unfinished.values() if line])
            self.show(step, is_last=True)
            del self._commands[step]
            self._begun.discard(step)
        if is_known := isinstance(result, dict) and "exit_code" in result:
            self._streams.say(f"  exit code {result['exit_code']}", "red" if result["exit_code"] else "green")
        return is_known

    def unfinished(self) -> list[str]:
        """The lines that are still being written, such as a progress bar."""
        with self._lock:
            return [
                visible(_tidied(line)) for each in self._commands.values() for line in each.unfinished.values() if line
            ]


def _last_drawn(line: str) -> str:
    """A progress bar draws its line again after each carriage return."""
    return line.rstrip("\r").rpartition("\r")[2]


def _tidied(line: str) -> str:
    line = _last_drawn(line)
    return _COLOUR.sub("", line[:_LONGEST]).expandtabs(8) + " ..." * (len(line) > _LONGEST)
