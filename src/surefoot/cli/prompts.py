"""Putting a waiting run's requests to the person at the terminal."""

from surefoot.agent import Agent
from surefoot.cli import requests
from surefoot.cli.deciding import decide_by_editing
from surefoot.cli.invocation import Invocation
from surefoot.cli.streams import Streams
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Happened
from surefoot.errors import StoreError, SurefootError
from surefoot.run import Request, Run

_CHOICES = {
    "plan": {"yes": "run it", "no": "deny it", "edit": "edit it and run that"},
    "step": {"yes": "run it", "no": "deny it"},
    "in_doubt": {"yes": "it happened", "no": "it did not, so do it now"},
    "budget": {"yes": "as much again", "set": "set new limits", "no": "stop the run"},
    "stuck": {"advise": "advise the planner", "edit": "write a plan", "retry": "try again", "no": "give up"},
}


def settle(invocation: Invocation, agent: Agent, run: Run, request: Request) -> bool:
    """False if it is left for later. Raises EOFError at Ctrl-D."""
    streams = invocation.streams
    streams.say()
    requests.describe(streams, run, request)
    while True:
        try:
            if request.kind == "question":
                if not (answer := streams.ask("Your answer (nothing, to leave it for later):")):
                    return False
                agent.decide(run.id, request.id, requests.reply_to(run, request, answer))
            elif (choice := _choose(streams, request)) == "later":
                return False
            elif choice == "edit":
                decide_by_editing(invocation, agent, run, request)
            else:
                agent.decide(run.id, request.id, _decision(streams, run, request, choice))
        except StoreError:
            raise
        except SurefootError as error:
            streams.say(str(error), "red")
            if any(each.id == request.id for each in agent.get(run.id).pending):
                continue
        return True


def _choose(streams: Streams, request: Request) -> str:
    """Enter alone chooses nothing, so a stray key cannot approve."""
    choices = _CHOICES[request.kind] | {"later": "later"}
    menu = "  ".join(f"[{word[0]}] {meaning}" for word, meaning in choices.items())
    while True:
        typed = streams.ask(f"{menu}:").lower()
        if chosen := next((word for word in choices if typed in (word, word[0])), None):
            return chosen


def _decision(streams: Streams, run: Run, request: Request, choice: str) -> Decision:
    match request.kind, choice:
        case "in_doubt", "yes":
            result = streams.ask("Its result, as JSON (nothing, if it has none):")
            return Happened(requests.from_json(result) if result else None)
        case "in_doubt", "no":
            return DidNotHappen()
        case "plan" | "step", "no":
            return Deny(streams.ask("Feedback for the planner (optional):"))
        case _, "no":
            return Deny()
        case _, "set":
            return requests.reply_to(run, request, streams.ask("New limits, such as tokens=50000:"))
        case _, "advise":
            return requests.reply_to(run, request, streams.ask("Your advice:"))
    return Approve()
