"""The Postgres store's tables: making them, recognising them, and bringing older ones up to date."""

from collections.abc import Sequence
from typing import Any

from psycopg import Connection

from surefoot.errors import StoreError
from surefoot.journal.scopes import fill_scopes

SCHEMA = "surefoot"
_LOCK = 0x53555245  # "SURE"

# One for each format version of the SQLite store, which says what its tables mean. Once released, none is edited.
MIGRATIONS: Sequence[Sequence[str]] = [
    [
        """CREATE TABLE runs (
            number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text COLLATE "C" NOT NULL UNIQUE,
            goal text NOT NULL, status text NOT NULL, started float8 NOT NULL, updated float8 NOT NULL,
            seq bigint NOT NULL, token text, owner text, expires float8, title text, key text UNIQUE,
            asking integer NOT NULL DEFAULT 0) WITH (fillfactor = 70)""",
        """CREATE TABLE events (
            run bigint NOT NULL, seq bigint NOT NULL, time float8 NOT NULL, kind text NOT NULL, data text NOT NULL,
            checksum bigint NOT NULL, PRIMARY KEY (run, seq))""",
        "CREATE TABLE blobs (run bigint NOT NULL, hash text NOT NULL, data text NOT NULL, PRIMARY KEY (run, hash))",
        """CREATE TABLE inbox (
            run bigint NOT NULL, key text NOT NULL, time float8 NOT NULL, kind text NOT NULL, data text NOT NULL,
            checksum bigint NOT NULL, rowid bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (run, key))""",
        """CREATE TABLE notes (
            number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, kind text COLLATE "C" NOT NULL, name bytea NOT NULL,
            version bigint NOT NULL, updated float8 NOT NULL, data text NOT NULL, words text, UNIQUE (kind, name))""",
        "CREATE INDEX note_words ON notes USING gin (string_to_array(words, ' ')) WITH (gin_pending_list_limit = 128)",
        "CREATE INDEX runs_asking ON runs (number) WHERE asking = 1",
        "CREATE INDEX runs_by_status ON runs (status, number)",
    ],
    [
        "DELETE FROM notes WHERE kind = 'shape'",
        "ALTER TABLE notes ADD COLUMN run text",
        "CREATE INDEX notes_by_run ON notes (run) WHERE run IS NOT NULL",
        "ALTER TABLE runs ADD COLUMN wakes float8",
        "CREATE INDEX runs_by_wakes ON runs (wakes) WHERE wakes IS NOT NULL",
        "ALTER TABLE runs ADD COLUMN scope text",
        "ALTER TABLE runs ADD COLUMN scope_key text NOT NULL DEFAULT ''",
        "ALTER TABLE runs ADD COLUMN conversation text",
        "ALTER TABLE runs ADD COLUMN conversation_key text NOT NULL DEFAULT ''",
        "ALTER TABLE runs ADD COLUMN turn bigint",
        "CREATE INDEX runs_by_scope ON runs (scope_key, number)",
        "CREATE UNIQUE INDEX runs_by_turn ON runs (conversation_key, scope_key, turn)",
        "UPDATE notes SET run = encode(name, 'escape') WHERE kind = 'a2a-task'",
        """UPDATE notes SET run = replace(data, '"', '') WHERE kind = 'a2a-context'""",
        # The planner's statistics hold sample values, out of an erase's reach. Setting a type drops those there are.
        *(
            f"ALTER TABLE {table} ALTER {column} TYPE {kind}; ALTER TABLE {table} ALTER {column} SET STATISTICS 0"
            for table, column, kind in (
                *(("runs", column, "text") for column in ("goal", "title", "key", "scope", "conversation")),
                *((table, "data", "text") for table in ("events", "blobs", "inbox", "notes")),
                ("notes", "kind", 'text COLLATE "C"'),
                ("notes", "name", "bytea"),
                ("notes", "words", "text"),
            )
        ),
        "ALTER INDEX note_words ALTER 1 SET STATISTICS 0",
    ],
]


def prepare(connection: Connection[Any], name: str) -> None:
    """A schema that is not ours, or is newer than this release, is left untouched."""
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"The store {name} has the encoding {encoding}. Use a database that was made with UTF8.")
    with connection.transaction():  # A pooler in statement mode, which cannot serve a store, refuses this.
        if _version(connection, name) == len(MIGRATIONS):
            return
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
        version = _version(connection, name)  # Another process may have got here first.
        if not _exists(connection, "pg_namespace WHERE nspname = %s"):  # A role may own it, with no right to make one.
            connection.execute(f"CREATE SCHEMA {SCHEMA}")
        connection.execute(f"SET LOCAL search_path = {SCHEMA}, pg_temp")  # Unnamed, pg_temp would come first.
        if not version:
            connection.execute("CREATE TABLE format (version integer NOT NULL); INSERT INTO format VALUES (0)")
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                connection.execute(statement)
        if version == 1:
            fill_scopes(lambda query, values: connection.execute(query.replace("?", "%s"), values))
        connection.execute("UPDATE format SET version = %s", (len(MIGRATIONS),))


def _exists(connection: Connection[Any], rows: str) -> bool:
    return connection.execute(f"SELECT 1 FROM {rows}", (SCHEMA,)).fetchone() is not None


def _version(connection: Connection[Any], name: str) -> int:
    tables = {row[0] for row in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", (SCHEMA,))}
    if not tables:
        return 0
    if "format" not in tables:
        raise StoreError(f"The schema {SCHEMA} of {name} is not a Surefoot store, and was left as it is.")
    version = max(row[0] for row in connection.execute(f"SELECT version FROM {SCHEMA}.format"))
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store {name} has format {version}, and this Surefoot knows only up to {len(MIGRATIONS)}. "
            "It was left as it is. Upgrade Surefoot."
        )
    return int(version)
