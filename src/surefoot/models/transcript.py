"""A transcript that only grows, so that providers can cache it, and how its start is folded when the window is full."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from surefoot.models.prompting import Room, tokens_in
from surefoot.values.preview import clip, shares

WORDS, CHANGE, RESULT = "words", "change", "result"  # The kinds of gist: what a person said, what was done or read.
LEFT_OUT = "left out"  # A note of gists for which there was no room.
SUMMARY_SHARE = 0.25
_KEPT_SHARE = 0.45  # Of the room, for what outlasts a fold. The rest is left to grow into.
_SHORTEST_GIST = 90


class Gist(NamedTuple):
    """What is kept of an entry once it is folded."""

    kind: str
    text: str


class Entry(NamedTuple):
    """One message of a transcript."""

    role: str
    text: str
    tokens: int
    gists: Sequence[Sequence[str]] = ()
    opens_turn: bool = False  # It holds a person's message.
    images: Sequence[Sequence[str]] = ()  # The run that has each among its inputs, and its name there.

    @classmethod
    def of(
        cls,
        role: str,
        text: str,
        gists: Iterable[Gist] = (),
        opens_turn: bool = False,
        images: Sequence[Sequence[str]] = (),
    ) -> "Entry":
        return cls(role, text, tokens_in(text, len(images)) + 5, list(map(list, gists)), opens_turn, images)

    @property
    def stored(self) -> list[Any]:
        """As the journal has it, less the fields at its end that are empty."""
        fields = [*self[:3], list(self.gists), self.opens_turn, list(self.images)]
        while not fields[-1]:
            fields.pop()
        return fields


def fold_point(sizes: Sequence[float], room: float, starts: Iterable[int]) -> int:
    """How many parts must give way to a summary: none while all fit, and then many at once.

    What is kept begins at one of `starts`, and at the last if no other leaves enough room.
    """
    if sum(sizes) <= room:
        return 0
    start, dropped, left = 0, 0, sum(sizes)
    for start in starts:
        left, dropped = left - sum(sizes[dropped:start]), start
        if left <= room * _KEPT_SHARE:
            break
    return start


def summary(heading: str, gists: Iterable[Sequence[str]], room: Room) -> Entry:
    """The entry that stands for folded ones. It has every gist, shortened as far as need be, if there is room."""
    every, kept = [Gist(*each) for each in gists], list[Gist]()

    def render(size: int) -> str:
        kept[:] = _fitted(every, size - len(heading))
        return "\n".join([heading, *(f"- {gist.text}" for gist in kept)])

    return Entry.of("user", room.part(1).fit(render, SUMMARY_SHARE), kept)


def _fitted(gists: Sequence[Gist], size: int) -> list[Gist]:
    """First to go are results, then the older words but for the very first, and last the oldest changes."""
    first = next((index for index, gist in enumerate(gists) if gist.kind == WORDS), None)
    rank = {RESULT: 0, WORDS: 1, CHANGE: 2, LEFT_OUT: 3}
    needed, dropped = sum(min(len(gist.text), _SHORTEST_GIST) + 3 for gist in gists), set[int]()
    for index in sorted(range(len(gists)), key=lambda index: (index == first, rank[gists[index].kind])):
        if needed <= size - 2 * _SHORTEST_GIST * bool(dropped):
            break
        dropped.add(index)
        needed -= min(len(gists[index].text), _SHORTEST_GIST) + 3
    kept = [gist for index, gist in enumerate(gists) if index not in dropped]
    if dropped:
        counts = Counter(gists[index].kind for index in dropped)
        what = ", ".join(f"{counts[kind]} {name}" for kind, name in _PLURALS.items() if counts[kind])
        kept.insert(bool(first == 0), Gist(LEFT_OUT, f"Also left out, with no record here: {what or 'more'}."))
    lengths = [len(gist.text) if gist.kind != CHANGE else min(len(gist.text), 400) for gist in kept]
    sizes = shares(lengths, size - 3 * len(kept), _SHORTEST_GIST)
    return [Gist(gist.kind, clip(gist.text, each)) for gist, each in zip(kept, sizes, strict=True)]


_PLURALS = {WORDS: "messages", CHANGE: "changes", RESULT: "results"}
