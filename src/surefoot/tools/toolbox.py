"""Which tools a model is shown: all of them if they fit, and otherwise those that best match what it is doing."""

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.tools.retrieval import ToolIndex

Embedder = Callable[[list[str]], Iterable[Any]]
RETRIEVED = 24
_ALWAYS_TOO_MANY = 1000


class Toolbox:
    """Its methods may block: the first search builds an index."""

    def __init__(self, embeddings: str | Embedder | None = None) -> None:
        self._embeddings = embeddings
        self._indexes: dict[tuple[Tool, ...], ToolIndex] = {}
        self._listings: dict[Catalog, str] = {}
        self._lock = threading.Lock()

    def listing(self, catalog: Catalog) -> str | None:
        """The signatures of all its tools, unless they are far too many to show."""
        if len(catalog) > _ALWAYS_TOO_MANY:
            return None
        if catalog not in self._listings:
            self._listings[catalog] = signatures(catalog)
        return self._listings[catalog]

    def search(self, catalog: Catalog, queries: Iterable[str], limit: int = RETRIEVED) -> list[Tool]:
        """The best for each query in turn, so that none crowds out another."""
        index = self._index(catalog)
        found = [index.search(query, limit) for query in queries if query]
        return list(dict.fromkeys(tool for row in zip(*found, strict=True) for tool in row))

    def _index(self, catalog: Catalog) -> "ToolIndex":
        from surefoot.tools.retrieval import ToolIndex, embedder_named

        with self._lock:
            if isinstance(self._embeddings, str):
                self._embeddings = embedder_named(self._embeddings)
            if (key := tuple(catalog)) not in self._indexes:
                self._indexes[key] = ToolIndex(catalog, self._embeddings)
            return self._indexes[key]
