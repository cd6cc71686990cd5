"""The web page, the HTTP API, A2A and AG-UI. They read the journal and call the library."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from surefoot.remote import quiet_sdk
from surefoot.util.extras import require
from surefoot.web.callers import Caller, Identify

if TYPE_CHECKING:
    from fastapi import FastAPI

    from surefoot.agent import Agent

__all__ = ["Caller", "create_app"]


def create_app(
    agent: "Agent",
    *,
    token: str | None = None,
    identify: Identify | None = None,
    hosts: Iterable[str] = (),
    max_runs: int = 500,
    rate: float = 50,
) -> "FastAPI":
    """An app to serve, or to mount in your own.

    `identify`, sync or async, takes a Starlette Request and gives the Caller that it is from, or None to refuse it.
    `token` gives access to every scope. Without `identify` it is needed, and is by default SUREFOOT_TOKEN.
    `hosts` are the names that it answers to, beyond loopback and its own address. `max_runs` may be under way at once.
    `rate` is how many requests that act it takes a second for each scope, and ten times as many may read.
    """
    require_extra()
    from surefoot.web.server import build

    return build(agent, token=token, identify=identify, hosts=hosts, max_runs=max_runs, rate=rate)


def require_extra() -> None:
    require("web", "fastapi", "uvicorn", "sse_starlette", "a2a", "ag_ui", purpose="The server")
    quiet_sdk()
