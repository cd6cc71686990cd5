"""Pages of runs, and of the requests that wait in them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from surefoot.engine import approvals
from surefoot.journal.store import NoSuchRun, Store, Summary
from surefoot.run import run_of
from surefoot.values.codec import readable
from surefoot.views import requests as drawn

_LONGEST_GOAL = 1000


def page_of(found: Sequence[Summary], limit: int) -> tuple[Sequence[Summary], str | None]:
    """From up to one more than the limit: the page, and the cursor for the next."""
    return found[:limit], str(found[limit - 1].number) if len(found) > limit else None


def listed(summary: Summary) -> Any:
    names = ("id", "title", "status", "interrupted", "started", "updated")
    return readable({name: getattr(summary, name) for name in names} | {"goal": summary.goal[:_LONGEST_GOAL]})


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The page asks every second, and most runs that wait have not changed since.
        self._requests = lru_cache(maxsize=500)(self._read)

    def page(self, limit: int, before: int | None) -> dict[str, Any]:
        summaries, cursor = page_of(self._store.runs(limit + 1, before=before, asking=True), limit)
        requests = []
        for summary in summaries:
            with suppress(NoSuchRun):
                posted = len(self._store.posted(summary.id))
                requests += self._requests(summary.id, summary.title, summary.seq + posted)
        return {"requests": requests, "next": cursor}

    def _read(self, run_id: str, title: str, version: int) -> list[Any]:
        state = approvals.load(self._store, run_id)
        run = {"run_id": run_id, "goal": state.start.goal[:_LONGEST_GOAL], "title": title}
        entries = []
        for request, view in zip(run_of(state).pending, drawn(state), strict=True):
            asked = state.pending[request.id].asked
            fitting = [approvals.NAMES[kind] for kind in approvals.FITTING[request.kind]]
            more = {"asked": asked.time, "decisions": fitting, "details": asked.details}
            entries.append(readable(run | vars(request) | more) | {"view": view})  # The view is for the page alone.
        return entries
