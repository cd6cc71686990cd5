"""A remote specialist's one tool. As a step, a message to it has every safeguard that a write has."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.errors import Refused, SurefootError
from surefoot.remote import quiet_sdk
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool
from surefoot.util.extras import require

if TYPE_CHECKING:
    from surefoot.remote.client import Remote
    from surefoot.team import Specialist

_TEXT = {"type": "string"}
_PARAMETERS = {
    "type": "object",
    "properties": {"message": _TEXT, "values": {"type": "array"}, "task": _TEXT, "context": _TEXT},
    "required": ["message"],
}


def sender(specialist: "Specialist") -> Tool:
    require("web", "a2a", purpose="A remote specialist")
    quiet_sdk()

    async def send(step: ToolContext, /, message: str, values: Any = (), task: str = "", context: str = "") -> Any:
        async with connect(specialist, step) as remote:
            return await remote.send(step.key, message, values, task, context)

    name, description = specialist.name, f"Send a message to the remote agent {specialist.name}."
    return Tool.from_schema(f"{name}.send", description, _PARAMETERS, send, untrusted=True, retries=4)


@asynccontextmanager
async def connect(specialist: "Specialist", step: ToolContext) -> AsyncIterator["Remote"]:
    client = await asyncio.to_thread(import_module, "surefoot.remote.client")  # The SDK takes a second to import.
    try:
        token = step.secret(specialist.secret) if specialist.secret else None
    except SurefootError as error:
        raise Refused(str(error)) from None
    async with client.connected(specialist.url, token) as remote:
        yield remote
