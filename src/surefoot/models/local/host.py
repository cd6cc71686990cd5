"""Keeps one model loaded in a child process, and gives it one job at a time.

llama.cpp logs to the terminal, and cannot be interrupted while it loads. In a child, neither reaches the caller, and
running out of memory ends only the child.
"""

import atexit
import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from surefoot.models.local import notices, sources
from surefoot.util import supervisor

Note = dict[str, Any]


@dataclass
class Job:
    """One request for the worker, with where its replies go."""

    order: Note
    deliver: Callable[[Note], None]
    withdrawn: bool = False


class _Failed(Exception):
    """The child failed or died. The message is one line."""


class _Child:
    """A worker process, under a supervisor."""

    def __init__(self, source: str) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the child.
        self.process = subprocess.Popen(
            # The worker cannot see for itself that this process has gone, while a model loads.
            supervisor.supervised([sys.executable, "-P", "-m", "surefoot.models.local.worker", source]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "NO_COLOR": "1", "GGML_NO_BACKTRACE": "1"},
            start_new_session=True,  # Ctrl-C is the caller's to handle.
        )
        atexit.register(self._kill)

    def send(self, note: Note) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError, ValueError):  # If it has died, `notes` says so.
            self.process.stdin.write(json.dumps(note).encode() + b"\n")
            self.process.stdin.flush()

    def notes(self) -> Iterator[Note]:
        assert self.process.stdout
        while (line := self.process.stdout.readline()).endswith(b"\n"):
            yield json.loads(line)
        status = self.process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        was_killed = status in (-9, supervisor.KILLED)
        cause = "it was killed, perhaps for lack of memory" if was_killed else "".join(last_words)[:300]
        raise _Failed(f"The local model's process ended ({cause or f'status {status}'}): try again, or name another.")

    def close(self) -> None:
        atexit.unregister(self._kill)
        self._kill()
        with contextlib.suppress(OSError), self.process, self._log:
            pass

    def _kill(self) -> None:
        supervisor.end(self.process)


class Host:
    """The owner of one model's worker process. Serves callers on any thread or event loop."""

    def __init__(self, source: str | None) -> None:
        self._source = source
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._lock = threading.Lock()  # Over the next three, and writing to the child.
        self._current: Job | None = None
        self._child: _Child | None = None
        self._ready: Note | None = None
        threading.Thread(target=self._serve, name="surefoot-local-model", daemon=True).start()

    def submit(self, job: Job) -> None:
        self._jobs.put(job)

    def withdraw(self, job: Job) -> None:
        """Stop work on a job that is no longer wanted. A loaded model stays loaded."""
        with self._lock:
            job.withdrawn = True
            if job is self._current and self._child:
                if self._ready:
                    self._child.send({"kind": "stop"})
                else:
                    supervisor.stop(self._child.process)

    def _serve(self) -> None:
        while True:
            job = self._jobs.get()
            if job.withdrawn:
                continue
            with self._lock:
                self._current = job
            try:
                last = self._answer(job)
            except Exception as error:  # Callers wait on this thread, so nothing may end it.
                self._unload()
                last = {"kind": "error", "message": str(error)}
            with self._lock:
                self._current = None
            job.deliver(last)

    def _answer(self, job: Job) -> Note:
        if not (self._child and self._ready and self._child.process.poll() is None):
            self._load(job)
        assert self._child and self._ready
        job.deliver(self._ready)
        with self._lock:
            if job.withdrawn:
                return {"kind": "end"}
            self._child.send({"kind": "order", **job.order})
        notes = self._child.notes()
        while (note := next(notes))["kind"] == "text":
            job.deliver(note)
        return note

    def _load(self, job: Job) -> None:
        with notices.listening() as listener:
            if self._source:
                self._load_source(self._source, job, listener)
            else:
                self._load_default(job, listener)

    def _load_default(self, job: Job, listener: notices.Listener) -> None:
        if cause := sources.recent_failure():
            listener.say(f"Last time: {cause}. Using {sources.FALLBACK}; to try again, name local:{sources.DEFAULT}.")
            self._load_source(sources.FALLBACK, job, listener)
            return
        try:
            self._load_source(sources.DEFAULT, job, listener)
        except _Failed as failure:
            if job.withdrawn:
                raise
            cause = str(failure).rpartition(": ")[0] or str(failure)  # Less its advice, which is followed here.
            listener.say(f"{cause}. Using {sources.FALLBACK} instead.")
            self._load_source(sources.FALLBACK, job, listener)
            sources.remember_failure(cause)  # Not sooner: if neither can be had, the default deserves the next try.

    def _load_source(self, source: str, job: Job, listener: notices.Listener) -> None:
        loaded = self._start(source, job, listener)
        if source == sources.DEFAULT:
            sources.forget_failure()
        self._source = source  # A restart keeps to the same model.
        with self._lock:
            self._ready = {**loaded, "source": source}

    def _start(self, source: str, job: Job, listener: notices.Listener) -> Note:
        self._unload()
        with self._lock:
            if job.withdrawn:
                raise _Failed("Cancelled.")
            self._child = _Child(source)
        notes = self._child.notes()
        while True:
            match next(notes):
                case {"kind": "notice", "text": text}:
                    listener.say(text)
                case {"kind": "progress", "done": done, "total": total}:
                    listener.progress(done, total)
                case {"kind": "error", "message": message}:
                    raise _Failed(message)
                case ready:
                    return ready

    def _unload(self) -> None:
        with self._lock:
            child, self._child, self._ready = self._child, None, None
        if child:
            child.close()


_hosts: dict[tuple[int, str | None], Host] = {}
_hosts_lock = threading.Lock()


def host_for(source: str | None) -> Host:
    """This process's one host for a model."""
    key = (os.getpid(), source)  # A forked process has no host thread.
    with _hosts_lock:
        if key not in _hosts:
            _hosts[key] = Host(source)
        return _hosts[key]


def release(source: str) -> None:
    """Give back the memory of a model that is idle. Its next job loads it again."""
    host_for(source)._unload()
