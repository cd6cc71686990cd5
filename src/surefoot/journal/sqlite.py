"""The SQLite store: journals in one file, which many processes can share."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakMethod, WeakSet

from surefoot.errors import StoreError
from surefoot.events import Event, Status
from surefoot.journal.committer import Committer
from surefoot.journal.leases import Lease
from surefoot.journal.rows import to_rows
from surefoot.journal.scopes import fill_scopes
from surefoot.journal.search import folded, like
from surefoot.journal.table_notes import SqliteNotes
from surefoot.journal.tables import Database, TableStore, not_wiped, taken_over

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
        wakes_at: datetime | None = None,
        collected: int = 0,
    ) -> None:
        rows, blobs = to_rows(events)
        with self._writing(sync=sync) as database:
            number, seq, *before = self._owned(database, run_id, lease)
            if rows and rows[0].seq != seq + 1:
                raise taken_over(run_id)
            self._insert(database, number, rows, time.time() + self.lease_seconds)
            after = [status, asking, wakes_at and wakes_at.timestamp()]
            if before != after:  # Setting them writes their indexes, even with no change.
                database.execute("UPDATE runs SET status = ?, asking = ?, wakes = ? WHERE number = ?", (*after, number))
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

    def _wipe(self) -> None:
        with self._writing() as database:  # The index of words only marks what is deleted.
            database.execute("INSERT INTO note_words (note_words) VALUES ('delete-all')")
            database.execute(
                "INSERT INTO note_words (rowid, words) SELECT number, words FROM notes WHERE words NOTNULL"
            )
        with self._using() as database:
            database.execute("VACUUM")  # Rows that moved between pages may have left copies in those still in use.
            is_blocked, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise not_wiped(self.name, "another connection is in the middle of reading it")

    def _now(self, database: Database) -> float:
        return time.time()

    def _containing(self, text: str, word: str) -> tuple[str, list[str]]:
        # LIKE knows the cases of ASCII, so only other text has to go through Python.
        is_other = f"length(CAST({text} AS BLOB)) > length({text})"
        return f"{text} LIKE ? ESCAPE '\\' OR {is_other} AND instr(folded({text}), ?)", [f"%{like(word)}%", word]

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
                    self._connection, self._flushes = connect(self._path), None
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
            empty_log(database)

    def _failure(self, error: Exception) -> StoreError:
        store, code = f"The store {self._path or ':memory:'}", getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return StoreError(f"{store} cannot be written ({error}). If the disk is full, make room, then resume.")
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreError(f"{store} stayed locked for {BUSY_SECONDS:.0f} s. Close what holds it, then resume.")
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


# The file: making it, recognising it, and bringing an older one up to date

APPLICATION_ID = 0x53555245  # "SURE"
BUSY_SECONDS = 60.0
_LOG_PAGES = 200  # The log then starts over. Flushing is twice as quick where a file need not grow.
_making = threading.Lock()

# A store's format version is the number of these that it has had. Once released, one is never edited.
MIGRATIONS: Sequence[Sequence[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, goal TEXT NOT NULL, status TEXT NOT NULL,
            started REAL NOT NULL, updated REAL NOT NULL, seq INTEGER NOT NULL,
            token TEXT, owner TEXT, expires REAL, title TEXT, key TEXT, asking INTEGER NOT NULL DEFAULT 0)""",
        """CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, PRIMARY KEY (run, seq)) WITHOUT ROWID""",
        "CREATE TABLE blobs (run INTEGER NOT NULL, hash TEXT NOT NULL, data TEXT NOT NULL, UNIQUE (run, hash))",
        """CREATE TABLE inbox (
            run INTEGER NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, UNIQUE (run, key))""",
        """CREATE TABLE notes (
            number INTEGER PRIMARY KEY, kind TEXT NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL,
            updated REAL NOT NULL, data TEXT NOT NULL, words TEXT, UNIQUE (kind, name))""",
        """CREATE VIRTUAL TABLE note_words USING fts5(
            words, content='', tokenize='ascii', detail='none', columnsize=0)""",
        """CREATE TRIGGER note_added AFTER INSERT ON notes WHEN new.words IS NOT NULL BEGIN
            INSERT INTO note_words (rowid, words) VALUES (new.number, new.words); END""",
        """CREATE TRIGGER note_deleted AFTER DELETE ON notes WHEN old.words IS NOT NULL BEGIN
            INSERT INTO note_words (note_words, rowid, words) VALUES ('delete', old.number, old.words); END""",
        """CREATE TRIGGER note_changed AFTER UPDATE ON notes WHEN old.words IS NOT new.words BEGIN
            INSERT INTO note_words (note_words, rowid, words)
                SELECT 'delete', old.number, old.words WHERE old.words IS NOT NULL;
            INSERT INTO note_words (rowid, words) SELECT new.number, new.words WHERE new.words IS NOT NULL; END""",
        "CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL",
        "CREATE INDEX runs_asking ON runs (number) WHERE asking = 1",
        "CREATE INDEX runs_by_status ON runs (status)",
    ],
    [
        "DELETE FROM notes WHERE kind = 'shape'",  # They were shared by all scopes, and their keys may be data.
        "ALTER TABLE notes ADD COLUMN run TEXT",
        "CREATE INDEX notes_by_run ON notes (run) WHERE run IS NOT NULL",
        "ALTER TABLE runs ADD COLUMN wakes REAL",
        "CREATE INDEX runs_by_wakes ON runs (wakes) WHERE wakes IS NOT NULL",
        "ALTER TABLE runs ADD COLUMN scope TEXT",
        "ALTER TABLE runs ADD COLUMN scope_key TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE runs ADD COLUMN conversation TEXT",
        "ALTER TABLE runs ADD COLUMN conversation_key TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE runs ADD COLUMN turn INTEGER",
        "CREATE INDEX runs_by_scope ON runs (scope_key, number)",
        "CREATE UNIQUE INDEX runs_by_turn ON runs (conversation_key, scope_key, turn)",
        "UPDATE notes SET run = CAST(name AS TEXT) WHERE kind = 'a2a-task'",
        """UPDATE notes SET run = replace(data, '"', '') WHERE kind = 'a2a-context'""",
    ],
]


def connect(path: Path | None) -> sqlite3.Connection:
    """None gives a store in memory. A file that is not ours, or is newer than this release, is left untouched."""
    if path:
        _make_file(path)
        _look(path)
    connection = sqlite3.connect(
        path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        version = _version(connection, path)
        connection.create_function("folded", 1, folded, deterministic=True)
        connection.execute("PRAGMA secure_delete = ON")  # What is deleted or replaced is overwritten.
        if version < len(MIGRATIONS):
            _migrate(connection, path, version)
        if path:
            _use_wal(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync leaves data in the drive's cache.
    except BaseException:
        connection.close()
        raise
    return connection


def _make_file(path: Path) -> None:
    """SQLite gives its other files the permissions of this one."""
    if path.is_dir():
        raise StoreError(f"The store {path} is a folder. Name a file, such as {path / 'runs.db'}.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _making, suppress(FileExistsError):  # Closing a file drops all of a process's locks on it.
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if path.stat().st_size == 0:
        with suppress(PermissionError):
            path.chmod(0o600)


def _look(path: Path) -> None:
    """An ordinary connection would write to another program's database, by replaying its log on closing."""
    if 0 < path.stat().st_size < 512:  # SQLite takes a file of one byte for an empty one.
        raise _not_ours(path)
    if Path(f"{path}-wal").exists():
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout=BUSY_SECONDS, uri=True)) as reader:
            _version(reader, path)


def _not_ours(path: Path | None) -> StoreError:
    return StoreError(f"{path} is not a Surefoot store, and was left as it is. Name another file for the store.")


def _version(connection: sqlite3.Connection, path: Path | None) -> int:
    try:
        application, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _not_ours(path) from None
        raise
    if application != APPLICATION_ID and (application or version or tables):
        raise _not_ours(path)
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store {path} has format {version}, and this Surefoot knows only up to {len(MIGRATIONS)}. "
            "It was left as it is. Upgrade Surefoot."
        )
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path | None, version: int) -> None:
    if version == 1 and connection.execute("SELECT 1 FROM notes WHERE kind = 'shape'").fetchall():
        connection.execute("VACUUM")  # Their earlier versions may lie in the file's free space.
    # These two take effect only on a new file.
    connection.execute("PRAGMA page_size = 8192")
    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        version = _version(connection, path)  # Another process may have got here first.
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                connection.execute(statement)
        if version == 1:
            fill_scopes(connection.execute)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    empty_log(connection)


def empty_log(connection: sqlite3.Connection) -> None:
    """Move the write-ahead log into the file. If others are at work, one of them will do it."""
    connection.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):  # With no room to move the log's pages, they are safe where they are.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connection.execute(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000)}")


def _use_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for a busy file when it changes the journal mode."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
