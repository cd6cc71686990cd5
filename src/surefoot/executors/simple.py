"""The smaller built-in steps: `ask`, `subplan`, `timed`, `achieve`, the clock and chance."""

import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.model_call import ask_model
from surefoot.engine.plan_loop import PlanLoop
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied
from surefoot.executors.typed import expected_of, form_of, read_value, task_text
from surefoot.models.base import Completion, Message, Model, Request
from surefoot.models.prompting import Room, prompt, without_reasoning
from surefoot.protocols import Goal
from surefoot.tools.result_types import Expected
from surefoot.util import clock

_AS_TEXT = "Give the answer alone, in the person's own words, and leave out nothing that bears on the question."


async def ask(session: Session, job: Job) -> Any:
    expected = expected_of(job)
    details = {"returns": expected.schema if expected else {"type": "string"}}
    # Had the person said no, the step would be settled, and would not have come here again.
    decided = session.decision(f"ask:{job.id}", "question", job.arguments["question"], step=job.id, details=details)
    if not decided.in_words:
        return decided.value
    with suppress(LookupError):
        return await _answer_in(session, job, decided.value, expected)
    if not any(each.text == decided.value and each.seq > decided.seq for each in session.state.steering):
        session.record(e.Steered(text=decided.value, by=decided.by), commit=True)
    raise Denied("The person did not answer this question, and sent a new message instead.")


async def _answer_in(session: Session, job: Job, message: str, expected: Expected | None) -> Any:
    """The answer that a message in ordinary words gives. Raises LookupError if it is about something else."""
    if expected:
        with suppress(ValueError):
            return read_value(Completion(message), expected)
    models = session.setup.models
    has_model = session.state.start.plan is None or models.has("executor")
    if not expected and not (has_model and not models.chain("executor")[0].model.is_scripted):
        return message  # There is nobody to judge it.

    async def compose(model: Model) -> Request:
        room, question = Room(model), job.arguments["question"]
        task = task_text(form_of(expected) or _AS_TEXT, [room.clipped(question, 0.4), room.clipped(message, 0.8)])
        return Request(prompt("executors", "answer_in_words"), [Message("user", task)])

    reply = await ask_model(session, f"{job.id}>words", "executor", compose)
    if without_reasoning(reply.text).strip(" \n.*`\"'") != "UNANSWERED":
        with suppress(ValueError):
            return read_value(reply, expected)
    raise LookupError


async def subplan(session: Session, job: Job) -> Any:
    limit = session.setup.limits.subplan_depth
    if job.id.count(">") >= limit:
        raise RecursionError(f"Plans may be nested only {limit} deep, the limit subplan_depth. Do this part directly.")
    inputs = {f"value{number}": value for number, value in enumerate(job.arguments.get("values", []), 1)}
    aim = Goal(job.arguments["goal"], f"{job.id}>", inputs=inputs, untrusted=job.untrusted, carries=job.carries)
    return await PlanLoop(session, aim, job.inner_repeats(is_fixed=False)).answer()


async def timed(session: Session, job: Job) -> Any:
    from surefoot.world.timing.executor import run_schedule

    return await run_schedule(session, job)


async def achieve(session: Session, job: Job) -> list[str]:
    """A nested plan loop, whose planner is the world's solver. Gives the actions that took effect, in order."""
    from surefoot.world.acting import acting_of

    scope = f"{job.id}>"
    await PlanLoop(session, Goal("", scope, untrusted=job.untrusted)).answer()
    return acting_of(session).result(session, scope)


async def now(session: Session, job: Job) -> datetime:
    return clock.now().astimezone()


async def random(session: Session, job: Job) -> int:
    return secrets.randbits(128)


async def sleep(session: Session, job: Job) -> None:
    """The time counts from when the step first began, in whichever process."""
    if (started := session.state.steps[job.id].started) and not session.state.start.dry_run:
        await session.sleep_until(started + timedelta(seconds=job.arguments["seconds"]))
