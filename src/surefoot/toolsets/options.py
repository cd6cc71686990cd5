"""The toolsets' settings: a folder's limits, and checks for keyword arguments that come from a settings file."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import require_positive


@dataclass(frozen=True, kw_only=True)
class FolderLimits:
    """Limits on a folder's tools. Past any of these a tool refuses, and names the limit. Nothing is cut short."""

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


Paths = Iterable[str | os.PathLike[str]]


def texts(name: str, given: object) -> list[str]:
    """A setting as a list of texts. One stands for a list of one."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    items: list[Any] = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in several]
    if not all(isinstance(each, str) and each and "\0" not in each for each in items):
        raise SurefootError(f"{name} must be a list of texts, not {given!r:.80}.")
    return items


def require_amounts(**amounts: float) -> None:
    for name, amount in amounts.items():
        if type(amount) not in (int, float) or not 0 < amount < math.inf:
            raise SurefootError(f"{name} must be a number above zero, not {amount!r:.80}.")


def require_switches(**switches: bool) -> None:
    for name, switch in switches.items():
        if not isinstance(switch, bool):
            raise SurefootError(f"{name} must be true or false, not {switch!r:.80}.")


def require_variable_names(name: str, given: Iterable[str]) -> None:
    if not all(isinstance(each, str) and each.isidentifier() for each in given):
        # What stands there may be a secret itself, so it is not repeated.
        raise SurefootError(f"{name} takes the names of environment variables, never their values.")


def require_encoding(encoding: str | None) -> None:
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise SurefootError(f"encoding must name one, such as cp1250 or shift_jis, not {encoding!r:.80}.") from None
