"""The critic: a function or a model that holds a plan, a result or the answer against the goal."""

from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.asking import ask_model
from surefoot.engine.attempts import describe
from surefoot.engine.invoking import invoke
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt
from surefoot.errors import RunBusy, StoreError
from surefoot.executors.typed import ATTEMPTS, read_value, shown
from surefoot.models.base import Message, Model, ModelError, Request
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.team import Review
from surefoot.tools.schema import Expected
from surefoot.tools.signatures import signatures
from surefoot.values.preview import call_text, clip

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
_SHORT_VERDICT = {
    "type": "object",
    "properties": {
        "lesson": {"type": "string", "maxLength": 200},
        "score": {"enum": list(range(11))},
        "agree": {"type": "boolean"},
    },
    "required": ["lesson", "score", "agree"],
    "additionalProperties": False,
}


async def review(session: Session, key: str, work: Review) -> str | None:
    """The lesson, or None if the critic agrees. A critic that fails stops the run, which can be resumed."""
    critic = session.setup.critic
    assert critic
    if key not in session.state.reviews:
        try:
            if callable(critic.judge):
                lesson, score = _lesson_from(await invoke(partial(critic.judge, work))), None
            else:
                lesson, score = await _from_model(session, key, work, critic.judge)
        except (StoreError, RunBusy):
            raise
        except Exception as error:
            cause = (
                describe(session, error)
                if isinstance(error, ModelError)
                else f"{type(error).__name__}: {describe(session, error)}"
            )
            raise Halt(f"The critic failed on the {work.subject}: {cause}", resumable=True) from None
        lesson = lesson and clip(session.setup.secrets.scrub(lesson), 2000)
        session.record(e.Reviewed(key=key, subject=work.subject, lesson=lesson, score=score), commit=True)
    return session.state.reviews[key].lesson


def _lesson_from(verdict: Any) -> str | None:
    if verdict is None or isinstance(verdict, bool):
        return _NO_REASON if verdict is False else None
    if not isinstance(verdict, str):
        raise TypeError(f"a critic returns None to agree, or a lesson as text, not {verdict!r:.80}")
    return verdict.strip() or None


async def _from_model(session: Session, key: str, work: Review, judge: Any) -> tuple[str | None, float | None]:
    async def compose(note: str, model: Model) -> Request:
        room, setup = Room(model), session.setup
        system = room.take(prompt("executors", "critic", subject=prompt("executors", f"critic_{work.subject}")))
        goal = room.take(f"# Goal\n{work.goal}", "The goal is")
        instructions = setup.instructions and room.fit(
            partial(clip, f"# The agent's instructions\n{setup.instructions}"), 0.2
        )
        plan = f"# Plan\n```python\n{room.fit(partial(clip, work.plan.strip()), 0.4)}\n```"
        if work.subject == "plan":
            catalog = setup.vocabulary.tools
            used = [tool for tool in catalog if catalog.spelling(tool) in work.plan][:50]
            more = used and "# The tools that it uses\n" + room.fit(
                partial(clip, signatures(catalog, used, model.small)), 0.9
            )
        else:
            heading = (
                "# Answer" if work.subject == "answer" else f"# Result of {call_text(work.tool or '', work.arguments)}"
            )
            more = f"{room.take(heading)}\n{room.fit(partial(shown, work.value), 0.9)}"
        task = paragraphs(instructions, goal, plan, more or "", note)
        return Request(system, [Message("user", task)], json_schema=_SHORT_VERDICT)

    # Unusable replies are on record, so after a resume the calls need new keys.
    first = sum(each.startswith(f"critic:{key}#") for each in session.state.replies) // ATTEMPTS * ATTEMPTS
    note = ""
    for attempt in range(max(first - 1, 0), first + ATTEMPTS):
        reply = await ask_model(session, f"critic:{key}#{attempt}", "critic", partial(compose, note), model=judge)
        try:
            verdict = read_value(reply.text, Expected(_VERDICT))
        except ValueError as error:
            note = f"Your last reply could not be read. {clip(str(error), 300)}"
        else:
            return None if verdict["agree"] else (verdict.get("lesson") or "").strip() or _NO_REASON, verdict.get(
                "score"
            )
    raise ModelError(f"it gave no verdict that could be read in {ATTEMPTS} tries.")
