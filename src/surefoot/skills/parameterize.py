"""From a run to a skill: each value that its plan took from the goal becomes a parameter."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.limits import Limits
from surefoot.plan.sites import StepForms
from surefoot.skills import trees
from surefoot.skills.merging import merged
from surefoot.skills.normalize import is_code, is_id, wording_of
from surefoot.skills.skill import READ_FOR_VALUES, Parameter, Skill
from surefoot.skills.trees import COMMON, Use, Uses
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.util.json_schema import branches_of, types_of
from surefoot.util.tokenize import FILLER, schema_texts

_MOST_KNOWN = 500
_MOST_RECORDS = 20_000
_LONG_PROSE = 200
_SETTING = re.compile(r"[a-z_]+|[^@]+\.[a-z]\w{1,6}")  # A plain word, or a file.
_IN_SQL = re.compile(r"'((?:[^']|'')*)'")
_BEFORE_AMOUNT = re.compile(r"(?:[<>=]|limit|between)\s*$", re.IGNORECASE)


def skill_of(state: RunState, name: str, limits: Limits, steps: StepForms, tools: Catalog | None = None) -> Skill:
    """Make a skill of a run, from its journal alone. With the `tools`, more can be told of which values stand alone."""
    found, catalog = merged(state, limits, steps), noted_scope(state, steps).tools if tools is None else tools
    body = trees.titled(found.text, limits)
    trees.name_arguments(body, catalog)
    read = trees.names_read(body)
    given = [_given(each, value, state) for each, value in state.start.inputs.items() if each in read]
    lifted = [] if state.start.recalled and given else _Parameterizer(state, body, catalog, found.text).lift()
    called = {trees.tool_of(node, catalog) for node in trees.nodes_of(body) if isinstance(node, ast.Call)}
    return Skill(
        name=name,
        goal=state.start.goal,
        plan=trees.written(body),
        parameters=(*lifted, *given),
        tools=dict(sorted((tool.name, tool.effect) for tool in called if tool)),
        untrusted=tuple(
            sorted({*state.start.untrusted, *(each for plan in state.plans[""] for each in plan.accepted.untrusted)})
        ),
        returns=state.start.returns,
        run=state.id,
        cautions=tuple(dict.fromkeys(found.cautions)),
    )


def _given(name: str, value: Any, state: RunState) -> Parameter:
    """A name that the run found bound: a parameter of the skill that it ran, or the answer of the run before it."""
    kind, only = state.start.recalled.get("parameters", {}).get(name, ("any", None))
    return Parameter(name, kind, value, only, str(value) if kind != "any" else "")


@dataclass
class _Value:
    """One of the goal's values, and where the plan has it."""

    said: str
    example: Any
    spans: list[tuple[int, int]]
    whole: dict[ast.Constant, str] = field(default_factory=dict)  # Each with what is to stand there, around "{}".
    within: list[tuple[ast.Constant, int, int]] = field(default_factory=list)
    tied: bool = False


class _Parameterizer:
    """Replaces the goal's values in a plan with parameters."""

    def __init__(self, state: RunState, body: list[ast.stmt], catalog: Catalog, text: str) -> None:
        self._state = state
        self._body = body
        self._wording = wording_of(state.start.goal[:READ_FOR_VALUES])
        self._uses = Uses(body, catalog)
        self._literals = self._uses.literals()
        self._namer = trees.Namer([text, *state.start.inputs], catalog)
        self._special = trees.special_names(catalog)
        self._taken_words: set[int] = set()
        self._taken_text: defaultdict[ast.Constant, set[int]] = defaultdict(set)

    def lift(self) -> list[Parameter]:
        """Rewrite the body, and give its parameters."""
        values = sorted((each for each in self._candidates() if self._place(each)), key=lambda each: each.spans)
        placed = {node for each in values for node in each.whole}
        left = [node for node in self._literals if node not in placed]
        unexplained = [node.value for node in left if self._is_unexplained(node)]
        # Such as a city's country. Many values share one, so that seeing the same plan twice would prove nothing.
        has_class = any(isinstance(each, str) and not _SETTING.fullmatch(each) for each in unexplained)
        replacements: dict[ast.AST, ast.expr] = {}
        holes: defaultdict[ast.Constant, list[tuple[int, int, ast.FormattedValue]]] = defaultdict(list)
        parameters, quoted = [], dict[str, str]()
        for value in values:
            value.tied |= bool(unexplained) or any(self._echoes(node, value) for node in left)
            parameter = self._parameter(value)
            parameters.append(replace(parameter, _fixed=has_class and parameter.type == "string"))
            name = parameter.name
            replacements |= {node: trees.expression(form.format(name)) for node, form in value.whole.items()}
            for node, start, end in value.within:
                if isinstance(value.example, str) and self._is_in_quotes(node, start):
                    quoted[name] = quoted.get(name) or self._namer(f"{name}_in_sql")
                written = str(node.value)[start:end]
                is_padded = not isinstance(value.example, str) and written != str(value.example)
                form = "," * ("," in written) + f".{len(written.partition('.')[2])}f" * ("." in written)
                source = quoted[name] if name in quoted and self._is_in_quotes(node, start) else name
                holes[node].append((start, end, trees.hole(source, form * is_padded)))
        replacements |= {node: trees.spliced(str(node.value), each) for node, each in holes.items()}
        trees.substitute(self._body, replacements, self._namer)
        for name, safe in quoted.items():
            self._body[:0] = trees.statements_of(f"""{safe} = {name}.replace("'", "''")""")
        return parameters

    def _candidates(self) -> Iterator[_Value]:
        """The goal's possible values, the longest first, so that a name is not taken for its parts."""
        wording, words = self._wording, self._wording.words
        texts = {
            each for node in self._literals if isinstance(each := node.value, str) and len(each) <= READ_FOR_VALUES
        }
        queries = (str(node.value) for node in self._literals if self._uses.is_sql(node))
        texts |= {each.replace("''", "'").strip("%") for query in queries for each in _IN_SQL.findall(query)}
        texts |= {word.text for word in words if word.quoted or (is_code(word.text) and word.number is None)}
        start = 0
        for index, word in enumerate([*words, None]):
            if not (word and word.text[0].isupper() and not word.leads and not word.quoted and word.form != "i"):
                texts |= {wording.text(start, index)} if start < index else set()
                start = index + 1
        exact = {text for text in texts if text.strip()}
        for text in sorted(exact, key=lambda text: (-len(text), text)):
            if spans := wording.find(text) or (wording.find(f"{text}s") if text.isalpha() and len(text) > 2 else []):
                value = _Value(wording.text(*spans[0]), text, spans)
                yield from () if self._is_stray(value) else [value]
        for number in dict.fromkeys(word.number for word in words if word.number is not None):
            spans = [(index, index + 1) for index, word in enumerate(words) if word.number == number]
            # "3.00" in the goal may be 3 in the plan, for a tool that takes no float.
            example = next((int(number) for node in self._literals if _is_int(node, number)), number)
            yield _Value(wording.text(*spans[0]), example, spans, tied=len(spans) > 1 or number in (0, 1))

    def _is_stray(self, value: _Value) -> bool:
        """Whether a word is in the goal by chance: it is grammar there, or the plan's own name for a column."""
        word, first = value.example, self._wording.words[value.spans[0][0]]
        if first.quoted or is_id(word) or not (value.said.islower() or first.leads):
            return False
        is_selected = any(
            not self._is_in_quotes(node, found.start())
            for node in self._literals
            if self._uses.is_sql(node)
            for found in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", str(node.value))
        )
        is_plural = len(value.said) > len(word)
        return word in FILLER or is_selected or (word in self._columns and (self._columns[word] or is_plural))

    def _place(self, value: _Value) -> bool:
        """Find it in the plan. False if the plan does nothing with it."""
        value.spans = [span for span in value.spans if self._taken_words.isdisjoint(range(*span))]
        if not value.spans:
            return False
        for node in self._literals:
            if form := None if self._uses.is_piece(node) else self._stands_for(node, value):
                value.whole[node] = form
            elif isinstance(node.value, str) and self._uses.first(node).role != "key":
                value.within += [(node, *span) for span in self._find_within(node, value)]
        if not any(self._counts(use, value) for use in self._all_uses(value)):
            return False
        if any(map(self._uses.is_fixed, [*value.whole, *(node for node, *_ in value.within)])):
            return False
        self._taken_words.update(index for span in value.spans for index in range(*span))
        for node, start, end in [*value.within, *((node, 0, len(str(node.value))) for node in value.whole)]:
            self._taken_text[node].update(range(start, end))
        return True

    def _stands_for(self, node: ast.Constant, value: _Value) -> str | None:
        role, example = self._uses.first(node).role, value.example
        if role == "index" or self._taken_text[node] or isinstance(node.value, str) != isinstance(example, str):
            return None
        if node.value == example:
            if isinstance(example, str) or example not in COMMON:
                return "{}"
            is_plain = self._uses.first(node).is_whole and role in ("argument", "compared", "count")
            value.tied |= bool(value.whole) or not is_plain
            is_alone = sum(each.value == example for each in self._literals) == 1 and example > 1
            return "{}" if is_plain or is_alone else None
        following = self._wording.words[value.spans[0][1] :][:1]
        if isinstance(example, str) or not following or following[0].form != "%" or node.value in COMMON:
            return None
        shares = {"{} / 100": example, "(100 - {}) / 100": 100 - example, "(100 + {}) / 100": 100 + example}
        fitting = [form for form, share in shares.items() if abs(share / 100 - node.value) < 1e-12]
        return fitting[0] if len(fitting) == 1 else None  # Half of a price may be what is left, or what is taken off.

    def _find_within(self, node: ast.Constant, value: _Value) -> Iterator[tuple[int, int]]:
        text, example = str(node.value), value.example
        forms = {str(example)} if isinstance(example, str) else {str(example), value.said}
        if self._uses.is_sql(node):
            forms |= {str(example).replace("'", "''")}
        wanted = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
        for found in re.finditer(rf"(?<!\w)(?<!\w[-.:@])(?:{wanted})(?!\w|[-:@]\w|[.,]\d)", text):
            start, end = found.span()
            if not isinstance(example, str):
                fits = example not in COMMON or bool(self._uses.is_sql(node) and _BEFORE_AMOUNT.search(text[:start]))
            else:  # A plain word outside a query's quotes is a keyword or a column.
                fits = not self._uses.is_sql(node) or self._is_in_quotes(node, start) or is_code(example)
            if fits and self._taken_text[node].isdisjoint(range(start, end)):
                yield start, end

    def _is_in_quotes(self, node: ast.Constant, position: int) -> bool:
        """Of a query, which may be an f-string."""
        pieces = getattr(self._uses.parents[node], "values", []) if self._uses.is_piece(node) else [node]
        earlier = "".join(str(each.value) for each in pieces[: pieces.index(node)] if isinstance(each, ast.Constant))
        return self._uses.is_sql(node) and (earlier + str(node.value)[:position]).count("'") % 2 == 1

    def _all_uses(self, value: _Value) -> list[Use]:
        parts = (Use(use.role, use.name, use.tool, False) for node, *_ in value.within for use in self._uses.of(node))
        return [*(use for node in value.whole for use in self._uses.of(node)), *parts]

    def _counts(self, use: Use, value: _Value) -> bool:
        """A word that is only a key, a label or part of a message may well be in the goal by chance."""
        if is_id(value.example):
            return use.role != "message"
        if use.role == "key":
            return any(value.example in table for table in self._tables())
        return use.role in ("argument", "compared", "prose")

    def _parameter(self, value: _Value) -> Parameter:
        uses, example = self._all_uses(value), value.example
        names = [use.name for use in uses if use.is_whole and use.role == "argument"]
        names += [use.name for use in uses if use.is_whole and use.name]
        for node, start, _ in value.within:
            names += re.findall(r"(\w+)\"?\s*(?:[<>=]+|\slike)\s*'?%?$", str(node.value)[:start], re.IGNORECASE)
        if not isinstance(example, str):
            is_share = any(form != "{}" for form in value.whole.values())
            is_whole = type(example) is int and any(use.role == "count" or _takes_integers(use) for use in uses)
            name = self._own_name(value) or self._namer(*(["percent"] if is_share else names[:1] or ["number"]))
            return Parameter(name, "integer" if is_whole else "number", example, None, value.said, value.tied)
        only = None
        for node, start, _ in value.within:
            is_prose = all(use.is_prose for use in self._uses.of(node)) and not self._uses.is_sql(node)
            if not is_prose and not self._is_in_quotes(node, start):
                only = "".join(sorted(set(re.sub(r"\w", "", example))))
            value.tied |= len(str(node.value)) > _LONG_PROSE and not self._uses.is_sql(node) and not is_code(example)
        if any(
            use.role == "argument" and not use.is_whole and not use.is_prose
            for n in value.whole
            for use in self._uses.of(n)
        ):
            only = "".join(sorted(set(re.sub(r"\w", "", example))))  # The plan builds a longer text from it.
        name = self._own_name(value) or self._namer(*dict.fromkeys(names[:2] or ["text"]))
        return Parameter(name, "string", example, only, value.said, value.tied, _known=self._siblings(example))

    def _own_name(self, value: _Value) -> str:
        """The name that the plan gives the value once and for all, as in `sku = "COF-1"`. That line then goes."""
        for statement in self._body:
            match statement:
                case ast.Assign([ast.Name(name) as target], ast.Constant() as given) if value.whole.get(given) == "{}":
                    same = [node for node in self._uses.nodes if name in trees.names_on(node)]
                    binds = (
                        node for node in same if not isinstance(getattr(node, "ctx", node), ast.Load | ast.keyword)
                    )
                    if list(binds) == [target] and name not in self._special:
                        self._body.remove(statement)
                        return name
        return ""

    # What else the plan may have taken from a value

    def _is_unexplained(self, node: ast.Constant) -> bool:
        """A value that is neither in the goal nor told by a tool may have been worked out from any in the goal."""
        value, uses = node.value, self._uses.of(node)
        if not isinstance(value, str):
            is_said = any(word.number == value for word in self._wording.words)
            return value not in COMMON and not is_said and uses[0].role != "index"
        if self._taken_text[node] or self._wording.find(value) or not re.fullmatch(r"\S*\w\S*", value):
            return False
        told = (use.tool for use in uses if use.tool and not use.is_prose)
        is_untold = any(not _tells_of(tool, value) for tool in told)
        return is_untold or (is_code(value) and any(use.role == "compared" for use in uses))

    def _echoes(self, node: ast.Constant, value: _Value) -> bool:
        """Whether some form of the value is left in this literal."""
        if self._uses.first(node).role in ("index", "message", "key"):
            return False
        if not isinstance(node.value, str):
            return bool(node.value == value.example)
        rest = "".join(" " if index in self._taken_text[node] else each for index, each in enumerate(node.value))
        edge = r"[^\W\d]" if isinstance(value.example, str) else r"\d"
        return bool(re.search(rf"(?<!{edge}){re.escape(str(value.example))}(?!{edge})", rest, re.IGNORECASE))

    # What the run saw

    def _records(self) -> Iterator[dict[Any, Any]]:
        return _dicts(step.result for step in self._state.steps.values() if step.finished)

    @cached_property
    def _columns(self) -> dict[Any, bool]:
        """Of the tables that steps took and gave, each with whether the plan made it up."""
        found: dict[Any, bool] = {}
        for step in self._state.steps.values():
            for values, is_made in ((step.call.arguments.values(), True), ([step.result], False)):
                for column in _columns_in(values):
                    found.setdefault(column, is_made)
        return found

    def _tables(self) -> Iterator[dict[Any, Any]]:
        """Dicts whose keys are data, such as the units in each warehouse: all their values are of one type."""
        nested = (item for each in self._records() for item in each.values() if isinstance(item, dict))
        return (each for each in nested if len(each) > 1 and len(set(map(type, each.values()))) == 1)

    def _siblings(self, example: str) -> tuple[str, ...]:
        records = list(self._records())
        key = next(
            (key for each in records for key, item in each.items() if type(item) is str and item == example), None
        )
        table = next((each for each in self._tables() if example in each), ())
        found = dict.fromkeys([*table, *(each.get(key) for each in records if key is not None)])
        return tuple(each for each in found if isinstance(each, str) and len(each) < 100)[:_MOST_KNOWN]


def _dicts(values: Iterable[Any]) -> Iterator[dict[Any, Any]]:
    """The dicts among these values, at any depth."""
    stack = list(values)
    for each in islice(stack, _MOST_RECORDS):
        if isinstance(each, dict):
            yield each
        if isinstance(each, dict | list | tuple) and len(stack) < _MOST_RECORDS:
            items = each.values() if isinstance(each, dict) else each
            stack += islice((item for item in items if isinstance(item, dict | list | tuple)), _MOST_RECORDS)


def _columns_in(values: Iterable[Any]) -> set[Any]:
    """The columns of the tables among these values. A table is a list of rows, or a dict of columns."""
    found = _dicts({None: value} for value in values)
    lists = [(key, item) for each in found for key, item in each.items() if isinstance(item, list | tuple)]
    rows = (row for _, items in lists for row in items[:1] if isinstance(row, dict))
    return {key for key, _ in lists}.union(*rows)


def _is_int(node: ast.Constant, number: float) -> bool:
    return type(node.value) is int and node.value == number


def _takes_integers(use: Use) -> bool:
    schema = use.tool._parameters.schemas.get(use.name) if use.tool else None
    options = branches_of(schema) or [schema] if isinstance(schema, dict) else []
    return use.is_whole and {kind for each in options for kind in types_of(each)} - {"null"} == {"integer"}


def _tells_of(tool: Tool, value: str) -> bool:
    return any(
        re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text)
        for text in (tool.description, *schema_texts(tool.parameters))
    )
