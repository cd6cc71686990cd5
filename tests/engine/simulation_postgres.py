"""The simulation's store, on a real PostgreSQL. Every commit is flushed there, so a crash finds it at the last one."""

from contextlib import contextmanager

from engine.simulation import Witness

from surefoot.journal.postgres.store import PostgresStore

_TABLES = ("runs", "events", "blobs", "inbox")
_IMAGE = "SELECT " + ", ".join(f"(SELECT coalesce(json_agg(t), '[]')::text FROM {table} t)" for table in _TABLES)


class _Imaged(PostgresStore):
    def start(self, world):
        self._world, self.asked = world, 0
        with self._using() as database:
            for table, rows in zip(_TABLES, (world.facts.images or [["[]"] * 4])[-1], strict=True):
                database.execute(f"DELETE FROM {table}")
                rows_in = f"SELECT * FROM json_populate_recordset(NULL::{table}, ?)"
                database.execute(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE {rows_in}", (rows,))
        self._take_image()
        return self

    def _take_image(self):
        with self._using() as database:
            self._world.facts.images = [database.execute(_IMAGE).fetchone()]

    @contextmanager
    def _writing(self, run_id=None, sync=False):
        with super()._writing(run_id, sync) as database:
            yield database
        self._take_image()
        self._world.boundary()

    def append(self, *given, **more):
        super().append(*given, **more)
        self._take_image()
        self._world.boundary()

    def changes(self, run_id):
        return object()  # Notifications come in real time, and the simulation's is its own.

    def close(self):
        pass


class _Store(Witness, _Imaged):
    pass


def stores_at(url):
    return _Store(url).start
