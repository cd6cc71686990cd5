"""What a delegate's model is shown: its task, its tools and its own turns, kept within the model's window."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot.engine.session import Session
from surefoot.executors.offers import offer_of
from surefoot.executors.routing import Worker
from surefoot.executors.transcript import WRAPPING, Turn, as_json, transcript
from surefoot.executors.typed import MOST_IMAGES, form_of, schema_of, take_images, task_text, too_long
from surefoot.models.base import Message, Model, Request, ToolOffer
from surefoot.models.prompting import Room, paragraphs, prompt, roster
from surefoot.tools.schema import Expected
from surefoot.tools.tool import Tool

HAND_OFF, FIND_TOOLS, AGAIN = "hand_off", "find_tools", "again"
_AGAIN = "Only for a call that was held back as a repeat: make that change once more."
_HAND_OFF = "Give the task to a peer who is better placed, with a note of what you have done and found."
_FIND_TOOLS = "Look for more tools, by what they do."
_TEXT = {"type": "string"}
_TASK_SHARE = 0.7
_TOOLS_SHARE = 0.55
_MOST_OFFERS, _SMALL_OFFERS = 100, 8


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
        room = Room(model, whole_window=True)
        system = room.whole(paragraphs(prompt("executors", "delegate"), self.worker.instructions), "the instructions")
        form = room.whole(form_of(self.expected), "the type in returns=")
        images = take_images(room, self.values)
        task = task_text(self.task, self.values)
        if (overrun := room.share_of(task) / _TASK_SHARE) > 1:
            raise too_long("delegate", task, model, overrun)
        room.take(task)
        offers = await self._offers(room, _SMALL_OFFERS if model.small else _MOST_OFFERS)
        summary, history = transcript(self.turns, room, MOST_IMAGES - len(images))
        opening = Message("user", paragraphs(task, form, summary), images)
        return Request(system, [opening, *history], offers, json_schema=schema_of(self.expected))

    async def _offers(self, room: Room, most: int) -> list[ToolOffer]:
        """All the worker's tools if they fit, and otherwise the likeliest, with a way to ask for others."""
        catalog, own = self.worker.tools, []
        if self.peers:
            about = {name: self.session.setup.specialists[name].description for name in self.peers}
            description = f"{_HAND_OFF}\n{room.fit(partial(roster, about), 0.1)}"
            own += self._own(HAND_OFF, description, to={**_TEXT, "enum": list(self.peers)}, note=_TEXT)
        if any(tool.effect != "read" for tool in catalog):
            own += self._own(AGAIN, _AGAIN, call=_TEXT)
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
        return offer_of(tool, self.worker.tools.wire_name(tool))

    def _own(self, name: str, description: str, **properties: Any) -> list[ToolOffer]:
        """A user's tool of the same name comes first."""
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return [] if self.worker.tools.by_wire_name(name) else [ToolOffer(name, description, schema)]


def _offers_text(offers: Sequence[ToolOffer]) -> str:
    return "".join(f"{each.name} {each.description} {as_json(each.parameters)}{WRAPPING}" for each in offers)
