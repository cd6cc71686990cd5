"""The library as a plan sees it. No Python function, class or module is ever a plan's value: each is wrapped."""

import ast
import builtins
import datetime
import importlib
import itertools
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from decimal import Decimal, DecimalException
from functools import cache, partial, reduce
from operator import itemgetter, length_hint
from pathlib import Path
from string import Formatter
from types import GeneratorType, ModuleType
from typing import Any, get_origin
from weakref import WeakValueDictionary

from surefoot.evaluator.guards import GUARDS, guard_statistics, summable
from surefoot.evaluator.limits import (
    BIG,
    LONG,
    PAIR,
    UNPACED,
    VAST,
    Lazy,
    count_of,
    current_meter,
    gathered,
    paced,
    shallow_size,
    skimmed,
)
from surefoot.evaluator.operators import binary, count_search, growing, hashed
from surefoot.plan import library
from surefoot.plan.library import words
from surefoot.plan.parse import imported_from, imported_name
from surefoot.util.english import suggest
from surefoot.values.prose import in_words, parsed
from surefoot.values.sets import FrozenPlanSet, PlanSet
from surefoot.values.types import Record, Row, Unknown

_NO_OWNER: Any = object()
_RUN = 16_384  # Items that are sorted at once.
_OBJECT = 10_000  # Bytes counted for a class, or for an object with buffers of its own.
_HASHING = words(
    "Counter OrderedDict defaultdict dict difference difference_update fromkeys frozenset intersection "
    "intersection_update isdisjoint issubset issuperset set subtract symmetric_difference "
    "symmetric_difference_update union update"
)
_ITERATING = (library.DRAINING | library.LAZY | words("all any")) - words(
    "bytes finditer max min repeat reversed sorted"
)
# With a number or text first, these need no guard. They are most of the calls in a long loop.
_HARMLESS = words("abs add append discard float get items keys len setdefault values")
# Nor do these on a short text, as they give little more than they are given.
_WITHIN_TEXT = library.ATTRIBUTES["str"] - words("center encode expandtabs ljust replace rjust translate zfill")
_UNNESTED = {float, bool, type(None)}
_AS_MANY = words("count enumerate map reversed zip")
_STATISTICS = library.MODULES["statistics"]
_COLLECTING = _STATISTICS | words("combinations combinations_with_replacement deque extend permutations product tuple")
_SEARCHING = words("find index rfind rindex")
_SKIPPING = words("all any compress filter filterfalse from_iterable islice")
_STRIPPING = words("lstrip rstrip strip")
_CHOOSING = words("get max min mode next pop popitem popleft setdefault")  # Their result is not new.
_PARSING = words("findall loads partition rpartition rsplit split splitlines")
_OWNER_UNREAD = library.MUTATORS - words("clear intersection_update reverse") | {"isdisjoint", "issuperset"}
_QUADRATIC = words("ascii isqrt repr str")  # In the length of an integer.
_SET_TESTS = words("difference intersection intersection_update issubset")
# Their time does not grow with the size of their operands, or is counted by their guard or their result.
_GLANCING = (
    (library.LAZY - library.DRAINING)
    | _SEARCHING
    | _SKIPPING
    | _STRIPPING
    | _HARMLESS
    | words(
        "appendleft bool callable endswith fullmatch getattr hasattr in_words insert isinstance match move_to_end "
        "next partition pop popitem popleft print remove removeprefix removesuffix rpartition search startswith "
        "str.format str.format_map type"
    )
)


class Opaque:
    """A value that can only be called or passed on. It is unhashable, so that keys never hide what may change."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]


class Native(Opaque):
    """A library function, class, module or bound method."""

    __slots__ = ("__weakref__", "function", "is_metered", "kind", "module", "name", "owner")
    __iter__ = None  # Python would otherwise iterate through `__getitem__`.

    def __init__(
        self, name: str, function: Any, owner: Any = _NO_OWNER, *, kind: Any = None, module: str | None = None
    ) -> None:
        self.name = name
        self.function = function
        self.kind = kind  # What `isinstance` and `except` test for.
        self.module = module  # The module whose members it offers.
        self.owner = owner
        self.is_metered = False  # Its function counts all its own work, so no guard is looked for.

    def __call__(self, /, *operands: Any, **named: Any) -> Any:
        name, meter, owner = self.name, current_meter(), self.owner
        meter.spend(900)
        if self.function is None:
            raise TypeError(f"{name} cannot be called in a plan")
        if self.is_metered:
            return _adopted(name, self.function(*operands, **named))
        if name in _HARMLESS and not named and (not operands or _is_small(operands[0])):
            if name in library.MUTATORS:
                meter.grew(owner)
            return self.function(*operands)
        if type(owner) is str and len(owner) < 256 and name in _WITHIN_TEXT and not named and _is_short(operands):
            result = self.function(*operands)
            return result if result is owner else meter.made(result, 4 * len(owner) if name in _PARSING else 0)
        if name == "str" and len(operands) == 1 and not named and (type(operands[0]) is str or _is_small(operands[0])):
            return operands[0] if type(operands[0]) is str else meter.made(str(operands[0]))
        if guard := GUARDS.get(name):
            guard(meter, *(() if owner is _NO_OWNER else (owner,)), *operands, **named)
        if name == "list" and len(operands) == 1 and not named:
            return gathered(operands[0])
        size = _size_of(name, operands) if name in _AS_MANY else 0
        if name not in _GLANCING:
            meter.spend(_reading_cost(name, owner, operands))
        if name in _HASHING:
            many = 1 if name == "fromkeys" else len(operands)
            operands = (*map(hashed, operands[:many]), *operands[many:])
            if name == "fromkeys" and "iterable" in named:
                named["iterable"] = hashed(named["iterable"])
        elif name in _ITERATING or (name == "bytes" and operands and type(operands[0]) is range):
            operands = tuple([_source(name, each) for each in operands])
            named = named and {keyword: _source(name, value) for keyword, value in named.items()}
            if name in _STATISTICS:
                guard_statistics(meter, list(operands), named)
        if name in library.MUTATORS and owner is not _NO_OWNER:
            return growing(meter, owner, self.function, *operands, **named)
        try:
            result = self.function(*operands, **named)
        except ValueError:
            if name in _SEARCHING:
                count_search(owner, operands[0], _distance("find", owner, operands, -1))
            raise
        if type(result) is int:
            meter.integer(result.bit_length())
            if name in _SEARCHING:
                count_search(owner, operands[0], _distance(name, owner, operands, result))
        elif (name in library.LAZY or name == "count") and type(result) is not Lazy:
            return Lazy(result, name, size)
        if result is owner or name in _CHOOSING:
            return result
        if name in _STRIPPING:
            meter.spend(2 * (len(owner) - len(result)))
        elif name in _PARSING:
            meter.made(_bulk_of(result), _contents(name, owner, operands, result))
        return meter.made(result, PAIR * len(result) if name == "most_common" else 0)

    def __or__(self, other: Any) -> Any:
        if self.kind is None or not (other is None or (isinstance(other, Native) and other.kind)):
            return NotImplemented
        return Native(f"{self.name:.80} | ...", None, kind=(self.kind, type(None) if other is None else other.kind))

    __ror__ = __or__

    def __getitem__(self, _: Any) -> "Native":
        """A type hint, such as `list[int]`. `isinstance` refuses it."""
        if self.kind is None:
            raise TypeError(f"{self.name} is not subscriptable")
        return Native(f"{self.name:.80}[...]", None, kind=list[Any])

    def __hash__(self) -> int:  # type: ignore[override]
        if self.kind is None or self.name.rpartition(".")[2] in library.LAZY | library.STATEFUL | {"count"}:
            raise TypeError(f"{self.name} cannot be a key in a plan")
        return hash(self.name)

    def __repr__(self) -> str:
        if not isinstance(self.kind, type):
            return f"<{'class' if self.kind else 'function'} {self.name!r}>"
        module = self.kind.__module__
        is_bare = module == "builtins" or module.startswith("surefoot.")
        return f"<class '{'' if is_bare else f'{module}.'}{self.kind.__name__}'>"


Native.__name__ = "function"
_classes: WeakValueDictionary[type, Native] = WeakValueDictionary()  # So that `is` works on them.
_HOMES = {
    name: module for module, names in library.MODULES.items() if module not in ("typing", "time") for name in names
}


@cache
def _modules() -> ModuleType:
    from surefoot.evaluator import modules  # Most plans do without all that it imports.

    return modules


def _metered(name: str, function: Any, kind: Any = None) -> Native:
    native = Native(name, function, kind=kind)
    native.is_metered = True
    return native


def _adopted(name: str, result: Any) -> Any:
    """What a further module has returned, as a value that a plan may hold."""
    meter = current_meter()
    if isinstance(result, type):
        return meter.made(_class_value(result), _OBJECT)
    if callable(result) and not isinstance(result, Opaque):
        return meter.made(_metered(name, result), _OBJECT // 10)
    if type(result) is GeneratorType:
        return meter.made(Lazy(result, "generator"), _OBJECT // 10)
    if type(result) is int:
        meter.integer(result.bit_length())
    return meter.made(result, _OBJECT) if name.rpartition(".")[2] in library.STATEFUL else result


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, Row) and kind is not Row


def _class_value(kind: type) -> Native:
    """The plan's value for a class. It can be called only if the library offers it."""
    name = kind.__name__
    if _is_named_tuple(kind):
        return _classes.setdefault(kind, _metered(f"namedtuple {name}", kind, kind))
    known = library_value(name) if name in library.BUILTINS | library.EXCEPTIONS else None
    known = known or (member(_HOMES[name], name) if name in _HOMES and name not in library.IN_PLACE else None)
    # A tool's error is rebuilt under its class's name, and a record is a dict.
    if isinstance(known, Native) and isinstance(known.kind, type) and issubclass(kind, known.kind):
        return known
    return _classes.setdefault(kind, Native(name, None, kind=kind))


def _type_of(value: Any, /) -> Native:
    if isinstance(value, Native) and isinstance(value.kind, type):
        return _class_value(type)
    if type(value) is Lazy and value._name in library.BUILTINS - {"iter"}:
        return library_value(value._name)  # type: ignore[no-any-return]
    return _class_value(type(value))


def imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Any]]:
    """The names that an import binds, and their values. The checker has refused every use of the others."""
    for alias in node.names:
        module, name = imported_from(node, alias)
        if module in library.MODULES and name is None:
            yield imported_name(alias), library_value(module)
        elif name in library.MODULES.get(module, ()) and name not in library.IN_PLACE | library.RECORDED.get(
            module, frozenset()
        ):
            yield imported_name(alias), member(module, name)


def _size_of(name: str, operands: Sequence[Any]) -> int:
    if name == "count":
        return VAST
    sources = operands[1:] if name == "map" else operands if name == "zip" else operands[:1]
    # An iterator may be partly used up.
    return min((0 if isinstance(source, Lazy) else count_of(source) for source in sources), default=0)


def _is_small(value: Any) -> bool:
    if (kind := type(value)) is str:
        return len(value) <= LONG
    return kind in _UNNESTED or (kind is int and abs(value) < BIG)


def _is_short(operands: Sequence[Any]) -> bool:
    return not operands or (type(operands[0]) is str and len(operands[0]) < 256)


def _source(name: str, items: Any) -> Any:
    """What a function is given to iterate over, in place of items that could be endless.

    `extend` may read what it has added, and `deque` may drop items, so those two take an iterator as it is.
    """
    is_kept = name in _COLLECTING and (
        type(items) is range or (type(items) is Lazy and name not in ("deque", "extend"))
    )
    return gathered(items) if is_kept else skimmed(items) if name in _SKIPPING else paced(items)


def _reading_cost(name: str, owner: Any, operands: Sequence[Any]) -> int:
    """The nanoseconds that it takes to go through the operands once."""
    if name in _SET_TESTS:  # Another set is only looked up in.
        operands = [each for each in operands if not isinstance(each, PlanSet | FrozenPlanSet)]
    elif name == "count" and isinstance(owner, str | bytes):
        return _distance(name, owner, operands, -1) // 8
    cost = 0
    for each in operands if owner is _NO_OWNER or name in _OWNER_UNREAD else (owner, *operands):
        if (kind := type(each)) is str or kind is bytes:
            cost += len(each) * 4 if name in library.DRAINING else len(each) // 8
        elif kind is int:
            cost += each.bit_length() ** 2 // 1000 if name in _QUADRATIC else 0
        elif kind is Decimal:  # It may be made an integer.
            cost += each.adjusted() ** 2 // 20
        elif hasattr(each, "__len__"):
            cost += 2 * len(each[:UNPACED] if kind is range else each)
    return cost


def _distance(name: str, owner: Sized, operands: Sequence[Any], place: int) -> int:
    """How far a search went to find something at this place, or nothing."""
    if name.startswith("r"):
        return len(owner) - place
    start, end = (*operands[1:3], None, None)[:2]
    span = range(len(owner))[start:end]
    return len(span) if place < 0 else place - span.start


def _contents(name: str, owner: Any, operands: Sequence[Any], result: Any) -> int:
    """The bytes of the new values inside what a text was parsed into."""
    text = next((each for each in (owner, *reversed(operands)) if isinstance(each, str | bytes)), "")
    if name == "loads" and isinstance(text, str) and isinstance(result, list | dict):
        return len(text) + 50 * sum(map(text.count, ",[{"))
    return len(text) + (50 * len(result) if isinstance(result, list | dict) else 0)


def _bulk_of(value: Any) -> Any:
    """The part that stands for the contents of a parsed value. A plan often keeps those and lets go of the whole."""
    while isinstance(value, list | tuple | dict) and value:
        parts = list(value.values()) if isinstance(value, dict) else value
        part = max(parts, key=length_hint) if len(parts) <= 16 else parts[len(parts) // 2]
        if length_hint(part) < (2 if isinstance(part, str) else 1):  # Python may keep it for good.
            break
        value = part
    return value


def kinds_of(value: Any) -> Any:
    if isinstance(value, tuple):
        current_meter().weigh(value)
        return tuple(map(kinds_of, value))
    if isinstance(value, Native) and value.kind:
        return value.kind
    raise TypeError("this needs a type, or a tuple of types")


def _kind_name(owner: Any) -> str:
    """The name under which the allow-list has a value's attributes."""
    kind = type(owner)
    if isinstance(owner, BaseException):
        return "Exception"
    if isinstance(owner, tuple) and kind is not tuple and kind is not Row:
        return "NamedTuple" if isinstance(owner, Row) else kind.__qualname__.rpartition(".")[2]
    return kind.__name__


def attribute(owner: Any, name: str) -> Any:
    allowed = library.CORE_ATTRIBUTES.get(kind := _kind_name(owner), ())
    if name not in allowed:
        return _further_attribute(owner, kind, name)
    if own := _METHODS.get(name):
        return Native(f"{kind}.{name}", partial(own, owner))
    value = getattr(owner, name)
    if name == "args" and isinstance(owner, DecimalException):  # They are a list of classes.
        return _modules().deep_copy(value, {}, partial(_adopted, name))
    return Native(name, value, owner) if callable(value) else value


def _further_attribute(owner: Any, kind: str, name: str) -> Any:
    if type(owner) is Unknown:
        return Native(name, owner.derived)
    if name == library.TYPE_NAME:
        return _type_of(owner).kind.__name__
    if name == "__name__" and kind == "function":
        return owner.name
    if type(owner) is Native:
        return _member_of(owner, name)
    if name in library.IN_PLACE_METHODS:
        return _metered(name, partial(_modules().IN_PLACE[name], owner))
    if kind == "NamedTuple" and name in owner.names:
        return owner[name]
    if kind == "NamedTuple" and name in library.ATTRIBUTES["tuple"]:
        return Native(name, getattr(owner, name), owner)
    if name in (allowed := library.ATTRIBUTES.get(kind, ())):
        if callable(value := getattr(owner, name)):
            return _metered(f"{kind}.{name}", _modules().method(owner, name))
        current_meter().spend(1000 + 10 * current_meter().weigh(value))
        return current_meter().made(list(value) if type(value) is list else value)
    if kind.endswith("PosixPath") and hasattr(Path, name):
        raise TypeError(f"A plan has no files, so a path has no {name!r}. Use a tool.")
    fix = f" Read a field with [{name!r}]." if isinstance(owner, dict) else suggest(name, allowed)
    raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{fix and '.'}{fix}")


def _member_of(owner: Native, name: str) -> Any:
    if owner.module and name in library.MODULES[owner.module]:
        return member(owner.module, name)
    if name in library.CLASS_ATTRIBUTES.get(owner.name, ()) and name not in library.CLOCK:
        return _wrapped(name, getattr(owner.kind, name))
    kind = owner.kind.__name__ if isinstance(owner.kind, type) else None
    if name == "__name__" and (kind or owner.function):
        return kind or owner.name.rpartition(".")[2]
    if kind and _is_named_tuple(owner.kind):
        if name in ("_fields", "_make"):
            return _adopted(name, getattr(owner.kind, name))
    elif kind and name in library.ATTRIBUTES.get(kind, ()) and name not in library.MUTATORS | library.STATEFUL_METHODS:

        def method(first: Any, /, *operands: Any, **named: Any) -> Any:
            if not isinstance(first, owner.kind):
                raise TypeError(f"{owner.name}.{name} needs a {owner.name}, not a {type(first).__name__}")
            return attribute(first, name)(*operands, **named)

        return Native(f"{owner.name}.{name}", method)
    raise AttributeError(f"{owner.name} has no attribute {name!r} in a plan")


_STAND_INS: dict[type, Any] = {PlanSet: set(), FrozenPlanSet: frozenset(), Record: {}, Row: ()}


def _hasattr(owner: Any, name: str, /) -> bool:
    """Whether Python's own value has the attribute, be it on the allow-list or not."""
    if not isinstance(name, str):
        raise TypeError("attribute name must be string")
    current_meter().spend(10_000)
    kind = _kind_name(owner)
    if name in library.ATTRIBUTES.get(kind, ()) and hasattr(owner, name):
        return True
    if isinstance(owner, Record | Row) and name in (owner if isinstance(owner, dict) else owner.names):
        return True  # The tool's own object had it.
    real = _STAND_INS.get(type(owner), () if kind == "NamedTuple" else owner)
    if kind.endswith("PosixPath"):
        return hasattr(Path, name)
    if kind == "Exception":  # Of a tool's error, only the message is kept.
        return name in dir(next(each for each in type(owner).__mro__ if not each.__module__.startswith("surefoot.")))
    if not type(real).__module__.startswith(("surefoot.", "_regex")):
        return name in dir(real)
    if name in ("__call__", "__iter__", "__len__", "__next__"):
        return getattr(owner, name, None) is not None
    if type(owner) is Native and name in library.MODULES.get(owner.module or "", ()):
        return True
    raise TypeError(f"a plan cannot tell whether a {type(owner).__name__} has {name!r:.80}; use isinstance()")


def _getattr(owner: Any, name: str, /, *default: Any) -> Any:
    if len(default) > 1:
        raise TypeError("getattr expected at most 3 arguments")
    if not _hasattr(owner, name):
        if default:
            return default[0]
        raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r:.80}")
    if name not in library.MUTATORS | library.CLOCK | library.IN_PLACE:
        with suppress(AttributeError):
            return attribute(owner, name)
    # Not an AttributeError, which a plan would take to mean that there is none.
    fix = f"[{name!r:.80}]" if isinstance(owner, Record | Row) else "the call itself, if it is allowed"
    raise TypeError(f"getattr() cannot give {name!r:.80} in a plan. Write {fix}.")


def _field(owner: Any, path: str) -> Any:
    """What `attrgetter` gets. It is never a method, as the analyses would not know of that."""
    for name in str.split(path, "."):
        if isinstance(owner := attribute(owner, name), Native):
            raise TypeError("attrgetter() gives only data in a plan. Use a lambda.")
        current_meter().spend(300)
    return owner


def _error(kind: type[BaseException], /, *operands: Any) -> BaseException:
    """A new exception. The analyses do not follow what it holds, so that is a copy, and only of data."""

    def data(value: Any) -> Any:
        if callable(value) or (type(value).__hash__ is None and type(value) is not PlanSet):
            raise TypeError(f"an exception cannot hold a {type(value).__name__}; give it a message")
        return value.copy() if type(value) is PlanSet else value

    if not all(type(each) is str for each in operands):
        operands = _modules().deep_copy(operands, {}, data)
    return current_meter().made(kind(*operands), 200 + current_meter().weigh(operands))


def _wrapped(name: str, value: Any) -> Any:
    if not callable(value):
        return value
    kind = value if isinstance(value, type) else None
    if kind and issubclass(kind, BaseException):
        return _classes.setdefault(kind, _metered(name, partial(_error, kind), kind))
    return Native(name, _OWN.get(name, value), kind=kind)


def _further_member(module: str, name: str) -> Any:
    if (path := f"{module}.{name}") in library.MODULES:
        return library_value(path)
    if name in library.IN_PLACE:
        raise TypeError(f"{name} changes its first argument, so it cannot be passed on")
    if path == "operator.attrgetter":
        return _metered(path, partial(_modules().getter, _field))
    value, function = _modules().implementation(module, name)
    if module == "typing" and function is None and name != "TYPE_CHECKING":
        origin = get_origin(value) or value
        return Native(path, None, kind={set: PlanSet, frozenset: FrozenPlanSet}.get(origin, origin))
    if not callable(value) or (isinstance(value, type) and issubclass(value, BaseException)):
        return _wrapped(name, value)
    native = _metered(path, function, value if isinstance(value, type) and module != "operator" else None)
    return _classes.setdefault(value, native) if native.kind else native


@cache
def member(module: str, name: str) -> Any:
    if name in library.RECORDED.get(module, ()):
        raise TypeError(f"write {module}.{name}(...) in full here, so that its result can be recorded")
    if name in library.FURTHER.get(module, ()):
        return _further_member(module, name)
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
    if name == "__name__":
        return "__main__"
    if name in library.UNQUALIFIED:
        return member(library.UNQUALIFIED[name], name)
    if name in library.BUILTINS or name in library.EXCEPTIONS:
        return _wrapped(name, _OWN_BUILTINS.get(name) or getattr(builtins, name))
    raise NameError(f"name {name!r} is not defined")


# Below are the functions that a guard alone cannot bound.


def _keys(items: Sequence[Any], key: Any) -> Sequence[Any]:
    keys = items if key is None else key.map(items) if hasattr(key, "map") else [key(item) for item in items]
    meter = current_meter()
    meter.weigh(keys)
    meter.afford(len(keys) * 3e-7)
    return keys


def _sorted(items: Iterable[Any], /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = gathered(items)
    key_at, order = _keys(items, key).__getitem__, range(len(items))
    if len(items) <= _RUN:
        return [items[index] for index in sorted(order, key=key_at, reverse=reverse)]
    # One long sort would hold the event loop. So runs are sorted, and then merged a range of keys at a time.
    order, runs, merged = order[:: -1 if reverse else 1], [], list[Any]()
    for start in range(0, len(items), _RUN):
        runs.append(sorted(order[start : start + _RUN], key=key_at))
        current_meter().give_way()
    sample = sorted(key_at(index) for run in runs for index in run[:: _RUN // 16])
    for bounds in [*([bound] for bound in sample[16::16]), []]:
        piece = []
        for run in runs:
            end = bisect_left(run, bounds[0], key=key_at) if bounds else len(run)
            piece += run[:end]
            del run[:end]
        merged += map(items.__getitem__, sorted(piece, key=key_at))
        current_meter().give_way()
    return merged[::-1] if reverse else merged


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
    items = gathered(source)
    if not items or default.keys() - {"default"}:
        return choose((), **default)
    return items[choose(range(len(items)), key=_keys(items, key).__getitem__)]


def _add(left: Any, right: Any) -> Any:
    current_meter().spend(150)
    return binary(ast.Add, left, right)


def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    if not isinstance(start, int | float | str | bytes):
        return reduce(_add, items, start)
    meter = current_meter()
    if type(items) is list and items and type(items[-1]) is Decimal:
        meter.spend(40 * len(items))
    return sum(summable(meter, items) if meter.makes_fractions or type(items) is Lazy else items, start)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return binary(ast.Pow, base, exp)
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        raise TypeError("pow() with three arguments takes only integers")
    current_meter().afford(exp.bit_length() * (mod.bit_length() / 30) ** 2 * 5e-9)
    return pow(base, exp, mod)


def _isinstance(value: Any, kinds: Any, /) -> bool | Unknown:
    if type(value) is Unknown:
        return value
    is_class = isinstance(value, Native) and isinstance(value.kind, type)
    return isinstance(value.kind if is_class else value, kinds_of(kinds))


def _print(*values: Any, **options: Any) -> None:
    if options.get("file") is not None:
        _modules().stateful.print_to(*values, **options)


def _in_words(value: Any, /) -> str:
    def count(length: int) -> None:
        meter.spend(1200 + 5 * length)
        meter.allocate(length)

    meter = current_meter()
    meter.spend(20 * len(value) if type(value) is str else 0)
    meter.weigh(value := gathered(value) if type(value) is Lazy else parsed(value))  # It may contain itself.
    return in_words(value, count)


class _Object:
    """What `object()` gives. Python's own prints its address."""

    def __repr__(self) -> str:
        return "<object object>"


_Object.__name__ = "object"


def _dict(*sources: Any, **named: Any) -> dict[Any, Any]:
    """`dict`, which keeps a record a record, so that its unset fields stay unset."""
    is_record = len(sources) == 1 and isinstance(sources[0], Record)
    return sources[0] | named if is_record else dict(*sources, **named)


def _groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[Any]:
    groups = itertools.groupby(iterable, lambda item: _keys([item], key)[0])
    return ((value, Lazy(items, "group")) for value, items in groups)


def _join(separator: str, parts: Iterable[str], /) -> str:
    parts = gathered(parts)
    sizes = [shallow_size(part) for part in parts if type(part) is str]
    current_meter().spend(50 * len(parts))
    current_meter().allocate(sum(sizes) + shallow_size(separator) * len(parts))
    return separator.join(parts)


def format_value(value: Any, specification: str = "") -> str:
    if specification or not (type(value) is str or _is_small(value)):
        GUARDS["format"](current_meter(), value, specification)
    return format(value, specification)


class _Formatter(Formatter):
    """`str.format`, which reads attributes, kept to the allow-list."""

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
        current_meter().spend(1000)
        return text


_METHODS: dict[str, Callable[..., Any]] = {
    "format": lambda template, /, *operands, **named: _Formatter().vformat(template, operands, named),
    "format_map": lambda template, named, /: _Formatter().vformat(template, (), named),
    "join": _join,
    "sort": _sort,
}

_OWN_BUILTINS: dict[str, Callable[..., Any]] = {"set": PlanSet, "frozenset": FrozenPlanSet, "in_words": _in_words}
_OWN: dict[str, Callable[..., Any]] = {
    "accumulate": lambda iterable, func=None, *, initial=None: itertools.accumulate(
        iterable, func or _add, initial=initial
    ),
    "dict": _dict,
    "from_iterable": lambda parts, /: itertools.chain.from_iterable(map(paced, parts)),
    "groupby": _groupby,
    "callable": lambda value, /: callable(value) and not (type(value) is Native and not (value.function or value.kind)),
    "getattr": _getattr,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
    "issubclass": lambda kind, kinds, /: issubclass(kinds_of(kind), kinds_of(kinds)),
    "object": _Object,
    "max": partial(_extreme, max),
    "min": partial(_extreme, min),
    "pow": _pow,
    "print": _print,
    "prod": lambda items, /, *, start=1: reduce(partial(binary, ast.Mult), items, start),
    "sorted": _sorted,
    "starmap": lambda function, rows, /: itertools.starmap(function, map(paced, rows)),
    "sum": _sum,
    "type": _type_of,
}
