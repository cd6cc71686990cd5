"""The store on PostgreSQL. Every commit is flushed, and leases go by the server's clock."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from surefoot.events import Event, Status
from surefoot.journal.committer import Committer
from surefoot.journal.leases import Lease
from surefoot.journal.postgres.schema import SCHEMA
from surefoot.journal.postgres.server import Connection, Listener, Server, qualified
from surefoot.journal.rows import to_rows
from surefoot.journal.search import pattern_for
from surefoot.journal.table_notes import PostgresNotes
from surefoot.journal.tables import Database, TableStore, not_wiped, patient, taken_over
from surefoot.values.codec import decode, encode

T = TypeVar("T")
_NOW = "extract(epoch FROM clock_timestamp())::float8"
_WIPE_SECONDS = 30.0  # To wait for the transactions that can still see what was deleted.
_OLDER_TRANSACTION = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL "
    "AND age(backend_xmin) >= age(?::xid)"
)
# One statement, so one round trip, and a process that is paused holds no lock.
_APPEND = qualified(f"""
WITH run AS (
    UPDATE runs SET seq = seq + %(count)s, status = %(status)s, asking = %(asking)s, wakes = %(wakes)s,
        updated = {_NOW}, expires = {_NOW} + %(lease)s
    WHERE id = %(id)s AND token = %(token)s AND seq = coalesce(%(after)s::bigint, seq) RETURNING number
), events AS (
    INSERT INTO events SELECT number, added.* FROM run, unnest(
        %(seq)b::bigint[], %(time)b::float8[], %(kind)b::text[], %(data)b::text[], %(checksum)b::bigint[]) AS added
), blobs AS (
    INSERT INTO blobs SELECT number, added.* FROM run, unnest(%(hashes)b::text[], %(blobs)b::text[]) AS added
    ON CONFLICT DO NOTHING
), collected AS (
    DELETE FROM inbox WHERE run = (SELECT number FROM run) AND rowid IN (
        SELECT rowid FROM inbox WHERE run = (SELECT number FROM run) ORDER BY rowid LIMIT %(collected)s)
)
SELECT 1 FROM run""")


class PostgresStore(TableStore):
    """See `Store` for what each method promises."""

    lease_seconds = 7.5  # Nothing else tells that a process on another machine has died.
    _LOCKING = " FOR UPDATE"

    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self._listener = Listener(self._server)
        self._committer = Committer(threads=4)  # The server lets their commits share flushes.
        self.name = self._server.name

    @property
    def notes(self) -> PostgresNotes:
        return PostgresNotes(self)

    def append(
        self,
        run_id: str,
        lease: Lease,
        events: Sequence[Event],
        status: Status,
        *,
        sync: bool,
        asking: bool = False,
        wakes_at: datetime | None = None,
        collected: int = 0,
    ) -> None:
        rows, blobs = to_rows(events)
        values = {
            **{
                column: [getattr(row, column) for row in rows] for column in ("seq", "time", "kind", "data", "checksum")
            },
            "hashes": list(blobs),
            "blobs": list(blobs.values()),
            "id": run_id,
            "token": lease.token,
            "count": len(rows),
            "after": rows[0].seq - 1 if rows else None,
            "lease": self.lease_seconds,
            "status": status,
            "asking": int(asking),
            "wakes": wakes_at and wakes_at.timestamp(),
            "collected": collected,
        }
        attempts = 0

        def attempt() -> None:
            nonlocal attempts
            attempts += 1
            with self._server.connection() as database:
                if not database.raw.execute(_APPEND, values).fetchone():
                    # An earlier attempt may have been committed just as its connection was lost.
                    _, seq, *_ = self._owned(database, run_id, lease)
                    if attempts == 1 or not rows or seq != rows[-1].seq:
                        raise taken_over(run_id)

        self._patiently(attempt)
        if rows:
            self._listener.ring(run_id)

    def prune(self, before: datetime) -> list[str]:
        pruned = super().prune(before)
        Calls(self).prune()
        return pruned

    def changes(self, run_id: str) -> int:
        return self._listener.count(run_id)

    def close(self) -> None:
        self._listener.close()
        self._server.close()

    def _patiently(self, work: Callable[[], T]) -> T:
        return self._server.patiently(work)

    @patient
    def _wipe(self) -> None:
        """A plain VACUUM leaves the bytes where they are. A full one copies the rows that anyone can still see."""
        Calls(self).prune()
        with self._using() as database:
            [deleted] = database.execute("SELECT (txid_current() & 4294967295)::text").fetchone()
            deadline = time.monotonic() + _WIPE_SECONDS
            while database.execute(_OLDER_TRANSACTION, (deleted,)).fetchone():
                if time.monotonic() > deadline:
                    raise not_wiped(self.name, "an older transaction is still open on the server")
                time.sleep(0.05)
            for table in (f"{SCHEMA}.{name}" for name in ("runs", "events", "blobs", "inbox", "notes")):
                database.execute(f"VACUUM FULL {table}")
                # It only warns one who is not the owner, and says nothing of the rows that it kept.
                is_rewritten = "SELECT 1 FROM pg_class WHERE oid = ?::regclass AND age(relfrozenxid) < age(?::xid)"
                if not database.execute(is_rewritten, (table, deleted)).fetchone():
                    raise not_wiped(self.name, f"this role does not own {table}, or a replica holds on to its old rows")

    def _now(self, database: Database) -> float:
        return float(database.execute(f"SELECT {_NOW}").fetchone()[0])

    def _containing(self, text: str, word: str) -> tuple[str, list[str]]:
        # ILIKE knows the cases of other letters only in some locales, and `unaccent` is an extension.
        return f"{text} ~ ?", [pattern_for(word)]

    @contextmanager
    def _using(self, run_id: str | None = None) -> Iterator[Connection]:
        with self._server.connection() as database:
            yield database

    @contextmanager
    def _reading(self, run_id: str) -> Iterator[Connection]:
        with self._using() as database, database.raw.transaction():
            # Decoding a long journal takes a while, and a reader holds no lock that anyone waits for.
            database.execute(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; "
                "SET LOCAL idle_in_transaction_session_timeout = '10min'"
            )
            yield database

    @contextmanager
    def _writing(self, run_id: str | None = None, sync: bool = False) -> Iterator[Connection]:
        with self._using() as database, database.raw.transaction():
            # A process that is paused here must not keep a run's row from its next owner.
            database.execute("SET LOCAL idle_in_transaction_session_timeout = '5s'")
            yield database
        if run_id:
            self._listener.ring(run_id)


# Calls that a run's owner leaves for a worker on another machine. Temporal may deliver a call's name any number of
# times. Only the one worker that takes it here makes the call.

OFFERED, TAKEN, ENDED = 1, 2, 3  # A call is a note, and these are its versions.
_CALL = "kind = 'call' AND name = ?"
_OWNED = "EXISTS (SELECT FROM runs WHERE id = ? AND token = ? FOR SHARE)"


@dataclass(frozen=True)
class CallState:
    """Where a call stands. One that has no holder and no outcome is on offer."""

    silence: float  # Seconds since it last changed.
    holder: str | None = None  # The lease of the worker that is making it.
    progress: list[Any] | None = None
    outcome: dict[str, Any] | None = None


class Calls:
    """A name is its run's id, a slash, and more. Each method is one statement, so a paused process holds no lock."""

    def __init__(self, store: PostgresStore) -> None:
        self._store = store

    # For the run's owner

    @patient
    def offer(self, name: str, lease: Lease, request: dict[str, Any]) -> None:
        """It can be taken only for as long as `lease` owns the run."""
        run_id, data = _run_of(name), encode({**request, "token": lease.token})
        row = f"SELECT 'call', ?, {OFFERED}, {_NOW}, ? WHERE {_OWNED}"
        query = f"INSERT INTO notes (kind, name, version, updated, data) {row} ON CONFLICT DO NOTHING"
        if not self._execute(query, name.encode(), data, run_id, lease.token) and not self.look(name):
            raise taken_over(run_id)

    @patient
    def look(self, name: str) -> CallState | None:
        data = f"CASE version WHEN {OFFERED} THEN '{{}}' ELSE data END"
        row = self._row(f"SELECT {_NOW} - updated, {data} FROM notes WHERE {_CALL}", name)
        return CallState(row[0], **decode(row[1])) if row else None

    @patient
    def withdraw(self, name: str) -> bool:
        """True only if nobody has taken it, and now nobody can."""
        return self._execute(f"DELETE FROM notes WHERE {_CALL} AND version = {OFFERED}", name.encode())

    @patient
    def forget(self, name: str) -> None:
        self._execute(f"DELETE FROM notes WHERE {_CALL}", name.encode())

    # For the worker

    @patient
    def request(self, name: str) -> dict[str, Any] | None:
        row = self._row(f"SELECT data FROM notes WHERE {_CALL} AND version = {OFFERED}", name)
        return decode(row[0]) if row else None

    @patient
    def take(self, name: str, token: str, lease: Lease) -> bool:
        data = encode({"holder": str(lease)})
        free = f"(version = {OFFERED} AND {_OWNED} OR data = ?)"  # An earlier try may have been committed.
        return self._set(name, TAKEN, data, free, _run_of(name), token, data)

    @patient
    def renew(self, name: str, lease: Lease, progress: Any) -> bool:
        """Whether the call is still wanted."""
        wanted = f"version = {TAKEN} AND EXISTS (SELECT FROM runs WHERE id = ? AND status != 'cancelled')"
        return self._set(name, TAKEN, encode({"holder": str(lease), "progress": progress}), wanted, _run_of(name))

    @patient
    def end(self, name: str, outcome: dict[str, Any]) -> None:
        self._set(name, ENDED, encode({"outcome": outcome}), f"version = {TAKEN}")
        self._store._listener.ring(name)

    @patient
    def prune(self) -> None:
        """Those of runs that are gone."""
        run = "SELECT FROM runs WHERE id = split_part(encode(notes.name, 'escape'), '/', 1)"
        self._execute(f"DELETE FROM notes WHERE kind = 'call' AND NOT EXISTS ({run})")

    def _set(self, name: str, stage: int, data: str, condition: str, *values: Any) -> bool:
        query = f"UPDATE notes SET version = {stage}, updated = {_NOW}, data = ? WHERE {_CALL} AND {condition}"
        return self._execute(query, data, name.encode(), *values)

    def _execute(self, query: str, *values: Any) -> bool:
        with self._store._using() as database:
            return bool(database.execute(query, values).rowcount)

    def _row(self, query: str, name: str) -> Any:
        with self._store._using() as database:
            return database.execute(query, (name.encode(),)).fetchone()

    def _patiently(self, work: Callable[[], T]) -> T:
        return self._store._patiently(work)


def _run_of(name: str) -> str:
    return name.partition("/")[0]
