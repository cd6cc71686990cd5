"""A run's events and its answer's words, as an async iterator."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from surefoot import events as e
from surefoot.protocols import Watcher

_unread: set[asyncio.Task[Any]] = set()  # The event loop keeps only weak references to its tasks.


class _Feed(Watcher):
    wants_words = True

    def __init__(self) -> None:
        self.queue: asyncio.Queue[e.Event | None] | None = asyncio.Queue()

    def event(self, event: e.Event) -> None:
        if self.queue:
            self.queue.put_nowait(event)


async def events_of(
    work: Callable[[Watcher], Coroutine[Any, Any, Any]], outlives_reader: bool = False
) -> AsyncGenerator[e.Event, None]:
    """Does the work on a run, and gives what its watcher is told."""
    feed = _Feed()
    queue, running = feed.queue, asyncio.create_task(work(feed))
    assert queue
    running.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while event := await queue.get():
            yield event
        running.result()
    finally:
        feed.queue = None
        if outlives_reader and not running.done():
            _unread.add(running)
            running.add_done_callback(_forget)
        elif running.cancel():
            await asyncio.wait([running])


def _forget(task: asyncio.Task[Any]) -> None:
    _unread.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logging.getLogger("surefoot").error("A turn whose reader had left has stopped, and can be resumed: %s", error)
