"""The local `Model`: it sends a request to the worker as plain chat under a grammar.

Tool calling is built on that, so it works with any chat template.
"""

import asyncio
import base64
import contextlib
import json
import uuid
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from surefoot.models.base import Completion, Message, Model, ModelError, Request, ToolCall, ToolOffer, Usage
from surefoot.models.local import sources
from surefoot.models.local.host import Job, host_for
from surefoot.util.extras import require
from surefoot.values.types import Image

PACKAGES = ("xllamacpp", "gguf", "llguidance", "huggingface_hub")
CALLS_OPEN, _CALLS_CLOSE = "<tool_call>", "</tool_call>"
_MAX_CALLS = 6  # In one reply. Small models repeat themselves until something stops them.
_TOOL_USE = f"""\
You can call these tools:
<tools>{{tools}}</tools>

To call tools, reply in exactly this form, with no other text:
{CALLS_OPEN}[{{{{"name": "tool_name", "arguments": {{{{"argument": "value"}}}}}}}}]{_CALLS_CLOSE}
Never guess what a tool can tell you. When the results answer the task, reply with the answer as plain text."""
_AFTER_RESULTS = "Do not repeat a call. If you now know the answer, say it in plain words."
# Free white space lets a small model write nothing else. Keywords that no grammar can express are passed over.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


class LocalModel(Model):
    """A model that runs on this machine.

    `source` is a Hugging Face repository, a folder or a GGUF file. None picks the default, or a smaller one if need be.
    """

    small = True

    def __init__(self, source: str | None = None) -> None:
        require("local", *PACKAGES, purpose="The local model")
        self._source = sources.settle(source) if source else None
        self.name = f"local:{self._source or sources.DEFAULT}"
        self.window, self.sees = sources.known(self._source)
        self.trained_for = sources.tools_of(self._source)

    async def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Completion:
        has_images = any(message.images for message in request.messages)
        self._check_sight(has_images)
        text = ""
        shown = 0

        def receive(piece: str) -> None:
            nonlocal text, shown
            text += piece
            if on_text and not (request.tools and may_be_calls(text)):
                on_text(text[shown:])
                shown = len(text)

        end = await self._generate(order_for(request), has_images, receive)
        usage = Usage(1, end["input_tokens"], end["output_tokens"])
        if request.tools and text.startswith(CALLS_OPEN):
            return Completion("", usage, () if end["cut_off"] else read_calls(text), end["cut_off"])
        if on_text and text[shown:]:
            on_text(text[shown:])
        return Completion(text, usage, cut_off=end["cut_off"])

    def _check_sight(self, has_images: bool) -> None:
        if has_images and not self.sees:
            raise ModelError(f"{self.name} cannot see images: name a model that can, such as local:{sources.SEEING}.")

    async def _generate(
        self, order: dict[str, Any], has_images: bool, receive: Callable[[str], None]
    ) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

        def deliver(message: dict[str, Any]) -> None:
            with contextlib.suppress(RuntimeError):  # The caller's loop may have closed after a cancel.
                loop.call_soon_threadsafe(inbox.put_nowait, message)

        host, job = host_for(self._source), Job(order, deliver)
        host.submit(job)
        try:
            while True:
                match await inbox.get():
                    case {"kind": "ready", "source": source, "window": window, "sees": sees}:
                        self.name, self.window, self.sees = f"local:{source}", window, sees
                        self._check_sight(has_images)
                    case {"kind": "text", "text": piece}:
                        receive(piece)
                    case {"kind": "error", "message": message}:
                        raise ModelError(message)
                    case end:
                        return end
        finally:
            host.withdraw(job)


def order_for(request: Request) -> dict[str, Any]:
    """A request in the form that the worker takes."""
    return {
        "messages": _messages(request),
        "standing": request.standing and request.standing + bool(request.system),
        "grammar": _grammar(request),
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
    }


def may_be_calls(beginning: str) -> bool:
    """Whether a reply that begins so may turn out to be tool calls."""
    return CALLS_OPEN.startswith(beginning[: len(CALLS_OPEN)])


def read_calls(text: str) -> list[ToolCall]:
    """Parse a reply's tool calls."""
    calls = json.loads(text.removeprefix(CALLS_OPEN).removesuffix(_CALLS_CLOSE))
    return [ToolCall(f"call_{uuid.uuid4().hex[:12]}", call["name"], call["arguments"]) for call in calls]


def _messages(request: Request) -> list[dict[str, Any]]:
    system = request.system
    if request.tools:
        tools = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
        system = f"{system}\n\n{_TOOL_USE.format(tools=_json(tools))}".lstrip()
    turns = [_turn("system", system, ())] if system else []
    # Many templates insist that roles alternate.
    for is_assistant, group in groupby(request.messages, lambda message: message.role == "assistant"):
        messages = list(group)
        texts = list(map(_text, messages))
        if request.tools and messages[-1] is request.messages[-1] and messages[-1].answers:
            texts.append(_AFTER_RESULTS)
        images = [image for message in messages for image in message.images]
        turns.append(_turn("assistant" if is_assistant else "user", "\n".join(texts), images))
    return turns


def _turn(role: str, text: str, images: Sequence[Image]) -> dict[str, Any]:
    addresses = (f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in images)
    shown = [{"type": "image_url", "image_url": {"url": address}} for address in addresses]
    return {"role": role, "content": [*shown, {"type": "text", "text": text}] if shown else text}


def _text(message: Message) -> str:
    if message.calls:
        calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
        return message.text + CALLS_OPEN + _json(calls) + _CALLS_CLOSE
    if message.answers:
        return f"Result of {message.answers.name}({_json(message.answers.arguments)}): {message.text}"
    return message.text


def _grammar(request: Request) -> str | None:
    if request.tools:
        return _calls_or_answer(request.tools, request.json_schema)
    if request.json_schema is not None:
        return f"start: {_json_rule(request.json_schema)}"
    return request.grammar


def _calls_or_answer(tools: Sequence[ToolOffer], answer_schema: dict[str, Any] | None) -> str:
    calls = [f"{_json('{' + _json({'name': t.name})[1:-1] + ', ')} arguments_{i}" for i, t in enumerate(tools)]
    lines = [
        f'start: {_json(CALLS_OPEN + "[")} call (", " call){{0,{_MAX_CALLS - 1}}} "]{_CALLS_CLOSE}" | answer',
        f'call: ({" | ".join(calls)}) "}}"',
        "answer: " + (r"/[^<\[{\s](.|\n)*/" if answer_schema is None else _json_rule(answer_schema)),
    ]
    for index, tool in enumerate(tools):
        schema = {"type": "object", **tool.parameters}
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        lines += [rf'arguments_{index}: "\"arguments\": " object_{index}', f"object_{index}: {_json_rule(schema)}"]
    return "\n".join(lines)


def _json_rule(schema: dict[str, Any]) -> str:
    return "%json " + _json({**schema, "x-guidance": _JSON_STYLE})


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
