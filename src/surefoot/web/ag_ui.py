"""Serving AG-UI 1.0, for chat front ends. A thread is a conversation, and a run's requests are interrupts."""

import hashlib
import json
import mimetypes
import uuid
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Any

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter
from sse_starlette import EventSourceResponse

from surefoot import events as e
from surefoot.attachments import Attachment
from surefoot.conversations.mailbox import Message
from surefoot.decisions import Approve, Decision, Deny
from surefoot.engine import approvals
from surefoot.engine.state import RequestRecord
from surefoot.errors import SurefootError
from surefoot.journal.store import Summary
from surefoot.remote.parts import text_part
from surefoot.run import Request, Run
from surefoot.text import encodable
from surefoot.util import clock
from surefoot.values.codec import readable
from surefoot.web.api import STALLED_SECONDS
from surefoot.web.following import is_still, with_deltas
from surefoot.web.requests import decision_of, reply_or_decision, request_json
from surefoot.web.schemas import Refusal, attachment
from surefoot.web.scoped import ScopedService, Served

_WAITS = "This is waiting for approval. It will go on once that is given."

router = APIRouter(include_in_schema=False)


@router.post("/ag-ui")
async def run_agent(service: Served, given: ui.RunAgentInput) -> EventSourceResponse:
    """All that the input asks is stored before the stream begins, so a reader who goes away loses nothing."""
    service.require_room_to_listen()
    message, reply = _message(given), _Reply(service, given, clock.now())
    if not (message or given.resume):
        raise Refusal(422, "messages: The last must be a user's, unless resume answers interrupts.")
    answers = [await _answer(service, given.thread_id, entry) for entry in given.resume or ()]
    for run_id, request_id, decision in answers:
        if decision and (notice := await service.decide(run_id, request_id, decision, None)):
            raise Refusal(409, notice)
    run_ids = [run_id for run_id, _, _ in answers]
    if message:  # With `resume` it is often the message that led to the interrupts, which its key shows.
        run_id, is_new = await service.send(given.thread_id, message)
        run_ids += [run_id] * (is_new or not answers)
    encoder = EventEncoder()
    events = (encoder.encode(event).encode() async for event in reply.events(list(dict.fromkeys(run_ids))))
    return EventSourceResponse(events, sep="\n", send_timeout=STALLED_SECONDS)


# The input


def _message(given: ui.RunAgentInput) -> Message | None:
    """The last message, if it is a user's. Those before it count only as the history of a first turn."""
    spoken = [each for each in given.messages if each.role not in ("activity", "reasoning")]
    if not spoken or not isinstance(last := spoken[-1], ui.UserMessage):
        return None
    parts = [ui.TextPart(text=last.content)] if isinstance(last.content, str) else last.content
    text = "\n\n".join(part.text for part in parts if isinstance(part, ui.TextPart))
    files = [_file(part) for part in parts if not isinstance(part, ui.TextPart)]
    digests = [hashlib.sha256(file.data).hexdigest() for file in files]
    key = hashlib.sha256(ascii([last.id, text, *digests]).encode()).hexdigest()  # An edited message keeps its id.
    return Message(text, attachments=files, history=spoken[:-1], key=f"ag-ui:{key}")


def _file(part: Any) -> Attachment:
    if not isinstance(source := part.source, ui.DataSource):
        raise Refusal(422, "messages: Send a file as data. The server fetches no address that a request names.")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    if not isinstance(name, str):
        name = part.type + (mimetypes.guess_extension(source.mime_type) or "")
    return attachment(name, source.value, source.mime_type)


async def _answer(service: ScopedService, thread: str, entry: ui.ResumeEntry) -> tuple[str, str, Decision | None]:
    """The run and request that an entry is for, and its decision if that is yet to be recorded."""
    run_id, _, request_id = entry.interrupt_id.partition(":")
    run = await service.get(run_id)
    if run.conversation != thread:
        raise Refusal(422, f"resume: The interrupt {entry.interrupt_id!r:.80} is of another thread.")
    known = next((each for each in run._state.requests.values() if each.asked.request == request_id), None)
    is_open = request_id in run._state.pending
    if known is None:
        raise Refusal(404, f"resume: There is no interrupt {entry.interrupt_id!r:.80}.")
    if entry.status == "cancelled":
        return run.id, request_id, Deny() if is_open and Deny in approvals.FITTING[known.asked.about] else None
    decision = _decision(entry.payload, known.asked.about)
    # An input that is sent again, as after a lost connection, only reads the run anew.
    return run.id, request_id, None if _is_recorded(decision, known) else decision


def _is_recorded(decision: Decision, request: RequestRecord) -> bool:
    if not (decided := request.decided):
        return False
    if decided.decision != "approve":
        return decision == decision_of({"decision": decided.decision, "value": decided.value})
    ids = {change["id"] for change in request.asked.changes or () if not change["done"]}

    def choices(yes: Approve) -> tuple[set[str], dict[str, Any]]:
        amended = {number: values for number, values in (yes.arguments or {}).items() if values}
        return ids if yes.only is None else ids.intersection(map(str, yes.only)), amended

    recorded = Approve(**decided.value) if ids and decided.value else Approve()
    return isinstance(decision, Approve) and choices(decision) == choices(recorded)


def _decision(payload: Any, kind: e.RequestKind) -> Decision:
    if kind != "question":
        approved = payload["approved"] if isinstance(payload, dict) and payload.keys() == {"approved"} else payload
        if isinstance(approved, bool):
            return decision_of({"decision": "approve" if approved else "deny"})
    return reply_or_decision(payload, kind)


# The output


def _is_at_rest(run: Summary) -> bool:
    """One that has just been given a decision is "waiting" until its owner has heard of that."""
    return is_still(run) and not (run.status == "waiting" and run.owned)


class _Reply:
    """The events of one AG-UI run, which follows each of our runs that the input has moved."""

    def __init__(self, service: ScopedService, given: ui.RunAgentInput, began: datetime) -> None:
        self._service, self._given, self._began = service, given, began
        self._ids: dict[str, Any] = {"thread_id": encodable(given.thread_id), "run_id": encodable(given.run_id)}
        self._said: list[ui.AssistantMessage] = []
        self._open: ui.AssistantMessage | None = None
        self._steps: dict[str, str] = {}  # The names of those under way.

    async def events(self, run_ids: list[str]) -> AsyncIterator[ui.BaseEvent]:
        yield ui.RunStartedEvent(protocol_version=ui.PROTOCOL_VERSION, **self._ids)
        runs = []
        try:
            for run_id in run_ids:
                async for news in with_deltas(run_id, self._service.news(run_id, 0, _is_at_rest, with_words=True)):
                    for event in self._told(news):
                        yield event
                runs.append(run := await self._service.get(run_id))
                for event in self._closing(run):
                    yield event
        except SurefootError as error:
            yield ui.RunErrorEvent(message=encodable(str(error)))
        else:
            yield self._ending(runs)

    def _told(self, news: object) -> Iterator[ui.BaseEvent]:
        match news:
            case e.AnswerDelta():
                yield from self._say(news.text)
            case e.AnswerReset():  # Only a snapshot can take a message back.
                yield from self._end_message()
                self._said.pop()
                yield ui.MessagesSnapshotEvent(messages=[*self._given.messages, *self._said])
            case e.StepStarted() if news.time >= self._began and news.step not in self._steps:
                self._steps[news.step] = encodable(f"{news.step} {news.title or news.tool}")
                yield ui.StepStartedEvent(step_name=self._steps[news.step])
            case e.StepFinished() | e.StepFailed() | e.StepDropped() if news.step in self._steps:
                yield ui.StepFinishedEvent(step_name=self._steps.pop(news.step))

    def _say(self, text: str) -> Iterator[ui.BaseEvent]:
        if self._open is None:
            self._open = ui.AssistantMessage(id=uuid.uuid4().hex, content="")
            self._said.append(self._open)
            yield ui.TextMessageStartEvent(message_id=self._open.id, role="assistant")
        self._open.content = f"{self._open.content}{encodable(text)}"
        yield ui.TextMessageContentEvent(message_id=self._open.id, delta=encodable(text))

    def _end_message(self) -> Iterator[ui.BaseEvent]:
        if self._open:
            yield ui.TextMessageEndEvent(message_id=self._open.id)
        self._open = None

    def _closing(self, run: Run) -> Iterator[ui.BaseEvent]:
        while self._steps:
            yield ui.StepFinishedEvent(step_name=self._steps.popitem()[1])
        if run.status == "done" and not isinstance(run.answer, str | None):
            yield from self._say(text_part(run.answer).text)
        elif run.pending and not self._asked(run):
            yield from self._say(_WAITS)
        yield from self._end_message()

    def _asked(self, run: Run) -> list[Request]:
        """A client sends nothing more until it has answered each interrupt, so it gets only those that it may."""
        return [request for request in run.pending if self._service.may_settle(request.kind)]

    def _ending(self, runs: list[Run]) -> ui.BaseEvent:
        last = runs[-1]
        if interrupts := [_interrupt(run, request) for run in runs for request in self._asked(run)]:
            return ui.RunFinishedEvent(outcome=ui.RunFinishedInterruptOutcome(interrupts=interrupts), **self._ids)
        if last.status == "cancelled":
            return ui.RunFinishedEvent(outcome=ui.RunFinishedCancelledOutcome(), **self._ids)
        if last.status == "done" or last.pending:
            return ui.RunFinishedEvent(result=_sendable(readable(last.answer)), **self._ids)
        return ui.RunErrorEvent(message=encodable(last.error or "The server is stopping. Send this again later."))


def _interrupt(run: Run, request: Request) -> ui.Interrupt:
    data = _sendable(request_json(run, request))
    is_question = request.kind == "question"
    decision: dict[str, Any] = {"decision": {"enum": data["decisions"]}, "value": {}}
    if request.changes:
        decision["only"] = {"type": "array", "items": {"enum": [change.id for change in request.changes]}}
        decision["arguments"] = {"type": "object", "additionalProperties": {"type": "object"}}
    schema = {"type": "object", "properties": decision, "required": ["decision"]}
    return ui.Interrupt(
        id=f"{run.id}:{request.id}",
        reason="input_required" if is_question else "confirmation",
        message=data["message"],
        response_schema=data["details"]["returns"] if is_question else schema,
        metadata={"request": data},
    )


def _sendable(data: Any) -> Any:
    """Without halves of surrogate pairs, which the encoder cannot write."""
    return json.loads(encodable(json.dumps(data, ensure_ascii=False)))
