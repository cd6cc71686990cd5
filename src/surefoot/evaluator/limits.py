"""Keeps a plan's own expressions within the limits, inside built-ins and operators too.

It counts work, and reads neither the clock nor the process's memory, so a plan that has passed once passes on resume
and on any machine. Work is in nanoseconds of a quick machine, estimated from each operation and the size of its
operands. Memory is estimated as a heap profiler does it: a sample of the values that the plan makes is kept, and each
counts until nothing else refers to it.
"""

import threading
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import (
    Callable,
    Collection,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    Sequence,
    Set,
    Sized,
    ValuesView,
)
from decimal import Decimal
from fractions import Fraction
from itertools import chain, islice
from math import inf
from pathlib import PurePath
from sys import getrefcount
from typing import Any, Protocol, TypeVar
from uuid import UUID

from surefoot.limits import NESTING, LimitExceeded, Limits
from surefoot.values.sets import FrozenPlanSet, PlanSet
from surefoot.values.types import Record

T = TypeVar("T", bound=Any)

ITEM = 32  # Bytes counted for each item of a collection, against `value_mb`.
_NEW_ITEM = 40  # Bytes of memory for an item that is not shared: its slot, and a number.
PAIR = 56  # Bytes of memory for a new tuple of two.
LONG = 1000  # Past this, the time that it takes to compare a text is counted.
BIG = 2**60  # Past this, integers take longer to work on, and can be made to share a hash.
UNPACED = 65_536  # The most items of a range or a text that are counted beforehand, and not as they are taken.
VAST = 10**18  # More items than any loop gets through.
_MB = 1_000_000
_SECOND = 10**9
_PASS_CREDIT = 50_000
_SLICE = 200_000
_CHUNK = 8192
_STRIDE = 256
_SAMPLE_EVERY = 16_381  # Bytes. A prime, so that a loop's values are all sampled in turn.
_NUMBERS = frozenset({type(None), bool, float})
NUMBER_LIKE = frozenset({Decimal, Fraction, UUID})  # They hash as integers do, so many can share a hash.
_BULKY = (*NUMBER_LIKE, PurePath, BaseException)
_NESTED = (list, tuple, deque, Mapping, Set, ValuesView)
# For each character or item of a value: its bytes, and the nanoseconds that it takes to make.
_COSTS: dict[type, tuple[int, float]] = {
    **dict.fromkeys((str, bytes), (1, 1 / 32)),
    **dict.fromkeys((list, tuple, deque), (8, 2)),
    **dict.fromkeys((dict, Record, defaultdict, Counter, OrderedDict), (32, 4)),
    **dict.fromkeys((PlanSet, FrozenPlanSet), (32, 15)),
}

_running = threading.local()


def current_meter() -> "Meter":
    """The meter of the evaluation in progress. Functions and iterators outlive the plan that made them."""
    meter: Meter = _running.meter
    return meter


class Meter:
    """Counts one evaluation's steps, work and memory, and raises LimitExceeded when one passes its limit.

    Results earn more time and room. A resumed plan meets them in another order than it first did, so before it is
    stopped it is credited with all that the journal holds, whose sizes `recorded_sizes` gives.

    `on_busy` is called after each fraction of a millisecond of work.
    """

    def __init__(
        self, limits: Limits, data: int, recorded_sizes: Callable[[], Sequence[int]], on_busy: Callable[[], None]
    ) -> None:
        self.limits = limits
        self.data = data  # Bytes of results at hand.
        self.retracing = False  # It has taken a recorded result, so it repeats what has passed before.
        self.matching = 0.0  # Seconds for which regular expressions have run, by the clock.
        self.makes_fractions = False  # Until then, a sum need not look at each item.
        self._recorded_sizes = recorded_sizes
        self._recorded = (0, 0)  # How many results, and their bytes.
        self._steps = self._results = 0
        self._spent = 0
        self._allowed = 0  # As last worked out. It only grows.
        self._credit = 0  # What loops have earned, and not yet spent.
        self._most_credit = int(min(limits.seconds, 1) * _SECOND)
        self._until_busy = _SLICE
        self._on_busy = on_busy
        self._unsampled = 0
        self._heap = _Heap()
        self._outer: Meter | None = None
        self._same_hash: dict[int, list[int]] = {}

    def __enter__(self) -> None:
        self._outer, _running.meter = getattr(_running, "meter", None), self

    def __exit__(self, *_: object) -> None:
        _running.meter = self._outer

    def close(self) -> None:
        """Lets go of the sampled values."""
        self._heap, self._on_busy = _Heap(), lambda: None

    # Steps

    def count_step(self) -> None:
        self.expect_steps(1)
        self._steps += 1

    def expect_steps(self, count: int) -> None:
        if self._steps + count > self.limits.steps:
            raise LimitExceeded.of(self.limits, "steps", f"The plan takes {self._steps + count:,} steps or more")

    def receive(self, size: int) -> None:
        self.data += size
        self._results += 1

    def _earned(self) -> tuple[int, int]:
        return max(self._results, self._recorded[0]), max(self.data, self._recorded[1])

    def _exceeds(self, amount: float, allowance: Callable[[int, int], float]) -> bool:
        """Whether it is past what is allowed for so many results of so many bytes."""
        if amount > allowance(*self._earned()):
            sizes = self._recorded_sizes()
            self._recorded = len(sizes), sum(sizes)
        return amount > allowance(*self._earned())

    # Work

    def spend(self, nanoseconds: int) -> None:
        self._until_busy -= nanoseconds
        if self._until_busy < 0:
            self._until_busy = _SLICE
            self._on_busy()
        if self._credit > nanoseconds:
            self._credit -= nanoseconds
            return
        self._spent += nanoseconds - self._credit
        self._credit = 0
        if self._spent > self._allowed:
            self._require(self._spent)
            self._allowed = int(min(self._time_for(*self._earned()), 1e30))

    def give_way(self) -> None:
        """For long work that is not counted, such as copying a result."""
        self._on_busy()

    def count_passes(self, count: int, of: float, work: int) -> None:
        """Counts the next few passes, of so many in all. A loop that is known to end soon enough earns its time."""
        if of <= self.limits.passes:  # But a quick one cannot save up for a runaway.
            self._credit = min(self._credit, self._most_credit) + count * _PASS_CREDIT
        self.spend(count * work)

    def drop_credit(self) -> None:
        """Forgets what loops have saved. Tasks call it as they change places, so that no order of them earns more."""
        self._credit = 0

    def afford(self, seconds: float) -> None:
        """Refuses beforehand an operation that cannot be interrupted, and may take this long. Most take far less."""
        self._require(self._spent - self._credit + seconds * _SECOND)
        self.spend(int(seconds * _SECOND / 10))

    @property
    def seconds_allowed(self) -> float:
        return self._time_for(*self._earned()) / _SECOND

    def _time_for(self, results: int, data: int) -> float:
        return (self.limits.seconds + results / 1000 + data / _MB) * _SECOND

    def _require(self, nanoseconds: float) -> None:
        if self._exceeds(nanoseconds, self._time_for):
            raise self.out_of_time()

    def out_of_time(self) -> LimitExceeded:
        return LimitExceeded.of(self.limits, "seconds", "The plan's own expressions compute for too long")

    # Memory

    def allocate(self, size: float) -> None:
        """Refuses beforehand one value that would be too large."""
        if size > _MB and self._exceeds(size, lambda _, data: self.limits.value_mb * _MB + 10 * data):
            raise LimitExceeded.of(self.limits, "value_mb", "A value would be too large")

    def integer(self, bits: float) -> None:
        if bits > self.limits._bits:
            raise LimitExceeded.of(self.limits, "digits", "A number would be too long")

    def product(self, bits: float) -> None:
        """Counts the making of an integer by many multiplications."""
        self.integer(bits)
        self.spend(int(bits**2 / 20_000))

    def made(self, value: T, contents: int = 0) -> T:
        """Counts a new value, with the bytes of the new values that live as long as it does, and gives it back."""
        if costs := _COSTS.get(type(value)):
            if (count := len(value)) > 32 or contents:
                self.spend(int(count * costs[1]) + contents // 4)
                contents += count if type(value) is str and not value.isascii() else 0
            self._unsampled += 56 + count * costs[0] + contents
        elif type(value) is int and abs(value) >= BIG:
            self.spend(size := value.bit_length() // 8)
            self._unsampled += size
        elif contents:
            self._unsampled += contents
        else:
            return value
        if self._unsampled >= _SAMPLE_EVERY:
            self._sample(value, 0)  # If it is known, it is not new after all, as "" never is.
        return value

    def made_small(self, value: T, size: int) -> T:
        """As `made`, for a value of a few items whose bytes are known."""
        self._unsampled += size
        if self._unsampled >= _SAMPLE_EVERY:
            self._sample(value, 0)
        return value

    def grew(self, owner: Sized, items: int = 1) -> None:
        """Counts items that were added to a collection."""
        self._unsampled += items * _NEW_ITEM
        if self._unsampled >= _SAMPLE_EVERY:
            self._sample(owner, 2 * _NEW_ITEM * len(owner))  # Items may have left it as well, as in a queue.

    def _sample(self, value: Any, most: int) -> None:
        """Lets a value stand for all that was made since the last sample, unless it stands for over `most` already."""
        size, self._unsampled = self._unsampled, self._unsampled % _SAMPLE_EVERY
        if self._heap.size_of(value) > most:
            return
        # In another order, values may be alive together that at first were not.
        slack = 2 if self.retracing else 1
        if (in_use := self._heap.add(value, size - self._unsampled)) and self._exceeds(
            in_use / slack, lambda _, data: self.limits.memory_mb * _MB + 20 * data
        ):
            raise self.out_of_memory()

    def out_of_memory(self) -> LimitExceeded:
        return LimitExceeded.of(self.limits, "memory_mb", "The plan's values take too much memory")

    # Whole values

    def weigh(self, value: Any) -> int:
        """A value's size with shared parts counted each time: what comparing, hashing or printing it costs."""
        size = self._weight(value, {}, 0)
        self.allocate(size)
        self.spend(size // 64)
        return size

    def _weight(self, value: Any, known: dict[int, int], depth: int) -> int:
        kind = type(value)
        if kind is str or kind is bytes:
            return len(value)
        if kind is int:
            if abs(value) >= BIG:
                self._count_collisions(value)
            return int(value.bit_length() // 3)
        if kind in _NUMBERS:
            return 0
        if not isinstance(value, _NESTED):
            return self._other_weight(value, known, depth) if isinstance(value, _BULKY) else 0
        if id(value) not in known:
            if depth > NESTING:
                raise too_deep()
            self.spend(600 + 50 * len(value))
            size = ITEM * len(value)
            # A view makes its pairs afresh, so they are kept while their ids are in use.
            parts = [*value, *value.values()] if isinstance(value, Mapping) else list(value)
            if len(parts) > _STRIDE and (quick := flat_size(parts)) is not None:
                parts, size = [], size + quick
            for part in parts:
                size += len(part) if type(part) is str else self._weight(part, known, depth + 1)
            if isinstance(value, MappingView):
                for part in parts:
                    known.pop(id(part), None)
            known[id(value)] = size
        return known[id(value)]

    def _other_weight(self, value: Any, known: dict[int, int], depth: int) -> int:
        if isinstance(value, BaseException):
            return self._weight(value.args, known, depth + 1)
        if type(value) in NUMBER_LIKE and not (type(value) is Decimal and value.is_nan()):
            self._count_collisions(value)
        is_ratio = type(value) is Fraction
        size = sum(map(int.bit_length, value.as_integer_ratio())) // 3 if is_ratio else len(str(value))
        self.spend(300 + size + (size**2 // 100 if is_ratio else 0))
        return size

    def _count_collisions(self, number: int) -> None:
        """Counts the numbers that share this one's hash, as many such keys make a dict or a set quadratic."""
        if len(self._same_hash) > _CHUNK:
            self._same_hash.clear()
        if number not in (same := self._same_hash.setdefault(hash(number), [])):
            same.append(number)
        self.spend(100 * len(same))


class _Heap:
    """The sampled values, each with the bytes that it stands for."""

    def __init__(self) -> None:
        self._samples: dict[int, list[Any]] = {}
        self._total = 0
        self._next_sweep = 4 * _MB

    def size_of(self, value: Any) -> int:
        return sample[1] if (sample := self._samples.get(id(value))) else 0

    def add(self, value: Any, size: int) -> int | None:
        """Adds a sample. If it is time for a sweep, gives the bytes that are still in use."""
        self._samples.setdefault(id(value), [value, 0])[1] += size
        self._total += size
        if self._total < self._next_sweep:
            return None
        count = 0
        while count != (count := len(self._samples)):  # One that is let go may have held others.
            for key in reversed(list(self._samples)):
                if _references(self._samples[key]) == _UNUSED:
                    self._total -= self._samples.pop(key)[1]
        self._next_sweep = self._total + max(4 * _MB, self._total // 10)
        return self._total


def _references(sample: list[Any]) -> int:
    return getrefcount(sample[0])


_UNUSED = _references([object()])


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"Values or calls are nested past the limit of {NESTING} levels, or contain themselves.")


def flat_size(items: Sequence[Any]) -> int | None:
    """The size of items that are all text, or all numbers that are not big. None for any others."""
    kinds = set(map(type, items))
    if kinds == {str}:
        return sum(map(len, items))
    return 0 if kinds <= _NUMBERS or (kinds == {int} and min(items) > -BIG and max(items) < BIG) else None


def shallow_size(value: Collection[Any]) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else 4 * len(value)
    return len(value) if isinstance(value, bytes) else ITEM * len(value)


class Lazy:
    """An iterator that minds the limits, since a built-in could otherwise drain an endless one unseen."""

    __slots__ = ("_name", "is_metered", "items", "size")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, items: Iterable[Any], name: str, size: int = 0, is_metered: bool = False) -> None:
        self.size = size  # How many items it had at first, if that is known.
        self.items = iter(items)  # Whoever takes from these directly must count each.
        self.is_metered = is_metered  # They count themselves.
        self._name = name

    def __iter__(self) -> Iterator[Any]:
        return self.items if self.is_metered else self

    def __next__(self) -> Any:
        meter = _running.meter
        meter.spend(120)
        item = next(self.items)
        return meter.made(item) if type(item) is tuple else item

    def __repr__(self) -> str:
        return f"<{self._name} object>"


Lazy.__name__ = "iterator"


def count_of(items: object) -> int:
    """How many items there are, or 0 if that cannot be known without running through them."""
    if isinstance(items, range):
        return len(items[:VAST])
    if isinstance(items, Lazy):
        return items.size
    return len(items) if isinstance(items, Sized) else 0


class Counted(Protocol):
    passes: float  # The product of the lengths of the loops around a point.


def ticks(count: int, inside: Counted, work: int, found: Sized | None = None) -> Iterator[int]:
    """1, 2, 3 and so on, for the passes of a loop over `count` items, which are paid for a batch at a time.

    `inside` is the loop's own frame, `work` what a pass costs, and `found` a collection that it fills.
    """
    return chain.from_iterable(_batches(count, inside, work, found))


def _batches(count: int, inside: Counted, work: int, found: Sized | None) -> Iterator[range]:
    done, size, counted = 0, 8, len(found) if found else 0
    inside.passes *= count
    while True:
        if done >= count:  # A list may grow under its loop.
            inside.passes = inf
        batch = min(size, count - done) if done < count else size
        (meter := _running.meter).count_passes(batch, inside.passes, work)
        if found and len(found) > counted:
            meter.grew(found, len(found) - counted)
            counted = len(found)
        yield range(done + 1, done + batch + 1)
        done, size = done + batch, min(4 * size, _STRIDE)


def paced(items: Any) -> Any:
    """The same items, counted as they are taken if a small value stands for very many."""
    if type(items) in (range, str, bytes) and items[UNPACED : UNPACED + 1]:
        return chain.from_iterable(_chunks(items))
    return items


def skimmed(items: Any) -> Any:
    """The same items, counted as they are passed over, for a function that may stop at the first or skip them all."""
    if type(items) is Lazy or count_of(items) <= _STRIDE:
        return items
    return chain.from_iterable(_strides(iter(items)))


def _strides(source: Iterator[Any]) -> Iterator[Iterable[Any]]:
    for first in source:  # Nothing is read ahead, as the plan may yet change it.
        yield chain([first], islice(source, _STRIDE - 1))
        _running.meter.spend(8 * _STRIDE)


def gathered(items: Iterable[Any]) -> list[Any]:
    """A list of the items, which is counted as it grows if it may be far larger than they are."""
    meter = current_meter()
    if type(items) not in (range, str, bytes, Lazy):
        return meter.made(list(items), PAIR * len(items) if isinstance(items, ItemsView) else 0)
    found: list[Any] = []
    source, count = iter(items), _CHUNK
    while count == _CHUNK:
        found += (chunk := list(islice(source, _CHUNK)))
        meter.spend(10 * (count := len(chunk)))
        if type(items) is range and chunk and abs(chunk[-1]) > 256:  # Python keeps smaller numbers for good.
            meter.made(chunk[-1], _NEW_ITEM * count)  # The numbers may outlive this list.
        else:
            meter.grew(found, count)
    return found


def _chunks(items: Any) -> Iterator[Any]:
    start = 0
    while chunk := items[start : start + _CHUNK]:
        _running.meter.spend(15 * _CHUNK)
        start += _CHUNK
        yield chunk
