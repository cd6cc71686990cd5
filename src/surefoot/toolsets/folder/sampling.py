"""A sample of a large CSV file: its first rows, and some from all along it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.toolsets.folder.delimited import read_delimited, split_rows
from surefoot.toolsets.folder.layout import Grid, Row
from surefoot.toolsets.folder.totals import CLOSING_LABEL

_HEAD_ROWS = 200
_BLOCK = 16_384
_BLOCKS = 20
_ROWS_A_BLOCK = 14


@dataclass(frozen=True)
class Sample:
    grid: Grid  # Only the first rows have their true numbers.
    head: list[Row]
    estimated_rows: int | None = None
    is_regular: bool = False  # It is in UTF-8, and as far as can be seen it is rows of one width to its end.
    may_end_in_total: bool = False


def sample_of(path: Path, encoding: str | None) -> Sample | None:
    """None if the file's start cannot be read alone."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = _whole_lines(file.read(16 * _BLOCK))
        blocks = []
        for nth in range(1, _BLOCKS + 1):
            file.seek((size - _BLOCK) * nth // _BLOCKS)
            blocks.append(file.read(_BLOCK).partition(b"\n")[2])
    try:
        grid = read_delimited(start, encoding)
    except SurefootError:
        return None
    grid = replace(grid, notes=list(grid.notes))  # What is noted from here on would take the cut for the file's end.
    head = _readable(iter(grid.rows))
    if not head or decoded(start, encoding).encoding != "utf-8":
        return Sample(replace(grid, rows=head[:_HEAD_ROWS]), head)
    pieces = [islice(split_rows(_whole_lines(block), grid.separator, True), _ROWS_A_BLOCK) for block in blocks[:-1]]
    tail = [row for row in _readable(split_rows(blocks[-1], grid.separator, True)) if any(row[1])]
    end = [cells for _, cells in tail]
    spread = [cells for piece in pieces for _, cells in _readable(piece)] + end[-_ROWS_A_BLOCK:]
    spread = [cells for cells in spread if len(cells) == len(grid.header) and cells != grid.header and any(cells)]
    last = end[-1] if end else []
    has_footer = sum(map(bool, last)) == 1 or 0 < sum(b > a + 1 for (a, _), (b, _) in pairwise(tail)) < len(tail) - 1
    return Sample(
        replace(grid, rows=[*head[:_HEAD_ROWS], *enumerate(spread, head[-1][0] + 1)]),
        head,
        estimated_rows=size * sum(block.count(b"\n") for block in blocks) // max(sum(map(len, blocks)), 1),
        is_regular=(len(grid.header) == 1 or not has_footer) and b"\x1a" not in blocks[-1],
        may_end_in_total=bool(re.fullmatch(CLOSING_LABEL, next(filter(None, last), "")))
        or any(not cell and all(row[at] for _, row in head) for at, cell in enumerate(last[: len(grid.header)])),
    )


def _whole_lines(data: bytes) -> bytes:
    """In UTF-16 and UTF-32, a line's end is followed by the rest of its character."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
    if data.startswith(b"\xff\xfe") or data[1:2] == b"\0":
        end += -end % (4 if data[2:4] == b"\0\0" else 2)
    return data[:end]


def _readable(rows: Iterator[Row]) -> list[Row]:
    """A piece of a file may begin or end inside a quoted cell. What is really broken is told when it is read whole."""
    found: list[Row] = []
    with suppress(SurefootError, UnicodeDecodeError):
        found.extend(rows)
    return found
