"""What every request must pass before any route sees it: Host, Origin, who it is from, and limits on size and rate."""

import hmac
import os
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from inspect import iscoroutinefunction
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.runtime import checked_name
from surefoot.toolsets.options import texts
from surefoot.web.callers import OPERATOR, Caller, Identify, Identity
from surefoot.web.schemas import Refusal, error

TOKEN_VARIABLE = "SUREFOOT_TOKEN"
SCOPE_HEADER = "Surefoot-Scope"
LARGEST_BODY = 1_000_000
LARGEST_MESSAGE = 28_000_000  # Room for 20 MB of attachments in base64.
_MESSAGES = re.compile(r"/a2a|/ag-ui|/api/v1/conversations/.*")
_LIMITED_SCOPES = 10_000
_BURST_SECONDS = 10
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")
# These hold nothing of any run or tool. All else needs a caller, so a new route cannot be left open by mistake.
_OPEN = re.compile(r"/?|/static/.*|/api/v1/health|/\.well-known/agent-card\.json")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def token_from(given: str | None) -> str:
    token = os.environ.get(TOKEN_VARIABLE, "") if given is None else given
    if not isinstance(token, str) or not token.strip():
        raise SurefootError(f"The server always needs a token. Give token=, or set {TOKEN_VARIABLE}.")
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise SurefootError("The token must fit in a header: use letters, digits and punctuation, and no spaces.")
    return token.strip()


def host_names(hosts: Iterable[str]) -> frozenset[str]:
    names = set()
    for host in texts("hosts", hosts):
        name = host if host == "*" else _name_in(host) or _name_in(f"[{host}]")
        if name is None:
            raise SurefootError(f"{host!r:.80} is not a host's name. Give one like agents.example.com, with no scheme.")
        names.add(name)
    return frozenset(names)


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


class _Bucket:
    """A token-bucket rate limit."""

    def __init__(self, rate: float, what: str) -> None:
        self._rate = rate
        self._what = what
        self._size = self._left = max(rate * _BURST_SECONDS, 1)
        self._at = time.monotonic()

    def take(self) -> None:
        now = time.monotonic()
        self._left, self._at = min(self._size, self._left + (now - self._at) * self._rate), now
        if self._left < 1:
            raise Refusal(429, f"Too many {self._what}: the limit is {self._rate:g} a second. Try again shortly.")
        self._left -= 1


class Guard:
    """The ASGI middleware that admits or refuses a request, and adds the security headers."""

    def __init__(
        self, app: ASGIApp, token: str | None, identify: Identify | None, hosts: frozenset[str], rate: float
    ) -> None:
        self._app = app
        self._token = token
        self._identify = identify
        self._hosts = hosts
        # Each scope has its own, so that one customer cannot lock out the rest.
        self._buckets = lru_cache(_LIMITED_SCOPES)(
            lambda _: (_Bucket(rate, "requests that act"), _Bucket(rate * 10, "requests"))
        )
        # Apart from the others, so that someone with no token cannot lock out those who have it.
        self._guesses = _Bucket(50, "requests without the right token")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # There are no WebSocket routes.
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        reads = scope["method"] in ("GET", "HEAD")
        try:
            self._require_own_site(scope, headers)
            if not (reads and _OPEN.fullmatch(path)):
                identity = await self._identity(scope, headers)
                self._buckets(identity.scope)[reads].take()
                scope = {**scope, "surefoot.identity": identity}
            body = await _whole_body(headers, receive, LARGEST_MESSAGE if _MESSAGES.fullmatch(path) else LARGEST_BODY)
        except Refusal as refusal:
            return await error(refusal.status, str(refusal))(scope, receive, send_with_headers)
        except HTTPException as refusal:
            response = error(refusal.status_code, refusal.detail)
            response.headers.update(refusal.headers or {})
            return await response(scope, receive, send_with_headers)
        unread = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send_with_headers)

    def _require_own_site(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # A name that resolves to us may be anyone's (DNS rebinding), but the address that was dialled is our own.
        dialled = (scope.get("server") or [""])[0]
        if "*" not in self._hosts and _name_in(host) not in {*_LOOPBACK, *self._hosts, dialled}:
            raise Refusal(403, "Host: The server does not answer to that name. Allow it with --allow-host, or hosts=.")
        if "origin" in headers:
            scheme, _, origin = headers["origin"].lower().partition("://")
            if scheme not in ("http", "https") or (origin != host and origin not in self._hosts):
                raise Refusal(403, "Origin: Pages of other sites may not use this server.")

    async def _identity(self, scope: Scope, headers: Headers) -> Identity:
        wanted = _scope_in(headers)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        if self._token and is_bearer and hmac.compare_digest(token.strip().encode(), self._token.encode()):
            return replace(OPERATOR, scope=wanted)
        if self._identify is None:
            self._guesses.take()
            raise Refusal(401, "The token is missing or wrong. Send it in the header Authorization: Bearer TOKEN.")
        caller = await invoke(partial(self._identify, Request(scope)), is_async=iscoroutinefunction(self._identify))
        if caller is None:
            self._guesses.take()
            raise Refusal(401, "The request does not show who it is from. Sign in, and try again.")
        if not isinstance(caller, Caller):
            raise TypeError(f"identify must give a Caller or None, not {type(caller).__name__}.")
        if wanted not in (None, caller.scope):
            raise Refusal(403, f"{SCOPE_HEADER}: Only the server's token may choose a scope.")
        return Identity(caller.scope, caller.name or caller.scope, caller.may_approve, caller.may_plan)


def _scope_in(headers: Headers) -> str | None:
    if not (given := headers.getlist(SCOPE_HEADER)):
        return None
    try:
        [text] = given
        return checked_name(unquote(text.encode("latin-1").decode(), errors="strict"), "It")
    except (ValueError, SurefootError):
        raise Refusal(400, f"{SCOPE_HEADER}: Give one name of 1 to 100 characters, in percent-encoded UTF-8.") from None


async def _whole_body(headers: Headers, receive: Receive, largest: int) -> bytes:
    """Read a request's body, up to the limit. One that is sent in chunks does not say its length."""
    body, stated = bytearray(), headers.get("content-length", "")
    fits = not (stated.isdecimal() and float(stated) > largest)
    while fits:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The request was cut off.")
        body += message.get("body", b"")
        if (fits := len(body) <= largest) and not message.get("more_body"):
            return bytes(body)
    raise Refusal(413, f"The request is too large: the limit is {largest:,} bytes.")
