"""All that can happen in a run. The journal is these, in order; everything else is derived from them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

RequestKind = Literal["plan", "step", "question", "in_doubt", "budget", "stuck"]
Status = Literal["running", "waiting", "done", "failed", "cancelled"]
Approval = Literal["never", "writes", "plan"]
POLICY = "policy"  # Who has decided, if it was the agent's `approve` function.
_NEVER = datetime.fromtimestamp(0, UTC)


@dataclass(kw_only=True, slots=True)
class Event:
    """`seq` numbers the events of one run, in order."""

    kind: ClassVar[str]
    run_id: str = ""
    seq: int = 0
    time: datetime = _NEVER


# The run


@dataclass(kw_only=True, slots=True)
class RunStarted(Event):
    """A run's first event, with all that it was started with."""

    kind = "run_started"
    goal: str = ""
    plan: str | None = None  # A written plan.
    approve: Approval = "never"
    yes: str | None = None  # Who has approved its plans beforehand. Each approval is still recorded.
    strategy: str = "plan"
    model: str | None = None  # If one was named.
    returns: dict[str, Any] | None = None
    budget: dict[str, float] = field(default_factory=dict)
    dry_run: bool = False
    undo_on_failure: bool = False
    after: str | None = None
    background: str = ""  # In stores of format 1, what the planner is told of that earlier run.
    history: list[list[str]] = field(default_factory=list)  # Messages from another system: who spoke, and what.
    attachments: dict[str, str] = field(default_factory=dict)  # The file's name, for each input that is one.
    has_deps: bool = False  # It cannot go on without them.
    inputs: dict[str, Any] = field(default_factory=dict)  # Names that the first plan finds bound.
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools that the background may come from.
    command: dict[str, Any] = field(default_factory=dict)  # Where the command found its tools, for `resume`.
    memory: str | None = None  # The scope of the memory that it uses and adds to.
    # Its first plan, if no planner is to write that: "by" ("skill", "cache" or "auto"), "name", "plan", "untrusted".
    recalled: dict[str, Any] = field(default_factory=dict)
    misdeclared: list[str] = field(default_factory=list)  # Tools known by then not to return what they declare.
    trace: str | None = None  # The W3C traceparent of the run's first span, which a resume's spans go under.
    scope: str | None = None  # Whose run it is, such as a customer's id.
    conversation: str | None = None  # The id, within its scope, of the conversation that it is a turn of.
    turn: int = 0


@dataclass(kw_only=True, slots=True)
class TurnOpened(Event):
    """What a run takes over from the one that it follows."""

    kind = "turn_opened"
    after: str
    parts: list[list[Any]] = field(default_factory=list)  # The run and `seq` of each event with an older part.
    entries: list[list[Any]] = field(default_factory=list)  # The rest of the planner's transcript.
    inputs: dict[str, Any] = field(default_factory=dict)  # `previous`, if there is an answer.
    # For each name that is still bound: the run that has its value, and the untrusted tools that it may come from.
    names: dict[str, list[Any]] = field(default_factory=dict)
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools whose results the planner has seen.
    unfinished: dict[str, int] = field(default_factory=dict)  # Earlier runs that may go on, each told up to a `seq`.
    open_changes: list[list[Any]] = field(default_factory=list)  # Of earlier runs: they may have been made, or may be.
    files: list[str] = field(default_factory=list)  # The names that hold an earlier run's attachment.
    renamed: dict[str, str] = field(default_factory=dict)  # The attachments whose names would have hidden a variable.
    pause: float = 0.0  # Seconds since the earlier run was last at work.


@dataclass(kw_only=True, slots=True)
class NamesRecalled(Event):
    """The values of the names that a plan takes from earlier runs."""

    kind = "names_recalled"
    values: dict[str, Any]


@dataclass(kw_only=True, slots=True)
class Steered(Event):
    """A message has come while the run is at work. No further step starts until the planner has seen it."""

    kind = "steered"
    text: str
    by: str
    message_key: str | None = None


@dataclass(kw_only=True, slots=True)
class AnswerDelta(Event):
    """The next words of an answer that is text. Only streams have it, and the journal does not."""

    kind = "answer_delta"
    text: str


@dataclass(kw_only=True, slots=True)
class AnswerReset(Event):
    """The words so far are not the answer after all, as when a model's call is tried again. Only streams have it."""

    kind = "answer_reset"


@dataclass(kw_only=True, slots=True)
class RunResumed(Event):
    """A process has taken the run up again."""

    kind = "run_resumed"


@dataclass(kw_only=True, slots=True)
class RunForked(Event):
    """The events before this one were copied from another run."""

    kind = "run_forked"
    source: str
    step: str


@dataclass(kw_only=True, slots=True)
class RunWaiting(Event):
    """Nothing more can be done until a person decides, or a long sleep ends."""

    kind = "run_waiting"
    until: datetime | None = None  # The end of that sleep.


@dataclass(kw_only=True, slots=True)
class RunDelayed(Event):
    """It is on a cluster's queue, and no worker takes it."""

    kind = "run_delayed"
    reason: str


@dataclass(kw_only=True, slots=True)
class CancelAsked(Event):
    """Someone has asked for the run to be stopped."""

    kind = "cancel_asked"
    by: str


@dataclass(kw_only=True, slots=True)
class RunFinished(Event):
    """The run is done, has failed or was cancelled."""

    kind = "run_finished"
    status: Status
    answer: Any = None
    error: str | None = None
    resumable: bool = False  # A model could not be reached, which may pass.


@dataclass(kw_only=True, slots=True)
class ToolsNoted(Event):
    """The tools that plans have come to use, as they were then."""

    kind = "tools_noted"
    tools: list[dict[str, Any]]


# Models


@dataclass(kw_only=True, slots=True)
class ModelAsked(Event):
    """A model call has begun. `key` names it, here and in the events that follow."""

    kind = "model_asked"
    key: str
    role: str
    model: str


@dataclass(kw_only=True, slots=True)
class ModelDelayed(Event):
    """A model call has to wait, or is tried again."""

    kind = "model_delayed"
    key: str
    reason: str
    seconds: float = 0.0


@dataclass(kw_only=True, slots=True)
class ModelFailed(Event):
    """An attempt at a model call has failed after the provider took it up. Its amounts may be estimates."""

    kind = "model_failed"
    key: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


@dataclass(kw_only=True, slots=True)
class ModelReplied(Event):
    """A model's whole reply, and what it cost."""

    kind = "model_replied"
    key: str
    model: str
    text: str
    calls: list[dict[str, Any]] = field(default_factory=list)
    cut_off: bool = False
    native: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


@dataclass(kw_only=True, slots=True)
class PlannerTold(Event):
    """More of the transcript that a planner reads. `key` is that of the model call which it leads to."""

    kind = "planner_told"
    scope: str = ""
    key: str
    entries: list[list[Any]]
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools whose words it may hold.


@dataclass(kw_only=True, slots=True)
class TranscriptFolded(Event):
    """All but the last `kept` entries of a transcript have given way to a summary."""

    kind = "transcript_folded"
    scope: str = ""
    kept: int
    summary: list[Any]


@dataclass(kw_only=True, slots=True)
class Reviewed(Event):
    """The critic's verdict. With no lesson, it agrees."""

    kind = "reviewed"
    key: str
    subject: str
    lesson: str | None = None
    score: float | None = None


@dataclass(kw_only=True, slots=True)
class StrategyChanged(Event):
    """The run goes on under another strategy, chosen by `auto` or by the critic."""

    kind = "strategy_changed"
    strategy: str
    reason: str


# Plans. `scope` is empty for the run's own, and for those of a `subplan` it is that step's id and ">".


@dataclass(kw_only=True, slots=True)
class PlanRejected(Event):
    """A planner's reply goes back to it with these problems."""

    kind = "plan_rejected"
    scope: str = ""
    key: str
    text: str
    problems: list[str]


@dataclass(kw_only=True, slots=True)
class PlanAccepted(Event):
    """A plan has passed the check. It may still need approval."""

    kind = "plan_accepted"
    scope: str = ""
    number: int
    text: str
    # "person" for a written plan, "editor" for one that a decision brought, or a strategy's name. From a world model:
    # "solver" for the plans of `achieve`, "repair" for a model's plan made sound, "mender" for a way past a failure.
    # "skill", "cache" or "auto" for one that is recalled, whose parameters are the run's inputs.
    author: str
    names: list[str] = field(default_factory=list)  # Those that it takes from earlier plans.
    patches: dict[str, Any] | None = None  # The place of the statement that it replaces.
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools whose results its writer had seen.
    remainder: str = ""  # What a stepwise planner meant to do next.
    heard: int = 0  # How many of the messages that have steered the run its writer had seen.


@dataclass(kw_only=True, slots=True)
class PlanEnded(Event):
    """A plan has reached an ending, or can go no further."""

    kind = "plan_ended"
    scope: str = ""
    number: int
    # "answer", "replan" or "give_up"; "failed"; "rejected" by the critic; "stopped" by a limit; "rehearsed",
    # as far as a dry run can go; or, without having run, "denied", "edited", "unsound" in the world model, or
    # "repeats" if it may repeat a finished change.
    ending: str
    reason: str = ""
    answer: Any = None
    shown: list[str] = field(default_factory=list)  # Previews of the values given to `replan`.
    place: dict[str, Any] | None = None  # Of the statement that failed.
    reached: dict[str, Any] | None = None  # The place of the ending, if it came to one.
    may_patch: bool = False
    cleaned_up: bool = False  # A handler or a `finally` made changes on the way out, so no plan can be its rerun.
    cause: str = ""  # Of a failure: "step", "assert", "denial", "answer", "goal" or "expression".
    ahead: list[str] = field(default_factory=list)  # Steps that started early and were not reached.
    progress: bool = False
    changes: list[dict[str, Any]] = field(default_factory=list)  # In a dry run, those that it would have made.


# Steps


@dataclass(kw_only=True, slots=True)
class StepReached(Event):
    """A step is known, but its tool has not been called."""

    kind: ClassVar[str] = "step_reached"
    step: str
    tool: str
    arguments: dict[str, Any]
    title: str = ""
    plan: int = 0
    line: int = 0
    effect: str = "read"  # Or "idempotent", "write" or "built-in".
    resource: str | None = None
    key: str = ""
    planned: dict[str, Any] | None = None  # The arguments that its plan gave, if a hook or a person has changed them.


@dataclass(kw_only=True, slots=True)
class StepStarted(StepReached):
    """For a change, this is the intent: it is on disk before the tool is called."""

    kind = "step_started"


@dataclass(kw_only=True, slots=True)
class StepProgressed(Event):
    """A tool has reported how far it has got."""

    kind = "step_progressed"
    step: str
    message: str = ""
    done: float | None = None
    total: float | None = None


@dataclass(kw_only=True, slots=True)
class StepFinished(Event):
    """A step's call has returned."""

    kind = "step_finished"
    step: str
    result: Any = None
    error: str | None = None  # The tool did its work, but its result cannot be used.
    notes: list[str] = field(default_factory=list)  # What its tool wants shown beside the answer.


@dataclass(kw_only=True, slots=True)
class StepFailed(Event):
    """An attempt at a step has failed, or the step was denied."""

    kind = "step_failed"
    step: str
    error: str
    types: list[str] = field(default_factory=list)  # The exception's class, then the built-in ones that it extends.
    retrying: bool = False
    denied: bool = False
    in_doubt: bool = False  # It is a change, and may have taken effect all the same.


@dataclass(kw_only=True, slots=True)
class StepReused(Event):
    """A step repeats the step `source`, and gets its result."""

    kind = "step_reused"
    step: str
    source: str


@dataclass(kw_only=True, slots=True)
class StepDropped(Event):
    """A step has been left with no result."""

    kind = "step_dropped"
    step: str
    status: Literal["discarded", "cancelled", "in_doubt", "skipped"]
    reason: str | None = None
    holder: str | None = None  # Of a write in doubt: the lease of a process that may still be inside the call.


# The world model


@dataclass(kw_only=True, slots=True)
class Observed(Event):
    """How the world differs from what was believed. A fact is a row of its name, its arguments and its value."""

    kind = "observed"
    facts: list[list[Any]] = field(default_factory=list)
    gone: list[list[Any]] = field(default_factory=list)  # Those that no longer hold.
    surprises: list[str] = field(default_factory=list)  # The first few in words, unless this is the run's first look.


@dataclass(kw_only=True, slots=True)
class PlanSimulated(Event):
    """The actions that a plan will take, as far as they can be told before it runs."""

    kind = "plan_simulated"
    scope: str = ""
    number: int
    steps: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    after: list[list[int]] = field(default_factory=list)  # For each, the places of those that it must follow.
    goal: list[str] | None = None  # What they are proved to reach.


@dataclass(kw_only=True, slots=True)
class StepRefuted(Event):
    """Its tool returned, but the world shows none of its effects."""

    kind = "step_refuted"
    step: str
    error: str


@dataclass(kw_only=True, slots=True)
class WorldNoted(Event):
    """What a solver, the mender or a schedule found."""

    kind = "world_noted"
    key: str
    about: str
    message: str = ""
    details: dict[str, Any] = field(default_factory=dict)


# People


@dataclass(kw_only=True, slots=True)
class Requested(Event):
    """Something waits for a person."""

    kind = "requested"
    request: str
    key: str
    about: RequestKind
    message: str
    step: str | None = None
    plan: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    # The fields of each `Change`, with what is known of its unknown arguments. With None, a yes is to the whole plan.
    changes: list[dict[str, Any]] | None = None


@dataclass(kw_only=True, slots=True)
class ApprovalExpired(Event):
    """The reads behind an approved change set have grown old, and are made again before anything is done."""

    kind = "approval_expired"
    key: str
    compared: list[str] = field(default_factory=list)  # Those that cannot be discarded, by their steps' ids.


@dataclass(kw_only=True, slots=True)
class Decided(Event):
    """A person has settled a request."""

    kind = "decided"
    request: str
    decision: Literal["approve", "deny", "edit", "reply", "happened", "did_not_happen"]
    value: Any = None
    by: str
    in_words: bool = False  # It is a message in a conversation, which may or may not answer the question.
    message_key: str | None = None

    def _denial(self, what: str) -> str:
        feedback = f": {self.value}" if self.value else "."
        return f"{'The policy' if self.by == POLICY else 'A person'} denied {what}{feedback}"


@dataclass(kw_only=True, slots=True)
class RequestWithdrawn(Event):
    """A request no longer needs a decision."""

    kind = "request_withdrawn"
    request: str


# Undo


@dataclass(kw_only=True, slots=True)
class UndoAsked(Event):
    """The run's changes are to be taken back."""

    kind = "undo_asked"
    by: str


@dataclass(kw_only=True, slots=True)
class UndoStarted(Event):
    """A step's undo function is about to be called."""

    kind = "undo_started"
    step: str


@dataclass(kw_only=True, slots=True)
class UndoEnded(Event):
    """A step has been undone, unless there is an `error`."""

    kind = "undo_ended"
    step: str
    error: str | None = None  # Why it could not be undone.


@dataclass(kw_only=True, slots=True)
class UndoFinished(Event):
    """Each change has been undone, or found to stand."""

    kind = "undo_finished"


KINDS: dict[str, type[Event]] = {
    each.kind: each
    for each in list(globals().values())
    if isinstance(each, type) and issubclass(each, Event) and "kind" in vars(each)
}
__all__ = ["Event", *(each.__name__ for each in KINDS.values())]
