"""Simulated time, for tests and rehearsals: whenever everything waits, the clock jumps to the next thing due."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from surefoot.errors import SurefootError
from surefoot.world.timing.activities import SECOND

T = TypeVar("T")


def fast_forward(work: Coroutine[Any, Any, T], *, start: datetime | None = None) -> T:
    """Run a coroutine, such as `agent.arun(...)`, with no real waiting. `start` is the time of day, by default now.

    `asyncio.sleep` passes simulated time, and a sync tool takes none. Real network calls would seem to time out.
    """
    if not asyncio.iscoroutine(work):
        raise SurefootError(f"fast_forward takes a coroutine, such as agent.arun(...), not {work!r:.80}.")
    if not isinstance(start, datetime | None) or asyncio._get_running_loop():
        work.close()
        if start is None or isinstance(start, datetime):
            raise SurefootError("fast_forward runs a loop of its own. Call it from ordinary code, or in a thread.")
        raise SurefootError(f"start is a datetime, not {start!r:.80}.")
    with asyncio.Runner(loop_factory=lambda: _Loop((start or datetime.now(UTC)).astimezone(UTC))) as runner:
        return runner.run(work)


class _Selector(selectors.DefaultSelector):
    """A selector that skips the wait until the next timer, unless real work is under way."""

    def __init__(self) -> None:
        super().__init__()
        self.passed = 0
        self.real_work: set[asyncio.Future[Any]] = set()
        self.pauses: dict[asyncio.Future[None], float] = {}

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        now = time.monotonic()
        for pause in [pause for pause, until in self.pauses.items() if until <= now and not pause.done()]:
            pause.set_result(None)
            timeout = 0
        if timeout is None or (timeout and self.real_work):
            return super().select(min(self.pauses.values()) - now if self.pauses else None)
        ready = super().select(0)
        if timeout and not ready:
            self.passed += max(round(timeout * SECOND), 1)
        return ready


class _Loop(asyncio.SelectorEventLoop):
    """An event loop on simulated time. `util.clock` looks for its `time_of_day`, `pause` and `stand_still_for`."""

    def __init__(self, start: datetime) -> None:
        self._start = start
        self._waiting = _Selector()
        super().__init__(self._waiting)

    def time(self) -> float:
        return self._waiting.passed / SECOND

    def time_of_day(self) -> datetime:
        return self._start + timedelta(microseconds=self._waiting.passed)

    async def pause(self, seconds: float) -> None:
        over: asyncio.Future[None] = self.create_future()
        self._waiting.pauses[over] = time.monotonic() + seconds
        try:
            await over
        finally:
            del self._waiting.pauses[over]

    def stand_still_for(self, work: asyncio.Future[Any]) -> None:
        self._waiting.real_work.add(work)
        work.add_done_callback(self._waiting.real_work.discard)

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        work = super().run_in_executor(executor, func, *args)
        self.stand_still_for(work)
        return work
