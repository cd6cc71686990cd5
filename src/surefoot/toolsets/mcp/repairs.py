"""Repairs to a server's replies. The SDK refuses a whole reply for one part that does not fit the protocol."""

import json
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from mcp.types.methods import parse_server_result
from pydantic import ValidationError

from surefoot.tools.faults import preview
from surefoot.toolsets.mcp.settings import log

Path = tuple[int | str, ...]

BARE = "surefoot:bare"  # The one key of structured content that came as no object.
_RESULT_FIELDS = ("content", "structuredContent", "isError", "resultType", "_meta")
_LISTS = {"tools/list": "tools", "resources/list": "resources", "resources/templates/list": "resourceTemplates"}


def repair(result: dict[str, Any], method: str, version: str, server: str) -> None:
    """In place. A result loses nothing. An item of a list loses the parts that are wrong, or is left out."""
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
                log.warning("The MCP server %r lists something that cannot be used: %s", server, preview(item))


def _as_text(block: Any) -> dict[str, str]:
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block)}


def _fault(method: str, version: str, result: dict[str, Any], field: str, item: Any) -> Path | None:
    """The path to a part of the item that the protocol does not allow, as an item of that field."""
    try:
        parse_server_result(method, version, result | {field: [item]})
    except ValidationError as error:
        paths = (each["loc"] for each in error.errors())
        return next((path[path.index(field) + 2 :] for path in paths if field in path), None)
    return None


def _pruned(item: Any, fault_in: Callable[[Any], Path | None]) -> Any:
    """Less each part that is wrong, and each that cannot do without one. None if that is the item itself."""
    holder = {"item": deepcopy(item)}
    while holder and (path := fault_in(holder["item"])) is not None:
        parent, key = holder, "item"
        for step in path:
            if not (isinstance(parent[key], dict) and step in parent[key]):
                break
            parent, key = parent[key], str(step)
        del parent[key]
    return holder.get("item")
