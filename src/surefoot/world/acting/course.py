"""A plan as the world model sees it: the actions that it will take, and which must follow which."""

from dataclasses import dataclass

from surefoot.engine.state import RunState
from surefoot.world.actions import Action, Goal
from surefoot.world.state import State

_TAKEN = frozenset({"done", "reused", "skipped", "running", "in_doubt"})


@dataclass(frozen=True)
class Course:
    key: str  # The plan's scope and number.
    scope: str
    steps: tuple[str, ...]
    actions: tuple[Action, ...]
    after: tuple[frozenset[int], ...]
    start: State  # From which it was simulated.
    goal: Goal | None
    seq: int  # When that was, in the journal.

    def rest(self, run: RunState) -> list[int]:
        """The places of the actions that are still to be taken. One that has failed is among them."""
        steps = map(run.steps.get, self.steps)
        return [index for index, step in enumerate(steps) if step is None or step.status not in _TAKEN]
