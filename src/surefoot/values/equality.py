"""When two values count as the same argument."""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any, cast


def frozen(value: Any) -> Hashable:
    """Equal for values that a tool could not tell apart, such as 2 and 2.0, or a list and a tuple."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, set):
        return frozenset(value)
    if value.is_nan() if isinstance(value, Decimal) else value != value:
        return "NaN", None
    return (bool, value) if isinstance(value, bool) else cast(Hashable, value)
