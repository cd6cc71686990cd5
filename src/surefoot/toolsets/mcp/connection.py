"""Connects to an MCP server, and connects again when it is lost.

All connections live on one event loop of their own, so they outlast any caller's.
"""

import asyncio
import atexit
import concurrent.futures
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError

from surefoot.tools.faults import clipped
from surefoot.toolsets.mcp.questions import Call, Switchboard
from surefoot.toolsets.mcp.results import repair
from surefoot.toolsets.mcp.settings import Launch, log
from surefoot.toolsets.mcp.transports import HttpError, SignIn, Stderr, to_address, to_program
from surefoot.util.blocking import _start_loop

_MOST_PAGES = 1000
_LAST_WORDS_SECONDS = 2.0

for _name in ("mcp", "client"):  # Else the SDK prints a traceback for each line that a server wrongly puts on stdout.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """One connection to a server, until it is lost or stopped.

    The SDK's client must be entered and left in one task, which this owns.
    """

    def __init__(self, launch: Launch) -> None:
        self.client: Client
        self.tools: list[types.Tool] = []
        self.has_resources = False
        self.failure = ""  # Why it did not start.
        self.usable = True  # Whether a new call may go this way.
        self.started = asyncio.Event()  # Or failed to.
        self.switchboard = Switchboard(self._close_if_spent)
        self._launch = launch
        self._stderr = Stderr()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + launch.start_timeout)
        self.task = asyncio.create_task(self._live())

    def close(self) -> None:
        self.usable = False
        self._scope.cancel()

    def retire(self) -> None:
        """Take no new calls. Those under way may yet end well."""
        self.usable = False
        self._close_if_spent()

    def _close_if_spent(self) -> None:
        if not self.usable and self.started.is_set() and not self.switchboard.calls:
            self.close()

    async def last_words(self) -> str:
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            while self._stderr.is_open:
                await anyio.sleep(0.01)
        return self._stderr.ending(self._launch)

    async def _live(self) -> None:
        cause = f"it gave no answer in {self._launch.start_timeout:g} s (start_timeout)."
        try:
            with self._scope:
                try:
                    await self._serve(self._launch.protocol)
                except* ConnectionClosedError:
                    # Some older servers exit when the first request is not the handshake.
                    if self.started.is_set() or self._launch.url or self._launch.protocol == "legacy":
                        raise
                    await self._serve("legacy")
        except Exception as error:
            cause = explain(error, self._launch)
        finally:
            if not self.started.is_set():
                self.failure = f"The MCP server {self._launch.name!r} did not start: {cause}{await self.last_words()}"
            self.usable = False
            self.started.set()

    async def _serve(self, protocol: str) -> None:
        async with Client(
            self._streams(),
            mode=protocol,
            client_info=types.Implementation(name="surefoot", version=version("surefoot")),
            elicitation_callback=self.switchboard.elicit,
            validate_tool_results=False,  # It would call a change that was made a failure.
            cache=None,
            middleware=[self._repaired],
        ) as self.client:
            await self._take_stock()
            self._scope.deadline = math.inf
            self._launch.protocol = protocol
            self.started.set()
            await anyio.sleep_forever()

    async def _repaired(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        result = await send(message)
        if message.method.startswith(("tools/", "resources/")):
            repair(result, message.method, self.client.protocol_version, self._launch.name)
        return result

    async def _take_stock(self) -> None:
        offers = self.client.server_capabilities
        try:  # Asked in any case, as some servers have tools and do not declare them.
            async for listed in every(self.client.list_tools, "tools", "name"):
                self.tools.append(listed)
        except (MCPError, ValueError) as error:
            is_closed = isinstance(error, ConnectionClosedError)
            if (is_closed and error.__cause__ is None) or (not self.tools and (offers.tools or is_closed)):
                raise
            if self.tools:
                cause = explain(error, self._launch)
                log.warning("The MCP server %r listed only some of its tools: %s", self._launch.name, cause)
        if offers.resources:
            self.has_resources = bool(offers.resources.list_changed) or await self._lists_resources()

    async def _lists_resources(self) -> bool:
        """Whether the server lists any resource.

        The Python SDK's servers declare resources whether or not they have any.
        """
        with suppress(MCPError, ValueError):
            return bool(
                (await self.client.list_resources()).resources
                or (await self.client.list_resource_templates()).resource_templates
            )
        return False

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        """The transport's streams, watched: a server that died between calls must not put the next one in doubt."""
        launch = self._launch
        auth = None if launch.oauth is None else SignIn(launch, self._off_the_clock)
        transport = to_address(launch, auth) if launch.url else to_program(launch, self._stderr)
        async with transport as (incoming, outgoing):
            yield _Incoming(incoming, self._lost), outgoing

    def _lost(self) -> None:
        if self.started.is_set():
            self.retire()

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        self._scope.deadline = math.inf
        try:
            yield
        finally:
            if not self.started.is_set():
                self._scope.deadline = anyio.current_time() + self._launch.start_timeout


class _Incoming(ObjectReceiveStream[Any]):
    """A stream of a server's messages that reports its own end."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def receive(self) -> Any:
        try:
            return await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._on_end()
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()


async def every(list_page: Callable[..., Awaitable[Any]], field: str, identity: str) -> AsyncIterator[Any]:
    """All the items of a list that comes in pages, once each, even if the pages go round in a circle."""
    found: set[str] = set()
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:
        if len(seen) == _MOST_PAGES:
            raise ValueError(f"its list of {field} has more than {_MOST_PAGES:,} pages")
        seen.add(cursor)
        try:
            page = await list_page(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:  # It meant that there are no more.
                return
            raise
        for item in getattr(page, field):
            if (key := getattr(item, identity)) not in found:
                found.add(key)
                yield item
        cursor = page.next_cursor


def explain(error: BaseException, launch: Launch) -> str:
    """The cause as a sentence, with no secret in it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        if error.__cause__ is None:
            return "it closed the connection."
        error = error.__cause__
    text = launch.secrets.describe(error)
    if len(path := urlsplit(launch.url).path.strip("/")) > 16:  # Some services put the key there.
        text = text.replace(path, "...")
    if isinstance(error, OAuthError):
        text = f"it wants a key in its headers, or a sign-in, which failed: {text}"
    elif isinstance(error, HttpError) and error.status in (401, 403):
        text = f"it refused the key in its headers, with {text}"
    elif isinstance(error, httpx2.HTTPStatusError):  # Its text has the whole address, which may hold a key.
        text = f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    elif isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        text = f"{httpx2.URL(launch.url).netloc.decode()} cannot be reached: {text}"
    return f"{clipped(' '.join(text.split()), 600).rstrip('.')}."


# Reconnecting, and the connections' event loop

T = TypeVar("T")
_STOP_SECONDS = 8
_IDLE_SECONDS = 60
_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process id, as a fork does not bring the thread along.
_living: set[Connection] = set()


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    with _lock:
        if (pid := os.getpid()) not in _loops:
            _loops[pid] = _start_loop()
    return asyncio.run_coroutine_threadsafe(work, _loops[pid])


class Server:
    """An MCP server, and its present connection."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.held: dict[str, tuple[Connection, Call, list[Any]]] = {}  # By the key of a step that waits for a reply.
        self.used_at = -math.inf
        self._connection: Connection | None = None

    @property
    def is_idle(self) -> bool:
        connection = self._connection
        is_busy = connection is not None and (connection.switchboard.calls or not connection.started.is_set())
        return not (is_busy or self.held) and time.monotonic() - self.used_at > _IDLE_SECONDS

    def close(self) -> None:
        if connection := self._connection:
            connection.task.get_loop().call_soon_threadsafe(connection.retire)

    async def connect(self) -> Connection:
        """The connection, after starting the server if it is not running. See the connection's `failure`."""
        loop, connection = asyncio.get_running_loop(), self._connection
        if connection is None or not connection.usable or connection.task.get_loop() is not loop:
            self._connection = connection = Connection(self.launch)
            _watch(connection, weakref.finalize(self, loop.call_soon_threadsafe, connection.close))
        if not connection.started.is_set():
            await connection.started.wait()
        self.used_at = time.monotonic()
        return connection


def _watch(connection: Connection, when_dropped: "weakref.finalize[Any, Server]") -> None:
    def forget(_: object) -> None:
        _living.discard(connection)
        when_dropped.detach()

    _living.add(connection)
    connection.task.add_done_callback(forget)


@atexit.register
def stop_all() -> None:
    """Stop every server. Each is given the chance to end well. If this never runs, its supervisor ends it."""
    if _living and os.getpid() in _loops:
        with suppress(TimeoutError, KeyboardInterrupt):
            submit(_stop_all()).result(_STOP_SECONDS)


async def _stop_all() -> None:
    ours = [each for each in _living if each.task.get_loop() is asyncio.get_running_loop()]
    for connection in ours:
        connection.close()
    await asyncio.gather(*(connection.task for connection in ours), return_exceptions=True)
