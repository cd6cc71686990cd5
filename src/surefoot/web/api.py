"""The routes for runs, under /api/v1."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from sse_starlette import EventSourceResponse

from surefoot import events as e
from surefoot.engine import approvals
from surefoot.journal.rows import payload
from surefoot.journal.store import ConversationSummary, NoSuchRun, Store, Summary
from surefoot.run import run_of
from surefoot.runtime import flows_in
from surefoot.util.blocking import in_thread
from surefoot.values.codec import readable
from surefoot.views import requests as drawn
from surefoot.web import schemas
from surefoot.web.following import Draft, with_deltas
from surefoot.web.requests import decision_of, request_json, run_json
from surefoot.web.schemas import Json, Refusal, as_json
from surefoot.web.scoped import RunId, ScopedService, Served

Listed = TypeVar("Listed", Summary, ConversationSummary)
PREFIX = "/api/v1"
_LARGEST_NUMBER = 10**15
STALLED_SECONDS = 60  # A listener that reads nothing for this long is dropped. It can come back where it left off.
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Error, "description": "`detail` names the field, the limit or the cause."},
    503: {"model": schemas.Error, "description": "The server is stopping, or its store cannot be used."},
}

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the run to end or to need a person.")]
Limit = Annotated[int, Query(ge=1, le=500)]
Cursor = Annotated[int | None, Query(ge=0, le=_LARGEST_NUMBER, description="The `next` of the page before.")]
Key = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)]


def guarded_router() -> APIRouter:
    """The guard has checked who calls by the time that a route runs. The scheme is for the OpenAPI document."""
    return APIRouter(prefix=PREFIX, responses=_ERRORS, dependencies=[Depends(HTTPBearer(auto_error=False))])


public = APIRouter(prefix=PREFIX, responses=_ERRORS)
router = guarded_router()


async def _run(service: ScopedService, run_id: str, wait: float = 0, status: int = 200, **more: Any) -> Json:
    run = await service.get(run_id, wait)
    return await in_thread(lambda: Json(run_json(run) | more, status))


async def started(service: ScopedService, request: Request, run_id: str, wait: float, is_new: bool = True) -> Json:
    response = await _run(service, run_id, wait, 201 if is_new else 200)
    response.headers["Location"] = f"{request.scope.get('root_path', '')}{PREFIX}/runs/{run_id}"
    return response


@public.get("/health", response_model=schemas.Health)
async def health(request: Request) -> Json:
    """Whether the server can take runs. It needs no token."""
    service = request.app.state.service
    service.require_not_stopping()
    if not await in_thread(service.has_store):
        raise Refusal(503, "The store cannot be read.")
    return Json({"status": "ok"})


@router.post(
    "/runs",
    status_code=201,
    response_model=schemas.Run,
    responses={200: {"model": schemas.Run, "description": "The run that this Idempotency-Key started before."}},
)
async def start_run(service: Served, request: Request, body: schemas.NewRun, key: Key = None, wait: Wait = 0) -> Json:
    """Pursue a goal, or run a written plan."""
    if body.plan is None and not (body.goal or "").strip():
        raise Refusal(422, "goal: Give a goal, or a written plan as plan.")
    if wait:
        service.require_room_to_listen()
    run_id, is_new = await service.start(body.goal, body.plan, body.after, body.dry_run, key)
    return await started(service, request, run_id, wait, is_new)


@router.get("/runs", response_model=schemas.Runs)
def list_runs(
    service: Served,
    request: Request,
    q: Annotated[str, Query(max_length=200, description="Words of the goal, or the start of an id.")] = "",
    status: Annotated[list[e.Status] | None, Query()] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Json:
    """Newest first, with those of other processes. Each goal is cut at 1,000 characters."""
    found, following = page_of(service.runs(limit + 1, before=cursor, statuses=set(status or ()), words=q), limit)
    runs = [listed(each) | {"caveat": request.app.state.caveats.of(each)} for each in found]
    return Json({"runs": runs, "next": following})


@router.get("/runs/{run_id}", response_model=schemas.Run)
async def get_run(service: Served, run_id: RunId, wait: Wait = 0) -> Json:
    if wait:
        service.require_room_to_listen()
    return await _run(service, run_id, wait)


@router.get(
    "/runs/{run_id}/events",
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {}}, "description": "Each has its `seq` as its id."}},
)
async def follow_run(
    service: Served,
    run_id: RunId,
    last_event_id: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, le=_LARGEST_NUMBER)] = None,
    after: Annotated[int, Query(ge=0, le=_LARGEST_NUMBER, description="As Last-Event-ID, which wins.")] = 0,
    follow: Annotated[bool, Query(description="Stay until the run has ended.")] = True,
    drafts: Annotated[bool, Query(description="Also send a plan as it is written, in events with no id.")] = False,
    deltas: Annotated[bool, Query(description="Also send a text answer as it is written, likewise.")] = False,
    brief: Annotated[bool, Query(description="Leave out all but run_id, seq, time, kind and step.")] = False,
) -> EventSourceResponse:
    """The run's journal, as server-sent events."""
    service.require_room_to_listen()

    seen = after if last_event_id is None else last_event_id

    async def messages() -> AsyncIterator[bytes]:
        async for news in with_deltas(run_id, service.news(run_id, seen, lambda _: not follow, deltas)):
            if isinstance(news, e.AnswerDelta | e.AnswerReset):
                if deltas:
                    yield f"event: {news.kind}\ndata: {as_json(readable(payload(news)))}\n\n".encode()
            elif not isinstance(news, Draft):
                yield _message(news, brief).encode()
            elif drafts:
                yield f"event: draft\ndata: {as_json(asdict(news))}\n\n".encode()

    return EventSourceResponse(messages(), sep="\n", send_timeout=STALLED_SECONDS)


def _message(event: e.Event, brief: bool) -> str:
    head = {"run_id": event.run_id, "seq": event.seq, "time": event.time, "kind": event.kind}
    data = head | ({"step": getattr(event, "step", None)} if brief else payload(event))
    return f"id: {event.seq}\nevent: {event.kind}\ndata: {as_json(readable(data))}\n\n"


@router.get("/inbox", response_model=schemas.Inbox)
def inbox(service: Served, request: Request, limit: Limit = 100, cursor: Cursor = None) -> Json:
    """All that waits for a person, newest run first. `limit` counts runs."""
    return Json(request.app.state.inbox.page(service.runs(limit + 1, before=cursor, asking=True), limit))


@router.post("/runs/{run_id}/requests/{request_id}", response_model=schemas.Run)
async def decide(service: Served, run_id: RunId, request_id: str, body: schemas.NewDecision, wait: Wait = 0) -> Json:
    """Record a decision, and go on with the run. Whoever comes second gets 409."""
    notice = await service.decide(run_id, request_id, decision_of(body), body.by)
    return await (_run(service, run_id, notice=notice) if notice else _run(service, run_id, wait))


@router.post("/runs/{run_id}/cancel", response_model=schemas.Run)
async def cancel_run(service: Served, run_id: RunId, body: schemas.Actor | None = None) -> Json:
    """Stop a run for good. One that is done or has failed gives 409."""
    run = await service.cancel(run_id, body.by if body else None)
    if run.status in ("done", "failed"):
        raise Refusal(409, f"Run {run_id} has already ended ({run.status}). To take back its changes, undo it.")
    return await _run(service, run_id)


@router.post("/runs/{run_id}/resume", response_model=schemas.Run)
async def resume_run(service: Served, run_id: RunId, wait: Wait = 0) -> Json:
    """Go on with a run that was interrupted, or that failed because a model could not be reached."""
    await service.resume(run_id)
    return await _run(service, run_id, wait)


@router.post("/runs/{run_id}/undo", response_model=schemas.Run)
async def undo_run(service: Served, run_id: RunId, body: schemas.Actor | None = None, wait: Wait = 0) -> Json:
    """Take back a run's changes, newest first, cancelling it if need be."""
    await service.undo(run_id, body.by if body else None)
    return await _run(service, run_id, wait)


@router.post("/runs/{run_id}/fork", status_code=201, response_model=schemas.Run)
async def fork_run(service: Served, request: Request, run_id: RunId, body: schemas.Fork, wait: Wait = 0) -> Json:
    """A new run that keeps what came before a step, and does that step and the rest anew, changes too."""
    return await started(service, request, await service.fork(run_id, body.step), wait)


@router.post("/check", response_model=schemas.Verdict)
async def check_plan(service: Served, body: schemas.Check) -> Json:
    """All that is wrong with a plan. Nothing runs."""
    if (body.run is None) != (body.request is None):
        raise Refusal(422, "run, request: Give both or neither.")
    checked = await service.check(body.plan, body.run, body.request, body.after)
    flows = await in_thread(flows_in, checked)
    return Json({"problems": list(map(asdict, checked.problems)), "flows": list(map(str, flows))})


@router.get("/tools", response_model=schemas.Tools)
async def list_tools(service: Served) -> Json:
    """What the server was started with, as far as the scope may use it. No request can change that."""
    return Json(await service.tools())


# Pages of runs and requests


LONGEST_GOAL = 1000


def page_of(found: Sequence[Listed], limit: int) -> tuple[Sequence[Listed], str | None]:
    """From up to one more than the limit: the page, and the cursor for the next."""
    return found[:limit], str(found[limit - 1].number) if len(found) > limit else None


def listed(summary: Summary) -> Any:
    names = ("id", "title", "status", "interrupted", "started", "updated", "wakes_at", "scope", "conversation")
    return readable({name: getattr(summary, name) for name in names} | {"goal": summary.goal[:LONGEST_GOAL]})


class Inbox:
    """Pages of the requests that wait for a person."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # The page asks every second, and most runs that wait have not changed since.
        self._requests = lru_cache(maxsize=500)(self._read)

    def page(self, found: Sequence[Summary], limit: int) -> dict[str, Any]:
        summaries, cursor = page_of(found, limit)
        requests = []
        for summary in summaries:
            with suppress(NoSuchRun):
                posted = len(self._store.posted(summary.id))
                requests += self._requests(summary.id, summary.title, summary.seq + posted)
        return {"requests": requests, "next": cursor}

    def _read(self, run_id: str, title: str, version: int) -> list[Any]:
        state = approvals.load(self._store, run_id)
        run, known = run_of(state), {"run_id": run_id, "goal": state.start.goal[:LONGEST_GOAL], "title": title}
        views = zip(run.pending, drawn(state), strict=True)  # They are for the page alone.
        return [known | request_json(run, request) | {"view": view} for request, view in views]
