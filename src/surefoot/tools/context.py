"""What a running tool may know about its step."""

import threading
from collections.abc import Callable
from contextlib import suppress


class ToolContext:
    """Filled in for a tool's parameter of this type. The planner never sees it.

    `key` is the same on every attempt at a step, in any process: pass it to services as an idempotency key.
    """

    def __init__(self, key: str, run_id: str, step_id: str, secret: Callable[[str], str]) -> None:
        self.key = key
        self.run_id = run_id
        self.step_id = step_id
        self._secret = secret
        self._lock = threading.Lock()
        self._stoppers: list[Callable[[], object]] | None = []

    def secret(self, name: str) -> str:
        """The value of a named secret, which is from then on kept out of the journal, prompts and errors."""
        return self._secret(name)

    @property
    def cancelled(self) -> bool:
        """Whether the step was cancelled or timed out. A thread cannot be stopped, so a long tool should look."""
        return self._stoppers is None

    def on_cancel(self, stop: Callable[[], object]) -> None:
        """Have `stop` called if the step is cancelled or times out, for example to kill a child process."""
        with self._lock:
            if self._stoppers is not None:
                self._stoppers.append(stop)
                return
        stop()

    def _cancel(self) -> None:
        with self._lock:
            stoppers, self._stoppers = self._stoppers or [], None
        for stop in stoppers:
            with suppress(Exception):  # One that fails must not keep the others from running.
                stop()
