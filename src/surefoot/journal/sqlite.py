"""Journals in one SQLite file, which many processes can share."""

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.events import Event, Status
from surefoot.journal import format
from surefoot.journal.leases import LEASE_SECONDS, Lease, living
from surefoot.journal.rows import Reader, Row, title_of, to_row
from surefoot.journal.sqlite_listing import SUMMARY, conditions, summary_of
from surefoot.journal.sqlite_notes import SqliteNotes
from surefoot.journal.store import KeyTaken, NoSuchRun, Summary

_LARGEST_IDLE_LOG = 2_000_000  # SQLite keeps its log at its largest size until it is told otherwise.


class _Run(NamedTuple):
    number: int
    seq: int  # Of its last event.
    owner: Lease | None  # Unless it is known to be gone.
    expires: float

    @property
    def is_busy(self) -> bool:
        return self.owner is not None and self.expires > time.time()


class SqliteStore:
    """The file is made when the first run is. See `Store` for what each method promises."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._connection: sqlite3.Connection | None = None
        self._path = None if location == ":memory:" else Path(location).expanduser().absolute()
        self._lock = threading.RLock()
        with _registry:
            _stores.add(self)

    @property
    def notes(self) -> SqliteNotes:
        return SqliteNotes(self)

    def create(self, run_id: str, goal: str, lease: Lease, events: Sequence[Event], key: str | None = None) -> None:
        now, (rows, blobs) = time.time(), _rows(events)
        title = None if goal.strip() else _storable(title_of(getattr(events[0], "plan", None) or ""))
        with self._writing(sync=key is not None) as database:
            if key is not None and (other := self.keyed(key)):
                raise KeyTaken(f"Run {other} was started with the same key.")
            database.execute(
                "INSERT INTO runs (id, goal, title, key, status, started, updated, seq, token, owner, expires) "
                "VALUES (?, ?, ?, ?, 'running', ?, ?, 0, ?, ?, ?)",
                (run_id, _storable(goal), title, key, now, now, lease.token, str(lease), now + LEASE_SECONDS),
            )
            number = self._run(database, run_id).number
            self._insert(database, number, rows)
            self._keep(database, number, blobs)

    def keyed(self, key: str) -> str | None:
        return next((each.id for each in self._summaries("WHERE key = ?", key)), None)

    def acquire(self, run_id: str, lease: Lease) -> Lease | None:
        with self._writing(run_id) as database:
            run = self._run(database, run_id)
            if run.owner and run.is_busy:
                raise RunBusy(f"Run {run_id} is being run by process {run.owner.pid}. Wait for it, or cancel it.")
            database.execute(
                "UPDATE runs SET token = ?, owner = ?, expires = ? WHERE number = ?",
                (lease.token, str(lease), time.time() + LEASE_SECONDS, run.number),
            )
            self._collect(database, run_id)
            return run.owner

    def append(
        self, run_id: str, lease: Lease, events: Sequence[Event], status: Status, *, sync: bool, asking: bool = False
    ) -> None:
        rows, blobs = _rows(events)
        with self._writing(sync=sync) as database:
            number, seq, *before = self._owned(database, run_id, lease)
            if rows and rows[0].seq != seq + 1:
                raise _taken_over(run_id)
            self._insert(database, number, rows, time.time() + LEASE_SECONDS)
            if before != [status, asking]:  # Setting them writes their indexes, even with no change.
                database.execute("UPDATE runs SET status = ?, asking = ? WHERE number = ?", (status, asking, number))
            self._keep(database, number, blobs)

    def post(self, run_id: str, key: str, event: Event, status: Status) -> bool:
        [row], blobs = _rows([event])
        with self._writing(run_id, sync=True) as database:
            number, seq, owner, _ = self._run(database, run_id)
            if owner is None:
                if event.seq != seq + 1 or self._collect(database, run_id):
                    return False
                self._insert(database, number, [row])
                database.execute("UPDATE runs SET status = ? WHERE number = ?", (status, number))
            elif any(self._settles(each, event) for each in self._load(database, run_id, event.seq - 1)):
                return False
            else:
                insert = "INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?, ?, ?)"
                if not database.execute(insert, (number, key, *row[1:])).rowcount:
                    return False
            self._keep(database, number, blobs)
            return True

    @staticmethod
    def _settles(recorded: Event, posted: Event) -> bool:
        """Whether something that the poster had not seen has closed the same request."""
        request = getattr(posted, "request", None)
        return recorded.kind == "run_finished" or (request is not None and getattr(recorded, "request", "") == request)

    def collect(self, run_id: str, lease: Lease) -> list[Event]:
        with self._using() as database:
            waiting = "SELECT 1 FROM inbox JOIN runs ON run = number WHERE id = ? LIMIT 1"
            if not database.execute(waiting, (run_id,)).fetchone():
                return []
        with self._writing() as database:
            self._owned(database, run_id, lease)
            return self._collect(database, run_id)

    def release(self, run_id: str, lease: Lease) -> list[Event]:
        with self._writing() as database:
            number, *_ = self._owned(database, run_id, lease)
            if events := self._collect(database, run_id):
                return events
            database.execute("UPDATE runs SET token = NULL, owner = NULL WHERE number = ?", (number,))
        with suppress(OSError):
            if self._path and os.path.getsize(f"{self._path}-wal") > _LARGEST_IDLE_LOG:
                self._shrink_log()
        return []

    def load(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        with self._reading(run_id) as database:
            return self._load(database, run_id, after, limit)

    def posted(self, run_id: str) -> list[Event]:
        with self._reading(run_id) as database:
            run = self._run(database, run_id)
            return self._events(database, run_id, run.number, self._inbox(database, run))

    def runs(
        self,
        limit: int | None = None,
        *,
        before: int | None = None,
        statuses: Collection[Status] = (),
        words: str = "",
        asking: bool = False,
    ) -> list[Summary]:
        where, values = conditions(before, statuses, _storable(words), asking)
        return self._summaries(f"{where} ORDER BY number DESC LIMIT ?", *values, -1 if limit is None else limit)

    def summary(self, run_id: str) -> Summary:
        if not (found := self._summaries("WHERE id = ?", _storable(run_id))):
            raise self._no_run(run_id)
        return found[0]

    def _summaries(self, rest: str, *values: object) -> list[Summary]:
        if self._is_missing:
            return []
        with self._using() as database:
            return list(map(summary_of, database.execute(f"SELECT {SUMMARY} FROM runs {rest}", values).fetchall()))

    def find(self, start: str) -> str:
        with self._reading(start) as database:
            query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) LIMIT 2"
            found = [row[0] for row in database.execute(query, (_storable(start),))] if start else []
        if len(found) > 1 and start not in found:
            raise SurefootError(f"More than one run starts with {start!r}. Give more of its id.")
        if not found:
            raise self._no_run(start)
        return str(found[0])

    def prune(self, before: datetime) -> list[str]:
        if self._is_missing:
            return []
        with self._using() as database:
            database.execute("PRAGMA secure_delete = ON")
        with self._writing() as database:
            query = "SELECT number, id FROM runs WHERE updated < ? AND status IN ('done', 'failed', 'cancelled')"
            old = database.execute(query, (before.timestamp(),)).fetchall()
            old = [(number, run_id) for number, run_id in old if not self._run(database, run_id).is_busy]
            numbers = [(number,) for number, _ in old]
            for table, column in (("events", "run"), ("blobs", "run"), ("inbox", "run"), ("runs", "number")):
                database.executemany(f"DELETE FROM {table} WHERE {column} = ?", numbers)
        with self._using() as database:
            database.executescript("PRAGMA incremental_vacuum")
        self._shrink_log()
        return [run_id for _, run_id in old]

    def close(self) -> None:
        with self._lock:
            if self._connection and self._path:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()

    # Within a transaction

    def _run(self, database: sqlite3.Connection, run_id: str) -> _Run:
        query = "SELECT number, seq, owner, expires FROM runs WHERE id = ?"
        if (row := database.execute(query, (_storable(run_id),)).fetchone()) is None:
            raise self._no_run(run_id)
        number, seq, owner, expires = row
        return _Run(number, seq, living(owner), expires)

    def _owned(self, database: sqlite3.Connection, run_id: str, lease: Lease) -> tuple[int, int, str, int]:
        query = "SELECT number, seq, status, asking FROM runs WHERE id = ? AND token = ?"
        if (row := database.execute(query, (run_id, lease.token)).fetchone()) is None:
            raise _taken_over(run_id)
        return row[0], row[1], row[2], row[3]

    def _insert(
        self, database: sqlite3.Connection, number: int, rows: Sequence[Row], expires: float | None = None
    ) -> None:
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", [(number, *row) for row in rows])
        database.execute(
            "UPDATE runs SET seq = seq + ?, updated = ?, expires = coalesce(?, expires) WHERE number = ?",
            (len(rows), time.time(), expires, number),
        )

    def _keep(self, database: sqlite3.Connection, number: int, blobs: dict[str, str]) -> None:
        if blobs:
            rows = [(number, digest, text) for digest, text in blobs.items()]
            database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", rows)

    def _inbox(self, database: sqlite3.Connection, run: _Run) -> list[Row]:
        query = "SELECT time, kind, data, checksum FROM inbox WHERE run = ? ORDER BY rowid"
        return [Row(seq, *row) for seq, row in enumerate(database.execute(query, (run.number,)), run.seq + 1)]

    def _collect(self, database: sqlite3.Connection, run_id: str) -> list[Event]:
        run = self._run(database, run_id)
        if rows := self._inbox(database, run):
            self._insert(database, run.number, rows)
            database.execute("DELETE FROM inbox WHERE run = ?", (run.number,))
        return self._events(database, run_id, run.number, rows)

    def _load(self, database: sqlite3.Connection, run_id: str, after: int, limit: int | None = None) -> list[Event]:
        number, seq, *_ = self._run(database, run_id)
        query = "SELECT seq, time, kind, data, checksum FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?"
        rows = database.execute(query, (number, after, -1 if limit is None else limit)).fetchall()
        if [row[0] for row in rows] != list(range(after + 1, seq + 1)[:limit]):
            raise ValueError(f"run {run_id} has lost some of its events")
        return self._events(database, run_id, number, rows)

    def _events(self, database: sqlite3.Connection, run_id: str, number: int, rows: Sequence[Row]) -> list[Event]:
        def blob(digest: str) -> Any:
            query = "SELECT data FROM blobs WHERE run = ? AND hash = ?"
            return (database.execute(query, (number, digest)).fetchone() or [None])[0]

        return list(map(Reader(run_id, blob).event, rows))

    # Connections and transactions

    @property
    def _is_missing(self) -> bool:
        return self._path is not None and not os.path.lexists(self._path)

    def _no_run(self, run_id: str) -> NoSuchRun:
        return NoSuchRun(f"There is no run {run_id!r:.80} in {self._path or 'this store'}. Check the id and the store.")

    @contextmanager
    def _using(self, run_id: str | None = None) -> Iterator[sqlite3.Connection]:
        """With `run_id`, a store that is not there yet is not made only to say that it lacks the run."""
        if run_id is not None and self._is_missing:
            raise self._no_run(run_id)
        with self._lock:
            try:
                self._connection = self._connection or format.connect(self._path)
                yield self._connection
            except (sqlite3.Error, OSError, ValueError, TypeError) as error:
                raise self._failure(error) from error

    @contextmanager
    def _reading(self, run_id: str) -> Iterator[sqlite3.Connection]:
        with self._using(run_id) as database, database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def _writing(self, run_id: str | None = None, sync: bool = False) -> Iterator[sqlite3.Connection]:
        with self._using(run_id) as database:
            if sync:
                database.execute("PRAGMA synchronous = FULL")
            try:
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    yield database
            finally:
                if sync:
                    database.execute("PRAGMA synchronous = NORMAL")

    def _shrink_log(self) -> None:
        with self._using() as database:
            database.execute("PRAGMA busy_timeout = 0")  # If others are at work, one of them will do it.
            try:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.OperationalError:
                pass  # With no room to move the log's pages, they are safe where they are.
            finally:
                database.execute(f"PRAGMA busy_timeout = {int(format.BUSY_SECONDS * 1000)}")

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


def _rows(events: Sequence[Event]) -> tuple[list[Row], dict[str, str]]:
    blobs: dict[str, str] = {}
    return [to_row(event, blobs) for event in events], blobs


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _taken_over(run_id: str) -> RunBusy:
    return RunBusy(f"Another process has taken over run {run_id}, so this one has stopped.")
