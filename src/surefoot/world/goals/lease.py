"""The right to work on a queue, which one process has at a time, and what that process must leave for the next."""

import time
from contextlib import suppress
from typing import Any

from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.leases import Lease, living
from surefoot.journal.store import Store

_KIND = "goal_seat"


def left_in(store: Store, name: str) -> dict[str, Any]:
    note = store.notes.get(_KIND, name)
    return note.value if note else {}


class Seat:
    """It is one note. Each write names the version that it expects, so a process that has lost the seat finds out."""

    def __init__(self, store: Store, name: str) -> None:
        """Raises RunBusy if a live process has it."""
        self._store = store
        self._name = name
        note = store.notes.get(_KIND, name)
        self.kept: dict[str, Any] = note.value if note else {}
        self._version = note.version if note else 0
        if (other := living(self.kept.get("owner"))) and self.kept["expires"] > time.time():
            raise RunBusy(f"The goals {name!r} are being pursued by {other.holder}. Add to them, or stop it first.")
        self._lease = Lease.new()
        try:
            self.keep(owner=str(self._lease))
        except BaseException:
            self._lease.drop()
            raise

    def keep(self, **values: Any) -> None:
        """Durably. It writes only if one of them has changed, or the lease needs renewing."""
        now, seconds = time.time(), self._store.lease_seconds
        if self.kept | values == self.kept and self.kept["expires"] - now > seconds * 2 / 3:
            return
        kept = self.kept | values | {"expires": now + seconds}
        if not self._store.notes.put(_KIND, self._name, kept, version=self._version):
            raise RunBusy(f"Another process has taken over the goals {self._name!r}.")
        self.kept, self._version = kept, self._version + 1

    def leave(self) -> None:
        with suppress(SurefootError):
            self.keep(owner=None)
        self._lease.drop()
