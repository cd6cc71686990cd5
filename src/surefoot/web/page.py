"""The page's files, and the routes that only the page uses. They are no part of the public API."""

import hashlib
import mimetypes
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response
from fastapi.staticfiles import StaticFiles

from surefoot.engine.replay import without_discarded
from surefoot.events import StepDropped, StepReused
from surefoot.formatting import legible
from surefoot.journal.store import Store
from surefoot.views import NAMES, NotInRun, Reading, report, view
from surefoot.views.caveats import Caveats
from surefoot.views.results import Form, exported
from surefoot.views.summary import undo_preview
from surefoot.views.values import shown
from surefoot.web.api import PREFIX
from surefoot.web.schemas import Json, Refusal
from surefoot.web.scoped import RunId, Served, service_for

_STATIC = Path(__file__).with_name("static")
_KEPT_READINGS = 8

router = APIRouter(include_in_schema=False)


def add_page(app: FastAPI, store: Store) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Some Windows registries say otherwise.
    app.state.readings = _Readings(store)
    app.state.caveats = Caveats(store)
    app.state.files = StaticFiles(directory=_STATIC, check_dir=False)
    app.include_router(router)


class _Readings:
    """A cache of the runs that were looked at last, each brought up to date when it is used."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: OrderedDict[str, Reading] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def of(self, run_id: str) -> Iterator[Reading]:
        with self._lock:
            reading = self._kept.pop(run_id, None)
            news = self._store.load(run_id, after=reading.seq) if reading else []
            # These two can change which of the earlier values may be shown.
            if reading and not any(isinstance(event, StepDropped | StepReused) for event in news):
                reading.add(news)
            else:
                reading = Reading(without_discarded(self._store.load(run_id)))
            self._kept[run_id] = reading
            if len(self._kept) > _KEPT_READINGS:
                self._kept.popitem(last=False)
            yield reading


@contextmanager
def _reading(request: Request, run_id: str) -> Iterator[Reading]:
    try:
        with request.app.state.readings.of(run_id) as reading:
            yield reading
    except NotInRun as error:
        raise Refusal(404, str(error)) from None


@router.api_route("/", methods=["GET", "HEAD"])
async def index(request: Request) -> Response:
    return await static(request, "index.html")


@router.api_route("/static/{path:path}", methods=["GET", "HEAD"])
async def static(request: Request, path: str) -> Response:
    response: Response = await request.app.state.files.get_response(path, request.scope)
    response.headers["Cache-Control"] = "no-cache"
    return response


@router.get(PREFIX + "/page/caller")
async def get_caller(service: Served) -> Json:
    """What a browser keeps this person's drafts under. A token will not do, as it may change at a restart."""
    who = ascii([service.identity.scope, service.identity.name])
    return Json({"id": hashlib.sha256(who.encode()).hexdigest()[:32]})


@router.get(PREFIX + "/runs/{run_id}/views/{name}")
def get_view(
    request: Request, run_id: RunId, name: str, at: str = "", offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Json:
    if name not in NAMES:
        raise Refusal(404, f"There is no view {name!r:.80}. There are: {', '.join(NAMES)}.")
    with _reading(request, run_id) as reading:
        return Json(view(reading, name, at=at, offset=offset))


@router.get(PREFIX + "/runs/{run_id}/export")
def get_export(request: Request, run_id: RunId, at: str = "answer", form: Form = "json") -> Json:
    with _reading(request, run_id) as reading:
        return Json({"text": exported(reading, at, form)})


@router.get(PREFIX + "/runs/{run_id}/undo-preview")
async def preview_undo(service: Served, run_id: RunId) -> Json:
    return Json(legible(undo_preview(*await service.with_tools(run_id))))


@router.post(PREFIX + "/markdown", dependencies=[Depends(service_for)])
def draw_markdown(text: Annotated[str, Body(embed=True)]) -> Json:
    """An answer as far as it has been written, as the page shows it."""
    return Json(legible(shown(text, is_prose=True)))


@router.get(PREFIX + "/runs/{run_id}/report")
def get_report(request: Request, run_id: RunId) -> Response:
    with _reading(request, run_id) as reading:
        text = report(reading).encode(errors="replace")
    return Response(text, 200, {"Content-Disposition": f'attachment; filename="run-{run_id}.html"'}, "text/html")
