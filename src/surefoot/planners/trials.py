"""Trying a candidate plan before it is chosen: its reads are made, and its other calls are only noted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Job, step_error
from surefoot.engine.replay import Timeline, run_through
from surefoot.engine.session import Situation
from surefoot.engine.state import TRIED, StepRecord
from surefoot.engine.step_runner import perform_all
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.check import Checked
from surefoot.plan.program import Program
from surefoot.tools.arguments import with_defaults
from surefoot.tools.names import digest
from surefoot.values.codec import encode, plain, same
from surefoot.values.types import MARK, Unknown

_MOST_GUESSES = 1000  # A loop may wait for a result that a trial never has.


@dataclass
class Trial:
    """What came of trying a plan."""

    end: Ended | Failed | None = None
    reads: dict[str, StepRecord] = field(default_factory=dict)  # By id, in the plan's order.
    unmade: list[Job] = field(default_factory=list)  # Changes, steps for a model or a person, and what depends on them.


async def try_out(situation: Situation, checked: Checked) -> Trial:
    """Evaluate a plan as far as reads take it. Those that the run has made for another candidate are not made again."""
    session, aim = situation.session, situation.aim
    inputs = dict(aim.inputs)
    if carried := [name for name in aim.carried if name not in inputs and name in checked.plan.text]:
        for hook in session.hooks:
            inputs |= await hook.recall(carried)
    while True:
        # A plan may change the objects that it finds bound, so each evaluation has its own.
        timeline = Timeline(session.state, aim.scope, situation.tools, situation.limits, inputs)
        await timeline.catch_up()
        attempt = _Attempt(situation)
        program = Program.of(checked, timeline.program)
        evaluation = Evaluation(program, timeline.names, situation.limits, attempt.outcome)
        wanted = {job.id: job for job in map(attempt.job_for, await run_through(evaluation))}
        if evaluation.end or not wanted:
            attempt.trial.end = evaluation.end
            return attempt.trial
        await perform_all(session, list(wanted.values()))
        # The plan that is chosen makes its own reads, so these are no part of what the run has done.
        steps = (session.state.steps[step_id] for step_id in wanted)
        session.record(*(e.StepDropped(step=step.id, status="discarded", reason=step.error) for step in steps))


class _Attempt:
    """One evaluation, with the reads that have been made so far."""

    def __init__(self, situation: Situation) -> None:
        self.trial = Trial()
        self._situation = situation
        self._guesses = 0

    def job_for(self, call: Call) -> Job:
        job = Job.of(call)
        job.is_trial = True
        identity = digest(f"{self._situation.key} {job.name} {encode(job.arguments)}")
        job.id = f"{self._situation.aim.scope}{job.plan}.0{TRIED}{identity[:10]}"
        return job

    def outcome(self, call: Call) -> Outcome | None:
        job, state = self.job_for(call), self._situation.session.state
        if not (call.site.access.early and self._may_make(job)):
            job.arguments = plain(with_defaults(job.tool, job.arguments) if job.tool else job.arguments)
            self.trial.unmade.append(job)
            return self._stand_in(job, job.arguments)
        changes = [each.arguments for each in self.trial.unmade if each.changes]
        for change in reversed(changes):
            if any(name in change and same(change[name], value) for name, value in job.arguments.items()):
                return self._stand_in(job, change)  # It reads back what would have been changed.
        if job.id not in state.steps or state.steps[job.id].status != "discarded":
            return None
        step = state.whole(job.id)
        if not step.finished and changes:
            return self._stand_in(job, {})  # It may be reading what a change would have made.
        self.trial.reads[job.id] = step
        if step.finished and not step.error:  # A result may have failed its tool's check.
            return Outcome(step.result, size=step.size)
        return Outcome(error=step_error(step.id, step.error or "", step.types))

    def _may_make(self, job: Job) -> bool:
        """Only a read that nobody need look at first, and that sends nothing out."""
        if any(each.name == "ask" for each in self.trial.unmade):
            return False  # It may be what the person is asked about.
        tool = job.tool
        is_plain = not (job.nested or (tool and (tool.guarded or tool._destination)) or MARK in encode(job.arguments))
        return is_plain and all(hook.prepare_step(job, True) for hook in self._situation.session.hooks)

    def _stand_in(self, job: Job, given: Mapping[str, Any]) -> Outcome:
        """A record has its declared fields, so that plans which read different ones can be told apart."""
        if not (job.tool and (record := job.tool._result).is_closed):
            return Outcome(Unknown(job.name, self._guess))
        kind = record.title or job.name
        return Outcome({name: given.get(name, Unknown(f"{kind}.{name}", self._guess)) for name in record.fields})

    def _guess(self, step: str) -> bool:
        self._guesses += 1
        return self._guesses < _MOST_GUESSES
