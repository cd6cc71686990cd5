"""Showing values to a model, and reading a typed value from its reply."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.models.base import Completion
from surefoot.models.prompting import Room, without_reasoning
from surefoot.plan.returns import ANSWER
from surefoot.tools.schema import Expected
from surefoot.values.codec import plain
from surefoot.values.image import Image
from surefoot.values.preview import clip, preview

ATTEMPTS = 3
MOST_IMAGES = 20  # In one request.
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}


def expected_of(job: Job) -> Expected | None:
    """None for text."""
    schema = job.arguments.get("returns")
    if schema == ANSWER:
        return None if job.expected is None or job.expected.schema == {"type": "string"} else job.expected
    return None if schema is None or schema == {"type": "string"} else Expected(schema)


def schema_of(expected: Expected | None) -> dict[str, Any] | None:
    """For models that can hold their reply to one. An empty schema holds it to nothing."""
    return expected.schema if expected and expected.schema else None


def form_of(expected: Expected | None) -> str:
    if expected is None:
        return ""
    return f"Give the result as JSON alone, fitting this schema: {json.dumps(expected.schema, ensure_ascii=False)}"


def task_text(room: Room, task: str, goal: str, share: float) -> str:
    """A task that is too long is cut, but never the run's goal, which some strategies pass on as the task."""
    if goal and task.startswith(goal):
        return room.whole(goal, "the goal", share) + room.clipped(task.removeprefix(goal), share / 2)
    return room.clipped(task, share)


def take_images(room: Room, values: Sequence[Any]) -> list[Image]:
    images = images_in(values)
    if len(images) > MOST_IMAGES or not all(room.take_image() for _ in images):
        raise ValueError(f"{len(images)} images are too many for one request to this model. Give it fewer at a time.")
    return images


def shown(value: Any, size: int) -> str:
    return clip(value, size) if isinstance(value, str) else preview(value, size)


def values_text(values: Sequence[Any], size: int) -> str:
    """Small values go in whole, and leave their share to the large ones."""
    lengths = [len(shown(value, size)) for value in values]
    texts: dict[int, str] = {}
    for done, index in enumerate(sorted(range(len(values)), key=lengths.__getitem__)):
        texts[index] = shown(values[index], max(size // (len(values) - done), 20))
        size -= len(texts[index])
    return "\n".join(f"<value>\n{texts[index]}\n</value>" for index in range(len(values)))


def images_in(value: Any) -> list[Image]:
    return list(dict.fromkeys(_images(value)))


def _images(value: Any) -> Iterator[Image]:
    if isinstance(value, Image):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, Image | dict | list | tuple):
                yield from _images(item)


def read_value(reply: Completion, expected: Expected | None) -> Any:
    """Raises ValueError, with a reason that the model can act on."""
    if reply.cut_off:
        raise ValueError("The reply was cut off, so it must be shorter.")
    text = without_reasoning(reply.text).strip()
    if expected is None:
        return text
    errors = []
    for reading in _readings(text):
        try:
            return plain(expected.validate(reading))
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _readings(text: str) -> Iterator[Any]:
    fenced = re.findall(r"```[\w]*\n(.*?)```", text, re.DOTALL)
    # Only what is set off from the words before it: "as [1] says" holds no list.
    opening = re.search(r"(?:^|:)[ \t]*([\[{])", text, re.MULTILINE)
    embedded = [text[opening.start(1) : max(text.rfind("}"), text.rfind("]")) + 1]] if opening else []
    for piece in dict.fromkeys([text, *fenced[-1:], *embedded]):
        with suppress(ValueError, RecursionError):
            yield json.loads(piece)
            continue
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            yield plain(ast.literal_eval(piece.strip()))
    if (word := text.lower().rstrip(".")) in _WORDS:
        yield _WORDS[word]
    yield text
