"""The library as a plan sees it. No Python function, class or module is ever a plan's value: each is wrapped."""

import ast
import builtins
import datetime
import importlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from operator import itemgetter
from string import Formatter
from typing import Any

from surefoot.evaluator.forecast import VAST, count_of
from surefoot.evaluator.guards import GUARDS, guard_statistics
from surefoot.evaluator.limits import Lazy, current_meter, paced, shallow_size
from surefoot.evaluator.operators import binary, hashed
from surefoot.plan import library
from surefoot.plan.library import words
from surefoot.util.english import suggest
from surefoot.values.records import Record
from surefoot.values.sets import FrozenPlanSet, PlanSet

_NO_OWNER: Any = object()
_HASHING = words(
    "Counter OrderedDict defaultdict dict difference difference_update fromkeys frozenset intersection "
    "intersection_update isdisjoint issubset issuperset set subtract symmetric_difference "
    "symmetric_difference_update union update"
)
_ITERATING = (library.DRAINING | library.LAZY | words("all any")) - words("bytes finditer max min repeat reversed")
# With a number or text first, these need no guard. They are most of the calls in a long loop.
_HARMLESS = words("abs add append discard float get items keys len pop setdefault values")
_UNNESTED = {int, float, str, bool, type(None)}
_AS_MANY = words("count enumerate map reversed zip")
_STATISTICS = library.MODULES["statistics"]


class Opaque:
    """A value that can only be called or passed on. It is unhashable, so that keys never hide what may change."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]


class Native(Opaque):
    """A library function, class, module or bound method."""

    __slots__ = ("function", "kind", "module", "name", "owner")

    def __init__(
        self, name: str, function: Any, *, kind: Any = None, module: str | None = None, owner: Any = _NO_OWNER
    ) -> None:
        self.name = name
        self.function = function
        self.kind = kind  # What `isinstance` and `except` test for.
        self.module = module  # The module whose members it offers.
        self.owner = owner

    def __call__(self, /, *operands: Any, **named: Any) -> Any:
        name, meter = self.name, current_meter()
        meter.tick()
        if self.function is None:
            raise TypeError(f"{name} cannot be called in a plan")
        if name in _HARMLESS and not named and (not operands or type(operands[0]) in _UNNESTED):
            return self.function(*operands)
        if guard := GUARDS.get(name):
            guard(meter, *(() if self.owner is _NO_OWNER else (self.owner,)), *operands, **named)
        size = _size_of(name, operands) if name in _AS_MANY else 0
        if name in _HASHING:
            many = 1 if name == "fromkeys" else len(operands)
            operands = (*map(hashed, operands[:many]), *operands[many:])
            if name == "fromkeys" and "iterable" in named:
                named["iterable"] = hashed(named["iterable"])
        elif name in _ITERATING or (name == "bytes" and operands and type(operands[0]) is range):
            operands = tuple(map(paced, operands))
            named = {keyword: paced(value) for keyword, value in named.items()}
            if name in _STATISTICS:
                operands = tuple(map(_listed, operands))
                named = {keyword: _listed(value) for keyword, value in named.items()}
                guard_statistics(meter, list(operands), named)
        result = self.function(*operands, **named)
        if type(result) is int:
            meter.integer(result.bit_length())
        elif (name in library.LAZY or name == "count") and type(result) is not Lazy:
            return Lazy(result, name, size)
        return result

    def __or__(self, other: Any) -> Any:
        if self.kind is None or not (other is None or (isinstance(other, Native) and other.kind)):
            return NotImplemented
        return Native(f"{self.name} | ...", None, kind=(self.kind, type(None) if other is None else other.kind))

    def __repr__(self) -> str:
        return f"<{'class' if self.kind else 'function'} {self.name!r}>"


Native.__name__ = "function"


def _size_of(name: str, operands: Sequence[Any]) -> int:
    if name == "count":
        return VAST
    sources = operands[1:] if name == "map" else operands if name == "zip" else operands[:1]
    # An iterator may be partly used up.
    return min((0 if isinstance(source, Lazy) else count_of(source) for source in sources), default=0)


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def kinds_of(value: Any) -> Any:
    if isinstance(value, tuple):
        current_meter().weigh(value)
        return tuple(map(kinds_of, value))
    if isinstance(value, Native) and value.kind:
        return value.kind
    raise TypeError("this needs a type, or a tuple of types")


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is Native:
        return _member_of(owner, name)
    kind = "Exception" if isinstance(owner, BaseException) else type(owner).__name__
    allowed = library.ATTRIBUTES.get(kind, ())
    if name not in allowed:
        fix = f" Read a field with [{name!r}]." if isinstance(owner, dict) else suggest(name, allowed)
        raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{fix and '.'}{fix}")
    if own := _METHODS.get(name):
        return Native(f"{kind}.{name}", partial(own, owner))
    value = getattr(owner, name)
    return Native(name, value, owner=owner) if callable(value) else value


def _member_of(owner: Native, name: str) -> Any:
    if owner.module and name in library.MODULES[owner.module]:
        return member(owner.module, name)
    if name in library.CLASS_ATTRIBUTES.get(owner.name, ()) and name not in library.CLOCK:
        return _wrapped(name, getattr(owner.kind, name))
    if owner.kind and name in library.ATTRIBUTES.get(owner.name, ()) and name not in library.MUTATORS:

        def method(first: Any, /, *operands: Any, **named: Any) -> Any:
            if not isinstance(first, owner.kind):
                raise TypeError(f"{owner.name}.{name} needs a {owner.name}, not a {type(first).__name__}")
            return attribute(first, name)(*operands, **named)

        return Native(f"{owner.name}.{name}", method)
    raise AttributeError(f"{owner.name} has no attribute {name!r} in a plan")


def _wrapped(name: str, value: Any) -> Any:
    if not callable(value):
        return value
    kind = value if isinstance(value, type) else None
    return Native(name, None if kind and issubclass(kind, BaseException) else _OWN.get(name, value), kind=kind)


@cache
def member(module: str, name: str) -> Any:
    if module == "re":
        from surefoot.evaluator import patterns

        return patterns.FLAGS.get(name) or _wrapped(name, patterns.FUNCTIONS.get(name, re.error))
    if module == "datetime" and not hasattr(datetime, name):
        return _member_of(Native("datetime", None, kind=datetime.datetime), name)
    if name == "datetime":
        return library_value(name)
    value = getattr(importlib.import_module(module), name)
    return Native(name, value) if (module, name) == ("math", "pow") else _wrapped(name, value)


@cache
def library_value(name: str) -> Any:
    """What a name means if the plan has not bound it. Raises NameError."""
    if name == "datetime":
        return Native(name, datetime.datetime, kind=datetime.datetime, module=name)
    if name in library.MODULES:
        return Native(name, None, module=name)
    if name in library.UNQUALIFIED:
        return member(library.UNQUALIFIED[name], name)
    if name in library.BUILTINS or name in library.EXCEPTIONS:
        return _wrapped(name, {"set": PlanSet, "frozenset": FrozenPlanSet}.get(name) or getattr(builtins, name))
    raise NameError(f"name {name!r} is not defined")


# Below are the functions that a guard alone cannot bound.


def _keys(items: Sequence[Any], key: Any) -> Sequence[Any]:
    keys = items if key is None else key.map(items) if hasattr(key, "map") else [key(item) for item in items]
    meter = current_meter()
    meter.weigh(keys)
    meter.afford(len(keys) * 3e-7)
    return keys


def _sorted(items: Iterable[Any], /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = list(items)
    keys = _keys(items, key)
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _sort(items: list[Any], /, **options: Any) -> None:
    items[:] = _sorted(items, **options)


def _extreme(choose: Callable[..., Any], /, *operands: Any, key: Any = None, **default: Any) -> Any:
    if len(operands) != 1 and (default or not operands):
        return choose(*operands, **default)  # For its error.
    if key is None and len(operands) == 2 and {type(operands[0]), type(operands[1])} <= {int, float}:
        return choose(operands)
    source = operands if len(operands) > 1 else operands[0]
    if isinstance(source, Lazy) and hasattr(key, "overlaps") and not key.overlaps:
        # Both may take steps, which Python would take in turn.
        pairs = [(item, key(item)) for item in source]
        return _extreme(choose, pairs, key=itemgetter(1))[0] if pairs else choose((), **default)
    items = list(paced(source))
    if not items or default.keys() - {"default"}:
        return choose((), **default)
    return items[choose(range(len(items)), key=_keys(items, key).__getitem__)]


def _add(left: Any, right: Any) -> Any:
    return binary(ast.Add, left, right)


def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    return sum(items, start) if isinstance(start, int | float | str | bytes) else reduce(_add, items, start)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return binary(ast.Pow, base, exp)
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        raise TypeError("pow() with three arguments takes only integers")
    current_meter().afford(exp.bit_length() * (mod.bit_length() / 30) ** 2 * 5e-9)
    return pow(base, exp, mod)


def _dict(*sources: Any, **named: Any) -> dict[Any, Any]:
    """Of a record it is a record, whose unset fields stay unset."""
    is_record = len(sources) == 1 and isinstance(sources[0], Record)
    return sources[0] | named if is_record else dict(*sources, **named)


def _groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[Any]:
    groups = itertools.groupby(iterable, lambda item: _keys([item], key)[0])
    return ((value, Lazy(items, "group")) for value, items in groups)


def _join(separator: str, parts: Iterable[str], /) -> str:
    parts = list(paced(parts))
    sizes = [shallow_size(part) for part in parts if type(part) is str]
    current_meter().allocate(sum(sizes) + shallow_size(separator) * len(parts))
    return separator.join(parts)


def format_value(value: Any, specification: str = "") -> str:
    if specification or type(value) not in (str, int, float):
        GUARDS["format"](current_meter(), value, specification)
    return format(value, specification)


class _Formatter(Formatter):
    """`str.format` reads attributes, so it too must keep to the allow-list."""

    def __init__(self) -> None:
        self._size = 0

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from _string import formatter_field_name_split  # type: ignore[import-not-found]

        first, path = formatter_field_name_split(field_name)
        if first == "":
            raise ValueError("number the field to read a part of it, as in {0[key]}")
        value = self.get_value(first, args, kwargs)
        for is_attribute, part in path:
            value = attribute(value, part) if is_attribute else value[part]
        current_meter().weigh(value)
        return value, first

    def format_field(self, value: Any, format_spec: str) -> str:
        text = format_value(value, format_spec)
        self._size += len(text)
        current_meter().allocate(self._size)
        current_meter().tick()
        return text


_METHODS: dict[str, Callable[..., Any]] = {
    "format": lambda template, /, *operands, **named: _Formatter().vformat(template, operands, named),
    "format_map": lambda template, named, /: _Formatter().vformat(template, (), named),
    "join": _join,
    "sort": _sort,
}

_OWN: dict[str, Callable[..., Any]] = {
    "accumulate": lambda iterable, func=None, *, initial=None: itertools.accumulate(
        iterable, func or _add, initial=initial
    ),
    "dict": _dict,
    "from_iterable": lambda parts, /: itertools.chain.from_iterable(map(paced, parts)),
    "groupby": _groupby,
    "isinstance": lambda value, kinds, /: isinstance(value, kinds_of(kinds)),
    "max": partial(_extreme, max),
    "min": partial(_extreme, min),
    "pow": _pow,
    "print": lambda *_, **__: None,
    "prod": lambda items, /, *, start=1: reduce(partial(binary, ast.Mult), items, start),
    "sorted": _sorted,
    "starmap": lambda function, rows, /: itertools.starmap(function, map(paced, rows)),
    "sum": _sum,
}
