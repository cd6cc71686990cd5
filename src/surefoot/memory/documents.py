"""Documents, cut into passages that can be found by their words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from surefoot.errors import SurefootError
from surefoot.journal.notes import Entry
from surefoot.memory.scope import Namespace, key
from surefoot.util.ranking import terms
from surefoot.values.preview import clip

LONGEST_DOCUMENT = 10_000_000
_PASSAGE = 900
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n", r"[.?!]\s|。", r"\s")]
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)


@dataclass(frozen=True)
class Hit:
    """A passage or a fact that a search found."""

    text: str
    source: str
    line: int | None  # Where a passage starts. A fact has none.
    untrusted: bool


class Documents:
    """One scope's documents in the store."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def add(self, source: str, text: str, untrusted: bool) -> str:
        if not isinstance(text, str) or not text.strip():
            raise SurefootError(f"The document {source} has no text to remember.")
        if len(text) > LONGEST_DOCUMENT:
            raise SurefootError(f"The document {source} is too long: the limit is {LONGEST_DOCUMENT:,} characters.")
        namespace, name, text = self._namespace, key(source), re.sub("\r\n?", "\n", text)
        entries: list[Entry] = [
            (
                namespace.kind("passage", untrusted),
                f"{name}:{number:06}",
                {"text": passage, "source": source, "line": line, "heading": heading},
                terms(f"{source} {heading} {passage}"),
            )
            for number, (line, heading, passage) in enumerate(_passages(text))
        ]
        about = {"source": source, "start": clip(text.strip()[:300], 300)}
        entries.append((namespace.kind("document", untrusted), name, about, ()))
        namespace.notes.put_many(entries, drop=self._parts(name))
        return name

    def candidates(self, wanted: list[str], limit: int, untrusted: bool) -> Iterator[tuple[str, Hit]]:
        """The passages that have these terms, each with the text that it is to be ranked by."""
        for is_untrusted, kind in enumerate(self._namespace.kinds("passage", untrusted)):
            for found in (note.value for note in self._namespace.notes.search(kind, wanted, limit)):
                hit = Hit(found["text"], found["source"], found["line"], bool(is_untrusted))
                yield f"{hit.source} {found['heading']} {hit.text}", hit

    def forget(self, name: str) -> bool:
        notes = self._namespace.notes
        is_known = any(notes.get(kind, name) for kind in self._namespace.kinds("document", True))
        return is_known and bool(notes.put_many([], drop=self._parts(name)))

    def _parts(self, name: str) -> list[tuple[str, str]]:
        return [(kind, name) for part in ("document", "passage") for kind in self._namespace.kinds(part, True)]


def _passages(text: str) -> Iterator[tuple[int, str, str]]:
    """Cut a text into passages at the largest breaks, each with its first line's number and its heading."""
    start, line, heading = 0, 1, ""
    while start < len(text):
        piece = text[start : start + _PASSAGE]
        body = len(piece) - len(piece.lstrip())
        while found := _HEADING.match(piece, body):
            heading, body = found[0][:200], len(piece) - len(piece[found.end() :].lstrip())
        if found := _HEADING.search(piece, body):
            piece = piece[: found.start()]
        elif start + _PASSAGE < len(text):
            ends = ([match.end() for match in pattern.finditer(piece, _PASSAGE // 3)] for pattern in _BREAKS)
            piece = piece[: next(filter(None, ends), [_PASSAGE])[-1]]
        if passage := piece.strip():
            yield line + piece.count("\n", 0, len(piece) - len(piece.lstrip())), heading, passage
        start, line = start + len(piece), line + piece.count("\n")
