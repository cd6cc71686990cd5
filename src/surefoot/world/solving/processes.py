"""Running an engine in a folder of its own, within the limits, so that nothing is left behind."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from surefoot.errors import SurefootError
from surefoot.util import supervisor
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
    # Aries logs to a temporary file, and talks to its own server on this machine.
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)) | {"no_grpc_proxy": "127.0.0.1"}
    environment["PYTHONHASHSEED"] = "0"  # The same problem gets the same plan.
    with open(folder / "log", "wb") as log, open(folder / "errors", "wb") as errors:
        process = subprocess.Popen(
            supervisor.supervised(command, scratch=str(folder)),
            cwd=folder,
            stdin=subprocess.DEVNULL,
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
                family |= supervisor.descendants(process.pid)
                allowance.check(supervisor.memory(family))
                next_look = time.monotonic() + _MEMORY_POLL
        return process.returncode
    finally:
        supervisor.end(process, family | supervisor.descendants(process.pid) if process.poll() is None else family)
