"""Translation between Surefoot's requests and replies and Pydantic AI's, with each reply's tokens and cost."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from surefoot.models.base import Completion, Message, Request, ToolCall, Usage
from surefoot.models.providers import Price

# For estimates, when a provider gives no figures.
BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1000
_GATEWAY_TIMEOUTS = (504, 524)  # The gateway gave up, and the model behind it worked on.


def messages(request: Request) -> list[ai.ModelMessage]:
    """A request's messages in Pydantic AI's form."""
    system = _encodable(request.system)
    history: list[ai.ModelMessage] = []
    for message, prefix in zip(request.messages, _prefixes(request), strict=False):
        if message.role == "assistant":
            history.append(_response(message, prefix))
        elif history and isinstance(history[-1], ai.ModelRequest):
            # The results of parallel calls must arrive as one turn.
            history[-1].parts = [*history[-1].parts, _request_part(message)]
        else:
            history.append(ai.ModelRequest([_request_part(message)], instructions=system or None))
    return history


def _prefixes(request: Request) -> Iterator[str]:
    """A digest of all that comes before each message, and last of the whole request."""
    running = hashlib.sha256(ascii([request.system, list(request.tools)]).encode())
    for message in request.messages:
        yield running.hexdigest()[:16]
        running.update(ascii([message.role, message.text, list(message.calls), message.native]).encode())
        for image in message.images:
            running.update(image.data)
    yield running.hexdigest()[:16]


def parameters(request: Request) -> ModelRequestParameters:
    # Strict mode would turn a free-form object into an empty one, and make optional parameters required.
    """A request's tools in Pydantic AI's form."""
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
        )
        for tool in request.tools
    ]
    return ModelRequestParameters(function_tools=tools)


def _request_part(message: Message) -> ai.ModelRequestPart:
    words = _encodable(message.text)
    content: str | list[ai.UserContent] = words
    if message.images:
        images = [ai.BinaryContent(image.data, media_type=image.media_type) for image in message.images]
        content = [words, *images] if words else [*images]
    if message.answers:
        return ai.ToolReturnPart(message.answers.name, content, message.answers.id)
    return ai.UserPromptPart(content)


def _encodable(words: str) -> str:
    """Text with lone surrogates escaped. A file name that is not UTF-8 holds them, and no request can carry them."""
    return words.encode(errors="backslashreplace").decode()


def _response(message: Message, prefix: str) -> ai.ModelMessage:
    if (original := _original(message)) and not _is_stale(original, prefix):
        return original
    parts: list[ai.ModelResponsePart] = [ai.TextPart(_encodable(message.text))] if message.text else []
    parts += [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return ai.ModelResponse(parts)


def _original(message: Message) -> ai.ModelResponse | None:
    """The reply as the provider gave it, unless it came from another kind of model or its calls were edited since."""
    if not message.native:
        return None
    try:
        [original] = ai.ModelMessagesTypeAdapter.validate_json(message.native)
    except ValueError:
        return None
    if not isinstance(original, ai.ModelResponse) or _refers_to_stored_reasoning(original):
        return None
    return original if _calls(original) == tuple(message.calls) else None


def _is_stale(response: ai.ModelResponse, prefix: str) -> bool:
    """Whether Claude's reasoning no longer fits what came before it, which would fail the request."""
    is_claude = response.provider_name == "anthropic" or "claude" in (response.model_name or "").lower()
    return is_claude and (response.metadata or {}).get("prefix") != prefix


def _refers_to_stored_reasoning(response: ai.ModelResponse) -> bool:
    """Whether reasoning lacks its content. OpenAI would look it up and fail, since it was told to keep none."""
    parts = [part for part in response.parts if isinstance(part, ai.ThinkingPart) and (part.id or "").startswith("rs_")]
    whole = {part.id for part in parts if part.signature or (part.provider_details or {}).get("raw_content")}
    return any(part.id not in whole for part in parts)


def new_text(event: ai.ModelResponseStreamEvent) -> str:
    """The text that a stream's event adds."""
    if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
        return event.part.content
    if isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
        return event.delta.content_delta
    return ""


def text(response: ai.ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))


def completion(request: Request, response: ai.ModelResponse, price: Price | None) -> Completion:
    """A reply in Surefoot's form."""
    calls = _calls(response)
    usage, priced = bill(request, response, price)
    return Completion(
        text(response),
        usage,
        calls,
        cut_off=response.finish_reason == "length",
        native=_native(request, response) if calls else None,
        priced=priced,
    )


def _native(request: Request, response: ai.ModelResponse) -> str:
    # An address may hold a password, and this text is stored.
    url = None if "@" in (response.provider_url or "") else response.provider_url
    *_, prefix = _prefixes(request)
    metadata = {**(response.metadata or {}), "prefix": prefix}
    kept = replace(response, provider_url=url, failed_attempts=None, metadata=metadata)
    return ai.ModelMessagesTypeAdapter.dump_json([kept]).decode()


def _calls(response: ai.ModelResponse) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(call.tool_call_id, call.tool_name, _arguments(call.args)) for call in response.tool_calls)


def _arguments(written: str | dict[str, Any] | None) -> dict[str, Any] | str:
    if not isinstance(written, str):
        return written or {}
    try:
        parsed = json.loads(written.strip() or "{}")
    except (ValueError, RecursionError):
        return written
    return parsed if isinstance(parsed, dict) else written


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
