"""One HTTP exchange, with an address that was chosen beforehand, in bounded time and size."""

import asyncio
import ssl
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx2

from surefoot.errors import Retry, SurefootError
from surefoot.tools.waiting import asked_wait, is_rate_limit
from surefoot.toolsets.web.addresses import Address

_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Surefoot)", "Accept-Encoding": "gzip"}
_PASSING = (408, 500, 502, 503, 504)
_LONGEST_WAIT = 60


@dataclass(frozen=True)
class Reply:
    response: httpx2.Response
    body: bytes  # Only a success's is read.

    def require_success(self, who: str, advice: str = "") -> None:
        status, seconds = self.response.status_code, asked_wait(self.response)
        if self.response.is_success:
            return
        message = f"{who} answered {status} {httpx2.codes.get_reason_phrase(status)}".strip() + "."
        if status in _PASSING or is_rate_limit(self.response):
            if seconds <= _LONGEST_WAIT:
                raise Retry(message, after=seconds)
            advice = f"It asks for a wait of {seconds:,.0f} s."
        raise SurefootError(f"{message} {advice}".strip())


class Client:
    def __init__(self, timeout: float, page_bytes: int) -> None:
        self._timeout = timeout
        self._page_bytes = page_bytes

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    @asynccontextmanager
    async def in_time(self, url: httpx2.URL) -> AsyncIterator[None]:
        """For a whole call, so that neither redirects nor a trickle of bytes can draw it out."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise TimeoutError(f"{url.host} took longer than the limit timeout={self._timeout:g} s.") from None

    async def send(
        self, url: httpx2.URL, addresses: Sequence[Address], headers: Mapping[str, str], json: Any = None
    ) -> Reply:
        fault = "it has no address"
        # A bare transport: no proxy, which would look the name up again, no cookies and no redirects.
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            for address in addresses:
                request = httpx2.Request(
                    "GET" if json is None else "POST",
                    url.copy_with(host=str(address)),
                    headers={**_HEADERS, **headers, "Host": url.netloc.decode()},
                    json=json,
                    extensions={
                        "sni_hostname": url.raw_host.decode().rstrip("."),  # The certificate is checked against it.
                        "timeout": {"connect": self._timeout / min(len(addresses), 4)},
                    },
                )
                try:
                    response = await transport.handle_async_request(request)
                    return Reply(response, await self._body(url, response) if response.is_success else b"")
                except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                    fault = str(error) or "no answer"
                except (httpx2.TransportError, ssl.SSLError) as error:
                    cause = str(error)[:200] or type(error).__name__
                    raise ConnectionError(f"The exchange with {url.host} broke off: {cause}") from None
        raise ConnectionError(f"Cannot connect to {url.netloc.decode()}: {fault}")

    async def _body(self, url: httpx2.URL, response: httpx2.Response) -> bytes:
        packing = response.headers.get("content-encoding", "").strip().lower()
        if packing in ("br", "zstd", "compress"):
            raise SurefootError(f"{url.host} sent the page packed as {packing}, which was not asked for.")
        # Unpacked here, a little at a time, as a small reply can unpack to any size.
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if packing in ("gzip", "x-gzip", "deflate") else None
        body, received = bytearray(), 0
        try:
            async for chunk in response.aiter_raw():
                received += len(chunk)
                body += unpacker.decompress(chunk, self._page_bytes + 1 - len(body)) if unpacker else chunk
                if max(len(body), received) > self._page_bytes:
                    raise SurefootError(f"The reply from {url.host} is over the limit page_bytes={self._page_bytes:,}.")
        except zlib.error:
            raise SurefootError(f"{url.host} sent a packed page that is damaged.") from None
        if unpacker and received and not unpacker.eof:
            raise ConnectionError(f"The exchange with {url.host} broke off in the middle of the page.")
        return bytes(body)
