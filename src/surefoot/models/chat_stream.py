"""Chat completions that keep the `usage.cost` which gateways add. Pydantic AI reads that only from OpenRouter."""

import math
from decimal import Decimal

from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.usage import RequestUsage


class _CostedStream(OpenAIStreamedResponse):
    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        usage, cost = super()._map_usage(response), getattr(response.usage, "cost", None)
        if usage.cost is None and isinstance(cost, int | float) and 0 <= cost < math.inf:
            usage.cost = Decimal(str(cost))
        return usage


class CostedChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _CostedStream
