"""Writes that are atomic, can be undone, and can be settled after a crash.

Before a file is touched, its old bytes and a record of the write are on disk under `.surefoot/undo`, named after the
step's idempotency key. The record and the file's digest then tell how far the write, or its undoing, came.
"""

import hashlib
import io
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

from typing_extensions import TypedDict

from surefoot.decisions import DidNotHappen, Happened
from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.protection import PRIVATE
from surefoot.util import atomic

# One for all folders, as they may overlap. It also makes `reconcile` wait for a write that timed out but goes on.
_LOCK = threading.Lock()


class Written(TypedDict):
    path: str
    bytes: int
    undo_id: str


@dataclass(frozen=True)
class _Record:
    id: str
    path: str
    size: int
    before: str | None  # Digests; None where there was no file.
    after: str
    new_folders: list[str]  # Deepest first.
    state: Literal["begun", "written", "undone"] = "begun"
    run: str = ""
    time: int = 0

    @property
    def result(self) -> Written:
        return Written(path=self.path, bytes=self.size, undo_id=self.id)


class Writer:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def write_file(self, path: str, text: str, *, context: ToolContext) -> Written:
        """Save text as a file, replacing any file at that path."""
        return self.save(path, self.encoded(text), context)

    def encoded(self, text: str) -> bytes:
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise SurefootError(f"Character {error.start + 1} of the text is not valid Unicode. Remove it.") from None
        self._folder.limits._check("text_bytes", len(data), "The size of the text", "Write several files.")
        return data

    def save(self, name: str, data: bytes | Callable[[Path], bytes], context: ToolContext) -> Written:
        """`data` may be made from the file as it stands, which no other write then changes in between."""
        with _LOCK:
            if context.cancelled:
                raise SurefootError(f"Cancelled before {name!r} was written.")
            try:
                path = self._target(name)
                record = self._write(context, path, data(path) if callable(data) else data)
            except OSError as error:
                raise SurefootError(f"Cannot write {name!r}: {error.strerror}. Nothing was changed.") from None
            with suppress(OSError):  # The write stands, and without this mark the digest shows it.
                self._keep(replace(record, state="written"))
            return record.result

    def undo(self, arguments: Mapping[str, Any], result: Any) -> None:
        with _LOCK:
            record = self._find(str(result.get("undo_id"))) if isinstance(result, Mapping) else None
            if record is None:
                raise SurefootError(f"{PRIVATE}/undo has no record of this write. Restore the file yourself.")
            if record.state != "undone":
                self._restore(record)
                self._keep(replace(record, state="undone"))
            self._backup(record.id).unlink(missing_ok=True)

    def reconcile(self, arguments: Mapping[str, Any], key: str) -> Happened | DidNotHappen | None:
        with _LOCK:
            record = self._find(_id(key))
            if record is None:
                return DidNotHappen()
            if record.state != "begun":
                return Happened(record.result)
            now = _digest(self._folder.locate(record.path, own=True))
            if now == record.after:
                self._tidy(record)
                return Happened(record.result)
            if now == record.before:
                self._abandon(record)
                return DidNotHappen()
            return None

    def originals(self, run_id: str) -> dict[str, Path | None]:
        """Each file that a run wrote, with a copy of it from before that run; None if the run made it."""
        records = []
        with _LOCK:
            for file in self._records().glob("*.json"):
                with suppress(SurefootError):  # Damage to another run's record is no matter here.
                    if (record := self._find(file.stem)) and record.run == run_id and record.state != "undone":
                        records.append(record)
        records.sort(key=lambda record: -record.time)
        return {record.path: self._backup(record.id) if record.before else None for record in records}

    def _target(self, name: str) -> Path:
        path = self._folder.locate(name, to_write=True)
        if name.endswith(("/", "\\")) or (os.path.lexists(path) and not path.is_file()):
            raise SurefootError(f"{name!r} is not a file. Give a file's path, such as notes/a.txt.")
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise SurefootError(f"{name!r} is read-only. Write to another path.")
        return path

    def _write(self, context: ToolContext, path: Path, data: bytes) -> _Record:
        id = _id(context.key)
        name, before, after = self._folder.name(path), _digest(path), hashlib.sha256(data).hexdigest()
        earlier = self._find(id)
        if earlier and earlier.state != "undone" and (earlier.path, earlier.after, before) == (name, after, after):
            return earlier  # The same step again: its backup must not be replaced by what it wrote.
        missing = [self._folder.name(parent) for parent in path.parents if not parent.exists()]
        record = _Record(id, name, len(data), before, after, missing, run=context.run_id, time=time.time_ns())
        for private in (self._records().parent, self._records()):
            _make_folder(private, 0o700)
        try:
            if before is not None:
                with path.open("rb") as old:
                    _put(old, self._backup(id), id, 0o600)
            self._keep(record)
            for parent in reversed(missing):
                _make_folder(self._folder.root / parent, 0o777)
            _put(io.BytesIO(data), path, id, 0o666)
        except OSError:
            self._abandon(record)
            raise
        return record

    def _restore(self, record: _Record) -> None:
        path = self._folder.locate(record.path, own=True)
        now = _digest(path)
        if self._folder.name(path) != record.path or now not in (record.before, record.after):
            raise SurefootError(f"{record.path!r} has changed since it was written, so it is left as it is.")
        if now != record.before and record.before is None:
            path.unlink()
            atomic.sync_folder(path.parent)
        elif now != record.before:
            if _digest(self._backup(record.id)) != record.before:
                raise SurefootError(f"The old copy of {record.path!r} is lost or damaged. Restore the file yourself.")
            with self._backup(record.id).open("rb") as old:
                _put(old, path, record.id, 0o666)
        self._tidy(record)

    def _tidy(self, record: _Record) -> None:
        """Remove a half-written copy, and the folders that the write made if they are empty."""
        with suppress(OSError):
            _draft(self._folder.locate(record.path, own=True), record.id).unlink()
        for name in record.new_folders:
            with suppress(OSError):
                self._folder.locate(name).rmdir()

    def _abandon(self, record: _Record) -> None:
        self._tidy(record)
        (self._records() / f"{record.id}.json").unlink(missing_ok=True)
        self._backup(record.id).unlink(missing_ok=True)

    def _records(self) -> Path:
        records = self._folder.root / PRIVATE / "undo"
        if Path(os.path.realpath(records)) != records:
            raise SurefootError(f"{PRIVATE}/undo leads elsewhere through a link. Make it a real folder.")
        return records

    def _backup(self, id: str) -> Path:
        return self._records() / f"{id}.old"

    def _keep(self, record: _Record) -> None:
        _put(io.BytesIO(json.dumps(asdict(record)).encode()), self._records() / f"{record.id}.json", record.id, 0o600)

    def _find(self, id: str) -> _Record | None:
        try:
            return _Record(**json.loads((self._records() / f"{id}.json").read_bytes())) if id.isalnum() else None
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise SurefootError(f"{PRIVATE}/undo/{id}.json is damaged. Check the written file yourself.") from None


def _id(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:20]


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return "not a file" if os.path.lexists(path) else None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _draft(path: Path, id: str) -> Path:
    return path.with_name(f"{PRIVATE}-{id}.tmp")


def _put(content: BinaryIO, path: Path, id: str, mode_if_new: int) -> None:
    with atomic.replacing(path, draft=_draft(path, id), mode_if_new=mode_if_new) as file:
        shutil.copyfileobj(content, file)


def _make_folder(path: Path, mode: int) -> None:
    if not path.is_dir():
        path.mkdir(mode, exist_ok=True)
        atomic.sync_folder(path.parent)
