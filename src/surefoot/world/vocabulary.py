"""The names that a world knows, and the parser of plain facts as observers, plan files and models write them."""

import ast
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from surefoot.errors import SurefootError
from surefoot.util.english import counted, suggest
from surefoot.world.state import UNKNOWN, Changes, Key, Number, Value, exact, format_fact, native, simplest

_MOST_LISTED = 30
_MOST_BRACKETS = 100  # Tuples are read by recursion.
QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(rf"{QUOTED}|=+|[^\s(),=]+")
_PIECE = re.compile(rf"{_TOKEN.pattern}|[(),]")
_NUMBER = re.compile(r"[+-]?(\d{1,300}/0*[1-9]\d{0,300}|(\d{1,300}\.?\d{0,300}|\.\d{1,300})([eE][+-]?\d{1,3})?)")
CONSTANTS: dict[str, Value | None] = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}


@dataclass
class Vocabulary:
    """A world's names: its facts, tasks, objects and functions."""

    facts: dict[str, int | None] = field(default_factory=dict)  # With their number of arguments, once known.
    tasks: dict[str, int] = field(default_factory=dict)  # Actions too.
    objects: dict[Value, None] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    arities: dict[str, int] = field(default_factory=dict)  # As the rules' texts have them, before those are parsed.
    # The rest is PDDL's, where all is declared.
    closed: bool = False
    numbers: set[str] = field(default_factory=set)
    members: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    types: dict[str, list[tuple[str, tuple[Value, ...]]]] = field(default_factory=dict)  # Of each fact's arguments.

    def declare(self, name: str) -> None:
        if not name.isidentifier():
            raise SurefootError(f"A fact's name must be a Python name, and {name!r:.80} is not.")
        self.facts.setdefault(name, None)

    def use(self, name: str, count: int) -> None:
        """Check a fact's number of arguments, or learn it."""
        known = self.facts.get(name)
        if known is None:
            self.facts[name] = count
        elif known != count:
            raise SurefootError(f"The fact {name!r} takes {counted(known, 'argument')}, not {count}.")


def fold(name: str) -> str:
    return name.lower().replace("-", "_")


def find(name: str, known: Collection[Any]) -> str | None:
    """Look a name up, forgiving case and a hyphen for an underscore."""
    for spelling in (name, name.lower()):
        if spelling in known:
            return spelling
    folded = fold(name)
    near = [each for each in known if isinstance(each, str) and len(each) == len(name) and fold(each) == folded]
    return near[0] if len(near) == 1 else None


def unknown(what: str, name: object, known: Iterable[Any]) -> str:
    """The error message for a name that the world lacks, with a suggestion."""
    names = sorted({each for each in known if isinstance(each, str)})
    listed = f" It has: {', '.join(names)}." if 0 < len(names) <= _MOST_LISTED else ""
    return f"The world has no {what} {name!r:.80}.{suggest(name, names) or listed}"


def words_of(text: str) -> list[str]:
    """Split a fact or a call into words: the same for `(at p1 shop)`, `at(p1, shop)` and `at p1 shop`.

    A tuple among its arguments is one word.
    """
    brackets = text.count("(")
    if "," not in text or (brackets < 2 and "=" not in text) or brackets > _MOST_BRACKETS:
        return _TOKEN.findall(text)
    words: list[str] = []
    opened: list[list[Any]] = []  # For each bracket: its place in the text and in the words, and if it has a comma.
    for piece in _PIECE.finditer(text):
        if piece[0] == "(":
            opened.append([piece.start(), len(words), False])
        elif piece[0] == "," and opened:
            opened[-1][2] = True
        elif piece[0] == ")" and opened:
            start, first, has_comma = opened.pop()
            before = words[:first]
            is_call = not before or text[start - 1].isalnum() or not (opened or before[-1] in ("=", "=="))
            if has_comma and not is_call:
                words[first:] = [text[start : piece.end()]]
        elif piece[0] not in ",)":
            words.append(piece[0])
    return words


def number(word: str) -> Number | None:
    return simplest(Fraction(word)) if _NUMBER.fullmatch(word) else None


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
        try:
            return str(ast.literal_eval(word))
        except (SyntaxError, ValueError):
            return word[1:-1]
    return word


def value_of(word: str) -> Value | None:
    if word.startswith("("):
        return tuple(map(value_of, words_of(f"tuple{word}")[1:]))
    amount = number(word)
    return amount if amount is not None else CONSTANTS.get(word.lower(), unquoted(word))


@dataclass(frozen=True)
class Readings:
    """How to take a sensor's report, by the name of each fact."""

    optional: Collection[str]  # None is a value, and no missing reading.
    numeric: Collection[str] = ()
    flags: Collection[str] = ()
    settled: Collection[str] = ()  # Those of these two sorts, and those that hold objects. The rest may hold anything.
    mixed: Collection[str] = ()  # Of the rest, the numbers for which the rules also expect some text.
    counts: Collection[str] = ()  # Of the flags, those that are only tested for their truth, as a count may be.
    never_true: Collection[str] = ()  # The numbers that are not also given or set as true or false.
    never_false: Collection[str] = ()  # Those of them that are not tested for their truth either.

    def taken(self, name: str, value: Value | None, has_arguments: bool) -> Value | None:
        """The value that a reading stands for, which is unknown if the fact cannot hold it."""
        if value is None:
            return None if name in self.optional else UNKNOWN
        if value is True and name in self.never_true:
            return UNKNOWN
        if value is False and name in self.never_false and not has_arguments:  # In a table, it takes a row out.
            return UNKNOWN
        if name in self.flags and not (name in self.counts and type(value) is int and value > 1):
            return bool(value) if value in (0, 1) else UNKNOWN
        return UNKNOWN if isinstance(value, str) and name in self.numeric else value


class ParsedFacts:
    """Facts parsed from a dict, a list or an object: their `values`, and the names that they give `whole`.

    While a world is being described (`learning`), they may bring new names. `readings` is given for a sensor's.
    """

    def __init__(
        self, given: Any, vocabulary: Vocabulary, learning: bool = False, readings: Readings | None = None
    ) -> None:
        self._words, self._learning, self._readings = vocabulary, learning, readings
        self.values: Changes = {}
        self.whole: set[str] = set()
        self.enumerated: set[str] = set()  # Those of them that are given as lists of what is true.
        self.false: Changes = {}  # The names that are given as False, and may yet turn out to have arguments.
        if dataclasses.is_dataclass(given) and not isinstance(given, type):
            given = dataclasses.asdict(given)
        elif hasattr(given, "model_dump"):
            given = given.model_dump()
        self.listed = not isinstance(given, Mapping)
        if isinstance(given, Mapping):
            for name, value in given.items():
                self._entry(name, value)
        elif isinstance(given, Iterable):
            for fact in [given] if isinstance(given, str) else given:
                self._set(*self._literal(fact))
        else:
            raise SurefootError(
                f'Facts are a dict like {{"fuel": 9}} or a list like ["at(p1, depot)"], not {given!r:.80}.'
            )

    def _entry(self, name: Any, value: Any) -> None:
        if isinstance(name, str) and len(words_of(name)) == 1:
            name = self._name(words_of(name)[0])
            self.whole.add(name)
            if _is_listing(value):
                self.enumerated.add(name)
            count = self._words.facts[name]
            for args, each in _rows(value, self._words.arities.get(name) if count is None else count):
                self._set((name, *args), each)
        else:
            self._set(self._literal(name)[0], None if _is_empty(value) else value)

    def _literal(self, fact: Any) -> tuple[Key, Any]:
        if isinstance(fact, tuple | list) and fact and isinstance(fact[0], str):
            return tuple(fact), True
        words = words_of(fact) if isinstance(fact, str) else []
        value: Value | None = True
        if len(words) > 1 and words[0].lower() == "not":
            words, value = words[1:], False
        elif len(words) > 2 and words[0] == "=":
            words, value = words[1:-1], value_of(words[-1])
        elif len(words) > 2 and words[-2] in ("=", "=="):
            words, value = words[:-2], value_of(words[-1])
        if not words or any(word[0] in "=<>!" for word in words):
            raise SurefootError(f'{fact!r:.80} is not a fact. Write it like "at(p1, depot)" or "fuel = 9".')
        return (words[0], *map(unquoted if self._words.closed else value_of, words[1:])), value

    def _name(self, given: str) -> str:
        if self._learning:
            self._words.declare(given)
        if name := find(given, self._words.facts):
            return name
        fix = "" if self._words.closed else " A fact that no action names must be listed in the world's `facts`."
        raise SurefootError(unknown("fact", given, self._words.facts) + fix)

    def _set(self, key: Key, given: Any) -> None:
        words, name = self._words, self._name(key[0])
        try:
            value, args = exact(given), [exact(arg) for arg in key[1:]]
        except SurefootError as error:
            raise SurefootError(f"The fact {format_fact((name, *key[1:])):.200} cannot be read. {error}") from None
        if UNKNOWN in args:  # It could be about anything.
            args, value = [], UNKNOWN
        elif self._readings:
            value = self._readings.taken(name, value, words.facts[name] != 0)
        if not args and words.facts[name] != 0 and (value is None or value is False or value is UNKNOWN):
            if value is UNKNOWN:
                self.values[name,] = value
            elif value is False:
                self.false[name,] = value
            return  # That goes for all arguments, whatever their number.
        words.use(name, len(key) - 1)
        if words.closed:
            args = [self._object(arg) for arg in args]
            if value not in (None, UNKNOWN) and (name in words.numbers) == isinstance(value, bool | str):
                wanted = "a number" if name in words.numbers else "True or False"
                raise SurefootError(f"The fact {name!r} must be {wanted}, not {given!r:.80}.")
        self.values[name, *args] = value

    def _object(self, given: Value | None) -> str:
        if name := find(str(given), self._words.objects):
            return name
        raise SurefootError(unknown("object", given, self._words.objects))


def _rows(value: Any, count: int | None) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Flatten one name's value into pairs of arguments and value.

    A dict gives values by their arguments, and a list or set gives the arguments of which the fact is true. A tuple
    is several arguments if the fact's `count` has room for them, and otherwise one object.
    """
    if value is None or type(value) in (str, int, bool):
        yield (), value
        return
    if count != 0 and getattr(getattr(value, "dtype", None), "kind", "") == "b" and value.ndim:  # A mask.
        value = dict(zip(itertools.product(*map(range, value.shape)), value.flat, strict=True))
    value = native(value)
    is_tuple = count == 0 and isinstance(value, tuple | list) and len(value) > 0
    if count == 0 and _is_empty(value):  # With no arguments left to list, it says nothing.
        yield (), None
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            first = _arguments(key, None if count is None else count - _depth(inner))
            for rest, each in _rows(inner, None if count is None else count - len(first)):
                yield (*first, *rest), each
    elif not isinstance(value, Iterable) or isinstance(value, str | bytes) or is_tuple:
        yield (), value
    else:
        yield from ((_arguments(native(each), count), True) for each in value)


def _is_empty(value: Any) -> bool:
    return isinstance(value, list | tuple | Set | Mapping) and not value


def _is_listing(value: Any) -> bool:
    return (
        bool(value) and all(map(_is_listing, value.values())) if type(value) is dict else isinstance(value, list | set)
    )


def _depth(value: Any) -> int:
    """The fewest arguments that a dict's value stands for."""
    if isinstance(value, dict):
        return 1 + _depth(next(iter(value.values()), None))
    return isinstance(value, list | set | frozenset)


def _arguments(given: Any, room: int | None) -> tuple[Any, ...]:
    is_several = isinstance(given, tuple | list) and (room is None or len(given) <= room or room > 1)
    return tuple(given) if is_several else (given,)
