"""Turns an MCP server's replies into a plan's values, repairing those that do not fit the protocol."""

import base64
import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from mcp import types
from mcp.types.methods import parse_server_result
from pydantic import ValidationError

from surefoot.errors import Refused
from surefoot.tools.secrets import Secrets
from surefoot.toolsets.mcp.settings import log
from surefoot.util.json_schema import Schema, definitions_of, properties_of, with_field
from surefoot.values.numbers import parse_float
from surefoot.values.preview import clip, preview
from surefoot.values.types import Image

_LONGEST_PART = 1900  # Both parts of an error must fit in the journal's room for one.
_BESIDE = "_content"
# How the SDKs and Playwright say that they did not call the tool. Any other error may come from the middle of it.
_NOT_CALLED = (
    r"Unknown tool: '?{0}'?$",
    r"Error executing tool {0}: \d+ validation errors? for {0}Arguments\n",
    r"Input validation error: ",
    r"(MCP error -32602: (Input validation error: )?|### Error\n)"
    r'(Invalid arguments for tool "?{0}"?:|Tool "?{0}"? (not found|disabled)$)',
)


class ToolError(Exception):
    """The server says that the call failed."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Rejected(ToolError, Refused):
    """The server says that it did not make the call."""


def error_text(text: str, data: Any) -> str:
    shown = "" if data is None or _parsed(text) == data else json.dumps(data, ensure_ascii=False)
    parts = [clip(part, _LONGEST_PART) for part in (text, shown) if part]
    return " ".join(parts) or "The tool failed, and gave no reason."


def is_wrapper(schema: Schema | None) -> bool:
    """Whether a schema only wraps its value.

    The Python SDKs declare `{"result": value}` for a function that returns anything but a record.
    """
    return schema is not None and schema.get("required") == list(properties_of(schema)) == ["result"]


def declared(schema: Schema | None) -> Schema | None:
    if not (schema and is_wrapper(schema)):
        return schema and with_field(schema, _BESIDE, {})
    inner = schema["properties"]["result"]
    return inner | definitions_of(schema) if isinstance(inner, dict) else None


def value_of(
    result: types.CallToolResult, tool: types.Tool, secrets: Secrets, note: Callable[[str], None], parse_json: bool
) -> Any:
    """A call's value: its structured content, with whatever the blocks add to it; else the one block, a list of
    several, or None.
    """
    structured, schema = result.structured_content, tool.output_schema
    if isinstance(structured, dict) and BARE in structured:
        structured = structured[BARE]
    if result.is_error:
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        was_not_called = any(re.match(form.format(re.escape(tool.name)), text) for form in _NOT_CALLED)
        raise (Rejected if was_not_called else ToolError)(error_text(*secrets.scrub((text, structured))))
    blocks = result.content if structured is None else _not_in(structured, result.content)
    content = _together([secrets.scrub(_block(block, parse_json)) for block in blocks])
    if structured is None:
        return content
    structured = secrets.scrub(structured)
    if is_wrapper(schema) and isinstance(structured, dict):
        structured = structured.get("result", structured)
    elif blocks and isinstance(structured, dict) and _BESIDE not in structured and not _is_map(schema):
        return structured | {_BESIDE: content}
    if blocks:  # The value has no place for it.
        note(f"{tool.name} also said: {content if isinstance(content, str) else preview(content)}")
    return structured


def _is_map(schema: Schema | None) -> bool:
    return schema is not None and not properties_of(schema) and isinstance(schema.get("additionalProperties"), dict)


def _not_in(structured: Any, blocks: list[types.ContentBlock]) -> list[types.ContentBlock]:
    """The blocks that add to the structured content.

    Most servers repeat the structured content in their blocks: whole, an item to a block, or one field of it.
    """
    parts: set[Hashable] = set()
    whole = _frozen(structured, parts)

    def is_repeat(block: types.ContentBlock) -> bool:
        if not isinstance(block, types.TextContent):
            return _frozen(block.model_dump(mode="json", by_alias=True), set()) in parts
        with suppress(ValueError, RecursionError):
            value = _frozen(json.loads(block.text), set())
            if value in parts or (isinstance(value, frozenset) and isinstance(whole, frozenset) and value <= whole):
                return True
        return block.text in parts or not block.text.strip()

    return [block for block in blocks if not is_repeat(block)]


def _frozen(value: Any, parts: set[Hashable]) -> Hashable:
    """A hashable form, in which a field of None is no field. It and those of its parts are added to `parts`."""
    frozen: Hashable = value
    if isinstance(value, dict):
        frozen = frozenset((key, _frozen(item, parts)) for key, item in value.items() if item is not None)
    elif isinstance(value, list):
        frozen = tuple(_frozen(item, parts) for item in value)
    parts.add(frozen)
    return frozen


def contents_of(result: types.ReadResourceResult) -> Any:
    return _together([_resource(each) for each in result.contents])


def _together(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values or None


def _block(block: types.ContentBlock, parse_json: bool) -> Any:
    match block:
        case types.TextContent():
            return _parsed(block.text) if parse_json else block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type)
        case types.EmbeddedResource():
            return _resource(block.resource)
    return described(block)


def described(resource: types.Resource | types.ResourceTemplate) -> dict[str, str]:
    uri = resource.uri_template if isinstance(resource, types.ResourceTemplate) else str(resource.uri)
    return {"uri": uri, "name": resource.name, "description": resource.description or ""}


def _resource(contents: types.TextResourceContents | types.BlobResourceContents) -> Any:
    if isinstance(contents, types.BlobResourceContents):
        return _binary(contents.blob, contents.mime_type or "")
    return _parsed(contents.text) if contents.mime_type == "application/json" else contents.text


def _binary(encoded: str, media_type: str) -> Any:
    try:
        data = base64.b64decode(encoded)
    except ValueError:  # The call has been made, so what came of it is better kept as it is than lost.
        return encoded
    return Image(data, media_type) if media_type.startswith("image/") else data


def _parsed(text: str) -> Any:
    """Text parsed as JSON, if it is an object or an array: "007" or "1.10" may well be meant as text."""
    try:
        return json.loads(text, parse_float=parse_float) if text.lstrip()[:1] in ("{", "[") else text
    except (ValueError, RecursionError):
        return text


# Repairs. The SDK refuses a whole reply for one part that does not fit the protocol.

Location = tuple[int | str, ...]

BARE = "surefoot:bare"  # The one key of structured content that came as no object.
_RESULT_FIELDS = ("content", "structuredContent", "isError", "resultType", "_meta")
_LISTS = {"tools/list": "tools", "resources/list": "resources", "resources/templates/list": "resourceTemplates"}


def repair(result: dict[str, Any], method: str, version: str, server: str) -> None:
    """Repair a reply in place.

    A result loses nothing. An item of a list loses the parts that are wrong, or is left out.
    """
    if method == "tools/call" and result.get("resultType", "complete") == "complete":
        if not isinstance(structured := result.get("structuredContent"), dict | None):
            result["structuredContent"] = {BARE: structured}
        unknown = {key: value for key, value in result.items() if key not in _RESULT_FIELDS}
        blocks = result.get("content", unknown if structured is None else None) or []
        fault_in = partial(_fault, method, version, result, "content")
        blocks = blocks if isinstance(blocks, list) else [blocks]
        result["content"] = [block if fault_in(block) is None else _as_text(block) for block in blocks]
    elif (field := _LISTS.get(method)) and isinstance(listed := result.get(field), list):
        if isinstance(result.get("nextCursor"), int):
            result["nextCursor"] = str(result["nextCursor"])
        result[field] = []
        for item in listed:
            if field == "tools" and isinstance(item, dict) and isinstance(given := item.get("inputSchema") or {}, dict):
                item["inputSchema"] = {"type": "object"} | given
            if usable := _pruned(item, partial(_fault, method, version, result, field)):
                result[field].append(usable)
            else:
                log.warning("The MCP server %r lists something that cannot be used: %s", server, preview(item, 80))


def _as_text(block: Any) -> dict[str, str]:
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block)}


def _fault(method: str, version: str, result: dict[str, Any], field: str, item: Any) -> Location | None:
    """The path to a part of the item that the protocol does not allow, as an item of that field."""
    try:
        parse_server_result(method, version, result | {field: [item]})
    except ValidationError as error:
        paths = (each["loc"] for each in error.errors())
        return next((path[path.index(field) + 2 :] for path in paths if field in path), None)
    return None


def _pruned(item: Any, fault_in: Callable[[Any], Location | None]) -> Any:
    """An item less each part that is wrong, and each that cannot do without one. None if that is the item itself."""
    holder = {"item": deepcopy(item)}
    while holder and (path := fault_in(holder["item"])) is not None:
        parent, key = holder, "item"
        for step in path:
            if not (isinstance(parent[key], dict) and step in parent[key]):
                break
            parent, key = parent[key], str(step)
        del parent[key]
    return holder.get("item")
