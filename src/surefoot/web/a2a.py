"""Serving A2A with the official SDK. A task is a run, with the same id, and a context is a conversation."""

import hashlib
import json
import mimetypes
import re
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from typing import Any, NoReturn

from a2a import types as t
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, DEFAULT_LIST_TASKS_PAGE_SIZE, TransportProtocol
from a2a.utils.task import apply_history_length, validate_page_size
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from surefoot import events as e
from surefoot.attachments import Attachment
from surefoot.conversations.mailbox import Message
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Happened, Reply
from surefoot.engine.approvals import NoSuchRequest, Settled
from surefoot.errors import StoreError, SurefootError
from surefoot.events import Status
from surefoot.journal.store import NoSuchRun, Summary
from surefoot.narration import sleeping
from surefoot.plan.problems import Unsound
from surefoot.remote.parts import data_in, parts_of, text_in, text_part
from surefoot.run import Request as Pending
from surefoot.run import Run
from surefoot.text import encodable
from surefoot.tools.annotations import annotation
from surefoot.util.blocking import in_thread
from surefoot.util.english import visible
from surefoot.web.following import Words, is_still
from surefoot.web.requests import reply_or_decision, request_json
from surefoot.web.schemas import Json, Refusal, for_caller
from surefoot.web.scoped import ScopedService, Served

_PATH = "/a2a"
_PARSE_ERROR = -32700
_LONGEST_WAIT = 3600
_TASKS = "a2a-task"  # Notes in the store of what each task was last asked and told.


def add_a2a(app: FastAPI) -> None:
    @app.get(AGENT_CARD_WELL_KNOWN_PATH, include_in_schema=False)
    async def card(request: Request) -> Json:
        return Json(agent_card_to_dict(_card(request)))

    @app.post(_PATH, include_in_schema=False, response_model=None)
    async def call(request: Request, service: Served) -> Any:
        try:  # The SDK repeats parts of a request in its answer, and fails on those that it cannot write.
            JSONResponse(await request.json())
        except (ValueError, RecursionError):
            error = {"code": _PARSE_ERROR, "message": "The body is not JSON, with UTF-8 text and finite numbers."}
            return Json({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        [route] = create_jsonrpc_routes(_Handler(service, request), _PATH, enable_v0_3_compat=True)
        return await route.endpoint(request)


def _card(request: Request) -> t.AgentCard:
    """The public agent card. Anyone may read it, so it says nothing of this server's tools."""
    url = f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}{_PATH}"
    modes, about = ["text/plain", "application/json"], "Plans a goal as a small program, checks it, and runs it."
    return t.AgentCard(
        name="Surefoot",
        description=about,
        version=request.app.version,
        supported_interfaces=[
            t.AgentInterface(url=url, protocol_binding=TransportProtocol.JSONRPC, protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=t.AgentCapabilities(streaming=True, push_notifications=False, extended_agent_card=True),
        security_schemes={
            "token": t.SecurityScheme(http_auth_security_scheme=t.HTTPAuthSecurityScheme(scheme="Bearer"))
        },
        security_requirements=[t.SecurityRequirement(schemes={"token": t.StringList()})],
        default_input_modes=modes,
        default_output_modes=modes,
        skills=[t.AgentSkill(id="goal", name="Pursue a goal", description=about, tags=["planning"])],
    )


@contextmanager
def _a2a_errors() -> Iterator[None]:
    try:
        yield
    except NoSuchRun:
        raise errors.TaskNotFoundError from None
    except StoreError as error:
        raise errors.InternalError(str(error)) from None
    except (SurefootError, Unsound) as error:
        told = for_caller(error) if isinstance(error, SurefootError) else error
        if isinstance(told, Refusal) and told.status in (429, 503):
            raise HTTPException(told.status, str(told), {"Retry-After": "1"}) from None
        raise errors.InvalidParamsError(encodable(str(error))) from None


class _Handler(RequestHandler):
    """The A2A methods, for one request."""

    def __init__(self, service: ScopedService, request: Request) -> None:
        self._service = service
        self._request = request

    @validate_request_params
    async def on_message_send(self, params: t.SendMessageRequest, context: ServerCallContext) -> t.Task:
        with _a2a_errors():
            run_id, objection = await self._receive(params)
            wait = 0 if params.configuration.return_immediately else _LONGEST_WAIT
            return apply_history_length(await self._task(run_id, wait, objection), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: t.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _a2a_errors():
            async for event in self._updates(*await self._receive(params)):
                yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: t.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _a2a_errors():
            await self._require_open(params.id, errors.UnsupportedOperationError)
            self._service.require_room_to_listen()
            async for event in self._updates(params.id):
                yield event

    @validate_request_params
    async def on_get_task(self, params: t.GetTaskRequest, context: ServerCallContext) -> t.Task:
        with _a2a_errors():
            return apply_history_length(await self._task((await self._summary(params.id)).id), params)

    @validate_request_params
    async def on_cancel_task(self, params: t.CancelTaskRequest, context: ServerCallContext) -> t.Task:
        with _a2a_errors():
            await self._require_open(params.id, errors.TaskNotCancelableError)
            await self._service.cancel(params.id, "A2A")
            return await self._task(params.id)

    async def on_list_tasks(self, params: t.ListTasksRequest, context: ServerCallContext) -> t.ListTasksResponse:
        size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
        validate_page_size(size)
        if not (token := params.page_token or "0").isdecimal() or len(token) > 15:
            raise errors.InvalidParamsError("pageToken: Give the nextPageToken of the page before.")
        with _a2a_errors():
            found, start = await in_thread(self._matching, params), int(token)
            tasks = []
            for run_id in found[start : start + size]:
                run = await self._service.get(run_id)
                tasks.append(apply_history_length(task_of(run, await in_thread(self._context, run)), params))
        following = str(start + size) if start + size < len(found) else ""
        return t.ListTasksResponse(tasks=tasks, next_page_token=following, page_size=size, total_size=len(found))

    async def on_get_extended_agent_card(
        self, params: t.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> t.AgentCard:
        card = _card(self._request)
        with _a2a_errors():
            for tool in (await self._service.tools())["tools"]:
                name, about = encodable(tool["name"]), encodable(tool["description"] or tool["name"])
                card.skills.append(t.AgentSkill(id=f"tool:{name}", name=name, description=about, tags=[tool["effect"]]))
        return card

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        """Refuse push notifications: the server calls no address that a request names."""
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    # Messages

    async def _receive(self, params: t.SendMessageRequest) -> tuple[str, str]:
        """Act on a message. Gives the task's id, and why the message changed nothing, if it did not."""
        message = params.message
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if any(part.HasField("url") or (part.HasField("raw") and message.task_id) for part in message.parts):
            raise errors.ContentTypeNotSupportedError("A file must come as bytes, in a message that starts a task.")
        self._service.require_room_to_listen()
        digest = hashlib.sha256(message.SerializeToString(deterministic=True)).hexdigest()
        if message.task_id:
            return message.task_id, await self._reply(message, digest)
        goal, plan = wanted_by(list(message.parts))
        files = [_file(part) for part in message.parts if part.HasField("raw")]
        if plan is None and not goal.strip() and not files:
            raise errors.InvalidParamsError("message.parts: Give the goal as text.")
        sent = Message(goal, attachments=files, key=f"a2a:{digest}", plan=plan)
        # A message that is sent again must come to the context that it began.
        run_id, _ = await self._service.send(message.context_id or digest[:32], sent)
        return run_id, ""

    async def _reply(self, message: t.Message, digest: str) -> str:
        """Take a message as a decision, or give why it is none.

        It counts only for the request that a client was last shown, so a late yes approves nothing else.
        """
        run_id, note = message.task_id, await self._note(message.task_id)
        if note.get("heard") == digest:
            return ""
        await self._require_open(run_id, errors.UnsupportedOperationError)
        run = await self._service.get(run_id)
        if message.context_id not in ("", await in_thread(self._context, run)):
            raise errors.InvalidParamsError("message.contextId: The task is in another context.")
        objection = "That was not taken as a reply, as the task now asks something else."
        for request in (each for each in run.pending if each.id == note.get("shown")):
            try:
                decisions = readings(list(message.parts), request)
            except SurefootError as error:
                return str(error)
            for decision in decisions:
                try:
                    notice = await self._service.decide(run_id, request.id, decision, "A2A")
                except (Settled, NoSuchRequest) as error:
                    return str(error)
                except StoreError:
                    raise
                except SurefootError as error:
                    objection = str(error)
                else:
                    await self._note(run_id, heard=digest)
                    if notice:
                        raise errors.UnsupportedOperationError(notice)
                    return ""
        return objection

    # Tasks

    async def _task(self, run_id: str, wait: float = 0, objection: str = "") -> t.Task:
        run: Run = await self._service.get(run_id, wait)
        request = asked_in(run)
        if request:
            await self._note(run_id, shown=request.id)
        task = task_of(run, await in_thread(self._context, run))
        if request and objection:
            message = task.status.message
            message.message_id, message.parts[0].text = (
                uuid.uuid4().hex,
                f"{encodable(objection)}\n\n{message.parts[0].text}",
            )
        return task

    async def _updates(self, run_id: str, objection: str = "") -> AsyncGenerator[Event]:
        """The task, a line for each step that starts, its answer as it is written, and how it ends or what it asks."""
        seen = (await self._summary(run_id)).seq
        yield (task := await self._task(run_id, 0, objection))
        ids: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
        if task.status.state == STATES["running"]:
            sent = ""
            async for news in self._service.news(run_id, seen, is_still, with_words=True):
                if isinstance(news, e.StepStarted):
                    line = said(run_id, task.context_id, str(news.seq), news.title or news.tool)
                    yield t.TaskStatusUpdateEvent(status=t.TaskStatus(state=STATES["running"], message=line), **ids)
                elif isinstance(news, Words):
                    yield t.TaskArtifactUpdateEvent(**_chunk(sent, sent := news.text), **ids)
            task = await self._task(run_id, 0, objection)
            if sent or task.artifacts:  # A task that had ended already came with its own.
                last = _chunk(sent, (await self._service.get(run_id)).answer if task.artifacts else "")
                yield t.TaskArtifactUpdateEvent(last_chunk=True, **last, **ids)
        yield t.TaskStatusUpdateEvent(status=task.status, **ids)

    def _matching(self, params: t.ListTasksRequest) -> list[str]:
        since = params.status_timestamp_after.ToDatetime(UTC)
        return [
            run.id
            for run in sorted(self._service.runs(), key=lambda run: run.updated, reverse=True)
            if params.status in (t.TaskState.TASK_STATE_UNSPECIFIED, STATES["running" if run.asleep else run.status])
            and run.updated >= since
            and (not params.context_id or params.context_id == self._context(run))
        ]

    def _context(self, run: Run | Summary) -> str:
        """A task that release 0.1.0 stored has its context in its note."""
        return run.conversation or self._service.note(_TASKS, run.id).get("context", run.id)

    async def _note(self, run_id: str, **changes: str) -> dict[str, str]:
        return await in_thread(self._service.note, _TASKS, run_id, **changes)

    async def _summary(self, run_id: str) -> Summary:
        return await in_thread(self._service.summary, run_id)

    async def _require_open(self, run_id: str, error: type[errors.A2AError]) -> None:
        if (status := (await self._summary(run_id)).status) not in ("running", "waiting"):
            raise error(f"The task has ended ({status}). A message with no task id starts another.")


# Runs as tasks, and messages as decisions


STATES: dict[Status, t.TaskState] = {
    "running": t.TaskState.TASK_STATE_WORKING,
    "waiting": t.TaskState.TASK_STATE_INPUT_REQUIRED,
    "done": t.TaskState.TASK_STATE_COMPLETED,
    "failed": t.TaskState.TASK_STATE_FAILED,
    "cancelled": t.TaskState.TASK_STATE_CANCELED,
}
_HOW = {
    "plan": 'Reply "approve", or "deny" and why.',
    "step": 'Reply "approve", or "deny" and why.',
    "in_doubt": 'Reply "happened" or "did not happen".',
    "budget": 'Reply "approve" for as much again, a new limit, or "deny".',
    "stuck": 'Reply with advice, "approve" to try again, or "deny" to stop.',
}
_WORDS: dict[str, Decision] = {
    **dict.fromkeys(("approve", "approved", "yes", "y", "ok"), Approve()),
    "happened": Happened(),
    "did not happen": DidNotHappen(),
}
_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def asked_in(run: Run) -> Pending | None:
    """The request that a task shows, as it asks one thing at a time."""
    return run.pending[0] if run.status == "waiting" and run.pending else None


def task_of(run: Run, context: str) -> t.Task:
    request, state = asked_in(run), STATES[run.status]
    status = t.TaskStatus(state=t.TaskState.TASK_STATE_WORKING if run.status == "waiting" and not request else state)
    if run._state.active_at:
        status.timestamp.FromDatetime(run._state.active_at)
    if words := _question(run, request) if request else run.error or (run.wakes_at and sleeping(run.wakes_at)):
        status.message.CopyFrom(said(run.id, context, request.id if request else "end", words))
    for part in parts_of(request_json(run, request))[1:] if request else ():
        status.message.metadata.fields["request"].CopyFrom(part.data)
    goal = text_part(run.goal or run._state.start.plan or "")
    first = t.Message(
        message_id=f"{run.id}-goal", task_id=run.id, context_id=context, role=t.Role.ROLE_USER, parts=[goal]
    )
    task = t.Task(id=run.id, context_id=context, status=status, history=[first])
    if run.status == "done":
        task.artifacts.append(_artifact(run.answer))
    return task


def _artifact(answer: Any) -> t.Artifact:
    return t.Artifact(artifact_id="answer", name="answer", parts=parts_of(answer))


def _chunk(sent: str, answer: Any) -> dict[str, Any]:
    """What makes the artifact this answer: the words to append, or else all of it, to replace what was sent."""
    appends = bool(sent) and isinstance(answer, str) and answer.startswith(sent)
    return {"artifact": _artifact(answer[len(sent) :] if appends else answer), "append": appends}


def _file(part: t.Part) -> Attachment:
    name = part.filename or "file" + (mimetypes.guess_extension(part.media_type) or "")
    return Attachment(name, part.raw, part.media_type or None)


def said(run_id: str, context: str, name: str, words: str) -> t.Message:
    parts = [text_part(words)]
    return t.Message(
        message_id=f"{run_id}-{name}", task_id=run_id, context_id=context, role=t.Role.ROLE_AGENT, parts=parts
    )


def _question(run: Run, request: Pending) -> str:
    """A request in words, with all that the decision rests on. Its message alone cuts long arguments short."""
    details = run._state.pending[request.id].asked.details
    lines = [request.message, request.plan, *details.get("flows", ())]
    if request.kind == "step" and not request.changes:
        lines.append(f"Its arguments: {text_part(request.arguments).text}")
    for change in (each for each in request.changes if not each.done):
        lines += [f"Change {change.id}, {change.tool}: {visible(text_part(change.arguments).text)}", change.diff]
    if request.kind == "question" and details["returns"].get("type") != "string":
        lines.append(f"Reply with JSON of the type {annotation(details['returns'])}.")
    return "\n\n".join(line.strip() for line in (*lines, _HOW.get(request.kind)) if line)


def wanted_by(parts: list[t.Part]) -> tuple[str, str | None]:
    """The goal, and a written plan if there is one. Other data is a part of the goal."""
    texts, plan = [text_in(parts)], None
    for data in data_in(parts):
        if isinstance(data, dict) and data.keys() == {"plan"} and isinstance(data["plan"], str):
            plan = data["plan"]
        else:
            texts.append(text_part(data).text)
    return "\n\n".join(filter(None, texts)), plan


def readings(parts: list[t.Part], request: Pending) -> list[Decision]:
    """What a reply may mean, the most literal first. Only a plain yes approves: "yes, but ..." does not."""
    for data in data_in(parts):
        return [reply_or_decision(data, request.kind)]
    text = text_in(parts)
    word = re.sub(r"[\s_]+", " ", text.lower()).strip(" .!")
    if request.kind != "question":
        if word in _WORDS:
            return [_WORDS[word]]
        if denial := re.fullmatch(
            r"\s*(?:deny|denied|no|n)(?:\s*$|[\s]*[,:.!]\s*|(?<=deny)\s+)(.*)", text, re.I | re.S
        ):
            return [Deny(denial[1].strip())]
        if request.kind not in ("budget", "stuck"):
            raise SurefootError("That is not a decision.")
    values: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        values.append(json.loads(text))
    return [Reply(value) for value in (*values, *([_TRUTHS[word]] if word in _TRUTHS else []))]
