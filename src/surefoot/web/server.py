"""Serving the app from the command: the socket, and stopping in good order."""

import asyncio
import errno
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from types import FrameType

import uvicorn
from fastapi import FastAPI

from surefoot.errors import SurefootError
from surefoot.web.service import Service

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
    """The first signal lets the steps under way finish, while the API can still be read. A second cuts them short."""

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
        if self._service.advancer.under_way:
            self._say("Stopping once the steps under way have finished. Press Ctrl-C to cut them short.")
