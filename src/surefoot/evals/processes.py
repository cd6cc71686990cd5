"""The command's side of a case's process: starting it, serving its models, and ending it when time is up."""

import asyncio
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from surefoot.errors import SurefootError
from surefoot.evals.recordings import Call, Traits
from surefoot.evals.trial import CaseJob, Outcome
from surefoot.evals.wire import Message, messages, send
from surefoot.models.base import Message as Turn
from surefoot.models.base import Model, ModelError, Request
from surefoot.models.roles import resolve
from surefoot.util import supervisor

_LOAD_SECONDS = 120  # At least, for the user's imports and servers.
_EXIT_SECONDS = 5


class Models:
    """The live models that the command serves to cases. Each is loaded once."""

    def __init__(self) -> None:
        self._models: dict[str, Model] = {}
        self._lock = asyncio.Lock()

    async def find(self, name: str, secrets: Mapping[str, str]) -> None:
        await asyncio.to_thread(resolve, name, secrets)

    async def open(self, name: str, secrets: Mapping[str, str]) -> Traits:
        async with self._lock:
            try:
                if name not in self._models:
                    model = await asyncio.to_thread(resolve, name, secrets)
                    if name.strip().partition(":")[0] == "local":  # No case's time is to include a download.
                        await model.complete(Request("", [Turn("user", "Hello")], max_tokens=1))
                    self._models[name] = model
                return await asyncio.to_thread(Traits.of, self._models[name])
            except ModelError as error:
                raise SurefootError(str(error)) from None

    def __getitem__(self, name: str) -> Model:
        return self._models[name]

    def let_go(self, name: str) -> None:
        """Unload a model, as two local ones may not fit in memory together."""
        if (model := self._models.pop(name, None)) and name.strip().partition(":")[0] == "local":
            from surefoot.models.local.host import release

            release(vars(model)["_source"])


@dataclass
class CaseReport:
    """All that a case's process has said, which stands even if it then dies."""

    outcome: Outcome = field(default_factory=Outcome)
    model: str | None = None  # These three are known once its run has begun.
    strategy: str | None = None
    goal: str | None = None  # Without secrets.
    calls: dict[int, Call] = field(default_factory=dict)
    traits: dict[str, Traits] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)


class Worker:
    """Runs one case at a time. Its process starts with the first, and again after one had to be killed."""

    def __init__(self, models: Models, scratch: str, say: Callable[[str], None]) -> None:
        self._models = models
        self._scratch = scratch
        self._say = say
        self._process: _Process | None = None
        self._asks: dict[int, asyncio.Task[None]] = {}

    async def run(self, job: CaseJob, on_began: Callable[[], None]) -> CaseReport:
        if self._process is None:
            self._process = _Process(self._scratch, self._say)
            if await self._process.inbox.get() is None:
                raise SurefootError(f"Cannot start a process for the cases. {_death(await self.close())}")
        process, report = self._process, CaseReport()
        try:
            await self._follow(process, job, report, on_began)
        finally:
            while self._asks:
                self._asks.popitem()[1].cancel()
        if self._process:
            process.send(None, None)
            with suppress(TimeoutError):
                if await asyncio.wait_for(process.inbox.get(), _EXIT_SECONDS) == ("ready",):
                    return report
            await self.close()
        return report

    async def _follow(
        self, process: "_Process", job: CaseJob, report: CaseReport, on_began: Callable[[], None]
    ) -> None:
        loading = limit = max(job.timeout, _LOAD_SECONDS)
        started, asks = time.monotonic(), self._asks
        process.send(sys.path, job)
        while True:
            try:
                message = await asyncio.wait_for(process.inbox.get(), started + limit - time.monotonic())
            except TimeoutError:
                await self.close()
                reason = f"It did not end within {limit:g} s, the time limit."
                report.outcome = Outcome(status="timed out", reason=reason, seconds=limit)
                return
            match message:
                case "clock", seconds:
                    started, limit = time.monotonic(), seconds or loading
                case "began", model, strategy, goal:
                    report.model, report.strategy, report.goal = model, strategy, goal
                    started, limit = time.monotonic(), job.timeout
                    on_began()
                case "uses", stamps, traits:
                    report.stamps, report.traits = stamps | report.stamps, traits
                case "call", number, call:
                    report.calls[number] = call
                case "find" | "open" as kind, number, name, secrets:
                    paused = time.monotonic()
                    try:
                        process.send(number, await getattr(self._models, kind)(name, secrets))
                    except SurefootError as error:
                        process.send(number, error)
                    started += time.monotonic() - paused
                case "ask", number, name, request:
                    asks[number] = asyncio.create_task(self._answer(process, number, name, request))
                case "drop", number:
                    asks.pop(number).cancel()
                case "end", outcome:
                    report.outcome = outcome
                    return
                case _:
                    seconds = time.monotonic() - started
                    report.outcome = Outcome(status="crashed", reason=_death(await self.close()), seconds=seconds)
                    return

    async def _answer(self, process: "_Process", number: int, name: str, request: Request) -> None:
        try:
            process.send(number, await self._models[name].complete(request, lambda text: process.send(number, text)))
        except Exception as error:
            process.send(number, error if isinstance(error, ModelError) else ModelError(f"{name} failed: {error!r}"))

    async def close(self) -> int:
        process, self._process = self._process, None
        return await asyncio.to_thread(process.end) if process else 0


def _death(status: int) -> str:
    with suppress(ValueError):
        return f"Its process was killed by {signal.Signals(status - 128 if status > 0 else -status).name}."
    return f"Its process exited with status {status}."


class _Process:
    """A worker's process and its pipes.

    Each pipe has a thread, as a case may stop reading, or leave a child that holds one open.
    """

    def __init__(self, scratch: str, say: Callable[[str], None]) -> None:
        self.inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._loop = asyncio.get_running_loop()
        self._say = say
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "surefoot.evals.worker", str(os.getpid()), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is the command's to handle.
        )
        self._threads = [
            threading.Thread(target=work, args=[pipe], daemon=True)
            for work, pipe in ((self._write, child.stdin), (self._read, child.stdout), (self._echo, child.stderr))
        ]
        for thread in self._threads:
            thread.start()

    def send(self, *message: Any) -> None:
        self._outbox.put(message)

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while message := self._outbox.get():
                send(pipe, message)

    def _read(self, pipe: IO[bytes]) -> None:
        with suppress(RuntimeError), pipe:  # The loop may have closed.
            try:
                for message in messages(pipe):
                    self._loop.call_soon_threadsafe(self.inbox.put_nowait, message)
            finally:
                self._loop.call_soon_threadsafe(self.inbox.put_nowait, None)

    def _echo(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(65_536):
                self._say(line.decode(errors="backslashreplace").rstrip("\r\n").expandtabs(4))

    def end(self) -> int:
        self._outbox.put(None)
        status = supervisor.end(self._child)
        self._threads[-1].join(1)
        return status
