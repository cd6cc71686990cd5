"""What the tools hold, found by calling the reads: the records that they give, and the values that they take.

A parameter's values come from its schema and examples, and from the fields of results that are named like it. Where no
name fits, a value of each field is tried, and the fields that make the tool answer are kept. Failing that,
values are made up.
"""

import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

from surefoot.tools.annotations import literal
from surefoot.tools.tool import Tool
from surefoot.training.sandbox import Sandbox
from surefoot.util.english import singular
from surefoot.util.json_schema import forms_of, types_of

_ROUNDS = 3  # Each may find the values that the next one needs.
_MOST_TOOLS = 200
_MOST_VALUES = 20  # For one parameter.
_MOST_GUESSES = 30
_TOOL_SECONDS = 120  # For all calls of one tool, so that a slow or broken one does not hold up the rest.
_VERBS = frozenset({"get", "list", "find", "search", "fetch", "read", "show", "look", "lookup", "up", "all", "query"})
_NUMBERS = [2, 3, 5, 8, 12, 20, 25, 30, 40, 50, 75, 100, 120, 250]
_WORDS = ["Paris", "Tokyo", "Maria", "Omar", "budget", "report", "green tea", "Project North", "holiday", "A17"]
_FORMATS = {
    "date": ["2025-01-31", "2025-03-14", "2025-07-04", "2025-10-09", "2026-02-18", "2026-11-23"],
    "date-time": ["2025-01-31T09:00:00", "2025-07-04T14:30:00", "2026-02-18T17:15:00"],
    "email": ["maria@example.com", "omar.k@example.org", "sales@example.net"],
}


@dataclass(eq=False)
class SurveyedTool:
    """A tool, with values for its parameters and, for a read, the calls that worked."""

    tool: Tool
    spelling: str
    noun: str  # What it gives, or gives several of.
    values: dict[str, list[Any]] = field(default_factory=dict)
    searches: set[str] = field(default_factory=set)  # Parameters that take any word of a record's text.
    calls: list[tuple[dict[str, Any], Any]] = field(default_factory=list)
    unwrapping: str = ""  # Such as `["data"]`, if its records come in a page.
    seconds: float = 0.0  # That its calls have taken.

    @property
    def required(self) -> tuple[str, ...]:
        return self.tool._parameters.required

    @property
    def action(self) -> str:
        """Its name as it is said, without that of its server."""
        return spoken(self.tool.name.rpartition(".")[2])

    @property
    def fields(self) -> list[str]:
        """The fields of its records that hold one plain value."""
        records = (record for _, result in self.calls for record in records_in(result))
        return [key for key, value in next(records, {}).items() if isinstance(value, str | int | float)]

    def call(self, /, **arguments: str) -> str:
        """The call as plan text. The values are plan text already."""
        names = self.tool._parameters.spellings
        alone = self.required if self.required == self.tool._parameters.positional[:1] else ()
        ordered = (name for name in names if name in arguments)
        parts = [arguments[name] if name in alone else f"{names[name]}={arguments[name]}" for name in ordered]
        return f"{self.spelling}({', '.join(parts)}){self.unwrapping}"

    def call_with(self, arguments: dict[str, Any]) -> str:
        return self.call(**{name: literal(value) for name, value in arguments.items()})


def survey(sandbox: Sandbox, rng: random.Random) -> list[SurveyedTool]:
    tools = list(sandbox.catalog)
    if len(tools) > _MOST_TOOLS:
        tools = rng.sample(tools, _MOST_TOOLS)
    known = [SurveyedTool(each, sandbox.catalog.spelling(each), _noun(each)) for each in tools]
    explorer = _Explorer(sandbox, rng)
    for number in range(1, _ROUNDS + 1):
        for each in known:
            explorer.explore(each, may_guess=number == _ROUNDS)
    return known


def kinds_of(tool: Tool, parameter: str) -> set[str]:
    return {kind for form in forms_of(tool._parameters.schemas[parameter], tool.parameters) for kind in types_of(form)}


def _made_up(tool: Tool, parameter: str) -> list[Any]:
    """Values for a parameter, made up from its schema.

    Any value teaches a model to pass on what the goal says. A change's texts are left to the synthesis.
    """
    for form in forms_of(tool._parameters.schemas[parameter], tool.parameters):
        if isinstance(form.get("format"), str) and form["format"] in _FORMATS:
            return _FORMATS[form["format"]]
    if not (kinds := kinds_of(tool, parameter)):
        return [*_NUMBERS, *_WORDS]
    return _WORDS if "string" in kinds and tool.effect == "read" else []


def _noun(tool: Tool) -> str:
    """The name of the record that it declares, else what its own name says."""
    root = tool.returns or {}
    items = (item for form in forms_of(root, root) for item in forms_of(form.get("items"), root))
    for form in (*items, *forms_of(root, root)):
        if "properties" in form and isinstance(form.get("title"), str):
            return spoken(form["title"])
    named = [word for word in spoken(tool.name.rpartition(".")[2]).split() if word not in _VERBS]
    return singular(" ".join(named)) if named else "record"


class _Explorer:
    """Calls the reads, and feeds the values that one gives to the parameters of the next."""

    def __init__(self, sandbox: Sandbox, rng: random.Random) -> None:
        self._sandbox = sandbox
        self._rng = rng
        self._seen: defaultdict[str, dict[Any, None]] = defaultdict(dict)  # By "field", and by "noun field".
        self._words: defaultdict[str, dict[str, None]] = defaultdict(dict)  # In the texts of each noun's records.
        self._results: dict[str, Any] = {}

    def explore(self, known: SurveyedTool, may_guess: bool) -> None:
        parameters = known.tool._parameters.schemas
        for name in parameters:
            if values := self._named(known, name):
                known.values[name] = values
        is_read = known.tool.effect == "read"
        if may_guess and is_read:
            for name in parameters:
                if name not in known.values and set(known.required) - {name} <= known.values.keys():
                    self._guess(known, name)
        if may_guess:
            for name in known.required:
                if name not in known.values and (values := _made_up(known.tool, name)):
                    known.values[name] = values
        if is_read and set(known.required) <= known.values.keys():
            known.calls = list(self._calls(known))

    def _named(self, known: SurveyedTool, name: str) -> list[Any]:
        tool, said = known.tool, spoken(name)
        forms = list(forms_of(tool._parameters.schemas[name], tool.parameters))
        kinds = kinds_of(tool, name)
        if choices := [value for form in forms for value in form.get("enum", ()) if value is not None]:
            return choices[:_MOST_VALUES]
        if "boolean" in kinds:
            return [True, False]
        given = [each[name] for each in tool.examples if isinstance(each, dict) and name in each]
        given += [value for form in forms for value in form.get("examples", ())]
        keys = [f"{known.noun} {said}", said, said.rpartition(" ")[2]]
        if tool.effect != "read" and name == next(iter(known.required), None):
            keys += [word for word in spoken(tool.name).split() if word != known.noun]  # As in send_email(to=...).
            keys = keys[said not in ("id", "name") :]  # What it gives need not be what it acts on.
        seen = next((list(self._seen[key]) for key in keys if self._seen.get(key)), [])
        given += [value for value in seen if not kinds or ("string" in kinds) == isinstance(value, str)]
        if not given and kinds & {"integer", "number"}:
            given = [*_NUMBERS]
        if not given and len(known.required) == 1 and "string" in kinds and name in known.required:
            given = re.findall(r'"([^"\n]{1,40})"', tool.description)
        return self._some(given)

    def _guess(self, known: SurveyedTool, name: str) -> None:
        others = {other: known.values[other][0] for other in known.required if other != name}
        whole = None if name in known.required else self._result(known, others)
        pools = [list(values) for key, values in self._seen.items() if key.startswith(f"{known.noun} ")]
        words = self._words_for(known, name, others)
        for pool in [words, *pools][:_MOST_GUESSES]:
            tried = [self._result(known, others | {name: value}) for value in self._some(pool)[:3]]
            if tried and all(tried) and sum(each != whole for each in tried) >= min(2, len(tried)):
                known.values[name] = self._some(pool)
                if pool is words:
                    known.searches.add(name)
                return

    def _words_for(self, known: SurveyedTool, name: str, others: dict[str, Any]) -> list[str]:
        """Words to search with. A search may be the only way to its records, so it is first given a letter."""
        if not self._words.get(known.noun) and name in known.required and "string" in kinds_of(known.tool, name):
            self._result(known, others | {name: "e"})
        return list(self._words[known.noun])

    def _calls(self, known: SurveyedTool) -> Iterator[tuple[dict[str, Any], Any]]:
        def needed() -> dict[str, Any]:
            return {name: self._rng.choice(known.values[name]) for name in known.required}

        varied = (needed() | {name: value} for name, values in known.values.items() for value in values)
        for arguments in {known.call_with(each): each for each in (needed(), *varied)}.values():
            if (result := self._result(known, arguments)) is not None:
                yield arguments, result

    def _result(self, known: SurveyedTool, arguments: dict[str, Any]) -> Any:
        """The result of a call, or None if it failed."""
        if (call := known.call_with(arguments)) not in self._results and known.seconds < _TOOL_SECONDS:
            began = time.monotonic()
            outcome = self._sandbox.outcome(f"answer({call})")
            known.seconds += time.monotonic() - began
            result = outcome.answer if outcome else None
            result = masked(result) if known.tool.untrusted else result
            if not known.unwrapping and (key := wrapper_of(result)) is not None:
                known.unwrapping = f"[{literal(key)}]"
                return self._result(known, arguments)
            self._results[call] = list(result[:MOST_RECORDS]) if isinstance(result, list | tuple) else result
            self._note(known, self._results[call])
        return self._results.get(call)

    def _note(self, known: SurveyedTool, result: Any) -> None:
        if isinstance(result, list):
            names = (value for value in result if is_label(value))
            self._seen[known.noun].update(dict.fromkeys(names))
        for record in records_in(result):
            for key, value in record.items():
                is_key = type(value) is int and spoken(key).endswith("id")
                is_masked = known.tool.untrusted and value == masked("", key)
                if is_key or (is_label(value) and not is_masked):
                    self._seen[spoken(key)][value] = self._seen[f"{known.noun} {spoken(key)}"][value] = None
                if isinstance(value, str) and value.count(" ") > 1:
                    self._words[known.noun].update(dict.fromkeys(re.findall(r"\b[a-z]{4,15}\b", value[:1000])))

    def _some(self, values: list[Any]) -> list[Any]:
        return values if len(values) <= _MOST_VALUES else self._rng.sample(values, _MOST_VALUES)


# What a result holds


MOST_RECORDS = 200  # Of one result.
_SHORT = 60
_PAGING = re.compile(r"total|count|page|next|prev|cursor|more|limit|offset|meta|links|^ok$|success", re.IGNORECASE)
_TOKEN = re.compile(r"[\w-]{1,40}")

Record = dict[str, Any]


def records_in(result: Any) -> list[Record]:
    rows = result[:MOST_RECORDS] if isinstance(result, list) else [result]
    return [row for row in rows if isinstance(row, dict) and row and all(isinstance(key, str) for key in row)]


def is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal)


def is_label(value: object) -> bool:
    """Whether it is text that a person might name in a goal."""
    return isinstance(value, str) and 0 < len(value) <= _SHORT and value.isprintable()


def is_plain(value: object) -> bool:
    return isinstance(value, str | int | float | Decimal | date)


def wrapper_of(result: Any) -> str | None:
    """The key of the records in a page of them, such as `{"data": [...], "total": 2}`."""
    if isinstance(result, dict) and records_in(result):
        keys = [key for key, value in result.items() if isinstance(value, list) or not _PAGING.search(key)]
        if len(keys) == 1 and isinstance(result[keys[0]], list) and records_in(result[keys[0]]):
            return str(keys[0])
    return None


def masked(value: Any, key: str = "text") -> Any:
    """An untrusted result without what a stranger could have said in it. Its shape, numbers and ids remain."""
    if isinstance(value, dict):
        names = (name for name in value if isinstance(name, str) and _TOKEN.fullmatch(name))
        return {name: masked(value[name], name) for name in names}
    if isinstance(value, list | tuple | set | frozenset):
        return [masked(item, key) for item in list(value)[:MOST_RECORDS]]
    is_id = isinstance(value, str) and spoken(key).split()[-1] == "id" and _TOKEN.fullmatch(value)
    return f"some {spoken(key)}" if isinstance(value, str | bytes) and not is_id else value


# English for goals


def spoken(name: str) -> str:
    """A name as it is said: `unitPrice` and `unit_price` are both "unit price"."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name))
    return " ".join(words).lower() or name.strip() or "value"


def say(rng: random.Random, template: str, /, **values: object) -> str:
    """Fill in a template.

    `[a|b|]` is one of its choices. `{name}` is a value, which is put in last, so it stays text.
    """
    while (chosen := re.sub(r"\[([^\[\]]*)\]", lambda part: rng.choice(part[1].split("|")), template)) != template:
        template = chosen
    return template.format(**values)
