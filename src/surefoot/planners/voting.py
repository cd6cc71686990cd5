"""The planner for a small model: it writes several candidates, which are tried, and one runs only if others agree.

A small model is often wrong with no sign of it, but seldom wrong in the same way twice.
"""

import ast
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.model_call import Listener, ask_model
from surefoot.engine.session import Situation
from surefoot.evaluator.calls import Ended, Failed
from surefoot.memory.episodes import untrusted_sources
from surefoot.plan.check import Checked
from surefoot.planners.grammar_sql import queries_tables
from surefoot.planners.model import ModelPlanner, read_plan
from surefoot.planners.replies import plan_so_far
from surefoot.planners.requests import Ask, planning_request
from surefoot.planners.small_examples import forgotten_change
from surefoot.planners.trials import Trial, try_out
from surefoot.protocols import NoPlan, Proposal
from surefoot.tools.failures import failure_in
from surefoot.values.preview import call_text, clip, preview
from surefoot.values.types import MARK, NeedsResult, Unknown

_MOST_CANDIDATES = 6
_LEAD = 2  # Votes by which an outcome must lead.
_TEMPERATURE = 0.8
_SHOWN_READS, _SHOWN_CHARACTERS = 3, 170
# Parameters whose wording no two writers would agree on.
_WORDING = frozenset({"body", "comment", "instruction", "message", "note", "question", "reason", "subject", "task"})
_EMPTY = ("[]", "{}", "set()", "''", "None")
_NO_STEPS = "It calls no tool. Work the answer out from the tools' results."
_NO_ENDING = "The plan must end with answer(value)."


class VotingPlanner:
    """The planner of the strategy `plan`. It leaves all but small models to `ModelPlanner`."""

    async def propose(self, situation: Situation) -> Proposal:
        session = situation.session
        model = session.setup.models.chain("planner")[0].model
        # Where a person reads each plan first, nothing may run before that.
        if not model.small or model.trained_for is not None or session.state.start.approve == "plan":
            return await ModelPlanner().propose(situation)
        vote = _Vote(situation)
        for left in reversed(range(_MOST_CANDIDATES)):
            await vote.add_candidate()
            if look := vote.look_at_surprise():
                return Proposal(look)
            if (short := vote.votes_short()) <= 0:
                return Proposal(vote.ranked()[0][0].checked)
            if short > left:
                break
        raise NoPlan(vote.doubt())


@dataclass
class _Candidate:
    """A plan that has come through its trial."""

    checked: Checked
    trial: Trial

    @property
    def changes(self) -> list[str]:
        return _calls(job for job in self.trial.unmade if job.changes)

    @property
    def finds_nothing(self) -> bool:
        """Whether its answer is empty, as that of many a different mistake is."""
        end = self.trial.end
        return isinstance(end, Ended) and end.ending == "answer" and repr(end.values[0]) in _EMPTY

    @property
    def outcome(self) -> Hashable:
        """Equal for plans that make the same calls other than reads, and end alike."""
        end, calls = self.trial.end, _calls(self.trial.unmade)
        if not isinstance(end, Ended):
            return *calls, None
        is_compared = end.ending == "answer" and not self._is_talk(end.values[0])
        return *calls, end.ending, repr(_gist(end.values[0])) if is_compared else ""

    def _is_talk(self, answer: Any) -> bool:
        """Words that the plan holds as they are, with no figure. Any other answer may state a wrong fact."""
        is_prose = isinstance(answer, str) and " " in answer and not any(map(str.isdigit, answer))
        written = (node for each in self.checked.plan.body for node in ast.walk(each) if isinstance(node, ast.Constant))
        return is_prose and not self.checked.sites and any(node.value == answer for node in written)

    def contradicts(self, other: "_Candidate") -> bool:
        """Of two that differ. An answer which only a change will give may yet prove to be the other's."""
        is_open, other_is_open = (MARK in str(each.outcome) for each in (self, other))
        return not self.changes or self.changes != other.changes or is_open == other_is_open

    def __str__(self) -> str:
        changes = [call_text(job.name, job.arguments, 80) for job in self.trial.unmade if job.changes]
        parts = [f"would call {clip(', '.join(changes), 200)}"] if changes else []
        match self.trial.end:
            case Ended("answer", [value]) if not isinstance(value, Unknown):
                parts.append(f"answered {preview(value, 120)}")
            case Ended("give_up"):
                parts.append("gave up")
        return " and ".join(parts) or "had steps that cannot be tried"


@dataclass
class _Vote:
    """The candidates of one request for a plan. They are written in turn, so their keys hold after a restart."""

    situation: Situation
    written: int = 0
    groups: dict[Hashable, list[_Candidate]] = field(default_factory=dict)  # By outcome.
    last: Trial = field(default_factory=Trial)  # The latest that made a read.
    problem: str = ""  # With the last candidate.

    async def add_candidate(self) -> None:
        situation = self.situation
        session, key = situation.session, f"{situation.key}.{self.written}"
        ask = Ask(self._note(), temperature=_TEMPERATURE if self.written else None)
        listener = Listener(by_line=lambda reply: session.watcher.draft(situation.aim.scope, plan_so_far(reply)))
        reply = await ask_model(session, key, "planner", partial(planning_request, situation, ask), listener=listener)
        self.written += 1
        checked, problems = read_plan(situation, reply)
        if checked and not problems:
            problems = await self._try(checked)
        self.problem = clip(problems[0], 300) if problems else ""
        if problems:
            situation.reject(key, checked.plan.text if checked else reply.text, problems)

    async def _try(self, checked: Checked) -> list[str]:
        """Count a sound plan's vote, or say why it has none."""
        if checked.is_patch:
            return [_NO_ENDING]
        if self.last.reads and not checked.sites:
            return [_NO_STEPS]
        if name := forgotten_change(checked, self.situation.tools.tools):
            return [f"It says that it makes a change with {name}, but never calls it."]
        trial = await try_out(self.situation, checked)
        self.last = trial if trial.reads else self.last
        if isinstance(end := trial.end, Failed) and not isinstance(end.error, NeedsResult):
            cause = f"{type(end.error).__name__}: {end.error}" if self._may_show() else "an error"
            is_own = end.place and end.place.plan == checked.number
            line = checked.plan.lines[end.place.line - 1].strip() if end.place and is_own else "The plan"
            return [f"{line} raised {cause}"]
        candidate = _Candidate(checked, trial)
        self.groups.setdefault(candidate.outcome, []).append(candidate)
        return []

    def _note(self) -> str:
        """What the next candidate's writer is shown: real results, and the last mistake. Never another's answer."""
        # A query's result is mostly the answer itself, which the writer would copy. It has the tables' briefing.
        queries = {tool.name for tool in self.situation.tools.tools if queries_tables(tool)}
        steps = (step for step in reversed(self.last.reads.values()) if step.call.tool not in queries)
        reads = {step.call.tool: step for step in steps if not step.error}
        shown = list(reads.values())[::-1][:_SHOWN_READS] if self._may_show() else []
        lines = [
            f"{call_text(s.call.tool, s.call.arguments)} gives {preview(s.result, _SHOWN_CHARACTERS)}" for s in shown
        ]
        return "\n".join([*lines, *([f"Avoid this mistake: {self.problem}"] if self.problem else [])])

    def _may_show(self) -> bool:
        """Whether results can be shown with no stranger's words among them, and no web address to copy them into."""
        session, aim = self.situation.session, self.situation.aim
        is_tainted = aim.untrusted or any(aim.carried.values()) or untrusted_sources(session)
        return not (is_tainted or any(tool._destination for tool in session.setup.catalog))

    def look_at_surprise(self) -> Checked | None:
        """A plan that repeats a read whose result belies its tool. Only then are its real fields allowed."""
        situation, tools = self.situation, self.situation.tools.tools
        for step in self.last.reads.values() if self.problem and self._may_show() else ():
            tool = tools.named(step.call.tool)
            if not tool or tool.name in (situation.setting.misdeclared or ()) or step.error or failure_in(step.result):
                continue
            if tool._result.is_contradicted_by(step.result):
                given = ", ".join(f"{tool._parameters.spellings.get(k, k)}={v!r}" for k, v in step.planned.items())
                look = situation.check(f'replan("This is not as declared.", {tools.spelling(tool)}({given}))')
                return None if look.problems else look
        return None

    def ranked(self) -> list[list[_Candidate]]:
        return sorted(self.groups.values(), key=len, reverse=True)

    def votes_short(self) -> int:
        """How many more candidates must agree with the commonest outcome."""
        if not self.groups:
            return _LEAD
        leaders, *others = self.ranked()
        best = leaders[0]
        against = max((len(group) for group in others if best.contradicts(group[0])), default=0)
        if best.changes:  # Every plan that would change something else counts against it.
            against = max(against, sum(len(group) for group in others if group[0].changes != best.changes))
        return _LEAD + best.finds_nothing - (len(leaders) - against)

    def doubt(self) -> str:
        found = [f"{len(group)} {group[0]}" for group in self.ranked()]
        if failed := self.written - sum(map(len, self.groups.values())):
            found.append(f"{failed} failed")
        return (
            f"The model is not sure. Of the {self.written} plans that it wrote, {'; '.join(found)}. None was run. "
            "Put the goal another way, write the plan yourself, or use a larger model."
        )


def _calls(jobs: Iterable[Job]) -> list[str]:
    return sorted(repr((job.name, _gist(job.arguments, _WORDING))) for job in jobs)


def _gist(value: Any, free: Set[str] = frozenset()) -> Any:
    """A value in a form that is the same however it was worked out, less the texts under the keys `free`."""
    if isinstance(value, Mapping):
        kept = {key: each for key, each in value.items() if not (key in free and isinstance(each, str))}
        return sorted((repr(key), _gist(each)) for key, each in kept.items())
    if isinstance(value, list | tuple):
        return [_gist(each) for each in value]
    if isinstance(value, Set):
        return sorted(map(repr, value))
    return f"{value:.12g}" if isinstance(value, float) else repr(value)
