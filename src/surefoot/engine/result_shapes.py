"""The shapes of results that their tools do not declare: learned from use, kept in the store, shown to later plans."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any

from surefoot.errors import StoreError
from surefoot.journal.notes import Notes
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.values.outline import merged, outline, outline_text

if TYPE_CHECKING:
    from surefoot.engine.session import Session

_KIND = "shape"
_SAMPLES = 8


def learn_shapes(session: "Session") -> None:
    catalog, notes = session.setup.catalog, session.setup.store.notes
    wanted = {name for name in session.state.tools if (tool := catalog.named(name)) and _may_learn(tool)}
    results = defaultdict(list)
    for step in session.state.steps.values() if wanted else ():
        if step.call.tool in wanted and step.status == "done" and step.result is not None:
            results[step.call.tool].append(step.result)
    for name, seen in results.items():
        tool = catalog.named(name)
        assert tool
        shape = reduce(merged, map(outline, seen[-_SAMPLES:]))
        with suppress(StoreError):  # The run's own record is whole, and this is only a hint.
            known = notes.get(_KIND, _name(tool))
            shape = merged(known.value, shape) if known else shape
            if known is None or shape != known.value:
                notes.put(_KIND, _name(tool), shape)


def learned_shapes(notes: Notes, catalog: Catalog, tools: Iterable[Tool]) -> list[str]:
    if not (tools := list(filter(_may_learn, tools))):
        return []
    known = {note.name: note.value for note in notes.all(_KIND)}
    names = {name.rpartition(" ")[0] for name in known}
    shapes = ((tool, known.get(_name(tool))) for tool in tools if tool.name in names)
    return [f"{catalog.spelling(tool)} has so far returned {outline_text(shape)}" for tool, shape in shapes if shape]


def _name(tool: Tool) -> str:
    return f"{tool.name} {fingerprint(tool)}"


def _may_learn(tool: Tool) -> bool:
    """The keys of an untrusted result are a stranger's words, and a tool with a briefing describes its own data."""
    return not tool.untrusted and not tool.briefing and _is_vague(tool.returns)


def _is_vague(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}:
        return True
    if schema.get("type") == "array":
        return "prefixItems" not in schema and _is_vague(schema.get("items"))
    if schema.get("type") == "object":
        return not schema.get("properties") and _is_vague(schema.get("additionalProperties"))
    return any(map(_is_vague, schema.get("anyOf", ())))
