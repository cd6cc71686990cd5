"""The tools that list, search and read files."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from typing_extensions import TypedDict

from surefoot.errors import SurefootError
from surefoot.text import Decoded, decoded, encoding_of
from surefoot.tools.context import ToolContext
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.protection import folded
from surefoot.toolsets.folder.wording import encoding_notes

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Match(TypedDict):
    path: str
    line: int
    text: str


class Reader:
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
        """A guessed encoding is noted in `context`."""
        self._limits._check("table_bytes", path.stat().st_size, f"The size of {name!r}", "Split the file.")
        data = read_bytes(name, path)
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
