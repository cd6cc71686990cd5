"""What a synthetic goal is about: one record or several, with the words for it and the lines that fetch it."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from surefoot.tools.annotations import literal
from surefoot.tools.names import identifier
from surefoot.training.survey import Record, SurveyedTool, is_label, is_number, is_plain, records_in, say, spoken
from surefoot.util.english import plural, singular

T = TypeVar("T")


class DeadEnd(Exception):
    """These tools have nothing for the choices made so far."""


@dataclass(frozen=True)
class Subject:
    """A record or a list of them that a goal can be about."""

    phrase: str
    lines: tuple[str, ...]
    name: str  # The plan's name for it.
    noun: str
    samples: Sequence[Record]
    given: frozenset[str] = frozenset()  # Values that the goal itself states, which are not worth asking for.

    def fields(self, holds: Callable[[Any], bool]) -> list[str]:
        return [
            key
            for key, value in self.samples[0].items()
            if holds(value) and literal(value) not in self.given and all(key in each for each in self.samples)
        ]

    def read(self, key: str) -> str:
        return f"{self.name}[{literal(key)}]"

    def then(self, phrase: str, noun: str, text: str, samples: Sequence[Record], *, many: bool) -> "Subject":
        name = identifier((plural(noun) if many else noun).replace(" ", "_"))
        return replace(
            self, phrase=phrase, lines=(*self.lines, f"{name} = {text}"), name=name, noun=noun, samples=samples
        )


_NOTHING = Subject("", (), "", "", ())


def _is_record(result: Any) -> bool:
    return isinstance(result, dict) and bool(records_in(result))


def sample_of(getter: SurveyedTool) -> Record:
    return next(dict(result) for _, result in getter.calls if _is_record(result))


class Subjects:
    """Picks subjects at random from what the survey has found."""

    def __init__(self, known: Sequence[SurveyedTool], rng: random.Random) -> None:
        self.rng = rng
        self.known = known
        self.getters = [each for each in known if self._gives(each, dict) and len(each.required) == 1]
        self.listers = [each for each in known if self._gives(each, list)]

    @staticmethod
    def _gives(known: SurveyedTool, kind: type) -> bool:
        return any(isinstance(result, kind) and records_in(result) for _, result in known.calls)

    def pick(self, options: Iterable[T]) -> T:
        if not (options := list(options)):
            raise DeadEnd
        return self.rng.choice(options)

    def say(self, template: str, /, **values: object) -> str:
        return say(self.rng, template, **values)

    def near(self, value: float) -> int:
        """A round number of about that size."""
        if value != value or abs(value) >= 1e12:
            return 1
        return max(int(float(f"{abs(float(value)) * self.rng.uniform(0.6, 1.4):.2g}")), 1)

    # One record

    def one(self) -> Subject:
        [find] = self.rng.choices([self.by_key, self._by_label, self._linked, self._extreme], [10, 4, 5, 2])
        return find()

    def by_key(self, getter: SurveyedTool | None = None) -> Subject:
        getter = getter or self.pick(self.getters)
        [key] = getter.required
        arguments, result = self.pick(call for call in getter.calls if len(call[0]) == 1 and _is_record(call[1]))
        is_own = spoken(key).startswith(getter.noun) or key == "id"
        template = "[{noun} {value}|{noun} {value}|{value}]" if is_own else "[{value}|{value}|{key} {value}]"
        phrase = self.say(template, noun=getter.noun, key=spoken(key), value=arguments[key])
        start = replace(_NOTHING, given=frozenset({literal(arguments[key])}))
        return start.then(phrase, getter.noun, getter.call_with(arguments), [result], many=False)

    def _by_label(self) -> Subject:
        """A record, found by a field that tells the records apart but that no tool takes."""
        every = self._every(self.pick(each for each in self.listers if not each.required))
        taken = {literal(value) for getter in self.getters for value in getter.values[getter.required[0]]}
        key = self.pick(
            key
            for key in every.fields(is_label)
            if len({str(each[key]) for each in every.samples}) == len(every.samples)
            and not any(literal(each[key]) in taken or len(str(each[key])) > 40 for each in every.samples)
        )
        record = self.pick(each for each in every.samples if is_label(each[key]))
        is_name = spoken(key).split()[-1] in ("name", "title")
        template = (
            "[{value}|{value}|{value}|the {noun} [called |named |]{value}]"
            if is_name
            else "the {noun} with {key} {value}"
        )
        if not is_name and self.rng.random() < 0.7:
            raise DeadEnd
        phrase = self.say(template, noun=every.noun, key=spoken(key), value=record[key])
        text = f"next(x for x in {every.name} if x[{literal(key)}] == {literal(record[key])})"
        return replace(every, given=frozenset({literal(record[key])})).then(
            phrase, every.noun, text, [record], many=False
        )

    def _linked(self) -> Subject:
        start = self.pick([self.by_key, self.by_key, self._by_label])()
        key, getter = self.pick(self.links(start))
        is_own = not spoken(key).startswith(getter.noun)  # As a product's stock is a part of it.
        template = "{start}" if is_own else "[the {noun} [of|for|on|behind] {start}|{start}'s {noun}]"
        phrase = self.say(template, noun=getter.noun, start=start.phrase)
        text = getter.call(**{getter.required[0]: start.read(key)})
        return start.then(phrase, getter.noun, text, [sample_of(getter)], many=False)

    def links(self, subject: Subject) -> list[tuple[str, SurveyedTool]]:
        """A subject's fields that hold the key of another kind of record, each with the tool that gets that."""
        return [
            (key, getter)
            for key in subject.fields(is_plain)
            for getter in self.getters
            if getter.noun != subject.noun and self._fills(subject, key, getter, getter.required[0])
        ]

    @staticmethod
    def _fills(subject: Subject, key: str, known: SurveyedTool, parameter: str) -> bool:
        is_named = spoken(parameter) in (spoken(key), f"{subject.noun} {spoken(key)}")
        return is_named and (key != "id" or subject.noun == known.noun or parameter != "id")

    def _extreme(self) -> Subject:
        many = self.many()
        key = self.pick(many.fields(is_number))
        function, word = self.pick([("max", "[highest|largest|biggest|greatest]"), ("min", "[lowest|smallest|least]")])
        template = f"[the one with the {word} {{key}} among {{many}}|whichever of {{many}} has the {word} {{key}}]"
        phrase = self.say(template, key=spoken(key), many=many.phrase)
        text = f"{function}({many.name}, key=lambda x: x[{literal(key)}])"
        return many.then(phrase, many.noun, text, many.samples, many=False)

    # Several records

    def many(self) -> Subject:
        kinds: list[Callable[[], Subject]] = [self._listed, self._filtered, self._parts, self._owned]
        return self.rng.choices(kinds, [10, 3, 2, 1])[0]()

    def _every(self, lister: SurveyedTool) -> Subject:
        samples = self.pick(
            rows for arguments, result in lister.calls if not arguments and (rows := records_in(result))
        )
        phrase = self.say("[the|our|all|all the|all our] {nouns}", nouns=plural(lister.noun))
        return _NOTHING.then(phrase, lister.noun, lister.call(), samples, many=True)

    def _listed(self) -> Subject:
        lister = self.pick(self.listers)
        optional = [name for name in lister.values if name not in lister.required]
        names = [*lister.required, *self.rng.sample(optional, min(len(optional), self.pick([0, 1, 1, 1, 1, 2])))]
        if not names:
            return self._every(lister)
        samples = self.pick(rows for _, result in lister.calls if (rows := records_in(result)))
        arguments = {name: self.pick(lister.values[name]) for name in names}
        phrase = plural(lister.noun)
        for name, value in arguments.items():
            phrase = self._narrowed(phrase, name, value, lister, samples[0])
        text = lister.call_with(arguments)
        start = replace(_NOTHING, given=frozenset(map(literal, arguments.values())))
        return start.then(self.say("[the|the|our|all] {it}", it=phrase), lister.noun, text, samples, many=True)

    def _narrowed(self, phrase: str, name: str, value: Any, lister: SurveyedTool, sample: Record) -> str:
        said = spoken(name)
        if name in lister.searches:
            template = (
                '{it} [that mention|mentioning|containing|about|that say|with the word] ["{value}"|"{value}"|{value}]'
            )
        elif said.endswith(" id"):
            template, said = "{it} [of|for|from] [{name} |]{value}", said.removesuffix(" id")
        elif name not in sample:
            template = "{it} {name} {value}"
        elif isinstance(value, str) and value.isalpha() and value.islower():
            template = (
                "[{value} {it}|{value} {it}|{it} [with {name}|whose {name} is|in {name}] {value}|{it} that are {value}]"
            )
        else:
            template = "{it} [with {name}|whose {name} is] {value}"
        return self.say(template, it=phrase, name=said, value=value)

    def _filtered(self) -> Subject:
        many = self._listed()
        key = self.pick(many.fields(lambda value: is_label(value) or is_number(value) or isinstance(value, bool)))
        value, field = self.pick(many.samples)[key], f"x[{literal(key)}]"
        if isinstance(value, bool):
            test, words = (field, "that are {key}") if value else (f"not {field}", "that are not {key}")
        elif is_number(value):
            value, (sign, words) = self.near(value), self.pick(COMPARISONS)
            test, words = f"{field} {sign} {value}", f"[with {{key}}|whose {{key}} is] {words} {{value}}"
        elif is_label(value) and sum(each[key] == value for each in many.samples) > 1:
            sign, words = self.pick([("==", "[with {key}|whose {key} is]")] * 3 + [("!=", "whose {key} is not")])
            test, words = f"{field} {sign} {literal(value)}", f"{words} {{value}}"
        else:
            raise DeadEnd
        if any(key in each.values and each.noun == many.noun for each in self.listers) and " == " in test:
            raise DeadEnd  # The tool can do that itself.
        phrase = self.say(f"{{many}} {words}", many=many.phrase, key=spoken(key), value=value)
        return many.then(phrase, many.noun, f"[x for x in {many.name} if {test}]", many.samples, many=True)

    def _parts(self) -> Subject:
        whole = self.by_key()
        key = self.pick(whole.fields(lambda value: isinstance(value, list) and bool(records_in(value))))
        phrase = self.say("[the {parts} [of|on|in] {whole}|{whole}'s {parts}]", parts=spoken(key), whole=whole.phrase)
        return whole.then(phrase, singular(spoken(key)), whole.read(key), records_in(whole.samples[0][key]), many=True)

    def _owned(self) -> Subject:
        owner = self._by_label()
        key, lister, name = self.pick(
            (key, lister, name)
            for key in owner.fields(is_plain)
            for lister in self.listers
            for name in lister.values
            if lister.noun != owner.noun and set(lister.required) <= {name} and self._fills(owner, key, lister, name)
        )
        phrase = self.say(
            "[the {them} [of|for|from] {owner}|{owner}'s {them}]", them=plural(lister.noun), owner=owner.phrase
        )
        samples = self.pick(rows for _, result in lister.calls if (rows := records_in(result)))
        return owner.then(phrase, lister.noun, lister.call(**{name: owner.read(key)}), samples, many=True)


COMPARISONS = [
    (">", "[above|over|more than|greater than]"),
    ("<", "[below|under|less than]"),
    (">=", "[at least|no less than]"),
    ("<=", "[at most|no more than]"),
]
