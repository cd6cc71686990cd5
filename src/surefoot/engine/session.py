"""What the engine works with: an agent's `Setup`, and the `Session` of a run while this process holds its lease."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from math import inf
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary, proxy

from surefoot import events as e
from surefoot.engine.journal_writer import JournalWriter
from surefoot.engine.signals import Denied, Halt, Suspended
from surefoot.engine.speech import Speech
from surefoot.engine.state import STEERED, RequestRecord, RunState
from surefoot.engine.threads import RunThreads, ThreadLimits
from surefoot.limits import Limits
from surefoot.models.roles import Roles
from surefoot.plan.sites import ToolScope
from surefoot.protocols import BuiltinStep, Planner, RunHook, SituationOf, Store, ToolTransport, Watcher
from surefoot.team import Specialist
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import Context
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool
from surefoot.tools.toolbox import Toolbox
from surefoot.util import clock

T = TypeVar("T")
HELD_WAIT = timedelta(seconds=60)  # For a longer one, the process lets go of the run.


@dataclass
class Shared:
    """The bounds that hold across all of an agent's runs on one event loop."""

    threads: ThreadLimits
    tool_slots: dict[Tool, asyncio.Semaphore] = field(default_factory=dict)


@dataclass(frozen=True)
class Setup:
    """An agent's tools, models, store and settings, and what is plugged into its runs."""

    catalog: Catalog  # Every tool, the specialists' too.
    vocabulary: ToolScope
    toolbox: Toolbox
    specialists: Mapping[str, Specialist]
    store: Store
    models: Roles
    secrets: Secrets
    limits: Limits
    instructions: str
    max_parallel: int
    scope: str | None  # That of its run; or of the runs which this agent begins, unless they are given one.

    planner: Callable[[str], Planner["Session"]]  # By the name of its strategy.
    steps: Mapping[str, BuiltinStep["Session"]]
    hooks: Sequence[Callable[["Session"], "RunHook[Session] | None"]]  # Each is called when a process takes a run.
    transport: Callable[["Session"], ToolTransport] | None
    # The setup of one run, with its context, and with the instructions and the tools that a user's functions choose.
    for_run: "Callable[[Setup, e.RunStarted, Any], Awaitable[Setup]]"
    # These two may read the store. One gives a setup with the tools that a scope has now, one a run's first events.
    for_scope: "Callable[[Setup, str | None], Setup]"
    opening: "Callable[[Setup, e.RunStarted], list[e.Event]]"
    policy: Callable[..., Any] | None = None  # It may decide on a change set in a person's place.
    fresh_for: float | None = None  # Seconds for which a read is good, once a yes has been waited for.
    context: Context = field(default_factory=Context)
    parts: Sequence[object] = ()  # The optional parts, for each other to find.
    other_models: Sequence[Any] = ()  # Those that specialists and optional parts name.
    _shared: WeakKeyDictionary[asyncio.AbstractEventLoop, Shared] = field(default_factory=WeakKeyDictionary)

    def part(self, kind: Callable[..., T]) -> T | None:
        """The optional part of this kind, if the agent has one."""
        return next((cast(T, each) for each in self.parts if isinstance(each, cast(type, kind))), None)

    def forbids(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        """Why nobody may amend a call to this, if the policy has a method `forbids` that says so."""
        check = getattr(self.policy, "forbids", None)
        return check(tool, arguments) if check else None

    def as_now(self) -> "Setup":
        """With the tools that the agent's own scope has now. It reads the store."""
        return self.for_scope(self, self.scope)

    def check_models(self) -> None:
        """Raise if a model is named but cannot be had, which is better found before a run starts."""
        self.secrets.hide_provider_keys()
        self.models.check()
        for model in self.other_models:
            self.models.chain("executor", model)

    def shared(self) -> Shared:
        if (loop := asyncio.get_running_loop()) not in self._shared:
            self._shared[loop] = Shared(ThreadLimits(self.max_parallel))
        return self._shared[loop]

    def slots_of(self, tool: Tool) -> asyncio.Semaphore | None:
        """A tool's own bound on calls at once."""
        if tool.max_parallel is None:
            return None
        slots = self.shared().tool_slots
        return slots.get(tool) or slots.setdefault(tool, asyncio.Semaphore(tool.max_parallel))


class Session:
    """What the engine's functions, planners, built-in steps and hooks are given of a run."""

    def __init__(self, setup: Setup, state: RunState, watcher: Watcher, is_new: bool = False) -> None:
        self._loop = asyncio.get_running_loop()
        self.setup = setup
        self.state = state
        self.watcher = watcher
        self.speech = Speech(state.id, setup.secrets, watcher) if watcher.wants_words else None
        self.watcher_error: BaseException | None = None  # It stops the run as Ctrl-C would.
        self.is_new = is_new  # Its first events are yet to be stored.
        self.journal = JournalWriter(setup.store, state, self._tell_hooks, self._tell_watcher, self._heed)
        self.record = self.journal.record
        self.budget = Spending(proxy(self))  # With no cycle, a run is freed at once.
        self.threads = RunThreads(setup.shared().threads, state.id)
        self.slots = asyncio.Semaphore(setup.max_parallel)
        self.listeners: set[Callable[[], None]] = set()  # Told when a decision arrives.
        self.changes: dict[str, asyncio.Task[Any]] = {}  # Under way, by step. Only the session's end interrupts one.
        self.calling = 0  # Steps that are in their tools' calls, or waiting for a turn at them.
        self.alarms: list[Callable[[], datetime | None]] = []  # When each schedule next has something to do.
        # Done once nothing more may start: after a cancel, an interruption or a failure of the store.
        self.stopped: asyncio.Future[None] = self._loop.create_future()
        self.wakes_at: datetime | None = None  # The end of the earliest wait that is too long to hold the run for.
        self.is_draining = False
        self.held_back = False  # Draining has kept something from starting.
        self.transport = setup.transport(self) if setup.transport else None
        self.hooks: list[RunHook[Session]] = [hook for make in setup.hooks if (hook := make(self))]
        self.step_hooks = [hook for hook in self.hooks if hook.sees_steps()]  # Most runs have none to pay for.

    def _tell_hooks(self, event: e.Event) -> None:
        for hook in self.hooks:
            hook.on_event(event)

    def _tell_watcher(self, event: e.Event) -> None:
        try:
            if self.watcher_error is None:
                if self.speech:
                    self.speech.before(event)
                self.watcher.event(event)
        except BaseException as error:
            self.watcher_error = error
            self.stop()

    def _heed(self) -> None:
        if self.state.cancel or self.journal.failure:
            self.stop()
        else:
            self._tell_listeners()

    def _tell_listeners(self) -> None:
        for listener in list(self.listeners):
            listener()

    @property
    def may_speak(self) -> bool:
        """Whether an answer's words may go out as they are written, with nothing left that could take them back."""
        start = self.state.start
        is_text = start.returns in (None, {"type": "string"}) and not start.dry_run
        is_text &= not self.state.has_left_out
        return bool(self.speech) and is_text and not any(hook.reviews_answer for hook in self.hooks)

    def record_from_thread(self, event: Callable[[], e.Event | None]) -> None:
        """Record what `event` gives when it is called on the run's loop, if that is still worth it by then."""

        def record() -> None:
            if not self.journal.failure and (made := event()):
                self.record(made)

        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(record)

    # Acting

    def may_act(self) -> None:
        """Raise if the run has been cancelled or is being drained."""
        if self.stopped.done():
            raise asyncio.CancelledError
        self.hold_if_draining()

    async def before_acting(self, or_else: e.Event | None = None) -> None:
        """Wait for the write-ahead record. A cancel that was posted by then stops this very change or model call.

        `or_else` is then recorded, so that what was never begun is not left in doubt.
        """
        try:
            await self.journal.flush()
            self.may_act()
        except BaseException:
            if or_else and not self.journal.failure:
                self.record(or_else, commit=True)
            raise

    async def shielded(self, step: str, work: Coroutine[Any, Any, T]) -> T:
        """Let a change run to its end and be recorded, even if the plan no longer wants it."""
        self.changes[step] = task = asyncio.create_task(work)
        task.add_done_callback(partial(self._change_done, step))
        return await asyncio.shield(task)

    async def changes_ended(self, scope: str = "") -> None:
        if tasks := [task for step, task in self.changes.items() if step.startswith(scope)]:
            await asyncio.wait(tasks)

    def _change_done(self, step: str, task: asyncio.Task[Any]) -> None:
        del self.changes[step]
        if not task.cancelled():
            task.exception()  # If nobody waits for it, the journal has what came of it.

    async def sleep_until(self, when: datetime) -> None:
        """Raises Suspended if that is far off, or once the run is being drained."""
        if when - clock.now() > HELD_WAIT and not self.state.is_steered:
            self.wakes_at = min(when, self.wakes_at or when)
            raise Suspended
        while (left := (when - clock.now()).total_seconds()) > 0:
            self.hold_if_draining()
            if self.state.is_steered:
                raise Denied(STEERED)
            await asyncio.sleep(min(left, 1))

    # People

    def request(self, key: str, about: e.RequestKind, message: str, **more: Any) -> RequestRecord:
        """The request with this key, made now if it is new."""
        if key not in self.state.requests:
            number = f"q{self.state.asked + 1}"
            asked = e.Requested(request=number, key=key, about=about, message=message, **more)
            by = self.state.start.yes if yes_covers(asked) else None
            self.record(asked, *([e.Decided(request=number, decision="approve", by=by)] if by else []), commit=True)
        return self.state.requests[key]

    def decision(self, key: str, about: e.RequestKind, message: str, **more: Any) -> e.Decided:
        """A person's decision on the request with this key. Raises Suspended until there is one."""
        if decided := self.request(key, about, message, **more).decided:
            return decided
        raise Suspended

    # Ending

    def drain(self) -> None:
        """Start no more steps or model calls. Those under way are recorded, and then the run is left to be resumed."""
        self.is_draining = True
        self._tell_listeners()

    def hold_if_draining(self) -> None:
        if self.is_draining:
            self.held_back = True
            raise Suspended

    def stop(self) -> None:
        if not self.stopped.done():
            self.stopped.set_result(None)

    def close(self) -> None:
        """Let go of the run, whatever state it is in. `journal.closed` waits until the store knows."""
        hooks, self.hooks, self.step_hooks = self.hooks, [], []
        for hook in hooks:
            hook.close()
        self.threads.close(may_resume=not self.state.is_over)
        self.journal.close()


Situation = SituationOf[Session]


def yes_covers(asked: e.Requested) -> bool:
    """Whether `--yes` settles a request. It never does one that asks for a person by name."""
    is_routine = asked.changes and not any(change.get("needs_person") for change in asked.changes)
    return asked.about == "plan" or bool(is_routine or asked.details.get("routine"))


class Spending:
    """Holds a run to its budget."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state = session.state
        self._reserved: dict[str, tuple[float, float]] = {}  # Tokens and cost of the model calls under way.
        self._unreserved = asyncio.Event()

    def spent(self, name: str) -> float:
        state = self._state
        if name == "seconds":
            return state.seconds + ((clock.now() - state.active_at).total_seconds() if state.active_at else 0)
        usage = state.usage + state.unrecorded
        return {
            "steps": state.steps_taken,
            "model_calls": usage.model_calls,
            "tokens": usage.input_tokens + usage.output_tokens,
            "cost": usage.cost,
            "replans": state.replans,
        }[name]

    def afford(self, *names: str) -> None:
        """Ask a person, and raise Suspended, if one of these or the run's time is used up."""
        self._session.hold_if_draining()
        budget = self._state.budget
        if budget and (used := [name for name in (*names, "seconds") if self.spent(name) >= budget.get(name, inf)]):
            settled = self._state.decisions("budget:")
            message = "The budget is used up: " + ", ".join(f"{name} {_amount(budget[name])}" for name in used) + "."
            if any(request.decided and request.decided.decision == "deny" for request in settled):
                raise Halt(f"{message} A person chose not to raise it.")
            spent = {name: self.spent(name) for name in used}
            self._session.request(f"budget:{len(settled)}", "budget", message, details={"spent": spent})
            raise Suspended

    async def reserve(self, key: str, characters: int) -> None:
        """Make room for a model call. Those under way count as large as the largest, so a fan-out cannot overrun."""
        state = self._state
        while True:
            tokens, cost = state.largest_call if state.replies else (inf, inf)
            own = max(tokens, characters / 3), cost
            held = [own, *self._reserved.values()]
            needed = {
                "model_calls": len(held),
                "tokens": sum(each[0] for each in held),
                "cost": sum(each[1] for each in held),
            }
            fits = (self.spent(name) + amount <= state.budget.get(name, inf) for name, amount in needed.items())
            if not self._reserved or all(fits):
                break
            self._unreserved.clear()
            await self._unreserved.wait()
        self.afford("model_calls", "tokens", "cost")
        self._reserved[key] = own

    def unreserve(self, key: str) -> None:
        self._reserved.pop(key, None)
        self._unreserved.set()


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number == int(number) else f"{number:,.4g}"
