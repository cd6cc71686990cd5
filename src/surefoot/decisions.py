"""What a person can say to a waiting run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Approve:
    """Yes to a plan or a step. For a budget, the same amount again; for a stuck run, try again."""


@dataclass(frozen=True)
class Deny:
    """No. The planner is told `feedback`."""

    feedback: str = ""


@dataclass(frozen=True)
class Edit:
    """Run this plan instead."""

    text: str


@dataclass(frozen=True)
class Reply:
    """The answer to a question, advice for a stuck run, or the new limits of a budget."""

    value: Any


@dataclass(frozen=True)
class Happened:
    """The write in doubt took effect, and this is its result."""

    result: Any = None


@dataclass(frozen=True)
class DidNotHappen:
    """The write in doubt had no effect, so it may be run."""


Decision = Approve | Deny | Edit | Reply | Happened | DidNotHappen
