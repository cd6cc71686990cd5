"""What the wording of a goal in English plainly says. In doubt, or in another language, it says nothing."""

import re
from typing import Literal

from surefoot.util.tokenize import FILLER

Wanted = Literal["number", "boolean", "text", "list", "dict"]

_ASKING = re.compile(
    r"(wh(at|o|ich|en|ere|y)|how (many|much)|is|are|does|did|list|count"
    r"|(give|tell|show) me|answer with|just the|an?|true)\b",
    re.IGNORECASE,
)
_STATED: dict[Wanted, str] = {
    "dict": r"\b(dict|dictionary|mapping|json object)\b",
    "text": r"""\b(as|in) (a|one)( single| \w+-separated)? (string|sentence)|\ba string like|["']yes["'] or\b""",
    "boolean": r"\btrue (or|/) ?false\b|\bboolean\b",
    "list": r"\b(as|with|me|return) a (\w+ )?list\b|[.?] (a|the) (\w+ )?list( of|[,.]|$)",
    "number": r"(\b(as|with|just) |[.?] )(a|an|the) (whole |single )?(number|integer)\b",
}
_IMPLIED: dict[Wanted, str] = {
    "number": r"how (many|much)\b",
    "boolean": r"(is|are|has|have|was|were|does|do|did) [^?]*\?$",
    "list": r"list (?!price)",
}
_SEVERAL = re.compile(r"\b(each|per|every|by|and|if|or)\b|\"")
_CODE = re.compile(r"(?<![\w$.-])[A-Za-z]+[-_]?\d[\w-]*")
_PIECE = re.compile(
    r"(?P<value>\d{4}-\d\d-\d\d|[A-Za-z]+-?\d[\w-]*|[A-Z][a-z]+( [A-Z]\w+)+)"
    r"|(?P<number>\d+(,\d{3})*(\.\d+)?)|(?P<word>\w+)|(?P<mark>\W)"
)
_MOST_WORDS = 100
_UNITS = r"dollar|euro|pound|mile|ounce|kilo\w*|metre|gram"
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_NAME = r"(?<=[a-z,] )[A-Z][^\W\dA-Z][\w']*( &)?( [A-Z][^\W\dA-Z]+)+"
_LAST_REQUEST = (
    r"[.?] (?:give |give me |answer with |just |tell me )?(?:the|its|their) "
    r"(?:(?:\w+ )?\w+(?:'s)? )??(\w+)(?: only|,? please)?\.?$"
)
_CONTRAST = (
    r"n't|\b(not|non|no|never|yet|but|except|exclud\w+|leav\w+|ignor\w+|other|rest|than|share|fraction|percent\w*)\b"
)
_ABSENCE = r"\b(no such|not found|exists?|unknown|missing|none|if (there|we|it)|do we \w+ an?|is there an?)\b"
_QUESTION = re.compile(rf"\?|^(?i:{_ASKING.pattern}|describe|find|get|names?|total|quote|convert|map|look)")
_TRAITS = {
    "a name": _NAME,
    "a unit": rf"\b(in|to|into) ((US|[A-Z][a-z]+) )?([A-Z]{{3}}\b(?!-)|({_UNITS})s)",
    "a ranking": r"(?i)\b(top|the) (\d|two|three|five) ",
    "an extreme": r"(?i)\b(most|least|top|(?!(inte|sugg|requ|late)\w*)\w{3,}est)\b(?! recent| first)",
    "a negation": r"(?i)^[^.?]*(n't |\b(not|no|without|un\w+(ed|aid)) )",
    "a percentage": r"\d ?(%|per ?cent)",
    "a bound": r"(?i)\b(than|under|over|below|above|at least|at most) \W?\d",
    "a fallback": r"""(?i)\b(or|say)( the \w+)? "[^"]+"(?<!"no")|" if\b""",
    "a date": r"(?i)\b(19|20)\d\d\b",
}


def only_asks(goal: str) -> bool:
    """Whether the goal wants facts and no change."""
    sentences = re.split(r"[.?!;]\s+|\n+", goal.strip())
    return all(map(_ASKING.match, sentences)) and not re.search(r"\b(and|then|if|so)\b", goal, re.IGNORECASE)


def wanted(goal: str) -> Wanted | None:
    """The type of the answer."""
    goal = goal.strip().casefold()
    if stated := [kind for kind, pattern in _STATED.items() if re.search(pattern, goal)]:
        return stated[0]
    if _SEVERAL.search(goal):
        return None
    return next((kind for kind, pattern in _IMPLIED.items() if re.match(pattern, goal)), None)


def wanted_field(goal: str) -> str | None:
    """The last word of a goal that ends like "Give me its title"."""
    found = re.search(_LAST_REQUEST, goal.strip()[-200:], re.IGNORECASE)
    return found[1].lower() if found else None


def wanted_layout(goal: str) -> list[tuple[str, str]]:
    """The pieces of a sample answer such as `like "Anna Berg: 1,200.5 km"`, each after what kind of piece it is."""
    sample = re.search(r'\b(?:like|such as|e\.g\.) "([^"{}\\\n]{1,80})"', goal) if wanted(goal) == "text" else None
    pieces = [(str(each.lastgroup), each[0]) for each in _PIECE.finditer(sample[1] if sample else "")]
    if re.search(_TRAITS["a unit"], goal):  # Then the unit in the sample is the one wanted.
        pieces = [("mark" if kind == "word" and piece.isupper() else kind, piece) for kind, piece in pieces]
    return [] if re.search(r"\b(separated|joined|each|all)\b", goal) else pieces


def codes(text: str) -> list[str]:
    """The codes in a text: words such as A7 and INV-2031."""
    return list(dict.fromkeys(_CODE.findall(text)))


def without_names(text: str) -> str:
    """A text less the likes of Anna Berg, whose words say nothing of what is wanted."""
    return re.sub(_NAME, "", text)


def mentions(text: str, choice: str) -> bool:
    """Whether each word of the choice is in the text, give or take its ending."""
    stems = [word[: max(4, len(word) - 3)] for word in re.findall(r"[^\W_]+", choice)]
    return all(re.search(rf"(?<![^\W_]){re.escape(stem)}", text, re.IGNORECASE) for stem in stems)


def singles_out(text: str, choice: str) -> bool:
    """Whether the text has this very word, and nothing to suggest that things of other kinds are wanted too."""
    has_word = re.search(rf"\b{re.escape(choice)}s?\b", without_names(text), re.IGNORECASE)
    return bool(has_word) and not re.search(_CONTRAST, text, re.IGNORECASE)


def phrases(text: str) -> list[str]:
    """Each word, with and without a capital or a plural's s; each run of capitalised words; all that is quoted."""
    single = [word for word in re.findall(r"\w[\w@./-]*\w", text) if word.casefold() not in FILLER][:_MOST_WORDS]
    forms = [form for word in single for form in (word, word.lower(), word.capitalize(), word.removesuffix("s"))]
    longer = re.findall(r"""[A-Z]\w*(?: [A-Z]\w*)+|(?<=")[^"\n]{1,100}(?=")""", text)[:_MOST_WORDS]
    return list(dict.fromkeys([*forms, *longer]))


def allows_for_absence(goal: str) -> bool:
    """Whether the goal says what to answer if a thing is not there, or may ask whether it is."""
    return bool(re.search(_ABSENCE, goal, re.IGNORECASE))


def foresees_absence(goal: str) -> bool:
    """Whether it has a code, and asks whether there is such a thing or says in so many words that there may not be."""
    says = re.search(r"\bif\b[^.?]*\b(no such|\w+ ?(not|n't) exist)", goal, re.IGNORECASE)
    return bool(codes(goal) and (says or (wanted(goal) == "boolean" and allows_for_absence(goal))))


def denies(text: str, word: str) -> bool:
    """Whether the word's one use is as in "unsent" or "have not been sent"."""
    denial = rf"(\bun|(n't|\bnot|\bnever)( yet| been| be){{0,2}} ){re.escape(word)}\b"
    return text.lower().count(word.lower()) == 1 and bool(re.search(denial, text, re.IGNORECASE))


def traits(goal: str) -> set[str]:
    """What kind of task it is, whatever its trade."""
    found = {name for name, pattern in _TRAITS.items() if re.search(pattern, goal)}
    found |= {f"{min(len(codes(goal)), 2)} codes", "asks" if _QUESTION.search(goal) else "orders"}
    return found | ({f"wants {kind}"} if (kind := wanted(goal)) else set())


def tells_a_date(text: str) -> bool:
    return bool(re.search(rf"\b((19|20)\d\d|{_MONTHS})\b", text, re.IGNORECASE))
