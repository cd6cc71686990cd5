"""The shapes of results that tools leave undeclared or declare wrongly: learned from use, and shown to planners.

No rule can tell every key that is data from a field's name, so a shape is its scope's data. Without memory, nothing
says whose a run is, and none is kept.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any

from surefoot.engine.misdeclared import forms_of
from surefoot.engine.state import RunState, StepRecord
from surefoot.journal.notes import Notes
from surefoot.memory.scope import Namespace
from surefoot.tools.catalog import Catalog
from surefoot.tools.names import digest
from surefoot.tools.shapes import TYPE_NAMES, UNKNOWN, Shape
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.util.json_schema import Schema, branches_of
from surefoot.util.tokenize import content_words, schema_texts

_SAMPLES = 8
_MOST_RUNS = 50  # That add to one tool's shape.
_ON_JSON_TEXT = "JsonText[T] is a str that holds JSON: json.loads(text) gives the T."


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
    """Keep the shapes of a run's results, where they tell more than their tools declare."""
    results = _results(state.steps.values(), filter(None, map(catalog.named, state.tools)))
    known = shapes.of(results) if results else {}
    for tool, seen in results.items():
        shape = _seen(tool, (wrong := _contradicting(tool, seen)) or seen)
        if wrong or _is_vague(tool.returns) or shape.has_json_text or known.get(tool, UNKNOWN).has_json_text:
            shapes.add(tool, shape, state.id)


def shape_lines(
    notes: Notes,
    known: Shapes | None,
    steps: Sequence[StepRecord],
    catalog: Catalog,
    tools: Sequence[Tool],
    misdeclared: Collection[str],
) -> list[str]:
    """What a planner is told of these tools' results: from earlier runs, and from those `steps` of its own."""
    shapes = known.of(filter(_may_learn, tools)) if known else {}
    wrong = [tool for tool in tools if tool.name in misdeclared]
    for tool, seen in _results(steps, wrong).items():
        shapes[tool] = shapes.get(tool, UNKNOWN) | _seen(tool, _contradicting(tool, seen))

    def line(tool: Tool) -> str:
        name, shape = catalog.spelling(tool), shapes.get(tool, UNKNOWN)
        if tool not in wrong:
            return f"{name} has so far returned {shape}"
        forms = forms_of(notes, tool) if shape == UNKNOWN else [str(shape)]
        instead = f"It has returned {' or '.join(forms)}" if forms else "Its fields may differ."
        return f"{name} does not keep to its declared result. {instead}"

    lines = [line(tool) for tool in tools if tool in shapes or tool in wrong]
    return [*lines, _ON_JSON_TEXT] if any(shape.has_json_text for shape in shapes.values()) else lines


def _results(steps: Iterable[StepRecord], tools: Iterable[Tool]) -> dict[Tool, list[Any]]:
    wanted, results = {tool.name: tool for tool in tools if _may_learn(tool)}, defaultdict(list)
    for step in steps if wanted else ():
        if step.call.tool in wanted and step.status == "done" and step.result is not None:
            results[wanted[step.call.tool]].append(step.result)
    return results


def _contradicting(tool: Tool, results: Iterable[Any]) -> list[Any]:
    return list(filter(tool._result.is_contradicted_by, results))


def _seen(tool: Tool, results: Sequence[Any]) -> Shape:
    texts = [tool.name, tool.description, *tool._parameters.schemas, *schema_texts(tool.returns)]
    described = content_words(" ".join(texts))
    return _whole(Shape.seen(each, described) for each in results[-_SAMPLES:])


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
    """What was seen of a declared result holds only for as long as the declaration does."""
    declared = "" if _is_vague(tool.returns) else digest(repr(tool._result))[:12]
    return f"{tool.name} {fingerprint(tool)}{declared} "


def _may_learn(tool: Tool) -> bool:
    """Whether a tool's shape is learned. An untrusted result's keys are a stranger's, and a briefing tells its own."""
    return not tool.untrusted and not tool.briefing


def _is_vague(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}:
        return True
    if schema.get("type") == "array":
        return "prefixItems" not in schema and _is_vague(schema.get("items"))
    if schema.get("type") == "object":
        return not schema.get("properties") and _is_vague(schema.get("additionalProperties"))
    return any(map(_is_vague, branches_of(schema)))
