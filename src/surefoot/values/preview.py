"""Values cut down to a size, in a way that keeps their shape in sight."""

from collections import deque
from collections.abc import Mapping, Set
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any

from surefoot.values.types import Row

_LEAST = 24  # Characters that are worth giving to one item.


def clip(text: str, size: int) -> str:
    """The start and the end of a text, in about `size` characters."""
    if len(text) <= size:
        return text
    tail = size // 4
    return f"{text[: size - tail]}...[{len(text) - size:,} more characters]...{text[len(text) - tail :]}"


def preview(value: Any, size: int = 400) -> str:
    """Python-like text of about `size` characters at most: the whole value if it fits, else some of each part."""
    try:
        return _whole(value, [size], 0)
    except _TooLong:
        return clip(_abridged(value, size, 0), size + size // 2)


class _TooLong(Exception):
    pass


def _brackets(value: Any) -> str | None:
    if isinstance(value, list | deque):
        return "[]"
    if isinstance(value, tuple):
        return "()"
    return "{}" if isinstance(value, Mapping | Set) and value else None


def _whole(value: Any, room: list[int], depth: int) -> str:
    if depth > 20 or (isinstance(value, str | bytes) and len(value) > room[0]):
        raise _TooLong
    brackets = _brackets(value)
    text = "" if brackets else _scalar(value)
    room[0] -= len(text) + (2 if depth or brackets else 0)
    if room[0] < 0:
        raise _TooLong
    if not brackets:
        return text
    if isinstance(value, Mapping):
        parts = [f"{_whole(key, room, depth + 1)}: {_whole(item, room, depth + 1)}" for key, item in value.items()]
    else:
        parts = [_whole(item, room, depth + 1) for item in value]
    if isinstance(value, Row):
        return _row(value, parts)
    return brackets[0] + ", ".join(parts) + ("," if brackets == "()" and len(parts) == 1 else "") + brackets[1]


def _row(row: Row, parts: list[str]) -> str:
    return f"Row({', '.join(f'{name}={part}' for name, part in zip_longest(row.names, parts, fillvalue='...'))})"


def _scalar(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 14_000:  # Python refuses to write it out.
        return f"<integer of {value.bit_length():,} bits>"
    if isinstance(value, Fraction):
        return f"Fraction({_scalar(value.numerator)}, {_scalar(value.denominator)})"
    return repr(value)


def _abridged(value: Any, size: int, depth: int) -> str:
    if isinstance(value, str | bytes) and len(value) > size:
        return f"{value[:size]!r}... ({len(value):,} {'characters' if isinstance(value, str) else 'bytes'})"
    brackets = _brackets(value)
    if not brackets:
        return clip(_scalar(value), size + 2)
    if depth > 5:
        return f"{brackets[0]}...{brackets[1]}"
    if isinstance(value, Mapping):
        # A plan reads a record by its keys, so as many keys as possible come before any value's detail.
        shown = list(islice(value.items(), max(size // _LEAST, 3)))
        share = max(size // len(shown) - _LEAST // 2, _LEAST)
        parts = [f"{_abridged(key, 2 * _LEAST, depth + 1)}: {_abridged(item, share, depth + 1)}" for key, item in shown]
    else:
        parts, room = [], size
        for item in value:
            if parts and room < len(parts[-1]):
                break
            parts.append(_abridged(item, max(room, _LEAST), depth + 1))
            room -= len(parts[-1]) + 2
    if isinstance(value, Row):
        return _row(value, parts)
    if len(parts) < len(value):
        parts.append(f"... {len(value):,} in all")
    return brackets[0] + ", ".join(parts) + brackets[1]


def call_text(name: str, arguments: Mapping[str, Any], size: int = 200) -> str:
    share = max(size // max(len(arguments), 1), _LEAST)
    return clip(f"{name}({', '.join(f'{key}={preview(value, share)}' for key, value in arguments.items())})", 2 * size)
