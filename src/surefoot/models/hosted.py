"""Models behind an API. Pydantic AI takes seconds to import, so nothing here needs it before the first call."""

import asyncio
import math
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from surefoot.errors import SurefootError
from surefoot.models.base import Completion, Model, ModelError, Request
from surefoot.models.providers import KEY_VARIABLES, PROVIDERS, Access, Price, access_to, setting
from surefoot.util.blocking import in_thread

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel

    from surefoot.models.client import Client

# Long, because a reasoning model may send nothing while it thinks.
LONGEST_SILENCE = 300.0

# Threads that import the same tangle of modules at once can see it half made.
_LOADING = threading.Lock()


class HostedModel(Model):
    """A "provider:name" string or any Pydantic AI model. The object handed in is never altered."""

    def __init__(self, model: "str | PydanticModel", secrets: Mapping[str, str] | None = None) -> None:
        if isinstance(model, str):
            self.name, self._access = model, access_to(model, secrets)
        elif _is_pydantic_model(model):
            self.name, self._access = model.model_id, Access()
        else:
            raise SurefootError(
                f"The model must be a 'provider:name' string or a Pydantic AI model, not {type(model).__name__}."
            )
        self._source = model
        self._keys = [key for variable in KEY_VARIABLES if (key := setting(variable, secrets))]
        self._silence = _positive("SUREFOOT_MODEL_TIMEOUT", "seconds", secrets) or LONGEST_SILENCE
        self._assumed_window = int(_positive("SUREFOOT_MODEL_WINDOW", "tokens", secrets) or 0) or None
        self.refuses_overflow = _refuses_overflow(model, self._access)
        self._price = partial(_price, self.name, secrets)  # Read for each call: a run may stop until it is set.
        self._price()
        self._clients: dict[asyncio.AbstractEventLoop, Client] = {}

    @cached_property
    def window(self) -> int:  # type: ignore[override]
        """The context window. The first look blocks: Pydantic AI loads, and a self-hosted server is asked."""
        with _LOADING:
            from surefoot.models.windows import window_of

        return window_of(self._source, self._access, self._assumed_window) or Model.window

    @cached_property
    def sees(self) -> bool:  # type: ignore[override]
        """The first look blocks, as Pydantic AI loads."""
        with _LOADING:
            from pydantic_ai.models import infer_model_profile

            from surefoot.models.client import members_of

        source = self._source
        profiles = [infer_model_profile(source)] if isinstance(source, str) else [m.profile for m in members_of(source)]
        return any(profile.get("supports_image_input", True) for profile in profiles)

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        loop = asyncio.get_running_loop()
        client = self._clients.get(loop) or await in_thread(self._client_for, loop)
        try:
            return await client.complete(request, on_text)
        except ModelError:
            if _is_self_hosted(self.name):  # Its server may come back with other settings.
                vars(self).pop("window", None)
            raise

    def _client_for(self, loop: asyncio.AbstractEventLoop) -> "Client":
        """The client for an event loop. An SDK's connections belong to the loop that opened them."""
        with _LOADING:
            from surefoot.models.client import Client

            if loop not in self._clients:
                self._clients = {other: client for other, client in self._clients.items() if not other.is_closed()}
                self._clients[loop] = Client(
                    self.name, self._source, self._access, self._keys, self._silence, self._price
                )
            return self._clients[loop]


def _is_pydantic_model(value: object) -> bool:
    models = sys.modules.get("pydantic_ai.models")  # Whoever holds such a model has imported this.
    return models is not None and isinstance(value, models.Model)


def _is_self_hosted(name: str) -> bool:
    provider = PROVIDERS.get(name.partition(":")[0])
    return provider is not None and provider.self_hosted


def _refuses_overflow(model: "str | PydanticModel", access: Access) -> bool:
    """Whether the provider is known to refuse too long a prompt. Of servers with OpenAI's API, only OpenAI is."""
    if isinstance(model, str):
        system, url = model.partition(":")[0], access.url
    else:
        system, url = model.system, model.base_url
    is_openai = system.startswith("openai") and (url is None or urlsplit(url).hostname == "api.openai.com")
    return is_openai or system in ("anthropic", "azure", "bedrock", "google", "google-cloud", "vllm")


def _positive(variable: str, unit: str, secrets: Mapping[str, str] | None) -> float | None:
    if not (text := setting(variable, secrets)):
        return None
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise SurefootError(f"{variable} is {text!r}: set it to a number of {unit} above 0.")


def _price(name: str, secrets: Mapping[str, str] | None) -> Price | None:
    """The user's price, for a call whose cost neither its provider nor the price list gives."""
    if not (text := setting("SUREFOOT_MODEL_PRICE", secrets)):
        return Price(0, 0) if _is_self_hosted(name) else None
    with suppress(ValueError, TypeError):
        price = Price(*map(float, text.split(",")))
        if 0 <= price.input < math.inf and 0 <= price.output < math.inf:
            return price
    raise SurefootError(
        f"SUREFOOT_MODEL_PRICE is {text!r}: set it to the dollars for a million tokens in and out, such as 3,15."
    )
