"""What every request must pass before any route sees it: Host, Origin, the token, and limits on size and number."""

import hmac
import os
import re
import time
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot.errors import SurefootError
from surefoot.toolsets.options import texts
from surefoot.web.schemas import Refusal, error

TOKEN_VARIABLE = "SUREFOOT_TOKEN"
LARGEST_BODY = 1_000_000
_BURST_SECONDS = 10
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")
# These hold nothing of any run or tool. All else needs the token, so a new route cannot be left open by mistake.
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

    def __init__(self, app: ASGIApp, token: str, hosts: frozenset[str], rate: float) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = hosts
        self._acts = _Bucket(rate, "requests that act")
        self._reads = _Bucket(rate * 10, "requests")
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

        try:
            self._admit(scope, headers := Headers(scope=scope))
            body = await _whole_body(headers, receive)
        except Refusal as refusal:
            return await error(refusal.status, str(refusal))(scope, receive, send_with_headers)
        unread = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send_with_headers)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # A name that resolves to us may be anyone's (DNS rebinding), but the address that was dialled is our own.
        dialled = (scope.get("server") or [""])[0]
        if "*" not in self._hosts and _name_in(host) not in {*_LOOPBACK, *self._hosts, dialled}:
            raise Refusal(403, "Host: The server does not answer to that name. Allow it with --allow-host, or hosts=.")
        if "origin" in headers:
            scheme, _, origin = headers["origin"].lower().partition("://")
            if scheme not in ("http", "https") or (origin != host and origin not in self._hosts):
                raise Refusal(403, "Origin: Pages of other sites may not use this server.")
        reads = scope["method"] in ("GET", "HEAD")
        if reads and _OPEN.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))):
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(), self._token):
            self._guesses.take()
            raise Refusal(401, "The token is missing or wrong. Send it in the header Authorization: Bearer TOKEN.")
        (self._reads if reads else self._acts).take()


async def _whole_body(headers: Headers, receive: Receive) -> bytes:
    """Read a request's body, up to the limit. One that is sent in chunks does not say its length."""
    body, stated = bytearray(), headers.get("content-length", "")
    fits = not (stated.isdecimal() and float(stated) > LARGEST_BODY)
    while fits:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The request was cut off.")
        body += message.get("body", b"")
        if (fits := len(body) <= LARGEST_BODY) and not message.get("more_body"):
            return bytes(body)
    raise Refusal(413, f"The request is too large: the limit is {LARGEST_BODY:,} bytes.")
