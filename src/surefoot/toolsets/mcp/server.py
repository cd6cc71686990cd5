"""A server across its lives. All live on one event loop of their own, so they outlast any caller's."""

import asyncio
import atexit
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from surefoot.toolsets.mcp.connection import Connection
from surefoot.toolsets.mcp.launch import Launch
from surefoot.toolsets.mcp.questions import Call
from surefoot.util.blocking import _start_loop

T = TypeVar("T")
_STOP_SECONDS = 8
_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process id, as a fork does not bring the thread along.
_living: set[Connection] = set()


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    with _lock:
        if (pid := os.getpid()) not in _loops:
            _loops[pid] = _start_loop()
    return asyncio.run_coroutine_threadsafe(work, _loops[pid])


class Server:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.held: dict[str, tuple[Connection, Call, list[Any]]] = {}  # By the key of a step that waits for a reply.
        self._connection: Connection | None = None

    async def connect(self) -> Connection:
        """Starts it if it is not running. See the connection's `failure`."""
        loop, connection = asyncio.get_running_loop(), self._connection
        if connection is None or not connection.usable or connection.task.get_loop() is not loop:
            self._connection = connection = Connection(self.launch)
            _watch(connection, weakref.finalize(self, loop.call_soon_threadsafe, connection.close))
        if not connection.started.is_set():
            await connection.started.wait()
        return connection


def _watch(connection: Connection, when_dropped: "weakref.finalize[Any, Server]") -> None:
    def forget(_: object) -> None:
        _living.discard(connection)
        when_dropped.detach()

    _living.add(connection)
    connection.task.add_done_callback(forget)


@atexit.register
def stop_all() -> None:
    """Each is given the chance to end well. If this never runs, its supervisor ends it."""
    if _living and os.getpid() in _loops:
        with suppress(TimeoutError, KeyboardInterrupt):
            submit(_stop_all()).result(_STOP_SECONDS)


async def _stop_all() -> None:
    ours = [each for each in _living if each.task.get_loop() is asyncio.get_running_loop()]
    for connection in ours:
        connection.close()
    await asyncio.gather(*(connection.task for connection in ours), return_exceptions=True)
