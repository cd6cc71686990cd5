"""Pieces of one-line messages."""

import difflib
from collections.abc import Iterable


def clipped(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def shown(text: str) -> str:
    """A file's own text inside a message: short, quoted, and with control characters spelled out."""
    return repr(clipped(text))


def listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(clipped(name, 80) for name in names[:most]) + rest


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest name; empty if none is near."""
    folded = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(wrong.casefold()[:200], folded, n=1)
    return f" Did you mean {folded[near[0]]}?" if near else ""
