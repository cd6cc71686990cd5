"""The tool that searches, and each provider's wire format."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from html import unescape
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.toolsets.options import require_variable_names
from surefoot.toolsets.web.client import Client, look_up, web_url
from surefoot.util.english import suggest
from surefoot.values.preview import clip


class Hit(TypedDict):
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class _Provider:
    """A search provider's address and wire format."""

    name: str
    path: str
    question: Callable[[str, int], dict[str, Any]]
    results: Callable[[Any], Any] = lambda reply: reply["results"]
    faults: Callable[[Any], list[str]] = lambda reply: [str(reply["error"])] if reply.get("error") else []
    snippet: str = "content"
    url: str | None = None
    key: str | None = None
    key_header: tuple[str, str] = ("Authorization", "Bearer {}")
    posts: bool = False
    has_markup: bool = False
    advice: str = "Check its key, and your plan's limits."


_PROVIDERS = {
    "searxng": _Provider(
        "SearXNG",
        "/search",
        lambda query, count: {"q": query, "format": "json"},
        faults=lambda reply: [": ".join(map(str, each)) for each in reply.get("unresponsive_engines") or ()],
        advice="Check search_url, and that the instance lists json under search.formats in its settings.yml.",
    ),
    "brave": _Provider(
        "Brave Search",
        "/res/v1/web/search",
        lambda query, count: {"q": query, "count": count},
        results=lambda reply: (reply.get("web") or {}).get("results", []),  # With no hits, it leaves "web" out.
        snippet="description",
        url="https://api.search.brave.com",
        key="BRAVE_API_KEY",
        key_header=("X-Subscription-Token", "{}"),
        has_markup=True,
    ),
    "tavily": _Provider(
        "Tavily",
        "/search",
        lambda query, count: {"query": query, "max_results": count},
        url="https://api.tavily.com",
        key="TAVILY_API_KEY",
        posts=True,
    ),
}


class Search:
    """The tool that searches the web."""

    def __init__(self, client: Client, name: str, url: str | None, key: str | None) -> None:
        if not isinstance(name, str) or name not in _PROVIDERS:
            raise SurefootError(f"search is {', '.join(_PROVIDERS)}, not {name!r:.80}.{suggest(name, _PROVIDERS)}")
        self._client = client
        self._provider = provider = _PROVIDERS[name]
        self._key = key or provider.key
        require_variable_names("search_key", [self._key] if self._key else [])
        if not isinstance(url := url or provider.url, str):
            raise SurefootError(f"{provider.name} needs search_url, the address of your instance.")
        base = web_url(url)
        self._url = base.copy_with(path=base.path.rstrip("/").removesuffix(provider.path) + provider.path)

    async def search_web(
        self, query: str, count: Annotated[int, Field(ge=1, le=20)] = 5, *, context: ToolContext
    ) -> list[Hit]:
        """Search the web."""
        if not query.strip():
            raise SurefootError("The query is empty. Give some words to search for.")
        provider, question = self._provider, self._provider.question(query, count)
        url = self._url if provider.posts else self._url.copy_merge_params(question)
        headers = self._headers(context)
        # The user chose this address, so it may be private. No redirect is followed, as it would be given the key.
        async with self._client.in_time(url):
            reply = await self._client.send(url, await look_up(url), headers, question if provider.posts else None)
        reply.require_success(provider.name, provider.advice)
        try:
            answer = json.loads(reply.body)
            faults = clip("; ".join(provider.faults(answer)), 500)
            hits = [self._hit(each) for each in provider.results(answer) if each.get("url")][:count]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise SurefootError(f"{url.host} did not answer as {provider.name} does. Check search_url.") from None
        if faults and not hits:  # That is not the same as there being nothing to find.
            raise SurefootError(f"{provider.name} could not search ({faults}). Try again later, or another provider.")
        if faults:
            context.note(f"Part of a search by {provider.name} failed ({faults}), so it may have missed pages.")
        return hits

    def _headers(self, context: ToolContext) -> dict[str, str]:
        headers = {"Accept": "application/json"}
        if self._key:
            if not re.fullmatch(r"[!-~]+", key := context.secret(self._key).strip()):
                raise SurefootError(f"{self._key} holds a space, a line break or another character that no key has.")
            name, form = self._provider.key_header
            headers[name] = form.format(key)
        return headers

    def _hit(self, result: Any) -> Hit:
        title, snippet = (str(result.get(name) or "") for name in ("title", self._provider.snippet))
        if self._provider.has_markup:
            title, snippet = (unescape(re.sub("</?strong>", "", text)) for text in (title, snippet))
        return Hit(title=title, url=str(result["url"]), snippet=snippet)
