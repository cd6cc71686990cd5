"""Starting a keeper, and gathering a bounded part of what its command prints."""

import os
import pickle
import selectors
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from surefoot.tools.context import ToolContext
from surefoot.toolsets.shell import keeper

_GLANCE = 0.05  # Seconds between looks at the clock and at cancellation.
_START = f"""
import sys
sys.path.append(sys.argv[1])
import surefoot
sys.path.pop()
from {keeper.__name__} import keep
keep(int(sys.argv[2]))
"""


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None  # None if it was stopped.
    stdout: str
    stderr: str


class _Output:
    """The start and the end of a stream, as errors come last."""

    def __init__(self, most: int) -> None:
        self._head_size, self._tail_size = most // 2, most - most // 2
        self._head, self._tail = bytearray(), bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._tail_size or None]
        self._size += len(data)

    def __str__(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} bytes left out: see output_bytes]\n" if missing else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def holding(data: bytes, files: ExitStack) -> int:
    """A handle on a nameless file with this content, which no crash can leave behind."""
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


def run(job: keeper.Job, timeout: float, output_bytes: int, context: ToolContext) -> Outcome:
    """It returns only when every process of the command has ended."""
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as report:
        try:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, Path(__file__).parents[3], str(writing)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[writing, job.stdin, *job.handles],
                start_new_session=True,  # A signal to our whole group must leave it to clean up.
            )
        finally:
            os.close(writing)
        with process:
            stdout, stderr = _Output(output_bytes), _Output(output_bytes)
            _follow(process, job, report.fileno(), (stdout, stderr), time.monotonic() + timeout, context)
        verdict = report.read().decode()
    if not verdict:  # The engine takes this kind of error to leave the step in doubt.
        raise ConnectionAbortedError(f"The process that watched the command was lost. {str(stderr)[-300:]}".strip())
    return Outcome(int(verdict) if verdict.isdigit() else None, str(stdout), str(stderr))


def _follow(
    process: "subprocess.Popen[bytes]",
    job: keeper.Job,
    report: int,
    outputs: tuple[_Output, _Output],
    deadline: float,
    context: ToolContext,
) -> None:
    assert process.stdin and process.stdout and process.stderr
    lifeline = process.stdin.fileno()
    with suppress(BrokenPipeError), open(lifeline, "wb", closefd=False) as pipe:
        pickle.dump(job, pipe)
    with selectors.DefaultSelector() as selector:
        selector.register(report, selectors.EVENT_READ)
        for stream, output in zip((process.stdout, process.stderr), outputs, strict=True):
            selector.register(stream, selectors.EVENT_READ, output)
        is_over = is_stopping = False
        while selector.get_map():
            is_late = context.cancelled or time.monotonic() > deadline
            if is_late and not is_stopping:
                is_stopping = True
                with suppress(BrokenPipeError):
                    os.write(lifeline, b"!")
            ready = selector.select(0 if is_over else _GLANCE)
            for key, _ in ready:
                if key.data and (data := os.read(key.fd, 1 << 20)):
                    key.data.add(data)
                else:
                    selector.unregister(key.fileobj)
            if is_over and (is_late or not ready):  # Something that the keeper could not end may hold the pipes.
                return
            is_over = report not in selector.get_map()
