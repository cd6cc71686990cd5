"""How a store keeps the names of scopes and conversations, which may be any text of any length.

Each has two columns: the text, and a digest of it for the indexes.
"""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any


def escaped(text: str | None) -> str | None:
    """Without the characters that a database cannot hold."""
    return text and re.sub("[\0\2\ud800-\udfff]", lambda found: f"\2{ord(found[0]):04x}", text)


def unescaped(text: str | None) -> str | None:
    return text and re.sub("\2(....)", lambda found: chr(int(found[1], 16)), text)


def key_of(text: str | None) -> str:
    """The digest. That of None is empty and not NULL, so that a unique index counts it as a value."""
    return "" if text is None else hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def fill_scopes(execute: Callable[[str, Sequence[Any]], Any]) -> None:
    """The step of the second format that gives each stored run the scope of its memory."""
    starts = "SELECT run, data FROM events WHERE seq = 1 AND data LIKE ?"
    for number, data in execute(starts, ['%"memory":%']).fetchall():
        with suppress(ValueError, LookupError, TypeError):  # It has no memory, or damage that reading it will name.
            scope = json.loads(data)["memory"]
            if isinstance(scope, dict):
                blob = execute("SELECT data FROM blobs WHERE run = ? AND hash = ?", [number, scope["v"]]).fetchone()
                scope = json.loads(blob[0])
            execute(
                "UPDATE runs SET scope = ?, scope_key = ? WHERE number = ?", [escaped(scope), key_of(scope), number]
            )
