"""The client that makes one attempt at a hosted model, through Pydantic AI. Slow to import: see `hosted`."""

import asyncio
import math
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, cast

import anyio
from pydantic_ai import direct, models
from pydantic_ai.exceptions import ContentFilterError, ModelConnectionError, ModelEmptyResponseError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from surefoot.models import connections, translate
from surefoot.models.base import Completion, ModelError, Request, Usage
from surefoot.models.failures import ErrorExplainer, refuses_store
from surefoot.models.providers import Access, Price

_LONGEST_PINGING = 3600.0  # Seconds, so that a server that hangs but still pings cannot hold a run for ever.
_EVENTS_A_TURN = 32  # Of a reply that has come in a burst, before the event loop gets a turn.
# The user's own word on storage, and the features that need it.
_STORAGE_SETTINGS = ("openai_store", "openai_previous_response_id", "openai_conversation_id", "openai_background")


class _ListenerFailed(Exception):
    """Carries what `on_text` raised, which is no failure of the model, past the handling of those that are."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class _Attempt:
    request: Request
    settings: ModelSettings
    on_text: Callable[[str], None] | None
    response: ModelResponse | None = None  # As much of it as has come.


class Client:
    """One model's client for one event loop."""

    def __init__(
        self,
        name: str,
        source: str | models.Model,
        access: Access,
        keys: Sequence[str],
        silence: float,
        price: Callable[[], Price | None],
    ) -> None:
        """Build the client, which blocks while the provider's SDK and the price list load."""
        self._name = name
        self._silence = silence
        self._price = price
        self._owns_model = isinstance(source, str)
        try:
            self._model = _with_chat_stream(_build(source, access)) if isinstance(source, str) else source
            # A user's object stays on httpx, which the user's own mocks and tracing may count on.
            self._pool = connections.pool_for(self._model, quick=self._owns_model)
            if self._pool and self._owns_model:
                self._model = connections.on_pool(self._model, self._pool)
            self._members = members_of(self._model)
            self._sees_images = any(member.profile.get("supports_image_input", True) for member in self._members)
        except Exception as error:
            raise ErrorExplainer(name, access, keys).explain(error) from None
        self._holder: AsyncIterator[None] | None = None
        self._errors = ErrorExplainer(name, access, [*keys, *_keys_held_by(self._members)])
        self._streams = all(map(_can_stream, self._members))
        self._declines_storage = any(map(_may_store, self._members)) and not any(map(_chose_storage, self._members))
        # Only the HTTP client sees every byte, such as the pings of a model that thinks, so it times the silence.
        self._longest_gap = max(silence, _LONGEST_PINGING) if all(map(_times_reads, self._members)) else silence

    async def complete(self, request: Request, on_text: Callable[[str], None] | None) -> Completion:
        if any(message.images for message in request.messages) and not self._sees_images:
            raise ModelError(f"{self._name} cannot see images. Use a model that can.")
        attempt, price = _Attempt(request, self._settings(request), on_text), self._price()
        try:
            if (self._pool or self._owns_model) and self._holder is None:
                await self._keep_connections()
            async with asyncio.timeout(self._longest_gap) as deadline:
                response = attempt.response = await self._respond(attempt, deadline)
            self._check(response)
            return translate.completion(request, response, price)
        except _ListenerFailed as failure:
            raise failure.error from None
        except Exception as error:
            if "openai_store" in attempt.settings and refuses_store(error):
                self._declines_storage = False
                return await self.complete(request, on_text)
            explained = self._errors.explain(error)
            explained.usage = self._billed(attempt, error)
            # The original is left out of tracebacks, since it may quote a key.
            raise explained from None

    async def _keep_connections(self) -> None:
        """Keep connections alive until the event loop shuts down or this client is dropped.

        asyncio closes a suspended generator in both cases, on its own loop. The finalizer holds the generator apart
        from this client, or the collector would take the sockets before they could be closed. It holds it at exit too.
        """
        self._holder = _held_open(self._pool or self._model)
        weakref.finalize(self, id, self._holder).atexit = False
        await anext(self._holder)

    async def _respond(self, attempt: _Attempt, deadline: asyncio.Timeout) -> ModelResponse:
        messages = translate.messages(attempt.request)
        options: dict[str, Any] = {
            "model_settings": attempt.settings,
            "model_request_parameters": translate.parameters(attempt.request),
        }
        # A user's object is copied for each call, since it may have been given a new key.
        model = connections.on_pool(self._model, self._pool) if self._pool and not self._owns_model else self._model
        if not self._streams:
            response = await direct.model_request(model, messages, **options)
            _tell(attempt.on_text, translate.text(response))
            return response
        clock, extended, events = asyncio.get_running_loop().time, -math.inf, 0
        async with direct.model_request_stream(model, messages, **options) as stream:
            _skip_checkpoints(stream)
            try:
                async for event in stream:
                    if (now := clock()) - extended > self._longest_gap / 100:  # A new timer for each token is dear.
                        deadline.reschedule((extended := now) + self._longest_gap * 1.01)
                    _tell(attempt.on_text, translate.new_text(event))
                    if (events := events + 1) % _EVENTS_A_TURN == 0:
                        await asyncio.sleep(0)
            finally:
                attempt.response = translate.unfinished(stream.get())
            if _broke_off(stream):
                raise ModelConnectionError(self._name, "the reply broke off before its end")
            return stream.get()

    def _billed(self, attempt: _Attempt, error: Exception) -> Usage | None:
        response, first = attempt.response, self._members[0]
        if response is None and translate.may_be_billed(error):
            response = ModelResponse(
                [], model_name=first.model_name, provider_name=first.system, provider_url=first.base_url
            )
        return None if response is None else translate.bill(attempt.request, response, self._price())[0]

    def _check(self, response: ModelResponse) -> None:
        if response.finish_reason == "content_filter":
            raise ContentFilterError(str((response.provider_details or {}).get("refusal") or "content filter"))
        if response.finish_reason == "error":
            raise ModelConnectionError(self._name, "the reply ended in an error")
        # One that spent all its tokens on reasoning is cut off, not empty: the same call would only do so again.
        if not (translate.text(response).strip() or response.tool_calls or response.finish_reason == "length"):
            raise ModelEmptyResponseError(self._name, "no text and no tool call")

    def _settings(self, request: Request) -> ModelSettings:
        """Settings for this call alone; they take precedence over the model's own."""
        own = [member.settings or {} for member in self._members]
        settings: dict[str, Any] = {}
        if not self._pool or any("max_retries" in theirs for theirs in own):
            settings["max_retries"] = 0  # RetryPolicy owns the retries.
        if not any("timeout" in theirs for theirs in own):
            settings["timeout"] = self._silence
        if self._declines_storage:
            settings["openai_store"] = False
        if not any("cache" in key for theirs in own for key in theirs):
            settings["cache"] = {"messages": request.is_continued}  # Writing to a cache costs extra.
        headers = [theirs.get("extra_headers", {}) for theirs in own]
        if not (self._pool or self._owns_model) and all(theirs == headers[0] for theirs in headers):
            # This object has one pool for all event loops, and a connection fails on any loop but its own.
            settings["extra_headers"] = {"Connection": "close", **headers[0]}
        if request.max_tokens is not None:
            settings["max_tokens"] = request.max_tokens
        if request.temperature is not None and not any(map(_refuses_temperature, self._members)):
            settings["temperature"] = request.temperature
        unsupported = {name for member in self._members for name in member.unsupported_settings}
        return cast(ModelSettings, {name: value for name, value in settings.items() if name not in unsupported})


async def _held_open(connected: AbstractAsyncContextManager[object]) -> AsyncIterator[None]:
    async with connected:
        yield


def _skip_checkpoints(stream: models.StreamedResponse) -> None:
    """Spare each chunk a second turn of the event loop, which Pydantic AI's lock on its source would take."""
    if hasattr(chunks := getattr(stream, "_response", None), "_source_lock"):
        cast(Any, chunks)._source_lock = anyio.Lock(fast_acquire=True)


def _build(name: str, access: Access) -> models.Model:
    if not (access.key or access.url):
        return models.infer_model(name)
    arguments = {"api_key": access.key or "no-key"}  # SDKs insist on a key even where the server wants none.
    if access.url:
        arguments["base_url"] = access.url

    def provider(prefix: str) -> Provider[Any]:
        return infer_provider_class(prefix)(**arguments)

    return models.infer_model(name, provider)


def _with_chat_stream(model: models.Model) -> models.Model:
    if type(model).__name__ != "OpenAIChatModel":  # By name, to spare other providers the import of OpenAI's SDK.
        return model
    from surefoot.models.chat_stream import ChatModel

    return ChatModel(model.model_name, provider=cast("Provider[Any]", model.provider))


def members_of(model: models.Model) -> list[models.Model]:
    """The models that do the work behind wrappers and fallbacks."""
    if isinstance(model, FallbackModel):
        return [member for candidate in model.models for member in members_of(candidate)]
    if isinstance(model, WrapperModel):
        return members_of(model.wrapped)
    return [model]


def _keys_held_by(members: Sequence[models.Model]) -> list[str]:
    clients = [getattr(member.provider, "client", None) for member in members]
    clients += [getattr(client, "_api_client", None) for client in clients]  # Google's SDK keeps its key there.
    held = [getattr(client, name, None) for client in clients for name in ("api_key", "auth_token")]
    return [key for key in held if isinstance(key, str)]


def _can_stream(model: models.Model) -> bool:
    if isinstance(model, FunctionModel):
        return model.stream_function is not None
    return type(model).request_stream is not models.Model.request_stream


def _times_reads(model: models.Model) -> bool:
    return model.provider is not None and "timeout" not in model.unsupported_settings


def _may_store(model: models.Model) -> bool:
    """Whether the provider may store requests: the Responses API does by default, and chat completions may."""
    return _is_a(model, "OpenAIResponsesModel") or model.system in ("openai", "azure", "litellm")


def _chose_storage(model: models.Model) -> bool:
    return any(name in (model.settings or {}) for name in _STORAGE_SETTINGS)


def _is_a(value: object, class_name: str) -> bool:
    """`isinstance` by a class's name, to spare other providers the import of OpenAI's SDK."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def _refuses_temperature(model: models.Model) -> bool:
    """Whether the model takes no temperature. Pydantic AI would drop it with a warning that no user can act on."""
    flags = ("openai_supports_reasoning", "anthropic_disallows_sampling_settings")
    return model.system == "anthropic" or any(model.profile.get(flag) for flag in flags)


def _broke_off(stream: models.StreamedResponse) -> bool:
    response = stream.get()
    if response.finish_reason in ("length", "content_filter"):
        return False
    # For chat completions Pydantic AI reports "stop" when the server gave no reason; the details hold what it gave.
    if _is_a(stream, "OpenAIStreamedResponse"):
        return "finish_reason" not in (response.provider_details or {})
    return response.state != "complete"


def _tell(on_text: Callable[[str], None] | None, piece: str) -> None:
    if on_text and piece:
        try:
            on_text(piece)
        except Exception as error:
            raise _ListenerFailed(error) from None
