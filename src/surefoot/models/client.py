"""One attempt at a hosted model, through Pydantic AI's direct API. Slow to import: see `hosted`."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, cast

from pydantic_ai import direct, models
from pydantic_ai.exceptions import ContentFilterError, ModelConnectionError, ModelEmptyResponseError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from surefoot.models import translate
from surefoot.models.base import Completion, ModelError, Request
from surefoot.models.failures import Diagnosis
from surefoot.models.providers import Access


class _ListenerFailed(Exception):
    """Carries what `on_text` raised, which is no failure of the model, past the handling of those that are."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Client:
    def __init__(
        self, name: str, source: str | models.Model, access: Access, keys: Sequence[str], silence: float
    ) -> None:
        """Blocks while the provider's SDK and the price list load."""
        self._name = name
        self._silence = silence
        try:
            self._model = _build(source, access) if isinstance(source, str) else source
            self._members = _members(self._model)
            self._sees_images = any(member.profile.get("supports_image_input", True) for member in self._members)
        except Exception as error:
            raise Diagnosis(name, access, keys).explain(error) from None
        self._diagnosis = Diagnosis(name, access, [*keys, *_keys_held_by(self._members)])
        self._streams = all(map(_can_stream, self._members))

    async def complete(self, request: Request, on_text: Callable[[str], None] | None) -> Completion:
        if any(message.images for message in request.messages) and not self._sees_images:
            raise ModelError(f"{self._name} cannot see images. Use a model that can.")
        try:
            async with asyncio.timeout(self._silence) as deadline:
                response = await self._respond(request, on_text, deadline)
            self._check(response)
            return translate.completion(request, response)
        except _ListenerFailed as failure:
            raise failure.error from None
        except Exception as error:
            # The original is left out of tracebacks, since it may quote a key.
            raise self._diagnosis.explain(error) from None

    async def _respond(
        self, request: Request, on_text: Callable[[str], None] | None, deadline: asyncio.Timeout
    ) -> ModelResponse:
        messages = translate.messages(request)
        options: dict[str, Any] = {
            "model_settings": self._settings(request),
            "model_request_parameters": translate.parameters(request),
        }
        if not self._streams:
            response = await direct.model_request(self._model, messages, **options)
            _tell(on_text, translate.text(response))
            return response
        async with direct.model_request_stream(self._model, messages, **options) as stream:
            async for event in stream:
                deadline.reschedule(asyncio.get_running_loop().time() + self._silence)
                _tell(on_text, translate.new_text(event))
            if _broke_off(stream):
                raise ModelConnectionError(self._name, "the reply broke off before its end")
            return stream.get()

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
        settings: dict[str, Any] = {"max_retries": 0}  # Patience owns the retries.
        if not any("timeout" in theirs for theirs in own):
            settings["timeout"] = self._silence * 2  # Ours must come first, however far it is raised.
        if not any("cache" in key for theirs in own for key in theirs):
            # Writing to a cache costs extra, and only a conversation with tools is sent again.
            settings["cache"] = {"messages": bool(request.tools)}
        headers = [theirs.get("extra_headers", {}) for theirs in own]
        if all(theirs == headers[0] for theirs in headers):
            # A connection kept alive would outlast its event loop, and fail on the next one or warn at exit.
            settings["extra_headers"] = {"Connection": "close", **headers[0]}
        if request.max_tokens is not None:
            settings["max_tokens"] = request.max_tokens
        if request.temperature is not None and not any(map(_refuses_temperature, self._members)):
            settings["temperature"] = request.temperature
        unsupported = {name for member in self._members for name in member.unsupported_settings}
        return cast(ModelSettings, {name: value for name, value in settings.items() if name not in unsupported})


def _build(name: str, access: Access) -> models.Model:
    if not (access.key or access.url):
        return models.infer_model(name)
    arguments = {"api_key": access.key or "no-key"}  # SDKs insist on a key even where the server wants none.
    if access.url:
        arguments["base_url"] = access.url

    def provider(prefix: str) -> Provider[Any]:
        return infer_provider_class(prefix)(**arguments)

    return models.infer_model(name, provider)


def _members(model: models.Model) -> list[models.Model]:
    """The models that do the work behind wrappers and fallbacks."""
    if isinstance(model, FallbackModel):
        return [member for candidate in model.models for member in _members(candidate)]
    if isinstance(model, WrapperModel):
        return _members(model.wrapped)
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


def _refuses_temperature(model: models.Model) -> bool:
    """Pydantic AI would drop the setting for these, but with a warning that the user can do nothing about."""
    flags = ("openai_supports_reasoning", "anthropic_disallows_sampling_settings")
    return model.system == "anthropic" or any(model.profile.get(flag) for flag in flags)


def _broke_off(stream: models.StreamedResponse) -> bool:
    response = stream.get()
    if response.finish_reason in ("length", "content_filter"):
        return False
    # For chat completions Pydantic AI reports "stop" when the server gave no reason; the details hold what it gave.
    # The class is known by name to spare other providers the import of OpenAI's SDK.
    if any(kind.__name__ == "OpenAIStreamedResponse" for kind in type(stream).__mro__):
        return "finish_reason" not in (response.provider_details or {})
    return response.state != "complete"


def _tell(on_text: Callable[[str], None] | None, piece: str) -> None:
    if on_text and piece:
        try:
            on_text(piece)
        except Exception as error:
            raise _ListenerFailed(error) from None
