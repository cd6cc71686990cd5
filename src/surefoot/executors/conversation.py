"""What a delegate's model is shown: its task, its tools and its own turns, kept within the model's room."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surefoot.engine.session import Session
from surefoot.executors.routing import Worker
from surefoot.executors.typed import (
    MOST_IMAGES,
    form_of,
    images_in,
    schema_of,
    shown,
    take_images,
    task_text,
    values_text,
)
from surefoot.models.base import Completion, Message, Model, Request, ToolCall, ToolOffer
from surefoot.models.prompting import Room, paragraphs, prompt, roster
from surefoot.tools.schema import Expected
from surefoot.tools.signatures import card_of
from surefoot.tools.tool import Tool
from surefoot.values.preview import clip, preview

HAND_OFF, FIND_TOOLS = "hand_off", "find_tools"
_HAND_OFF = "Give the task to a peer who is better placed, with a note of what you have done and found."
_FIND_TOOLS = "Look for more tools, by what they do."
_TEXT = {"type": "string"}
_TOOLS_SHARE = 0.55
_MOST_OFFERS, _SMALL_OFFERS = 100, 8
_WRAPPING = " " * 200  # Stands for what a provider puts around a tool, or a call and its result.


@dataclass
class Turn:
    reply: Completion
    results: Sequence[Any] = ()  # One for each call.
    retort: str = ""  # What the model is told besides.


@dataclass
class Conversation:
    session: Session
    worker: Worker
    task: str
    values: Sequence[Any]
    expected: Expected | None
    peers: Sequence[str]  # Who may be handed the task.
    turns: list[Turn] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # What the model has asked to find tools for.

    async def request(self, model: Model) -> Request:
        room = Room(model)
        system = room.whole(paragraphs(prompt("executors", "delegate"), self.worker.instructions), "the instructions")
        form = room.whole(form_of(self.expected), "the type in returns=")
        images = take_images(room, self.values)
        task = task_text(room, self.task, self.session.state.start.goal, 0.6)
        offers = await self._offers(room, _SMALL_OFFERS if model.small else _MOST_OFFERS)
        values = room.fit(partial(values_text, self.values), 0.5)
        history, left_out = _History(room, MOST_IMAGES - len(images)).of(self.turns)
        opening = Message("user", paragraphs(values, task, form, _summary(left_out)), images)
        return Request(system, [opening, *history], offers, json_schema=schema_of(self.expected))

    async def _offers(self, room: Room, most: int) -> list[ToolOffer]:
        """All the worker's tools if they fit, and otherwise the likeliest, with a way to ask for others."""
        catalog, own = self.worker.tools, []
        if self.peers:
            about = {name: self.session.setup.specialists[name].description for name in self.peers}
            description = f"{_HAND_OFF}\n{room.fit(partial(roster, about), 0.1)}"
            own += self._own(HAND_OFF, description, to={**_TEXT, "enum": list(self.peers)}, note=_TEXT)
        offers = [self._offer(tool) for tool in catalog] if len(catalog) <= most else None
        if offers is None or not room.fits(_offers_text(offers), _TOOLS_SHARE):
            own += self._own(FIND_TOOLS, _FIND_TOOLS, need=_TEXT)
            queries, offers = [*reversed(self.needs[-2:]), self.task], []
            for offer in map(self._offer, await asyncio.to_thread(self.session.setup.toolbox.search, catalog, queries)):
                if len(offers) < most and room.fits(_offers_text([*offers, offer]), _TOOLS_SHARE):
                    offers.append(offer)
        room.take(_offers_text([*offers, *own]))
        return [*offers, *own]

    def _offer(self, tool: Tool) -> ToolOffer:
        name = self.worker.tools.wire_name(tool)
        card = clip("\n".join(card_of(tool, name)), 600)
        return ToolOffer(name, f"{clip(tool.description, 1000)}\n{card}".strip(), tool.parameters)

    def _own(self, name: str, description: str, **properties: Any) -> list[ToolOffer]:
        """A user's tool of the same name comes first."""
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return [] if self.worker.tools.by_wire_name(name) else [ToolOffer(name, description, schema)]


def _offers_text(offers: Sequence[ToolOffer]) -> str:
    return "".join(f"{each.name} {each.description} {_json(each.parameters)}{_WRAPPING}" for each in offers)


def _summary(left_out: Sequence[Turn]) -> str:
    counts = Counter(clip(call.name, 64) for turn in left_out for call in turn.reply.calls).most_common(5)
    calls = ", ".join(f"{name} ({count})" for name, count in counts) or "nothing"
    return f"({len(left_out)} earlier turns are left out. They called {calls}.)" if left_out else ""


@dataclass
class _History:
    """The newest turn gets about half of the room, the one before it half of the rest, and so on."""

    room: Room
    images: int  # How many more the request may hold.

    def of(self, turns: Sequence[Turn]) -> tuple[list[Message], Sequence[Turn]]:
        """The messages, and the turns that had to be left out."""
        messages: list[Message] = []
        for index in reversed(range(len(turns))):
            if messages and not self._holds(turns[index].reply.calls):
                return messages, turns[: index + 1]
            messages[:0] = self._messages(turns[index])
        return messages, ()

    def _holds(self, calls: Sequence[ToolCall]) -> bool:
        return self.room.fits(_WRAPPING * max(len(calls), 1), 0.25)

    def _messages(self, turn: Turn) -> list[Message]:
        room, reply = self.room, turn.reply
        calls, retort = list(reply.calls), turn.retort
        while len(calls) > 1 and not self._holds(calls):
            calls.pop()
            retort = f"You made {len(reply.calls)} calls, and there is room to show {len(calls)}. {turn.retort}"
        room.take("".join(call.id + call.name + _WRAPPING for call in calls))
        told = [Message("user", room.clipped(retort, 0.3) or "...")] if retort else []
        said = self._said(replace(reply, calls=calls))
        results = [
            self._result(call, result, 1 / (2 * len(calls) - index))
            for index, (call, result) in enumerate(zip(said.calls, turn.results, strict=False))
        ]
        return [said, *results, *told]

    def _said(self, reply: Completion) -> Message:
        room = self.room
        # The provider's own form of a reply holds its text and calls as well.
        whole = max(reply.native or "", reply.text + _json([call.arguments for call in reply.calls]), key=len)
        if room.fits(whole, 0.4):
            room.take(whole)
            text = reply.text if reply.calls else reply.text or "..."
            return Message("assistant", text, calls=reply.calls, native=reply.native)
        calls = [self._shortened(call, 0.1 / len(reply.calls)) for call in reply.calls]
        return Message("assistant", room.clipped(reply.text, 0.1) or "...", calls=calls)

    def _shortened(self, call: ToolCall, share: float) -> ToolCall:
        text = self.room.fit(partial(preview, call.arguments), share)
        self.room.take(text)  # Arguments go as JSON within JSON, and so may be twice as long.
        return replace(call, arguments={"shortened": text})

    def _result(self, call: ToolCall, result: Any, share: float) -> Message:
        images = images_in(result)
        seen = [image for image in images[: self.images] if self.room.take_image()]
        self.images -= len(seen)
        text = self.room.fit(partial(shown, result), share) or ("(empty)" if result == "" else "(left out)")
        if len(seen) < len(images):
            text += self.room.take(f"\n({len(images) - len(seen)} of its images are left out.)")
        return Message("tool", text, seen, answers=call)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
