"""Every interface by which the rest of Surefoot plugs into the engine.

| to add                              | write a       | and name it in                  |
|-------------------------------------|---------------|---------------------------------|
| a way of planning                   | Planner       | `assembly._planner_for`         |
| a step that plans can call          | BuiltinStep   | `executors.registry.STEPS`      |
| something that watches or steers    | RunHook       | `assembly._hooks`               |
| a way to call tools elsewhere       | ToolTransport | `Setup.transport`               |
| a place for journals                | Store         | `journal.open_store`            |

Approval, the budget and the write-ahead rule are not open to any of them. `S` is always the engine's `Session`, which
holds these and so cannot be imported here.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.state import PlanRecord, RunState, StepRecord
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.journal.store import Store
from surefoot.limits import Limits
from surefoot.models.base import Completion, Request
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.program import Program
from surefoot.plan.sites import StepForm, ToolScope
from surefoot.plan.taint import CLEAN, Sources
from surefoot.tools.context import ToolContext
from surefoot.tools.result_types import Expected
from surefoot.tools.tool import Tool

__all__ = ["BuiltinStep", "Planner", "RunHook", "Store", "ToolTransport", "Watcher"]
S = TypeVar("S")
S_contra = TypeVar("S_contra", contravariant=True)


# Planners


@dataclass(frozen=True)
class Goal:
    """What a plan loop is to reach: the run's own goal, or that of a step such as `subplan`."""

    goal: str
    scope: str = ""
    background: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)  # Names that its first plan finds bound.
    expected: Expected | None = None
    untrusted: Sources = CLEAN  # What the goal, background and inputs may derive from.
    recalled: Mapping[str, Any] = field(default_factory=dict)  # Its first plan, as `RunStarted.recalled` has it.
    carries: Sources = CLEAN  # See `Job.carries`.
    carried: Mapping[str, Sources] = field(default_factory=dict)  # The names of earlier runs, each with its sources.


@dataclass(frozen=True)
class SituationOf(Generic[S]):
    """All that the writer of the next plan is given."""

    session: S
    aim: Goal
    key: str  # Its model calls' keys start so.
    plans: Sequence[PlanRecord]
    program: Program | None  # The last that ran.
    names: Mapping[str, Any]
    setting: CheckContext
    advice: Sequence[str]  # From people and from hooks.
    draft: Callable[[str], None]  # Give it the plan so far, and its reads start.
    reject: Callable[[str, str, Sequence[str]], None]  # Records, under a key, a text that goes back and its problems.
    tools: ToolScope
    limits: Limits
    speak: Callable[[str], None] | None = None  # Give it the words so far of a plan that only answers.

    def check(self, text: str, whole: bool = True) -> Checked:
        return check(text, self.tools, self.limits, self.setting, whole=whole)


@dataclass(frozen=True)
class Proposal:
    """A sound plan."""

    checked: Checked
    remainder: str = ""  # What the planner means to do after it, kept for its next turn.
    author: str | None = None  # If that is not the run's strategy.
    events: Sequence[e.Event] = ()  # To be recorded with it.


class NoPlan(Exception):
    """No sound plan could be written, or the plans get nowhere."""


class Planner(Protocol[S]):
    async def propose(self, situation: SituationOf[S]) -> Proposal:
        """Write the next plan, or raise NoPlan. After a restart it must make its model calls under the same keys."""


class Briefing(Protocol):
    """A world, in words for a planner. Each text fits in about `size` characters."""

    def rules(self) -> str: ...

    def facts(self, size: int) -> str: ...

    def choices(self, size: int) -> str: ...


class WorldModel(ABC):
    """What planners and the plan cache may ask of a world model, if `Setup.part` finds one."""

    @abstractmethod
    def is_action(self, tool: Tool | None) -> bool: ...

    @abstractmethod
    def goal_fault(self, facts: list[Any]) -> str | None:
        """What is wrong with these facts as a goal."""

    @abstractmethod
    async def briefing(self, session: Any) -> Briefing:
        """The world as it is now, in this session's run."""


# Steps


@dataclass(frozen=True)
class BuiltinStep(Generic[S]):
    """A step that needs no tool: how plans call it, and what performs it.

    After a restart or a wait, `run` is called again from its start, and finds its earlier work in the journal.
    """

    form: StepForm | None  # None if plans cannot name it.
    run: Callable[[S, Job], Awaitable[Any]]


class Returned(NamedTuple):
    """What a tool's call gave, as the journal will have it."""

    result: Any
    rejection: str | None = None  # Why it cannot be used.
    notes: Sequence[str] = ()


class NotStarted(Exception):
    """A remote call was taken back before anyone had begun it."""


class RemoteCall(Protocol):
    is_lost: bool  # Whoever had it is silent, but may yet say what came of it.

    async def outcome(self) -> Returned:
        """Wait for its end. Raises as the tool did, with a Fault for any error, or NotStarted."""

    async def forget(self) -> None:
        """Let go of it, once its outcome is in the journal."""


class ToolTransport(Protocol):
    """Has some tools called on other machines, for one run."""

    def takes(self, tool: Tool) -> bool: ...

    def call(self, tool: Tool, step: StepRecord, context: ToolContext) -> RemoteCall: ...

    async def inherited(self, tool: Tool, step: StepRecord) -> RemoteCall | None:
        """The call that an earlier owner of the run sent off, if there may be more to hear of it."""

    async def call_hook(self, tool: Tool, hook: str, step: StepRecord, operands: list[Any]) -> Any:
        """Call the tool's `undo` or `reconcile` where the tool is."""


class RunQueue(Protocol[S_contra]):
    """Workers elsewhere, who advance the runs that this process begins."""

    async def announce(self, run_id: str) -> None:
        """Tell them of a run before anything is recorded, so that a process which dies in between strands nothing."""

    async def hand_over(self, session: S_contra) -> None:
        """Let go of the run, and follow it."""

    async def follow(self, state: RunState, watcher: "Watcher") -> None:
        """Keep `state` up to date until the run has ended or waits for a person."""


# Watching and steering


class Watcher:
    """Follows a run for a person or a client. It is called on the run's loop, so it must be quick."""

    wants_words = False  # It is also given those of an answer, as they are written.

    def event(self, event: e.Event) -> None:
        """Called once the event is in the store."""

    def draft(self, scope: str, text: str) -> None:
        """Called with the plan so far, while a model is writing it."""

    def output(self, step: str, stream: str, text: str) -> None:
        """Called on a tool's own thread, with what its command has just printed. It is not stored."""


class Rehearsing(Protocol):
    """A plan that can be evaluated with stand-ins for the results that are not yet known."""

    program: Program

    async def run(self, stand_in: Callable[[Call], Outcome]) -> Ended | Failed | None: ...


class Objection(NamedTuple):
    """Why a plan may not run, and the events that go with that."""

    reason: str
    events: Sequence[e.Event] = ()


_NOTHING = nullcontext()


class RunHook(Generic[S]):
    """An optional part's say in one run, while one process has it. By default it has none.

    Whatever it decides must be in the journal, or follow from that, as the next process gets a new hook.
    """

    reviews_answer = False  # It may change or refuse one, whose words must then be held back.

    # The run

    async def before_work(self) -> None:
        """Called each time that the run's goal is taken up."""

    async def before_finish(self, finished: e.RunFinished) -> None:
        """Called before the run's end is recorded. It may change that."""

    def on_event(self, event: e.Event) -> None:
        """Called as soon as the run's state has the event, which is before the store does."""

    async def on_rest(self) -> None:
        """Called when the run has ended or waits for a person."""

    def close(self) -> None:
        """Called when the process lets go of the run, in whatever state."""

    # Planning

    async def recall(self, names: Collection[str]) -> dict[str, Any]:
        """The values of these names of earlier runs."""
        return {}

    async def next_plan(self, situation: SituationOf[S], program: Program | None) -> Proposal | None:
        """A plan that spares asking the planner. `program` is the last that ran. NoPlan gives up the goal."""
        return None

    def why_stuck(self, plans: Sequence[PlanRecord]) -> str | None:
        """Why the planner of the run's own goal should not be asked again after these plans."""
        return None

    def advice(self) -> list[str]:
        """Lines for the planner of the run's own goal."""
        return []

    async def accepts(self, situation: SituationOf[S], proposal: Proposal, earlier_tries: int) -> bool:
        """Whether the planner's plan will do. If not, it is asked again, until this raises NoPlan."""
        return True

    # Running a plan

    async def before_plan(
        self, plan: PlanRecord, program: Program, rehearse: Callable[[], Awaitable[Rehearsing]]
    ) -> Objection | None:
        """Called before approval is asked for, and again each time that the plan is taken up."""
        return None

    def around_plan(self, plan: PlanRecord, program: Program) -> AbstractContextManager[object]:
        return _NOTHING

    async def check_goal(self, goal: Goal, end: e.PlanEnded) -> None:
        """Called when a plan has answered. If the goal is not reached, it turns the ending into a failure."""

    async def review_answer(self, goal: Goal, plan: PlanRecord, end: e.PlanEnded) -> None:
        """Called once the answer is known to have the right type. It may turn the ending into a rejection."""

    # Steps and model calls

    @classmethod
    def sees_steps(cls) -> bool:
        """Whether it has its own form of any method that is called for each step."""
        names = "prepare_step earlier_key before_call after_call after_failure around_call around_attempt holds_back"
        return any(getattr(cls, name) is not getattr(RunHook, name) for name in names.split())

    def prepare_step(self, job: Job, is_early: bool) -> bool:
        """Whether a plan's step may start. It `is_early` if the plan is not yet whole, sound and approved."""
        return True

    def earlier_key(self, job: Job) -> str | None:
        """The idempotency key of an earlier call that this one must share."""
        return None

    async def before_call(self, job: Job) -> Job:
        """Called before a tool's step is recorded or approved. It may amend the arguments, or raise Refused."""
        return job

    async def after_call(self, job: Job, returned: Returned) -> Returned:
        """Called before a tool's result is recorded."""
        return returned

    async def after_failure(self, job: Job, error: str) -> None:
        """Called once a tool's step has failed for good."""

    async def before_model(self, role: str, request: Request) -> Request:
        return request

    async def after_model(self, role: str, request: Request, reply: Completion) -> Completion:
        """Called before a reply is recorded."""
        return reply

    async def around_call(self, job: Job, call: Callable[[], Awaitable[None]]) -> None:
        """`call` makes a tool's attempts, once its step is approved."""
        await call()

    def around_attempt(self, step: str) -> AbstractContextManager[object]:
        return _NOTHING

    def around_model_call(self, key: str, request: Request) -> AbstractContextManager[object]:
        return _NOTHING

    def holds_back(self, step: StepRecord) -> bool:
        """Whether a settled step's outcome must wait for `review_result`."""
        return False

    async def review_result(self, job: Job, step: StepRecord) -> None:
        """It may record that the step has failed after all."""
