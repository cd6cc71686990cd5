"""A run, its steps and its open requests, as they stood when they were read."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from surefoot.decisions import Change
from surefoot.engine.state import LEFT_OUT, RequestRecord, RunState, StepRecord
from surefoot.events import RequestKind, Status
from surefoot.models.base import Usage
from surefoot.util.english import visible
from surefoot.values.codec import plain, readable
from surefoot.values.preview import call_text, preview
from surefoot.values.types import marked_as_left_out, ordinary

Answer = TypeVar("Answer", default=Any, covariant=True)
_CallWriter = Callable[[str, dict[str, Any]], str]  # From a tool's name and its arguments.


@dataclass(frozen=True, kw_only=True)
class Step:
    """`status` is running, waiting, in_doubt, done, reused, failed, denied, discarded, cancelled, skipped or undone."""

    id: str  # Its place in the run, such as 1.4/0.
    title: str  # The comment above its statement.
    tool: str
    arguments: dict[str, Any]
    status: str
    result: Any
    error: str | None
    line: int  # In the plan whose number the last part of `id` starts with.
    effect: str  # "read", "idempotent", "write" or "built-in".
    attempts: int
    seconds: float | None  # From its start to its end, once it has ended.


@dataclass(frozen=True, kw_only=True)
class Request:
    """Something that waits for a person."""

    id: str  # Such as q1. Pass it to `Agent.decide`.
    kind: RequestKind
    message: str  # What is asked, in words.
    plan: str | None = None  # The text of the plan that it is about, if any.
    step: str | None = None  # The id of the step that it is about, if any.
    tool: str | None = None  # That step's tool.
    arguments: dict[str, Any] | None = None  # That step's real arguments.
    untrusted: dict[str, list[str]] = field(default_factory=dict)  # Guarded arguments, and what they may derive from.
    changes: list[Change] = field(default_factory=list)  # What a yes would cover, in the plan's order.

    def to_dict(self) -> dict[str, Any]:
        """Its fields as JSON data."""
        result: dict[str, Any] = readable(vars(self) | {"changes": list(map(vars, self.changes))})
        return result


class Run(Generic[Answer]):
    """All the work on one goal, as it stood when it was read."""

    def __init__(
        self,
        id: str,
        goal: str,
        status: Status,
        started: datetime,
        interrupted: bool,
        load: Callable[[], RunState],
        convert: Callable[[Any], Any] | None = None,
    ) -> None:
        self.id = id
        self.goal = goal
        self.status = status  # "running", "waiting", "done", "failed" or "cancelled".
        self.started = started
        self.interrupted = interrupted  # It is "running", but no live process has it, so it needs to be resumed.
        self._load = load
        self._convert = convert

    @cached_property
    def _state(self) -> RunState:
        """Read only when wanted, so that listing runs is quick."""
        return self._load()

    @cached_property
    def answer(self) -> Answer:
        """What the plan gave to `answer`, as an instance of `returns` if that was given."""
        finish = self._state.finish
        if finish and finish.status == "done" and self._convert and not self._state.start.dry_run:
            return cast(Answer, self._convert(plain(finish.answer)))
        return cast(Answer, ordinary(finish.answer) if finish else None)

    @property
    def scope(self) -> str | None:
        """Whose run it is."""
        return self._state.scope

    @property
    def conversation(self) -> str | None:
        """The id of the conversation that it is a turn of."""
        return self._state.start.conversation

    @property
    def error(self) -> str | None:
        """Why it failed, or what a cancel could not stop."""
        return self._state.finish.error if self._state.finish else None

    @property
    def plan(self) -> str | None:
        """The text of the latest plan, even one that was rejected."""
        state = self._state
        texts = [(plan.accepted.seq, plan.accepted.text) for plan in state.plans[""]]
        texts += [(each.seq, each.text) for each in state.rejected.values() if not each.scope]
        return max(texts)[1] if texts else state.start.plan

    @cached_property
    def steps(self) -> list[Step]:
        """In the order in which they were reached."""
        return [_step(step) for step in self._state.steps.values()]

    @cached_property
    def pending(self) -> list[Request]:
        """The requests that wait for a person."""
        return [request_of(request, self._state) for request in self._state.pending.values()]

    @cached_property
    def changes(self) -> list[Change]:
        """Of a dry run, the changes that it would have made."""
        return list(map(Change._of, rehearsed_changes(self._state)))

    @property
    def wakes_at(self) -> datetime | None:
        """When it can go on by itself, if it waits in a long `time.sleep`."""
        return self._state.wakes_at

    @property
    def usage(self) -> Usage:
        """Its model calls, tokens and cost so far."""
        return self._state.usage

    @property
    def notes(self) -> list[str]:
        """What its tools want a reader of the answer to know, such as what was assumed in reading a table."""
        return notes_of(self._state, call_text)

    @property
    def not_undone(self) -> dict[str, str]:
        """After an undo, the ids of the changes that still stand, each with the reason."""
        return {step.id: step.undo_error for step in self._state.steps.values() if step.undo_error}

    def to_dict(self) -> dict[str, Any]:
        """Its fields as JSON data."""
        names: tuple[str, ...] = (
            "id",
            "goal",
            "status",
            "interrupted",
            "started",
            "error",
            "plan",
            "notes",
            "not_undone",
            "wakes_at",
        )
        names += ("scope", "conversation")
        data = {name: getattr(self, name) for name in names}
        data["answer"] = self._state.finish.answer if self._state.finish else None
        data |= {
            "steps": list(map(vars, self.steps)),
            "pending": [request.to_dict() for request in self.pending],
            "changes": list(map(vars, self.changes)),
            "usage": asdict(self.usage),
        }
        result: dict[str, Any] = readable(data)
        return result

    def __repr__(self) -> str:
        outcome = ""
        if "_state" in vars(self) and (finish := self._state.finish):
            outcome = (
                f" error={preview(finish.error, 200)}" if finish.error else f" answer={preview(finish.answer, 200)}"
            )
        return f"<Run {self.id} {self.status}{' (interrupted)' * self.interrupted}{outcome}>"


def run_of(state: RunState, convert: Callable[[Any], Any] | None = None, interrupted: bool = False) -> Run:
    run = Run(state.id, state.start.goal, state.status, state.start.time, interrupted, lambda: state, convert)
    vars(run)["_state"] = state
    return run


def rehearsed_changes(state: RunState) -> list[dict[str, Any]]:
    ends = sorted((plan.end for plans in state.plans.values() for plan in plans if plan.end), key=attrgetter("seq"))
    found = {change["step"]: change for end in ends for change in end.changes}
    return [change | {"id": str(number)} for number, change in enumerate(found.values(), 1)]


def notes_of(state: RunState, written: _CallWriter) -> list[str]:
    calls = (written(step.call.tool, step.call.arguments) for step in state.uncertain.values())
    notes = [*state.tool_notes, *(f"{call} failed, but may have taken effect." for call in calls)]
    return [*notes, *marked_as_left_out(list(_not_as_planned(state, written)), state.left_out)]


def _not_as_planned(state: RunState, written: _CallWriter) -> Iterator[str]:
    """The changes that an answer may claim, but that were left out, amended, or lost to fresh reads."""
    requests = [each for each in state.requests.values() if each.asked.changes]
    for step in state.steps.values() if requests else ():
        call = step.call
        if state.has_left_out and (step.changes or step.error == LEFT_OUT) and step.status == "skipped":
            yield f"{written(call.tool, call.arguments)} was not made. {step.error}"
        elif step.changes and step.finished and call.planned is not None:
            made = written(call.tool, call.arguments)
            yield f"{written(call.tool, call.planned)} was amended, and made as {made}."
    if state.finish and requests and requests[-1].expired:
        yield f"The changes of {requests[-1].asked.request} were not made, as fresh reads no longer lead to them."


def _step(step: StepRecord) -> Step:
    call = step.call
    return Step(
        id=call.step,
        title=call.title,
        tool=call.tool,
        arguments=call.arguments,
        status="undone" if step.undo == "done" else "running" if step.status == "retrying" else step.status,
        result=step.result,
        error=step.error,
        line=call.line,
        effect=call.effect,
        attempts=step.attempts,
        seconds=(step.ended - step.started).total_seconds() if step.started and step.ended else None,
    )


def request_of(request: RequestRecord, state: RunState) -> Request:
    asked = request.asked
    call = state.steps[asked.step].call if asked.step else None
    return Request(
        id=asked.request,
        kind=asked.about,
        message=visible(asked.message),
        plan=asked.plan,
        step=asked.step,
        tool=call.tool if call else None,
        arguments=call.arguments if call else None,
        untrusted=asked.details.get("untrusted", {}),
        changes=list(map(Change._of, asked.changes or ())),
    )
