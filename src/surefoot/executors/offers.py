"""A tool as a delegate's model is offered it. One schema that a provider refuses would fail the whole request."""

import json
import re
from collections.abc import Mapping
from typing import Any

from surefoot.models.base import ToolOffer
from surefoot.models.prompting import paragraphs
from surefoot.tools.names import aliases, digest, wire_form
from surefoot.tools.parameters import Parameters, Schema, parts_of, referent
from surefoot.tools.signatures import card_of
from surefoot.tools.tool import Tool
from surefoot.values.preview import clip

_LONGEST_NAME = 64
_ACCEPTED_NAME = re.compile(rf"[a-zA-Z0-9_.-]{{1,{_LONGEST_NAME}}}")  # Anthropic's rule for a parameter.
_REFUSED_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else", "$ref")
_NAME_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "enum", "example", "examples")


def offer_of(tool: Tool, name: str) -> ToolOffer:
    """What its schema has to leave out is told in words. The call is still checked against the real schema."""
    schema, names = tool.parameters, _wire_names(tool)
    renamed = [f"{alias} stands for {real!r}" for real, alias in names.items() if alias != real]
    rules = {keyword: schema[keyword] for keyword in _REFUSED_AT_THE_TOP if keyword in schema}
    card = clip("\n".join(card_of(tool, name)), 600)
    description = paragraphs(
        f"{clip(tool.description, 1000)}\n{card}".strip(),
        f"Of its parameters, {', '.join(renamed)}." if renamed else "",
        f"Its arguments must also fit: {clip(json.dumps(rules, ensure_ascii=False), 1000)}" if rules else "",
    )
    if not (renamed or rules):
        plain = schema | {"type": "object", "properties": schema.get("properties", {})}
        return ToolOffer(name, description, _mended(plain, schema, None))
    hoisted: Schema = {}
    offered = _mended(_flattened(schema, names), schema, hoisted)
    if hoisted:
        offered["$defs"] = offered.get("$defs", {}) | hoisted
    return ToolOffer(name, description, offered)


def real_arguments(tool: Tool, written: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments under the tool's own names. An alias beside its real name stays, and is refused as unknown."""
    real = {alias: name for name, alias in _wire_names(tool).items() if name not in written}
    return {real.get(name, name): value for name, value in written.items()}


def _wire_names(tool: Tool) -> dict[str, str]:
    def respell(name: str) -> str:
        return name if _ACCEPTED_NAME.fullmatch(name) else wire_form(name or "_")

    return aliases(list(Parameters.of(tool.parameters).schemas), respell, _LONGEST_NAME)


def _flattened(schema: Schema, names: Mapping[str, str]) -> Schema:
    """One object with the properties of all its parts. A property that parts describe differently may fit any."""
    parameters, parts = Parameters.of(schema), [part for part, _ in parts_of(schema, schema, True, set())]
    properties = {}
    for name, alias in names.items():
        found = [part["properties"][name] for part in parts if name in (part.get("properties") or ())]
        options = [each for index, each in enumerate(found) if each not in found[:index]] or [{}]
        properties[alias] = options[0] if len(options) == 1 else {"anyOf": options}
    kept = {keyword: schema[keyword] for keyword in ("description", "$defs", "definitions") if keyword in schema}
    required = [names[name] for name in parameters.required]
    return kept | {"type": "object", "properties": properties, "required": required}


def _mended(schema: Any, root: Schema, hoisted: Schema | None) -> Any:
    """A copy in which each array has `items`, as OpenAI demands, and each reference survives a flattened `root`.

    What such a reference points to is put in `hoisted`, which is None if `root` keeps its form.
    """
    if isinstance(schema, list):
        return [_mended(each, root, hoisted) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NAME_MAPS and isinstance(value, dict):
            copy[keyword] = {name: _mended(each, root, hoisted) for name, each in value.items()}
        elif keyword not in _DATA:
            copy[keyword] = _mended(value, root, hoisted)
    if "array" in (kind if isinstance(kind := schema.get("type"), list) else [kind]):
        copy.setdefault("items", {})
    reference = schema.get("$ref")
    if hoisted is not None and isinstance(reference, str) and not reference.startswith(("#/$defs/", "#/definitions/")):
        name = f"part_{digest(reference)[:6]}"
        copy["$ref"] = f"#/$defs/{name}"
        if name not in hoisted:
            hoisted[name] = {}  # It may refer to itself.
            hoisted[name] = _mended(referent(reference, root), root, hoisted)
    return copy
