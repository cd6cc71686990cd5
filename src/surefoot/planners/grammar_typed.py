"""A stricter grammar, for a first plan with tools that declare their results: every expression has a known shape.

So only real fields are read, only lists are looped over, an id goes only where it belongs, and the answer has the type
that the goal asks for. The shapes of x, r1, r2, ... travel in the 64-bit parameter of llguidance's rules, a byte each.
A form that needs a value of some shape is offered only once a name holds one, so that no beginning is a dead end.
"""

import json
from collections.abc import Callable, Iterable

from surefoot.planners import grammar_rules
from surefoot.planners.goal_wording import allows_for_absence, foresees_absence, wanted, wanted_field, wanted_layout
from surefoot.planners.grammar import MAX_STATEMENTS, TERMINALS, arguments, indent, result_names
from surefoot.planners.grammar_rules import Rules, either, exactly, listed, lit, maybe, repeat
from surefoot.planners.grammar_shapes import (
    BOOLEAN,
    NUMBER,
    TEXT,
    Clues,
    dict_of,
    is_declared,
    item_of,
    list_of,
    parameter,
    reduced,
    result_of,
    within,
)
from surefoot.tools.catalog import Catalog
from surefoot.tools.shapes import UNKNOWN, Shape
from surefoot.tools.tool import Tool

_MOST_SHAPES = 40  # llguidance limits how many readings of a beginning it keeps open.
SINGLE = "'"  # The quote of keys inside an f-string.
_SCALARS = (TEXT, NUMBER, BOOLEAN)
_MADE = (*_SCALARS, *(made(item) for made in (list_of, dict_of) for item in _SCALARS))
_LITERALS = {TEXT: "STRING", NUMBER: grammar_rules.NUMBER, BOOLEAN: either(lit("True"), lit("False"))}
_KINDS = {"text": "string", "list": "array", "dict": "object"}  # For those that a goal may want.
_OUTSIDE_LOOPS = "eq([0:8], 0)"
_DATE = r'/"[0-9]{4}-[0-9]{2}-[0-9]{2}[0-9T :]{0,9}"/'
_FORMAT_SPEC = r"/:,?(\.[0-9][f%])?/"


def typed_grammar(catalog: Catalog, goal: str, said: str, may_guess: bool) -> str | None:
    """The typed grammar, or None if the tools' results do not suit it.

    `said` is the goal with all else that a literal may come from.
    """
    has_records = any(part.fields for tool in catalog for part in within(result_of(tool)))
    if not has_records or not all(map(is_declared, catalog)):
        return None
    values = Values(catalog, said)
    return _TypedRules(values, goal).grammar(may_guess) if len(values.ids) <= _MOST_SHAPES else None


class Values:
    """Builds the rules for calls and expressions. Each rule stands for the values of one shape."""

    def __init__(self, catalog: Catalog, said: str) -> None:
        shapes = dict.fromkeys([*_MADE, *(part for tool in catalog for part in within(result_of(tool)))])
        self.catalog, self.clues = catalog, Clues(catalog, said)
        self.ids = {shape: number for number, shape in enumerate(shapes, 1)}
        self.lists = [shape for shape in shapes if shape.kind == "array"]
        self.names = ["x", *result_names(catalog.spellings)]
        self.rules = Rules()

    def rule(self, name: str, alternatives: Callable[[], Iterable[str]]) -> str:
        # A rule must have an alternative, and must use its parameter. This one is never taken.
        return self.rules.define(f"{name}::_", lambda: [*alternatives(), f'"?" %if {any_of(())}'])

    # Calls

    def called(self, shape: Shape, changes: bool = False) -> str:
        """The rule for a call that gives this shape. A change is a statement, never part of an expression."""
        tools = [tool for tool in self.catalog if result_of(tool) == shape and (changes or tool.effect == "read")]
        return self.rule(f"called_{self.ids[shape]}_{changes:d}", lambda: map(self.call, tools))

    def call(self, tool: Tool, is_first: bool = False) -> str:
        spelling, filters = self.catalog.spelling(tool), self.clues.filters(tool) if is_first else []

        def build() -> list[str]:
            written = arguments(tool, lambda name, schema: self._argument(tool, name), filters)
            return [f"{lit(spelling + '(')} {written} {lit(')')} %if {all_of(self.needs(tool))}"]

        return self.rule(f"tool_{spelling.encode().hex()}_{len(filters)}", build)

    def needs(self, tool: Tool, x: Shape | None = None) -> list[str]:
        """The conditions for calling a tool: the goal or a result must give each id that it takes."""
        lacking = [name for name in tool._parameters.required if self.clues.literals(tool, name) == []]
        holders = [[record for record, _ in self.clues.keys(tool, name)] for name in lacking]
        return [self.has(*each) for each in holders if each and not (x and set(each) & set(within(x)))]

    def _argument(self, tool: Tool, name: str) -> str:
        shape, required = reduced(parameter(tool, name)), name in tool._parameters.required
        known = self.clues.literals(tool, name)
        literals = [*map(_literal, known or ())]
        if keys := self.clues.keys(tool, name):
            held = [f"{self.record(record)} {key_of(field)}" for record, field in keys]
            if known is None or not (known or required):
                literals = [_LITERALS.get(shape, "STRING") if known is None else lit("None")]
            return either(*literals, *held, *([self.named(shape)] if shape in self.ids else []))
        if shape not in _SCALARS:
            return self.anything()
        if required and shape == NUMBER and any(map(self.clues.origins, tool._parameters.required)):
            # What is converted after a first step is worked out from that step.
            given = f"{grammar_rules.NUMBER} %if {slot_is(1, 0)}"
            return self.rule("converted", lambda: [self.worked(NUMBER), given])
        if required:
            value = either(*literals, self.worked(shape)) if known else self.value(shape)
            if not (origins := self.clues.origins(name)):
                return value
            stated = [f"{self.named(record)} {key_of(field)}" for record, field in origins]
            unstated = f"{value} %if not({any_of(slot_is(1, self.ids[record]) for record, _ in origins)})"
            return self.rule(f"origin_{(tool.name + name).encode().hex()}", lambda: [*stated, unstated])
        if known is None:
            return self.value(shape)
        literals += [_DATE] if self.clues.may_be_date(tool, name) else []
        return either(*literals) if literals else ""

    # Values

    def value(self, shape: Shape) -> str:
        return either(self.worked(shape), _LITERALS[shape]) if shape in _LITERALS else self.worked(shape)

    def anything(self) -> str:
        return self.rule("anything", lambda: [*map(self.value, self.ids), self.entries(), self.elements()])

    def entries(self) -> str:
        entry = f"STRING {lit(': ')} {self.anything()}"
        return f"{lit('{')} {listed(entry, 12)} {lit('}')}"

    def elements(self) -> str:
        return f"{lit('[')} {listed(self.anything(), 12)} {lit(']')}"

    def named(self, shape: Shape) -> str:
        number = self.ids[shape]
        return self.rule(
            f"named_{number}",
            lambda: (f"{exactly(n)} %if {slot_is(slot, number)}" for slot, n in enumerate(self.names)),
        )

    def held(self, shape: Shape, quote: str = '"') -> str:
        """A name, or a part of what it holds."""
        inner = quote != '"'
        return self.rule(
            f"held_{self.ids[shape]}_{inner:d}",
            lambda: [self.named(shape), *self._parts(shape, lambda whole: self.held(whole, quote), quote)],
        )

    def _read(self, shape: Shape) -> str:
        """The same, or a part of what a read gives."""
        return self.rule(
            f"read_{self.ids[shape]}",
            lambda: [self.named(shape), self.called(shape), *self._parts(shape, self.record, '"')],
        )

    def record(self, shape: Shape) -> str:
        picked = [self._picked(shape)] if shape.fields else []
        return either(self._read(shape), *picked)

    def _parts(self, shape: Shape, of: Callable[[Shape], str], quote: str) -> Iterable[str]:
        for whole in self.ids:
            fields = [name for name, part in whole.fields.items() if shape == (TEXT if part == UNKNOWN else part)]
            if keys := [key_of(name, quote) for name in fields if not self.clues.is_denied(name, shape)]:
                yield f"{of(whole)} {either(*keys)}"
            elif whole.item == shape and whole.kind == "array" and quote == '"':
                yield f"{of(whole)} {lit('[')} {grammar_rules.INTEGER} {lit(']')}"
            elif item_of(whole) == shape and whole.kind == "object":
                key = self.value(TEXT) if quote == '"' else "FORMAT_KEY"
                yield f"{of(whole)} {lit('[')} {key} {lit(']')}"

    def worked(self, shape: Shape) -> str:
        """Anything of this shape but a bare literal."""

        def build() -> Iterable[str]:
            if shape == NUMBER:
                more = f"{_spaced('+ - * / // %')} {either(self._term(), grammar_rules.NUMBER)}"
                yield f"{self._term()} {repeat(more, 0, 5)}"
                yield f"{grammar_rules.NUMBER} {repeat(more, 1, 5)}"
                return
            yield self.record(shape)
            if shape == TEXT:
                yield from self._texts()
            elif shape == BOOLEAN:
                test = f"{maybe(lit('not '))} {self._test()}"
                yield f"{test} {repeat(_spaced('and or') + ' ' + test, 0, 3)}"
            elif shape.kind == "array":
                yield self.source(shape)
                yield from self._lists_made(shape)
            elif shape.kind == "object" and shape in _MADE:
                pair = self.rule(f"pair_{self.ids[shape]}", lambda: [self._pair(shape.rest)])
                yield from self.over("{", pair, "}")

        return self.rule(f"worked_{self.ids[shape]}", build)

    def _pair(self, item: Shape) -> str:
        return f"{self._read(TEXT)} {lit(': ')} {self.worked(item)}"

    def _term(self) -> str:
        def build() -> Iterable[str]:
            number = self.value(NUMBER)
            yield self._read(NUMBER)
            yield f"{_opening('( abs( int(')} {number} {lit(')')}"
            yield f"{lit('round(')} {number} {maybe(lit(', '), '/[0-9]/')} {lit(')')}"
            yield f"{_opening('min( max(')} {number} {lit(', ')} {number} {lit(')')}"
            for each in self.lists:
                yield f"{lit('len(')} {self.worked(each)} {lit(')')} %if {self.has(each)}"
            yield from self.over("len(set(", self._read(TEXT), "))")
            for function in ("sum(", "min(", "max("):
                yield from self.over(function, self.worked(NUMBER), ")")
                yield from self.over(function, exactly("1"), ")") if function == "sum(" else ()
                for shape, view in ((list_of(NUMBER), ")"), (dict_of(NUMBER), ".values())")):
                    yield f"{lit(function)} {self.held(shape)} {lit(view)} %if {self.has(shape)}"

        return self.rule("term", build)

    def _texts(self) -> Iterable[str]:
        text, texts = self._read(TEXT), list_of(TEXT)
        yield f"{text} {either(lit('.lower()'), lit('.upper()'), _spaced('or +') + ' ' + self.value(TEXT))}"
        yield f"STRING {lit(' if ')} {self.value(BOOLEAN)} {lit(' else ')} {self.value(TEXT)}"
        number = f"{self.held(NUMBER, SINGLE)} {maybe(_FORMAT_SPEC)}"
        field = f"{lit('{')} {either(self.held(TEXT, SINGLE), number)} {lit('}')} FORMAT_TEXT?"
        opening, closing = exactly('f"'), exactly('"')
        yield f"{opening} FORMAT_TEXT? {repeat(field, 1, 5)} {closing} %if {self.has(TEXT, NUMBER)}"
        joined = self.rule("joined", lambda: [f"{self.worked(texts)} {lit(')')}", *self.over("", text, ")")])
        yield f"STRING {lit('.join(')} {joined} %if {all_of([_OUTSIDE_LOOPS, self.has(*self.lists)])}"
        for function in ("min(", "max("):
            yield from self.over(function, text, ")")
            by = self.named(amounts := dict_of(NUMBER))
            yield f"{lit(function)} {by} {lit(', key=')} {by} {lit('.get)')} %if {self.has(amounts, whole=True)}"

    def _test(self) -> str:
        def build() -> Iterable[str]:
            comparison, text = _spaced("== != < <= > >="), self._read(TEXT)
            lowered = f"{text} {maybe(lit('.lower()'))}"
            texts = either(f"{lit('[')} {listed('STRING', 8)} {lit(']')}", self.held(list_of(TEXT)))
            member = either(lit(" in "), lit(" not in "))
            yield self._read(BOOLEAN)
            for record in self.ids:  # A small model overlooks a "not".
                for flag in (key_of(name) for name, part in record.fields.items() if self.clues.is_denied(name, part)):
                    yield f"{self.record(record)} {flag} {lit(' == False')}"
                    yield f"{lit('not ')} {self.record(record)} {flag} %if {self.has(record)}"
            yield f"{self._read(BOOLEAN)} {lit(' == ')} {either(lit('True'), lit('False'))}"
            yield f"{self.worked(NUMBER)} {comparison} {self.value(NUMBER)}"
            yield f"{lowered} {comparison} {either('STRING', text)}"
            yield f"{text} {either(lit(' is None'), lit(' is not None'), f'{member} {texts}')}"
            yield f"{text} {either(lit('.startswith('), lit('.endswith('))} STRING {lit(')')}"
            yield f"STRING {member} {either(lowered, self.held(list_of(TEXT)))} %if {self.has(TEXT)}"
            for function in ("any(", "all("):
                yield from self.over(function, self.worked(BOOLEAN), ")")

        return self.rule("test", build)

    # Lists

    def source(self, shape: Shape) -> str:
        """A list that is held, perhaps in another order or cut short."""

        def build() -> Iterable[str]:
            held, item = self.held(shape), shape.item
            cut = maybe(lit("["), maybe(grammar_rules.INTEGER), lit(":"), maybe(grammar_rules.INTEGER), lit("]"))
            key = self._by(item) if item.fields else maybe(self._by(item))
            yield f"{held} {cut}"
            ordered = f"{lit('sorted(')} {held} {key} {maybe(lit(', reverse=True'))} {lit(')')} {cut}"
            yield f"{ordered} %if {all_of([_OUTSIDE_LOOPS, self.has(shape)])}"

        return self.rule(f"source_{self.ids[shape]}", build)

    def _lists_made(self, shape: Shape) -> Iterable[str]:
        item = shape.item
        if item not in _SCALARS:
            yield from self.over("[", exactly("x"), "]", [shape], filtered=True)
            yield from self.over("[", self.called(item), "]", self._leading_to(item))
            return
        for opening, closing in (("[", "]"), ("sorted(", ")"), ("sorted(set(", "))"), ("sorted([", "])")):
            yield from self.over(opening, self.worked(item), closing)

    def _leading_to(self, item: Shape) -> list[Shape]:
        """The lists whose items give the ids that some read of an `item` takes."""
        tools = [tool for tool in self.catalog if tool.effect == "read" and result_of(tool) == item]
        return [each for each in self.lists if any(not self.needs(tool, each.item) for tool in tools)]

    def _picked(self, record: Shape) -> str:
        def build() -> Iterable[str]:
            if (shape := list_of(record)) in self.ids:
                best = f"{_opening('min( max(')} {self.held(shape)} {self._by(record)} {lit(')')}"
                yield f"{best} %if {all_of([_OUTSIDE_LOOPS, self.has(shape)])}"
                yield from self.over("next(", exactly("x"), ")", [shape], filtered=True)

        return self.rule(f"picked_{self.ids[record]}", build)

    def _by(self, item: Shape) -> str:
        key = self.rule("key", lambda: [f"{maybe(lit('-'))} {self.worked(NUMBER)}", self._read(TEXT)])
        return f"{lit(', key=lambda x: ')} {self.bind(key, 0, item)}"

    def over(
        self, opening: str, element: str, closing: str, lists: list[Shape] | None = None, filtered: bool = False
    ) -> Iterable[str]:
        """A comprehension over each list that may be held."""
        for shape in self.lists if lists is None else lists:
            condition = f"{lit(' if ')} {self.bind(self.worked(BOOLEAN), 0, shape.item)}"
            clauses = f"{lit(' for x in ')} {self.source(shape)} {condition if filtered else maybe(condition)}"
            whole = f"{lit(opening)} {self.bind(element, 0, shape.item)} {clauses} {lit(closing)}"
            yield f"{whole} %if {all_of([_OUTSIDE_LOOPS, self.has(shape)])}"

    # The parameter

    def bind(self, rule: str, slot: int, shape: Shape) -> str:
        return rule.replace("::_", f"::bit_or({self.ids[shape] << 8 * slot:#x})")

    def has(self, *shapes: Shape, whole: bool = False) -> str:
        """The condition that some name holds one of these, or is one."""
        holders = [n for each, n in self.ids.items() if not set(shapes).isdisjoint([each] if whole else within(each))]
        return any_of(slot_is(slot, number) for slot in range(len(self.names)) for number in holders)


def slot_is(slot: int, number: int) -> str:
    return f"eq([{8 * slot}:{8 * slot + 8}], {number})"


def all_of(conditions: Iterable[str]) -> str:
    return _joined("and", list(conditions) or ["ne([0:8], 255)"])


def any_of(conditions: Iterable[str]) -> str:
    return _joined("or", list(conditions) or ["eq([0:8], 255)"])


def _joined(operator: str, conditions: list[str]) -> str:
    if not (half := len(conditions) // 2):
        return conditions[0]
    return f"{operator}({_joined(operator, conditions[:half])}, {_joined(operator, conditions[half:])})"


def key_of(name: str, quote: str = '"') -> str:
    written = _literal(name) if quote == '"' else exactly(repr(name))
    return f"{lit('[')} {written} {lit(']')}"


def _literal(value: object) -> str:
    return exactly(json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value))


def _spaced(operators: str) -> str:
    return either(*(lit(f" {operator} ") for operator in operators.split()))


def _opening(functions: str) -> str:
    return either(*map(lit, functions.split()))


class _TypedRules:
    """Builds the rules for statements and for the answer."""

    def __init__(self, values: Values, goal: str) -> None:
        self._values, self._goal = values, goal
        self._first = values.clues.first_tools()
        fetches = any(tool.effect == "read" and tool._parameters.required for tool in self._first)
        self._may_try, self._must_try = allows_for_absence(goal), fetches and foresees_absence(goal)

    def grammar(self, may_guess: bool) -> str:
        first = [self._rest(0, 0).replace("::_", "::0x0"), f"{lit('give_up(')} STRING {lit(')')}"]
        if may_guess and not wanted(self._goal):
            first.append(f"{lit('answer(')} STRING {lit(')')}")
        return f"start: {either(*first)}\n{self._values.rules}{TERMINALS}"

    def _rest(self, made: int, written: int) -> str:
        values = self._values

        def build() -> Iterable[str]:
            newline, name = lit("\n"), lit(f"{values.names[min(made + 1, MAX_STATEMENTS)]} = ")
            if written:
                yield f"{self._answer()} %if {all_of(self._followed() if written == 1 else ())}"
                yield f"{lit('replan(')} STRING {self._shown()} {lit(')')}"
            if written == MAX_STATEMENTS:
                yield f"{lit('give_up(')} STRING {lit(')')}"
                return
            for shape in values.ids:
                then = f"{newline} {values.bind(self._rest(made + 1, written + 1), made + 1, shape)}"
                if written or not self._must_try:
                    yield f"{name} {self._step(shape) if written else self._opening(shape, changes=True)} {then}"
                if not written and (self._may_try or self._must_try):
                    caught = f"{indent(0)} {lit('except Exception:')} {indent(1)} {self._fallback()}"
                    yield f"{lit('try:')} {indent(1)} {name} {self._opening(shape, changes=False)} {caught} {then}"
            if written:
                yield f"{self._action()} {newline} {self._rest(made, written + 1)}"

        return values.rule(f"rest_{made}_{written}", build)

    def _followed(self) -> list[str]:
        """A small model answers with an id where the goal wants what the id stands for, so it must read on."""
        values = self._values
        read = [result_of(tool) for tool in values.catalog if tool.effect == "read"]
        return [f"not({slot_is(1, values.ids[shape])})" for shape in dict.fromkeys(read) if values.clues.leads(shape)]

    def _opening(self, shape: Shape, changes: bool) -> str:
        values = self._values
        tools = [tool for tool in self._first if result_of(tool) == shape and (changes or tool.effect == "read")]
        return values.rule(f"opening_{values.ids[shape]}_{changes:d}", lambda: (values.call(t, True) for t in tools))

    def _step(self, shape: Shape) -> str:
        values = self._values
        think = [f"{lit('think(')} STRING {self._shown()} {lit(')')}"] if shape == TEXT else []
        return values.rule(
            f"step_{values.ids[shape]}", lambda: [values.worked(shape), values.called(shape, changes=True), *think]
        )

    def _fallback(self) -> str:
        constant = either("STRING", grammar_rules.NUMBER, *map(lit, ("True", "False", "None")))
        constant = lit("False") if wanted(self._goal) == "boolean" and self._must_try else constant
        return f"{lit('answer(')} {constant} {lit(')')}"

    def _action(self) -> str:
        values = self._values

        def build() -> Iterable[str]:
            changes = [tool for tool in values.catalog if tool.effect != "read"]
            change = values.rule("change", lambda: map(values.call, changes))
            possible = any_of(all_of(values.needs(tool)) for tool in changes)
            test = f"{lit('if ')} {values.value(BOOLEAN)} {lit(':')}"
            leave = [self._answer(), self._fallback(), f"{lit('give_up(')} STRING {lit(')')}"]
            branch = either(repeat(f"{indent(1)} {change}", 1, 3), f"{indent(1)} {either(*leave)}")
            yield f"{test} {branch} {maybe(indent(0), lit('else:'), branch)}"
            if not changes:
                return
            deeper = values.rule("guarded", lambda: [f"{test} {repeat(f'{indent(2)} {change}', 1, 3)} %if {possible}"])
            body = values.rule("body", lambda: [repeat(f"{indent(1)} {change}", 1, 3), f"{indent(1)} {deeper}"])
            for each in values.lists:
                loop = f"{lit('for x in ')} {values.source(each)} {lit(':')} {values.bind(body, 0, each.item)}"
                usable = any_of(all_of(values.needs(tool, each.item)) for tool in changes)
                yield f"{loop} %if {all_of([values.has(each), usable])}"

        return values.rule("action", build)

    def _laid_out(self, pieces: list[tuple[str, str]]) -> str:
        """An f-string with the sample's marks and number formats. A word of it may be fixed, or stand for a value."""
        values = self._values
        value = values.rule(
            "slot", lambda: [f"{lit('{')} {values.held(TEXT, SINGLE)} {lit('}')} %if {values.has(TEXT)}"]
        )
        number = f"{lit('{')} {values.held(NUMBER, SINGLE)}"
        parts, needed = [], [values.has(TEXT, NUMBER)]
        for kind, piece in pieces:
            if kind == "number":
                spec = "," * ("," in piece) + (f".{len(piece.partition('.')[2])}f" if "." in piece else "")
                parts.append(f"{number} {lit((spec and ':') + spec + '}')}")
            else:
                parts.append({"value": value, "word": either(value, lit(piece)), "mark": lit(piece)}[kind])
            needed += {"number": [values.has(NUMBER)], "value": [values.has(TEXT)]}.get(kind, [])
        opening, closing = lit('answer(f"'), lit('")')
        return f"{opening} {' '.join(parts)} {closing} %if {all_of(dict.fromkeys(needed))}"

    def _answer(self) -> str:
        return self._values.rule("answer", self._answers)

    def _answers(self) -> Iterable[str]:
        values = self._values
        # A tool that gives bare text may give a number or a list that way.
        is_prose = any(tool.effect == "read" and result_of(tool) == TEXT for tool in values.catalog)
        kind, field = None if is_prose else wanted(self._goal), wanted_field(self._goal)
        if kind and (pieces := wanted_layout(self._goal)):
            yield self._laid_out(pieces)
            return
        holders = [shape for shape in values.ids if shape.fields.get(field or "") == TEXT and not kind]
        if field and holders:
            forms = [f"{values.record(record)} {key_of(field)}" for record in holders]
            key = f"{exactly('x')} {key_of(field)}"
            lists = [shape for shape in values.lists if shape.item in holders]
            brackets = (("min(", ")"), ("max(", ")"), ("[", "]"))
            gathered = [each for left, right in brackets for each in values.over(left, key, right, lists)]
            forms.append(values.rule("gathered", lambda: gathered))
            yield f"{lit('answer(')} {either(*forms, values.named(TEXT))} {lit(')')} %if {values.has(*holders)}"
            return
        forms = [values.worked(shape) for shape in values.ids if not kind or shape.kind == _KINDS.get(kind, kind)]
        written = {"dict": values.entries(), "list": values.elements()}
        forms += [written[kind]] if kind in written else [] if kind else [*written.values(), "STRING"]
        yield f"{lit('answer(')} {either(*forms)} {lit(')')}"

    def _shown(self) -> str:
        return repeat(f"{lit(', ')} {self._values.anything()}", 0, 4)
