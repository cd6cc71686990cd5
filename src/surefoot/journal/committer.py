"""Group commit: a store's calls are made on a few threads, so no event loop waits and concurrent runs share flushes."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple, TypeVar

from surefoot.util import clock

T = TypeVar("T")
_IDLE_SECONDS = 2.0
_LARGEST_BATCH = 200


class _Work(NamedTuple):
    function: Callable[[], Any]
    sync: bool
    writes: bool
    future: asyncio.Future[Any]


Ending = tuple[asyncio.Future[Any], Any, BaseException | None]


class Committer:
    """`batch` opens a transaction for all the work that is waiting, and is told whether that must be flushed."""

    def __init__(self, threads: int, batch: Callable[[bool], AbstractContextManager[object]] | None = None) -> None:
        self._most = threads
        self._batch = batch
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._queue: deque[_Work] = deque()
        self._arrival = threading.Condition(threading.Lock())
        self._threads = self._idle = 0

    def submit(self, function: Callable[[], T], sync: bool, writes: bool) -> asyncio.Future[T]:
        if self._pid != os.getpid():  # Threads do not survive a fork.
            self._reset()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        clock.stand_still_for(future)
        with self._arrival:
            self._queue.append(_Work(function, sync, writes, future))
            if len(self._queue) > self._idle and self._threads < self._most:
                threading.Thread(target=self._serve, name="surefoot-store", daemon=True).start()
                self._threads += 1
            self._arrival.notify()
        return future

    def _serve(self) -> None:
        while works := self._take():
            by_loop: dict[asyncio.AbstractEventLoop, list[Ending]] = {}
            for ending in self._perform(works):
                by_loop.setdefault(ending[0].get_loop(), []).append(ending)
            for loop, endings in by_loop.items():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(_deliver, endings)

    def _take(self) -> list[_Work]:
        """Nothing, once the thread has been idle for long enough to end."""
        with self._arrival:
            self._idle += 1
            self._arrival.wait_for(lambda: self._queue, _IDLE_SECONDS)
            self._idle -= 1
            self._threads -= not self._queue
            return [self._queue.popleft() for _ in range(min(len(self._queue), _LARGEST_BATCH if self._batch else 1))]

    def _perform(self, works: list[_Work]) -> list[Ending]:
        if self._batch is None or sum(work.writes for work in works) < 2:
            return list(map(_attempt, works))
        has_begun = False
        try:
            with self._batch(any(work.sync for work in works)):
                has_begun = True
                return list(map(_attempt, works))
        except BaseException as error:
            # All is rolled back. One run's result may have filled the disk, which still has room for the others'.
            return list(map(_attempt, works)) if has_begun else [(work.future, None, error) for work in works]


def at_once(function: Callable[[], T]) -> asyncio.Future[T]:
    """For a store that never has to wait."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    _deliver([_attempt(_Work(function, False, False, future))])
    return future


def _attempt(work: _Work) -> Ending:
    try:
        return work.future, work.function(), None
    except BaseException as error:
        return work.future, None, error


def _deliver(endings: list[Ending]) -> None:
    for future, value, error in endings:
        if not future.done():
            future.set_exception(error) if error else future.set_result(value)
