"""Reads and rewrites JSON Schemas: their keywords, and the references, unions and inheritance that join them.

A reference that leads nowhere allows anything, and a cycle ends where it repeats.
"""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
INTEGER_KEYS = {"pattern": "^-?[0-9]+$"}  # The `propertyNames` of a `dict[int, ...]`.
ROW_NAMES = "x-names"  # The keyword for the names of the items, in a result that is a named tuple.
FIELD_NAME = "x-field"  # The keyword for a model's own name for a parameter that is listed under its alias.
_HOLDERS = {  # Each of these holds a schema, or a list of them.
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_HOLDERS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_LITERAL_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}


# One schema's own keywords


def types_of(schema: Schema) -> list[str]:
    kind = schema.get("type")
    if kind is None:
        return ["object"] if "properties" in schema else ["array"] if "items" in schema else []
    return [each for each in (kind if isinstance(kind, list) else [kind]) if isinstance(each, str)]


def properties_of(schema: Schema) -> Schema:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def choices_of(schema: Schema) -> list[Any]:
    """The values that `const` or `enum` lists."""
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    return list(choices) if isinstance(choices, list | tuple) else []


def branches_of(schema: Schema) -> list[Any]:
    """The branches of a union."""
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def definitions_of(schema: Schema) -> Schema:
    """The keywords that hold a document's definitions, which a part of it needs to stand alone."""
    return {key: schema[key] for key in ("$defs", "definitions") if key in schema}


def allows_more(schema: Schema) -> bool:
    """Whether an object's schema says outright that there may be keys beyond its properties."""
    return schema.get("additionalProperties", False) is not False or bool(schema.get("patternProperties"))


def is_closed(schema: Schema) -> bool:
    """Whether an object has no keys but those that its schema lists."""
    return not allows_more(schema) and (bool(properties_of(schema)) or schema.get("additionalProperties") is False)


def items_of(schema: Schema) -> list[Any]:
    """The schemas of which an array's items fit one or another."""
    first, rest = schema.get("prefixItems") or [], schema.get("items")
    if isinstance(rest, list):
        first, rest = rest, schema.get("additionalItems")
    return first if first and (rest is False or schema.get("maxItems") == len(first)) else [*first, rest]


def with_field(schema: Schema, name: str, field: Schema) -> Schema:
    """A result's schema, with one more field that it may have. One that lists no fields allows any already."""
    if not (properties := properties_of(schema)):
        return schema
    required = schema.get("required") or [*properties]
    return schema | {"properties": properties | {name: properties.get(name, field)}, "required": required}


def with_subschemas(schema: Schema, rewrite: Callable[[Any], Any]) -> Schema:
    """A copy in which each schema that it holds directly is rewritten. References are not followed."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDERS:
            copy[keyword] = [*map(rewrite, value)] if isinstance(value, list) else rewrite(value)
        elif keyword in _HOLDERS_BY_NAME and isinstance(value, dict):
            # Under `dependencies`, a list holds names.
            lists = {name: each for name, each in value.items() if keyword == "dependencies" and type(each) is list}
            copy[keyword] = {name: lists[name] if name in lists else rewrite(each) for name, each in value.items()}
    return copy


# Following references, unions and inheritance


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


def parts_of(
    schema: Any, root: Schema, certain: bool = True, seen: set[int] | None = None
) -> Iterator[tuple[Schema, bool]]:
    """The schemas that describe one object, each with whether it always applies."""
    seen = set() if seen is None else seen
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


def forms_of(schema: Any, root: Schema) -> list[Schema]:
    """A schema and all that it refers to, inherits or branches into, short of its fields and items."""
    return [part for part, _ in parts_of(schema, root)]


def inherited(schema: Any, root: Schema) -> list[Schema]:
    """A schema and all that always apply with it, nearest first."""
    parts = [schema] if isinstance(schema, dict) else []
    for part in parts:
        for base in [*(part.get("allOf") or ()), *([referent(part["$ref"], root)] if "$ref" in part else [])]:
            if isinstance(base, dict) and not any(base is each for each in parts):
                parts.append(base)
    return parts


def flattened(schema: Schema, root: Schema) -> Schema:
    """One schema with all that this one inherits, at any depth. A field of only some alternatives is optional."""
    others = list(parts_of(schema, root))[1:]
    certain = [*(part for part, is_certain in others if is_certain), schema]
    merged = {key: value for part in certain for key, value in part.items() if key not in ("$ref", "allOf", "title")}
    forms: dict[str, list[Any]] = {}
    for part in certain:
        for key, value in properties_of(part).items():
            forms.setdefault(key, []).append(value)
    if not forms:
        return merged
    alternatives: dict[str, list[Any]] = {}
    for part in (part for part, is_certain in others if not is_certain):
        for key, value in properties_of(part).items():
            if key not in forms:
                alternatives.setdefault(key, []).append(value)
    properties = {
        key: {keyword: values} if values[1:] else values[0]
        for keyword, fields in (("allOf", forms), ("anyOf", alternatives))
        for key, values in fields.items()
    }
    required = [key for part in certain if isinstance(part.get("required"), list) for key in part["required"]]
    return merged | {"properties": properties, "required": required}


def options_of(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """The alternatives other than null, each with one type and no reference or union. An empty one allows anything."""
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
            yield from options_of(branch, root, seen)
        return
    kinds = types_of(schema) or [_LITERAL_TYPES.get(type(choice), "") for choice in choices_of(schema)]
    if groups or "if" in schema:  # Other parts may add keys.
        schema = schema | {"additionalProperties": True}
    yield from (schema | {"type": kind} if kind else {} for kind in dict.fromkeys(kinds or [""]) if kind != "null")
