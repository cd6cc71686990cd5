"""The public face. Each blocking method waits for its async twin, so there is one engine under both."""

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, get_args, overload

from surefoot import events as e
from surefoot.as_tool import as_function
from surefoot.assembly import assemble
from surefoot.background import wake_due
from surefoot.decisions import Change, Decision
from surefoot.engine import approvals, replay
from surefoot.engine.replay import without_discarded
from surefoot.errors import SurefootError
from surefoot.journal import DEFAULT_LOCATION
from surefoot.limits import Budget, Limits, limits_of
from surefoot.memory.scope import Memory
from surefoot.plan.problems import Problem
from surefoot.plan.taint import Flow
from surefoot.protocols import Watcher
from surefoot.run import Run, run_of
from surefoot.runtime import HasRuntime, Runtime, checked_name, flows_in, person
from surefoot.strategies import Strategy, spelled
from surefoot.streams import events_of
from surefoot.team import Specialist
from surefoot.tools.context import Context, takes_two
from surefoot.tools.result_types import Expected
from surefoot.tools.toolbox import Embedder
from surefoot.util.blocking import in_thread, wait_for

if TYPE_CHECKING:
    from surefoot.cluster.settings import Cluster
    from surefoot.conversations.api import Conversation
    from surefoot.memory.api import Memories
    from surefoot.skills.api import Skills
    from surefoot.world.api import World

T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    plan: str | None
    after: str | Run | None
    dry_run: bool
    scope: str | None
    deps: Any
    attachments: Iterable[Any]
    history: Iterable[Any]


class Agent(HasRuntime):
    """Tools, models and a store. It keeps no state of its own, so any process can go on with any of its runs.

    Args:
        tools: Functions, Tools, or the tools of LangChain or Pydantic AI.
        model: A name such as "anthropic:MODEL" or "local", or a Pydantic AI model. A list is a model and its
            fall-backs, and a dict gives one for each role. By default, one is chosen from the environment.
        store: Where runs are recorded: a SQLite file, ":memory:" or a postgresql:// URL.
        instructions: What the planner and executors are always shown, or a function that gives it for a Context.
        approve: What waits for a yes: "never", "writes" (each change set) or "plan" (each plan too, before its reads).
            A function of the changes and a Context is a policy: it gives Approve(), Deny(), or None to ask a person.
        fresh_for: Seconds for which the reads behind an approved change set are good. With None, they always are.
        strategy: How to plan: "plan", "stepwise", "tasks", "react", "tree", "graph", "auto", a Tree or a Graph.
        specialists: Agents that a plan can hand tasks to.
        critic: A function, a model or a Critic that reviews plans and answers.
        budget: What one run may use before it waits for a person.
        undo_on_failure: Take back the changes of a run that fails.
        limits: How much a plan may ask of the machine.
        max_parallel: The most tool and model calls at once in one run, and the threads that all its runs share.
        secrets: Names of environment variables, or a dict of values, to keep out of the journal and the prompts.
        embeddings: A model's name, or a function from texts to vectors, for finding tools among many.
        world: A world model, to prove, watch and mend plans.
        memory: True, the name of a scope or a Memory, to learn from earlier runs.
        cluster: Temporal's address or a Cluster, to have workers advance the runs.
        deps: A function of a scope that gives a run's deps where nobody passes them, as on a server or a worker.
        tool_filter: A function of a run's Context that gives the tools which it may use, or their names.
        hooks: Objects or functions that are called around each tool call, model call and run, and at each request.
    """

    def __init__(
        self,
        tools: Iterable[Any] = (),
        *,
        model: Any = None,
        store: str | os.PathLike[str] = DEFAULT_LOCATION,
        instructions: str | Callable[[Context[Any]], Any] = "",
        approve: e.Approval | Callable[[list[Change], Context[Any]], Any] = "never",
        fresh_for: float | None = 60,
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
        deps: Callable[[Any], Any] | None = None,
        tool_filter: Callable[[Context[Any]], Any] | None = None,
        hooks: Iterable[Any] = (),
    ) -> None:
        policy = approve if callable(approve) else None
        if not (takes_two(policy) if policy else approve in get_args(e.Approval)):
            forms = '"never", "writes", "plan" or a function of the changes and the context'
            raise SurefootError(f"approve is {forms}, not {approve!r:.80}.")
        if fresh_for is not None and not (type(fresh_for) in (int, float) and fresh_for >= 0):
            raise SurefootError(f"fresh_for is a number of seconds or None, not {fresh_for!r:.80}.")
        approve = "writes" if callable(approve) else approve
        strategy, amounts = spelled(strategy), {} if budget is None else limits_of(budget)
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
            deps=deps,
            tool_filter=tool_filter,
            hooks=hooks,
        )
        self._setup = replace(self._setup, policy=policy, fresh_for=fresh_for)
        self._store = self._setup.store
        submitter = None
        if cluster is not None:
            from surefoot.cluster.submitting import Submitter

            submitter = Submitter(cluster, self._setup)
        self._runtime = Runtime(
            self._setup, approve, strategy, amounts, bool(undo_on_failure), submitter, deps is not None
        )

    @property
    def memory(self) -> "Memories":
        """What is remembered in this agent's scope, to add to, ask, list and delete."""
        from surefoot.memory.api import Memories

        if (memory := self._setup.part(Memories)) is None:
            raise SurefootError("This agent has no memory. Give it one with Agent(memory=True).")
        return memory

    @property
    def skills(self) -> "Skills":
        """The plans that are saved in this agent's store, to run again with other values."""
        from surefoot.skills.api import Skills

        return Skills(self._runtime)

    # Starting

    @overload
    def run(self, goal: str | None = None, *, returns: type[T], **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    def run(self, goal: str | None = None, *, returns: Any = None, **options: Unpack[RunOptions]) -> Run[Any]: ...
    def run(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        scope: str | None = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]:
        """Pursue a goal, or run a written plan, until it ends or must wait. A failed run is returned.

        `returns` is a type for the answer. `after` is an earlier run that the goal may refer to, and `history` has
        messages from another system. With `dry_run`, reads are made and changes are only listed, as "skipped" steps.
        `scope` says whose run it is. `deps` are live objects for its tools, and are never stored.
        `attachments` are paths, Attachments or Images, which the plan finds bound by name.
        """
        options = {"after": after, "dry_run": dry_run, "scope": scope, "attachments": attachments, "history": history}
        return wait_for(self._start(goal, self._runtime.watcher, plan=plan, returns=returns, deps=deps, **options))

    @overload
    async def arun(self, goal: str | None = None, *, returns: type[T], **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    async def arun(
        self, goal: str | None = None, *, returns: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Any]: ...
    async def arun(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        scope: str | None = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]:
        """As `run`, on your event loop."""
        given = {"scope": scope, "deps": deps, "attachments": attachments, "history": history}
        return await self._start(goal, self._runtime.watcher, plan, returns, after=after, dry_run=dry_run, **given)

    async def stream(
        self,
        goal: str | None = None,
        *,
        plan: str | None = None,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        scope: str | None = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> AsyncGenerator[e.Event, None]:
        """As `arun`, but gives each event once it is recorded, and the words of a text answer as they are written.

        Closing it early leaves a run that can be resumed.
        """
        given = {"scope": scope, "deps": deps, "attachments": attachments, "history": history}
        work = partial(self._start, goal, plan=plan, returns=returns, after=after, dry_run=dry_run, **given)
        async with aclosing(events_of(work)) as events:
            async for event in events:
                yield event

    async def _start(self, goal: str | None, watcher: Watcher, plan: str | None, returns: Any, **options: Any) -> Run:
        expected = _expected(returns)
        session = await self._runtime.begin(goal, plan, watcher, expected=expected, **options)
        return await self._runtime.advance(session, expected)

    def conversation(self, id: str, *, scope: str | None = None) -> "Conversation":
        """The chat with this id in this scope. It begins with its first message, and any process can go on with it."""
        from surefoot.conversations.api import Conversation

        return Conversation(self._runtime, id, scope)

    def as_tool(
        self,
        name: str = "surefoot",
        description: str | None = None,
        *,
        is_async: bool = False,
        scope: str | None = None,
        deps: Any = None,
    ) -> Callable[[str], Any]:
        """This agent as a plain function from a goal to text, for LangChain, Pydantic AI, AutoGen and the like.

        Its runs have this `scope` and `deps`. As another Agent's tool, they are by default those of the calling run.
        """
        return as_function(self._runtime, scope, deps, name, description, is_async)

    # Checking

    def check(self, text: str) -> list[Problem]:
        """All that is wrong with a plan. Empty if it is sound."""
        return self._runtime.checked(text).problems

    async def acheck(self, text: str) -> list[Problem]:
        """As `check`, on your event loop."""
        return await in_thread(self.check, text)

    def flows(self, text: str) -> list[Flow]:
        """The guarded arguments in a sound plan that may derive from untrusted results."""
        return flows_in(self._runtime.checked(text))

    async def aflows(self, text: str) -> list[Flow]:
        """As `flows`, on your event loop."""
        return await in_thread(self.flows, text)

    # Going on

    @overload
    def resume(self, run_id: str, *, returns: type[T], deps: Any = None) -> Run[T]: ...
    @overload
    def resume(self, run_id: str, *, returns: Any = None, deps: Any = None) -> Run[Any]: ...
    def resume(self, run_id: str, *, returns: Any = None, deps: Any = None) -> Run[Any]:
        """Go on from where the run stopped, in any process. Raises RunBusy if a live one has it.

        In a new process, give `returns` again to have the answer as an instance of that type.
        A run that began with `deps` needs them again.
        """
        return wait_for(self.aresume(run_id, returns=returns, deps=deps))

    @overload
    async def aresume(self, run_id: str, *, returns: type[T], deps: Any = None) -> Run[T]: ...
    @overload
    async def aresume(self, run_id: str, *, returns: Any = None, deps: Any = None) -> Run[Any]: ...
    async def aresume(self, run_id: str, *, returns: Any = None, deps: Any = None) -> Run[Any]:
        """As `resume`, on your event loop."""
        return await self._runtime.resume(run_id, _expected(returns), deps)

    def stream_resume(self, run_id: str, *, returns: Any = None, deps: Any = None) -> AsyncGenerator[e.Event, None]:
        """As `aresume`, but gives what `stream` gives. The run goes on if you stop reading."""
        return events_of(partial(self._runtime.resume, run_id, _expected(returns), deps), outlives_reader=True)

    def wake(self) -> list[Run]:
        """Resume the runs whose long `time.sleep` has ended, and give them as they then stand.

        Call it from your own scheduler. A run with other tools than this agent's is left asleep, as is another
        scope's if this agent's memory names one.
        """
        return wait_for(self.awake())

    async def awake(self) -> list[Run]:
        """As `wake`, on your event loop."""
        return await wake_due(self._runtime)

    def decide(self, run_id: str, request_id: str, decision: Decision, *, by: str | None = None) -> None:
        """Record a decision on a pending request; `resume` then goes on. `by` is the person, by default this user."""
        self._setup.secrets.hide_provider_keys()
        approvals.decide(self._setup, self._runtime.find(run_id), request_id, decision, person(by))

    async def adecide(self, run_id: str, request_id: str, decision: Decision, *, by: str | None = None) -> None:
        """As `decide`, on your event loop."""
        await in_thread(self.decide, run_id, request_id, decision, by=by)

    def cancel(self, run_id: str, *, by: str | None = None) -> Run:
        """Stop a run for good, from any process. Its `error` tells of any step that could not be stopped."""
        return wait_for(self.acancel(run_id, by=by))

    async def acancel(self, run_id: str, *, by: str | None = None) -> Run:
        """As `cancel`, on your event loop."""
        return await self._runtime.cancel(run_id, by)

    def undo(self, run_id: str, *, by: str | None = None, deps: Any = None) -> Run:
        """Take back a run's changes, newest first, cancelling it if need be. `not_undone` lists those that stand."""
        return wait_for(self.aundo(run_id, by=by, deps=deps))

    async def aundo(self, run_id: str, *, by: str | None = None, deps: Any = None) -> Run:
        """As `undo`, on your event loop."""
        runtime = self._runtime
        return await runtime.advance(await runtime.begin_undo(run_id, by, runtime.watcher, deps))

    # Looking back

    def get(self, run_id: str) -> Run:
        """The run with this id, or with the one id that starts so."""
        return self._runtime.get(run_id)

    async def aget(self, run_id: str) -> Run:
        """As `get`, on your event loop."""
        return await in_thread(self.get, run_id)

    def runs(self, limit: int | None = None, *, scope: str | None = None) -> list[Run]:
        """Newest first: all of them, or those of one scope."""
        if limit is not None and (type(limit) is not int or not 0 <= limit < 2**63):
            raise SurefootError(f"limit is a whole number, 0 or more, not {limit!r:.80}.")
        return self._runtime.runs(limit, **({} if scope is None else {"scope": checked_name(scope, "A scope")}))

    async def aruns(self, limit: int | None = None, *, scope: str | None = None) -> list[Run]:
        """As `runs`, on your event loop. A run's steps and requests are read when first used; `aget` reads them now."""
        return await in_thread(self.runs, limit, scope=scope)

    def events(self, run_id: str) -> list[e.Event]:
        """The run's journal."""
        return without_discarded(self._store.load(self._runtime.find(run_id)))

    async def aevents(self, run_id: str) -> list[e.Event]:
        """As `events`, on your event loop."""
        return await in_thread(self.events, run_id)

    def replay(self, run_id: str) -> Run:
        """Evaluate a run's plans against its journal, with no tool or model. Raises unless they end as they did."""
        return wait_for(self.areplay(run_id))

    async def areplay(self, run_id: str) -> Run:
        """As `replay`, on your event loop."""
        state = await in_thread(self._runtime.load, run_id)
        await replay.replay(state, self._setup.limits, self._setup.vocabulary.steps)
        return run_of(state)

    def fork(self, run_id: str, step_id: str, *, deps: Any = None) -> Run:
        """A new run that keeps what came before this step, and does that step and the rest anew, changes too."""
        return wait_for(self.afork(run_id, step_id, deps=deps))

    async def afork(self, run_id: str, step_id: str, *, deps: Any = None) -> Run:
        """As `fork`, on your event loop."""
        runtime = self._runtime
        return await runtime.advance(await runtime.begin_fork(run_id, step_id, runtime.watcher, deps))

    def prune(self, older_than: timedelta) -> list[str]:
        """Delete the runs that ended longer ago than this, and give their ids."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise SurefootError(f"older_than is a timedelta, such as timedelta(days=30), not {older_than!r:.80}.")
        return self._store.prune(datetime.now(UTC) - min(older_than, timedelta(days=20_000)))

    async def aprune(self, older_than: timedelta) -> list[str]:
        """As `prune`, on your event loop."""
        return await in_thread(self.prune, older_than)

    def erase(self, *, scope: str) -> list[str]:
        """Delete a scope's runs, memory, goals and undo records, leaving no byte in the store, and give the runs' ids.

        Raises RunBusy, and deletes nothing, while one of them is at work.
        """
        from surefoot.erasing import erase

        return erase(self._setup, checked_name(scope, "A scope"))

    async def aerase(self, *, scope: str) -> list[str]:
        """As `erase`, on your event loop."""
        return await in_thread(self.erase, scope=scope)


def _expected(returns: Any) -> Expected | None:
    return None if returns is None else Expected.of(returns)
