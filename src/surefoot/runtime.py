"""What stands behind an Agent. The command, the servers, workers and goals use it to take runs a part at a time."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine import approvals, replay, runner
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import require_same_tools
from surefoot.errors import RunBusy, SurefootError
from surefoot.hooks import Hooks
from surefoot.journal.store import Store, Summary
from surefoot.memory.scope import Memory
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.program import Program
from surefoot.plan.taint import Flow, Flows
from surefoot.protocols import RunQueue, Watcher
from surefoot.run import Run, run_of
from surefoot.tools.context import calling_run
from surefoot.tools.result_types import Expected
from surefoot.util import clock
from surefoot.util.blocking import in_thread

_LONGEST_NAME = 100
_CANCEL_SECONDS = 10  # To wait for a live owner to stop.


@dataclass
class Runtime:
    """A method that gives a Session leaves the run owned and in the store, with nothing done in it until `advance`."""

    setup: Setup
    approve: e.Approval
    strategy: str
    budget: dict[str, float]
    undo_on_failure: bool
    submitter: RunQueue[Session] | None
    makes_deps: bool = False  # It has a function that gives them for a scope.
    # The command sets these.
    watcher: Watcher = field(default_factory=Watcher)
    command: dict[str, Any] = field(default_factory=dict)
    yes: str | None = None  # Who approves, beforehand, the plans of the runs that it begins.
    scope: str | None = None  # Of the runs that are given none. Without it, that is memory's.
    _expected: dict[str, Expected] = field(default_factory=dict)  # For the runs that wait.

    @property
    def store(self) -> Store:
        return self.setup.store

    @property
    def _announce(self) -> runner.Announce:
        return self.submitter.announce if self.submitter else None

    # Reading

    def find(self, run: str | Run) -> str:
        if not isinstance(run, str | Run):
            raise SurefootError(f"A run's id is text, not {run!r:.80}.")
        return self.store.find(run.id if isinstance(run, Run) else run)

    def load(self, run: str | Run) -> RunState:
        return RunState(self.store.load(self.find(run)))

    def scope_for(self, given: str | None) -> str | None:
        """The scope of a new run: the one that it is given, that of the run whose tool starts it, or the default."""
        if given is None and (outer := calling_run.get()) and outer.scope != Memory.scope:
            given = outer.scope
        return (self.scope or self.setup.scope) if given is None else checked_name(given, "A scope")

    def load_own(self, run: str | Run, scope: str | None = None) -> RunState:
        """A run to build on. What one scope's run holds must not come into another's prompts or memory."""
        state, scope = self.load(run), self.scope_for(scope)
        if scope is not None and state.scope not in (None, scope):
            raise SurefootError(f"Run {state.id} belongs to another scope than {scope!r}. Use its own scope.")
        return state

    def runs(self, limit: int | None, **filters: Any) -> list[Run]:
        load = partial(approvals.load, self.store)
        return [
            Run(each.id, each.goal, each.status, each.started, each.interrupted, partial(load, each.id))
            for each in self.store.runs(limit, **filters)
        ]

    def get(self, run: str | Run) -> Run:
        state = approvals.load(self.store, self.find(run))
        return run_of(state, interrupted=state.status == "running" and self.store.summary(state.id).interrupted)

    def still_waits(self, run: Summary) -> bool:
        """Whether it came to wait, and since then nothing has been decided and no sleep has ended."""
        *_, last = *self.store.load(run.id, run.seq - 1), *self.store.posted(run.id)
        return isinstance(last, e.RunWaiting) and (last.until is None or last.until > clock.now())

    # Checking

    def checked(self, text: str, setting: CheckContext | None = None) -> Checked:
        if not isinstance(text, str):
            raise SurefootError(f"A plan is text, not {type(text).__name__}.")
        return check(text, self.setup.as_now().vocabulary, self.setup.limits, setting or CheckContext())

    # Taking a run

    def require_deps(self, deps: Any, who: str) -> None:
        if deps is None and not (self.makes_deps or self.submitter):
            raise SurefootError(f"{who} needs deps. Give them as deps=, or give the agent a function of the scope.")

    async def begin(
        self,
        goal: str | None,
        plan: str | None,
        watcher: Watcher,
        key: str | None = None,
        *,
        deps: Any = None,
        prepare: Callable[[e.RunStarted], None] | None = None,
        **options: Any,
    ) -> Session:
        """Store a new run."""
        reads = options.get("after") is not None or options.get("attachments") or options.get("history")
        started = (
            await in_thread(self._started, goal, plan, **options) if reads else self._started(goal, plan, **options)
        )
        if prepare:
            prepare(started)
        if needy := next((tool for tool in self.setup.catalog if tool._needs_deps), None):
            self.require_deps(deps, f"The tool {needy.name}")
        setup = await self.setup.for_run(self.setup, started, deps)
        started.has_deps = setup.context.deps is not None
        if hooks := setup.part(Hooks):
            started.goal = setup.secrets.scrub(await hooks.before_run(setup.context, started.goal))
        # Choosing a plan may take long, and the store's own thread must stay free for commits.
        is_chosen = started.memory is not None or started.strategy == "auto"
        opening = partial(self._opening, setup, started, is_chosen)
        setup, events = await (in_thread(opening) if is_chosen else self.store.soon(opening))
        return await runner.begin(setup, started.run_id, events, watcher, key, self._announce)

    def _started(
        self,
        goal: str | None,
        plan: str | None,
        *,
        expected: Expected | None = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        scope: str | None = None,
        turn: tuple[str | None, int] = (None, 0),
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> e.RunStarted:
        """With `after`, `attachments` or `history`, it may block."""
        setup, scrub = self.setup, self.setup.secrets.scrub
        is_text = isinstance(goal, str | None) and isinstance(plan, str | None)
        if not is_text or (plan is None and not (goal or "").strip()):
            raise SurefootError("Give a goal, or a written plan with plan=, as text.")
        earlier = None if after is None else self.load_own(after, scope)
        if earlier and earlier.finish is None:
            raise SurefootError(f"Run {earlier.id} is {earlier.status}. A follow-up needs a run that has ended.")
        if earlier and history:
            raise SurefootError("A run follows either an earlier one or a history. Drop after= or history=.")
        scope = self.scope_for(scope) or (earlier.scope if earlier else None)
        started = e.RunStarted(
            run_id=_new_id(),
            goal=scrub(goal or ""),
            plan=scrub(plan),
            approve=self.approve,
            yes=self.yes,
            strategy=self.strategy,
            model=setup.models.name,
            returns=expected.schema if expected else None,
            budget=self.budget,
            dry_run=bool(dry_run),
            undo_on_failure=self.undo_on_failure,
            after=earlier.id if earlier else None,
            scope=scope,
            conversation=turn[0],
            turn=turn[1],
            memory=scope if setup.scope is not None else None,
            command=scrub(self.command),
        )
        if attachments or history:
            from surefoot.attachments import attach
            from surefoot.chat_history import take_up

            attach(started, attachments, setup)
            take_up(started, history, setup)
        return started

    def _opening(self, setup: Setup, started: e.RunStarted, is_chosen: bool) -> tuple[Setup, list[e.Event]]:
        setup.check_models()
        if started.plan is None:
            setup.models.chain("planner")
        setup = setup.as_now()
        started.misdeclared = sorted(setup.vocabulary.misdeclared)
        return setup, setup.opening(setup, started) if is_chosen else [started]

    async def begin_fork(self, run_id: str, step_id: str, watcher: Watcher, deps: Any = None) -> Session:
        if not isinstance(step_id, str):
            raise SurefootError(f'A step\'s id is text, such as "1.2", not {step_id!r:.80}.')

        def opening() -> list[e.Event]:
            require_same_tools(RunState(events := self.store.load(self.find(run_id))), self.setup.catalog)
            self.setup.check_models()
            return replay.fork_events(events, step_id)

        first = await in_thread(opening)
        started = RunState(first[:1]).start
        setup = await self.setup.for_run(self.setup, replace(started, run_id=(new_id := _new_id())), deps)
        return await runner.begin(await in_thread(setup.as_now), new_id, first, watcher, announce=self._announce)

    async def begin_undo(self, run_id: str, by: str | None, watcher: Watcher, deps: Any = None) -> Session:
        await self.cancel(run_id, by)
        return await self._take_over(await in_thread(self.load, run_id), watcher, e.UndoAsked(by=person(by)), deps=deps)

    async def reopen(self, state: RunState, watcher: Watcher, deps: Any = None) -> Session:
        if not (state.undoing or state.cancel or self.submitter):
            require_same_tools(state, self.setup.catalog)
            self.setup.check_models()
        return await self._take_over(state, watcher, deps=deps)

    async def _take_over(self, state: RunState, watcher: Watcher, *first: e.Event, **options: Any) -> Session:
        self.setup.secrets.hide_provider_keys()
        return await runner.take_over(self.setup, state, watcher, *first, announce=self._announce, **options)

    # Moving it

    async def advance(self, session: Session, expected: Expected | None = None) -> Run:
        state = session.state
        if self.submitter and session.journal.is_queued:
            await self.submitter.hand_over(session)
        else:
            await runner.advance(session, expected)
        self._expected.pop(state.id, None)
        if expected and state.finish is None:
            self._expected[state.id] = expected
        is_interrupted = state.status == "running" and not session.journal.is_queued
        return run_of(state, expected.validate if expected else None, is_interrupted)

    async def resume(
        self, run_id: str, expected: Expected | None, deps: Any = None, watcher: Watcher | None = None
    ) -> Run:
        state, watcher = await in_thread(self.load, run_id), watcher or self.watcher
        expected = expected or self._expected.get(state.id)
        if not state.is_over:
            try:
                session = await self.reopen(state, watcher, deps)
            except RunBusy:
                if self.submitter is None:
                    raise
                await self.submitter.follow(state, watcher)  # A worker has it.
            else:
                return await self.advance(session, expected)
        return run_of(state, expected.validate if expected else None)

    async def cancel(self, run_id: str, by: str | None) -> Run:
        run_id, deadline = await in_thread(self.find, run_id), time.monotonic() + _CANCEL_SECONDS
        look = partial(in_thread, approvals.load, self.store, run_id)
        while not (state := await look()).has_ended and time.monotonic() < deadline:
            if state.cancel is None:
                await in_thread(approvals.post, self.store, state, "cancel", e.CancelAsked(by=person(by)))
                continue
            try:
                state = await in_thread(self.load, run_id)
                return await self.advance(await self._take_over(state, self.watcher, cancels=True))
            except RunBusy:
                await asyncio.sleep(0.05)
        return run_of(state)


class HasRuntime:
    """An Agent, as it is known to the parts that it imports itself, such as workers and goals."""

    _runtime: Runtime


def runtime_of(agent: object, taker: str = "This") -> Runtime:
    """The one way behind an Agent's public face."""
    if not isinstance(agent, HasRuntime):
        raise SurefootError(f"{taker} takes an Agent, not {agent!r:.80}.")
    return agent._runtime


def flows_in(checked: Checked) -> list[Flow]:
    return [] if checked.problems else Flows(Program.of(checked), {}).guarded()


def checked_name(given: object, what: str) -> str:
    if not isinstance(given, str) or not given.strip() or not given.isprintable() or len(given) > _LONGEST_NAME:
        raise SurefootError(f"{what} is one line of 1 to {_LONGEST_NAME} characters, not {given!r:.80}.")
    return given


def person(by: str | None) -> str:
    return str(by or approvals.current_user())


def _new_id() -> str:
    return uuid.uuid4().hex[:12]
