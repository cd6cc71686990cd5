"""The `Model` face of the local runtime."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from surefoot.models.base import Completion, Model, ModelError, Request, Usage
from surefoot.models.local import chat, sources, trained
from surefoot.models.local.host import Job, host_for
from surefoot.util.extras import require

_OTHER_MODELS = 'Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or run a model in Ollama and name it as "ollama:MODEL".'


class LocalModel(Model):
    """`source` is a Hugging Face repository or a folder. None picks the default, or a smaller one if need be."""

    small = True

    def __init__(self, source: str | None = None) -> None:
        require("local", "mistralrs", "huggingface_hub", purpose="The local model", otherwise=_OTHER_MODELS)
        self._source = sources.settle(source) if source else None
        self.name = f"local:{self._source or sources.DEFAULT}"
        self.window = sources.window(self._source)
        self.trained_for = trained.tools_of(self._source)

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        if any(message.images for message in request.messages):
            raise ModelError(f"{self.name} cannot see images: name a model that can.")
        text = ""
        shown = 0

        def receive(piece: str) -> None:
            nonlocal text, shown
            text += piece
            if on_text and not (request.tools and chat.may_be_calls(text)):
                on_text(text[shown:])
                shown = len(text)

        end = await self._generate(chat.order(request), receive)
        usage = Usage(1, end["input_tokens"], end["output_tokens"])
        if request.tools and text.startswith(chat.CALLS_OPEN):
            return Completion("", usage, () if end["cut_off"] else chat.read_calls(text), end["cut_off"])
        if on_text and text[shown:]:
            on_text(text[shown:])
        return Completion(text, usage, cut_off=end["cut_off"])

    async def _generate(self, order: dict[str, Any], receive: Callable[[str], None]) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

        def deliver(message: dict[str, Any]) -> None:
            with contextlib.suppress(RuntimeError):  # The caller's loop may have closed after a cancel.
                loop.call_soon_threadsafe(inbox.put_nowait, message)

        host, job = host_for(self._source), Job(order, deliver)
        host.submit(job)
        try:
            while True:
                match await inbox.get():
                    case {"kind": "ready", "source": source, "window": window}:
                        self.name, self.window = f"local:{source}", window
                    case {"kind": "text", "text": piece}:
                        receive(piece)
                    case {"kind": "error", "message": message}:
                        raise ModelError(message)
                    case end:
                        return end
        finally:
            host.withdraw(job)
