"""Finding the table in a sheet of cells: what stands above its header, and which rows are not data."""

import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, chain, islice, pairwise
from typing import Literal

from surefoot.errors import SurefootError
from surefoot.tools.faults import shown

Row = tuple[int, list[str]]  # Its number in the file, and its cells; an empty cell is "".
Declared = Literal["text", "number", "boolean", "bytes", "nested"]

MISSING = r"(?i:n/?a|nan|null|none|-|--|–|—|\?|\.|\\N|#N/A|#DIV/0!|#VALUE!|#REF!|#NAME\?|#NUM!|#NULL!)"  # noqa: RUF001
_FIGURE = re.compile(r"[-+($€£]?[.,]?\d[\d.,:/' \u00a0\u202f-]*(?:[eET][-+]?[\d:.]+)?[%)]?")
_REMARK = re.compile(
    r"(?i)#(?!\d)|[*©]|```|-{3}|(?:sources?|notes?|quelle) ?:|(?:generated|exported|printed|end of)\b"
    r"|(?:total|rows)\b.*\d|\(?\d+ (?:rows?|records?)\b|[†‡¹²³]|(?:\(\w\)|\[\w\]|\d\)) \w"
)
_FOOTER = re.compile(r"(?i)[*©†‡]|(?:sources?|notes?|quelle) ?:|(?:(?:record|row|line) count|(?:rows|records)) ?:?$")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:-01)?|/\d{4})?")
# Forms that a value has, and a column's name has not.
_FORMS = {
    "address": re.compile(r"[^@\s]+@[^@\s]+\.\w+"),
    "link": re.compile(r"\w+://\S+|www\.\S+"),
    "code": re.compile(r"[A-Z]{1,6}[-_]?\d{3,}[\w-]*|[\da-fA-F-]{24,}"),
}
_USUAL_NAME = re.compile(r"(?i)(?:name|id|mail|city|country|code|type|title|status|description|category|product)s?\b")
_HEAD = 60
_SPLIT_NUMBER = re.compile(r"[-+($€£]{0,2}[1-9]\d{0,2},\d{3}(?:\.\d+)?[)%]?")
_AMOUNT = re.compile(r"[-+($€£]{0,2}\d+\.\d+[)%]?")


@dataclass
class Grid:
    """A table as text. `notes` says what was left out or assumed, and grows as `rows` is read."""

    header: list[str]
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)
    declared: dict[int, Declared] = field(default_factory=dict)  # By position, where the format has types.
    separator: str = ","  # Hints at the decimal mark.
    laid_out: bool = False  # By a person, so it may hold totals.
    first_row: int = 0  # The number of the first row below the header.


def find_table(lines: Iterable[Row], separator: str = ",", may_split: bool = False) -> Grid:
    """Find the header and the rows of data among a sheet's lines. `may_split` says that commas divide them."""
    rows = (row for row in lines if any(row[1]))
    head = list(islice(rows, _HEAD))
    if not head:
        raise SurefootError("it is empty. Export it again.")
    notes = []
    if end := _index_names_position(head):
        notes.append(f"rows {head[0][0]} to {head[end][0]} are the header, and their words make the columns' names")
        levels = reduce(_combined, (cells for _, cells in head[:end]))
        head[: end + 1] = [(head[end][0], [name or own for name, own in zip(head[end][1], levels, strict=True)])]
    at = 0 if end else _header_position(head)
    while at and _continues_header(head[at - 1][1], head[at:]):
        at -= 1
    if at:
        notes.append(f"the header is row {head[at][0]}; skipped above it: {shown(_joined(head[0][1]))}")
    header, body = head[at][1], head[at + 1 :]
    while _continues_header(header, body):
        notes.append(f"row {body[0][0]} continues the header, and its words are added to the columns' names")
        header, body = _combined(header, body[0][1]), body[1:]
    below = [cells for _, cells in body]
    if _is_data(header, below):
        notes.append("it has no header row, so the columns are numbered")
        header, body = [""] * len(header), head[at:]
    elif _is_units(below):
        notes.append(f"row {body[0][0]} gives units and is left out: {shown(_joined(body[0][1]))}")
        body = body[1:]
    elif _could_be_data(header, below):
        notes.append(f"row {head[at][0]} is taken for the header, though it could be data: {shown(_joined(header))}")
    data = _one_block(_without_remarks(chain(body, rows), len(header), notes), header, notes)
    if may_split:
        data = _without_split_numbers(data, len(header), [cells for _, cells in body])
    fitted = _fitted(data, header, notes)
    return Grid(header, fitted, notes, separator=separator, laid_out=True, first_row=body[0][0] if body else 0)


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


def _index_names_position(head: list[Row]) -> int:
    """The position of the row of index names that pandas writes below a header of several levels; else 0."""
    top = head[0][1]
    corner = next(at for at, cell in enumerate(top) if cell)
    has_groups = len(set(top[corner:]) - {""}) < len(top[corner:])
    for at, (_, cells) in enumerate(head[1:5], 1):
        if not corner or len(cells) != len(top):
            break
        if not any(cells[corner:]):
            return at if at > 1 and all(cells[:corner]) else 0
        figures = [cell for cell in cells if _is_figure(cell) and not _PERIOD.fullmatch(cell)]
        if cells[0] and (figures or not has_groups):
            break
    return 0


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


def _continues_header(top: list[str], rows: list[Row]) -> bool:
    """Whether the first of the rows names the columns under the groups that `top` names."""
    if len(rows) < 2 or len(top) != len(rows[0][1]) or _is_detail(top):
        return False
    second, *data = [cells for _, cells in rows[:10]]
    own = {at: cell for at, cell in enumerate(second) if cell and cell != top[at]}
    columns = [_column(data, at) for at in range(len(top))]
    lacks_label = any(top[at] and at not in own and len(columns[at]) >= len(data) / 2 for at in range(len(top)))
    is_grouped = any(not top[at] or top.count(top[at]) > 1 for at in own if any(top[:at]))
    if not own or not any(_is_figure(cell) for at in own for cell in columns[at]):
        return False
    if periods := [at for at, cell in own.items() if _is_figure(cell)]:
        heads = all(_PERIOD.fullmatch(own[at]) and not all(map(_PERIOD.fullmatch, columns[at])) for at in periods)
        return heads and len(periods) > 1 and (lacks_label or (is_grouped and (_filled(top) > 1 or not top[0])))
    repeats = len(set(own.values())) < len(own)
    has_corner = not top[0] and not second[0]
    is_level = has_corner or (_filled(top) > 1 and (lacks_label or repeats))
    return is_grouped and is_level and all(map(_is_name, own.values()))


def _combined(top: list[str], second: list[str]) -> list[str]:
    """Two rows of a header as one. A group's name stands over the first of its columns."""
    groups: Iterator[str] = accumulate(top, lambda left, own: own or left)
    return [
        _joined([group, cell]) if cell and cell != own else own
        for group, own, cell in zip(groups, top, second, strict=True)
    ]


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    if not body or all(_kind(cell) == "text" for cell in first):
        return False
    figures = {at: cell for at, cell in enumerate(first) if _is_figure(cell)}
    if figures and all(re.fullmatch(r"\d{1,4}", cell) for cell in figures.values()):
        numbers = [int(cell) for cell in figures.values()]
        counts_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
        years = all(1900 <= number <= 2100 for number in numbers)
        years_below = all(_PERIOD.fullmatch(cell) for at in figures for cell in _column(body, at))
        if counts_up or (years and not years_below):
            return False
    pairs = [(cell, below) for cell, below in zip(first, body[0], strict=False) if cell and below]
    return all(_kind(cell) == _kind(below) for cell, below in pairs)


def _could_be_data(first: list[str], body: list[list[str]]) -> bool:
    """Whether nothing tells the names of the columns from their values."""
    if not body or not all(first) or any(map(_USUAL_NAME.search, first)):
        return False
    return all(_look(name) in map(_look, _column(body, at)) for at, name in enumerate(first))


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
        if lone := width == 1 or (cells.count("") >= len(cells) - 2 and _stands_alone(cells, after_gap or bool(held))):
            lone = bool(held) or _is_remark(cells, width, after_gap and not gaps)  # Gaps mean nothing among others.
        elif held or (after_gap and not gaps):
            lone = bool(_FOOTER.match(cells[0]))
        previous, gaps = number, gaps + after_gap
        if lone and len(held) < _HEAD:
            held.append(row)
            continue
        if held:
            yield from held
            held = []
        yield row
    if held:
        notes.append(f"remarks from row {held[0][0]} on are left out: {shown(_joined(held[0][1]))}")
    elif width > 2 and previous and _filled(cells) == 1 and _kind(_joined(cells)) == "text":
        notes.append(f"the last row, {previous}, could be a remark but is kept: {shown(_joined(cells))}")


def _one_block(rows: Iterable[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    """Pass the rows on, and note or refuse a second block.

    What stands below an empty row may be a footer or another table, unless the whole table is spaced out.
    """
    apart: list[Row] = []  # The first rows below gaps.
    count = gaps = 0
    last: list[Row] = []
    for count, row in enumerate(rows, 1):  # noqa: B007
        if last and row[0] > last[-1][0] + 1 and row[1] != header:
            gaps += 1
            apart = apart or [row]
        elif gaps == 1 and last[-1] is apart[0] and _heads_anew(last[0][1], last[1][1], row[1]):
            raise SurefootError(
                f"row {apart[0][0]} starts another table: {shown(_joined(apart[0][1]))}. "
                "Give each table a file or a sheet of its own."
            )
        last = [*last[-1:], row]
        yield row
    if apart and (gaps == 1 or gaps < count - 1):
        notes.append(
            f"rows from {apart[0][0]} on stand below an empty row and could be a footer or another table, "
            f"but are kept: {shown(_joined(apart[0][1]))}"
        )


def _heads_anew(above: list[str], cells: list[str], below: list[str]) -> bool:
    over_figures = [at for at, cell in enumerate(below[: len(cells)]) if _is_figure(cell)]
    is_names = all(_is_name(cell) and not _is_figure(cell) for cell in cells[: _extent(below)])
    return is_names and any(_is_figure(cell) for at in over_figures for cell in above[at : at + 1])


def _stands_alone(cells: list[str], after_gap: bool) -> bool:
    """Whether a row is one cell or, below a gap, a label such as "Source:" with its text."""
    filled = list(filter(None, cells))
    return len(filled) == 1 or (after_gap and filled[0].endswith(":") and not _is_figure(filled[1]))


def _is_remark(cells: list[str], width: int, set_apart: bool) -> bool:
    text = _joined(cells)
    if width == 1:
        return text == "```" or (set_apart and bool(_REMARK.match(text)))
    is_sentence = " " in text and not _is_figure(text)
    return (set_apart and is_sentence) or (bool(_REMARK.match(text)) and (set_apart or bool(cells[0])))


def _without_split_numbers(rows: Iterable[Row], width: int, head: list[list[str]]) -> Iterator[Row]:
    """Pass the rows on, but refuse one in which an unquoted 1,200.00 seems to have pushed the later cells along.

    Two such cells are common, as a count and a price. So the row must also be longer than the header and another row,
    or have them where the other rows have an amount with decimals and then no number.
    """

    def is_split(cells: list[str], at: int) -> bool:
        return bool(_SPLIT_NUMBER.fullmatch(",".join(cells[at : at + 2]))) and "," not in cells[at]

    def holds_amounts(at: int) -> bool:
        others = [cells for cells in head if at < len(cells) and cells[at] and not is_split(cells, at)]
        figures, beside = (list(filter(_is_figure, _column(others, each))) for each in (at, at + 1))
        return bool(figures) and all(map(_AMOUNT.fullmatch, figures)) and not beside

    amounts = list(filter(holds_amounts, range(width - 1)))
    longest = max(width, min((len(cells) for cells in head if _filled(cells) > 1), default=0))
    for number, cells in rows:
        for at in range(len(cells) - 1) if len(cells) > longest else amounts:
            if is_split(cells, at) and (len(cells) > longest or "." in cells[at + 1]):
                raise SurefootError(
                    f"row {number} is ambiguous: {shown(','.join(cells[at : at + 2]))} may be one number or two cells. "
                    "Put quotes around such a number, or write it without the comma."
                )
        yield number, cells


def _fitted(rows: Iterable[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    """The rows at the header's width, less any repeats of the header."""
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
    if _is_figure(cell):
        return "date" if re.search(r"\d[-/:]\d|\.\d+\.\d{4}", cell) else "number"
    return next((kind for kind, form in _FORMS.items() if form.fullmatch(cell)), "text")


def _look(cell: str) -> tuple[str, bool, bool]:
    return _kind(cell), cell.islower(), cell.isupper()


def _column(rows: list[list[str]], at: int) -> list[str]:
    return [cells[at] for cells in rows if at < len(cells) and cells[at]]


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _extent(cells: list[str]) -> int:
    return max((at for at, cell in enumerate(cells, 1) if cell), default=0)


def _joined(cells: list[str]) -> str:
    return " ".join(filter(None, cells))
