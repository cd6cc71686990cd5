"""Converts plain values into the types that hints name. Importing this module imports pydantic.

Pydantic's lax mode would turn "5" into 5 and True into 1, and its strict mode would not make a date from text or a
dataclass from a dict. So we take its lax schema and put a guard in front of each scalar.
"""

import dis
import enum
import inspect
import re
import typing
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
from surefoot.util.english import suggest
from surefoot.values.codec import encode, plain, same
from surefoot.values.foreign import MISSING, VARIES, default_of, equal, fields_of, has_fields, is_model
from surefoot.values.types import Record, Row, Secret, holds, kind_of, ordinary, revealed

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
    """Converts values to one type."""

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
    """The value as the type that a hint names; else raises Misfit."""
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
        """The schema for a model or a dataclass.

        Values that are no records go to its own schema, unwrapped, so that a union ranks them as usual.
        """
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
            instance = copied(cls, record) if own else MISSING
            return validated(cls, record, validator()) if instance is MISSING else instance

        branches = {"<record>": core_schema.no_info_plain_validator_function(rebuild), "<other>": node}
        return core_schema.tagged_union_schema(branches, branch, ref=reference)


def _validator(schema: Any) -> Callable[[Any], Any]:
    # Left to itself, pydantic would reuse each model's own validator, which has no guards.
    validator = SchemaValidator(schema, _use_prebuilt=False)
    # By name too, because that is how a model that a tool returned was written down.
    return partial(validator.validate_python, by_alias=True, by_name=True)


def _class_made_by(node: Any) -> type | None:
    """The model or dataclass of which this is the whole schema, with its own validators around it; else None."""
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
    """One of pydantic's errors as a Fault.

    A class validates a record together with the fields that it hides, so then the error's input is not quoted.
    """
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


# From a record back to a model or a dataclass. `values.foreign` goes the other way.
#
# A record that the plan left alone is copied field by field, as pickle would: its validators have run once, and a
# second run could change it. One that the plan edited, or that came from another class, is validated.


def class_of(record: Record, base: type) -> type | None:
    """The class that the record came from, if that is `base` or extends it."""
    classes = [base]
    for cls in classes:
        if kind_of(cls) == record.origin.kind:
            return cls
        classes += reversed(cls.__subclasses__())  # The newest first, if one was defined again.
    return None


def copied(cls: Any, record: Record) -> Any:
    """An instance copied field by field from a record. MISSING if only validation can make it."""
    origin, hints = record.origin, _hints(cls)
    hidden = dict(origin.hidden)
    if not origin.is_intact or hints is None or any(each.is_lost for each in hidden.values()):
        return MISSING
    private = getattr(cls, "__private_attributes__", {})
    values = {name: MISSING if name in record else default_of(cls, name) for name in (*hints, *private)}
    try:
        values |= {name: _field(hints[name], record[name]) for name in (hints.keys() & record) - hidden.keys()}
    except Misfit:
        return MISSING
    values |= {name: secret.reveal() for name, secret in hidden.items()}
    others = {key: item for key, item in record.items() if key not in hints and key not in _computed(cls)}
    takes_extra = is_model(cls) and cls.model_config.get("extra") == "allow"
    is_incomplete = any(values[name] is MISSING or values[name] is VARIES for name in hints)
    if is_incomplete or (others and not takes_extra and not hidden):  # The class has changed since.
        return MISSING
    instance = cls.__new__(cls)
    if is_model(cls):
        extra = ordinary(others) if takes_extra else None
        instance.__setstate__(
            {
                "__dict__": {},
                "__pydantic_extra__": extra,
                "__pydantic_private__": {} if private else None,
                "__pydantic_fields_set__": {*hints, *(extra or ())} - {*origin.unset},
            }
        )
    for name, value in values.items():
        if value is not MISSING and value is not VARIES:
            _set(instance, name, value)
    return instance


@lru_cache(1024)
def _hints(cls: Any) -> dict[str, Any] | None:
    """The hints of a class's fields, without their validators. None if they do not say what the fields hold."""
    if is_model(cls):
        hints = {name: field.annotation for name, field in fields_of(cls).items()}
        return None if cls.model_config.get("use_enum_values") else hints
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
    except NameError:
        return None
    return None if getattr(cls, "__parameters__", ()) else {name: hints[name] for name in fields_of(cls)}


def _computed(cls: Any) -> dict[str, Any]:
    return getattr(getattr(cls, "__pydantic_decorators__", None), "computed_fields", {})


def _field(hint: Any, value: Any) -> Any:
    if type(value) is hint or value is None:
        return value
    converted = convert(hint, value)
    # A dataclass may hold what its hint does not say, and a hint may have a validator inside.
    return converted if holds(value, (Record, Row)) or encode(plain(converted)) == encode(plain(value)) else value


def _set(instance: Any, name: str, value: Any) -> None:
    """Set an attribute, past a frozen class's guard and past validation on assignment."""
    cls = type(instance)
    if not is_model(cls):
        object.__setattr__(instance, name, value)
    elif name in fields_of(cls):
        vars(instance)[name] = value
    else:
        (instance.__pydantic_private__ if name.startswith("_") else instance.__pydantic_extra__)[name] = value


def derived_fields(cls: Any) -> set[str]:
    """The fields of a dataclass that its constructor does not take."""
    return set() if is_model(cls) else {name for name, field in fields_of(cls).items() if not field.init}


def validated(cls: Any, record: Record, validate: Callable[[Any], Any]) -> Any:
    """An instance made by validating a record. `validate` makes an instance from a dict."""
    is_own = record.origin.kind == kind_of(cls)
    hidden = dict(record.origin.hidden) if is_own else {}
    derived = derived_fields(cls)
    taken = fields_of(cls).keys() - derived
    given = {key: item for key, item in record.items() if key not in derived}
    given |= {name: hidden[name].reveal(f"the hidden field {cls.__name__}.{name}") for name in taken & hidden.keys()}
    for name in taken & given.keys() & {*record.origin.unset}:
        if equal(given[name], default_of(cls, name)):
            del given[name]
    instance = validate(_by_alias(cls, given) if is_own else given)
    if is_own:
        _require_stable(instance, given, validate)
        if is_model(cls):
            instance.model_fields_set.difference_update(record.origin.unset)
    # What the constructor has just worked out follows the plan's edits. The rest was put there later, and is kept.
    for name in (derived & record.keys()) | (hidden.keys() - taken):
        default = default_of(cls, name)
        is_lost = name in hidden and hidden[name].is_lost
        is_untouched = name not in _worked_out(cls) and equal(getattr(instance, name, default), default)
        if (default is VARIES and not is_lost) or is_untouched:
            hint = (_hints(cls) or {}).get(name, Any)
            value = hidden[name].reveal(f"its attribute {name!r}") if name in hidden else convert(hint, record[name])
            _set(instance, name, value)
    return instance


@lru_cache(1024)
def _worked_out(cls: Any) -> set[Any]:
    """The attributes that making an instance may assign. Their values cannot tell: a total may come to its default."""
    validators = getattr(getattr(cls, "__pydantic_decorators__", None), "model_validators", ())
    methods, assigned = ["__post_init__", "model_post_init", *validators], set()
    for name in methods:
        for function in (inspect.unwrap(vars(base).get(name, object)) for base in cls.__mro__):
            if inspect.isfunction(function):
                steps = list(dis.get_instructions(function))
                methods += {*function.__code__.co_names} - {*methods}
                assigned |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
                if "__setattr__" in function.__code__.co_names:  # As a frozen class does it.
                    assigned |= {step.argval for step in steps if step.opname == "LOAD_CONST"}
    return assigned


def _by_alias(cls: Any, fields: dict[Any, Any]) -> dict[Any, Any]:
    """The fields under their aliases.

    Pydantic looks for an alias first, and one field's alias may be another's name.
    """
    described = getattr(cls, "__pydantic_fields__", {})
    aliases = {
        name: alias
        for name, field in described.items()
        if isinstance(alias := field.validation_alias, str) and (alias in described or alias not in fields)
    }
    return {aliases.get(key, key): item for key, item in fields.items()}


def _require_stable(instance: Any, given: dict[Any, Any], validate: Callable[[Any], Any]) -> None:
    """Refuse a class that changes a field anew each time it is validated.

    A validator that turns euros into cents has run once already. One that derives or tidies a field is harmless.
    """
    cls = type(instance)
    made = {name: getattr(instance, name) for name in fields_of(cls) if name in given}
    if changed := [name for name in made if not _alike(made[name], given[name])]:
        again = validate(_by_alias(cls, given | {name: made[name] for name in changed}))
        if unstable := [name for name in changed if not _alike(getattr(again, name), made[name])]:
            raise ValueError(
                f"{cls.__name__} changes {unstable[0]!r} each time it is validated, so pass it on as it was "
                "returned, or write a new dict"
            )


def _alike(first: Any, second: Any) -> bool:
    return equal(first, second) or same(plain(first), plain(second))
