"""The scheduler of a queue of goals: it watches the world, fires rules, and gives each goal its turn in the engine."""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.state import RunState, StepRecord
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import NoSuchRun
from surefoot.protocols import RunHook
from surefoot.runtime import Runtime
from surefoot.util import backoff, clock
from surefoot.world.acting import Acting
from surefoot.world.acting.beliefs import LOOK_WAITS
from surefoot.world.goals.beliefs import SharedBeliefs
from surefoot.world.goals.lookahead import Lookahead
from surefoot.world.goals.queue import PRIORITIES, Entry, Queue, QueueLease, StoreThread
from surefoot.world.goals.rules import ParsedRule
from surefoot.world.state import State

log = logging.getLogger("surefoot")
_POLL_SECONDS = 0.1
_FIRST_RETRY, _LONGEST_RETRY = 5.0, 300.0
_PLACE = re.compile(r"^(The world model rules it out: )?line \d+: (achieve failed: (Unreached: )?)?")
ELSEWHERE = -1  # In place of a place in the journal: another process has the run.


@dataclass(eq=False)
class OpenGoal:
    """A goal that has not ended, with its run's session if this process has one."""

    entry: Entry
    session: Session | None = None
    task: asyncio.Task[Any] | None = None
    held_at: int | None = None  # Its run waits or sleeps, and had this many events when it stopped.
    retry_at: float = 0.0  # By the loop's clock, after an outage.
    outages: int = 0
    is_looked_ahead: bool = False
    has_acted: bool = False
    cut_short: list[StepRecord] = field(default_factory=list)  # The changes that a crash left unsettled.

    @property
    def is_preemptive(self) -> bool:
        return self.entry.priority == "preemptive"

    @property
    def is_mid_step(self) -> bool:
        """Whether it may still touch the world, though it is suspended. A planner or a solver at work cannot."""
        steps = self.session.state.steps.values() if self.session else ()
        calls = (step.call for step in steps if step.status == "running")
        return any(call.effect != "built-in" or call.tool == "delegate" for call in calls)


class Agenda:
    """The open goals, and whose turn it is. There is no I/O here."""

    def __init__(self) -> None:
        self.begun: list[OpenGoal] = []
        self.current: OpenGoal | None = None  # The only one that may take steps.
        self._lines: dict[str, deque[OpenGoal]] = {priority: deque() for priority in reversed(PRIORITIES)}

    def add(self, goal: OpenGoal) -> None:
        (self.begun if goal.entry.begun else self._lines[goal.entry.priority]).append(goal)

    def remove(self, goal: OpenGoal) -> None:
        (self.begun if goal in self.begun else self._lines[goal.entry.priority]).remove(goal)

    @property
    def heads(self) -> list[OpenGoal]:
        """The oldest that has not begun at each priority, highest first."""
        return [line[0] for line in self._lines.values() if line]

    @property
    def queued(self) -> list[OpenGoal]:
        return [each for line in self._lines.values() for each in line]

    def choose(self, now: float) -> OpenGoal | None:
        """The goal whose turn it is.

        One that waits or sleeps keeps its turn against those of its own priority, unless they are pre-emptive.
        """
        bar = max((each.entry.rank for each in self.begun if each.held_at is not None), default=-1)
        ready = (each for each in (*self.begun, *self.heads) if each.held_at is None and each.retry_at <= now)
        allowed = (each for each in ready if each.is_preemptive or each.entry.rank > bar)
        return max(allowed, key=self._claim, default=None)

    def _claim(self, goal: OpenGoal) -> tuple[int, ...]:
        """A goal's rank. A step that a crash cut short comes before all else, as no step boundary has been reached."""
        entry, is_cut_short = goal.entry, any(step.unsettled for step in goal.cut_short)
        return is_cut_short, goal.is_preemptive, goal is self.current, entry.begun, entry.rank, -entry.id


class Scheduler:
    """Pursues one queue while this process holds its lease.

    Its store calls are made in a thread, so other tasks run between them. `_lock` makes each change of the agenda, the
    fired rules and the stored beliefs whole, whether its loop, a look or a run's tool call makes it.
    """

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        lease: QueueLease,
        thread: StoreThread,
        rules: Sequence[ParsedRule],
        forever: bool,
    ) -> None:
        setup = runtime.setup
        self.ended: list[int] = []
        self.agenda = Agenda()
        self._loop = asyncio.get_running_loop()
        self._store = setup.store
        self._lease = lease
        self._in_thread = thread.call
        self._queue = Queue(setup.store.notes, name)
        self._rules = rules
        self._forever = forever
        acting = setup.part(Acting)
        self._beliefs = SharedBeliefs(setup, acting.world, name, lease) if acting else None
        self._lookahead = Lookahead(setup, self._look)
        hook: Callable[[Session], RunHook[Session]] = partial(_TurnHook, self._catch_up, self._acted, self._finishing)
        hooks = [hook, *setup.hooks]  # It is first, so that the monitor's look is the last thing before an action.
        self._runtime = replace(runtime, setup=replace(self._lookahead.setup, hooks=hooks))
        self._read_to: int = lease.kept.get("ended_to", 0)  # The last goal that it has read.
        # The causes whose conditions have not been seen false since they fired, with their bindings.
        self._fired: dict[str, Sequence[Any]] = {
            cause: lease.kept.get("bindings", {}).get(cause, ()) for cause in lease.kept.get("fired", ())
        }
        self._open_causes: set[str | None] = set()
        self._live: list[OpenGoal] = []  # Those with a session.
        self._lock = asyncio.Lock()
        self._looking = asyncio.Lock()  # Taken before `_lock`.
        self._woken = asyncio.Event()
        self._nudged = asyncio.Event()
        self._is_stopping = False

    def wake(self, stop: bool = False) -> None:
        """Have it look for work, or stop. Any thread may call this."""
        self._is_stopping |= stop
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._woken.set()
        if self._is_stopping:  # At once, and not after the loop's store calls.
            self._drain_all()

    def _drain_all(self) -> None:
        for goal in self._live:
            assert goal.session
            goal.session.drain()

    async def go(self, look_every: float) -> None:
        """Pursue the goals until it is stopped or, unless it is for ever, nothing can move."""
        await self._read()
        for goal in list(self.agenda.begun):
            if run := await self._load(goal):
                goal.cut_short = run.unsettled()
        fault = await self._try_look()
        for wait in () if self._forever else LOOK_WAITS:
            if fault:
                await asyncio.sleep(wait)
                fault = await self._try_look()
        if fault and not self._forever:
            raise SurefootError(fault)
        helpers = [asyncio.create_task(self._tick()), asyncio.create_task(self._sense(look_every, fault))]
        try:
            await self._schedule()
        except Exception:
            self._drain_all()  # They are not at fault, so their steps may finish.
            await asyncio.gather(*(each.task for each in self._live if each.task), return_exceptions=True)
            raise
        finally:
            if self._lookahead.acting:
                self._lookahead.acting.close()
            tasks = [*helpers, *(each.task for each in self._live if each.task)]
            await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)

    async def _schedule(self) -> None:
        has_looked = True
        while True:
            self._woken.clear()
            async with self._lock:
                for goal in [each for each in self._live if each.task and each.task.done()]:
                    await self._collect(goal)
                await self._hear()
                await self._direct()
            is_busy = bool(self._live) or any(each.held_at == ELSEWHERE for each in self.agenda.begun)
            has_looked &= not is_busy
            if self._is_stopping and not self._live:
                break
            if self._woken.is_set():
                await asyncio.sleep(0)
            elif is_busy or self._forever:
                await self._woken.wait()
            elif has_looked:
                break
            else:  # The last goal may have left something for a rule to do.
                has_looked = True
                await self._try_look()
        async with self._lock:
            await self._keep()

    # Beliefs and rules

    async def _look(self) -> State:
        """Observe the world and fire the rules. Runs observe by this, so rules see each state before an action does."""
        beliefs = self._beliefs
        assert beliefs
        async with self._looking:
            beliefs.take_in_effects()
            news, observed = await self._in_thread(beliefs.news), await beliefs.observe()
            async with self._lock:
                for each in news or (None,):  # In turn, so that a rule sees even what was soon taken back.
                    await self._react(beliefs.update(each, observed))
                await self._keep()
                if news:
                    await self._in_thread(beliefs.discard, news)
            return beliefs.state

    async def _try_look(self) -> str | None:
        """Look, and give the reason if the observer fails."""
        try:
            if self._beliefs:
                await self._look()
        except (StoreError, RunBusy):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {self._runtime.setup.secrets.describe(error)}"
            return f"The world could not be observed. {cause}"
        return None

    async def _sense(self, every: float, fault: str | None) -> None:
        logged = None
        while self._beliefs:
            if fault:
                if fault != logged:
                    log.warning("%s The agent goes on looking.", fault)
                await asyncio.sleep(min(every, 1))
            logged = fault
            with suppress(TimeoutError):
                async with asyncio.timeout(every):
                    await self._nudged.wait()
            try:
                fault = await self._try_look()
            except (StoreError, RunBusy) as error:
                fault = str(error)
            self._nudged.clear()

    async def _tick(self) -> None:
        while True:
            await clock.pause(_POLL_SECONDS)
            self._woken.set()

    async def _react(self, state: State) -> None:
        entries = (scrubbed(self._runtime, entry) for rule in self._rules for entry in rule.goals(state))
        wanted = {entry.cause: entry for entry in entries}
        if wanted.keys() - self._fired.keys():
            await self._read()  # A look that was cancelled may have added a goal.
        lapsed = [binding for cause, binding in self._fired.items() if cause not in wanted]
        unknown = {
            scrubbed(self._runtime, each).cause for rule in self._rules for each in rule.undecided(state, lapsed)
        }
        self._fired = {cause: each for cause, each in self._fired.items() if cause in wanted or cause in unknown}
        for cause, entry in wanted.items():
            if cause not in self._fired and cause not in self._open_causes:
                await self._in_thread(self._queue.append, entry)
        await self._interrupt()

    async def _keep(self) -> None:
        numbers = (each.entry.id - 1 for each in (*self.agenda.begun, *self.agenda.heads))
        await self._in_thread(
            self._lease.keep,
            ended_to=min(numbers, default=self._read_to),
            read_to=max(self._read_to, self._lease.kept.get("read_to", 0)),
            fired=sorted(self._fired),
            bindings={cause: binding for cause, binding in self._fired.items() if binding},
            **(self._beliefs.to_keep() if self._beliefs else {}),
        )

    # Hearing from outside

    async def _read(self) -> None:
        for entry in await self._in_thread(list, self._queue.after(self._read_to)):
            self._read_to = entry.id
            if entry.cause and entry.id > self._lease.kept.get("read_to", 0):  # So a crash cannot make it fire again.
                self._fired[entry.cause] = entry.binding
            if not entry.ended:
                self._open_causes.add(entry.cause)
                self.agenda.add(OpenGoal(entry))
                self._woken.set()

    async def _hear(self) -> None:
        await self._in_thread(self._lease.keep)
        news = await self._in_thread(self._beliefs.news) if self._beliefs else []
        if news:
            self._nudged.set()
        for goal in self.agenda.begun:
            if goal.held_at is not None:
                assert goal.entry.run
                try:
                    run = await self._in_thread(self._store.summary, goal.entry.run)
                    if run.seq != goal.held_at or (run.wakes_at and run.wakes_at <= clock.now()):
                        goal.held_at = ELSEWHERE if run.owned else None
                except NoSuchRun:
                    goal.held_at = None

    async def _interrupt(self) -> OpenGoal | None:
        """Suspend the current goal unless it is still its turn. Gives the one whose turn it is."""
        await self._read()
        chosen = None if self._is_stopping else self.agenda.choose(self._loop.time())
        for each in self._live:
            if each.session and (self._is_stopping or (each is self.agenda.current and each is not chosen)):
                each.session.drain()
        return chosen

    async def _catch_up(self) -> None:
        """Heed the goals that have been added, before a tool is called."""
        with suppress(StoreError):  # The scheduler's own loop raises it.
            async with self._lock:
                await self._interrupt()

    def _acted(self, session: Session) -> None:
        for goal in self._live:
            if goal.session is session and not goal.has_acted:
                goal.has_acted = True
                self._woken.set()

    def _finishing(self, session: Session, finished: e.RunFinished) -> None:
        """A goal of facts has a plan that nobody wrote, so its error names no line."""
        if finished.error and any(goal.session is session and goal.entry.facts for goal in self._live):
            finished.error = _PLACE.sub("", finished.error)

    # Turns

    async def _direct(self) -> None:
        chosen, current = await self._interrupt(), self.agenda.current
        if current and current is chosen:
            await self._plan_ahead(current)
        elif chosen and not (current and current.is_mid_step):
            self.agenda.current = None
            self._woken.set()
            if session := chosen.session or await self._open(chosen, begun=True):
                await self._note(chosen, session, begun=True)
                self._lookahead.let_go(session)
                self.agenda.current = chosen

    async def _plan_ahead(self, current: OpenGoal) -> None:
        heads, acting = self.agenda.heads, self._lookahead.acting
        if not (current.session and current.has_acted and heads) or self._lookahead.early:
            return
        following, entry = heads[0], heads[0].entry
        is_behind = any(each.retry_at <= self._loop.time() for each in self.agenda.begun if each is not current)
        if following.is_looked_ahead or entry.plan or entry.run or (is_behind and not following.is_preemptive):
            return
        following.is_looked_ahead = True
        state = self._beliefs.state if self._beliefs else None
        if acting and current.session.state.world_log:
            state = acting.left_by(current.session)
        if entry.facts and acting and state is not None:
            acting.solve_ahead(entry.facts, state)
        elif entry.words and await self._in_thread(self._store.keyed, entry.token) is None:
            with suppress(SurefootError):  # It is raised again when its turn comes.
                if session := await self._open(following, begun=False):
                    self._lookahead.plan_ahead(session, state)

    async def _load(self, goal: OpenGoal) -> RunState | None:
        """Load a goal's run, if it has one. One that was pruned has ended, and so has its goal."""
        if (run_id := goal.entry.run or await self._in_thread(self._store.keyed, goal.entry.token)) is None:
            return None
        try:
            run = RunState(await self._in_thread(self._store.load, run_id))
        except NoSuchRun:
            await self._close(goal, "pruned")
            return None
        if self._beliefs:
            self._beliefs.follow(run)
        return run

    async def _open(self, goal: OpenGoal, begun: bool) -> Session | None:
        """Begin or resume a goal's run. Gives None if it has ended, or another process has it."""
        stored = await self._in_thread(self._queue.get, goal.entry.id)
        entry = goal.entry = stored or goal.entry
        if entry.ended:
            await self._close(goal, entry.ended)
            return None
        run, watcher = await self._load(goal), self._runtime.watcher
        if run is None and entry.run:
            return None
        if run and run.is_over:
            await self._close(goal, run.status)
            return None
        try:
            if run:
                session = await self._runtime.reopen(run, watcher)
            else:
                session = await self._runtime.begin(
                    entry.words, entry.written, watcher, key=entry.token, scope=entry.scope
                )
        except RunBusy:
            assert run
            await self._update(goal, replace(entry, run=run.id, begun=True))
            goal.held_at = ELSEWHERE if goal.entry.begun else None
            return None
        except SurefootError as error:
            raise type(error)(f"Goal {entry.id}: {error}") from None
        try:
            await self._note(goal, session, begun)
        except BaseException:
            session.close()
            await session.journal.closed()
            raise
        goal.session, goal.cut_short = session, session.state.unsettled()
        goal.task = asyncio.create_task(self._runtime.advance(session))
        goal.task.add_done_callback(lambda _: session.close())
        goal.task.add_done_callback(lambda _: self._woken.set())
        self._live.append(goal)
        if self._beliefs:
            self._beliefs.follow(session.state)
        return session

    async def _note(self, goal: OpenGoal, session: Session, begun: bool) -> None:
        """Tie a goal to its run, before that has done anything. The only other writer cancels a goal with no run."""
        noted = replace(goal.entry, run=session.state.id, begun=begun)
        if noted != goal.entry and not await self._update(goal, noted) and not session.state.cancel:
            session.record(e.CancelAsked(by="the goal's owner"))

    async def _update(self, goal: OpenGoal, entry: Entry) -> bool:
        if (stored := await self._in_thread(self._queue.update, entry)) is None:
            return False
        if stored.begun and not goal.entry.begun:
            self.agenda.remove(goal)
            self.agenda.begun.append(goal)
        goal.entry = stored
        return True

    async def _collect(self, goal: OpenGoal) -> None:
        session, task = goal.session, goal.task
        assert session and task
        run = session.state
        self._live.remove(goal)
        self._lookahead.let_go(session)
        goal.session, goal.task, goal.has_acted, goal.cut_short = None, None, False, []
        if goal is self.agenda.current:
            self.agenda.current = None
        task.result()
        if run.is_over:
            await self._close(goal, run.status)
        elif goal.entry.begun and run.waiting:
            goal.held_at = run.seq
        elif goal.entry.begun and run.finish and not run.undoing:  # A model or the observer was out of reach.
            goal.outages += 1
            wait = backoff.delay(goal.outages, _FIRST_RETRY, _LONGEST_RETRY, jitter=0)
            goal.retry_at = self._loop.time() + wait if self._forever else inf

    async def _close(self, goal: OpenGoal, status: str) -> None:
        entry = goal.entry
        if self._beliefs:
            self._beliefs.take_in_effects()
            await self._keep()
        if not entry.ended:
            await self._in_thread(self._queue.update, replace(entry, ended=status))
        if self._beliefs and entry.run:
            self._beliefs.forget(entry.run)
        self.agenda.remove(goal)
        self._open_causes.discard(entry.cause)
        if not self._forever:
            self.ended.append(entry.id)


def scrubbed(runtime: Runtime, entry: Entry) -> Entry:
    texts = {name: getattr(entry, name) for name in ("words", "facts", "plan", "rule", "binding")}
    return replace(entry, **{name: runtime.setup.secrets.scrub(each) for name, each in texts.items()})


class _TurnHook(RunHook[Session]):
    """Lets the scheduler suspend a run before each tool call, and tells it when the run acts and ends."""

    def __init__(
        self,
        catch_up: Callable[[], Awaitable[None]],
        acted: Callable[[Session], None],
        finishing: Callable[[Session, e.RunFinished], None],
        session: Session,
    ) -> None:
        self._catch_up = catch_up
        self._acted = acted
        self._finishing = finishing
        self._session = session

    async def before_finish(self, finished: e.RunFinished) -> None:
        self._finishing(self._session, finished)

    def on_event(self, event: e.Event) -> None:
        if isinstance(event, e.StepStarted) and event.effect != "built-in":
            self._acted(self._session)

    async def around_call(self, job: Job, call: Callable[[], Awaitable[None]]) -> None:
        job.admit = partial(self._admit, job.admit)
        await call()

    async def _admit(self, also: Callable[[], Awaitable[bool]] | None) -> bool:
        await self._catch_up()
        return also is None or await also()
