"""Calling users' functions, sync or async, on a bounded number of threads."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from surefoot.engine.signals import Escaped
from surefoot.errors import Retry
from surefoot.tools.context import Question
from surefoot.util import clock

Work = Callable[[], Callable[[], None]]  # It gives what tells of its end, to be called once the thread is free.
_IDLE_SECONDS = 10
_STALL_SECONDS = 1.0
_PARKED_SECONDS = 600
_MOST_PARKED = 100
_is_in_tool = contextvars.ContextVar("is_in_tool", default=False)


class _Pool:
    """Threads for any call. Unlike those of `concurrent.futures` they are daemons, so a hung tool cannot delay exit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Work] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0

    def submit(self, work: Work) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:  # First, so that if no thread can be had, the work is not left to run later.
                threading.Thread(target=self._serve, name="surefoot-tool", daemon=True).start()
            self._jobs.put(work)

    def _serve(self) -> None:
        while True:
            try:
                tell = self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if self._idle:
                        self._idle -= 1
                        return
            else:
                with self._lock:
                    self._idle += 1
                tell()


class OwnThread:
    """The thread of one run's changes, so that they share a thread-local session, which no other run ever gets."""

    def __init__(self) -> None:
        self.is_busy = False
        self._jobs: SimpleQueue[Work | None] = SimpleQueue()
        self._has_started = False

    def submit(self, work: Work) -> None:
        if not self._has_started:
            threading.Thread(target=self._serve, name="surefoot-changes", daemon=True).start()
        self._has_started = self.is_busy = True
        self._jobs.put(work)

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        while work := self._jobs.get():
            tell = work()
            self.is_busy = False
            tell()


_pool = _Pool()
_parked: dict[str, OwnThread] = {}  # Of runs that wait for a person, by id, the oldest first.
_under_way: dict[object, str] = {}  # The key of each call that has not returned, even if nobody waits for it any more.
if hasattr(os, "register_at_fork"):
    for _forget in (_pool.reset, _parked.clear, _under_way.clear):
        os.register_at_fork(after_in_child=_forget)


class Turns:
    """A semaphore that cannot deadlock, though a call that holds a turn may wait for a run that needs one.

    After each second in which no turn ends, the newest waiter goes ahead.
    """

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._has_moved = False
        self._watch: asyncio.TimerHandle | None = None

    async def acquire(self) -> bool:
        if self._free > 0:
            self._free -= 1
            return True
        loop = asyncio.get_running_loop()
        self._waiters.append(turn := loop.create_future())
        self._watch = self._watch or loop.call_later(_STALL_SECONDS, self._look)
        try:
            await turn
        except BaseException:
            if turn.done() and not turn.cancelled():
                self.release()
            raise
        return True

    def release(self) -> None:
        self._free += 1
        self._has_moved = True
        if self._free > 0:
            self._admit(self._waiters.popleft)

    def _admit(self, take: Callable[[], asyncio.Future[None]]) -> None:
        while self._waiters:
            if not (turn := take()).cancelled():
                self._free -= 1
                return turn.set_result(None)
        return None

    def _look(self) -> None:
        if not self._has_moved:
            self._admit(self._waiters.pop)
        self._has_moved = False
        self._watch = asyncio.get_running_loop().call_later(_STALL_SECONDS, self._look) if self._waiters else None


class ThreadLimits:
    """How many threads the sync tools of an agent's runs may take together."""

    def __init__(self, calls: int) -> None:
        self.calls = Turns(calls)
        self.runs = asyncio.Semaphore(max(calls * 3 // 8, 8))  # Those that may have a thread of their own.
        self.waits_from = 0.0  # Until then, runs are known to keep their threads for too long to wait for one.


class RunThreads:
    """One run's share of them. A run that a tool has started is not held back, as that tool holds a thread already."""

    def __init__(self, limits: ThreadLimits, run_id: str) -> None:
        self.calls = None if _is_in_tool.get() else limits.calls
        self.own = _parked.pop(run_id, None)
        self.is_counted = False  # Its own thread is among the agent's bounded few, so a call on it need not queue.
        self._limits = limits
        self._run_id = run_id
        self._asking = asyncio.Lock()

    async def need_own(self) -> None:
        """Wait, for a second at most, for the run's turn at a thread of its own."""
        limits, loop = self._limits, asyncio.get_running_loop()
        async with self._asking:
            if self.own is None and self.calls and (not limits.runs.locked() or loop.time() >= limits.waits_from):
                try:
                    async with asyncio.timeout(_STALL_SECONDS):
                        self.is_counted = await limits.runs.acquire()
                except TimeoutError:
                    limits.waits_from = loop.time() + 10 * _STALL_SECONDS
            self.own = self.own or OwnThread()

    def close(self, may_resume: bool) -> None:
        """A run that may go on keeps its thread for a while, for a transaction that an approved step is to commit."""
        own, self.own = self.own, None
        if self.is_counted:
            self.is_counted = False
            self._limits.runs.release()
        if own and may_resume:
            _parked[self._run_id] = own
            asyncio.get_running_loop().call_later(_PARKED_SECONDS, _unpark, self._run_id, own)
            if len(_parked) > _MOST_PARKED:
                _unpark(*next(iter(_parked.items())))
        elif own:
            own.close()


def _unpark(run_id: str, thread: OwnThread) -> None:
    if _parked.get(run_id) is thread:
        _parked.pop(run_id).close()


def keys_under_way() -> set[str]:
    return set(_under_way.copy().values())


async def invoke(
    function: Callable[[], Any], *, is_async: bool = False, key: str = "", thread: OwnThread | None = None
) -> Any:
    """Call a user's function. A sync one runs on `thread` if that is free, and goes on if this is cancelled."""
    try:
        result = function() if is_async else await _in_thread(function, key, thread)
        if not hasattr(result, "__await__"):
            return result
        _under_way[token := object()] = key
        try:
            return await result
        finally:
            _under_way.pop(token, None)
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise ConnectionAbortedError("the tool was cancelled from within") from None
    except SystemExit as error:
        raise RuntimeError(f"the tool called sys.exit({error.code!r})") from None
    except (Exception, GeneratorExit, Question):
        raise
    except BaseException as error:
        raise Escaped(error) from None


async def _in_thread(function: Callable[[], Any], key: str, thread: OwnThread | None) -> Any:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    ended: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context.run(_is_in_tool.set, True)

    def work() -> Callable[[], None]:
        try:
            outcome: tuple[Any, BaseException | None] = context.run(function), None
        except BaseException as error:
            outcome = None, error
        _under_way.pop(ended, None)

        def tell() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: None if ended.done() else ended.set_result(outcome))

        return tell

    _under_way[ended] = key
    try:
        (_pool if thread is None or thread.is_busy else thread).submit(work)
    except RuntimeError as error:
        del _under_way[ended]
        raise Retry(f"no thread could be started for the tool ({error})") from None
    clock.stand_still_for(ended)
    value, raised = await ended
    if isinstance(raised, StopIteration):  # A coroutine cannot raise it.
        raise RuntimeError("the tool raised StopIteration") from raised
    if raised is not None:
        raise raised
    return value
