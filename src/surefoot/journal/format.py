"""The SQLite store's file: making it, recognising it, and bringing an older one up to date."""

import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from surefoot.errors import StoreError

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
        for migration in MIGRATIONS[_version(connection, path) :]:  # Another process may have got here first.
            for statement in migration:
                connection.execute(statement)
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
