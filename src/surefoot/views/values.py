"""Values as people see them: tables as tables, images as images, and never more than a screen can take."""

import base64
import re
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, TypeVar

from surefoot.values.preview import clip, preview
from surefoot.values.types import Image

T = TypeVar("T")
Data = dict[str, Any]
_ROOM = 60_000  # Characters for one value.
_ROWS, _COLUMNS, _CELL, _DEPTH = 100, 30, 200, 3
_IMAGE_BYTES = 4_000_000  # For all the images of one value.
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF89a": "image/gif"}
_PICTURE = re.compile(r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)")  # In an <img>, an SVG runs no script.


def paged(items: Sequence[T], offset: int, size: int) -> tuple[Sequence[T], Data]:
    """One page of a long view, and where it stands."""
    offset = min(offset, max(len(items) - 1, 0) // size * size)
    return items[offset : offset + size], {"offset": offset, "size": size, "total": len(items)}


def shown(value: Any, room: int = _ROOM) -> Data:
    return _Showing(room).value(value, 0)


class _Showing:
    """Turns a value into tables, records, images and text, within a budget of characters."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._image_bytes = _IMAGE_BYTES

    def value(self, value: Any, depth: int) -> Data:
        if picture := self._picture(value):
            return picture
        if isinstance(value, str) and value:
            return {"kind": "text", "text": self._spend(clip(value, max(self._room // (depth + 1), _CELL)))}
        if depth < _DEPTH and self._room > 0 and isinstance(value, dict | list | tuple) and value:
            if table := self._table(value):
                return table
            if isinstance(value, dict):
                return self._record(value, depth)
            if not all(map(_is_brief, value[:_ROWS])) or len(value) > 12:
                return self._record(dict(enumerate(value[:_ROWS])), depth) | {"total": len(value)}
        return {"kind": "code", "text": self._spend(_cell(value, max(min(self._room, 2000), _CELL), quoted=True))}

    def _spend(self, text: str) -> str:
        self._room -= len(text) + 20
        return text

    def _picture(self, value: Any) -> Data | None:
        if isinstance(value, bytes):
            value = next((Image(value, kind) for start, kind in _SIGNATURES.items() if value.startswith(start)), None)
        if not isinstance(value, Image) or not _PICTURE.fullmatch(value.media_type):
            return None
        if len(value.data) > self._image_bytes:
            return {"kind": "code", "text": f"{value!r}, too large to show"}
        self._image_bytes -= len(value.data)
        url = f"data:{value.media_type};base64,{base64.b64encode(value.data).decode()}"
        return {"kind": "image", "url": url, "text": repr(value)[1:-1]}

    def _record(self, value: Mapping[Any, Any], depth: int) -> Data:
        fields = []
        for name, item in islice(value.items(), _ROWS):
            if self._room <= 0:
                break
            fields.append({"name": self._spend(_cell(name, _CELL)), "value": self.value(item, depth + 1)})
        return {"kind": "record", "fields": fields, "total": len(value)}

    def _table(self, value: Any) -> Data | None:
        records = list(islice(value.values() if isinstance(value, dict) else value, _ROWS))
        if all(isinstance(each, list | tuple) and len(each) == len(records[0]) > 1 for each in records):
            if isinstance(value, dict):
                return None
            width = len(records[0])
            names, rows = [], [list(each[:_COLUMNS]) for each in records]
        elif all(isinstance(each, dict) and each for each in records):
            keys = list(dict.fromkeys(key for each in records for key in islice(each, 1000)))
            if sum(map(len, records)) * 2 <= len(keys) * len(records):  # They have too little in common.
                return None
            width, names = len(keys), keys[:_COLUMNS]
            rows = [[each.get(name, "") for name in names] for each in records]
        else:
            return None
        cells = [cell for row in rows for cell in row]
        if any(isinstance(cell, Image) for cell in cells) or (len(value) == 1 and not all(map(_is_brief, cells))):
            return None
        if isinstance(value, dict):
            width, names, rows = width + 1, ["", *names], [[key, *row] for key, row in zip(value, rows, strict=False)]
        columns = [self._spend(_cell(name, _CELL)) for name in names]
        drawn = [[self._spend(_cell(cell, _CELL)) for cell in row] for row in rows if self._room > 0]
        numeric = [all(map(_is_number, column)) for column in zip(*rows, strict=True)]
        table = {"columns": columns, "numeric": numeric, "rows": drawn, "total": len(value), "width": width}
        return {"kind": "table", **table}


def _cell(value: Any, size: int, quoted: bool = False) -> str:
    if isinstance(value, date | time | timedelta | Decimal) or (isinstance(value, str) and not quoted):
        return clip(str(value), size)
    return preview(value, size)


def _is_brief(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return len(value) < 80
    return not isinstance(value, dict | list | tuple | Image)


def _is_number(value: Any) -> bool:
    return value is None or value == "" or type(value) in (int, float, Decimal)
