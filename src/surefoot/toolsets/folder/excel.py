"""Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.toolsets.folder.layout import Grid, Row, find_table
from surefoot.toolsets.folder.limits import FolderLimits

_UNSAVED = re.compile(rb"""(?<!t="str")><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>""")
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
_HIDDEN_ROW = re.compile(rb'<row\b(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')
_HIDDEN_COLUMN = re.compile(rb'<col\b[^>]* hidden="(?:1|true)"')
_PADDED = re.compile(r"0[-0 ]*0")  # A number format for codes, such as 00000 or 000-0000.


def sheet_names(path: Path, limits: FolderLimits) -> list[str]:
    """The sheets that hold anything."""
    with _workbook(path, limits) as book:
        return [sheet.title for sheet in book.worksheets if any(any(cells) for _, cells in _rows(sheet, {}))]


def read_sheet(path: Path, name: str, limits: FolderLimits, most: int | None) -> Grid:
    rows, width = [], 0
    durations: dict[str, None] = {}
    with _workbook(path, limits) as book:
        for number, cells in islice(_rows(book[name], durations), most):
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                width = max(width, len(cells))
                limits._check("columns", width, "its width", "Delete the columns that you do not need.")
                rows.append((number, cells))
        with zipfile.ZipFile(path) as archive:
            xml = archive.read(book[name]._worksheet_path)
        is_shown = book[name].sheet_state == "visible"
    if _UNSAVED.search(xml):  # Libraries write formulas without working them out, and they would read as empty cells.
        raise SurefootError("it has formulas with no saved values. Open it in a spreadsheet program and save it.")
    filled = _fill_merged(dict(rows), xml)
    margin = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    grid = find_table((number, (cells + [""] * (width - len(cells)))[margin:]) for number, cells in rows)
    if filled := [number for number in filled if number >= grid.first_row]:
        grid.notes.append(f"merged labels are repeated in each of their rows, first in row {min(filled)}")
    if durations:
        grid.notes.append(f"durations are given in seconds, in the sheet's column(s) {', '.join(durations)}")
    grid.notes += _hidden(dict(rows), xml, is_shown)
    return grid


def _hidden(rows: dict[int, list[str]], xml: bytes, is_shown: bool) -> list[str]:
    """A spreadsheet's own SUM counts what is hidden, and a person who looks at the sheet does not."""
    notes = [] if is_shown else ["this sheet is hidden in the workbook"]
    if numbers := [number for number in map(int, _HIDDEN_ROW.findall(xml)) if number in rows]:
        notes.append(f"{len(numbers):,} hidden or filtered row(s), first row {numbers[0]}, are included")
    return notes + ["hidden columns are included"] * bool(_HIDDEN_COLUMN.search(xml))


def _fill_merged(rows: dict[int, list[str]], xml: bytes) -> list[int]:
    """A label merged down several rows belongs to each. A number is left in the first, so that it counts once."""
    from openpyxl.utils import column_index_from_string

    filled = []
    for letters, top, bottom in _MERGED.findall(xml):
        at, first = column_index_from_string(letters.decode()) - 1, int(top)
        label = "".join(rows.get(first, [])[at : at + 1])
        if not label or re.fullmatch(r"-?[\d.]+", label):
            continue
        for number in takewhile(rows.__contains__, range(first + 1, int(bottom) + 1)):
            rows[number] += [""] * (at + 1 - len(rows[number]))
            rows[number][at] = label
            filled.append(number)
    return filled


@contextmanager
def _workbook(path: Path, limits: FolderLimits) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        limits._check("table_bytes", unpacked, "its unpacked size", "Save it as CSV or Parquet.")
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            yield book
    except (SurefootError, OSError):
        raise
    except Exception:  # openpyxl lets through whatever a damaged part happens to raise.
        raise SurefootError("it is damaged, has a password, or is not a workbook. Save it again as .xlsx.") from None


def _rows(sheet: Any, durations: dict[str, None]) -> Iterator[Row]:
    """The letters of the columns that hold durations are added to `durations`."""
    sheet.reset_dimensions()  # Some programs state them wrongly, and rows outside them would be lost.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        durations |= {cell.column_letter: None for cell in cells if isinstance(cell.value, timedelta)}
        yield number, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    value = cell.value.total_seconds() if isinstance(cell.value, timedelta) else cell.value
    if type(value) is int and value >= 0 and _PADDED.fullmatch(form := re.sub(r'[\\"]', "", cell.number_format)):
        return _padded(value, form)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return "" if value is None else str(value).strip()


def _padded(number: int, form: str) -> str:
    """As the sheet shows it. Digits beyond the format's go in front."""
    places = form.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + form.replace("0", "{}").format(*digits[-places:])
