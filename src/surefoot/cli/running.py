"""The commands that move a run: taking it as far as it goes, and saying where it stands."""

from collections.abc import Callable
from contextlib import suppress

from surefoot.agent import Agent
from surefoot.cli import prompts, report
from surefoot.cli.display import Display, PlainDisplay
from surefoot.cli.invocation import Invocation, read_plan
from surefoot.cli.status import Status
from surefoot.cli.streams import Streams
from surefoot.decisions import Approve
from surefoot.engine.session import yes_covers
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import Store
from surefoot.run import Run
from surefoot.runtime import runtime_of
from surefoot.util.blocking import wait_for
from surefoot.util.english import counted


def run(invocation: Invocation, goal: str | None, plan_file: str | None, after: str | None, dry_run: bool) -> Status:
    if plan_file is None and not (goal or "").strip():
        raise SurefootError('Give a goal, as in surefoot run "Which product sold best?" --dir data, or --plan FILE.')
    text = None if plan_file is None else read_plan(plan_file)
    agent = invocation.agent()
    if text is not None and (problems := runtime_of(agent).problems(text, after)):
        invocation.streams.say(f"error: The plan has {counted(len(problems), 'problem')}, so nothing was run.", "red")
        for problem in problems:
            invocation.streams.say(f"  {problem}")
        return Status.BAD_INPUT
    return _Driver(invocation, agent).drive(lambda: agent.run(goal, plan=text, after=after, dry_run=dry_run))


def run_skill(invocation: Invocation, name: str, given: list[str], after: str | None, dry_run: bool) -> Status:
    known = {each.name: each for each in invocation.skills().get(name).parameters}
    values = {}
    for key, sign, text in (each.partition("=") for each in given):
        if not sign or key in values:
            fault = f"{key!r:.80} is given twice" if sign else f"{key!r:.80} is not a parameter and a value"
            raise SurefootError(
                f"{fault}. Write {' '.join(f'{each}=VALUE' for each in known) or 'none for this skill'}."
            )
        values[key] = known[key]._read(text) if key in known else text
    agent = invocation.agent()
    return _Driver(invocation, agent).drive(lambda: wait_for(agent.skills._run(name, values, None, after, dry_run)))


def plan(invocation: Invocation, goal: str, after: str | None) -> Status:
    if not goal.strip():
        raise SurefootError("The goal is empty. Say what the plan is to do.")
    agent = invocation.agent(approve="plan")
    return _Driver(invocation, agent, only_plans=True).drive(lambda: agent.run(goal, after=after), report.plan)


def resume(invocation: Invocation, run_id: str) -> Status:
    found = invocation.get(run_id)
    state = found._state
    if state.finish and not state.finish.resumable and not state.undoing:
        return report.outcome(invocation, found, set())  # Its tools may be long gone.
    agent = invocation.agent(found)
    return _Driver(invocation, agent).drive(
        lambda: agent.resume(found.id), report.undoing if state.undoing else report.outcome
    )


def after_decision(invocation: Invocation, decided: Run, resumes: bool) -> Status:
    if resumes:
        return resume(invocation, decided.id)
    if decided.pending:
        invocation.streams.say(f"Still open: {', '.join(request.id for request in decided.pending)}.")
    invocation.streams.say(f"Go on with: {invocation.command_line('resume', decided.id)}")
    if invocation.as_json:
        invocation.streams.put_json(decided.to_dict())
    return Status.DONE


def fork(invocation: Invocation, run_id: str, step_id: str) -> Status:
    agent = invocation.agent(found := invocation.get(run_id))
    return _Driver(invocation, agent).drive(lambda: agent.fork(found.id, step_id))


def undo(invocation: Invocation, run_id: str) -> Status:
    agent = invocation.agent(found := invocation.get(run_id))
    return _Driver(invocation, agent, shows_plans=False).drive(lambda: agent.undo(found.id), report.undoing)


def cancel(invocation: Invocation, run_id: str) -> Status:
    found = invocation.reader().cancel(run_id)
    if found.status in ("done", "failed"):
        raise SurefootError(
            f"Run {found.id} has already ended ({found.status}). "
            f"To take back its changes: {invocation.command_line('undo', found.id)}"
        )
    if found.status == "cancelled":
        invocation.streams.say(f"Run {found.id} is cancelled. {found.error}")
    else:
        invocation.streams.say(f"Run {found.id} has not stopped yet. The process that has it has been told to.")
    if invocation.as_json:
        invocation.streams.put_json(found.to_dict())
    return Status.DONE if found.status == "cancelled" else Status.FAILED


class _Driver:
    def __init__(
        self, invocation: Invocation, agent: Agent, only_plans: bool = False, shows_plans: bool = True
    ) -> None:
        self._invocation = invocation
        self._agent = agent
        self._runtime = runtime = runtime_of(agent)
        self._asks = invocation.streams.can_ask and not only_plans
        self._left: set[str] = set()  # The requests that the person has seen and left for later.
        self._display = runtime.watcher = _display(invocation.streams, runtime.store, shows_plans and not only_plans)

    def drive(self, begin: Callable[[], Run], conclude: report.Conclusion = report.outcome) -> Status:
        invocation, agent, display = self._invocation, self._agent, self._display
        try:
            with display.watching():
                run = self._with_standing_yes(begin())
            while run.status == "waiting" and self._ask(run):
                with display.watching():
                    run = self._with_standing_yes(agent.resume(run.id))
        except KeyboardInterrupt:
            if display.run_id is None:
                raise
            invocation.streams.say()
            display.close()
            return report.interruption(invocation, agent.get(display.run_id))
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
        return conclude(invocation, run, display.shown | self._left)

    def _with_standing_yes(self, run: Run) -> Run:
        by = self._invocation.yes
        while by and (covered := [each.asked for each in run._state.pending.values() if yes_covers(each.asked)]):
            for asked in covered:
                self._agent.decide(run.id, asked.request, Approve(), by=by)
            run = self._agent.resume(run.id)
        return run

    def _ask(self, run: Run) -> bool:
        """Whether anything was settled."""
        settled = False
        with suppress(EOFError):
            for request in run.pending:
                if self._asks and request.id not in self._left:
                    self._left.add(request.id)
                    self._asks = False  # It stays so after Ctrl-D.
                    settled |= prompts.settle(self._invocation, self._agent, run, request)
                    self._asks = True
        return settled


def _display(streams: Streams, store: Store, shows_plans: bool) -> Display:
    if not streams.is_terminal:
        return PlainDisplay(streams, store, shows_plans)
    from surefoot.cli.live import LiveDisplay

    return LiveDisplay(streams, store, shows_plans)
