"""What a waiting run asks, and how what a person types becomes a decision."""

import json
from typing import Any

from surefoot.cli import config
from surefoot.cli.invocation import Invocation
from surefoot.cli.streams import Streams
from surefoot.decisions import Reply
from surefoot.errors import SurefootError
from surefoot.formatting import lines_of, whole
from surefoot.run import Request, Run
from surefoot.tools.annotations import annotation

# For each kind of request: the commands that settle it, each with what follows the request's id.
_WAYS = {
    "plan": [("approve", ""), ("approve", "--edit"), ("deny", "-m FEEDBACK")],
    "step": [("approve", ""), ("deny", "-m FEEDBACK")],
    "question": [("reply", "ANSWER"), ("deny", "")],
    "in_doubt": [("approve", "--happened"), ("approve", "--did-not-happen")],
    "budget": [("approve", ""), ("reply", "NAME=LIMIT"), ("deny", "")],
    "stuck": [("reply", "ADVICE"), ("approve", "--edit"), ("approve", ""), ("deny", "")],
}
_KINDS = {
    "plan": "a plan to approve",
    "step": "a step to approve",
    "question": "a question",
    "in_doubt": "a change in doubt",
    "budget": "more budget",
    "stuck": "the run is stuck",
}


def title(request: Request) -> str:
    return f"Request {request.id} ({_KINDS[request.kind]})"


def details(run: Run, request: Request) -> dict[str, Any]:
    return run._state.pending[request.id].asked.details


def describe(streams: Streams, run: Run, request: Request, with_plan: bool = True) -> None:
    """All that the decision rests on. Nothing is cut short, so what is approved is what was shown."""
    more = details(run, request)
    streams.say(f"{title(request)}:", "bold yellow")
    if request.plan is not None and with_plan:
        streams.show_plan(request.plan)
    if request.step and request.kind != "question":
        call = run._state.steps[request.step].call
        titled = f" ({call.title})" if call.title else ""
        streams.quote(f"Step {request.step} calls {request.tool}{titled}", "  ", is_prose=True)
        for name, value in (request.arguments or {}).items():
            streams.quote(f"{name} = {whole(value)}", "    | ")
    for name, sources in request.untrusted.items():
        streams.say(f"  Take care: {name!r} may derive from untrusted {' and '.join(sources)}.", "bold red")
    for flow in more.get("flows", ()):
        streams.say(f"  Take care: {flow}. That step will ask again.", "bold red")
    if request.kind != "step":
        for line in lines_of(request.message):
            streams.quote(line, "  ", is_prose=True)
    if request.kind == "question" and not _wants_text(run, request):
        streams.quote(f"The answer is JSON of the type {annotation(more['returns'])}.", "  ")


def ways(invocation: Invocation, run: Run, request: Request) -> list[str]:
    return [
        invocation.command_line(verb, run.id, request.id, *filter(None, [rest])) for verb, rest in _WAYS[request.kind]
    ]


def reply_to(run: Run, request: Request, text: str) -> Reply:
    if request.kind == "budget":
        amount = config.number(text)
        return Reply(config.amounts([text], "tokens=50000") if amount is None else amount)
    if request.kind != "question" or _wants_text(run, request):
        return Reply(text)
    if details(run, request)["returns"].get("type") == "boolean":
        word = text.strip().lower()
        text = {"y": "true", "yes": "true", "n": "false", "no": "false"}.get(word, word)
    try:
        return Reply(from_json(text))
    except SurefootError:
        return Reply(text)  # It may be one of a choice of words. If not, the run says which type it wants.


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise SurefootError(f"""{text!r:.80} is not JSON. Write it like 42, "text" or {{"id": 7}}.""") from None


def _wants_text(run: Run, request: Request) -> bool:
    return bool(details(run, request)["returns"].get("type") == "string")
