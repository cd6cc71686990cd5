"""Copies, encodes and compares the values of arguments, results and answers.

`plain` copies any value into a small closed set of types. `encode` and `decode` carry that set through JSON exactly, so
that a resumed run sees what the live one saw.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, MappingView, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from json.encoder import encode_basestring
from typing import Any, cast

from surefoot.limits import NESTING
from surefoot.values import zones
from surefoot.values.foreign import require_distinct, simpler
from surefoot.values.sets import FrozenPlanSet, PlanSet
from surefoot.values.types import Image, NotAValue, Origin, Record, Row, Secret

SCALARS = frozenset(
    {type(None), bool, int, float, complex, Decimal, Fraction, str, bytes, date, timedelta, Image, Secret}
)
_FEW = 8
_BETWEEN_PAUSES = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")
_TAG = "$"


def plain(value: Any, depth: int = 0) -> Any:
    """A deep copy made only of types that `encode` keeps."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if depth > NESTING:
        raise NotAValue(f"the value contains itself, or is nested more than {NESTING} deep")
    if kind is datetime or kind is time:
        return value if value.tzinfo is None else zones.standard(value)
    depth += 1
    if kind is list:
        return [item if type(item) in SCALARS else plain(item, depth) for item in value]
    if kind is dict or kind is Record or isinstance(value, Mapping):
        fields = {
            key if type(key) is str else _key(key, depth): item if type(item) in SCALARS else plain(item, depth)
            for key, item in value.items()
        }
        if len(fields) < len(value):
            require_distinct(_key(key, depth) for key, _ in value.items())
        return _record(fields, value) if kind is Record else fields
    if isinstance(value, tuple):
        items = [plain(item, depth) for item in value]
        names = value.names if isinstance(value, Row) else getattr(value, "_fields", None)
        return tuple(items) if names is None else Row(items, names)
    if isinstance(value, Set) and not isinstance(value, MappingView):
        members = [_key(member, depth) for member in value]
        require_distinct(members)
        return frozenset(members) if isinstance(value, frozenset | FrozenPlanSet) else set(members)
    simple = simpler(value)
    return plain(simple, depth - (type(simple) is Record))  # An object and its record are one level.


def _key(value: Any, depth: int) -> Any:
    key = plain(value, depth)
    try:
        hash(key)
    except TypeError:
        raise NotAValue(f"a {type(value).__name__} cannot be a key or a set's member; use text or a tuple") from None
    return key


def _record(fields: dict[Any, Any], record: Record) -> Record:
    if (before := record.as_returned) is None:
        return Record(fields, record.origin)
    edited = {key for key in fields if key in before and not same(fields[key], before[key])}
    return Record(fields, record.origin.after_editing(edited | (fields.keys() ^ before.keys())))


def for_plan(value: Any, pause: Callable[[], None] | None = None) -> Any:
    """A plan's own copy of a plain value. `pause` is called now and then within a long list."""
    kind = type(value)
    if kind is list:
        if pause is None or len(value) <= _BETWEEN_PAUSES:
            return [item if type(item) in SCALARS else for_plan(item, pause) for item in value]
        items: list[Any] = []
        for start in range(0, len(value), _BETWEEN_PAUSES):
            items += for_plan(value[start : start + _BETWEEN_PAUSES], pause)
            pause()
        return items
    if kind is dict or kind is Record:
        fields = {
            key if type(key) is str else for_plan(key): item if type(item) in SCALARS else for_plan(item, pause)
            for key, item in value.items()
        }
        return fields if kind is dict else Record(fields, value.origin, as_returned=value)
    if kind is Row:
        return Row(map(for_plan, value), value.names)
    if kind is tuple:
        return tuple(map(for_plan, value))
    if kind is set or kind is frozenset:
        return (PlanSet if kind is set else FrozenPlanSet)(map(for_plan, _in_order(value)))
    return value


def _in_order(members: Iterable[Any]) -> list[Any]:
    """A set's members, in an order that does not depend on this process's string hashes."""
    kinds = set(map(type, members))
    return sorted(members) if kinds <= {int, bool} or kinds == {str} else sorted(members, key=encode)


def tagged(value: Any) -> Any:
    """A plain value as JSON data. What JSON lacks becomes `{"$": kind, "v": content}`."""
    kind = type(value)
    if kind is str:
        if value.isascii() or not _SURROGATE.search(value):
            return value
        return _tag("text", _base64(value.encode("utf-8", "surrogatepass")))
    if kind is int:
        return value if value.bit_length() < 64 else _tag("int", hex(value))
    if value is None or kind is bool:
        return value
    if kind is float:
        return value if math.isfinite(value) else _tag("float", repr(value))
    if kind is list:
        return [tagged(item) for item in value]
    if kind is dict:
        for key in value:
            if type(key) is not str or key == _TAG or not (key.isascii() or tagged(key) is key):
                return _tag("dict", [[tagged(key), tagged(item)] for key, item in value.items()])
        return {key: item if type(item) is str and item.isascii() else tagged(item) for key, item in value.items()}
    return _tag(kind.__qualname__.lower(), _CONTENT[kind](value))


def _tag(kind: str, content: Any) -> dict[str, Any]:
    return {_TAG: kind, "v": content}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


_CONTENT: dict[type, Callable[[Any], Any]] = {
    tuple: lambda value: [tagged(item) for item in value],
    set: lambda value: [tagged(member) for member in _in_order(value)],
    frozenset: lambda value: [tagged(member) for member in _in_order(value)],
    bytes: _base64,
    date: date.isoformat,
    datetime: zones.stored,
    time: zones.stored,
    timedelta: lambda value: [value.days, value.seconds, value.microseconds],
    Decimal: str,
    Fraction: lambda value: [tagged(value.numerator), tagged(value.denominator)],
    complex: repr,
    Image: lambda value: [value.media_type, _base64(value.data)],
    Secret: lambda value: value.id,
    Row: lambda value: [[tagged(item) for item in value], value.names],
    Record: lambda value: [tagged(dict(value)), *value.origin[:3], tagged(dict(value.origin.hidden))],
}


def _revived_record(fields: Any, kind: Any, is_intact: Any, unset: Any, hidden: Any) -> Record:
    return Record(fields, Origin(str(kind), bool(is_intact), tuple(map(str, unset)), tuple(dict(hidden).items())))


_REVIVE: dict[str, Callable[[Any], Any]] = {
    "text": lambda content: base64.b64decode(content).decode("utf-8", "surrogatepass"),
    "int": lambda content: int(content, 16),
    "float": float,
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "bytes": base64.b64decode,
    "date": date.fromisoformat,
    "datetime": partial(zones.revived, datetime),
    "time": partial(zones.revived, time),
    "timedelta": lambda content: timedelta(*content),
    "decimal": Decimal,
    "fraction": lambda content: Fraction(content[0], content[1]),
    "complex": complex,
    "image": lambda content: Image(base64.b64decode(content[1]), str(content[0])),
    "secret": Secret.stored_as,
    "row": lambda content: Row(content[0], map(str, content[1])),
    "record": lambda content: _revived_record(*content),
}


def revive(data: dict[str, Any]) -> Any:
    return _REVIVE[data[_TAG]](data["v"]) if _TAG in data else data


_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder(object_hook=revive).decode


def encode(value: Any) -> str:
    """A plain value as JSON text."""
    # Most values in a journal are small, and starting the JSON encoder would cost more than writing them.
    kind = type(value)
    if kind is str and value.isascii():
        return encode_basestring(value)
    if kind is int and value.bit_length() < 64:
        return str(value)
    if kind is dict and len(value) < _FEW and _TAG not in value:
        parts = []
        for key, item in value.items():
            if type(key) is not str or not key.isascii() or type(item) not in (str, int):
                break
            parts.append(f"{encode_basestring(key)}:{encode(item)}")
        else:
            return f"{{{','.join(parts)}}}"
    return _in_pieces(tagged(value))


def _in_pieces(data: Any) -> str:
    """The encoder holds the interpreter's lock, so no thread could run while it wrote all of a long list."""
    if type(data) is list and len(data) > _BETWEEN_PAUSES:
        starts = range(0, len(data), _BETWEEN_PAUSES)
        return f"[{','.join(_to_json(data[start : start + _BETWEEN_PAUSES])[1:-1] for start in starts)}]"
    if type(data) is dict and any(type(item) is list and len(item) > _BETWEEN_PAUSES for item in data.values()):
        return f"{{{','.join(f'{_to_json(key)}:{_in_pieces(item)}' for key, item in data.items())}}}"
    return _to_json(data)


def size_of(value: Any) -> int:
    """About how long a plain value is when it is encoded. Of a long list or dict it reads only a sample."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return size_of(list(value)) + size_of(list(value.values()))
    if isinstance(value, list | tuple):
        sample = value[:: len(value) // _BETWEEN_PAUSES + 1]
        return sum(size_of(item) + 2 for item in sample) * len(value) // max(len(sample), 1)
    return 8 if value is None or type(value) is float else len(encode(value))


def decode(text: str) -> Any:
    """The value that `encode` wrote. Raises ValueError for any other text."""
    try:
        return _from_json(text)
    except (LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"not an encoded value ({type(error).__name__}: {error})") from None


def same(first: Any, second: Any) -> bool:
    """Equality of plain values, except that NaN is itself, True is not 1, and times are compared as moments."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(item, second[key]) for key, item in first.items())
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if (kind := type(first)) is not type(second):
        return kind is not bool and type(second) is not bool and bool(first == second)
    if kind is datetime and first.tzinfo and second.tzinfo:  # In the hour that a clock repeats, `==` errs both ways.
        return bool(first.replace(tzinfo=None) - second.replace(tzinfo=None) == first.utcoffset() - second.utcoffset())
    if kind is str:
        return bool(first == second) or joined(first) == joined(second)
    return (kind in (float, complex, Decimal) and str(first) == str(second)) or bool(first == second)


def joined(text: str) -> str:
    """A text with each surrogate pair as its character. A lone half stays."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def readable(value: Any) -> Any:
    """A plain value as ordinary JSON data, for people and other programs. Unlike `tagged`, it loses types."""
    kind = type(value)
    if kind is dict or kind is Record:
        return {repr(key) if type(key) is Secret else str(key): readable(item) for key, item in value.items()}
    if kind in (list, tuple, Row):
        return [readable(item) for item in value]
    if kind in (set, frozenset):
        return [readable(member) for member in _in_order(value)]
    if kind is Image:
        return {"media_type": value.media_type, "base64": _base64(value.data)}
    if kind is int:  # Python refuses to write more than 4,300 digits.
        return value if value.bit_length() < 14_000 else str(Decimal(value))
    if kind is Fraction:
        return f"{readable(value.numerator)}/{readable(value.denominator)}"
    if kind is datetime or kind is time:
        return value.isoformat()
    if kind is Secret:
        return repr(value)
    if kind is timedelta or (kind is float and not math.isfinite(value)):
        return str(value)
    return _CONTENT[kind](value) if kind in _CONTENT else value


def frozen(value: Any) -> Hashable:
    """A hashable form, equal for values that a tool could not tell apart, such as 2 and 2.0, or a list and a tuple."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, set):
        return frozenset(value)
    if value.is_nan() if isinstance(value, Decimal) else value != value:
        return "NaN", None
    return (bool, value) if isinstance(value, bool) else cast(Hashable, value)
