"""Values into the parts of a request. Whatever a value holds, it stays that one value."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from surefoot.toolsets.openapi.transport import is_json
from surefoot.values.codec import readable
from surefoot.values.image import Image

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_JOINTS = {"spaceDelimited": "%20", "pipeDelimited": "|"}


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str  # "path", "query", "header" or "cookie".
    style: str = "form"
    explode: bool = True

    def pairs(self, value: Any) -> list[str]:
        """Each `name=value`, for a query, a form or a cookie."""
        name = escaped(self.name)
        if self.style == "deepObject" and isinstance(value, dict | list | tuple):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            nested = ((Parameter(f"{self.name}[{key}]", self.place, self.style), item) for key, item in members)
            return [pair for parameter, item in nested if item is not None for pair in parameter.pairs(item)]
        pieces = self._pieces(value, escaped)
        if not self.explode:
            return [f"{name}={_JOINTS.get(self.style, ',').join(pieces)}"]
        return pieces if isinstance(value, dict) and self.style != "json" else [f"{name}={each}" for each in pieces]

    def in_path(self, value: Any) -> str:
        if self.style == "matrix":
            return "".join(f";{pair}" for pair in self.pairs(value))
        pieces = self._pieces(value, escaped)
        return "." + ("." if self.explode else ",").join(pieces) if self.style == "label" else ",".join(pieces)

    def in_header(self, value: Any) -> bytes:
        text = ",".join(self._pieces(value, _text))
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]|^[ \t]|[ \t]$", text):
            raise ValueError(f"The header {self.name} cannot hold a control character, or start or end with a space.")
        return text.encode()

    def _pieces(self, value: Any, write: Callable[[Any], str]) -> list[str]:
        if self.style == "json":
            return [write(json.dumps(readable(value), allow_nan=False))]
        if isinstance(value, dict):
            joint = "=" if self.explode else ","
            return [f"{write(key)}{joint}{write(item)}" for key, item in value.items() if item is not None]
        return list(map(write, value if isinstance(value, list | tuple) else [value]))


def escaped(value: Any) -> str:
    return quote(_text(value), safe="")


def _text(value: Any) -> str:
    data = readable(value)
    data = int(data) if isinstance(data, float) and data.is_integer() else data  # 7.0 passes for an integer.
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def filled_path(template: str, values: Mapping[str, str]) -> str:
    """`values` are already escaped. No escape keeps `..` from meaning the folder above, so that is refused."""
    segments = []
    for segment in template.split("/"):
        parts = re.split(r"\{([^{}]+)\}", segment)
        filled = "".join(values[part] if n % 2 else quote(part, "%:@!$&'()*+,;=") for n, part in enumerate(parts))
        if len(parts) > 1 and (not filled or {".", ".."} & set(re.split("%2F|%5C", filled))):
            raise ValueError(f"{parts[1]} cannot be empty, or be or contain . or .. as a folder: that is another path.")
        segments.append(filled)
    return "/".join(segments)


def body_parts(media_type: str, value: Any, styles: Mapping[str, Parameter]) -> dict[str, Any]:
    """As httpx takes them. Only a multipart body sets its own content type."""
    if is_json(media_type):
        return {"content": json.dumps(readable(value), allow_nan=False).encode()}
    if media_type not in (FORM, MULTIPART) or not isinstance(value, dict):
        return {"content": _bytes(value)}
    fields = {str(name): item for name, item in value.items() if item is not None}
    if media_type == FORM:
        pairs = (
            pair for name, item in fields.items() for pair in styles.get(name, Parameter(name, "query")).pairs(item)
        )
        return {"content": "&".join(pairs).encode()}
    items = ((name, each) for name, item in fields.items() for each in (item if isinstance(item, list) else [item]))
    return {
        "files": [(name, _part(name, item, name in styles and styles[name].style == "file")) for name, item in items]
    }


def _part(name: str, value: Any, is_file: bool) -> tuple[str | None, bytes, str | None]:
    if isinstance(value, Image):
        return name, value.data, value.media_type
    if is_file or isinstance(value, bytes):
        return name, _bytes(value), "application/octet-stream"
    return None, _bytes(value), "application/json" if isinstance(value, dict) else None


def _bytes(value: Any) -> bytes:
    return value.data if isinstance(value, Image) else value if isinstance(value, bytes) else _text(value).encode()
