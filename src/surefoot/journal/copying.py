"""Copying one store into another, whole, with every row as it was written."""

from collections.abc import Sequence
from typing import Any

from surefoot.errors import SurefootError
from surefoot.journal.tables import Database, TableStore

_RUN = (
    "id, goal, title, key, status, asking, wakes, scope, scope_key, conversation, conversation_key, turn, "
    "started, updated, seq"
)
_PARTS = {
    "events": ("seq, time, kind, data, checksum", "seq"),
    "blobs": ("hash, data", "hash"),
    "inbox": ("key, time, kind, data, checksum", "rowid"),
}
_NOTE = "kind, name, version, updated, data, words, run"
_BATCH = 500


def copy_store(source: TableStore, target: TableStore) -> tuple[int, int]:
    """The numbers of runs and notes that it added. What is there already is left, so it can be made again.

    Each run is copied in a transaction of its own. The source is only read.
    """
    if source._is_missing:
        raise SurefootError(f"There is no store {source.name}.")
    runs = source.runs()[::-1]
    if busy := next((run for run in runs if run.owned), None):
        raise SurefootError(f"Run {busy.id} is under way in {source.name}. Let it finish or stop it, then copy.")
    return sum(_copy_run(source, target, run.id) for run in runs), copy_notes(source, target)


def _copy_run(source: TableStore, target: TableStore, run_id: str) -> bool:
    source.load(run_id)  # Damage is named here, and not carried over.
    with source._reading(run_id) as old:
        number, *run = old.execute(f"SELECT number, {_RUN} FROM runs WHERE id = ?", (run_id,)).fetchone()
        parts = {
            table: old.execute(f"SELECT {columns} FROM {table} WHERE run = ? ORDER BY {order}", (number,)).fetchall()
            for table, (columns, order) in _PARTS.items()
        }
    with target._writing(sync=True) as new:
        if not _add(new, "runs", _RUN, run):
            query = "SELECT checksum FROM events JOIN runs ON run = number WHERE id = ? AND events.seq = ?"
            if tuple(new.execute(query, (run_id, run[-1])).fetchone() or ()) != parts["events"][-1][-1:]:
                raise SurefootError(
                    f"Run {run_id} has gone on since it was copied, or {target.name} has another with its id, key or "
                    "turn. Copy into an empty store."
                )
            return False
        number = target._run(new, run_id).number
        for table, rows in parts.items():
            columns = f"run, {_PARTS[table][0]}"
            new.executemany(_insertion(table, columns), [(number, *row) for row in rows])
    return True


def copy_notes(source: TableStore, target: TableStore) -> int:
    added, last = 0, 0
    while True:
        with source._using() as old:
            query = f"SELECT number, {_NOTE} FROM notes WHERE number > ? ORDER BY number LIMIT {_BATCH}"
            notes = old.execute(query, (last,)).fetchall()
        if not notes:
            return added
        with target._writing(sync=True) as new:
            added += sum(_add(new, "notes", _NOTE, note[1:]) for note in notes)
        last = notes[-1][0]


def _insertion(table: str, columns: str) -> str:
    return f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' for _ in columns.split(','))})"


def _add(database: Database, table: str, columns: str, row: Sequence[Any]) -> bool:
    return bool(database.execute(f"{_insertion(table, columns)} ON CONFLICT DO NOTHING", row).rowcount)
