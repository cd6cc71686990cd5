"""Recording a decision from the command line."""

from surefoot.agent import Agent
from surefoot.cli import requests
from surefoot.cli.editing import Draft
from surefoot.cli.invocation import Invocation, read_plan
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Edit, Happened
from surefoot.engine.approvals import FITTING, open_request
from surefoot.errors import StoreError, SurefootError
from surefoot.run import Request, Run


def approve(
    invocation: Invocation,
    run_id: str,
    request_id: str | None,
    *,
    edit: bool,
    plan: str | None,
    happened: bool,
    result: str | None,
    did_not_happen: bool,
) -> Run:
    if edit + (plan is not None) + happened + did_not_happen > 1:
        raise SurefootError("Give only one of --edit, --plan, --happened and --did-not-happen.")
    if result is not None and not happened:
        raise SurefootError("--result is what a change in doubt returned. Give it with --happened.")
    run, request = _find(invocation, run_id, request_id)
    if edit:
        _require_fit(invocation, run, request, Edit)
        decide_by_editing(invocation, invocation.agent(run, acts=False), run, request)
        return _recorded(invocation, run, request)
    decision: Decision = Approve()
    if plan is not None:
        decision = Edit(read_plan(plan))
    elif happened:
        decision = Happened(None if result is None else requests.from_json(result))
    elif did_not_happen:
        decision = DidNotHappen()
    return _decide(invocation, run, request, decision)


def deny(invocation: Invocation, run_id: str, request_id: str | None, feedback: str) -> Run:
    return _decide(invocation, *_find(invocation, run_id, request_id), Deny(feedback))


def reply(invocation: Invocation, run_id: str, words: list[str]) -> Run:
    if len(words) > 2:
        raise SurefootError("reply takes a run, a request and one value. Put a value with spaces in quotes.")
    run, request = _find(invocation, run_id, words[0] if len(words) == 2 else None)
    if words == [request.id]:
        raise SurefootError(
            f"Give the reply after the request's id: {invocation.command_line('reply', run.id, request.id, 'VALUE')}"
        )
    return _decide(invocation, run, request, requests.reply_to(run, request, words[-1]))


def decide_by_editing(invocation: Invocation, agent: Agent, run: Run, request: Request) -> None:
    draft = Draft(invocation.store, run, request)
    text = draft.edit()
    try:
        agent.decide(run.id, request.id, Edit(text))
    except SurefootError as error:
        kind = StoreError if isinstance(error, StoreError) else SurefootError
        raise kind(f"{error} Your edit is kept in {draft.path}: edit again to go on with it.") from None
    draft.discard()


def _find(invocation: Invocation, run_id: str, request_id: str | None) -> tuple[Run, Request]:
    run = invocation.get(run_id)
    if request_id is not None:
        open_request(run._state, request_id)  # It says why a request is not open.
        return run, next(request for request in run.pending if request.id == request_id)
    if not run.pending:
        more = "" if run._state.finish else f" Go on with: {invocation.command_line('resume', run.id)}"
        raise SurefootError(f"Run {run.id} is {run.status}, and nothing in it waits for a decision.{more}")
    if len(run.pending) > 1:
        ids = ", ".join(request.id for request in run.pending[:20]) + ", ..." * (len(run.pending) > 20)
        raise SurefootError(
            f"Run {run.id} has {len(run.pending)} open requests. Name one ({ids}). "
            f"To see them: {invocation.command_line('show', run.id)}"
        )
    return run, run.pending[0]


def _require_fit(invocation: Invocation, run: Run, request: Request, kind: type) -> None:
    if kind not in FITTING[request.kind]:
        ways = "; or ".join(requests.ways(invocation, run, request))
        raise SurefootError(f"{requests.title(request)} cannot be settled that way. Use: {ways}")


def _decide(invocation: Invocation, run: Run, request: Request, decision: Decision) -> Run:
    _require_fit(invocation, run, request, type(decision))
    agent = invocation.agent(run, acts=False) if isinstance(decision, Edit) else invocation.reader(run)
    agent.decide(run.id, request.id, decision)
    return _recorded(invocation, run, request)


def _recorded(invocation: Invocation, run: Run, request: Request) -> Run:
    invocation.streams.say(f"Recorded your decision on request {request.id} of run {run.id}.")
    return invocation.get(run.id)
