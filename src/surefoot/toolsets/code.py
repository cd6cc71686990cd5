"""Built-in tools that search, read and edit the source files of one folder."""

import codecs
import difflib
import os
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import regex

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.tools.context import Preview, PreviewContext, ToolContext
from surefoot.tools.faults import clipped, listed
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.folder.diffs import LINE, unified
from surefoot.toolsets.folder.files import Match, Reader, Writer, Written, read_bytes
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.options import FolderLimits, Paths

__all__ = ["code_tools"]


def code_tools(
    path: str | os.PathLike[str],
    *,
    limits: FolderLimits | None = None,
    allow: Paths = (),
    protect: Paths = (),
    encoding: str | None = None,
) -> list[Tool]:
    """Tools that search, read and edit source files, and show what a run changed. Options are as for `folder_tools`."""
    folder = Folder(path, limits or FolderLimits(), allow, protect, encoding)
    writer = Writer(folder)
    viewer, editor = Viewer(folder, writer), Editor(folder, writer)
    return [
        tool(viewer.search_code, effect="read", briefing=viewer.briefing),
        tool(viewer.read_lines, effect="read"),
        writer.tool(editor.replace_text, editor.preview_replacing),
        writer.tool(editor.create_file, editor.preview_creating),
        tool(viewer.show_diff, effect="read"),
    ]


# Searching, reading and diffs

_FILES_TO_NAME = 60
_LONGEST_MATCH = 500
_SECONDS_A_LINE = 2


class Viewer:
    """The tools that search and read source files, and show what a run has changed."""

    def __init__(self, folder: Folder, writer: Writer) -> None:
        self._folder = folder
        self._limits = folder.limits
        self._reader = Reader(folder)
        self._writer = writer

    def briefing(self, goal: str) -> str:
        names = [repr(clipped(name, 100)) for name, _ in islice(self._folder.walk(), _FILES_TO_NAME + 1)]
        if len(names) > _FILES_TO_NAME:
            names[-1] = "and more"
        return f"Files: {', '.join(names) or 'none'}"

    def search_code(self, pattern: str, files: str = "*", *, context: ToolContext) -> list[Match]:
        """Find the lines that match a regular expression, in files such as "*.py"."""
        try:
            compiled = regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise SurefootError(f"The pattern is no regular expression: {error}. Try re.escape(text).") from None
        matches: list[Match] = []
        for name, path in self._reader.matching(files):
            for number, line in enumerate(self._searchable(name, path, context), 1):
                if context.cancelled:
                    raise SurefootError("The search was cancelled.")
                try:
                    found = compiled.search(line, timeout=_SECONDS_A_LINE)
                except TimeoutError:
                    raise SurefootError(f"The pattern is too slow on line {number} of {name!r}. Simplify it.") from None
                if found:
                    matches.append(Match(path=name, line=number, text=_around(line, found.start())))
                    self._limits._check("matches", len(matches), "The number of matches", "Narrow the search.")
        return matches

    def read_lines(
        self, path: str, first_line: int = 1, last_line: int | None = None, *, context: ToolContext | None = None
    ) -> str:
        """Read lines of a file, each after its number and a tab."""
        lines = LINE.findall(self._reader.read_file(path, first_line, last_line, context=context))
        return "\n".join(f"{number}\t" + line.rstrip("\r\n") for number, line in enumerate(lines, first_line))

    def show_diff(self, path: str | None = None, *, context: ToolContext) -> str:
        """A unified diff of the files that this run has edited or written, or of one of them."""
        within = self._folder.locate(path or ".")
        diffs = [
            self._diff(name, original)
            for name, original in sorted(self._writer.originals(context.run_id).items())
            if (self._folder.root / name).is_relative_to(within)
        ]
        return "".join(diffs)

    def _searchable(self, name: str, path: Path, context: ToolContext) -> Iterator[str]:
        """A file's lines, or none if it is not text.

        Repositories hold pictures, archives and fixtures in odd encodings, which must not stop a search.
        """
        try:
            if path.stat().st_size > self._limits.text_bytes:
                context.note(f"{name!r} is over the limit text_bytes, and was not searched")
                return
            text = self._reader.text(name, path).text
        except (SurefootError, OSError):
            return
        yield from (line[0].rstrip("\r\n") for line in LINE.finditer(text))

    def _diff(self, name: str, original: Path | None) -> str:
        current = self._folder.locate(name)
        sides = original, current if current.is_file() else None
        for side in filter(None, sides):
            if side.exists():
                self._limits._check("text_bytes", side.stat().st_size, f"The size of {name!r}", "Name another path.")
        before, after = (read_bytes(name, side) if side else None for side in sides)
        if (before or b"") == (after or b""):
            return ""
        try:
            texts = (None if side is None else decoded(side, self._folder.encoding).text for side in (before, after))
            return "".join(unified(name, *texts))
        except SurefootError:
            return f"Binary file {name} differs\n"


def _around(line: str, place: int) -> str:
    """The part of a line around a match. Minified code has lines of any length."""
    start = max(0, place - 100) if len(line) > _LONGEST_MATCH else 0
    return ("…" if start else "") + clipped(line[start:], _LONGEST_MATCH)


# Edits, which change the bytes asked for and no others

_LINE_END = re.compile(r"\r\n|\r|\n")
_ANY_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_FORMS = (
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "utf-16-le"),
    (b"", "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
)
_LINES_TO_COMPARE = 5_000


class Editor:
    """The tools that edit and create source files."""

    def __init__(self, folder: Folder, writer: Writer) -> None:
        self._folder = folder
        self._reader = Reader(folder)
        self._writer = writer

    def replace_text(self, path: str, old: str, new: str, every: bool = False, *, context: ToolContext) -> Written:
        """Replace an exact piece of a file. `old` must occur just once, unless `every` is true."""
        self._check_pieces(old, new)
        self._folder.file(path)

        def edited(file: Path) -> bytes:
            self._require_room(path, file.stat().st_size)
            return self._replaced(read_bytes(path, file), path, old, new, every, context)

        return self._writer.save(path, edited, context)

    def create_file(self, path: str, text: str, *, context: ToolContext) -> Written:
        """Make a new file."""

        def content(file: Path) -> bytes:
            return self._created(path, text, file.exists() and file.stat().st_size > 0)

        return self._writer.save(path, content, context)

    def preview_replacing(self, arguments: dict[str, Any], context: PreviewContext) -> Preview:
        path, old, new, every = (arguments[name] for name in ("path", "old", "new", "every"))

        def edited(data: bytes | None) -> bytes:
            self._check_pieces(old, new)
            if data is None:
                raise SurefootError(f"There is no file {path!r}.")
            return self._replaced(data, path, old, new, every)

        preview = self._writer.previews.of_text("replace_text", path, context, edited, (old + "\n", new + "\n"))
        return preview._replace(summary=preview.summary + "  (every occurrence)" * every)

    def preview_creating(self, arguments: dict[str, Any], context: PreviewContext) -> Preview:
        path, text = arguments["path"], arguments["text"]
        return self._writer.previews.of_text(
            "create_file", path, context, lambda data: self._created(path, text, bool(data)), ("", text)
        )

    def _check_pieces(self, old: str, new: str) -> None:
        if not old:
            raise SurefootError("The text to replace is empty. Give a piece of the file, or use create_file.")
        if _LINE_END.split(old) == _LINE_END.split(new):
            raise SurefootError("The old and the new text are the same, so there is nothing to change.")
        self._writer.encoded(new)

    def _require_room(self, path: str, size: int) -> None:
        self._folder.limits._check("text_bytes", size, f"The size of {path!r}", "Split the file.")

    def _replaced(
        self, data: bytes, path: str, old: str, new: str, every: bool, context: ToolContext | None = None
    ) -> bytes:
        text, encoding, _ = self._reader.decode(path, data, context)
        encode = _encoder(path, text, encoding, data)
        pattern = re.compile(_ANY_LINE_END.join(map(re.escape, _LINE_END.split(old))))
        count = _occurrences(path, text, old, pattern, every)
        self._require_room(path, len(text) + count * (len(new) - len(old)))
        return encode(pattern.sub(_replacer(text, new), text))

    def _created(self, path: str, text: str, exists: bool) -> bytes:
        if exists:
            raise SurefootError(f"{path!r} exists already. Change it with replace_text.")
        return self._writer.encoded(text)


def _occurrences(path: str, text: str, old: str, pattern: re.Pattern[str], every: bool) -> int:
    first = pattern.search(text)
    if first is None:
        raise SurefootError(f"{path!r} does not hold that text.{_nearest(text, old)} Copy it exactly, with its spaces.")
    if every:
        return sum(1 for _ in pattern.finditer(text))
    if second := pattern.search(text, first.start() + 1):  # The two may overlap.
        places = [first, second, *islice(pattern.finditer(text, second.end()), 8)]
        lines = dict.fromkeys(str(len(_LINE_END.findall(text, 0, place.start())) + 1) for place in places)
        raise SurefootError(
            f"{path!r} holds that text more than once (see line {listed(lines)})."
            " Take in more of the text around it, or pass every=True."
        )
    return 1


def _nearest(text: str, old: str) -> str:
    """A sentence on the first line of `old` that is nowhere in the file, with a space before it."""
    missing = next((line for line in _LINE_END.split(old)[:100] if line not in text), "")
    lines = [line[:200] for line in _LINE_END.split(text, _LINES_TO_COMPARE)]
    near = difflib.get_close_matches(missing[:200], lines, n=1) if missing else []
    return f" In place of {clipped(missing, 200)!r}, line {lines.index(near[0]) + 1} has {near[0]!r}." if near else ""


def _replacer(text: str, new: str) -> Callable[[re.Match[str]], str]:
    """The function that gives each match's replacement.

    New lines end like those that they replace, and further ones like the line that they are put in.
    """
    *lines, last = _LINE_END.split(new)
    usual = max(("\n", "\r\n", "\r"), key=_LINE_END.findall(text, 0, 100_000).count)

    def replacement(found: re.Match[str]) -> str:
        if not lines:
            return last
        ends = _LINE_END.findall(found[0])
        following = _LINE_END.search(text, found.end(), found.end() + 1_000)
        further = ends[-1] if ends else following[0] if following else usual
        return "".join(line + end for line, end in zip(lines, chain(ends, repeat(further)), strict=False)) + last

    return replacement


def _encoder(path: str, text: str, found: str, data: bytes) -> Callable[[str], bytes]:
    """The function that encodes text in the form that gives the file's own bytes back."""
    forms = _FORMS if found.startswith("utf") else ((b"", found),)
    form = next(((mark, name) for mark, name in forms if mark + text.encode(name, "replace") == data), None)
    if form is None:
        raise SurefootError(f"The encoding of {path!r} could not be kept. Save the file as UTF-8.")
    mark, encoding = form

    def encode(edited: str) -> bytes:
        try:
            return mark + edited.encode(encoding)
        except UnicodeEncodeError as error:
            letter = edited[error.start]
            raise SurefootError(f"{path!r} is in {encoding}, which has no {letter!r}. Use another character.") from None

    return encode
