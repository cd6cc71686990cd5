"""Schemas as the checker and the executors use them: what a tool declares it returns, and what an answer must be."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from surefoot.errors import SurefootError
from surefoot.tools.annotations import PYTHON_FORMATS, annotation, properties_of, types_of
from surefoot.tools.faults import Misfit, explain
from surefoot.tools.parameters import ROW_NAMES, Schema, allows_more, referent

Kind = Literal["object", "array", "string", "number", "boolean"]
_KINDS: dict[str, Kind] = {
    "object": "object",
    "array": "array",
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}
_LITERAL_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class Declared:
    """What is certain about a value, if it is not None. Where nothing is, there is None in place of a view."""

    _options: tuple[Schema, ...]  # The value fits at least one. Each has one type, and no reference or union.
    _root: Schema

    @classmethod
    def of(cls, schema: Schema | None) -> "Declared | None":
        return cls._of_any([schema], schema) if schema else None

    @classmethod
    def _of_any(cls, schemas: Iterable[Any], root: Schema) -> "Declared | None":
        seen: set[int] = set()
        options = tuple(option for schema in schemas for option in _options(schema, root, seen))
        return cls(options, root) if options and all(options) else None

    def __hash__(self) -> int:
        return hash((self.kind, self.fields))

    @property
    def kind(self) -> Kind | None:
        """None when it is mixed, and for dates, bytes and the like, which only JSON writes as text."""
        if any(ROW_NAMES in each for each in self._options):  # It is read both as a list and as a record.
            return None
        kinds = {None if each.get("format") in PYTHON_FORMATS else _KINDS.get(each["type"]) for each in self._options}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def fields(self) -> tuple[str, ...] | None:
        """Every key that the value may have; None unless it is a record with a closed set of them."""
        if self.kind != "object" or not all(map(_is_closed, self._options)):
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
        each = [[option["const"]] if "const" in option else option.get("enum") or () for option in self._options]
        return tuple(choice for choices in each for choice in choices if choice is not None) if all(each) else ()

    def field(self, name: str) -> "Declared | None":
        if self.kind != "object":
            return None
        found = []
        for option in self._options:
            if name in properties_of(option):
                found.append(option["properties"][name])
            elif not _is_closed(option):
                found.append(None if option.get("patternProperties") else option.get("additionalProperties"))
        return self._of_any(found, self._root)

    @property
    def item(self) -> "Declared | None":
        """Any element of an array."""
        if self.kind != "array":
            return None
        return self._of_any([item for option in self._options for item in _items(option)], self._root)


def _options(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """The alternatives other than null. An empty one means that the value may be anything."""
    if not isinstance(schema, dict) or not schema:
        yield {}
        return
    if id(schema) in seen:
        return
    seen.add(id(schema))
    references = [referent(schema["$ref"], root)] if "$ref" in schema else []
    joined = [references, *([part] for part in schema.get("allOf") or ()), schema.get("anyOf"), schema.get("oneOf")]
    groups = [group for group in joined if group]
    if len(groups) == 1 and "properties" not in schema:
        for branch in groups[0]:
            yield from _options(branch, root, seen)
        return
    choices = [schema["const"]] if "const" in schema else schema.get("enum") or ()
    kinds = types_of(schema) or [_LITERAL_TYPES.get(type(choice), "") for choice in choices]
    if groups or "if" in schema:  # Other parts may add keys.
        schema = schema | {"additionalProperties": True}
    yield from (schema | {"type": kind} if kind else {} for kind in dict.fromkeys(kinds or [""]) if kind != "null")


def _is_closed(schema: Schema) -> bool:
    return not allows_more(schema) and (bool(properties_of(schema)) or schema.get("additionalProperties") is False)


def _items(schema: Schema) -> list[Any]:
    first, rest = schema.get("prefixItems") or [], schema.get("items")
    if isinstance(rest, list):
        first, rest = rest, schema.get("additionalItems")
    return first if first and (rest is False or schema.get("maxItems") == len(first)) else [*first, rest]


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
