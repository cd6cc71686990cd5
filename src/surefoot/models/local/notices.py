"""What a person is told while a model is fetched. It goes to stderr, unless a display asks for it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_BAR_WIDTH = 30


class Listener(Protocol):
    """Receives a local model's notices and progress, on the model's own thread."""

    def say(self, text: str) -> None:
        """One line, worth keeping on the screen."""

    def progress(self, done: int, total: int) -> None:
        """Bytes of a download. The last call has `done == total`, unless the download breaks off."""


_listeners: list[Listener] = []


@contextmanager
def notices_to(listener: Listener) -> Iterator[None]:
    """Inside this block, local models write nothing to stderr and tell `listener` instead."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def listening() -> Iterator[Listener]:
    """The listener in force, or else one that writes to stderr."""
    stderr = _Stderr()
    try:
        yield _listeners[-1] if _listeners else stderr
    finally:
        stderr.end_bar()


def size(count: float) -> str:
    """A number of bytes, for people."""
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


class _Stderr:
    def __init__(self) -> None:
        self._tenths = -1
        self._bar_is_open = False

    def say(self, text: str) -> None:
        self.end_bar()
        self._tenths = -1
        print(text, file=sys.stderr, flush=True)

    def progress(self, done: int, total: int) -> None:
        share = min(done / max(total, 1), 1)
        bar = f"[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%} of {size(total)}"
        # A live display that has taken over stderr prints whole lines only.
        if sys.stderr and sys.stderr.isatty() and sys.stderr is sys.__stderr__:
            print(f"\r{bar}", end="", file=sys.stderr, flush=True)
            self._bar_is_open = True
        elif int(share * 10) > self._tenths:
            self._tenths = int(share * 10)
            print(bar, file=sys.stderr, flush=True)

    def end_bar(self) -> None:
        if self._bar_is_open:
            self._bar_is_open = False
            print(file=sys.stderr, flush=True)
