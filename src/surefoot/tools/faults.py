"""Explains why a value does not fit a type, and quotes values in messages of bounded length."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_MOST_FAULTS = 5
_short = reprlib.Repr()
_short.maxlevel, _short.maxstring, _short.maxother = 2, 60, 60


@dataclass(frozen=True)
class Fault:
    """One way in which a value does not fit its type."""

    path: tuple[object, ...]  # Keys and indices, from the whole value down to the part at fault.
    reason: str
    not_a_choice: bool = False
    only_the_type: bool = False  # The reason says no more than the type of that part does.
    advice: str = ""  # A near match.


class Misfit(ValueError):
    """The error for a value that does not fit its type."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self.faults = faults

    def __str__(self) -> str:
        return "; ".join(map(_located, self.faults))


def preview(value: object) -> str:
    try:
        return clipped(_short.repr(value), 80)
    except ValueError:  # An integer with too many digits to print.
        return f"a very large {type(value).__name__}"


def clipped(text: str, length: int = 40) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def explain(wanted: str, value: object, faults: Sequence[Fault]) -> str:
    """A misfit in words, to follow a subject: `must be list[int], not [1, 'x'] (at [1]: must be int, not 'x').`"""
    details = list(dict.fromkeys(_located(fault) for fault in faults if fault.path or not fault.only_the_type))
    if len(details) > _MOST_FAULTS:
        details[_MOST_FAULTS:] = ["and more"]
    text = f"must be {clipped(wanted, 300)}, not {preview(value)}"
    advice = next((fault.advice for fault in faults if fault.advice), "")
    return f"{text} ({'; '.join(details)}).{advice}" if details else f"{text}.{advice}"


def _located(fault: Fault) -> str:
    where = clipped("".join(f"[{preview(step)}]" for step in fault.path), 100)
    reason = clipped(" ".join(fault.reason.split()), 200)
    return f"at {where}: {reason}" if where else reason


def shown(text: str) -> str:
    """A file's own text inside a message: short, quoted, and with control characters spelled out."""
    return repr(clipped(text))


def listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(clipped(name, 80) for name in names[:most]) + rest
