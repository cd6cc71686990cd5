"""The public `Goals`: adding, reading and cancelling goals, and starting the scheduler that pursues them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from typing import Any

from surefoot.errors import SurefootError
from surefoot.journal.store import NoSuchRun
from surefoot.plan.check import CheckContext
from surefoot.run import Run
from surefoot.runtime import HasRuntime, runtime_of
from surefoot.util.blocking import in_thread, wait_for
from surefoot.world.acting import Acting
from surefoot.world.api import World
from surefoot.world.goals import beliefs
from surefoot.world.goals.queue import Entry, Priority, Queue, QueueLease, StoreThread, priority_of
from surefoot.world.goals.rules import ParsedRule, Rule
from surefoot.world.goals.scheduler import Scheduler, scrubbed

_LONGEST_KEY = 400


@dataclass(frozen=True)
class Goal:
    """A goal as it stood when it was read.

    `status` is queued, running, suspended, waiting, done, failed or cancelled; or pruned or erased, if that is unknown.
    """

    id: int
    text: str
    priority: Priority
    status: str
    rule: str | None  # The condition that brought it about.
    _run: Callable[[], Run | None] = field(repr=False, compare=False)
    scope: str | None = None

    @cached_property
    def run(self) -> Run | None:
        """Its run, which is None until it is planned or begun, and once the run has been pruned."""
        return self._run()


class Goals:
    """An agent's beliefs and queue of goals, kept in its store under `name`.

    Any process may add to them and read them, and one at a time pursues them. `look_every` is the seconds between
    observations, besides those around each action.
    """

    def __init__(
        self, agent: HasRuntime, *, rules: Iterable[Rule] = (), name: str = "default", look_every: float = 1.0
    ) -> None:
        self._runtime = runtime_of(agent, "Goals")
        if not isinstance(name, str) or not re.fullmatch(r"[\w. -]{1,100}", name):
            raise SurefootError(f"name is up to 100 letters, digits, spaces, dots and hyphens, not {name!r:.80}.")
        if type(look_every) not in (int, float) or not 0 < look_every < inf:
            raise SurefootError(f"look_every is a number of seconds above 0, not {look_every!r:.80}.")
        given = list(rules) if isinstance(rules, Iterable) else [rules]
        if not all(isinstance(each, Rule) for each in given):
            raise SurefootError(f"rules takes a list of rule(when, achieve=...), not {rules!r:.80}.")
        self._store = self._runtime.store
        self._name = name
        self._look_every = look_every
        self._queue = Queue(self._store.notes, name)
        self._rules = [self._parsed(each) for each in given]
        self._scheduler: Scheduler | None = None
        self._is_stopped = False

    # Goals

    def add(
        self,
        goal: str | None = None,
        *,
        achieve: Any = None,
        plan: str | None = None,
        priority: Priority = "normal",
        key: str | None = None,
        scope: str | None = None,
    ) -> Goal:
        """Queue words for a planner, facts to `achieve` for the solver, or a written `plan`. It is then on disk.

        With a `key` that was used before, nothing is added, and that goal is returned. `scope` is that of its
        run, whose deps come from the agent's function. Each scope has its own keys.
        """
        given = [each for each in (goal, achieve, plan) if each is not None]
        if len(given) != 1 or (achieve is None and not (isinstance(given[0], str) and given[0].strip())):
            raise SurefootError("Give one of these: a goal in words, facts with achieve=, or text with plan=.")
        if key is not None and not (isinstance(key, str) and 0 < len(key) <= _LONGEST_KEY):
            raise SurefootError(f"key is text of 1 to {_LONGEST_KEY} characters, not {key!r:.80}.")
        facts = None if achieve is None else list(self._world("achieve=")._domain.goal(achieve, None).texts)
        if facts == []:
            raise SurefootError('achieve needs at least one fact, such as "at(p1, shop)".')
        if plan is not None:
            self._check(plan)
        scope = self._runtime.scope_for(scope)
        key = key if key is None or scope == self._runtime.setup.scope else ascii([scope, key])
        entry = Entry(priority_of(priority), goal, facts, plan, key, scope=scope)
        entry = self._queue.append(scrubbed(self._runtime, entry))
        self._wake()
        return self._goal(entry)

    def get(self, goal: int | Goal) -> Goal:
        """The goal with this id, as it stands now."""
        return self._goal(self._entry(goal))

    def all(self, *, scope: str | None = None) -> list[Goal]:
        """All the goals or those of one scope, oldest first, with those that have ended."""
        return [self._goal(entry) for entry in self._queue.after(0) if scope in (None, entry.scope)]

    def cancel(self, goal: int | Goal) -> Goal:
        """Take a goal off the queue, or stop its run for good. One that has ended stays as it is."""
        return wait_for(self.acancel(goal))

    async def acancel(self, goal: int | Goal) -> Goal:
        """As `cancel`, on your event loop."""
        if run_id := await in_thread(self._withdraw, goal):
            with suppress(NoSuchRun):
                await self._runtime.cancel(run_id, None)
        self._wake()
        return await in_thread(self.get, goal)

    def _withdraw(self, goal: int | Goal) -> str | None:
        """End a goal that has no run yet. Gives its run, if it has one or has just been given one."""
        while not ((entry := self._entry(goal)).run or entry.ended):
            self._queue.update(replace(entry, ended="cancelled"))
        return entry.run or self._store.keyed(entry.token)

    # Beliefs

    def believe(self, facts: Any) -> None:
        """Tell the agent facts, in any form that an observer gives. A list sets only the facts that are in it."""
        beliefs.tell(self._runtime.setup, self._world("believe"), self._name, facts)
        self._wake()

    @property
    def beliefs(self) -> list[str]:
        """The facts that it holds true, as of its last look at the world and what it has been told since."""
        return beliefs.believed(self._runtime.setup, self._world("beliefs"), self._name).lines()

    # Pursuing them

    def run(self) -> list[Goal]:
        """Pursue the goals until none can move. Gives those that ended, in that order, and then those that are left.

        Raises RunBusy if a live process is pursuing them.
        """
        return wait_for(self.arun())

    async def arun(self) -> list[Goal]:
        """As `run`, on your event loop."""
        over = await self._pursue(forever=False)
        left = (each.entry.id for each in (*over.agenda.begun, *over.agenda.queued))
        return await in_thread(lambda: [self.get(number) for number in (*over.ended, *left)])

    def serve(self) -> None:
        """As `run`, but it goes on watching the world and taking new goals until it is stopped."""
        wait_for(self.aserve())

    async def aserve(self) -> None:
        """As `serve`, on your event loop."""
        await self._pursue(forever=True)

    def stop(self) -> None:
        """End `run` or `serve` at the next step boundary, even if it has yet to begin. Any thread may call it."""
        self._is_stopped = True
        self._wake()

    async def _pursue(self, forever: bool) -> Scheduler:
        lease, thread = QueueLease(self._store, self._name), StoreThread()
        try:
            await thread.call(lease.take)
            try:
                self._scheduler = scheduler = Scheduler(self._runtime, self._name, lease, thread, self._rules, forever)
                self._wake()
                await scheduler.go(self._look_every)
                return scheduler
            finally:
                self._scheduler, self._is_stopped = None, False
        finally:
            await thread.close(lease.leave)

    def _wake(self) -> None:
        if scheduler := self._scheduler:
            scheduler.wake(self._is_stopped)

    def _world(self, what: str) -> World:
        if (acting := self._runtime.setup.part(Acting)) is None:
            raise SurefootError(f"{what} needs a world model. Give the agent one: Agent(world=...).")
        return acting.world

    def _parsed(self, given: Rule) -> ParsedRule:
        try:
            if given.plan is not None:
                self._check(given.plan, given.for_each)
            return ParsedRule(given, self._world("It"))
        except SurefootError as error:
            raise SurefootError(f"The rule for {given.when[0]!r:.80}: {error}") from None

    def _check(self, plan: str, names: Iterable[str] = ()) -> None:
        if problems := self._runtime.checked(plan, CheckContext(1, list(names))).problems:
            raise SurefootError("The plan does not pass the check: " + "; ".join(map(str, problems)))

    def _entry(self, goal: int | Goal) -> Entry:
        number = goal.id if isinstance(goal, Goal) else goal
        if type(number) is not int or not 0 < number < 2**63 or (entry := self._queue.get(number)) is None:
            raise SurefootError(f"There is no goal {goal!r:.80} among the goals {self._name!r}.")
        return entry

    def _goal(self, entry: Entry) -> Goal:
        return Goal(
            entry.id,
            entry.text,
            entry.priority,
            self._status(entry),
            entry.rule,
            partial(self._run, entry),
            entry.scope,
        )

    def _status(self, entry: Entry) -> str:
        if entry.ended or entry.run is None:
            return entry.ended or "queued"
        try:
            run = self._store.summary(entry.run)
        except NoSuchRun:
            return "pruned"
        if run.status != "running":
            return run.status
        return "queued" if not entry.begun else "running" if run.owned else "suspended"

    def _run(self, entry: Entry) -> Run | None:
        with suppress(NoSuchRun):
            return self._runtime.get(entry.run) if entry.run else None
        return None
