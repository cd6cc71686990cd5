"""Journals in the tables of a SQL database. Each kind of database adds its connections, transactions and errors."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import wraps
from itertools import dropwhile
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.events import Event, RunStarted, Status
from surefoot.journal.committer import Committer, at_once
from surefoot.journal.leases import Lease, living
from surefoot.journal.notes import memory_prefix, skill_kinds
from surefoot.journal.rows import QUEUED, SUMMARY, Reader, Row, conditions, summary_of, title_of, to_rows
from surefoot.journal.scopes import escaped, key_of, unescaped
from surefoot.journal.store import ConversationSummary, Filter, KeyTaken, NoSuchRun, Summary, TurnTaken
from surefoot.text import encodable
from surefoot.util.blocking import in_thread

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Patient")
NO_LIMIT = 2**62
_TURNS = "FROM runs AS turns WHERE turns.conversation_key = runs.conversation_key AND turns.scope_key = runs.scope_key"
_CONVERSATIONS = f"""
SELECT conversation, (SELECT count(*) {_TURNS}), (SELECT goal {_TURNS} ORDER BY turn LIMIT 1), status, updated, number
FROM runs WHERE scope_key = ? AND conversation_key != '' AND number < ? AND turn = (SELECT max(turn) {_TURNS})
ORDER BY number DESC LIMIT ?"""


class Database(Protocol):
    """A connection that takes `?` for values."""

    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Patient(Protocol):
    def _patiently(self, work: Callable[[], T]) -> T: ...


def patient(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """A server's connection may be lost at any moment, so a method with this mark must be safe to call again."""

    @wraps(method)
    def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._patiently(lambda: method(self, *args, **kwargs))

    return call


class RunRow(NamedTuple):
    number: int
    seq: int  # Of its last event.
    owner: Lease | None  # Unless it is known to be gone.
    expires: float


class TableStore(ABC):
    """See `Store` for what each method promises."""

    lease_seconds: float
    name: str
    _committer: Committer | None = None  # None for a store in memory.
    _LOCKING = ""  # What a SELECT ends with, for its rows to stay as they are until the transaction ends.

    @patient
    def create(self, run_id: str, goal: str, lease: Lease, events: Sequence[Event], key: str | None = None) -> None:
        rows, blobs = to_rows(events)
        start = events[0] if isinstance(events[0], RunStarted) else RunStarted()
        title = None if goal.strip() else encodable(title_of(start.plan or ""))
        scope, conversation = start.memory if start.scope is None else start.scope, start.conversation
        turn = None if conversation is None else start.turn  # NULLs never clash in the unique index.
        place = escaped(scope), key_of(scope), escaped(conversation), key_of(conversation), turn
        with self._writing(sync=key is not None) as database:
            now = self._now(database)
            owner = lease.token, str(lease), now + self.lease_seconds
            made = database.execute(
                "INSERT INTO runs (id, goal, title, key, status, started, updated, seq, token, owner, expires, "
                "scope, scope_key, conversation, conversation_key, turn) "
                "VALUES (?, ?, ?, ?, 'running', ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (run_id, encodable(goal), title, key, now, now, *owner, *place),
            )
            if made.rowcount:
                number = self._run(database, run_id).number
                self._insert(database, number, rows)
                self._keep(database, number, blobs)
                return
            query = "SELECT id, token FROM runs WHERE id = ? OR key = ?"
            other, token = database.execute(query, (run_id, key)).fetchone() or (None, None)
        if other is None:
            raise TurnTaken(f"Conversation {conversation!r:.80} already has a turn {turn}.")
        if other != run_id:
            raise KeyTaken(f"Run {other} was started with the same key.")
        if token != lease.token:
            raise StoreError(f"There is already a run {run_id} in {self.name}.")

    def soon(
        self, work: Callable[[], T], *, sync: bool = False, writes: bool = False, is_long: bool = False
    ) -> asyncio.Future[T]:
        if is_long and not self._committer:
            return asyncio.ensure_future(in_thread(work))
        return self._committer.submit(work, sync, writes) if self._committer else at_once(work)

    def keyed(self, key: str) -> str | None:
        return next((each.id for each in self._summaries("WHERE key = ?", key)), None)

    @patient
    def acquire(self, run_id: str, lease: Lease) -> Lease | None:
        with self._writing(run_id) as database:
            run, now = self._run(database, run_id, lock=True), self._now(database)
            other = None if run.owner == lease else run.owner
            if other and run.expires > now:
                raise RunBusy(f"Run {run_id} is being run by {other.holder}. Wait for it, or cancel it.")
            database.execute(
                "UPDATE runs SET token = ?, owner = ?, expires = ? WHERE number = ?",
                (lease.token, str(lease), now + self.lease_seconds, run.number),
            )
            self._collect(database, run_id)
            return other

    @patient
    def post(self, run_id: str, key: str, event: Event, status: Status) -> bool:
        [row], blobs = to_rows([event])
        with self._writing(run_id, sync=True) as database:
            number, seq, owner, _ = self._run(database, run_id, lock=True)
            if owner is None:
                if event.seq != seq + 1 or self._collect(database, run_id):
                    return False
                self._insert(database, number, [row])
                database.execute("UPDATE runs SET status = ? WHERE number = ?", (status, number))
            elif any(_settles(each, event) for each in self._load(database, run_id, event.seq - 1)):
                return False
            else:
                insert = "INSERT INTO inbox VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
                if not database.execute(insert, (number, key, *row[1:])).rowcount:
                    return False
            self._keep(database, number, blobs)
            return True

    @patient
    def has_posted(self, run_id: str) -> bool:
        with self._using() as database:
            waiting = "SELECT 1 FROM inbox JOIN runs ON run = number WHERE id = ? LIMIT 1"
            return bool(database.execute(waiting, (run_id,)).fetchone())

    @patient
    def release(self, run_id: str, lease: Lease, queued: bool = False, force: bool = False) -> list[Event]:
        with self._writing(run_id) as database:
            number, seq, *_ = self._owned(database, run_id, lease)
            if not force and (rows := self._inbox(database, RunRow(number, seq, lease, 0))):
                return self._events(database, run_id, number, rows)
            query = "UPDATE runs SET token = NULL, owner = NULL, expires = coalesce(?, expires) WHERE number = ?"
            database.execute(query, (QUEUED if queued else None, number))
        self._released()
        return []

    @patient
    def load(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        with self._reading(run_id) as database:
            return self._load(database, run_id, after, limit)

    @patient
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
        scope: Filter = ...,
        conversation: Filter = ...,
        updated_after: datetime | None = None,
    ) -> list[Summary]:
        where, values = conditions(before, statuses, encodable(words), asking, scope, conversation, self._containing)
        if updated_after:
            where, values = f"{where} AND updated > ?", [*values, updated_after.timestamp()]
        # With "+ 0" it cannot choose to walk back through all of a scope's runs in search of one conversation's.
        order = "number + 0" if isinstance(conversation, str) else "number"
        return self._summaries(f"{where} ORDER BY {order} DESC LIMIT ?", *values, NO_LIMIT if limit is None else limit)

    @patient
    def conversations(
        self, scope: str | None, limit: int | None = None, before: int | None = None
    ) -> list[ConversationSummary]:
        if self._is_missing:
            return []
        bounds = (NO_LIMIT if each is None else each for each in (before, limit))
        with self._using() as database:
            rows = database.execute(_CONVERSATIONS, (key_of(scope), *bounds)).fetchall()
        return [
            ConversationSummary(
                unescaped(name) or "", turns, goal, status, datetime.fromtimestamp(updated, UTC), number
            )
            for name, turns, goal, status, updated, number in rows
        ]

    def due(self, now: datetime) -> list[Summary]:
        return self._summaries("WHERE wakes <= ? AND coalesce(expires, 0) != ? ORDER BY wakes", now.timestamp(), QUEUED)

    def summary(self, run_id: str) -> Summary:
        if not (found := self._summaries("WHERE id = ?", encodable(run_id))):
            raise self._no_run(run_id)
        return found[0]

    @patient
    def _summaries(self, rest: str, *values: object) -> list[Summary]:
        if self._is_missing:
            return []
        with self._using() as database:
            rows = database.execute(f"SELECT {SUMMARY} FROM runs {rest}", values).fetchall()
            now = self._now(database) if any(row[-2] for row in rows) else 0.0
            return [summary_of(row, now) for row in rows]

    @patient
    def find(self, start: str) -> str:
        with self._using(start) as database:
            query, first = "SELECT id FROM runs WHERE id >= ? AND id < ? ORDER BY id LIMIT 2", encodable(start)
            found = [row[0] for row in database.execute(query, (first, f"{first}\U0010ffff"))] if start else []
        if len(found) > 1 and start not in found:
            raise SurefootError(f"More than one run starts with {start!r}. Give more of its id.")
        if not found:
            raise self._no_run(start)
        return str(found[0])

    @patient
    def prune(self, before: datetime) -> list[str]:
        with self._writing() as database:
            now = self._now(database)
            ended = database.execute(
                "SELECT number, id, owner, expires, conversation_key, scope_key FROM runs "
                f"WHERE updated < ? AND status IN ('done', 'failed', 'cancelled') ORDER BY number{self._LOCKING}",
                (before.timestamp(),),
            ).fetchall()
            old = {number: run_id for number, run_id, owner, until, *_ in ended if not (living(owner) and until > now)}
            turns = "SELECT number FROM runs WHERE conversation_key = ? AND scope_key = ? ORDER BY turn DESC"
            for keys in {row[-2:] for row in ended if row[-2]}:
                latest_first = [row[0] for row in database.execute(turns, keys)]
                for number in list(dropwhile(old.__contains__, latest_first)):
                    old.pop(number, None)
            self._delete(database, old)
        self._after_deleting()
        return list(old.values())

    def erase(self, scope: str) -> list[str]:
        if not isinstance(scope, str):
            raise SurefootError(f"A scope is text, not {scope!r:.80}.")
        if self._is_missing:
            return []
        erased = self._delete_scope(scope)
        self._wipe()  # Even with none, as an earlier prune or erase may have left traces.
        return erased

    @patient
    def _delete_scope(self, scope: str) -> list[str]:
        with self._writing(sync=True) as database:
            query = f"SELECT number, id, owner, expires FROM runs WHERE scope_key = ? ORDER BY number{self._LOCKING}"
            runs, now = database.execute(query, (key_of(scope),)).fetchall(), self._now(database)
            for _, run_id, owner, until in runs:
                if (lease := living(owner)) and until > now:
                    raise RunBusy(
                        f"Nothing was erased, as run {run_id} is being run by {lease.holder}. Cancel it first."
                    )
            self._delete(database, {number: run_id for number, run_id, *_ in runs})
            kinds = skill_kinds(scope)[0], memory_prefix(scope), f"{memory_prefix(scope)}\x7f"
            database.execute("DELETE FROM notes WHERE kind = ? OR kind >= ? AND kind < ?", kinds)
        return [run_id for _, run_id, *_ in runs]

    # Within a transaction

    def _delete(self, database: Database, ids: dict[int, str]) -> None:
        """The runs with these numbers, and their notes."""
        for table, column in (("events", "run"), ("blobs", "run"), ("inbox", "run"), ("runs", "number")):
            database.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(number,) for number in ids])
        database.executemany("DELETE FROM notes WHERE run = ?", [(run_id,) for run_id in ids.values()])

    def _run(self, database: Database, run_id: str, lock: bool = False) -> RunRow:
        query = f"SELECT number, seq, owner, expires FROM runs WHERE id = ?{self._LOCKING if lock else ''}"
        if (row := database.execute(query, (encodable(run_id),)).fetchone()) is None:
            raise self._no_run(run_id)
        number, seq, owner, expires = row
        return RunRow(number, seq, living(owner), expires)

    def _owned(self, database: Database, run_id: str, lease: Lease) -> tuple[int, int, str, int, float | None]:
        query = f"SELECT number, seq, status, asking, wakes FROM runs WHERE id = ? AND token = ?{self._LOCKING}"
        if (row := database.execute(query, (run_id, lease.token)).fetchone()) is None:
            raise taken_over(run_id)
        return row[0], row[1], row[2], row[3], row[4]

    def _insert(self, database: Database, number: int, rows: Sequence[Row], expires: float | None = None) -> None:
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", [(number, *row) for row in rows])
        database.execute(
            "UPDATE runs SET seq = seq + ?, updated = ?, expires = coalesce(?, expires) WHERE number = ?",
            (len(rows), self._now(database), expires, number),
        )

    def _keep(self, database: Database, number: int, blobs: dict[str, str]) -> None:
        if blobs:
            rows = [(number, digest, text) for digest, text in blobs.items()]
            database.executemany("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def _inbox(self, database: Database, run: RunRow) -> list[Row]:
        query = "SELECT time, kind, data, checksum FROM inbox WHERE run = ? ORDER BY rowid"
        return [Row(seq, *row) for seq, row in enumerate(database.execute(query, (run.number,)), run.seq + 1)]

    def _collect(self, database: Database, run_id: str) -> list[Event]:
        run = self._run(database, run_id)
        if rows := self._inbox(database, run):
            self._insert(database, run.number, rows)
            database.execute("DELETE FROM inbox WHERE run = ?", (run.number,))
        return self._events(database, run_id, run.number, rows)

    def _load(self, database: Database, run_id: str, after: int, limit: int | None = None) -> list[Event]:
        number, seq, *_ = self._run(database, run_id)
        query = "SELECT seq, time, kind, data, checksum FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?"
        rows = database.execute(query, (number, after, NO_LIMIT if limit is None else limit)).fetchall()
        if [row[0] for row in rows] != list(range(after + 1, seq + 1)[:limit]):
            raise ValueError(f"run {run_id} has lost some of its events")
        return self._events(database, run_id, number, rows)

    def _events(self, database: Database, run_id: str, number: int, rows: Sequence[Row]) -> list[Event]:
        def blob(digest: str) -> Any:
            query = "SELECT data FROM blobs WHERE run = ? AND hash = ?"
            return (database.execute(query, (number, digest)).fetchone() or [None])[0]

        return list(map(Reader(run_id, blob).event, rows))

    def _no_run(self, run_id: str) -> NoSuchRun:
        return NoSuchRun(f"There is no run {run_id!r:.80} in {self.name}. Check the id and the store.")

    # What each kind of database does in its own way

    @property
    def _is_missing(self) -> bool:
        return False

    def _patiently(self, work: Callable[[], T]) -> T:
        return work()

    def _released(self) -> None:  # noqa: B027
        """A moment for housekeeping."""

    def _after_deleting(self) -> None:  # noqa: B027
        """A moment to wipe the copies of what was deleted."""

    @abstractmethod
    def _wipe(self) -> None:
        """Leave no copy of anything that has been deleted, however long that takes, or raise `not_wiped`."""

    @abstractmethod
    def _now(self, database: Database) -> float:
        """By the clock that all who share the store agree on."""

    @abstractmethod
    def _containing(self, text: str, word: str) -> tuple[str, list[str]]:
        """The condition that the SQL expression `text` has this word once it is folded, and the condition's values."""

    @abstractmethod
    def _using(self, run_id: str | None = None) -> AbstractContextManager[Database]:
        """A connection, outside any transaction. Errors leave it as StoreError."""

    @abstractmethod
    def _reading(self, run_id: str) -> AbstractContextManager[Database]:
        """A transaction that sees the store as it was at one moment."""

    @abstractmethod
    def _writing(self, run_id: str | None = None, sync: bool = False) -> AbstractContextManager[Database]: ...


def _settles(recorded: Event, posted: Event) -> bool:
    """Whether something that the poster had not seen has closed the same request."""
    request = getattr(posted, "request", None)
    return recorded.kind == "run_finished" or (request is not None and getattr(recorded, "request", "") == request)


def not_wiped(store: str, cause: str) -> StoreError:
    return StoreError(f"The scope is deleted, but the files of {store} may still hold it, as {cause}. Erase it again.")


def taken_over(run_id: str) -> RunBusy:
    return RunBusy(f"Another process has taken over run {run_id}, so this one has stopped.")
