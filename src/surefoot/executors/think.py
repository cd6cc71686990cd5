"""`think`: one model call with no tools."""

from functools import partial
from typing import Any

from surefoot.engine.asking import ask_model
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.executors.typed import (
    ATTEMPTS,
    expected_of,
    form_of,
    read_value,
    schema_of,
    take_images,
    task_text,
    values_text,
)
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt


async def think(session: Session, job: Job) -> Any:
    expected, values = expected_of(job), job.arguments.get("values", [])
    misfit = reason = ""

    async def compose(model: Model) -> Request:
        room = Room(model)
        system = room.whole(paragraphs(prompt("executors", "think"), session.setup.instructions), "the instructions")
        form = room.whole(form_of(expected), "the type in returns=")
        images = take_images(room, values)
        instruction = task_text(room, job.arguments["instruction"], session.state.start.goal, 0.7 if values else 0.9)
        again = [
            Message("assistant", room.clipped(misfit, 0.1) or "..."),
            Message("user", room.clipped(f"{reason} Reply again.", 0.2)),
        ]
        task = Message("user", paragraphs(room.fit(partial(values_text, values), 0.95), instruction, form), images)
        return Request(system, [task, *again] if reason else [task], json_schema=schema_of(expected))

    for attempt in range(ATTEMPTS):
        reply = await ask_model(session, f"{job.id}>think{attempt}", "executor", compose)
        try:
            return read_value(reply, expected)
        except ValueError as error:
            misfit, reason = reply.text, str(error)
    raise ValueError(f"The model gave no fitting result in {ATTEMPTS} tries. {reason}")
