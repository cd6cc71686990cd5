"""The words by which memories are found and compared. Stores hold them, so they must never change."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache

from surefoot.util.tokenize import content_words

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")
_DOUBLED = re.compile(r"(?<=[a-z]{2})([a-z])\1$")
_ACCENT = re.compile("[\u0300-\u036f]")
_NUMBER = 0.25  # A number in a goal is most often a value, and says little of what is wanted.


def terms(text: str) -> list[str]:
    return list(map(_stem, content_words(text)))


@lru_cache(20_000)
def _stem(word: str) -> str:
    """The same for "ship", "ships", "shipped" and "shipping", and with or without accents."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", word.casefold()))
    return _DOUBLED.sub(r"\1", _ENDING.sub("", _ENDING.sub("", plain)))


def likeness(one: Set[str], other: Set[str]) -> float:
    """From 0, with no term in common, to 1, with all."""
    return 2 * _weight(one & other) / (_weight(one) + _weight(other) or 1)


def _weight(found: Set[str]) -> float:
    return sum(_NUMBER if term.isdigit() else 1 for term in found)


def relevance(wanted: Set[str], texts: Sequence[str]) -> list[float]:
    """BM25, among these texts alone."""
    bags = [Counter(terms(text)) for text in texts]
    mean = sum(bag.total() for bag in bags) / max(len(bags), 1) or 1
    uses = Counter(term for bag in bags for term in wanted & bag.keys())

    def score(bag: Counter[str]) -> float:
        length = 0.6 + 0.6 * bag.total() / mean
        shared = wanted & bag.keys()
        return math.fsum(math.log1p(len(bags) / uses[term]) * bag[term] / (bag[term] + length) for term in shared)

    return list(map(score, bags))
