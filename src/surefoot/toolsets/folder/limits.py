"""How much the folder's tools take on."""

from dataclasses import dataclass

from surefoot.errors import SurefootError
from surefoot.limits import require_positive


@dataclass(frozen=True, kw_only=True)
class FolderLimits:
    """Past any of these a tool refuses, and names the limit. Nothing is cut short."""

    files: int = 100_000  # Looked at in one call.
    text_bytes: int = 20_000_000  # Of text that is read or written.
    matches: int = 10_000  # Lines that one search finds.
    table_bytes: int = 500_000_000  # Of one table that is loaded whole.
    columns: int = 2_000  # Of one table.
    result_rows: int = 100_000  # Of one query's result.
    result_bytes: int = 100_000_000  # Of one query's result.
    load_seconds: float = 600  # For loading the tables.
    query_seconds: float = 60  # For running one query.
    memory_bytes: int = 4_000_000_000  # For the tables and the query together.
    chart_points: int = 100_000  # In one chart.
    chart_labels: int = 100  # In one chart.

    def __post_init__(self) -> None:
        require_positive(self)

    def _exceeded(self, name: str, what: str, fix: str) -> SurefootError:
        return SurefootError(f"{what} is over the limit {name}={getattr(self, name):,}. {fix}")

    def _check(self, name: str, amount: float, what: str, fix: str) -> None:
        if amount > getattr(self, name):
            raise self._exceeded(name, what, fix)
