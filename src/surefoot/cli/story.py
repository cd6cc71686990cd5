"""A run told from its journal: why each step ran, with what, and what came of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from surefoot import events as e
from surefoot.cli import changes
from surefoot.cli.streams import numbered
from surefoot.engine.state import RequestRecord, RunState, StepRecord, scope_of
from surefoot.formatting import duration, lines_of, moment, spending, whole, whole_call
from surefoot.narration import (
    answer_title,
    around_changes,
    caveat_of,
    error_of,
    followed,
    heading,
    plan_name,
    remarks,
    standing,
    state_of,
    step_call,
    time_of,
    verdict,
    what_was_said,
)
from surefoot.util.english import counted
from surefoot.values.preview import call_text, preview

_VALUE = 400  # Characters.


class Story:
    """The text of `surefoot show`."""

    def __init__(self, state: RunState, events: Sequence[e.Event]) -> None:
        self._state = state
        self._events = events
        self._requests = {request.asked.request: request for request in state.requests.values()}
        self._requests_by_step: defaultdict[str | None, list[RequestRecord]] = defaultdict(list)
        for request in state.requests.values():
            self._requests_by_step[request.asked.step].append(request)

    def lines(self) -> Iterator[str]:
        yield from self._opening()
        told: set[str] = set()
        early: defaultdict[str, list[StepRecord]] = defaultdict(list)  # Started while their plan was being written.
        accepted: dict[str, int] = {}
        started = {event.step for event in self._events if isinstance(event, e.StepStarted)}
        for event in self._events:
            if type(event) is e.StepReached and event.step in started:
                continue  # It is told where it starts, after the yes that it has waited for.
            if isinstance(event, e.StepReached) and event.step not in told:
                told.add(event.step)
                step, scope = self._state.steps[event.step], scope_of(event.step)
                if self._is_planned(scope) and event.plan > accepted.get(scope, 0):
                    early[scope].append(step)
                else:
                    yield from self._step(step)
            elif isinstance(event, e.PlanAccepted):
                accepted[event.scope] = event.number
                yield from self._plan(event)
                for step in early.pop(event.scope, ()):
                    yield from self._step(step)
            else:
                yield from self._aside(event)
        for step in (step for steps in early.values() for step in steps):
            yield from self._step(step)
        yield from self._closing()

    def _is_planned(self, scope: str) -> bool:
        return not scope or self._state.steps[scope[:-1]].call.tool in ("subplan", "achieve", "timed")

    def _opening(self) -> Iterator[str]:
        start = self._state.start
        yield f"Run {self._state.id}: {standing(self._state.status, caveat_of(self._state))}"
        yield f"Started: {moment(start.time)}"
        if self._state.scope:
            yield f"Scope: {self._state.scope}"
        if start.conversation:
            yield f"Conversation: {start.conversation}, turn {start.turn}"
        if start.goal:
            yield f"Goal: {start.goal}"
        for name, file in start.attachments.items():
            yield f"Attached: {file}, as {name}"
        if after := followed(self._state):
            yield f"Follows: run {after}"
        if models := dict.fromkeys(reply.model for reply in self._state.replies.values()):
            yield f"Models: {', '.join(models)}"

    def _plan(self, plan: e.PlanAccepted) -> Iterator[str]:
        yield ""
        yield f"{heading(plan)}, at {moment(plan.time)}"
        if plan.number > 1 and (end := self._state.plans[plan.scope][plan.number - 2].end):
            yield f"  Brought by plan {end.number} ({end.ending}): {end.reason}"
        yield from (margin + line for margin, line in numbered(plan.text))

    def _step(self, step: StepRecord) -> Iterator[str]:
        call, scope = step.call, scope_of(step.id)
        attempts = counted(step.attempts, "attempt") if step.attempts > 1 else ""
        started = f"at {moment(step.started)}" if step.started else ""
        yield f"  Step {step.id}: {', '.join(filter(None, [state_of(step), started, time_of(step), attempts]))}"
        if self._is_planned(scope):
            title = f": {call.title}" if call.title else ""
            yield f"    why:    {plan_name(scope, call.plan).lower()}, line {call.line}{title}"
        else:
            yield f"    why:    chosen by the executor of step {scope[:-1]}"
        requests = self._requests_by_step[step.id]
        is_asked = any(request.decided is None for request in requests)
        text = whole_call(call.tool, call.arguments) if is_asked else step_call(step, _VALUE)
        yield f"    call:   {text}"
        if call.planned is not None:
            yield f"    amends: {call_text(call.tool, call.planned, _VALUE)}"
        for request in requests:
            for name, sources in request.asked.details.get("untrusted", {}).items():
                yield f"    note:   {name!r} may derive from untrusted {' and '.join(sources)}"
            yield f"    asked:  {_settlement(request)}"
        if step.source:
            yield f"    reuses: step {step.source}"
        if step.error:
            yield f"    error:  {error_of(step)}"
        elif (step.finished or step.source) and step.status != "discarded":
            yield f"    result: {preview(step.result, _VALUE)}"
        if step.undo_error:
            yield f"    not undone: {step.undo_error}"

    def _aside(self, event: e.Event) -> Iterator[str]:
        match event:
            case e.Requested() if event.changes and (request := self._requests.get(event.request)):
                yield from self._change_set(request)
            case e.Requested(step=None) if request := self._requests.get(event.request):
                yield f"  {event.message} Request {_settlement(request)}"
            case e.CancelAsked() | e.UndoAsked():
                yield f"{event.by} asked to {event.kind.removesuffix('_asked')} it, at {moment(event.time)}."
            case _:
                yield from (f"  {line}" for line in remarks(event, self._state))

    def _change_set(self, request: RequestRecord) -> Iterator[str]:
        """While it is open, all of it. Later, long values are cut as those of steps are."""
        shown = changes.changes_of(request.asked)
        yield f"  Request {_settlement(request)}"
        if "renews" not in request.asked.details:
            see_more = "--jsonl has all of it." if request.decided else None
            yield from (f"  {line.margin}{line.text}" for line in changes.lines(shown, see_more))
        for words in filter(None, around_changes(request.asked)):
            yield from (f"    {line}" for line in lines_of(words))
        choices = request.decided.value if request.decided and request.decided.decision == "approve" else None
        if choices and "only" in choices:
            kept = set(choices["only"])
            left_out = (change for change in shown if change.id not in kept and not change.done)
            yield from (f"    left out: {change.id}  {change.summary}" for change in left_out)

    def _closing(self) -> Iterator[str]:
        state = self._state
        yield ""
        if (finish := state.finish) and finish.error:
            yield f"{'Note' if finish.status == 'done' else 'Error'}: {finish.error}"
        if finish and (finish.answer is not None or not finish.error):
            yield f"{answer_title(state)}: {preview(finish.answer, 10 * _VALUE)}"
        yield from (f"Note: {note}" for note in state.tool_notes)
        yield f"Used: {counted(state.steps_taken, 'step')} in {duration(state.seconds)}, {spending(state.usage)}"


def _settlement(request: RequestRecord) -> str:
    asked, decided = request.asked, request.decided
    name = f"{asked.request} ({asked.about.replace('_', ' ')})"
    if decided is None:
        return f"{name} has waited since {moment(asked.time)}"
    if renewed := asked.details.get("renews"):
        return f"{name} had the same changes after fresh reads, so the yes to {renewed} stood: {verdict(decided)}"
    said = "" if (value := what_was_said(decided)) is None else f": {whole(value)}"
    return f"{name} was {verdict(decided)} at {moment(decided.time)}{said}"
