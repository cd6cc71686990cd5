"""The library's objects that change as they are used: text buffers, CSV readers and writers, hashes and `Random`.

The analyses count each as an iterator, so its uses keep the order of the text. Each method counts its own work.
"""

import csv
import hashlib
import io
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from surefoot.evaluator.limits import ITEM, Lazy, current_meter, gathered
from surefoot.plan.library import HASHES


class Stateful:
    """An object that changes. It cannot be a key, and prints alike in every process."""

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object>"


class StringIO(Stateful, io.StringIO):
    def __init__(self, initial_value: str | None = "", newline: str | None = "\n") -> None:
        self._counted: list[object] = []  # One for each write, which stands for its memory.
        self._count(len(initial_value or ""), 0)
        super().__init__(initial_value, newline)

    def _count(self, size: int, start: int) -> None:
        meter = current_meter()
        meter.allocate(4 * (start + size))
        meter.spend(500 + size + start // 1000)
        self._counted.append(meter.made(object(), 24 + 4 * size))

    def write(self, text: str, /) -> int:
        self._count(len(text), self.tell())
        return super().write(text)

    def writelines(self, lines: Iterable[str], /) -> None:  # type: ignore[override]
        for line in lines:
            self.write(line)

    def seek(self, place: int, whence: int = 0, /) -> int:
        here, end = self.tell(), super().seek(0, io.SEEK_END)
        super().seek(here)
        if place > end:  # The next write fills the gap.
            self._count(place - end, end)
        return super().seek(place, whence)

    def getvalue(self) -> str:
        return _read(super().getvalue())

    def read(self, size: int | None = -1, /) -> str:
        return _read(super().read(size))

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return _read(super().readline(size))


def _read(text: str) -> str:
    current_meter().spend(300 + len(text))
    return current_meter().made(text)


def _buffer(file: Any) -> StringIO:
    if type(file) is not StringIO:
        raise TypeError("a plan can write only to an io.StringIO")
    return file


def print_to(*values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False) -> None:
    """`print`, which does nothing unless it is given a buffer."""
    if file is not None:
        current_meter().weigh(values)
        print(*values, sep=sep, end=end, file=_buffer(file))


def _dialect(name: Any) -> str:
    if name not in ("excel", "excel-tab", "unix"):  # The host may have registered others.
        raise csv.Error("unknown dialect")
    return str(name)


def _lines(source: Iterator[str]) -> Iterator[str]:
    for line in source:
        current_meter().spend(500 + 30 * len(line) if isinstance(line, str) else 0)
        yield line


class Reader(Stateful):
    def __init__(self, lines: Iterable[str], /, dialect: str = "excel", **options: Any) -> None:
        self._rows = csv.reader(_lines(iter(lines)), _dialect(dialect), **options)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        row = next(self._rows)
        return current_meter().made(row, current_meter().weigh(row))

    @property
    def line_num(self) -> int:
        return self._rows.line_num


class DictReader(Stateful, csv.DictReader):  # type: ignore[type-arg]
    def __init__(
        self,
        f: Iterable[str],
        fieldnames: Any = None,
        restkey: Any = None,
        restval: Any = None,
        *more: Any,
        **options: Any,
    ) -> None:
        names = None if fieldnames is None else gathered(fieldnames)
        self._weight = current_meter().weigh(keys := (restkey, restval, *(names or ())))
        hash(keys)  # What can change would be shared by the rows, unknown to the analyses.
        super().__init__((), names, restkey, restval)
        self.reader = Reader(f, *more, **options)  # type: ignore[assignment]

    def __next__(self) -> Any:
        row = super().__next__()
        current_meter().spend(1000 + 60 * len(self.fieldnames or ()) + self._weight)
        return current_meter().made(row, current_meter().weigh(row))


class Writer(Stateful):
    def __init__(self, file: Any, /, dialect: str = "excel", **options: Any) -> None:
        self._write = csv.writer(_buffer(file), _dialect(dialect), **options).writerow

    def writerow(self, row: Iterable[Any], /) -> Any:
        size = current_meter().weigh(items := gathered(row))
        current_meter().allocate(8 * size)
        current_meter().spend(500 + 10 * size)
        return self._write(items)

    def writerows(self, rows: Iterable[Iterable[Any]], /) -> None:
        for row in rows:
            self.writerow(row)


class DictWriter(Stateful, csv.DictWriter):  # type: ignore[type-arg]
    def __init__(
        self, f: Any, fieldnames: Any, restval: Any = "", extrasaction: str = "raise", *more: Any, **options: Any
    ) -> None:
        names = fieldnames if type(fieldnames) is list else gathered(fieldnames)
        super().__init__(_buffer(f), names, restval, extrasaction)  # type: ignore[arg-type]
        self.writer = Writer(f, *more, **options)  # type: ignore[assignment]

    def writeheader(self) -> Any:
        return self.writer.writerow(self.fieldnames)

    def writerow(self, rowdict: Any) -> Any:
        if not isinstance(rowdict, dict):
            raise AttributeError(f"{type(rowdict).__name__!r} object has no attribute 'keys'")
        current_meter().spend(current_meter().weigh(self.fieldnames) + 60 * len(rowdict))
        return super().writerow(rowdict)

    def writerows(self, rowdicts: Iterable[Any]) -> None:
        for row in rowdicts:
            self.writerow(row)


class Hash(Stateful):
    def __init__(self, name: str, data: bytes = b"", *, usedforsecurity: bool = True, **options: int) -> None:
        if not isinstance(name, str) or (name := name.lower()) not in HASHES:
            raise ValueError(f"unsupported hash type {name!r:.80}")
        self._state = getattr(hashlib, name)(usedforsecurity=bool(usedforsecurity), **options)
        self.name, self.digest_size = name, self._state.digest_size
        self.digest, self.hexdigest = self._state.digest, self._state.hexdigest
        self.update(data)

    def update(self, data: bytes, /) -> None:
        current_meter().spend(1000 + 4 * len(data))
        self._state.update(data)


class Random(Stateful):
    def __init__(self, x: Any = None) -> None:
        if not isinstance(x, int | float | str | bytes) or x != x:
            raise TypeError("Random() needs a number or text as its seed, so that a resumed run draws the same")
        current_meter().spend(8000 + 4 * current_meter().weigh(x))
        self._source = current_meter().made(random.Random(x), 2500)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The methods that draw one number, as far as the allow-list lets a plan ask."""
        if name not in ("gauss", "randint", "random", "randrange", "uniform"):
            raise AttributeError(name)
        return partial(self._draw, name)

    def _draw(self, name: str, /, *operands: Any, **named: Any) -> Any:
        current_meter().spend(500 + current_meter().weigh(operands))
        return getattr(self._source, name)(*operands, **named)

    def choice(self, seq: Sequence[Any]) -> Any:
        return self._source.choice(_sequence(seq))

    def choices(self, population: Sequence[Any], weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> Any:
        weights, totals = (each if each is None else _numbers(each) for each in (weights, cum_weights))
        _drawing(k)
        return current_meter().made(self._source.choices(_sequence(population), weights, cum_weights=totals, k=k))

    def sample(self, population: Sequence[Any], k: int) -> Any:
        _drawing(k)
        return current_meter().made(self._source.sample(_sequence(population), k), ITEM * k)


def _sequence(items: Any) -> Sequence[Any]:
    if not isinstance(items, Sequence):
        raise TypeError("Population must be a sequence. For dicts or sets, use sorted(d).")
    return items


def _numbers(weights: Iterable[Any]) -> list[Any]:
    numbers = gathered(Lazy(weights, "weights"))
    if not all(isinstance(each, int | float) for each in numbers):
        raise TypeError("weights must be ints or floats")
    return numbers


def _drawing(count: int) -> None:
    current_meter().allocate(ITEM * max(count, 0))
    current_meter().spend(500 * max(count, 1))


def shuffle(items: list[Any], source: Any, /) -> None:
    """`source.shuffle(items)`, in the form that the checker gives it."""
    if type(source) is not Random or type(items) is not list:
        raise TypeError("shuffle() is a method of random.Random(seed), and takes a list")
    _drawing(len(items))
    source._source.shuffle(items)


CLASSES: dict[str, Any] = {
    "csv.DictReader": DictReader,
    "csv.DictWriter": DictWriter,
    "io.StringIO": StringIO,
    "random.Random": Random,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"hashlib.{name}": partial(Hash, name) for name in HASHES},
    "csv.reader": Reader,
    "csv.writer": Writer,
    "hashlib.new": Hash,
}
