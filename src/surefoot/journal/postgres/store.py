"""The store on PostgreSQL. Every commit is flushed, and leases go by the server's clock."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from surefoot.events import Event, Status
from surefoot.journal.committer import Committer
from surefoot.journal.leases import Lease
from surefoot.journal.listing import any_case, like
from surefoot.journal.postgres.calls import Calls
from surefoot.journal.postgres.notify import Bell
from surefoot.journal.postgres.server import Connection, Server, qualified
from surefoot.journal.rows import to_rows
from surefoot.journal.table_notes import PostgresNotes
from surefoot.journal.tables import Database, TableStore, taken_over

T = TypeVar("T")
_NOW = "extract(epoch FROM clock_timestamp())::float8"
# One statement, so one round trip, and a process that is paused holds no lock.
_APPEND = qualified(f"""
WITH run AS (
    UPDATE runs SET seq = seq + %(count)s, status = %(status)s, asking = %(asking)s,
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
        self._bell = Bell(self._server)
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
            self._bell.ring(run_id)

    def prune(self, before: datetime) -> list[str]:
        pruned = super().prune(before)
        Calls(self).prune()
        return pruned

    def changes(self, run_id: str) -> int:
        return self._bell.count(run_id)

    def close(self) -> None:
        self._bell.close()
        self._server.close()

    def _patiently(self, work: Callable[[], T]) -> T:
        return self._server.patiently(work)

    def _now(self, database: Database) -> float:
        return float(database.execute(f"SELECT {_NOW}").fetchone()[0])

    def _containing(self, word: str) -> tuple[str, list[str]]:
        # ILIKE knows the cases of other letters only in some locales.
        return ("ILIKE ?", [f"%{like(word)}%"]) if word.isascii() else ("~ ?", [any_case(word, re.escape)])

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
            self._bell.ring(run_id)
