"""The types of value that Surefoot adds to Python's own, and helpers that walk a value.

A `Record` or a `Row` is what a plan gets for a model, a dataclass or a named tuple: a dict or a tuple that remembers
what it was. A `Secret` is never stored or shown. An `Unknown` stands for a result that has not come.
"""

import hmac
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self
from weakref import WeakValueDictionary

from surefoot.errors import Uncatchable

_CONTAINERS = (list, tuple, set, frozenset)


class NotAValue(TypeError):
    """The error for a value that has no form that can be stored."""


@dataclass(frozen=True, repr=False)
class Image:
    """A picture that a tool returns, and that a plan can hand to a model or to another tool."""

    data: bytes
    media_type: str = "image/png"

    def __repr__(self) -> str:
        return f"<{self.media_type}, {len(self.data):,} bytes>"


class Origin(NamedTuple):
    """What it takes, besides the fields that a plan sees, to make the object again."""

    kind: str = ""  # The full name of its class.
    is_intact: bool = False  # It can be copied field by field. Otherwise its class must validate it.
    unset: tuple[str, ...] = ()  # The fields that nobody gave a value.
    hidden: tuple[tuple[str, "Secret"], ...] = ()  # The attributes that its fields leave out, or show in another form.

    def after_editing(self, keys: Collection[Any]) -> "Origin":
        if not keys:
            return self
        unset = tuple(name for name in self.unset if name not in keys)
        return Origin(self.kind, False, unset, tuple(each for each in self.hidden if each[0] not in keys))


def kind_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


class Record(dict[Any, Any]):
    """The fields of a model or a dataclass. Writing a field sets it, even to the value that it had."""

    __slots__ = ("as_returned", "origin")

    def __init__(self, fields: Any = (), origin: Origin = Origin(), as_returned: "Record | None" = None) -> None:  # noqa: B008
        super().__init__(fields)
        self.origin = origin
        self.as_returned = as_returned  # In a plan's copy. It shows the edits inside a field, which pass unseen here.

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self.origin = self.origin.after_editing([key])

    def update(self, /, *others: Any, **named: Any) -> None:
        super().update(given := dict(*others, **named))
        self.origin = self.origin.after_editing(given)
        if others and isinstance(other := others[0], Record):  # What it had unset is no more set for being copied.
            unset = (name for name in other.origin.unset if name in other and name not in named)
            self.origin = self.origin._replace(unset=(*self.origin.unset, *unset))

    def copy(self) -> "Record":
        return Record(self, self.origin, self.as_returned)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return self.copy().__ior__(other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return Record({**other, **self}, self.origin, self.as_returned)

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (dict(self), self.origin, self.as_returned)

    def without_unset_nones(self, required: Collection[str] = ()) -> dict[Any, Any]:
        """The fields, less those that are None only because nobody set them.

        To whoever cannot be told that a field is unset, None would mean "erase it".
        """
        left_out = {name for name in self.origin.unset if name not in required}
        return {key: item for key, item in self.items() if item is not None or key not in left_out}


class Row(tuple[Any, ...]):
    """A named tuple, whose items are read by position or by name: `row[0]` or `row["id"]`."""

    names: tuple[str, ...]

    def __new__(cls, items: Iterable[Any], names: Iterable[str]) -> Self:
        row = super().__new__(cls, items)
        row.names = tuple(names)
        if len(row) != len(row.names):
            raise ValueError("a row needs one name for each item")
        return row

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (tuple(self), self.names)

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={item!r}' for name, item in self.by_name().items())})"

    def by_name(self) -> dict[str, Any]:
        return dict(zip(self.names, self, strict=True))


# A plan may use them as it would these types, and its errors should name these.
Record.__name__, Row.__name__ = "dict", "tuple"


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A plain container with each of its keys and items converted. Anything else is given back."""
    kind = type(value)
    if kind is dict or kind is Record:
        fields = {convert(key): convert(item) for key, item in value.items()}
        return fields if kind is dict else Record(fields, value.origin)
    if kind is Row:
        return Row(map(convert, value), value.names)
    return kind(map(convert, value)) if kind in _CONTAINERS else value


def holds(value: Any, kinds: type | tuple[type, ...]) -> bool:
    """Whether a plain value is of these types, or has such a part."""
    parts = [value]
    for part in parts:
        if isinstance(part, kinds):
            return True
        if isinstance(part, dict):
            parts += [*part, *part.values()]
        elif isinstance(part, _CONTAINERS):
            parts += part
    return False


def ordinary(value: Any) -> Any:
    """A plain value with built-in dicts and tuples for its records and rows, as some serialisers take no subclass."""
    kind = type(value)
    if kind is str or kind is int or kind is float:
        return value
    return mapped(dict(value) if kind is Record else tuple(value) if kind is Row else value, ordinary)


def revealed(value: Any) -> Any:
    """A plain value with its secrets as their tool returned them. Raises LookupError for one that is lost."""
    return value.reveal() if type(value) is Secret else mapped(value, revealed)


# Secrets

_GONE: Any = object()
_KEY = os.urandom(32)  # It dies with the process, so a stored id says nothing about its secret.
_live: WeakValueDictionary[str, "Secret"] = WeakValueDictionary()
_recent: deque["Secret"] = deque(maxlen=1000)  # These outlast their run's time in memory, for a resume in this process.


class Secret:
    """A handle on a value that tools may pass to each other.

    The journal has only its id. The value stays in the memory of the process that made it.
    """

    __slots__ = ("__weakref__", "_value", "id")

    def __init__(self, id: str, value: Any = _GONE) -> None:
        self.id = id
        self._value = value

    @classmethod
    def of(cls, value: Any) -> "Secret":
        """The handle for a value.

        Equal secret texts get equal handles. Any other object may have a repr that different ones share.
        """
        inner = value.get_secret_value() if hasattr(type(value), "get_secret_value") else None
        content = ascii((type(value), inner)).encode() if type(inner) in (str, bytes, int) else os.urandom(16)
        id = hmac.digest(_KEY, content, "sha256")[:16].hex()
        _recent.append(secret := _live.setdefault(id, cls(id, value)))
        return secret

    @classmethod
    def stored_as(cls, id: str) -> "Secret":
        return _live.get(id) or cls(str(id))

    @property
    def is_lost(self) -> bool:
        return self._value is _GONE

    def reveal(self, what: str = "a secret in it") -> Any:
        if self.is_lost:
            raise LookupError(f"{what} is never stored, and is not in this process's memory; call its tool again")
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return Secret.stored_as, (self.id,)

    def __repr__(self) -> str:
        return "Secret(hidden)"

    def __str__(self) -> NoReturn:
        raise TypeError("a secret cannot be put into text; pass it as it is to a tool that takes one")


# Results that are not known

MARK = "<result of step "
_MARKED = re.compile(rf"{MARK}([^\s<>]*(?:>\d[^\s<>]*)*)>")


def marked_steps(text: str) -> list[str]:
    """The ids of the steps whose unknown results have been put into a text."""
    return _MARKED.findall(text)


def marked_as_left_out(value: Any, skipped: Collection[str]) -> Any:
    """The same value, with words for a person where it has the unknown result of one of these steps."""
    if isinstance(value, str):
        return _MARKED.sub(lambda mark: "(left out)" if mark[1] in skipped else mark[0], value)
    return mapped(value, lambda part: marked_as_left_out(part, skipped)) if skipped else value


class NeedsResult(Uncatchable):
    """What follows depends on a result that is not known."""

    def __init__(self, unknown: "Unknown", message: str = "") -> None:
        super().__init__(message or f"What follows depends on the result of step {unknown._step}.")
        self.unknown = unknown


class Unknown:
    """The result of a step that has not been taken: in a rehearsal or a dry run, or because it was left out.

    It can be stored, passed on, computed with and put into text. A choice that depends on it is made by `guess`.
    Without that, and for anything else that needs its value, it raises NeedsResult.
    """

    def __init__(self, step: str, guess: Callable[[str], bool] | None = None) -> None:
        self._step, self._guess = step, guess

    def __repr__(self) -> str:
        return f"{MARK}{self._step}>"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __bool__(self) -> bool:
        return self._guess(self._step) if self._guess else self._stop()

    def __contains__(self, item: Any) -> bool:
        return bool(self)

    def derived(self, *_: Any, **__: Any) -> Any:
        return self

    def _stop(self, *_: Any) -> NoReturn:
        if self._guess:
            self._guess(self._step)  # What follows is then uncertain.
        raise NeedsResult(self)

    __getitem__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __round__ = derived
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = derived
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = derived
    __iter__ = __len__ = __hash__ = __int__ = __float__ = __index__ = __setitem__ = _stop
