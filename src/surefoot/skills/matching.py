"""Whether a goal is a solved one with other values, for a plan that only reads. Anything unsure is no match."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from surefoot.errors import SurefootError
from surefoot.plan.library import words as word_set
from surefoot.skills.normalize import Word, Wording, is_code, wording_of
from surefoot.skills.skill import Parameter, Skill
from surefoot.skills.trees import Use, Uses
from surefoot.tools.catalog import Catalog
from surefoot.util.json_schema import forms_of
from surefoot.util.tokenize import FILLER

LONGEST_GOAL = 2000  # Characters.
_LONGEST_VALUE = 8  # Words.
_MOST_TRIES = 2000
# Words that change what is asked, wherever they stand. None of them is ever taken for a value.
_OPERATORS = FILLER | word_set(
    "none never neither nothing nobody without except excluding unless only every everything everyone everybody "
    "everywhere anything anyone something someone other others else same rest half twice double total overall average "
    "sum more most less least fewer fewest above below over under between within since until up down off out "
    "today yesterday tomorrow now last previous latest recent current new old top bottom best worst many much few "
    "several various whole entire either another ascending descending true false yes"
)
_ITEM = r"""["'`]?[\w-]+["'`]?"""
_LISTING = re.compile(rf"{_ITEM}(?:(?:,\s*(?:or\s+|and\s+)?|\s+(?:or|and)\s+|\s*[|/]\s*){_ITEM})+")


@dataclass(frozen=True)
class Match:
    """The values that a goal gives a skill's parameters, and which of them are guesses."""

    inputs: dict[str, Any]
    guesses: list[str]  # Words that only look like values. The plan is given up if it finds nothing for them.


class _Slot:
    """A parameter's place in the goal, and what may fill it."""

    def __init__(self, parameter: Parameter, first: Word, plan: Uses) -> None:
        self.parameter = parameter
        self._first = first
        # The planner may have judged such a value itself, as in "I cannot pay 40000".
        self._is_tied = parameter._tied or plan.is_only_quoted(parameter.name)
        arguments = [use for use in plan.of_name(parameter.name) if use.tool and use.is_whole]
        is_argument = any(not use.is_prose for use in arguments)
        example = parameter.example
        listed = [each for use in arguments for each in _choices(use, example)] if isinstance(example, str) else []
        self._known = {each.casefold(): each for each in (*parameter._known, *listed)}
        self._is_closed = bool(listed) or (len(parameter._known) > 1 and not is_argument)
        is_id = isinstance(example, str) and is_code(example) and re.search(r"_(?:id|number|code)\d*$", parameter.name)
        self.nouns = set(re.findall(r"[a-z]{3,}", parameter.name)) if is_id else set()

    def read(self, text: str, words: Sequence[Word]) -> tuple[Any, bool] | None:
        """The value that these words are, and whether that is sure."""
        parameter, example, first = self.parameter, self.parameter.example, words[0]
        if text == parameter._said or (parameter._said.islower() and text.lower() == parameter._said):
            return example, True
        if not isinstance(example, str):
            number = first.number if len(words) == 1 else None
            return None if number is None or (self._is_tied and number != example) else (number, True)
        if self._is_tied or (len(words) > 1 and any(word.quoted for word in words)):
            return None
        if not (first.quoted and self._first.quoted) and not self._may_be_value(text, words):
            return None
        if len(parameter._said) > len(example):  # The goal had it in the plural.
            text = text[:-1] if text.endswith("s") else ""
        if text.casefold() in self._known:
            return self._known[text.casefold()], True
        if not parameter._said.startswith(example):  # The planner changed its case.
            case = next((each for each in (str.lower, str.upper, str.title) if each(example) == example), None)
            text = case(text) if case else ""
        if not text or (self._is_closed and not is_code(example)):
            return None
        if first.quoted and self._first.quoted:
            return text, True
        if is_code(example):
            return (text, True) if len(words) == 1 and _is_same_kind(text, example) else None
        if _style(text) != _style(example) or re.search(r"(?<=\w{3})est$|^non-?|^un\w+ed$", text):
            return None
        return text, False

    def _may_be_value(self, text: str, words: Sequence[Word]) -> bool:
        example = self.parameter.example
        if is_code(example) or not example.islower():
            forms = {word.form.lower() for word in words[len(words) > 1 and words[0].text in ("New", "Old") :]}
            return text.casefold() in self._known or _OPERATORS.isdisjoint(forms)
        # "Refund" for "cancel" is another goal, even where one tool takes either.
        return not self._first.leads and _OPERATORS.isdisjoint([example, text.casefold()])


def _choices(use: Use, example: str) -> list[str]:
    """The values that a tool lists for a parameter, in its schema or in words, if the example is among them."""
    assert use.tool
    schema = use.tool._parameters.schemas.get(use.name)
    schema = schema if isinstance(schema, dict) else {}
    parts = [*forms_of(schema, use.tool.parameters), *use.tool.parameters.get("$defs", {}).values()]
    lists = [part.get("enum", []) for part in parts if isinstance(part, dict)]
    for found in _LISTING.findall(f"{schema.get('description', '')}. {use.tool.description}"[:4000]):
        lists.append([each for each in re.findall(r"[\w-]+", found) if each not in ("or", "and")])
    return next(([each for each in listed if isinstance(each, str)] for listed in lists if example in listed), [])


def _style(text: str) -> str:
    """One small word, a code in capitals, or a name of any length."""
    if re.fullmatch(r"[^\W\d_]+", text) and (text.islower() or text.isupper()):
        return "word" if text.islower() else f"{len(text)} capitals"
    is_name = all(each[0].isupper() or each == "&" for each in text.split()) and not re.search(r"[\d,;:!?]", text)
    return "name" if is_name else text


def _is_same_kind(text: str, example: str) -> bool:
    """Whether two ids, addresses or files are alike: "C7" is like "C1", "S1" is not, "TEA-12" is like "COF-1"."""
    if "@" in example:
        return bool(re.fullmatch(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", text))
    if file := re.fullmatch(r"[^:]*\w(\.[a-z]\w{0,7})", example):
        return text.endswith(file[1]) and ":" not in text

    def shape(each: str) -> str:
        each = re.sub(r"[A-Z]+(?=[-_]\w)", lambda found: "A" * len(found[0]), each)
        return re.sub(r"\d+", "9" if re.search(r"[^\W\d]", each) else lambda found: "9" * len(found[0]), each)

    return shape(text) == shape(example)


def match(skill: Skill, wording: Wording, catalog: Catalog) -> Match | None:
    """Match a goal against a skill's. None unless it differs only in its values."""
    if max(len(skill.goal), len(wording.goal)) > LONGEST_GOAL or not wording.words:
        return None
    solved = wording_of(skill.goal)
    if solved.opener != wording.opener and not (solved.opener and wording.opener):
        return None
    if (pattern := _pattern(skill, solved, catalog)) is None:
        return None
    found = list(islice(_Fit(pattern, wording).ways(0, 0, {}), 2))
    if len(found) != 1:
        return None
    try:
        inputs = skill._inputs({name: value for name, (value, _) in found[0].items()}, catalog)
    except SurefootError:
        return None
    return Match(inputs, [value for value, is_sure in found[0].values() if not is_sure])


def _pattern(skill: Skill, solved: Wording, catalog: Catalog) -> list[str | _Slot] | None:
    uses, slots, taken = skill._uses(catalog), {}, set[int]()
    for parameter in sorted(skill.parameters, key=lambda each: -len(each._said)):
        spans = solved.find(parameter._said)
        if not isinstance(parameter.example, str):
            spans = [(at, at + 1) for at, word in enumerate(solved.words) if word.number == parameter.example]
        if not (spans := [span for span in spans if taken.isdisjoint(range(*span))]):
            return None
        for start, end in spans:
            taken.update(range(start, end))
            slots[start] = _Slot(parameter, solved.words[start], uses)
    pattern: list[str | _Slot] = []
    for index, word in enumerate(solved.words):
        if index in slots:
            pattern.append(slots[index])
        elif index not in taken and not _names_next(solved.words, index, slots.get(index + 1)):
            pattern.append(word.form)
    return pattern


def _names_next(words: Sequence[Word], index: int, slot: _Slot | None) -> bool:
    """Whether the word only says what kind of id follows, as "order" does in "refund order O1001"."""
    is_verb = words[index].leads or not index or words[index - 1].form in ("and", "to", "or", "not", "we", "i")
    return slot is not None and words[index].form in slot.nouns and not is_verb


class _Fit:
    """Fits a goal's words to a skill's pattern."""

    def __init__(self, pattern: Sequence[str | _Slot], wording: Wording) -> None:
        self._pattern = pattern
        self._wording = wording
        self._tries = 0

    def ways(self, at: int, index: int, values: dict[str, tuple[Any, bool]]) -> Iterator[dict[str, tuple[Any, bool]]]:
        """Each way in which the words from `index` on fit the pattern from `at` on."""
        pattern, words = self._pattern, self._wording.words
        while at < len(pattern) and index < len(words) and pattern[at] == words[index].form:
            at, index = at + 1, index + 1
        if at == len(pattern) and index == len(words):
            yield values
        if at == len(pattern) or index == len(words) or not isinstance(slot := pattern[at], _Slot):
            return
        index += _names_next(words, index, slot)
        for end in range(index + 1, min(index + _LONGEST_VALUE, len(words)) + 1):
            self._tries += 1
            value = slot.read(self._wording.text(index, end), words[index:end]) if self._tries < _MOST_TRIES else None
            if value and values.get(slot.parameter.name, value) == value:
                yield from self.ways(at + 1, end, values | {slot.parameter.name: value})
