"""The child process that holds the tables, and its supervisor.

DuckDB cannot interrupt or meter one call of a function, such as `range(10**9)`. A process can be watched and killed,
so the limits on time and memory always hold, and loading a large file does not slow the run's other steps.
"""

import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

from surefoot.errors import SurefootError
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.tables.sources import Finder
from surefoot.toolsets.tables.warehouse import Warehouse
from surefoot.util import supervisor

T = TypeVar("T")
Kind = Literal["clock", "result", "refusal", "ended"]

_GLANCE = 0.02  # Seconds between looks at the clock, the memory and cancellation.
_TOO_SLOW = {
    "load_seconds": ("The time to load the tables", "Split the files, or save them as Parquet."),
    "query_seconds": ("The query's time", "Simplify it."),
}


class Tables:
    """What a job is given, inside the process."""

    def __init__(self, folder: Folder, scratch: Path, tell: Callable[[Kind, Any], None]) -> None:
        self.limits = folder.limits
        self.finder = Finder(folder)
        self.warehouse = Warehouse(folder, scratch)
        self._tell = tell

    def count_time_as(self, limit: Literal["load_seconds", "query_seconds"]) -> None:
        self._tell("clock", limit)


class Worker:
    """Runs one job at a time. The process starts with the first job, and again after it had to be killed."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._process: _Process | None = None

    def run(self, job: Callable[[Tables, str], T], text: str, cancelled: Callable[[], bool] = lambda: False) -> T:
        while not self._lock.acquire(timeout=_GLANCE):
            _stop_if(cancelled())
        try:
            _stop_if(cancelled())
            if self._process is None or not self._process.alive:
                self._process = _Process(self._folder)
            try:
                self._process.send((job, text))
                kind, value = self._outcome(self._process, cancelled)
            except BaseException:
                self._process.end()
                raise
        finally:
            self._lock.release()
        if kind == "refusal":
            raise SurefootError(value)
        result: T = value
        return result

    def _outcome(self, process: "_Process", cancelled: Callable[[], bool]) -> tuple[Kind, Any]:
        limits = self._folder.limits
        clock, started = "load_seconds", time.monotonic()
        while True:
            match process.receive():
                case "clock", clock:
                    started = time.monotonic()
                case "ended", _:
                    raise SurefootError(f"The process that reads tables stopped: {process.last_words()}. Try again.")
                case None:
                    _stop_if(cancelled())
                    limits._check(clock, time.monotonic() - started, *_TOO_SLOW[clock])
                    limits._check("memory_bytes", process.memory(), "The memory in use", "Use less data at once.")
                case outcome:
                    return outcome


class _Process:
    """The child process, with its pipes and its scratch folder."""

    def __init__(self, folder: Folder) -> None:
        import psutil

        self._scratch = Path(tempfile.mkdtemp(prefix="surefoot-")).resolve()
        with (self._scratch / "stderr").open("wb") as stderr:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(_import_path(folder))},
                start_new_session=True,  # Ctrl-C is for the run to handle.
            )
        self.end = weakref.finalize(self, _end, self._child, self._scratch, os.getpid())
        self._watched = psutil.Process(self._child.pid)
        self._messages: queue.SimpleQueue[tuple[Kind, Any]] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._child.stdout, self._messages), daemon=True).start()
        self.send((folder, self._scratch))

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def send(self, value: object) -> None:
        assert self._child.stdin
        with suppress(OSError):  # It has died, which `receive` reports.
            _write(self._child.stdin, value)

    def receive(self) -> tuple[Kind, Any] | None:
        try:
            return self._messages.get(timeout=_GLANCE)
        except queue.Empty:
            return None

    def memory(self) -> int:
        # On Windows a virtual environment's Python is a launcher, and its child does the work.
        return supervisor.memory([self._watched, *(supervisor.descendants(self._child.pid) if os.name == "nt" else ())])

    def last_words(self) -> str:
        status = self._child.wait()
        lines = (self._scratch / "stderr").read_text(errors="replace").splitlines()
        return lines[-1][:200] if lines and status > 0 else f"exit status {status}"


def _import_path(folder: Folder) -> Iterator[str]:
    """The child's import path, without the places where a plan could put a module, such as a `pandas.py` that DuckDB
    would try.
    """
    for place in filter(None, sys.path):
        real = Path(os.path.realpath(place))
        is_needed = Path(__file__).resolve().parents[3] == real or real.name.endswith("-packages")
        if is_needed or not real.is_relative_to(folder.root):
            yield place


def serve() -> None:
    """Run jobs, as the child process."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    requests = os.fdopen(os.dup(0), "rb")
    folder, scratch = pickle.load(requests)
    jobs: queue.SimpleQueue[tuple[Callable[[Tables, str], object], str]] = queue.SimpleQueue()

    def tell(kind: Kind, value: object) -> None:
        with suppress(BrokenPipeError):
            _write(replies, (kind, value))

    def follow_owner() -> None:
        """Take in jobs, and exit when the owner has gone.

        The pipe closes however the owner ends, even in the middle of a job.
        """
        _relay(requests, jobs)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=follow_owner, daemon=True).start()
    tables = Tables(folder, scratch, tell)
    while True:
        job, text = jobs.get()
        try:
            tell("result", job(tables, text))
        except SurefootError as error:
            tell("refusal", str(error))


def _write(pipe: IO[bytes], value: object) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _relay(pipe: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(pipe))


def _listen(pipe: IO[bytes], inbox: "queue.SimpleQueue[tuple[Kind, Any]]") -> None:
    _relay(pipe, inbox)
    inbox.put(("ended", None))


def _end(child: "subprocess.Popen[bytes]", scratch: Path, owner: int) -> None:
    if os.getpid() != owner:  # A fork must leave its parent's process alone.
        return
    child.kill()
    child.wait()
    assert child.stdin
    with suppress(OSError):
        child.stdin.close()
    shutil.rmtree(scratch, ignore_errors=True)


def _stop_if(cancelled: bool) -> None:
    if cancelled:
        raise SurefootError("The query was cancelled.")
