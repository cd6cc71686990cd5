"""Finding the tools that fit a goal, when there are too many to show a planner."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from surefoot.errors import SurefootError
from surefoot.tools.catalog import Catalog
from surefoot.tools.embeddings import Embedder, Vectors, embedder_named
from surefoot.tools.fulltext import FullText, Scores, summed
from surefoot.tools.tool import Tool
from surefoot.util.tokenize import clauses, content_words, pieces, words

__all__ = ["Embedder", "ToolIndex", "embedder_named"]

_POOL = 64  # How many of the best tools are compared with each other.
_CLAUSE_POOL = 16
# These two bound the time of a search, whatever the size of the goal.
_LONGEST_QUERY = 8000
_MOST_CLAUSES = 32


class ToolIndex:
    """Ranks a catalog's tools by BM25 and, given an embedder, by meaning too. Threads may share one."""

    def __init__(self, catalog: Catalog, embedder: Embedder | None = None) -> None:
        self._tools = list(catalog)
        self._names = _Names(catalog)
        self._wordings = [_Wording(tool) for tool in self._tools]
        self._text = FullText(self._tools)
        self._vectors = Vectors(embedder, list(map(_gist, self._tools))) if embedder and self._tools else None

    def search(self, query: str, limit: int = 16) -> list[Tool]:
        """The best `limit` tools: those that the query names, those that match it, then the rest in catalog order."""
        if limit < 0:
            raise SurefootError(f"A search cannot give {limit} tools. Use a limit of 0 or more.")
        scores = self._scores(_ends_of(query), max(limit, _POOL))
        named = self._names.within(query)
        # A name that is an ordinary word, such as `search`, may stand in the query by chance.
        first = sorted(named, key=lambda place: (_is_one_word(self._tools[place].name), -scores.get(place, 0), place))
        ranked = chain(first, self._varied(scores), range(len(self._tools)))
        return [self._tools[place] for place in islice(_distinct(ranked), limit)]

    def _scores(self, query: str, count: int) -> Scores:
        parts = [query, *list(dict.fromkeys(clauses(query)))[:_MOST_CLAUSES]]
        scores = _with_clauses(self._text.scores(parts), count)
        if self._vectors and query.strip():
            by_meaning = _with_clauses(self._vectors.scores(parts, count), count)
            scores = summed([_scaled(scores), _scaled(by_meaning)])
        return scores

    def _varied(self, scores: Scores) -> Iterator[int]:
        """Best first, but a tool loses up to half its score to each near copy above it, so copies cannot crowd."""
        ranked = _best(scores, len(scores))
        pool = {place: scores[place] for place in ranked[:_POOL]}
        while pool:
            yield (chosen := max(pool, key=pool.__getitem__))
            del pool[chosen]
            for place in pool:
                pool[place] *= 1 - self._wordings[place].likeness(self._wordings[chosen]) ** 4 / 2
        yield from ranked[_POOL:]


class _Wording:
    def __init__(self, tool: Tool) -> None:
        self._name = set(words(tool.name))
        self._gist = set(content_words(_gist(tool)))

    def likeness(self, other: "_Wording") -> float:
        return max(_overlap(self._name, other._name), _overlap(self._gist, other._gist))


class _Names:
    def __init__(self, catalog: Catalog) -> None:
        self._places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._lengths: dict[str, set[int]] = defaultdict(set)  # By a name's first piece.
        for place, tool in enumerate(catalog):
            for name in {pieces(tool.name), pieces(catalog.spelling(tool))}:
                self._places[name].append(place)
                self._lengths[name[0]].add(len(name))

    def within(self, query: str) -> set[int]:
        """The tools named word for word. `files.read` does not also name `read`."""
        written, named, end = pieces(query), set[int](), 0
        for start, piece in enumerate(written):
            if start >= end and piece in self._lengths:
                candidates = (written[start : start + length] for length in self._lengths[piece])
                if name := max(filter(self._places.__contains__, candidates), key=len, default=None):
                    named.update(self._places[name])
                    end = start + len(name)
        return named


def _with_clauses(parts: Sequence[Scores], count: int) -> Scores:
    """Scores for the whole query, plus a bonus for leading on one clause, so that no clause drowns another."""
    whole, *by_clause = parts
    bonus: Scores = {}
    for scores in by_clause:
        for rank, place in enumerate(_best(scores, _CLAUSE_POOL), 1):
            bonus[place] = max(bonus.get(place, 0), scores[place] / rank)
    return summed([{place: whole[place] for place in _best(whole, count)}, bonus])


def _best(scores: Scores, count: int) -> list[int]:
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)[:count]  # Ties go by catalog order.


def _scaled(scores: Scores) -> Scores:
    top = max(scores.values(), default=0)
    return {place: score / top for place, score in scores.items()} if top > 0 else {}


def _overlap(these: set[str], those: set[str]) -> float:
    shared = len(these & those)
    return shared and shared / (len(these) + len(those) - shared)


def _distinct(places: Iterable[int]) -> Iterator[int]:
    seen = set()
    for place in places:
        if place not in seen:
            seen.add(place)
            yield place


def _gist(tool: Tool) -> str:
    return f"{' '.join(words(tool.name))}: {tool.description[:1000]}"


def _is_one_word(name: str) -> bool:
    return list(words(name)) == [name.lower()]


def _ends_of(query: str) -> str:
    """A very long goal is mostly pasted material, with the request before or after it."""
    half = _LONGEST_QUERY // 2
    return query if len(query) <= _LONGEST_QUERY else f"{query[:half]}\n{query[-half:]}"
