"""Edits that change the bytes asked for and no others."""

import codecs
import difflib
import re
from collections.abc import Callable
from itertools import chain, islice, repeat
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.faults import clipped
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.reading import Reader, read_bytes
from surefoot.toolsets.folder.wording import listed
from surefoot.toolsets.folder.writing import Writer, Written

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
    def __init__(self, folder: Folder, writer: Writer) -> None:
        self._folder = folder
        self._reader = Reader(folder)
        self._writer = writer

    def replace_text(self, path: str, old: str, new: str, every: bool = False, *, context: ToolContext) -> Written:
        """Replace an exact piece of a file. `old` must occur just once, unless `every` is true."""
        if not old:
            raise SurefootError("The text to replace is empty. Give a piece of the file, or use create_file.")
        if _LINE_END.split(old) == _LINE_END.split(new):
            raise SurefootError("The old and the new text are the same, so there is nothing to change.")
        self._writer.encoded(new)
        self._folder.file(path)

        def require_room(size: int) -> None:
            self._folder.limits._check("text_bytes", size, f"The size of {path!r}", "Split the file.")

        def edited(file: Path) -> bytes:
            require_room(file.stat().st_size)
            text, encoding, _ = self._reader.text(path, file, context)
            encode = _encoder(path, text, encoding, read_bytes(path, file))
            pattern = re.compile(_ANY_LINE_END.join(map(re.escape, _LINE_END.split(old))))
            count = _occurrences(path, text, old, pattern, every)
            require_room(len(text) + count * (len(new) - len(old)))
            return encode(pattern.sub(_replacer(text, new), text))

        return self._writer.save(path, edited, context)

    def create_file(self, path: str, text: str, *, context: ToolContext) -> Written:
        """Make a new file."""

        def content(file: Path) -> bytes:
            if file.exists() and file.stat().st_size:
                raise SurefootError(f"{path!r} exists already. Change it with replace_text.")
            return self._writer.encoded(text)

        return self._writer.save(path, content, context)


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
    """New lines end like those that they replace, and further ones like the line that they are put in."""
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
    """For the form that gives the file's own bytes back."""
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
