"""The folder's boundary. Every path that a tool touches comes through here."""

import os
import sqlite3
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.text import path_of
from surefoot.toolsets.folder.protection import PRIVATE, Protection
from surefoot.toolsets.options import FolderLimits, Paths, require_encoding, texts
from surefoot.util.english import suggest

_STORE_ID = 0x53555245
_SIDE_FILES = ("-wal", "-shm", "-journal")
_ALLOWING = "Only the user can lift that, with the setting `allow`."
_CLUTTER = {"node_modules", "__pycache__"}


class Folder:
    """A folder that tools may use, with its limits and protected files."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        limits: FolderLimits,
        allow: Paths = (),
        protect: Paths = (),
        encoding: str | None = None,
    ) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(path_of(path))))
        if not isinstance(limits, FolderLimits):
            raise SurefootError(f"limits must be a FolderLimits, such as FolderLimits(files=500), not {limits!r:.80}.")
        require_encoding(encoding)
        self.limits, self.encoding = limits, encoding
        if not os.path.isdir(self.root):
            cause = "is not a folder" if os.path.exists(self.root) else "does not exist"
            raise SurefootError(f"{path} {cause}. Name the folder that holds your files.")
        self.protection = Protection(self.root, texts("allow", allow), texts("protect", protect))

    def locate(self, name: str, *, to_write: bool = False, own: bool = False) -> Path:
        """Where `name` really is, with links followed. It need not exist. A run's `own` file may hold a key."""
        try:
            spelled = self.root / self._as_stored(name)
            path = Path(os.path.realpath(spelled))
        except ValueError:
            raise SurefootError(f"{name!r} is not a valid path. Give one such as notes/a.txt.") from None
        if not path.is_relative_to(self.root):
            raise SurefootError(f"{name!r} leads outside the folder. Give a path inside it.")
        if PRIVATE in map(str.casefold, path.relative_to(self.root).parts) or _belongs_to_store(path):
            raise SurefootError(f"{name!r} is reserved for Surefoot's own records. Use another path.")
        # A link passes on its own name's protection, as well as its target's.
        ways = {path, Path(os.path.abspath(spelled)), Path(os.path.realpath(spelled.parent), spelled.name)}
        levels = {self.protection.level(self.name(way)) for way in ways if self.root in way.parents}
        if "hidden" in levels or (not own and self.protection.hides_content(path)):
            raise SurefootError(f"{name!r} is protected, as it may hold keys or settings. {_ALLOWING}")
        if "read-only" in levels and to_write:
            raise SurefootError(f"{name!r} is protected, as it could run code outside the sandbox. {_ALLOWING}")
        return path

    def file(self, name: str) -> Path:
        """Where the existing, ordinary file `name` is."""
        path = self.locate(name)
        if os.path.isfile(path):
            return path
        if os.path.lexists(path):
            raise SurefootError(f"{name!r} is not a file. Call list_files to see the files.")
        near = suggest(name, (known for known, _ in islice(self.walk(), 2_000)), any_case=True)
        raise SurefootError(f"There is no file {name!r}.{near or ' Call list_files to see the files.'}")

    def target(self, name: str) -> Path:
        """Where the file `name` would be written, by the protection as it was last refreshed."""
        path = self.locate(name, to_write=True)
        if name.endswith(("/", "\\")) or (os.path.lexists(path) and not path.is_file()):
            raise SurefootError(f"{name!r} is not a file. Give a file's path, such as notes/a.txt.")
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise SurefootError(f"{name!r} is read-only. Write to another path.")
        return path

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def walk(self, start: Path | None = None, *, hidden: bool = False) -> Iterator[tuple[str, Path]]:
        """Each file's name and real place, shallowest first. Links to folders are not entered, so none loops."""
        waiting = deque([start or self.root])
        while waiting:
            folder = waiting.popleft()
            prefix = "" if folder == self.root else self.name(folder) + "/"
            for entry in _entries(folder):
                if entry.name.casefold() == PRIVATE or (not hidden and _is_hidden(entry.name)):
                    continue
                if entry.is_symlink():
                    with suppress(SurefootError):
                        if os.path.isfile(target := self.locate(prefix + entry.name)):
                            yield prefix + entry.name, target
                elif entry.is_dir():
                    waiting.append(Path(entry.path))
                elif entry.is_file() and self._is_open(prefix + entry.name, path := Path(entry.path)):
                    yield prefix + entry.name, path

    def _is_open(self, name: str, path: Path) -> bool:
        is_hidden = self.protection.level(name) == "hidden" or self.protection.hides_content(path)
        return not is_hidden and not _belongs_to_store(path)

    def _as_stored(self, name: str) -> str:
        """A name as the disk spells it.

        macOS writes accents as separate characters, and Windows users type backslashes.
        """
        slashed = name.replace("\\", "/")
        spellings = (name, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
        return next((spelling for spelling in spellings if os.path.lexists(self.root / spelling)), slashed)


def open_sqlite(path: Path) -> sqlite3.Connection:
    """A read-only connection. An idle database is opened as immutable, which leaves no side files behind."""
    in_use = any(os.path.exists(f"{path}{ending}") for ending in ("-wal", "-journal"))
    return sqlite3.connect(f"{path.as_uri()}?{'mode=ro' if in_use else 'mode=ro&immutable=1'}", uri=True, timeout=2)


def _belongs_to_store(path: Path) -> bool:
    for ending in _SIDE_FILES:
        if path.name.lower().endswith(ending) and is_store(Path(os.path.realpath(str(path)[: -len(ending)]))):
            return True
    return is_store(path)


def is_store(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        if path.stat().st_size % 512 == 0:
            # It may be in use, so ask SQLite: closing a plain handle would drop this process's locks on it.
            try:
                with closing(open_sqlite(path)) as database:
                    return bool(database.execute("PRAGMA application_id").fetchone()[0] == _STORE_ID)
            except sqlite3.Error as error:
                if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    return True  # It cannot be told, so keep away.
        with path.open("rb") as file:  # A damaged store is still one.
            header = file.read(72)
        return header.startswith(b"SQLite format 3\0") and header[68:] == _STORE_ID.to_bytes(4)
    except OSError:
        return False


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _CLUTTER
