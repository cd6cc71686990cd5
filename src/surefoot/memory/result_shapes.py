"""The shapes of results that their tools do not declare: learned from use, and shown to later planners.

No rule can tell every key that is data from a field's name, so a shape is its scope's data. Without memory, nothing
says whose a run is, and none is kept.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

from surefoot.engine.state import RunState
from surefoot.memory.scope import Namespace
from surefoot.tools.catalog import Catalog
from surefoot.tools.shapes import TYPE_NAMES, UNKNOWN, Shape
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.util.json_schema import Schema, branches_of
from surefoot.util.tokenize import content_words

_SAMPLES = 8
_MOST_RUNS = 50  # That add to one tool's shape.


class Shapes:
    """One scope's learned shapes in the store.

    Each run that adds to a tool's shape has a note of its own, which is deleted with the run.
    """

    def __init__(self, namespace: Namespace) -> None:
        self._notes = namespace.notes
        self._kind = namespace.kind("shape")

    def add(self, tool: Tool, shape: Shape, run: str) -> None:
        notes = self._notes.all(self._kind, _prefix(tool))
        known = _whole(_read(note.value) for note in notes)
        if len(notes) < _MOST_RUNS and str(known | shape) != str(known):
            self._notes.put(self._kind, _prefix(tool) + run, shape.schema, run=run)

    def of(self, tools: Iterable[Tool]) -> dict[Tool, Shape]:
        notes = self._notes.all(self._kind)
        names = {note.name.rsplit(" ", 2)[0] for note in notes}
        prefixes = {tool: _prefix(tool) for tool in tools if tool.name in names}
        return {
            tool: shape
            for tool, prefix in prefixes.items()
            if (shape := _whole(_read(note.value) for note in notes if note.name.startswith(prefix))) != UNKNOWN
        }

    def forget(self, run: str) -> bool:
        own = [note.name for note in self._notes.all(self._kind) if note.name.rpartition(" ")[2] == run]
        return bool(own and self._notes.put_many([], drop=[(self._kind, name) for name in own]))


def learn_shapes(shapes: Shapes, state: RunState, catalog: Catalog) -> None:
    wanted = {name: tool for name in state.tools if (tool := catalog.named(name)) and _may_learn(tool)}
    results = defaultdict(list)
    for step in state.steps.values() if wanted else ():
        if step.call.tool in wanted and step.status == "done" and step.result is not None:
            results[wanted[step.call.tool]].append(step.result)
    for tool, seen in results.items():
        described = content_words(" ".join([tool.name, tool.description, *tool._parameters.schemas]))
        shapes.add(tool, _whole(Shape.seen(each, described) for each in seen[-_SAMPLES:]), state.id)


def learned_shapes(known: Shapes, catalog: Catalog, tools: Iterable[Tool]) -> list[str]:
    shapes = known.of(filter(_may_learn, tools))
    return [f"{catalog.spelling(tool)} has so far returned {shape}" for tool, shape in shapes.items()]


def _whole(shapes: Iterable[Shape]) -> Shape:
    return reduce(Shape.__or__, shapes, UNKNOWN)


def _read(note: dict[str, Any]) -> Shape:
    return Shape.of(note if note.keys() & {"type", "anyOf"} else _upgraded(note))


def _upgraded(outline: dict[str, Any]) -> Schema:
    """The schema for what 0.1.0 stored: each form that was seen, with the outline of its items or of each field."""
    branches: list[Schema] = []
    for form, detail in outline.items():
        if form == "record":
            fields = {key: _upgraded(each) for key, each in detail.items()}
            required = [key for key in detail if "absent" not in detail[key]]
            branches.append({"type": "object", "properties": fields, "required": required})
        elif form == "map":
            branches.append({"type": "object", "additionalProperties": _upgraded(detail)})
        elif form != "absent":
            branches.append({"type": TYPE_NAMES.get(form, form)} | ({"items": _upgraded(detail)} if detail else {}))
    return {"anyOf": branches} if branches else {}


def _prefix(tool: Tool) -> str:
    return f"{tool.name} {fingerprint(tool)} "


def _may_learn(tool: Tool) -> bool:
    """Whether a tool's shape is learned. An untrusted result's keys are a stranger's, and a briefing tells its own."""
    return not tool.untrusted and not tool.briefing and _is_vague(tool.returns)


def _is_vague(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}:
        return True
    if schema.get("type") == "array":
        return "prefixItems" not in schema and _is_vague(schema.get("items"))
    if schema.get("type") == "object":
        return not schema.get("properties") and _is_vague(schema.get("additionalProperties"))
    return any(map(_is_vague, branches_of(schema)))
