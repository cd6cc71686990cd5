"""Typed views of schemas: a tool's parameters, what it declares that it returns, and what an answer must be."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from surefoot.errors import SurefootError
from surefoot.tools.annotations import PYTHON_FORMATS, annotation
from surefoot.tools.faults import Misfit, explain
from surefoot.tools.names import aliases, identifier
from surefoot.util.json_schema import (
    FIELD_NAME,
    ROW_NAMES,
    Schema,
    allows_more,
    choices_of,
    is_closed,
    items_of,
    options_of,
    parts_of,
    properties_of,
)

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
class Parameters:
    """A tool's parameters as a call sees them: their order, their spellings, and which are needed."""

    schemas: Mapping[str, Any]  # By real name, in the order of the signature.
    positional: tuple[str, ...]
    required: tuple[str, ...]
    spellings: Mapping[str, str]  # Real name to spelling.
    real_names: Mapping[str, str]  # Spelling or real name to real name.
    open: bool  # Whether names that are not listed are taken too.

    @classmethod
    def of(cls, schema: Schema, keyword_only: Collection[str] = ()) -> "Parameters":
        schemas: dict[str, Any] = {}
        needed: dict[str, None] = {}
        listed = more = False
        for part, certain in parts_of(schema, schema):
            if isinstance(properties := part.get("properties"), dict):
                listed = True
                schemas |= {name: value for name, value in properties.items() if name not in schemas}
            if certain and isinstance(part.get("required"), list):
                needed |= dict.fromkeys(part["required"])
            more = more or allows_more(part)
        schemas |= {name: {} for name in needed if name not in schemas}
        positional = sorted((name for name in schemas if name not in keyword_only), key=lambda name: name not in needed)
        order = [*positional, *(name for name in schemas if name in keyword_only)]
        spellings = aliases(order, identifier)
        fields = {s[FIELD_NAME]: name for name, s in schemas.items() if isinstance(s, dict) and FIELD_NAME in s}
        return cls(
            schemas={name: schemas[name] for name in order},
            positional=tuple(positional),
            required=tuple(name for name in order if name in needed),
            spellings=spellings,
            real_names=fields
            | {spelling: name for name, spelling in spellings.items()}
            | {name: name for name in order},
            open=more or not (listed or schema.get("additionalProperties") is False),
        )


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
