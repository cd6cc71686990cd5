"""Running the accepted plans of one goal: approval first, then the steps, then the record of how each plan ended."""

from contextlib import nullcontext
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine import egress
from surefoot.engine.dispatcher import Dispatcher
from surefoot.engine.endings import Novelty, ending_event, is_hollow
from surefoot.engine.jobs import Job
from surefoot.engine.rehearsal import Rehearsal
from surefoot.engine.repeats import Changes, Repeats
from surefoot.engine.replay import Timeline
from surefoot.engine.reruns import Rules
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt, Suspended
from surefoot.engine.situation import Goal
from surefoot.engine.state import PEOPLE, VOID, PlanRecord, StepRecord
from surefoot.engine.step_runner import drop_open_steps, settle_changes
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Failed
from surefoot.evaluator.evaluation import Evaluation
from surefoot.plan.check import CheckContext, Checked
from surefoot.plan.program import Program
from surefoot.plan.sites import CLOCK_STEP
from surefoot.plan.taint import Flows, Sources
from surefoot.team import Review
from surefoot.values.codec import encode, plain
from surefoot.values.preview import call_text, clip, preview

_GRACE_SECONDS = 1.0
_SEE_THE_WORLD = ("solver", "mender")  # So they know whether a call is needed.


class PlanRunner:
    def __init__(self, session: Session, aim: Goal, repeats: Repeats | None) -> None:
        setup = session.setup
        self.scope = aim.scope
        self.timeline = Timeline(session.state, aim.scope, setup.vocabulary, setup.limits, aim.inputs)
        self.flights = Dispatcher(session, aim.scope)
        self._session = session
        self._state = session.state
        self._aim = aim
        self._acting = setup.acting
        self._plans = session.state.plans[aim.scope]
        first = repeats or Repeats(session.state, Changes(setup.catalog))
        self._rules = Rules(session.state, aim.scope, first, partial(self.timeline.check, strict=False))
        self._novelty = Novelty(session.state, aim.scope)
        self._reaches_web = 0 < sum(tool._destination is not None for tool in setup.catalog) < len(setup.catalog)
        self._guards = any(tool.untrusted for tool in setup.catalog) or bool(aim.untrusted or aim.recalled)

    def setting(self) -> CheckContext:
        """That of the next plan."""
        ran = [plan.end for plan in self.timeline.plans if plan.end]
        place = ran[-1].place if ran and ran[-1].may_patch else None
        return CheckContext(
            len(self._plans) + 1, self.timeline.names.names, bool(place), bool(place and place["iteration"])
        )

    def setting_details(self) -> dict[str, Any]:
        """What another process needs in order to check an edit."""
        setting = self.setting()
        names = {*setting.names, *(self._plans[-1].accepted.names if self._plans and not self._plans[-1].end else ())}
        return {"names": sorted(names), "may_patch": setting.may_patch, "in_loop": setting.in_loop}

    def start_draft(self, checked: Checked) -> None:
        """After a change, a plan may turn out to be a rerun, whose reads take their recorded results."""
        if not (self._plans and self._state.last_changes):
            self._start(Program.of(checked, self.timeline.program), None, draft=True)

    async def run(self, plan: PlanRecord) -> None:
        """Raises Suspended if it waits for a person."""
        if self._state.world_log and self._acting is None:
            fix = "Nothing is lost: resume it with the world that it had, or cancel it."
            raise SurefootError(f"Run {self._state.id} cannot go on, as this agent has no world model. {fix}")
        self.timeline.catch_up()
        program = self.timeline.program
        assert program
        authors = {each.accepted.number: frozenset(each.accepted.untrusted) for each in self._plans}
        flows = Flows(program, authors) if self._guards else None
        acting = self._acting
        if await self._may_repeat(plan, program, flows):
            return
        if acting and not await self._is_sound(plan, program, flows):
            return
        if self._needs_approval(plan, program) and not await self._approved(plan, program, flows):
            return
        with acting.monitor(self._session).watching(plan, program) if acting else nullcontext():
            evaluation = self._start(program, flows, draft=False)
            await self.flights.idle()
        if evaluation.end is None:
            raise Suspended
        self.timeline.note_evaluated()
        end = ending_event(evaluation.end, program, self._state, self.scope, plan.accepted.number)
        may_replan = end.ending == "failed" and (self._state.start.plan is None or bool(self._state.start.model))
        await self.flights.close(_GRACE_SECONDS if may_replan else 0)
        await settle_changes(self._session, self.scope)
        drop_open_steps(self._session, self.scope)
        if self._state.start.dry_run and (isinstance(evaluation.end, Failed) or end.ending == "replan"):
            self._end_rehearsal(end)
        if end.ending == "answer" and acting and (unmet := await acting.unmet_goal(self._session, self.scope)):
            end.ending, end.cause, end.answer = "failed", "goal", None
            end.reason = f"The plan came to its answer with the goal unmet, which needs {unmet}."
        if end.ending == "answer":
            await self._judge(end, plan)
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
        if (approval and not is_approved) or any(step.call.effect != "read" for step in later if not _is_clock(step)):
            return False
        if is_approved or self._state.start.approve != "plan":
            await self._read_ahead(program, flows)
        if reason := Rehearsal(self._session, self._aim, program, self._rule).repeats(number):
            await self._end_unrun(plan, "repeats", reason)
        return reason is not None

    async def _read_ahead(self, program: Program, flows: Flows | None) -> None:
        """What a plan reads first may decide which changes it makes."""
        if any(site.access.early for site in program.sites.values()):
            self._start(program, flows, draft=True)
            await self.flights.idle()

    async def _end_unrun(self, plan: PlanRecord, ending: str, reason: str, *before: e.Event) -> None:
        await self.flights.close()
        drop_open_steps(self._session, self.scope)
        end = e.PlanEnded(scope=self.scope, number=plan.accepted.number, ending=ending, reason=reason)
        self._record(end, set(), *before)

    async def _is_sound(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        session, acting = self._session, self._acting
        if not (acting and acting.awaits_simulation(session, plan, program)):
            return True
        if self._state.start.approve != "plan":
            await self._read_ahead(program, flows)
        simulated, fault = await acting.ground(session, plan, Rehearsal(session, self._aim, program, self._rule))
        if fault is None:
            session.record(simulated)
        else:
            await self._end_unrun(plan, "unsound", fault, simulated)
        return fault is None

    # Approval

    def _needs_approval(self, plan: PlanRecord, program: Program) -> bool:
        start = self._state.start
        if start.approve == "never" or plan.accepted.author == "editor":
            return False
        return start.approve == "plan" or (program.changes and not start.dry_run and plan.accepted.author != "react")

    async def _approved(self, plan: PlanRecord, program: Program, flows: Flows | None) -> bool:
        session, accepted = self._session, plan.accepted
        key = f"plan:{self.scope}{accepted.number}"
        notes = [str(flow) for flow in flows.guarded()] if flows else []
        message = "Run this plan? It changes the world." if program.changes else "Run this plan?"
        if place := accepted.patches:
            message = f"Run these lines in place of line {place['line']}, and then the rest of the plan?"
        if self._aim.recalled and accepted.number == 1 and self._aim.inputs:  # Its text does not show them.
            values = (f"{name}={preview(value, 2000)}" for name, value in self._aim.inputs.items())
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
            partial(self.flights.recorded, program.number),
            draft,
        )
        seen = {number: self._private_seen(number) for number in range(1, len(self._plans) + 2) if self._reaches_web}
        private = Flows(program, seen, egress.private_sources) if self._reaches_web else None
        self.flights.start(evaluation, partial(self._job, program, flows, private, draft))
        return evaluation

    def _job(self, program: Program, flows: Flows | None, private: Flows | None, draft: bool, call: Call) -> Job | None:
        site, tool = call.site, call.site.tool
        is_action = self._acting is not None and self._acting.is_action(tool)
        if draft and (is_action or (self._guards and tool and tool.guarded)):
            return None
        job = Job.of(call)
        job.repeats = self._rule(writer := program.writer_of(call.statement))
        if private and (tool is None or tool._destination or job.nested):
            job.carries = private.carried(site) | private.seen_by(writer)
            if draft and (job.nested or (tool and tool._destination)) and job.carries:
                return None
        if is_action and self._acting:
            job.after = self._acting.monitor(self._session).after(call.id)
        if flows and tool:
            given = (name for name in tool.guarded if name in call.arguments)
            job.suspect = {name: sources for name in given if (sources := flows.into(site, name))}
            job.untrusted = flows.into(site)
        elif tool is None:
            job.untrusted = flows.into(site) if flows else frozenset()
            job.expected = self._aim.expected
            is_react = site.plan <= len(self._plans) and self._plans[site.plan - 1].accepted.author == "react"
            job.asks_for_changes = is_react and self._state.start.approve != "never"
        return job

    def _private_seen(self, number: int) -> Sources:
        """What a plan's writer had seen, and may have copied into it. A briefing counts once a page may have spoken."""
        accepted = self._plans[number - 1].accepted if number <= len(self._plans) else None
        end, catalog = self._plans[number - 2].end if number > 1 else None, self._session.setup.catalog
        used = (
            {step.call.tool for step in self._state.steps_in(self.scope) if step.call.seq < end.seq} if end else set()
        )
        if number > 1 or self._aim.untrusted or (accepted and accepted.untrusted):
            used |= {tool.name for tool in catalog if tool.briefing}
        return self._aim.carries.union(name for name in used if (tool := catalog.named(name)) and not tool._destination)

    def _rule(self, number: int) -> Repeats | None:
        """For the plan with this number, which may still be a draft."""
        is_solved = number <= len(self._plans) and self._plans[number - 1].accepted.author in _SEE_THE_WORLD
        return None if is_solved else self._rules.of(number)

    # Endings

    def _end_rehearsal(self, end: e.PlanEnded) -> None:
        if end.ending != "stopped" and any(step.status == "skipped" for step in self._state.steps.values()):
            end.ending, end.reason = (
                "rehearsed",
                f"The dry run cannot tell what would follow. It stopped at {end.reason}",
            )

    async def _judge(self, end: e.PlanEnded, plan: PlanRecord) -> None:
        session, critic = self._session, self._session.setup.critic
        if self._state.start.dry_run:
            return
        if len(self._plans) == 1 and (guess := self._fruitless_guess(end.answer)):
            end.ending, end.cause, end.answer = "failed", "answer", None
            end.reason = f"The plan was written for another goal. It took {guess!r} for a value, and found nothing."
            return
        if (
            _is_empty_word(end.answer)
            and plan.accepted.author not in PEOPLE
            and self._aim.goal
            and not self._has_steps()
        ):
            end.ending, end.cause, end.answer = "failed", "answer", None
            end.reason = "The answer is empty, and no step was taken. Work towards the goal, or say why not."
            return
        if expected := self._aim.expected:
            try:
                end.answer = plain(expected.validate(end.answer))
            except ValueError as error:
                end.ending, end.cause, end.reason = "failed", "answer", f"The answer has the wrong type. {error}"
                end.answer = None
                return
        if critic and critic.answers and not self.scope and self._aim.goal and plan.accepted.author != "editor":
            review = Review(subject="answer", goal=self._aim.goal, plan=plan.accepted.text, value=plain(end.answer))
            try:
                lesson = await session.setup.review(session, f"answer:{end.number}", review)
            except Halt as halt:
                halt.answer = end.answer
                raise
            if lesson:
                end.ending, end.cause, end.reason = "rejected", "answer", lesson

    def _has_steps(self) -> bool:
        return any(step_id.startswith(self.scope) for step_id in self._state.steps)

    def _fruitless_guess(self, answer: Any) -> str | None:
        """A word that a recalled plan took for a value, and for which its answer or a step's result is empty."""
        for guess in self._aim.recalled.get("guesses", ()):
            steps = (step for step in self._state.steps.values() if encode(guess)[1:-1] in encode(step.call.arguments))
            if is_hollow(answer) or any(is_hollow(step.result) for step in steps):
                return str(guess)
        return None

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


def _is_clock(step: StepRecord) -> bool:
    return step.call.effect == "built-in" and step.call.tool == CLOCK_STEP


def _has_lasting_outcome(step: StepRecord) -> bool:
    """A read that has failed has had its retries. A model that has failed may do better next time."""
    return step.status in ("done", "reused", "denied") or (step.status == "failed" and step.call.effect == "read")
