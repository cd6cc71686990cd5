"""Plain values into the types that hints name. Importing this module imports pydantic.

Pydantic's lax mode would turn "5" into 5 and True into 1, and its strict mode would not make a date from text or a
dataclass from a dict. So we take its lax schema and put a guard in front of each scalar.
"""

import enum
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import ErrorDetails, PydanticCustomError, SchemaValidator, ValidationError, core_schema

from surefoot.tools.faults import Fault, Misfit, preview
from surefoot.tools.hints import adapter_for
from surefoot.tools.rebuilding import class_of, copied, derived_fields, validated
from surefoot.util.english import suggest
from surefoot.values.objects import MISSING, has_fields
from surefoot.values.records import Record, Row, holds, ordinary, revealed
from surefoot.values.secret import Secret

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal | Fraction) and not isinstance(value, bool)


def _is_date(value: object) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_ISO_DATE.match(value)))


_SCALARS: dict[str, Callable[[Any], bool]] = {
    "int": _is_number,
    "float": _is_number,
    "bool": lambda value: isinstance(value, bool),
    "str": lambda value: isinstance(value, str),
    "date": _is_date,
    "datetime": _is_date,
    "time": lambda value: isinstance(value, time | str),
    "timedelta": lambda value: isinstance(value, timedelta | str),
}
# Where a core schema holds other schemas. "keys_schema" is left out because JSON can write a key only as text.
_CHILDREN = frozenset({
    "schema", "items_schema", "values_schema", "extras_schema", "lax_schema", "strict_schema", "python_schema",
    "arguments_schema", "definitions", "steps", "choices", "fields",
})  # fmt: skip
_DICT = "typed-dict"
_RECORDS = (_DICT, "model-fields", "dataclass-args")
_NOT_A_CHOICE = ("enum", "literal_error", "union_tag_invalid")


class Converter:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._schema = adapter.core_schema
        self._guarded = _Guarded(self._schema, own_classes=False)

    def __call__(self, value: Any) -> Any:
        """The converted value; else raises Misfit."""
        try:
            value = revealed(value) if holds(value, Secret) else value
            if self._guarded.has_union and holds(value, Record):
                with suppress(ValidationError):  # Of two classes with the same fields, the one that it came from.
                    return self._by_class.validate(value)
            return self._guarded.validate(value)
        except ValidationError as error:
            errors, may_hide = error.errors(include_url=False)[:100], holds(value, Record)
            raise Misfit([_fault(each, value, may_hide) for each in errors]) from None
        except Exception as error:  # From a validator in the user's type, or for a secret that is lost.
            raise Misfit([Fault((), f"{type(error).__name__}: {error}")]) from error

    @cached_property
    def _by_class(self) -> "_Guarded":
        return _Guarded(self._schema, own_classes=True)


def convert(hint: Any, value: Any) -> Any:
    """Raises Misfit."""
    try:
        converter = _converter(adapter_for(hint))
    except (NameError, PydanticUserError):
        raise Misfit([Fault((), f"no plain value can stand for {hint}")]) from None
    return converter(value)


_converter = lru_cache(1024)(Converter)


class _Guarded:
    """A core schema with its guards. With `own_classes`, a record fits only the class that it came from."""

    def __init__(self, schema: Any, own_classes: bool) -> None:
        self.has_union = False
        self._own_classes = own_classes
        guarded = self._node(schema, {})
        self._definitions = guarded.get("definitions", [])
        self.validate = _validator(guarded)

    def _node(self, node: Any, config: dict[str, Any]) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(self._node(each, config) for each in node)
        if not isinstance(node, dict):
            return node
        config, cls = node.get("config", config), _class_made_by(node)
        node = {key: self._children(value, config) if key in _CHILDREN else value for key, value in node.items()}
        kind = node.get("type")
        self.has_union |= kind == "union"
        if cls:
            return self._object(cls, node)
        if kind in _SCALARS:
            return _behind(_guard(kind), node)
        if kind == "any":
            return _behind(ordinary, node)
        if kind in ("literal", "enum"):
            return _behind(_choice_guard(node.get("expected") or node["members"]), node)
        if kind == "generator":  # It would be checked only as the tool reads it, which is too late.
            return node | {"type": "list"}
        required = [name for name, each in node["fields"].items() if each.get("required")] if kind == _DICT else ()
        if kind in _RECORDS and "extra_fields_behavior" not in config and node.get("extra_behavior") != "allow":
            node = _closed(node)
        return _behind(partial(_as_dict, required), node) if kind == _DICT else node

    def _children(self, value: Any, config: dict[str, Any]) -> Any:
        if isinstance(value, dict) and not isinstance(value.get("type"), str):  # Fields or tagged choices, by name.
            return {name: self._node(each, config) for name, each in value.items()}
        return self._node(value, config)

    def _object(self, cls: type, node: Any) -> Any:
        """A model or a dataclass. Other values go to its own schema, unwrapped, so that a union ranks them as usual."""
        reference, derived = node.pop("ref"), derived_fields(cls)
        validator = cache(lambda: _validator(core_schema.definitions_schema(node, self._definitions)))

        def branch(value: Any) -> str:
            is_record = isinstance(value, Record | Row) or (isinstance(value, dict) and not derived.isdisjoint(value))
            return "<record>" if is_record else "<other>"

        def rebuild(value: Any) -> Any:
            record = value if isinstance(value, Record) else Record(_as_dict((), value))
            own = class_of(record, cls)
            if own is None and self._own_classes and record.origin.kind:
                raise ValueError("it came from another class")
            if own is not None and own is not cls:
                return convert(own, record)
            instance = copied(cls, record, convert) if own else MISSING
            return validated(cls, record, validator(), convert) if instance is MISSING else instance

        branches = {"<record>": core_schema.no_info_plain_validator_function(rebuild), "<other>": node}
        return core_schema.tagged_union_schema(branches, branch, ref=reference)


def _validator(schema: Any) -> Callable[[Any], Any]:
    # Left to itself, pydantic would reuse each model's own validator, which has no guards.
    validator = SchemaValidator(schema, _use_prebuilt=False)
    # By name too, because that is how a model that a tool returned was written down.
    return partial(validator.validate_python, by_alias=True, by_name=True)


def _class_made_by(node: Any) -> type | None:
    """If this is the whole schema of a model or a dataclass, with the class's own validators around it."""
    if "ref" not in node:
        return None
    while node["type"] in ("function-before", "function-after", "function-wrap") and "ref" not in node["schema"]:
        node = node["schema"]
    is_object = node["type"] in ("model", "dataclass") and not node.get("root_model") and has_fields(node["cls"])
    return node["cls"] if is_object else None


def _as_dict(required: Collection[str], value: Any) -> Any:
    if isinstance(value, Record):
        return value.without_unset_nones(required)
    return value.by_name() if isinstance(value, Row) else value


def _behind(guard: Callable[[Any], Any], node: Any) -> Any:
    reference = node.pop("ref", None)
    return core_schema.no_info_before_validator_function(guard, node, ref=reference)


def _guard(kind: str) -> Callable[[Any], Any]:
    fits = _SCALARS[kind]

    def guard(value: Any) -> Any:
        if fits(value):
            return value
        raise PydanticCustomError("wrong_type", "Input should be {kind}", {"kind": kind})

    return guard


def _choice_guard(choices: Collection[Any]) -> Callable[[Any], Any]:
    values = [choice.value if isinstance(choice, enum.Enum) else choice for choice in choices]
    members = {choice.value: choice for choice in choices if isinstance(choice, enum.Enum) and choice.value.__hash__}
    kinds = {_kind(value) for value in values}
    context = {"choices": " or ".join(map(repr, values))}

    def guard(value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value
        if _kind(value) not in kinds:
            raise PydanticCustomError("enum", "Input should be {choices}", context)
        return members.get(value, value) if isinstance(value, str | int) else value

    return guard


def _kind(value: object) -> type:
    return float if _is_number(value) else type(value)


def _closed(node: Any) -> Any:
    """Refuse unknown keys, so that a misspelt one is not lost; but drop those that the record works out itself."""
    node["extra_behavior"] = "forbid"
    derived = {each["property_name"] for each in node.get("computed_fields", ())}
    if not derived:
        return node
    return _behind(lambda v: {key: v[key] for key in v if key not in derived} if isinstance(v, dict) else v, node)


def _fault(error: ErrorDetails, value: Any, may_hide: bool) -> Fault:
    """A class validates a record together with the fields that it hides, so then the error's input is not quoted."""
    path = []
    for step in error["loc"]:  # It also holds the names of a union's branches, which lead nowhere in the value.
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list | tuple) and isinstance(step, int) and step < len(value)
        ):
            path.append(step)
            value = value[step]  # type: ignore[index]
    kind = error["type"]
    if kind.startswith("missing"):
        return Fault(tuple(path), f"{error['loc'][-1]!r} is missing")
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return Fault(tuple(path), "there is no such key")
    reason = error["msg"].replace("Input should be", "must be").removeprefix("Value error, ")
    choice = kind in _NOT_A_CHOICE
    return Fault(
        tuple(path),
        f"{reason}, not {preview(value if may_hide else error['input'])}" if path else reason,
        not_a_choice=choice,
        only_the_type=kind.endswith("_type") or kind in ("enum", "literal_error"),
        advice=suggest(value, re.findall(r"'([^']*)'", reason)) if choice else "",
    )
