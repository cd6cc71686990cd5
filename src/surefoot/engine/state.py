"""A run as its events leave it. There is no I/O, clock or randomness here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from surefoot import events as e
from surefoot.models.base import Usage

OPEN = frozenset({"running", "retrying", "waiting", "in_doubt"})
PEOPLE = frozenset({"person", "editor"})  # Authors of a written plan, and of one that a decision brought.
_FROM_OUTSIDE = frozenset({"decided", "cancel_asked", "undo_asked"})  # They say nothing of time spent running.
VOID = frozenset({"denied", "edited"})  # Endings of a plan that never ran.


@dataclass(slots=True, eq=False)
class StepRecord:
    call: e.StepReached
    status: str = "waiting"
    finished: bool = False  # Its tool did its work, here and not in an earlier step.
    result: Any = None
    error: str | None = None
    types: list[str] = field(default_factory=list)
    attempts: int = 0
    started: datetime | None = None
    ended: datetime | None = None
    end_seq: int = 0
    source: str | None = None  # The step whose result it reused.
    undo: str | None = None  # "started", "done" or "failed".
    undo_error: str | None = None
    undo_attempts: int = 0
    size: int | None = None

    @property
    def id(self) -> str:
        return self.call.step

    @property
    def changes(self) -> bool:
        return self.call.effect in ("idempotent", "write")

    @property
    def unsettled(self) -> bool:
        """A change that was started, with no word of what came of it."""
        return self.changes and self.status in ("running", "in_doubt")

    def is_in(self, scope: str) -> bool:
        """Whether it is a step of that scope's own plans, and not one nested deeper."""
        return self.id.startswith(scope) and ">" not in self.id[len(scope) :]


@dataclass(slots=True)
class PlanRecord:
    accepted: e.PlanAccepted
    end: e.PlanEnded | None = None

    @property
    def void(self) -> bool:
        return self.end is not None and self.end.ending in VOID


@dataclass(slots=True)
class RequestRecord:
    asked: e.Requested
    decided: e.Decided | None = None


class RunState:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.start: e.RunStarted
        self.seq = 0
        self.finish: e.RunFinished | None = None
        self.cancel: e.CancelAsked | None = None
        self.fork: e.RunForked | None = None
        self.undoing = False
        self.waiting = False
        self.strategy = ""
        self.strategy_since = 0
        self.tools: dict[str, dict[str, Any]] = {}
        self.plans: defaultdict[str, list[PlanRecord]] = defaultdict(list)
        self.rejected: dict[str, e.PlanRejected] = {}
        self.steps: dict[str, StepRecord] = {}
        self.replies: dict[str, e.ModelReplied] = {}
        self.reviews: dict[str, e.Reviewed] = {}
        self.requests: dict[str, RequestRecord] = {}  # By key.
        self.pending: dict[str, RequestRecord] = {}  # By id.
        self.asked = 0
        self.decided = 0
        self.usage = Usage()
        self.largest_call = (0, 0.0)  # Tokens and cost.
        self.budget: dict[str, float] = {}
        self.steps_taken = 0
        self.replans = 0
        self.seconds = 0.0
        self.active_at: datetime | None = None
        for event in events:
            self.apply(event)

    @property
    def id(self) -> str:
        return self.start.run_id

    @property
    def status(self) -> e.Status:
        if self.waiting:
            return "waiting"
        return self.finish.status if self.finish and not self.undoing else "running"

    def decisions(self, prefix: str) -> list[RequestRecord]:
        """The settled requests whose keys start so, in order."""
        return [request for key, request in self.requests.items() if key.startswith(prefix) and request.decided]

    def apply(self, event: e.Event) -> None:
        self.seq = event.seq
        if event.kind not in _FROM_OUTSIDE:
            if self.active_at and event.kind != "run_resumed":
                self.seconds += max((event.time - self.active_at).total_seconds(), 0)
            self.active_at = event.time
        if handler := getattr(self, f"_{event.kind}", None):
            handler(event)

    def _run_started(self, event: e.RunStarted) -> None:
        self.start, self.budget, self.strategy = event, dict(event.budget), event.strategy

    def _run_resumed(self, event: e.RunResumed) -> None:
        self.waiting = False
        if self.finish and self.finish.resumable and not self.undoing:
            self.finish = None

    def _run_forked(self, event: e.RunForked) -> None:
        self.fork, self.usage, self.seconds, self.steps_taken, self.replans = event, Usage(), 0.0, 0, 0

    def _run_waiting(self, event: e.RunWaiting) -> None:
        self.waiting = True

    def _cancel_asked(self, event: e.CancelAsked) -> None:
        self.cancel = None if self.finish else self.cancel or event

    def _run_finished(self, event: e.RunFinished) -> None:
        self.finish, self.waiting, self.cancel = event, False, None
        for request in list(self.pending):
            self._withdraw(request)
        self.undoing = self.start.undo_on_failure and event.status == "failed" and not event.resumable

    def _tools_noted(self, event: e.ToolsNoted) -> None:
        self.tools |= {tool["name"]: tool for tool in event.tools}

    def _model_replied(self, event: e.ModelReplied) -> None:
        self.replies[event.key] = event
        self.usage += Usage(1, event.input_tokens, event.output_tokens, event.cost)
        tokens, cost = self.largest_call
        self.largest_call = max(tokens, event.input_tokens + event.output_tokens), max(cost, event.cost)

    def _reviewed(self, event: e.Reviewed) -> None:
        self.reviews[event.key] = event
        if event.subject == "result" and event.lesson:
            step = self.steps[event.key.removeprefix("result:")]
            step.status, step.error = "failed", f"The critic rejected this result: {event.lesson}"
            step.types = ["ValueError"]

    def _strategy_changed(self, event: e.StrategyChanged) -> None:
        self.strategy, self.strategy_since = event.strategy, event.seq

    def _plan_rejected(self, event: e.PlanRejected) -> None:
        self.rejected[event.key] = event

    def _plan_accepted(self, event: e.PlanAccepted) -> None:
        self.replans += event.number > 1 and event.author not in PEOPLE
        self.plans[event.scope].append(PlanRecord(event))

    def _plan_ended(self, event: e.PlanEnded) -> None:
        self.plans[event.scope][event.number - 1].end = event

    def _step_reached(self, event: e.StepReached) -> None:
        self.steps.setdefault(event.step, StepRecord(event))

    def _step_started(self, event: e.StepStarted) -> None:
        step = self.steps.setdefault(event.step, StepRecord(event))
        self.steps_taken += not step.attempts
        step.status, step.error, step.started = "running", None, step.started or event.time
        step.attempts += 1

    def _step_finished(self, event: e.StepFinished) -> None:
        step = self._end(event.step, event, "failed" if event.error else "done", event.error)
        step.finished, step.result, step.types = True, event.result, ["TypeError"]

    def _step_failed(self, event: e.StepFailed) -> None:
        status = "retrying" if event.retrying else "denied" if event.denied else "failed"
        self._end(event.step, event, status, event.error).types = event.types

    def _step_reused(self, event: e.StepReused) -> None:
        source = self.steps[event.source]
        step = self._end(event.step, event, "failed" if source.error else "reused", source.error)
        step.result, step.source, step.types = source.result, source.id, source.types

    def _step_dropped(self, event: e.StepDropped) -> None:
        step = self.steps[event.step]
        step.status, step.error = event.status, event.reason

    def _end(self, step_id: str, event: e.Event, status: str, error: str | None) -> StepRecord:
        step = self.steps[step_id]
        step.status, step.error, step.ended, step.end_seq = status, error, event.time, event.seq
        return step

    def _requested(self, event: e.Requested) -> None:
        self.requests[event.key] = self.pending[event.request] = RequestRecord(event)
        self.asked = int(event.request[1:])
        if event.step and not event.details.get("undo"):
            self.steps[event.step].status = "in_doubt" if event.about == "in_doubt" else "waiting"

    def _request_withdrawn(self, event: e.RequestWithdrawn) -> None:
        self._withdraw(event.request)

    def _withdraw(self, request_id: str) -> None:
        if request := self.pending.pop(request_id, None):
            del self.requests[request.asked.key]

    def _decided(self, event: e.Decided) -> None:
        if (request := self.pending.pop(event.request, None)) is None:
            return  # It was withdrawn while the decision was on its way.
        request.decided = event
        self.decided += 1
        asked = request.asked
        if asked.about == "budget" and event.decision != "deny":
            self.budget |= event.value
        elif asked.about == "in_doubt" and asked.step:
            step, happened = self.steps[asked.step], event.decision == "happened"
            if asked.details.get("undo"):
                step.undo = "done" if happened else None
            elif happened:
                self._end(step.id, event, "done", None)
                step.finished, step.result = True, event.value
            else:
                step.status = "retrying"
        elif asked.step and event.decision == "deny":
            feedback = f": {event.value}" if event.value else "."
            self._end(asked.step, event, "denied", f"A person denied this step{feedback}")

    def _undo_asked(self, event: e.UndoAsked) -> None:
        self.undoing = True
        for step in self.steps.values():
            if step.undo == "failed":
                step.undo = step.undo_error = None

    def _undo_started(self, event: e.UndoStarted) -> None:
        step = self.steps[event.step]
        step.undo = "started"
        step.undo_attempts += 1

    def _undo_ended(self, event: e.UndoEnded) -> None:
        step = self.steps[event.step]
        step.undo, step.undo_error = "failed" if event.error else "done", event.error

    def _undo_finished(self, event: e.UndoFinished) -> None:
        self.undoing = False
        if self.finish:
            self.finish = e.RunFinished(status=self.finish.status, answer=self.finish.answer, error=self.finish.error)
