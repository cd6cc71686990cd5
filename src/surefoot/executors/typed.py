"""Showing values to a model, and reading a typed value from its reply."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.models.base import Completion, Model, ModelError
from surefoot.models.prompting import Room, paragraphs, without_reasoning
from surefoot.plan.calls import ANSWER
from surefoot.tools.result_types import Expected
from surefoot.values.codec import joined, plain
from surefoot.values.preview import clip, preview
from surefoot.values.types import Image, mapped

ATTEMPTS = 3
MOST_IMAGES = 20  # In one request.
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}


def expected_of(job: Job) -> Expected | None:
    """The type that a step must return. None for text."""
    schema = job.arguments.get("returns")
    if schema == ANSWER:
        return None if job.expected is None or job.expected.schema == {"type": "string"} else job.expected
    return None if schema is None or schema == {"type": "string"} else Expected(schema)


def schema_of(expected: Expected | None) -> dict[str, Any] | None:
    """The JSON Schema for models that can hold their reply to one. An empty schema holds it to nothing."""
    return expected.schema if expected and expected.schema else None


def form_of(expected: Expected | None) -> str:
    """The words that tell a model what form its reply must have."""
    if expected is None:
        return ""
    return f"Give the result as JSON alone, fitting this schema: {json.dumps(expected.schema, ensure_ascii=False)}"


def task_text(task: str, values: Sequence[Any]) -> str:
    """A task with its values, uncut: an answer from a part of the input would pass for one from all of it."""
    return paragraphs("\n".join(f"<value>\n{in_full(value)}\n</value>" for value in values), task)


def too_long(step: str, text: str, model: Model, overrun: float) -> ModelError:
    """The error for an input that would fill its room `overrun` times over."""
    # A part may be denser than the average.
    part = float(f"{0.8 * len(text) / overrun:.2g}")
    return ModelError(
        f"The input of {step} is too long: {len(text):,} characters, for the {model.window:,} tokens of {model.name}. "
        f"Split it in the plan into parts of at most {part:,.0f} characters, give each its own {step}, and combine "
        "their results. Or filter it in code first, or use a model with a larger window."
    )


def take_images(room: Room, values: Sequence[Any]) -> list[Image]:
    images = images_in(values)
    if len(images) > MOST_IMAGES or not all(room.take_image() for _ in images):
        raise ValueError(f"{len(images)} images are too many for one request to this model. Give it fewer at a time.")
    return images


def shown(value: Any, size: int) -> str:
    return clip(value, size) if isinstance(value, str) else preview(value, size)


def in_full(value: Any) -> str:
    return value if isinstance(value, str) else repr(value)


def images_in(value: Any) -> list[Image]:
    """The images in a value, in the order in which its text names them."""
    if isinstance(value, Image):
        return [value]
    items = chain.from_iterable(value.items()) if isinstance(value, dict) else value
    is_container = isinstance(value, dict | list | tuple | set | frozenset)
    return [image for item in items for image in images_in(item)] if is_container else []


def read_value(reply: Completion, expected: Expected | None) -> Any:
    """Parse a reply as the expected type, or raise ValueError with a reason that the model can act on."""
    if reply.cut_off:
        raise ValueError("The reply was cut off, so it must be shorter.")
    text = joined(without_reasoning(reply.text).strip())  # A stream may have split a pair.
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
            yield _with_pairs_joined(plain(ast.literal_eval(piece.strip())))
    if (word := text.lower().rstrip(".")) in _WORDS:
        yield _WORDS[word]
    yield text


def _with_pairs_joined(value: Any) -> Any:
    """A value with its surrogate pairs joined. Unlike JSON, Python reads an escaped pair as two characters."""
    return joined(value) if isinstance(value, str) else mapped(value, _with_pairs_joined)
