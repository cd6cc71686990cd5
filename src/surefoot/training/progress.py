"""Lines that tell how far a long job is."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SECONDS = 15  # Between lines about one job.


class Progress:
    """Says how far a job is and how long it has left, at most every few seconds."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self._job = ""
        self._began = (0.0, 0)
        self._shown = 0.0

    def show(self, job: str, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        if job != self._job:
            self._job, self._began = job, (now, done)
        elif now - self._shown < _SECONDS and done < total:
            return
        self._shown, (since, first) = now, self._began
        left = _about((now - since) / (done - first) * (total - done)) if first < done < total else ""
        self.say(", ".join(filter(None, [f"{job}: {done:,} of {total:,}", detail, left])))

    def over(self, job: str, items: Iterable[T], total: int) -> Iterator[T]:
        self.show(job, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.show(job, done, total)


def _about(seconds: float) -> str:
    return f"about {seconds / 60:.0f} min left" if seconds >= 90 else f"about {seconds:.0f} s left"
