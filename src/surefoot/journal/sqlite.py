"""Journals in one SQLite file, which many processes can share."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakMethod, WeakSet

from surefoot.errors import StoreError
from surefoot.events import Event, Status
from surefoot.journal import format
from surefoot.journal.committer import Committer
from surefoot.journal.leases import Lease
from surefoot.journal.listing import any_case, cases_of, like
from surefoot.journal.rows import to_rows
from surefoot.journal.table_notes import SqliteNotes
from surefoot.journal.tables import Database, TableStore, taken_over

_LARGEST_IDLE_LOG = 2_000_000  # SQLite keeps its log at its largest size until it is told otherwise.


class SqliteStore(TableStore):
    """The file is made when the first run is. See `Store` for what each method promises."""

    lease_seconds = 30.0

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._connection: sqlite3.Connection | None = None
        self._flushes: bool | None = None  # Whether the connection is set to flush each commit.
        self._path = None if location == ":memory:" else Path(location).expanduser().absolute()
        self.name = str(self._path or "this store")
        self._lock = threading.RLock()
        self._is_batching = False
        if self._path:
            batch = WeakMethod(self._batch)  # An idle thread must not keep the file open.
            self._committer = Committer(threads=1, batch=lambda sync: (batch() or nullcontext)(sync))
        with _registry:
            _stores.add(self)

    @property
    def notes(self) -> SqliteNotes:
        return SqliteNotes(self)

    def append(
        self,
        run_id: str,
        lease: Lease,
        events: Sequence[Event],
        status: Status,
        *,
        sync: bool,
        asking: bool = False,
        collected: int = 0,
    ) -> None:
        rows, blobs = to_rows(events)
        with self._writing(sync=sync) as database:
            number, seq, *before = self._owned(database, run_id, lease)
            if rows and rows[0].seq != seq + 1:
                raise taken_over(run_id)
            self._insert(database, number, rows, time.time() + self.lease_seconds)
            if before != [status, asking]:  # Setting them writes their indexes, even with no change.
                database.execute("UPDATE runs SET status = ?, asking = ? WHERE number = ?", (status, asking, number))
            if collected:
                oldest = "SELECT rowid FROM inbox WHERE run = ? ORDER BY rowid LIMIT ?"
                database.execute(f"DELETE FROM inbox WHERE rowid IN ({oldest})", (number, collected))
            self._keep(database, number, blobs)

    def changes(self, run_id: str) -> int:
        return time.monotonic_ns()  # Nothing tells of another process's commit, and asking is cheap.

    def prune(self, before: datetime) -> list[str]:
        return [] if self._is_missing else super().prune(before)

    def close(self) -> None:
        with self._lock:
            if self._connection and self._path:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()

    def _released(self) -> None:
        with suppress(OSError):
            if self._path and not self._is_batching and os.path.getsize(f"{self._path}-wal") > _LARGEST_IDLE_LOG:
                self._shrink_log()

    def _after_deleting(self) -> None:
        with self._using() as database:
            database.executescript("PRAGMA incremental_vacuum")
        self._shrink_log()

    def _now(self, database: Database) -> float:
        return time.time()

    def _containing(self, word: str) -> tuple[str, list[str]]:
        if word.isascii():  # LIKE is the quicker, but knows the cases of ASCII only.
            return "LIKE ? ESCAPE '\\'", [f"%{like(word)}%"]
        # GLOB is five times as quick if a plain letter follows its first star.
        return "GLOB ?", [f"*{_globbed(first)}{any_case(word[1:], _globbed)}*" for first in cases_of(word[0])]

    # Connections and transactions

    @property
    def _is_missing(self) -> bool:
        return self._path is not None and not os.path.lexists(self._path)

    @contextmanager
    def _using(self, run_id: str | None = None) -> Iterator[sqlite3.Connection]:
        """With `run_id`, a store that is not there yet is not made only to say that it lacks the run."""
        if run_id is not None and self._is_missing:
            raise self._no_run(run_id)
        with self._lock:
            try:
                if self._connection is None:
                    self._connection, self._flushes = format.connect(self._path), None
                yield self._connection
            except (sqlite3.Error, OSError, ValueError, TypeError) as error:
                raise self._failure(error) from error

    @contextmanager
    def _reading(self, run_id: str) -> Iterator[sqlite3.Connection]:
        with self._using(run_id) as database, _transaction(database, "BEGIN"):
            yield database

    @contextmanager
    def _writing(self, run_id: str | None = None, sync: bool = False) -> Iterator[sqlite3.Connection]:
        with self._using(run_id) as database:
            self._require_batch(database)
            if sync is not self._flushes and not database.in_transaction:
                database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._flushes = sync
            with _transaction(database, "BEGIN IMMEDIATE"):
                yield database

    @contextmanager
    def _batch(self, sync: bool) -> Iterator[None]:
        with self._writing(sync=sync) as database:
            self._is_batching = True
            try:
                yield
                self._require_batch(database)
            finally:
                self._is_batching = False

    def _require_batch(self, database: sqlite3.Connection) -> None:
        if self._is_batching and not database.in_transaction:  # A full disk ends the whole transaction.
            raise StoreError(f"The store {self.name} cannot be written. If the disk is full, make room, then resume.")

    def _shrink_log(self) -> None:
        with self._using() as database:
            format.empty_log(database)

    def _failure(self, error: Exception) -> StoreError:
        store, code = f"The store {self._path or ':memory:'}", getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return StoreError(f"{store} cannot be written ({error}). If the disk is full, make room, then resume.")
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreError(
                f"{store} stayed locked for {format.BUSY_SECONDS:.0f} s. Close what holds it, then resume."
            )
        if isinstance(error, OSError) or code in (
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_PERM,
        ):
            cause = getattr(error, "strerror", None) or error
            return StoreError(f"{store} cannot be opened for writing ({cause}). Check its path and permissions.")
        return StoreError(f"{store} is damaged ({error!s:.200}). Restore it from a backup, or use another store.")


@contextmanager
def _transaction(database: sqlite3.Connection, begin: str) -> Iterator[None]:
    """Within a batch it is a savepoint, so that one run's failure leaves the others' work alone."""
    if not database.in_transaction:
        with database:
            database.execute(begin)
            yield
        return
    database.execute("SAVEPOINT part")
    try:
        yield
    except BaseException:
        if database.in_transaction:
            database.execute("ROLLBACK TO part")
        raise
    finally:
        if database.in_transaction:
            database.execute("RELEASE part")


def _globbed(letter: str) -> str:
    return f"[{letter}]" if letter in "*?[" else letter


_stores: WeakSet[SqliteStore] = WeakSet()
_registry = threading.RLock()
_forking = ExitStack()


def _close_for_fork() -> None:
    """A child that inherited a connection would believe that it held the file's locks, and could lose what it wrote."""
    _registry.acquire()
    for store in list(_stores):
        _forking.enter_context(store._lock)
        store.close()


def _after_fork() -> None:
    _forking.close()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_for_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
