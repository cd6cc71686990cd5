"""A model whose requests are logged as they go over the wire, alike for both contenders and the customer."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from pydantic_ai import models
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import infer_provider_class

from benchmarks.outside.episode import Log

_WAIT_SECONDS = 3600
_PROMPT_KEYS = ("tools", "system", "systemInstruction", "instructions", "messages", "input", "contents")
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")  # These move from request to request, and are not billed.
_entry: ContextVar[dict[str, Any]] = ContextVar("entry")


class Stopped(Exception):
    """The benchmark allows no further model call."""


def connect(name: str, url: str | None, client: httpx2.AsyncClient) -> models.Model:
    """The model "provider:name", at `url` if one is given."""
    options = {"http_client": client} | ({"base_url": url} if url else {})
    return models.infer_model(name, lambda provider: infer_provider_class(provider)(**options))


def tapped_client() -> httpx2.AsyncClient:
    async def note(request: httpx2.Request) -> None:
        body = json.loads(await request.aread(), object_hook=_unmarked)
        parts = [part for key in _PROMPT_KEYS if key in body for part in _listed(body[key])]
        _entry.get()["prompt"] = [json.dumps(part, ensure_ascii=False) for part in parts]

    return httpx2.AsyncClient(event_hooks={"request": [note]}, limits=httpx2.Limits(max_connections=None))


class Metered(WrapperModel):
    """Logs each request under `kind`. One that got no reply has no `reply` in its entry."""

    def __init__(self, model: models.Model, log: Log, kind: str, may_ask: Callable[[], bool] = lambda: True) -> None:
        super().__init__(model)
        self._log, self._kind, self._may_ask = log, kind, may_ask
        self.was_stopped = False

    async def request(self, messages: Any, model_settings: Any, model_request_parameters: Any) -> ModelResponse:
        async with self.request_stream(messages, model_settings, model_request_parameters) as stream:
            async for _ in stream:
                pass
        return stream.get()

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncIterator[models.StreamedResponse]:
        if not self._may_ask():
            self.was_stopped = True
            raise Stopped
        _entry.set(entry := self._log.add(self._kind))
        settings = {**(model_settings or {}), "timeout": _WAIT_SECONDS}
        async with self.wrapped.request_stream(messages, settings, model_request_parameters, run_context) as stream:
            yield stream
        response = stream.get()
        entry["reply"] = response.text or ""
        entry["calls"] = [f"{call.tool_name}({call.args_as_json_str()})" for call in response.tool_calls]
        entry["input_tokens"], entry["output_tokens"] = response.usage.input_tokens, response.usage.output_tokens


def _unmarked(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in _CACHE_MARKS}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
