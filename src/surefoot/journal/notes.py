"""Small documents that a store keeps beside its runs, each under a kind and a name."""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Note:
    name: str
    value: Any  # Whatever the codec takes.
    version: int  # 1 when it is first put, and one more each time after.


class Notes(Protocol):
    def get(self, kind: str, name: str) -> Note | None: ...

    def put(self, kind: str, name: str, value: Any, *, version: int | None = None) -> bool:
        """Durably. With `version`, only if the note still has that one, where 0 means that there is none."""

    def all(self, kind: str, prefix: str = "") -> list[Note]:
        """In the order of their names."""

    def delete(self, kind: str, name: str) -> bool:
        """Whether there was one."""
