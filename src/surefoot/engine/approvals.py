"""Recording a person's decision from any process. One that does not fit is refused, and the run stays as it was."""

import ast
import getpass
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from decimal import Decimal
from typing import Any

from surefoot import events as e
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Edit, Happened, Reply
from surefoot.engine.session import Setup
from surefoot.engine.state import RunState, StepRecord, scope_of
from surefoot.engine.threads import keys_under_way
from surefoot.engine.tool_call import hook_key
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.errors import SurefootError
from surefoot.journal.store import Store
from surefoot.limits import Budget, limits_of
from surefoot.plan.check import CheckContext, check
from surefoot.plan.parse import dotted, tidy, walk
from surefoot.tools.arguments import in_same_form, literal_problem, unknown_argument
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
            event = decided(setup.for_scope(setup, state.scope), state, asked, decision, by)
        except (NotAValue, ValueError) as error:
            raise SurefootError(f"Request {request_id} cannot take this: {setup.secrets.describe(error)}") from None
        if post(setup.store, state, request_id, event):
            return


def decided(setup: Setup, state: RunState, asked: e.Requested, decision: Decision, by: str) -> e.Decided:
    """Raises ValueError or NotAValue if it does not fit the request."""
    value = setup.secrets.scrub(plain(_value(setup, state, asked, decision)))
    return e.Decided(request=asked.request, decision=NAMES[type(decision)], value=value, by=by)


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
            return result if asked.details.get("undo") else _result(setup, state, state.steps[asked.step or ""], result)
        case DidNotHappen():
            step = state.steps[asked.step or ""]
            if (hook_key(state.id, step.id) if asked.details.get("undo") else step.call.key) in keys_under_way():
                raise ValueError("the call is still running, and may yet take effect. Let it end, or end this process.")
        case Approve(only, arguments) if only is not None or arguments is not None:
            return _choices(setup, state, asked, only, arguments or {})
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


def ids_in(given: Any) -> list[str]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ValueError(f"`only` is a list of the changes' ids, not {given!r:.80}.")
    return [str(getattr(each, "id", each)) for each in given]


def _choices(setup: Setup, state: RunState, asked: e.Requested, only: Any, amendments: Any) -> dict[str, Any] | None:
    if not asked.changes:
        raise ValueError("it has no changes to choose among or to amend.")
    if not isinstance(amendments, Mapping) or not all(isinstance(each, Mapping) for each in amendments.values()):
        raise ValueError("`arguments` has, for the id of each change to amend, a dict of the new values.")
    changes = {change["id"]: change for change in asked.changes}
    chosen = dict.fromkeys(changes if only is None else ids_in(only))
    amended = {str(number): plain(dict(values)) for number, values in amendments.items() if values}
    for number in (*chosen, *amended):
        if number not in changes:
            raise ValueError(f"it has no change {number!r:.80}. Its changes are numbered from 1 to {len(changes)}.")
    for number, values in amended.items():
        name = changes[number]["tool"]
        tool = setup.catalog.named(name) or noted_scope(state, setup.vocabulary.steps).find(name)
        if tool is None or changes[number]["done"] or number not in chosen:
            raise ValueError(f"change {number} is {'left out' if number not in chosen else 'not one to amend'}.")
        for parameter, value in values.items():
            if parameter not in tool._parameters.schemas and not tool._parameters.open:
                raise ValueError(unknown_argument(tool, str(parameter)))
            if not _is_finite(value):
                raise ValueError(f"{parameter} must be a finite number, not {value!r:.80}.")
            if problem := literal_problem(tool, parameter, value):
                raise ValueError(problem[1])
            values[parameter] = in_same_form(tool, parameter, value, changes[number]["arguments"].get(parameter))
        if reason := setup.forbids(name, changes[number]["arguments"] | values):
            raise ValueError(reason)
    is_all = all(number in chosen or change["done"] for number, change in changes.items())
    return ({} if is_all else {"only": list(chosen)}) | ({"arguments": amended} if amended else {}) or None


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float | Decimal) or Decimal(value).is_finite()


def _result(setup: Setup, state: RunState, step: StepRecord, result: Any) -> Any:
    """That of a change which a person says has happened."""
    tool = setup.catalog.named(step.call.tool)
    expected = Expected(tool.returns) if tool and tool.returns else None
    if result is not None:
        try:
            return expected.validate(plain(result)) if expected else result
        except ValueError as error:
            raise ValueError(f"that is not what {step.call.tool} returns. {error}") from None
    if is_result_used(state, step, by_any=expected is not None):
        with suppress(ValueError):
            if expected:
                return expected.validate(None)
        raise ValueError(f"the plan uses the result of {step.call.tool}, so give that result too.")
    return None


def is_result_used(state: RunState, step: StepRecord, by_any: bool) -> bool:
    """Whether its call is more than a statement of its own. Unless `by_any`, to be the answer does not count."""
    plans, call = state.plans.get(scope_of(step.id), []), step.call
    if not 0 < call.plan <= len(plans) or call.tool not in state.tools:
        return False
    nodes = walk(ast.parse(tidy(plans[call.plan - 1].accepted.text)))
    unused: set[ast.AST] = {node.value for node in nodes if isinstance(node, ast.Expr)}
    passing = ("again",) if by_any else ("again", "answer")
    for node in nodes:
        if node in unused and isinstance(node, ast.Call) and dotted(node.func) in passing:
            unused.update(node.args)
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.lineno == call.line)
    return any(dotted(node.func) == state.tools[call.tool]["spelling"] and node not in unused for node in calls)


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
