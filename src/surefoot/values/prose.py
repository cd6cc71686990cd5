"""A value as a person would write it, for an answer whose writer has not seen the value."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from surefoot.util.english import words_of
from surefoot.values.numbers import parse_float
from surefoot.values.types import Row, Unknown

_FIELD = re.compile(r"[a-z]+(_[A-Za-z]+)+|[a-z]{2}[A-Za-z]*")  # Any other key may be data, and stays as it is.
_ENVELOPES = ("result", "results", "data", "value", "output", "response")  # Keys that say nothing of what they hold.
_LONGEST_LINE = 200
_FEW_FIELDS = 3  # With more, a record that stands alone is a list.


def in_words(value: Any, /, on_text: Callable[[int], None] = lambda length: None) -> str:
    """A phrase, or a Markdown list on lines of its own if there is too much for one. Nothing is left out.

    `on_text` is told the length of each part as it is written, and may raise to stop the work.
    """
    value = parsed(value)
    while isinstance(value, Mapping) and len(value) == 1 and next(iter(value)) in _ENVELOPES:
        [value] = value.values()
    text = _written(value, on_text, stands_alone=True)
    return f"\n{text}\n\n" if text.startswith("\n") else text


def parsed(value: Any) -> Any:
    """What a text holds if it is a JSON record or list, as many tools' results are. Otherwise the value itself."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, ArithmeticError, RecursionError):
            return json.loads(value, parse_float=parse_float)
    return value


def _written(value: Any, on_text: Callable[[int], None], stands_alone: bool = False) -> str:
    value = value.by_name() if isinstance(value, Row) else value
    text = _joined(value, on_text, stands_alone) if _has_parts(value) else _scalar(value)
    on_text(len(text))
    return text


def _joined(value: Collection[Any], on_text: Callable[[int], None], stands_alone: bool) -> str:
    items = value.values() if isinstance(value, Mapping) else value
    if not (parts := [_written(item, on_text) for item in items]):
        return "none"
    if isinstance(value, Mapping):
        parts = list(map(_labelled, value, items, parts))
        is_flat = not any(isinstance(item, Mapping | Row) and item for item in items)
        is_flat &= not (stands_alone and len(value) > _FEW_FIELDS)
    else:
        is_flat = len(parts) == 1 or not any(map(_has_parts, items))
    line = ("; " if isinstance(value, Mapping) or any("," in part for part in parts) else ", ").join(parts)
    if is_flat and len(line) <= _LONGEST_LINE and "\n" not in line:
        return line
    return "".join("\n- " + part.replace("\n", "\n  ") for part in parts)


def _has_parts(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Unknown)


def _labelled(key: Any, item: Any, text: str) -> str:
    label = " ".join(words_of(key)) if isinstance(key, str) and _FIELD.fullmatch(key) else _scalar(key)
    if text.startswith("\n"):
        return f"{label}:{text}"
    return f"{label} ({text})" if _is_record(item) else f"{label}: {text}"


def _is_record(value: Any) -> bool:
    """Alone in a list, it is written just the same."""
    while isinstance(value, list | tuple) and not isinstance(value, Row) and len(value) == 1:
        [value] = value
    return isinstance(value, Mapping | Row) and bool(value)


def _scalar(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return value.hex()
    return _number(value) if isinstance(value, float) else str(value)


def _number(value: float) -> str:
    """With all its digits, but for the tiny error that arithmetic leaves in a short number such as 0.1 + 0.2."""
    short = float(f"{value:.12g}")
    is_noise = f"{short:.15g}" == f"{value:.15g}" and abs(short - value) < 1e-9
    return f"{Decimal(repr((short if is_noise else value) + 0.0)):f}".removesuffix(".0")  # The sum makes -0.0 plain 0.
