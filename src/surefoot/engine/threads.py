"""Calling users' functions, sync or async."""

import asyncio
import contextvars
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from surefoot.engine.signals import Escaped
from surefoot.errors import Retry
from surefoot.tools.context import Question, ToolContext
from surefoot.tools.tool import Tool
from surefoot.util import clock

_IDLE_SECONDS = 10
_QUICK = 0.0001
_QUICK_WAIT = 0.001


class _Pace:
    """Whether a function returned at once the last time."""

    quick = False


class _Threads:
    """They are daemons, unlike those of `concurrent.futures`, so a tool that hangs cannot keep the process alive."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:  # First, so that if no thread can be had, the job is not left to run later.
                threading.Thread(target=self._serve, name="surefoot-tool", daemon=True).start()
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if self._idle:
                        self._idle -= 1
                        return
            else:
                with self._lock:
                    self._idle += 1


class OwnThread:
    """The thread of one run's changes, so that they share a thread-local session, which no other run ever gets."""

    def __init__(self) -> None:
        self.is_busy = False
        self._jobs: SimpleQueue[Callable[[], None] | None] | None = None

    def submit(self, job: Callable[[], None]) -> None:
        if self._jobs is None:
            jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
            threading.Thread(target=self._serve, args=[jobs], name="surefoot-changes", daemon=True).start()
            self._jobs = jobs
        self.is_busy = True
        self._jobs.put(job)

    def close(self) -> None:
        if self._jobs is not None:
            self._jobs.put(None)
            self._jobs = None

    @staticmethod
    def _serve(jobs: "SimpleQueue[Callable[[], None] | None]") -> None:
        while job := jobs.get():
            job()


_threads = _Threads()
_under_way: dict[object, str] = {}  # The key of each call that has not returned, even if nobody waits for it any more.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)
    os.register_at_fork(after_in_child=_under_way.clear)


def keys_under_way() -> set[str]:
    return set(_under_way.copy().values())


async def within_timeout(
    tool: Tool, call: Callable[[], Any], context: ToolContext, is_async: bool = False, thread: OwnThread | None = None
) -> Any:
    """For a tool's function, or its `undo` or `reconcile`. The context is told if the call is given up."""
    pace = tool._compiled.get("pace") or tool._compiled.setdefault("pace", _Pace())
    try:
        if tool.timeout is None:
            return await invoke(call, is_async=is_async, key=context.key, pace=pace, thread=thread)
        async with asyncio.timeout(tool.timeout) as deadline:
            return await invoke(call, is_async=is_async, key=context.key, pace=pace, thread=thread)
    except Exception:
        if tool.timeout is None or not deadline.expired():
            raise
        context._cancel()  # Whatever the tool made of being cancelled, it was cut short.
        raise TimeoutError(f"{tool.name} timed out after {tool.timeout:g} s.") from None
    except asyncio.CancelledError:
        context._cancel()
        raise


async def invoke(
    function: Callable[[], Any],
    *,
    is_async: bool = False,
    key: str = "",
    pace: _Pace | None = None,
    thread: OwnThread | None = None,
) -> Any:
    """Its result. A sync function runs in a thread, which goes on if this is cancelled."""
    try:
        result = function() if is_async else await _ThreadCall(function, key, pace or _Pace(), thread).result()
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


class _ThreadCall:
    def __init__(self, function: Callable[[], Any], key: str, pace: _Pace, thread: OwnThread | None) -> None:
        self._thread = None if thread is None or thread.is_busy else thread  # Changes may overlap.
        self._function = function
        self._key = key
        self._pace = pace
        self._context = contextvars.copy_context()
        self._value: Any = None
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._waiter: asyncio.Future[None] | None = None

    async def result(self) -> Any:
        _under_way[self] = self._key
        self._running.acquire()
        try:
            (self._thread or _threads).submit(self._run)
        except RuntimeError as error:
            del _under_way[self]
            raise Retry(f"no thread could be started for the tool ({error})") from None
        # Going through the event loop costs more than such a function takes, so the loop is held for a moment.
        if not (self._pace.quick and self._running.acquire(timeout=_QUICK_WAIT)):
            self._pace.quick = False
            self._waiter = asyncio.get_running_loop().create_future()
            if self._running.locked():
                clock.stand_still_for(self._waiter)
                await self._waiter
        if isinstance(self._error, StopIteration):  # A coroutine cannot raise it.
            raise RuntimeError("the tool raised StopIteration") from self._error
        if self._error is not None:
            raise self._error
        return self._value

    def _run(self) -> None:
        began = time.perf_counter()
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        self._pace.quick = time.perf_counter() - began < _QUICK
        _under_way.pop(self, None)
        if self._thread:
            self._thread.is_busy = False
        self._running.release()
        if waiter := self._waiter:
            with suppress(RuntimeError):  # The loop has closed.
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
