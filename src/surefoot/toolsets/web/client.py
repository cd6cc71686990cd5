"""The web tools' HTTP client: it connects only to allowed addresses, in bounded time and size."""

import asyncio
import re
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

import httpx2
from httpx2 import URL, InvalidURL

from surefoot.errors import Retry, SurefootError
from surefoot.tools.faults import preview
from surefoot.tools.services import asked_wait, is_rate_limit

Address = IPv4Address | IPv6Address

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(rb"(?:[\w-]{1,63}(?:\.|$))+|[\w.]*:[\w.:]+")
_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_PROTOCOL_USE = IPv4Network("192.0.0.0/24")  # Older versions of Python count most of it as global.


def web_url(text: str, base: URL | None = None) -> URL:
    try:
        url = base.join(text.strip()) if base else URL(text.strip())
        is_sound = url.scheme in _PORTS and url.host and _HOST.fullmatch(url.raw_host) and 0 < port_of(url) < 65_536
    except (InvalidURL, ValueError):
        is_sound = False
    if not is_sound:
        raise SurefootError(f"{preview(text)} is not a web address. Give one that starts with https:// or http://.")
    if url.userinfo:
        raise SurefootError(f"The address at {url.host} holds a user name or password. Leave that out.")
    return url


def port_of(url: URL) -> int:
    return _PORTS[url.scheme] if url.port is None else url.port


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_USE
    if carried := IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.sixtofour:
        return is_public(carried)
    return address in _UNICAST and address.is_global


async def look_up(url: URL) -> list[Address]:
    try:
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(url.raw_host.decode(), port_of(url), type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        kind = ConnectionError if error.errno == socket.EAI_AGAIN else SurefootError
        raise kind(f"Cannot find the host {url.host}: {error.strerror}. Check the address.") from None
    return list(dict.fromkeys(ip_address(place[0]) for *_, place in found))


class Policy:
    """Decides which addresses a plan may fetch from."""

    def __init__(self, private: bool | list[str], hosts: list[str] | None) -> None:
        self._any_private = private is True
        self._networks: list[IPv4Network | IPv6Network] = []
        self._private_hosts: set[tuple[str, int | None]] = set()
        for entry in [] if isinstance(private, bool) else private:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._private_hosts.add(_host_and_port("allow_private", entry))
        self._sites = None if hosts is None else [_host_and_port("hosts", entry) for entry in hosts]

    async def addresses(self, url: URL) -> list[Address]:
        """The addresses to connect to. The name must not be looked up again, as the next answer may differ."""
        host, port = _host(url), port_of(url)
        listed = (f".{host}".endswith(f".{site}") and at in (None, port) for site, at in self._sites or ())
        if self._sites is not None and not any(listed):
            raise SurefootError(f"{url.host} is not among the sites that may be fetched (the setting `hosts`).")
        found = await look_up(url)
        if self._any_private or self._private_hosts & {(host, None), (host, port)}:
            return found
        allowed = [each for each in found if is_public(each) or any(each in network for network in self._networks)]
        if not allowed:
            raise SurefootError(
                f"{url.host} is a private address. Only the user can allow it, with the setting `allow_private`."
            )
        return allowed


def _host(url: URL) -> str:
    return url.raw_host.decode().lower().rstrip(".")


def _host_and_port(setting: str, entry: str) -> tuple[str, int | None]:
    with suppress(InvalidURL, ValueError):
        url = URL(f"any://{entry}")  # Under "http", port 80 would be dropped.
        if url.host and not set(entry) & set("/@?#* "):
            return _host(url), url.port
    raise SurefootError(f'{setting} takes hosts such as "wiki.example.org" or "localhost:8000", not {preview(entry)}.')


# One exchange, with an address that was chosen beforehand

_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Surefoot)", "Accept-Encoding": "gzip"}
_PASSING = (408, 500, 502, 503, 504)
_LONGEST_WAIT = 60


@dataclass(frozen=True)
class Reply:
    """A response and its body."""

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
    """Sends requests, each to addresses that were chosen beforehand."""

    def __init__(self, timeout: float, page_bytes: int) -> None:
        self._timeout = timeout
        self._page_bytes = page_bytes

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    @asynccontextmanager
    async def in_time(self, url: httpx2.URL) -> AsyncIterator[None]:
        """A time limit for a whole call, so that neither redirects nor a trickle of bytes can draw it out."""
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
