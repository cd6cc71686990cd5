"""The record of each run, from which its state is rebuilt."""

import os

from surefoot.errors import SurefootError
from surefoot.journal.store import Store, is_postgres
from surefoot.util.extras import require

DEFAULT_LOCATION = ".surefoot/runs.db"


def open_store(location: str | os.PathLike[str]) -> Store:
    if is_postgres(location):
        require("cluster", "psycopg", "psycopg_pool", purpose="A Postgres store")
        from surefoot.journal.postgres.store import PostgresStore

        return PostgresStore(str(location))
    from surefoot.journal.sqlite import SqliteStore

    if not isinstance(location, str | os.PathLike) or not os.fspath(location) or "://" in os.fspath(location):
        scheme = str(location).partition("://")[0]  # The rest may hold a password.
        raise SurefootError(
            f'A store is the path of a SQLite file, ":memory:" or a postgresql:// URL. {scheme!r:.80} is none of these.'
        )
    return SqliteStore(location)
