"""Keeping a plan's own expressions within the limits, inside built-ins and operators too."""

import gc
import mmap
import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, MappingView, Set, ValuesView
from itertools import chain
from time import monotonic, thread_time
from typing import Any

from surefoot.limits import NESTING, LimitExceeded, Limits

ITEM = 32  # Bytes counted for each item of a collection.
_MB = 1_000_000
_LOOK_EVERY = 0.005
_CHUNK = 8192
_PASS_SECONDS = 0.00005
_NUMBERS = frozenset({type(None), bool, float})
_NESTED = (list, tuple, deque, Mapping, Set, ValuesView)

_running = threading.local()


def current_meter() -> "Meter":
    """That of the evaluation in progress. Functions and iterators outlive the plan that made them."""
    meter: Meter = _running.meter
    return meter


def _excuse_collection(phase: str, about: dict[str, int]) -> None:
    """A full collection searches the whole program's objects, which can take a second that is not the plan's doing."""
    if about["generation"] == 2 and (meter := getattr(_running, "meter", None)):
        meter._entered += thread_time() if phase == "stop" else -thread_time()


gc.callbacks.append(_excuse_collection)


class Meter:
    """Counts only while it is entered, so time and memory that tools use are not charged to the plan."""

    def __init__(self, limits: Limits, data: int = 0) -> None:
        self.limits = limits
        self.data = data  # Bytes of results at hand. More data earns more time and room.
        self._steps = 0
        self._earned = 0.0
        self._earned_by_loops = 0.0
        self._spent = 0.0
        self._entered = 0.0
        self._next_look = 0.0
        self._first_memory: int | None = None
        self._last_memory: int | None = None
        self._grown = 0
        self._paused_collector = False

    def __enter__(self) -> None:
        _running.meter = self
        self._entered = thread_time()
        self._next_look = monotonic() + _LOOK_EVERY

    def __exit__(self, *_: object) -> None:
        self._spent += thread_time() - self._entered
        if self._paused_collector:
            self._paused_collector = False
            gc.enable()
        if self._last_memory is not None:
            self._growth()
            self._last_memory = None

    def tick(self) -> None:
        if monotonic() > self._next_look:
            self.afford(0)
            # In a long stretch, most of the time would go on searching parked tasks for garbage, again and again.
            self._paused_collector |= gc.isenabled()
            gc.disable()
            if self._growth() > self.limits.memory_mb * _MB + 20 * self.data:
                raise self.out_of_memory()
            self._next_look = monotonic() + _LOOK_EVERY

    def count_pass(self, passes: float) -> None:
        """One of so many. A loop that is known to end soon enough is no runaway, so it earns its time as it goes."""
        if passes <= self.limits.passes:
            self._earned_by_loops += _PASS_SECONDS
        self.tick()

    @property
    def seconds_left(self) -> float:
        used = self._spent + thread_time() - self._entered
        self._earned_by_loops = min(self._earned_by_loops, used)  # A quick loop cannot save up for a runaway.
        return self.limits.seconds + self._earned + self._earned_by_loops + self.data / _MB - used

    def afford(self, seconds: float) -> None:
        """Refuse one long operation beforehand, as it cannot be interrupted."""
        if seconds > self.seconds_left:
            raise self.out_of_time()

    def out_of_time(self) -> LimitExceeded:
        return LimitExceeded.of(self.limits, "seconds", "The plan's own expressions compute for too long")

    def out_of_memory(self) -> LimitExceeded:
        return LimitExceeded.of(self.limits, "memory_mb", "The plan's values take too much memory")

    def count_step(self) -> None:
        self.expect_steps(1)
        self._steps += 1
        self._earned += 0.0001

    def expect_steps(self, count: int) -> None:
        if self._steps + count > self.limits.steps:
            raise LimitExceeded.of(self.limits, "steps", f"The plan takes {self._steps + count:,} steps or more")

    def receive(self, size: int) -> None:
        self.data += size
        self._earned += 0.001

    def allocate(self, size: float) -> None:
        if size > _MB:
            if size > self.limits.value_mb * _MB + 10 * self.data:
                raise LimitExceeded.of(self.limits, "value_mb", "A value would be too large")
            self._growth()
            self._next_look = 0.0

    def integer(self, bits: float) -> None:
        if bits > self.limits._bits:
            raise LimitExceeded.of(self.limits, "digits", "A number would be too long")

    def weigh(self, value: Any) -> int:
        """Its size with shared parts counted each time, which is what comparing, hashing or printing it costs."""
        size = self._weight(value, {}, 0)
        self.allocate(size)
        return size

    def _weight(self, value: Any, known: dict[int, int], depth: int) -> int:
        kind = type(value)
        if kind is str or kind is bytes:
            return len(value)
        if kind is int:
            return int(value.bit_length() // 3)
        if kind in _NUMBERS or not isinstance(value, _NESTED):
            return 0
        if id(value) not in known:
            if depth > NESTING:
                raise too_deep()
            size = ITEM * len(value)
            # A view makes its pairs afresh, so they are kept while their ids are in use.
            parts = [*value, *value.values()] if isinstance(value, Mapping) else list(value)
            for index, part in enumerate(parts):
                size += len(part) if type(part) is str else self._weight(part, known, depth + 1)
                if not index % _CHUNK:
                    self.tick()
            if isinstance(value, MappingView):
                for part in parts:
                    known.pop(id(part), None)
            known[id(value)] = size
        return known[id(value)]

    def _growth(self) -> int:
        memory = _resident_bytes()
        if self._first_memory is None:
            self._first_memory = memory
        if self._last_memory is not None:
            self._grown += memory - self._last_memory
        self._last_memory = memory
        self._grown = min(self._grown, memory - self._first_memory)
        return self._grown


def _resident_bytes() -> int:
    try:  # Importing psutil would hold up the first steps of a plan.
        with open("/proc/self/statm", "rb") as pages:
            return int(pages.read().split()[1]) * mmap.PAGESIZE
    except OSError:
        import psutil

        return int(psutil.Process().memory_info().rss)


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"Values or calls are nested past the limit of {NESTING} levels, or contain themselves.")


def shallow_size(value: Collection[Any]) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else 4 * len(value)
    return len(value) if isinstance(value, bytes) else ITEM * len(value)


class Lazy:
    """An iterator that minds the limits, since a built-in could otherwise drain an endless one unseen."""

    __slots__ = ("_items", "_name", "size")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, items: Iterable[Any], name: str, size: int = 0) -> None:
        self.size = size  # How many items it had at first, if that is known.
        self._items = iter(items)
        self._name = name

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        _running.meter.tick()
        return next(self._items)

    def __repr__(self) -> str:
        return f"<{self._name} object>"


Lazy.__name__ = "iterator"


def paced(items: Any) -> Any:
    """The same items, with a look at the limits now and then if a small value stands for very many."""
    if type(items) in (range, str, bytes) and items[_CHUNK * 8 : _CHUNK * 8 + 1]:
        return chain.from_iterable(_chunks(items))
    return items


def _chunks(items: Any) -> Iterator[Any]:
    start = 0
    while chunk := items[start : start + _CHUNK]:
        _running.meter.tick()
        start += _CHUNK
        yield chunk
