"""Writes tools as Python-like stubs, for a planner's prompt."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from os.path import commonprefix
from typing import Any

from surefoot.tools.annotations import Writer, annotation, literal
from surefoot.tools.catalog import Catalog
from surefoot.tools.faults import clipped
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool
from surefoot.util.json_schema import Schema, branches_of, definitions_of, properties_of, referent, types_of
from surefoot.values.preview import preview

_RECORDS_HEADING = '# Records are plain dicts: read a field with record["key"].'
_CHANGE_MARK = "  # changes the world"
_INHERITED_DEPTH = 2  # For notes on inherited fields, which may lead back to their own record.
_TAKEN = frozenset({"Any", "Literal", "NotRequired", "Decimal", "Image", "None"})
_LIMITS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of",
    "minLength": "length >=",
    "maxLength": "length <=",
    "minItems": "length >=",
    "maxItems": "length <=",
    "pattern": "matches",
    "format": "format",
}
_JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}
_SHARED_OPENING = 60  # Characters. A shorter one is cheaper to repeat than to look up.
_WHOLE_SENTENCES = re.compile(r".*[.!?:]\s+", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\b[A-Z])[.!?](?=\s+[^a-z\s])|。")


def signatures(catalog: Catalog, tools: Iterable[Tool] | None = None, compact: bool = False) -> str:
    """Stubs for `tools` (default: all), in the order of their spellings, after the records that they use.

    Every request pays for them, so an opening that several descriptions share stands once, above its tools.
    `compact` is for small models: each description's first sentence, and no notes.
    """
    records, lines = _Records(compact), []
    for opening, group in _by_opening(sorted(catalog if tools is None else tools, key=catalog.spelling)):
        lines += [f"# Of the next {len(group)} tools: {_one_line(opening)}"] if opening else []
        lines += (
            _stub(tool, catalog.spelling(tool), records, tool.description.removeprefix(opening)) for tool in group
        )
    return "\n".join([_RECORDS_HEADING, *records.lines, "", *lines] if records.used else lines)


def _by_opening(tools: list[Tool]) -> list[tuple[str, list[Tool]]]:
    """The tools by the first sentences that their descriptions share. Those that share none come first."""
    alike: defaultdict[str, list[Tool]] = defaultdict(list)
    for tool in tools:
        alike[tool.description[:_SHARED_OPENING]].append(tool)
    groups: defaultdict[str, list[Tool]] = defaultdict(list, {"": []})
    for group in alike.values():
        shared = _WHOLE_SENTENCES.match(commonprefix([tool.description for tool in group]))  # noqa: RUF071
        groups[shared[0] if shared and len(group) > 2 and len(shared[0]) >= _SHARED_OPENING else ""] += group
    place = {tool.name: index for index, tool in enumerate(tools)}
    return [(opening, sorted(group, key=lambda tool: place[tool.name])) for opening, group in groups.items()]


def card_of(tool: Tool, spelling: str) -> list[str]:
    """A line for the tool's limits, and one for each example."""
    lines = [f"Limits: {' '.join(map(_one_line, tool.limits))}"] if tool.limits else []
    for example in tool.examples:
        if isinstance(example, dict):
            names = tool._parameters.spellings
            example = f"{spelling}({', '.join(f'{names.get(k, k)}={preview(v)}' for k, v in example.items())})"
        lines.append(f"Example: {example}")
    return lines


def fingerprint(tool: Tool) -> str:
    """A digest of the parameters' names, order, types and need; not of descriptions or defaults."""
    parameters = tool._parameters
    types = [
        (name, name in parameters.required, annotation(schema, tool.parameters, python=True))
        for name, schema in parameters.schemas.items()
    ]
    return digest(json.dumps([types, parameters.open]))[:12]


class _Records:
    """The named records of one listing."""

    def __init__(self, compact: bool) -> None:
        self.compact = compact
        self.used = False
        self.lines: list[str] = []
        self.names: dict[str, str] = {}  # By the text of the schema.
        self._taken = set(_TAKEN)

    def claim(self, key: str, wanted: str) -> str:
        name = wanted if wanted not in self._taken else f"{wanted}_{digest(key)[:4]}"
        self.names[key] = name
        self._taken.add(name)
        return name


class _SharingWriter(Writer):
    """Declares a record that has a name once, and from then on uses the name."""

    def __init__(self, root: Schema, python: bool, records: _Records, result: bool = False) -> None:
        super().__init__(root, python, result)
        self._records = records
        self._closures = _Closures(root)

    def record(self, schema: Schema, name: str | None) -> str:
        records = self._records
        records.used = True
        title = schema.get("title")
        name = title if isinstance(title, str) and title.isidentifier() else name
        if name is None:
            return super().record(schema, None)
        key = repr((name, self.python, sorted(self.optional_keys(schema)), self._closures.of(schema)))
        if key not in records.names:
            name = records.claim(key, name)
            line = f"{name} = {super().record(schema, None)}"
            notes = [] if records.compact else [_one_line(schema.get("description")), *self.field_notes(schema, "")]
            records.lines += [line, *(f"# {name}{'' if n.startswith('[') else ': '}{n}" for n in notes if n)]
        return records.names[key]

    def recurring(self, schema: Schema, name: str | None) -> str:
        return self.record(schema, name or "Node")

    def notes(self, schema: Any, path: str, default: bool = False) -> Iterator[str]:
        """What the annotation leaves unsaid about a value, and about the parts of it that are written in place."""
        if not isinstance(schema, dict):
            return
        if path.count("[") < _INHERITED_DEPTH:
            schema = self.flat(schema)
        forms = [schema, *(each for each in branches_of(schema) if isinstance(each, dict))]
        facts = [] if self.result else [fact for form in forms for fact in self._limits(form)]
        if default and not self.result and (shown := _default(schema)) not in ("...", "None"):
            facts.append(f"default {shown}")
        text = _one_line(schema.get("description")) + (f" ({', '.join(facts)})" if facts else "")
        if text:
            yield f"{path}: {text.strip()}"
        for form in forms:
            yield from self.notes(form.get("items"), f"{path}[i]")
            if not str(form.get("title", "")).isidentifier():
                yield from self.field_notes(form, path)

    def field_notes(self, schema: Schema, path: str) -> Iterator[str]:
        for key, value in properties_of(schema).items():
            yield from self.notes(value, f"{path}[{literal(key)}]", default=True)

    def _limits(self, schema: Schema) -> Iterator[str]:
        if "prefixItems" not in schema and not (self.python and "format" in schema):
            yield from (f"{words} {_one_line(str(schema[key]))}" for key, words in _LIMITS.items() if key in schema)


class _Closures:
    """Digests of a schema with all that it refers to, which tell two records of one name apart."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts: dict[str, tuple[str, list[str]]] = {}  # By reference: its own digest, and its references.
        self._known: dict[int, tuple[Schema, str]] = {}  # The schema is kept so that its id stays its own.

    def of(self, schema: Schema) -> str:
        if id(schema) not in self._known:
            own, references = _part({key: part for key, part in schema.items() if key not in definitions_of(schema)})
            digests, seen = [own], set(references)
            for reference in references:
                if reference not in self._parts:
                    self._parts[reference] = _part(referent(reference, self._root))
                own, further = self._parts[reference]
                digests.append(own)
                references += [each for each in further if each not in seen]
                seen.update(further)
            self._known[id(schema)] = schema, digest(" ".join(digests))
        return self._known[id(schema)][1]


def _part(schema: Any) -> tuple[str, list[str]]:
    text = json.dumps(schema, default=repr, ensure_ascii=False)
    return digest(ascii(text)), list(dict.fromkeys(re.findall(r'"\$ref": "([^"]*)"', text)))


def _stub(tool: Tool, spelling: str, records: _Records, description: str) -> str:
    python, compact = tool._interface is not None, records.compact
    writer = _SharingWriter(tool.parameters, python, records)
    head = f"def {spelling}({', '.join(_parameters(tool, writer))})"
    lines = [_first_sentence(description)] if compact else description.splitlines()
    if not compact:
        for name, schema in tool._parameters.schemas.items():
            lines += writer.notes(schema, tool._parameters.spellings[name])
    if tool.returns:
        writer = _SharingWriter(tool.returns, python, records, result=True)
        head += f" -> {writer.write(tool.returns)}"
        if not compact and not str(tool.returns.get("title", "")).isidentifier():
            lines += writer.notes(tool.returns, "result")
    card = card_of(tool, spelling)
    lines += card[:2] if compact else card
    mark = "" if tool.effect == "read" else _CHANGE_MARK
    text = "\n  ".join(line.rstrip() for line in lines if line.strip()).replace('"""', "'''")
    if not text:
        return f"{head}: ...{mark}"
    padding = " " if text.endswith(('"', "\\")) else ""
    return f'{head}:{mark}\n  """{text}{padding}"""'


def _parameters(tool: Tool, writer: Writer) -> Iterator[str]:
    parameters = tool._parameters
    for index, (name, schema) in enumerate(parameters.schemas.items()):
        if index == len(parameters.positional):
            yield "*"
        text = _typed(parameters.spellings[name], writer.write(schema))
        yield text if name in parameters.required else f"{text} = {_default(schema)}"
    if parameters.open:
        yield _typed("**kwargs", writer.write(tool.parameters.get("additionalProperties")))


def _typed(name: str, kind: str) -> str:
    return name if kind == "Any" else f"{name}: {kind}"


def _default(schema: Any) -> str:
    """A parameter's default as text.

    A default that its own schema would refuse is not shown, or the planner would pass it.
    """
    if not isinstance(schema, dict) or "default" not in schema:
        return "..."
    value, kinds = schema["default"], types_of(schema)
    if kinds and _JSON_TYPES.get(type(value), set()).isdisjoint(kinds):
        return "..."
    if isinstance(schema.get("enum"), list) and value not in schema["enum"]:
        return "..."
    return text if len(text := literal(value)) <= 80 else "..."


def _one_line(text: object) -> str:
    return " ".join(text.split()) if isinstance(text, str) else ""


def _first_sentence(description: str) -> str:
    text = _one_line(re.split(r"\n\s*\n|\n(?=\w+:)", description.strip(), maxsplit=1)[0])
    end = _SENTENCE_END.search(text)
    return clipped(text[: end.end()] if end else text, 240)
