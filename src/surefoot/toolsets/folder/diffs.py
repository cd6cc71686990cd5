"""Unified diffs of text."""

import difflib
import re
from collections.abc import Iterator

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_CONTEXT = 3
_MOST_LINE_PAIRS = 25_000_000  # difflib's time grows with the product of the two sides' lengths.


def unified(name: str, before: str | None, after: str | None) -> list[str]:
    """The lines of a file's diff, of which the first two name it. A side is None where there is no file."""
    old, new = "/dev/null" if before is None else f"a/{name}", "/dev/null" if after is None else f"b/{name}"
    return [f"--- {old}\n", f"+++ {new}\n", *_hunks(LINE.findall(before or ""), LINE.findall(after or ""))]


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
