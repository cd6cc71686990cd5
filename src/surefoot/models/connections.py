"""A model's HTTP connections: a pool for each event loop, since a connection fails on any loop but its own."""

import asyncio
import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast
from urllib.request import getproxies

import aiohttp
import httpx2
from pydantic_ai import models
from yarl import URL

_MOST_CONNECTIONS = 1000  # As in the providers' SDKs.
_IDLE_SECONDS = 5
_LONGEST_HEADER = 100_000
_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {  # The first that fits says whether a call is billed.
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    TimeoutError: httpx2.ReadTimeout,
    Exception: httpx2.ReadError,
}


def pool_for(model: models.Model, *, quick: bool) -> httpx2.AsyncClient | None:
    """A new HTTP client that can stand in for the model's, or None if the model or its client is customised.

    A `quick` one is on aiohttp, unless the environment names a proxy: httpx knows more kinds of those.
    """
    provider: Any = model.provider
    is_stock = all(type(each).__module__.startswith(("pydantic_ai.", "surefoot.")) for each in (model, provider))
    has_stock_client = getattr(provider, "_http_client_factory", None) is models.create_async_httpx2_client
    has_own_provider = vars(model).get("_provider") is provider  # A wrapper only passes on another's.
    if not (is_stock and has_stock_client and has_own_provider and hasattr(provider.client, "with_options")):
        return None
    is_direct = getproxies().keys().isdisjoint({"http", "https", "all"})
    return models.create_async_httpx2_client(transport=AiohttpTransport() if quick and is_direct else None)


def on_pool(model: models.Model, pool: httpx2.AsyncClient) -> models.Model:
    """A copy of the model that sends through `pool`, and leaves retries to its caller."""
    twin: Any = copy.copy(model)
    twin._provider = provider = copy.copy(twin.provider)
    provider._client = provider.client.with_options(http_client=pool, max_retries=0)
    return cast(models.Model, twin)


class AiohttpTransport(httpx2.AsyncBaseTransport):
    """An httpx transport on aiohttp, which reads a streamed reply in a fraction of the processor time.

    The SDKs ship one too, but it reports a connection that was lost after the request was sent as one never made.
    """

    def __init__(self) -> None:
        self._ssl = httpx2.create_ssl_context()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, as it needs the event loop. Cookies, redirects and decoding are left to httpx."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=self._ssl, limit=_MOST_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS, use_dns_cache=False
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = request.extensions["timeout"]
        for _ in range(2):  # Until the loop has polled its sockets, it may not know that the server has closed one.
            await asyncio.sleep(0)
        with _as_httpx_errors():
            async with asyncio.timeout(seconds["read"]):  # aiohttp does not time the sending.
                response = await self._session.request(
                    request.method,
                    URL(str(request.url), encoded=True).with_user(None),  # httpx has put a password in the headers.
                    headers=request.headers.multi_items(),
                    data=await request.aread(),
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=seconds["connect"], sock_read=seconds["read"]),
                )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while data := await self._response.content.readany():
                yield data

    async def aclose(self) -> None:
        self._response.release()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise next(theirs for ours, theirs in _ERRORS.items() if isinstance(error, ours))(str(error)) from error
