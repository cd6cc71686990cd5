"""A connection to an MCP server for each scope, so that no session, cookie or process serves two."""

import threading
import time
from collections.abc import Collection
from dataclasses import replace

from surefoot.tools.context import ToolContext
from surefoot.toolsets.headers import headers_for, secrets_in
from surefoot.toolsets.mcp.connection import Server
from surefoot.toolsets.mcp.settings import Entry

# Past so many of one server, those that have been idle the longest are closed.
_MOST_PROCESSES, _MOST_CONNECTIONS = 16, 256


class ScopedServers:
    """One server's connections. `first` has only listed the tools, so the first scope to call may have it."""

    def __init__(self, entry: Entry, first: Server) -> None:
        self.launch = first.launch
        self._entry = entry
        self._unused: Server | None = first
        self._servers: dict[tuple[str | None, frozenset[tuple[str, str]]], Server] = {}
        self._lock = threading.Lock()

    async def of(self, context: ToolContext) -> Server:
        headers = await headers_for(self._entry.header_function, context)
        key = None if self._entry.values.get("shared") else context._run.scope, frozenset(headers.items())
        with self._lock:
            server = self._servers[key] = self._servers.get(key) or self._new(context._run.scope, headers)
            server.used_at = time.monotonic()
            if (excess := len(self._servers) - (_MOST_CONNECTIONS if self.launch.url else _MOST_PROCESSES)) > 0:
                idle = (key for key, each in self._servers.items() if each.is_idle)
                for old in sorted(idle, key=lambda key: self._servers[key].used_at)[:excess]:
                    self._servers.pop(old).close()
        return server

    def _new(self, scope: str | None, headers: dict[str, str]) -> Server:
        launch = self.launch
        if self._entry.header_function is None:
            unused, self._unused = self._unused, None
            return unused or Server(launch)
        sent = {name.lower(): value for name, value in launch.headers.items()} | headers
        secrets = secrets_in(headers, scope, launch.secrets.values)
        # With OAuth, a customer whose token is refused would go on as whoever has signed in on this machine.
        return Server(replace(launch, headers=sent, secrets=secrets, oauth=None))

    def erase(self, scope: str, _: Collection[str]) -> None:
        with self._lock:
            for key in [key for key in self._servers if key[0] == scope]:
                self._servers.pop(key).close()
