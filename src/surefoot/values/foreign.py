"""Converts values of other libraries' types, one level at a time, into those that a plan can hold.

No library is imported here: whoever holds one of its values has imported it.
"""

import copy
import dataclasses
import ipaddress
import numbers
import sys
from collections import Counter, deque
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Sequence, ValuesView
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from surefoot.values.types import Image, NotAValue, Origin, Record, Row, Secret, Unknown, kind_of
from surefoot.values.zones import standard

_LONGEST_ITERATOR = 3_000_000


def _real(value: Any) -> float:
    if float(value) != value and value == value:
        raise NotAValue(f"a {type(value).__name__} has more digits than a float holds; use a Decimal or a Fraction")
    return float(value)


_BASES: dict[Any, Callable[[Any], Any]] = {
    Enum: lambda value: value.value,
    str: lambda value: "".join(value),
    bytes | bytearray | memoryview: bytes,
    Decimal: Decimal,
    numbers.Integral: int,
    numbers.Rational: lambda value: Fraction(int(value.numerator), int(value.denominator)),
    numbers.Real: _real,
    complex: complex,
    datetime | time: standard,
    date: lambda value: date(value.year, value.month, value.day),
    timedelta: lambda value: timedelta(value.days, value.seconds, value.microseconds),
    PurePath | UUID | ZoneInfo | BaseException: str,
    ipaddress.IPv4Address | ipaddress.IPv6Address | ipaddress.IPv4Network | ipaddress.IPv6Network: str,
    Unknown: repr,
}


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Whether a value is of one of a library's classes, without importing it."""
    return module in sys.modules and any(isinstance(value, getattr(sys.modules[module], name, ())) for name in classes)


def simpler(value: Any) -> Any:
    """The value, one level nearer to the plain types; else raises NotAValue."""
    kind = type(value)
    # These come first, as they extend the built-in types with what those cannot hold.
    if is_instance(value, "numpy", "ndarray", "generic"):
        return from_numpy(value)
    if any(each.__module__.partition(".")[0] == "pandas" for each in kind.__mro__):
        if (simple := from_pandas(value)) is not NotImplemented:
            return simple
    elif hasattr(kind, "get_secret_value"):
        return Secret.of(value)
    elif has_fields(kind) and not isinstance(value, Enum):
        return record_of(value)
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return convert(value)
    if is_instance(value, "sqlite3", "Row"):
        return by_column(value.keys(), value)
    if is_instance(value, "sqlalchemy.engine", "Row"):
        return by_column(value._fields, value)
    if hasattr(kind, "__mapper__"):  # An object of SQLAlchemy's ORM. Its relationships could lead to every row.
        return {column.key: getattr(value, column.key) for column in kind.__mapper__.column_attrs}
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "tolist"):
        return value.tolist()
    if kind.__module__.startswith("pydantic") and any("Url" in each.__name__ for each in kind.__mro__):
        return str(value)
    if isinstance(value, list | deque | range | KeysView | ValuesView | ItemsView | Iterator):
        items = list(islice(value, _LONGEST_ITERATOR + 1))
        if len(items) > _LONGEST_ITERATOR:
            raise NotAValue(f"a {kind.__name__} gave more than {_LONGEST_ITERATOR:,} items")
        return items
    raise NotAValue(
        f"a value of type {kind.__name__} has no JSON form; use numbers, text, lists, dicts, dates, bytes, "
        "a dataclass or a pydantic model"
    )


# Pydantic models and dataclasses, as records. `tools.conversion` goes the other way.

MISSING: Any = dataclasses.MISSING
VARIES: Any = object()  # The default from a factory that may have effects, such as taking the next id.
_SEQUENCES = (list, tuple, deque)


def is_model(cls: type) -> bool:
    return hasattr(cls, "model_dump") and hasattr(cls, "__pydantic_fields__")


def has_fields(cls: type) -> bool:
    return cls is not Image and (is_model(cls) or dataclasses.is_dataclass(cls))


def fields_of(cls: Any) -> dict[str, Any]:
    """Pydantic's description of each field, or the dataclass's."""
    return cls.__pydantic_fields__ if is_model(cls) else {field.name: field for field in dataclasses.fields(cls)}


def default_of(cls: Any, name: str) -> Any:
    """The default of a field or a private attribute; else MISSING or VARIES."""
    field = fields_of(cls).get(name) or getattr(cls, "__private_attributes__", {}).get(name)
    if field is None:
        return MISSING
    if field.default_factory not in (None, MISSING):
        return field.default_factory() if field.default_factory in (list, dict, set, tuple) else VARIES
    if field.default is MISSING or type(field.default).__name__ == "PydanticUndefinedType":
        return MISSING
    return copy.copy(field.default)


def equal(first: Any, second: Any) -> bool:
    """Whether any two objects are equal. An array has no single answer, and counts as different."""
    with suppress(Exception):
        return first is second or bool(first == second) or (isinstance(first, float) and repr(first) == repr(second))
    return False


def record_of(value: Any) -> Any:
    """A model or a dataclass as a record, one level deep.

    A plan sees what the class itself would serialise, under the names of its fields.
    """
    cls = type(value)
    if is_model(cls) and not cls.model_dump.__module__.startswith("pydantic."):
        dumped = value.model_dump()  # Its own version may leave out what must not be shown.
    elif "__pydantic_serializer__" in vars(cls):
        dumped = value.__pydantic_serializer__.to_python(value, by_alias=False)
    else:
        return _record(value, None)
    return _shown(value, dumped, [])


def _shown(value: Any, dumped: Any, altered: list[Any]) -> Any:
    """The dump, with records where it made dicts of objects. The parts that a serialiser changed join `altered`."""
    if value is dumped:
        return value
    if getattr(type(value), "__pydantic_root_model__", False):
        return _shown(value.root, dumped, altered)
    if isinstance(dumped, dict):
        if isinstance(value, Image):
            return value
        if has_fields(type(value)):
            return _record(value, dumped)
        if isinstance(value, dict) and value.keys() == dumped.keys():
            return {key: _shown(value[key], item, altered) for key, item in dumped.items()}
    elif isinstance(value, _SEQUENCES) and isinstance(dumped, _SEQUENCES) and len(value) == len(dumped):
        items = [_shown(*pair, altered) for pair in zip(value, dumped, strict=True)]
        if hasattr(value, "_fields"):
            return Row(items, value._fields)
        return tuple(items) if isinstance(dumped, tuple) else items
    elif type(value) is Fraction and dumped == str(value):
        return value
    if not equal(value, dumped):
        altered.append(value)
    return dumped


def _record(value: Any, dumped: dict[Any, Any] | None) -> Record:
    cls = type(value)
    fields = _field_values(value)
    shown = fields if dumped is None else dict(dumped)
    hidden = {}
    for name in fields.keys() & (dumped or ()):
        altered: list[Any] = []
        shown[name] = _shown(fields[name], shown[name], altered)
        if altered:
            hidden[name] = fields[name]
    is_mapped = hasattr(value, "_sa_instance_state")  # Only its constructor can set up an SQLAlchemy object.
    is_intact = not is_mapped
    if hidden and _reads_back(cls, dumped, fields):
        hidden, is_intact = {}, False
    for name, item in (fields if is_mapped else fields | _private_values(value)).items():
        if name not in shown and not equal(item, default_of(cls, name)):
            hidden[name] = item
    unset = tuple(name for name in fields if name not in value.model_fields_set) if is_model(cls) else ()
    handles = tuple((name, Secret.of(hidden[name])) for name in sorted(hidden))
    return Record(shown, Origin(kind_of(cls), is_intact, unset, handles))


def _field_values(value: Any) -> dict[str, Any]:
    fields = {name: item for name in fields_of(type(value)) if (item := getattr(value, name, MISSING)) is not MISSING}
    return fields | (getattr(value, "__pydantic_extra__", None) or {})


def _private_values(value: Any) -> dict[str, Any]:
    cls = type(value)
    if is_model(cls):
        return value.__pydantic_private__ or {}
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if not name.startswith("__") and not isinstance(getattr(cls, name, None), cached_property)
    }


def _reads_back(cls: Any, dumped: Any, fields: dict[str, Any]) -> bool:
    """Whether its validators undo its serialisers, so that the stored form is enough in any process."""
    with suppress(Exception):
        return equal(_field_values(cls.__pydantic_validator__.validate_python(dumped, by_name=True)), fields)
    return False


# NumPy and pandas


def from_numpy(value: Any) -> Any:
    """A NumPy array or scalar, one level simpler."""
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
    """A value of pandas, one level simpler. NotImplemented for anything else."""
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
    """A label as a dict's key.

    To a dict, the two passes of the hour that a clock repeats are one key, unless each has its offset for a zone.
    """
    if isinstance(label, tuple):
        return tuple(map(_as_key, label))
    if isinstance(label, datetime) and label.replace(fold=0).utcoffset() != label.replace(fold=1).utcoffset():
        return label.astimezone(timezone(label.utcoffset() or timedelta()))
    return label


def _only_counts(index: Any) -> bool:
    is_numbered = index.dtype.kind in "iu" or index.empty
    return list(index.names) == [None] and is_numbered and _cells(index) == list(range(len(index)))


def _cells(column: Any) -> list[Any]:
    """A column's values, with None for what is missing. To pandas NaN means missing, in a column of any type."""
    if isinstance(column, sys.modules["pandas"].MultiIndex):
        return list(zip(*_levels(column), strict=True))
    return [None if is_missing else cell for cell, is_missing in zip(column.tolist(), column.isna(), strict=True)]


def _levels(index: Any) -> list[list[Any]]:
    return [_cells(index.get_level_values(level)) for level in range(index.nlevels)]


def _rows(index: Any, names: list[Any], columns: list[list[Any]]) -> list[dict[Any, Any]]:
    """Columns as a list of dicts. The labels come first, under the names that `reset_index` would give them."""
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
