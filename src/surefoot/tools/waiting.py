"""Whether an HTTP service has asked to be left alone, and for how long."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

from surefoot.models.retry import until_reset

LONGEST_WAIT = 300
_REMAINING = re.compile(r"rate-?limit.*-remaining")


class Response(Protocol):
    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


def is_rate_limit(response: Response, body: str = "") -> bool:
    """GitHub and Google send theirs as 403, which otherwise means that no wait will help."""
    if response.status_code != 403:
        return response.status_code == 429
    is_spent = any(_REMAINING.search(name) and value == "0" for name, value in response.headers.items())
    return is_spent or "retry-after" in response.headers or bool(re.search(r"(?i)rate[ _-]?limit", body))


def asked_wait(response: Response, body: str = "") -> float:
    """The seconds of Retry-After, which holds a number or a date; else until a rate limit resets; else 0."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    if "secondary rate limit" in body:  # GitHub asks for a minute. Its headers tell of the other, hourly limit.
        return 60
    return (until_reset(response.headers) or 0) if is_rate_limit(response, body) else 0
