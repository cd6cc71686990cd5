"""The tokens and the cost of one attempt at a hosted model."""

from contextlib import suppress
from dataclasses import replace

from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from surefoot.models.base import Request, Usage
from surefoot.models.providers import Price

# For estimates, when a provider gives no figures.
BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1000

_GATEWAY_TIMEOUTS = (504, 524)  # The gateway gave up, and the model behind it worked on.


def bill(request: Request, response: ModelResponse, price: Price | None) -> tuple[Usage, bool]:
    """The usage, and whether its cost is known: from the provider, else the price list, else `price`."""
    tokens = response.usage
    if not (tokens.input_tokens and tokens.output_tokens):
        tokens = RequestUsage(
            input_tokens=tokens.input_tokens or _estimate_input(request),
            output_tokens=tokens.output_tokens or _estimate_output(response),
        )
    cost = response.usage.cost
    if cost is None:
        with suppress(LookupError, ValueError):
            cost = replace(response, usage=tokens).cost().total_price
    dollars = price.of(tokens.input_tokens, tokens.output_tokens) if cost is None and price else cost
    return Usage(1, tokens.input_tokens, tokens.output_tokens, float(dollars or 0)), dollars is not None


def unfinished(response: ModelResponse) -> ModelResponse:
    """A reply that broke off. Its count of output tokens would have come at its end."""
    output_tokens = max(response.usage.output_tokens, _estimate_output(response))
    return replace(response, usage=replace(response.usage, output_tokens=output_tokens))


def may_be_billed(error: BaseException) -> bool:
    """Whether a request that got no reply at all may still have reached the model."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_be_billed, error.exceptions))
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code in _GATEWAY_TIMEOUTS
    if isinstance(error, exceptions.ModelConnectionError):
        return error.phase not in ("pool", "connect", "write")
    return isinstance(error, TimeoutError | exceptions.ModelRequestTimeout)


def _estimate_input(request: Request) -> int:
    said = [piece for message in request.messages for piece in (message.text, *message.calls)]
    images = sum(len(message.images) for message in request.messages)
    return _estimate([request.system, *request.tools, *said]) + images * TOKENS_PER_IMAGE


def _estimate_output(response: ModelResponse) -> int:
    calls = [piece for call in response.tool_calls for piece in (call.tool_name, call.args)]
    return _estimate([response.text, response.thinking, *calls])


def _estimate(pieces: list[object]) -> int:
    return 1 + sum(len(str(piece).encode(errors="replace")) for piece in pieces if piece) // BYTES_PER_TOKEN
