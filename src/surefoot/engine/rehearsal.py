"""Evaluating a plan before it runs, with stand-ins for the results that are not yet known."""

from collections.abc import Callable, Hashable

from surefoot.engine.jobs import Job, outcome_of
from surefoot.engine.repeats import Repeats, question
from surefoot.engine.replay import Timeline, recorded, run_through
from surefoot.engine.session import Session
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.program import Program
from surefoot.protocols import Goal
from surefoot.values.preview import call_text
from surefoot.values.types import MARK, NeedsResult, Unknown

RuleFor = Callable[[int], Repeats | None]  # By a plan's number.
_MOST_LISTED = 20


class Rehearsal:
    """Of a scope's latest plan. Steps that have an outcome keep it. It stops where an unknown result would matter."""

    def __init__(self, session: Session, aim: Goal, program: Program, rule_for: RuleFor) -> None:
        setup = session.setup
        # Evaluating a plan may change the objects that it finds bound, so those are made anew from the earlier plans.
        self._timeline = Timeline(session.state, aim.scope, setup.vocabulary, setup.limits, aim.inputs)
        self.program = program
        self._session = session
        self._scope = aim.scope
        self._rule_for = rule_for

    async def run(self, stand_in: Callable[[Call], Outcome], lenient: bool = False) -> Ended | Failed | None:
        timeline, state = self._timeline, self._session.state
        lists_skipped = lenient
        if any(plan.accepted.names for plan in timeline.plans if plan.accepted.number >= self.program.number):
            await timeline.catch_up()
        self.program = timeline.program or self.program

        def outcome(call: Call) -> Outcome:
            known = recorded(state, self._scope, self.program.number, call)
            if known and not (lists_skipped and state.start.dry_run and state.steps[call.id].status == "skipped"):
                return known
            rule = self._rule_for(self.program.writer_of(call.statement, call.id))
            source = rule and rule.source(Job.of(call), peek=True)
            return outcome_of(source) if source else stand_in(call)

        lenient |= state.has_left_out
        evaluation = Evaluation(self.program, timeline.names, self._session.setup.limits, outcome, lenient=lenient)
        await run_through(evaluation)
        return evaluation.end

    async def repeats(self, number: int) -> str | None:
        """What the author of this plan must be asked, if any of its calls may repeat a finished change."""
        found: list[str] = []
        reached: set[str] = set()
        by_patch: set[Hashable] = set()  # What it does beyond its own statement, which the rest may do as well.
        changes = 0

        def stand_in(call: Call, plan: int | None = None) -> Outcome:
            nonlocal changes
            job, plan = Job.of(call), plan or self.program.writer_of(call.statement, call.id)
            reached.add(call.site.label)
            where = f"Line {job.line}" if job.plan == number else f"Line {job.line} of plan {job.plan}"
            if (rule := self._rule_for(plan)) and (earlier := rule.repeated(job, follows_change=changes > 0)):
                found.append(f"{where}: {question(job, earlier)}")
            elif rule and job.changes:
                changes, signature = changes + 1, rule.earlier.signature(job.name, job.arguments)
                if plan == number and rule.is_patch and not (job.again or rule.is_retry(job)):
                    by_patch.add(signature)
                elif plan != number and signature in by_patch:
                    found.append(
                        f"{where}: {call_text(job.name, job.arguments)} would follow the same call in the patch."
                    )
            return Outcome(Unknown(call.id))

        end, rule = await self.run(stand_in), self._rule_for(number)
        if rule and isinstance(end, Failed) and isinstance(end.error, NeedsResult) and end.place:
            # Past that point, only the text can tell.
            for use in rule.uses.values() if end.place.plan == number else ():
                site, step_id = use.site, self._scope + use.site.label
                is_new = site.label not in reached and not (rule.rerun and rule.rerun.earlier_id(step_id))
                if is_new and site.tool and site.line >= end.place.line and not use.in_loop:
                    stand_in(Call(step_id, site, dict.fromkeys(site.parameters or (), MARK) | use.constants), number)
        if not found:
            return None
        more = [f"There are {len(found) - _MOST_LISTED:,} more."] if len(found) > _MOST_LISTED else []
        advice = "Leave out what is done. Write again(call) only for a change that is meant on top of the earlier one."
        return " ".join(["It may repeat changes that have been made.", *found[:_MOST_LISTED], *more, advice])
