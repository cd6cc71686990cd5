"""The library's further modules, such as `decimal`, `csv` and `heapq`, as metered Python functions.

A function that is not named here is the module's own, and pays for the whole of its operands at a high rate before it
runs. So only what can cost more than that, or much less, needs an entry. Natives wraps whatever these return.
"""

import ast
import bisect
import calendar
import decimal
import functools
import heapq
import importlib
import importlib.util
import operator
import posixpath
import re
import string
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, partial
from keyword import iskeyword
from pathlib import PurePath, PurePosixPath
from types import ModuleType
from typing import Any, Self
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from surefoot.evaluator import stateful
from surefoot.evaluator.limits import ITEM, Lazy, count_of, current_meter, gathered, paced, too_deep
from surefoot.evaluator.operators import as_key, binary, compare, unary
from surefoot.limits import NESTING
from surefoot.plan.library import words
from surefoot.values.sets import PlanSet
from surefoot.values.types import Record, Row

AnyFunction = Callable[..., Any]

_GROWTH = 16  # Bytes of result for a byte of operands, at most.
_RATE = 300  # Nanoseconds for a byte of operands.
_RATES = {"base64": 10, "html.escape": 20, "unicodedata": 50, "uuid": 10, "Template": 30}
_RATES |= dict.fromkeys(("base64.b32decode", "base64.b32encode"), _RATE)


def _metered(path: str, function: AnyFunction, /, *operands: Any, **named: Any) -> Any:
    """Calls a function whose time and result grow no faster than its operands."""
    meter = current_meter()
    operands, named = tuple(map(_finite, operands)), {keyword: _finite(each) for keyword, each in named.items()}
    given = (*operands, *named.values())
    size = sum(map(meter.weigh, (getattr(function, "__self__", None), *given)))
    rate = _RATES.get(path) or _RATES.get(path.partition(".")[0], _RATE)
    meter.spend(4000 + size * rate)
    meter.allocate(size * min(rate // 5, _GROWTH))
    if any(type(each) is str and len(each) < 99 and re.search("(?i)punycode|idna", each) for each in given):
        meter.afford(size**2 * 2e-7)
    result = function(*operands, **named)
    return meter.made(result, 100 + size * (1 if isinstance(result, str | bytes) else 4))


def _finite(value: Any) -> Any:
    return gathered(Lazy(value, "iterator")) if isinstance(value, range | Iterator) else value


def implementation(module: str, name: str) -> tuple[Any, AnyFunction | None]:
    """A module's member, and what runs when a plan calls it."""
    path = f"{module}.{name}"
    value = _REPLACED[path] if path in _REPLACED else getattr(_module(module), name)
    if module in ("collections.abc", "numbers") or (module == "typing" and path not in _OWN):
        return value, None
    return value, _OWN.get(path) or partial(_metered, path, _GUARDED.get(path, value))


def method(owner: Any, name: str) -> AnyFunction:
    """A metered method of one of these modules' values."""
    if isinstance(owner, stateful.Stateful | NamedTuple):
        return getattr(owner, name)  # type: ignore[no-any-return]
    if type(owner) is decimal.Decimal:
        return partial(_decimal_method, owner, name)
    path = f"{type(owner).__name__}.{name}"
    if own := _METHODS.get(name):
        return partial(_metered, path, partial(own, owner), owner)
    return partial(_metered, path, getattr(owner, name))


@cache
def _module(name: str) -> ModuleType:
    if name not in _INNER_LOOPS:
        return importlib.import_module({"os.path": "posixpath", "os": "posixpath"}.get(name, name))
    # A copy of its own, so that the module's functions use the metered class while the host's do not.
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for path, cost in _INNER_LOOPS[name].items():
        kind = getattr(module, path.partition(".")[0])
        setattr(kind, each := path.partition(".")[2], _charging(getattr(kind, each), cost))
        kind.__repr__, kind.__hash__ = stateful.Stateful.__repr__, None
    if name == "difflib":
        module.Match.__qualname__ = "MatchingBlock"  # Attributes go by this name, and `re` has a Match too.
    return module


def _charging(function: AnyFunction, cost: Callable[..., int]) -> AnyFunction:
    def charged(*operands: Any, **named: Any) -> Any:
        current_meter().spend(1000 + cost(*operands, **named))
        return function(*operands, **named)

    return charged


def _matching(matcher: Any, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> int:
    items = matcher.a[alo:ahi]
    return _reading(items) + 60 * sum(len(matcher.b2j.get(item, ())) for item in items)


def _reading(items: Sequence[Any]) -> int:
    return 150 * len(items) + current_meter().weigh(items)


def _wrapping(wrapper: Any, text: str) -> int:
    indents = len(wrapper.initial_indent) + len(wrapper.subsequent_indent)
    size: int = len(text) + text.count("\t") * wrapper.tabsize
    current_meter().allocate(size * _GROWTH + size * indents * 2 // max(wrapper.width - indents, 2))
    return 100 * size + sum(len(run) ** 2 for run in re.findall(r"\S{100,}", text, re.ASCII)) // 50


# What each call of these methods costs. All the work of their modules goes through them.
_INNER_LOOPS: dict[str, dict[str, Callable[..., int]]] = {
    "difflib": {
        "Differ._fancy_replace": lambda differ, a, alo, ahi, b, blo, bhi: _reading(a[alo:ahi]) * (bhi - blo) // 8,
        "SequenceMatcher.find_longest_match": _matching,
        "SequenceMatcher.quick_ratio": lambda matcher: _reading(matcher.a),
        "SequenceMatcher.real_quick_ratio": lambda matcher: 0,
        "SequenceMatcher.set_seq2": lambda matcher, b: _reading(b),
    },
    "textwrap": {
        "TextWrapper._handle_long_word": lambda wrapper, chunks, *_: len(chunks[-1]) // 8,
        "TextWrapper.wrap": _wrapping,
    },
}


# Text


def _indent(text: str, prefix: str, predicate: Any = None) -> Any:
    current_meter().allocate(len(text) + len(text.splitlines()) * len(prefix))
    return current_meter().made(_module("textwrap").indent(text, prefix, predicate))


def _normalize(form: str, text: str, /) -> Any:
    import regex

    # A run of combining marks is put in order by insertion.
    current_meter().spend(sum(len(run) ** 2 for run in regex.findall(r"[\p{M}\uff9e\uff9f]{100,}", text)) * 4)
    current_meter().allocate(len(text) * (1 if text.isascii() else 18))
    return _module("unicodedata").normalize(form, text)


def _capwords(s: str, sep: str | None = None) -> str:
    current_meter().allocate(ITEM * len(s))
    return string.capwords(s, sep)


def _urlencode(query: Any, doseq: bool = False, *operands: Any, **named: Any) -> str:
    meter = current_meter()
    for key, value in (query.items() if isinstance(query, dict) else query) if doseq else ():
        count = 1 if isinstance(value, str | bytes) else count_of(value)
        meter.spend(3000 * count)
        meter.allocate(12 * meter.weigh(key) * count)
    return urlencode(query, doseq, *operands, **named)


class Template(string.Template):
    def __init__(self, template: str) -> None:
        if not isinstance(template, str):
            raise TypeError("a template must be text")
        super().__init__(template)

    def __repr__(self) -> str:
        return "<string.Template object>"


def _substitute(name: str, template: Template, _: Any, mapping: Any = None, /, **named: Any) -> Any:
    meter, values = current_meter(), {**_unchanging(mapping or {}), **named}
    meter.spend(len(template.template) * 10 + (count := template.template.count("$")) * 1000)
    meter.allocate(len(template.template) + count * max(map(meter.weigh, values.values()), default=0))
    return meter.made(getattr(template, name)(values))


def _unchanging(owner: Any) -> Any:
    if type(owner) is defaultdict:
        raise TypeError("reading a defaultdict may change it, so write d[key], or pass dict(d)")
    return owner


def _replace_parts(parts: Any, _: Any, /, **named: Any) -> Any:
    if not all(isinstance(each, str | bytes | int) for each in named.values()):
        raise TypeError("these parts must be text or numbers")
    return parts._replace(**named)


# Numbers and times


def _fraction(numerator: Any = 0, denominator: Any = None) -> Fraction:
    meter = current_meter()
    meter.makes_fractions = True
    if isinstance(numerator, str) and (power := re.search(r"(?i)e[-+]?([\d_]+)", numerator)):
        meter.product(min(int(power[1]), 10**18) * 3.3)
    elif isinstance(numerator, decimal.Decimal) and numerator.is_finite():
        meter.product(abs(numerator.adjusted()) * 3.3)
    return Fraction(numerator, denominator)


def _decimal(value: Any = "0") -> Any:
    size = len(value) if type(value) is str else current_meter().weigh(value)
    current_meter().integer(size * 3.3)
    current_meter().spend(500 + size**2 // 100)
    return _bounded(decimal.Decimal(value))


def _decimal_method(number: decimal.Decimal, name: str, /, *operands: Any, **named: Any) -> Any:
    digits = len(str(number)) + abs(number.adjusted())
    current_meter().spend(50_000 + digits**3 // 4 if name in ("exp", "ln", "log10") else 1500 + digits**2 // 50)
    return _bounded(getattr(number, name)(*operands, **named))


def _bounded(result: Any) -> Any:
    if type(result) is decimal.Decimal:
        current_meter().integer(abs(result.adjusted()) * 3.3)
    return current_meter().made(result, 100)


def _limit_denominator(number: Fraction, _: Any, /, max_denominator: int = 1_000_000) -> Fraction:
    current_meter().spend(current_meter().weigh(number) ** 2)
    return number.limit_denominator(max_denominator)


def _zone(key: str) -> ZoneInfo:
    # The other files in the database's folder say how the host is set up.
    if not re.fullmatch(r"[A-Z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", key, re.ASCII):
        raise ZoneInfoNotFoundError(f"No time zone found with key {key:.80}")
    current_meter().spend(20_000)
    return ZoneInfo(key)


def _month_calendar(year: int, month: int) -> list[list[int]]:
    current_meter().spend(10_000)
    return current_meter().made(calendar.Calendar(calendar.MONDAY).monthdayscalendar(year, month), 600)


class _Names(tuple[str, ...]):
    """The names of months or days, whose slices are lists as in `calendar`."""

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


# Paths


class _Path(PurePosixPath):
    """A path that has no way to the disk, and is the same on every system."""

    def __truediv__(self, other: Any) -> Any:
        return _metered("pathlib", PurePosixPath.__truediv__, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _metered("pathlib", PurePosixPath.__rtruediv__, self, other)

    @property
    def parents(self) -> Any:
        current_meter().spend(len(self.parts) * (2000 + 20 * len(str(self))))
        return current_meter().made(tuple(super().parents), 8 * len(self.parts) * len(str(self)))


_PURE_PATH = type("PurePosixPath", (_Path,), {"__module__": "pathlib"})
_PATH = type("PosixPath", (_PURE_PATH,), {"__module__": "pathlib"})


def _relative_path(path: str | PurePath, start: str | PurePath = ".") -> str:
    ends = [posixpath.normpath(each) for each in (path, start)]
    if not path or posixpath.isabs(path) != posixpath.isabs(start) or any(each.split("/")[0] == ".." for each in ends):
        raise ValueError("a plan has no working folder, so give relpath() two absolute paths")
    return posixpath.relpath(*(posixpath.join("/", each) for each in ends))


def _join_path(first: Any, /, *others: Any) -> Any:
    current_meter().spend(len(others) * current_meter().weigh(others) // 16)
    return posixpath.join(first, *others)


# Collections


class NamedTuple(Row):
    """The base of a plan's named tuples. Only a plan reads fields as attributes, so none passes for a method."""

    __slots__ = ()
    _fields: tuple[str, ...]
    _field_defaults: dict[str, Any]

    def __new__(cls, /, *items: Any, **named: Any) -> Self:
        fields, meter = cls._fields, current_meter()
        meter.spend(1000 + 100 * len(fields))
        given = dict(zip(fields, items, strict=False))
        values = cls._field_defaults | given | named
        if len(items) > len(fields) or given.keys() & named.keys() or values.keys() != set(fields):
            raise TypeError(f"{cls.__name__}() takes ({', '.join(fields):.200}), which these arguments do not fit")
        return meter.made(super().__new__(cls, map(values.get, fields), fields), 300 + 8 * len(fields))

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> Self:
        return cls(*gathered(iterable))

    def _asdict(self) -> dict[str, Any]:
        return current_meter().made(self.by_name())

    def _replace(self, /, **named: Any) -> Self:
        if unknown := [name for name in named if name not in self.names]:
            raise ValueError(f"Got unexpected field names: {unknown!r}")
        return type(self)(**self.by_name() | named)

    def __repr__(self) -> str:
        return type(self).__name__ + super().__repr__().removeprefix("Row")


def _namedtuple(typename: str, field_names: Any, *, defaults: Iterable[Any] | None = None) -> type:
    fields = tuple(field_names.replace(",", " ").split() if isinstance(field_names, str) else field_names)
    for name in (typename, *fields):
        if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name) or len(name) > 100:
            raise ValueError(f"Type names and field names must be valid identifiers: {name!r:.80}")
    if len(set(fields)) < len(fields) or any(name.startswith("_") for name in fields):
        raise ValueError("Field names must differ, and cannot start with an underscore")
    if len(values := list(defaults or ())) > len(fields):
        raise TypeError("Got more default values than field names")
    hash(tuple(values))  # A class can be a key, where the analyses would lose sight of a default that can change.
    current_meter().spend(60_000)
    last = dict(zip(fields[len(fields) - len(values) :], values, strict=True))
    return type(typename, (NamedTuple,), {"_fields": fields, "_field_defaults": last, "__module__": "__main__"})


def _copy(x: Any) -> Any:
    if isinstance(x, list | dict | deque | PlanSet):
        return current_meter().made(x.copy())
    if type(x).__hash__ is None and not callable(x):
        raise TypeError(f"a plan cannot copy a {type(x).__name__}")
    return x


def deep_copy(value: Any, copies: dict[int, Any], leaf: AnyFunction = _copy, depth: int = 0) -> Any:
    """A copy of a value's containers at every depth, with `leaf` of each other part."""
    current_meter().spend(400)
    if not isinstance(value, list | dict | deque | tuple):
        return leaf(value)
    if id(value) in copies:
        return copies[id(value)]
    if depth > NESTING:
        raise too_deep()
    part = partial(deep_copy, copies=copies, leaf=leaf, depth=depth + 1)
    if isinstance(value, tuple):
        items = list(map(part, value))
        if all(map(operator.is_, items, value)):
            return copies.setdefault(id(value), value)
        remade = getattr(value, "_make", partial(Row, names=value.names) if isinstance(value, Row) else tuple)
        return copies.setdefault(id(value), current_meter().made(remade(items)))
    copied = copies[id(value)] = _copy(value)
    if isinstance(value, defaultdict):
        leaf(value.default_factory)
    if isinstance(value, dict):
        for key, item in value.items():  # A record would take plain setting for an edit.
            (dict if type(value) is Record else type(value)).__setitem__(copied, key, part(item))
    else:
        copied.clear()
        copied.extend(map(part, value))
    return copied


def _weighed(key: Any) -> AnyFunction:
    """A key function that also pays for comparing what it gives."""

    def weighed(item: Any) -> Any:
        current_meter().spend(500 + current_meter().weigh(value := item if key is None else key(item)))
        return value

    return weighed


def _heappush(heap: list[Any], item: Any, /) -> None:
    current_meter().spend(2500)
    heapq.heappush(heap, _weighed(None)(item))
    current_meter().grew(heap)


def _sifting(function: AnyFunction, heap: list[Any], /, *item: Any) -> Any:
    """Takes the least item off a heap, having paid for the comparisons on the way down."""
    if type(heap) is list:
        _weighed(None)(item or heap[-1:])
        child = 1
        while child + 1 < len(heap):
            current_meter().spend(300)
            child = 2 * (child + (not compare(ast.Lt, heap[child], heap[child + 1]))) + 1
    return function(heap, *item)


def _heapify(heap: list[Any], /) -> None:
    current_meter().spend(current_meter().weigh(heap) * 4)
    heapq.heapify(heap)


def _extremes(function: AnyFunction, n: int, iterable: Iterable[Any], key: Any = None) -> Any:
    return current_meter().made(function(n, gathered(iterable), key=_weighed(key)))


def _bisect(function: AnyFunction, a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> Any:
    current_meter().spend(1000 + current_meter().weigh(x))
    return function(_unchanging(a), x, lo, hi, key=key)


def _insort(function: AnyFunction, a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_bisect(function, a, x if key is None else key(x), lo, hi, key=key), x)
    current_meter().spend(2000 + len(a) // (16 if type(a) is list else 1))
    current_meter().grew(a)


# The functions that change their first argument, which the checker has made into its methods.
IN_PLACE: dict[str, AnyFunction] = {
    "_heapify": _heapify,
    "_heappush": _heappush,
    **{f"_{name}": partial(_sifting, getattr(heapq, name)) for name in words("heappop heappushpop heapreplace")},
    "_insort_left": partial(_insort, bisect.bisect_left),
    **dict.fromkeys(("_insort", "_insort_right"), partial(_insort, bisect.bisect_right)),
    "_shuffle": stateful.shuffle,
}


# Functions of functions


def _item(owner: Any, index: Any, /) -> Any:
    if type(index) is slice:
        return current_meter().made(owner[index])
    return (owner if type(owner) is defaultdict and as_key(index) in owner else _unchanging(owner))[as_key(index)]


def getter(get: AnyFunction, first: Any, /, *others: Any) -> AnyFunction:
    """`itemgetter` or `attrgetter`, for a way to get one part."""

    def get_all(owner: Any, /) -> Any:
        current_meter().spend(200 * len(others))
        return current_meter().made(tuple(get(owner, each) for each in (first, *others)))

    return get_all if others else lambda owner, /: get(owner, first)


def _partial(function: Any, /, *first: Any, **fixed: Any) -> AnyFunction:
    if not callable(function):
        raise TypeError("the first argument must be callable")
    first = current_meter().made(first)

    def call(*operands: Any, **named: Any) -> Any:
        return function(*current_meter().made(first + operands), **fixed | named)

    return call


def _lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    def decorate(function: AnyFunction, size: int | None = maxsize) -> AnyFunction:
        def call(*operands: Any, **named: Any) -> Any:
            return function(*operands, **named)

        def look_up(*operands: Any, **named: Any) -> Any:
            current_meter().spend(2000)
            as_key((*operands, *named.values()))
            return cached(*operands, **named)

        current_meter().spend(100_000)  # A cache takes a kilobyte or two, and lasts.
        cached = functools.lru_cache(size, typed)(call)
        return look_up

    return decorate(maxsize, 128) if callable(maxsize) else decorate


@functools.total_ordering
class _Key:
    """What `cmp_to_key` gives. Python's own can be called, and so would count as a function."""

    def __init__(self, order: AnyFunction, value: Any) -> None:
        self._order, self._value = order, value

    def __lt__(self, other: Self) -> Any:
        return self._order(self._value, other._value) < 0

    def __eq__(self, other: object) -> Any:
        return isinstance(other, _Key) and self._order(self._value, other._value) == 0

    __repr__ = stateful.Stateful.__repr__


def _operator(apply: AnyFunction, kind: type) -> AnyFunction:
    return lambda left, right, /: apply(kind, left, right)


_BINARY = {"add": ast.Add, "sub": ast.Sub, "mul": ast.Mult, "truediv": ast.Div, "floordiv": ast.FloorDiv}
_BINARY |= {"mod": ast.Mod, "pow": ast.Pow, "and_": ast.BitAnd, "or_": ast.BitOr, "xor": ast.BitXor, "concat": ast.Add}
_COMPARISONS = {"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE}
_COMPARISONS |= {"is_": ast.Is, "is_not": ast.IsNot}

# What stands in for a module's own class or constant.
_REPLACED: dict[str, Any] = {
    **stateful.CLASSES,
    **{
        f"calendar.{name}": _Names(getattr(calendar, name)) for name in words("day_abbr day_name month_abbr month_name")
    },
    **dict.fromkeys(("pathlib.PurePath", "pathlib.PurePosixPath"), _PURE_PATH),
    "pathlib.Path": _PATH,
    "string.Template": Template,
}

# These run under the default meter, and count what can pass it.
_GUARDED: dict[str, AnyFunction] = {
    "calendar.monthcalendar": _month_calendar,
    "collections.namedtuple": _namedtuple,
    "fractions.Fraction": _fraction,
    "os.path.join": _join_path,
    "os.path.relpath": _relative_path,
    "string.capwords": _capwords,
    "textwrap.indent": _indent,
    "unicodedata.normalize": _normalize,
    "urllib.parse.urlencode": _urlencode,
    "zoneinfo.ZoneInfo": _zone,
}

# Likewise, and each gets its owner twice, so that the default meter weighs it.
_METHODS: dict[str, AnyFunction] = {
    **{name: partial(_substitute, name) for name in words("safe_substitute substitute")},
    "_replace": _replace_parts,
    "limit_denominator": _limit_denominator,
}

# These count all that they do.
_OWN: dict[str, AnyFunction] = {
    **stateful.CLASSES,
    **stateful.FUNCTIONS,
    **{f"operator.{name}": _operator(binary, kind) for name, kind in _BINARY.items()},
    **{f"operator.{name}": _operator(compare, kind) for name, kind in _COMPARISONS.items()},
    **{f"bisect.{name}": partial(_bisect, getattr(bisect, name)) for name in words("bisect bisect_left bisect_right")},
    **{f"heapq.{name}": partial(_extremes, getattr(heapq, name)) for name in words("nlargest nsmallest")},
    "copy.copy": _copy,
    "copy.deepcopy": lambda x: deep_copy(x, {}),
    "decimal.Decimal": _decimal,
    "functools.cache": _lru_cache(None),
    "functools.cmp_to_key": lambda mycmp: lambda obj: _Key(mycmp, obj),
    "functools.lru_cache": _lru_cache,
    "functools.partial": _partial,
    "functools.reduce": functools.reduce,
    "functools.wraps": lambda wrapped: lambda wrapper: wrapper,
    "heapq.merge": lambda *sources, key=None, reverse=False: heapq.merge(
        *map(paced, sources), key=_weighed(key), reverse=reverse
    ),
    "operator.contains": lambda items, item, /: compare(ast.In, item, items),
    "operator.getitem": _item,
    "operator.itemgetter": partial(getter, _item),
    "operator.neg": lambda value, /: unary(current_meter(), ast.USub, value),
    "operator.not_": operator.not_,
    "operator.truth": operator.truth,
    "typing.NamedTuple": lambda typename, fields: _metered(
        "typing", _namedtuple, typename, [name for name, _ in gathered(fields)]
    ),
    "typing.TypedDict": lambda typename, fields, total=True: dict,
    "typing.TypeVar": lambda *_, **__: object,
    "typing.cast": lambda typ, val: val,
}
