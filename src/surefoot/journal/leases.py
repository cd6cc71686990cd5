"""Who owns a run, and whether they are still there."""

import json
import os
import socket
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

_held: set[str] = set()  # The tokens of this process's leases.


@dataclass(frozen=True)
class Lease:
    token: str
    machine: str
    pid: int
    born: float  # When that process started, since ids are used again.

    @classmethod
    def new(cls) -> "Lease":
        lease = cls(uuid.uuid4().hex, _machine(), os.getpid(), _own_birth(os.getpid()))
        _held.add(lease.token)
        return lease

    @classmethod
    def parse(cls, text: str) -> "Lease":
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    def drop(self) -> None:
        """It holds even if the store could not be told, as when the disk is full."""
        _held.discard(self.token)

    @property
    def holder(self) -> str:
        return f"process {self.pid}" + ("" if self.machine == _machine() else f" on {self.machine.partition(' ')[0]}")

    @property
    def may_be_elsewhere(self) -> bool:
        """Whether it is from another process, which is not known to have ended."""
        return self.machine != _machine() or self.is_next_door

    @property
    def is_gone(self) -> bool:
        """Whether its holder is known to have died or let go. Of another machine's, that is never known."""
        if self.machine != _machine():
            return False
        return self.token not in _held if self.pid == os.getpid() else not self.is_next_door

    @property
    def is_next_door(self) -> bool:
        """Whether it is from another process on this machine, which is still there."""
        if self.machine != _machine() or self.pid == os.getpid():
            return False
        return (born := _birth(self.pid)) is not None and abs(born - self.born) < 2


def living(owner: str | None) -> Lease | None:
    """The lease that a store has as text, unless its holder is known to be gone."""
    lease = Lease.parse(owner) if owner else None
    return None if lease is None or lease.is_gone else lease


@cache
def _machine() -> str:
    """Two containers may share a host name and a store, but not their process ids."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return " ".join(parts)


@cache
def _own_birth(pid: int) -> float:
    return _birth(pid) or 0.0


def _birth(pid: int) -> float | None:
    """None if the process has ended."""
    with suppress(OSError):  # On Linux, ticks since boot, which setting the clock does not move.
        state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return None if state in (b"Z", b"X") else float(rest[18])
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:  # Another user's process cannot own a store that is private to this one.
        return None
