"""The web page, the HTTP API and A2A. They read the journal and call the library, and hold no logic of their own."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from surefoot.remote import quiet_sdk
from surefoot.util.extras import require

if TYPE_CHECKING:
    from fastapi import FastAPI

    from surefoot.agent import Agent

__all__ = ["create_app"]


def create_app(
    agent: "Agent", *, token: str | None = None, hosts: Iterable[str] = (), max_runs: int = 500, rate: float = 50
) -> "FastAPI":
    """An app to serve, or to mount in your own. `token` is by default SUREFOOT_TOKEN.

    `hosts` are the names that it answers to, beyond loopback and its own address. `max_runs` may be under way at once.
    `rate` is how many requests that act it takes a second; it takes ten times as many that read.
    """
    require_extra()
    from surefoot.web.server import build

    return build(agent, token=token, hosts=hosts, max_runs=max_runs, rate=rate)


def require_extra() -> None:
    require("web", "fastapi", "uvicorn", "sse_starlette", "a2a", purpose="The server")
    quiet_sdk()
