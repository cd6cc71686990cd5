"""What tools declare about their results and parameters, reduced to what a grammar can use."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from surefoot.planners.goal_wording import codes, denies, mentions, phrases, singles_out, tells_a_date, without_names
from surefoot.tools.catalog import Catalog
from surefoot.tools.shapes import UNKNOWN, Shape
from surefoot.tools.tool import Tool
from surefoot.util.tokenize import content_words, words

_VAGUE = frozenset({"list", "get", "name", "number"})
_ENDS = re.compile(r"(?:(from|source)|to|target)_(\w+)")
_OF_DATES = frozenset({"date", "day", "since", "until", "before", "after", "start", "end"})
_DEEPEST = 4
TEXT, NUMBER, BOOLEAN = (Shape.of({"type": kind}) for kind in ("string", "number", "boolean"))


def list_of(item: Shape) -> Shape:
    return Shape.of({"type": "array", "items": item.schema})


def dict_of(item: Shape) -> Shape:
    return Shape.of({"type": "object", "additionalProperties": item.schema})


def item_of(shape: Shape) -> Shape | None:
    """What a list holds, or a dict that may have any keys."""
    if shape.kind == "object" and not shape.fields:
        return shape.rest
    return shape.item if shape.kind == "array" else None


def within(shape: Shape) -> Iterator[Shape]:
    """A reduced shape, and all that it holds."""
    yield shape
    for part in [item] if (item := item_of(shape)) else shape.fields.values():
        yield from within(part)


def reduced(shape: Shape, depth: int = 0) -> Shape:
    """A shape with only what a grammar can use, so that those which it cannot tell apart are equal."""
    if shape.kind is None or depth > _DEEPEST:
        return UNKNOWN
    if item := item_of(shape):
        return (list_of if shape.kind == "array" else dict_of)(reduced(item, depth + 1))
    if shape.kind != "object":
        return Shape.of({"type": shape.kind})
    fields = {name: reduced(part, depth + 1).schema for name, part in shape.fields.items()}
    return Shape.of({"type": "object", "properties": fields, "title": "_".join(words(shape.title)).rpartition("_")[2]})


def result_of(tool: Tool) -> Shape:
    return reduced(tool._result)


def parameter(tool: Tool, name: str) -> Shape:
    whole = Shape.of({**tool.parameters, "type": "object", "properties": tool._parameters.schemas})
    return whole.field(name)


def is_declared(tool: Tool) -> bool:
    """Whether all of its result that a plan may want to look into is known. Dates and the like are not looked into."""
    shape = result_of(tool)
    if shape == UNKNOWN:
        return tool.effect != "read" and (tool.returns or {}).get("type") == "null"
    return all(item_of(part) != UNKNOWN for part in within(shape))


class Clues:
    """What the tools' descriptions tell of the texts that their parameters take, and which of those a goal holds."""

    def __init__(self, catalog: Catalog, said: str) -> None:
        self._catalog, self._said = catalog, said
        self._records = {part for tool in catalog for part in within(result_of(tool)) if part.fields}
        self._samples = {
            self._topic(tool, name): sample
            for tool in catalog
            for name, schema in tool._parameters.schemas.items()
            if (sample := _sample(tool, name, schema))
        }

    def literals(self, tool: Tool, name: str) -> list[Any] | None:
        """What may be written for a parameter; None for anything. An optional text must be mentioned by the goal."""
        required, declared = name in tool._parameters.required, parameter(tool, name)
        if choices := _choices(tool, name):
            return [each for each in choices if required or not isinstance(each, str) or mentions(self._said, each)]
        if sample := self._samples.get(self._topic(tool, name)):
            others = {_letters(other) for other in self._samples.values()} - {_letters(sample)}
            found = [each for each in codes(self._said) if _form(each) == _form(sample)]
            return [each.upper() if sample.isupper() else each for each in found if _letters(each) not in others]
        if required or reduced(declared) != TEXT:
            return None
        return [] if _is_date(name) else phrases(self._said)

    def filters(self, tool: Tool) -> list[str]:
        """The optional parameters of a read for which the goal gives one value, as a code or one of their choices."""
        known = {name: self.literals(tool, name) or [] for name in tool._parameters.schemas if tool.effect == "read"}
        sure = [name for name in known if name in self._coded(tool) or _choices(tool, name)]
        return [name for name in sure if len(known[name]) == 1 and singles_out(self._said, str(known[name][0]))]

    def may_be_date(self, tool: Tool, name: str) -> bool:
        return _is_date(name) and tells_a_date(self._said)

    def keys(self, tool: Tool, name: str) -> list[tuple[Shape, str]]:
        """The fields that hold what an identifying parameter takes. Empty if it is not one, or none is known to."""
        topic = self._topic(tool, name)
        titles = {f"{record.title}_id" for record in self._records}
        if topic not in titles and topic not in self._samples:
            return []

        def fits(record: Shape, field: str) -> bool:
            named = f"{record.title}_id" if field == "id" else field
            return named == topic or (topic in titles and field.endswith("_id") and field not in titles)

        found = [(record, field) for record in self._records for field in record.fields if fits(record, field)]
        return sorted(found, key=repr)

    def is_denied(self, field: str, shape: Shape) -> bool:
        """Whether the goal wants the records in which this flag is off."""
        return shape == BOOLEAN and denies(self._said, field.removeprefix("is_"))

    def origins(self, name: str) -> list[tuple[Shape, str]]:
        """For a parameter such as from_unit, the fields that say which unit a record is in."""
        field = ends[2] if (ends := _ENDS.fullmatch(name)) and ends[1] else ""
        return sorted(((record, field) for record in self._records if record.fields.get(field) == TEXT), key=repr)

    def first_tools(self) -> list[Tool]:
        """Those that take a code which the goal gives; else all but the lists that the goal has no word of."""
        if any(tool.effect == "read" for tool in filter(self._coded, self._catalog)):
            return list(filter(self._coded, self._catalog))
        lists = [tool for tool in self._catalog if result_of(tool).kind == "array"]
        idle = [tool for tool in lists if not self.bears_on(tool)]
        return [tool for tool in self._catalog if tool not in idle or idle == lists]

    def _coded(self, tool: Tool) -> list[str]:
        """Its parameters for which the goal has a code."""
        names = tool._parameters.schemas
        return [name for name in names if self._topic(tool, name) in self._samples and self.literals(tool, name)]

    def bears_on(self, tool: Tool) -> bool:
        """Whether the goal has a word of the tool's name, description or fields."""
        fields = [field for part in within(result_of(tool)) for field in part.fields]
        own = set(content_words(" ".join([tool.name, tool.description, *fields]))) - _VAGUE
        return any(len(word) > 2 and mentions(without_names(self._said), word) for word in own)

    def leads(self, record: Shape) -> list[Shape]:
        """The other records, to be read by an id in this one, that the goal names or names a field of."""
        own = record.fields

        def is_meant(other: Shape) -> bool:
            fields = [field for field in other.fields if field not in own and field != "id"]
            by_title = other.title and mentions(self._said, other.title) and not re.search(r"\bid\b", self._said, re.I)
            return bool(by_title) or any(mentions(self._said, field) for field in fields)

        reads = [tool for tool in self._catalog if tool.effect == "read" and len(tool._parameters.required) == 1]
        linked = [result_of(t) for t in reads if record in dict(self.keys(t, t._parameters.required[0]))]
        return [other for other in linked if other.fields and other != record and is_meant(other)]

    def takes_two_reads(self) -> bool:
        """Whether no record that the goal has a code for holds all that it asks about."""
        first = [result_of(tool) for tool in self._catalog if tool.effect == "read" and self._coded(tool)]
        leads = [self.leads(record) for record in first]
        return bool(leads) and (all(leads) or any(other not in first for each in leads for other in each))

    def _topic(self, tool: Tool, name: str) -> str:
        return f"{result_of(tool).title or tool.name}_id" if name == "id" else name


def _choices(tool: Tool, name: str) -> Sequence[Any]:
    """A parameter's choices: an enum's, or as a description lists them: "kind (a, b)", or "of KM, MI or NM"."""
    if (declared := parameter(tool, name)).choices:
        return declared.choices
    listed = re.search(rf"\b{re.escape(name)} \((\w+(?:, \w+)+)\)", tool.description)
    if not listed and _ENDS.fullmatch(name):
        listed = re.search(r"(?:between|of) ((?:[A-Z]{2,4}, )+[A-Z]{2,4},? (?:and|or) [A-Z]{2,4})\b", tool.description)
    is_whole = listed and reduced(declared) == TEXT and "etc" not in listed[1]
    return re.split(r",? (?:and|or) |, ", listed[1]) if listed and is_whole else ()


def _sample(tool: Tool, name: str, schema: Any) -> str | None:
    """A code given as an example, in the parameter's description or in that of a tool which needs nothing else."""
    own = schema.get("description", "") if isinstance(schema, dict) else ""
    text = f"{own} {tool.description if tool._parameters.required == (name,) else ''}"
    found = re.search(r"""(?:such as|e\.g\.,?|for example,?|like) ["'`]?([\w-]+)""", text)
    return found[1] if found and codes(found[1]) == [found[1]] else None


def _is_date(name: str) -> bool:
    return not _OF_DATES.isdisjoint(words(name))


def _form(code: str) -> str:
    return re.sub(r"\d+", "9", re.sub("[A-Za-z]+", "A", code))


def _letters(code: str) -> str:
    return re.split(r"[^A-Za-z]", code)[0].upper()
