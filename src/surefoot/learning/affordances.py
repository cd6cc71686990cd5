"""Affordances, as SayCan calls them: each action's chance of success, counted from the runs in the journal."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.learning.traces import recorded_runs
from surefoot.values.codec import frozen
from surefoot.world.acting.beliefs import action_of, beliefs_of
from surefoot.world.builder import as_list, parse_terms
from surefoot.world.state import plain

if TYPE_CHECKING:
    from surefoot.agent import Agent
    from surefoot.run import Run

_PRIOR = 2  # A wider estimate weighs as much as so many tries.


class Affordances:
    """How often each action has worked, for `World(affordances=...)`. `given` has the facts that it is counted by.

    The estimate for a call starts from that for its action, which starts from the declared chance. So what was seldom
    tried is judged by its like, and nothing is ever ruled out.
    """

    def __init__(self, given: Iterable[str] = ()) -> None:
        self.given = tuple(given)
        self._tries: Counter[Any] = Counter()
        self._successes: Counter[Any] = Counter()

    def add(self, action: str, arguments: dict[str, Any], worked: bool, given: Iterable[Any] = ()) -> None:
        """Count one try, with the values that the `given` facts had before it."""
        for case in self._cases(action, arguments, given):
            self._tries[case] += 1
            self._successes[case] += worked

    def chance(self, action: str, arguments: dict[str, Any], declared: float = 1, given: Iterable[Any] = ()) -> float:
        """The chance that a call works, to two digits."""
        estimate = declared
        for case in self._cases(action, arguments, given):
            estimate = (self._successes[case] + _PRIOR * estimate) / (self._tries[case] + _PRIOR)
        return float(f"{estimate:.2g}")

    def _cases(self, action: str, arguments: dict[str, Any], given: Iterable[Any]) -> Iterable[Any]:
        call, values = (action, frozen(arguments)), tuple(given)
        return [action, *[call] * bool(arguments), *[(call, values)] * bool(values)]


def learn_affordances(
    agent: "Agent", runs: "Iterable[str | Run] | None" = None, *, given: str | Iterable[str] = ()
) -> Affordances:
    """Count how often each action worked in these runs, or in all. One that had no effect to be seen has failed.

    `given` names facts on which success may depend, such as "here" or "surface(here)".
    """
    world, states = recorded_runs(agent, runs, "learn_affordances")
    if world is None:
        raise SurefootError("To learn from runs, the agent needs the world that they had.")
    learned = Affordances(as_list(given))
    terms = parse_terms(learned.given, world._domain.vocabulary)
    for run, _ in states:
        times, believed = beliefs_of(run, world)
        for step in run.steps.values():
            is_own = step.attempts and not (run.fork and step.start_seq < run.fork.seq)
            if is_own and step.status in ("done", "failed") and (action := action_of(step, world)):
                before = believed[bisect(times, step.start_seq) - 1]
                values = [plain(term.value(before, {})) for term in terms]
                learned.add(action.name, action.arguments, step.status == "done", values)
    return learned
