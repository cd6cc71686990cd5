"""Values as people see them: tables as tables, images as images, and never more than a screen can take."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, TypeVar

from surefoot.values.preview import clip, preview
from surefoot.values.types import Image, Row
from surefoot.views.markdown import markdown

T = TypeVar("T")
Data = dict[str, Any]
_ROOM = 60_000  # Characters for one value.
_ROWS, _COLUMNS, _CELL, _DEPTH = 100, 30, 200, 3
CONTAINERS = (dict, list, tuple, set, frozenset)
_IMAGE_BYTES = 4_000_000  # For all the images of one value.
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF89a": "image/gif"}
_PICTURE = re.compile(r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)")  # In an <img>, an SVG runs no script.


def paged(items: Sequence[T], offset: int, size: int) -> tuple[Sequence[T], Data]:
    """One page of a long view, and where it stands."""
    offset = min(offset, max(len(items) - 1, 0) // size * size)
    return items[offset : offset + size], {"offset": offset, "size": size, "total": len(items)}


def shown(value: Any, is_prose: bool = False, offset: int = 0) -> Data:
    """A value for the page. With `is_prose` its texts may be Markdown. A table, list or record goes on from `offset`.

    Each of those three has a `path`: the positions that lead to it, for `part_of`.
    """
    return _Showing(is_prose).value(value, (), offset)


def part_of(value: Any, path: Iterable[int]) -> Any:
    for position in path:
        if not isinstance(value, CONTAINERS) or position >= len(value):
            raise LookupError(position)
        value = next(islice(_items(value), position, None))[1]
    return value


def grid(value: Any, items: Sequence[tuple[Any, Any]] | None = None) -> tuple[list[Any], Iterator[list[Any]]] | None:
    """The column names and the rows of a value that is a table, or of some of its items. Rows may have no names."""
    items = list(_items(value)) if items is None else items
    records = [each.by_name() if isinstance(each, Row) else each for _, each in items]
    if all(isinstance(each, dict) and each for each in records):
        names = list(dict.fromkeys(key for each in records for key in each))
        first = records[:_ROWS]
        if sum(map(len, first)) * 2 <= len({key for each in first for key in each}) * len(first):
            return None  # They have too little in common.
        rows = ([each.get(name, "") for name in names] for each in records)
        if isinstance(value, dict):
            return ["", *names], ([key, *row] for (key, _), row in zip(items, rows, strict=True))
        return names, rows
    is_even = all(isinstance(each, list | tuple) and len(each) == len(records[0]) > 1 for each in records)
    return ([], map(list, records)) if is_even and not isinstance(value, dict) else None


def _items(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | Row):
        return iter((value.by_name() if isinstance(value, Row) else value).items())
    return enumerate(sorted(value, key=_cell) if isinstance(value, set | frozenset) else value)


class _Showing:
    """Turns a value into tables, lists, records, images and text, within a budget of characters."""

    def __init__(self, is_prose: bool) -> None:
        self._is_prose = is_prose
        self._room = _ROOM
        self._image_bytes = _IMAGE_BYTES

    def value(self, value: Any, path: tuple[int, ...], offset: int = 0) -> Data:
        if picture := self._picture(value):
            return picture
        if isinstance(value, str) and value:
            text = self._spend(clip(value, max(self._room // (len(path) + 1), _CELL)))
            tree = markdown(text) if self._is_prose else None
            return {"kind": "text", "text": text} | ({"markdown": tree} if tree else {})
        if len(path) < _DEPTH and self._room > 0 and isinstance(value, CONTAINERS) and value:
            offset = min(offset, len(value) - 1)
            items = list(islice(_items(value), offset, offset + _ROWS))
            drawn = self._table(value, items) or self._entries(value, items, path, offset)
            return drawn | {"path": list(path), "offset": offset, "total": len(value)}
        if isinstance(value, CONTAINERS) and not value:
            return {"kind": "empty"}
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

    def _entries(self, value: Any, items: list[tuple[Any, Any]], path: tuple[int, ...], offset: int) -> Data:
        fields = [
            {"name": self._spend(_cell(name)), "value": self.value(item, (*path, position))}
            for position, (name, item) in enumerate(items, offset)
            if self._room > 0
        ]
        return {"kind": "record" if isinstance(value, dict | Row) else "list", "fields": fields}

    def _table(self, value: Any, items: list[tuple[Any, Any]]) -> Data | None:
        if not (found := grid(value, items)):
            return None
        names, whole_rows = found[0], list(found[1])
        rows = [row[:_COLUMNS] for row in whole_rows]
        cells = [cell for row in rows for cell in row]
        if any(isinstance(cell, Image) for cell in cells) or (len(value) == 1 and not all(map(_is_brief, cells))):
            return None
        columns = [self._spend(_cell(name)) for name in names[:_COLUMNS]]
        drawn = [[self._spend(_cell(cell)) for cell in row] for row in rows if self._room > 0]
        numeric = [all(map(_is_number, column)) for column in zip(*rows, strict=True)]
        return {"kind": "table", "columns": columns, "numeric": numeric, "rows": drawn, "width": len(whole_rows[0])}


def _cell(value: Any, size: int = _CELL, quoted: bool = False) -> str:
    if isinstance(value, date | time | timedelta | Decimal) or (isinstance(value, str) and not quoted):
        return clip(str(value), size)
    return preview(value, size)


def _is_brief(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return len(value) < 80
    return not isinstance(value, dict | list | tuple | Image)


def _is_number(value: Any) -> bool:
    return value is None or value == "" or type(value) in (int, float, Decimal)
