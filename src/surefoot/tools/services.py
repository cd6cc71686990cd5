"""What the tools of outside services share: their errors, rate limits, and exact numbers in JSON."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from fractions import Fraction
from typing import Any, Protocol

from surefoot.errors import Refused
from surefoot.models.retry import until_reset
from surefoot.util.json_schema import Schema
from surefoot.values.codec import readable
from surefoot.values.types import holds, mapped


class BadRequest(Refused, ValueError):
    """The error for arguments from which no request can be made, so that none was sent."""


class ServerError(ConnectionAbortedError):
    """The error for HTTP 5xx.

    Even a 503 may come from a proxy that had passed the request on, so a change is in doubt.
    """

    def __init__(self, message: str, after: float | None) -> None:
        super().__init__(message)
        self.after = after or None


# Rate limits

LONGEST_WAIT = 300
_REMAINING = re.compile(r"rate-?limit.*-remaining")


class Response(Protocol):
    """What is read of an HTTP response."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


def is_rate_limit(response: Response, body: str = "") -> bool:
    """Whether a response is a rate limit.

    GitHub and Google send theirs as 403, which otherwise means that no wait will help.
    """
    if response.status_code != 403:
        return response.status_code == 429
    is_spent = any(_REMAINING.search(name) and value == "0" for name, value in response.headers.items())
    return is_spent or "retry-after" in response.headers or bool(re.search(r"(?i)rate[ _-]?limit", body))


def asked_wait(response: Response, body: str = "") -> float:
    """The seconds that a response asks to wait: by Retry-After, else until a rate limit resets, else 0."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    if "secondary rate limit" in body:  # GitHub asks for a minute. Its headers tell of the other, hourly limit.
        return 60
    return (until_reset(response.headers) or 0) if is_rate_limit(response, body) else 0


# Numbers


def require_finite(value: Any) -> None:
    if (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, Decimal) and not value.is_finite()
    ):
        raise BadRequest(f"A service takes only what JSON can hold, and {value} is no number there. Give None instead.")
    mapped(value, require_finite)


def with_numbers(arguments: dict[str, Any], parameters: Schema) -> dict[str, Any]:
    """Decimals and fractions as JSON's numbers, in those arguments whose schema does not take them as text."""
    if not (exact := {name: value for name, value in arguments.items() if holds(value, (Decimal, Fraction))}):
        return arguments
    from surefoot.tools.validation import Validator

    faults = Validator(parameters).faults(arguments | readable(exact))
    refused = {fault.path[0] for fault in faults if fault.path}
    return arguments | {name: _as_number(value) for name, value in exact.items() if name in refused}


def _as_number(value: Any) -> Any:
    if not isinstance(value, Decimal | Fraction):
        return mapped(value, _as_number)
    if value == int(value):
        return int(value)
    if Fraction(repr(float(value))) != value:
        raise BadRequest(f"{value} must go as a JSON number, which would round it. Round it first, or use float().")
    return float(value)
