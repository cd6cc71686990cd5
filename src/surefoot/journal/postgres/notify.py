"""Word between processes that a run has changed, by LISTEN and NOTIFY, so that nobody has to keep asking."""

import os
import threading
import time
import weakref
import zlib
from contextlib import suppress

import psycopg

from surefoot.journal.postgres.server import Server, claim_session

_CHANNEL = "surefoot"
_SLOTS = 1024  # Runs share these, so memory does not grow with their number.
_GATHER_SECONDS = 0.02
_DOUBT_SECONDS = 1.0  # Word can be lost, so this often everything counts as changed.
_POOLED_SECONDS = 0.2  # The same behind a pooler, where LISTEN would leave its word to other clients.


class Bell:
    """It rings apart from the commits, as Postgres lets only one transaction with a NOTIFY commit at a time."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._heard = [0] * _SLOTS
        self._is_pooled = False
        self._unsent: set[int] = set()
        self._threads: dict[int, threading.Event] = {}  # What ends the thread of each process.

    def ring(self, run_id: str) -> None:
        self._start()
        self._unsent.add(_slot(run_id))

    def count(self, run_id: str) -> int:
        self._start()
        period = _POOLED_SECONDS if self._is_pooled else _DOUBT_SECONDS
        return self._heard[_slot(run_id)] + int(time.monotonic() / period)

    def close(self) -> None:
        if closed := self._threads.pop(os.getpid(), None):
            closed.set()

    def _start(self) -> None:
        """It takes no lock, which a forked child could find held for ever."""
        pid = os.getpid()
        if pid not in self._threads and self._threads.setdefault(pid, closed := threading.Event()) is closed:
            threading.Thread(target=_serve, args=(weakref.ref(self), closed), name="surefoot-bell", daemon=True).start()

    def _exchange(self, connection: psycopg.Connection[object]) -> None:
        if slots := [self._unsent.pop() for _ in range(len(self._unsent))]:
            connection.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, " ".join(map(str, slots))))
        for notice in connection.notifies(timeout=_GATHER_SECONDS):
            for slot in filter(str.isdecimal, notice.payload.split()):
                self._heard[int(slot) % _SLOTS] += 1


def _serve(reference: "weakref.ref[Bell]", closed: threading.Event) -> None:
    """It lets go of the bell between rounds, so that a store which nobody uses any more can close."""
    while not closed.is_set():
        with suppress(psycopg.Error):
            if (bell := reference()) is None:
                return
            with bell._server.connect() as connection:
                bell._is_pooled = not claim_session(connection)
                if not bell._is_pooled:
                    connection.execute(f"LISTEN {_CHANNEL}")
                del bell
                while not closed.is_set() and (bell := reference()):
                    bell._exchange(connection)
                    del bell
        bell = None
        closed.wait(_DOUBT_SECONDS)


def _slot(run_id: str) -> int:
    return zlib.crc32(run_id.encode(errors="replace")) % _SLOTS
