"""Numbers on their way to and from a service that speaks JSON."""

import math
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

from surefoot.tools.errors import BadRequest
from surefoot.tools.parameters import Schema
from surefoot.values.codec import readable
from surefoot.values.records import holds, mapped

_FLOAT_DIGITS = 17  # The most that a program prints of a float.


def parse_float(text: str) -> float | Decimal:
    """For `json.loads`: a float, or a Decimal where a float would be another number."""
    number = float(text)
    if len(text) <= sys.float_info.dig and "e" not in text.lower():
        return number
    exact = Decimal(text)
    digits = min(len(exact.as_tuple().digits), _FLOAT_DIGITS)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}"), number) else exact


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
