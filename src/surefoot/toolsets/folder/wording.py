"""Pieces of one-line messages."""

from collections.abc import Iterable

from surefoot.text import Decoded
from surefoot.tools.faults import clipped


def shown(text: str) -> str:
    """A file's own text inside a message: short, quoted, and with control characters spelled out."""
    return repr(clipped(text))


def listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(clipped(name, 80) for name in names[:most]) + rest


def encoding_notes(found: Decoded) -> list[str]:
    return [f"{found.assumption}; if letters look wrong, give the setting `encoding`"] if found.guessed else []
