"""What a delegate's model is shown: its task, its tools and its own turns, kept within the model's room."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surefoot.executors.routing import Worker
from surefoot.executors.typed import images_in, shown, values_text
from surefoot.models.base import Completion, Message, Model, Request, ToolCall, ToolOffer
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.tools.tool import Tool
from surefoot.values.preview import clip, preview

TOOLS_SHARE = 0.5


@dataclass
class Turn:
    reply: Completion
    results: Sequence[Any] = ()  # One for each call.
    retort: str = ""  # For a reply with no call that could not be taken as the result.


@dataclass
class Conversation:
    worker: Worker
    task: str
    values: Sequence[Any]
    form: str
    turns: list[Turn] = field(default_factory=list)

    def offer(self, tool: Tool) -> ToolOffer:
        return ToolOffer(self.worker.tools.wire_name(tool), clip(tool.description, 1000), tool.parameters)

    def request(self, model: Model, offers: Sequence[ToolOffer]) -> Request:
        room = Room(model)
        system = room.take(
            paragraphs(prompt("executors", "delegate"), self.worker.instructions), "The instructions are"
        )
        for offer in offers:
            room.take(offer_text(offer))
        form = room.take(self.form, "The task's tools and type are")
        task = (
            room.take(self.task) if room.cost(self.task) < room.left * 0.8 else room.fit(partial(clip, self.task), 0.8)
        )
        opening = paragraphs(room.fit(partial(values_text, self.values), 0.5), task, form)
        history: list[Message] = []
        # The newest turns get the most room.
        for age, turn in enumerate(reversed(self.turns)):
            if age and room.left < 400 * (1 + len(turn.results)):
                opening += f"\n\n({len(self.turns) - age} earlier turns are left out.)"
                break
            history[:0] = _messages(turn, room, with_images=age < 2)
        return Request(system, [Message("user", opening, images_in(self.values)), *history], offers)


def offer_text(offer: ToolOffer) -> str:
    return f"{offer.name} {offer.description} {json.dumps(offer.parameters, default=str)} {' ' * 80}"


def _messages(turn: Turn, room: Room, with_images: bool) -> list[Message]:
    reply = turn.reply
    said = json.dumps(
        [reply.text, reply.native, [[call.id, call.name, call.arguments] for call in reply.calls]], default=str
    )
    if room.cost(said) < room.left / 3:
        room.take(said)
        own = Message("assistant", reply.text, calls=reply.calls, native=reply.native)
    else:
        calls = [_shortened(call, room, 0.2 / len(reply.calls)) for call in reply.calls]
        own = Message("assistant", room.fit(partial(clip, reply.text), 0.1), calls=calls)
    if not reply.calls:
        return [replace(own, text=own.text or "..."), Message("user", room.take(turn.retort))]
    size = room.left * 0.5 / len(reply.calls)
    messages = [own]
    for call, result in zip(own.calls, turn.results, strict=True):
        room.take(call.id + " " * 80)
        text = room.fit(partial(shown, result), size / max(room.left, 1)) or (
            "(empty)" if result == "" else "(left out)"
        )
        messages.append(Message("tool", text, images_in(result) if with_images else (), answers=call))
    return messages


def _shortened(call: ToolCall, room: Room, share: float) -> ToolCall:
    return replace(call, arguments={"shortened": room.fit(partial(preview, call.arguments), share)})
