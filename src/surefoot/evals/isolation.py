"""Isolating a case: its own stores, folders and modules, and stamps that show whether the real ones have changed."""

import hashlib
import importlib.util
import inspect
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from surefoot import loading
from surefoot.agent import Agent
from surefoot.errors import SurefootError
from surefoot.loading import run_file
from surefoot.models import roles
from surefoot.models.base import Model
from surefoot.text import path_of
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.protection import PRIVATE
from surefoot.toolsets.options import texts
from surefoot.util.english import suggest

_MOST_BYTES, _MOST_FILES = 2 * 10**9, 100_000
_LIBRARIES = (os.path.join(sysconfig.get_path("stdlib"), ""), os.path.join(Path(__file__).parent.parent, ""))


def isolate(copies: "Copies", resolve: Callable[[Any, Mapping[str, str]], Model]) -> None:
    """Give every agent that this process makes the case's own store, folders, modules and models, and no cluster.

    Rebuilding the user's agent would come too late: their file may use it as it is imported, and a tool may make
    another. So the constructors are wrapped, for good, in a process that ends with the case.
    """

    def agent_arguments(given: dict[str, Any]) -> dict[str, Any]:
        return {"store": copies.store(given["store"]), "cluster": None}

    def folder_arguments(given: dict[str, Any]) -> dict[str, Any]:
        if not os.path.isdir(real := Path(os.path.realpath(os.path.expanduser(path_of(given["path"]))))):
            return {}  # The folder says what is wrong.
        rules = {name: copies.patterns(real, texts(name, given[name])) for name in ("allow", "protect")}
        return {"path": copies.folder(real), **rules}

    _override_arguments(Agent, agent_arguments)
    _override_arguments(Folder, folder_arguments)
    patch.object(roles, "resolve", resolve).start()
    patch.object(loading, "run_file", module_at).start()


def _override_arguments(kind: Any, overrides: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    construct = kind.__init__

    @wraps(construct)
    def overridden(*positional: Any, **named: Any) -> None:
        call = inspect.signature(construct).bind(*positional, **named)
        call.apply_defaults()
        call.arguments.update(overrides(call.arguments))
        construct(*call.args, **call.kwargs)

    kind.__init__ = overridden


class Copies:
    """A case's copies of stores and folders. `hidden` files, such as the one with the answers, are left out."""

    def __init__(self, scratch: Path, hidden: Collection[str], first_store: str) -> None:
        self.folders: dict[Path, Path] = {}  # By the real one.
        self.stamps: dict[str, str] = {}
        self._scratch = scratch
        self._hidden = hidden
        self._first_store = first_store
        self._stores: dict[str, Path] = {}

    def store(self, location: object) -> Path:
        name = f"in memory {len(self._stores)}" if location == ":memory:" else str(location)
        if name not in self._stores:
            self._stores[name] = self._scratch / f"store-{len(self._stores)}.db"
            shutil.copy(self._first_store, self._stores[name])
        return self._stores[name]

    def patterns(self, real: Path, patterns: Iterable[str]) -> list[str]:
        """A folder's `allow` or `protect`, with each absolute path also pointed at the folder's copy."""
        copy, moved = self.folder(real), []
        for pattern in patterns:
            whole = Path(os.path.expanduser(pattern))
            forms = [whole, whole.parent.resolve() / whole.name, whole.resolve()] if whole.is_absolute() else []
            moved += [pattern, *(str(copy / form.relative_to(real)) for form in forms if form.is_relative_to(real))]
        return moved

    def folder(self, real: Path) -> Path:
        if real.is_relative_to(self._scratch):
            return real
        for outer, copy in self.folders.items():
            if real.is_relative_to(outer) and (inner := copy / real.relative_to(outer)).is_dir():
                return inner
        copy = self._scratch / f"folder-{len(self.folders)}" / real.name
        try:
            entries = list(_entries(real, self._hidden))
            self.stamps[str(real)] = _stamp_of_entries(entries)
            copy.mkdir(parents=True)
            for entry in entries:
                _copy(entry, real, copy)
        except OSError as error:
            raise SurefootError(f"Cannot copy {error.filename or real} for a case: {error.strerror}.") from None
        self.folders[real] = copy
        return copy


def _entries(root: Path, hidden: Collection[str]) -> Iterator[os.DirEntry[str]]:
    """The entries to copy, each after its folder. A home folder's settings would lose their protection in a copy."""
    waiting, home, size, count = [str(root)], os.path.realpath(os.path.expanduser("~")), 0, 0
    while waiting:
        with os.scandir(folder := waiting.pop()) as listing:
            found = sorted(listing, key=lambda entry: entry.name)
        for entry in found:
            if entry.name in (PRIVATE, "__pycache__") or entry.path in hidden or (folder, entry.name[0]) == (home, "."):
                continue
            size, count = size + entry.stat(follow_symlinks=False).st_size, count + 1
            if size > _MOST_BYTES or count > _MOST_FILES:
                most = f"{_MOST_BYTES // 10**9} GB or {_MOST_FILES:,} files"
                raise SurefootError(
                    f"{root} holds more than {most}, too much to copy for each case. Name a part of it."
                )
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            yield entry


def _copy(entry: os.DirEntry[str], real: Path, copy: Path) -> None:
    place = copy / Path(entry.path).relative_to(real)
    if entry.is_symlink():  # It must not lead back into the real folder.
        target = Path(os.path.realpath(entry.path))
        place.symlink_to(copy / target.relative_to(real) if target.is_relative_to(real) else target)
    elif entry.is_dir():
        place.mkdir()
    elif entry.is_file():
        shutil.copy2(entry.path, place)


def _stamp_of_entries(entries: Sequence[os.DirEntry[str]]) -> str:
    files = ((entry.path, entry.stat(follow_symlinks=False)) for entry in entries if not entry.is_dir())
    return hashlib.sha256(ascii([(path, each.st_size, each.st_mtime_ns) for path, each in files]).encode()).hexdigest()


def stamp(path: str, hidden: Collection[str] = ()) -> str:
    """A digest that changes when the file, or anything in the folder, does."""
    try:
        if os.path.isdir(path):
            return _stamp_of_entries(list(_entries(Path(path), hidden)))
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except (OSError, SurefootError):
        return ""


def _modules() -> Iterator[tuple[str, ModuleType]]:
    """The user's loaded modules, each with its file."""
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and "-packages" not in file and not file.startswith(_LIBRARIES):
            yield os.path.realpath(file), module


def stamps_of_code() -> dict[str, str]:
    return {file: stamp(file) for file, _ in _modules()}


def module_at(file: Path, writable: str | None = None) -> ModuleType:
    """One module for a file, whether it is named or imported, so that a check sees the state that the tools left."""
    full = os.path.realpath(file)
    if module := dict(_modules()).get(full):
        return module
    module = run_file(file, writable)
    with suppress(ImportError, ValueError):
        if file.stem.isidentifier() and file.stem not in sys.modules:
            spec = importlib.util.find_spec(file.stem)
            if spec is None or os.path.realpath(spec.origin or "") == full:
                sys.modules[file.stem] = module
    return module


def named(reference: str, folder: str = "") -> Any:
    """What FILE.py:NAME stands for."""
    path, _, name = reference.rpartition(":")
    if not (file := Path(folder, os.path.expanduser(path))).is_file():
        raise SurefootError(f"There is no file {file}.")
    try:
        names = vars(module_at(file))
    except SurefootError as error:
        raise SurefootError(str(error).replace("load tools from", "load", 1)) from None
    if name not in names:
        raise SurefootError(f"{file} has no {name!r:.80}.{suggest(name, names)}")
    return names[name]


def function_named(reference: str, folder: str = "") -> Callable[..., Any]:
    function: Callable[..., Any] = named(reference, folder)
    if not callable(function):
        raise SurefootError(f"{reference} is not a function.")
    return function
