"""Evaluating a plan before it runs, with stand-ins for the results that are not yet known."""

from collections.abc import Callable

from surefoot.engine.jobs import Job, outcome_of
from surefoot.engine.repeats import Repeats, question
from surefoot.engine.replay import Timeline, recorded
from surefoot.engine.session import Session
from surefoot.engine.situation import Goal
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.program import Program
from surefoot.values.unknown import NeedsResult, Unknown

RuleFor = Callable[[int], Repeats | None]  # By a plan's number.
_MOST_LISTED = 20


class Rehearsal:
    """Of a scope's latest plan. Steps that have an outcome keep it. It stops where an unknown result would matter."""

    def __init__(self, session: Session, aim: Goal, program: Program, rule_for: RuleFor) -> None:
        setup = session.setup
        # Evaluating a plan may change the objects that it finds bound, so those are made anew from the earlier plans.
        timeline = Timeline(session.state, aim.scope, setup.vocabulary, setup.limits, aim.inputs)
        if any(plan.accepted.names for plan in timeline.plans if plan.accepted.number >= program.number):
            timeline.catch_up()
        self.program = timeline.program or program
        self._names = timeline.names
        self._session = session
        self._scope = aim.scope
        self._rule_for = rule_for

    def run(self, stand_in: Callable[[Call], Outcome]) -> Ended | Failed | None:
        def outcome(call: Call) -> Outcome:
            if known := recorded(self._session.state, self._scope, call):
                return known
            rule = self._rule_for(call.site.plan)
            source = rule and rule.source(Job.of(call), peek=True)
            return outcome_of(source) if source else stand_in(call)

        evaluation = Evaluation(self.program, self._names, self._session.setup.limits, outcome)
        evaluation.advance()
        evaluation.close()
        return evaluation.end

    def repeats(self, number: int) -> str | None:
        """What the author of this plan must be asked, if any of its calls may repeat a finished change."""
        found: list[str] = []
        changes = 0

        def note(job: Job) -> None:
            nonlocal changes
            if (rule := self._rule_for(job.plan)) and (earlier := rule.repeated(job, follows_change=changes > 0)):
                where = f"line {job.line}" if job.plan == number else f"line {job.line} of plan {job.plan}"
                found.append(f"- {where}: {question(job, earlier)}")
            else:
                changes += job.changes

        def stand_in(call: Call) -> Outcome:
            reached.add(call.site.label)
            note(Job.of(call))
            return Outcome(Unknown(call.id))

        reached: set[str] = set()
        end, rule = self.run(stand_in), self._rule_for(number)
        if rule and isinstance(end, Failed) and isinstance(end.error, NeedsResult) and end.place:
            # Past that point, only the text can tell.
            for use in rule.uses.values() if end.place.plan == number else ():
                site = use.site
                if site.tool and site.line >= end.place.line and site.label not in reached and not use.in_loop:
                    unknown = {name: Unknown(site.label) for name in site.parameters or ()}
                    arguments = {name: use.constants.get(name, repr(each)) for name, each in unknown.items()}
                    job = Job.of(Call(self._scope + site.label, site, arguments))
                    if not (rule.rerun and rule.rerun.earlier_id(job.id)):
                        note(job)
        if not found:
            return None
        more = [f"- and {len(found) - _MOST_LISTED:,} more"] if len(found) > _MOST_LISTED else []
        advice = "Write the plan again. Leave out what is done, and write again(call) for a call that is meant anew."
        return "\n".join(["It may repeat changes that have been made:", *found[:_MOST_LISTED], *more, advice])
