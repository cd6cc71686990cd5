"""Speaking to a remote agent through the official A2A client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypedDict, cast
from urllib.parse import urlsplit

import httpx
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.helpers import get_text_parts
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
)
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TransportProtocol

from surefoot.errors import Refused, Retry
from surefoot.remote.parts import data_in, text_part
from surefoot.tools.services import LONGEST_WAIT, ServerError, asked_wait, is_rate_limit
from surefoot.values.types import Image

_SECONDS = 120.0  # For one request. An agent may do its work before it answers, though it is asked not to.
_LARGEST_RESPONSE = 50_000_000
_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REJECTIONS = (
    *(errors.JSONParseError, errors.InvalidRequestError, errors.MethodNotFoundError, errors.InvalidParamsError),
    *(errors.TaskNotFoundError, errors.ContentTypeNotSupportedError, errors.UnsupportedOperationError),
    *(errors.ExtensionSupportRequiredError, errors.VersionNotSupportedError),
)


class Report(TypedDict):
    """How a remote task stands. It is a step's result, so it is plain data."""

    task: str
    context: str
    state: str  # A2A's, such as "working", "input_required" or "completed".
    stamp: str  # Tells one status from the next.
    text: str
    data: list[Any]


class Remote:
    """A connection to a remote agent."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def send(self, message_id: str, text: str, values: list[Any], task: str, context: str) -> Report:
        parts = list(map(text_part, [text, *values]))
        message = Message(message_id=message_id, role=Role.ROLE_USER, parts=parts, task_id=task, context_id=context)
        try:
            [response] = [each async for each in self._client.send_message(SendMessageRequest(message=message))]
        except Exception as error:
            if meaning := _meaning(error):
                raise meaning from None
            raise
        if response.HasField("task"):
            return _report(response.task)
        reply = response.message
        return _with_parts([[part] for part in reply.parts], task, reply.context_id, "completed", "")

    async def look(self, task: str) -> Report:
        return _report(await self._client.get_task(GetTaskRequest(id=task, history_length=1)))

    async def cancel(self, task: str) -> None:
        await self._client.cancel_task(CancelTaskRequest(id=task))


@asynccontextmanager
async def connected(url: str, token: str | None) -> AsyncIterator[Remote]:
    """Connect to an agent. Raises Retry if it cannot be reached, since nothing has been sent to it by then."""
    headers = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {token.strip()}"} if token else {})
    async with httpx.AsyncClient(headers=headers, timeout=_SECONDS, event_hooks={"response": [_bound]}) as http:
        try:
            card = await A2ACardResolver(http, url.removesuffix(AGENT_CARD_WELL_KNOWN_PATH)).get_agent_card()
        except Exception as error:
            cause = _meaning(error) or error.__cause__
            is_passing = isinstance(cause, httpx.RequestError | Retry | ServerError)
            raise (Retry if is_passing else Refused)(f"The agent at {url} gave no card: {error}") from None
        _keep_to_host(card, url)
        config = ClientConfig(streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=_BINDINGS)
        yield Remote(ClientFactory(config).create(card))


def _keep_to_host(card: AgentCard, url: str) -> None:
    """Drop a card's addresses on other hosts.

    A card is untrusted too. It must not send our requests, and our token, to some other machine.
    """
    given = urlsplit(url)

    def is_there(address: str) -> bool:
        found = urlsplit(address)
        is_same = found.hostname == given.hostname or (found.hostname in _LOOPBACK and given.hostname in _LOOPBACK)
        return is_same and found.scheme in (given.scheme, "https")

    offered = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
    if not (kept := [each for each in offered if is_there(each.url)]):
        where = f"It names {offered[0].url!r:.200}" if offered else "It offers neither JSON-RPC nor HTTP+JSON"
        raise Refused(f"The card of the agent at {url} has no address on that host. {where}.")
    del card.supported_interfaces[:]
    card.supported_interfaces.extend(kept)


def _meaning(error: Exception) -> Exception | None:
    """What the agent's own reply says of a request. The SDK's errors do not tell a refusal from a failure."""
    if isinstance(error.__cause__, httpx.HTTPStatusError):
        response = error.__cause__.response
        wait = min(asked_wait(response), LONGEST_WAIT)
        if is_rate_limit(response):
            return Retry(f"the agent is busy ({error})", after=wait or 1)
        if response.is_error:
            return ServerError(str(error), wait) if response.is_server_error else Refused(str(error))
    return Refused(f"The agent refused the message: {error}") if isinstance(error, _REJECTIONS) else None


async def _bound(response: httpx.Response) -> None:
    stream = cast(httpx.AsyncByteStream, response.stream)

    class Bounded(httpx.AsyncByteStream):
        async def __aiter__(self) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in stream:
                if (size := size + len(chunk)) > _LARGEST_RESPONSE:
                    raise httpx.ReadError(f"the agent's response is over the limit of {_LARGEST_RESPONSE:,} bytes")
                yield chunk

        async def aclose(self) -> None:
            await stream.aclose()

    response.stream = Bounded()


def _report(task: Task) -> Report:
    status = task.status
    state = TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()
    results = [list(artifact.parts) for artifact in task.artifacts if artifact.parts] if state == "completed" else []
    said = [message.parts for message in task.history if message.role == Role.ROLE_AGENT]
    pieces = results or [[part] for part in status.message.parts or (said[-1] if said else ())]
    stamp = f"{status.message.message_id} {status.timestamp.ToNanoseconds()}"
    return _with_parts(pieces, task.id, task.context_id, state, stamp)


def _with_parts(pieces: list[list[Part]], task: str, context: str, state: str, stamp: str) -> Report:
    """A Report of these pieces.

    A piece is one text: a streamed artifact has a part for each chunk. A file given by address is not fetched.
    """
    text = "\n\n".join("".join(texts) for piece in pieces if (texts := get_text_parts(piece)))
    parts = [part for piece in pieces for part in piece]
    data = data_in(parts) + [part.url for part in parts if part.HasField("url")]
    for part in (part for part in parts if part.HasField("raw")):
        data.append(Image(part.raw, part.media_type) if part.media_type.startswith("image/") else part.raw)
    return Report(task=task, context=context, state=state, stamp=stamp, text=text, data=data)
