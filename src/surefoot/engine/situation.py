"""What a planner is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.state import PlanRecord
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.taint import CLEAN, Sources
from surefoot.tools.schema import Expected


@dataclass(frozen=True)
class Goal:
    """A goal to pursue: the run's own, or that of a `subplan` step."""

    goal: str
    scope: str = ""
    background: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)  # Names that its first plan finds bound.
    expected: Expected | None = None
    untrusted: Sources = CLEAN  # What the goal, background and inputs may derive from.
    recalled: Mapping[str, Any] = field(default_factory=dict)  # Its first plan, as `RunStarted.recalled` has it.
    carries: Sources = CLEAN  # See `Job.carries`.


@dataclass(frozen=True)
class Situation:
    session: Session
    aim: Goal
    key: str  # Its model calls' keys start so.
    plans: Sequence[PlanRecord]
    names: Mapping[str, Any]
    setting: CheckContext
    advice: Sequence[str]  # From people and from the critic.
    draft: Callable[[str], None]  # Give it the plan so far, and its reads start.

    def check(self, text: str, whole: bool = True) -> Checked:
        setup = self.session.setup
        return check(text, setup.vocabulary, setup.limits, self.setting, whole=whole)

    def reject(self, key: str, text: str, problems: Sequence[str]) -> None:
        if key not in self.session.state.rejected:
            self.session.record(e.PlanRejected(scope=self.aim.scope, key=key, text=text, problems=list(problems)))


@dataclass(frozen=True)
class Proposal:
    checked: Checked
    remainder: str = ""  # What the planner means to do after it, kept for its next turn.


class NoPlan(Exception):
    """The planner could not write a sound plan, or its plans get nowhere."""


class Planner(Protocol):
    async def propose(self, situation: Situation) -> Proposal:
        """Raises NoPlan. After a restart it is called again, and must make the same model calls under the same keys."""
