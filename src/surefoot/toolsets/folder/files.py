"""The tools that list, search, read and write a folder's files.

Writes are atomic, can be undone, and can be settled after a crash. Before a file is touched, its old bytes and a record
of the write are on disk under `.surefoot/undo`, named after the step's idempotency key. The record and the file's
digest then tell how far the write, or its undoing, came.
"""

import hashlib
import io
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, Literal

from typing_extensions import TypedDict

from surefoot.decisions import DidNotHappen, Happened
from surefoot.errors import SurefootError
from surefoot.text import Decoded, decoded, encoding_notes, encoding_of
from surefoot.tools.context import Preview, PreviewContext, ToolContext
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.folder.diffs import LINE
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.previews import Previews
from surefoot.toolsets.folder.protection import PRIVATE, folded
from surefoot.util import atomic


class Match(TypedDict):
    path: str
    line: int
    text: str


class Reader:
    """The tools that list, search and read files."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._limits = folder.limits

    def list_files(self, pattern: str = "*") -> list[str]:
        """List the paths of files, in subfolders too, that match a pattern such as "*.txt"."""
        return [name for name, _ in self.matching(pattern)]

    def search_files(self, text: str, pattern: str = "*", *, context: ToolContext) -> list[Match]:
        """Find the lines of text files that contain the text, in any letter case."""
        if not text or "\n" in text:
            raise SurefootError("The text to find is empty or has a line break. Give a word or part of one line.")
        matches: list[Match] = []
        size = 0
        for name, path in self.matching(pattern):
            if context.cancelled:
                raise SurefootError("The search was cancelled.")
            for match in self._search(name, path, folded(text), context):
                matches.append(match)
                size += len(match["text"])
                self._limits._check("matches", len(matches), "The number of matches", "Search for a longer text.")
                self._limits._check("result_bytes", size, "The size of the matches", "Search for a longer text.")
        return matches

    def read_file(
        self, path: str, first_line: int = 1, last_line: int | None = None, *, context: ToolContext | None = None
    ) -> str:
        """Read a text file."""
        if first_line < 1 or (last_line is not None and last_line < first_line):
            raise SurefootError("Lines count from 1, and last_line may not come before first_line.")
        file = self._folder.file(path)
        fix = "Read a part with first_line and last_line, or query it with sql."
        if first_line == 1 and last_line is None:
            self._limits._check("text_bytes", file.stat().st_size, f"The size of {path!r}", fix)
            return self.text(path, file, context).text
        text = _between(self.text(path, file, context).text, first_line, last_line)
        self._limits._check("text_bytes", len(text.encode()), f"That part of {path!r}", fix)
        return text

    def matching(self, pattern: str) -> list[tuple[str, Path]]:
        start, parts = self._split(pattern)
        skipped = len(start.relative_to(self._folder.root).parts)
        hidden = any(part.startswith(".") for part in parts)
        found = []
        for count, (name, path) in enumerate(self._folder.walk(start, hidden=hidden), 1):
            self._limits._check("files", count, "The number of files", 'Name a subfolder, as in "reports/*".')
            if _matches(folded(name).split("/")[skipped:], parts):
                found.append((name, path))
        return sorted(found)

    def _split(self, pattern: str) -> tuple[Path, list[str]]:
        """The subfolder that a pattern starts in, and the parts to match below it."""
        path = Path(pattern.replace("\\", "/"))
        plain = list(takewhile(lambda part: not set(part) & set("*?"), path.parts))
        start = self._folder.locate(str(Path(*plain)))
        parts = list(path.parts[len(plain) :])
        if not start.is_dir():
            start, parts = self._folder.locate(str(Path(*plain[:-1]))), plain[-1:] + parts
        if not parts or len(path.parts) == 1:
            parts = ["**", *(parts or ["*"])]
        return start, [folded(part).replace("[", "[[]") for part in parts]  # Brackets are common in names.

    def _search(self, name: str, path: Path, needle: str, context: ToolContext) -> Iterator[Match]:
        head = b""
        try:
            if b"\0" in (head := read_bytes(name, path, 65_536)) and encoding_of(head) is None:
                return
            found = self.text(name, path)
        except SurefootError as error:
            if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):  # It only looked like UTF-16.
                return
            raise SurefootError(f"{error} Or leave it out with a pattern.") from None
        if (is_found := needle in folded(found.text)) or not needle.isascii():
            _note_encoding(name, found, context)
        if is_found:
            for number, line in enumerate(LINE.finditer(found.text), 1):
                if needle in folded(line[0]):
                    yield Match(path=name, line=number, text=line[0].rstrip("\r\n"))

    def text(self, name: str, path: Path, context: ToolContext | None = None) -> Decoded:
        """A file's text. A guessed encoding is noted in `context`."""
        self._limits._check("table_bytes", path.stat().st_size, f"The size of {name!r}", "Split the file.")
        return self.decode(name, read_bytes(name, path), context)

    def decode(self, name: str, data: bytes, context: ToolContext | None = None) -> Decoded:
        try:
            found = decoded(data, self._folder.encoding)
        except SurefootError as error:
            raise SurefootError(f"Cannot read {name!r}: {error}") from None
        _note_encoding(name, found, context)
        return found


def _note_encoding(name: str, found: Decoded, context: ToolContext | None) -> None:
    if context:
        for note in encoding_notes(found):
            context.note(f"{name!r}: {note}")


def read_bytes(name: str, path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise SurefootError(f"Cannot read {name!r}: {error.strerror}. Check the file's permissions.") from None


def _between(text: str, first: int, last: int | None) -> str:
    start, number = 0, 0
    for number, line in enumerate(LINE.finditer(text), 1):
        if number == first:
            start = line.start()
        if number == last:
            return text[start : line.end()]
    if first > max(number, 1):
        raise SurefootError(f"The file ends at line {number:,}. Give a smaller first_line.")
    return text[start:]


def _matches(names: list[str], parts: list[str]) -> bool:
    reached = {0}  # How many of the names the parts so far can account for.
    for part in parts:
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached


# Writing

# One for all folders, as they may overlap. It also makes `reconcile` wait for a write that timed out but goes on.
_LOCK = threading.Lock()


class Written(TypedDict):
    path: str
    bytes: int
    undo_id: str


@dataclass(frozen=True)
class _Record:
    """The record of one write."""

    id: str
    path: str
    size: int
    before: str | None  # Digests; None where there was no file.
    after: str
    new_folders: list[str]  # Deepest first.
    state: Literal["begun", "written", "undone"] = "begun"
    run: str = ""
    time: int = 0
    scope: str = ""  # A digest of it.

    @property
    def result(self) -> Written:
        return Written(path=self.path, bytes=self.size, undo_id=self.id)


class Writer:
    """The tool that writes a file, with its undo and its reconciliation."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.previews = Previews(folder)

    def write_file(self, path: str, text: str, *, context: ToolContext) -> Written:
        """Save text as a file, replacing any file at that path."""
        return self.save(path, self.encoded(text), context)

    def preview(self, arguments: dict[str, Any], context: PreviewContext) -> Preview:
        path, text = arguments["path"], arguments["text"]
        return self.previews.of_text(
            "write_file", path, context, lambda _: self.encoded(text), ("", text), overwrites=True
        )

    def encoded(self, text: str) -> bytes:
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise SurefootError(f"Character {error.start + 1} of the text is not valid Unicode. Remove it.") from None
        self._folder.limits._check("text_bytes", len(data), "The size of the text", "Write several files.")
        return data

    def save(self, name: str, data: bytes | Callable[[Path], bytes], context: ToolContext) -> Written:
        """Write a file. `data` may be made from the file as it stands, which no other write then changes in between."""
        with _LOCK:
            if context.cancelled:
                raise SurefootError(f"Cancelled before {name!r} was written.")
            try:
                self._folder.protection.refresh()
                path = self._folder.target(name)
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

    def erase(self, scope: str, run_ids: Collection[str]) -> None:
        erase_records(self._folder.root, scope, run_ids)

    def tool(self, function: Callable[..., Any], preview: Callable[..., Any]) -> Tool:
        """The tool for a function that writes with `save`."""
        return replace(tool(function, undo=self.undo, reconcile=self.reconcile, preview=preview), _erase=self.erase)

    def _write(self, context: ToolContext, path: Path, data: bytes) -> _Record:
        id = _id(context.key)
        name, before, after = self._folder.name(path), _digest(path), hashlib.sha256(data).hexdigest()
        earlier = self._find(id)
        if earlier and earlier.state != "undone" and (earlier.path, earlier.after, before) == (name, after, after):
            return earlier  # The same step again: its backup must not be replaced by what it wrote.
        missing = [self._folder.name(parent) for parent in path.parents if not parent.exists()]
        record = _Record(
            id,
            name,
            len(data),
            before,
            after,
            missing,
            run=context.run_id,
            time=time.time_ns(),
            scope=digest(context.scope) if context.scope else "",
        )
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
        return _records_in(self._folder.root)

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


def _records_in(root: Path) -> Path:
    records = root / PRIVATE / "undo"
    if Path(os.path.realpath(records)) != records:
        raise SurefootError(f"{PRIVATE}/undo leads elsewhere through a link. Make it a real folder.")
    return records


def erase_records(root: Path, scope: str, run_ids: Collection[str]) -> None:
    """Delete the records and old copies of a scope's writes, those of its pruned runs too. The written files stay."""
    runs, mark = set(run_ids), digest(scope)
    with _LOCK:
        for file in _records_in(root).glob("*.json"):
            try:
                record = _Record(**json.loads(file.read_bytes()))
                if record.scope == mark or record.run in runs:
                    file.with_suffix(".old").unlink(missing_ok=True)
                    file.unlink()
            except (FileNotFoundError, ValueError, TypeError):
                continue  # It is gone, or too damaged to say whose it is.
            except OSError as error:
                raise SurefootError(f"The runs are erased, but not {file}: {error.strerror}. Erase again.") from None


def _id(key: str) -> str:
    return digest(key)[:20]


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
