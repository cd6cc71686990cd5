"""What a planner is told from memory. Nothing that may derive from untrusted data is among it."""

from collections.abc import Sequence
from dataclasses import dataclass

from surefoot.engine.session import Situation
from surefoot.memory.api import Memories, memory_of
from surefoot.models.prompting import paragraphs
from surefoot.util.blocking import in_thread
from surefoot.values.preview import clip

_ALIKE = 0.3
_NEAR = 0.6
_MOST_EXAMPLES = 2
_MOST_LESSONS = 5


@dataclass(frozen=True)
class Example:
    """An earlier goal and its plan, to show to a planner."""

    goal: str
    plan: str
    is_near: bool
    in_hindsight: bool


@dataclass(frozen=True)
class Recalled:
    """The examples and lessons for one goal."""

    examples: Sequence[Example] = ()
    lessons: Sequence[str] = ()
    holdings: str = ""  # What the memory's tools can find.

    def lessons_text(self, size: int) -> str:
        lines = [f"- {clip(lesson, max(size // len(self.lessons), 200))}" for lesson in self.lessons]
        return "\n".join(["Lessons from earlier runs with a goal like this one:", *lines]) if lines else ""

    def text(self, size: int) -> str:
        """The prompt's section on memory. A plan is shown whole or not at all."""
        parts = [self.lessons_text(size // 2)]
        for example in self.examples:
            how = "A run that failed still did this" if example.in_hindsight else "This goal was met"
            shown = f"{how}: {clip(example.goal, 400)}\n```python\n{example.plan.strip()}\n```"
            if sum(map(len, parts)) + len(shown) < size:
                parts.append(shown)
        care = "# From memory\nThe goal may differ from these, and the data may have changed: copy no value from them."
        return paragraphs(care, *parts) if any(parts) else ""

    def to_imitate(self) -> list[Example]:
        """The example for a small model, which does as its last example did: at most one, that met a near goal."""
        return [each for each in self.examples if each.is_near and not each.in_hindsight][:1]


async def recall(situation: Situation) -> Recalled:
    """Look up what memory has for the goal, on a thread."""
    memory = memory_of(situation.session.setup, situation.session.state)
    return Recalled() if memory is None else await in_thread(_recall, situation, memory)


def _recall(situation: Situation, memory: Memories) -> Recalled:
    goal, tools = situation.aim.goal, situation.session.setup.vocabulary.tools
    examples: dict[str, Example] = {}
    for alike, episode in memory._episodes.examples(goal):
        if alike >= _ALIKE and all(map(tools.named, episode.tools)):
            example = Example(episode.reached or episode.goal, episode.plan, alike >= _NEAR, bool(episode.reached))
            examples.setdefault(episode.plan, example)
    lessons: dict[str, str] = {}
    for alike, episode in memory._episodes.teaching(goal):
        for lesson in episode.lessons if alike >= _ALIKE else ():
            lessons.setdefault(lesson, f"{lesson} (The goal was: {clip(episode.goal, 150)})")
    holdings = memory._holdings() if memory._settings.tools else ""
    return Recalled(list(examples.values())[:_MOST_EXAMPLES], list(lessons.values())[:_MOST_LESSONS], holdings)
