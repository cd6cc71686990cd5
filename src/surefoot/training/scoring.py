"""How well a model plans: as a reward for one reply, and as a score on goals that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from surefoot.errors import SurefootError
from surefoot.evals.cases import Case
from surefoot.evals.judging import judge
from surefoot.planners.replies import plan_in
from surefoot.run import Run
from surefoot.training.examples import Example
from surefoot.training.sandbox import Outcome, Sandbox

_SOUND, _RUNS, _RIGHT = 0.1, 0.3, 1.0


@dataclass(frozen=True)
class Question:
    """A goal to score a model on, with the test that its run must pass."""

    goal: str
    is_met_by: Callable[[Run], bool]


def from_example(example: Example, sandbox: Sandbox) -> Question:
    """An example as a question. A plan is right if it comes to the same answer and changes."""

    def is_met_by(run: Run) -> bool:
        outcome = Outcome.of(run)
        return outcome is not None and outcome.matches(sandbox.outcome(example.plan))

    return Question(example.goal, is_met_by)


def from_case(case: Case, sandbox: Sandbox) -> Question:
    return Question(case.goal, lambda run: judge(case, run, tools=sandbox.catalog).passed)


def result_of(question: Question, sandbox: Sandbox, model: str) -> dict[str, Any]:
    run = sandbox.attempt(question.goal, model)
    if (end := run._state.finish) and end.resumable:
        raise SurefootError(f"{model} could not be scored: {run.error}")
    return {"goal": question.goal, "right": question.is_met_by(run), "plan": run.plan, "calls": run.usage.model_calls}


def rewards(examples: Sequence[Example], sandbox: Sandbox) -> Callable[[int, str], float]:
    """The reward function: a little for passing the check, more for running, and most for the right outcome."""
    outcome = lru_cache(1000)(sandbox.outcome)

    def reward(index: int, reply: str) -> float:
        if (block := plan_in(reply)) is None or sandbox.problems(block.text):
            return 0.0
        # Where the example itself needs a model, or data that is gone, only the checker can judge.
        if (wanted := outcome(examples[index].plan)) is None or (reached := outcome(block.text)) is None:
            return _SOUND
        return _RIGHT if reached.matches(wanted) else _RUNS

    return reward
