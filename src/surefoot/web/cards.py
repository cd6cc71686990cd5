"""The routes behind the page's cards: what came of a request, its forms, and deciding it by what was typed in them."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from surefoot import events as e
from surefoot.engine import approvals
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.formatting import legible
from surefoot.tools.arguments import Parameters, parameter_faults
from surefoot.tools.catalog import Catalog
from surefoot.util.blocking import in_thread
from surefoot.views.cards import card, find_request, outcome, reply_form
from surefoot.views.change_table import ChangeTable
from surefoot.views.forms import Form, is_blank
from surefoot.views.values import Data
from surefoot.web.api import PREFIX
from surefoot.web.requests import decision_of
from surefoot.web.schemas import DecisionName, Json, Refusal, error
from surefoot.web.scoped import RunId, Served

router = APIRouter(prefix=PREFIX + "/page/runs/{run_id}/requests/{request_id}", include_in_schema=False)
_MEND = "Mend what is marked, and send it again."


class Filled(BaseModel):
    """A decision as a card holds it."""

    decision: DecisionName
    typed: Any = None
    only: list[str] | None = None
    amended: dict[str, dict[str, Any]] = {}  # What was typed, by change and argument.


class Amendment(BaseModel):
    change: str
    name: str
    typed: Any = None


class _Asked:
    """An open request, with its forms."""

    def __init__(self, state: RunState, catalog: Catalog, request_id: str) -> None:
        self.event: e.Requested = approvals.open_request(state, request_id)
        self.changes = {change["id"]: change for change in self.event.changes or () if not change["done"]}
        self._state, self._catalog = state, catalog

    def result_form(self) -> Form:
        step = self._state.steps.get(self.event.step or "")
        tool = step and self._catalog.named(step.call.tool)
        return Form((tool and tool.returns) or {}, title="What did it return?")

    def argument_form(self, change_id: str, name: str) -> Form:
        try:
            change = self.changes[change_id]
            root = self._state.tools[change["tool"]]["parameters"]
            known = {} if name in change["unknown"] else {"value": change["arguments"][name]}
            return Form(Parameters.of(root).schemas.get(name, {}), root, **known)
        except LookupError:
            raise Refusal(422, "This value cannot be changed here. Leave the change out, or deny it.") from None

    def argument(self, change_id: str, name: str, typed: Any) -> tuple[Any, list[Data]]:
        """Its value and faults. A tool's own types may ask for more than their schema says."""
        form = self.argument_form(change_id, name)
        value, tool = form.read(typed), self._catalog.named(self.changes[change_id]["tool"])
        refused = parameter_faults(tool, name, value) if tool and not form.faults else []
        reasons = "; ".join(dict.fromkeys(fault.reason for fault in refused))
        return value, [{"path": [], "text": legible(f"This will not do: {reasons}.")}] if refused else form.faults


async def _asked(service: Served, run_id: str, request_id: str) -> _Asked:
    return _Asked(*await in_thread(service.to_decide, run_id), request_id)


@router.get("")
def get_card(service: Served, run_id: RunId, request_id: str, whole: bool = False) -> Json:
    state = service.run(run_id)._state
    request = find_request(state, request_id)
    return Json({"outcome": outcome(state, request), "card": card(state, request) if whole and request else None})


@router.get("/form")
async def get_form(service: Served, run_id: RunId, request_id: str, change: str = "", name: str = "") -> Json:
    """For one argument of a change, or else for the result of a call in doubt."""
    asked = await _asked(service, run_id, request_id)
    return Json((await in_thread(asked.argument_form, change, name) if change else asked.result_form()).data())


@router.post("/amendment")
async def check_amendment(service: Served, run_id: RunId, request_id: str, body: Amendment) -> Json:
    """How the table shows an amended value. Nothing is decided."""
    asked = await _asked(service, run_id, request_id)
    value, faults = await in_thread(asked.argument, body.change, body.name, body.typed)
    if faults:
        return error(422, _MEND, faults=faults)
    table = await in_thread(ChangeTable, asked.event.changes or ())
    return Json(legible(table.cell(asked.changes[body.change], body.name, value)))


@router.post("")
async def decide_card(service: Served, run_id: RunId, request_id: str, body: Filled) -> Json:
    asked = await _asked(service, run_id, request_id)
    given, faults = await in_thread(_read, asked, body)
    if faults:
        return error(422, _MEND, faults=faults)
    decision = decision_of(given)
    try:
        notice = await service.decide(run_id, request_id, decision, None)
    except SurefootError as refusal:
        if type(refusal) is not SurefootError or body.decision != "happened" or given["value"] is not None:
            raise
        return error(422, _MEND, faults=[{"path": [], "text": "Fill this in, as later steps use it."}])
    state = (await service.get(run_id))._state
    return Json({"outcome": await in_thread(outcome, state, find_request(state, request_id)), "notice": notice})


def _read(asked: _Asked, body: Filled) -> tuple[Data, list[Data]]:
    """The decision in the form of the public API, and its faults."""
    given: Data = {"decision": body.decision, "only": body.only, "value": body.typed}
    for change, names in body.amended.items():
        for name, typed in names.items():
            value, faults = asked.argument(change, name, typed)
            if faults:
                raise Refusal(422, f"Change {change} cannot have that {name}. {faults[0]['text']}")
            given.setdefault("arguments", {}).setdefault(change, {})[name] = value
    form = reply_form(asked.event) if body.decision == "reply" else None
    if body.decision == "happened":
        given["value"], form = None, None if is_blank(body.typed) else asked.result_form()
    return (given | {"value": form.read(body.typed)}, form.faults) if form else (given, [])
