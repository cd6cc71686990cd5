"""Who else an agent can have: specialists to take its steps, and a critic to doubt them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from surefoot.errors import SurefootError


@dataclass(frozen=True)
class Specialist:
    """An agent that a plan can hand a task to, with `delegate(task, to=name)`. The planner sees its description."""

    name: str
    description: str
    tools: Sequence[Callable[..., Any]] = ()
    _: KW_ONLY
    instructions: str = ""
    model: Any = None  # By default, the agent's executor model.
    url: str | None = None  # Of a remote A2A agent, which has its own tools, instructions and model.
    secret: str | None = None  # The name of the secret that is that agent's bearer token.

    def __post_init__(self) -> None:
        for part in ("name", "description"):
            if not isinstance(text := getattr(self, part), str) or not text.strip():
                raise SurefootError(f"A specialist's {part} must be text that is not empty, not {text!r:.80}.")
        if not isinstance(self.instructions, str):
            raise SurefootError(f"A specialist's instructions must be text, not {self.instructions!r:.80}.")


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a critic is asked to judge."""

    subject: Literal["plan", "result", "answer"]
    goal: str
    plan: str
    value: Any = None  # The result or the answer.
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Critic:
    """`judge` is a model, or a function of a Review that returns None to agree and otherwise a lesson for the planner.

    With no judge, the agent's own model is the critic.
    """

    judge: Any = None
    _: KW_ONLY
    plans: bool = True
    answers: bool = True
    results: Collection[str] = ()  # The tools and built-in steps whose results it reviews.
    rounds: int = 3  # Rejections of plans in a row, or of answers, after which the run is stuck.

    def __post_init__(self) -> None:
        if isinstance(self.results, str):
            object.__setattr__(self, "results", (self.results,))
        if not isinstance(self.results, Collection) or not all(isinstance(name, str) for name in self.results):
            raise SurefootError(f'A critic\'s results is a list of names, such as ["think"], not {self.results!r:.80}.')
        if type(self.rounds) is not int or self.rounds < 1:
            raise SurefootError(f"A critic's rounds must be a whole number above 0, not {self.rounds!r:.80}.")
