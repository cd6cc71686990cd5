"""How the search of runs compares text: in any case, and with or without accents."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache

_ACCENTS = "[\u0300-\u036f]"
_STRUCK = dict(zip("øłđħŧ\u0131", "oldhti", strict=True))  # Unicode does not take these apart.
_JOINED = {"ß": "ss", "æ": "ae", "œ": "oe"}
_ACCENTED = range(0x2000)  # Latin, Greek and Cyrillic end here.


def folded(text: str) -> str:
    """In lower case, without accents, and with letters such as ß written out."""
    return "".join(map(_bare, unicodedata.normalize("NFC", text)))


@lru_cache(20_000)
def _bare(letter: str) -> str:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter))
    bare = next(each for each in (bare.casefold(), bare.lower(), letter) if len(each) < 2)
    return _STRUCK.get(bare) or _JOINED.get(bare, bare)


def pattern_for(word: str) -> str:
    """A regular expression that finds what has this word in it once it is folded."""
    return f"{_ACCENTS}*".join(f"(?:{'|'.join(_choices(word, at))})" for at in range(len(word)))


def _choices(word: str, at: int) -> Iterator[str]:
    """What can stand for one letter. Of the two letters of a joined one, the first only looks ahead at it."""
    letter = word[at]
    yield from map(re.escape, sorted(_forms().get(letter) or {letter, letter.upper()}))
    for pair in _JOINED.values():
        joined = f"[{''.join(_forms()[pair])}]"
        if pair.startswith(word[at : at + 2]):
            yield f"(?={joined})"
        if pair.endswith(word[max(at - 1, 0) : at + 1]):
            yield joined


@cache
def _forms() -> defaultdict[str, list[str]]:
    forms = defaultdict(list)
    for letter in map(chr, _ACCENTED):
        forms[_bare(letter)].append(letter)
    return forms


def like(text: str) -> str:
    """The LIKE pattern for just this text."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)
