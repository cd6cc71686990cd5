"""From the plans in a journal to programs and names. State is never stored: it comes from evaluating the text again."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from surefoot.engine.jobs import SETTLED, locate, outcome_of
from surefoot.engine.state import PlanRecord, RunState
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.evaluator.functions import Scope
from surefoot.limits import LimitExceeded, Limits
from surefoot.plan.check import Checked, Setting, check
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import Vocabulary
from surefoot.values.codec import encode, for_plan


class Timeline:
    """The plans of one scope. `program` is the latest with its patches, and `names` are as it found or left them."""

    def __init__(
        self,
        state: RunState,
        scope: str,
        vocabulary: Vocabulary,
        limits: Limits,
        inputs: Mapping[str, Any],
        strict: bool = True,
    ) -> None:
        self.program: Program | None = None
        self.names = first_scope(inputs)
        self._inputs = inputs
        self._state = state
        self._scope = scope
        self._vocabulary = vocabulary
        self._limits = limits
        self._strict = strict
        self._included: list[int] = []
        self._evaluated = True

    @property
    def plans(self) -> list[PlanRecord]:
        return [plan for plan in self._state.plans[self._scope] if not plan.void]

    def catch_up(self, checked: Checked | None = None) -> Ended | Failed | None:
        """`checked` is the newest plan, if that has been checked already. Gives its end, if that had to be replayed."""
        plans = self.plans
        numbers = [plan.accepted.number for plan in plans]
        if numbers != self._included:
            if numbers[:-1] == self._included and plans and self._evaluated and not plans[-1].accepted.patches:
                self.program = Program.of(checked or self.check(plans[-1]), self.program)
            else:
                self._rebuild(plans)
            self._included, self._evaluated = numbers, not plans
        if self._evaluated or not plans[-1].end or not self.program:
            return None
        self._evaluated = True
        return self._replay(self.program)

    def note_evaluated(self) -> None:
        self._evaluated = True

    def _rebuild(self, plans: Sequence[PlanRecord]) -> None:
        self.program, self.names = None, first_scope(self._inputs)
        for plan in plans:
            if self.program and (place := plan.accepted.patches):
                self.program = self.program.patched(Place(**place), self.check(plan))
            else:
                self.program = Program.of(self.check(plan), self.program)
        for program in self.program.chain[:-1] if self.program else ():
            self._replay(program)

    def check(self, plan: PlanRecord, strict: bool = True) -> Checked:
        accepted, place = plan.accepted, plan.accepted.patches
        in_loop, ordered = bool(place and place["iteration"]), accepted.author == "solver"
        setting = Setting(accepted.number, accepted.names, bool(place), in_loop, ordered)
        checked = check(accepted.text, self._vocabulary, self._limits, setting)
        # What a tool declares of its results may have changed since, but the recorded ones have not.
        problems = [problem for problem in checked.problems if problem.code != "unknown-field"]
        if problems and strict and self._strict:
            fix = "Nothing is lost: resume it with the tools and settings that it had."
            raise SurefootError(f"Run {self._state.id} cannot go on, as its plan no longer fits: {problems[0]} {fix}")
        return checked

    def _replay(self, program: Program) -> Ended | Failed:
        def outcome(call: Call) -> Outcome | None:
            # In stores of format 1, an earlier plan's step may have stood for this one's.
            earlier = partial(recorded, self._state, self._scope, 0, copy(call))
            return recorded(self._state, self._scope, program.number, call) or earlier()

        evaluation = Evaluation(program, self.names, self._limits, outcome)
        wanted, _ = evaluation.advance()
        if evaluation.end is None:
            evaluation.close()
            step = f"step {wanted[0].id} ({wanted[0].site.name})" if wanted else "a step"
            raise SurefootError(f"The journal of run {self._state.id} has no outcome for {step} with these arguments.")
        if isinstance(evaluation.end, Failed) and isinstance(error := evaluation.end.error, LimitExceeded):
            raise SurefootError(f"An earlier plan of run {self._state.id} cannot be retraced: {error} Nothing is lost.")
        return evaluation.end


def first_scope(inputs: Mapping[str, Any]) -> Scope:
    scope = Scope()
    scope.names, scope.data = for_plan(dict(inputs)), len(encode(dict(inputs)))
    return scope


def recorded(state: RunState, scope: str, program: int, call: Call) -> Outcome | None:
    call.id = locate(state, scope, call, {}, program)
    step = state.whole(call.id) if call.id in state.steps else None
    return outcome_of(step) if step and step.status in SETTLED else None
