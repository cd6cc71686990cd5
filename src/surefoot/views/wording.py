"""Names and values in ordinary words, for people who do not read Python."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from surefoot.formatting import visible, whole
from surefoot.util.english import words_of
from surefoot.values.preview import clip
from surefoot.values.types import Row

_SHORT = 200  # Characters of a value in a call.


def label(name: str) -> str:
    """`order_id` and `orderId` both give "Order id"."""
    text = " ".join(words_of(name)) or name
    return visible(text[:1].upper() + text[1:])


def in_words(value: Any) -> str:
    """All of a value. Text keeps its line breaks, and any other character that cannot be seen is written out."""
    if isinstance(value, str) and value.strip():
        return "\n".join(map(visible, value.split("\n")))
    return "\n".join(_lines(value))


def call_in_words(tool: str, arguments: Mapping[str, Any]) -> str:
    """One line, such as "Refund (order id: 7, amount: 20)". Long values are cut."""
    parts = (f"{label(name).lower()}: {clip(' '.join(_lines(value)), _SHORT)}" for name, value in arguments.items())
    return f"{label(tool)} ({', '.join(parts)})" if arguments else label(tool)


def _lines(value: Any) -> list[str]:
    """A line for each part, so that no text within a list or a record can pass for two parts."""
    value = value.by_name() if isinstance(value, Row) else value
    if isinstance(value, dict) and value:
        return [line for key, item in value.items() for line in _named(f"{_scalar(key)}:", item)]
    if isinstance(value, list | tuple | set | frozenset) and value:
        items = value if isinstance(value, list | tuple) else sorted(value, key=repr)
        return [f"{' ' if n else '•'} {line}" for item in items for n, line in enumerate(_lines(item))]
    return [_scalar(value)]


def _named(name: str, value: Any) -> list[str]:
    lines = _lines(value)
    is_nested = isinstance(value, dict | list | tuple | set | frozenset) and value
    return [name, *(f"  {line}" for line in lines)] if is_nested else [f"{name} {lines[0]}"]


def _scalar(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if value is None:
        return "(none)"
    if isinstance(value, str | dict | list | tuple | set | frozenset) and not value:
        return "(empty)"
    if isinstance(value, str):
        return visible(value) if value.strip() else f'"{visible(value)}"'
    return str(value) if isinstance(value, date | datetime | time | timedelta | Decimal) else visible(whole(value))
