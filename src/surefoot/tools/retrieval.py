"""Finding the tools that fit a goal, when there are too many to show a planner."""

import os
import sqlite3
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from surefoot.errors import SurefootError
from surefoot.text import encodable
from surefoot.tools.catalog import Catalog
from surefoot.tools.faults import clipped
from surefoot.tools.tool import Tool
from surefoot.util.extras import require
from surefoot.util.tokenize import FILLER, clauses, content_words, pieces, schema_texts, words

Scores = dict[int, float]  # By a tool's place in the catalog. Higher is better.
Embedder = Callable[[list[str]], Iterable[Any]]  # One vector, a list or an array of floats, for each text.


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
    """The words of a tool's name and description, for telling near copies."""

    def __init__(self, tool: Tool) -> None:
        self._name = set(words(tool.name))
        self._gist = set(content_words(_gist(tool)))

    def likeness(self, other: "_Wording") -> float:
        return max(_overlap(self._name, other._name), _overlap(self._gist, other._gist))


class _Names:
    """An index of the tools' names, for finding them in a query."""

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
    """A query cut down to its start and its end.

    A very long goal is mostly pasted material, with the request before or after it.
    """
    half = _LONGEST_QUERY // 2
    return query if len(query) <= _LONGEST_QUERY else f"{query[:half]}\n{query[-half:]}"


# Full-text search: BM25, on SQLite's FTS5 in memory


_SLIGHT = 0.2  # The weight of a word that says little, but may tell `turn_on` from `turn_off`.
_PREFIX = 5
_MOST_MATCHES = 6000  # Of a term with a tool, in one search.


class _Term(NamedTuple):
    weight: float
    match: str  # Quoted, so that it is never read as FTS5's syntax.


def _terms(word: str) -> list[_Term]:
    if word in FILLER or word.isdigit():  # A number in a goal is most often an argument.
        return [_Term(_SLIGHT, f'"{word}"')]
    if len(word) <= _PREFIX:
        return [_Term(1, f'"{word}"')]
    # The stemmer knows only English, and not that "multiplication" is to "multiply".
    return [_Term(0.5, f'"{word}"'), _Term(0.5, f'"{word[:_PREFIX]}"*')]


class FullText:
    """A full-text index of tools.

    Each tool is indexed with and without its schemas, or BM25 would count many parameters against its name.
    """

    _TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* M* N*'"

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        options = f"content='', prefix={_PREFIX}, tokenize=\"{self._TOKENIZER}\""
        try:
            self._db.execute(f"CREATE VIRTUAL TABLE gists USING fts5(name, description, {options})")
            self._db.execute(f"CREATE VIRTUAL TABLE wholes USING fts5(text, {options})")
        except sqlite3.OperationalError as error:
            raise SurefootError(f"Searching tools needs a Python whose SQLite has FTS5 ({error}).") from error
        with self._db:
            for place, tool in enumerate(tools):
                name, description = " ".join(words(tool.name)), " ".join(content_words(tool.description))
                details = " ".join(content_words(" ".join(schema_texts([tool.parameters, tool.returns]))))
                self._db.execute(
                    "INSERT INTO gists(rowid, name, description) VALUES (?, ?, ?)", (place, name, description)
                )
                self._db.execute(
                    "INSERT INTO wholes(rowid, text) VALUES (?, ?)", (place, f"{name} {description} {details}")
                )

    def scores(self, texts: Sequence[str]) -> list[Scores]:
        """The scores for each text. BM25 is a sum over terms, so each term is looked up once for all the texts."""
        bags = [dict.fromkeys(term for word in words(text) for term in _terms(word)) for text in texts]
        with self._lock:
            found = {term: self._matches(term) for term in self._rarest(set(chain(*bags)))}
        return [summed(found[term] for term in bag if term in found) for bag in bags]

    def _rarest(self, terms: Iterable[_Term]) -> Iterator[_Term]:
        """The terms to look up, rarest first.

        In a large catalog the commonest terms cost the most and say the least, so they are left out.
        """
        query = "SELECT count(*) FROM wholes WHERE wholes MATCH ?"
        spent = 0
        for count, term in sorted((self._db.execute(query, [term.match]).fetchone()[0], term) for term in terms):
            if spent and spent + count > _MOST_MATCHES:
                return
            spent += count
            yield term

    def _matches(self, term: _Term) -> Scores:
        scores = dict(self._db.execute("SELECT rowid, ? * -bm25(wholes) FROM wholes WHERE wholes MATCH ?", term))
        for place, score in self._db.execute("SELECT rowid, ? * -bm25(gists, 2) FROM gists WHERE gists MATCH ?", term):
            scores[place] += score
        return scores


def summed(parts: Iterable[Scores]) -> Scores:
    total: Scores = {}
    for scores in parts:
        for place, score in scores.items():
            total[place] = total.get(place, 0) + score
    return total


# Search by meaning. Nothing heavy is imported until an embedder is used.


_ONNX_FILE = "onnx/model.onnx"


def embedder_named(name: str) -> Embedder:
    """Load an embedding model: one that fastembed lists, or else a mean-pooled one in ONNX, from a Hugging Face
    repository or a folder.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Each library reads its setting as it loads.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    require("embeddings", "fastembed", purpose="Searching by embeddings", otherwise="Search by words, the default.")
    try:
        model = _load(name)
    except Exception as error:
        raise SurefootError(
            f"Cannot load the embedding model {name!r} ({clipped(' '.join(str(error).split()), 200)}). Name one that "
            f"fastembed lists, or a Hugging Face repository or folder that holds {_ONNX_FILE}."
        ) from error
    return lambda texts: list(model.embed(texts, batch_size=32))


def _load(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    listed = next(
        (each for each in TextEmbedding.list_supported_models() if each["model"].lower() == name.lower()), None
    )
    if not os.path.isdir(folder := os.path.expanduser(name)):
        files = [listed["model_file"], *listed["additional_files"]] if listed else [_ONNX_FILE]
        folder = _fetch(listed["sources"]["hf"] if listed else name, files)
    if not listed:
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0, model_file=_ONNX_FILE)
    return TextEmbedding(name, specific_model_path=folder)


def _fetch(repository: str, files: list[str]) -> str:
    """Download a model's files, and give their folder.

    Left to itself, fastembed would keep the model in the temporary folder, and sleep and log over a wrong name.
    """
    from huggingface_hub import snapshot_download

    patterns = ["*.json", *files]
    with suppress(OSError):
        folder = snapshot_download(repository, allow_patterns=patterns, local_files_only=True)
        if all(os.path.exists(os.path.join(folder, file)) for file in ["tokenizer.json", *files]):
            return folder
    return snapshot_download(repository, allow_patterns=patterns)


class Vectors:
    """The embeddings of some texts, to be ranked by their cosine with others."""

    def __init__(self, embedder: Embedder, texts: list[str]) -> None:
        self._embedder = embedder
        self._lock = threading.Lock()  # The embedder is the user's, and need not be safe for threads.
        self._matrix = self._unit_vectors(texts)

    def scores(self, queries: list[str], count: int) -> list[dict[int, float]]:
        """For each query, its `count` nearest texts, with how much nearer each is than the first that is left out."""
        found = []
        for cosines in self._unit_vectors(queries) @ self._matrix.T:
            nearest = (-cosines).argsort(kind="stable")[: count + 1]
            margins = cosines[nearest] - cosines[nearest[-1]]
            found.append({int(place): float(margin) for place, margin in zip(nearest, margins, strict=True) if margin})
        return found

    def _unit_vectors(self, texts: list[str]) -> Any:
        import numpy

        with self._lock:
            vectors = list(self._embedder(list(map(encodable, texts))))
        try:
            matrix = numpy.array(vectors, dtype=numpy.float32)
        except (TypeError, ValueError):
            matrix = numpy.empty(0, dtype=numpy.float32)
        if matrix.ndim != 2 or len(matrix) != len(texts) or not numpy.isfinite(matrix).all():
            raise SurefootError("An embedder must give one vector of numbers for each text, all of one length.")
        return matrix / numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-12)
