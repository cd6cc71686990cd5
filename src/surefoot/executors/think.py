"""`think`: one model call with no tools."""

from functools import partial
from typing import Any

from surefoot.engine.asking import ask_model
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.executors.typed import ATTEMPTS, expected_of, form_of, images_in, read_value, values_text
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.values.preview import clip


async def think(session: Session, job: Job) -> Any:
    expected, values = expected_of(job), job.arguments.get("values", [])
    rejected: list[tuple[str, str]] = []

    async def compose(model: Model) -> Request:
        room = Room(model)
        system = room.take(paragraphs(prompt("executors", "think"), session.setup.instructions), "The instructions are")
        form = room.take(form_of(expected), "The type in returns= is")
        again: list[Message] = []
        for reply, reason in rejected[-1:]:
            again.append(Message("assistant", room.fit(partial(clip, reply), 0.1) or "..."))
            again.append(Message("user", room.fit(partial(clip, f"{reason} Reply again."), 0.1)))
        instruction = room.fit(partial(clip, job.arguments["instruction"]), 0.6 if values else 0.99)
        task = paragraphs(room.fit(partial(values_text, values), 0.99), instruction, form)
        messages = [Message("user", task, images_in(values)), *again]
        return Request(system, messages, json_schema=expected.schema or None if expected else None)

    for attempt in range(ATTEMPTS):
        reply = await ask_model(session, f"{job.id}>think{attempt}", "executor", compose)
        try:
            if reply.cut_off:
                raise ValueError("The reply was cut off, so it must be shorter.")
            return read_value(reply.text, expected)
        except ValueError as error:
            rejected.append((reply.text, str(error)))
    raise ValueError(f"The model gave no fitting result in {ATTEMPTS} tries. {rejected[-1][1]}")
