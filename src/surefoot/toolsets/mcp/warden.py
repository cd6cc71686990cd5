"""Runs a server, and sees that nothing of it is left once it or its client has gone, even by SIGKILL.

It is a script for POSIX: `python -I -S warden.py CLIENT_PID COMMAND...`. So it has only the standard library.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

_GRACE_SECONDS = 0.8  # Twice this is less than the SDK waits before it kills this process.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def main(client: int, command: list[str]) -> None:
    prctl: Callable[[int, int], object] = getattr(ctypes.CDLL(None), "prctl", lambda *_: None)
    prctl(_PR_SET_CHILD_SUBREAPER, 1)  # On Linux, a process that leaves its group or parent still comes to this one.
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: stops.append(number))
    try:
        server = subprocess.Popen(command, process_group=0, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    os.close(0)  # The client must see the pipes close when the server does.
    os.close(1)
    status = None
    while status is None and not stops and os.getppid() == client:
        time.sleep(0.05)
        status = _reap().get(server.pid)
    _end_all(server.pid)
    if status is not None:
        code = os.waitstatus_to_exitcode(status)
        sys.exit(f"(It was ended by signal {-code}.)" if code < 0 else f"(It exited with status {code}.)")


def _reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = found[1]
    return ended


def _end_all(group: int) -> None:
    """Each round may bring new orphans: the children of those that the last one ended."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        told: set[int] = set()
        while time.monotonic() < deadline:
            _reap()
            if not (left := [pid for pid in (-group, *_strays(group)) if _send(pid, 0 if pid in told else number)]):
                return
            told.update(left)
            time.sleep(0.01)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _strays(group: int) -> list[int]:
    """This process's children outside the server's group, where /proc tells."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            _, parent, its_group, *_ = file.read().rpartition(b")")[2].split()
            if int(parent) == os.getpid() and int(its_group) != group:
                found.append(int(name))
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
