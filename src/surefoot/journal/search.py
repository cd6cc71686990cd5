"""How the search of runs compares text: in any case, and with or without accents."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache

_ACCENTS = "[\u0300-\u036f]"
_STRUCK = dict(zip("øłđħŧ\u0131", "oldhti", strict=True))  # Unicode does not take these apart.
_ACCENTED = range(0x2000)  # Latin, Greek and Cyrillic end here.


def folded(text: str) -> str:
    """In lower case and without accents."""
    return "".join(map(_bare, unicodedata.normalize("NFC", text)))


@lru_cache(20_000)
def _bare(letter: str) -> str:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter))
    bare = next(each for each in (bare.casefold(), bare.lower(), letter) if len(each) < 2)
    return _STRUCK.get(bare, bare)


def pattern_for(word: str) -> str:
    """A regular expression that finds what has this word in it once it is folded."""
    forms = (_forms().get(letter) or {letter, letter.upper()} for letter in word)
    return f"{_ACCENTS}*".join(f"(?:{'|'.join(map(re.escape, sorted(each)))})" for each in forms)


@cache
def _forms() -> defaultdict[str, list[str]]:
    forms = defaultdict(list)
    for letter in map(chr, _ACCENTED):
        forms[_bare(letter)].append(letter)
    return forms


def like(text: str) -> str:
    """The LIKE pattern for just this text."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)
