"""HTTP headers that a user's function gives for each run, such as a customer's own token."""

import re
from collections.abc import Awaitable, Callable, Mapping
from inspect import isawaitable
from typing import Any

from surefoot.tools.context import Context, ToolContext
from surefoot.tools.secrets import Secrets
from surefoot.tools.services import BadRequest
from surefoot.util.blocking import in_thread

HeaderFunction = Callable[[Context[Any]], Mapping[str, str] | Awaitable[Mapping[str, str]]]
_PUBLIC = re.compile(r"accept(-.*)?|content-type|user-agent", re.I)
_CREDENTIAL = re.compile(r"auth|key|token|secret", re.I)
_SHORTEST, _SHORTEST_CREDENTIAL = 8, 4  # Hiding "true" or "en" would garble results.


def is_sendable(name: str, value: str) -> bool:
    return bool(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch(r"[\t -~]*", value))


async def headers_for(function: HeaderFunction | None, context: ToolContext) -> dict[str, str]:
    """A call's headers, with their names in lower case. No error repeats a value."""
    if function is None:
        return {}
    try:
        given = await in_thread(function, context._run)
        given = await given if isawaitable(given) else given
    except Exception as error:
        raise BadRequest(f"The function for headers failed: {type(error).__name__}: {error}") from None
    if not isinstance(given, Mapping):
        raise BadRequest(f"The function for headers must give a dict, not {type(given).__name__}.")
    for name, value in given.items():
        if not (isinstance(name, str) and isinstance(value, str) and is_sendable(name, value.strip())):
            raise BadRequest(f"The header {name!r:.80} may hold only printable ASCII text, on one line.")
    return {name.lower(): value.strip() for name, value in given.items()}


def secrets_in(headers: Mapping[str, str], scope: str | None, others: Mapping[str, str] | None = None) -> Secrets:
    """What hides these headers in a reply. The agent's own secrets would grow with every customer."""
    secrets = Secrets(others or {})
    for name, value in headers.items():
        parts = [re.sub(r"(?i)^(bearer|basic|token) +", "", value)]
        parts += re.findall(r"=([^;]+)", value) if name == "cookie" else []
        shortest = _SHORTEST_CREDENTIAL if _CREDENTIAL.search(name) else _SHORTEST
        for part in parts:
            if len(part) >= shortest and part != scope and not _PUBLIC.fullmatch(name):
                secrets._hide(name, part)
    return secrets
