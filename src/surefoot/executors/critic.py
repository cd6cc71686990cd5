"""The critic: a function or a model that holds a plan, a result or the answer against the goal."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.model_call import ask_model
from surefoot.engine.session import Session, Situation
from surefoot.engine.signals import Halt
from surefoot.engine.state import PlanRecord, StepRecord
from surefoot.engine.threads import invoke
from surefoot.engine.tool_call import describe
from surefoot.errors import RunBusy, StoreError
from surefoot.executors.typed import ATTEMPTS, read_value, shown
from surefoot.models.base import Message, Model, ModelError, Request
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.planners.reports import steps_text
from surefoot.protocols import Goal, NoPlan, Proposal, RunHook
from surefoot.team import Critic, Review
from surefoot.tools.result_types import Expected
from surefoot.tools.signatures import signatures
from surefoot.values.codec import plain
from surefoot.values.preview import call_text, clip

_FAILURES_BEFORE_REACT = 2
_NO_REASON = "It does not meet the goal."
_VERDICT = {
    "type": "object",
    "properties": {
        "lesson": {"type": ["string", "null"], "maxLength": 2000},
        "score": {"type": "number", "minimum": 0, "maximum": 10},
        "agree": {"type": "boolean"},
    },
    "required": ["agree"],
}
_SHORT_VERDICT = {  # For models that decode under a schema, which are small, and would ramble.
    "type": "object",
    "properties": {
        "lesson": {"type": "string", "maxLength": 200},
        "score": {"enum": list(range(11))},
        "agree": {"type": "boolean"},
    },
    "required": ["lesson", "score", "agree"],
    "additionalProperties": False,
}


class CriticHook(RunHook[Session]):
    """Has the critic review the run's own plans, its answer and chosen results."""

    reviews_answer = True

    def __init__(self, critic: Critic, session: Session) -> None:
        self._critic = critic
        self._session = session
        self._state = session.state

    def advice(self) -> list[str]:
        reviews = (each for each in self._state.reviews.values() if each.lesson and each.subject != "result")
        return [f"The critic, on an earlier {each.subject}: {each.lesson}" for each in reviews]

    def why_stuck(self, plans: Sequence[PlanRecord]) -> str | None:
        """After two failures it moves the run to react instead."""
        ends = [plan.end for plan in plans if plan.end and not plan.void]
        if len(rejections := [end for end in ends if end.ending == "rejected"]) >= self._critic.rounds:
            return f"The critic rejected {len(rejections)} answers. Its last lesson: {rejections[-1].reason}"
        failing = [end for end in ends[-_FAILURES_BEFORE_REACT:] if end.ending == "failed" and end.cause != "denial"]
        if self._state.strategy != "react" and len(failing) == _FAILURES_BEFORE_REACT:
            reason = f"{len(failing)} plans in a row failed, so the critic has moved the run to react."
            self._session.record(e.StrategyChanged(strategy="react", reason=reason))
        return None

    async def accepts(self, situation: Situation, proposal: Proposal, earlier_tries: int) -> bool:
        if situation.aim.scope or not self._critic.plans or self._state.strategy == "react":
            return True
        text = proposal.checked.plan.text
        try:
            lesson = await self._review(
                f"plan:{situation.key}", Review(subject="plan", goal=situation.aim.goal, plan=text)
            )
        except Halt as halt:
            situation.reject(f"{situation.key}:unreviewed", text, [str(halt)])  # So that the failed run shows it.
            raise
        if lesson:
            situation.reject(f"{situation.key}:critic", text, [f"The critic: {lesson}"])
            if (tries := earlier_tries + 1) >= self._critic.rounds:
                raise NoPlan(f"The critic rejected {tries} plans in a row. Its last lesson: {lesson}")
        return not lesson

    async def review_answer(self, goal: Goal, plan: PlanRecord, end: e.PlanEnded) -> None:
        if not (self._critic.answers and goal.goal) or goal.scope or plan.author.approves or self._state.start.dry_run:
            return
        work = Review(subject="answer", goal=goal.goal, plan=plan.accepted.text, value=plain(end.answer))
        try:
            lesson = await self._review(f"answer:{end.number}", work)
        except Halt as halt:
            halt.answer = end.answer
            raise
        if lesson:
            end.ending, end.cause, end.reason = "rejected", "answer", lesson

    def holds_back(self, step: StepRecord) -> bool:
        is_chosen = step.status == "done" and step.call.tool in self._critic.results
        return is_chosen and f"result:{step.id}" not in self._state.reviews

    async def review_result(self, job: Job, step: StepRecord) -> None:
        plans = self._state.plans[""]
        work = Review(
            subject="result",
            goal=self._state.start.goal,
            plan=plans[-1].accepted.text if plans else "",
            value=plain(step.result),
            tool=job.name,
            arguments=plain(job.arguments),
        )
        await self._review(f"result:{job.id}", work)

    async def _review(self, key: str, work: Review) -> str | None:
        return await _review(self._session, self._critic, key, work)


async def _review(session: Session, critic: Critic, key: str, work: Review) -> str | None:
    """The lesson, or None if the critic agrees. A critic that fails stops the run, which can be resumed."""
    if key not in session.state.reviews:
        try:
            if callable(critic.judge):
                lesson, score = _lesson_from(await invoke(partial(critic.judge, work))), None
            else:
                lesson, score = await _ask(session, key, work, critic.judge)
        except (StoreError, RunBusy):
            raise
        except Exception as error:
            kind = "" if isinstance(error, ModelError) or not error.args else f"{type(error).__name__}: "
            raise Halt(
                f"The critic failed on the {work.subject}: {kind}{describe(session, error)}", resumable=True
            ) from None
        lesson = lesson and clip(session.setup.secrets.scrub(lesson), 2000)
        session.record(e.Reviewed(key=key, subject=work.subject, lesson=lesson, score=score), commit=True)
    return session.state.reviews[key].lesson


def _lesson_from(verdict: Any) -> str | None:
    if verdict is None or isinstance(verdict, bool):
        return _NO_REASON if verdict is False else None
    if not isinstance(verdict, str):
        raise TypeError(f"a critic returns None to agree, or a lesson as text, not {verdict!r:.80}")
    return verdict.strip() or None


async def _ask(session: Session, key: str, work: Review, judge: Any) -> tuple[str | None, float | None]:
    # Replies on record are read again for nothing, so a resumed run has as many new tries as the first had.
    recorded = sum(each.startswith(f"critic:{key}#") for each in session.state.replies)
    note = ""
    for attempt in range(recorded + ATTEMPTS):
        compose = partial(_request, session, work, note)
        reply = await ask_model(session, f"critic:{key}#{attempt}", "critic", compose, model=judge)
        try:
            verdict = read_value(reply, Expected(_VERDICT))
        except ValueError as error:
            note = f"Your last reply could not be read. {clip(str(error), 300)}"
        else:
            lesson = (verdict.get("lesson") or "").strip() or _NO_REASON
            return None if verdict["agree"] else lesson, verdict.get("score")
    raise ModelError(f"it gave no verdict that could be read in {ATTEMPTS} tries.")


async def _request(session: Session, work: Review, note: str, model: Model) -> Request:
    room, setup = Room(model), session.setup
    system = room.take(prompt("executors", "critic", subject=prompt("executors", f"critic_{work.subject}")))
    goal = room.whole(f"# Goal\n{work.goal}", "the goal")
    note = room.clipped(note, 0.2)
    instructions = setup.instructions and room.clipped(f"# The agent's instructions\n{setup.instructions}", 0.2)
    plan = room.clipped(f"# Plan\n```python\n{work.plan.strip()}\n```", 0.4)
    made = [step for step in session.state.steps.values() if step.changes and step.finished]
    changes = room.fit(partial(steps_text, "# Changes that have been made", made), 0.2)
    if work.subject == "plan":
        catalog = setup.vocabulary.tools
        used = [tool for tool in catalog if f"{catalog.spelling(tool)}(" in work.plan][:50]
        heading, detail = "# The tools that it uses", room.clipped(signatures(catalog, used, model.small), 0.8)
    else:
        result_of = f"# Result of {call_text(work.tool or '', work.arguments)}"
        heading = room.clipped("# Answer" if work.subject == "answer" else result_of, 0.3)
        detail = room.fit(partial(shown, work.value), 0.9) or "(empty)"
    task = paragraphs(instructions, goal, changes, plan, detail and f"{heading}\n{detail}", note)
    return Request(system, [Message("user", task)], json_schema=_SHORT_VERDICT)
