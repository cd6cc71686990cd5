"""Who a request is from: the scope that it is held to, and what it may do there."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from surefoot.runtime import checked_name


@dataclass(frozen=True)
class Caller:
    """The person behind a request, as your application knows them.

    Any caller may send messages and goals, read the runs of their scope, answer questions, deny and cancel.
    """

    scope: str  # They see nothing of any other.
    name: str | None = None  # Recorded with what they decide. By default it is the scope.
    _: KW_ONLY
    may_approve: bool = False  # Approve changes, settle doubts, raise a budget and advise a run that is stuck.
    may_plan: bool = False  # Call tools with no planner between: written plans, edits, forks and undo.

    def __post_init__(self) -> None:
        checked_name(self.scope, "A caller's scope")


Identify = Callable[[Any], Caller | Awaitable[Caller | None] | None]


@dataclass(frozen=True)
class Identity:
    """A caller or the holder of the token, who alone may have no scope, and so see all of them, and no name."""

    scope: str | None
    name: str | None
    may_approve: bool
    may_plan: bool


OPERATOR = Identity(None, None, may_approve=True, may_plan=True)
