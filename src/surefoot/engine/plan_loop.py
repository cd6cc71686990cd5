"""Pursuing one goal: plan, run, and plan again, until there is an answer or no way on.

Each turn of the loop looks only at the journal, so it goes on from wherever an earlier process stopped.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from surefoot import events as e
from surefoot.engine.endings import stall
from surefoot.engine.plan_runner import PlanRunner
from surefoot.engine.repeats import Repeats
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Halt
from surefoot.engine.situation import Goal, NoPlan, Proposal, Situation
from surefoot.engine.speculation import Speculation
from surefoot.engine.state import PlanRecord
from surefoot.engine.tool_snapshot import note_tools
from surefoot.plan.check import check
from surefoot.plan.taint import CLEAN, Sources
from surefoot.team import Review

_FAILURES_BEFORE_REACT = 2
_TO_EDITOR = "Edit it to go on. To approve or reply is to drop it, and have the planner write another."


class Unreached(Exception):
    """The goal was not met."""

    def __init__(self, reason: str, best: Any = None) -> None:
        super().__init__(reason)
        self.best = best  # An answer that the critic would not have.


class Rehearsed(Exception):
    """A dry run has gone as far as it can."""


class PlanLoop:
    def __init__(self, session: Session, aim: Goal, repeats: Repeats | None = None) -> None:
        self._session = session
        self._state = session.state
        self._aim = aim
        self._plans = session.state.plans[aim.scope]
        self._execution = PlanRunner(session, aim, repeats)

    async def answer(self) -> Any:
        try:
            while True:
                end = self._plans[-1].end if self._plans else None
                if self._plans and end is None:
                    await self._execution.run(self._plans[-1])
                elif end and end.ending == "answer":
                    return end.answer
                elif end and end.ending == "rehearsed":
                    raise Rehearsed(end.reason)
                elif end and (end.ending == "stopped" or (end.ending == "give_up" and not self._is_borrowed())):
                    raise Unreached(end.reason)
                else:
                    self._execution.timeline.catch_up()
                    await self._plan(end)
        finally:
            await self._execution.flights.close()

    def _is_borrowed(self) -> bool:
        """Whether the last plan was written for another goal, so that the planner has yet to see this one."""
        is_chosen = bool(self._aim.recalled) and not self._aim.scope and self._state.start.plan is None
        return is_chosen and len(self._plans) == 1

    async def _plan(self, end: e.PlanEnded | None) -> None:
        start, scope = self._state.start, self._aim.scope
        if end and end.ending == "edited":
            decided = self._state.requests[f"plan:{scope}{end.number}"].decided
            assert decided
            self._accept_text(decided.value, "editor")
        elif (recalled := self._aim.recalled) and end is None:
            self._accept_text(recalled["plan"], recalled["by"], frozenset(recalled["untrusted"]))
        elif start.plan is not None and not scope and end is None:
            self._accept_text(start.plan, "person")
        elif self._asks_editor():
            await self._plan_or_get_help()
        elif await self._mend():
            pass
        elif recalled and scope and end:  # It is for the plan that called the skill to deal with.
            raise Denied(end.reason) if end.ending == "denied" or end.cause == "denial" else Unreached(end.reason)
        elif start.plan is not None and not scope and end and not (start.model or self._session.setup.models.name):
            asks = "The plan asks for a new plan, and no model is named: " if end.ending == "replan" else ""
            raise Unreached(asks + end.reason, self._best_answer())
        else:
            await self._plan_or_get_help()

    def _asks_editor(self) -> bool:
        """Whether a person's own plan has to go back to them, as it may repeat a change."""
        last = self._plans[-1] if self._plans and not self._aim.scope else None
        return bool(last and last.end and last.end.ending == "repeats" and last.accepted.author == "editor")

    async def _mend(self) -> bool:
        """Whether the world model has given the next plan, so that no model need be asked."""
        session, execution = self._session, self._execution
        if session.setup.acting is None:
            return False
        key = f"{self._aim.scope}plan{len(self._plans) + 1}"
        try:
            mend = await session.setup.acting.mend(self._situation(key, lambda _: None), execution.timeline.program)
        except NoPlan as no_plan:
            raise Unreached(str(no_plan)) from None
        if mend is None:
            return False
        setting = replace(execution.setting(), ordered=mend.author == "solver")
        checked = check(session.setup.secrets.scrub(mend.text), session.setup.vocabulary, session.setup.limits, setting)
        if checked.problems and mend.author == "solver":
            raise Unreached(f"The solver's plan does not fit the tools: {checked.problems[0]}")
        if not checked.problems:
            note = e.WorldNoted(key=key, about=mend.about, message=mend.message, details=mend.details)
            earlier = (name for plan in self._plans for name in plan.accepted.untrusted)
            self._accept(Proposal(checked), mend.author, self._aim.untrusted.union(earlier), note)
        return not checked.problems

    async def _plan_or_get_help(self) -> None:
        key = f"stuck:{len(self._plans) + 1}#"
        while True:
            helped = [] if self._aim.scope else self._state.decisions(key)
            if helped and (decided := helped[-1].decided) and decided.decision in ("deny", "edit"):
                if decided.decision == "deny":
                    raise Unreached(f"{helped[-1].asked.message} {decided.value or ''}".strip(), self._best_answer())
                return self._accept_text(decided.value, "editor")
            try:
                if not helped and self._asks_editor() and (end := self._plans[-1].end):
                    raise NoPlan(f"Your plan was not run. {end.reason} {_TO_EDITOR}")
                if why := self._stalled():
                    raise NoPlan(why)
                return await self._ask_planner(f"{self._aim.scope}plan{len(self._plans) + 1}.{len(helped)}")
            except NoPlan as no_plan:
                if self._aim.scope or self._state.start.approve == "never":
                    raise Unreached(str(no_plan), self._best_answer()) from None
                details = self._execution.setting_details()
                text = self._plans[-1].accepted.text if self._asks_editor() else None
                self._session.decision(f"{key}{len(helped)}", "stuck", str(no_plan), plan=text, details=details)

    def _stalled(self) -> str | None:
        state, critic = self._state, self._session.setup.critic
        written = [plan for plan in self._plans if plan.accepted.author != "mender" and not _is_bad_repair(plan)]
        if self._aim.scope:
            return stall(written)
        helped = max((each.decided.seq for each in state.decisions("stuck:") if each.decided), default=0)
        plans = [plan for plan in written if plan.accepted.seq > helped]
        ends = [plan.end for plan in plans if plan.end and not plan.void]
        rejections = [end for end in ends if end.ending == "rejected"]
        if critic and len(rejections) >= critic.rounds:
            return f"The critic rejected {len(rejections)} answers. Its last lesson: {rejections[-1].reason}"
        failing = [end for end in ends[-_FAILURES_BEFORE_REACT:] if end.ending == "failed" and end.cause != "denial"]
        if critic and state.strategy != "react" and len(failing) == _FAILURES_BEFORE_REACT:
            reason = f"{len(failing)} plans in a row failed, so the critic has moved the run to react."
            self._session.record(e.StrategyChanged(strategy="react", reason=reason))
        return stall([plan for plan in plans if plan.accepted.seq > state.strategy_since])

    async def _ask_planner(self, key: str) -> None:
        session, scope = self._session, self._aim.scope
        critic = None if scope else session.setup.critic
        strategy = "plan" if scope else self._state.strategy
        if self._plans:
            session.afford("replans")
        with Speculation(session, self._execution) as drafts:
            for attempt in range(critic.rounds if critic else 1):
                situation = self._situation(f"{key}.{attempt}", drafts.offer)
                proposal = await session.setup.planner(strategy).propose(situation)
                text = proposal.checked.plan.text
                if critic is None or not critic.plans or strategy == "react":
                    break
                if not (lesson := await self._criticise(situation, text)):
                    break
            else:
                raise NoPlan(f"The critic rejected {attempt + 1} plans in a row. Its last lesson: {lesson}")
        self._accept(proposal, strategy, self._seen_untrusted())

    async def _criticise(self, situation: Situation, text: str) -> str | None:
        """The critic's lesson, if it rejects the plan."""
        session, review = self._session, Review(subject="plan", goal=self._aim.goal, plan=text)
        try:
            lesson = await session.setup.review(session, f"plan:{situation.key}", review)
        except Halt as halt:
            situation.reject(f"{situation.key}:unreviewed", text, [str(halt)])  # So that the failed run shows it.
            raise
        if lesson:
            situation.reject(f"{situation.key}:critic", text, [f"The critic: {lesson}"])
        return lesson

    def _situation(self, key: str, draft: Callable[[str], None]) -> Situation:
        advice = []
        if not self._aim.scope:
            decisions = (each.decided for each in self._state.decisions("stuck:"))
            advice += [f"A person: {each.value}" for each in decisions if each and each.decision == "reply"]
            reviews = (each for each in self._state.reviews.values() if each.lesson and each.subject != "result")
            advice += [f"The critic, on an earlier {each.subject}: {each.lesson}" for each in reviews]
        names = self._execution.timeline.names.names
        return Situation(self._session, self._aim, key, self._plans, names, self._execution.setting(), advice, draft)

    def _seen_untrusted(self) -> Sources:
        """Any result or error may have reached the planner, as may what a tool says of its own data."""
        setup, scope = self._session.setup, self._aim.scope
        used = {step.call.tool for step in self._state.steps.values() if step.attempts and self._was_shown(step.call)}
        used |= {tool.name for tool in setup.vocabulary.tools if tool.briefing}
        tools = (setup.catalog.named(name) for name in used)
        earlier = (name for plan in self._state.plans[scope] for name in plan.accepted.untrusted)
        return self._aim.untrusted.union((tool.name for tool in tools if tool and tool.untrusted), earlier)

    def _was_shown(self, call: e.StepReached) -> bool:
        """A read that the plan being written has started is not yet known to its writer."""
        end = self._plans[-1].end if self._plans else None
        return end is not None and call.seq < end.seq and call.step.startswith(self._aim.scope)

    def _accept_text(self, text: str, author: str, seen: Sources = CLEAN) -> None:
        """`seen` is what the writer of a recalled plan had seen."""
        setup = self._session.setup
        checked = check(text, setup.vocabulary, setup.limits, self._execution.setting())
        if checked.problems:
            problems = [str(problem) for problem in checked.problems]
            key = f"{self._aim.scope}written{len(self._plans) + 1}"
            self._session.record(e.PlanRejected(scope=self._aim.scope, key=key, text=text, problems=problems))
            raise Unreached("The plan does not pass the check: " + "; ".join(problems))
        is_apart = _words(text).isdisjoint(self._aim.inputs) and not (self._aim.scope and self._aim.recalled)
        untrusted = seen if is_apart else seen | self._aim.untrusted
        if self._plans and self._plans[-1].void:  # An edit keeps most of the text that it was made from.
            untrusted = untrusted.union(self._plans[-1].accepted.untrusted)
        self._accept(Proposal(checked), author, untrusted)

    def _accept(self, proposal: Proposal, author: str, untrusted: Sources, *before: e.Event) -> None:
        session, execution, checked = self._session, self._execution, proposal.checked
        failure = execution.timeline.plans[-1].end if checked.is_patch else None
        words = _words(checked.plan.text)
        note_tools(session, (site.tool for site in checked.sites.values() if site.tool))
        accepted = e.PlanAccepted(
            scope=self._aim.scope,
            number=checked.number,
            text=checked.plan.text,
            author=author,
            names=[name for name in execution.timeline.names.names if name in words or not name.isascii()],
            patches=failure.place if failure else None,
            untrusted=sorted(untrusted),
            remainder=proposal.remainder,
        )
        session.record(*before, *execution.discards(checked), accepted, commit=True)
        execution.timeline.catch_up(checked)

    def _best_answer(self) -> Any:
        def score(end: e.PlanEnded) -> tuple[float, int]:
            return self._state.reviews[f"answer:{end.number}"].score or 0, end.number

        rejected = [plan.end for plan in self._plans if plan.end and plan.end.ending == "rejected"]
        return max(rejected, key=score).answer if rejected else None


def _is_bad_repair(plan: PlanRecord) -> bool:
    return plan.accepted.author == "repair" and plan.void


def _words(text: str) -> set[str]:
    """Every name in a plan is among them, spelled as Python reads it."""
    return set(re.findall(r"\w+", unicodedata.normalize("NFKC", text)))
