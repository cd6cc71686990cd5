"""Reading documents and facts from a user's files."""

import csv
import io
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.memory.documents import LONGEST_DOCUMENT
from surefoot.memory.graph import Fact, fact_of
from surefoot.text import read_text

DOCUMENTS = (".md", ".markdown", ".rst", ".txt")
FACTS = (".csv", ".tsv")
_HEADERS = {"subject": 0, "head": 0, "relation": 1, "predicate": 1, "object": 2, "tail": 2, "source": 3}
_TITLE_ROWS = 20  # That may stand above a header.


def source_of(path: str | Path) -> str:
    """A file's name as a source, the same however its path is written."""
    whole = Path(os.path.abspath(path))
    return (whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole).as_posix()


def listed(paths: Iterable[str], endings: Collection[str]) -> list[str]:
    """Files as they are named, and of folders those with these endings that are not hidden."""
    found: list[Path] = []
    for path in map(Path, paths):
        inside = sorted(_within(path, endings)) if os.path.isdir(path) else [path]
        if not inside:
            raise SurefootError(f"The folder {path} has no file that ends in {' or '.join(endings)}.")
        found += inside
    return list(dict.fromkeys(map(source_of, found)))


def _within(folder: Path, endings: Collection[str]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file for file in files if file.suffix.lower() in endings and file.is_file())


def text_in(path: str) -> str:
    """Read a document, unless it is too long."""
    is_huge = os.path.isfile(path) and os.path.getsize(path) > 4 * LONGEST_DOCUMENT
    if is_huge or len(text := read_text(path)) > LONGEST_DOCUMENT:
        raise SurefootError(f"{path} is too long: the limit is {LONGEST_DOCUMENT:,} characters. Split it.")
    return text


def facts_in(path: str, untrusted: bool) -> list[Fact]:
    """Read a table of facts: subject, relation, object and perhaps source, in that order or as a header says."""
    text = text_in(path)
    mark = max(",;\t|", key=lambda mark: _fit(text[:20_000], mark))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise SurefootError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    at = next((at for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]) if _columns(cells)), -1)
    columns, facts = _columns(rows[at][1]) if at >= 0 else [], []
    for line, cells in rows[at + 1 :]:
        if _columns(cells):  # Files that were joined repeat it.
            continue
        parts = [cells[place] if place < len(cells) else "" for place in columns] or cells
        try:
            facts.append(fact_of(parts, path, untrusted))
        except SurefootError as error:
            raise SurefootError(f"{path}, line {line}: {error}") from None
    if not facts:
        raise SurefootError(f"{path} holds no facts. Write one a line: subject, relation, object.")
    return facts


def _columns(cells: Sequence[str]) -> list[int]:
    """Where the parts of a fact stand, if this row is a header."""
    places = {_HEADERS.get(cell.lower()): place for place, cell in enumerate(cells)}
    return [places[part] for part in range(4) if part in places] if places.keys() >= {0, 1, 2} else []


def _fit(sample: str, mark: str) -> int:
    return sum(len(row) > 2 for row in csv.reader(sample.splitlines(), delimiter=mark))
