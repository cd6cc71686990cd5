"""The interface of a language model: requests, replies, usage and errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from surefoot.values.types import Image


@dataclass(frozen=True)
class Usage:
    """Model use. `cost` is in US dollars, and leaves out models whose price is unknown."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.model_calls + other.model_calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cost + other.cost,
        )


@dataclass(frozen=True)
class ToolOffer:
    """A tool as a provider's native tool calling sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool."""

    id: str
    name: str
    arguments: dict[str, Any] | str  # Text, if the model wrote something other than a JSON object.


@dataclass(frozen=True)
class Message:
    """One turn of a conversation with a model."""

    role: Literal["user", "assistant", "tool"]
    text: str
    images: Sequence[Image] = ()
    calls: Sequence[ToolCall] = ()  # Made by an assistant message.
    answers: ToolCall | None = None  # The call whose result a tool message holds.
    native: str | None = None  # An assistant message's `Completion.native`.


@dataclass(frozen=True)
class Request:
    """What a model is sent.

    `system` is the prefix that stays the same from call to call, so that providers can cache it.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolOffer] = ()
    # Models that can constrain their decoding keep to these; others ignore them, so a prompt must say the same.
    grammar: str | None = None
    json_schema: dict[str, Any] | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    is_continued: bool = False  # A later request may begin with all of this one, so it is worth caching to its end.
    standing: int = 0  # The first so many messages hold nobody's data, so a local model may keep them on disk.
    key: str = ""  # Which call of its run this is. It is not sent to a provider.


@dataclass(frozen=True)
class Completion:
    """A model's reply."""

    text: str
    usage: Usage = field(default_factory=lambda: Usage(model_calls=1))
    calls: Sequence[ToolCall] = ()
    cut_off: bool = False  # It ran out of tokens.
    native: str | None = None  # What the provider needs back with tool results, such as signed reasoning.
    priced: bool = True  # False if nothing says what the call cost, so that `usage.cost` is 0 for want of a price.


class ModelError(Exception):
    """A model call failed. The message is one line that names the cause.

    `usage` is what the failed attempt is known or estimated to have been billed. It is None if it was refused.
    """

    def __init__(
        self, message: str, *, transient: bool = False, retry_after: float | None = None, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after
        self.usage = usage


class Model(ABC):
    """A language model, hosted, local or scripted."""

    name: str
    window: int = 100_000  # Tokens of prompt and reply together.
    refuses_overflow: bool = False  # It is known to refuse a prompt past its window, and never to shorten one.
    small: bool = False  # It wants short prompts and a grammar.
    sees: bool = True  # It may be shown images, as far as is known before it is asked.
    is_scripted = False
    trained_for: Mapping[str, str] | None = None  # The tools that it knows by heart, each with its fingerprint.

    @abstractmethod
    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        """Make one attempt, with no retry. `on_text` gets each new piece of the reply, on the caller's loop."""
