"""The type of a result, as a JSON Schema that its tool declared or that is inferred from values."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import islice
from typing import Any, Literal

from surefoot.tools.annotations import PYTHON_FORMATS, SCALARS, InferredWriter
from surefoot.util.json_schema import (
    ROW_NAMES,
    Schema,
    branches_of,
    choices_of,
    is_closed,
    items_of,
    options_of,
    properties_of,
)
from surefoot.values.types import Record

Kind = Literal["object", "array", "string", "number", "boolean"]
_KINDS: dict[str, Kind] = {
    "object": "object",
    "array": "array",
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}
_DEEPEST = 5
_LONGEST_TEXT = 1500
_JSON = "application/json"
_DEEPEST_COMPARED = 8
_MOST_COMPARED = 500  # Of the parts at one depth.


@dataclass(frozen=True, eq=False)
class Shape:
    """The type of a value: what is certain about it, if it is not None. Shapes that are written alike are equal."""

    schema: Schema
    _root: Schema  # The document that its references point into.

    @classmethod
    def of(cls, schema: Schema | None) -> "Shape":
        return cls(schema or {}, schema or {})

    @classmethod
    def seen(cls, value: Any, described: Collection[str] = ()) -> "Shape":
        """A value's shape, which holds none of its contents.

        `described` are the words of whatever describes the value, among which its fields' names are likely to be.
        """
        return cls.of(_inferred(value, partial(_is_record, _stems([*_FIELD_WORDS.split(), *described]))))

    def as_seen(self, value: Any) -> "Shape":
        """A value's shape, with only such keys as are made of the words in this shape's own. So it is nobody's data."""
        own = _stems(_WORD.findall(" ".join(_keys(self._root))))

        def is_record(part: dict[Any, Any], _: Sequence[Any]) -> bool:
            names = (
                isinstance(key, str) and _NAME.fullmatch(key) and _stems(_WORD.findall(key)) <= own for key in part
            )
            return 0 < len(part) <= _MOST_FIELDS and all(names)

        return Shape.of(_inferred(value, is_record))

    def __or__(self, other: "Shape") -> "Shape":
        """The shape that covers two which were seen."""
        return Shape.of(_merged(self.schema, other.schema))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._written == other._written

    def __hash__(self) -> int:
        return hash(self._written)

    def __repr__(self) -> str:
        return f"Shape({self._written})"

    def __str__(self) -> str:
        """One that was seen, written like a type annotation, with as many levels as fit."""
        texts = (InferredWriter(self._root, depth).write(self.schema) for depth in range(_DEEPEST + 1, -1, -1))
        return next(text for text in texts if len(text) <= _LONGEST_TEXT)

    @cached_property
    def _written(self) -> str:
        return repr(self.schema)

    @cached_property
    def _options(self) -> list[Schema]:
        """The value fits at least one. Each has one type, and no reference or union. Empty if it may be anything."""
        options = list(options_of(self.schema, self._root, set()))
        return options if all(options) else []

    @cached_property
    def kind(self) -> Kind | None:
        """Its JSON type. None when that is mixed, and for dates, bytes and the like, which only JSON writes as text."""
        if any(ROW_NAMES in each for each in self._options):  # It is read both as a list and as a record.
            return None
        kinds = {None if each.get("format") in PYTHON_FORMATS else _KINDS.get(each["type"]) for each in self._options}
        return kinds.pop() if len(kinds) == 1 else None

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The fields that a record names, whether or not it may have others."""
        return {name: self.field(name) for option in self._options for name in properties_of(option)}

    @cached_property
    def is_closed(self) -> bool:
        """Whether it is a record with no keys but its fields."""
        return self.kind == "object" and all(map(is_closed, self._options))

    @property
    def title(self) -> str:
        return str(self._options[0].get("title", "")) if self._options else ""

    @property
    def choices(self) -> tuple[Any, ...]:
        """Every value that it may have; empty unless they are all named."""
        each = [choices_of(option) for option in self._options]
        return tuple(choice for choices in each for choice in choices if choice is not None) if all(each) else ()

    def field(self, name: str) -> "Shape":
        found = []
        for option in self._options if self.kind == "object" else ():
            if name in properties_of(option):
                found.append(option["properties"][name])
            elif not is_closed(option):
                found.append(None if option.get("patternProperties") else option.get("additionalProperties"))
        return Shape(_union(found), self._root)

    @cached_property
    def item(self) -> "Shape":
        """Any element of an array."""
        items = [item for option in self._options if self.kind == "array" for item in items_of(option)]
        return Shape(_union(items), self._root)

    @cached_property
    def rest(self) -> "Shape":
        """The value of any key that is not among its fields."""
        return self.field("")

    @property
    def has_json_text(self) -> bool:
        """Whether some part of one that was seen is text that holds JSON."""
        return _JSON in self._written

    def is_contradicted_by(self, value: Any) -> bool:
        """Whether a value would be read in another way than this shape says, by other keys or as another container.

        A missing field, or a number in place of text, changes nothing in how it is read.
        """
        level = [(self, value)]
        for _ in range(_DEEPEST_COMPARED):
            inner: list[tuple[Shape, Any]] = []
            for shape, part in level:
                room = _MOST_COMPARED - len(inner)
                if shape.kind is None:
                    continue
                if isinstance(part, Mapping):
                    if not shape._has_keys(part):
                        return True
                    inner += ((shape.fields.get(key, shape.rest), each) for key, each in islice(part.items(), room))
                elif isinstance(part, list | tuple | Set | deque):
                    if shape.kind != "array":
                        return True
                    inner += ((shape.item, each) for each in islice(part, room))
                elif isinstance(part, str | int | float) and shape.kind in ("object", "array"):
                    return True
            if not (level := inner):
                break
        return False

    def _has_keys(self, value: Mapping[Any, Any]) -> bool:
        if self.is_closed:
            return value.keys() <= self.fields.keys()
        return self.kind == "object" and not (value and self.fields and value.keys().isdisjoint(self.fields))


UNKNOWN = Shape.of(None)


def _keys(schema: Any) -> Iterator[str]:
    """The names of the fields in a schema, at any depth."""
    if isinstance(schema, dict):
        yield from map(str, properties_of(schema))
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _keys(part)


def _union(schemas: Sequence[Any]) -> Schema:
    if not schemas or not all(isinstance(each, dict) for each in schemas):
        return {}
    return {"anyOf": list(schemas)} if schemas[1:] else schemas[0]


# Inferring a schema. It has one branch for each form that was seen, and a type that JSON lacks has Python's name.

TYPE_NAMES = {python: kind for kind, python in SCALARS.items()} | {
    "NoneType": "null",
    "list": "array",
    "dict": "object",
}
_HOLDERS = ("items", "additionalProperties", "contentSchema")
_CHARACTERS_A_PART = 2000  # Of text that is parsed as JSON.
# Words, with one short number at most, as in "sha256" or "p95_ms". Other keys are data, such as addresses or ids.
_FIELD = re.compile(r"(?=.{1,40}$)[A-Za-z_@$][A-Za-z_-]*(?:[0-9]{1,3}[A-Za-z_-]*)?")
_NAME = re.compile(r"[A-Za-z_]{1,40}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FIELD_WORDS = """id key name type kind status state title label text body message description summary content value
data result item row record error ok code count total size amount price currency date time created updated start end
url path email phone address city country user author version page next"""
# Too weak a sign for the keys beside them. But keys made of these alone tell nothing of anyone, even if they are data.
_MEASURE_WORDS = """x y z width height depth length weight area volume radius top bottom left right lat lon lng latitude
longitude altitude min max minimum maximum mean median average avg sum std low high open close first last year month
week day hour minute second duration offset limit index score rate ratio percent quantity qty net gross tax fee cost
balance debit credit used free available passed failed skipped added removed input output source target from to"""
_MOST_FIELDS = 40
_MOST_ITEMS = 10


def _inferred(value: Any, is_record: Callable[[dict[Any, Any], Sequence[Any]], bool]) -> Schema:
    room = 2000  # Of parts to look at.

    def of(part: Any, depth: int, siblings: Sequence[Any] = ()) -> Schema:
        nonlocal room
        room -= 1
        if isinstance(part, str) and len(part) < room * _CHARACTERS_A_PART and re.match(r"\s*[\[{]", part):
            room -= len(part) // (2 * _CHARACTERS_A_PART)
            with suppress(ValueError, RecursionError):
                return {"type": "string", "contentMediaType": _JSON, "contentSchema": of(json.loads(part), depth)}
        if not isinstance(part, list | dict) or depth == _DEEPEST or room < 0:
            return {"type": TYPE_NAMES.get(name := type(part).__name__, name)}
        if isinstance(part, dict) and is_record(part, siblings):
            fields = {key: of(item, depth + 1) for key, item in part.items()}
            return {"type": "object", "properties": fields, "required": list(fields)}
        items = list(islice(part.values() if isinstance(part, dict) else part, _MOST_ITEMS))
        inner = reduce(_merged, (of(item, depth + 1, items) for item in items), Schema())
        return (
            {"type": "object", "additionalProperties": inner}
            if isinstance(part, dict)
            else {"type": "array", "items": inner}
        )

    return of(value, 0)


def _is_record(field_words: set[str], value: dict[Any, Any], siblings: Sequence[Any]) -> bool:
    """Whether there is a sign that its keys are the names of fields. With none, they are taken for data."""
    if not 0 < len(value) <= _MOST_FIELDS or not all(isinstance(key, str) and _FIELD.fullmatch(key) for key in value):
        return False
    if isinstance(value, Record):
        return True  # Its class names them.
    if sum(isinstance(each, dict) and each.keys() == value.keys() for each in siblings) > 1:
        return True  # It is one of several rows.
    if len({float if type(item) is int else type(item) for item in value.values() if item is not None}) > 1:
        return True  # A map's values are all of one type.
    words = {key: _stems(_WORD.findall(key)) for key in value}
    others = [key for key in value if words[key].isdisjoint(field_words)]
    if len(others) < len(value) and not any(key[0].isupper() for key in others):
        return True
    measures = _stems(_MEASURE_WORDS.split())
    return len(value) > 1 and all(key.islower() and words[key] <= measures for key in value)


def _stems(words: Iterable[str]) -> set[str]:
    return {word.lower().removesuffix("s") for word in words}


def _merged(first: Schema, second: Schema) -> Schema:
    forms: dict[str, Schema] = {}
    for new in filter(None, [*(branches_of(first) or [first]), *(branches_of(second) or [second])]):
        form = _form(new)
        forms[form] = _joined(forms[form], new) if form in forms else new
    record, values = forms.get("record"), forms.get("object", {}).get("additionalProperties", {})
    if record and (values or not record["required"] or len(record["properties"]) > _MOST_FIELDS):
        fields = forms.pop("record")["properties"]  # Its keys turn out to be data.
        forms["object"] = {"type": "object", "additionalProperties": reduce(_merged, fields.values(), values)}
    return _union(list(forms.values()))


def _form(branch: Schema) -> str:
    if "properties" not in branch:
        return str(branch.get("contentMediaType", branch["type"]))
    # Many tools return their errors so. Merged with a real result, that would make its fields look like data.
    return "error" if list(branch["properties"]) == ["error"] else "record"


def _joined(one: Schema, other: Schema) -> Schema:
    """The branch that covers two of the same form."""
    both = one | other
    if "properties" not in both:
        return both | {key: _merged(one.get(key, {}), other.get(key, {})) for key in _HOLDERS if key in both}
    ours, theirs = one["properties"], other["properties"]
    fields = {key: _merged(ours.get(key, {}), theirs.get(key, {})) for key in ours | theirs}
    return both | {"properties": fields, "required": [key for key in one["required"] if key in other["required"]]}
