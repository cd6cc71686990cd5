"""Reading a stream of chat completions: Pydantic AI's way, with a gateway's cost and a short cut for plain text.

Most chunks only add text. They skip the SDK's typed objects and the search for all else that a chunk may hold.
"""

import math
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, Self

from openai import AsyncStream
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.usage import RequestUsage


class ChatModel(OpenAIChatModel):
    """Pydantic AI's model for chat completions, with this module's stream."""

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _ChatStream

    async def _process_streamed_response(self, response: Any, *more: Any, **named: Any) -> OpenAIStreamedResponse:
        chunks: Any = _Chunks(response)
        return await super()._process_streamed_response(chunks, *more, **named)


class _TextChoice(SimpleNamespace):
    """The choice of a chunk that only adds text to a reply that has begun."""


class _Chunks:
    """The SDK's stream, with a `_TextChoice` in place of each chunk that is no more than that."""

    def __init__(self, stream: AsyncStream[Any]) -> None:
        stream._cast_to = object  # It then gives each chunk's JSON as it is.
        self._stream = stream
        self._reply_id: object = None
        self.close = stream.close

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        stream = self._stream
        data = await anext(stream)
        if isinstance(data, dict):
            if self._reply_id and data.get("id") == self._reply_id and (text := _only_text(data)):
                return _TextChoice(delta=SimpleNamespace(content=text))
            self._reply_id = data.get("id")
        return stream._client._process_response_data(data=data, cast_to=ChatCompletionChunk, response=stream.response)


def _only_text(chunk: dict[str, Any]) -> str | None:
    match chunk.get("choices"):
        case [{"delta": {"content": str(text), **more}} as choice]:
            more.pop("role", None)
            if not (any(more.values()) or choice.get("finish_reason") or chunk.get("usage")):
                return text
    return None


class _ChatStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        """The chunk that was peeked at, and the rest from their source. Its lock is for readers in several tasks."""
        yield await anext(self._response)
        async for chunk in self._response.source:
            yield chunk

    def _map_chunk(self, chunk: Any) -> Iterator[ModelResponseStreamEvent]:
        read = self._map_text_delta if isinstance(chunk, _TextChoice) else super()._map_chunk
        return iter(read(chunk))

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        """Keep the `usage.cost` that gateways add, which Pydantic AI reads only from OpenRouter."""
        usage, cost = super()._map_usage(response), getattr(response.usage, "cost", None)
        if usage.cost is None and isinstance(cost, int | float) and 0 <= cost < math.inf:
            usage.cost = Decimal(str(cost))
        return usage
