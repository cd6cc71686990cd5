"""The changes that one turn leaves open for the next: those that may have been made, and those that still may be.

A planner is told of them, but may write the call again all the same. A person must then agree to it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from surefoot.tools.names import digest
from surefoot.values.codec import encode

Fate = Literal["failed", "in_doubt", "waiting"]
_WORDS: dict[Fate, str] = {
    "failed": "which failed, but may have taken effect.",
    "in_doubt": "which is in doubt. Settle that instead: its run makes the change if it did not happen.",
    "waiting": "which that run had yet to make when this turn began.",
}


class OpenChange(NamedTuple):
    """It holds digests, as every turn stores it anew, and as arguments may be untrusted."""

    run: str
    step: str
    tool: str
    fate: Fate
    names: list[str]  # A call that agrees in these arguments may repeat it.
    digest: str  # Of those.
    whole: str  # Of all its arguments.

    @property
    def warning(self) -> str:
        return f"It may repeat step {self.step} of run {self.run}, {_WORDS[self.fate]}"


class OpenChanges:
    """To be looked up by a call."""

    def __init__(self, stored: Iterable[Iterable[Any]] = ()) -> None:
        self.all = [OpenChange(*each) for each in stored]
        self._index: defaultdict[str, dict[tuple[str, ...], dict[str, list[OpenChange]]]] = defaultdict(dict)
        for each in self.all:
            self._index[each.tool].setdefault(tuple(each.names), {}).setdefault(each.digest, []).append(each)

    def like(self, tool: str, arguments: Mapping[str, Any]) -> Iterator[OpenChange]:
        for names, changes in self._index.get(tool, {}).items():
            yield from changes.get(digest_of(arguments, names), ())


def digest_of(arguments: Mapping[str, Any], names: Iterable[str]) -> str:
    """The same for values that a tool may take alike, such as 1.1, Decimal("1.10") and "1.10"."""
    return digest(_gist({name: arguments.get(name) for name in names}))[:16]


def _gist(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(map(_gist, value.items())))}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_gist, value))}]"
    if isinstance(value, str | int | float | Decimal):
        with suppress(ArithmeticError, ValueError):
            return str(Decimal(str(value)).normalize())
    return ascii(encode(value))
