"""Encodes and sends one HTTP request, with errors from which the engine can tell whether it may have taken effect."""

import json
import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx2

from surefoot.errors import Retry
from surefoot.tools.secrets import Secrets
from surefoot.tools.services import LONGEST_WAIT, BadRequest, ServerError, asked_wait, is_rate_limit
from surefoot.values.codec import readable
from surefoot.values.numbers import parse_float
from surefoot.values.preview import clip
from surefoot.values.types import Image

LARGEST_BODY = 64 * 2**20
SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")
_MOST_REDIRECTS = 5
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class HttpError(Exception):
    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code  # The engine looks for this.


class Unreachable(Retry, ConnectionError):
    """No connection was made, so nothing was sent."""


class ReplyError(Exception):
    """The server did what was asked, and its reply cannot be read."""


@cache
def tls_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


async def exchange(method: str, url: str, secrets: Secrets, **parts: Any) -> tuple[Any, httpx2.Response]:
    """A success's body as a value, and the response. `parts` are httpx's: headers, content, files."""
    what = f"{method} {url.partition('?')[0]}"
    # A client for each call: a kept connection that the server has closed would leave a write in doubt for nothing.
    async with httpx2.AsyncClient(verify=tls_context(), timeout=None) as client:
        try:
            request = client.build_request(method, url, **parts)
        except (httpx2.InvalidURL, ValueError) as error:
            raise BadRequest(f"{what:.300} cannot be sent: {error}") from None
        for _ in range(_MOST_REDIRECTS + 1):
            try:
                response = await client.send(request, stream=True)
            except httpx2.RequestError as error:
                kind = Unreachable if isinstance(error, _NEVER_SENT) else ConnectionError
                raise kind(f"{what} failed: {str(error) or type(error).__name__}") from error
            body, fault = await _read(response)
            if not (response.next_request and _may_follow(response, response.next_request)):
                break
            if "cookie" in request.headers:  # httpx drops it, not knowing that the server is the same.
                response.next_request.headers["cookie"] = request.headers["cookie"]
            request = response.next_request
    status, is_change = response.status_code, method not in SAFE_METHODS
    if is_change and "location" in response.headers and (status == 303 or (status in (201, 202) and not body)):
        return {"location": secrets.scrub(response.headers["location"])}, response  # Done, and where to look.
    if not response.is_success:
        raise _failure(f"{what} gave HTTP {status}", response, secrets.scrub(body), secrets)
    if fault:
        made = "so the change was made, " if is_change else ""
        raise type(fault)(f"{what} gave HTTP {status}, {made}but its reply {fault}")
    return secrets.scrub(_value(response, body)), response


def _failure(subject: str, response: httpx2.Response, body: bytes, secrets: Secrets) -> Exception:
    said = f"a redirect to {response.headers.get('location')}, not followed" if response.is_redirect else ""
    said = secrets.scrub(said) or clip(" ".join(body[:100_000].decode(errors="replace").split()), 1000)
    message, status, wait = f"{subject}{said and f': {said}'}", response.status_code, asked_wait(response, said)
    if wait > LONGEST_WAIT:
        return HttpError(f"{message} (It asks for a wait of {wait:,.0f} s.)", status)
    if is_rate_limit(response, said) or (status == 503 and response.request.method in SAFE_METHODS):
        return Retry(message, after=wait)
    return ServerError(message, wait) if status == 503 else HttpError(message, status)


def _may_follow(response: httpx2.Response, onward: httpx2.Request) -> bool:
    """Whether a redirect is safe to follow.

    Keys and values go to no other server, and a change never turns into a GET that seems to have worked.
    """
    first, second = response.request, onward
    is_same_server = (first.url.scheme, first.url.netloc) == (second.url.scheme, second.url.netloc)
    return is_same_server and (first.method in SAFE_METHODS or response.status_code in (307, 308))


async def _read(response: httpx2.Response) -> tuple[bytes, Exception | None]:
    """What came, and why it is not all. The status holds either way."""
    body = bytearray()
    fault: Exception | None = None
    try:
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > LARGEST_BODY:
                fault = ReplyError(f"has more than {LARGEST_BODY:,} bytes.")
                break
    except httpx2.DecodingError as error:
        fault = ReplyError(f"cannot be unpacked: {error}")
    except httpx2.RequestError as error:
        fault = ConnectionResetError(f"broke off: {str(error) or type(error).__name__}")
    finally:
        await response.aclose()
    return bytes(body), fault


def _value(response: httpx2.Response, body: bytes) -> Any:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type in ("image/png", "image/jpeg", "image/gif", "image/webp") and body:
        return Image(body, media_type)
    if is_json(media_type) or not media_type:
        with suppress(ValueError, RecursionError):
            return json.loads(body, parse_float=parse_float)
    if not body:
        return "" if media_type.startswith("text/") and response.status_code != 204 else None
    if media_type == "application/octet-stream":
        return body
    try:
        return body.decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        return body


# Encoding. Whatever a value holds, it stays that one value.

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_JOINTS = {"spaceDelimited": "%20", "pipeDelimited": "|"}


@dataclass(frozen=True)
class Parameter:
    """A parameter, and how its values are written in a request."""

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
    """A path with its parameters filled in.

    `values` are already escaped. No escape keeps `..` from meaning the folder above, so that is refused.
    """
    segments = []
    for segment in template.split("/"):
        parts = re.split(r"\{([^{}]+)\}", segment)
        filled = "".join(values[part] if n % 2 else quote(part, "%:@!$&'()*+,;=") for n, part in enumerate(parts))
        if len(parts) > 1 and (not filled or {".", ".."} & set(re.split("%2F|%5C", filled))):
            raise ValueError(f"{parts[1]} cannot be empty, or be or contain . or .. as a folder: that is another path.")
        segments.append(filled)
    return "/".join(segments)


def body_parts(media_type: str, value: Any, styles: Mapping[str, Parameter]) -> dict[str, Any]:
    """A request's body, as httpx takes it. Only a multipart body sets its own content type."""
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
