"""Listing and searching the runs of the SQLite store."""

import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from surefoot.events import Status
from surefoot.journal.leases import living
from surefoot.journal.rows import title_of
from surefoot.journal.store import Summary

SUMMARY = "id, goal, status, started, updated, title, number, seq, owner, expires"


def summary_of(row: Sequence[Any]) -> Summary:
    run_id, goal, status, started, updated, title, number, seq, owner, expires = row
    owned = False
    with suppress(ValueError, TypeError):  # One damaged run must not hide the others. Reading it names the damage.
        owned = living(owner) is not None and expires > time.time()
    started, updated = datetime.fromtimestamp(started, UTC), datetime.fromtimestamp(updated, UTC)
    return Summary(run_id, goal, status, started, updated, title or title_of(goal), number, seq, owned)


def conditions(before: int | None, statuses: Collection[Status], words: str, asking: bool) -> tuple[str, list[object]]:
    """A WHERE clause and its values."""
    clauses = ["asking" if asking else "1"]
    values: list[object] = []
    if before is not None:
        clauses.append("number < ?")
        values.append(before)
    if statuses:
        clauses.append(f"status IN ({', '.join('?' * len(statuses))})")
        values += statuses
    for word in dict.fromkeys(words.replace("\0", " ").split()):
        literal = re.sub(r"[%_\\]", r"\\\g<0>", word)
        # LIKE is the quicker, but knows the cases of ASCII only.
        match, pattern = ("LIKE ? ESCAPE '\\'", f"%{literal}%") if word.isascii() else ("GLOB ?", _any_case(word))
        clauses.append(f"(coalesce(title, goal) {match} OR id LIKE ? ESCAPE '\\')")
        values += [pattern, f"{literal}%"]
    return f"WHERE {' AND '.join(clauses)}", values


def _any_case(word: str) -> str:
    def any_of(letter: str) -> str:
        cases = "".join({form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1})
        return f"[{cases}]" if len(cases) > 1 or letter in "*?[" else letter

    return f"*{''.join(map(any_of, word))}*"
