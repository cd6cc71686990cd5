"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.toolsets.folder.layout import Grid, Row, find_table
from surefoot.toolsets.folder.wording import encoding_notes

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
    grid = find_table(split_rows(data, separator, quoted), separator)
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
    """Many programs write tab-separated files with no quoting, and a quote there is just a character."""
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
