"""World states: the facts that are true at one moment, and the exact values that they hold."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from fractions import Fraction
from numbers import Integral
from typing import Any

from surefoot.errors import SurefootError

Number = int | Fraction
Value = bool | int | Fraction | str
Key = tuple[Any, ...]  # A fact's name, then its arguments.
Changes = dict[Key, Value | None]

_WORD = re.compile(r"[^\W\d][\w-]*")
_RESERVED = frozenset({"true", "false", "none", "and", "or", "not", "in", "is", "if", "else", "for"})


class State:
    """An immutable map from facts to values. A fact that is absent is false, or has no value.

    States that descend from one another share a base and hold only their differences from it, so a step costs the
    same however many facts never change.
    """

    __slots__ = ("_base", "_delta", "_hash", "_indexes")

    def __init__(self, values: Mapping[Key, Value | None] | None = None) -> None:
        self._base = {key: value for key, value in (values or {}).items() if value is not None and value is not False}
        self._delta: Changes = {}
        self._indexes: dict[tuple[str, tuple[int, ...]], dict[tuple[Any, ...], list[Key]]] = {}
        self._hash = sum(map(hash, self._base.items()))

    def get(self, key: Key) -> Value | None:
        return self._delta[key] if key in self._delta else self._base.get(key)

    @property
    def values(self) -> dict[Key, Value]:
        return {key: value for key, value in {**self._base, **self._delta}.items() if value is not None}

    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]:
        """The keys of this name that have a value, and that hold `wanted` at `places` (the first argument is 1)."""
        if (index := self._indexes.get((name, places))) is None:
            index = {}
            for key in self._base:
                if key[0] == name:
                    index.setdefault(tuple(key[place] for place in places), []).append(key)
            self._indexes[name, places] = index
        delta = self._delta
        found = [key for key in index.get(wanted, ()) if key not in delta]
        for key, value in delta.items():
            if key[0] == name and value is not None and tuple(key[place] for place in places) == wanted:
                found.append(key)
        return found

    def updated(self, changes: Mapping[Key, Value | None]) -> "State":
        base, delta, total = self._base, self._delta.copy(), self._hash
        for key, value in changes.items():
            first = base.get(key)
            old = delta.pop(key, first)
            value = None if value is False else value
            if old is not None:
                total -= hash((key, old))
            if value is not None:
                total += hash((key, value))
            if value != first:
                delta[key] = value
        state = State.__new__(State)
        state._base, state._delta, state._indexes, state._hash = base, delta, self._indexes, total
        return state

    def differences(self, other: "State") -> Changes:
        """The changes that turn this state into the other."""
        keys = {**self._delta, **other._delta} if self._base is other._base else self.values | other.values
        return {key: other.get(key) for key in keys if self.get(key) != other.get(key)}

    def lines(self) -> list[str]:
        return sorted(format_fact(key, value) for key, value in self.values.items())

    def to_json(self) -> list[list[Any]]:
        """The facts as rows of name, arguments and value. A fraction is a pair, so that it stays exact."""
        rows = [(*key, value) for key, value in self.values.items()]
        plain = [[list(each.as_integer_ratio()) if type(each) is Fraction else each for each in row] for row in rows]
        return sorted(plain, key=repr)

    @classmethod
    def from_json(cls, data: Iterable[Iterable[Any]]) -> "State":
        rows = [[Fraction(*each) if isinstance(each, list | tuple) else each for each in row] for row in data]
        return cls({tuple(row[:-1]): row[-1] for row in rows})

    def objects(self) -> Iterator[Value]:
        """Every argument of a fact, and every name that is a value."""
        for key, value in self.values.items():
            yield from key[1:]
            if isinstance(value, str):
                yield value

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, State) or self._hash != other._hash:
            return False
        return self._delta == other._delta if self._base is other._base else self.values == other.values

    def __repr__(self) -> str:
        return f"<State {', '.join(self.lines())}>"


def exact(given: object) -> Value | None:
    """Convert a Python value to one that a state holds. 0.1 is one tenth, so sums come out as they do on paper."""
    if isinstance(given, Enum):
        return exact(given.value)
    if given is None or isinstance(given, bool | str):
        return given
    if isinstance(given, Integral):
        return int(given)
    try:
        if math.isfinite(given):  # type: ignore[arg-type]
            return simplest(Fraction(str(given)))
    except (TypeError, ValueError, OverflowError):
        pass
    raise SurefootError(f"A world holds names, finite numbers, True and False, not {given!r:.80}.")


def simplest(number: Number) -> Number:
    return number.numerator if number.denominator == 1 else number


def plain(value: Any) -> Any:
    """Convert a state's value to one that tools and JSON take."""
    return float(value) if type(value) is Fraction else value


def format_value(value: Value | None) -> str:
    """A value as text that reads back as the same value."""
    if isinstance(value, str):
        bare = _WORD.fullmatch(value) and value.lower() not in _RESERVED
        return value if bare else json.dumps(value, ensure_ascii=False)
    if type(value) is Fraction and abs(value) < 1e15 and Fraction(str(float(value))) == value:
        return str(float(value))
    return str(value)


def format_fact(key: Key, value: Value | None = True) -> str:
    """A fact and its value as text, such as `at(p1, shop)` or `fuel = 9`."""
    fact = f"{key[0]}({', '.join(map(format_value, key[1:]))})" if len(key) > 1 else key[0]
    if value is None or isinstance(value, bool):
        return fact if value else f"not {fact}"
    return f"{fact} = {format_value(value)}"


def in_order(values: Iterable[Value]) -> list[Value]:
    """Distinct values in an order that is the same in every process."""
    return sorted(set(values), key=rank)


def rank(value: Any) -> tuple[int, Any]:
    """A sort key for values of mixed types."""
    return (0, 0) if value is None else (1, value) if isinstance(value, str) else (0, value)


def changes_to_json(changes: Changes) -> dict[str, Any]:
    """Changes as the store keeps them: the `facts` that are set, and those that are `gone`."""
    gone = {key: True for key, value in changes.items() if value is None or value is False}
    return {"facts": State(changes).to_json(), "gone": State(gone).to_json()}


def changes_from_json(facts: Iterable[Any], gone: Iterable[Any]) -> Changes:
    return {**dict.fromkeys(State.from_json(gone).values), **State.from_json(facts).values}
