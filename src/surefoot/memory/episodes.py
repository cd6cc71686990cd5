"""Past runs, each cut down to what a later one can learn from, and found by the words of its goal."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from surefoot.journal.notes import Entry
from surefoot.memory.scope import Shelf
from surefoot.util.ranking import likeness, terms

_CANDIDATES = 40
MOST_GOAL = 1000


@dataclass(frozen=True)
class Episode:
    """A past run, cut down to what a later one can learn from."""

    run: str
    goal: str
    status: str  # "done" or "failed". A run that was undone has failed.
    strategy: str = "plan"
    authors: list[str] = field(default_factory=list)
    plan: str = ""  # What ran, if it can serve as an example. Of a failed run, the part that worked.
    reached: str = ""  # In hindsight, the goal of that part.
    tools: list[str] = field(default_factory=list)  # Those that the plan calls.
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools that the plan may derive from.
    lessons: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # Lessons that may derive from untrusted results.
    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    replans: int = 0


class Episodes:
    """One scope's episodes in the store."""

    def __init__(self, shelf: Shelf) -> None:
        self._notes = shelf.notes
        # Those with lessons are indexed again by themselves, or the successes that they led to would bury them.
        self._all, self._teaching = shelf.kind("episode"), shelf.kind("lesson")

    def keep(self, episodes: Iterable[Episode]) -> None:
        self._notes.put_many(entry for episode in episodes for entry in self._entries(episode))

    def _entries(self, episode: Episode) -> Iterator[Entry]:
        value = {name: each for name, each in asdict(episode).items() if each or name == "goal"}
        yield self._all, episode.run, value, terms(f"{episode.goal} {episode.reached}")
        if episode.lessons:
            yield self._teaching, episode.run, value, terms(episode.goal)

    def examples(self, goal: str) -> list[tuple[float, Episode]]:
        found = self._ranked(self._all, goal, in_hindsight=True)
        return [(alike, episode) for alike, episode in found if episode.plan and not episode.untrusted]

    def teaching(self, goal: str) -> list[tuple[float, Episode]]:
        return self._ranked(self._teaching, goal)

    def holding(self, wanted: Iterable[str]) -> list[Episode]:
        """The episodes whose goals have the most of these terms, and of equals the newest."""
        return [Episode(**note.value) for note in self._notes.search(self._all, wanted, _CANDIDATES)]

    def _ranked(self, kind: str, goal: str, in_hindsight: bool = False) -> list[tuple[float, Episode]]:
        """Episodes with how alike their goals are, the most alike first, and of equals the newest."""
        wanted = terms(goal[:MOST_GOAL])
        found = (Episode(**note.value) for note in self._notes.search(kind, wanted, _CANDIDATES))
        scored = (
            (likeness(set(wanted), set(terms((in_hindsight and each.reached) or each.goal))), each) for each in found
        )
        return sorted(scored, key=lambda pair: -pair[0])

    def newest(self, limit: int | None) -> list[Episode]:
        return [Episode(**note.value) for note in self._notes.newest(self._all, limit)]

    def forget(self, run: str) -> bool:
        self._notes.delete(self._teaching, run)
        return self._notes.delete(self._all, run)
