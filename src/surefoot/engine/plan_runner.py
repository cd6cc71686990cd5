"""Running the accepted plans of one goal: approval first, then the steps, then the record of how each plan ended."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.authors import MODEL, Author
from surefoot.engine import ahead, asking, egress, endings
from surefoot.engine.change_sets import described, foresee
from surefoot.engine.dispatcher import Dispatcher
from surefoot.engine.fresh_reads import read_again
from surefoot.engine.gate import Gate, requests_of
from surefoot.engine.jobs import Job
from surefoot.engine.misdeclared import Misdeclared
from surefoot.engine.rehearsal import Rehearsal
from surefoot.engine.repeats import Changes, Repeats
from surefoot.engine.replay import Timeline
from surefoot.engine.reruns import Rules
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import STEERED, PlanRecord, StepRecord
from surefoot.engine.step_runner import drop_open_steps, settle_changes
from surefoot.evaluator.calls import Call, Failed
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.check import CheckContext, Checked
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import CLOCK_STEP, RANDOM_STEP
from surefoot.plan.taint import Flows, Sources
from surefoot.protocols import Goal
from surefoot.values.preview import preview
from surefoot.values.types import NeedsResult

_GRACE_SECONDS = 1.0


class PlanRunner:
    def __init__(self, session: Session, aim: Goal, repeats: Repeats | None) -> None:
        setup = session.setup
        self.scope = aim.scope
        self.timeline = Timeline(session.state, aim.scope, setup.vocabulary, setup.limits, aim.inputs)
        self.dispatcher = Dispatcher(session, aim.scope)
        self._session = session
        self._state = session.state
        self._goal = aim
        self._plans = session.state.plans[aim.scope]
        first = repeats or Repeats(session.state, Changes(setup.catalog))
        self._rules = Rules(session.state, aim.scope, first, partial(self.timeline.check, strict=False))
        self._novelty = endings.Novelty(session.state, aim.scope)
        self._misdeclared = Misdeclared(session.state, setup.catalog, aim.scope)
        self._gate: Gate
        self._names_found: list[str] = []  # Before the latest plan bound any.
        self._is_approved_whole = False
        self._reaches_web = 0 < sum(tool._destination is not None for tool in setup.catalog) < len(setup.catalog)
        self._guards = any(tool.untrusted for tool in setup.catalog) or bool(
            aim.untrusted or aim.recalled or any(aim.carried.values())
        )

    async def catch_up(self) -> None:
        await self.timeline.catch_up()
        await self._misdeclared.catch_up()

    def setting(self, with_carried: bool = True) -> CheckContext:
        """The context in which the next plan is checked. A draft cannot wait for an earlier run's names."""
        ran = [plan.end for plan in self.timeline.plans if plan.end]
        place = ran[-1].place if ran and ran[-1].may_patch else None
        names = self.timeline.names.names
        names = {**dict.fromkeys(self.timeline.unrecalled(self._goal.carried)), **names} if with_carried else names
        setting = CheckContext(len(self._plans) + 1, names, misdeclared=self._misdeclared.names)
        return program.for_patch(Place(**place), setting) if place and (program := self.timeline.program) else setting

    def setting_details(self) -> dict[str, Any]:
        """What another process needs in order to check an edit."""
        setting = self.setting()
        names = {*setting.names, *(self._plans[-1].accepted.names if self._plans and not self._plans[-1].end else ())}
        details = {"names": sorted(names), "may_patch": setting.may_patch, "in_loop": setting.in_loop}
        rare = {"misdeclared": sorted(setting.misdeclared or ()), "in_function": setting.in_function}
        return details | {name: value for name, value in rare.items() if value}

    def start_draft(self, checked: Checked) -> None:
        """After a change, a plan may turn out to be a rerun, whose reads take their recorded results."""
        if not (self._plans and self._state.last_changes):
            self._start(Program.of(checked, self.timeline.program), None, draft=True)

    async def run(self, plan: PlanRecord) -> None:
        """Raises Suspended if it waits for a person."""
        await self.catch_up()
        program = self.timeline.program
        assert program
        authors = {each.accepted.number: frozenset(each.accepted.untrusted) for each in self._plans}
        flows = Flows(program, authors, inputs=self._goal.carried) if self._guards else None
        approval = self._state.approval_of(self.scope, plan.accepted.number)
        forked = self._state.fork.seq if self._state.fork else 0  # A fork does not inherit a yes to unseen changes.
        self._is_approved_whole = bool(approval and approval.asked.changes is None and approval.asked.seq > forked)
        self._names_found = self.setting_details()["names"] if self._state.start.approve != "never" else []
        if self._state.is_steered and approval and not approval.decided:
            await self._end_unrun(plan, "denied", STEERED, e.RequestWithdrawn(request=approval.asked.request))
            return
        if await self._may_repeat(plan, program, flows):
            return
        for hook in self._session.hooks:
            if objection := await hook.before_plan(plan, program, partial(self._rehearsal, program, flows)):
                await self._end_unrun(plan, "unsound", objection.reason, *objection.events)
                return
        if not await self._may_begin(plan, program, flows):
            return
        await read_again(self._session, self.scope)
        with ExitStack() as around:
            for hook in self._session.hooks:
                around.enter_context(hook.around_plan(plan, program))
            evaluation = self._start(program, flows, draft=False)
            await self.dispatcher.idle()
        if evaluation.end is None:
            if self._gate.waiting and self._gate.decided == self._state.decided:
                await self._ask(program, flows)
            raise Suspended
        self.timeline.note_evaluated()
        end = endings.ending_event(evaluation.end, program, self._state, self.scope, plan.accepted.number)
        may_replan = end.ending == "failed" and (self._state.start.plan is None or bool(self._state.start.model))
        await self.dispatcher.close(_GRACE_SECONDS if may_replan else 0)
        await settle_changes(self._session, self.scope)
        drop_open_steps(self._session, self.scope)
        if self._state.start.dry_run:
            end.changes = await self._change_set(program, flows)
            if isinstance(evaluation.end, Failed) or end.ending == "replan":
                endings.end_dry_run(self._state, end)
        elif self._state.has_left_out and not self.scope:
            is_cut = isinstance(evaluation.end, Failed) and isinstance(evaluation.end.error, NeedsResult)
            endings.end_without_some(self._session, self._goal, end, is_cut)
        if end.ending == "answer" and self._state.is_steered and not self.scope:
            end.ending, end.cause, end.shown = "replan", "steered", [preview(end.answer, 4000)]
            end.reason, end.answer = "A new message came before this answer was given:", None
        for hook in self._session.hooks:
            if end.ending == "answer":
                await hook.check_goal(self._goal, end)
        if end.ending == "answer" and not self._state.start.dry_run:
            endings.check_answer(self._state, self._goal, plan, end)
        for hook in self._session.hooks:
            if end.ending == "answer":
                await hook.review_answer(self._goal, plan, end)
        self._record(end, {call.id for call in evaluation.reached})

    # Before a plan runs

    async def _may_repeat(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        """If so, it has ended unrun, so that its author is asked once, and before any of its changes."""
        number, approval = plan.accepted.number, self._state.approval_of(self.scope, plan.accepted.number)
        rule, names = self._rule(number), (site.name for site in program.sites.values())
        if rule is None or not (rule.is_patch or any(map(rule.earlier.has, names))):
            return False
        later = (step for step in self._state.steps_in(self.scope) if step.call.seq > plan.accepted.seq)
        is_approved = approval and approval.decided and approval.decided.decision == "approve"
        if (approval and not is_approved) or any(
            step.call.effect != "read" for step in later if not _is_clock_or_chance(step)
        ):
            return False
        if is_approved or self._state.start.approve != "plan":
            await self._read_ahead(program, flows)
        if reason := await Rehearsal(self._session, self._goal, program, self._rule).repeats(number):
            await self._end_unrun(plan, "repeats", reason)
        return reason is not None

    async def _read_ahead(self, program: Program, flows: Flows | None) -> None:
        """What a plan reads first may decide which changes it makes."""
        if any(site.access.early for site in program.sites.values()):
            self._start(program, flows, draft=True)
            await self.dispatcher.idle()

    async def _end_unrun(self, plan: PlanRecord, ending: str, reason: str, *before: e.Event) -> None:
        await self.dispatcher.close()
        drop_open_steps(self._session, self.scope)
        end = e.PlanEnded(scope=self.scope, number=plan.accepted.number, ending=ending, reason=reason)
        self._record(end, set(), *before)

    async def _rehearsal(self, program: Program, flows: Flows | None) -> Rehearsal:
        if self._state.start.approve != "plan":
            await self._read_ahead(program, flows)
        return Rehearsal(self._session, self._goal, program, self._rule)

    # Approval

    async def _may_begin(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        """Mostly a plan just begins, and is asked about when it comes to a change. False if it has ended unrun."""
        start, number = self._state.start, plan.accepted.number
        if not (self._state.approval_of(self.scope, number) or plan.author.approves or start.approve == "never"):
            if start.yes and (start.approve == "plan" or (program.changes and not start.dry_run)):
                self._session.request(f"plan:{self.scope}{number}", "plan", "Run this plan?", plan=plan.accepted.text)
            elif start.approve == "plan":
                self._gate = Gate(self._session, plan.accepted.seq)
                await self._ask(program, flows, is_first=True)
        if (approval := self._state.approval_of(self.scope, number)) is None:
            return True
        if (decided := approval.decided) is None:
            raise Suspended
        if decided.decision == "edit":
            await self._end_unrun(plan, "edited", "A person edited the plan.")
        elif decided.decision == "deny":
            await self._end_unrun(plan, "denied", decided._denial("the plan"))
        return decided.decision == "approve"

    def _asks_for_changes(self, job: Job, writer: int) -> bool:
        """To write a plan in place of another is to approve its own calls. In stores of format 1, so was any yes."""
        start = self._state.start
        if start.approve == "never" or start.yes or (self._author(writer).approves and job.tool and not job.nested):
            return start.dry_run
        return not self._is_approved_whole

    async def _change_set(self, program: Program, flows: Flows | None) -> list[dict[str, Any]]:
        sites, private = {site.label: site for site in program.sites.values()}, self._private(program)

        def job_for(call: Call) -> Job:
            own = replace(call, site=sites[call.site.label], statement=None)  # A rehearsal may have its own tree.
            return self._with_rules(Job.of(own), own, program, flows, private)

        rehearsal, gate = partial(Rehearsal, self._session, self._goal, program, self._rule), self._gate
        calls = await foresee(self._session, rehearsal, job_for, gate.waiting, gate.rulings)
        rule, done = self._rule(self._plans[-1].accepted.number), []
        if rule and rule.rerun and not (rule.is_patch or requests_of(self._state, self.scope)):
            done = [self._state.whole(step.source or step.id) for step in rule.rerun.changes if step.changes]
        return await described(self._session, calls, gate.rulings, [step for step in done if step.finished])

    async def _ask(self, program: Program, flows: Flows | None, is_first: bool = False) -> None:
        if any(request.decided is None for request in requests_of(self._state, self.scope)):
            return
        changes = await self._change_set(program, flows)
        if not (changes or is_first) or self._state.is_steered:
            return
        asked = asking.request_for(self._state, self._goal, changes, self._gate.waiting.values(), is_first)
        if asked.about == "plan":
            asked.details = self.setting_details() | {"flows": [str(flow) for flow in flows.guarded()] if flows else []}
            asked.details["names"] = self._names_found
        await asking.ask(self._session, self.scope, asked)

    # Steps

    def _start(self, program: Program, flows: Flows | None, draft: bool) -> Evaluation:
        evaluation = Evaluation(
            program,
            self.timeline.names,
            self._session.setup.limits,
            partial(self.dispatcher.recorded, program.number),
            draft,
            self._state.has_left_out,
        )
        self._gate = Gate(self._session, self._plans[-1].accepted.seq if self._plans else 0)
        self.dispatcher.start(evaluation, partial(self._job, program, flows, self._private(program), draft))
        return evaluation

    def _private(self, program: Program) -> Flows | None:
        seen = {number: self._private_seen(number) for number in range(1, len(self._plans) + 2) if self._reaches_web}
        return Flows(program, seen, egress.private_sources) if self._reaches_web else None

    def _job(self, program: Program, flows: Flows | None, private: Flows | None, draft: bool, call: Call) -> Job | None:
        tool = call.site.tool
        if draft and self._guards and tool and tool.guarded:
            return None
        job = Job.of(call)
        for hook in self._session.step_hooks:
            if not hook.prepare_step(job, draft):
                return None
        job = self._with_rules(job, call, program, flows, private)
        return None if draft and job.carries and (job.nested or (tool and tool._destination)) else job

    def _with_rules(self, job: Job, call: Call, program: Program, flows: Flows | None, private: Flows | None) -> Job:
        site, tool, writer = call.site, call.site.tool, program.writer_of(call.statement, call.id)
        job.repeats, job.gate = self._rule(writer), self._gate
        job.asks_for_changes = self._asks_for_changes(job, writer)
        if private and (tool is None or tool._destination or job.nested):
            job.carries = private.carried(site) | private.seen_by(writer)
        if flows and tool:
            given = (name for name in tool.guarded if name in call.arguments)
            job.suspect = {name: sources for name in given if (sources := flows.into(site, name))}
            job.untrusted = flows.into(site)
        elif tool is None:
            job.untrusted = flows.into(site) if flows else frozenset()
            job.expected = self._goal.expected
            if not self.scope and self._session.may_speak and site in program.answering and not call.in_try:
                job.speak = partial(self._speak, job.id)
            job.is_shown_whole = bool(site.form and site.form.shown_whole and site.access.changes)
            job.is_shown_whole &= not self._state.start.dry_run
        return job

    def _speak(self, step_id: str, text: str) -> None:
        """An answer may report changes, so none of it goes out before they are made."""
        if self._session.speech and self.dispatcher.is_first(step_id) and not self._state.is_steered:
            self._session.speech.say(text)

    def _private_seen(self, number: int) -> Sources:
        """What a plan's writer had seen, and may have copied into it. A briefing counts once a page may have spoken."""
        accepted = self._plans[number - 1].accepted if number <= len(self._plans) else None
        end, catalog = self._plans[number - 2].end if number > 1 else None, self._session.setup.catalog
        used = (
            {step.call.tool for step in self._state.steps_in(self.scope) if step.call.seq < end.seq} if end else set()
        )
        if number > 1 or self._goal.untrusted or (accepted and accepted.untrusted):
            used |= {tool.name for tool in catalog if tool.briefing}
        return self._goal.carries.union(
            name for name in used if (tool := catalog.named(name)) and not tool._destination
        )

    def _rule(self, number: int) -> Repeats | None:
        """For the plan with this number, which may still be a draft."""
        return None if self._author(number).sees_world else self._rules.of(number)

    def _author(self, number: int) -> Author:
        return self._plans[number - 1].author if number <= len(self._plans) else MODEL

    # Endings

    def _record(self, end: e.PlanEnded, reached: set[str], *before: e.Event) -> None:
        previous = self._plans[-2].end if len(self._plans) > 1 else None
        end.ahead = ahead.steps_ahead(self._state, self.scope, previous, reached)
        end.progress = end.ending != "answer" and self._novelty.since(previous.seq if previous else 0)
        self._session.record(*before, *ahead.discards_at(self._state, end, previous), end, commit=True)

    def discards(self, new: Checked) -> list[e.StepDropped]:
        ran = [plan.end for plan in self.timeline.plans if plan.end]
        return ahead.discards_before(self._state, ran[-1], new) if ran else []


def _is_clock_or_chance(step: StepRecord) -> bool:
    return step.call.effect == "built-in" and step.call.tool in (CLOCK_STEP, RANDOM_STEP)
