"""World states: the facts that are known at one moment, and the exact values that they hold."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from fractions import Fraction
from itertools import chain, product
from numbers import Integral
from typing import Any

from surefoot.errors import SurefootError


class _Unknown(Enum):
    """The value of a fact that is not known. It satisfies neither a condition nor its negation."""

    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "UNKNOWN"

    __hash__ = object.__hash__


UNKNOWN = _Unknown.UNKNOWN
"""The value of a fact that is not known. It satisfies neither a condition nor its negation."""

Number = int | Fraction
Value = bool | int | Fraction | float | str | tuple[Any, ...] | _Unknown  # A float is an infinity.
Key = tuple[Any, ...]  # A fact's name, then its arguments.
Changes = dict[Key, Value | None]

ANY = "_"  # In what an action senses: whichever objects there are.
SENSED = "?"  # Before a name, it makes the name of the record that such a pattern has been sensed.
_ABSENT: Any = object()
_LONGEST_DELTA = 48
_WORD = re.compile(r"[^\W\d][\w-]*")
_RESERVED = frozenset({"true", "false", "none", "inf", "and", "or", "not", "in", "is", "if", "else", "for"})


class State:
    """An immutable map from facts to values. A fact that is absent is false, or has no value.

    For the names in `hidden`, it is unknown instead, unless a pattern that covers it has been sensed. Each has the
    places of `ANY` in its patterns. A name that is itself `UNKNOWN` is so for all arguments.

    States that descend from one another share a base and hold only their differences from it, so a step costs the
    same however many facts never change.
    """

    __slots__ = ("_base", "_doubtful", "_hash", "_hidden", "_indexes", "_seen", "delta")

    def __init__(
        self, values: Mapping[Key, Value | None] | None = None, hidden: Mapping[str, Collection[Key]] | None = None
    ) -> None:
        self._hidden = hidden or {}
        given = ((key, None if value is False else value) for key, value in (values or {}).items())
        self._base = {key: value for key, value in given if value is not None or key[0] in self._hidden}
        self.delta: Changes = {}
        self._indexes: dict[tuple[str, tuple[int, ...] | None], dict[tuple[Any, ...], list[Key]]] = {}
        self._hash = sum(map(hash, self._base.items()))
        self._doubtful = frozenset([*self._hidden, *(key[0] for key, each in self._base.items() if each is UNKNOWN)])
        self._seen: frozenset[Value] = frozenset()

    def get(self, key: Key) -> Value | None:
        if key in self.delta:
            value = self.delta[key]
            if value is not None or key[0] in self._hidden:
                return value
        elif (value := self._base.get(key, _ABSENT)) is not _ABSENT:
            return value
        return self._absent(key) if key[0] in self._doubtful else None

    def _absent(self, key: Key) -> Value | None:
        name = key[0]
        if name not in self._hidden:
            return UNKNOWN if len(key) > 1 and self.get((name,)) is UNKNOWN else None
        for places in self._hidden[name]:
            if self.get((SENSED + name, *(ANY if at in places else key[at] for at in range(1, len(key))))):
                return None
        return UNKNOWN

    @property
    def values(self) -> dict[Key, Value]:
        return {key: value for key, value in {**self._base, **self.delta}.items() if value is not None}

    @property
    def has_unknowns(self) -> bool:
        return bool(self._hidden) or any(map(self.unknowns, self._doubtful))

    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]:
        """The keys of this name that have a value, and that hold `wanted` at `places` (the first argument is 1)."""
        if (index := self._indexes.get((name, places))) is None:
            index = {}
            for key, value in self._base.items():
                if key[0] == name and value is not None and value is not UNKNOWN:
                    index.setdefault(tuple([key[place] for place in places]), []).append(key)
            self._indexes[name, places] = index
        delta = self.delta
        found = [key for key in index.get(wanted, ()) if key not in delta]
        for key, value in delta.items():
            is_named = key[0] == name and value is not None and value is not UNKNOWN
            if is_named and tuple([key[place] for place in places]) == wanted:
                found.append(key)
        return found

    def unknowns(self, name: str) -> list[Key]:
        """The keys of this name that were said to be unknown."""
        if name not in self._doubtful:
            return []
        if (index := self._indexes.get((name, None))) is None:
            keys = [key for key, value in self._base.items() if value is UNKNOWN and key[0] == name]
            index = self._indexes[name, None] = {(): keys}
        return [key for key in dict.fromkeys((*index[()], *self.delta)) if key[0] == name and self.get(key) is UNKNOWN]

    def unknowns_about(self, objects: Collection[Value]) -> Iterator[Key]:
        """The unknown facts whose arguments are all among these. A name of which nothing is known has none."""
        for name in sorted(self._doubtful):
            lengths = (len(key) for key in chain(self._base, self.delta) if key[0] in (name, SENSED + name))
            keys = ((name, *args) for args in product(objects, repeat=max(lengths, default=1) - 1))
            yield from (key for key in keys if self.get(key) is UNKNOWN)

    def updated(self, changes: Mapping[Key, Value | None]) -> "State":
        base, delta, total, doubtful = self._base, self.delta.copy(), self._hash, self._doubtful
        for key, value in changes.items():
            absent = _ABSENT if key[0] in self._hidden else None
            first = base.get(key, absent)
            old = delta.pop(key, first)
            if value is False:
                value = None
            elif value is UNKNOWN:
                doubtful |= {key[0]}
            if old is not absent:
                total -= hash((key, old))
            if value is not absent:
                total += hash((key, value))
            if value != first:
                delta[key] = value
        state = State.__new__(State)
        state._base, state.delta, state._indexes, state._hash = base, delta, self._indexes, total
        state._hidden, state._doubtful, state._seen = self._hidden, doubtful, self._seen
        return state

    def learned(self, changes: Mapping[Key, Value | None]) -> "State":
        """The state after changes that have really been seen. The objects in them are never forgotten."""
        state = self.updated(changes)
        earlier = ((key, self.get(key)) for key in changes)
        if new := set(_objects_in([*changes.items(), *earlier])) - self._seen:
            state._seen = self._seen | new
        return state.rebased() if len(state.delta) > _LONGEST_DELTA else state

    def rebased(self) -> "State":
        """The same facts as a new base, for the states that will descend from it."""
        if not self.delta:
            return self
        state, names = self.updated({}), {key[0] for key in self.delta}
        state._base, state.delta = self._base | self.delta, {}
        for key, value in self.delta.items():
            if value is None and key[0] not in self._hidden:
                del state._base[key]
        state._indexes = {each: index for each, index in self._indexes.copy().items() if each[0] not in names}
        return state

    def differences(self, other: "State") -> Changes:
        """The changes that turn this state into the other."""
        keys = self.delta | other.delta
        if self._base is not other._base:
            keys = self._base | other._base | keys
        changes = {key: value for key in keys if self.get(key) != (value := other.get(key))}
        # A fact that was unknown along with its whole name must now say so itself.
        names = [key[0] for key in changes if len(key) == 1 and self.get(key) is UNKNOWN]
        return changes | {key: UNKNOWN for name in names for key in other.unknowns(name)}

    def lines(self) -> list[str]:
        return sorted(format_fact(key, value) for key, value in self.values.items() if not key[0].startswith(SENSED))

    def to_json(self) -> list[list[Any]]:
        """The facts as rows of name, arguments and value."""
        return sorted(([*map(_packed, (*key, value))] for key, value in self.values.items()), key=repr)

    @classmethod
    def from_json(cls, data: Iterable[Iterable[Any]]) -> "State":
        rows = [tuple(map(_unpacked, row)) for row in data]
        return cls({row[:-1]: row[-1] for row in rows})

    def objects(self) -> set[Value]:
        """Every argument of a fact, every name or tuple that is a value, and all that once were."""
        return {*self._seen, *_objects_in({**self._base, **self.delta}.items())}

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, State) or self._hash != other._hash:
            return False
        return self.delta == other.delta if self._base is other._base else not self.differences(other)

    def __repr__(self) -> str:
        return f"<State {', '.join(self.lines())}>"


def _objects_in(facts: Iterable[tuple[Key, Value | None]]) -> Iterator[Value]:
    for key, value in facts:
        if not key[0].startswith(SENSED):
            yield from key[1:]
            if isinstance(value, str | tuple):
                yield value


def _packed(value: Any) -> Any:
    """A value as JSON. A fraction is a pair, so that it stays exact, and an infinity is one over zero."""
    if type(value) is float:
        return [1 if value > 0 else -1, 0]
    if type(value) is tuple:
        return {"tuple": [*map(_packed, value)]}
    return list(value.as_integer_ratio()) if type(value) is Fraction else {} if value is UNKNOWN else value


def _unpacked(data: Any) -> Any:
    if isinstance(data, dict):
        return tuple(map(_unpacked, data["tuple"])) if data else UNKNOWN
    if isinstance(data, list | tuple):
        return Fraction(*data) if data[1] else data[0] * math.inf
    return data


def native(given: Any) -> Any:
    """A NumPy array or scalar as Python's own lists and numbers. Anything else stays as it is."""
    if not (hasattr(given, "__array__") and hasattr(given, "tolist")):
        return given
    is_real = getattr(given.dtype, "kind", "") == "f"  # By its digits, so that a float32's 0.1 is one tenth too.
    return (given.astype(str).astype(float) if is_real else given).tolist()


def exact(given: Any) -> Value | None:
    """Convert a Python value to one that a state holds. 0.1 is one tenth, so sums come out as they do on paper."""
    if given is None or given is UNKNOWN or type(given) in (str, int, bool):
        return given  # type: ignore[no-any-return]
    if isinstance(given, Enum):
        return exact(given.value)
    given = native(given)
    if isinstance(given, tuple | list) and given:
        parts = tuple(map(exact, given))
        return UNKNOWN if UNKNOWN in parts else parts
    if isinstance(given, bool | str):
        return given
    if isinstance(given, Integral):
        return int(given)
    try:
        if math.isfinite(given):
            return simplest(Fraction(str(given)))
        return UNKNOWN if math.isnan(given) else float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise SurefootError(f"A world holds names, numbers, True, False and tuples of those, not {given!r:.80}.")


def simplest(number: Number) -> Number:
    return number.numerator if number.denominator == 1 else number


def plain(value: Any) -> Any:
    """Convert a state's value to one that tools and JSON take."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    return float(value) if type(value) is Fraction else value


def format_value(value: Value | None) -> str:
    """A value as text that reads back as the same value."""
    if isinstance(value, str):
        bare = _WORD.fullmatch(value) and value.lower() not in _RESERVED
        return value if bare else json.dumps(value, ensure_ascii=False)
    if isinstance(value, tuple):
        return f"({', '.join(map(format_value, value))}{',' * (len(value) == 1)})"
    if value is UNKNOWN:
        return "UNKNOWN"
    if type(value) is Fraction and abs(value) < 1e15 and Fraction(str(float(value))) == value:
        return str(float(value))
    return str(value)


def format_fact(key: Key, value: Value | None = True) -> str:
    """A fact and its value as text, such as `at(p1, shop)` or `fuel = 9`."""
    fact = f"{key[0]}({', '.join(map(format_value, key[1:]))})" if len(key) > 1 else key[0]
    if value is UNKNOWN:
        return f"{fact} is unknown"
    if value is None or isinstance(value, bool):
        return fact if value else f"not {fact}"
    return f"{fact} = {format_value(value)}"


def in_order(values: Iterable[Value]) -> list[Value]:
    """Distinct values in an order that is the same in every process."""
    return sorted(set(values), key=rank)


def rank(value: Any) -> tuple[int, Any]:
    """A sort key for values of mixed types."""
    if type(value) is tuple:
        return 2, [*map(rank, value)]
    return (0, 0) if value is None or value is UNKNOWN else (1, value) if isinstance(value, str) else (0, value)


def changes_to_json(changes: Changes) -> dict[str, Any]:
    """Changes as the store keeps them: the `facts` that are set, and those that are `gone`."""
    gone = {key: True for key, value in changes.items() if value is None or value is False}
    return {"facts": State(changes).to_json(), "gone": State(gone).to_json()}


def changes_from_json(facts: Iterable[Any], gone: Iterable[Any]) -> Changes:
    return {**dict.fromkeys(State.from_json(gone).values), **State.from_json(facts).values}
