"""The parts of A2A messages as text and data, and back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from a2a.helpers import get_data_parts, get_text_parts, new_data_part
from a2a.types import Part
from google.protobuf import json_format, message

from surefoot.text import encodable
from surefoot.values.codec import readable


def text_part(value: Any) -> Part:
    if isinstance(value, str):
        return Part(text=encodable(value))
    return Part(text=encodable(json.dumps(readable(value), ensure_ascii=False)), media_type="application/json")


def parts_of(value: Any) -> list[Part]:
    """A value as the parts of a message.

    Anything but text goes as data too. Its JSON text is the exact one, as A2A's numbers are all doubles.
    """
    parts = [text_part(value)]
    if not isinstance(value, str):
        with suppress(json_format.Error, message.Error, ValueError, OverflowError):
            parts.append(new_data_part(readable(value), "application/json"))
    return parts


def text_in(parts: Iterable[Part]) -> str:
    return "\n\n".join(get_text_parts(list(parts)))


def data_in(parts: Iterable[Part]) -> list[Any]:
    return list(map(_with_whole_numbers, get_data_parts(list(parts))))


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
