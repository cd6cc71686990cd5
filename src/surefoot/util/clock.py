"""The time of day, as a run sees it. An event loop that simulates time brings its own."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any


def now() -> datetime:
    return of(asyncio._get_running_loop())()


def of(loop: asyncio.AbstractEventLoop | None) -> Callable[[], datetime]:
    return getattr(loop, "time_of_day", None) or partial(datetime.now, UTC)


async def pause(seconds: float) -> None:
    """For real seconds, even where time is simulated."""
    await getattr(asyncio.get_running_loop(), "pause", asyncio.sleep)(seconds)


def stand_still_for(work: asyncio.Future[Any]) -> None:
    """Simulated time must not jump ahead while a thread is at work."""
    if note := getattr(work.get_loop(), "stand_still_for", None):
        note(work)
