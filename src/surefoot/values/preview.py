"""Values cut down to a size, in a way that keeps their shape in sight."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any, TypeVar

from surefoot.values.types import Row

T = TypeVar("T")
_WORTH_SAVING = 120
_LEAST = 24  # Characters that are worth giving to one item.


def clip(text: str, size: int) -> str:
    """The start and the end of a text, in about `size` characters."""
    mark, tail = f"...[{len(text) - size:,} more characters]...", size // 4
    return text if len(text) <= size + len(mark) else f"{text[: size - tail]}{mark}{text[len(text) - tail :]}"


def preview(value: Any, size: int = 400) -> str:
    """Python-like text of about `size` characters at most: the whole value if it fits, else some of each part."""
    try:
        return _whole(value, [size], 0)
    except _TooLong:
        return clip(_abridged(value, size, 0), size + size // 2)


def display(value: Any, size: int, known: str = "") -> str:
    """A preview for a model to read. Text keeps its line breaks, and what stands in `known` is not repeated."""
    try:
        text = _whole(value, [size], 0, _lines)
    except _TooLong:
        return clip(_abridged(value, size, 0, _lines), size + size // 2)
    if len(text) < _WORTH_SAVING or not known:
        return text
    if text in known:
        return f"{preview(value, _WORTH_SAVING // 2)} (as above)"
    if type(value) is list or (type(value) is tuple and len(value) > 1):
        return text[0] + ", ".join(display(item, size, known) for item in value) + text[-1]
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {display(item, size, known)}' for key, item in value.items())}}}"
    return text


def shared_out(values: Iterable[T], size: int) -> list[tuple[T, int]]:
    """Each value with its share of so many characters. A small one takes what it needs, and leaves the rest."""
    values = list(values)
    return list(zip(values, shares([_length(value, size) for value in values], size), strict=True))


def shares(lengths: Sequence[int], size: int, least: int = _LEAST) -> list[int]:
    found = [0] * len(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        found[index] = min(lengths[index], max(size // (len(lengths) - done), least))
        size -= found[index]
    return found


def _length(value: Any, most: int) -> int:
    room = [most]
    with suppress(_TooLong):
        _whole(value, room, 0)
        return most - room[0] + 6  # Text may get three quotes at each end.
    return most


def _lines(value: Any) -> str:
    if not isinstance(value, str) or "\n" not in value.strip():
        return _scalar(value)
    lines = (
        line if line.isprintable() else "".join(map(_visible, line)) for line in value.replace("\\", "\\\\").split("\n")
    )
    return '"""' + "\n".join(lines).replace('"""', '\\"\\"\\"') + '"""'


def _visible(character: str) -> str:
    return character if character.isprintable() or character == "\t" else repr(character)[1:-1]


class _TooLong(Exception):
    pass


def _brackets(value: Any) -> str | None:
    if isinstance(value, list | deque):
        return "[]"
    if isinstance(value, tuple):
        return "()"
    return "{}" if isinstance(value, Mapping | Set) and value else None


def _whole(value: Any, room: list[int], depth: int, scalar: Callable[[Any], str] | None = None) -> str:
    if depth > 20 or (isinstance(value, str | bytes) and len(value) > room[0]):
        raise _TooLong
    brackets = _brackets(value)
    text = "" if brackets else (scalar or _scalar)(value)
    room[0] -= len(text) + (2 if depth or brackets else 0)
    if room[0] < 0:
        raise _TooLong
    if not brackets:
        return text
    if isinstance(value, Mapping):
        parts = [
            f"{_whole(key, room, depth + 1)}: {_whole(item, room, depth + 1, scalar)}" for key, item in value.items()
        ]
    else:
        parts = [_whole(item, room, depth + 1, scalar) for item in value]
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


def _abridged(value: Any, size: int, depth: int, scalar: Callable[[Any], str] | None = None) -> str:
    if isinstance(value, str) and len(value) > size >= _WORTH_SAVING and scalar:
        return scalar(clip(value, size))
    if isinstance(value, str | bytes) and len(value) > size:
        return f"{value[:size]!r}... ({len(value):,} {'characters' if isinstance(value, str) else 'bytes'})"
    brackets = _brackets(value)
    if not brackets:
        return scalar(value) if scalar and isinstance(value, str) else clip(_scalar(value), size + 2)
    if depth > 5:
        return f"{brackets[0]}...{brackets[1]}"
    if isinstance(value, Mapping):
        # A plan reads a record by its keys, so as many keys as possible come before any value's detail.
        shown = list(islice(value.items(), max(size // _LEAST, 3)))
        items = shared_out((item for _, item in shown), max(size - len(shown) * _LEAST // 2, _LEAST))
        parts = [
            f"{_abridged(key, 2 * _LEAST, depth + 1)}: {_abridged(item, max(share, _LEAST), depth + 1, scalar)}"
            for (key, _), (item, share) in zip(shown, items, strict=True)
        ]
    else:
        parts, room = [], size
        for item in value:
            if parts and room < len(parts[-1]):
                break
            parts.append(_abridged(item, max(room, _LEAST), depth + 1, scalar))
            room -= len(parts[-1]) + 2
    if isinstance(value, Row):
        return _row(value, parts)
    if len(parts) < len(value):
        parts.append(f"... {len(value):,} in all")
    return brackets[0] + ", ".join(parts) + brackets[1]


def call_text(name: str, arguments: Mapping[str, Any], size: int = 200) -> str:
    share = max(size // max(len(arguments), 1), _LEAST)
    return clip(f"{name}({', '.join(f'{key}={preview(value, share)}' for key, value in arguments.items())})", 2 * size)
