"""Writes JSON Schemas as Python-like type annotations, for prompts and messages."""

import json
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from surefoot.tools.names import identifier
from surefoot.util.json_schema import (
    INTEGER_KEYS,
    ROW_NAMES,
    Schema,
    branches_of,
    choices_of,
    flattened,
    properties_of,
    referent,
    types_of,
)

# What a schema made from a type hint means by a format. In any other schema these are text.
PYTHON_FORMATS = {
    "date": "date",
    "date-time": "datetime",
    "time": "time",
    "duration": "timedelta",
    "binary": "bytes",
    "decimal": "Decimal",
    "image": "Image",
    "rational": "Fraction",
    "complex": "complex",
    "secret": "Secret",
}
FROM_HINT = {"$comment": "Made from a type hint."}  # On the result of a tool whose parameters are not.
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MOST_NODES = 2000  # Definitions that each use the next twice would otherwise double the text at every level.
_MOST_DEPTH = 30


def annotation(schema: Any, root: Schema | None = None, python: bool = False) -> str:
    """The type, with its records written out in place."""
    return Writer(schema if root is None else root, python).write(schema)


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


class Writer:
    """Writes the types in one schema document. `python` says that it was made from type hints."""

    def __init__(self, root: Schema, python: bool, result: bool = False) -> None:
        self.root = root
        self.python = python or (isinstance(root, dict) and FROM_HINT.items() <= root.items())
        self.result = result
        self._open: list[Schema] = []  # From the outermost schema down to the one being written.
        self._nodes = 0
        self._flat: dict[int, tuple[Schema, Schema]] = {}  # By id. The schema is kept so that its id stays its own.

    def write(self, schema: Any) -> str:
        options = dict.fromkeys(self._options(schema, None))
        if "Any" in options or not options:
            return "Any"
        return " | ".join(sorted(options, key=lambda option: option == "None"))

    def record(self, schema: Schema, name: str | None) -> str:
        optional = self.optional_keys(schema)
        fields = []
        for key, value in properties_of(schema).items():
            kind = self.write(value)
            fields.append(f"{literal(key)}: {f'NotRequired[{kind}]' if key in optional else kind}")
        return f"{{{', '.join(fields)}}}"

    def flat(self, schema: Schema) -> Schema:
        """The schema merged with its bases. It is the same object each time, which is how a cycle is noticed."""
        bases = [*(schema.get("allOf") or ()), *([schema] if "$ref" in schema else [])]
        if self.python or len(bases) + bool(types_of(schema)) < 2:
            return schema
        if id(schema) not in self._flat:
            self._flat[id(schema)] = schema, flattened(schema, self.root)
        return self._flat[id(schema)][1]

    def optional_keys(self, schema: Schema) -> set[str]:
        properties, required = properties_of(schema), schema.get("required")
        if self.result and not required:
            return set()
        keys = set(properties) - set(required if isinstance(required, list) else ())
        return {key for key in keys if not (self.result and _has_key(properties[key], "default"))}

    def _options(self, schema: Any, name: str | None) -> list[str]:
        self._nodes += 1
        if not isinstance(schema, dict) or self._nodes > _MOST_NODES or len(self._open) > _MOST_DEPTH:
            return ["Any"]
        schema = self.flat(schema)
        # A cycle that passes through a record ends there, at `recurring`. Any other must end here.
        if any(each is schema for each in takewhile(lambda each: not properties_of(each), reversed(self._open))):
            return ["Any"]
        self._open.append(schema)
        try:
            return list(self._expand(schema, name))
        finally:
            self._open.pop()

    def _expand(self, schema: Schema, name: str | None) -> Iterator[str]:
        kinds = types_of(schema)
        if isinstance(reference := schema.get("$ref"), str):
            label = identifier(reference.rpartition("/")[2]) if reference != "#" else "Node"
            yield from self._options(referent(reference, self.root), label)
        elif choices := choices_of(schema):
            if values := [literal(choice) for choice in choices if choice is not None]:
                yield f"Literal[{', '.join(values)}]"
            if None in choices:
                yield "None"
        elif self.python and schema.get("format") in PYTHON_FORMATS:
            yield PYTHON_FORMATS[schema["format"]]
        elif (branches := branches_of(schema)) and not properties_of(schema):
            options = [option for branch in branches for option in self._options(branch, None)]
            yield from map(_bare, kinds) if kinds and "Any" in options else options
        elif kinds:
            yield from (self._of_kind(kind, schema, name) for kind in kinds)
        elif isinstance(parts := schema.get("allOf"), list) and parts:
            yield from self._options(parts[0], name) if len(parts) == 1 else [self._merged(parts, name)]
        else:
            yield "Any"

    def _merged(self, parts: list[Any], name: str | None) -> str:
        parts = [referent(part["$ref"], self.root) if _has_key(part, "$ref") else part for part in parts]
        records = [part for part in parts if _has_key(part, "properties")]
        if not records:
            return self.write(parts[0])
        properties = {key: value for part in records for key, value in properties_of(part).items()}
        required = [key for part in records if isinstance(part.get("required"), list) for key in part["required"]]
        return self.record({"properties": properties, "required": required}, name)

    def _of_kind(self, kind: str, schema: Schema, name: str | None) -> str:
        if kind == "array":
            return self._array(schema)
        if kind != "object":
            return _bare(kind)
        if properties_of(schema):
            inside_itself = sum(each is schema for each in self._open) > 1
            return self.recurring(schema, name) if inside_itself else self.record(schema, name)
        values = self.write(schema.get("additionalProperties"))
        keys = "int" if self.python and schema.get("propertyNames") == INTEGER_KEYS else "str"
        return "dict" if (keys, values) == ("str", "Any") else f"dict[{keys}, {values}]"

    def recurring(self, schema: Schema, name: str | None) -> str:
        """What is written for a record inside itself."""
        return "{...}"

    def _array(self, schema: Schema) -> str:
        items = schema.get("prefixItems") or schema.get("items")
        if isinstance(items, list) and (names := schema.get(ROW_NAMES)):
            return f"Row({', '.join(f'{name}={self.write(item)}' for name, item in zip(names, items, strict=False))})"
        if isinstance(items, list):
            return f"tuple[{', '.join(map(self.write, items))}]"
        kind, item = "set" if self.python and schema.get("uniqueItems") else "list", self.write(items)
        return kind if item == "Any" else f"{kind}[{item}]"


class InferredWriter(Writer):
    """Writes a schema that was inferred from values, down to `depth` levels of lists and dicts."""

    def __init__(self, root: Schema, depth: int) -> None:
        super().__init__(root, python=False)
        self._depth = depth

    def _of_kind(self, kind: str, schema: Schema, name: str | None) -> str:
        if "contentSchema" in schema:
            return f"JsonText[{self.write(schema['contentSchema'])}]"
        if kind not in ("array", "object"):
            return SCALARS.get(kind, kind)
        if sum(each.get("type") in ("array", "object") for each in self._open) > self._depth:
            return _bare(kind)
        values = schema.get("additionalProperties")
        return f"dict[Any, {self.write(values)}]" if values else super()._of_kind(kind, schema, name)


def _bare(kind: str) -> str:
    return (SCALARS | {"object": "dict", "array": "list"}).get(kind, "Any")


def _has_key(schema: Any, key: str) -> bool:
    return isinstance(schema, dict) and key in schema
