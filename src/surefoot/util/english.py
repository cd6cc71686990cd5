"""English words: stems, plurals, counts and "Did you mean" suggestions."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")
_DOUBLED = re.compile(r"(?<=[a-z]{2})([a-z])\1$")
_ACCENT = re.compile("[\u0300-\u036f]")
_BREAKS = re.compile(r"[_.\s]+|(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])")
_NEAR = 0.66  # Two letters of three.
_AS_NEAR = 0.1


@lru_cache(20_000)
def stem(word: str) -> str:
    """A word's stem: the same for "ship", "ships", "shipped" and "shipping", and with or without accents.

    Stores hold stems, so the rule must never change.
    """
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", word.casefold()))
    return _DOUBLED.sub(r"\1", _ENDING.sub("", _ENDING.sub("", plain)))


_HIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def singular(noun: str) -> str:
    """The singular of a regular noun."""
    return re.sub(r"(?<=ss)es$|(?<=[xh])es$|(?<![su])s$", "", re.sub(r"ies$", "y", noun))


def plural(noun: str) -> str:
    """The plural of a regular noun."""
    if re.search(r"(s|x|[cs]h)$", noun):
        return f"{noun}es"
    return f"{noun[:-1]}ies" if re.search(r"[^aeiou]y$", noun) else f"{noun}s"


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 step", "1,200 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def words_of(name: str) -> list[str]:
    """The words in a name such as `order_id` or `orderId`."""
    return [word if word.isupper() else word.lower() for word in _BREAKS.split(name) if word]


def suggest(
    word: object,
    choices: Iterable[str],
    listed_as: str | None = None,
    *,
    spell: Callable[[str], str] = repr,
    any_case: bool = False,
) -> str:
    """A sentence, with a space before it, that offers the nearest choice, or two if they are as near.

    If none is near, it lists them where `listed_as` says what they are, and is otherwise empty.
    """
    options, fold = sorted(choices), str.casefold if any_case else str
    folded, wanted = {fold(each): each for each in options}, fold(word[:100]) if isinstance(word, str) else ""
    if near := get_close_matches(wanted, folded, n=2, cutoff=_NEAR):
        likeness = [SequenceMatcher(None, each, wanted).ratio() for each in near]
        offered = near if likeness[0] - likeness[-1] < _AS_NEAR else near[:1]
        return f" Did you mean {' or '.join(spell(folded[each]) for each in offered)}?"
    if listed_as and options:
        return f" {listed_as}: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."
    return ""


def visible(text: str) -> str:
    """With escapes for control characters and changes of direction, by which words could disguise what is asked."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)
