"""Inspects a Python function for its name, docstring, parameters and result."""

import enum
import functools
import inspect
import json
import math
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.util.json_schema import Schema

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# These need no pydantic, which keeps simple tools quick to define.
_PLAIN: dict[Any, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    type(None): {"type": "null"},
    Any: {},
    object: {},
}
_SECTION = re.compile(r"^\s*(:\w|@\w|-{3,}\s*$|\w[\w ]*:\s*$)", re.MULTILINE)


@dataclass(frozen=True)
class Slot:
    """One of a function's parameters."""

    name: str
    kind: inspect._ParameterKind
    hint: Any
    adapter: "TypeAdapter[Any] | None" = None  # None for a plain hint.
    default: Callable[[], Any] | None = None
    supply_default: bool = False  # The function itself would receive a `Field(...)`.
    default_varies: bool = False  # It comes from a factory, so it is not shown.
    description: str = ""


@dataclass(frozen=True)
class Interface:
    """How to call a function with a plan's arguments."""

    slots: tuple[Slot, ...]
    fixed: frozenset[str]  # Names that a plan may not set, even through **kwargs.
    needs_deps: bool = False  # It takes a `ToolContext` that names the type of its deps.


@dataclass(frozen=True)
class Inspected:
    """All that a tool takes from its function."""

    description: str
    parameters: Schema
    returns: Schema | None
    interface: Interface


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    name = getattr(function, "__name__", None)
    return name.strip("<>") if name else re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(function).__name__).lower()


def needs_instance(function: Any) -> bool:
    """Whether this is a method that was taken from its class body, with nothing yet to be its first argument."""
    if not inspect.isfunction(function):
        return isinstance(function, classmethod)
    owner = function.__qualname__.rpartition(".")[0]
    if not owner or owner.endswith("<locals>"):
        return False
    return next(iter(inspect.signature(function).parameters), None) == "self"


def inspect_function(function: Any, name: str) -> Inspected:
    try:
        signature = inspect.signature(function.__func__ if isinstance(function, classmethod) else function)
    except (TypeError, ValueError):
        raise SurefootError(f"Tool {name!r}: its parameters cannot be read. Wrap it in a function.") from None
    layers = list(_layers(function))
    scope = _Scope(layers[-1])
    description, notes = _read_docstring(layers)
    fixed = {key for layer in layers if isinstance(layer, functools.partial) for key in layer.keywords}
    slots = []
    for parameter in list(signature.parameters.values())[needs_instance(function) :]:
        if parameter.name not in fixed:
            with _blaming(name, parameter.name):
                slots.append(_slot(parameter, scope, notes.get(parameter.name, "")))
    fixed |= {slot.name for slot in slots if slot.hint is ToolContext}
    contexts = (str(signature.parameters[slot.name].annotation) for slot in slots if slot.hint is ToolContext)
    needs_deps = any(re.search(r"ToolContext\[(?![^\]]*\b(None|NoneType|Optional|Any)\b)", each) for each in contexts)
    interface = Interface(tuple(slots), frozenset(fixed), needs_deps)
    result = function if inspect.isclass(function) else signature.return_annotation
    return Inspected(description, _parameters(name, slots), _returns(result, scope), interface)


def _layers(function: Any) -> Iterator[Any]:
    """The callable and whatever it wraps, down to the function that holds the annotations."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__func__") or hasattr(function, "__wrapped__"):
            function = getattr(function, "__func__", None) or function.__wrapped__
        elif inspect.isroutine(function):
            return
        else:
            function = function.__init__ if inspect.isclass(function) else type(function).__call__


class _Scope:
    """The names that a function's postponed annotations may use."""

    def __init__(self, function: Any) -> None:
        self.globals: dict[str, Any] = getattr(function, "__globals__", {})
        self.locals: dict[str, Any] = {each.__name__: each for each in getattr(function, "__type_params__", ())}
        if not inspect.isfunction(function) or "." not in function.__qualname__:
            return
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not yet assigned.
                self.locals[name] = cell.cell_contents
        # Python keeps no names for annotations, but the blocks around the function may still be running.
        frame: types.FrameType | None = sys._getframe()
        while frame:
            if frame.f_globals is self.globals and function.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
                names = {k: v for k, v in frame.f_locals.items() if not _is_method(v, frame)}
                self.locals = names | self.locals
            frame = frame.f_back

    def resolve(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        if type(annotation) is type:
            return annotation
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        try:
            return typing.get_type_hints(holder, self.globals, self.locals, include_extras=True)["hint"]
        except NameError:
            if isinstance(annotation, str) and re.search(r"\bToolContext\b", annotation):  # Under TYPE_CHECKING.
                return ToolContext
            raise

    def adapter(self, hint: Any) -> "TypeAdapter[Any] | None":
        if isinstance(hint, type) and hint in _PLAIN:
            return None
        from surefoot.tools.hints import adapter_for

        return adapter_for(hint, self.locals)


def _is_method(value: Any, frame: types.FrameType) -> bool:
    """Whether a name in a class body is a method. A method named `list` or `date` must not stand in for the type."""
    in_class = not frame.f_code.co_flags & inspect.CO_OPTIMIZED
    return in_class and not isinstance(value, type) and hasattr(type(value), "__get__")


@contextmanager
def _blaming(tool: str, parameter: str) -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise SurefootError(
            f"Tool {tool!r}: the type of {parameter!r} uses {error.name!r}, which is not defined at run time. "
            "Define or import it at the top of the module, before the tool."
        ) from error
    except Exception as error:
        cause = re.split(r"\. |\n", str(error))[0]
        raise SurefootError(
            f"Tool {tool!r}: a plan cannot give a value for {parameter!r} ({cause}). Use plain data, a dataclass, "
            "a TypedDict or a pydantic model, or fix the argument with functools.partial."
        ) from error


def _slot(parameter: Parameter, scope: _Scope, description: str) -> Slot:
    hint = scope.resolve(parameter.annotation)
    if _is_context(hint):
        return Slot(parameter.name, parameter.kind, ToolContext)
    default = None if parameter.default is Parameter.empty else lambda: parameter.default
    supplied = varies = False
    hint, *marks = typing.get_args(hint) if typing.get_origin(hint) is Annotated else (hint,)
    if _is_field(parameter.default):
        marks, default = [*marks, parameter.default], None
    constraints = []
    for mark in marks:
        if isinstance(mark, str):
            description = mark
        elif _is_field(mark):
            description = mark.description or description
            constraints += mark.metadata
            if mark.discriminator:
                constraints.append(type(mark)(discriminator=mark.discriminator))
            if default is None and not mark.is_required():
                default = functools.partial(mark.get_default, call_default_factory=True)
                supplied, varies = True, mark.default_factory is not None
        else:
            constraints.append(mark)
    hint = Annotated[hint, *constraints] if constraints else hint
    if parameter.default is None and hint is not Any:  # `limit: int = None`
        hint = typing.Optional[hint]  # noqa: UP045
    if parameter.kind is Parameter.VAR_POSITIONAL:
        hint, default = types.GenericAlias(list, hint), list
    return Slot(parameter.name, parameter.kind, hint, scope.adapter(hint), default, supplied, varies, description)


def _is_context(hint: Any) -> bool:
    if typing.get_origin(hint) in (Annotated, typing.Union, types.UnionType):
        return any(map(_is_context, typing.get_args(hint)))
    return (typing.get_origin(hint) or hint) is ToolContext


def _is_field(value: object) -> bool:
    fields = sys.modules.get("pydantic.fields")
    return isinstance(value, getattr(fields, "FieldInfo", ()))


def _schema(hint: Any, adapter: "TypeAdapter[Any] | None", result: bool = False) -> Schema:
    if adapter is None:
        return dict(_PLAIN[hint])
    from surefoot.tools.hints import schema_of

    return schema_of(adapter, "serialization" if result else "validation")


def _parameters(name: str, slots: list[Slot]) -> Schema:
    shown = [slot for slot in slots if slot.hint is not ToolContext]
    schemas: dict[str, Schema] = {}
    for slot in shown:
        with _blaming(name, slot.name):
            schemas[slot.name] = _schema(slot.hint, slot.adapter)
    definitions: Schema = {}
    if named := {s.name: s.adapter for s in shown if s.adapter and schemas[s.name].keys() & {"$defs", "title"}}:
        from surefoot.tools.hints import schemas_of

        together, definitions = schemas_of(named)
        schemas |= together
    whole: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    for slot in shown:
        schema = schemas[slot.name] | ({"description": slot.description} if slot.description else {})
        if slot.kind is Parameter.VAR_KEYWORD:
            whole["additionalProperties"] = schema or True
        elif slot.default is None:
            whole["properties"][slot.name] = schema
            whole["required"].append(slot.name)
        else:
            whole["properties"][slot.name] = schema if slot.default_varies else schema | _shown_default(slot.default())
    return whole | definitions


def _shown_default(value: Any) -> Schema:
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return {"default": value}
    from pydantic_core import to_json

    try:
        text = to_json(value)
    except ValueError:
        return {}
    return {} if b"NaN" in text or b"Infinity" in text else {"default": json.loads(text)}


def _returns(annotation: Any, scope: _Scope) -> Schema | None:
    try:
        hint = scope.resolve(annotation)
        return _schema(hint, scope.adapter(hint), result=True) or None
    except Exception:  # A result's type is only advice, so a tool works without it.
        return None


def _read_docstring(layers: list[Any]) -> tuple[str, dict[str, str]]:
    """The description, and each parameter's own."""
    outer = [each for each in layers if type(each).__module__ != "functools" or "__doc__" in vars(each)]
    texts = [each.__doc__ for each in outer if each.__doc__ and not isinstance(each, types.WrapperDescriptorType)]
    if not texts and inspect.ismethod(layers[0]):
        texts = [inspect.getdoc(layers[0])]  # Inherited.
    is_object = not inspect.isroutine(layers[0]) and not hasattr(layers[0], "__name__")
    text = inspect.cleandoc((texts[-1 if is_object else 0] if texts else None) or "")
    if not _SECTION.search(text):
        return text, {}
    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    notes = {each.arg_name.lstrip("*\\"): " ".join((each.description or "").split()) for each in parsed.params}
    if not notes:
        return text, {}
    parts = [(parsed.description or "").strip()]
    for section in parsed.meta:
        if section.description and not isinstance(section, docstring_parser.DocstringParam):
            label = section.args[0].capitalize()
            subject = f" {section.type_name}" if isinstance(section, docstring_parser.DocstringRaises) else ""
            parts.append(f"{label}{subject}: {section.description}")
    return "\n".join(filter(None, parts)), notes
