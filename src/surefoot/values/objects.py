"""Pydantic models and dataclasses as records. `tools.rebuilding` goes the other way."""

import copy
import dataclasses
from collections import deque
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

from surefoot.values.image import Image
from surefoot.values.records import Origin, Record, Row, kind_of
from surefoot.values.secret import Secret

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
    """Of any two objects. An array has no single answer, and counts as different."""
    with suppress(Exception):
        return first is second or bool(first == second) or (isinstance(first, float) and repr(first) == repr(second))
    return False


def record_of(value: Any) -> Any:
    """One level deep. A plan sees what the class itself would serialise, under the names of its fields."""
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
