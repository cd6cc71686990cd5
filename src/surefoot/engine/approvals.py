"""Recording a person's decision from any process. One that does not fit is refused, and the run stays as it was."""

import getpass
from dataclasses import fields
from typing import Any

from surefoot import events as e
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Edit, Happened, Reply
from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.journal.store import Store
from surefoot.limits import Budget, limits_of
from surefoot.plan.check import CheckContext, check
from surefoot.tools.result_types import Expected
from surefoot.util import clock
from surefoot.values.codec import plain
from surefoot.values.types import NotAValue

NAMES: dict[type, Any] = {
    Approve: "approve",
    Deny: "deny",
    Edit: "edit",
    Reply: "reply",
    Happened: "happened",
    DidNotHappen: "did_not_happen",
}
FITTING: dict[str, tuple[type, ...]] = {
    "plan": (Approve, Deny, Edit),
    "step": (Approve, Deny),
    "question": (Reply, Deny),
    "in_doubt": (Happened, DidNotHappen),
    "budget": (Approve, Reply, Deny),
    "stuck": (Approve, Reply, Edit, Deny),
}


class NoSuchRequest(SurefootError):
    """The run never had this request, or has withdrawn it."""


class Settled(SurefootError):
    """Someone else was quicker to decide."""


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id with no name.
        return "unknown"


def load(store: Store, run_id: str) -> RunState:
    """With the decisions that its owner has yet to collect."""
    posted = store.posted(run_id)
    state = RunState(store.load(run_id))
    seq = state.seq
    for event in posted:
        state.apply(event)
    state.seq = seq
    return state


def post(store: Store, state: RunState, key: str, event: e.Event) -> bool:
    event.run_id, event.seq, event.time = state.id, state.seq + 1, clock.now()
    return store.post(state.id, key, event, state.status)


def decide(setup: Setup, run_id: str, request_id: str, decision: Decision, by: str) -> None:
    if isinstance(decision, type) and decision in (Approve, Deny, Happened, DidNotHappen):
        decision = decision()
    if type(decision) not in NAMES:
        raise SurefootError(f"A decision is one of {', '.join(kind.__name__ for kind in NAMES)}, not {decision!r:.80}.")
    while True:
        state = load(setup.store, run_id)
        asked = open_request(state, request_id)
        if type(decision) not in FITTING[asked.about]:
            fitting = " or ".join(kind.__name__ for kind in FITTING[asked.about])
            raise SurefootError(f"Request {request_id} ({asked.about}) takes {fitting}, not {type(decision).__name__}.")
        try:
            value = setup.secrets.scrub(plain(_value(setup.for_scope(setup, state.scope), state, asked, decision)))
        except (NotAValue, ValueError) as error:
            raise SurefootError(f"Request {request_id} cannot take this: {setup.secrets.describe(error)}") from None
        decided = e.Decided(request=request_id, decision=NAMES[type(decision)], value=value, by=by)
        if post(setup.store, state, request_id, decided):
            return


def open_request(state: RunState, request_id: str) -> e.Requested:
    if isinstance(request_id, str) and (request := state.pending.get(request_id)):
        return request.asked
    for settled in state.requests.values():
        if settled.asked.request == request_id and (decided := settled.decided):
            when = f"{decided.time.astimezone():%Y-%m-%d %H:%M}"
            raise Settled(f"Request {request_id} is already settled: {decided.decision}, by {decided.by} at {when}.")
    waiting = f"It waits on: {', '.join(state.pending)}." if state.pending else "Nothing in it waits for a decision."
    raise NoSuchRequest(f"Run {state.id} has no open request {request_id!r:.80}. {waiting}")


def _value(setup: Setup, state: RunState, asked: e.Requested, decision: Decision) -> Any:
    match decision:
        case Deny(feedback):
            return _text(feedback, "feedback")
        case Happened(result):
            return result
        case Edit(text):
            if problems := check(_text(text, "a plan"), setup.vocabulary, setup.limits, edit_setting(asked)).problems:
                raise ValueError("the plan does not pass the check: " + "; ".join(map(str, problems)))
            return text
        case Approve() | Reply() if asked.about == "budget":
            return _raised_budget(state, asked.details["spent"], decision)
        case Reply(value) if asked.about == "question":
            return Expected(asked.details["returns"]).validate(plain(value))
        case Reply(value):
            return _text(value, "advice")
    return None


def edit_setting(asked: e.Requested) -> CheckContext:
    """That in which an edit is checked."""
    if Edit not in FITTING[asked.about]:
        raise SurefootError(f"Request {asked.request} ({asked.about}) has no plan to edit.")
    return CheckContext(
        **{each.name: asked.details[each.name] for each in fields(CheckContext) if each.name in asked.details}
    )


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} must be text, not {value!r:.80}.")
    return value


def _raised_budget(state: RunState, spent: dict[str, float], decision: Decision) -> dict[str, float]:
    if not isinstance(decision, Reply):
        return {
            name: max(amount, state.budget[name]) + (state.start.budget.get(name) or amount or 1)
            for name, amount in spent.items()
        }
    value = decision.value
    is_one_number = len(spent) == 1 and not isinstance(value, dict | Budget)
    limits = limits_of(dict.fromkeys(spent, value) if is_one_number else value)
    for name, amount in spent.items():
        if limits.get(name, 0) <= amount:
            raise ValueError(f"the run has used {amount:,.6g} of {name}. Give {name} a higher limit than that.")
    return limits
