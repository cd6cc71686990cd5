"""A handle on a value that tools may pass to each other, and that is never stored or shown."""

import hmac
import os
from collections import deque
from typing import Any, NoReturn
from weakref import WeakValueDictionary

_GONE: Any = object()
_KEY = os.urandom(32)  # It dies with the process, so a stored id says nothing about its secret.
_live: WeakValueDictionary[str, "Secret"] = WeakValueDictionary()
_recent: deque["Secret"] = deque(maxlen=1000)  # These outlast their run's time in memory, for a resume in this process.


class Secret:
    """The journal has only its id. The value stays in the memory of the process that made it."""

    __slots__ = ("__weakref__", "_value", "id")

    def __init__(self, id: str, value: Any = _GONE) -> None:
        self.id = id
        self._value = value

    @classmethod
    def of(cls, value: Any) -> "Secret":
        """Equal secret texts get equal handles. Any other object may have a repr that different ones share."""
        inner = value.get_secret_value() if hasattr(type(value), "get_secret_value") else None
        content = ascii((type(value), inner)).encode() if type(inner) in (str, bytes, int) else os.urandom(16)
        id = hmac.digest(_KEY, content, "sha256")[:16].hex()
        _recent.append(secret := _live.setdefault(id, cls(id, value)))
        return secret

    @classmethod
    def stored_as(cls, id: str) -> "Secret":
        return _live.get(id) or cls(str(id))

    @property
    def is_lost(self) -> bool:
        return self._value is _GONE

    def reveal(self, what: str = "a secret in it") -> Any:
        if self.is_lost:
            raise LookupError(f"{what} is never stored, and is not in this process's memory; call its tool again")
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return Secret.stored_as, (self.id,)

    def __repr__(self) -> str:
        return "Secret(hidden)"

    def __str__(self) -> NoReturn:
        raise TypeError("a secret cannot be put into text; pass it as it is to a tool that takes one")
