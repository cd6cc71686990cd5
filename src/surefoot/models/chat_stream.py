"""Reading a stream of chat completions: Pydantic AI's way, with a gateway's cost and a short cut for plain text."""

import math
from collections.abc import Iterator
from decimal import Decimal

from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, Choice
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.usage import RequestUsage


class _ChatStream(OpenAIStreamedResponse):
    def _map_chunk(self, chunk: ChatCompletionChunk) -> Iterator[ModelResponseStreamEvent]:
        """Most chunks only add text to a reply that has begun, and need no search for all else that one may hold."""
        has_begun = chunk.id and chunk.id == self.provider_response_id
        if has_begun and chunk.choices and not chunk.usage and _is_only_text(chunk.choices[0]):
            return iter(self._map_text_delta(chunk.choices[0]))
        return super()._map_chunk(chunk)

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        """Keep the `usage.cost` that gateways add, which Pydantic AI reads only from OpenRouter."""
        usage, cost = super()._map_usage(response), getattr(response.usage, "cost", None)
        if usage.cost is None and isinstance(cost, int | float) and 0 <= cost < math.inf:
            usage.cost = Decimal(str(cost))
        return usage


class ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _ChatStream


def _is_only_text(choice: Choice) -> bool:
    delta = choice.delta
    return bool(delta) and delta.model_fields_set == {"content"} and not (delta.model_extra or choice.finish_reason)
