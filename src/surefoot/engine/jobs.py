"""A step to perform, and how its record reads to a plan."""

import builtins
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from surefoot import events as e
from surefoot.engine.open_changes import OpenChange
from surefoot.engine.repeats import Repeats
from surefoot.engine.signals import Denied, Repeated
from surefoot.engine.state import REPEATED, RunState, StepRecord
from surefoot.evaluator.calls import Call, Outcome
from surefoot.plan.library import EXCEPTIONS
from surefoot.plan.taint import CLEAN, Sources
from surefoot.tools.arguments import resource_of, with_defaults
from surefoot.tools.result_types import Expected
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain, same
from surefoot.values.types import Unknown

S = TypeVar("S")
SETTLED = frozenset({"done", "reused", "failed", "denied", "skipped"})
UNMET = "NotStarted"  # Among a failed step's types, for an action that the world did not let start.


class Nested(ABC, Generic[S]):
    """The function of a tool that is a plan. Its step is like a built-in one: only the steps within it do anything."""

    def __call__(self, **_: Any) -> None:
        raise TypeError("A skill can be called only as a step of a run.")

    @abstractmethod
    async def perform(self, session: S, job: "Job") -> Any: ...


class Admitting(Protocol):
    """See `Gate`."""

    waiting: dict[str, "Job"]

    async def admit(self, job: "Job") -> "Job | None": ...


@dataclass(slots=True)
class Job:
    id: str
    name: str
    tool: Tool | None  # None for a built-in step.
    arguments: dict[str, Any]
    title: str = ""
    plan: int = 0
    line: int = 0
    suspect: Mapping[str, Sources] = field(default_factory=dict)  # Guarded arguments, and what they may derive from.
    untrusted: Sources = CLEAN  # What a built-in step's arguments may derive from.
    carries: Sources = CLEAN  # The tools, other than the web's, whose data its arguments may hold.
    asks_for_changes: bool = False  # Each change that it is or holds needs a yes.
    is_shown_whole: bool = False  # It is a built-in step whose arguments say which changes it makes.
    gate: "Admitting | None" = None
    repeats: Repeats | None = None  # None if it comes from a solver, which sees the world.
    again: bool = False  # Its author says that it is meant, however like an earlier change it is.
    is_trial: bool = False  # A read that helps to choose a plan, so a message that stops the last plan spares it.
    expected: Expected | None = None  # The type of the run's answer.
    key: str = ""
    after: Sequence[str] = ()  # Steps of its plan that a world model says it must follow.
    admit: Callable[[], Awaitable[bool]] | None = None  # Asked before each attempt. If not, it has settled the step.
    planned: dict[str, Any] | None = None  # What its plan gave, if `arguments` have been changed since.
    speak: Callable[[str], None] | None = None  # If its result is to be the run's answer: give it the words so far.
    nested: Nested[Any] | None = field(init=False, default=None)
    changes: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        if self.tool and isinstance(self.tool.function, Nested):
            self.nested = self.tool.function
        elif self.tool:
            self.changes = self.tool.effect != "read"

    @property
    def is_routine(self) -> bool:
        """Whether it needs a yes just because it is a change."""
        return self.asks_for_changes and (self.changes or self.is_shown_whole)

    @property
    def needs_a_look(self) -> bool:
        """Whether it may need a person's yes, whatever else does."""
        tool = None if self.nested else self.tool
        return bool(tool and (tool.approval or self.suspect or self.carries or self.left_open))

    @property
    def left_open(self) -> list[OpenChange]:
        """The changes of earlier turns that it may repeat."""
        if not (self.changes and self.tool and self.repeats and (earlier := self.repeats.state.open_changes).all):
            return []
        return list(earlier.like(self.name, with_defaults(self.tool, self.arguments)))

    @classmethod
    def of(cls, call: Call) -> "Job":
        site = call.site
        return cls(call.id, site.name, site.tool, call.arguments, site.title, site.plan, site.line, again=site.again)

    def inner(self, number: str, tool: Tool, arguments: dict[str, Any], repeats: Repeats | None) -> "Job":
        """A step within this one."""
        job = Job(f"{self.id}>{number}", tool.name, tool, plain(arguments), self.title, self.plan, self.line)
        job.asks_for_changes = self.asks_for_changes and not self.is_shown_whole
        job.carries, job.repeats, job.gate = self.carries, repeats, self.gate
        return job

    def inner_repeats(self, is_fixed: bool) -> Repeats | None:
        """See `Repeats.within`."""
        return self.repeats and self.repeats.within(self, is_fixed)

    def event(self, kind: type[e.StepReached] = e.StepReached) -> e.StepReached:
        tool = None if self.nested else self.tool
        return kind(
            step=self.id,
            tool=self.name,
            arguments=self.arguments,
            title=self.title,
            plan=self.plan,
            line=self.line,
            effect=tool.effect if tool else "built-in",
            resource=resource_of(tool, self.arguments) if tool else None,
            key=self.key if self.changes else "",
            planned=self.planned,
        )

    def amended(self, arguments: dict[str, Any]) -> "Job":
        """A copy, as the dispatcher knows this one by its plan's arguments."""
        job = copy(self)
        job.arguments, job.planned = arguments, self.arguments if self.planned is None else self.planned
        return job


def idempotency_key(run_id: str, step_id: str) -> str:
    return hashlib.sha256(f"{run_id} {step_id}".encode()).hexdigest()[:32]


def locate(state: RunState, scope: str, call: Call, others: Mapping[str, Job], program: int) -> str:
    """The id of a call in the program with this number.

    A patch, or a draft that was given up, can bring other arguments to the same place. A lambda of an earlier program
    can bring even the same ones, which are then another call.
    """
    name, arguments, step_id, count = call.site.name, call.arguments, scope + call.id, 0
    end = state.plans[scope][program - 2].end if call.site.plan < program else None
    while True:
        if step_id in state.steps:
            step = state.whole(step_id)
            is_own = step.status != "discarded" and (end is None or step.call.seq > end.seq)
            if is_own and step.call.tool == name and same(step.planned, arguments):
                return step_id
        elif (other := others.get(step_id)) is None or (other.name == name and same(other.arguments, arguments)):
            return step_id
        count += 1
        step_id = f"{scope}{call.id}~{count}"


def outcome_of(step: StepRecord) -> Outcome:
    if step.status == "denied":
        return Outcome(error=Denied(step.error))
    if step.status == "skipped":
        return Outcome(Unknown(step.id))
    if step.status == "failed":
        message = step.error or ""
        return Outcome(
            error=Repeated(message) if step.types == [REPEATED] else step_error(step.id, message, step.types)
        )
    return Outcome(step.result, size=step.size)


def overlap(first: str | None, second: str | None) -> bool:
    return first is None or second is None or first == second


def type_names(error: BaseException) -> list[str]:
    """Its class, and those that a plan's `except` may name."""
    bases = [kind.__name__ for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind]
    named = [name for name in bases if name in EXCEPTIONS - {"Exception", "BaseException"}]
    return list(dict.fromkeys([type(error).__name__, *named]))


class StepError(Exception):
    """A failed step as a plan sees it: the same before and after a resume."""

    step: str

    def __str__(self) -> str:
        return str(self.args[0])


def step_error(step: str, message: str, types: list[str]) -> StepError:
    name, *_ = types = types or ["Exception"]
    bases: list[type] = []
    for base in (getattr(builtins, each) for each in types if each in EXCEPTIONS):
        if base is not Exception and not any(issubclass(known, base) for known in bases):
            bases.append(base)
    try:
        kind = type(name, (StepError, *bases), {"__init__": Exception.__init__})
    except TypeError:  # Some built-in exceptions cannot be combined.
        kind = type(name, (StepError, bases[0]), {"__init__": Exception.__init__})
    error: StepError = kind(message)
    error.args, error.step = (message,), step
    return error
