"""Makes JSON Schemas from type hints, through pydantic. Importing this module imports pydantic."""

import copy
import dataclasses
import sys
import threading
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, NotRequired, Required

import typing_extensions
from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from surefoot.util.json_schema import INTEGER_KEYS, ROW_NAMES, Schema
from surefoot.values.types import Image

Mode = Literal["validation", "serialization"]
_HOOK = "__get_pydantic_core_schema__"
_RESULT_FORMATS = {"fraction": "rational", "password": "secret"}
_hooking = threading.RLock()


def adapter_for(hint: Any, namespace: Mapping[str, Any] | None = None) -> TypeAdapter[Any]:
    """Pydantic's adapter for a hint.

    `namespace` holds the local names that postponed annotations inside the hint's classes may use.
    """
    try:
        hash(hint)
    except TypeError:
        return _build(hint, namespace or {})
    try:
        return _shared(hint, repr(hint))
    except NameError:
        return _build(hint, namespace or {})


@lru_cache(maxsize=1024)
def _shared(hint: Any, spelling: str) -> TypeAdapter[Any]:
    # The spelling is part of the key because `int | str` equals `str | int`.
    return _build(hint, {})


def _build(hint: Any, namespace: Mapping[str, Any]) -> TypeAdapter[Any]:
    with _typed_dicts_accepted(hint, namespace):
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
        adapter.rebuild(_types_namespace=namespace)
    return adapter


def schema_of(adapter: TypeAdapter[Any], mode: Mode) -> Schema:
    return copy.deepcopy(_schema_of(adapter, mode))


@lru_cache(maxsize=1024)
def _schema_of(adapter: TypeAdapter[Any], mode: Mode) -> Schema:
    return adapter.json_schema(mode=mode, by_alias=mode == "validation", schema_generator=_Generator)


def schemas_of(adapters: Mapping[str, TypeAdapter[Any]]) -> tuple[dict[str, Schema], Schema]:
    """Schemas for several inputs, and the definitions that they share."""
    inputs: list[tuple[str, Mode, TypeAdapter[Any]]] = [(name, "validation", each) for name, each in adapters.items()]
    schemas, shared = TypeAdapter.json_schemas(inputs, schema_generator=_Generator)
    return {name: schema for (name, _), schema in schemas.items()}, shared


class _Generator(GenerateJsonSchema):
    """Keeps the order of fields, leaves out their titles, and marks the values that are not JSON's own."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        return {"type": ["number", "string"], "format": "decimal"}

    def generate_inner(self, schema: Any) -> Schema:
        """Mark a result's Python types.

        A result reaches the plan as a Python value, of which pydantic describes only the JSON form.
        """
        described = super().generate_inner(schema)
        if self.mode == "validation":
            return described
        form = "complex" if schema.get("type") == "complex" else _RESULT_FORMATS.get(described.get("format", ""))
        cls = schema.get("cls") or schema.get("function")
        if isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.resolve_ref_schema(described)[ROW_NAMES] = list(cls._fields)
        return described | {"format": form} if form else described

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        keys: Any = schema.get("keys_schema", {})
        return super().dict_schema(schema) | ({"propertyNames": INTEGER_KEYS} if keys.get("type") == "int" else {})

    def ser_schema(self, schema: Any) -> Schema | None:
        if schema.get("when_used", "always").startswith("json"):  # Results are dumped in Python mode.
            return None
        if schema["type"] == "function-plain" and "return_schema" not in schema:
            return {}
        return super().ser_schema(schema)

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Schema:
        cls = schema["cls"]
        if cls is Image:
            return {"format": "image"}
        described = super().dataclass_schema(schema)
        if described.get("description", "").startswith(f"{cls.__name__}("):  # The docstring that Python makes up.
            del described["description"]
        return described


@contextmanager
def _typed_dicts_accepted(hint: Any, namespace: Mapping[str, Any]) -> Iterator[None]:
    """Let pydantic take `typing.TypedDict`.

    Before Python 3.12 pydantic refuses `typing.TypedDict`, so each one points to a twin while a schema is built.

    Rewriting the hint would not do: it cannot reach a TypedDict in a dataclass's field.
    """
    with _hooking:
        found = _classes(hint, namespace) if sys.version_info < (3, 12) else {}
        twins = {cls: _twin(cls, fields) for cls, fields in found.items() if _is_refused(cls)}

        def redirect(source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
            twin, arguments = twins[typing.get_origin(source) or source], typing.get_args(source)
            return handler.generate_schema(twin[arguments] if arguments else twin)

        try:
            for cls in twins:
                setattr(cls, _HOOK, staticmethod(redirect))
            yield
        finally:
            for cls in twins:
                delattr(cls, _HOOK)


def _is_refused(cls: type) -> bool:
    return typing.is_typeddict(cls) and not hasattr(cls, _HOOK)


def _classes(hint: Any, namespace: Mapping[str, Any]) -> dict[type, dict[str, Any]]:
    """Each record class that a hint reaches, with the hints of its fields."""
    found: dict[type, dict[str, Any]] = {}
    seen: dict[int, Any] = {}
    waiting = [hint]
    while waiting:
        node = waiting.pop()
        if id(node) in seen:
            continue
        seen[id(node)] = node
        waiting += [typing.get_origin(node), *typing.get_args(node)]
        if isinstance(node, typing_extensions.TypeAliasType):
            waiting.append(node.__value__)
        elif isinstance(node, typing.NewType):
            waiting.append(node.__supertype__)
        elif isinstance(node, type) and _is_record(node):
            local = {**namespace, **vars(node), node.__name__: node} if "<locals>" in node.__qualname__ else {}
            local = {name: value for name, value in local.items() if name not in node.__annotations__}
            try:
                found[node] = typing_extensions.get_type_hints(node, localns=local or None, include_extras=True)
            except NameError:
                if _is_refused(node):
                    raise
                continue  # Pydantic may know more names, and otherwise reports it.
            waiting += found[node].values()
    return found


def _is_record(cls: type) -> bool:
    return typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")


def _twin(cls: Any, hints: dict[str, Any]) -> Any:
    def qualified(name: str, hint: Any) -> Any:
        # Under postponed annotations `__required_keys__` is blind to these two, so the hint has the last word.
        if typing.get_origin(hint) in (Required, NotRequired) or name in cls.__required_keys__:
            return hint
        return NotRequired[hint]

    body = {
        "__annotations__": {name: qualified(name, hint) for name, hint in hints.items()},
        "__module__": cls.__module__,
        "__doc__": cls.__doc__,
    }
    generic: Any = typing.Generic
    variables = getattr(cls, "__parameters__", ())
    bases = (typing_extensions.TypedDict, *([generic[variables]] if variables else []))
    twin: Any = types.new_class(cls.__name__, bases, exec_body=lambda space: space.update(body))
    if hasattr(cls, "__pydantic_config__"):
        twin.__pydantic_config__ = cls.__pydantic_config__
    return twin
