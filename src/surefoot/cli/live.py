"""Progress in a terminal: the plan itself, redrawn as it is written and as it runs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Group
from rich.live import Live
from rich.text import Text

from surefoot import events as e
from surefoot.cli.board import Board
from surefoot.cli.display import Display
from surefoot.cli.streams import Streams
from surefoot.formatting import duration, visible
from surefoot.journal.store import Store
from surefoot.models.local.notices import notices_to, size

_FRAME_SECONDS = 0.1
_KEPT_ROWS = 150


class LiveDisplay(Display):
    """Other threads only queue their news, so a slow terminal never holds up the run."""

    def __init__(self, streams: Streams, store: Store, shows_plans: bool = True) -> None:
        super().__init__(streams, store, shows_plans)
        self._board = Board()
        self._queue: deque[Callable[[], None]] = deque()
        self._lines: deque[str] = deque()
        self._draft: str | None = None
        self._download = (0, 0)

    def _in_turn(self, action: Callable[[], None]) -> None:
        self._queue.append(action)

    def _apply(self, event: e.Event) -> None:
        super()._apply(event)
        self._board.apply(event, self._state)
        if isinstance(event, e.PlanAccepted | e.PlanRejected) and not event.scope:
            self._draft = None

    def draft(self, scope: str, text: str) -> None:
        if not scope:
            self._queue.append(partial(setattr, self, "_draft", text))

    def say(self, text: str) -> None:
        self._streams.say(text)

    def progress(self, done: int, total: int) -> None:
        self._download = done, total

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()
        painter = threading.Thread(target=self._paint_until, args=[stop], name="surefoot-display", daemon=True)
        self._streams.relay = self._lines.append
        painter.start()
        try:
            with notices_to(self):
                yield
        finally:
            try:
                stop.set()
                painter.join()
            finally:
                self._streams.relay = None
            self._catch_up()

    def _paint_until(self, stop: threading.Event) -> None:
        console, began = self._streams.console, time.monotonic()
        live = Live(
            Group(), console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with live:
            console.show_cursor()  # Or a kill, or Ctrl-Z, would leave the shell without one.
            while not stop.wait(_FRAME_SECONDS):
                self._catch_up()
                width, height = console.size
                rows = [*self._board.window(width, max(height - 3, 1)), self._footer(time.monotonic() - began, width)]
                for row in rows:
                    row.truncate(width, overflow="ellipsis" if console.encoding.startswith("utf") else "crop")
                live.update(Group(*rows), refresh=True)
            live.update(Group())

    def _catch_up(self) -> None:
        for _ in range(len(self._queue)):
            self._queue.popleft()()
        if self._draft is not None:
            self._board.draft(self._draft)
            self._draft = None
        if lines := [self._lines.popleft() for _ in range(len(self._lines))]:
            self._streams.console.out("\n".join(lines))

    def _footer(self, seconds: float, width: int) -> Text:
        done, total = self._download
        if done < total:
            cells = max(min(width - 20, 30), 1)
            return Text(f"[{'#' * (cells * done // total):{cells}}] {done / total:4.0%} of {size(total)}", "cyan")
        return Text(visible(f"{self._board.activity()}, {duration(seconds)}"), "dim")

    def close(self) -> None:
        if not self._shows_plans:
            return
        # A plan that waits for a yes is shown with its request.
        waits = any(
            request.asked.about == "plan" and not request.asked.key.count(">")
            for request in self._state.pending.values()
        )
        console = self._streams.console
        for line in self._board.summary(console.width, _KEPT_ROWS, len(self._state.plans[""]) if waits else None):
            console.print(line)
