"""The critic: a function or a model that holds a plan, a result or the answer against the goal."""

from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.model_call import ask_model
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt
from surefoot.engine.step_runner import describe
from surefoot.engine.threads import invoke
from surefoot.errors import RunBusy, StoreError
from surefoot.executors.typed import ATTEMPTS, read_value, shown
from surefoot.models.base import Message, Model, ModelError, Request
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.planners.progress import steps_text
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


async def review(session: Session, key: str, work: Review) -> str | None:
    """The lesson, or None if the critic agrees. A critic that fails stops the run, which can be resumed."""
    critic = session.setup.critic
    assert critic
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
