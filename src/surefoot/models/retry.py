"""When to try a failed model call again."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from surefoot.models.base import ModelError
from surefoot.util import backoff

T = TypeVar("T")
OnWait = Callable[[ModelError, float], None]


class RetryPolicy:
    """The retry policy for one model, shared by all who call it, on any thread or event loop."""

    def __init__(
        self,
        *,
        attempts: int = 4,
        first_wait: float = 0.25,
        longest_wait: float = 300.0,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._attempts = attempts
        self._first_wait = first_wait
        self._longest_wait = longest_wait
        self._sleep = sleep
        self._clock = clock
        self._lock = threading.Lock()
        self._pause: tuple[float, ModelError] | None = None  # Until when the provider wants no calls, and why.

    async def call(self, attempt: Callable[[], Awaitable[T]], on_wait: OnWait | None = None) -> T:
        """Await `attempt()` until it succeeds or hope runs out. `on_wait` gets each wait's cause and seconds.

        The `usage` of each failed attempt is passed on once: to `on_wait`, or with the error that is raised.
        """
        failures = 0
        waited_until = float("-inf")
        while True:
            # Another call may lengthen the pause while this one waits.
            while (pause := self._pause) and pause[0] > max(waited_until, now := self._clock()):
                waited_until = pause[0]
                await self._wait(pause[1], waited_until - now, on_wait)
            try:
                return await attempt()
            except ModelError as error:
                if not error.transient:
                    raise
                failures += 1
                self._heed(error)
                if failures >= self._attempts:
                    raise ModelError(f"{error} Gave up after {failures} attempts.", usage=error.usage) from error
                delay = backoff.delay(failures, self._first_wait, self._longest_wait, factor=4)
                seconds = max(delay, error.retry_after or 0)
                waited_until = self._clock() + seconds
                await self._wait(error, seconds, on_wait)

    def _heed(self, error: ModelError) -> None:
        """Hold every call back for as long as the provider asks."""
        if not error.retry_after:
            return
        if error.retry_after > self._longest_wait:
            raise ModelError(
                f"{error} It asks for a wait of {error.retry_after:,.0f} s, past the limit of "
                f"{self._longest_wait:,.0f} s: try again later, or use another model.",
                usage=error.usage,
            ) from error
        until = self._clock() + error.retry_after
        with self._lock:
            if self._pause is None or until > self._pause[0]:
                self._pause = (until, ModelError(str(error), transient=True))

    async def _wait(self, cause: ModelError, seconds: float, on_wait: OnWait | None) -> None:
        if on_wait:
            on_wait(cause, seconds)
        await self._sleep(seconds)
