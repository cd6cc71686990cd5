"""Pursuing one goal: plan, run, and plan again, until there is an answer or no way on.

Each turn of the loop looks only at the journal, so it goes on from wherever an earlier process stopped.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from surefoot import events as e
from surefoot.authors import EDITOR, WRITER
from surefoot.engine.endings import stall
from surefoot.engine.plan_runner import PlanRunner
from surefoot.engine.repeats import Repeats
from surefoot.engine.session import Session, Situation
from surefoot.engine.signals import Denied
from surefoot.engine.speculation import Speculation
from surefoot.engine.state import STEERED
from surefoot.engine.tool_snapshot import note_tools
from surefoot.plan.check import check
from surefoot.plan.taint import CLEAN, Sources
from surefoot.protocols import Goal, NoPlan, Proposal

_TO_EDITOR = "Edit it to go on. To approve or reply is to drop it, and have the planner write another."


class Unreached(Exception):
    """The goal was not met."""

    def __init__(self, reason: str, best: Any = None) -> None:
        super().__init__(reason)
        self.best = best  # An answer that was rejected.


class Rehearsed(Exception):
    """A dry run has gone as far as it can."""


class PlanLoop:
    def __init__(self, session: Session, aim: Goal, repeats: Repeats | None = None) -> None:
        self._session = session
        self._state = session.state
        self._goal = aim
        self._plans = session.state.plans[aim.scope]
        self._runner = PlanRunner(session, aim, repeats)

    async def answer(self) -> Any:
        try:
            while True:
                end = self._plans[-1].end if self._plans else None
                if self._plans and end is None:
                    await self._runner.run(self._plans[-1])
                elif end and end.ending == "answer" and (self._goal.scope or not self._state.is_steered):
                    return end.answer
                elif end and end.ending == "rehearsed":
                    raise Rehearsed(end.reason)
                elif end and (end.ending == "stopped" or (end.ending == "give_up" and not self._is_borrowed())):
                    raise Unreached(end.reason)
                else:
                    await self._runner.catch_up()
                    await self._plan(end)
        finally:
            await self._runner.dispatcher.close()

    def _is_borrowed(self) -> bool:
        """Whether the last plan was written for another goal, so that the planner has yet to see this one."""
        is_chosen = bool(self._goal.recalled) and not self._goal.scope and self._state.start.plan is None
        return is_chosen and len(self._plans) == 1

    async def _plan(self, end: e.PlanEnded | None) -> None:
        start, scope = self._state.start, self._goal.scope
        if scope and self._state.is_steered:  # It is for the run's own planner.
            raise Denied(STEERED)
        if end and end.ending == "edited":
            approval = self._state.approval_of(scope, end.number)
            assert approval and approval.decided
            await self._accept_text(approval.decided.value, EDITOR)
        elif (recalled := self._goal.recalled) and end is None:
            await self._accept_text(recalled["plan"], recalled["by"], frozenset(recalled["untrusted"]))
        elif start.plan is not None and not scope and end is None:
            await self._accept_text(start.plan, WRITER)
        elif self._asks_editor():
            await self._plan_or_get_help()
        elif not self._state.is_steered and await self._take_hooks_plan():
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
        last = self._plans[-1] if self._plans and not self._goal.scope else None
        return bool(last and last.end and last.end.ending == "repeats" and last.author.approves)

    async def _take_hooks_plan(self) -> bool:
        """Whether a hook has given the next plan, so that no model need be asked."""
        key, program = f"{self._goal.scope}plan{len(self._plans) + 1}", self._runner.timeline.program
        for hook in self._session.hooks:
            try:
                proposal = await hook.next_plan(self._situation(key, lambda _: None), program)
            except NoPlan as no_plan:
                raise Unreached(str(no_plan)) from None
            if proposal:
                earlier = (name for plan in self._plans for name in plan.accepted.untrusted)
                await self._accept(proposal, self._state.strategy, self._goal.untrusted.union(earlier))
                return True
        return False

    async def _plan_or_get_help(self) -> None:
        key = f"stuck:{len(self._plans) + 1}#"
        while True:
            helped = [] if self._goal.scope else self._state.decisions(key)
            if helped and (decided := helped[-1].decided) and decided.decision in ("deny", "edit"):
                if decided.decision == "deny":
                    raise Unreached(f"{helped[-1].asked.message} {decided.value or ''}".strip(), self._best_answer())
                return await self._accept_text(decided.value, EDITOR)
            try:
                if not helped and self._asks_editor() and (end := self._plans[-1].end):
                    raise NoPlan(f"Your plan was not run. {end.reason} {_TO_EDITOR}")
                if self._state.is_steered and (stuck := self._state.requests.get(f"{key}{len(helped)}")):
                    self._session.record(e.RequestWithdrawn(request=stuck.asked.request))
                if why := self._stalled():
                    raise NoPlan(why)
                return await self._ask_planner(f"{self._goal.scope}plan{len(self._plans) + 1}.{len(helped)}")
            except NoPlan as no_plan:
                if self._goal.scope or self._state.start.approve == "never":
                    raise Unreached(str(no_plan), self._best_answer()) from None
                details = self._runner.setting_details()
                text = self._plans[-1].accepted.text if self._asks_editor() else None
                self._session.decision(f"{key}{len(helped)}", "stuck", str(no_plan), plan=text, details=details)

    def _stalled(self) -> str | None:
        plans = [
            plan for plan in self._plans if (plan.author.counts_if_unrun if plan.void else plan.author.counts_if_run)
        ]
        if self._goal.scope:
            return stall(plans)
        heard = [*filter(None, (each.decided for each in self._state.decisions("stuck:"))), *self._state.steering]
        helped = max((each.seq for each in heard), default=0)
        plans = [plan for plan in plans if plan.accepted.seq > helped]
        for hook in self._session.hooks:
            if why := hook.why_stuck(plans):
                return why
        return stall([plan for plan in plans if plan.accepted.seq > self._state.strategy_since])

    async def _ask_planner(self, key: str) -> None:
        session, strategy = self._session, "plan" if self._goal.scope else self._state.strategy
        if self._plans:
            session.budget.afford("replans")
        with Speculation(session, self._runner) as drafts:
            for tries in count():
                heard = 0 if self._goal.scope else len(self._state.steering)
                situation = self._situation(f"{key}.{tries}", drafts.offer)
                proposal = await session.setup.planner(strategy).propose(situation)
                if all([await hook.accepts(situation, proposal, tries) for hook in session.hooks]):
                    break
        await self._accept(proposal, strategy, self._seen_untrusted(), heard)

    def _situation(self, key: str, draft: Callable[[str], None]) -> Situation:
        session, advice = self._session, []
        if not self._goal.scope:
            decisions = (each.decided for each in self._state.decisions("stuck:"))
            advice += [f"A person: {each.value}" for each in decisions if each and each.decision == "reply"]
            advice += [line for hook in session.hooks for line in hook.advice()]
        return Situation(
            session=session,
            aim=self._goal,
            key=key,
            plans=self._plans,
            program=self._runner.timeline.program,
            names=self._runner.timeline.names.names,
            setting=self._runner.setting(),
            advice=advice,
            draft=draft,
            reject=self._reject,
            tools=session.setup.vocabulary,
            limits=session.setup.limits,
            speak=session.speech.say if session.speech and self._may_speak() else None,
        )

    def _may_speak(self) -> bool:
        return not self._goal.scope and self._session.may_speak and self._state.start.approve != "plan"

    def _reject(self, key: str, text: str, problems: Sequence[str]) -> None:
        if key not in self._state.rejected:
            self._session.record(e.PlanRejected(scope=self._goal.scope, key=key, text=text, problems=list(problems)))

    def _seen_untrusted(self) -> Sources:
        """What its transcript holds, and what a tool says of its own data."""
        scope = self._goal.scope
        briefed = (tool.name for tool in self._session.setup.vocabulary.tools if tool.briefing and tool.untrusted)
        told = (each.untrusted for each in self._state.transcripts[scope] if isinstance(each, e.PlannerTold))
        return self._goal.untrusted.union(briefed, *told, *(plan.accepted.untrusted for plan in self._plans))

    async def _accept_text(self, text: str, author: str, seen: Sources = CLEAN) -> None:
        """`seen` is what the writer of a recalled plan had seen."""
        setup = self._session.setup
        checked = check(text, setup.vocabulary, setup.limits, self._runner.setting())
        if checked.problems:
            problems = [str(problem) for problem in checked.problems]
            self._reject(f"{self._goal.scope}written{len(self._plans) + 1}", text, problems)
            raise Unreached("The plan does not pass the check: " + "; ".join(problems))
        is_apart = _words(text).isdisjoint([*self._goal.inputs, *self._goal.carried]) and not (
            self._goal.scope and self._goal.recalled
        )
        untrusted = seen if is_apart else seen | self._goal.untrusted
        if self._plans and self._plans[-1].void:  # An edit keeps most of the text that it was made from.
            untrusted = untrusted.union(self._plans[-1].accepted.untrusted)
        await self._accept(Proposal(checked), author, untrusted)

    async def _accept(self, proposal: Proposal, author: str, untrusted: Sources, heard: int = 0) -> None:
        session, runner, checked = self._session, self._runner, proposal.checked
        failure = runner.timeline.plans[-1].end if checked.is_patch else None
        words = _words(checked.plan.text)
        if wanted := words.intersection(runner.timeline.unrecalled(self._goal.carried)):
            for hook in session.hooks:
                if values := await hook.recall(wanted):
                    session.record(e.NamesRecalled(values=values))
        note_tools(session, (site.tool for site in checked.sites.values() if site.tool))
        accepted = e.PlanAccepted(
            scope=self._goal.scope,
            number=checked.number,
            text=checked.plan.text,
            author=proposal.author or author,
            names=[name for name in runner.setting().names if name in words or not name.isascii()],
            patches=failure.place if failure else None,
            untrusted=sorted(untrusted),
            remainder=proposal.remainder,
            heard=heard,
        )
        session.record(*proposal.events, *runner.discards(checked), accepted, commit=True)
        await runner.timeline.catch_up(checked)

    def _best_answer(self) -> Any:
        def score(end: e.PlanEnded) -> tuple[float, int]:
            return self._state.reviews[f"answer:{end.number}"].score or 0, end.number

        rejected = [plan.end for plan in self._plans if plan.end and plan.end.ending == "rejected"]
        return max(rejected, key=score).answer if rejected else None


def _words(text: str) -> set[str]:
    """Every name in a plan is among them, spelled as Python reads it."""
    return set(re.findall(r"\w+", unicodedata.normalize("NFKC", text)))
