"""A run's state, which is a fold over its events. There is no I/O, clock or randomness here.

Theory of operation
-------------------
The journal is the only truth. `runner` takes a run's lease and has `plan_loop` work towards its goal: it gets a plan
from a planner, has `plan_runner` run it, and goes round again until a plan answers. `dispatcher` asks the evaluator
which steps may start, and `step_runner` performs each. Each of them records an event and only then acts on it, and
none keeps anything that the journal does not.

So there is one way to go on, whether after a crash or after a wait for a person: start from the top. A plan is
evaluated again, and each step that has an outcome gives it at once. That works because a step's id comes from its place
in the text, and a request's or a model call's key from its place in the run. Work that must wait raises `Suspended`.

A step's status moves so. "Open" is any of waiting, running, retrying and in_doubt.

| from               | event                                      | to                             |
|--------------------|--------------------------------------------|--------------------------------|
| (new)              | StepReached                                | waiting                        |
| (new), open        | StepStarted, flushed first for a change    | running                        |
| running            | StepFinished                               | done; failed if it is rejected |
| open               | StepFailed                                 | failed, retrying or denied     |
| waiting            | StepReused                                 | reused; failed if that one was |
| open               | Requested: a yes, or an answer             | waiting                        |
| waiting            | Decided: deny                              | denied                         |
| running            | StepDropped or Requested, with no outcome  | in_doubt                       |
| in_doubt           | Decided: happened; did not happen          | done; retrying                 |
| waiting            | StepDropped: dry run, left out or needless | skipped                        |
| any but a change's | StepDropped, as its plan never reached it  | discarded                      |
| open               | StepDropped, as the run was cancelled      | cancelled                      |
| done               | Reviewed with a lesson; StepRefuted        | failed                         |
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import accumulate, count
from math import inf
from typing import Any

from surefoot import events as e
from surefoot.authors import AUTHORS, MODEL, Author
from surefoot.engine.open_changes import OpenChanges
from surefoot.models.base import Usage
from surefoot.values.codec import size_of

OPEN = frozenset({"running", "retrying", "waiting", "in_doubt"})
_FROM_OUTSIDE = frozenset(
    {"decided", "cancel_asked", "undo_asked", "run_delayed", "steered"}
)  # No time was spent running.
NO_EFFECT = "NoEffect"  # The type of error of a step that the world has refuted.
VOID = frozenset({"denied", "edited", "unsound", "repeats"})  # Endings of a plan that never ran.
REPEATED = "surefoot.Repeated"  # Among the types of a step that went back to its author.
STEERED = "A new message came before this step began."
LEFT_OUT = "It was left out when the changes were approved."
TRIED = "~tried-"  # In the id of a read that was made only to compare candidate plans.
NOT_STARTED = "It had not been started."  # The error of an attempt or an undo that was recorded, and then stopped.
_LABEL = re.compile(r"[^/~]*")


def lineage(step_id: str) -> list[str]:
    """The ids of the steps that a step is nested in, and its own."""
    return list(accumulate(step_id.split(">"), "{}>{}".format))


def scope_of(key: str) -> str:
    """What a step or a model call is nested in: the id of that step and ">", or "" for the run itself."""
    return key[: key.rfind(">") + 1]


def label_of(step_id: str) -> str:
    """The place of a step's call in its own plan."""
    return _LABEL.findall(step_id.rpartition(">")[2])[0]  # type: ignore[no-any-return]


@dataclass(slots=True, eq=False)
class StepRecord:
    call: e.StepReached
    status: str = "waiting"
    finished: bool = False  # Its tool did its work, here and not in an earlier step.
    uncertain: bool = False  # An attempt at this change failed, but may have taken effect.
    confirmed: bool = False  # It was found to have, after its plan had seen it fail.
    has_effect: bool = False  # It is or holds a change that was or may have been made, or it stands for such a step.
    result: Any = None
    error: str | None = None
    types: list[str] = field(default_factory=list)
    attempts: int = 0
    started: datetime | None = None
    ended: datetime | None = None
    start_seq: int = 0  # Of its last attempt.
    end_seq: int = 0
    holder: str | None = None  # The lease of a process that may still be inside its call.
    question: str | None = None  # The key of what its tool asked, which ended its last attempt.
    held: bool = False  # Its call is kept open until that is answered.
    question_before: tuple[str | None, bool] = (None, False)  # Those two, until its last attempt was recorded.
    source: str | None = None  # The step whose result it reused.
    undo: str | None = None  # "started", "done" or "failed".
    undo_error: str | None = None
    undo_attempts: int = 0
    _size: int | None = None
    notes: Sequence[str] = ()

    @property
    def id(self) -> str:
        return self.call.step

    @property
    def planned(self) -> dict[str, Any]:
        """Its arguments as its plan gave them."""
        return self.call.arguments if self.call.planned is None else self.call.planned

    @property
    def size(self) -> int:
        """About how many bytes its result takes."""
        if self._size is None and self.result is not None:
            self._size = size_of(self.result)
        return self._size or 0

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
    def author(self) -> Author:
        return AUTHORS.get(self.accepted.author, MODEL)

    @property
    def void(self) -> bool:
        return self.end is not None and self.end.ending in VOID


@dataclass(slots=True)
class RequestRecord:
    asked: e.Requested
    decided: e.Decided | None = None
    expired: e.ApprovalExpired | None = None


class RunState:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.start: e.RunStarted
        self.seq = 0
        self.finish: e.RunFinished | None = None
        self.cancel: e.CancelAsked | None = None
        self.fork: e.RunForked | None = None
        self.opened: e.TurnOpened | None = None
        self.open_changes = OpenChanges()  # Of the runs before it.
        self.transcripts: defaultdict[str, list[e.PlannerTold | e.TranscriptFolded]] = defaultdict(list)  # By scope.
        self.steering: list[e.Steered] = []
        self.heard = 0  # How many of those the writer of the run's latest plan had seen.
        self.has_asked_model = False
        self.undoing = False
        self.waiting = False
        self.waiting_since = self.resumed_at = 0
        self.has_left_out = False  # Only some of a change set were approved.
        self.wakes_at: datetime | None = None  # While it waits in a long sleep.
        self.strategy = ""
        self.strategy_since = 0
        self.tools: dict[str, dict[str, Any]] = {}
        self.plans: defaultdict[str, list[PlanRecord]] = defaultdict(list)
        self.rejected: dict[str, e.PlanRejected] = {}
        self.steps: dict[str, StepRecord] = {}
        # The steps that no plan has reached, as they were. In `steps`, nothing is left of their values.
        self.hidden: dict[str, StepRecord] = {}
        self._first_hidden: dict[tuple[str, int], float] = {}  # By plan: when the first of its results came.
        self.uncertain: dict[str, StepRecord] = {}  # The changes that have failed for good, but may have taken effect.
        self.confirmed_for: dict[str, StepRecord] = {}  # Those that did, by the step that was about to repeat them.
        self.last_changes: dict[str | None, StepRecord] = {}  # The last to finish on each resource, in that order.
        # From the first look at the world on: what was seen, the steps that took effect, and the plans simulated.
        self.world_log: list[e.Observed | e.PlanSimulated | StepRecord] = []
        self.notes: dict[str, e.WorldNoted] = {}
        self.replies: dict[str, e.ModelReplied] = {}
        self.reviews: dict[str, e.Reviewed] = {}
        self.requests: dict[str, RequestRecord] = {}  # By key.
        self.pending: dict[str, RequestRecord] = {}  # By id.
        self.asked = 0
        self.decided = 0
        self.usage = Usage()
        self.unanswered: set[str] = set()  # The keys of the model calls under way.
        self.unrecorded = Usage()  # An estimate for those that a crash cut off, which a provider may still bill.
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
    def scope(self) -> str | None:
        """Whose run it is."""
        return self.start.scope or self.start.memory

    @property
    def is_steered(self) -> bool:
        """Whether a message has come that the planner has yet to see."""
        return len(self.steering) > self.heard

    @property
    def status(self) -> e.Status:
        if self.waiting:
            return "waiting"
        return self.finish.status if self.finish and not self.undoing else "running"

    @property
    def has_ended(self) -> bool:
        """For good, that is. A run that failed because a model could not be reached may go on."""
        return self.finish is not None and not self.finish.resumable

    @property
    def is_over(self) -> bool:
        return self.has_ended and not self.undoing

    @property
    def last_end(self) -> e.PlanEnded | None:
        """Of the run's own latest plan."""
        return self.plans[""][-1].end if self.plans[""] else None

    @property
    def tool_notes(self) -> list[str]:
        return list(dict.fromkeys(note for step in self.steps.values() for note in step.notes))

    @property
    def left_out(self) -> set[str]:
        """The changes that a decision left out, and the steps that needed their results."""
        return {step.id for step in self.steps.values() if step.status == "skipped"} if self.has_left_out else set()

    def whole(self, step_id: str) -> StepRecord:
        """With its values, even if they are hidden. Only a later plan that makes the same call may have those."""
        return self.hidden.get(step_id) or self.steps[step_id]

    def steps_in(self, scope: str) -> list[StepRecord]:
        """At any depth, and whole."""
        return [self.whole(step_id) for step_id in self.steps if step_id.startswith(scope)]

    def versions(self, place: str) -> list[StepRecord]:
        """The steps at one place, whole. A patch or a draft can bring other arguments to it."""
        found = []
        for number in count():
            if (step_id := f"{place}~{number}" if number else place) not in self.steps:
                break
            found.append(self.whole(step_id))
        return found

    def unsettled(self, scope: str = "") -> list[StepRecord]:
        return [step for step in self.steps.values() if step.unsettled and step.id.startswith(scope)]

    def approval_of(self, scope: str, number: int) -> RequestRecord | None:
        """The latest request that is about a plan as a whole."""
        keys = (key for key in reversed(self.requests) if key.partition("#")[0] == f"plan:{scope}{number}")
        return self.requests.get(next(keys, ""))

    def decisions(self, prefix: str) -> list[RequestRecord]:
        """The settled requests whose keys start so, in order."""
        return [request for key, request in self.requests.items() if key.startswith(prefix) and request.decided]

    def apply(self, event: e.Event) -> None:
        self.seq = event.seq
        kind, last = event.kind, self.active_at
        if kind not in _FROM_OUTSIDE:
            if last and event.time > last and kind != "run_resumed":
                self.seconds += (event.time - last).total_seconds()
            self.active_at = event.time
        if kind in _HANDLERS:
            _HANDLERS[kind](self, event)

    def _run_started(self, event: e.RunStarted) -> None:
        self.start, self.budget, self.strategy = event, dict(event.budget), event.strategy

    def _turn_opened(self, event: e.TurnOpened) -> None:
        """From here on, `start` is as if the run had begun with these."""
        start, self.opened = self.start, event
        untrusted = {*start.untrusted, *event.untrusted, *(tool for _, tools in event.names.values() for tool in tools)}
        inputs = event.inputs | {event.renamed.get(name, name): value for name, value in start.inputs.items()}
        files = {event.renamed.get(name, name): file for name, file in start.attachments.items()}
        self.start = replace(start, after=event.after, inputs=inputs, attachments=files, untrusted=sorted(untrusted))
        self.open_changes = OpenChanges(event.open_changes)

    def _names_recalled(self, event: e.NamesRecalled) -> None:
        self.start.inputs.update(event.values)

    def _planner_told(self, event: e.PlannerTold) -> None:
        self.transcripts[event.scope].append(event)

    def _transcript_folded(self, event: e.TranscriptFolded) -> None:
        self.transcripts[event.scope].append(event)

    def _steered(self, event: e.Steered) -> None:
        self.steering.append(event)
        self.decided += 1

    def _run_resumed(self, event: e.RunResumed) -> None:
        self.waiting, self.wakes_at, self.resumed_at = False, None, event.seq
        if not self.has_ended:
            self.finish = None
        calls, (tokens, cost) = len(self.unanswered), self.largest_call
        self.unrecorded += Usage(calls, calls * tokens, 0, calls * cost)
        self.unanswered.clear()

    def _run_forked(self, event: e.RunForked) -> None:
        """What was begun but not settled is forgotten, as is each yes that the fork would act on: it asks anew."""
        self.fork, self.seconds, self.steps_taken, self.replans = event, 0.0, 0, 0
        self.usage, self.unrecorded, self.unanswered = Usage(), Usage(), set()
        for request in list(self.pending):
            self._withdraw(request)
        for step in [step for step in self.steps.values() if step.status in OPEN and step.call.effect != "built-in"]:
            del self.steps[step.id]
            self.requests.pop(f"step:{step.id}", None)
            for attempt in range(step.attempts + 1):
                self.requests.pop(f"doubt:{step.id}#{attempt}", None)
        for scope, plans in self.plans.items():
            if plans and plans[-1].end is None:
                self.requests.pop(f"plan:{scope}{len(plans)}", None)
        for key, each in list(self.requests.items()):
            if each.asked.changes is not None and each.decided and each.decided.decision == "approve":
                del self.requests[key]

    def _run_waiting(self, event: e.RunWaiting) -> None:
        self.waiting, self.waiting_since, self.wakes_at = True, event.seq, event.until
        self.unanswered.clear()

    def _cancel_asked(self, event: e.CancelAsked) -> None:
        if not self.has_ended:
            self.cancel, self.finish = self.cancel or event, None

    def _run_finished(self, event: e.RunFinished) -> None:
        self.finish, self.waiting, self.wakes_at, self.cancel = event, False, None, None
        self.unanswered.clear()
        for request in list(self.pending):
            self._withdraw(request)
        self.undoing |= self.start.undo_on_failure and event.status == "failed" and not event.resumable

    def _tools_noted(self, event: e.ToolsNoted) -> None:
        self.tools |= {tool["name"]: tool for tool in event.tools}

    def _model_asked(self, event: e.ModelAsked) -> None:
        self.unanswered.add(event.key)
        self.has_asked_model = True

    def _model_failed(self, event: e.ModelFailed) -> None:
        self.usage += Usage(1, event.input_tokens, event.output_tokens, event.cost)

    def _model_replied(self, event: e.ModelReplied) -> None:
        self.unanswered.discard(event.key)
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
        self.plans[event.scope].append(plan := PlanRecord(event))
        self.heard = max(self.heard, event.heard)
        self.replans += event.number > 1 and not (plan.author.is_person or plan.author.is_solver)
        for step in [step for step in self.hidden.values() if event.patches and step.status != "discarded"]:
            if step.is_in(event.scope):  # The patch may yet reach it.
                self.steps[step.id] = self.hidden.pop(step.id)

    def _plan_ended(self, event: e.PlanEnded) -> None:
        self.plans[event.scope][event.number - 1].end = event
        for step_id in event.ahead:
            if step_id in self.steps:  # A fork may have left it out.
                self._hide(self.steps[step_id])

    def _step_reached(self, event: e.StepReached) -> None:
        self.steps.setdefault(event.step, StepRecord(event))

    def _step_started(self, event: e.StepStarted) -> None:
        step = self.steps.setdefault(event.step, StepRecord(event))
        self.steps_taken += not step.attempts
        if event.planned is not None:  # It may have been amended since it was reached.
            step.call = replace(step.call, arguments=event.arguments, planned=event.planned, resource=event.resource)
        step.status, step.error, step.started = "running", None, step.started or event.time
        step.attempts, step.start_seq, step.holder = step.attempts + 1, event.seq, None
        step.question_before, step.question, step.held = (step.question, step.held), None, False

    def _step_finished(self, event: e.StepFinished) -> None:
        step = self._end(event.step, event, "failed" if event.error else "done", event.error)
        if event.error:
            step.types = ["TypeError"]
        step.notes = event.notes
        self._finish(step, event.result)

    def _finish(self, step: StepRecord, result: Any) -> None:
        step.finished, step.result = True, result
        if self.world_log:
            self.world_log.append(step)
        if step.changes:
            self.last_changes.pop(step.call.resource, None)
            self.last_changes[step.call.resource] = step
            self._note_effect(step)
            if self.uncertain:  # Calls under one key are one change.
                self.uncertain = {key: each for key, each in self.uncertain.items() if each.call.key != step.call.key}

    def _note_effect(self, step: StepRecord) -> None:
        step.has_effect = True
        for outer in lineage(step.id)[:-1] if ">" in step.id else ():
            self.steps[outer].has_effect = True

    def _note_no_effect(self, step: StepRecord) -> None:
        step.uncertain = step.has_effect = False
        self.uncertain.pop(step.id, None)

    def _step_failed(self, event: e.StepFailed) -> None:
        status = "retrying" if event.retrying else "denied" if event.denied else "failed"
        step = self._end(event.step, event, status, event.error)
        step.types = event.types
        if event.retrying and event.error == NOT_STARTED:
            step.question, step.held = step.question_before
        # A write is tried again only once its last attempt is known to have done nothing.
        step.uncertain = event.in_doubt or (step.uncertain and step.call.effect == "idempotent")
        if step.uncertain and not event.retrying:
            self.uncertain[step.id] = step
            self._note_effect(step)
        elif step.id in self.uncertain:
            self._note_no_effect(step)

    def _step_reused(self, event: e.StepReused) -> None:
        source = self.whole(event.source)
        error, types = (None, []) if source.confirmed else (source.error, source.types)
        step = self._end(event.step, event, "failed" if error else "reused", error)
        step.result, step.source, step.types, step.notes = source.result, source.id, types, source.notes
        if source.has_effect:
            self._note_effect(step)

    def _step_dropped(self, event: e.StepDropped) -> None:
        step = self.steps[event.step]
        step.status, step.error, step.holder = event.status, event.reason, event.holder or step.holder
        if hidden := self.hidden.get(step.id):
            hidden.status, hidden.error = step.status, step.error
        elif event.status == "discarded":
            self._hide(step)
        if self.world_log and self.start.dry_run and event.status == "skipped":
            self.world_log.append(step)

    def _hide(self, step: StepRecord) -> None:
        """Its arguments go too, if they could have been made from the result of another that is hidden."""
        if step.changes or step.has_effect or step.id in self.hidden:
            return
        plan = step.id.rpartition(">")[0], step.call.plan
        first = self._first_hidden.get(plan, inf)
        self._first_hidden[plan] = min(first, step.end_seq or inf)
        call = replace(step.call, arguments={}, resource=None, planned=None) if step.call.seq > first else step.call
        self.hidden[step.id], self.steps[step.id] = step, replace(step, call=call, result=None, error=None, notes=())

    def _observed(self, event: e.Observed) -> None:
        self.world_log.append(event)

    def _plan_simulated(self, event: e.PlanSimulated) -> None:
        self.world_log.append(event)

    def _step_refuted(self, event: e.StepRefuted) -> None:
        step = self.steps[event.step]
        step.status, step.error, step.types = "failed", event.error, [NO_EFFECT, "RuntimeError"]
        step.finished = False  # There is nothing to undo or to reuse.
        self._note_no_effect(step)

    def _world_noted(self, event: e.WorldNoted) -> None:
        self.notes[event.key] = event

    def _end(self, step_id: str, event: e.Event, status: str, error: str | None) -> StepRecord:
        step = self.steps[step_id]
        step.status, step.error, step.ended, step.end_seq = status, error, event.time, event.seq
        return step

    def _requested(self, event: e.Requested) -> None:
        self.requests[event.key] = self.pending[event.request] = RequestRecord(event)
        self.asked = int(event.request[1:])
        if event.step and not event.details.keys() & {"undo", "before"}:
            step = self.steps[event.step]
            step.status = "in_doubt" if event.about == "in_doubt" else "waiting"
            if "held" in event.details:
                step.question, step.held = event.key, event.details["held"]

    def _approval_expired(self, event: e.ApprovalExpired) -> None:
        if request := self.requests.get(event.key):  # A fork may have left it out.
            request.expired = event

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
        if asked.changes and event.decision == "approve":
            self.has_left_out |= "only" in (event.value or {})
        elif asked.about == "budget" and event.decision != "deny":
            self.budget |= event.value
        elif asked.about == "in_doubt" and asked.step:
            step, happened = self.steps[asked.step], event.decision == "happened"
            if asked.details.get("undo"):
                step.undo = "done" if happened else None
            elif "before" in asked.details:  # It stays failed, as its plan has seen it so.
                self._note_no_effect(step)
                if happened:
                    step.confirmed, self.confirmed_for[asked.details["before"]] = True, step
                    self._finish(step, event.value)
            elif happened:
                self._finish(self._end(step.id, event, "done", None), event.value)
            else:
                step.status = "retrying"
        elif asked.step and event.decision == "deny" and "held" not in asked.details:  # A tool that asked is told.
            self._end(asked.step, event, "denied", event._denial("this step"))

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
        if event.error == NOT_STARTED:
            step.undo = None
        else:
            step.undo, step.undo_error = "failed" if event.error else "done", event.error

    def _undo_finished(self, event: e.UndoFinished) -> None:
        self.undoing = False


_HANDLERS = {kind: handler for kind in e.KINDS if (handler := getattr(RunState, f"_{kind}", None))}
