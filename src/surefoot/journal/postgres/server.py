"""Connections to the server: a pool of them, waiting out a restart, and errors that hide the password.

Behind a pooler such as PgBouncer, the server's sessions are shared with other clients. So nothing is left in a session
until it is known to be the connection's own.
"""

import logging
import os
import re
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from surefoot.errors import StoreError
from surefoot.journal.postgres import schema
from surefoot.journal.store import without_password

T = TypeVar("T")
OUTAGE_SECONDS = 30.0  # For this long, work waits for a server that has gone away.
_MOST_CONNECTIONS = 8
# So that a server which vanishes is noticed. The URL may set others.
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
_FIXED = {"autocommit": True, "client_encoding": "UTF8", "prepare_threshold": None}
_PREPARE_AFTER = 5  # Uses of a statement.
_TABLE = re.compile(r"\b(FROM|INTO|JOIN|UPDATE) (runs|events|blobs|inbox|notes)\b")

logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())  # An outage is told once, by our own error.


class Away(StoreError):
    """The server cannot be reached, which may pass."""


class Connection:
    """Takes queries as SQLite does, and any text: Postgres cannot hold a NUL, so that is escaped."""

    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self.raw = raw

    def execute(self, query: str, values: Sequence[Any] = (), /) -> Any:
        return self.raw.execute(_translated(query), _escaped(values) if values else None)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        with self.raw.cursor() as cursor:
            cursor.executemany(_translated(query), map(_escaped, rows))


def qualified(query: str) -> str:
    """With the schema before each table's name."""
    return _TABLE.sub(rf"\1 {schema.SCHEMA}.\2", query)


def _translated(query: str) -> str:
    return qualified(query).replace("?", "%s")


def _escaped(values: Sequence[Any]) -> list[Any]:
    return [each.replace("\1", "\1a").replace("\0", "\1b") if type(each) is str else each for each in values]


def _unescaped(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(each.replace("\1b", "\0").replace("\1a", "\1") if type(each) is str else each for each in values)


class Server:
    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        self._pool: ConnectionPool[Any] | None = None
        self._pid = 0
        self._lock = threading.Lock()
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None
        if given is None or "\0" in url or _has_stray_password(url, given):
            raise StoreError(
                f"{self.name} is not a Postgres URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with any @, /, ? or % in the password percent-encoded."
            )
        self._options: dict[str, Any] = _DEFAULTS | given | _FIXED

    def connect(self) -> psycopg.Connection[Any]:
        """One of its own, outside the pool."""
        return psycopg.connect(**self._options)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        pool = self._opened()
        try:
            raw = pool.getconn(timeout=1)
            try:
                yield Connection(raw)
            except psycopg.Error as error:
                if raw.broken or raw.closed:
                    raise Away(self._line(error)) from None
                raise
            finally:
                pool.putconn(raw)
        except PoolTimeout:
            raise Away("it gives no connection") from None
        except psycopg.Error as error:
            raise StoreError(f"The store {self.name} failed: {self._line(error)}") from None
        except (ValueError, TypeError) as error:
            raise StoreError(f"The store {self.name} is damaged ({error!s:.200}). Restore it from a backup.") from error

    def patiently(self, work: Callable[[], T]) -> T:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return work()
            except Away as away:
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"The store {self.name} has been away for {OUTAGE_SECONDS:g} s: {away}. Resume once it is back."
                    ) from None
                time.sleep(0.02)

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
            if pool and self._pid == os.getpid():
                pool.close(timeout=0.5)

    def _opened(self) -> ConnectionPool[Any]:
        """A server that cannot be had from the start is the caller's mistake, so that is not waited out."""
        with self._lock:
            if self._pool is None or self._pid != os.getpid():  # A forked child must not use its parent's sockets.
                try:
                    with self.connect() as first:
                        schema.prepare(first, self.name)
                except psycopg.Error as error:
                    raise StoreError(f"The store {self.name} cannot be opened: {self._line(error)}") from None
                self._pid = os.getpid()
                self._pool = ConnectionPool(
                    kwargs=self._options | {"row_factory": lambda _: _unescaped},
                    min_size=1,
                    max_size=_MOST_CONNECTIONS,
                    configure=_configure,
                    reconnect_timeout=0.5,  # Its own back-off would be slow to notice that the server is back.
                    open=True,
                )
                weakref.finalize(self, _close, self._pool, self._pid)
            return self._pool

    def _line(self, error: Exception) -> str:
        text = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
        text = re.sub(r"\s+", " ", text).replace("FATAL: ", "")
        password = str(self._options.get("password") or "")
        return text.replace(password, "***") if len(password) > 3 and password not in self.name else text


def _has_stray_password(url: str, given: dict[str, Any]) -> bool:
    """The driver would read part of it as a host, port or database, and then repeat that in its errors."""
    return "@" in url and any("@" in str(given.get(part, "")) for part in ("host", "port", "dbname"))


def claim_session(connection: psycopg.Connection[Any]) -> bool:
    """Name the session if it is this connection's own, and say whether it is. A pooler gives a made-up process id."""
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        return False
    if not connection.info.parameter_status("application_name"):
        connection.execute("SET application_name = 'surefoot'")
    return True


def _configure(connection: psycopg.Connection[Any]) -> None:
    if claim_session(connection):
        connection.prepare_threshold = _PREPARE_AFTER


def _close(pool: ConnectionPool[Any], pid: int) -> None:
    if pid == os.getpid():
        pool.close(timeout=0.5)


# Word between processes that a run has changed, by LISTEN and NOTIFY, so that nobody has to keep asking

_CHANNEL = "surefoot"
_SLOTS = 1024  # Runs share these, so memory does not grow with their number.
_GATHER_SECONDS = 0.02
_DOUBT_SECONDS = 1.0  # Word can be lost, so this often everything counts as changed.
_POOLED_SECONDS = 0.2  # The same behind a pooler, where LISTEN would leave its word to other clients.


class Listener:
    """It rings apart from the commits, as Postgres lets only one transaction with a NOTIFY commit at a time."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._heard = [0] * _SLOTS
        self._is_pooled = False
        self._unsent: set[int] = set()
        self._threads: dict[int, threading.Event] = {}  # What ends the thread of each process.

    def ring(self, run_id: str) -> None:
        self._start()
        self._unsent.add(_slot(run_id))

    def count(self, run_id: str) -> int:
        self._start()
        period = _POOLED_SECONDS if self._is_pooled else _DOUBT_SECONDS
        return self._heard[_slot(run_id)] + int(time.monotonic() / period)

    def close(self) -> None:
        if closed := self._threads.pop(os.getpid(), None):
            closed.set()

    def _start(self) -> None:
        """It takes no lock, which a forked child could find held for ever."""
        pid = os.getpid()
        if pid not in self._threads and self._threads.setdefault(pid, closed := threading.Event()) is closed:
            threading.Thread(target=_serve, args=(weakref.ref(self), closed), name="surefoot-bell", daemon=True).start()

    def _exchange(self, connection: psycopg.Connection[object]) -> None:
        if slots := [self._unsent.pop() for _ in range(len(self._unsent))]:
            connection.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, " ".join(map(str, slots))))
        for notice in connection.notifies(timeout=_GATHER_SECONDS):
            for slot in filter(str.isdecimal, notice.payload.split()):
                self._heard[int(slot) % _SLOTS] += 1


def _serve(reference: "weakref.ref[Listener]", closed: threading.Event) -> None:
    """It lets go of the bell between rounds, so that a store which nobody uses any more can close."""
    while not closed.is_set():
        with suppress(psycopg.Error):
            if (bell := reference()) is None:
                return
            with bell._server.connect() as connection:
                bell._is_pooled = not claim_session(connection)
                if not bell._is_pooled:
                    connection.execute(f"LISTEN {_CHANNEL}")
                del bell
                while not closed.is_set() and (bell := reference()):
                    bell._exchange(connection)
                    del bell
        bell = None
        closed.wait(_DOUBT_SECONDS)


def _slot(run_id: str) -> int:
    return zlib.crc32(run_id.encode(errors="replace")) % _SLOTS
