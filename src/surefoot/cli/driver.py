"""Driving a run from the command as far as it goes, and reporting where it stands.

The answer goes to stdout. Progress, open requests and how to go on all go to stderr.
"""

import time
from collections.abc import Callable, Set
from contextlib import suppress

from surefoot.agent import Agent
from surefoot.cli import changes, requests
from surefoot.cli.allowances import Allowances
from surefoot.cli.app import Status
from surefoot.cli.display import Display
from surefoot.cli.invocation import Invocation
from surefoot.cli.story import Story
from surefoot.cli.streams import Streams
from surefoot.decisions import Approve
from surefoot.engine.approvals import current_user
from surefoot.engine.session import yes_covers
from surefoot.errors import RunBusy, StoreError
from surefoot.formatting import brief_notes, duration, moment, spending, whole_call
from surefoot.hooks import Hooks
from surefoot.journal.store import Store
from surefoot.run import Run
from surefoot.runtime import runtime_of
from surefoot.util.english import counted
from surefoot.values.preview import call_text, preview

# The set holds what the person has seen in full already: the texts of plans, and the ids of requests.
Conclusion = Callable[[Invocation, Run, Set[str]], Status]
_STATUSES = {"done": Status.DONE, "waiting": Status.WAITING}
_STYLES = {"done": "green", "waiting": "yellow"}
_MOST_REQUESTS = 20
_LOOK_SECONDS = 0.5  # Between looks at a run that sleeps.


class Driver:
    """Runs an agent with a progress display, approves what --yes covers, and prompts the person for the rest."""

    def __init__(
        self,
        invocation: Invocation,
        agent: Agent,
        only_plans: bool = False,
        shows_plans: bool = True,
        chat: Allowances | None = None,
    ) -> None:
        """`chat` makes the run a turn of one, and holds what has been allowed in it."""
        self._allowances = chat or Allowances("this command")
        self._is_chat = chat is not None
        self._invocation = invocation
        self._agent = agent
        self._runtime = runtime = runtime_of(agent)
        if hooks := runtime.setup.part(Hooks):
            hooks.has_standing_yes = bool(invocation.yes)
        self._asks = invocation.streams.can_ask and not only_plans
        self._sits_out = invocation.streams.is_terminal and not (invocation.as_json or only_plans)
        self._left: set[str] = set()  # The requests that the person has seen and left for later.
        shows_plans &= not (only_plans or self._is_chat)
        self.display = runtime.watcher = _display(invocation.streams, runtime.store, shows_plans, self._is_chat)

    def advance(self, begin: Callable[[], Run]) -> Run:
        """Call `begin`, and resume after each decision or sleep."""
        with self._invocation.streams.holding_keys():
            with self.display.watching():
                run = self._with_standing_yes(begin())
            while run.status == "waiting" and (self._ask(run) or self._sit_out(run)):
                with self.display.watching():
                    run = self._with_standing_yes(self._agent.resume(run.id))
        return run

    @property
    def seen(self) -> Set[str]:
        return self.display.shown | self._left

    def drive(self, begin: Callable[[], Run], conclude: Conclusion | None = None) -> Status:
        """Advance a run, and report with `conclude` or `report_outcome`."""
        invocation, agent, display = self._invocation, self._agent, self.display
        try:
            run = self.advance(begin)
        except KeyboardInterrupt:
            if display.run_id is None:
                raise
            invocation.streams.say()
            display.close()
            return _report_interruption(invocation, agent.get(display.run_id))
        except (StoreError, RunBusy) as error:
            if display.run_id is None:
                raise
            display.close()
            invocation.streams.say(
                f"error: {error} Go on with: {invocation.command_line('resume', display.run_id)}", "red"
            )
            return Status.FAILED
        display.close()
        if run.status == "failed" and run._state.replies and not self._runtime.setup.catalog:
            invocation.streams.say("This run had no tools. Give it some with --dir FOLDER or --tools FILE.py.")
        return (conclude or report_outcome)(invocation, run, self.seen)

    def _with_standing_yes(self, run: Run) -> Run:
        """For a run that was not begun with --yes. One that was asks for nothing that it covers."""
        by = self._invocation.yes
        while by and (covered := [each.asked for each in run._state.pending.values() if yes_covers(each.asked)]):
            for asked in covered:
                self._agent.decide(run.id, asked.request, Approve(), by=by)
            run = self._agent.resume(run.id)
        return run

    def _ask(self, run: Run) -> bool:
        """Prompt for each open request, and give whether any was settled."""
        settled = False
        with suppress(EOFError):
            for request in run.pending:
                if self._allowances.cover(run, request):
                    self._invocation.streams.say(f"As you have allowed, run {run.id} will make:", "dim")
                    changes.show(self._invocation.streams, request.changes, requests.see_more(self._invocation, run))
                    self._agent.decide(run.id, request.id, Approve(), by=f"{current_user()} (always allow)")
                    settled = True
                elif self._asks and request.id not in self._left:
                    self._left.add(request.id)
                    self._asks = False  # It stays so after Ctrl-D.
                    with self._invocation.streams.holding_keys(False):
                        settled |= requests.settle(
                            self._invocation, self._agent, run, request, self._allowances, self._is_chat
                        )
                    self._asks = True
        return settled

    def _sit_out(self, run: Run) -> bool:
        """At a terminal, wait until the run's sleep ends or another process moves it. Gives whether it waited."""
        if not (self._sits_out and run.wakes_at):
            return False
        effect = "stops it" if self._is_chat else "leaves it asleep"
        self._invocation.streams.say(f"Waiting to go on with run {run.id}. Ctrl-C {effect}.", "yellow")
        runtime = self._runtime
        while (now := runtime.store.summary(run.id)).owned or (now.wakes_at and runtime.still_waits(now)):
            time.sleep(_LOOK_SECONDS)
        return True


def resume_run(invocation: Invocation, run_id: str) -> Status:
    found = invocation.get(run_id)
    state = found._state
    if state.finish and not state.finish.resumable and not state.undoing:
        return report_outcome(invocation, found, set())  # Its tools may be long gone.
    agent = invocation.agent(found)
    return Driver(invocation, agent).drive(
        lambda: agent.resume(found.id), report_undo if state.undoing else report_outcome
    )


def _display(streams: Streams, store: Store, shows_plans: bool, is_chat: bool) -> Display:
    if not streams.is_terminal:
        return Display(streams, store, shows_plans)
    from surefoot.cli.live import LiveDisplay

    return LiveDisplay(streams, store, shows_plans, is_chat)


# Reporting


def report_outcome(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    """Report a run that has ended or waits."""
    streams, finish = invocation.streams, run._state.finish
    if run._state.start.dry_run:
        _list_skipped(invocation, run)
    _list_not_undone(invocation, run)
    _list_pending(invocation, run, seen)
    streams.say(_summary(run), _STYLES.get(run.status, "red"))
    if run.error:
        streams.say(run.error if run.status == "done" else f"error: {run.error}", "" if run.status == "done" else "red")
    if run.status == "failed" and run.answer is not None:
        streams.say(f"The best attempt at an answer: {preview(run.answer, 2000)}")
    if finish is None or finish.resumable:
        _say_how_to_go_on(invocation, run)
    put_answer(invocation, run)
    return _STATUSES.get(run.status, Status.FAILED)


def report_turn(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    """Report a turn of a chat: its answer, and then what it took."""
    streams = invocation.streams
    if run.status != "done":
        return report_outcome(invocation, run, seen)
    put_answer(invocation, run, is_markdown=True)
    if run.error:
        streams.say(run.error)
    used = run.usage
    amounts = [duration(run._state.seconds), f"{used.input_tokens + used.output_tokens:,} tokens"]
    streams.say(f"(run {run.id}: {', '.join(amounts + [f'${used.cost:,.4f}'] * bool(used.cost))})", "dim")
    return Status.DONE


def put_answer(invocation: Invocation, run: Run, is_markdown: bool = False) -> None:
    for note in brief_notes(run.notes):
        invocation.streams.quote(note, "note: ", style="yellow")
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    elif run.status == "done" and (isinstance(run.answer, str) or not run.error):  # A dry run may stop short of one.
        invocation.streams.put_answer(run.answer, is_markdown)


def tell_story(invocation: Invocation, agent: Agent, run: Run) -> None:
    """Print all that a run has done and waits for. It may be running now, so later events are left out."""
    streams = invocation.streams
    events = [event for event in agent.events(run.id) if event.seq <= run._state.seq]
    for line in Story(run._state, events).lines():
        streams.put_folded(line)
    if run.changes:
        streams.put(f"It would make {changes.count(run.changes)}:")
    for change_line in changes.lines(run.changes):
        streams.put_folded(change_line.margin + change_line.text)
    for request in run.pending:
        streams.put(f"{requests.title(request)}: {'its changes are above.' if request.changes else request.message}")
        for way in requests.ways(invocation, run, request):
            streams.put(f"    {way}")
    if run.interrupted:
        streams.put(f"No process has this run. Go on with: {invocation.command_line('resume', run.id)}")


def report_plan(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    """Report the plan of `surefoot plan`, and how to run it."""
    request = next((request for request in run.pending if request.kind == "plan"), None)
    if request is None:
        return report_outcome(invocation, run, seen)
    streams = invocation.streams
    if invocation.as_json:
        streams.put_json(run.to_dict())
    else:
        streams.put_text(request.plan or "")
    if request.changes:
        streams.say(f"As far as can be told with no read, it will make {changes.count(request.changes)}:", "bold")
        shown = changes.changes_of(run._state.pending[request.id].asked)
        changes.show(streams, shown, requests.see_more(invocation, run))
    for flow in requests.details(run, request).get("flows", ()):
        streams.say(f"note: {flow}")
    streams.say(f"The plan passes the check, and no step has run. {spending(run.usage)}.")
    if invocation.store != ":memory:":
        streams.say(f"Run it with: {invocation.command_line('approve', run.id, request.id, '--resume')}")
    return Status.DONE


def report_undo(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    """Report which changes were taken back, and which stand."""
    _list_not_undone(invocation, run)
    _list_pending(invocation, run, seen)
    undone = sum(step.status == "undone" for step in run.steps)
    standing = f", and {len(run.not_undone):,} could not be" if run.not_undone else ""
    invocation.streams.say(f"Run {run.id}: {counted(undone, 'change')} undone{standing}.")
    if run.status == "waiting":
        _say_how_to_go_on(invocation, run)
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    return Status.WAITING if run.status == "waiting" else Status.FAILED if run.not_undone else Status.DONE


def _report_interruption(invocation: Invocation, run: Run) -> Status:
    in_doubt = {request.id for request in run.pending if request.kind == "in_doubt"}
    if in_doubt:
        _list_pending(invocation, run, {request.id for request in run.pending} - in_doubt)
    if run.status == "running" and not run.interrupted:
        cancel = invocation.command_line("cancel", run.id)
        invocation.streams.say(f"The workers go on with run {run.id}. To stop it: {cancel}", "yellow")
    else:
        invocation.streams.say(f"Interrupted. Run {run.id} keeps all that it has done.", "yellow")
        _say_how_to_go_on(invocation, run)
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    return Status.INTERRUPTED


def _summary(run: Run) -> str:
    state = run._state
    waits = "is asleep" if run.wakes_at and not run.pending else "waits for a person"
    status = {"done": "is done", "waiting": waits, "cancelled": "was cancelled"}.get(run.status, run.status)
    steps = counted(sum(bool(step.attempts) for step in state.steps.values()), "step")
    return f"Run {run.id} {status}: {steps} in {duration(state.seconds)}, {spending(run.usage)}."


def _list_skipped(invocation: Invocation, run: Run) -> None:
    streams, listed = invocation.streams, {change.step for change in run.changes}
    streams.say(f"This was a dry run. It would make {changes.count(run.changes)}{':' if listed else '.'}", "bold")
    changes.show(streams, run.changes, requests.see_more(invocation, run))
    if others := [step for step in run.steps if step.status == "skipped" and step.id not in listed]:
        streams.say(f"It also left out {counted(len(others), 'step')}:")
    for step in others:
        streams.quote(whole_call(step.tool, step.arguments), f"  {step.id}  ")


def _list_not_undone(invocation: Invocation, run: Run) -> None:
    for step_id, reason in run.not_undone.items():
        call = run._state.steps[step_id].call
        invocation.streams.say(f"Not undone: step {step_id}, {call_text(call.tool, call.arguments)}: {reason}", "red")


def _list_pending(invocation: Invocation, run: Run, seen: Set[str]) -> None:
    streams = invocation.streams
    for request in run.pending[:_MOST_REQUESTS]:
        if request.id in seen:
            streams.say(f"{requests.title(request)} is left open.")
        else:
            requests.describe(invocation, run, request, with_plan=request.plan not in seen)
        if invocation.store != ":memory:":
            for way in requests.ways(invocation, run, request):
                streams.say(f"    {way}", "dim")
    if (more := len(run.pending) - _MOST_REQUESTS) > 0:
        streams.say(f"And {counted(more, 'more request')}: {invocation.command_line('show', run.id)}")


def _say_how_to_go_on(invocation: Invocation, run: Run) -> None:
    resume = invocation.command_line("resume", run.id)
    if invocation.store == ":memory:":
        advice = "Its store was in memory, so it cannot be resumed."
    elif len(run.pending) == 1 and run.pending[0].kind in ("plan", "step"):  # --yes would cover what is yet unseen.
        # It names the request, as another may be open by the time that it is typed.
        approve = invocation.command_line("approve", run.id, run.pending[0].id, "--resume")
        advice = f"Approve it and go on with: {approve}"
    elif run.pending:
        advice = f"Decide, and then go on with: {resume}"
    elif run.wakes_at:
        advice = f"It is due at {moment(run.wakes_at)}. Unless a server or worker wakes it, go on then with: {resume}"
    else:
        advice = f"{'When that is put right, go' if run.error else 'Go'} on with: {resume}"
    invocation.streams.say(advice)
