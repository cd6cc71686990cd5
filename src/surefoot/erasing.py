"""Erasing a scope: from the store, from the queues of goals, and from what tools keep."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.toolsets.folder.files import erase_records
from surefoot.world.goals.queue import erase_goals


def erase(setup: Setup, scope: str, folders: Iterable[str] = ()) -> list[str]:
    """Gives the ids of its runs. `folders` may have its undo records, beside those that tools and runs name."""
    store, used = setup.store, set(folders)
    for run in store.runs(None, scope=scope):
        with suppress(SurefootError):  # A damaged run is erased too.
            used.add(RunState(store.load(run.id, limit=1)).start.command.get("dir", ""))
    erased = store.erase(scope)  # First, as it refuses while a run is at work.
    if erase_goals(store.notes, scope):
        erased += store.erase(scope)  # For their bytes, and for a goal that began meanwhile.
    for folder in filter(None, used):
        erase_records(Path(folder).resolve(), scope, erased)
    for forget in {tool._erase for tool in setup.catalog if tool._erase}:
        forget(scope, erased)
    return erased
