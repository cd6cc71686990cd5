"""The A2A protocol: reaching a specialist that is another agent, and what the server shares with that."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from surefoot.errors import Refused, SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool
from surefoot.util.blocking import in_thread
from surefoot.util.extras import require

if TYPE_CHECKING:
    from surefoot.remote.client import Remote


_TEXT = {"type": "string"}
_PARAMETERS = {
    "type": "object",
    "properties": {"message": _TEXT, "values": {"type": "array"}, "task": _TEXT, "context": _TEXT},
    "required": ["message"],
}


class RemoteAgent(Protocol):
    """What is needed of a Specialist to reach it."""

    @property
    def name(self) -> str: ...
    @property
    def url(self) -> str | None: ...
    @property
    def secret(self) -> str | None: ...


def quiet_sdk() -> None:
    """Turn off the SDK's tracing before it is imported. It makes spans in a deprecated way, and warns of that."""
    os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")


def sender(agent: RemoteAgent) -> Tool:
    """A remote specialist's one tool. As a step, a message to it has every safeguard that a write has."""
    require("web", "a2a", purpose="A remote specialist")
    quiet_sdk()

    async def send(step: ToolContext, /, message: str, values: Any = (), task: str = "", context: str = "") -> Any:
        async with connect(agent, step) as remote:
            return await remote.send(step.key, message, values, task, context)

    description = f"Send a message to the remote agent {agent.name}."
    return Tool.from_schema(f"{agent.name}.send", description, _PARAMETERS, send, untrusted=True, retries=4)


@asynccontextmanager
async def connect(agent: RemoteAgent, step: ToolContext) -> AsyncIterator["Remote"]:
    client = await in_thread(import_module, "surefoot.remote.client")  # The SDK takes a second to import.
    try:
        token = step.secret(agent.secret) if agent.secret else None
    except SurefootError as error:
        raise Refused(str(error)) from None
    async with client.connected(agent.url, token) as remote:
        yield remote
