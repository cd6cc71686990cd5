"""A delegate's turns as messages. They only grow, since providers cache them and bind a model's reasoning to them.

How a turn is shown depends on that turn and the room alone, never on later ones. When the room is full, the older
turns give way to a summary all at once, and the transcript grows again from there.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot.executors.typed import images_in, in_full, shown
from surefoot.models.base import Completion, Message, ToolCall
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.values.preview import clip, preview

WRAPPING = " " * 200  # Stands for what a provider puts around a tool, or a call and its result.
_SUMMARY_SHARE = 0.15
_TURN_SHARE = 0.75
_KEPT_SHARE = 0.4  # Of the room, for the turns that outlast a summary. The rest is left to grow into.
_LONGEST_RECORD = 2000  # Characters of one call's result in a summary.


@dataclass(frozen=True)
class _Shown:
    messages: Sequence[Message]
    tokens: float

    @property
    def images(self) -> int:
        return sum(len(message.images) for message in self.messages)


@dataclass
class Turn:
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


def transcript(turns: Sequence[Turn], room: Room, images: int) -> tuple[str, list[Message]]:
    """A summary of the turns that are left out, and the messages of the others. `images` is how many may be shown."""
    forms = [turn.within(room, images) for turn in turns]

    def fit(start: int, end: int, share: float) -> bool:
        kept, most = forms[start:end], share * (1 - _SUMMARY_SHARE) * room.tokens
        return sum(each.tokens for each in kept) <= most and sum(each.images for each in kept) <= share * images

    start = 0
    for end in range(1, len(forms) + 1):
        if not fit(start, end, 1):
            start = next((index for index in range(start, end) if fit(index, end, _KEPT_SHARE)), end - 1)
    summary = room.fit(partial(_summary, turns[:start]), _SUMMARY_SHARE) if start else ""
    return summary, [message for form in forms[start:] for message in form.messages]


def _summary(turns: Sequence[Turn], size: int) -> str:
    counts = Counter(clip(call.name, 64) for turn in turns for call in turn.reply.calls).most_common(5)
    calls = ", ".join(f"{name} ({count})" for name, count in counts) or "nothing"
    heading = prompt("executors", "turns_left_out", turns=len(turns), calls=calls)
    return f"{heading}\n{_record(turns, size - len(heading), _LONGEST_RECORD)}"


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
