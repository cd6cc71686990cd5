"""What the adapters share."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from surefoot.tools.annotations import FROM_HINT, annotation
from surefoot.tools.context import ToolContext
from surefoot.tools.secrets import Secrets
from surefoot.util.json_schema import Schema
from surefoot.values.foreign import fields_of

NO_RUN = ToolContext("", "", "", Secrets().get)  # For a tool that is called as a plain function.


class Foreign(NamedTuple):
    """Another framework's tool, as the arguments of `Tool.from_schema`."""

    name: str
    description: str
    parameters: Schema
    function: Callable[..., Any]
    options: dict[str, Any]


def effect_of(read_only: object, idempotent: object) -> Literal["read", "idempotent", "write"]:
    return "read" if read_only is True else "idempotent" if idempotent is True else "write"


def is_untrusted(open_world: object, is_mcp: bool) -> bool:
    """Whether a tool's results may hold a stranger's text.

    MCP's default is an open world, such as the web or a mailbox.
    """
    return is_mcp if open_world is None else open_world is not False


def field_hints(model: type) -> dict[str, Any]:
    """The hints of a model's fields, under each name by which a schema may list them."""
    fields = fields_of(model)
    aliased = {each.validation_alias: each for each in fields.values() if isinstance(each.validation_alias, str)}
    return {name: each.annotation for name, each in (fields | aliased).items()}


def result_schema(hint: Any) -> Schema | None:
    """The schema for a result's hint, as for a tool of our own."""
    from surefoot.tools.hints import adapter_for, schema_of

    schema = schema_of(adapter_for(hint), "serialization")
    return (schema if annotation(schema) == annotation(schema, python=True) else schema | FROM_HINT) or None


def stands_alone(error: BaseException) -> bool:
    """Whether no other error is behind it, not even one hidden by `from None`."""
    return error.__cause__ is None and error.__context__ is None
