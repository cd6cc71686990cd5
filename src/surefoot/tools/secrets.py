"""Secrets go to tools and providers by name. Their values are kept out of everything that is recorded or shown."""

import base64
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

from surefoot.errors import SurefootError
from surefoot.models.providers import KEY_VARIABLES
from surefoot.values.preview import clip
from surefoot.values.types import mapped

T = TypeVar("T")
_SHORTEST = 4
_SHORTEST_KEY = 8  # A local server's key is often a plain word, such as "none".
_LONGEST_ERROR = 4000
_MARK = re.compile(r"(?i)\[secret\b[^\w\]\n]*([^]\n]{0,200})(]?)|\[secret(\w+)]")  # Also as a plan may have altered it.
_names: set[str] = set()  # Of all that this process hides: an MCP server's secrets are its own, but its marks travel.


def _is_ours(mark: re.Match[str]) -> bool:
    name = mark[3] or mark[1]
    is_cut = not (name or mark[2])
    return name in os.environ or any(is_cut or name.casefold() == each.casefold() for each in _names)


class Secrets:
    def __init__(self, given: Mapping[str, str] | Iterable[str] = ()) -> None:
        """`given` holds values by name, or the names of environment variables."""
        names = [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(name, str) for name in names):
            raise SurefootError("secrets takes the names of environment variables, or a dict of values by name.")
        self.values = dict(given) if isinstance(given, Mapping) else {}
        self._marks: dict[str, str] = {}  # What stands in for each form of each secret.
        self._pattern: re.Pattern[str] | None = None
        self._lock = threading.Lock()  # Tools ask for secrets from their own threads.
        self.declared = names
        for name in names:
            self.get(name)

    def get(self, name: str) -> str:
        value = self.values.get(name, os.environ.get(name))
        if value is None:
            raise SurefootError(f"The secret {name} is not set. Put it in the environment, or in secrets=.")
        if not isinstance(value, str) or len(value.strip()) < _SHORTEST:
            raise SurefootError(f"The secret {name} must be text of {_SHORTEST} characters or more, to be kept hidden.")
        self._hide(name, value)
        return value

    def hide_provider_keys(self) -> None:
        for name in KEY_VARIABLES:
            if len(value := os.environ.get(name, "").strip()) >= _SHORTEST_KEY:
                self._hide(name, value)

    def _hide(self, name: str, value: str) -> None:
        """Errors and URLs often hold a secret quoted or encoded."""
        data = value.encode(errors="replace")
        forms = {value, value.strip(), repr(value)[1:-1], json.dumps(value)[1:-1], quote(data, ""), quote_plus(data)}
        forms.add(base64.b64encode(data).decode())
        forms.add(data.decode("latin-1"))  # For finding it in bytes.
        _names.add(name)
        with self._lock:
            if new := forms - self._marks.keys():
                self._marks |= dict.fromkeys(new, f"[secret {name}]")
                self._pattern = re.compile("|".join(map(re.escape, sorted(self._marks, key=len, reverse=True))))

    def mark_in(self, value: Any) -> str | None:
        """What stands in for a secret, if this value holds one. Another process may have put it there."""
        if type(value) in (str, bytes):
            text = value if type(value) is str else value.decode("latin-1")
            return next((mark[0] for mark in _MARK.finditer(text) if _is_ours(mark)), None) if "[" in text else None
        if isinstance(value, dict):
            value = [*value, *value.values()]
        parts = value if isinstance(value, list | tuple | set | frozenset) else ()
        return next(filter(None, map(self.mark_in, parts)), None)

    def scrub_start(self, text: str) -> str:
        """The start of a text that is still being written, scrubbed, and less any end that a secret may begin with."""
        text = self.scrub(text)
        tail = text[-max(map(len, self._marks), default=1) :]
        held = (len(tail) - at for at in range(len(tail)) if any(form.startswith(tail[at:]) for form in self._marks))
        return text[: len(text) - next(held, 0)]

    def describe(self, error: BaseException) -> str:
        """An error's text, fit to be recorded."""
        try:
            text = str(error)
        except Exception:
            text = ""
        return clip(self.scrub(text or type(error).__name__), _LONGEST_ERROR)

    def scrub(self, value: T) -> T:
        return cast(T, self._scrub(value)) if self._pattern else value

    def _scrub(self, value: Any) -> Any:
        kind = type(value)
        if kind is str and self._pattern:
            return self._pattern.sub(lambda found: self._marks[found[0]], value)
        if kind is bytes:
            return self._scrub(value.decode("latin-1")).encode("latin-1", "replace")
        if kind is dict:
            return {self._scrub(key): self._scrub(item) for key, item in value.items()}
        if kind in (list, tuple, set, frozenset):
            return kind(map(self._scrub, value))
        return mapped(value, self._scrub)
