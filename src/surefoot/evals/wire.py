"""Messages between the command and a case's process, and models that the command keeps for all the cases."""

import asyncio
import itertools
import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from surefoot.errors import SurefootError
from surefoot.evals.recordings import Traits
from surefoot.models.base import Completion, Model, ModelError, Request
from surefoot.models.providers import PROVIDERS
from surefoot.models.roles import resolve

Message = tuple[Any, ...]


def send(pipe: IO[bytes], message: Message) -> None:
    data = pickle.dumps(message)
    with suppress(OSError, ValueError):  # Whoever reads from the other side finds out that it is gone.
        pipe.write(len(data).to_bytes(8) + data)
        pipe.flush()


def messages(pipe: IO[bytes]) -> Iterator[Message]:
    while len(head := pipe.read(8)) == 8 and len(data := pipe.read(size := int.from_bytes(head))) == size:
        yield pickle.loads(data)


class Channel:
    """A case's end of the pipe to the command."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.receivers: dict[int, Callable[[Any], None]] = {}  # Of what comes back, by the number of the request.
        self.numbers = itertools.count()
        self._pipe: IO[bytes] | None = pipe
        self._lock = threading.Lock()

    def send(self, *message: Any) -> None:
        with self._lock:
            if self._pipe:
                send(self._pipe, message)

    def end(self, outcome: object) -> None:
        """Send the last message, whatever a thread that was left behind may yet say."""
        with self._lock:
            if self._pipe:
                send(self._pipe, ("end", outcome))
            self._pipe = None

    def resolve(self, model: Any, secrets: Mapping[str, str]) -> Model:
        """Get a model. One that is slow to load or to import is relayed to the command, which has it ready."""
        if not _is_relayed(model):
            return resolve(model, secrets)
        return _Relayed(self, model, self._request("open", model, secrets))

    def require_models(self, names: Iterable[str], secrets: Mapping[str, str]) -> None:
        """Raise for one that cannot be had. None is loaded."""
        for name in names:
            self._request("find", name, secrets)

    def _request(self, kind: str, name: str, secrets: Mapping[str, str]) -> Any:
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.receivers[number := next(self.numbers)] = inbox.put
        self.send(kind, number, name, {**os.environ, **secrets})  # The agent's file may have set a key.
        if isinstance(answer := inbox.get(), SurefootError):
            raise answer
        return answer


def _is_relayed(model: Any) -> bool:
    """Whether the command serves this model. Other providers read settings of their own from the environment."""
    return isinstance(model, str) and model.strip().partition(":")[0] in ("local", *PROVIDERS)


class _Relayed(Model):
    """A model whose calls the command makes."""

    def __init__(self, channel: Channel, name: str, traits: Traits) -> None:
        vars(self).update(vars(traits), name=name)
        self._channel = channel

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        channel, loop = self._channel, asyncio.get_running_loop()
        inbox: asyncio.Queue[str | Completion | ModelError] = asyncio.Queue()

        def receive(news: Any) -> None:
            with suppress(RuntimeError):  # The loop may have closed after a cancel.
                loop.call_soon_threadsafe(inbox.put_nowait, news)

        channel.receivers[number := next(channel.numbers)] = receive
        channel.send("ask", number, self.name, request)
        try:
            while isinstance(news := await inbox.get(), str):
                if on_text:
                    on_text(news)
        finally:
            del channel.receivers[number]
            channel.send("drop", number)
        if isinstance(news, ModelError):
            raise news
        return news
