"""The context window of a hosted model. A self-hosted server is asked, since its own settings decide it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import models

from surefoot.models.base import ModelError
from surefoot.models.client import members_of
from surefoot.models.providers import Access

# What Ollama gives a model on most machines. It drops the oldest messages of a longer prompt, and reports no error.
OLLAMA_LEAST = 4096
_OLLAMA_PORT = 11434
_TIMEOUT = httpx2.Timeout(300, connect=5)  # Loading a model takes a while.


def window_of(source: str | models.Model, access: Access, assumed: int | None) -> int | None:
    """A model's context window in tokens, or None if nobody knows. `assumed` is the user's figure for that case."""
    if isinstance(source, str):
        system, _, name = source.partition(":")
        served = _served(system, name, access, assumed)
        return served or models.infer_model_profile(source).get("context_window") or assumed
    windows = [
        member.context_window or _served(member.system, member.model_name, _access_of(member), assumed) or assumed
        for member in members_of(source)
    ]
    return min(filter(None, windows), default=None)


def _access_of(model: models.Model) -> Access:
    return Access(getattr(getattr(model.provider, "client", None), "api_key", None), url=model.base_url)


def _served(system: str, name: str, access: Access, assumed: int | None) -> int | None:
    if not access.url:
        return None
    if system == "ollama" or urlsplit(access.url).port == _OLLAMA_PORT:
        with _server(f"{system}:{name}", access) as server:
            return _at_ollama(server, name) or assumed or OLLAMA_LEAST
    if system == "vllm":
        with _server(f"{system}:{name}", access) as server:
            cards = {str(card.get("id")): card for card in _records(_json(server.get("v1/models")).get("data"))}
        base = cards.get(name, {}).get("parent") or name  # A LoRA adapter has the length of its base model.
        return _count(cards.get(str(base), {}).get("max_model_len"))
    return None


def _at_ollama(server: httpx2.Client, name: str) -> int | None:
    if name.endswith(("-cloud", ":cloud")) or server.base_url.host == "ollama.com":  # These get their maximum.
        facts = _json(server.post("api/show", json={"model": name})).get("model_info") or {}
        return _count(facts.get(f"{facts.get('general.architecture')}.context_length"))
    if not server.get("api/ps").is_success:  # A proxy may pass on the chat API alone.
        return None
    # Only a loaded model has a context length, and another client may have loaded it with one of its own.
    server.post("api/generate", json={"model": name, "stream": False})
    names = (name.lower(), f"{name.lower()}:latest")
    loaded = _records(_json(server.get("api/ps")).get("models"))
    return next((_count(each.get("context_length")) for each in loaded if str(each.get("name")).lower() in names), None)


@contextmanager
def _server(model: str, access: Access) -> Iterator[httpx2.Client]:
    root = (access.url or "").rstrip("/").removesuffix("/v1")
    headers = {"Authorization": f"Bearer {access.key}"} if access.key else {}
    try:
        with httpx2.Client(base_url=root, headers=headers, timeout=_TIMEOUT) as client:
            yield client
    except httpx2.HTTPError as error:
        where = urlsplit(root).netloc.rpartition("@")[2]
        message = f"{model} had a connection failure ({type(error).__name__}). Check the server at {where}."
        raise ModelError(message, transient=True) from None


def _json(response: httpx2.Response) -> dict[str, Any]:
    with suppress(ValueError):
        if response.is_success and isinstance(body := response.json(), dict):
            return body
    return {}


def _records(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
