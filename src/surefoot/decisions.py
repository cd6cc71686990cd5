"""What a person or a policy is shown of a run's changes, and what they can say to a waiting run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from surefoot.util.english import visible


@dataclass(frozen=True, kw_only=True)
class Change:
    """One call in a change set."""

    id: str  # Its number in its request.
    tool: str
    arguments: dict[str, Any]  # Those that are known, with their defaults filled in.
    unknown: list[str] = field(default_factory=list)  # The arguments that only an earlier step's result will decide.
    certain: bool = True  # Otherwise such a result may yet decide that it does not come.
    summary: str  # One line: its tool's `preview`, or else the call.
    diff: str | None = None
    undoable: bool = False
    done: bool = False  # The run has made it already, and will not again.
    may_repeat: bool = False  # The same call has been made in this run, or comes earlier in this set.
    needs_person: bool = False  # Neither a policy nor `--yes` can approve it.
    warnings: list[str] = field(default_factory=list)
    untrusted: dict[str, list[str]] = field(default_factory=dict)  # Guarded arguments, and what they may derive from.
    step: str  # The id that its step has, or will have.

    @classmethod
    def _of(cls, stored: Mapping[str, Any]) -> Self:
        shown = {"summary": visible(stored["summary"]), "diff": stored.get("diff") and visible(stored["diff"])}
        shown |= {
            "unknown": list(stored.get("unknown", ())),
            "warnings": list(map(visible, stored.get("warnings", ()))),
        }
        return cls(**{name: value for name, value in {**stored, **shown}.items() if name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Approve:
    """Yes to a plan or its changes. For a budget, the same amount again; for a stuck run, try again."""

    only: Iterable[str | int] | None = None  # The ids of the changes to make. The others are left out.
    arguments: Mapping[Any, Mapping[str, Any]] | None = None  # Other values for some arguments, by a change's id.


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
