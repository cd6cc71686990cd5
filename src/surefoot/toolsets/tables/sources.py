"""Finds the tables that a folder holds, and gives each its name."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

from surefoot.errors import SurefootError
from surefoot.tools.faults import listed
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.protection import folded
from surefoot.toolsets.options import FolderLimits
from surefoot.toolsets.tables.formats import sheet_names, sqlite_tables
from surefoot.util.english import suggest

Format = Literal["delimited", "parquet", "json", "excel", "sqlite"]
Version = tuple[tuple[int, ...], ...]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".parquet"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".db", ".sqlite", ".sqlite3"], "sqlite"),
}


@dataclass(frozen=True)
class Source:
    """Where a table is: a file, or a sheet or a table in one."""

    file: str
    path: Path
    format: Format
    part: str = ""  # A sheet, or a database's table.
    alone: bool = True  # The only table in its file.

    def __str__(self) -> str:
        return f"{self.file!r} ({self.part})" if not self.alone else repr(self.file)

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    def version(self) -> Version:
        """A stamp that changes whenever the file does."""
        stats = [self.path.stat()]
        with suppress(FileNotFoundError):
            stats.append(os.stat(f"{self.path}-wal"))
        return (*((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats), (stats[0].st_ctime_ns,))

    def spellings(self) -> list[tuple[str, int]]:
        """What it may be called, nicest first, each with a rank: of two tables, the lower rank has the name."""
        file = PurePosixPath(self.file)
        wholes = [(file.stem, 2), (str(file.with_suffix("")), 1), (file.name, 2), (self.file, 0)]
        if not self.part:
            return wholes
        parts = [(f"{whole}.{self.part}", rank) for whole, rank in wholes]
        if self.format == "sqlite":
            return [(self.part, 3), *parts, *((whole, rank + 4) for whole, rank in wholes)]
        return [*wholes, *parts, (self.part, 3)] if self.alone else [*parts, (self.part, 3), *wholes]


class Catalog:
    """The folder's tables at one moment."""

    def __init__(self, sources: list[Source], complete: bool) -> None:
        self.complete = complete
        self._claims: dict[str, list[tuple[int, Source]]] = defaultdict(list)
        for source in sources:
            for spelling, rank in source.spellings():
                self._claims[folded(spelling)].append((rank, source))
        self._owners = {key: _best(claims) for key, claims in self._claims.items()}
        self.names = {source: self._name(source) for source in sources}

    def find(self, spelling: str) -> Source | None:
        owners = self._owners.get(folded(spelling), [])
        if len(owners) > 1:
            owners = [source for source in owners if self.names[source] == spelling] or owners
        if len(owners) > 1:
            choices = listed(f'"{self.names[source]}"' for source in owners)
            raise SurefootError(f"{spelling!r} could be several tables. Use one of: {choices}.")
        return owners[0] if owners else None

    def unknown(self, spelling: str) -> SurefootError:
        names = [f'"{name}"' for name in self.names.values()]
        known = (
            f"Tables: {listed(names)}." if names else "The folder has no CSV, TSV, Parquet, JSON, xlsx or SQLite file."
        )
        if not self.complete:
            known += " The folder has more files than the limit allows, so name others by their path."
        near = suggest(spelling, self.names.values(), spell='"{}"'.format, any_case=True)
        return SurefootError(f"There is no table {spelling!r}.{near} {known}")

    def _name(self, source: Source) -> str:
        own = (spelling for spelling, _ in source.spellings() if self._owners[folded(spelling)] == [source])
        return next(own, f"{source.file}.{source.part}" if source.part else source.file)


class Finder:
    """Looks for tables. It remembers what workbooks and databases hold until they change."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._parts: dict[Path, tuple[Version, list[str]]] = {}

    def catalog(self) -> Catalog:
        files = self._folder.walk()
        found = [source for file in islice(files, self._folder.limits.files) for source in self._sources(*file)]
        return Catalog(found, complete=next(files, None) is None)

    def find(self, catalog: Catalog, spelling: str) -> Source:
        if source := catalog.find(spelling):
            return source
        path = self._folder.locate(spelling)  # It may be a path that the walk passes over, or spells otherwise.
        if not os.path.isfile(path):
            raise catalog.unknown(spelling)
        name = self._folder.name(path)
        sources = [Source(name, path, "delimited")] if path.suffix.lower() == ".txt" else self._sources(name, path)
        if not sources:
            raise SurefootError(f"{spelling!r} is not a table that sql reads. Save it as CSV or .xlsx.")
        return Catalog(sources, complete=True).find(name) or sources[0]

    def _sources(self, name: str, path: Path) -> list[Source]:
        format = _FORMATS.get(os.path.splitext(name)[1].lower())
        if format is None:
            return []
        whole = Source(name, path, format)
        if format not in ("excel", "sqlite"):
            return [whole]
        try:
            parts = self._parts_of(whole)
        except (SurefootError, OSError):
            return [whole]  # Loading it will say what is wrong.
        return [Source(name, path, format, part, len(parts) == 1) for part in parts] or [whole]

    def _parts_of(self, whole: Source) -> list[str]:
        version = whole.version()
        known = self._parts.get(whole.path)
        if known is None or known[0] != version:
            known = self._parts[whole.path] = version, parts_of(whole, self._folder.limits)
        return known[1]


def parts_of(source: Source, limits: FolderLimits) -> list[str]:
    return sheet_names(source.path, limits) if source.format == "excel" else sqlite_tables(source.path)


def _best(claims: list[tuple[int, Source]]) -> list[Source]:
    lowest = min(rank for rank, _ in claims)
    return list(dict.fromkeys(source for rank, source in claims if rank == lowest))
