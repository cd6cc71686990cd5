"""Finding the table in a sheet of cells: what stands above its header, and which rows are not data."""

import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import Literal

from surefoot.errors import SurefootError
from surefoot.tools.folder.wording import shown

Row = tuple[int, list[str]]  # Its number in the file, and its cells; an empty cell is "".
Declared = Literal["text", "number", "boolean", "bytes", "nested"]

MISSING = r"(?i:n/?a|nan|null|none|-|--|–|—|\?|\.|\\N|#N/A|#DIV/0!|#VALUE!|#REF!|#NAME\?|#NUM!|#NULL!)"  # noqa: RUF001
_FIGURE = re.compile(r"[-+($€£]?[.,]?\d[\d.,:/' \u00a0\u202f-]*(?:[eET][-+]?[\d:.]+)?[%)]?")
_REMARK = re.compile(
    r"(?i)#(?!\d)|[*©]|```|-{3}|(?:sources?|notes?|quelle) ?:|(?:generated|exported|printed|end of)\b"
    r"|(?:total|rows)\b.*\d|\(?\d+ (?:rows?|records?)\b"
)
_HEAD = 60


@dataclass
class Grid:
    """A table as text. `notes` says what was left out or assumed, and grows as `rows` is read."""

    header: list[str]
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)
    declared: dict[int, Declared] = field(default_factory=dict)  # By position, where the format has types.
    separator: str = ","  # Hints at the decimal mark.
    laid_out: bool = False  # By a person, so it may hold totals.


def find_table(lines: Iterable[Row], separator: str = ",") -> Grid:
    rows = (row for row in lines if any(row[1]))
    head = list(islice(rows, _HEAD))
    if not head:
        raise SurefootError("it is empty. Export it again.")
    notes = []
    at = _header_position(head)
    if at:
        notes.append(f"the header is row {head[at][0]}; skipped above it: {shown(_joined(head[0][1]))}")
    header, body = head[at][1], head[at + 1 :]
    if _is_data(header, [cells for _, cells in body]):
        notes.append("it has no header row, so the columns are numbered")
        header, body = [""] * len(header), head[at:]
    elif _is_units([cells for _, cells in body]):
        notes.append(f"row {body[0][0]} gives units and is left out: {shown(_joined(body[0][1]))}")
        body = body[1:]
    fitted = _fitted(_without_remarks(chain(body, rows), len(header), notes), header, notes)
    return Grid(header, fitted, notes, separator=separator, laid_out=True)


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat. SQL does not tell letter cases apart."""
    names = list(names)
    given = {name.casefold() for name in names}
    counts: dict[str, int] = {}
    result = []
    for name in names:
        folded, free = name.casefold(), name
        while folded in counts and free.casefold() in given:
            counts[folded] += 1
            free = f"{name}_{counts[folded]}"
        counts.setdefault(folded, 1)
        given.add(free.casefold())
        result.append(free)
    return result


def _header_position(head: list[Row]) -> int:
    usual = statistics.median_high(_filled(cells) for _, cells in head[len(head) // 2 :])
    at = next(at for at, (_, cells) in enumerate(head) if _could_head(cells, usual))
    for later in range(at + 1, min(at + 15, len(head))):
        if _heads_better(head, at, later):
            at = later
    return at


def _could_head(cells: list[str], usual: int) -> bool:
    unnamed_index = len(cells) == 2 and not cells[0]
    return _filled(cells) > usual / 2 or unnamed_index


def _heads_better(head: list[Row], at: int, later: int) -> bool:
    """Whether the rows from `at` up to `later` are titles, export details or group names rather than a table."""
    above, (number, cells) = [cells for _, cells in head[at:later]], head[later]
    if any(map(_is_figure, cells)):
        return False
    after_gap = number > head[later - 1][0] + 1
    if after_gap and all(_filled(row) <= 2 for row in above) and _is_detail(above[0]):
        return True
    below_number, below = head[later + 1] if later + 1 < len(head) else (0, [])
    names_figures = any(_is_name(name) and _is_figure(cell) for name, cell in zip(cells, below, strict=False))
    if any(_filled(row) >= _filled(cells) for row in above):  # Only a title that holds the separator is this full.
        set_apart = after_gap and below_number == number + 1
        return set_apart and len(above) == 1 and names_figures and all(map(_is_name, cells))
    return names_figures or (after_gap and all(_extent(row) < _extent(cells) for row in above))


def _is_detail(cells: list[str]) -> bool:
    return cells[0].endswith(":") or any(map(_is_figure, cells))


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    figures = [cell for cell in first if _is_figure(cell)]
    if not figures or not body:
        return False
    if all(re.fullmatch(r"\d{1,4}", cell) for cell in figures):
        numbers = [int(cell) for cell in figures]
        counts_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
        years = all(1900 <= number <= 2100 for number in numbers)
        if counts_up or years:
            return False
    pairs = [(cell, below) for cell, below in zip(first, body[0], strict=False) if cell and below]
    return all(_kind(cell) == _kind(below) for cell, below in pairs)


def _is_units(body: list[list[str]]) -> bool:
    if len(body) < 3 or any(map(_is_figure, body[0])):
        return False
    cells = [(cell, any(_is_figure(row[at]) for row in body[1:9] if at < len(row))) for at, cell in enumerate(body[0])]
    units = [cell for cell, figures in cells if figures and cell and cell.casefold() not in ("n/a", "na", "null")]
    others = [cell for cell, figures in cells if not figures]
    bracketed = all(cell[0] in "([" for cell in filter(None, body[0]))
    return bool(units) and (bracketed or (bool(others) and not any(others)))


def _without_remarks(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Leave out lone cells below the table, if a gap or their wording sets them apart from it."""
    held: list[Row] = []
    previous, gaps = None, 0
    for row in rows:
        number, cells = row
        after_gap = previous is not None and number > previous + 1
        if cells[-1] and len(cells) > 1:
            lone = False
        elif lone := bool(cells[0]) and not any(cells[1:]):
            set_apart = after_gap and not gaps and " " in cells[0]  # Gaps mean nothing in a table that has others.
            lone = bool(held) or (bool(set_apart or _REMARK.match(cells[0])) if width > 1 else cells[0] == "```")
        previous, gaps = number, gaps + after_gap
        if lone and len(held) < _HEAD:
            held.append(row)
            continue
        if held:
            yield from held
            held = []
        yield row
    if held:
        notes.append(f"remarks from row {held[0][0]} on are left out: {shown(held[0][1][0])}")


def _fitted(rows: Iterable[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    width, named = len(header), _extent(header)
    short, repeats = [], []
    for number, cells in rows:
        if len(cells) != width:
            if any(cells[width:]):
                raise SurefootError(
                    f"row {number} has {_extent(cells)} cells but the header has {width}. "
                    "Put quotes around values that hold the separator, or name the extra column."
                )
            if len(cells) < named:
                short.append(number)
            cells = (cells + [""] * width)[:width]
        if cells == header and width > 1:
            repeats.append(number)
        else:
            yield number, cells
    if short:
        notes.append(f"{len(short):,} short row(s), first row {short[0]}, are filled up with NULL")
    if repeats:
        notes.append(f"{len(repeats):,} repeat(s) of the header, first row {repeats[0]}, are left out")


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _is_name(cell: str) -> bool:
    return bool(cell) and not re.fullmatch(MISSING, cell)


def _kind(cell: str) -> str:
    return "text" if not _is_figure(cell) else "date" if re.search(r"\d[-/:]\d|\.\d+\.\d{4}", cell) else "number"


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _extent(cells: list[str]) -> int:
    return max((at for at, cell in enumerate(cells, 1) if cell), default=0)


def _joined(cells: list[str]) -> str:
    return " ".join(filter(None, cells))
