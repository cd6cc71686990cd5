"""Listing and searching the runs of a store."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from surefoot.events import Status
from surefoot.journal.leases import living
from surefoot.journal.rows import title_of
from surefoot.journal.store import Summary

SUMMARY = "id, goal, status, started, updated, title, number, seq, owner, expires"
QUEUED = -1.0  # In place of the end of a lease, for a run that was left to a cluster.


def summary_of(row: Sequence[Any], now: float) -> Summary:
    run_id, goal, status, started, updated, title, number, seq, owner, expires = row
    owned = False
    with suppress(ValueError, TypeError):  # One damaged run must not hide the others. Reading it names the damage.
        owned = living(owner) is not None and expires > now
    started, updated = datetime.fromtimestamp(started, UTC), datetime.fromtimestamp(updated, UTC)
    queued = status == "running" and expires == QUEUED
    return Summary(run_id, goal, status, started, updated, title or title_of(goal), number, seq, owned, queued)


def conditions(
    before: int | None,
    statuses: Collection[Status],
    words: str,
    asking: bool,
    containing: Callable[[str], tuple[str, list[str]]],
) -> tuple[str, list[object]]:
    """A WHERE clause and its values."""
    clauses = ["asking = 1" if asking else "1 = 1"]
    values: list[object] = []
    if before is not None:
        clauses.append("number < ?")
        values.append(before)
    if statuses:
        clauses.append(f"status IN ({', '.join('?' * len(statuses))})")
        values += statuses
    for word in dict.fromkeys(words.replace("\0", " ").split()):
        match, patterns = containing(word)
        in_text = " OR ".join([f"coalesce(title, goal) {match}"] * len(patterns))
        clauses.append(f"({in_text} OR id LIKE ? ESCAPE '\\')")
        values += [*patterns, f"{like(word.lower())}%"]
    return f"WHERE {' AND '.join(clauses)}", values


def like(text: str) -> str:
    """The LIKE pattern for just this text."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


def cases_of(letter: str) -> str:
    return "".join({form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1})


def any_case(word: str, escaped: Callable[[str], str]) -> str:
    def any_of(letter: str) -> str:
        cases = cases_of(letter)
        return f"[{cases}]" if len(cases) > 1 else escaped(letter)

    return "".join(map(any_of, word))
