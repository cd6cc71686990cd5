"""Going back over a run: replaying it and forking it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import SETTLED, locate, outcome_of
from surefoot.engine.state import PlanRecord, RunState, StepRecord, lineage, scope_of
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.compiler import Scope
from surefoot.evaluator.evaluation import Evaluation
from surefoot.limits import LimitExceeded, Limits
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import StepForms, ToolScope
from surefoot.util.english import suggest
from surefoot.values.codec import for_plan, same, size_of
from surefoot.values.preview import preview
from surefoot.values.types import marked_as_left_out

_NOT_COPIED = (
    *(e.RunWaiting, e.RunResumed, e.CancelAsked, e.RunFinished),
    *(e.UndoAsked, e.UndoStarted, e.UndoEnded, e.UndoFinished),
)
_BLANKS: dict[str, Any] = {
    "result": None,
    "error": "",
    "notes": [],
    "message": "",
    "text": "",
    "calls": [],
    "native": None,
}


async def replay(state: RunState, limits: Limits, steps: StepForms) -> None:
    """Evaluate the run's plans against its journal, and raise unless they end as they did."""
    if state.finish is None:
        raise SurefootError(f"Run {state.id} is {state.status}. Only a run that has ended can be replayed.")
    timeline = Timeline(state, "", noted_scope(state, steps), limits, state.start.inputs, strict=False)
    plans = timeline.plans
    if not plans or (recorded := plans[-1].end) is None or recorded.ending == "stopped":
        raise SurefootError(f"Run {state.id} was stopped before a plan ended, so there is no ending to replay to.")
    end = await timeline.catch_up()
    if isinstance(end, Ended) and end.ending == "answer":
        converted, answer = state.start.returns is not None, marked_as_left_out(end.values[0], state.left_out)
        matches = recorded.cause in ("answer", "goal", "steered", "left_out") or (
            recorded.ending == "answer" and (converted or same(answer, recorded.answer))
        )
    else:
        own = end.ending if isinstance(end, Ended) else "failed"
        matches = recorded.ending in ("rehearsed", own) or recorded.cause == "left_out"
    if not matches:
        raise SurefootError(f"The replay of run {state.id} ends otherwise than its journal says: {preview(end)}")


def fork_events(events: Sequence[e.Event], step_id: str) -> list[e.Event]:
    """The journal as it stood just before a step, with the outcomes of the steps then under way beside it."""
    state = RunState(events)
    if (step := state.steps.get(step_id)) is None:
        hint = suggest(str(step_id), state.steps, "Its steps")
        raise SurefootError(f"Run {state.id} has no step {step_id!r:.80}.{hint}")
    cut, around = step.call.seq, lineage(step_id)
    earlier = [each for each in state.steps.values() if each.call.seq < cut and each.id not in around]
    beside = {each.id for each in earlier if not 0 < each.end_seq < cut}
    plan_cut = max(cut, _accepted_at(state, step))
    subjects: dict[str, str] = {}  # Of requests, by id.

    def is_kept(event: e.Event) -> bool:
        subject = _subject(event, subjects)
        if isinstance(event, _NOT_COPIED) or (isinstance(event, e.StepDropped) and event.seq > cut):
            return False
        if event.seq < cut or not beside.isdisjoint(lineage(subject)):
            return True
        return isinstance(event, e.ToolsNoted) or (event.seq <= plan_cut and subject not in state.steps)

    kept = [replace(event) for event in events if is_kept(event)]
    kept[0] = replace(events[0], conversation=None, turn=0, yes=None)  # type: ignore[call-arg]
    for each in (state.steps[event.step] for event in kept if isinstance(event, e.StepStarted)):
        if each.unsettled or each.undo in ("done", "started"):
            why = "is in doubt" if each.unsettled else "has been undone"
            raise SurefootError(f"Step {each.id}, before the fork, {why}. Fork from it, or from an earlier step.")
    return [*kept, e.RunForked(source=state.id, step=step_id)]


def _accepted_at(state: RunState, step: StepRecord) -> int:
    """When its plan was accepted, which for a read that started from a draft is later than the step."""
    plans = state.plans.get(scope_of(step.id), [])
    return plans[step.call.plan - 1].accepted.seq if 0 < step.call.plan <= len(plans) else 0


def _subject(event: e.Event, of_requests: dict[str, str]) -> str:
    """The id of the step that an event is about, or a key that starts with it."""
    if isinstance(event, e.Decided | e.RequestWithdrawn):
        return of_requests[event.request]
    subject = getattr(event, "step", None) or getattr(event, "scope", None) or getattr(event, "key", "")
    if isinstance(event, e.Requested):
        of_requests[event.request] = subject
    return subject.removeprefix("result:")


def without_discarded(events: list[e.Event]) -> list[e.Event]:
    """The journal with nothing left of what was read or thought ahead of a plan that never came to it."""
    state = RunState(events)
    gone = state.hidden.keys() - {step.source for step in state.steps.values() if step.status != "discarded"}

    def blanked(event: e.Event) -> e.Event:
        subject = getattr(event, "step", None) or (event.key if isinstance(event, e.ModelReplied) else "")
        if gone.isdisjoint(lineage(subject)) or isinstance(event, e.Requested):
            return event
        if isinstance(event, e.StepReached):
            call = state.steps[event.step].call if event.step in gone else None
            return replace(
                event, arguments=call.arguments if call else {}, resource=call.resource if call else None, planned=None
            )
        return replace(event, **{name: blank for name, blank in _BLANKS.items() if getattr(event, name, None)})

    return list(map(blanked, events)) if gone else events


class Timeline:
    """The plans of one scope. `program` is the latest with its patches, and `names` are as it found or left them."""

    def __init__(
        self,
        state: RunState,
        scope: str,
        vocabulary: ToolScope,
        limits: Limits,
        inputs: Mapping[str, Any],
        strict: bool = True,
        ended_only: bool = False,
    ) -> None:
        self.program: Program | None = None
        self.names = first_scope(inputs, state)
        self._inputs = inputs  # It grows as earlier runs' names are recalled.
        self._bound_inputs = set(inputs)
        self._state = state
        self._scope = scope
        self._vocabulary = vocabulary
        self._limits = limits
        self._strict, self._ended_only = strict, ended_only
        self._included: list[int] = []
        self._evaluated = True

    @property
    def plans(self) -> list[PlanRecord]:
        plans = self._state.plans[self._scope]
        return [plan for plan in plans if not plan.void and (plan.end or not self._ended_only)]

    async def catch_up(self, checked: Checked | None = None) -> Ended | Failed | None:
        """`checked` is the newest plan, if that has been checked already. Gives its end, if that had to be replayed."""
        plans = self.plans
        numbers = [plan.accepted.number for plan in plans]
        for name in self._inputs.keys() - self._bound_inputs:
            self.names.names[name], self.names.data = (
                for_plan(value := self._inputs[name]),
                self.names.data + size_of(value),
            )
            self._bound_inputs.add(name)
        if numbers != self._included:
            if numbers[:-1] == self._included and plans and self._evaluated and not plans[-1].accepted.patches:
                self.program = Program.of(checked or self.check(plans[-1]), self.program)
            else:
                await self._rebuild(plans)
            self._included, self._evaluated = numbers, not plans
        if self._evaluated or not plans[-1].end or not self.program:
            return None
        self._evaluated = True
        return await self._replay(self.program)

    def unrecalled(self, carried: Iterable[str]) -> list[str]:
        """Those of earlier runs' names that this one has neither bound nor yet taken up."""
        return [name for name in carried if name not in self._bound_inputs and name not in self.names.names]

    def note_evaluated(self) -> None:
        self._evaluated = True

    async def _rebuild(self, plans: Sequence[PlanRecord]) -> None:
        self.program, self.names = None, first_scope(self._inputs, self._state)
        for plan in plans:
            if self.program and (place := plan.accepted.patches):
                self.program = self.program.patched(Place(**place), self.check(plan))
            else:
                self.program = Program.of(self.check(plan), self.program)
        for program in self.program.chain[:-1] if self.program else ():
            await self._replay(program)

    def check(self, plan: PlanRecord, strict: bool = True) -> Checked:
        accepted, place = plan.accepted, plan.accepted.patches
        within, ordered = bool(place and place["iteration"]), plan.author.orders_steps
        # What a tool declares of its results may have changed since, but the recorded ones have not.
        every_tool = {tool.name for tool in self._vocabulary.tools}
        setting = CheckContext(
            accepted.number, accepted.names, bool(place), within, within, ordered, misdeclared=every_tool
        )
        checked = check(accepted.text, self._vocabulary, self._limits, setting)
        if (problems := checked.problems) and strict and self._strict:
            fix = "Nothing is lost: resume it with the tools and settings that it had."
            raise SurefootError(f"Run {self._state.id} cannot go on, as its plan no longer fits: {problems[0]} {fix}")
        return checked

    async def _replay(self, program: Program) -> Ended | Failed:
        def outcome(call: Call) -> Outcome | None:
            # In stores of format 1, an earlier plan's step may have stood for this one's.
            earlier = partial(recorded, self._state, self._scope, 0, copy(call))
            return recorded(self._state, self._scope, program.number, call) or earlier()

        evaluation = Evaluation(program, self.names, self._limits, outcome, lenient=self._state.has_left_out)
        wanted = await run_through(evaluation)
        if evaluation.end is None:
            step = f"step {wanted[0].id} ({wanted[0].site.name})" if wanted else "a step"
            raise SurefootError(f"The journal of run {self._state.id} has no outcome for {step} with these arguments.")
        if isinstance(evaluation.end, Failed) and isinstance(error := evaluation.end.error, LimitExceeded):
            raise SurefootError(f"An earlier plan of run {self._state.id} cannot be retraced: {error} Nothing is lost.")
        return evaluation.end


async def run_through(evaluation: Evaluation) -> list[Call]:
    """Take it as far as recorded outcomes go, sharing the event loop. Gives the steps that it then wants."""
    try:
        while True:
            wanted, _ = evaluation.advance(may_pause=True)
            if not evaluation.is_paused:
                return wanted
            await asyncio.sleep(0)
    finally:
        evaluation.close()


def first_scope(inputs: Mapping[str, Any], state: RunState) -> Scope:
    scope = Scope(for_plan(dict(inputs)))
    scope.data = size = size_of(dict(inputs))
    scope.recorded_sizes = lambda: [size, *(outcome_of(s).size for s in state.steps.values() if s.status in SETTLED)]
    return scope


def recorded(state: RunState, scope: str, program: int, call: Call) -> Outcome | None:
    call.id = locate(state, scope, call, {}, program)
    step = state.whole(call.id) if call.id in state.steps else None
    return outcome_of(step) if step and step.status in SETTLED else None
