"""One scope's part of a store's notes."""

import hashlib
from dataclasses import dataclass
from urllib.parse import quote, unquote

from surefoot.journal.notes import Notes

_ROOT = "memory/"


@dataclass(frozen=True)
class Shelf:
    notes: Notes
    scope: str

    def kind(self, name: str, untrusted: bool = False) -> str:
        """What is untrusted is kept apart, so that it can neither be found by mistake nor replace what is trusted."""
        return f"{_ROOT}{quote(self.scope, safe='')}/{'untrusted-' * untrusted}{name}"

    def kinds(self, name: str, untrusted: bool) -> list[str]:
        """Those that a reader sees, with or without what is untrusted."""
        return [self.kind(name), self.kind(name, True)] if untrusted else [self.kind(name)]


def scopes(notes: Notes) -> list[str]:
    return sorted({unquote(kind.split("/")[1]) for kind in notes.kinds(_ROOT)})


def key(*texts: str) -> str:
    """Short enough to be typed as an id."""
    return hashlib.blake2b(ascii(texts).encode(), digest_size=7).hexdigest()
