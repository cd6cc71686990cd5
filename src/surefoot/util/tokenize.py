"""Goals and tool descriptions, cut into the words and clauses that a search compares."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import regex

# Scripts that put no space between words, or (Hangul) between a word and its particles.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUN = regex.compile(rf"(?V1)(?P<unspaced>{_UNSPACED}+)|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+")
_HUMP = regex.compile(r"(?V1)\p{Lu}+s?(?!\p{Ll})|\p{Lu}?[[\p{L}\p{M}]--\p{Lu}]+|\p{N}+")
_HAN = regex.compile(r"\p{Han}")
_PIECE = regex.compile(rf"(?V1)[\w--{_UNSPACED}]+|\S")
_CLAUSE_END = regex.compile(r"(?i)[.?!;,](?:\s|$)|[\n。、，；？！]|\b(?:and|then|also)\b")  # noqa: RUF001

_GRAMMAR = """a about after all also am an and any are as at be been before being both but by can could did do does each
for from had has have he her here him his how i if in into is it its just may me might must my no nor not of on or our
shall she should so some such than that the their them then there these they this those to too us very was we were what
when where which while who whom why will with would you your one s t d m ll re ve"""
_REQUESTS = "hi hello hey please thanks thank help need want like tell know let first second third next finally lastly"
FILLER = frozenset(f"{_GRAMMAR} {_REQUESTS}".split())


def words(text: str) -> Iterator[str]:
    """In lower case. `GitHub` gives `git`, `hub` and `github`, so that either way of writing it is found."""
    for match in _RUN.finditer(unicodedata.normalize("NFKC", text)):
        run = match[0]
        if match["unspaced"]:  # Overlapping pairs find a word wherever it starts. One Han character may be a word too.
            yield from (run[start : start + 2] for start in range(len(run) - 1))
            yield from _HAN.findall(run)
            continue
        if len(humps := _HUMP.findall(run)) > 1:
            yield from map(str.lower, humps)
        if len(humps) > 2:
            yield from (f"{left}{right}".lower() for left, right in pairwise(humps))
        yield run.lower()


def content_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in FILLER]


def pieces(text: str) -> tuple[str, ...]:
    """Identifiers and single signs, exactly as written."""
    return tuple(_PIECE.findall(text))


def clauses(text: str) -> list[str]:
    return [clause for clause in map(str.strip, _CLAUSE_END.split(text)) if content_words(clause)]


def schema_texts(schema: Any) -> Iterator[str]:
    """The names, descriptions and choices in a JSON Schema, at any depth."""
    if isinstance(schema, list):
        for part in schema:
            yield from schema_texts(part)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword == "properties" and isinstance(value, dict):
                yield from map(str, value)
                yield from schema_texts(list(value.values()))
            elif keyword == "enum" and isinstance(value, list):
                yield from (choice for choice in value if isinstance(choice, str))
            elif keyword in ("description", "const") and isinstance(value, str):
                yield value
            else:
                yield from schema_texts(value)
