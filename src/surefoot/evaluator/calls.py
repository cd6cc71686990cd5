"""What passes between an evaluation and whoever runs its steps."""

import ast
from dataclasses import dataclass, field
from typing import Any

from surefoot.plan.program import Place
from surefoot.plan.sites import Site


@dataclass(slots=True)
class Outcome:
    """The result or the error of a step."""

    value: Any = None
    error: BaseException | None = None
    size: int = 0  # About how many bytes the value takes, encoded.


@dataclass(eq=False, slots=True)
class Call:
    """A step that may start now. `id` comes from its place in the text, so it is the same in every evaluation."""

    id: str
    site: Site
    arguments: dict[str, Any]
    statement: ast.stmt | None = field(default=None, repr=False)  # Not the site's own, if that is in a lambda.
    in_try: bool = False
    outcome: Outcome | None = None
    waiter: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class Ended:
    """The end of a plan by `answer`, `replan` or `give_up`."""

    ending: str
    values: list[Any]  # The answer; or the reason, then what the planner is to see.
    place: Place | None = field(default=None, compare=False, repr=False)


class Ending(BaseException):
    """Leaves the plan as an error would, through `finally`, but past every handler."""

    def __init__(self, ending: str, values: list[Any]) -> None:
        self.ending, self.values = ending, values


@dataclass(frozen=True)
class Failed:
    """The earliest error in the order of the text that the plan did not catch."""

    error: BaseException
    place: Place | None
    is_cleaned_up: bool = False  # Changes were made on its account, so the work before it may no longer stand.
