"""Putting the app together, and serving it from the command: the socket, and stopping in good order."""

import asyncio
import errno
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from ipaddress import ip_address
from math import inf
from types import FrameType

import uvicorn
from fastapi import Depends, FastAPI

from surefoot.agent import Agent
from surefoot.errors import SurefootError
from surefoot.runtime import runtime_of
from surefoot.web import ag_ui, api, cards, conversations
from surefoot.web.a2a import add_a2a
from surefoot.web.access import TOKEN_VARIABLE, Guard, host_names, token_from
from surefoot.web.callers import Identify
from surefoot.web.page import add_page
from surefoot.web.schemas import handle_errors
from surefoot.web.service import Service

_SHORTEST_HIDDEN = 8  # A shorter token may be a plain word, which must not be blotted out of results.


def build(
    agent: Agent, *, token: str | None, identify: Identify | None, hosts: Iterable[str], max_runs: int, rate: float
) -> FastAPI:
    runtime = runtime_of(agent, "The server")
    if type(max_runs) is not int or max_runs < 1:
        raise SurefootError(f"max_runs must be a whole number above 0, not {max_runs!r:.80}.")
    if not isinstance(rate, int | float) or not 0 < rate < inf:
        raise SurefootError(f"rate must be a number above 0, not {rate!r:.80}.")
    if identify is not None and not callable(identify):
        raise SurefootError(f"identify is a function from a request to a Caller, not {identify!r:.80}.")
    if identify is None or token is not None:
        token = token_from(token)
    runtime.setup.check_models()
    if token and len(token) >= _SHORTEST_HIDDEN:
        runtime.setup.secrets._hide(TOKEN_VARIABLE, token)
    service = Service(agent, max_runs, has_callers=identify is not None)
    app = FastAPI(
        title="Surefoot",
        version=version("surefoot"),
        summary="Hold conversations, start runs, follow them, and decide what they ask.",
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # FastAPI's viewers load their scripts from other sites.
        redoc_url=None,
        lifespan=service.lifespan,
        dependencies=[Depends(service.open)],  # An app that is mounted is not told when the server starts.
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False},
    )
    app.state.service, app.state.inbox = service, api.Inbox(runtime.store)
    app.add_middleware(Guard, token=token, identify=identify, hosts=host_names(hosts), rate=rate)
    handle_errors(app)
    app.include_router(api.public)
    app.include_router(api.router)
    app.include_router(conversations.router)
    app.include_router(cards.router)
    app.include_router(ag_ui.router)
    add_a2a(app)
    add_page(app, runtime.store)
    [document] = (route for route in app.routes if getattr(route, "path", None) == app.openapi_url)
    app.add_route("/openapi.json", document.endpoint, include_in_schema=False)  # type: ignore[attr-defined]
    return app


# Serving it from the command


_CLOSING_SECONDS = 2  # For connections, once every run has been left.

# Longer than clients and proxies keep an idle connection, or they would reuse one just as it is closed.
_KEEP_ALIVE_SECONDS = 75


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            raise SurefootError(f"Port {port} is in use. Stop what has it, or choose another with --port.") from None
        cause = os.strerror(code) if code and code > 0 else "there is no such host"
        raise SurefootError(f"Cannot listen on {host!r:.80}, port {port}: {cause}. Check --host and --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


class Server(uvicorn.Server):
    """A Uvicorn server that drains its runs before it exits.

    The first signal lets the steps under way finish, while the API can still be read. A second cuts them short.
    """

    def __init__(self, app: FastAPI, on_ready: Callable[[], None], say: Callable[[str], None]) -> None:
        config = uvicorn.Config(
            app,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            log_config=None,
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        super().__init__(config)
        logging.getLogger("a2a").setLevel(logging.CRITICAL)  # It logs a traceback for each bad request, and answers it.
        self.signal: int | None = None
        self._service: Service = app.state.service
        self._on_ready = on_ready
        self._say = say
        self._stopping: asyncio.Task[None] | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def handle(number: int, _: FrameType | None) -> None:
            self.signal = self.signal or number
            loop.call_soon_threadsafe(self._stop)

        before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _stop(self) -> None:
        if self._stopping:
            self._stopping.cancel()
            return
        self._stopping = asyncio.create_task(self._service.stop())
        self._stopping.add_done_callback(lambda _: setattr(self, "should_exit", True))
        if self._service.background.under_way:
            self._say("Stopping once the steps under way have finished. Press Ctrl-C to cut them short.")
