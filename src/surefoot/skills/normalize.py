"""A goal as words, less whatever cannot change what it asks for. Every other word counts, in its place."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surefoot.plan.library import words as word_set

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"
_TOKEN = re.compile(
    r"""
    "(?P<double>[^"\n]+)" | \u201c(?P<curly>[^\u201d\n]+)\u201d | `(?P<ticked>[^`\n]+)`
    | (?<!\w)['\u2018](?P<single>[^\n]{1,200}?)['\u2019](?!\w)
    | \d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\w)
    | (?:(?<!\S)(?:~?/|\.{1,2}/?))?L+(?:(?:[-.:@+/\\]+|(?<!\d)['\u2019])L+)*
    | \S
    """.replace("L", _LETTER),
    re.VERBOSE,
)
_NUMBER = re.compile(r"(?:0|[1-9]\d{0,17}|[1-9]\d{0,2}(?:,\d{3}){1,5})(?:\.\d{1,17})?|\.\d{1,17}", re.ASCII)
_COUNTING = "two three four five six seven eight nine ten eleven twelve"
_SPELLED = {name: number for number, name in enumerate(_COUNTING.split(), 2)}
_STOPS = frozenset(".,!?;:\u2014\u3002\uff0c\uff1f")
_ARTICLES = word_set("the a an our")
_QUESTION_WORDS = word_set("what who whom whose how when where why whether is are do does did was were has have")


def _phrases(text: str) -> list[tuple[str, ...]]:
    """The longest first."""
    return sorted((tuple(each.split()) for each in text.split(",")), key=len, reverse=True)


_GREETINGS = _phrases("hi there, hi, hello, hey, ok, okay, good morning, quick question, quick one, question")
_REQUESTS = _phrases(
    "please, kindly, can you, could you, would you, will you, i need you to, i want you to, i would like you to, "
    "go ahead and"
)
_THANKS = _phrases("thanks, thank you, many thanks, thanks a lot, thanks in advance, thank you very much, cheers")
_ASKING = _phrases(
    "what is, what are, tell me, show me, show, display, list, look up, let me know, i want to know, i need to know, "
    "i would like to know, do you know, find out, give me a list for"
)
_FETCHING = _phrases("give me, get me, get, fetch, find me, find")  # They only ask if they are after something known.
_SAME = {"which": "what", "into": "to", "of": "for", "percent": "%", "cannot": "can not", "can't": "can not"}
_SAME |= {"what's": "what is", "who's": "who is", "where's": "where is", "i'd": "i would", "won't": "will not"}
_COMPARISONS = {
    **dict.fromkeys(_phrases("less than, fewer than, lower than, smaller than, under, below"), "<"),
    **dict.fromkeys(_phrases("more than, greater than, higher than, larger than, over, above"), ">"),
}


@dataclass(frozen=True)
class Word:
    """A word of a goal, with its normal form and its place."""

    text: str  # As it was written, less any quotes.
    form: str  # What it is compared by.
    start: int
    end: int
    quoted: bool = False
    leads: bool = False  # It starts a sentence or a clause, where a verb would stand.

    @property
    def number(self) -> int | float | None:
        return None if self.quoted else _SPELLED.get(self.form, number_in(self.text))


@dataclass(frozen=True)
class Wording:
    """A goal, and those of its words that count."""

    goal: str
    words: Sequence[Word]
    opener: str  # How it asks, such as "show me" or "?". Empty for an order.

    def text(self, start: int, end: int) -> str:
        """The words in this range, as they were written."""
        words = self.words[start:end]
        return words[0].text if len(words) == 1 else self.goal[words[0].start : words[-1].end]

    def find(self, text: str) -> list[tuple[int, int]]:
        """The ranges of words that are this text, in any case."""
        found, wanted = [], text.casefold()
        for start, word in enumerate(self.words):
            if wanted.startswith(word.text.casefold()):
                ends = range(start + 1, min(start + len(wanted), len(self.words)) + 1)
                found += [(start, end) for end in ends if self.text(start, end).casefold() == wanted][-1:]
        return found


def number_in(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text):
        return None
    return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))


def is_code(text: str) -> bool:
    """Whether a text is an id, a date, an address or a path, rather than a word."""
    return bool(re.fullmatch(r"\S*(?:\d|[@/\\_]|\w\.\w)\S*", text[:2000]))


def is_id(value: object) -> bool:
    """Whether a value is a number or a code, but not a field's name such as "on_hand"."""
    return not isinstance(value, str) or is_code(value.replace("_", ""))


def words_in(text: str) -> list[Word]:
    """All of a text's words, with the punctuation."""
    words: list[Word] = []
    for found in _TOKEN.finditer(text):
        leads = not words or words[-1].form in (*_STOPS - {","}, "then")
        if found.lastgroup:
            words.append(Word(found[found.lastgroup], f'"{found[found.lastgroup]}"', *found.span(), quoted=True))
            continue
        form = found[0].replace("\u2019", "'")
        if not (is_code(form) or (form.isupper() and (len(form) > 1 or not (leads or form == "I")))):
            form = form.casefold()
        form = _SAME.get(form) or re.sub("n't$", " not", form)
        words += [Word(found[0], each, *found.span(), leads=leads) for each in form.split()]
    return words


def wording_of(goal: str) -> Wording:
    """Normalise a goal."""
    goal = unicodedata.normalize("NFC", goal)
    words, is_request = _without_manners(words_in(goal))
    asks = not is_request and any(word.form in ("?", "\uff1f") for word in words)
    size = _starts(words, _ASKING)
    if not size and (fetching := _starts(words, _FETCHING)):
        size = fetching if _forms(words[fetching:][:1]) in (("the",), ("our",), ("all",)) else 0
    opener = " ".join(_forms(words[:size]))
    words = words[size + (bool(size) and _forms(words[size:][:1]) == ("all",)) :]
    if words and not size:
        words[0] = replace(words[0], leads=True)
    if not opener and (asks or (words and words[0].form in _QUESTION_WORDS)):
        opener = "?"
    return Wording(goal, _telling(words), opener)


def as_asked(goal: str) -> str:
    """The goal to the letter, but for the manners that open it, the case of its first word and a last full stop."""
    goal = unicodedata.normalize("NFC", goal)
    words, _ = _without_manners(words_in(goal))
    if not words or not words[0].text.isalpha() or words[0].quoted:
        return goal
    return words[0].text.casefold() + re.sub(r"(?<=\w)\.$", "", goal[words[0].end :].rstrip())


def _forms(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(word.form for word in words)


def _starts(words: Sequence[Word], phrases: Sequence[tuple[str, ...]]) -> int:
    """How many words the first of these phrases that stands at the start has."""
    return next((len(phrase) for phrase in phrases if _forms(words[: len(phrase)]) == phrase), 0)


def _without_manners(words: list[Word]) -> tuple[list[Word], bool]:
    """The words less greetings and thanks, and whether the goal is put as a request rather than a question."""
    is_request = False
    while words:
        if size := _starts(words, _REQUESTS):
            is_request |= size > 1
        elif words[0].form in _STOPS:
            size = 1
        elif not ((size := _starts(words, _GREETINGS)) and _STOPS.intersection(_forms(words[size:][:1]))):
            break
        words = words[size:]
    while True:
        end = next((index + 1 for index in reversed(range(len(words))) if words[index].form not in _STOPS), 0)
        closing = (
            len(each) for each in (*_THANKS, ("please",)) if _forms(words[max(end - len(each), 0) : end]) == each
        )
        start = end - next(closing, 0)
        if not 0 < start < end or (words[start - 1].form not in ".,!?" and words[start].form != "please"):
            return words, is_request
        words = words[:start] + [word for word in words[end:] if word.form == "?"]


def _telling(words: Sequence[Word]) -> list[Word]:
    kept: list[Word] = []
    index = 0
    while index < len(words):
        word, size = words[index], _starts(words[index : index + 2], list(_COMPARISONS))
        if size and _is_amount(words, index + size):
            kept.append(replace(word, form=_COMPARISONS[_forms(words[index : index + size])]))
            index += size
            continue
        is_article = word.form in _ARTICLES and (word.text.islower() or word.leads)
        if not is_article and (word.form not in _STOPS or (kept and kept[-1].form in ("no", "not"))):
            kept.append(word)
        index += 1
    return kept


def _is_amount(words: Sequence[Word], index: int) -> bool:
    """Whether a number stands here, with or without the sign of a currency."""
    index += index < len(words) and unicodedata.category(words[index].text[0]) == "Sc"
    return index < len(words) and words[index].number is not None
