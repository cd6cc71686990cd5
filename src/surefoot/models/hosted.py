"""Models behind an API. Pydantic AI takes seconds to import, so nothing here needs it before the first call."""

import asyncio
import math
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.models.base import Completion, Model, Request
from surefoot.models.providers import KEY_VARIABLES, PROVIDERS, Access, Price, access_to, setting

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
        self._silence = _longest_silence(secrets)
        self._price = _price(self.name, secrets)
        self._clients: dict[asyncio.AbstractEventLoop, Client] = {}

    @cached_property
    def window(self) -> int:  # type: ignore[override]
        """Read before the first call, this waits for Pydantic AI to load."""
        if not isinstance(self._source, str):
            return self._source.context_window or Model.window
        with _LOADING:
            from pydantic_ai.models import infer_model_profile

            return infer_model_profile(self._source).get("context_window") or Model.window

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        loop = asyncio.get_running_loop()
        client = self._clients.get(loop) or await asyncio.to_thread(self._client_for, loop)
        return await client.complete(request, on_text)

    def _client_for(self, loop: asyncio.AbstractEventLoop) -> "Client":
        """One for each event loop, since an SDK's connections belong to the loop that opened them."""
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


def _longest_silence(secrets: Mapping[str, str] | None) -> float:
    text = setting("SUREFOOT_MODEL_TIMEOUT", secrets)
    try:
        seconds = float(text or LONGEST_SILENCE)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise SurefootError(f"SUREFOOT_MODEL_TIMEOUT is {text!r}: set it to a number of seconds above 0.")
    return seconds


def _price(name: str, secrets: Mapping[str, str] | None) -> Price | None:
    """For a call whose cost neither its provider nor the price list gives."""
    if not (text := setting("SUREFOOT_MODEL_PRICE", secrets)):
        provider = PROVIDERS.get(name.partition(":")[0])
        return Price(0, 0) if provider and provider.self_hosted else None
    with suppress(ValueError, TypeError):
        price = Price(*map(float, text.split(",")))
        if 0 <= price.input < math.inf and 0 <= price.output < math.inf:
            return price
    raise SurefootError(
        f"SUREFOOT_MODEL_PRICE is {text!r}: set it to the dollars for a million tokens in and out, such as 3,15."
    )
