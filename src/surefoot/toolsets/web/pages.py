"""The tool that fetches a page."""

import asyncio
import codecs
import re
from contextlib import suppress
from typing import Any

from httpx2 import URL
from typing_extensions import TypedDict

from surefoot.errors import SurefootError
from surefoot.text import decode
from surefoot.tools.faults import clipped
from surefoot.toolsets.web.addresses import Policy, web_url
from surefoot.toolsets.web.markup import Link, read_html
from surefoot.toolsets.web.transfer import Client, Reply

_ACCEPT = {"Accept": "text/html, application/xhtml+xml, text/*;q=0.9, */*;q=0.5"}
_MOST_REDIRECTS = 10
_TEXTUAL = re.compile(r"text/|json|xml$|javascript|yaml|toml|csv|octet-stream|^$")
_OWN_CHARSET = re.compile(rb"""<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_READ_AS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}


class Page(TypedDict):
    url: str
    title: str
    text: str
    links: list[Link]


class Pages:
    def __init__(self, client: Client, policy: Policy) -> None:
        self._client = client
        self._policy = policy

    async def fetch_page(self, url: str, query: dict[str, str | int | float] | None = None) -> Page:
        """Fetch a web page as text, with its links. Put values in query, which encodes them, and not in the url."""
        place = _with_query(web_url(url), query)
        async with self._client.in_time(place):
            for _ in range(_MOST_REDIRECTS + 1):
                reply = await self._client.send(place, await self._policy.addresses(place), _ACCEPT)
                if not reply.response.has_redirect_location:
                    reply.require_success(clipped(str(place), 200))
                    return await asyncio.to_thread(_page, place, reply)
                place = web_url(reply.response.headers["location"], place)
        raise SurefootError(f"{clipped(url, 200)} redirects more than {_MOST_REDIRECTS} times.")


def destination(arguments: dict[str, Any]) -> tuple[str, str] | None:
    """The host and the address that these arguments of `fetch_page` lead to. None if it would refuse them."""
    url, query = arguments["url"], arguments.get("query")
    try:
        place = web_url(url)
    except SurefootError:
        return None
    return place.host.lower().rstrip("."), str(_with_query(place, query)) if query else url


def _with_query(place: URL, query: dict[str, str | int | float] | None) -> URL:
    return place.copy_with(query=b"&".join(filter(None, [place.query, URL(params=query).query]))) if query else place


def _page(url: URL, reply: Reply) -> Page:
    kind = reply.response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not _TEXTUAL.search(kind):
        raise SurefootError(f"{clipped(str(url), 200)} is {clipped(kind, 80)}, not text. Look for a page in HTML.")
    try:
        text = _text(reply)
    except SurefootError:
        raise SurefootError(f"{clipped(str(url), 200)} is not text, or does not name its encoding.") from None
    if "html" not in kind and (kind or not re.match(r"\s*<(!doctype )?html", text, re.IGNORECASE)):
        return Page(url=str(url), title="", text=text, links=[])
    title, text, links = read_html(text, str(url))
    return Page(url=str(url), title=title, text=text, links=links)


def _text(reply: Reply) -> str:
    """As browsers do it: by a byte-order mark, else the header, else what the page says of itself."""
    body = reply.body
    own = _OWN_CHARSET.search(body[:2048])
    named = reply.response.charset_encoding or (own and own[1].decode().lower().replace("utf-16", "utf-8"))
    if named and not body.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(named).name
            if not re.search("punycode|idna|escape|utf-7", name):  # Python's own, which no page is in.
                return body.decode(_READ_AS.get(name, name), "replace")
    return decode(body)
