"""The child supervisor: a small process between Surefoot and a program, which leaves nothing of the program running.

It ends the program and all its descendants when the program exits, when the supervisor is told to stop, and when its
owner has gone, even by SIGKILL. The owner starts `supervised(command)`, and ends it with `end`. A process with more to
do, such as the shell's, is its own supervisor by calling `run`, or by using a `Watch` and `end_all`.

This file is also the supervisor's script, run with no site packages. So it imports only the standard library.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

    import psutil

KILLED = 137  # As shells tell of SIGKILL.
_GLANCE = 0.05  # Seconds between looks at the owner. A pipe would not do: a fork of the owner may hold it open.
_END_SECONDS = 5
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


# The owner's side.


def supervised(
    command: Sequence[str], *, grace: float = 0, scratch: str = "", reports: bool = False, after: Sequence[str] = ()
) -> list[str]:
    """The command line that runs `command` under a supervisor. Start it in a new session.

    The program gets the supervisor's streams, folder and environment, and `grace` seconds between SIGTERM and SIGKILL.
    The folder `scratch` is removed if the owner has gone. With `reports`, stderr ends with how the program ended.
    `after` is a command to run first, which must succeed.
    """
    settings = [str(os.getpid()), str(grace), scratch, str(reports), str(len(after))]
    return [sys.executable, "-I", "-S", __file__, *settings, *after, *command]


def stop(process: "subprocess.Popen[bytes]") -> None:
    """Tell a supervisor to end its program, without waiting."""
    if sys.platform == "win32" and process.poll() is None:  # It will have no chance to do so.
        _kill(descendants(process.pid))
    process.terminate()


def end(process: "subprocess.Popen[bytes]", family: "Iterable[psutil.Process]" = ()) -> int:
    """End a supervisor, and give its status. `family` is descendants seen earlier, which only Linux keeps track of."""
    stop(process)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_END_SECONDS)
    process.kill()
    if family := list(family):
        _kill(family)
        deadline = time.monotonic() + _END_SECONDS
        while memory(family) and time.monotonic() < deadline:
            time.sleep(0.01)
    return process.wait()


def descendants(pid: int) -> "set[psutil.Process]":
    import psutil

    with suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def memory(processes: "Iterable[psutil.Process]") -> int:
    """The resident bytes of those that still run."""
    import psutil

    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss if process.is_running() else 0
    return total


def own_memory() -> int:
    """The resident bytes of this process."""
    import psutil

    return psutil.Process().memory_info().rss


def _kill(processes: "Iterable[psutil.Process]") -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.kill()


# The supervisor's side.


class Watch:
    """Waits for a child, unless a signal comes, the owner goes, or the pipe `lifeline` closes or is written to."""

    def __init__(self, owner: int, lifeline: int | None = None) -> None:
        self._owner, self._lifeline = owner, lifeline
        self._signals, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        numbers = signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT
        self._handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}

    def wait(self, child: int) -> int | None:
        """The child's exit code, negative for a signal. None if it is to be stopped."""
        pipes = [self._signals] if self._lifeline is None else [self._signals, self._lifeline]
        while (code := _reap().get(child)) is None and os.getppid() == self._owner:
            ready, _, _ = select.select(pipes, [], [], _GLANCE)
            if self._lifeline in ready or (ready and set(os.read(self._signals, 512)) != {signal.SIGCHLD}):
                break
        return code

    def close(self) -> None:
        """Give the signals back, as a forked child must."""
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(-1)
        os.close(self._signals)
        os.close(self._wakeup)


def run(
    command: Sequence[str], watch: Watch, *, grace: float = 0, hands_over: bool = False, **options: "Any"
) -> int | None:
    """Run a program until `watch` is over, then end all that is left of it. `options` are those of `Popen`.

    With `hands_over`, only the program holds stdin and stdout, so the owner sees them close when the program does.
    """
    prctl = _prctl()
    prctl(_PR_SET_CHILD_SUBREAPER, 1)  # A process that leaves its group or its parent, as a daemon does, comes to us.
    child = subprocess.Popen(
        command, start_new_session=True, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL), **options
    )
    if hands_over:
        os.close(0)
        os.close(1)
    code = watch.wait(child.pid)
    end_all(child.pid, grace)
    return code


def end_all(group: int, grace: float = 0) -> None:
    """End a process group and every child of this process. Each round may bring the orphans of the last."""
    deadline = time.monotonic() + grace
    told: set[int] = set()
    while time.monotonic() < deadline:
        _reap()
        strays = [pid for pid, its_group in _children() if its_group != group]
        if not (left := [pid for pid in (-group, *strays) if _send(pid, 0 if pid in told else signal.SIGTERM)]):
            return
        told.update(left)
        time.sleep(0.01)
    _send(-group, signal.SIGKILL)
    with suppress(ChildProcessError, PermissionError):  # None is left, or one has become another user's.
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid, _ in _children():
                    os.kill(pid, signal.SIGKILL)
                time.sleep(0.001)


def exit_status(code: int | None) -> int:
    """An exit code as shells give it."""
    return KILLED if code is None else code if code >= 0 else 128 - code


def _prctl() -> "Any":
    """Linux's `prctl`. Elsewhere it does nothing."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        return lambda option, value: prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    return lambda *_: None


def _reap() -> dict[int, int]:
    """The exit codes of the children that have ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _children() -> list[tuple[int, int]]:
    """This process's children, each with its group, where /proc tells."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            _, parent, group, *_ = file.read().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                found.append((int(name), int(group)))
    return found


def _main(owner: int, grace: float, scratch: str, reports: bool, first: list[str], last: list[str]) -> int | str:
    watch: Watch | None = None
    try:
        for command in filter(None, (first, last)):
            if sys.platform == "win32":  # It has no signals or process groups, and a parent's id outlives the parent.
                import _winapi

                child = subprocess.Popen(command)
                handles = [_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid) for pid in (child.pid, owner)]
                is_abandoned = _winapi.WaitForMultipleObjects(handles, False, _winapi.INFINITE) != _winapi.WAIT_OBJECT_0
                child.kill()
                code = child.wait()
            else:
                watch = watch or Watch(owner)
                code = run(command, watch, grace=grace, hands_over=command is last)
                is_abandoned = os.getppid() != owner
            if code != 0 or is_abandoned:
                break
    except OSError as error:
        return f"Cannot run {command[0]}: {error.strerror}."
    if scratch and is_abandoned:
        import shutil

        os.chdir(os.path.dirname(scratch))  # Windows does not remove a folder that is in use.
        shutil.rmtree(scratch, ignore_errors=True)
    if reports and code is not None:
        return f"(It was ended by signal {-code}.)" if code < 0 else f"(It exited with status {code}.)"
    return exit_status(code)


if __name__ == "__main__":
    _, _owner, _grace, _scratch, _reports, _count, *_words = sys.argv
    _first, _last = _words[: int(_count)], _words[int(_count) :]
    sys.exit(_main(int(_owner), float(_grace), _scratch, _reports == "True", _first, _last))
