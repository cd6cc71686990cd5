"""The requests of a delegate's model: its task, its tools and its own turns, kept within the model's window.

The turns only grow, since providers cache them and bind a model's reasoning to them. How one is shown depends on that
turn and the room alone. When the room is full, the older turns give way to a summary all at once.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.executors.routing import Worker
from surefoot.executors.typed import (
    MOST_IMAGES,
    form_of,
    images_in,
    in_full,
    schema_of,
    shown,
    take_images,
    task_text,
    too_long,
)
from surefoot.models.base import Completion, Message, Model, Request, ToolCall, ToolOffer
from surefoot.models.prompting import Room, paragraphs, prompt, roster
from surefoot.models.transcript import CHANGE, RESULT, SUMMARY_SHARE, Entry, Gist, fold_point, summary
from surefoot.tools.arguments import Parameters
from surefoot.tools.catalog import Catalog
from surefoot.tools.names import aliases, digest, wire_form
from surefoot.tools.result_types import Expected
from surefoot.tools.signatures import card_of
from surefoot.tools.tool import Tool
from surefoot.util.blocking import in_thread
from surefoot.util.json_schema import Schema, definitions_of, forms_of, properties_of, referent, with_subschemas
from surefoot.values.preview import clip, preview

HAND_OFF, FIND_TOOLS, AGAIN = "hand_off", "find_tools", "again"
FINAL = "RESULT:"
_MARK_FINAL = f'Begin your last reply, and no other, with "{FINAL}". A person reads it as you write it.'
_AGAIN = "Only for a call that was held back as a repeat: make that change once more."
_HAND_OFF = "Give the task to a peer who is better placed, with a note of what you have done and found."
_FIND_TOOLS = "Look for more tools, by what they do."
_TEXT = {"type": "string"}
_TASK_SHARE = 0.7
_TOOLS_SHARE = 0.55
_MOST_OFFERS, _SMALL_OFFERS = 100, 8
WRAPPING = " " * 200  # Stands for what a provider puts around a tool, or a call and its result.
_TURN_SHARE = 0.7
_LONGEST_RECORD = 2000  # Characters of one call's result in a summary.
_LONGEST_NAME = 64
_ACCEPTED_NAME = re.compile(rf"[a-zA-Z0-9_.-]{{1,{_LONGEST_NAME}}}")  # Anthropic's rule for a parameter.
_REFUSED_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else", "$ref")


@dataclass(frozen=True)
class _Shown:
    """A turn as messages, with their tokens."""

    messages: Sequence[Message]
    tokens: float

    @property
    def images(self) -> int:
        return sum(len(message.images) for message in self.messages)


@dataclass
class Turn:
    """One reply of the model, with the results of its calls."""

    reply: Completion
    results: Sequence[Any] = ()  # One for each call.
    retort: str = ""  # What the model is told besides.
    _shown: dict[tuple[float, int], _Shown] = field(default_factory=dict)

    def within(self, room: Room, images: int) -> _Shown:
        if (key := (room.tokens, images)) not in self._shown:
            own = room.part(_TURN_SHARE)
            messages = _messages(self, own, images)
            self._shown[key] = _Shown(messages, room.tokens * _TURN_SHARE - own.tokens)
        return self._shown[key]


def _folded(turns: Sequence[Turn], room: Room, images: int) -> tuple[int, list[Message]]:
    """How many turns are left out, and the messages of the others. `images` is how many may be shown."""
    forms = [turn.within(room, images) for turn in turns]
    # An image counts as its share of the most that a request may have.
    sizes = [max(form.tokens, form.images / max(images, 1) * room.tokens * (1 - SUMMARY_SHARE)) for form in forms]
    start = 0
    for end in range(1, len(forms) + 1):
        start += fold_point(sizes[start:end], room.tokens * (1 - SUMMARY_SHARE), range(end - start))
    return start, [message for form in forms[start:] for message in form.messages]


def _summary(turns: Sequence[Turn], tools: Catalog, room: Room) -> Entry:
    def gist(call: ToolCall, result: Any) -> Gist:
        is_change = (tool := tools.by_wire_name(call.name)) is not None and tool.effect != "read"
        text = f"{clip(call.name, 64)} {preview(call.arguments, 600)} gave {preview(result, _LONGEST_RECORD)}"
        return Gist(CHANGE if is_change else RESULT, text)

    counts = Counter(clip(call.name, 64) for turn in turns for call in turn.reply.calls).most_common(5)
    calls = ", ".join(f"{name} ({count})" for name, count in counts) or "nothing"
    gists = [gist(*each) for turn in turns for each in zip(turn.reply.calls, turn.results, strict=False)]
    return summary(prompt("executors", "turns_left_out", turns=len(turns), calls=calls), gists, room)


def _record(turns: Sequence[Turn], size: int, longest: int) -> str:
    """A line for each call and its result, in about `size` characters."""
    made = [each for turn in turns for each in zip(turn.reply.calls, turn.results, strict=False)]
    share = max(min(size // max(len(made), 1), longest), 60)
    lines = [
        f"- {clip(call.name, 64)} {preview(call.arguments, share // 3)} gave {preview(result, share * 2 // 3)}"
        for call, result in made
    ]
    return clip("\n".join(lines), max(size, 0))


def _messages(turn: Turn, room: Room, images: int) -> list[Message]:
    reply = turn.reply
    retort = room.clipped(turn.retort, 0.2)
    if not reply.calls:
        return [Message("assistant", room.clipped(reply.text, 0.5) or "..."), Message("user", retort or "...")]
    said = reply.text + "".join(f"{call.id} {call.name} {as_json(call.arguments)}{WRAPPING}" for call in reply.calls)
    if not room.fits(said, 0.5):
        # Calls with shortened arguments would be words that the model never wrote, and that it might copy.
        heading = room.take(prompt("executors", "turn_too_long", calls=len(reply.calls)))
        record = room.fit(lambda size: _record([turn], size, size), 0.5)
        return [Message("assistant", "..."), Message("user", paragraphs(heading, record, retort))]
    room.take(said)
    native = reply.native if reply.native and room.take_reasoning(reply.native) else None
    results: dict[int, Message] = {}
    texts = [in_full(result) for result in turn.results]
    # Small results go in whole, and leave their share to the large ones.
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
        share = 1 / (len(texts) - len(results))
        results[index] = _result(reply.calls[index], turn.results[index], texts[index], room, share, images)
        images -= len(results[index].images)
    told = [Message("user", retort)] if retort else []
    return [
        Message("assistant", reply.text, calls=reply.calls, native=native),
        *map(results.pop, sorted(results)),
        *told,
    ]


def _result(call: ToolCall, result: Any, text: str, room: Room, share: float, most_images: int) -> Message:
    images = images_in(result)
    seen = [image for image in images[:most_images] if room.take_image()]
    if room.fits(text, share):
        text = room.take(text) or "(empty)"
    else:
        notice = room.take(prompt("executors", "result_cut", size=f"{len(text):,}"))
        text = f"{notice}\n{room.fit(partial(shown, result), share)}"
    if len(seen) < len(images):
        text += room.take(f"\n(Only the first {len(seen)} of its {len(images)} images are shown, for lack of room.)")
    return Message("tool", text, seen, answers=call)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def offer_of(tool: Tool, name: str) -> ToolOffer:
    """A tool as the model is offered it, with a schema that no provider refuses.

    What its schema has to leave out is told in words. The call is still checked against the real schema.
    """
    schema, names = tool.parameters, _wire_names(tool)
    renamed = [f"{alias} stands for {real!r}" for real, alias in names.items() if alias != real]
    rules = {keyword: schema[keyword] for keyword in _REFUSED_AT_THE_TOP if keyword in schema}
    card = clip("\n".join(card_of(tool, name)), 600)
    description = paragraphs(
        f"{clip(tool.description, 1000)}\n{card}".strip(),
        f"Of its parameters, {', '.join(renamed)}." if renamed else "",
        f"Its arguments must also fit: {clip(json.dumps(rules, ensure_ascii=False), 1000)}" if rules else "",
    )
    if not (renamed or rules):
        plain = schema | {"type": "object", "properties": schema.get("properties", {})}
        return ToolOffer(name, description, _mended(plain, schema, None))
    hoisted: Schema = {}
    offered = _mended(_flattened(schema, names), schema, hoisted)
    if hoisted:
        offered["$defs"] = offered.get("$defs", {}) | hoisted
    return ToolOffer(name, description, offered)


def real_arguments(tool: Tool, written: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments under the tool's own names. An alias beside its real name stays, and is refused as unknown."""
    real = {alias: name for name, alias in _wire_names(tool).items() if name not in written}
    return {real.get(name, name): value for name, value in written.items()}


def _wire_names(tool: Tool) -> dict[str, str]:
    def respell(name: str) -> str:
        return name if _ACCEPTED_NAME.fullmatch(name) else wire_form(name or "_")

    return aliases(list(Parameters.of(tool.parameters).schemas), respell, _LONGEST_NAME)


def _flattened(schema: Schema, names: Mapping[str, str]) -> Schema:
    """One object with the properties of all its parts. A property that parts describe differently may fit any."""
    parameters, parts = Parameters.of(schema), forms_of(schema, schema)
    properties = {}
    for name, alias in names.items():
        found = [part["properties"][name] for part in parts if name in properties_of(part)]
        options = [each for index, each in enumerate(found) if each not in found[:index]] or [{}]
        properties[alias] = options[0] if len(options) == 1 else {"anyOf": options}
    kept = ({"description": schema["description"]} if "description" in schema else {}) | definitions_of(schema)
    required = [names[name] for name in parameters.required]
    return kept | {"type": "object", "properties": properties, "required": required}


def _mended(schema: Any, root: Schema, hoisted: Schema | None) -> Any:
    """A copy in which each array has `items`, as OpenAI demands, and each reference survives a flattened `root`.

    What such a reference points to is put in `hoisted`, which is None if `root` keeps its form.
    """
    if not isinstance(schema, dict):
        return schema
    copy = with_subschemas(schema, lambda each: _mended(each, root, hoisted))
    if "array" in (kind if isinstance(kind := schema.get("type"), list) else [kind]):
        copy.setdefault("items", {})
    reference = schema.get("$ref")
    if hoisted is not None and isinstance(reference, str) and not reference.startswith(("#/$defs/", "#/definitions/")):
        name = f"part_{digest(reference)[:6]}"
        copy["$ref"] = f"#/$defs/{name}"
        if name not in hoisted:
            hoisted[name] = {}  # It may refer to itself.
            hoisted[name] = _mended(referent(reference, root), root, hoisted)
    return copy


@dataclass
class Talk:
    """One worker's conversation about a task."""

    session: Session
    job: Job
    worker: Worker
    task: str
    values: Sequence[Any]
    expected: Expected | None
    peers: Sequence[str]  # Who may be handed the task.
    turns: list[Turn] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # What the model has asked to find tools for.

    @property
    def speaks(self) -> bool:
        return self.job.speak is not None and self.expected is None

    async def request(self, model: Model) -> Request:
        room = Room(model, whole_window=True)
        system = room.whole(paragraphs(prompt("executors", "delegate"), self.worker.instructions), "the instructions")
        form = room.whole(_MARK_FINAL if self.speaks else form_of(self.expected), "the type in returns=")
        images = take_images(room, self.values)
        task = task_text(self.task, self.values)
        if (overrun := room.share_of(task) / _TASK_SHARE) > 1:
            raise too_long("delegate", task, model, overrun)
        room.take(task)
        offers = await self._offers(room, _SMALL_OFFERS if model.small else _MOST_OFFERS)
        start, history = _folded(self.turns, room, MOST_IMAGES - len(images))
        folded = self._fold(start, room) if start else ""
        opening = Message("user", paragraphs(task, form, folded), images)
        return Request(system, [opening, *history], offers, json_schema=schema_of(self.expected), is_continued=True)

    def _fold(self, start: int, room: Room) -> str:
        entry, scope = _summary(self.turns[:start], self.worker.tools, room), f"{self.job.id}>"
        known = self.session.state.transcripts[scope]
        if not any(isinstance(each, e.TranscriptFolded) and each.summary[1] == entry.text for each in known):
            self.session.record(e.TranscriptFolded(scope=scope, kept=len(self.turns) - start, summary=entry.stored))
        return entry.text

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
            for offer in map(self._offer, await in_thread(self.session.setup.toolbox.search, catalog, queries)):
                if len(offers) < most and room.fits(_offers_text([*offers, offer]), _TOOLS_SHARE):
                    offers.append(offer)
        room.take(_offers_text([*offers, *own]))
        return [*offers, *own]

    def _offer(self, tool: Tool) -> ToolOffer:
        return offer_of(tool, self.worker.tools.wire_name(tool))

    def _own(self, name: str, description: str, **properties: Any) -> list[ToolOffer]:
        """The offer of one of the loop's own tools, unless a user's tool has that name."""
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return [] if self.worker.tools.by_wire_name(name) else [ToolOffer(name, description, schema)]


def _offers_text(offers: Sequence[ToolOffer]) -> str:
    return "".join(f"{each.name} {each.description} {as_json(each.parameters)}{WRAPPING}" for each in offers)
