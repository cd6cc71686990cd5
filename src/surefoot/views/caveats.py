"""The caveats of runs in a list, which a store's summaries do not hold."""

from contextlib import suppress
from functools import lru_cache

from surefoot import events as e
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.journal.store import Store, Summary
from surefoot.narration import caveat_of


class Caveats:
    """Gives what `caveat_of` would. Only a run that has been undone is read whole, and none is read twice."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = lru_cache(maxsize=5000)(self._from_journal)

    def of(self, run: Summary) -> str | None:
        with suppress(SurefootError):  # One damaged or deleted run must not hide the others.
            return self._read(run.id, 0 if run.status in ("running", "waiting") else run.seq)
        return None

    def _from_journal(self, run_id: str, last: int) -> str | None:
        is_undone = last and isinstance(self._store.load(run_id, last - 1, 1)[0], e.UndoFinished)
        return caveat_of(RunState(self._store.load(run_id, limit=None if is_undone else 1)))
