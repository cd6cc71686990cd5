"""The tools that search and read source files, and show what a run has changed."""

import difflib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import regex

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.tools.context import ToolContext
from surefoot.tools.faults import clipped
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.reading import LINE, Match, Reader, read_bytes
from surefoot.toolsets.folder.writing import Writer

_FILES_TO_NAME = 60
_LONGEST_MATCH = 500
_SECONDS_A_LINE = 2
_CONTEXT = 3
_MOST_LINE_PAIRS = 25_000_000  # difflib's time grows with the product of the two sides' lengths.


class Viewer:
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
        """Repositories hold pictures, archives and fixtures in odd encodings, which must not stop a search."""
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
        before, after = (read_bytes(name, side) if side else b"" for side in sides)
        if before == after:
            return ""
        try:
            hunks = "".join(
                _hunks(*(LINE.findall(decoded(side, self._folder.encoding).text) for side in (before, after)))
            )
        except SurefootError:
            return f"Binary file {name} differs\n"
        old, new = (f"{mark}/{name}" if side else "/dev/null" for mark, side in zip("ab", sides, strict=True))
        return f"--- {old}\n+++ {new}\n{hunks}"


def _around(line: str, place: int) -> str:
    """Minified code has lines of any length."""
    start = max(0, place - 100) if len(line) > _LONGEST_MATCH else 0
    return ("…" if start else "") + clipped(line[start:], _LONGEST_MATCH)


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    skipped = max(0, _shared_start(before, after) - _CONTEXT)
    before, after = before[skipped:], after[skipped:]
    if (unchanged := _shared_start(before[::-1], after[::-1]) - 2 * _CONTEXT) > 0:
        before, after = before[:-unchanged], after[:-unchanged]
    # Past the limit, lines that are very common, such as empty ones, are not used to align the sides.
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > _MOST_LINE_PAIRS)
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        old, new = _span(skipped + first[1], skipped + last[2]), _span(skipped + first[3], skipped + last[4])
        yield f"@@ -{old} +{new} @@\n"
        for kind, old_start, old_end, new_start, new_end in group:
            yield from _marked(" " if kind == "equal" else "-", before[old_start:old_end])
            yield from _marked("+", [] if kind == "equal" else after[new_start:new_end])


def _shared_start(one: list[str], other: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith(("\r", "\n")) else "\n\\ No newline at end of file\n")
