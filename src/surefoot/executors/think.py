"""`think`: one model call with no tools."""

from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.model_call import Listener, ask_model
from surefoot.engine.session import Session
from surefoot.executors.typed import (
    ATTEMPTS,
    expected_of,
    form_of,
    read_value,
    schema_of,
    take_images,
    task_text,
    too_long,
)
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt, spoken_so_far

_INPUT_SHARE = 0.9  # The rest is for a second try.
_BYTES_A_TOKEN = 4


async def think(session: Session, job: Job) -> Any:
    """Run a `think` step."""
    expected, values = expected_of(job), job.arguments.get("values", [])
    misfit = reason = ""
    speak = None if expected else job.speak
    listener = Listener(by_piece=speak and (lambda text: speak(spoken_so_far(text))))

    async def compose(model: Model) -> Request:
        room = Room(model, whole_window=True)
        system = room.whole(paragraphs(prompt("executors", "think"), session.setup.instructions), "the instructions")
        form = room.whole(form_of(expected), "the type in returns=")
        images = take_images(room, values)
        text = task_text(job.arguments["instruction"], values)
        if (overrun := _share_of(room, text, model) / _INPUT_SHARE) > 1:
            raise too_long("think", text, model, overrun)
        rest = room.part(1 - _INPUT_SHARE)
        again = [
            Message("assistant", rest.clipped(misfit, 0.3) or "..."),
            Message("user", f"{rest.clipped(reason, 1)} Reply again."),
        ]
        task = Message("user", paragraphs(text, form), images)
        return Request(system, [task, *again] if reason else [task], json_schema=schema_of(expected))

    for attempt in range(ATTEMPTS):
        reply = await ask_model(session, f"{job.id}>think{attempt}", "executor", compose, listener=listener)
        try:
            return read_value(reply, expected)
        except ValueError as error:
            misfit, reason = reply.text, str(error)
    raise ValueError(f"The model gave no fitting result in {ATTEMPTS} tries. {reason}")


def _share_of(room: Room, text: str, model: Model) -> float:
    """The share of the room that a text takes.

    The room's estimate errs on the high side, so a provider that would refuse too long a prompt gets to judge.
    """
    if model.refuses_overflow:
        return len(text.encode(errors="replace")) / _BYTES_A_TOKEN / max(room.tokens, 1)
    return room.share_of(text)
