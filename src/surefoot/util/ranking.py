"""Text ranking: the terms of a text, and scores for how well texts match a query.

The tools' own search is SQLite's BM25 (`tools.retrieval`), as a catalog may be too large to score one by one.
It stores nothing, so it has SQLite's Porter stemmer, which unlike `stem` joins "movie" with "movies".
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence, Set

from surefoot.util.english import stem
from surefoot.util.tokenize import content_words

_NUMBER = 0.25  # A number in a goal is most often a value, and says little of what is wanted.


def terms(text: str) -> list[str]:
    """The stems of a text's content words. Stores hold them, so they must never change."""
    return list(map(stem, content_words(text)))


def likeness(one: Set[str], other: Set[str]) -> float:
    """Dice's coefficient: from 0, with no term in common, to 1, with all."""
    return 2 * _weight(one & other) / (_weight(one) + _weight(other) or 1)


def _weight(found: Set[str]) -> float:
    return sum(_NUMBER if term.isdigit() else 1 for term in found)


def relevance(wanted: Set[str], texts: Sequence[str]) -> list[float]:
    """The BM25 score of each text, among these texts alone."""
    bags = [Counter(terms(text)) for text in texts]
    mean = sum(bag.total() for bag in bags) / max(len(bags), 1) or 1
    uses = _uses(wanted & bag.keys() for bag in bags)

    def score(bag: Counter[str]) -> float:
        length = 0.6 + 0.6 * bag.total() / mean
        shared = wanted & bag.keys()
        return math.fsum(math.log1p(len(bags) / uses[term]) * bag[term] / (bag[term] + length) for term in shared)

    return list(map(score, bags))


def best_first(scores: Sequence[float]) -> list[int]:
    """The places of the scores, from the highest down. Equals keep their order."""
    return sorted(range(len(scores)), key=lambda place: -scores[place])


def _uses(documents: Iterable[Iterable[str]]) -> Counter[str]:
    return Counter(term for document in documents for term in document)
