"""A run's journal, indexed for the views. It can be topped up as the run goes on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from surefoot import events as e
from surefoot.engine.state import PlanRecord, RequestRecord, RunState, StepRecord, scope_of
from surefoot.errors import SurefootError

T = TypeVar("T")
_PLANNING = ("subplan", "achieve")


class NotInRun(SurefootError):
    """A view was asked for something that the run does not have."""


@dataclass(slots=True)
class ModelCall:
    """A model call, from its request to its end."""

    asked: e.ModelAsked
    end: e.Event | None = None  # Its reply, or the last event before it was given up.

    @property
    def reply(self) -> e.ModelReplied | None:
        return self.end if isinstance(self.end, e.ModelReplied) else None


@dataclass(slots=True)
class Wait:
    """A request to a person, and the event that ended the wait."""

    request: RequestRecord
    end: e.Event | None = None


class Reading:
    """A run's state, with its events indexed by scope, step and request."""

    def __init__(self, events: Iterable[e.Event]) -> None:
        self.state = RunState(())
        self.events: list[e.Event] = []
        self.steps: defaultdict[str, list[StepRecord]] = defaultdict(list)  # By scope.
        self.history: defaultdict[str, list[e.Event]] = defaultdict(list)  # By step.
        self.calls: defaultdict[str, list[ModelCall]] = defaultdict(list)  # By scope.
        self.waits: dict[str, Wait] = {}  # By request.
        self.simulations: dict[tuple[str, int], e.PlanSimulated] = {}  # By scope and plan.
        self.pauses: list[tuple[e.Event, e.Event]] = []  # Between each two, no process had the run.
        self.open_calls: dict[str, ModelCall] = {}
        self._last_own: e.Event | None = None  # The latest event that the run's owner wrote.
        self._kept: dict[object, tuple[object, Any]] = {}
        self.add(events)

    @property
    def seq(self) -> int:
        return self.state.seq

    def add(self, events: Iterable[e.Event]) -> None:
        for event in events:
            if isinstance(event, e.StepReached) and event.step not in self.state.steps:
                self.state.apply(event)
                self.steps[scope_of(event.step)].append(self.state.steps[event.step])
            else:
                self.state.apply(event)
            self.events.append(event)
            self._index(event)

    def _index(self, event: e.Event) -> None:
        step = getattr(event, "step", None)
        match event:
            case e.StepReached() | e.StepFinished():  # Most events are these.
                pass
            case e.ModelAsked():
                call = self.open_calls[event.key] = ModelCall(event)
                self.calls[_scope_of_call(event.key)].append(call)
            case e.ModelReplied() if event.key in self.open_calls:
                self.open_calls.pop(event.key).end = event
            case e.Requested():
                self.waits[event.request] = Wait(self.state.pending[event.request])
            case e.Decided() | e.RequestWithdrawn() if wait := self.waits.get(event.request):
                wait.end, step = wait.end or event, wait.request.asked.step
            case e.PlanSimulated():
                self.simulations[event.scope, event.number] = event
            case e.Reviewed():
                step = event.key.removeprefix("result:")
            case e.RunResumed() | e.RunForked() | e.RunFinished() | e.RunWaiting():
                self._break_off(event)
                step = None
        if isinstance(step, str):
            self.history[step].append(event)
        if not isinstance(event, e.Decided | e.Steered | e.CancelAsked | e.UndoAsked):
            self._last_own = event

    def _break_off(self, event: e.Event) -> None:
        is_new_owner = isinstance(event, e.RunResumed | e.RunForked)
        for call in self.open_calls.values():
            call.end = self._last_own if is_new_owner else event
        self.open_calls.clear()
        if isinstance(event, e.RunForked | e.RunFinished):  # Each withdraws every request.
            for wait in self.waits.values():
                wait.end = wait.end or event
        if is_new_owner and self._last_own:
            self.pauses.append((self._last_own, event))
        if isinstance(event, e.RunForked):  # It forgets the steps that were open.
            for steps in self.steps.values():
                steps[:] = [step for step in steps if step.id in self.state.steps]

    def plans(self, scope: str) -> list[PlanRecord]:
        return self.state.plans.get(scope, [])

    def step(self, step_id: str) -> StepRecord:
        if step_id not in self.state.steps:
            raise NotInRun(f"Run {self.state.id} has no step {step_id!r:.80}.")
        return self.state.steps[step_id]

    def steps_in(self, scope: str) -> list[StepRecord]:
        if scope and not (scope.endswith(">") and scope[:-1] in self.state.steps):
            raise NotInRun(f"Run {self.state.id} has no nested work {scope!r:.80}.")
        return self.steps.get(scope, [])

    def holds_work(self, step: StepRecord) -> bool:
        scope = f"{step.id}>"
        return bool(self.steps.get(scope) or self.plans(scope))

    def is_planned(self, scope: str) -> bool:
        """Whether its steps come from plans, and not turn by turn from an executor."""
        return not scope or bool(self.plans(scope)) or self.state.steps[scope[:-1]].call.tool in _PLANNING

    def kept(self, key: object, version: object, make: Callable[[], T]) -> T:
        """What `make` gives, worked out once for each version."""
        if key not in self._kept or self._kept[key][0] != version:
            self._kept[key] = version, make()
        made: T = self._kept[key][1]
        return made


def _scope_of_call(key: str) -> str:
    if key.startswith("critic:result:"):
        return key.removeprefix("critic:result:").rpartition("#")[0] + ">"
    return "" if key.startswith("critic:") else scope_of(key)
