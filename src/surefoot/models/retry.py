"""Retrying a failed model call: the policy, and how long a provider's refusal asks its callers to wait."""

import asyncio
import math
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot.models.base import ModelError
from surefoot.util import backoff

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelAPIError


T = TypeVar("T")
OnWait = Callable[[ModelError, float], None]
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?)(?![a-z])")
_IN_WORDS = re.compile(rf"(?:try again|retry|wait)(?: in| after| for)? ((?:{_SPAN.pattern} ?)+)")
_DELAY_FIELD = re.compile(r"retry[-_]?after([-_]?(seconds|ms))?")
_RESET_FIELD = re.compile(r"rate-?limit.*-reset")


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


def delay_of(error: "ModelAPIError", *, limited: bool) -> float | None:
    """The seconds that a refusal asks for, wherever in it that is said.

    When a limit resets counts only if the call was `limited`, since every reply may tell of that.
    """
    if error.retry_after is not None:  # Pydantic AI reads whole seconds, dates, milliseconds and Gemini's field.
        return error.retry_after
    fields = {**dict(_fields(error.body)), **dict(_fields(getattr(error, "headers", None)))}
    for name, value in fields.items():
        if _DELAY_FIELD.fullmatch(name) and (seconds := _seconds(value)) is not None:
            return seconds / 1000 if name.endswith("ms") else seconds
    if words := _IN_WORDS.search(str(error.body or error.message).lower()):
        return _seconds(words[1])
    return until_reset(fields) if limited else None


def _fields(value: Any) -> Iterator[tuple[str, str]]:
    """The named values at any depth: a gateway passes on the headers and the body of the provider behind it."""
    if isinstance(value, Mapping):
        for name, member in value.items():
            if isinstance(member, str | int | float):
                yield str(name).lower(), str(member)
            else:
                yield from _fields(member)


def until_reset(fields: Mapping[str, str]) -> float | None:
    """The seconds until every spent rate limit has reset. If none is quite spent, until the first does."""
    resets = {name: wait for name, value in fields.items() if _RESET_FIELD.search(name) and (wait := _seconds(value))}
    spent = [wait for name, wait in resets.items() if fields.get(name.replace("reset", "remaining")) == "0"]
    return max(spent) if spent else min(resets.values(), default=None)


def _seconds(text: str) -> float | None:
    """Parse a wait: seconds, a span such as "1m30s", or a moment in ISO 8601 or in Unix seconds or milliseconds."""
    with suppress(ValueError):
        if not 0 <= (number := float(text)) < math.inf:
            return None
        return number if number < 1e9 else max((number if number < 1e12 else number / 1000) - time.time(), 0)
    with suppress(ValueError):
        return max(datetime.fromisoformat(text).timestamp() - time.time(), 0)
    spans = _SPAN.findall(text)
    return sum(float(number) * _SECONDS_IN[unit[:3]] for number, unit in spans) if spans else None
