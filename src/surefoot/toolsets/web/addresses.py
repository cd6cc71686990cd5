"""Which addresses a plan may fetch from."""

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from httpx2 import URL, InvalidURL

from surefoot.errors import SurefootError
from surefoot.tools.faults import preview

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
        """Those to connect to. The name must not be looked up again, as the next answer may differ."""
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
