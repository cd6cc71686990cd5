"""Guards on the library's functions: what each call could cost, judged from its operands before it runs.

A guard is found by bare name, and gets the meter and the call's operands, a method's owner first.
"""

import codecs
import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from fractions import Fraction
from typing import Any

from surefoot.evaluator.limits import ITEM, Meter, shallow_size
from surefoot.evaluator.operators import as_key, check_search, contains, widths
from surefoot.values.sets import PlanSet

Guard = Callable[..., None]
GUARDS: dict[str, Guard] = {}
_TEXT = (str, bytes)


def _guards(names: str) -> Callable[[Guard], Guard]:
    def register(guard: Guard) -> Guard:
        GUARDS.update(dict.fromkeys(names.split(), guard))
        return guard

    return register


def _whole(value: Any) -> int:
    return min(abs(value), 10**300) if isinstance(value, int) else 0


@_guards("ascii repr startswith endswith")
def _reads_all(meter: Meter, *operands: Any) -> None:
    meter.weigh(operands[-1] if len(operands) == 1 else operands[1:])


@_guards("str encode decode")
def _converts(meter: Meter, /, *operands: Any, **named: Any) -> None:
    value = operands[0] if operands else named.get("object", named.get("source"))
    if type(value) is int or type(value) is float:
        return
    encoding = operands[1] if len(operands) > 1 else named.get("encoding")
    size = meter.weigh(value)
    if isinstance(encoding, str):
        meter.allocate(4 * size)
        if codecs.lookup(encoding).name in ("punycode", "idna"):
            meter.afford(size**2 * 2e-7)


@_guards("bytes")
def _bytes(meter: Meter, /, *operands: Any, **named: Any) -> None:
    meter.allocate(_whole(operands[0] if operands else named.get("source")))
    _converts(meter, *operands, **named)


@_guards("format")
def _format(meter: Meter, value: Any = None, specification: Any = "", /) -> None:
    if isinstance(value, int):
        meter.spend(value.bit_length() ** 2 // 1000)
    meter.allocate(meter.weigh(value) + (widths(specification) if isinstance(specification, str) else 0))


@_guards("center ljust rjust zfill")
def _pads(meter: Meter, text: str, width: Any = 0, fill: Any = " ", /) -> None:
    meter.allocate(_whole(width) * (1 if f"{fill}{text[:1000]}".isascii() else 4))


@_guards("isalnum isalpha isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper")
def _classifies(meter: Meter, text: str, /) -> None:
    meter.spend(len(text) // 2)


@_guards("float")
def _parses_number(meter: Meter, value: Any = 0, /) -> None:
    meter.spend(len(value) if isinstance(value, _TEXT) else 0)


@_guards("difference intersection intersection_update symmetric_difference symmetric_difference_update")
def _sifts(meter: Meter, owner: Sized, /, *_: Any) -> None:
    meter.spend(60 * len(owner))


@_guards("capitalize casefold lower swapcase title upper")
def _recases(meter: Meter, text: str, /) -> None:
    meter.spend(len(text))
    meter.allocate(5 * len(text))  # CPython may work on a copy with four bytes to a character.


@_guards("translate")
def _translate(meter: Meter, text: str, table: Any = None, /) -> None:
    if type(table) is not dict:
        raise TypeError("translate() takes a dict, as str.maketrans gives")
    meter.spend(len(text) * (1 if text.isascii() else 20))
    meter.allocate(len(text) * max((len(each) for each in table.values() if isinstance(each, str)), default=1))


@_guards("expandtabs")
def _tabs(meter: Meter, text: str, /, tabsize: Any = 8) -> None:
    meter.allocate(len(text) + text.count("\t") * _whole(tabsize))


@_guards("replace")
def _replace(meter: Meter, text: Any, /, *operands: Any, **_: Any) -> None:
    if isinstance(text, str) and len(operands) > 1 and isinstance(operands[0], str) and isinstance(operands[1], str):
        most = operands[2] if len(operands) > 2 and isinstance(operands[2], int) and operands[2] >= 0 else math.inf
        if len(text) * len(operands[1]) > 100_000:
            meter.allocate(len(text) + min(text.count(operands[0]), most) * shallow_size(operands[1]))


@_guards("split rsplit splitlines")
def _split(meter: Meter, text: Any, /, *operands: Any, **named: Any) -> None:
    if isinstance(text, str) and len(text) > 100_000:
        separator = operands[0] if operands else named.get("sep")
        separators = [separator] if isinstance(separator, str) else [each for each in _SPACES if each in text]
        _scans(meter, text, separator)
        meter.allocate(ITEM * sum(map(text.count, separators)))


_SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]


@_guards("strip lstrip rstrip rfind rindex rpartition")
def _scans(meter: Meter, text: str, other: Any = None, /, *_: Any) -> None:
    if isinstance(other, _TEXT) and len(other) > 16:
        meter.afford(len(text) * len(other) * 5e-10)


@_guards("strptime strftime")
def _date_format(meter: Meter, /, *operands: Any, **named: Any) -> None:
    longest = max((len(each) for each in (*operands, *named.values()) if isinstance(each, str)), default=0)
    meter.spend(1500)
    if longest > 200:
        meter.afford(longest * 1e-4)


@_guards("insert pop")
def _shifts(meter: Meter, owner: Any, /, key: Any = -1, *_: Any, **__: Any) -> None:
    """Counts the items that move up or down a list. For a dict, the place is a key."""
    if isinstance(owner, list | deque) and isinstance(key, int):
        meter.spend(max(min(-key if key < 0 else len(owner) - key, len(owner)), 0) // 16)
    elif type(owner) is PlanSet:  # Its first member lies past the places of those that have left.
        meter.spend(len(owner) // 2)
    as_key(key)


@_guards("rotate")
def _rotates(meter: Meter, owner: Sized, steps: Any = 1, /) -> None:
    meter.spend(min(_whole(steps), len(owner)) // 2)


@_guards("remove")
def _removes(meter: Meter, owner: Any, /, *operands: Any) -> None:
    """Counts the search, and the items that close the gap in a list."""
    if operands and contains(owner, operands[0]) and type(owner) is list:
        meter.spend(len(owner) // 16)


@_guards("get setdefault add discard move_to_end")
def _hashes_key(meter: Meter, owner: Any, /, key: Any = None, *_: Any, **__: Any) -> None:
    as_key(key)


@_guards("count index")
def _searches(meter: Meter, /, *operands: Any, **_: Any) -> None:
    if len(operands) > 1 and not isinstance(operands[0], _TEXT):
        check_search(operands[0], operands[1])


@_guards("extend extendleft")
def _extends(meter: Meter, owner: Any, more: Any = None, /) -> None:
    if isinstance(more, list | tuple | deque) and len(more) > 1000:
        meter.allocate(shallow_size(owner) + shallow_size(more))


@_guards("round")
def _round(meter: Meter, number: Any = None, ndigits: Any = None) -> None:
    if not isinstance(number, float):
        meter.integer(_whole(ndigits) * 3.3)


@_guards("factorial perm")
def _falling(meter: Meter, n: Any = 0, k: Any = None, /) -> None:
    if isinstance(n, int) and n > 2:
        factors = n if k is None else min(_whole(k), n)
        meter.product(min(factors, 10**18) * max(math.log2(n) - 1.45, 1))


@_guards("comb")
def _comb(meter: Meter, n: Any = 0, k: Any = 0, /) -> None:
    if isinstance(n, int) and isinstance(k, int) and 0 < k < n:
        meter.product(min(n, min(k, n - k, 10**18) * math.log2(n)))


@_guards("lcm gcd")
def _multiples(meter: Meter, *numbers: Any) -> None:
    meter.afford((sum(number.bit_length() for number in numbers if isinstance(number, int)) / 30) ** 2 * 2e-9)


@_guards("product")
def _product(meter: Meter, *sources: Any, repeat: Any = 1) -> None:
    meter.allocate(ITEM * _whole(repeat) * max(len(sources), 1))


@_guards("combinations combinations_with_replacement permutations")
def _chooses(meter: Meter, iterable: Any = None, r: Any = None) -> None:
    meter.allocate(ITEM * _whole(r))


@_guards("loads")
def _loads(meter: Meter, s: Any = "", **_: Any) -> None:
    if isinstance(s, bytes):
        meter.allocate(ITEM * len(s))
    elif isinstance(s, str) and len(s) > 100_000:
        meter.allocate(len(s) + ITEM * sum(map(s.count, ",[{")))


@_guards("dumps")
def _dumps(meter: Meter, obj: Any = None, *, indent: Any = None, separators: Any = None, **_: Any) -> None:
    size = meter.weigh(obj)
    padding = (len(indent) if isinstance(indent, str) else _whole(indent)) + meter.weigh(separators) // ITEM
    meter.allocate(size + (size // ITEM + 1) * padding * (1 if padding < 10 else 100))
    if indent is not None:  # It is then written in Python.
        meter.afford(size / ITEM * 5e-7)


def guard_statistics(meter: Meter, operands: list[Any], named: dict[str, Any]) -> None:
    """Guards the functions of `statistics`, which work with exact fractions and so are slow for each item."""
    size = sum(meter.weigh(each) for each in (*operands, *named.values()) if isinstance(each, Sized))
    meter.afford((size / ITEM + _whole(named.get("n"))) * 1.5e-6)
    for items in (*operands, *named.values()):
        if meter.makes_fractions and isinstance(items, Collection):
            deque(summable(meter, items), 0)


def summable(meter: Meter, items: Iterable[Any]) -> Iterator[Any]:
    """The same items, counting how the sum of those that are fractions grows."""
    common = 1
    for item in items:
        if meter.makes_fractions:
            meter.spend(60)
        if type(item) is Fraction:
            meter.integer(bits := (common := math.lcm(common, item.denominator)).bit_length())
            meter.spend(1500 + bits * (60 + item.denominator.bit_length()) // 100)
        yield item
