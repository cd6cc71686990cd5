"""Running the accepted plans of one goal: approval first, then the steps, then the record of how each plan ended."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.authors import MODEL, Author
from surefoot.engine import egress
from surefoot.engine.dispatcher import Dispatcher
from surefoot.engine.endings import Novelty, ending_event, refuse_answer
from surefoot.engine.jobs import Job
from surefoot.engine.misdeclared import Misdeclared
from surefoot.engine.rehearsal import Rehearsal
from surefoot.engine.repeats import Changes, Repeats
from surefoot.engine.replay import Timeline
from surefoot.engine.reruns import Rules
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import STEERED, VOID, PlanRecord, StepRecord
from surefoot.engine.step_runner import drop_open_steps, settle_changes
from surefoot.evaluator.calls import Call, Failed
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.check import CheckContext, Checked
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import CLOCK_STEP, RANDOM_STEP
from surefoot.plan.taint import Flows, Sources
from surefoot.protocols import Goal
from surefoot.values.codec import plain
from surefoot.values.preview import call_text, clip, preview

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
        self._novelty = Novelty(session.state, aim.scope)
        self._misdeclared = Misdeclared(session.state, setup.catalog, aim.scope)
        self._reaches_web = 0 < sum(tool._destination is not None for tool in setup.catalog) < len(setup.catalog)
        self._guards = any(tool.untrusted for tool in setup.catalog) or bool(
            aim.untrusted or aim.recalled or any(aim.carried.values())
        )

    def setting(self, with_carried: bool = True) -> CheckContext:
        """The context in which the next plan is checked. A draft cannot wait for an earlier run's names."""
        ran = [plan.end for plan in self.timeline.plans if plan.end]
        place = ran[-1].place if ran and ran[-1].may_patch else None
        names = self.timeline.names.names
        names = {**dict.fromkeys(self.timeline.unrecalled(self._goal.carried)), **names} if with_carried else names
        setting = CheckContext(len(self._plans) + 1, names, misdeclared=self._misdeclared.names())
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
        await self.timeline.catch_up()
        program = self.timeline.program
        assert program
        authors = {each.accepted.number: frozenset(each.accepted.untrusted) for each in self._plans}
        flows = Flows(program, authors, inputs=self._goal.carried) if self._guards else None
        approval = self._state.requests.get(f"plan:{self.scope}{plan.accepted.number}")
        if self._state.is_steered and approval and not approval.decided:
            await self._end_unrun(plan, "denied", STEERED, e.RequestWithdrawn(request=approval.asked.request))
            return
        if await self._may_repeat(plan, program, flows):
            return
        for hook in self._session.hooks:
            if objection := await hook.before_plan(plan, program, partial(self._rehearsal, program, flows)):
                await self._end_unrun(plan, "unsound", objection.reason, *objection.events)
                return
        if self._needs_approval(plan, program) and not await self._approved(plan, program, flows):
            return
        with ExitStack() as around:
            for hook in self._session.hooks:
                around.enter_context(hook.around_plan(plan, program))
            evaluation = self._start(program, flows, draft=False)
            await self.dispatcher.idle()
        if evaluation.end is None:
            raise Suspended
        self.timeline.note_evaluated()
        end = ending_event(evaluation.end, program, self._state, self.scope, plan.accepted.number)
        may_replan = end.ending == "failed" and (self._state.start.plan is None or bool(self._state.start.model))
        await self.dispatcher.close(_GRACE_SECONDS if may_replan else 0)
        await settle_changes(self._session, self.scope)
        drop_open_steps(self._session, self.scope)
        if self._state.start.dry_run and (isinstance(evaluation.end, Failed) or end.ending == "replan"):
            self._end_rehearsal(end)
        if end.ending == "answer" and self._state.is_steered and not self.scope:
            end.ending, end.cause, end.shown = "replan", "steered", [preview(end.answer, 4000)]
            end.reason, end.answer = "A new message came before this answer was given:", None
        for hook in self._session.hooks:
            if end.ending == "answer":
                await hook.check_goal(self._goal, end)
        if end.ending == "answer" and not self._state.start.dry_run:
            self._check_answer(end, plan)
        for hook in self._session.hooks:
            if end.ending == "answer":
                await hook.review_answer(self._goal, plan, end)
        self._record(end, {call.id for call in evaluation.reached})

    # Before a plan runs

    async def _may_repeat(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        """If so, it has ended unrun, so that its author is asked once, and before any of its changes."""
        number, approval = plan.accepted.number, self._state.requests.get(f"plan:{self.scope}{plan.accepted.number}")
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

    def _needs_approval(self, plan: PlanRecord, program: Program) -> bool:
        start = self._state.start
        if start.approve == "never" or plan.author.approves:
            return False
        return start.approve == "plan" or (program.changes and not start.dry_run and not plan.author.asks_per_change)

    async def _approved(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        session, accepted = self._session, plan.accepted
        key = f"plan:{self.scope}{accepted.number}"
        notes = [str(flow) for flow in flows.guarded()] if flows else []
        message = "Run this plan? It changes the world." if program.changes else "Run this plan?"
        if place := accepted.patches:
            message = f"Run these lines in place of line {place['line']}, and then the rest of the plan?"
        if self._goal.recalled and accepted.number == 1 and self._goal.inputs:  # Its text does not show them.
            values = (f"{name}={preview(value, 2000)}" for name, value in self._goal.inputs.items())
            message += f" It has {', '.join(values)}."
        if (rule := self._rule(accepted.number)) and rule.rerun and not place:
            made = [step.call for step in rule.rerun.changes if step.changes and (step.finished or step.source)]
            calls = clip(", ".join(call_text(call.tool, call.arguments) for call in made[:50]), 2000)
            message += calls and f" These are done already, and will not be made again: {calls}."
        details = self.setting_details() | {"flows": notes}
        request = session.request(key, "plan", message, plan=accepted.text, details=details)
        if request.decided is None and self._state.start.approve != "plan":
            await self._read_ahead(program, flows)  # Its reads need no yes.
        if (decided := request.decided) is None:
            raise Suspended
        if decided.decision == "approve":
            return True
        ending = "edited" if decided.decision == "edit" else "denied"
        feedback = f": {decided.value}" if ending == "denied" and decided.value else "."
        await self._end_unrun(plan, ending, f"A person {ending} the plan{feedback}")
        return False

    # Steps

    def _start(self, program: Program, flows: Flows | None, draft: bool) -> Evaluation:
        evaluation = Evaluation(
            program,
            self.timeline.names,
            self._session.setup.limits,
            partial(self.dispatcher.recorded, program.number),
            draft,
        )
        seen = {number: self._private_seen(number) for number in range(1, len(self._plans) + 2) if self._reaches_web}
        private = Flows(program, seen, egress.private_sources) if self._reaches_web else None
        self.dispatcher.start(evaluation, partial(self._job, program, flows, private, draft))
        return evaluation

    def _job(self, program: Program, flows: Flows | None, private: Flows | None, draft: bool, call: Call) -> Job | None:
        site, tool = call.site, call.site.tool
        if draft and self._guards and tool and tool.guarded:
            return None
        job = Job.of(call)
        for hook in self._session.hooks:
            if not hook.prepare_step(job, draft):
                return None
        job.repeats = self._rule(writer := program.writer_of(call.statement, call.id))
        if private and (tool is None or tool._destination or job.nested):
            job.carries = private.carried(site) | private.seen_by(writer)
            if draft and (job.nested or (tool and tool._destination)) and job.carries:
                return None
        if flows and tool:
            given = (name for name in tool.guarded if name in call.arguments)
            job.suspect = {name: sources for name in given if (sources := flows.into(site, name))}
            job.untrusted = flows.into(site)
        elif tool is None:
            job.untrusted = flows.into(site) if flows else frozenset()
            job.expected = self._goal.expected
            if not self.scope and self._session.may_speak and site in program.answering and not call.in_try:
                job.speak = partial(self._speak, job.id)
            job.asks_for_changes = self._author(site.plan).asks_per_change and self._state.start.approve != "never"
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

    def _end_rehearsal(self, end: e.PlanEnded) -> None:
        if end.ending != "stopped" and any(step.status == "skipped" for step in self._state.steps.values()):
            end.ending, end.reason = (
                "rehearsed",
                f"The dry run cannot tell what would follow. It stopped at {end.reason}",
            )

    def _check_answer(self, end: e.PlanEnded, plan: PlanRecord) -> None:
        has_steps = any(step_id.startswith(self.scope) for step_id in self._state.steps)
        if _is_empty_word(end.answer) and self._goal.goal and not (plan.author.is_person or has_steps):
            refuse_answer(end, "The answer is empty, and no step was taken. Work towards the goal, or say why not.")
        elif expected := self._goal.expected:
            try:
                end.answer = plain(expected.validate(end.answer))
            except ValueError as error:
                refuse_answer(end, f"The answer has the wrong type. {error}")

    def _record(self, end: e.PlanEnded, reached: set[str], *before: e.Event) -> None:
        previous = self._plans[-2].end if len(self._plans) > 1 else None
        since, kept = (previous.seq, set(previous.ahead)) if previous else (0, set())
        end.ahead = [
            step.id
            for step in self._state.steps.values()
            if (step.call.seq > since or step.id in kept)
            and step.id not in reached
            and step.status != "discarded"
            and step.is_in(self.scope)
        ]
        end.progress = end.ending != "answer" and self._novelty.since(since)
        if end.ending in VOID:  # What ran ahead of the failure before it is still there for the next patch.
            unwanted = [step_id for step_id in end.ahead if step_id not in kept]
        else:
            unwanted = [] if end.may_patch and end.ending == "failed" and end.cause != "assert" else end.ahead
        self._session.record(*before, *self._discards(unwanted), end, commit=True)

    def discards(self, new: Checked) -> list[e.StepDropped]:
        """For the steps that ran ahead of the last failure, less those whose results a patch can go on with."""
        ran = [plan.end for plan in self.timeline.plans if plan.end]
        ahead = [self._state.steps[step_id] for step_id in ran[-1].ahead] if ran else []
        if new.is_patch:
            # What a change was made from must stand. Worked out afresh, it could differ, and bring a second change.
            made_at = self._changes_made()
            last_change = max((made_at.get(step.id, 0) for step in ahead), default=0)
            ahead = [step for step in ahead if not 0 < step.end_seq < last_change]
            if not any(site.access.changes for site in new.sites.values()):
                ahead = [step for step in ahead if not _has_lasting_outcome(step)]
        return self._discards([step.id for step in ahead])

    def _discards(self, step_ids: list[str]) -> list[e.StepDropped]:
        steps, made_at = self._state.steps, self._changes_made() if step_ids else {}
        unused = (step_id for step_id in step_ids if step_id not in made_at and steps[step_id].status != "discarded")
        return [e.StepDropped(step=step_id, status="discarded") for step_id in unused]

    def _changes_made(self) -> dict[str, int]:
        """The steps of this scope that are changes or hold some, each with the time in the journal of its last."""
        changes = (step for step in self._state.steps.values() if step.changes and step.id.startswith(self.scope))
        return {self.scope + step.id[len(self.scope) :].partition(">")[0]: step.call.seq for step in changes}


def _is_empty_word(answer: Any) -> bool:
    """Unlike these, an empty list or a zero may well be worked out from the goal alone."""
    return answer is None or (isinstance(answer, str) and not answer.strip())


def _is_clock_or_chance(step: StepRecord) -> bool:
    return step.call.effect == "built-in" and step.call.tool in (CLOCK_STEP, RANDOM_STEP)


def _has_lasting_outcome(step: StepRecord) -> bool:
    """A read that has failed has had its retries. A model that has failed may do better next time."""
    return step.status in ("done", "reused", "denied") or (step.status == "failed" and step.call.effect == "read")
