"""The tool that fetches a page, and its conversion of HTML to text."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from typing import Any
from urllib.parse import urljoin

from httpx2 import URL
from typing_extensions import TypedDict

from surefoot.errors import SurefootError
from surefoot.text import decode
from surefoot.tools.faults import clipped
from surefoot.toolsets.web.client import Client, Policy, Reply, web_url
from surefoot.util.blocking import in_thread

_ACCEPT = {"Accept": "text/html, application/xhtml+xml, text/*;q=0.9, */*;q=0.5"}
_MOST_REDIRECTS = 10
_TEXTUAL = re.compile(r"text/|json|xml$|javascript|yaml|toml|csv|octet-stream|^$")
_OWN_CHARSET = re.compile(rb"""<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_READ_AS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}


class Link(TypedDict):
    text: str
    url: str


class Page(TypedDict):
    url: str
    title: str
    text: str
    links: list[Link]


class Pages:
    """The tool that fetches a page."""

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
                    return await in_thread(_page, place, reply)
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
    """A page's text, decoded as browsers do it: by a byte-order mark, else the header, else what the page says of
    itself.
    """
    body = reply.body
    own = _OWN_CHARSET.search(body[:2048])
    named = reply.response.charset_encoding or (own and own[1].decode().lower().replace("utf-16", "utf-8"))
    if named and not body.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(named).name
            if not re.search("punycode|idna|escape|utf-7", name):  # Python's own, which no page is in.
                return body.decode(_READ_AS.get(name, name), "replace")
    return decode(body)


# HTML as text: headings, lists and tables marked as in Markdown, and the links apart

_RAW = {"script", "style", "title", "textarea", "iframe", "noembed", "noframes"}  # No tags count within these.
_UNSEEN = {"template", "svg", "select", "datalist"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_PARAGRAPHS = {"p", "pre", "blockquote", "table", "dl", "hr", "figure", "h1", "h2", "h3", "h4", "h5", "h6"}
_LINES = {
    *("div", "br", "li", "tr", "dt", "dd", "ul", "ol", "section", "article", "header", "footer", "nav", "main"),
    *("aside", "form", "fieldset", "address", "details", "summary", "caption", "figcaption"),
}
_ENDED_BY = {  # Elements whose end tag may be left out.
    "p": (_PARAGRAPHS | _LINES | {"td", "th"}) - {"br"},
    "li": {"li"},
    "tr": {"tr"},
    **dict.fromkeys(["td", "th"], frozenset({"td", "th", "tr"})),
}
# Each branch reads on to its end or the text's and never goes back, so any page takes linear time. That is not so with
# html.parser, which a page of unclosed tags can hold for hours.
_TOKEN = re.compile(
    r"""<!--(?:-?>|.*?(?:-->|\Z))
    | <(/?)([a-zA-Z][^\s/>]*+)((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?
    | <[!?/][^>]*+>?""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"&#[0-9]{12,}")
_LONGEST_URL = 2_000
_MOST_LINKS = 5_000


def read_html(html: str, url: str = "") -> tuple[str, str, list[Link]]:
    """A page's title, text and links."""
    page = _Reading(url)
    for kind, content, rest in _tokens(html):
        if kind == "open":
            page.open(content, _attributes(rest), is_empty=content in _VOID or _closes_itself(rest))
        elif kind == "close":
            page.close(content)
        elif kind == "text":
            page.write(_unescaped(content))
        elif content == "title" and not page.title and not page.is_hidden:
            page.title = " ".join(_unescaped(rest).split())
    links = [Link(text=" ".join("".join(words).split()), url=url) for url, words in page.links.items()]
    return page.title, "".join(page.pieces).strip(), links


def _tokens(html: str) -> Iterator[tuple[str, str, str]]:
    at = 0
    while found := _TOKEN.search(html, at):
        yield "text", html[at : found.start()], ""
        at, (slash, name, rest) = found.end(), found.groups("")
        if (name := name.lower()) in _RAW and not slash and not _closes_itself(rest):
            end = re.compile(rf"</{name}[\s/>]|\Z", re.IGNORECASE).search(html, at)
            assert end
            yield "raw", name, html[at : end.start()]
            at = end.start()
        elif name:
            yield "close" if slash else "open", name, rest
    yield "text", html[at:], ""


def _closes_itself(attributes: str) -> bool:
    """Whether a tag ends in its own slash. The slash in `<a href=/docs/>` is part of the address."""
    return attributes.endswith("/") and attributes[-2:-1] in " \t\n\"'"


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): _unescaped("".join(value), True) for name, *value in reversed(_ATTRIBUTE.findall(text))}


def _unescaped(text: str, in_attribute: bool = False) -> str:
    text = _LONG_NUMBER.sub("\ufffd", text)
    # In an address, "&copy=1" is a parameter, not a sign.
    return re.sub(r"&#?\w++;", lambda found: unescape(found[0]), text) if in_attribute else unescape(text)


class _Reading:
    """Gathers a page's text and links, tag by tag."""

    def __init__(self, url: str) -> None:
        self.title = ""
        self.pieces: list[str] = []
        self.links: dict[str, list[str]] = {}
        self._base = url
        self._open: list[str] = []
        self._counts: Counter[str] = Counter()
        self._hidden_from: int | None = None  # The depth of the outermost element that is not shown.
        self._link: list[str] | None = None
        self._breaks, self._gap = 0, ""  # What is owed before the next word.

    @property
    def is_hidden(self) -> bool:
        return self._hidden_from is not None

    def open(self, tag: str, attributes: dict[str, str], is_empty: bool) -> None:
        while self._open and tag in _ENDED_BY.get(self._open[-1], ()):
            self.close(self._open[-1])
        hides = tag in _UNSEEN or "hidden" in attributes or bool(_HIDING.search(attributes.get("style", "")))
        if hides and not is_empty and not self.is_hidden and tag not in ("html", "body"):
            self._hidden_from = len(self._open)
        if not is_empty:
            self._open.append(tag)
            self._counts[tag] += 1
        if hides or self.is_hidden:
            return
        self._part(tag)
        if tag == "base":
            self._base = self._address(attributes) or self._base
        elif tag == "a" and len(self.links) < _MOST_LINKS:
            url = self._address(attributes)
            self._link = None if not url or self.links.get(url) else self.links.setdefault(url, [])
        elif tag == "img":
            self.write(f" {attributes.get('alt', '')} ")
        elif tag == "li":
            self._gap = "  " * min(self._counts["ul"] + self._counts["ol"] - 1, 8) + "- "
        elif tag in ("td", "th") and (self._gap.endswith("| ") or not self._breaks):
            self._gap = self._gap[:300].rstrip() + " | "
        elif tag in ("td", "th"):
            self._gap = "| "
        elif re.fullmatch("h[1-6]", tag):
            self._gap = "#" * int(tag[1]) + " "

    def close(self, tag: str) -> None:
        while self._counts[tag]:
            last = self._open.pop()
            self._counts[last] -= 1
            if not self.is_hidden:
                self._part(last)
                self._gap = "" if last in ("li", "tr") or re.fullmatch("h[1-6]", last) else self._gap
            elif self._hidden_from == len(self._open):
                self._hidden_from = None
            if last == "a":
                self._link = None
            if last == tag:
                return

    def write(self, text: str) -> None:
        if self.is_hidden or not text:
            return
        if self._link is not None and (self._link or text.strip()):
            self._link.append(" " * bool(self._breaks) + text)
        is_verbatim = self._counts["pre"]
        if not is_verbatim and text[0].isspace() and not self._breaks:
            self._gap = self._gap or " "
        if words := text if is_verbatim else " ".join(text.split()):
            self.pieces += ["\n" * self._breaks, "" if self._breaks and self._gap == " " else self._gap, words]
            self._breaks, self._gap = 0, " " if text[-1].isspace() and not is_verbatim else ""

    def _part(self, tag: str) -> None:
        """Note the break that a tag calls for.

        A row of a table stays on one line, and so does a bullet with its text.
        """
        if tag not in _PARAGRAPHS and tag not in _LINES:
            return
        if (self._counts["td"] or self._counts["th"]) and tag in ("p", "div", "br"):
            self._gap = self._gap or " "
        else:
            self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS and not self._counts["li"] else 1)

    def _address(self, attributes: dict[str, str]) -> str | None:
        target = attributes.get("href", "#").strip()
        with suppress(ValueError):
            url = "" if target.startswith("#") else urljoin(self._base, target)
            if url.startswith(("http://", "https://", "mailto:")) and len(url) <= _LONGEST_URL:
                return url
        return None
