"""Running an engine in a folder of its own, within the limits, so that nothing is left behind."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from surefoot.errors import SurefootError
from surefoot.world.solving.outcomes import Allowance

_POLL, _MEMORY_POLL = 0.01, 0.1


@dataclass(frozen=True)
class Ended:
    status: int
    plan: str | None  # The text of the file `plan`.
    last_words: str


def run(command: Sequence[str], files: Mapping[str, str], allowance: Allowance) -> Ended:
    allowance.check()
    try:
        folder = Path(tempfile.mkdtemp(prefix="surefoot-solve-"))
        try:
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8")
            status = _supervise(command, folder, allowance)
            if status:
                allowance.check()  # An engine that ran out of time by its own clock has not failed.
            plan = (folder / "plan").read_text("utf-8") if (folder / "plan").exists() else None
            said = [(folder / name).read_text("utf-8", "replace").strip() for name in ("errors", "log")]
            return Ended(status, plan, (said[0] or said[1]).rpartition("\n")[2][:300])
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise SurefootError(f"Cannot run the solver: {error}. Check the folder for temporary files.") from None


def _supervise(command: Sequence[str], folder: Path, allowance: Allowance) -> int:
    warden = [sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py")), str(folder)]
    # Aries logs to a temporary file, and talks to its own server on this machine.
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)) | {"no_grpc_proxy": "127.0.0.1"}
    environment["PYTHONHASHSEED"] = "0"  # The same problem gets the same plan.
    with open(folder / "log", "wb") as log, open(folder / "errors", "wb") as errors:
        process = subprocess.Popen(
            [*warden, *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
    family: set[psutil.Process] = set()
    try:
        next_look = time.monotonic() + _MEMORY_POLL
        while process.poll() is None:
            time.sleep(_POLL)
            allowance.check()
            if time.monotonic() > next_look:
                family |= _descendants(process.pid)
                allowance.check(sum(map(_resident, family)))
                next_look = time.monotonic() + _MEMORY_POLL
        return process.returncode
    finally:
        _end(process, family)


def _end(process: "subprocess.Popen[bytes]", family: set[psutil.Process]) -> None:
    if process.poll() is None:
        family |= _descendants(process.pid)
    if process.stdin:
        process.stdin.close()  # The warden's cue.
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    for member in family:  # Windows has no process groups for the warden to end.
        with suppress(psutil.Error):
            member.kill()
    process.kill()
    process.wait()
    deadline = time.monotonic() + 5
    while any(map(_resident, family)) and time.monotonic() < deadline:
        time.sleep(_POLL)


def _descendants(pid: int) -> set[psutil.Process]:
    with suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss if process.is_running() else 0
    return 0
