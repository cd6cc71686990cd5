"""The transports to an MCP server: a child process, streamable HTTP and the older SSE, with OAuth sign-in."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing, asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from surefoot.tools.services import asked_wait, is_rate_limit
from surefoot.toolsets.mcp.settings import Launch
from surefoot.util import supervisor

_KEPT_BYTES = 16_384
_SHOWN_LINES = 12
_SHOWN_CHARACTERS = 1200
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Stderr:
    """Reads a server's stderr as it comes, so that the server never blocks on it, and keeps the end."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    def pipe(self) -> int:
        ours, theirs = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=[ours], name="surefoot-stderr", daemon=True)
        self._reader.start()
        return theirs

    def _drain(self, pipe: int) -> None:
        while chunk := os.read(pipe, 65_536):
            self._tail = (self._tail + chunk)[-_KEPT_BYTES:]
        os.close(pipe)

    @property
    def is_open(self) -> bool:
        return self._reader is not None and self._reader.is_alive()

    def ending(self, launch: Launch) -> str:
        """The end of it as a sentence with a space before it, or nothing.

        Secrets go before the cut, which could halve one.
        """
        text = _UNPRINTABLE.sub("", launch.secrets.scrub(self._tail.decode(errors="replace")))
        lines = [line.strip() for line in text.split("\n") if line.strip()][-_SHOWN_LINES:]
        lines = list(dict.fromkeys(lines))  # It may have been started twice, once for each protocol.
        return f" The end of its stderr: {' | '.join(lines)[-_SHOWN_CHARACTERS:]}" if lines else ""


@asynccontextmanager
async def to_program(launch: Launch, stderr: Stderr) -> AsyncIterator[Any]:
    command = launch.command
    if os.name == "posix":  # On Windows the SDK's job object does the supervisor's work.
        # Twice the grace is less than the SDK waits before it kills the supervisor.
        command = supervisor.supervised(command, grace=0.8, reports=True)
    with ExitStack() as stack, open(stderr.pipe(), "w") as errors:
        env = dict(launch.env)
        if launch.folder_variable:
            folder = tempfile.TemporaryDirectory(dir=launch.cwd, ignore_cleanup_errors=True)
            env[launch.folder_variable] = stack.enter_context(folder)
        parameters = StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=launch.cwd)
        async with stdio_client(parameters, errors) as streams:
            errors.close()
            yield streams


@asynccontextmanager
async def to_address(launch: Launch, auth: httpx2.Auth | None) -> AsyncIterator[Any]:
    if launch.sse:
        async with sse_client(launch.url, launch.headers, 30, 86_400, auth=auth, max_sse_event_size=None) as streams:
            yield streams
        return
    async with (
        httpx2.AsyncClient(
            headers=launch.headers,
            auth=auth,
            timeout=httpx2.Timeout(None, connect=30),  # The rest is up to the step's own time-out.
            event_hooks={"response": [partial(_raise_for_status, auth is not None)]},
        ) as client,
        streamable_http_client(
            launch.url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class HttpError(httpx2.RequestError):
    """An HTTP error. The SDK would drop its status, which tells whether a change may have been made."""

    def __init__(self, response: httpx2.Response) -> None:
        body = "" if "html" in response.headers.get("content-type", "") else " ".join(response.text[:5000].split())
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}{body and ': '}{body}")
        self.status = response.status_code
        self.wait = asked_wait(response)
        self.is_rate_limit = is_rate_limit(response)
        # The protocol says 404, and the reference server says 400.
        self.lost_session = self.status in (400, 404) and "mcp-session-id" in response.request.headers


async def _raise_for_status(signs_in: bool, response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    is_challenge = status == 401 or (status == 403 and "www-authenticate" in response.headers)
    is_probe = request.headers.get("mcp-method") == "server/discover"  # An older server may say anything to it.
    if status < 400 or request.method != "POST" or is_probe or (signs_in and is_challenge):
        return
    await response.aread()
    error = HttpError(response)
    if error.lost_session or status not in (400, 404, 500) or b'"jsonrpc"' not in response.content:
        raise error


# OAuth: signing in with the user's browser, and keeping the tokens between runs

_PERSON_SECONDS = 300


def token_folder() -> Path:
    """The folder for tokens.

    It belongs to the user, and is far from any project, which might be shared or handed to an agent.
    """
    named = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    usual = Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".local/state")
    return Path(named or usual) / "surefoot" / "oauth"


class SignIn(httpx2.Auth):
    """OAuth for one server.

    Does nothing until the server asks who is there, so a server that never does costs no look at the tokens.
    """

    def __init__(self, launch: Launch, off_the_clock: Callable[[], AbstractContextManager[None]]) -> None:
        self._launch = launch
        self._off_the_clock = off_the_clock
        self._needed = bool(launch.oauth)

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if not self._needed:
            response = yield request
            if response.status_code not in (401, 403):
                return
            self._needed = True
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            request = await anext(flow)
            while True:
                response = yield request
                try:
                    request = await flow.asend(response)
                except StopAsyncIteration:
                    return

    @cached_property
    def _auth(self) -> oauth.UserAuth:
        url, given = self._launch.url, self._launch.oauth or {}
        try:
            store = oauth.FileOAuthStore(token_folder(), encryption_key=os.environ.get("SUREFOOT_OAUTH_KEY") or None)
            settings = oauth.ServerSettings(
                scopes=given.get("scopes"),
                issuer=given.get("issuer"),
                redirect_uri=given.get("redirectUri"),
                allow_fixed_redirect_uri="redirectUri" in given,
            )
        except ValueError as error:
            raise oauth.OAuthError(f"its oauth settings, or SUREFOOT_OAUTH_KEY, are wrong: {error}") from None
        app = oauth.OAuthApp(
            "Surefoot",
            store=store,
            authorization_handler=self._authorize,
            server_settings={url: settings},
            steps=_Registered(given) if "clientId" in given else None,
        )
        return app.auth(url, user_id="local", account=given.get("clientId"))

    async def _authorize(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        attended = sys.stderr is not None and sys.stderr.isatty()
        print(f"The MCP server {self._launch.name!r} needs you to sign in.", file=sys.stderr)
        with self._off_the_clock():
            await oauth.authorize_in_browser(
                auth, challenge, timeout=_PERSON_SECONDS if attended else self._launch.start_timeout
            )


class _Registered(oauth.OAuthSteps):
    """The sign-in steps for a client that is registered already.

    Cursor and VS Code give a client's id without its issuer, which is then the one that the server names.
    """

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = given

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        return oauth.RegisteredClient(
            issuer=discovery.authorization_server.issuer,
            client_id=self._given["clientId"],
            client_secret=self._given.get("clientSecret"),
        )
