"""The public face. Each blocking method waits for its async twin, so there is one engine under both."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from surefoot import events as e
from surefoot.blocking import wait_for
from surefoot.budget import Budget, limits_of
from surefoot.decisions import Decision
from surefoot.engine import deciding, history, runner
from surefoot.engine.assembly import assemble, check_models
from surefoot.engine.noting import require_same_tools
from surefoot.engine.session import Session, Watcher
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal import DEFAULT_LOCATION
from surefoot.limits import Limits
from surefoot.memory.settings import Memory
from surefoot.plan.check import Checked, Setting, check
from surefoot.plan.flows import Flow, Flows
from surefoot.plan.problems import Problem
from surefoot.plan.program import Program
from surefoot.planners.toolbox import Embedder
from surefoot.run import Run, run_of
from surefoot.strategies import Strategy, spelled
from surefoot.team import Specialist
from surefoot.tools.schema import Expected

if TYPE_CHECKING:
    from surefoot.cluster import Cluster
    from surefoot.cluster.submitting import Submitter
    from surefoot.memory.face import Memories
    from surefoot.skills.face import Skills
    from surefoot.world import World

_CANCEL_SECONDS = 10  # To wait for a live owner to stop.


class Agent:
    """Tools, models and a store. It keeps no state of its own, so any process can go on with any of its runs."""

    def __init__(
        self,
        tools: Iterable[Any] = (),
        *,
        model: Any = None,
        store: str | os.PathLike[str] = DEFAULT_LOCATION,
        instructions: str = "",
        approve: e.Approval = "never",
        strategy: Strategy = "plan",
        specialists: Iterable[Specialist] = (),
        critic: Any = None,
        budget: Budget | None = None,
        undo_on_failure: bool = False,
        limits: Limits | None = None,
        max_parallel: int = 64,
        secrets: Mapping[str, str] | Iterable[str] = (),
        embeddings: str | Embedder | None = None,
        world: "World | None" = None,
        memory: Memory | str | bool | None = None,
        cluster: "str | Cluster | None" = None,
    ) -> None:
        if approve not in get_args(e.Approval):
            raise SurefootError(f'approve is "never", "writes" or "plan", not {approve!r:.80}.')
        self._approve = approve
        self._strategy = spelled(strategy)
        self._budget = {} if budget is None else limits_of(budget)
        self._undo_on_failure = undo_on_failure
        self._setup = assemble(
            tools=tools,
            model=model,
            store=store,
            instructions=instructions,
            specialists=specialists,
            judge=critic,
            limits=limits,
            max_parallel=max_parallel,
            secrets=secrets,
            embeddings=embeddings,
            world=world,
            memory=memory,
        )
        self._store = self._setup.store
        self._submitter: Submitter | None = None
        if cluster is not None:
            from surefoot.cluster import submitting

            self._submitter = submitting.Submitter(cluster, self._setup)
        self._announce = self._submitter.announce if self._submitter else None
        self._expected: dict[str, Expected] = {}  # For the runs that wait.
        # The command sets these two.
        self._watcher = Watcher()
        self._command: dict[str, Any] = {}

    @property
    def memory(self) -> "Memories":
        """What is remembered in this agent's scope, to add to, ask, list and delete."""
        if self._setup.memory is None:
            raise SurefootError("This agent has no memory. Give it one with Agent(memory=True).")
        return self._setup.memory

    @property
    def skills(self) -> "Skills":
        """The plans that are saved in this agent's store, to run again with other values."""
        from surefoot.skills.face import Skills

        return Skills(self)

    # Starting

    def run(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
    ) -> Run:
        """Pursue a goal, or run a written plan, until it ends or waits for a person. A failed run is returned.

        `returns` is a type for the answer. `after` is an earlier run that the goal may refer to.
        With `dry_run`, reads are made and changes are only listed, as steps that are "skipped".
        """
        return wait_for(self.arun(goal, plan=plan, returns=returns, after=after, dry_run=dry_run))

    async def arun(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
    ) -> Run:
        return await self._start(goal, plan, returns, after, dry_run, self._watcher)

    async def stream(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
    ) -> AsyncIterator[e.Event]:
        """As `arun`, but gives each event once it is recorded. Closing it early leaves a run that can be resumed."""
        queue: asyncio.Queue[e.Event | None] = asyncio.Queue()
        running = asyncio.create_task(self._start(goal, plan, returns, after, dry_run, _Feed(queue.put_nowait)))
        running.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            running.result()
        finally:
            if running.cancel():
                await asyncio.wait([running])

    async def _start(
        self, goal: str | None, plan: str | None, returns: Any, after: str | Run | None, dry_run: bool, watcher: Watcher
    ) -> Run:
        expected = None if returns is None else Expected.of(returns)
        return await self._advance(self._begin(goal, plan, expected, after, dry_run, watcher), expected)

    def _begin(
        self,
        goal: str | None,
        plan: str | None,
        expected: Expected | None,
        after: str | Run | None,
        dry_run: bool,
        watcher: Watcher,
        key: str | None = None,
        prepare: Callable[[e.RunStarted], None] | None = None,
    ) -> Session:
        """The run is in the store, and nothing has been done in it. The same holds for `_reopen` and the like."""
        setup = self._setup
        if (
            not isinstance(goal, str | None)
            or not isinstance(plan, str | None)
            or (plan is None and not (goal or "").strip())
        ):
            raise SurefootError("Give a goal, or a written plan with plan=, as text.")
        check_models(setup)
        if plan is None:
            setup.models.chain("planner")
        started = e.RunStarted(
            goal=setup.secrets.scrub(goal or ""),
            plan=setup.secrets.scrub(plan),
            approve=self._approve,
            strategy=self._strategy,
            model=setup.models.name,
            returns=expected.schema if expected else None,
            budget=self._budget,
            dry_run=bool(dry_run),
            undo_on_failure=bool(self._undo_on_failure),
            memory=setup.memory.scope if setup.memory else None,
            command=setup.secrets.scrub(self._command),
            **({} if after is None else history.follow_up(self._load(after))),
        )
        if prepare:
            prepare(started)
        events: list[e.Event] = [started]
        if setup.memory or started.strategy == "auto":
            from surefoot.skills.choosing import opening

            events = opening(setup.with_skills(), started)
        return runner.begin(setup, _new_id(), events, watcher, key, self._announce)

    async def _advance(self, session: Session, expected: Expected | None) -> Run:
        state = session.state
        if self._submitter and session.is_queued:
            await self._submitter.hand_over(session)
        else:
            await runner.advance(session, expected)
        self._expected.pop(state.id, None)
        if expected and state.finish is None:
            self._expected[state.id] = expected
        is_interrupted = state.status == "running" and not session.is_queued
        return run_of(state, expected.validate if expected else None, is_interrupted)

    def as_tool(
        self, name: str = "surefoot", description: str | None = None, *, is_async: bool = False
    ) -> Callable[[str], Any]:
        """This agent as a plain function from a goal to text, for LangChain, Pydantic AI, AutoGen and the like."""
        from surefoot.tools.adapters.outward import as_function

        return as_function(self, name, description, is_async)

    # Checking

    def check(self, text: str) -> list[Problem]:
        """All that is wrong with a plan. Empty if it is sound."""
        return self._checked(text).problems

    async def acheck(self, text: str) -> list[Problem]:
        return self.check(text)

    def flows(self, text: str) -> list[Flow]:
        """The guarded arguments in a sound plan that may derive from untrusted results."""
        return self._flows(self._checked(text))

    def _flows(self, checked: Checked) -> list[Flow]:
        return [] if checked.problems else Flows(Program.of(checked), {}).guarded()

    async def aflows(self, text: str) -> list[Flow]:
        return self.flows(text)

    def _checked(self, text: str, setting: Setting | None = None) -> Checked:
        if not isinstance(text, str):
            raise SurefootError(f"A plan is text, not {type(text).__name__}.")
        return check(text, self._setup.with_skills().vocabulary, self._setup.limits, setting or Setting())

    # Going on

    def resume(self, run_id: str, *, returns: Any = None) -> Run:
        """Go on from where the run stopped, in any process. Raises RunBusy if a live one has it.

        In a new process, give `returns` again to have the answer as an instance of that type.
        """
        return wait_for(self.aresume(run_id, returns=returns))

    async def aresume(self, run_id: str, *, returns: Any = None) -> Run:
        state = self._load(run_id)
        expected = self._expected.get(state.id) if returns is None else Expected.of(returns)
        if state.is_over:
            return run_of(state, expected.validate if expected else None)
        try:
            session = self._reopen(state, self._watcher)
        except RunBusy:
            if self._submitter is None:
                raise
            await self._submitter.follow(state, self._watcher)  # A worker has it.
            return run_of(state, expected.validate if expected else None)
        return await self._advance(session, expected)

    def _reopen(self, state: RunState, watcher: Watcher) -> Session:
        if not (state.undoing or state.cancel or self._submitter):
            require_same_tools(state, self._setup.catalog)
            check_models(self._setup)
        return self._take_over(state, watcher)

    def _take_over(self, state: RunState, watcher: Watcher, *first: e.Event) -> Session:
        self._setup.secrets.hide_provider_keys()
        return runner.take_over(self._setup, state, watcher, *first, announce=self._announce)

    def decide(self, run_id: str, request_id: str, decision: Decision, *, by: str | None = None) -> None:
        """Record a decision on a pending request; `resume` then goes on. `by` is the person, by default this user."""
        self._setup.secrets.hide_provider_keys()
        deciding.decide(self._setup.with_skills(), self._find(run_id), request_id, decision, _person(by))

    async def adecide(self, run_id: str, request_id: str, decision: Decision, *, by: str | None = None) -> None:
        await asyncio.to_thread(self.decide, run_id, request_id, decision, by=by)

    def cancel(self, run_id: str, *, by: str | None = None) -> Run:
        """Stop a run for good, from any process. Its `error` tells of any step that could not be stopped."""
        return wait_for(self.acancel(run_id, by=by))

    async def acancel(self, run_id: str, *, by: str | None = None) -> Run:
        run_id, deadline = self._find(run_id), time.monotonic() + _CANCEL_SECONDS
        while not (state := deciding.load(self._store, run_id)).has_ended and time.monotonic() < deadline:
            if state.cancel is None:
                deciding.post(self._store, state, "cancel", e.CancelAsked(by=_person(by)))
                continue
            try:
                return await self._advance(self._take_over(self._load(run_id), self._watcher), None)
            except RunBusy:
                await asyncio.sleep(0.05)
        return run_of(state)

    def undo(self, run_id: str, *, by: str | None = None) -> Run:
        """Take back a run's changes, newest first, cancelling it if need be. `not_undone` lists those that stand."""
        return wait_for(self.aundo(run_id, by=by))

    async def aundo(self, run_id: str, *, by: str | None = None) -> Run:
        return await self._advance(await self._begin_undo(run_id, by, self._watcher), None)

    async def _begin_undo(self, run_id: str, by: str | None, watcher: Watcher) -> Session:
        await self.acancel(run_id, by=by)
        return self._take_over(self._load(run_id), watcher, e.UndoAsked(by=_person(by)))

    # Looking back

    def get(self, run_id: str) -> Run:
        """The run with this id, or with the one id that starts so."""
        state = deciding.load(self._store, self._find(run_id))
        return run_of(state, interrupted=state.status == "running" and self._store.summary(state.id).interrupted)

    async def aget(self, run_id: str) -> Run:
        return await asyncio.to_thread(self.get, run_id)

    def runs(self, limit: int | None = None) -> list[Run]:
        """Newest first."""
        if limit is not None and (type(limit) is not int or not 0 <= limit < 2**63):
            raise SurefootError(f"limit is a whole number, 0 or more, not {limit!r:.80}.")
        load = partial(deciding.load, self._store)
        return [
            Run(each.id, each.goal, each.status, each.started, each.interrupted, partial(load, each.id))
            for each in self._store.runs(limit)
        ]

    async def aruns(self, limit: int | None = None) -> list[Run]:
        return await asyncio.to_thread(self.runs, limit)

    def events(self, run_id: str) -> list[e.Event]:
        """The run's journal."""
        return self._store.load(self._find(run_id))

    async def aevents(self, run_id: str) -> list[e.Event]:
        return await asyncio.to_thread(self.events, run_id)

    def replay(self, run_id: str) -> Run:
        """Evaluate a run's plans against its journal, with no tool or model. Raises unless they end as they did."""
        state = self._load(run_id)
        history.replay(state, self._setup.limits)
        return run_of(state)

    async def areplay(self, run_id: str) -> Run:
        return await asyncio.to_thread(self.replay, run_id)

    def fork(self, run_id: str, step_id: str) -> Run:
        """A new run that keeps what came before this step, and does that step and the rest anew, changes too."""
        return wait_for(self.afork(run_id, step_id))

    async def afork(self, run_id: str, step_id: str) -> Run:
        return await self._advance(self._begin_fork(run_id, step_id, self._watcher), None)

    def _begin_fork(self, run_id: str, step_id: str, watcher: Watcher) -> Session:
        events = self.events(run_id)
        require_same_tools(RunState(events), self._setup.catalog)
        check_models(self._setup)
        first = history.fork_events(events, step_id)
        return runner.begin(self._setup, _new_id(), first, watcher, announce=self._announce)

    def prune(self, older_than: timedelta) -> list[str]:
        """Delete the runs that ended longer ago than this, and give their ids."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise SurefootError(f"older_than is a timedelta, such as timedelta(days=30), not {older_than!r:.80}.")
        return self._store.prune(datetime.now(UTC) - min(older_than, timedelta(days=20_000)))

    async def aprune(self, older_than: timedelta) -> list[str]:
        return await asyncio.to_thread(self.prune, older_than)

    def _find(self, run: str | Run) -> str:
        if not isinstance(run, str | Run):
            raise SurefootError(f"A run's id is text, not {run!r:.80}.")
        return self._store.find(run.id if isinstance(run, Run) else run)

    def _load(self, run: str | Run) -> RunState:
        return RunState(self._store.load(self._find(run)))


class _Feed(Watcher):
    def __init__(self, receive: Callable[[e.Event], None]) -> None:
        self._receive = receive

    def event(self, event: e.Event) -> None:
        self._receive(event)


def _person(by: str | None) -> str:
    return str(by or deciding.current_user())


def _new_id() -> str:
    return uuid.uuid4().hex[:12]
