"""The supervisor of a shell command: it runs the command, clears up after it and reports how it ended.

It starts for every command, with no site packages, so it imports little.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from surefoot.toolsets.shell.survey import Survey
from surefoot.util import supervisor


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
    watch = supervisor.Watch(job.owner, lifeline=0)
    try:
        code = supervisor.run(job.words, watch, stdin=job.stdin, env=job.env, cwd=job.folder, pass_fds=job.handles)
    except OSError as error:
        _tell(2, f"Cannot start the command: {error}\n")
        return _tell(report, "126")
    for note in job.survey.take_away_new() if job.survey else ():
        _tell(2, f"\nsurefoot: {note}\n")
    return _tell(report, "stopped" if code is None else str(supervisor.exit_status(code)))


def _tell(handle: int, text: str) -> None:
    with suppress(OSError):  # The owner has gone.
        os.write(handle, text.encode(errors="replace"))
