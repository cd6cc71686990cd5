"""A tool's parameters as a call sees them: their order, their spellings, and which are needed."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from surefoot.tools.names import aliases, identifier

Schema = dict[str, Any]
INTEGER_KEYS = {"pattern": "^-?[0-9]+$"}  # The `propertyNames` of a `dict[int, ...]`.
ROW_NAMES = "x-names"  # The keyword for the names of the items, in a result that is a named tuple.
FIELD_NAME = "x-field"  # The keyword for a model's own name for a parameter that is listed under its alias.


@dataclass(frozen=True)
class Parameters:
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
        for part, certain in parts_of(schema, schema, True, set()):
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


def allows_more(schema: Schema) -> bool:
    """Whether an object's schema says outright that there may be keys beyond its properties."""
    return schema.get("additionalProperties", False) is not False or bool(schema.get("patternProperties"))


def referent(reference: object, root: Schema) -> Any:
    """What a `$ref` points to inside its own document. Anything else is unknown, which is the empty schema."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return {}
    node: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            node = node[int(step)] if isinstance(node, list) else node[step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return {}
    return node


def parts_of(schema: Any, root: Schema, certain: bool, seen: set[int]) -> Iterator[tuple[Schema, bool]]:
    """The schemas that describe one object, each with whether it always applies."""
    if not isinstance(schema, dict) or not schema or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema, certain
    if "$ref" in schema:
        yield from parts_of(referent(schema["$ref"], root), root, certain, seen)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in schema.get(keyword) or ():
            yield from parts_of(part, root, certain and keyword == "allOf", seen)
    for keyword in ("then", "else"):
        yield from parts_of(schema.get(keyword), root, False, seen)
