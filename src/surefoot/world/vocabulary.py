"""The names that a world knows, looked up as people and models spell them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from surefoot.errors import SurefootError
from surefoot.util.english import suggest
from surefoot.world.state import Value

_MOST_LISTED = 30


@dataclass
class Vocabulary:
    facts: dict[str, int | None] = field(default_factory=dict)  # With their number of arguments, once known.
    tasks: dict[str, int] = field(default_factory=dict)  # Actions too.
    objects: dict[Value, None] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    # The rest is PDDL's, where all is declared.
    closed: bool = False
    numbers: set[str] = field(default_factory=set)
    members: dict[str, tuple[Value, ...]] = field(default_factory=dict)

    def use(self, name: str, count: int) -> None:
        """Check a fact's number of arguments, or learn it."""
        known = self.facts.get(name)
        if known is None:
            self.facts[name] = count
        elif known != count:
            raise SurefootError(f"The fact {name!r} takes {arguments(known)}, not {count}.")


def arguments(count: int) -> str:
    return f"{count} argument{'' if count == 1 else 's'}"


def fold(name: str) -> str:
    return name.lower().replace("-", "_")


def find(name: str, known: Collection[Any]) -> str | None:
    """The known name, if only case, or a hyphen for an underscore, sets it apart."""
    for spelling in (name, name.lower()):
        if spelling in known:
            return spelling
    folded = fold(name)
    near = [each for each in known if isinstance(each, str) and len(each) == len(name) and fold(each) == folded]
    return near[0] if len(near) == 1 else None


def unknown(what: str, name: object, known: Iterable[Any]) -> str:
    names = sorted({each for each in known if isinstance(each, str)})
    listed = f" It has: {', '.join(names)}." if 0 < len(names) <= _MOST_LISTED else ""
    return f"The world has no {what} {name!r:.80}.{suggest(name, names) or listed}"
