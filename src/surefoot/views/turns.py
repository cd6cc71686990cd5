"""A turn of a conversation, as a chat shows it."""

from typing import Any, NamedTuple

from surefoot.engine.state import RequestRecord, RunState
from surefoot.formatting import legible
from surefoot.values.preview import clip
from surefoot.views.cards import outcome
from surefoot.views.index import view
from surefoot.views.reading import Reading
from surefoot.views.values import Data
from surefoot.views.wording import in_words

_LONGEST = 100_000  # Characters of a message.


class Said(NamedTuple):
    seq: int
    role: str
    value: Any


def messages(state: RunState) -> list[Said]:
    """All that was said before the answer: the user's message, the run's questions, and what the user said later."""
    said = [Said(0, "user", state.start.goal)] if state.start.goal else []
    steers = list(state.steering)
    for question in (each for each in state.requests.values() if each.asked.about == "question"):
        said.append(Said(question.asked.seq, "assistant", question.asked.message))
        if (decided := question.decided) and decided.decision == "reply":
            said.append(Said(decided.seq, "user", decided.value))
            # A message that did not answer the question went on to steer the run.
            steers = [each for each in steers if not (decided.in_words and each.text == decided.value)]
    said += [Said(each.seq, "user", each.text) for each in steers]
    return sorted(said, key=lambda each: each.seq)


def turn(reading: Reading) -> Data:
    """The run's summary, with its messages and requests in their order."""
    state = reading.state
    entries: list[Data] = [{"seq": seq, "role": role, "text": _text(value)} for seq, role, value in messages(state)]
    for request in state.requests.values():
        if not _is_formality(state, request):
            about = {"seq": request.asked.seq, "request": request.asked.request, "kind": request.asked.about}
            entries.append(about | {"outcome": outcome(state, request)})
    more = {"entries": sorted(entries, key=lambda each: each["seq"]), "files": list(state.start.attachments.values())}
    return {**view(reading, "summary"), **legible(more)}


def _text(value: Any) -> str:
    return clip(value if isinstance(value, str) and value else in_words(value), _LONGEST)


def _is_formality(state: RunState, request: RequestRecord) -> bool:
    """A yes that was given beforehand, or carried over from an earlier request."""
    asked = request.asked
    return "renews" in asked.details or bool(state.start.yes and asked.about == "plan" and request.decided)
