"""The changes that one turn leaves open for the next: those in doubt, and those that still wait for a yes.

A planner is told of them, but may write the call again all the same. A person must then agree to it. An idempotent
change needs no person, as it is made under the same key.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from surefoot.values.codec import frozen


class OpenChange(NamedTuple):
    run: str
    step: str
    tool: str
    arguments: dict[str, Any]  # A call that agrees in these may repeat it.
    is_tried: bool  # Or else it waits for a yes.
    key: str = ""  # If it is idempotent.

    @property
    def warning(self) -> str:
        """It names no argument, as those may be untrusted."""
        state = "may have taken effect" if self.is_tried else "waited for approval when this turn began"
        return f"It may repeat step {self.step} of run {self.run}, which {state}."


class OpenChanges:
    """To be looked up by a call."""

    def __init__(self, stored: Iterable[Iterable[Any]] = ()) -> None:
        self.all = [OpenChange(*each) for each in stored]
        self._index: defaultdict[str, dict[tuple[str, ...], dict[Hashable, OpenChange]]] = defaultdict(dict)
        for each in self.all:
            self._index[each.tool].setdefault(tuple(each.arguments), {})[frozen([*each.arguments.values()])] = each

    def like(self, tool: str, arguments: Mapping[str, Any]) -> Iterator[OpenChange]:
        for names, changes in self._index.get(tool, {}).items():
            if found := changes.get(frozen([arguments.get(name) for name in names])):
                yield found
