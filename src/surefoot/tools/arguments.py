"""Binds a call's arguments to a tool's parameters, checks and converts them, and prepares the call."""

import enum
import functools
import inspect
import re
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from inspect import Parameter
from pathlib import PurePath
from typing import Any, Protocol, TypeVar
from uuid import UUID

from surefoot.tools.annotations import annotation
from surefoot.tools.context import ToolContext
from surefoot.tools.faults import Fault, Misfit, clipped, explain
from surefoot.tools.functions import Interface, Slot
from surefoot.tools.names import aliases, identifier
from surefoot.util.english import suggest
from surefoot.util.json_schema import FIELD_NAME, Schema, allows_more, parts_of
from surefoot.values.codec import for_plan
from surefoot.values.types import Image, Record, Row, Secret, holds, mapped, ordinary

T = TypeVar("T")

_LONGEST_MESSAGE = 4000
_OUR_OWN = (Record, Row, Secret)
_NOT_JSON = (*_OUR_OWN, tuple, set, frozenset, bytes, complex, Decimal, Fraction, date, time, timedelta, Image)


class ArgumentError(TypeError, ValueError):
    """The arguments do not fit the tool, which was not called."""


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


class Callee(Protocol):
    """What this module needs of a `Tool`, which in turn checks its examples here."""

    @property
    def name(self) -> str: ...
    @property
    def function(self) -> Callable[..., Any]: ...
    @property
    def parameters(self) -> Schema: ...
    @property
    def resource(self) -> str | None: ...
    @property
    def _parameters(self) -> Parameters: ...
    @property
    def _interface(self) -> Interface | None: ...
    @property
    def _compiled(self) -> dict[str, Any]: ...


def bind(
    tool: Callee, positional: Sequence[T], keywords: Mapping[str, T]
) -> tuple[dict[str, T], list[tuple[str, str]]]:
    """A call's arguments by their real names, and the code and message of each problem."""
    parameters = tool._parameters
    bound = dict(zip(parameters.positional, positional, strict=False))
    problems: list[tuple[str, str]] = []
    if len(positional) > len(bound):
        problems.append(("too-many-arguments", _too_many(tool, len(positional))))
    for spelling, value in keywords.items():
        name = parameters.real_names.get(spelling)
        if name is None and not takes_extra(tool, spelling):
            problems.append(("unknown-argument", unknown_argument(tool, spelling)))
        elif name in bound:
            problems.append(("repeated-argument", f"{tool.name}() is given {spelling!r} twice. Give it once."))
        else:
            bound[spelling if name is None else name] = value
    for name in parameters.required:
        if name not in bound:
            problems.append(("missing-argument", missing_argument(tool, name)))
    return bound, problems


def takes_extra(tool: Callee, name: object) -> bool:
    """Whether the tool takes an argument of this name, which its schema does not list."""
    fixed = tool._interface.fixed if tool._interface else ()
    return tool._parameters.open and isinstance(name, str) and name not in fixed


def unknown_argument(tool: Callee, name: object) -> str:
    spellings = tool._parameters.spellings.values()
    fix = suggest(name, spellings) or f" It takes: {', '.join(spellings) or 'no arguments'}."
    return f"{tool.name}() has no parameter {name!r:.80}.{fix}"


def missing_argument(tool: Callee, name: str) -> str:
    spelling = tool._parameters.spellings[name]
    return f"{tool.name}() needs {spelling!r}. Add {spelling}=..."


def _too_many(tool: Callee, given: int) -> str:
    parameters = tool._parameters
    names = list(parameters.spellings.values())
    count = len(parameters.positional)
    if not names:
        return f"{tool.name}() takes no arguments{' by position' if parameters.open else ''}, but is given {given}."
    by_name = f" Pass by name: {', '.join(names[count:])}." if names[count:] else ""
    return (
        f"{tool.name}() takes at most {count} by position ({', '.join(names[:count])}), but is given {given}.{by_name}"
    )


def prepare(tool: Callee, arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
    """The call of the tool's function with these arguments, by their real names; else raises ArgumentError."""
    caller = _caller(tool)
    parameters = tool._parameters
    problems = [missing_argument(tool, name) for name in parameters.required if name not in arguments]
    known = arguments
    if not arguments.keys() <= parameters.schemas.keys():
        known = {name: value for name, value in arguments.items() if _takes(tool, name)}
        problems += [unknown_argument(tool, name) for name in arguments if name not in known]
    values, faults = caller.convert(known)
    if problems or faults:
        general = faults.pop(None, [])
        problems += [_misfit(tool, name, known[name], found) for name, found in faults.items() if name is not None]
        if not problems:  # These would repeat what is missing or unknown.
            problems = [f"{tool.name}(): {fault.reason}." for fault in general]
        raise ArgumentError(clipped(" ".join(problems), _LONGEST_MESSAGE))
    return caller.call(values, context)


def with_defaults(tool: Callee, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """In the order of its parameters."""
    schemas = tool._parameters.schemas
    optional = {name: each["default"] for name, each in schemas.items() if isinstance(each, dict) and "default" in each}
    full = optional | dict(arguments)
    return {name: full[name] for name in schemas if name in full} | full


def parameter_faults(tool: Callee, parameter: str, value: Any) -> list[Fault]:
    """Those of one value, whatever the others are."""
    if not _takes(tool, parameter):
        return []
    return _caller(tool).convert({parameter: value}, partial=True)[1].get(parameter, [])


def literal_problem(tool: Callee, parameter: str, value: Any) -> tuple[str, str] | None:
    """The code and message of the reason for which `prepare` would refuse this value, whatever the others are."""
    if not (faults := parameter_faults(tool, parameter, value)):
        return None
    mistyped = {fault.path for fault in faults if not fault.not_a_choice} - {f.path for f in faults if f.not_a_choice}
    return "wrong-type" if mistyped else "bad-enum", _misfit(tool, parameter, value, faults)


def in_same_form(tool: Callee, name: str, value: Any, old: Any) -> Any:
    """A value in place of `old`, of its type if JSON has none such: an `undo` that got a Decimal still gets one."""
    if not isinstance(old, Decimal | Fraction | date | time | timedelta):
        return value
    received = _caller(tool).as_received(name, {name: value})
    return received if type(received) is type(old) else value


def is_async(tool: Callee) -> bool:
    """Whether the prepared call gives something to await."""
    if "async" not in tool._compiled:
        tool._compiled["async"] = _is_async(tool.function)
    return bool(tool._compiled["async"])


def resource_of(tool: Callee, arguments: Mapping[str, Any]) -> str | None:
    """What this call touches. None means anything, which is the safe answer whenever there is doubt."""
    if tool.resource is None:
        return None
    text = ""
    for before, name, _, _ in _template_parts(tool.resource):
        text += before
        if name is not None:
            if (part := _resource_part(_caller(tool).as_received(name, arguments))) is None:
                return None
            text += part
    return text


@functools.lru_cache(1000)
def _template_parts(template: str) -> list[tuple[str, str | None, str | None, str | None]]:
    return list(string.Formatter().parse(template))


def _resource_part(value: Any) -> str | None:
    """A value as part of a resource's name, the same for equal values.

    None and collections name no single thing: `order:None` may well mean every order.
    """
    if type(value) is str or (type(value) is int and value.bit_length() <= 1000):
        return str(value)
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        if not number.is_finite() or abs(number.adjusted()) > 400:
            return None
        return str(int(number)) if number == int(number) else format(number, "f").rstrip("0")
    if isinstance(value, int) and value.bit_length() > 1000:
        return None
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, str | int | PurePath | UUID) else None


def _is_async(function: Any) -> bool:
    if hasattr(function, "_compiled") and hasattr(function, "function"):  # A tool made from a tool.
        return _is_async(function.function)
    if isinstance(function, functools.partial):
        return _is_async(function.func)
    if isinstance(function, staticmethod):
        return _is_async(function.__func__)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _takes(tool: Callee, name: str) -> bool:
    return name in tool._parameters.schemas or takes_extra(tool, name)


def _misfit(tool: Callee, name: str, value: Any, faults: list[Fault]) -> str:
    schema = tool._parameters.schemas.get(name, tool.parameters.get("additionalProperties"))
    wanted = annotation(schema, tool.parameters, python=tool._interface is not None)
    return f"{tool.name}(): {tool._parameters.spellings.get(name, name)!r:.80} {explain(wanted, value, faults)}"


# By parameter; under None, those of the arguments as a whole.
_Faults = dict[str | None, list[Fault]]


class _SchemaCaller:
    """Checks arguments against a tool's JSON Schema, and calls it with them as they are."""

    def __init__(self, tool: Callee) -> None:
        from surefoot.tools.validation import Validator

        self._function = tool.function
        self._schemas = tool._parameters.schemas
        self._validator = Validator(tool.parameters)
        self._context = _context_parameter(tool.function)
        self._hints = getattr(tool.function, "hints", {})  # An adapter's function says what its Python tool takes.

    def convert(self, arguments: dict[str, Any], partial: bool = False) -> tuple[dict[str, Any], _Faults]:
        """The values to pass, and their faults.

        JSON data goes as it is. Any other value takes the first of its forms that fits.
        """
        rich = [name for name, value in arguments.items() if holds(value, _NOT_JSON)]
        values = arguments | {name: _sparse(arguments[name]) for name in rich}
        faults = self._faults(values, partial)
        for form in (_as_text, lambda value: _as_text(ordinary(value))):
            if refused := [name for name in rich if name in faults]:
                values |= {name: form(arguments[name]) for name in refused}
                faults = self._faults(values, partial)
        for name in rich:
            if name in self._hints:
                self._by_hint(name, arguments[name], values, faults)
            elif holds(arguments[name], Secret):
                faults[name] = [
                    Fault((), "a secret goes only to a tool with type hints, as JSON would hold just its mask")
                ]
        return values, faults

    def _faults(self, arguments: dict[str, Any], partial: bool) -> _Faults:
        faults: _Faults = {}
        for fault in self._validator.faults(arguments, unconditional=partial):
            name = str(fault.path[0]) if fault.path else None
            faults.setdefault(name, []).append(replace(fault, path=fault.path[1:]))
        return faults

    def _by_hint(self, name: str, value: Any, values: dict[str, Any], faults: _Faults) -> None:
        """Convert a value by an adapted tool's type hint.

        The other framework then checks the rest, such as a number's bounds.
        """
        from surefoot.tools.conversion import convert

        try:
            values[name] = convert(self._hints[name], value)
            faults.pop(name, None)
        except Misfit as misfit:
            if holds(value, (Record, Secret)):
                faults[name] = list(misfit.faults)

    def call(self, values: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
        if self._context is None:
            return functools.partial(self._function, **values)
        if self._context.kind is Parameter.POSITIONAL_ONLY:
            return functools.partial(self._function, context, **values)
        return functools.partial(self._function, **values | {self._context.name: context})

    def as_received(self, name: str, arguments: Mapping[str, Any]) -> Any:
        schema = self._schemas.get(name)
        return arguments.get(name, schema.get("default") if isinstance(schema, dict) else None)


def _sparse(value: Any) -> Any:
    """A value with built-in dicts and tuples, and without the fields that are None only because nobody set them."""
    if isinstance(value, Record):
        value = value.without_unset_nones()
    return mapped(tuple(value) if isinstance(value, Row) else value, _sparse)


def _as_text(value: Any) -> Any:
    """A value with JSON's usual spelling of the types that it lacks."""
    from pydantic_core import to_jsonable_python

    def spelt(part: Any) -> Any:
        if isinstance(part, date | time | timedelta):
            return to_jsonable_python(part)
        return mapped(list(for_plan(part)) if isinstance(part, set | frozenset) else part, spelt)

    return spelt(_sparse(value))


def _context_parameter(function: Callable[..., Any]) -> Parameter | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return None
    return next((each for each in parameters if re.search(r"\bToolContext\b", str(each.annotation))), None)


class _FunctionCaller:
    """Converts arguments to a function's type hints, and calls it."""

    def __init__(self, function: Callable[..., Any], interface: Interface) -> None:
        self._function = function
        slots = interface.slots
        self._slots = {slot.name: slot for slot in slots if slot.kind is not Parameter.VAR_KEYWORD}
        self._extra = next((slot for slot in slots if slot.kind is Parameter.VAR_KEYWORD), None)
        self._converters: dict[str, Callable[[Any], Any]] = {}
        self._contexts = [slot.name for slot in slots if slot.hint is ToolContext]
        self._supplied = {slot.name: slot.default for slot in slots if slot.supply_default and slot.default}
        by_position = (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)
        count = max((index + 1 for index, slot in enumerate(slots) if slot.kind in by_position), default=0)
        self._positional = slots[:count]

    def convert(self, arguments: dict[str, Any], partial: bool = False) -> tuple[dict[str, Any], _Faults]:
        values = dict(arguments)
        faults: _Faults = {}
        for name, value in arguments.items():
            slot = self._slots.get(name, self._extra)
            if slot is None or ((type(value) is slot.hint or slot.hint is Any) and not holds(value, _OUR_OWN)):
                continue
            try:
                values[name] = (self._converters.get(slot.name) or self._converter(slot))(value)
            except Misfit as misfit:
                faults[name] = list(misfit.faults)
        return values, faults

    def _converter(self, slot: Slot) -> Callable[[Any], Any]:
        from surefoot.tools.conversion import Converter
        from surefoot.tools.hints import adapter_for

        return self._converters.setdefault(slot.name, Converter(slot.adapter or adapter_for(slot.hint)))

    def call(self, values: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
        for name in self._contexts:
            values[name] = context
        for name, default in self._supplied.items():
            if name not in values:
                values[name] = default()
        positional: list[Any] = []
        for slot in self._positional:
            value = values.pop(slot.name) if slot.name in values or slot.default is None else slot.default()
            positional += value if slot.kind is Parameter.VAR_POSITIONAL else [value]
        return functools.partial(self._function, *positional, **values)

    def as_received(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if name in arguments:
            values, faults = self.convert({name: arguments[name]})
            return None if faults else values[name]
        slot = self._slots.get(name)
        return slot.default() if slot and slot.default and not slot.default_varies else None


def _caller(tool: Callee) -> _SchemaCaller | _FunctionCaller:
    caller = tool._compiled.get("caller")
    if caller is None:
        caller = _FunctionCaller(tool.function, tool._interface) if tool._interface else _SchemaCaller(tool)
        tool._compiled["caller"] = caller
    return caller
