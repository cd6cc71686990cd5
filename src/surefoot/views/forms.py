"""Forms made from JSON Schemas. The page draws their fields, and sends back what was typed, which is read here.

What is typed is JSON: text for a box, a position for a choice, and a list for a field that has parts. An item that has
been taken out of a list leaves `false` in its place, so that the others keep their paths.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from surefoot.formatting import legible
from surefoot.util.json_schema import Schema, choices_of, flattened, forms_of, options_of, properties_of, types_of
from surefoot.values.codec import readable, same
from surefoot.values.types import Row
from surefoot.views.values import Data
from surefoot.views.wording import in_words, label

Path = tuple[int, ...]
_DEEPEST = 6  # Fields within fields. Below that, JSON is typed.
_ABSENT: Any = object()
_RULES = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "{} or more characters long",
    "maxLength": "{} or fewer characters long",
    "pattern": "in the form {}",
    "minItems": "a list of {} or more",
    "maxItems": "a list of {} or fewer",
    "uniqueItems": "a list with no repeats",
}


class _Fault(Exception):
    """What is wrong with one field, in words for the person who filled it in."""


class Form:
    """The fields for a value of one type. Given a value to amend, it gives back each untouched part as it was."""

    def __init__(self, schema: Any, root: Schema | None = None, title: str = "", value: Any = _ABSENT) -> None:
        """Raises LookupError if the value is not one that can be typed."""
        self.is_amending = value is not _ABSENT
        self.faults: list[Data] = []
        self._root = schema if root is None else root
        self._kept: dict[tuple[Path, str], Any] = {}  # By what stands for each in the form.
        self._top = self._field(schema, title, ())
        if isinstance(self._top, _Json) and (own := _SCHEMAS.get(type(value))):
            self._top = self._field(own, title, ())
        try:
            self._typed = self.typed(self._top, value, ())
        except LookupError:
            self._top = _Json(label=title)
            self._typed = self.typed(self._top, value, ())

    def data(self) -> Data:
        return {"field": legible(self._top.data()), "typed": self._typed}

    def read(self, typed: Any) -> Any:
        """The value. It counts only if there are then no `faults`, each of which has the `path` to its field."""
        self.faults = []
        return self.value(self._top, typed, ())

    def typed(self, part: "_Field", value: Any, path: Path) -> Any:
        if value is _ABSENT and not self.is_amending and "default" in part.schema:
            with suppress(LookupError):
                return self.typed(part, part.schema["default"], path)
        typed = part.blank(self, path) if value is _ABSENT or value is None else part.typed(self, value, path)
        if self.is_amending:
            self._kept[path, _key(typed)] = value
        return typed

    def value(self, part: "_Field", typed: Any, path: Path) -> Any:
        if self.is_untouched(part, typed, path):
            return self._kept[path, _key(typed)]
        if is_blank(typed) and (part.is_nullable or part.may_be_absent):
            return None if part.is_nullable else _ABSENT
        try:
            faults, value = len(self.faults), part.read(self, typed, path)
            if len(self.faults) == faults:
                _require_rules(part.schema, value)
        except _Fault as fault:
            self.faults.append({"path": path, "text": legible(str(fault))})
            return None
        return value

    def is_untouched(self, part: "_Field", typed: Any, path: Path) -> bool:
        kept = self._kept.get((path, _key(typed)), self)
        return kept is not self and (kept is not _ABSENT or part.may_be_absent)

    def _field(self, schema: Any, title: str, within: tuple[int, ...]) -> "_Field":
        options, inner = list(options_of(schema, self._root, set())), (*within, id(schema))
        is_open = not (options and all(options)) or id(schema) in within or len(within) > _DEEPEST
        branches: list[_Field] = [_Json()] if is_open else list(self._branches(options, inner))
        made = _Either(branches) if branches[1:] else branches[0]
        own = schema if isinstance(schema, dict) else {}
        made.label = title
        made.schema = made.schema | {key: own[key] for key in ("description", "default") if key in own}
        parts = forms_of(schema, self._root)
        made.is_nullable = any("null" in types_of(each) or None in choices_of(each) for each in parts)
        return made

    def _branches(self, options: list[Schema], within: tuple[int, ...]) -> Iterator["_Field"]:
        chosen = [each for each in options if choices_of(each) or each["type"] == "boolean"]
        scalars = [each for each in options if each not in chosen and each["type"] not in ("array", "object")]
        if chosen:
            yield _Choice([*{repr(pair[1]): pair for each in chosen for pair in _choices(each)}.values()])
        if scalars:
            yield _Box(scalars, schema=scalars[0] if len(scalars) == 1 else {})
        for each in (each for each in options if each not in chosen and each not in scalars):
            yield self._array(each, within) if each["type"] == "array" else self._object(each, within)

    def _array(self, schema: Schema, within: tuple[int, ...]) -> "_Field":
        items = schema.get("prefixItems") or schema.get("items")
        if isinstance(items, list):
            return _Tuple([self._field(each, f"Part {number}", within) for number, each in enumerate(items, 1)])
        item = self._field(items, "", within)
        return _Ticks(item, schema=schema) if isinstance(item, _Choice) else _List(item, schema=schema)

    def _object(self, schema: Schema, within: tuple[int, ...]) -> "_Field":
        whole, parts = flattened(schema, self._root), {}
        required = whole["required"] if isinstance(whole.get("required"), list) else ()
        for name, each in properties_of(whole).items():
            title = each.get("title") if isinstance(each, dict) else None
            parts[name] = self._field(each, str(title or label(name)), within)
            parts[name].may_be_absent = name not in required
        if parts:
            return _Record(parts, schema=schema)
        key = _Box([{"type": "string"}], label="Name")
        return _Map(_Tuple([key, self._field(whole.get("additionalProperties"), "Value", within)]))


def is_blank(typed: Any) -> bool:
    if isinstance(typed, dict):
        return is_blank(typed.get("typed"))
    return all(map(is_blank, typed)) if isinstance(typed, list) else typed is None or not str(typed).strip()


def _key(typed: Any) -> str:
    return "" if is_blank(typed) else json.dumps(typed, sort_keys=True)


def _choices(schema: Schema) -> list[tuple[str, Any]]:
    values = [each for each in choices_of(schema) or [True, False] if each is not None]
    names = [schema.get("title")] if "const" in schema else schema.get("enumNames") or ()
    names = names if len(names) == len(values) else [None] * len(values)
    return [(str(name or in_words(value)), value) for name, value in zip(names, values, strict=True)]


def _rules(schema: Schema) -> Iterator[tuple[str, str]]:
    for keyword, words in _RULES.items():
        if schema.get(keyword) is not None and schema[keyword] is not False:
            yield keyword, words.format(schema[keyword])


def _require_rules(schema: Schema, value: Any) -> None:
    from surefoot.tools.validation import Validator

    for keyword, words in _rules(schema):
        if Validator({keyword: schema[keyword]}).faults(value):
            raise _Fault(f"This must be {words}.")


def _listed(typed: Any, length: int | None = None) -> list[Any]:
    if typed is None:
        return [None] * (length or 0)
    if not isinstance(typed, list) or length not in (None, len(typed)):
        raise _Fault("This form is out of date. Load the page again.")
    return typed


def _require(fits: object) -> None:
    if not fits:
        raise LookupError("the value does not fit the field")


# Reading one box


_NUMBER = re.compile(r"[-+]?([0-9]{1,300}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_SCHEMAS: dict[type, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "number"},
    float: {"type": "number"},
    Decimal: {"type": "number", "format": "decimal"},
}


def _decimal(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError(text)
    return Decimal(text)


def _integer(text: str) -> int:
    if (number := _decimal(text)) != int(number):
        raise ValueError(text)
    return int(number)


def _number(text: str) -> float:
    number = _decimal(text)
    return int(number) if text.lstrip("+-").isdigit() else float(number)


def _iso(kind: type[date] | type[time]) -> Callable[[str], str]:
    return lambda text: kind.fromisoformat(text).isoformat()


# By format or type: the page's control, how its text is read, and what to ask for when it cannot be.
_READERS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "decimal": ("number", _decimal, "a number, such as 1250.50"),
    "integer": ("number", _integer, "a whole number, such as 12"),
    "number": ("number", _number, "a number, such as 1250.5"),
    "date": ("date", _iso(date), "a date"),
    "date-time": ("datetime-local", _iso(datetime), "a date and a time"),
    "time": ("time", _iso(time), "a time"),
}


# The kinds of field


@dataclass(kw_only=True)
class _Field:
    """One field of a form. `typed` raises LookupError for a value that it cannot hold, and `read` raises _Fault."""

    label: str = ""
    schema: Schema = field(default_factory=dict)
    is_nullable: bool = False
    may_be_absent: bool = False

    def data(self) -> Data:
        rules = ", and ".join(words for keyword, words in _rules(self.schema) if keyword != "pattern")
        hints = [str(self.schema.get("description") or ""), rules and f"{rules[0].upper()}{rules[1:]}."]
        is_optional = self.is_nullable or self.may_be_absent
        return {"label": self.label, "hint": " ".join(filter(None, hints)), "is_optional": is_optional} | self.control()

    def control(self) -> Data:
        raise NotImplementedError

    def blank(self, form: Form, path: Path) -> Any:
        return None

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        raise NotImplementedError

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        raise NotImplementedError


@dataclass
class _Box(_Field):
    """Text, a number or a date. Where there is a choice, text is a number only if it is written as one would be."""

    options: list[Schema]
    has_crlf: bool = False  # A browser gives plain line feeds for those.

    @property
    def _kinds(self) -> set[str]:
        return {str(each.get("format") if each.get("format") in _READERS else each["type"]) for each in self.options}

    def control(self) -> Data:
        controls = {_READERS[kind][0] if kind in _READERS else "text" for kind in self._kinds}
        return {"kind": "box", "control": controls.pop() if len(controls) == 1 else "text"}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        _require(not isinstance(value, bytes | bool))
        text = to_jsonable_python(value, fallback=lambda _: None)
        _require(isinstance(text, str | int | float))
        self.has_crlf |= "\r\n" in str(text)
        return str(text).replace("\r\n", "\n") or None

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        text, readers = str(typed or ""), [reader for kind, reader in _READERS.items() if kind in self._kinds]
        takes_text = len(readers) < len(self._kinds)
        if not (text.strip() or (takes_text and form.is_amending)):
            raise _Fault("Fill this in.")
        for _, read, _ in readers:
            with suppress(ValueError):
                if str(value := read(text.strip())) == text or not takes_text:
                    return value
        if not takes_text:
            raise _Fault(f"Enter {readers[-1][2]}{', with no commas' * (',' in text)}.")
        return text.replace("\n", "\r\n") if self.has_crlf else text


@dataclass
class _Json(_Field):
    """A value of no known type."""

    def control(self) -> Data:
        return {"kind": "box", "control": "text"}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        _require(same(readable(value), value))
        is_plain = isinstance(value, str) and value.strip() and self._parsed(value) == value
        return value if is_plain else json.dumps(readable(value), ensure_ascii=False)

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        if is_blank(typed):
            raise _Fault("Fill this in.")
        if isinstance(value := self._parsed(str(typed)), str) and value == typed and value.lstrip()[0] in "[{":
            raise _Fault("This begins like JSON, but is not. Mend it, or put it in double quotes to send it as text.")
        return value

    def _parsed(self, text: str) -> Any:
        try:
            return json.loads(text, parse_constant=_number, parse_float=_number)
        except (ValueError, RecursionError):
            return text


@dataclass
class _Choice(_Field):
    options: list[tuple[str, Any]]

    def control(self) -> Data:
        return {"kind": "choice", "options": [name for name, _ in self.options]}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        return [index for index, (_, each) in enumerate(self.options) if same(each, value)][:1].pop()

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        if type(typed) is not int or not 0 <= typed < len(self.options):
            raise _Fault("Choose one.")
        return self.options[typed][1]


@dataclass
class _List(_Field):
    item: _Field

    def control(self) -> Data:
        return {"kind": "list", "item": self.item.data()}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        _require(isinstance(value, list | tuple | set | frozenset))
        return [form.typed(self.item, each, (*path, index)) for index, each in enumerate(value)] or None

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        return [value for _, value in self.rows(form, typed, path)]

    def rows(self, form: Form, typed: Any, path: Path) -> Iterator[tuple[int, Any]]:
        for index, each in enumerate(_listed(typed)):
            if each is not False and (not is_blank(each) or form.is_untouched(self.item, each, (*path, index))):
                yield index, form.value(self.item, each, (*path, index))


@dataclass
class _Ticks(_List):
    """A list of choices."""

    def control(self) -> Data:
        return self.item.control() | {"kind": "ticks"}


@dataclass
class _Map(_List):
    """A dict, as a list of names and values."""

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        _require(isinstance(value, dict))
        return super().typed(form, list(value.items()), path)

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        found = {}
        for index, (key, value) in self.rows(form, typed, path):
            if key is not None and key in found:
                form.faults.append({"path": (*path, index, 0), "text": "This name is here twice."})
            found[key] = value
        return found


@dataclass
class _Tuple(_Field):
    parts: list[_Field]

    def control(self) -> Data:
        return {"kind": "record", "parts": [part.data() for part in self.parts]}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        _require(isinstance(value, list | tuple) and len(value) == len(self.parts))
        return [form.typed(part, value[index], (*path, index)) for index, part in enumerate(self.parts)]

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        pairs = enumerate(zip(self.parts, _listed(typed, len(self.parts)), strict=True))
        return [form.value(part, each, (*path, index)) for index, (part, each) in pairs]


class _Record(_Tuple):
    def __init__(self, parts: dict[str, _Field], schema: Schema) -> None:
        super().__init__(list(parts.values()), schema=schema)
        self.names = list(parts)

    def blank(self, form: Form, path: Path) -> Any:
        """It shows its fields' defaults, unless leaving it blank is an answer."""
        return None if self.is_nullable or self.may_be_absent else self.typed(form, {}, path)

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        value = value.by_name() if isinstance(value, Row) else value
        _require(isinstance(value, dict) and value.keys() <= set(self.names))
        return super().typed(form, [value.get(name, _ABSENT) for name in self.names], path)

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        pairs = zip(self.names, super().read(form, typed, path), strict=True)
        return {name: value for name, value in pairs if value is not _ABSENT}


@dataclass
class _Either(_Field):
    """A union whose branches need different controls."""

    branches: list[_Field]

    def control(self) -> Data:
        return {"kind": "either", "parts": [each.data() | {"label": _name_of(each)} for each in self.branches]}

    def typed(self, form: Form, value: Any, path: Path) -> Any:
        for index, branch in enumerate(self.branches):
            with suppress(LookupError):
                return {"branch": index, "typed": form.typed(branch, value, (*path, index))}
        raise LookupError("the value fits no branch")

    def read(self, form: Form, typed: Any, path: Path) -> Any:
        index = typed.get("branch") if isinstance(typed, dict) else None
        if type(index) is not int or not 0 <= index < len(self.branches):
            raise _Fault("Choose one.")
        return form.value(self.branches[index], typed.get("typed"), (*path, index))


def _name_of(branch: _Field) -> str:
    if isinstance(branch, _Tuple):
        return label(str(branch.schema.get("title", ""))) or ", ".join(part.label for part in branch.parts)
    return {_Choice: "One of these", _Box: "One value", _Map: "Names and values"}.get(type(branch), "A list")
