"""Calls that a run's owner leaves for a worker on another machine, and what came of them.

Temporal may deliver a call's name any number of times. Only the one worker that takes it here makes the call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot.journal.leases import Lease
from surefoot.journal.tables import patient, taken_over
from surefoot.values.codec import decode, encode

if TYPE_CHECKING:
    from surefoot.journal.postgres.store import PostgresStore

T = TypeVar("T")
OFFERED, TAKEN, ENDED = 1, 2, 3  # A call is a note, and these are its versions.
_NOW = "extract(epoch FROM clock_timestamp())::float8"
_CALL = "kind = 'call' AND name = ?"
_OWNED = "EXISTS (SELECT FROM runs WHERE id = ? AND token = ? FOR SHARE)"


@dataclass(frozen=True)
class Slip:
    """Where a call stands. One that has no holder and no outcome is on offer."""

    silence: float  # Seconds since it last changed.
    holder: str | None = None  # The lease of the worker that is making it.
    progress: list[Any] | None = None
    outcome: dict[str, Any] | None = None


class Calls:
    """A name is its run's id, a slash, and more. Each method is one statement, so a paused process holds no lock."""

    def __init__(self, store: "PostgresStore") -> None:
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
    def look(self, name: str) -> Slip | None:
        data = f"CASE version WHEN {OFFERED} THEN '{{}}' ELSE data END"
        row = self._row(f"SELECT {_NOW} - updated, {data} FROM notes WHERE {_CALL}", name)
        return Slip(row[0], **decode(row[1])) if row else None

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
        self._store._bell.ring(name)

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
