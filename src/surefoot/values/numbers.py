"""Numbers from JSON text, with all their digits."""

import sys
from decimal import Decimal

_FLOAT_DIGITS = 17  # The most that a program prints of a float.


def parse_float(text: str) -> float | Decimal:
    """Parse a JSON number as a float, or as a Decimal where a float would be another number."""
    number = float(text)
    if len(text) <= sys.float_info.dig and "e" not in text.lower():
        return number
    exact = Decimal(text)
    digits = min(len(exact.as_tuple().digits), _FLOAT_DIGITS)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}"), number) else exact
