"""The values of NumPy and pandas, one level simpler. Whoever holds one has imported its library."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from surefoot.values.errors import NotAValue


def from_numpy(value: Any) -> Any:
    """An array or a scalar."""
    np, dtype = sys.modules["numpy"], value.dtype
    if dtype.kind not in "MmV" and dtype.char not in "gG":
        return value.tolist()  # With None for what is masked.
    if value.ndim:
        return list(np.asarray(value) if isinstance(value, np.matrix) else value)
    if dtype.names:
        return {name: value[name] for name in dtype.names}
    if isinstance(value, np.ndarray):
        return value[()]
    if dtype.kind in "Mm":
        return None if np.isnat(value) else _time(value)
    if dtype.char == "g":  # A long double.
        return float(value) if float(value) == value or np.isnan(value) else Decimal(str(value))
    if dtype.char == "G" and complex(value) != value:
        raise NotAValue(f"{value!r} has more digits than a complex number holds; use complex128")
    return complex(value) if dtype.char == "G" else value.tolist()


def _time(value: Any) -> Any:
    unit, _ = sys.modules["numpy"].datetime_data(value.dtype)
    rounded = value.astype(f"{value.dtype.kind}8[us]") if unit in ("ns", "ps", "fs", "as") else value
    if rounded != value:
        raise _too_fine(value, "astype() with the unit us")
    if isinstance(item := rounded.item(), int):  # How NumPy says that Python has no such date or duration.
        raise NotAValue(f"{value!r} does not fit Python's dates and durations; return it as text or a number")
    return item


def _too_fine(value: Any, way: str) -> NotAValue:
    return NotAValue(f"{value!r} is finer than the microseconds of Python's times; round it with {way}, or return text")


def from_pandas(value: Any) -> Any:
    """NotImplemented for what is not one of its values."""
    pd = sys.modules["pandas"]
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        is_date = isinstance(value, pd.Timestamp)
        if value.nanosecond if is_date else value.nanoseconds:
            raise _too_fine(value, '.round("us")')
        return value.to_pydatetime() if is_date else value.to_pytimedelta()
    if isinstance(value, pd.Period | pd.Interval):
        return str(value)
    if isinstance(value, pd.DataFrame):
        return _rows(value.index, list(value.columns), [_cells(column) for _, column in value.items()])
    if isinstance(value, pd.Series):
        return _series(value)
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _cells(value)
    return NotImplemented


def _series(series: Any) -> Any:
    index, cells = series.index, _cells(series)
    is_numbered = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    is_tally = series.name in ("count", "proportion") and not isinstance(index, sys.modules["pandas"].RangeIndex)
    if _only_counts(index) and not is_tally:
        return cells
    if index.is_unique and not is_numbered:  # As keys, a plan's `sum` would add the numbers up.
        return dict(zip(map(_as_key, _cells(index)), cells, strict=True))
    labelled = index.rename("index") if is_numbered else index
    return _rows(labelled, ["value" if series.name is None or series.name in index.names else series.name], [cells])


def _as_key(label: Any) -> Any:
    """To a dict, the two passes of the hour that a clock repeats are one key, unless each has its offset for a zone."""
    if isinstance(label, tuple):
        return tuple(map(_as_key, label))
    if isinstance(label, datetime) and label.replace(fold=0).utcoffset() != label.replace(fold=1).utcoffset():
        return label.astimezone(timezone(label.utcoffset() or timedelta()))
    return label


def _only_counts(index: Any) -> bool:
    is_numbered = index.dtype.kind in "iu" or index.empty
    return list(index.names) == [None] and is_numbered and _cells(index) == list(range(len(index)))


def _cells(column: Any) -> list[Any]:
    """To pandas NaN means missing, in a column of any type."""
    if isinstance(column, sys.modules["pandas"].MultiIndex):
        return list(zip(*_levels(column), strict=True))
    return [None if is_missing else cell for cell, is_missing in zip(column.tolist(), column.isna(), strict=True)]


def _levels(index: Any) -> list[list[Any]]:
    return [_cells(index.get_level_values(level)) for level in range(index.nlevels)]


def _rows(index: Any, names: list[Any], columns: list[list[Any]]) -> list[dict[Any, Any]]:
    """The labels come first, under the names that `reset_index` would give them."""
    labels = []
    for level, cells in enumerate([] if _only_counts(index) else _levels(index)):
        if (name := index.names[level]) is None:
            name = "index" if index.nlevels == 1 and "index" not in names else f"level_{level}"
        if name not in names or columns[names.index(name)] != cells:
            labels.append((name, cells))
    names, columns = [*(name for name, _ in labels), *names], [*(cells for _, cells in labels), *columns]
    require_distinct(names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)] or [{} for _ in index]


def by_column(names: Sequence[Any], cells: Iterable[Any]) -> dict[Any, Any]:
    row = dict(zip(names, cells, strict=True))
    if len(row) < len(names):
        require_distinct(names)
    return row


def require_distinct(names: Iterable[Any]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise NotAValue(f"{count} columns or keys are named {name!r:.80}; give each a name of its own")
