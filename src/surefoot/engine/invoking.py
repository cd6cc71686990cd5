"""Calling users' functions, sync or async, and telling what their errors mean."""

import asyncio
import builtins
import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from surefoot.engine.signals import Escaped
from surefoot.errors import Retry
from surefoot.plan.library import EXCEPTIONS

_IDLE_SECONDS = 10
_QUICK = 0.0001
_QUICK_WAIT = 0.001
# By name, as the libraries that raise them need not be installed.
_LOST = {
    *("TimeoutError", "ConnectionError", "Timeout", "TimeoutException", "TimeoutExpired", "TransportError"),
    *("APIConnectionError", "ClientConnectionError", "ClientPayloadError", "ChunkedEncodingError", "IncompleteRead"),
    *("IncompleteReadError", "ProtocolError", "SMTPServerDisconnected", "SSLEOFError", "HTTPClientError"),
}
_NEVER_SENT = {"ConnectionRefusedError", "ConnectError", "ConnectTimeout", "PoolTimeout", "gaierror"}


class Pace:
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
            self._jobs.put(job)
            if self._idle:
                self._idle -= 1
                return
        threading.Thread(target=self._serve, name="surefoot-tool", daemon=True).start()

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


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)
in_threads: set[str] = set()  # The keys of the calls that a thread is still in.


async def invoke(
    function: Callable[[], Any], *, is_async: bool = False, key: str = "", pace: Pace | None = None
) -> Any:
    """Its result. A sync function runs in a thread, which goes on if this is cancelled."""
    try:
        result = function() if is_async else await _ThreadCall(function, key, pace or Pace()).result()
        return await result if hasattr(result, "__await__") else result
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise ConnectionAbortedError("the tool was cancelled from within") from None
    except SystemExit as error:
        raise RuntimeError(f"the tool called sys.exit({error.code!r})") from None
    except (Exception, GeneratorExit):
        raise
    except BaseException as error:
        raise Escaped(error) from None


class _ThreadCall:
    def __init__(self, function: Callable[[], Any], key: str, pace: Pace) -> None:
        self._function = function
        self._key = key
        self._pace = pace
        self._context = contextvars.copy_context()
        self._value: Any = None
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._waiter: asyncio.Future[None] | None = None

    async def result(self) -> Any:
        in_threads.add(self._key)
        self._running.acquire()
        _threads.submit(self._run)
        # Going through the event loop costs more than such a function takes, so the loop is held for a moment.
        if not (self._pace.quick and self._running.acquire(timeout=_QUICK_WAIT)):
            self._pace.quick = False
            self._waiter = asyncio.get_running_loop().create_future()
            if self._running.locked():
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
        in_threads.discard(self._key)
        self._running.release()
        if waiter := self._waiter:
            with suppress(RuntimeError):  # The loop has closed.
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        reason = getattr(error, "reason", None)
        implicit = None if error.__suppress_context__ else error.__context__
        error = error.__cause__ or (reason if isinstance(reason, BaseException) else implicit)


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def _http_status(error: BaseException) -> object:
    response = getattr(error, "response", None)
    found = [getattr(each, name, None) for each in (error, response) for name in ("status_code", "status")]
    return next((status for status in found if isinstance(status, int)), None)


def is_transient(error: BaseException) -> bool:
    if isinstance(error, Retry) or _http_status(error) in (408, 429, 500, 502, 503, 504):
        return True
    return not _class_names(error).isdisjoint(_LOST | _NEVER_SENT)


def leaves_doubt(error: BaseException) -> bool:
    """Whether a change that raised this may have taken effect all the same."""
    if isinstance(error, Retry):
        return False
    names = _class_names(error)
    return _http_status(error) in (502, 504) or bool(names & _LOST and not names & _NEVER_SENT)


def type_names(error: BaseException) -> list[str]:
    """Its class, and those that a plan's `except` may name."""
    bases = [kind.__name__ for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind]
    named = [name for name in bases if name in EXCEPTIONS - {"Exception", "BaseException"}]
    return list(dict.fromkeys([type(error).__name__, *named]))


class StepError(Exception):
    """A failed step as a plan sees it: the same before and after a resume."""

    step: str

    def __str__(self) -> str:
        return str(self.args[0])


def step_error(step: str, message: str, types: list[str]) -> StepError:
    name, *_ = types = types or ["Exception"]
    bases: list[type] = []
    for base in (getattr(builtins, each) for each in types if each in EXCEPTIONS):
        if base is not Exception and not any(issubclass(known, base) for known in bases):
            bases.append(base)
    try:
        kind = type(name, (StepError, *bases), {"__init__": Exception.__init__})
    except TypeError:  # Some built-in exceptions cannot be combined.
        kind = type(name, (StepError, bases[0]), {"__init__": Exception.__init__})
    error: StepError = kind(message)
    error.args, error.step = (message,), step
    return error
