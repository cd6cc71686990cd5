"""The types of results.

`Declared` reads a tool's result schema, and a `Shape` is that cut down for a grammar. `Expected` is the type that an
answer must have. An outline is the type that was seen in results whose tool declares none.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import Any, Literal

from surefoot.errors import SurefootError
from surefoot.tools.annotations import PYTHON_FORMATS, annotation
from surefoot.tools.faults import Misfit, explain
from surefoot.util.json_schema import (
    ROW_NAMES,
    Schema,
    choices_of,
    is_closed,
    items_of,
    options_of,
    properties_of,
)
from surefoot.util.tokenize import words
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


@dataclass(frozen=True)
class Declared:
    """The declared type of a value: what is certain about it, if it is not None.

    Where nothing is, there is None in place of this.
    """

    _options: tuple[Schema, ...]  # The value fits at least one. Each has one type, and no reference or union.
    _root: Schema

    @classmethod
    def of(cls, schema: Schema | None) -> "Declared | None":
        return cls._of_any([schema], schema) if schema else None

    @classmethod
    def _of_any(cls, schemas: Iterable[Any], root: Schema) -> "Declared | None":
        seen: set[int] = set()
        options = tuple(option for schema in schemas for option in options_of(schema, root, seen))
        return cls(options, root) if options and all(options) else None

    def __hash__(self) -> int:
        return hash((self.kind, self.fields))

    @property
    def kind(self) -> Kind | None:
        """Its JSON type. None when that is mixed, and for dates, bytes and the like, which only JSON writes as text."""
        if any(ROW_NAMES in each for each in self._options):  # It is read both as a list and as a record.
            return None
        kinds = {None if each.get("format") in PYTHON_FORMATS else _KINDS.get(each["type"]) for each in self._options}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def fields(self) -> tuple[str, ...] | None:
        """Every key that the value may have; None unless it is a record with a closed set of them."""
        if self.kind != "object" or not all(map(is_closed, self._options)):
            return None
        return self.listed

    @property
    def listed(self) -> tuple[str, ...]:
        """The keys that a record names, whether or not it may have others."""
        return tuple(dict.fromkeys(key for option in self._options for key in properties_of(option)))

    @property
    def title(self) -> str:
        return str(self._options[0].get("title", ""))

    @property
    def choices(self) -> tuple[Any, ...]:
        """Every value that it may have; empty unless they are all named."""
        each = [choices_of(option) for option in self._options]
        return tuple(choice for choices in each for choice in choices if choice is not None) if all(each) else ()

    def field(self, name: str) -> "Declared | None":
        if self.kind != "object":
            return None
        found = []
        for option in self._options:
            if name in properties_of(option):
                found.append(option["properties"][name])
            elif not is_closed(option):
                found.append(None if option.get("patternProperties") else option.get("additionalProperties"))
        return self._of_any(found, self._root)

    @property
    def item(self) -> "Declared | None":
        """Any element of an array."""
        if self.kind != "array":
            return None
        return self._of_any([item for option in self._options for item in items_of(option)], self._root)


class Expected:
    """The type that an answer, or a model's reply, must have."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._from_hint = False

    @classmethod
    def of(cls, python_type: Any) -> "Expected":
        from surefoot.tools.conversion import Converter
        from surefoot.tools.hints import adapter_for, schema_of

        try:
            if isinstance(python_type, dict | str):  # Pydantic would take these for schemas of its own.
                raise TypeError("not a type")
            adapter = adapter_for(python_type)
            expected = cls(schema_of(adapter, "validation"))
        except Exception as error:
            raise SurefootError(
                f"returns={python_type!r:.80} has no JSON Schema. Use a type such as int or list[str], a dataclass, "
                "a TypedDict or a pydantic model."
            ) from error
        expected._convert = Converter(adapter)
        expected._from_hint = True
        return expected

    @cached_property
    def annotation(self) -> str:
        """The type as Python-like text, with records written as dicts."""
        return annotation(self.schema, python=self._from_hint)

    def validate(self, value: Any) -> Any:
        """The value, as an instance of the type if that is known; else raises ValueError."""
        try:
            return self._convert(value)
        except Misfit as misfit:
            raise ValueError(f"The value {explain(self.annotation, value, misfit.faults)}") from None

    @cached_property
    def _convert(self) -> Callable[[Any], Any]:
        from pydantic_core import to_jsonable_python

        from surefoot.tools.validation import Validator

        validator = Validator(self.schema)

        def check(value: Any) -> Any:
            # A plan's dates and sets are judged by their JSON form, as the schema may have been made from a type.
            if faults := validator.faults(to_jsonable_python(value, bytes_mode="base64", fallback=repr)):
                raise Misfit(faults)
            return int(value) if self.schema.get("type") == "integer" and isinstance(value, float) else value

        return check


# Shapes

_DEEPEST_SHAPE = 4
_SCALARS = {"string": "text", "integer": "number", "number": "number", "boolean": "boolean"}


@dataclass(frozen=True)
class Shape:
    """The type of a value, as far as a grammar can use it."""

    kind: str  # text, number, boolean, list, dict (any keys), record or unknown.
    item: "Shape | None" = None  # Of a list or dict.
    fields: tuple[tuple[str, "Shape"], ...] = ()
    title: str = ""

    def within(self) -> Iterator["Shape"]:
        """This, and all that it holds."""
        yield self
        for part in [self.item] if self.item else [shape for _, shape in self.fields]:
            yield from part.within()


TEXT, NUMBER, BOOLEAN, UNKNOWN = map(Shape, ("text", "number", "boolean", "unknown"))


def shape_of(declared: Declared | None, depth: int = 0) -> Shape:
    """The shape of a declared type."""
    if declared is None or declared.kind is None or depth > _DEEPEST_SHAPE:
        return UNKNOWN
    if declared.kind == "array":
        return Shape("list", shape_of(declared.item, depth + 1))
    if declared.kind != "object":
        return Shape(_SCALARS[declared.kind])
    if not declared.listed:
        return Shape("dict", shape_of(declared.field(""), depth + 1))
    fields = tuple((name, shape_of(declared.field(name), depth + 1)) for name in declared.listed)
    return Shape("record", fields=fields, title="_".join(words(declared.title)).rpartition("_")[2])


# Outlines: the shape of values with their contents left out, as plain data that can be stored and merged.
#
# An outline maps each form that was seen to its detail: a type's name to None, "list" and "map" to the outline of
# their items, and "record" to the outline of each field. A field that is sometimes left out has the form "absent".

Outline = dict[str, Any]
# Words, with one short number at most, as in "sha256" or "p95_ms". Other keys are data, such as addresses or ids.
_FIELD = re.compile(r"(?=.{1,40}$)[A-Za-z_@$][A-Za-z_-]*(?:[0-9]{1,3}[A-Za-z_-]*)?")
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
_DEEPEST = 5
_LONGEST_TEXT = 1500


def outline(value: Any, described: Collection[str] = ()) -> Outline:
    """A value's outline.

    `described` are the words of whatever describes the value, among which its fields' names are likely to be.
    """
    room = 2000  # Of parts to look at.
    field_words = _stems([*_FIELD_WORDS.split(), *described])

    def of(part: Any, depth: int, siblings: Sequence[Any] = ()) -> Outline:
        nonlocal room
        room -= 1
        if not isinstance(part, list | dict) or depth == _DEEPEST or room < 0:
            return {"None" if part is None else type(part).__name__: None}
        if isinstance(part, dict) and _is_record(part, siblings, field_words):
            return {"record": {key: of(item, depth + 1) for key, item in part.items()}}
        items = list(islice(part.values() if isinstance(part, dict) else part, _MOST_ITEMS))
        inner = reduce(merged, (of(item, depth + 1, items) for item in items), dict[str, Any]())
        return {"map" if isinstance(part, dict) else "list": inner}

    return of(value, 0)


def _is_record(value: dict[Any, Any], siblings: Sequence[Any], field_words: set[str]) -> bool:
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


def merged(first: Outline, second: Outline) -> Outline:
    """The outline that covers both."""
    both = first | second
    for form in first.keys() & second.keys() & {"list", "map"}:
        both[form] = merged(first[form], second[form])
    are_alike = True
    if "record" in first and "record" in second:
        one, other, absent = first["record"], second["record"], {"absent": None}
        both["record"] = {key: merged(one.get(key, absent), other.get(key, absent)) for key in one | other}
        are_alike = any("absent" not in each for each in both["record"].values()) and len(one | other) <= _MOST_FIELDS
    if "record" in both and (both.get("map") or not are_alike):  # Its keys turn out to be data.
        items = reduce(merged, both.pop("record").values(), both.get("map", {}))
        both["map"] = {form: detail for form, detail in items.items() if form != "absent"}
    return both


def outline_text(shape: Outline, depth: int = _DEEPEST + 1) -> str:
    """An outline written like a type annotation, with as many levels as fit."""
    text = _text(shape, depth)
    return text if len(text) <= _LONGEST_TEXT or depth == 1 else outline_text(shape, depth - 1)


def _text(shape: Outline, depth: int) -> str:
    forms = []
    for form, detail in shape.items():
        if form == "record" and depth:
            forms.append("{" + ", ".join(f'"{key}": {_field(each, depth - 1)}' for key, each in detail.items()) + "}")
        elif form in ("record", "list", "map"):
            kind, keys = ("list", "") if form == "list" else ("dict", "Any, ")
            forms.append(f"{kind}[{keys}{_text(detail, depth - 1)}]" if detail and depth else kind)
        elif form != "absent":
            forms.append(form)
    return " | ".join(dict.fromkeys(forms))


def _field(shape: Outline, depth: int) -> str:
    return f"NotRequired[{_text(shape, depth)}]" if "absent" in shape else _text(shape, depth)
