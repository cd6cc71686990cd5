"""Signing in to a server in the user's browser, and keeping the tokens between runs."""

import os
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractContextManager, aclosing
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx2
from mcp.client import oauth

from surefoot.toolsets.mcp.launch import Launch

_PERSON_SECONDS = 300


def token_folder() -> Path:
    """It belongs to the user, and is far from any project, which might be shared or handed to an agent."""
    named = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    usual = Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".local/state")
    return Path(named or usual) / "surefoot" / "oauth"


class SignIn(httpx2.Auth):
    """Does nothing until the server asks who is there, so a server that never does costs no look at the tokens."""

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
    """Cursor and VS Code give a client's id without its issuer, which is then the one that the server names."""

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
