"""The `re` of plans. It stands on the `regex` package, whose matching can be given a time-out."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from time import thread_time
from typing import Any

import regex

from surefoot.evaluator.limits import ITEM, Lazy, current_meter
from surefoot.limits import LimitExceeded

_LONGEST = 20_000
_MOST_REPEATS = 100_000  # `regex` writes counted repeats out when it compiles.
_FLAGS = "A ASCII DOTALL I IGNORECASE M MULTILINE S U UNICODE VERBOSE X"
FLAGS = {name: int(getattr(re, name)) for name in _FLAGS.split()}


_PIECE = re.compile(r"\\N\{[^}]*\}|\\.|(\[\^?\]?(?:\\.|[^\]\\])*\])|\{(?:\d+,?\d*|,\d*)\}|(\{)", re.DOTALL)


def _as_re_reads(piece: re.Match[str]) -> str:
    """Escapes what only `regex` gives a meaning. To `re`, "{date}" is plain text and "[[:alpha:]]" a plain set."""
    if piece[1]:
        return "[" + re.sub(r"(\\.)|\[", lambda inner: inner[1] or r"\[", piece[1][1:], flags=re.DOTALL)
    return r"\{" if piece[2] else piece[0]


@lru_cache(256)
def _compile(pattern: str, flags: int) -> Any:
    if len(pattern) > _LONGEST or _expansion(pattern, flags) > _MOST_REPEATS:
        raise current_meter().out_of_memory()
    known = sum({int(getattr(regex, name)) for name, flag in FLAGS.items() if flags & flag})
    try:
        with _timed(free=0):
            return regex.compile(_PIECE.sub(_as_re_reads, pattern), known | regex.VERSION0, cache_pattern=False)
    except (regex.error, KeyError) as error:
        raise re.error(str(error)) from None


def _expansion(pattern: str, flags: int) -> float:
    """The size of a pattern with its repeats written out. Parsing it as `re` does also gives `re`'s errors."""
    from re import _parser  # type: ignore[attr-defined]

    def size(part: Any) -> float:
        if isinstance(part, _parser.SubPattern):
            return sum(max(1, rest[0]) * size(rest[2]) if "REPEAT" in str(op) else 1 + size(rest) for op, rest in part)
        return sum(map(size, part)) if isinstance(part, tuple | list) else 0

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return size(_parser.parse(pattern, flags & sum(set(FLAGS.values()))))


@contextmanager
def _timed(free: float = 0.0001) -> Iterator[float]:
    """Gives the time-out for one operation. Backtracking cannot be counted, so this alone goes by the clock.

    It is generous, and far more so on resume, so that it stops only what would never end. The first `free` seconds
    of an operation do not count.
    """
    meter = current_meter()
    meter.matching -= free
    left = meter.seconds_allowed * (20 if meter.retracing else 2) - meter.matching
    start = thread_time()
    try:
        if left <= 0:
            raise TimeoutError
        yield min(left, 1e6)
    except TimeoutError:
        raise LimitExceeded.of(meter.limits, "seconds", "A regular expression runs for too long") from None
    finally:
        meter.matching = max(meter.matching + thread_time() - start, 0)


class Pattern:
    def __init__(self, pattern: Any, flags: int = 0) -> None:
        if not isinstance(pattern, str | Pattern):
            raise TypeError("a pattern must be text")
        self.pattern: str = pattern.pattern if isinstance(pattern, Pattern) else pattern
        current_meter().spend(1500)
        self._compiled: Any = pattern._compiled if isinstance(pattern, Pattern) else _compile(pattern, flags)

    def __repr__(self) -> str:
        return f"re.compile({self.pattern!r})"

    def search(self, string: str, *span: int) -> Any:
        with _timed() as seconds:
            return self._compiled.search(string, *span[:2], timeout=seconds)

    def match(self, string: str, *span: int) -> Any:
        with _timed() as seconds:
            return self._compiled.match(string, *span[:2], timeout=seconds)

    def fullmatch(self, string: str, *span: int) -> Any:
        with _timed() as seconds:
            return self._compiled.fullmatch(string, *span[:2], timeout=seconds)

    def finditer(self, string: str, *span: int) -> Lazy:
        return self._matches(string, 0, *span)

    def findall(self, string: str, *span: int) -> list[Any]:
        self._bound_parts(string)
        with _timed() as seconds:
            return list(self._compiled.findall(string, *span[:2], timeout=seconds))

    def split(self, string: str, maxsplit: int = 0) -> list[Any]:
        self._bound_parts(string)
        with _timed() as seconds:
            return list(self._compiled.split(string, maxsplit, timeout=seconds))

    def _bound_parts(self, string: str, each: int = ITEM, copies: int = 1) -> None:
        """Refuse a result that would be too large: `each` for a match's every group, and copies of what they hold."""
        groups = self._compiled.groups
        # A group in a look-around can hold more than its match does.
        reach = len(string) * copies * groups if re.search(r"\(\?<?=", self.pattern) else 0
        count = len(string) + 1
        if count * (each * (groups + 1) + reach) > 10**7:
            with _timed() as seconds:
                count = self._compiled.subn("", string, timeout=seconds)[1]
        current_meter().allocate(len(string) * copies * (groups + 1) + count * (each * (groups + 1) + reach))

    def sub(self, repl: str | Callable[[Any], str], string: str, count: int = 0) -> str:
        return self.subn(repl, string, count)[0]

    def subn(self, repl: str | Callable[[Any], str], string: str, count: int = 0) -> tuple[str, int]:
        if not callable(repl):
            self._bound_parts(string, len(repl) + 8, 1 + repl.count("\\") // 2)
            try:
                with _timed() as seconds:
                    text, made = self._compiled.subn(repl, string, count, timeout=seconds)
            except regex.error as error:
                raise re.error(str(error)) from None
            return text, made
        parts, end = [], 0
        for match in self._matches(string, count):
            parts += [string[end : match.start()], repl(match) or ""]
            end = match.end()
        current_meter().weigh(parts)
        return "".join([*parts, string[end:]]), len(parts) // 2

    def _matches(self, string: str, most: int, *span: int) -> Lazy:
        self._bound_parts(string, 3 * ITEM)
        with _timed() as seconds:  # All at once, as the time-out would otherwise run on while the plan waits.
            found = self._compiled.finditer(string, *span[:2], timeout=seconds)
            matches = list(islice(found, max(most, 0) if most else None))
        current_meter().spend(300 * len(matches))
        current_meter().grew(matches, 2 * len(matches))
        return Lazy(matches, "finditer", len(matches))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "compile": Pattern,
    "escape": re.escape,
    "search": lambda pattern, string, flags=0: Pattern(pattern, flags).search(string),
    "match": lambda pattern, string, flags=0: Pattern(pattern, flags).match(string),
    "fullmatch": lambda pattern, string, flags=0: Pattern(pattern, flags).fullmatch(string),
    "findall": lambda pattern, string, flags=0: Pattern(pattern, flags).findall(string),
    "finditer": lambda pattern, string, flags=0: Pattern(pattern, flags).finditer(string),
    "split": lambda pattern, string, maxsplit=0, flags=0: Pattern(pattern, flags).split(string, maxsplit),
    "sub": lambda pattern, repl, string, count=0, flags=0: Pattern(pattern, flags).sub(repl, string, count),
    "subn": lambda pattern, repl, string, count=0, flags=0: Pattern(pattern, flags).subn(repl, string, count),
}
