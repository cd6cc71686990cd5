"""A table as queries see it: a name in DuckDB, its columns, and what a reader should know about them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.toolsets.folder.columns import Reading
from surefoot.toolsets.folder.layout import distinct_names, tidy_name
from surefoot.toolsets.folder.staging import identifier
from surefoot.toolsets.folder.wording import shown

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(eq=False)
class Table:
    stored_as: str
    notes: list[str] = field(default_factory=list)  # On the whole table.
    types: dict[str, str] = field(default_factory=dict)
    column_notes: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # Columns that were left as text, and why.
    local_times: dict[str, str] = field(default_factory=dict)  # Times with an offset, and their local columns.
    is_sample: bool = False
    estimated_rows: int | None = None  # Of the file that it is a sample of.
    told: set[str] = field(default_factory=set)  # The notes that a query has given.

    def notes_on(self, columns: Collection[str]) -> list[str]:
        return [*self.notes, *(note for name, note in self.column_notes.items() if name in columns)]

    def select_list(self, names: list[str], readings: dict[int, Reading]) -> str:
        """The SQL for its columns. What their readings say is kept."""
        if not readings:
            raise SurefootError("it has no columns. Export it again.")
        self.column_notes, self.doubts, self.local_times = {}, {}, {}
        selected, added = [], []
        for at, reading in readings.items():
            name, notes = names[at], [reading.note] if reading.note else []
            selected.append(f"{reading.sql} AS {identifier(name)}")
            if reading.local:
                local = self.local_times[name] = distinct_names([*names, f"{name}_local"])[-1]
                added.append(f"{reading.local} AS {identifier(local)}")
                notes.append(f"has offsets, and is given in UTC; {shown(local)} has the days and hours as written")
            if notes:
                self.column_notes[name] = f"column {shown(name)} {'; '.join(notes)}"
            if reading.doubtful:
                self.doubts[name] = self.column_notes[name]
        return ", ".join(selected + added)

    def create(self, cursor: "DuckDBPyConnection", kind: str, query: str) -> None:
        """As a TABLE or a VIEW."""
        cursor.execute(f"CREATE OR REPLACE {kind} {self.stored_as} AS {query}").fetchall()
        self.types = {name: type for name, type, *_ in cursor.execute(f"DESCRIBE {self.stored_as}").fetchall()}


def column_names(header: Iterable[str]) -> list[str]:
    return distinct_names(tidy_name(name) or f"column{at}" for at, name in enumerate(header, 1))
