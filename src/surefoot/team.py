"""An agent's helpers: specialists that take tasks, and a critic that reviews plans, results and answers."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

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
        if self.url is not None:
            self._make_remote()
        elif self.secret is not None:
            raise SurefootError(f"The specialist {self.name} has a secret, which is only for one that has a url.")

    def _make_remote(self) -> None:
        from surefoot.remote import sender

        if self.tools or self.instructions or self.model is not None:
            raise SurefootError(f"The specialist {self.name} is remote, so it takes no tools, instructions or model.")
        # Neither is repeated in the message, as a token may have been put there.
        if not _is_address(self.url):
            raise SurefootError(f"The url of {self.name} must be like https://host/path, with no password or query.")
        if self.secret is not None and not (isinstance(self.secret, str) and self.secret.isidentifier()):
            raise SurefootError(f"The secret of {self.name} is a name, such as BILLING_TOKEN, and never the token.")
        object.__setattr__(self, "tools", (sender(self),))


def _is_address(url: object) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) else "")
        is_plain = "@" not in parts.netloc and not parts.query and not parts.fragment and parts.port != 0
        return parts.scheme in ("http", "https") and bool(parts.hostname) and is_plain
    return False


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a critic is asked to judge."""

    subject: Literal["plan", "result", "answer"]
    goal: str
    plan: str
    value: Any = None  # The result or the answer.
    tool: str | None = None  # Of a result: the tool or built-in step that gave it.
    arguments: dict[str, Any] = field(default_factory=dict)  # Of a result: what that was called with.


@dataclass(frozen=True)
class Critic:
    """A reviewer of plans, results and answers.

    `judge` is a model, or a function of a Review that returns None to agree and otherwise a lesson for the planner.
    With no judge, the agent's own model is the critic.
    """

    judge: Any = None
    _: KW_ONLY
    plans: bool = True  # Review each plan before it runs.
    answers: bool = True  # Review the answer.
    results: Collection[str] = ()  # The tools and built-in steps whose results it reviews.
    rounds: int = 3  # Rejections of plans in a row, or of answers, after which the run is stuck.

    def __post_init__(self) -> None:
        if isinstance(self.results, str):
            object.__setattr__(self, "results", (self.results,))
        if not isinstance(self.results, Collection) or not all(isinstance(name, str) for name in self.results):
            raise SurefootError(f'A critic\'s results is a list of names, such as ["think"], not {self.results!r:.80}.')
        if type(self.rounds) is not int or self.rounds < 1:
            raise SurefootError(f"A critic's rounds must be a whole number above 0, not {self.rounds!r:.80}.")
