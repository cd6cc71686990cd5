"""Built-in tools that fetch pages and search the web."""

from collections.abc import Iterable
from dataclasses import replace

from surefoot.errors import SurefootError
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.options import require_amounts, texts
from surefoot.toolsets.web.client import Client, Policy
from surefoot.toolsets.web.pages import Pages, destination
from surefoot.toolsets.web.search import Search

__all__ = ["web_tools"]


def web_tools(
    *,
    search: str | None = None,
    search_url: str | None = None,
    search_key: str | None = None,
    allow_private: bool | Iterable[str] = False,
    hosts: Iterable[str] | None = None,
    timeout: float = 30,
    page_bytes: int = 5_000_000,
) -> list[Tool]:
    """A tool that fetches a page as text and, if `search` names a provider, one that searches. Both are untrusted.

    Args:
        search: "brave" (with BRAVE_API_KEY), "tavily" (with TAVILY_API_KEY), or "searxng" with its JSON format on.
        search_url: The provider's address, which may be private. SearXNG needs it.
        search_key: The name of another variable that holds the provider's key.
        allow_private: True, or the private addresses that may be fetched, such as ["localhost:8000", "10.0.0.0/8"].
        hosts: The only sites that may be fetched, each with its subdomains.
        timeout: Seconds for one try, with up to 10 redirects.
        page_bytes: A reply that is larger than this once it is unpacked is refused.
    """
    require_amounts(timeout=timeout, page_bytes=page_bytes)
    private = allow_private if isinstance(allow_private, bool) else texts("allow_private", allow_private)
    client = Client(timeout, int(page_bytes))
    sites = None if hosts is None else texts("hosts", hosts)
    fetch = tool(Pages(client, Policy(private, sites)).fetch_page)
    functions = [replace(fetch, _destination=destination if sites is None else _no_choice)]
    if search is not None:
        functions.append(
            replace(tool(Search(client, search, search_url, search_key).search_web), _destination=_no_choice)
        )
    elif search_url or search_key:
        raise SurefootError('search_url and search_key need a provider. Set search, such as search="searxng".')
    return [tool(function, effect="read", untrusted=True, max_parallel=16) for function in functions]


def _no_choice(arguments: object) -> None:
    """The call goes to a host that the user has named."""
