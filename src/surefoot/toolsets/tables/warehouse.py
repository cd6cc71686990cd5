"""The DuckDB database that holds the tables. It can reach no file but its scratch folder and the large tables."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.tools.faults import clipped
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.tables.cells import among, find_totals, identifier, literal, stage
from surefoot.toolsets.tables.columns import Table, column_names, read_columns
from surefoot.toolsets.tables.formats import read_delimited, read_json, read_sheet, read_sqlite
from surefoot.toolsets.tables.layout import Grid
from surefoot.toolsets.tables.query import MACROS
from surefoot.toolsets.tables.scanning import SPLIT_NUMBER, Scan, reads_alike, sample_of, spellings_of
from surefoot.toolsets.tables.sources import Source, Version, parts_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LARGE = 1_000_000  # Bytes. A larger file is described from a sample, and read where it lies if DuckDB can do that.
_SAMPLE_ROWS = 500


class Warehouse:
    """Loads tables into DuckDB, and keeps them until their files change."""

    def __init__(self, folder: Folder, scratch: Path) -> None:
        self._limits, self._encoding = folder.limits, folder.encoding
        self._scratch = scratch
        self._numbers = count()
        self._connect(set())

    def _connect(self, files: set[Path]) -> None:
        import duckdb

        self._files = files
        self._loaded: dict[tuple[Source, bool], tuple[Version, Table]] = {}  # Whole, and as a sample.
        self._scans: dict[Source, Scan] = {}
        self._database = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        self._database.execute(MACROS).fetchall()
        for setting in (
            f"memory_limit = '{self._limits.memory_bytes}B'",
            "temp_directory = ''",
            "TimeZone = 'UTC'",
            "python_enable_replacements = false",
            "enable_external_file_cache = false",
            f"allowed_directories = [{literal(f'{self._scratch}{os.sep}')}]",
            f"allowed_paths = [{', '.join(literal(each) for file in files for each in spellings_of(file))}]",
            "enable_external_access = false",
            "lock_configuration = true",
        ):
            self._database.execute(f"SET GLOBAL {setting}").fetchall()

    def admit(self, sources: Iterable[Source]) -> None:
        """Let DuckDB read those of the files that are large.

        Its settings are locked, so a new one takes a new database.
        """
        files = {source.path for source in sources if source.format in ("delimited", "parquet") and _is_large(source)}
        if files := {file for file in files - self._files if str(file).isprintable()}:
            self._connect(self._files | files)

    def cursor(self) -> "DuckDBPyConnection":
        return self._database.cursor()

    def table(self, source: Source, sample: bool = False) -> Table:
        """The table as its file now stands. Of a large one, a sample may do."""
        key = source, sample and _is_large(source)
        with self._reading(source) as cursor:
            version = source.version()
            if key not in self._loaded or self._loaded[key][0] != version:
                self._forget(cursor, key)
                self._loaded[key] = version, (self._sample if key[1] else self._load)(cursor, source)
            return self._loaded[key][1]

    def prepare(self, source: Source, columns: Collection[str], error: str) -> None:
        """Get a large table ready for a query that reads these columns.

        `error` is what its last try ended in, if there was one.
        """
        import duckdb

        with self._reading(source) as cursor:
            while scan := self._scans.get(source):
                if self.can_mend(source, error) and not scan.names_misfit(error):
                    version = self._loaded[source, False][0]
                    self._forget(cursor, (source, False))
                    self._loaded[source, False] = version, self._whole(cursor, source)
                    break
                try:
                    scan.prepare(cursor, columns, error)
                    break
                except duckdb.Error as later:
                    if not self.can_mend(source, error := str(later)):
                        raise

    def can_mend(self, source: Source, error: str) -> bool:
        """Whether a closer look at a large table may mend this error.

        An error of DuckDB's CSV reader names the file. TRY(...) refuses to hold the checks, which are volatile.
        """
        if not (scan := self._scans.get(source)):
            return False
        signs = (f"file = {source.path}", "volatile", f"{SPLIT_NUMBER} in {scan.table.stored_as}.")
        return bool(scan.names_misfit(error)) or any(sign in error for sign in signs)

    @contextmanager
    def _reading(self, source: Source) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with self.cursor() as cursor:
                yield cursor
        except duckdb.OutOfMemoryException:
            raise self._limits._exceeded("memory_bytes", f"The memory for {source}", "Split the file.") from None
        except duckdb.Error as error:
            cause = re.sub(r"'?" + re.escape(str(self._scratch)) + r"\S*", "it", str(error).splitlines()[0])
            raise SurefootError(f"Cannot read {source}: {clipped(cause, 200)}. Export it again.") from None
        except OSError as error:
            raise SurefootError(f"Cannot read {source}: {error.strerror}.") from None
        except SurefootError as error:
            raise SurefootError(f"Cannot read {source}: {error}") from None
        finally:
            self._copy.unlink(missing_ok=True)

    @property
    def _copy(self) -> Path:
        return self._scratch / "copy"

    def _new(self) -> Table:
        return Table(f"table_{next(self._numbers)}")

    def _forget(self, cursor: "DuckDBPyConnection", key: tuple[Source, bool]) -> None:
        import duckdb

        if not key[1]:
            self._scans.pop(key[0], None)
        if known := self._loaded.pop(key, None):
            with suppress(duckdb.CatalogException):  # A view takes no room.
                cursor.execute(f"DROP TABLE {known[1].stored_as}").fetchall()

    def _load(self, cursor: "DuckDBPyConnection", source: Source) -> Table:
        if source.path in self._files and _is_large(source):
            if source.format == "parquet":
                return self._from_parquet(cursor, source.path, "VIEW")
            sample = sample_of(source.path, self._encoding)
            if sample and sample.is_regular and reads_alike(cursor, source.path, sample):
                self._check_width(sample.grid)
                scan = self._scans[source] = Scan(cursor, self._new(), source.path, sample, self._copy)
                return scan.table
        return self._whole(cursor, source)

    def _whole(self, cursor: "DuckDBPyConnection", source: Source) -> Table:
        if source.format == "parquet":
            self._check_size(source)
            shutil.copyfile(source.path, self._copy)
            return self._from_parquet(cursor, self._copy, "TABLE")
        return self._from_grid(cursor, self._grid(source))

    def _sample(self, cursor: "DuckDBPyConnection", source: Source) -> Table:
        if source.format == "parquet":
            table = self._from_parquet(cursor, source.path, "TABLE", f"LIMIT {_SAMPLE_ROWS}")
            [(table.estimated_rows,)] = cursor.execute(f"SELECT count(*) FROM {_parquet(source.path)}").fetchall()
        elif source.format == "delimited":
            if not (sample := sample_of(source.path, self._encoding)):
                return self._whole(cursor, source)
            table = self._from_grid(cursor, sample.grid, is_sample=True)
            table.estimated_rows = sample.estimated_rows
        else:
            grid = self._grid(source, 2 * _SAMPLE_ROWS)
            rows = list(islice(grid.rows, _SAMPLE_ROWS))
            if len(rows) < _SAMPLE_ROWS:  # A small table in a large file.
                return self._whole(cursor, source)
            table = self._from_grid(cursor, replace(grid, rows=rows), is_sample=True)
        table.is_sample = True
        return table

    def _grid(self, source: Source, most: int | None = None) -> Grid:
        if source.format != "sqlite":
            self._check_size(source)
        if source.format == "delimited":
            return read_delimited(source.path.read_bytes(), self._encoding)
        if source.format == "json":
            return read_json(source.path, self._limits, self._encoding, most)
        if not source.part:
            parts_of(source, self._limits)  # Raises if the file is damaged.
            raise SurefootError("it is empty. Export it again.")
        read = read_sheet if source.format == "excel" else read_sqlite
        return read(source.path, source.part, self._limits, most)

    def _from_grid(self, cursor: "DuckDBPyConnection", grid: Grid, is_sample: bool = False) -> Table:
        self._check_width(grid)
        cells, table = stage(cursor, grid, self._copy), self._new()
        totals, notes = find_totals(cells) if grid.laid_out else (set(), [])
        cells.remove(among(totals))
        table.notes = grid.notes + ([] if is_sample else notes)
        readings = {
            at: each for at, each in read_columns(cells, grid)[0].items() if grid.header[at] or cells.sample(at)
        }
        table.create(cursor, "TABLE", f"SELECT {table.select_list(column_names(grid.header), readings)} FROM cells")
        return table

    def _from_parquet(self, cursor: "DuckDBPyConnection", file: Path, kind: str, limit: str = "") -> Table:
        names = column_names(name for name, *_ in cursor.execute(f"DESCRIBE FROM {_parquet(file)}").fetchall())
        table = self._new()
        table.create(cursor, kind, f"FROM {_parquet(file)} AS renamed({', '.join(map(identifier, names))}) {limit}")
        return table

    def _check_size(self, source: Source) -> None:
        fix = "Split the file, or save it as Parquet, or as CSV in UTF-8 with rows of one width."
        self._limits._check("table_bytes", source.path.stat().st_size, "its size", fix)

    def _check_width(self, grid: Grid) -> None:
        self._limits._check("columns", len(grid.header), "its width", "Delete the columns that you do not need.")


def _parquet(file: Path) -> str:
    return f"read_parquet({literal(spellings_of(file)[1])}, hive_partitioning=false)"


def _is_large(source: Source) -> bool:
    return source.size() > _LARGE
