"""Readers that turn a file into a grid of cells: CSV and TSV, Excel, JSON, JSON Lines and SQLite."""

import csv
import io
import json
import re
import sqlite3
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, time, timedelta
from itertools import islice, takewhile
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from surefoot.errors import SurefootError
from surefoot.text import decoded, encoding_notes
from surefoot.tools.faults import listed, shown
from surefoot.toolsets.folder.paths import open_sqlite
from surefoot.toolsets.options import FolderLimits
from surefoot.toolsets.tables.layout import Declared, Grid, Row, find_table

# CSV and TSV

_SEPARATORS = "\t;,|"  # In a tie the earlier wins: commas are the likelier to be part of values.
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[\t;,]*(?=[\r\n])', re.IGNORECASE)
_LONGEST_CELL = 16_000_000


def read_delimited(content: bytes, encoding: str | None) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    found = decoded(content, encoding)
    text = found.text.replace("\0", "").removesuffix("\x1a")  # DOS ends a file with Ctrl-Z.
    if stated := _SEP_LINE.match(text):
        separator, text = stated[1], text[stated.end() :]
    else:
        separator = _separator(text[:500_000])
    data = text.encode()  # A StringIO would take four bytes a character.
    quoted = separator != "\t" or _quotes_pair_up(data)
    grid = find_table(split_rows(data, separator, quoted), separator, may_split=separator == ",")
    grid.notes += encoding_notes(found)
    return grid


def split_rows(data: bytes, separator: str, quoted: bool) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    number = 0
    try:
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
        for number, cells in enumerate(reader, 1):
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        if "limit" in str(error):
            raise SurefootError(f"row {number + 1} has a cell of over {_LONGEST_CELL:,} characters.") from None
        raise SurefootError(
            f'row {number + 1} has a quote that is not closed where its cell ends. Close it, or write it as "".'
        ) from None


def _quotes_pair_up(data: bytes) -> bool:
    """Whether a tab-separated file uses quoting.

    Many programs write tab-separated files with no quoting, and a quote there is just a character.
    """
    try:
        return b'"' not in data or all(split_rows(data, "\t", quoted=True))
    except SurefootError:
        return False


def _separator(sample: str) -> str:
    lines = sample.split(maxsplit=200)[:200]
    if len(lines) > 1 and "," not in lines[0] and all(re.fullmatch(r"-?[\d.]+(,\d+)?", line) for line in lines[1:]):
        return ";"  # One column, with decimal commas.
    scores = {separator: _score(sample, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else "\x1f"  # One column: split at nothing.


def _score(sample: str, separator: str) -> tuple[int, bool]:
    """How many rows agree on a width, and whether the first is among them."""
    widths: list[int] = []
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        widths.extend(len(cells) for cells in islice(rows, 200) if any(map(str.strip, cells)))
    split = Counter(width for width in widths if width > 1)
    if not split:
        return 0, False
    width, count = split.most_common(1)[0]
    plausible = widths[0] > 1 or (count > 1 and count >= len(widths) / 3)
    return (count if plausible else 0), widths[0] == width


# Excel workbooks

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
    """Notes on what a sheet hides.

    A spreadsheet's own SUM counts what is hidden, and a person who looks at the sheet does not.
    """
    notes = [] if is_shown else ["this sheet is hidden in the workbook"]
    if numbers := [number for number in map(int, _HIDDEN_ROW.findall(xml)) if number in rows]:
        notes.append(f"{len(numbers):,} hidden or filtered row(s), first row {numbers[0]}, are included")
    return notes + ["hidden columns are included"] * bool(_HIDDEN_COLUMN.search(xml))


def _fill_merged(rows: dict[int, list[str]], xml: bytes) -> list[int]:
    """Fill in merged cells, and give their rows' numbers.

    A label merged down several rows belongs to each. A number is left in the first, so that it counts once.
    """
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
    """A sheet's rows as text. The letters of the columns that hold durations are added to `durations`."""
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
    """A padded number as the sheet shows it. Digits beyond the format's go in front."""
    places = form.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + form.replace("0", "{}").format(*digits[-places:])


# JSON, JSON Lines and SQLite, whose values have types of their own

EMPTY_TEXT = "\x1f"  # Stands for "" among cells, where "" itself means NULL.

_SPACE = re.compile(r"\s*")
_DECLARED: list[tuple[set[type], Declared]] = [
    ({str}, "text"),
    ({bool}, "boolean"),
    ({int, float}, "number"),
    ({bytes}, "bytes"),
]


def read_json(path: Path, limits: FolderLimits, encoding: str | None, most: int | None) -> Grid:
    found = decoded(path.read_bytes(), encoding)
    notes = encoding_notes(found)
    records = _records(list(islice(_documents(found.text), most)), notes)[:most]
    if not records:
        raise SurefootError("it holds no records. Export it again.")
    if all(isinstance(record, dict) for record in records):
        header = list(dict.fromkeys(key for record in records for key in record))
        limits._check("columns", len(header), "its number of keys", "Save it as a list of records.")
        return _grid(header, [[record.get(key) for key in header] for record in records], notes)
    if any(isinstance(record, dict) for record in records):
        odd = next(at for at, record in enumerate(records, 1) if not isinstance(record, dict))
        raise SurefootError(f"record {odd} is not an object, as the others are. Remove it.")
    return _grid(["value"], [[record] for record in records], notes)


def sqlite_tables(path: Path) -> list[str]:
    with _database(path) as database:
        found = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
        return [name for (name,) in found if not name.startswith("sqlite_")]


def read_sqlite(path: Path, table: str, limits: FolderLimits, most: int | None) -> Grid:
    with _database(path) as database:
        stop_at = monotonic() + limits.query_seconds  # A view can run for ever.
        database.set_progress_handler(lambda: monotonic() > stop_at, 100_000)
        cursor = database.execute('SELECT * FROM "{}" LIMIT ?'.format(table.replace('"', '""')), [most or -1])
        rows, size = [], 0
        while batch := cursor.fetchmany(1_000):
            rows += batch
            size += len(repr(batch[0])) * len(batch)
            limits._check("table_bytes", size, "its size", "Export the part that you need.")
        return _grid([column[0] for column in cursor.description], rows, [])


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(open_sqlite(path)) as database:
            yield database
    except sqlite3.Error as error:
        cause = "it took longer than the limit query_seconds" if str(error) == "interrupted" else error
        raise SurefootError(f"SQLite cannot read it: {cause}. Export the table as CSV.") from None


def _documents(text: str) -> Iterator[Any]:
    """Each JSON value in the text, so that JSON Lines reads the same under either file ending."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    at = 0
    try:
        while (gap := _SPACE.match(text, at)) and gap.end() < len(text):
            value, at = decoder.raw_decode(text, gap.end())
            yield value
    except json.JSONDecodeError as error:
        near = shown(text[error.pos : error.pos + 20])
        raise SurefootError(f"line {error.lineno} is not valid JSON at {near}: {error.msg}. Correct it.") from None
    except (RecursionError, ValueError):
        raise SurefootError("it is nested too deeply, or has a number with too many digits. Simplify it.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise SurefootError(f"an object has two values for the key {shown(key)}. Remove one.")
    return found


def _records(documents: list[Any], notes: list[str]) -> list[Any]:
    if len(documents) != 1:
        return documents
    if isinstance(document := documents[0], list):
        return document
    if not isinstance(document, dict):
        return documents
    lists = [key for key, value in document.items() if isinstance(value, list) and value and type(value[0]) is dict]
    if len(lists) != 1:
        return documents
    others = [key for key in document if key != lists[0]]
    if others:
        notes.append(f"its rows are the list {shown(lists[0])}; left out: {listed(map(shown, others), 5)}")
    return list(document[lists[0]])


def _grid(header: list[str], rows: Sequence[Sequence[Any]], notes: list[str]) -> Grid:
    declared: dict[int, Declared] = {}
    for at in range(len(header)):
        types = {type(row[at]) for row in rows} - {type(None)}
        if types & {list, dict}:
            declared[at] = "nested"
        elif kind := next((kind for allowed, kind in _DECLARED if types <= allowed), None):
            declared[at] = kind
        else:
            notes.append(f"{shown(header[at])} mixes kinds of value, and is read as CSV cells would be")
    writers = [
        _nested if declared.get(at) == "nested" else _cell if at in declared else _loose for at in range(len(header))
    ]
    cells = (["" if value is None else write(value) for write, value in zip(writers, row, strict=True)] for row in rows)
    return Grid(header, enumerate(cells, 1), notes, declared)


def _cell(value: object) -> str:
    return value.hex() or EMPTY_TEXT if isinstance(value, bytes) else str(value) or EMPTY_TEXT


def _loose(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value).strip()


def _nested(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
