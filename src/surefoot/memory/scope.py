"""Memory scopes: the settings that name one, and its part of a store's notes."""

import hashlib
from dataclasses import KW_ONLY, dataclass
from urllib.parse import unquote

from surefoot.errors import SurefootError
from surefoot.journal.notes import MEMORY, Notes, memory_prefix

_LONGEST_SCOPE = 100


@dataclass(frozen=True)
class Memory:
    """The settings of an agent's memory.

    Nothing that is remembered in one `scope`, such as a user's id, is seen from another.

    With `cache`, a goal that differs from a solved one only in its values reuses that plan.
    With `tools`, plans can search the documents and facts, and add facts.
    """

    scope: str = "default"
    _: KW_ONLY
    cache: bool = True
    tools: bool = True

    def __post_init__(self) -> None:
        scope = self.scope
        if not isinstance(scope, str) or not scope.strip() or not scope.isprintable() or len(scope) > _LONGEST_SCOPE:
            form = f"one line of 1 to {_LONGEST_SCOPE} characters, such as a user's id"
            raise SurefootError(f"A memory's scope is {form}, not {scope!r:.80}.")
        for name in ("cache", "tools"):
            if not isinstance(value := getattr(self, name), bool):
                raise SurefootError(f"Memory's {name} is True or False, not {value!r:.80}.")


def settings_of(given: object) -> Memory | None:
    """Read what `Agent(memory=...)` was given."""
    if given is None or isinstance(given, bool):
        return Memory() if given else None
    if not isinstance(given, Memory | str):
        raise SurefootError(f"memory is True, the name of a scope or a Memory, not {given!r:.80}.")
    return Memory(given) if isinstance(given, str) else given


@dataclass(frozen=True)
class Namespace:
    """One scope's part of a store's notes."""

    notes: Notes
    scope: str

    def kind(self, name: str, untrusted: bool = False) -> str:
        """The scope's name for a kind of note. What is untrusted is apart, so it never passes for what is trusted."""
        return f"{memory_prefix(self.scope)}{'untrusted-' * untrusted}{name}"

    def kinds(self, name: str, untrusted: bool) -> list[str]:
        """The kinds that a reader sees, with or without what is untrusted."""
        return [self.kind(name), self.kind(name, True)] if untrusted else [self.kind(name)]


def scopes(notes: Notes) -> list[str]:
    """The scopes that have memories."""
    return sorted({unquote(kind.split("/")[1]) for kind in notes.kinds(MEMORY)})


def key(*texts: str) -> str:
    """A digest that is short enough to be typed as an id."""
    return hashlib.blake2b(ascii(texts).encode(), digest_size=7).hexdigest()
