"""BM25 over tools, on SQLite's FTS5 in memory."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from surefoot.errors import SurefootError
from surefoot.tools.tool import Tool
from surefoot.util.tokenize import FILLER, content_words, schema_texts, words

Scores = dict[int, float]  # By a tool's place in the catalog. Higher is better.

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
    """Each tool is indexed with and without its schemas, or BM25 would count many parameters against its name."""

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
        """BM25 is a sum over terms, so each term is looked up once for all the texts."""
        bags = [dict.fromkeys(term for word in words(text) for term in _terms(word)) for text in texts]
        with self._lock:
            found = {term: self._matches(term) for term in self._rarest(set(chain(*bags)))}
        return [summed(found[term] for term in bag if term in found) for bag in bags]

    def _rarest(self, terms: Iterable[_Term]) -> Iterator[_Term]:
        """In a large catalog the commonest terms cost the most and say the least, so they are left out."""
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
