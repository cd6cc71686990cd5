"""The routes for conversations, under /api/v1. Each turn is a run, which the routes for runs follow and decide."""

from typing import Annotated, Any

from fastapi import Query, Request

from surefoot.conversations.mailbox import Message
from surefoot.remote.parts import text_part
from surefoot.run import Run
from surefoot.values.codec import readable
from surefoot.web import schemas
from surefoot.web.api import LONGEST_GOAL, Cursor, Key, Limit, Wait, guarded_router, page_of, started
from surefoot.web.requests import run_json
from surefoot.web.schemas import Json, Refusal, attachment
from surefoot.web.scoped import Served

router = guarded_router()


@router.post(
    "/conversations/{conversation_id:path}/messages",
    status_code=201,
    response_model=schemas.Run,
    responses={200: {"model": schemas.Run, "description": "The run that had this Idempotency-Key's message before."}},
)
async def send_message(
    service: Served, request: Request, conversation_id: str, body: schemas.NewMessage, key: Key = None, wait: Wait = 0
) -> Json:
    """Begin a turn, or answer the last turn's question. The first message begins the conversation."""
    if wait:
        service.require_room_to_listen()
    files = [attachment(file.name, file.data, file.media_type) for file in body.attachments]
    message = Message(body.text, attachments=files, history=body.history, key=key, steers=body.steer)
    run_id, is_new = await service.send(conversation_id, message)
    return await started(service, request, run_id, wait, is_new)


@router.get("/conversations", response_model=schemas.Conversations)
def list_conversations(service: Served, limit: Limit = 50, cursor: Cursor = None) -> Json:
    """Those of one scope, latest first."""
    found, following = page_of(service.conversations(limit + 1, cursor), limit)
    names = ("id", "turns", "status", "updated")
    listed = [{name: getattr(each, name) for name in names} | {"goal": each.goal[:LONGEST_GOAL]} for each in found]
    return Json({"conversations": readable(listed), "next": following})


@router.get("/conversations/{conversation_id:path}", response_model=schemas.Conversation)
def get_conversation(
    service: Served, conversation_id: str, limit: Annotated[int, Query(ge=1, le=100)] = 20, cursor: Cursor = None
) -> Json:
    """Its latest turns, oldest first. The next page has the turns before them."""
    found, following = page_of(service.turns(conversation_id, limit + 1, cursor), limit)
    if not found and not service.turns(conversation_id, 1):
        raise Refusal(404, f"There is no conversation {conversation_id!r:.80}. Its first message begins it.")
    runs = (service.run(each.id) for each in reversed(found))
    turns = [run_json(run) | {"messages": _messages(run)} for run in runs]
    return Json({"id": conversation_id, "turns": turns, "next": following})


def _messages(run: Run) -> list[dict[str, str]]:
    state = run._state
    said: list[tuple[int, str, Any]] = [(0, "user", run.goal)] if run.goal else []
    steers = list(state.steering)
    for question in (each for each in state.requests.values() if each.asked.about == "question"):
        said.append((question.asked.seq, "assistant", question.asked.message))
        if (decided := question.decided) and decided.decision == "reply":
            said.append((decided.seq, "user", decided.value))
            # A message that did not answer the question went on to steer the run.
            steers = [each for each in steers if not (decided.in_words and each.text == decided.value)]
    said += [(each.seq, "user", each.text) for each in steers]
    if state.finish and run.status == "done" and state.finish.answer is not None:
        said.append((state.finish.seq, "assistant", state.finish.answer))
    return [{"role": role, "text": text_part(value).text} for _, role, value in sorted(said, key=lambda each: each[0])]
