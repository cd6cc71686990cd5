"""Episodes: past runs, each cut down to what a later one can learn from, and found by the words of its goal.

What a run can teach is read off its journal, with no model call.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from surefoot.authors import SOLVERS
from surefoot.engine.state import PlanRecord, RunState, StepRecord
from surefoot.errors import SurefootError
from surefoot.journal.notes import Entry
from surefoot.memory.scope import Namespace
from surefoot.plan.program import outermost
from surefoot.plan.sites import ENDINGS
from surefoot.util.ranking import likeness, terms
from surefoot.values.preview import call_text, clip

if TYPE_CHECKING:
    from surefoot.engine.session import Session


_CANDIDATES = 40
MOST_GOAL = 1000
_NO_EXAMPLE = SOLVERS | {"react", "skill", "cache", "auto"}
_MOST_LESSONS = 5
_LONGEST_LESSON = 500
_LONGEST_PLAN = 2500
_MOST_STEPS = 500  # Of a run whose plans are merged, which evaluates them again.
_MOST_DEEDS = 8
_FROM_A_PERSON = 0  # As the time of a lesson: before anything untrusted.


@dataclass(frozen=True)
class Episode:
    """A past run, cut down to what a later one can learn from."""

    run: str
    goal: str
    status: str  # "done" or "failed". A run that was undone has failed.
    strategy: str = "plan"
    authors: list[str] = field(default_factory=list)
    plan: str = ""  # What ran, if it can serve as an example. Of a failed run, the part that worked.
    reached: str = ""  # In hindsight, the goal of that part.
    tools: list[str] = field(default_factory=list)  # Those that the plan calls.
    untrusted: list[str] = field(default_factory=list)  # The untrusted tools that the plan may derive from.
    lessons: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # Lessons that may derive from untrusted results.
    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    replans: int = 0


class Episodes:
    """One scope's episodes in the store."""

    def __init__(self, namespace: Namespace) -> None:
        self._notes = namespace.notes
        # Those with lessons are indexed again by themselves, or the successes that they led to would bury them.
        self._all, self._teaching = namespace.kind("episode"), namespace.kind("lesson")

    def keep(self, episodes: Iterable[Episode]) -> None:
        self._notes.put_many(entry for episode in episodes for entry in self._entries(episode))

    def _entries(self, episode: Episode) -> Iterator[Entry]:
        value = {name: each for name, each in asdict(episode).items() if each or name == "goal"}
        yield self._all, episode.run, value, terms(f"{episode.goal} {episode.reached}")
        if episode.lessons:
            yield self._teaching, episode.run, value, terms(episode.goal)

    def examples(self, goal: str) -> list[tuple[float, Episode]]:
        found = self._ranked(self._all, goal, in_hindsight=True)
        return [(alike, episode) for alike, episode in found if episode.plan and not episode.untrusted]

    def teaching(self, goal: str) -> list[tuple[float, Episode]]:
        return self._ranked(self._teaching, goal)

    def holding(self, wanted: Iterable[str]) -> list[Episode]:
        """The episodes whose goals have the most of these terms, and of equals the newest."""
        return [Episode(**note.value) for note in self._notes.search(self._all, wanted, _CANDIDATES)]

    def _ranked(self, kind: str, goal: str, in_hindsight: bool = False) -> list[tuple[float, Episode]]:
        """Episodes with how alike their goals are, the most alike first, and of equals the newest."""
        wanted = terms(goal[:MOST_GOAL])
        found = (Episode(**note.value) for note in self._notes.search(kind, wanted, _CANDIDATES))
        scored = (
            (likeness(set(wanted), set(terms((in_hindsight and each.reached) or each.goal))), each) for each in found
        )
        return sorted(scored, key=lambda pair: -pair[0])

    def newest(self, limit: int | None) -> list[Episode]:
        return [Episode(**note.value) for note in self._notes.newest(self._all, limit)]

    def forget(self, run: str) -> bool:
        self._notes.delete(self._teaching, run)
        return self._notes.delete(self._all, run)


def episode_of(session: "Session", merged: Callable[[], str]) -> Episode:
    """Make an episode of a run that has ended. `merged` gives the run's plans and patches as one."""
    state = session.state
    assert state.finish
    ran = [plan for plan in state.plans[""] if not plan.void]
    is_undone = any(step.undo for step in state.steps.values())
    is_done = state.finish.status == "done" and not is_undone
    exposure = _exposure(session)
    since = min(exposure.values(), default=state.seq + 1)
    lessons = {clip(text, _LONGEST_LESSON): seq >= since for seq, text in _lessons(state, ran)}
    plan = reached = ""
    steps: list[StepRecord] = []
    # A plan that goes on from another run, or that was given values, makes no sense by itself.
    if not (
        state.start.after
        or state.start.inputs
        or state.start.history
        or state.steering
        or any(each.accepted.author in _NO_EXAMPLE for each in ran)
    ):
        plan, steps = _whole(state, ran, merged) if is_done else _part_that_worked(state, ran)
    if not steps or len(plan) > _LONGEST_PLAN:  # A direct reply would only be copied.
        plan, steps = "", []
    untrusted = {name for each in ran for name in each.accepted.untrusted}
    if plan and not is_done:
        reached = _deeds(steps)
        untrusted |= exposure.keys()  # It quotes arguments.
    return Episode(
        run=state.id,
        goal=clip(state.start.goal, MOST_GOAL),
        status="done" if is_done else "failed",
        strategy=state.strategy,
        authors=[each.accepted.author for each in state.plans[""]],
        plan=plan,
        reached=reached,
        tools=sorted({step.call.tool for step in steps if step.call.effect != "built-in"}),
        untrusted=sorted(untrusted),
        lessons=[text for text, is_suspect in lessons.items() if not is_suspect][:_MOST_LESSONS],
        withheld=[text for text, is_suspect in lessons.items() if is_suspect][:_MOST_LESSONS],
        model_calls=state.usage.model_calls,
        tokens=state.usage.input_tokens + state.usage.output_tokens,
        cost=state.usage.cost,
        seconds=state.seconds,
        replans=state.replans,
    )


def untrusted_sources(session: "Session") -> set[str]:
    """The untrusted tools that anything in the run may derive from, so far."""
    state = session.state
    noted = (name for name, note in state.tools.items() if note["untrusted"])
    written = (name for plans in state.plans.values() for plan in plans for name in plan.accepted.untrusted)
    return _seen_from_the_start(session).union(noted, written)


def _seen_from_the_start(session: "Session") -> set[str]:
    briefed = (tool.name for tool in session.setup.catalog if tool.untrusted and tool.briefing)
    return {*session.state.start.untrusted, *briefed}


def _exposure(session: "Session") -> dict[str, int]:
    """For each untrusted source, the event from which on the run may hold its words."""
    state, sources = session.state, untrusted_sources(session)
    first = dict.fromkeys(_seen_from_the_start(session), 1)
    for step in state.steps.values():
        if step.call.tool in sources and step.attempts:
            first.setdefault(step.call.tool, step.call.seq)
    for plans in state.plans.values():
        for plan in plans:
            for name in plan.accepted.untrusted:
                first[name] = min(first.get(name, state.seq), plan.accepted.seq)
    return first


def _lessons(state: RunState, ran: Sequence[PlanRecord]) -> Iterator[tuple[int, str]]:
    """A run's lessons, the weightiest first, each with the last event that its words may come from."""
    for request in state.requests.values():
        asked, decided = request.asked, request.decided
        if decided and decided.decision == "deny" and asked.about in ("plan", "step") and decided.value:
            what = f"a call of {state.steps[asked.step].call.tool}" if asked.step in state.steps else "a plan"
            yield _FROM_A_PERSON, f"A person denied {what}: {decided.value}"
        elif decided and decided.decision == "reply" and asked.about == "stuck":
            yield _FROM_A_PERSON, f"A person advised: {decided.value}"
    if state.finish and state.finish.status == "done" and any(step.undo for step in state.steps.values()):
        yield _FROM_A_PERSON, "A person undid the changes that were made for this goal."
    for review in state.reviews.values():
        if review.lesson:
            yield review.seq, f"The critic rejected the {review.subject}: {review.lesson}"
    for plan, after in zip(ran, [*ran[1:], None], strict=False):
        if plan.end and plan.end.ending == "failed" and plan.end.cause != "denial":
            lesson = f"A plan failed{' at' if plan.end.place else ':'} {clip(plan.end.reason, 300)}"
            if after and after.accepted.patches and after.end and after.end.ending == "answer":
                yield after.accepted.seq, f"{lesson} This worked instead: {_without_ending(after.accepted.text)}"
            else:
                yield plan.end.seq, lesson
        elif plan.end and plan.end.ending in ("give_up", "stopped"):
            yield plan.end.seq, f"The goal was not reached: {plan.end.reason}"
    for rejected in state.rejected.values():
        if rejected.problems and rejected.problems[0].startswith("line "):  # The others are about a reply's form.
            yield rejected.seq, f"The check refused a plan: {rejected.problems[0].partition(': ')[2]}"


def _without_ending(patch: str) -> str:
    return patch.strip().removesuffix("carry_on()").strip()


def _whole(state: RunState, ran: Sequence[PlanRecord], merged: Callable[[], str]) -> tuple[str, list[StepRecord]]:
    steps = [step for step in state.steps.values() if step.is_in("")]
    if len(ran) == 1:
        return ran[0].accepted.text.strip(), steps
    if len(steps) <= _MOST_STEPS and sum(len(plan.accepted.text) for plan in ran) <= 2 * _LONGEST_PLAN:
        with suppress(SurefootError):
            return merged().strip(), steps
    return "", []


def _part_that_worked(state: RunState, ran: Sequence[PlanRecord]) -> tuple[str, list[StepRecord]]:
    """The statements before the first failure, as a whole plan."""
    lines: list[str] = []
    steps: list[StepRecord] = []
    last = None
    for plan in ran:
        end, text = plan.end, plan.accepted.text
        if end is None or end.ending not in ("replan", "give_up", "failed") or (body := _statements(text)) is None:
            break
        at = end.place
        failed_at = outermost(at.get("iteration", ""), at["plan"], at["line"])[1] if at else len(text)
        kept = 0
        while kept < len(body) and (body[kept].end_lineno or 0) < failed_at and not _may_end(body[kept]):
            kept += 1
        if kept and kept < len(body) and body[kept].lineno > (line := body[kept - 1].end_lineno or 0):
            lines += text.split("\n")[:line]
            for step in state.steps.values():
                number, reached_from = outermost(step.id, step.call.plan, step.call.line)
                if step.is_in("") and number == end.number and reached_from <= line:
                    steps += [step] if step.status == "done" and not step.undo else []
            last = next(filter(None, map(_bound, body[kept - 1 :: -1])), last)
        if end.ending != "replan" or kept < len(body) - 1:
            break
    return "\n".join([*lines, f"answer({last or repr('Done.')})"]), steps


def _statements(text: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(text).body
    except SyntaxError:  # The checker forgives more, such as a plan that is indented as a whole.
        return None


def _may_end(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Name) and node.id in ENDINGS for node in ast.walk(statement))


def _bound(statement: ast.stmt) -> str | None:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return target.id if isinstance(target, ast.Name) else None


def _deeds(steps: Sequence[StepRecord]) -> str:
    """What these steps did, in the words of their titles and calls. A call in a loop stands for the rest."""
    by_line: dict[tuple[int, int, str], list[StepRecord]] = {}
    for step in steps:
        by_line.setdefault((step.call.plan, step.call.line, step.call.tool), []).append(step)
    deeds, title = [], ""
    for first, *more in list(by_line.values())[:_MOST_DEEDS]:
        call = call_text(first.call.tool, first.call.arguments, 80) + (f" and {len(more):,} more" if more else "")
        deeds.append(f"{first.call.title}: {call}" if first.call.title not in ("", title) else call)
        title = first.call.title
    return clip("; ".join(deeds), MOST_GOAL)
