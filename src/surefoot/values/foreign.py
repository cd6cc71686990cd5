"""Values of other types, each made one level simpler. No library is imported to ask whether a value is its own."""

import ipaddress
import numbers
import sys
from collections import deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from surefoot.values.arrays import by_column, from_numpy, from_pandas
from surefoot.values.errors import NotAValue
from surefoot.values.objects import has_fields, record_of
from surefoot.values.secret import Secret
from surefoot.values.unknown import Unknown
from surefoot.values.zones import standard

_LONGEST_ITERATOR = 3_000_000


def _real(value: Any) -> float:
    if float(value) != value and value == value:
        raise NotAValue(f"a {type(value).__name__} has more digits than a float holds; use a Decimal or a Fraction")
    return float(value)


_BASES: dict[Any, Callable[[Any], Any]] = {
    Enum: lambda value: value.value,
    str: lambda value: "".join(value),
    bytes | bytearray | memoryview: bytes,
    Decimal: Decimal,
    numbers.Integral: int,
    numbers.Rational: lambda value: Fraction(int(value.numerator), int(value.denominator)),
    numbers.Real: _real,
    complex: complex,
    datetime | time: standard,
    date: lambda value: date(value.year, value.month, value.day),
    timedelta: lambda value: timedelta(value.days, value.seconds, value.microseconds),
    PurePath | UUID | ZoneInfo | BaseException: str,
    ipaddress.IPv4Address | ipaddress.IPv6Address | ipaddress.IPv4Network | ipaddress.IPv6Network: str,
    Unknown: repr,
}


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Of a library's classes, without importing it."""
    return module in sys.modules and any(isinstance(value, getattr(sys.modules[module], name, ())) for name in classes)


def simpler(value: Any) -> Any:
    kind = type(value)
    # These come first, as they extend the built-in types with what those cannot hold.
    if is_instance(value, "numpy", "ndarray", "generic"):
        return from_numpy(value)
    if any(each.__module__.partition(".")[0] == "pandas" for each in kind.__mro__):
        if (simple := from_pandas(value)) is not NotImplemented:
            return simple
    elif hasattr(kind, "get_secret_value"):
        return Secret.of(value)
    elif has_fields(kind) and not isinstance(value, Enum):
        return record_of(value)
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return convert(value)
    if is_instance(value, "sqlite3", "Row"):
        return by_column(value.keys(), value)
    if is_instance(value, "sqlalchemy.engine", "Row"):
        return by_column(value._fields, value)
    if hasattr(kind, "__mapper__"):  # An object of SQLAlchemy's ORM. Its relationships could lead to every row.
        return {column.key: getattr(value, column.key) for column in kind.__mapper__.column_attrs}
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "tolist"):
        return value.tolist()
    if kind.__module__.startswith("pydantic") and any("Url" in each.__name__ for each in kind.__mro__):
        return str(value)
    if isinstance(value, list | deque | range | KeysView | ValuesView | ItemsView | Iterator):
        items = list(islice(value, _LONGEST_ITERATOR + 1))
        if len(items) > _LONGEST_ITERATOR:
            raise NotAValue(f"a {kind.__name__} gave more than {_LONGEST_ITERATOR:,} items")
        return items
    raise NotAValue(
        f"a value of type {kind.__name__} has no JSON form; use numbers, text, lists, dicts, dates, bytes, "
        "a dataclass or a pydantic model"
    )
