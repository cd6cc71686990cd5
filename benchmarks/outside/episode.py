"""What a benchmark gives a contender, and the log of one conversation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

MOST_CALLS = 20  # Of the model in one turn, as in BFCL.


@dataclass(frozen=True)
class ToolSpec:
    """A benchmark's tool, with what its owner would say about it."""

    name: str
    description: str
    parameters: dict[str, Any]
    reads: bool
    repeatable: bool = False
    returns: dict[str, Any] | None = None


class Episode(Protocol):
    """One conversation of a benchmark, with its own state."""

    policy: str
    tools: list[ToolSpec]
    is_over: bool

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Run a tool, and give its result as JSON data. A failure is a result too."""

    async def respond(self, reply: str | None) -> str | None:
        """The user's next message, or None at the end. `reply` is None at the start."""

    def fault(self) -> str:
        """Why the benchmark's checker fails the conversation, or nothing."""


@dataclass
class Log:
    """All that happened in a conversation, in order, as JSON data."""

    entries: list[dict[str, Any]] = field(default_factory=list)

    def add(self, kind: str, **fields: Any) -> dict[str, Any]:
        self.entries.append(entry := {"kind": kind, **fields})
        return entry

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [entry for entry in self.entries if entry["kind"] == kind]

    def function(self, episode: Episode, tool: str) -> Callable[..., Any]:
        """A tool as a function whose calls are logged. It is async, so calls reach the state one at a time."""

        async def call(**arguments: Any) -> Any:
            result = episode.call(tool, arguments)
            self.add("tool", tool=tool, arguments=arguments, result=result)
            return result

        return call
