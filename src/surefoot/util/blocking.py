"""Waiting for the engine from ordinary code, a notebook's cell included."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_lock = threading.Lock()
_shared: tuple[int, asyncio.AbstractEventLoop] | None = None


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """It runs on one loop that all such calls share, so that tools can keep their connections between runs."""
    loop = _shared_loop()
    if asyncio._get_running_loop() is not loop:
        return _Waiter(work, loop).result()
    own = _start_loop()  # An async tool has made a blocking call, and holds the shared loop until that returns.
    try:
        return _Waiter(work, own).result()
    finally:
        own.call_soon_threadsafe(own.stop)


def _shared_loop() -> asyncio.AbstractEventLoop:
    global _shared
    with _lock:
        if _shared is None or _shared[0] != os.getpid():
            _shared = os.getpid(), _start_loop()
        return _shared[1]


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        try:
            loop.run_forever()
            loop.run_until_complete(loop.shutdown_asyncgens())  # A model's connections close with them.
        finally:
            loop.close()

    threading.Thread(target=serve, name="surefoot", daemon=True).start()
    return loop


class _Waiter(Generic[T]):
    def __init__(self, work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> None:
        self._work = work
        self._loop = loop
        self._ended = threading.Event()
        self._value: T
        self._error: BaseException | None = None

    def result(self) -> T:
        self._loop.call_soon_threadsafe(self._start)
        try:
            while not self._ended.wait(0.2):  # On Windows, Ctrl-C is not seen during a wait.
                pass
        except BaseException:
            # The run must record the interruption and let go before the process exits.
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())
            self._ended.wait(10)
            raise
        if self._error:
            raise self._error
        return self._value

    def _start(self) -> None:
        self._task = self._loop.create_task(self._run())
        self._task.add_done_callback(lambda _: self._ended.set())

    async def _run(self) -> None:
        try:
            self._value = await self._work
        except BaseException as error:  # A KeyboardInterrupt that left a task would stop the loop.
            self._error = error
