"""Worked examples for a small model, written from what the user's own tools declare.

Shown examples about other tools, a small model mixes their fields with the real ones. These are never run, and hold
nothing but the tools' declarations, so they are the same for every goal.
"""

import json
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from surefoot.plan.check import Checked
from surefoot.tools.catalog import Catalog
from surefoot.tools.shapes import Shape
from surefoot.tools.tool import Tool

_MOST_CHANGES = 4
_CHANGE = "Make a change with"
_QUOTED_SAMPLE = re.compile(r"""(?:such as|e\.g\.,?|for example,?|like) ["'`]([^"'`]+)""")


@dataclass(frozen=True)
class Example:
    goal: str
    plan: str


@dataclass(frozen=True)
class _Source:
    """A tool, with the record that it gives, alone or in a list."""

    tool: Tool
    name: str
    record: Shape

    @property
    def noun(self) -> str:
        """A name for one record that hides no tool."""
        noun = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.record.title).lower()
        return noun if noun.isidentifier() and noun != self.name and not keyword.iskeyword(noun) else "record"

    @property
    def key(self) -> str:
        return self.tool._parameters.required[0]

    def call(self, *values: str) -> str:
        """A call with these expressions for its required parameters."""
        parameters = self.tool._parameters
        given = zip(parameters.required, values, strict=True)
        return f"{self.name}({', '.join(f'{parameters.spellings[name]}={value}' for name, value in given)})"

    def fields(self, kind: str) -> list[str]:
        return _fields(self.record, kind)

    @property
    def label(self) -> str:
        """The field by which people know a record."""
        fields = list(self.record.fields)
        return next((name for name in fields if name.endswith(("name", "title"))), fields[0])

    def link(self, parameter: str) -> str | None:
        """The field that holds what a parameter takes."""
        if parameter in self.record.fields:
            return parameter
        return "id" if "id" in self.record.fields and parameter == f"{self.noun}_id" else None


def examples_for(catalog: Catalog) -> list[Example]:
    """A few examples of each kind of task that the tools allow. Empty if they declare no records."""
    writer = _Writer(catalog)
    kinds = {
        writer.look_ups: 1,
        writer.followed_ids: 1,
        writer.absences: 1,
        writer.searches_by_name: 2,
        writer.extremes: 1,
        writer.filtered_joins: 2,
        writer.groups: 1,
        writer.nested_totals: 1,
        writer.changes_in_loops: 1,
        writer.changes: _MOST_CHANGES,
    }
    found = [example for kind, most in kinds.items() for example in islice(kind(), most)]
    return [_with_outline(example, catalog) for example in found] if writer.getters or writer.listers else []


def _with_outline(example: Example, catalog: Catalog) -> Example:
    """A small model that first says whether there is anything to change is less likely to forget it."""
    called = filter(None, map(catalog.get, re.findall(r"(\w+)\(", example.plan)))
    change = next((catalog.spelling(tool) for tool in called if tool.effect != "read"), None)
    return Example(example.goal, f"# {f'{_CHANGE} {change}' if change else 'Only read'}.\n{example.plan}")


def forgotten_change(checked: Checked, catalog: Catalog) -> str | None:
    """The tool that a plan's outline names for its change, if the plan does not call it."""
    found = re.match(rf"\s*# {_CHANGE} (\w+)", checked.plan.text)
    if found and (tool := catalog.get(found[1])) and tool.effect != "read":
        return None if any(site.name == tool.name for site in checked.sites.values()) else found[1]
    return None


class _Writer:
    def __init__(self, catalog: Catalog) -> None:
        self._samples = {
            tool._parameters.required[0]: found[1]
            for tool in catalog
            if len(tool._parameters.required) == 1 and (found := _QUOTED_SAMPLE.search(tool.description))
        }
        sources = [
            _Source(tool, catalog.spelling(tool), tool._result.item if tool._result.kind == "array" else tool._result)
            for tool in catalog
        ]
        self._changers = [each for each in sources if each.tool.effect != "read"]
        reads = [each for each in sources if each.tool.effect == "read" and each.record.fields]
        shaped = [(each, each.tool._result.kind, len(each.tool._parameters.required)) for each in reads]
        self.getters = [each for each, kind, needs in shaped if kind == "object" and needs == 1]
        self.listers = [each for each, kind, needs in shaped if kind == "array" and not needs]

    def look_ups(self) -> Iterator[Example]:
        for get in self.getters:
            field, key = list(get.record.fields)[-1], self._sample(get.tool, get.key)
            yield Example(
                f"What is the {_said(field)} of {_said(get.noun)} {key}?",
                f"{get.noun} = {get.call(_code(key))}\nanswer({_read(get, field)})",
            )

    def followed_ids(self) -> Iterator[Example]:
        for get, other, link in self._joins(self.getters[::-1]):
            key = self._sample(get.tool, get.key)
            yield Example(
                f"Give me the {_said(other.label)} of the {_said(other.noun)} of {_said(get.noun)} {key}.",
                f"{get.noun} = {get.call(_code(key))}\n{other.noun} = {other.call(_read(get, link))}\n"
                f"answer({_read(other, other.label)})",
            )

    def absences(self) -> Iterator[Example]:
        for get in self.getters:
            if (number := next(iter(get.fields("number")), "")) and f"{get.label}{number}".isidentifier():
                key, noun = self._sample(get.tool, get.key), get.noun
                yield Example(
                    f'Describe {_said(noun)} {key} by its {_said(get.label)} and {_said(number)}, like "Oak: 4.50", '
                    f'or say "unknown" if there is no such {_said(noun)}.',
                    f"try:\n    {noun} = {get.call(_code(key))}\n"
                    f'    text = f"{{{noun}[{get.label!r}]}}: {{{noun}[{number!r}]:.2f}}"\n'
                    f'except Exception:\n    text = "unknown"\nanswer(text)',
                )

    def searches_by_name(self) -> Iterator[Example]:
        named = (each for each in self.listers[::-1] if each.label.endswith(("name", "title")))
        for each, name in zip(named, ("Linden House", "Ash & Elm"), strict=False):
            field, noun = list(each.record.fields)[-1], each.noun
            yield Example(
                f"What is the {_said(field)} of the {_said(noun)} {name}?",
                f'{noun} = next({noun} for {noun} in {each.call()} if {_read(each, each.label)} == "{name}")\n'
                f"answer({_read(each, field)})",
            )

    def extremes(self) -> Iterator[Example]:
        for each in self.listers:
            for number in each.fields("number")[-1:]:
                yield Example(
                    f"Which {_said(each.noun)} has the lowest {_said(number)}? Its {_said(each.label)}.",
                    f"lowest = min({each.call()}, key=lambda {each.noun}: {_read(each, number)})\n"
                    f"answer(lowest[{_code(each.label)}])",
                )

    def filtered_joins(self) -> Iterator[Example]:
        for each, other, link in self._joins(self.listers):
            for number in other.fields("number")[:1]:
                yield Example(
                    f"For which {_said(each.noun)}s is the {_said(other.noun)}'s {_said(number)} over 8? "
                    f"A sorted list of {_said(each.label)}s.",
                    f"found = []\nfor {each.noun} in {each.call()}:\n"
                    f"    {other.noun} = {other.call(_read(each, link))}\n    if {_read(other, number)} > 8:\n"
                    f"        found.append({_read(each, each.label)})\nanswer(sorted(found))",
                )

    def groups(self) -> Iterator[Example]:
        for each, other, link in self._joins(self.listers[::-1]):
            yield Example(
                f"How many {_said(each.noun)}s does each {_said(other.noun)} have? "
                f"A dict of {_said(other.noun)} {_said(other.label)} to count.",
                f"counts = {{}}\nfor {each.noun} in {each.call()}:\n"
                f"    key = {other.call(_read(each, link))}[{_code(other.label)}]\n"
                "    counts[key] = counts.get(key, 0) + 1\nanswer(counts)",
            )

    def nested_totals(self) -> Iterator[Example]:
        for each in self.listers:
            for field in each.fields("array"):
                for number in _fields(each.record.field(field).item, "number")[:1]:
                    yield Example(
                        f"What is the total {_said(number)} of the {_said(field)} of all {_said(each.noun)}s?",
                        f"total = 0\nfor {each.noun} in {each.call()}:\n    for item in {_read(each, field)}:\n"
                        f"        total += item[{_code(number)}]\nanswer(total)",
                    )

    def changes_in_loops(self) -> Iterator[Example]:
        for change, each, link, number in self._edits(self.listers):
            yield Example(
                f"Cut the {_said(number)} of every {_said(each.noun)} by 3%. Answer with how many you changed.",
                f"changed = 0\nfor {each.noun} in {each.call()}:\n"
                f"    new = round({_read(each, number)} * 0.97, 2)\n    {change.call(_read(each, link), 'new')}\n"
                "    changed += 1\nanswer(changed)",
            )

    def changes(self) -> Iterator[Example]:
        edits = {change.name: (get, number) for change, get, _, number in self._edits(self.getters)}
        for change in self._changers:
            if change.name in edits:
                get, number = edits[change.name]
                key = self._sample(get.tool, get.key)
                yield Example(
                    f"Raise the {_said(number)} of {key} by 2. Answer with a list of the old and the new one.",
                    f"old = {get.call(_code(key))}[{_code(number)}]\nnew = old + 2\n"
                    f"{change.call(_code(key), 'new')}\nanswer([old, new])",
                )
                continue
            given = {name: self._sample(change.tool, name) for name in change.tool._parameters.required}
            details = " with ".join(
                f"{_said(name)} {value}" if len(given) > 1 else str(value) for name, value in given.items()
            )
            fields = change.record.fields if change.tool._result.kind == "object" else ()
            field = next(
                (name for name in (*change.fields("number"), *fields) if name in fields and name not in given), ""
            )
            yield Example(
                f"{_said(change.name).capitalize()} {details}, and tell me the {_said(field or 'result')}.",
                f"outcome = {change.call(*map(_code, given.values()))}\nanswer(outcome{field and f'[{_code(field)}]'})",
            )

    def _joins(self, sources: list[_Source]) -> Iterator[tuple[_Source, _Source, str]]:
        """Each record, with another that one of its fields is the key of."""
        for each in sources:
            for other in self.getters:
                if other.noun != each.noun and (link := each.link(other.key)):
                    yield each, other, link

    def _edits(self, sources: list[_Source]) -> Iterator[tuple[_Source, _Source, str, str]]:
        """Each change that sets a number of a record: with that record's source, its key field and the number's."""
        for change in self._changers:
            if len(needs := change.tool._parameters.required) == 2:
                for each in sources:
                    is_own = each.record.title == change.record.title and _said(needs[1]).split()[0] in change.name
                    if is_own and (link := each.link(needs[0])) and needs[1] in each.fields("number"):
                        yield change, each, link, needs[1]

    def _sample(self, tool: Tool, name: str) -> Any:
        shape = Shape.of({**tool.parameters, "type": "object"}).field(name)
        usual: dict[str | None, Any] = {"number": 7, "boolean": True, "array": [], "object": {}}
        return (
            shape.choices[0]
            if shape.choices
            else usual.get(shape.kind, self._samples.get(name, f"{name.capitalize()}7"))
        )


def _fields(record: Shape, kind: str) -> list[str]:
    """Those of one kind, but for the first of all, which is mostly an id."""
    return [name for name, shape in list(record.fields.items())[1:] if shape.kind == kind]


def _read(source: _Source, field: str) -> str:
    return f"{source.noun}[{_code(field)}]"


def _code(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _said(name: str) -> str:
    return name.replace("_", " ")
