"""A value as a person would write it, for an answer whose writer has not seen the value."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from textwrap import indent
from typing import Any

from surefoot.values.types import Row, Unknown

_FIELD = re.compile(r"[A-Za-z_]+")  # A key with digits, dots or spaces is data, and stays as it is.
_BETWEEN_WORDS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")
_LONGEST_LINE = 200
_FEW_FIELDS = 3  # With more, a record that stands alone is a list.


def in_words(value: Any, /) -> str:
    """A phrase, or a Markdown list on lines of its own if there is too much for one. Nothing is left out."""
    text = _written(unwrapped(value), stands_alone=True)
    return f"\n{text}\n\n" if text.startswith("\n") else text


def parsed(value: Any) -> Any:
    """What a text holds if it is a JSON record or list, as many tools' results are. Otherwise the value itself."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def unwrapped(value: Any) -> Any:
    """Parsed, and without the records around it that have only one field."""
    value = parsed(value)
    while isinstance(value, Mapping) and len(value) == 1 and _is_wrapper(*next(iter(value.items()))):
        [value] = value.values()
    return value


def _is_wrapper(key: Any, inner: Any) -> bool:
    """Whether the sentence around it says all that its only key would. A bare "no" or an error's text needs its key."""
    return isinstance(key, str) and bool(_FIELD.fullmatch(key)) and key != "error" and not isinstance(inner, bool)


def _written(value: Any, stands_alone: bool = False) -> str:
    if isinstance(value, Row):
        value = dict(zip(value.names, value, strict=False))
    if not _has_parts(value):
        return _scalar(value)
    if isinstance(value, Mapping):
        parts, items = [_labelled(key, _written(item)) for key, item in value.items()], list(value.values())
    else:
        parts, items = [_written(item) for item in value], list(value)
    if not parts:
        return "none"
    line = ("; " if isinstance(value, Mapping) or any("," in part for part in parts) else ", ").join(parts)
    is_flat = not any(isinstance(item, Mapping | Row) and item for item in items)
    is_flat &= isinstance(value, Mapping) or not any(map(_has_parts, items))
    is_flat &= not (stands_alone and isinstance(value, Mapping) and len(value) > _FEW_FIELDS)
    if is_flat and len(line) <= _LONGEST_LINE and "\n" not in line:
        return line
    return "".join(f"\n- {indent(part, '  ').lstrip(' ')}" for part in parts)


def _has_parts(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Unknown)


def _labelled(key: Any, text: str) -> str:
    if isinstance(key, str) and _FIELD.fullmatch(key):
        words = _BETWEEN_WORDS.split(key)
        key = " ".join(word if word.isupper() else word.lower() for word in words if word) if len(words) > 1 else key
    return f"{_scalar(key)}:{text}" if text.startswith("\n") else f"{_scalar(key)}: {text}"


def _scalar(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:.15g}" if isinstance(value, float) else str(value)
