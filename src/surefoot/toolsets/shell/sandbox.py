"""The bubblewrap sandbox. It starts empty, and is given the system's programs to read and one folder to write in."""

import glob
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.toolsets.folder.paths import Folder, is_store
from surefoot.toolsets.folder.protection import PRIVATE, Level
from surefoot.toolsets.shell.keeper import Job, Survey

_log = logging.getLogger("surefoot.shell")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc, which holds passwords and private keys.
_SETTINGS = """
    alternatives ld.so.* passwd group nsswitch.conf hosts localtime timezone os-release protocols services mime.types
    fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs crypto-policies
    java* python3* perl R
"""
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_GIT_KEYS = re.compile(rb"(?<=://)[^/@\s]+@|^[ \t]*(?:extraheader|helper|\w*pass\w*|\w*token)[ \t]*=.*", re.I | re.M)
# To git, a tracked file that is hidden would look emptied, so a diff would print it and a commit would wipe it.
_GIT_ATTRIBUTES = "/tmp/home/.gitattributes"
_GIT_SETTINGS = {
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": _GIT_ATTRIBUTES,
    "GIT_CONFIG_KEY_1": "filter.hidden.clean",
    "GIT_CONFIG_VALUE_1": "git cat-file blob :%f 2>/dev/null || true",
}
_MOST_PROTECTED = 500  # Each takes a mount, and may take an open file.


def find_sandbox(folder: Folder, network: bool, readable: list[str]) -> "Sandbox | None":
    """A sandbox that really starts here; else None, with a warning that says why."""
    places = [os.path.abspath(os.path.expanduser(path)) for path in readable]
    if missing := [path for path in places if not os.path.exists(path)]:
        raise SurefootError(f"readable names {missing[0]}, which does not exist. Correct the path.")
    trusted = [place for place in os.get_exec_path() if os.path.isabs(place) and not _is_within(place, folder.root)]
    if program := shutil.which("bwrap", path=os.pathsep.join(trusted)):
        sandbox = Sandbox(program, folder, network, places)
        if (fault := sandbox.fault()) is None:
            return sandbox
    else:
        fault = "bubblewrap (bwrap) is not installed"
    _log.warning("There is no sandbox, so each shell command needs approval: %s", fault)
    return None


class Sandbox:
    """Makes the bubblewrap command lines for one folder."""

    def __init__(self, program: str, folder: Folder, network: bool, readable: list[str]) -> None:
        self.network = network
        self._program = program
        self._folder = folder
        path = _search_path()
        self.variables = {"HOME": "/tmp/home", "TMPDIR": "/tmp", "PATH": os.pathsep.join(path)} | _GIT_SETTINGS
        self._base = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        self._base += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/tmp/home"]
        self._base += ["--share-net", *_showing("/etc/resolv.conf")] if network else []
        for place in _SYSTEM:
            self._base += ["--symlink", os.readlink(place), place] if os.path.islink(place) else _showing(place)
        settings = (file for pattern in _SETTINGS.split() for file in glob.glob(f"/etc/{pattern}"))
        toolchains = (place for place in _toolchains(path) if not _is_within(place, folder.root))
        for place in sorted({*settings, *toolchains, *readable}):
            self._base += _showing(place)

    def fault(self) -> str | None:
        """Why the sandbox does not start, or None.

        Containers and security modules often forbid the namespaces that an installed bubblewrap needs.
        """
        try:
            words = [self._program, *self._base, "--remount-ro", "/", "/bin/sh", "-c", ":"]
            ended = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=60)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{self._program} does not start ({type(error).__name__})"
        said = " ".join(ended.stderr.decode(errors="replace").split())[-300:]
        return (said or f"bwrap ended with status {ended.returncode}") if ended.returncode else None

    def job(self, words: list[str], env: dict[str, str], files: ExitStack) -> Job:
        root = self._folder.root
        survey, levels = self._survey()
        job = Job([], {}, root, survey=survey)

        def handle(data: bytes) -> str:
            job.handles.append(holding(data, files))
            return str(job.handles[-1])

        options = [*self._base, "--bind", str(root), str(root), "--chdir", str(root)]
        # A mount point cannot be renamed, so nothing can take the place of a protected file by moving its folder.
        pinned = {parent for path in levels for parent in path.parents if root in parent.parents}
        for path in sorted(pinned | levels.keys()):
            place, level = str(path), levels.get(path)
            if level is None:
                options += [] if levels.keys() & path.parents else ["--bind", place, place]
            elif level == "read-only":
                options += ["--ro-bind", place, place]
            elif path.is_dir():
                options += ["--tmpfs", place, "--remount-ro", place]
            else:
                options += ["--ro-bind-data", handle(_stand_in(path)), place]
        options += ["--ro-bind-data", handle(_git_attributes(levels)), _GIT_ATTRIBUTES, "--remount-ro", "/"]
        for name, value in env.items():
            options += ["--setenv", name, value]
        # In a file, as any user can see a process's arguments, and these hold the secrets.
        job.words = [self._program, "--args", handle(b"".join(os.fsencode(word) + b"\0" for word in options)), *words]
        return job

    def _survey(self) -> tuple[Survey, dict[Path, Level]]:
        """The folder's survey, and all that needs a mount."""
        root, protection = self._folder.root, self._folder.protection
        hidden: list[Path] = []

        def look_at(entry: os.DirEntry[str]) -> None:
            with suppress(OSError):
                status, path = entry.stat(follow_symlinks=False), entry.path
                if stat.S_ISSOCK(status.st_mode) or stat.S_ISFIFO(status.st_mode):  # Some program outside listens.
                    hidden.append(Path(path))
                elif status.st_size and status.st_size % 512 == 0 and not entry.is_symlink() and is_store(Path(path)):
                    hidden.extend([Path(path), *_side_files(path)])
                elif not entry.is_symlink() and protection.hides_content(Path(path)):
                    hidden.append(Path(path))

        if (root / PRIVATE).is_symlink():
            raise SurefootError(f"{PRIVATE} leads elsewhere through a link. Make it a real folder.")
        with suppress(OSError):  # The folder is read-only.
            (root / PRIVATE).mkdir(0o700, exist_ok=True)
        protection.refresh()
        survey = Survey(protection, look_at)
        levels = {path: level for path, level in survey.levels.items() if not path.is_symlink()}
        levels.update(dict.fromkeys(hidden, "hidden"))
        if len(levels) > _MOST_PROTECTED:
            raise SurefootError(f"The folder holds over {_MOST_PROTECTED} protected files. Choose a smaller folder.")
        return survey, levels


def _side_files(store: str) -> Iterator[Path]:
    """A store's side files, made empty if they are missing.

    SQLite would apply a forged one to the store. It ignores empty ones, which can be shielded.
    """
    for path in (Path(store + ending) for ending in ("-wal", "-shm", "-journal")):
        with suppress(OSError):  # Never opened if it exists: closing it would drop this process's locks.
            path.touch(0o600, exist_ok=False)
        if path.exists():
            yield path


def _stand_in(path: Path) -> bytes:
    """What a hidden file seems to hold. Git needs its settings, and gets them without their keys."""
    if path.name == "config" and ".git" in path.parts and path.is_file():
        with suppress(OSError):
            return _GIT_KEYS.sub(b"", path.read_bytes())
    return b""


def _git_attributes(levels: dict[Path, Level]) -> bytes:
    """Git's attributes for the hidden files.

    Git is to take each hidden file as it is in the index, and to show none of its versions as text.
    """
    patterns = set()
    for path in (path for path, level in levels.items() if level == "hidden" and ".git" not in path.parts):
        repository = next((parent for parent in path.parents if (parent / ".git").exists()), None)
        if repository:
            name = re.sub(rb"[^\w./-]", b"?", os.fsencode(path.relative_to(repository)))
            patterns.add(b"/" + name + b"/**" * path.is_dir())
    return b"".join(pattern + b" -diff filter=hidden\n" for pattern in sorted(patterns))


def _showing(place: str) -> list[str]:
    return ["--ro-bind-try", place, place]


def _is_within(path: str, folder: str | Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder)


def _is_system(path: str) -> bool:
    return any(Path(path).is_relative_to(system) for system in _SYSTEM)


def _search_path() -> list[str]:
    """The user's own programs, then this Python, then the system's. Shims are left out, as they need a home."""
    places = [os.path.normpath(place) for place in os.get_exec_path() if os.path.isabs(place)]
    places = [place for place in places if os.path.basename(place) in ("bin", "sbin", ".bin")]
    own = [place for place in places if not _is_system(place)]
    return list(dict.fromkeys([*own, os.path.dirname(sys.executable), *places, "/usr/bin", "/bin"]))


def _toolchains(path: list[str]) -> Iterator[str]:
    """Each folder of programs, with the libraries beside it, but not their parent, which may hold keys."""
    for programs in {folder for place in path for folder in (place, *_pythons_behind(place))}:
        if not _is_system(programs) and os.path.basename(programs) in ("bin", "sbin"):
            yield programs
            beside = (os.path.join(os.path.dirname(programs), name) for name in _BESIDE_PROGRAMS)
            yield from (place for place in beside if os.path.exists(place) and not _is_system(place))


def _pythons_behind(programs: str) -> Iterator[str]:
    """The folders that a folder's Pythons link to. A virtual environment's Python is a link to another."""
    for name in ("python", "python3"):
        if os.path.islink(link := os.path.join(programs, name)):
            yield os.path.dirname(os.path.normpath(os.path.join(programs, os.readlink(link))))
            yield os.path.dirname(os.path.realpath(link))


def holding(data: bytes, files: ExitStack) -> int:
    """A handle on a nameless file with this content, which no crash can leave behind."""
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()
