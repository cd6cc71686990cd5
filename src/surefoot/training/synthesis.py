"""Goals and plans made from the tools' schemas and data, with no model.

Each is a subject with a question or a change. Any pair can be tried, since those that do not run are dropped.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from surefoot.tools.annotations import literal
from surefoot.training.examples import Example
from surefoot.training.subjects import COMPARISONS, DeadEnd, Subject, Subjects, sample_of
from surefoot.training.survey import SurveyedTool, is_label, is_number, is_plain, kinds_of, spoken
from surefoot.util.english import plural

Draft = tuple[str, list[str]]
_DEAD_ENDS = 2000  # In a row.
_ASK = "[What is {it}?|What's {it}?|[Give me|Tell me|Get|Look up|Find|I need|Show me] {it}.|Can you tell me {it}?]"
_NUMBER = "[|| A number.| Just the number.| As a number.| Answer with a number.]"
_TRUTH = "[| True or false.| Answer true or false.| A boolean.]"
_TEXTS = ["Reminder", "Update", "Thank you", "Please get in touch.", "All is ready.", "We will reply soon.", "Hello"]
_MISSING = ["not found", "unknown", "missing", "none", "no match", "n/a"]


def synthetic(known: Sequence[SurveyedTool], rng: random.Random) -> Iterator[Example]:
    """An endless supply of examples. It ends only if the tools give nothing to ask about."""
    writer, misses = _Writer(known, rng), 0
    forms, weights = zip(*writer.forms().items(), strict=True)
    while misses < _DEAD_ENDS:
        try:
            goal, lines = rng.choices(forms, weights)[0]()
        except DeadEnd:
            misses += 1
            continue
        misses = 0
        yield Example(goal[0].upper() + goal[1:], "\n".join(lines), "schema")


def _answer(subject: Subject, value: str) -> list[str]:
    return [*subject.lines, f"answer({value})"]


def _each(key: str) -> str:
    return f"x[{literal(key)}]"


class _Writer(Subjects):
    """Writes a goal and its plan. Each public method is one form of goal."""

    def forms(self) -> dict[Callable[[], Draft], int]:
        of_one = {self.field: 14, self.two_fields: 4, self.arithmetic: 7, self.comparison: 4, self.inner: 3}
        of_many = {self.count: 5, self.column: 10, self.total: 7, self.mapping: 5}
        return of_one | of_many | {self.text: 4, self.absent: 2, self.call: 3, self.passed: 6, self.change: 14}

    def _of(self, key: str, subject: Subject) -> str:
        possessive = "|{whose}'s {key}" * (len(subject.phrase.split()) < 4)
        template = f"[the {{key}} [of|for|on] {{whose}}|the {{key}} [of|for] {{whose}}{possessive}]"
        return self.say(template, key=spoken(key), whose=subject.phrase)

    def _two(self, options: list[str]) -> tuple[str, str]:
        first = self.pick(options)
        return first, self.pick(each for each in options if each != first)

    def _rounded(self, value: str) -> tuple[str, str]:
        digits, words = self.pick([(1, "[one decimal|1 decimal place]"), (2, "[two decimals|2 decimal places]")])
        return self.say(f" [Round to|Rounded to|A number, to|To] {words}."), f"round({value}, {digits})"

    # About one record

    def field(self) -> Draft:
        one = self.one()
        key = self.pick(one.fields(lambda value: not isinstance(value, list)))
        value = one.samples[0][key]
        if isinstance(value, bool):
            goal = self.say("[Is {one} {key}?|Has {one} been {key}?]" + _TRUTH, one=one.phrase, key=spoken(key))
        else:
            asking = f"[{_ASK}|{_ASK}|[Which|What] {{key}} [does {{one}} have|do we have for {{one}}]?]"
            goal = self.say(asking + _NUMBER * is_number(value), it=self._of(key, one), key=spoken(key), one=one.phrase)
        return goal, _answer(one, one.read(key))

    def two_fields(self) -> Draft:
        one = self.one()
        keys = self._two(one.fields(is_plain))
        it = self.say("the {a} and [the |]{b} [of|for] {one}", a=spoken(keys[0]), b=spoken(keys[1]), one=one.phrase)
        if self.rng.random() < 0.3:
            goal = self.say(_ASK + " [As a list of two.|A list, in that order.]", it=it)
            return goal, _answer(one, f"[{', '.join(map(one.read, keys))}]")
        labels = [literal(self.pick([key, spoken(key).split()[-1]])) for key in keys]
        goal = self.say(
            _ASK + " [Answer with a|A|As a] dict with [keys |]{a} and {b}.", it=it, a=labels[0], b=labels[1]
        )
        return goal, _answer(one, f"{{{labels[0]}: {one.read(keys[0])}, {labels[1]}: {one.read(keys[1])}}}")

    def _worked_out(self, one: Subject) -> tuple[str, str]:
        """Words for a number that is computed from the record, and its expression."""
        numbers = one.fields(is_number)
        key, amount = self.pick(numbers), self.pick([2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 60, 75])
        first = one.read(key)
        options = [
            ("[{n} times {of}|{of} for {n} [units|of them]]", f"{amount} * {first}"),
            ("{of} [with {n}% off|less {n}%|after a {n}% discount]", f"{first} * {(100 - amount) / 100}"),
            ("{of} [plus {n}%|with {n}% added|after a {n}% rise]", f"{first} * {(100 + amount) / 100}"),
        ]
        other = self.pick([each for each in numbers if each != key] or [key])
        if other != key:
            second = one.read(other)
            options += 2 * [
                ("[{of} minus its {b}|the difference between {of} and its {b}]", f"{first} - {second}"),
                ("[{of} plus its {b}|the sum of {of} and its {b}]", f"{first} + {second}"),
                ("[{of} divided by its {b}|the ratio of {of} to its {b}]", f"{first} / {second}"),
                ("{of} as a percentage of its {b}", f"{first} / {second} * 100"),
            ]
        words, value = self.pick(options)
        return self.say(words, of=self._of(key, one), b=spoken(other), n=amount), value

    def arithmetic(self) -> Draft:
        one = self.one()
        it, value = self._worked_out(one)
        form, value = self._rounded(value) if "/" in value or "." in value else (self.say(_NUMBER), value)
        return self.say(_ASK, it=it) + form, _answer(one, value)

    def comparison(self) -> Draft:
        one = self.one()
        key = self.pick(one.fields(lambda value: is_number(value) or is_label(value)))
        value = one.samples[0][key]
        if is_label(value):
            sign, words, other, text = "==", "", value, literal(value)
        else:
            (sign, words), other = self.pick(COMPARISONS), self.near(value)
            text, rival = str(other), self.pick(one.fields(is_number))
            if rival != key:
                other, text = f"its {spoken(rival)}", one.read(rival)
        goal = self.say(f"Is {{it}} {words}{' ' * bool(words)}{{other}}?{_TRUTH}", it=self._of(key, one), other=other)
        return goal, _answer(one, f"{one.read(key)} {sign} {text}")

    def inner(self) -> Draft:
        one = self.one()
        key = self.pick(one.fields(lambda value: isinstance(value, dict) and bool(value)))
        part = self.pick(one.samples[0][key])
        it = self.say(
            "the [{part} {key} [figure|value]|value for {part} in the {key}] of {one}",
            part=part,
            key=spoken(key),
            one=one.phrase,
        )
        return self.say(_ASK, it=it), _answer(one, f"{one.read(key)}[{literal(part)}]")

    def text(self) -> Draft:
        one = self.one()
        keys = self._two(one.fields(lambda value: is_number(value) or is_label(value)))
        if not all(key.isidentifier() for key in keys):
            raise DeadEnd
        pattern = self.pick(["{}: {}", "{} ({})", "{} - {}", "{}, {}", "{} {}"])
        shown = pattern.format(*(self.pick(["<{}>".format, str.upper])(spoken(key)) for key in keys))
        goal = self.say(
            '[Describe|Give me|Write a label for|Show] {one} [as a string like|formatted like|in the form] "{shown}".',
            one=one.phrase,
            shown=shown,
        )
        return goal, _answer(one, 'f"' + pattern.format(*(f"{{{one.name}[{key!r}]}}" for key in keys)) + '"')

    def absent(self) -> Draft:
        one, word = self.by_key(), self.pick(_MISSING)
        key = self.pick(one.fields(is_plain))
        otherwise = ' [If there is no such {noun}, [answer|say] "{word}".|Answer "{word}" if it does not exist.]'
        goal = self.say(_ASK + otherwise, it=self._of(key, one), noun=one.noun, word=word)
        found = [f"    {line}" for line in _answer(one, one.read(key))]
        return goal, ["try:", *found, "except Exception:", f"    answer({literal(word)})"]

    # About several

    def count(self) -> Draft:
        many = self.many()
        bare = many.phrase.removeprefix("all ").removeprefix("the ").removeprefix("our ")
        if self.rng.random() < 0.25:
            goal = self.say("[Are there|Do we have] any {them}?" + _TRUTH, them=bare)
            return goal, _answer(many, f"len({many.name}) > 0")
        asking = "[How many {them} [are there|do we have]?|Count {many}.|What is the number of {them}?]"
        return self.say(asking + _NUMBER, them=bare, many=many.phrase), _answer(many, f"len({many.name})")

    def _measure(self, many: Subject, holds: Callable[[Any], bool]) -> tuple[str, str]:
        """A field of each, or of the record that each points to."""
        if (links := self.links(many)) and self.rng.random() < 0.25:
            key, getter = self.pick(links)
            inner = self.pick(
                each for each, value in sample_of(getter).items() if holds(value) and each not in (key, "id")
            )
            words = f"{getter.noun} {spoken(inner)}" if spoken(key).startswith(getter.noun) else spoken(inner)
            return words, f"{getter.call(**{getter.required[0]: _each(key)})}[{literal(inner)}]"
        key = self.pick(many.fields(holds))
        return spoken(key), _each(key)

    def column(self) -> Draft:
        many = self.many()
        words, value = self._measure(many, is_label)
        items = f"{value} for x in {many.name}"
        form, text = self.pick(
            [
                ("[| A list.| As a list, in order.| Keep the order.]", f"[{items}]"),
                (" [A sorted list|Sorted|In alphabetical order|A list, A to Z|Alphabetical].", f"sorted({items})"),
                (" [Sorted, with no repeats|Distinct values, in alphabetical order].", f"sorted({{{items}}})"),
                (' [One string, with a comma and a space between|Join them with ", "].', f'", ".join({items})'),
                (" [Only the first|Just the first one].", f"{value.replace('x[', many.name + '[0][')}"),
                (" [Only the last|Just the last one].", f"{value.replace('x[', many.name + '[-1][')}"),
            ][: self.pick([2, 4, 6])]
        )
        asking = "[[List|Give me|Show|I need] the {keys} [of|for] {many}.|What are the {keys} of {many}?]"
        return self.say(asking + form, keys=plural(words), many=many.phrase), _answer(many, text)

    def total(self) -> Draft:
        many = self.many()
        words, value = self._measure(many, is_number)
        items = f"{value} for x in {many.name}"
        kind, text = self.pick(
            [
                *[("[total|combined|sum of the]", f"sum({items})")] * 2,
                ("[highest|largest|maximum]", f"max({items})"),
                ("[lowest|smallest|minimum]", f"min({items})"),
                ("[average|mean]", f"sum({items}) / len({many.name})"),
            ]
        )
        form, text = self._rounded(text) if "/" in text else (self.say(_NUMBER), text)
        it = self.say(f"the {kind} {{key}} [of|across|among] {{many}}", key=words, many=many.phrase)
        return self.say(_ASK, it=it) + form, _answer(many, text)

    def mapping(self) -> Draft:
        many = self.many()
        key = self.pick(
            each for each in many.fields(is_label) if len({str(r[each]) for r in many.samples}) == len(many.samples)
        )
        words, value = self._measure(many, is_plain)
        if value == _each(key):
            raise DeadEnd
        asking = (
            "[[Give me|I need|Make] a dict of {key} to {value} for {many}.|For {many}, map each {key} to its {value}."
            "|Show {many} as a dict of {key} to {value}.]"
        )
        goal = self.say(asking, key=spoken(key), value=words, many=many.phrase)
        return goal, _answer(many, f"{{{_each(key)}: {value} for x in {many.name}}}")

    # Other calls, and changes

    def _arguments(self, known: SurveyedTool, skip: str = "") -> tuple[dict[str, str], list[str]]:
        """Arguments for a call, as plan text and as words."""
        arguments: dict[str, str] = {}
        words: list[str] = []
        for name in known.required:
            if name != skip:
                is_text = name not in known.values and "string" in kinds_of(known.tool, name)
                value: Any = self.pick(_TEXTS if is_text else known.values.get(name, ()))
                if is_number(value) and kinds_of(known.tool, name) == {"number"} and self.rng.random() < 0.5:
                    value += self.pick([0.25, 0.5, 0.75, 0.99])
                arguments[name] = literal(value)
                first = spoken(name).split()[0]
                label = (
                    first
                    if first in ("from", "to")
                    else self.pick([spoken(name).removesuffix(" id")] * 2 + [""] * (not is_text and not words))
                )
                words.append(f"{label} {literal(value) if is_text else value}".strip())
        return arguments, words

    def _functions(self) -> list[SurveyedTool]:
        return [each for each in self.known if each.calls and each not in (*self.getters, *self.listers)]

    def call(self) -> Draft:
        known = self.pick(self._functions())
        arguments, words = self._arguments(known)
        goal = " ".join([known.action, *words]) + "."
        return goal, [f"result = {known.call(**arguments)}", "answer(result)"]

    def passed(self) -> Draft:
        """A number from a record goes to a read, such as a conversion."""
        known, one = self.pick(self._functions()), self.one()
        name = self.pick(each for each in known.required if kinds_of(known.tool, each) & {"number", "integer"})
        kind = float if "number" in kinds_of(known.tool, name) else int
        key = self.pick(one.fields(lambda value: type(value) is kind))
        arguments, words = self._arguments(known, skip=name)
        own = (
            (each, field)
            for each in arguments
            for field in one.fields(is_label)
            if spoken(each).endswith(spoken(field))
        )
        for each, field in list(own)[:1]:
            words.pop(list(arguments).index(each))
            arguments[each] = one.read(field)
        form, value = self._rounded("result")
        goal = " ".join([known.action, self._of(key, one), *words]) + "." + form
        return goal, [*one.lines, f"result = {known.call(**arguments, **{name: one.read(key)})}", f"answer({value})"]

    def change(self) -> Draft:
        known = self.pick(each for each in self.known if each.tool.effect != "read")
        goal, lines, call = self.pick([self._as_given, self._as_given, self._looked_up, self._relative])(known)
        name = known.noun.replace(" ", "_")
        fields = [key for each in self.known if each.noun == known.noun for key in each.fields][:20]
        if not fields or self.rng.random() < 0.2:
            return goal, [*lines, f"result = {call}", "answer(result)"]
        key = self.pick(fields)
        goal += self.say(" [Answer with|Tell me|Give me|Then give me] [its|the|the resulting] {key}.", key=spoken(key))
        return goal, [*lines, f"{name} = {call}", f"answer({name}[{literal(key)}])"]

    def _as_given(self, known: SurveyedTool) -> tuple[str, list[str], str]:
        arguments, words = self._arguments(known)
        verb = self.say("[|||Please ]{verb}", verb=known.action)
        return self._ordered(verb, words), [], known.call(**arguments)

    def _ordered(self, verb: str, words: list[str]) -> str:
        rest, last = ", ".join(words), verb.split()[-1]
        if rest.startswith((f"{last} ", "to ")) or not rest:
            return f"{verb} {rest.removeprefix(f'{last} ')}".strip() + "."
        return f"{verb}{self.pick([' ', ': ', ' for '])}{rest}."

    def _looked_up(self, known: SurveyedTool) -> tuple[str, list[str], str]:
        name, one = self.pick(known.required[:1]), self.one()
        key = self.pick(each for each in one.fields(is_label) if one.samples[0][each] in known.values.get(name, ()))
        arguments, words = self._arguments(known, skip=name)
        goal = self._ordered(known.action, ["to " * (name == "to") + one.phrase, *words])
        return goal, list(one.lines), known.call(**arguments, **{name: one.read(key)})

    def _relative(self, known: SurveyedTool) -> tuple[str, list[str], str]:
        """A change whose new value is worked out from the present one."""
        getter = self.pick(each for each in self.getters if each.required[0] in known.required)
        one = self.by_key(getter)
        key = self.pick(each for each in one.fields(is_number) if {each, *getter.required} == set(known.required))
        amount = self.pick([1, 2, 3, 4, 5, 8, 10, 12, 20, 25])
        words, value = self.pick(
            [
                (
                    "[Raise|Increase|Put up] {it} by {n}%, rounded to two decimals.",
                    f"round({one.read(key)} * {(100 + amount) / 100}, 2)",
                ),
                (
                    "[Lower|Cut|Reduce] {it} by {n}%, rounded to two decimals.",
                    f"round({one.read(key)} * {(100 - amount) / 100}, 2)",
                ),
                ("[Raise {it} by {n}|Add {n} to {it}].", f"{one.read(key)} + {amount}"),
                ("[Lower {it} by {n}|Take {n} off {it}].", f"{one.read(key)} - {amount}"),
            ]
        )
        [identity] = one.given
        call = known.call(**{getter.required[0]: identity, key: value})
        return self.say(words, it=self._of(key, one), n=amount), list(one.lines), call
