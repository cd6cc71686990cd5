"""For testing agents with no provider."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

from surefoot.models.base import Completion, Model, ModelError, Request, ToolCall, Usage

__all__ = ["ScriptedModel", "call"]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A native tool call, as a reply within `delegate`. Put several in a list to make them together."""
    return ToolCall("", tool, arguments)


class ScriptedModel(Model):
    """Gives its replies in order, one for each model call.

    A reply is text; a `call(...)` or a list of them; or a function, sync or async, from the prompt's text to a reply.
    One function in place of the list answers every call, which suits parallel steps, whose order is not fixed.
    `prompts` holds the text of each request so far. Tokens are counted as four characters each.
    """

    name = "scripted"
    is_scripted = True

    def __init__(self, replies: Iterable[Any] | Callable[[str], Any]) -> None:
        self.prompts: list[str] = []
        self._replies: Iterator[Any] = (
            repeat(replies) if callable(replies) else iter([replies] if isinstance(replies, str) else replies)
        )
        self._requests: list[Request] = []
        self._lock = threading.Lock()

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        prompt = "\n\n".join([request.system, *(message.text for message in request.messages)])
        with self._lock:
            self._requests.append(request)
            self.prompts.append(prompt)
            number, reply = len(self.prompts), next(self._replies, None)
        if callable(reply):
            reply = reply(prompt)
            reply = await reply if inspect.isawaitable(reply) else reply
        if reply is None:
            raise ModelError(f"The scripted model has no reply left for call {number}.")
        usage = Usage(1, len(prompt) // 4, len(str(reply)) // 4)
        if isinstance(reply, str):
            if on_text:
                on_text(reply)
            return Completion(reply, usage)
        calls = [reply] if isinstance(reply, ToolCall) else reply
        if not isinstance(calls, list) or not all(isinstance(each, ToolCall) for each in calls):
            raise ModelError(f"Scripted reply {number} must be text or calls, not {reply!r:.80}.")
        numbered = [ToolCall(f"call_{number}_{index}", each.name, each.arguments) for index, each in enumerate(calls)]
        return Completion("", usage, numbered)
