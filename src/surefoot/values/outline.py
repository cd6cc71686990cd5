"""The shape of values with their contents left out, as plain data that can be kept and merged.

An outline maps each form that was seen to its detail: a type's name to None, "list" and "map" to the outline of their
items, and "record" to the outline of each field. A field that is sometimes left out has the form "absent".
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import islice
from typing import Any

from surefoot.values.types import Record

Outline = dict[str, Any]
# Words, with one short number at most, as in "sha256" or "p95_ms". Other keys are data, such as addresses or ids.
_FIELD = re.compile(r"(?=.{1,40}$)[A-Za-z_@$][A-Za-z_-]*(?:[0-9]{1,3}[A-Za-z_-]*)?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FIELD_WORDS = """id key name type kind status state title label text body message description summary content value
data result item row record error ok code count total size amount price currency date time created updated start end
url path email phone address city country user author version page next"""
# Too weak a sign for the keys beside them. But keys made of these alone tell nothing of anyone, even if they are data.
_MEASURE_WORDS = """x y z width height depth length weight area volume radius top bottom left right lat lon lng latitude
longitude altitude min max minimum maximum mean median average avg sum std low high open close first last year month
week day hour minute second duration offset limit index score rate ratio percent quantity qty net gross tax fee cost
balance debit credit used free available passed failed skipped added removed input output source target from to"""
_MOST_FIELDS = 40
_MOST_ITEMS = 10
_DEEPEST = 5
_LONGEST_TEXT = 1500


def outline(value: Any, described: Collection[str] = ()) -> Outline:
    """A value's outline.

    `described` are the words of whatever describes the value, among which its fields' names are likely to be.
    """
    room = 2000  # Of parts to look at.
    field_words = _stems([*_FIELD_WORDS.split(), *described])

    def of(part: Any, depth: int, siblings: Sequence[Any] = ()) -> Outline:
        nonlocal room
        room -= 1
        if not isinstance(part, list | dict) or depth == _DEEPEST or room < 0:
            return {"None" if part is None else type(part).__name__: None}
        if isinstance(part, dict) and _is_record(part, siblings, field_words):
            return {"record": {key: of(item, depth + 1) for key, item in part.items()}}
        items = list(islice(part.values() if isinstance(part, dict) else part, _MOST_ITEMS))
        inner = reduce(merged, (of(item, depth + 1, items) for item in items), dict[str, Any]())
        return {"map" if isinstance(part, dict) else "list": inner}

    return of(value, 0)


def _is_record(value: dict[Any, Any], siblings: Sequence[Any], field_words: set[str]) -> bool:
    """Whether there is a sign that its keys are the names of fields. With none, they are taken for data."""
    if not 0 < len(value) <= _MOST_FIELDS or not all(isinstance(key, str) and _FIELD.fullmatch(key) for key in value):
        return False
    if isinstance(value, Record):
        return True  # Its class names them.
    if sum(isinstance(each, dict) and each.keys() == value.keys() for each in siblings) > 1:
        return True  # It is one of several rows.
    if len({float if type(item) is int else type(item) for item in value.values() if item is not None}) > 1:
        return True  # A map's values are all of one type.
    words = {key: _stems(_WORD.findall(key)) for key in value}
    others = [key for key in value if words[key].isdisjoint(field_words)]
    if len(others) < len(value) and not any(key[0].isupper() for key in others):
        return True
    measures = _stems(_MEASURE_WORDS.split())
    return len(value) > 1 and all(key.islower() and words[key] <= measures for key in value)


def _stems(words: Iterable[str]) -> set[str]:
    return {word.lower().removesuffix("s") for word in words}


def merged(first: Outline, second: Outline) -> Outline:
    """The outline that covers both."""
    both = first | second
    for form in first.keys() & second.keys() & {"list", "map"}:
        both[form] = merged(first[form], second[form])
    are_alike = True
    if "record" in first and "record" in second:
        one, other, absent = first["record"], second["record"], {"absent": None}
        both["record"] = {key: merged(one.get(key, absent), other.get(key, absent)) for key in one | other}
        are_alike = any("absent" not in each for each in both["record"].values()) and len(one | other) <= _MOST_FIELDS
    if "record" in both and (both.get("map") or not are_alike):  # Its keys turn out to be data.
        items = reduce(merged, both.pop("record").values(), both.get("map", {}))
        both["map"] = {form: detail for form, detail in items.items() if form != "absent"}
    return both


def outline_text(shape: Outline, depth: int = _DEEPEST + 1) -> str:
    """An outline written like a type annotation, with as many levels as fit."""
    text = _text(shape, depth)
    return text if len(text) <= _LONGEST_TEXT or depth == 1 else outline_text(shape, depth - 1)


def _text(shape: Outline, depth: int) -> str:
    forms = []
    for form, detail in shape.items():
        if form == "record" and depth:
            forms.append("{" + ", ".join(f'"{key}": {_field(each, depth - 1)}' for key, each in detail.items()) + "}")
        elif form in ("record", "list", "map"):
            kind, keys = ("list", "") if form == "list" else ("dict", "Any, ")
            forms.append(f"{kind}[{keys}{_text(detail, depth - 1)}]" if detail and depth else kind)
        elif form != "absent":
            forms.append(form)
    return " | ".join(dict.fromkeys(forms))


def _field(shape: Outline, depth: int) -> str:
    return f"NotRequired[{_text(shape, depth)}]" if "absent" in shape else _text(shape, depth)
