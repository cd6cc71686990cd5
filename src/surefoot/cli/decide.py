"""The commands that settle a waiting run's request: approve, deny and reply."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.app import TOOLS, RequestId, Resume, RunId, Status, app, takes
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.agent import Agent
    from surefoot.cli.invocation import Invocation
    from surefoot.decisions import Decision
    from surefoot.run import Request, Run


@app.command()
@takes(*TOOLS, "store", "json")
def approve(
    invocation: "Invocation",
    run: RunId,
    request: RequestId = None,
    only: Annotated[list[str] | None, Option(metavar="IDS", help="Make only these changes, such as 1,3-5.")] = None,
    amend: Annotated[
        list[str] | None,
        Option("--set", metavar="ID.ARGUMENT=JSON", help="Amend a change, as in 2.amount=20. Repeatable."),
    ] = None,
    edit: Annotated[bool, Option("--edit", help="Change the plan in $EDITOR, and approve that.")] = False,
    plan: Annotated[str | None, Option(metavar="FILE", help="Approve this plan in its place.")] = None,
    happened: Annotated[bool, Option("--happened", help="The change in doubt took effect.")] = False,
    result: Annotated[str | None, Option(metavar="JSON", help="With --happened: what it returned.")] = None,
    did_not_happen: Annotated[bool, Option("--did-not-happen", help="The change in doubt had no effect.")] = False,
    resume: Resume = False,
) -> Status:
    """Approve changes, a plan or more budget, or settle a doubt."""
    from surefoot.cli.changes import amendments_in, ids_in, warn_of_outdated
    from surefoot.cli.requests import decide_by_editing, result_in
    from surefoot.decisions import Approve, DidNotHappen, Edit, Happened

    if bool(only or amend) + edit + (plan is not None) + happened + did_not_happen > 1:
        raise SurefootError("Give only one of --edit, --plan, --happened, --did-not-happen, and --only or --set.")
    if result is not None and not happened:
        raise SurefootError("--result is what a change in doubt returned. Give it with --happened.")
    found, asked = _find(invocation, run, request)
    if edit:
        _require_fit(invocation, found, asked, Edit)
        decide_by_editing(invocation, invocation.agent(found, acts=False), found, asked)
        return _conclude(invocation, found, asked, resume)
    chosen = ids_in(",".join(only), asked.changes) if only else None
    amendments = amendments_in(amend or (), found, asked)
    needs_look = warn_of_outdated(invocation.streams, found._state.pending[asked.id].asked, chosen, amendments)
    if needs_look and invocation.streams.can_ask and not _goes_on(invocation):
        invocation.streams.say(f"Nothing is decided. Request {asked.id} stays open.", "yellow")
        return Status.WAITING
    decision: Decision = Approve(chosen, amendments or None)
    if plan is not None:
        decision = Edit(invocation.read_plan(plan))
    elif result is not None:
        agent = invocation.agent(found, acts=False)
        return _decide(invocation, found, asked, Happened(result_in(agent, asked, result)), resume, agent)
    elif happened:
        decision = Happened()
    elif did_not_happen:
        decision = DidNotHappen()
    return _decide(invocation, found, asked, decision, resume)


@app.command()
@takes("store", "json")
def deny(
    invocation: "Invocation",
    run: RunId,
    request: RequestId = None,
    feedback: Annotated[str, Option("--feedback", "-m", metavar="TEXT", help="What the planner is told.")] = "",
    resume: Resume = False,
) -> Status:
    """Say no to a request."""
    from surefoot.decisions import Deny

    return _decide(invocation, *_find(invocation, run, request), Deny(feedback), resume)


@app.command(context_settings={"ignore_unknown_options": True})  # So that a value may be -5.
@takes("store", "json")
def reply(
    invocation: "Invocation",
    run: RunId,
    words: Annotated[
        list[str], Argument(metavar="[REQUEST] VALUE", help="JSON, unless text is wanted. For a budget, tokens=50000.")
    ],
    resume: Resume = False,
) -> Status:
    """Answer a question, set a new budget, or advise a stuck run."""
    from surefoot.cli.requests import reply_to

    if len(words) > 2:
        raise SurefootError("reply takes a run, a request and one value. Put a value with spaces in quotes.")
    found, asked = _find(invocation, run, words[0] if len(words) == 2 else None)
    if words == [asked.id]:
        raise SurefootError(
            f"Give the reply after the request's id: {invocation.command_line('reply', found.id, asked.id, 'VALUE')}"
        )
    return _decide(invocation, found, asked, reply_to(found, asked, words[-1]), resume)


def _find(invocation: "Invocation", run_id: str, request_id: str | None) -> "tuple[Run, Request]":
    from surefoot.engine.approvals import open_request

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


def _goes_on(invocation: "Invocation") -> bool:
    """Whether the person stands by a choice that may make a later change untrue."""
    invocation.streams.before_asking()
    with suppress(EOFError):
        return invocation.streams.confirm("go on", "decide nothing")
    return False


def _require_fit(invocation: "Invocation", run: "Run", request: "Request", kind: type) -> None:
    from surefoot.cli import requests
    from surefoot.engine.approvals import FITTING

    if kind not in FITTING[request.kind]:
        ways = "; or ".join(requests.ways(invocation, run, request))
        raise SurefootError(f"{requests.title(request)} cannot be settled that way. Use: {ways}")


def _decide(
    invocation: "Invocation",
    run: "Run",
    request: "Request",
    decision: "Decision",
    resume: bool,
    agent: "Agent | None" = None,
) -> Status:
    from surefoot.decisions import Approve, Edit, Happened

    _require_fit(invocation, run, request, type(decision))
    needs_tools = isinstance(decision, Edit | Happened) or (isinstance(decision, Approve) and decision.arguments)
    agent = agent or (invocation.agent(run, acts=False) if needs_tools else invocation.reader(run))
    agent.decide(run.id, request.id, decision)
    return _conclude(invocation, run, request, resume)


def _conclude(invocation: "Invocation", run: "Run", request: "Request", resume: bool) -> Status:
    """Confirm the decision, and resume the run or say how to."""
    from surefoot.cli.driver import resume_run

    invocation.streams.say(f"Recorded your decision on request {request.id} of run {run.id}.")
    if resume:
        return resume_run(invocation, run.id)
    decided = invocation.get(run.id)
    if decided.pending:
        invocation.streams.say(f"Still open: {', '.join(request.id for request in decided.pending)}.")
    invocation.streams.say(f"Go on with: {invocation.command_line('resume', decided.id)}")
    if invocation.as_json:
        invocation.streams.put_json(decided.to_dict())
    return Status.DONE
