"""How long a provider asks its callers to wait, wherever in a refusal it says so."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelAPIError

_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?)(?![a-z])")
_IN_WORDS = re.compile(rf"(?:try again|retry|wait)(?: in| after| for)? ((?:{_SPAN.pattern} ?)+)")
_DELAY_FIELD = re.compile(r"retry[-_]?after([-_]?(seconds|ms))?")
_RESET_FIELD = re.compile(r"rate-?limit.*-reset")


def delay_of(error: "ModelAPIError", *, limited: bool) -> float | None:
    """Seconds. When a limit resets counts only if the call was `limited`, since every reply may tell of that."""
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
    """At any depth: a gateway passes on the headers and the body of the provider behind it."""
    if isinstance(value, Mapping):
        for name, member in value.items():
            if isinstance(member, str | int | float):
                yield str(name).lower(), str(member)
            else:
                yield from _fields(member)


def until_reset(fields: Mapping[str, str]) -> float | None:
    """Until every limit that is used up has reset. If none is quite used up, until the first does."""
    resets = {name: wait for name, value in fields.items() if _RESET_FIELD.search(name) and (wait := _seconds(value))}
    spent = [wait for name, wait in resets.items() if fields.get(name.replace("reset", "remaining")) == "0"]
    return max(spent) if spent else min(resets.values(), default=None)


def _seconds(text: str) -> float | None:
    """From a number of seconds, a span such as "1m30s", or a moment: ISO 8601, or Unix seconds or milliseconds."""
    with suppress(ValueError):
        if not 0 <= (number := float(text)) < math.inf:
            return None
        return number if number < 1e9 else max((number if number < 1e12 else number / 1000) - time.time(), 0)
    with suppress(ValueError):
        return max(datetime.fromisoformat(text).timestamp() - time.time(), 0)
    spans = _SPAN.findall(text)
    return sum(float(number) * _SECONDS_IN[unit[:3]] for number, unit in spans) if spans else None
