"""The routes for conversations, under /api/v1. Each turn is a run, which the routes for runs follow and decide."""

from typing import Annotated

from fastapi import Query, Request

from surefoot.conversations.mailbox import Message
from surefoot.remote.parts import text_part
from surefoot.run import Run
from surefoot.values.codec import readable
from surefoot.views.turns import messages, turn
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
    said = [(role, value) for _, role, value in messages(run._state)]
    if (finish := run._state.finish) and run.status == "done" and finish.answer is not None:
        said.append(("assistant", finish.answer))
    return [{"role": role, "text": text_part(value).text} for role, value in said]


# For the page, which keeps the turns that it has and reads only those that have changed


@router.get("/page/conversations/{conversation_id:path}", include_in_schema=False)
def list_turns(service: Served, conversation_id: str, limit: Annotated[int, Query(ge=1, le=100_000)] = 200) -> Json:
    found = service.turns(conversation_id, limit + 1)
    turns = [{"id": each.id, "seq": each.seq, "interrupted": each.interrupted} for each in reversed(found[:limit])]
    return Json({"turns": turns, "has_more": len(found) > limit})


@router.get("/page/turns", include_in_schema=False)
def get_turns(service: Served, runs: Annotated[str, Query(max_length=4000)]) -> Json:
    """`runs` are ids, with commas between."""
    return Json({"turns": [turn(service.reading(run_id)) for run_id in runs.split(",")]})
