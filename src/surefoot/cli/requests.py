"""A waiting run's requests at the terminal: describing them, prompting for decisions, and editing a plan."""

import os
import shlex
import subprocess
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from surefoot.agent import Agent
from surefoot.cli import changes, config
from surefoot.cli.allowances import Allowances, allowances_for
from surefoot.cli.changes import from_json
from surefoot.cli.invocation import Invocation
from surefoot.cli.streams import Streams
from surefoot.decisions import Approve, Decision, Deny, DidNotHappen, Edit, Happened, Reply
from surefoot.engine import approvals
from surefoot.errors import StoreError, SurefootError
from surefoot.formatting import lines_of, whole
from surefoot.journal import DEFAULT_LOCATION
from surefoot.journal.store import is_postgres
from surefoot.narration import amended, around_changes
from surefoot.run import Request, Run
from surefoot.runtime import runtime_of
from surefoot.text import read_text
from surefoot.tools.annotations import annotation
from surefoot.values.types import NotAValue

T = TypeVar("T")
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
    about = f"{changes.count(request.changes)} to approve" if request.changes else _KINDS[request.kind]
    return f"Request {request.id} ({about})"


def details(run: Run, request: Request) -> dict[str, Any]:
    return run._state.pending[request.id].asked.details


def describe(invocation: Invocation, run: Run, request: Request, with_plan: bool = True) -> None:
    """Show all that the decision rests on. What is too long to show says so, and how to see it."""
    streams = invocation.streams
    more = details(run, request)
    streams.say(f"{title(request)}:", "bold yellow")
    if request.plan is not None and with_plan:
        streams.show_plan(request.plan)
    if request.changes:
        _describe_changes(invocation, run, request)
        return
    if request.step and request.kind != "question":
        call = run._state.steps[request.step].call
        titled = f" ({call.title})" if call.title else ""
        streams.quote(f"Step {request.step} calls {request.tool}{titled}", "  ")
        for name, value in (request.arguments or {}).items():
            streams.quote(f"{name} = {whole(value)}", "    | ")
    for name, sources in request.untrusted.items():
        streams.say(f"  Take care: {name!r} may derive from untrusted {' and '.join(sources)}.", "bold red")
    for flow in more.get("flows", ()):
        streams.say(f"  Take care: {flow}. That step will ask again.", "bold red")
    if request.kind != "step":
        for line in lines_of(request.message):
            streams.quote(line, "  ")
    if request.kind == "in_doubt":
        from surefoot.views.cards import consequences

        streams.quote(consequences(run._state, run._state.pending[request.id].asked), "  ")
    if request.kind == "question" and not _wants_text(run, request):
        streams.quote(f"The answer is JSON of the type {annotation(more['returns'])}.", "  ")


def _describe_changes(invocation: Invocation, run: Run, request: Request) -> None:
    streams, asked = invocation.streams, run._state.pending[request.id].asked
    before, after = around_changes(asked)
    for line in lines_of(before) if before else ():
        streams.quote(line, "  ")
    streams.say(f"Run {run.id} will make {changes.count(request.changes)}:", "bold")
    changes.show(streams, changes.changes_of(asked), see_more(invocation, run))
    for flow in asked.details.get("flows", ()):
        streams.quote(f"Take care: {flow}. That step will ask again.", "  ", style="bold red")
    for line in lines_of(after) if after else ():
        streams.quote(line, "  ", style="yellow")


def see_more(invocation: Invocation, run: Run) -> str | None:
    """How to see changes whole. If there is no later way, they are never cut."""
    return None if invocation.store == ":memory:" else f"To see it: {invocation.command_line('show', run.id)}"


def ways(invocation: Invocation, run: Run, request: Request) -> list[str]:
    """The commands with which a person can settle this request."""
    first, *others = _WAYS[request.kind]
    if _needs_result(run, request):
        first = "approve", "--happened --result JSON"
    choices = [("approve", "--only IDS")] * (len(request.changes) > 1)
    choices += [("approve", "--set ID.ARGUMENT=JSON")] * bool(request.changes)
    found = (first, *choices, *others)
    return [invocation.command_line(verb, run.id, request.id, *filter(None, [rest])) for verb, rest in found]


def _needs_result(run: Run, request: Request) -> bool:
    """Whether it is a doubt about a change whose result the plan uses."""
    if request.kind != "in_doubt" or details(run, request).get("undo"):
        return False
    return approvals.is_result_used(run._state, run._state.steps[request.step or ""], by_any=True)


def reply_to(run: Run, request: Request, text: str) -> Reply:
    """What a person has typed, as a Reply of the type that the request wants."""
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


def result_in(agent: Agent, request: Request, text: str) -> Any:
    """What a person has typed as the result of a change in doubt."""
    tool = runtime_of(agent).setup.catalog.named(request.tool or "")
    returns = (tool and tool.returns) or {}
    return changes.value_in(text, returns, returns)


def _wants_text(run: Run, request: Request) -> bool:
    return bool(details(run, request)["returns"].get("type") == "string")


# Prompting at the terminal

_CHOICES = {
    "plan": {"yes": "run it", "no": "deny it", "edit": "edit it and run that"},
    "step": {"yes": "run it", "no": "deny it"},
    "in_doubt": {"yes": "it happened", "no": "it did not"},
    "budget": {"yes": "as much again", "set": "set new limits", "no": "stop the run"},
    "stuck": {"advise": "advise the planner", "edit": "write a plan", "retry": "try again", "no": "give up"},
}


_KEYS = {"always": "w"}  # Any other choice is made by its first letter.


def settle(
    invocation: Invocation, agent: Agent, run: Run, request: Request, allowances: Allowances, is_brief: bool
) -> bool:
    """Prompt for a decision and record it. Gives False if it is left for later, and raises EOFError at Ctrl-D.

    If it `is_brief`, changes are shown without their plan, which is then part of the whole view.
    """
    streams = invocation.streams
    hidden_plan = request.plan if is_brief and request.changes and run._state.start.approve != "plan" else None
    streams.before_asking()
    streams.say()
    describe(invocation, run, request, with_plan=hidden_plan is None)
    offered = allowances_for(run, request)
    amendments: changes.Amendments = {}
    while True:
        try:
            if request.kind == "question":
                if not (answer := streams.ask("Your answer (nothing, to leave it for later):")):
                    return False
                agent.decide(run.id, request.id, reply_to(run, request, answer))
            elif (choice := _choose(streams, request, bool(offered), bool(amendments))) == "later":
                if amendments:
                    streams.say("Amendments are recorded only with a yes, so give them again then.", "yellow")
                return False
            elif choice == "edit":
                decide_by_editing(invocation, agent, run, request)
            elif choice == "view":
                _view(streams, run, request)
                if hidden_plan:
                    streams.say("The plan:", "bold")
                    streams.show_plan(hidden_plan)
                _say_amendments(streams, request, amendments)
                continue
            elif choice == "amend":
                amendments = _amended(streams, agent, run, request, amendments)
                continue
            elif choice == "always":
                if not allowances.confirm(streams, offered):
                    continue
                agent.decide(run.id, request.id, Approve())
                allowances.add(offered)
            elif decision := _decision(streams, agent, run, request, choice, amendments):
                agent.decide(run.id, request.id, decision)
            else:
                streams.say("Nothing is decided yet.", "yellow")
                continue
        except StoreError:
            raise
        except SurefootError as error:
            streams.say(str(error), "red")
            if any(each.id == request.id for each in agent.get(run.id).pending):
                continue
        return True


def _choose(streams: Streams, request: Request, offers_always: bool, is_amended: bool) -> str:
    """Prompt for one of a request's choices. Enter alone chooses nothing, so a stray key cannot approve."""
    choices = dict(_CHOICES[request.kind])
    if len(request.changes) > 1:
        choices = {"yes": "", "some": "some"} | choices | {"yes": "make them all", "no": "deny them"}
    if request.changes:
        choices |= {"amend": "amend an argument", "view": "view whole"}
    if is_amended:  # An edited plan would run without the amendments.
        choices.pop("edit", None)
    elif offers_always:
        choices["always"] = "always allow this"
    choices["later"] = "later"
    keys = {word: _KEYS.get(word, word[0]) for word in choices}
    items = "  ".join(f"[{keys[word]}] {meaning}".replace(" ", "_") for word, meaning in choices.items())
    menu = textwrap.fill(items, max(streams.console.width - 4, 25)).replace("_", " ")  # No choice is split.
    while True:
        typed = streams.ask(f"{menu}:").lower()
        if chosen := next((word for word in choices if typed in (word, keys[word])), None):
            return chosen
        what = f"{typed!r:.80} is not a choice" if typed else "Nothing is chosen"
        streams.say(f"{what}. Type one of the letters in brackets.", "red")


def _ask_for(streams: Streams, prompt: str, parse: Callable[[str], T]) -> T | None:
    """Prompt until `parse` takes what is typed. Gives None for an empty line."""
    while typed := streams.ask(prompt):
        try:
            return parse(typed)
        except SurefootError as error:
            streams.quote(f"{error} Try again.", "", style="red")
    return None


def _view(streams: Streams, run: Run, request: Request) -> None:
    shown = changes.changes_of(run._state.pending[request.id].asked)
    prompt = "Which changes, such as 1,3-5 (nothing, for all):"
    if len(shown) > 1 and (numbers := _ask_for(streams, prompt, partial(changes.ids_in, changes=shown))):
        shown = [shown[int(number) - 1] for number in numbers]
    changes.show(streams, shown, has_sums=False)  # They would be of a part, and without the amendments.


def _amended(
    streams: Streams, agent: Agent, run: Run, request: Request, earlier: changes.Amendments
) -> changes.Amendments:
    """Prompt for one more amendment. It is checked at once, and recorded with the yes."""
    setup, state = runtime_of(agent).setup, run._state
    asked = state.pending[request.id].asked

    def checked(typed: str) -> changes.Amendments:
        amendments = changes.amendments_in([typed], run, request, earlier)
        try:
            approvals.decided(setup, state, asked, Approve(arguments=amendments), "")
        except (NotAValue, ValueError) as error:
            raise SurefootError(f"That cannot be amended so: {setup.secrets.describe(error)}") from None
        return amendments

    if not (amendments := _ask_for(streams, "ID.ARGUMENT=JSON (nothing, to go back), such as 1.amount=20:", checked)):
        streams.say("That amended nothing.", "yellow")
        return earlier
    _say_amendments(streams, request, amendments)
    changes.warn_of_outdated(streams, asked, None, amendments)
    return amendments


def _some(streams: Streams, run: Run, request: Request, amendments: changes.Amendments) -> Approve | None:
    prompt = "The changes to make (nothing, to go back), such as 1,3-5:"
    if not (only := _ask_for(streams, prompt, partial(changes.ids_in, changes=request.changes))):
        return None
    needs_look = changes.warn_of_outdated(streams, run._state.pending[request.id].asked, only, amendments)
    if needs_look and not streams.confirm("go on"):
        return None
    return Approve(only, {number: amendments[number] for number in amendments.keys() & only})


def _say_amendments(streams: Streams, request: Request, amendments: changes.Amendments) -> None:
    if amendments:
        streams.quote(f"A yes now has {amended(amendments)}.", "  ", style="yellow")
        for line in changes.sums_of(request.changes, amendments):
            streams.quote(line, "  ", style="bold")


def _decision(
    streams: Streams, agent: Agent, run: Run, request: Request, choice: str, amendments: changes.Amendments
) -> Decision | None:
    """None if the person goes back."""
    match request.kind, choice:
        case _, "some":
            return _some(streams, run, request, amendments)
        case "in_doubt", "yes":
            why = "the plan uses it" if _needs_result(run, request) else "nothing, if it has none"
            return Happened(_ask_for(streams, f"Its result, as JSON ({why}):", partial(result_in, agent, request)))
        case "in_doubt", "no":
            return DidNotHappen()
        case "plan" | "step", "no":
            return Deny(streams.ask("Feedback for the planner (optional):"))
        case _, "no":
            return Deny()
        case _, "set":
            return _ask_for(streams, "New limits, such as tokens=50000:", partial(reply_to, run, request))
        case _, "advise":
            return reply_to(run, request, streams.ask("Your advice:"))
    return Approve(arguments=amendments or None)


# Editing a plan


def decide_by_editing(invocation: Invocation, agent: Agent, run: Run, request: Request) -> None:
    draft = Draft(invocation.store, run, request)
    text = draft.edit()
    try:
        agent.decide(run.id, request.id, Edit(text))
    except SurefootError as error:
        kind = StoreError if isinstance(error, StoreError) else SurefootError
        raise kind(f"{error} Your edit is kept in {draft.path}: edit again to go on with it.") from None
    draft.discard()


class Draft:
    """A plan in the user's editor. The file stays until the run has taken it, so no edit is lost."""

    def __init__(self, store: str, run: Run, request: Request) -> None:
        folder = Path(DEFAULT_LOCATION if is_postgres(store) else store).absolute().parent
        folder = Path(tempfile.gettempdir()) if store == ":memory:" else folder
        self.path = folder / f"plan-{run.id}-{request.id}.py"
        self._original = request.plan or run.plan or ""

    def edit(self) -> str:
        """Open the editor, and give the new text. Leaving it unchanged is no way of saying yes, and raises."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileExistsError), open(self.path, "x", encoding="utf-8", opener=_privately) as file:
                file.write(self._original)
        except OSError as error:
            raise SurefootError(f"Cannot write {self.path}: {error.strerror}. Give the plan with --plan.") from None
        try:
            status = subprocess.call([*shlex.split(editor, posix=os.name != "nt"), str(self.path)])
        except (OSError, ValueError):
            raise SurefootError(f"Cannot start the editor {editor!r}. Set EDITOR to one that you have.") from None
        if status:
            raise SurefootError(f"The editor ended with status {status}, so nothing is decided.")
        text = read_text(self.path)
        if text.strip() == self._original.strip():
            self.discard()
            raise SurefootError("The plan was not changed, so nothing is decided. To run it as it is, approve it.")
        return text

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
