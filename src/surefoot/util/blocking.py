"""Between blocking and async code: waiting for the engine from ordinary code, and for ordinary code from the engine."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
P = ParamSpec("P")
_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor] = WeakKeyDictionary()
_lock = threading.Lock()
_shared: tuple[int, asyncio.AbstractEventLoop] | None = None


async def in_thread(function: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
    """As `asyncio.to_thread`, but on a pool of Surefoot's own, so that a store's outage cannot fill the host's."""
    if (loop := asyncio.get_running_loop()) not in _pools:
        _pools[loop] = ThreadPoolExecutor(thread_name_prefix="surefoot-helper")
    call = partial(function, *arguments, **named)
    return await loop.run_in_executor(_pools[loop], partial(contextvars.copy_context().run, call))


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
