"""The small process that stands between Surefoot and a command, and leaves nothing of the command running.

It holds a pipe from its owner, which closes however the owner ends, by SIGKILL too. It starts for every command, with
no site packages, so it imports little.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from surefoot.toolsets.shell.survey import Survey

_SET_CHILD_SUBREAPER = 36
_GLANCE = 0.2  # Seconds between looks at the owner, as a fork of it may hold the pipe open.


@dataclass
class Job:
    words: list[str]
    env: dict[str, str]
    folder: Path
    stdin: int = subprocess.DEVNULL
    handles: list[int] = field(default_factory=list)
    survey: Survey | None = None
    owner: int = field(default_factory=os.getpid)


def keep(report: int) -> None:
    """Run the job that comes on stdin. Write its exit code to `report`, or "stopped" if it did not end by itself."""
    job: Job = pickle.load(sys.stdin.buffer)
    _adopt_orphans()
    signals = _signals(signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    try:
        child = subprocess.Popen(
            job.words, stdin=job.stdin, env=job.env, cwd=job.folder, pass_fds=job.handles, start_new_session=True
        )
    except OSError as error:
        _tell(2, f"Cannot start the command: {error}\n")
        return _tell(report, "126")
    while (code := child.poll()) is None and os.getppid() == job.owner:
        ready, _, _ = select.select([0, signals], [], [], _GLANCE)
        if 0 in ready or (ready and set(os.read(signals, 512)) != {signal.SIGCHLD}):
            break
    _end_all(child.pid)
    for note in job.survey.take_away_new() if job.survey else ():
        _tell(2, f"\nsurefoot: {note}\n")
    return _tell(report, "stopped" if code is None else str(code if code >= 0 else 128 - code))


def _signals(*numbers: int) -> int:
    """A pipe on which their numbers arrive."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reading


def _adopt_orphans() -> None:
    """So that a process that leaves the command's group, as a daemon does, can still be found. Only Linux can."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _end_all(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError, PermissionError):  # None is left, or one has become another user's.
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                select.select([], [], [], 0.001)


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def _tell(handle: int, text: str) -> None:
    with suppress(OSError):  # The owner has gone.
        os.write(handle, text.encode(errors="replace"))
