"""The supervisor of a shell command: it runs the command, clears up after it and reports how it ended.

It starts for every command, with no site packages, so it imports little.
"""

import os
import pickle
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from surefoot.toolsets.folder.protection import PRIVATE, Level, Protection
from surefoot.util import supervisor


@dataclass
class Job:
    """A command to run, and what it is given."""

    words: list[str]
    env: dict[str, str]
    folder: Path
    stdin: int = subprocess.DEVNULL
    handles: list[int] = field(default_factory=list)
    survey: "Survey | None" = None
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


# Protected files. A mount can shield only what exists. So if a command makes a protected file, such as a
# `surefoot.toml` that names its own code as a tools file, that is moved away when it ends.

_PACKAGES = {"node_modules", "site-packages"}  # Large, and other people's.
_GIT_BULK = {"objects", "refs", "logs", "lfs"}


class Survey:
    """What is protected in a folder before a command runs."""

    def __init__(self, protection: Protection, look_at: Callable[[os.DirEntry[str]], None]) -> None:
        """`look_at` is shown every other file."""
        self._protection = protection
        self.levels = dict(self._find(look_at))
        self._links = {path: _target(path) for path in self.levels}

    def take_away_new(self) -> Iterator[str]:
        """Move away the protected files that the command made, and give a line about each."""
        root = self._protection.root
        with suppress(OSError):
            _open_up(root)
        held = Path(PRIVATE, "held", os.urandom(4).hex())
        for path, _ in list(self._find(lambda _: None)):
            if not os.path.lexists(path) or (path in self._links and self._links[path] == _target(path)):
                continue
            name = path.relative_to(root)
            try:
                _open_up(path.parent)
                _open_up(path)
                (root / held / name).parent.mkdir(parents=True, exist_ok=True)
                _move(path, root / held / name)
                yield f"{name} is protected, so it was moved to {held / name}. The setting `allow` lifts that."
            except OSError as error:
                yield f"{name} is protected, but could not be moved away: {error.strerror}. Remove it."

    def _find(self, look_at: Callable[[os.DirEntry[str]], None]) -> Iterator[tuple[Path, Level]]:
        """Each path that is more protected than the folder that it is in, after that folder."""
        waiting: list[tuple[Path, str, Level | None]] = [(self._protection.root, "", None)]
        while waiting:
            folder, prefix, above = waiting.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except FileNotFoundError:
                continue
            except OSError:  # Whatever it holds, a command could open it up.
                yield folder, "hidden"
                continue
            for entry in entries:
                level = self._protection.level(prefix + entry.name)
                if level and level != above:
                    yield Path(entry.path), level
                if level == "hidden":
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    look_at(entry)
                elif entry.name not in _PACKAGES and not (entry.name in _GIT_BULK and ".git" in folder.parts):
                    waiting.append((Path(entry.path), f"{prefix}{entry.name}/", level))


def _target(path: Path) -> str | None:
    """A link's target, or None. A link cannot be shielded by a mount, so it may have been replaced."""
    return os.readlink(path) if path.is_symlink() else None


def _open_up(path: Path) -> None:
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        path.chmod(stat.S_IMODE(mode) | 0o700)


def _move(path: Path, place: Path) -> None:
    import shutil  # Seldom needed, and slow to import.

    shutil.move(path, place)
