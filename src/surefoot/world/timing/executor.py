"""The built-in step `timed`, which runs a schedule. Its calls are steps of the same run, with all their safeguards."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.repeats import Repeats
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import StepRecord
from surefoot.engine.step_runner import drop_open_steps, perform, settle_changes
from surefoot.evaluator.calls import Outcome
from surefoot.tools.arguments import resource_of
from surefoot.util import clock
from surefoot.util.blocking import in_thread
from surefoot.world.timing.activities import SECOND, Activity, since
from surefoot.world.timing.dispatch import Dispatcher
from surefoot.world.timing.network import Inconsistent, Network
from surefoot.world.timing.parser import read

_LONGEST_SLEEP = 60 * SECOND  # The loop's clock stops while the machine sleeps, and deadlines do not.


class DispatchTimer:
    """Drives a dispatcher by a run's clock. All that it knows is in the journal, so any process can take it up.

    `changed` is called when a step has been released, or the schedule has ended or failed.
    """

    def __init__(self, network: Network, origin: datetime, changed: Callable[[], None]) -> None:
        self.released: list[int] = []  # The places of the steps that may start, for the owner to take.
        self.failure: Inconsistent | None = None
        self._steps = network.steps
        self._origin = origin
        self._changed = changed
        self._dispatcher = Dispatcher(network)
        self._handle: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def is_done(self) -> bool:
        return self._dispatcher.is_done

    @property
    def waits_for_time(self) -> bool:
        """Whether something will come due with no other cause than the clock."""
        return self._dispatcher.next_opening is not None

    def next_time(self) -> datetime | None:
        """When the clock next matters, while a step waits for it."""
        if self._is_closed or self.failure or not self.waits_for_time:
            return None
        return self._origin + timedelta(microseconds=min(self._times()))

    def _times(self) -> list[int]:
        return [time for time in (self._dispatcher.next_opening, self._dispatcher.next_alarm) if time is not None]

    def take_released(self) -> list[int]:
        released, self.released = self.released, []
        return released

    def catch_up(self, records: Sequence[StepRecord | None]) -> None:
        """Go over what the journal has of each step, in the order in which it happened, and on to the present."""
        events = (event for place, record in enumerate(records) if record for event in self._events(place, record))
        for time, _, point in sorted(events):
            self._advance(time, point)
        self.tick()

    def note(self, place: int, record: StepRecord) -> None:
        """Take in a step's start or end."""
        for time, _, point in self._events(place, record):
            self._advance(time, point)
            self.tick(time)

    def _events(self, place: int, record: StepRecord) -> Iterator[tuple[datetime, int, int]]:
        ended = {"done": record.ended, "reused": record.ended, "skipped": record.call.time}.get(record.status)
        if started := record.started or ended:  # One that was reused or skipped never started.
            yield started, record.call.seq, self._steps[place].start
        if ended:
            yield ended, record.end_seq, self._steps[place].returned

    def close(self) -> None:
        self._is_closed = True
        if self._handle:
            self._handle.cancel()

    def _advance(self, to: datetime, happened: int | None = None) -> None:
        if self.failure or self._is_closed:
            return
        try:
            self.released += self._dispatcher.advance(since(self._origin, to))
            if happened is not None:
                self._dispatcher.happened(happened)
        except Inconsistent as failure:
            self.failure = failure

    def tick(self, at: datetime | None = None) -> None:
        if self._is_closed:
            return
        if self._handle:
            self._handle.cancel()
        self._advance(at or clock.now())
        if (times := self._times()) and not self.failure:
            wait = min(min(times) - since(self._origin, clock.now()), _LONGEST_SLEEP)
            self._handle = asyncio.get_running_loop().call_later(wait / SECOND, self.tick)
        self._changed()


async def run_schedule(session: Session, job: Job) -> list[Any]:
    setup, origin, wake = session.setup, session.state.steps[job.id].started, asyncio.Event()
    assert origin
    text, values = job.arguments["schedule"], job.arguments["values"]
    try:
        # A large one takes seconds to get ready, and the run must go on renewing its lease meanwhile.
        schedule = await in_thread(read, text, setup.vocabulary.tools, setup.limits, values)
        network = await in_thread(Network, schedule, origin)
        repeats = job.inner_repeats(is_fixed=True)
        jobs = [_job(session, job, number, step, repeats) for number, step in enumerate(schedule._steps, 1)]
        if session.state.start.dry_run:
            return await _rehearse(session, jobs, network)
        timer = await in_thread(DispatchTimer, network, origin, wake.set)
        session.alarms.append(timer.next_time)
        return await _Dispatch(session, jobs, timer, wake).results()
    except Exception:
        await settle_changes(session, f"{job.id}>")
        drop_open_steps(session, f"{job.id}>")  # The plan may catch this and go on.
        raise


def _job(session: Session, outer: Job, number: int, step: Activity, repeats: Repeats | None) -> Job:
    tool = session.setup.catalog.named(step._tool)
    assert tool
    guarded = [name for name in tool.guarded if name in step._arguments] if outer.untrusted else []
    job = outer.inner(str(number), tool, step._arguments, repeats)
    job.suspect = dict.fromkeys(guarded, outer.untrusted)
    return job


async def _rehearse(session: Session, jobs: list[Job], network: Network) -> list[Any]:
    """Take a dry run's steps in the order of their times, waiting for none."""
    earliest, results = network.earliest().values, {}
    for place in sorted(range(len(jobs)), key=lambda place: earliest[network.steps[place].start]):
        if (outcome := await perform(session, jobs[place])).error:
            raise outcome.error
        results[place] = outcome.value
    return [results[place] for place in range(len(jobs))]


class _Dispatch:
    """Performs a schedule's steps as the timer releases them."""

    def __init__(self, session: Session, jobs: list[Job], timer: DispatchTimer, wake: asyncio.Event) -> None:
        self._session = session
        self._jobs = jobs
        self._timer = timer
        self._wake = wake
        self._launched: set[int] = set()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._suspended: list[int] = []
        self._outcomes: dict[int, Outcome] = {}
        self._error: BaseException | None = None
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # By resource.

    async def results(self) -> list[Any]:
        timer, steps = self._timer, self._session.state.steps
        self._session.listeners.add(self._try_again)
        try:
            timer.catch_up([steps.get(job.id) for job in self._jobs])
            await self._take_up([place for place, job in enumerate(self._jobs) if job.id in steps])
            while not (error := self._error or timer.failure) and (self._tasks or not timer.is_done):
                for place in timer.take_released():
                    self._launch(place)
                if not self._tasks:
                    self._session.hold_if_draining()
                    if not timer.waits_for_time:
                        raise Suspended if self._suspended else self._deadlock()
                self._wake.clear()
                await self._wake.wait()
            if error:
                raise error
            return [self._outcomes[place].value for place in range(len(self._jobs))]
        finally:
            timer.close()
            self._session.listeners.discard(self._try_again)
            await self._cancel_the_rest()

    async def _take_up(self, places: list[int]) -> None:
        """Resume the steps that an earlier process reached. If one of them failed, nothing more may start."""
        for place in places:
            if self._session.state.steps[self._jobs[place].id].status in ("done", "reused", "failed", "denied"):
                self._launched.add(place)
                await self._perform(place)
            else:
                self._timer.released.append(place)

    def _launch(self, place: int) -> None:
        if place not in self._launched:
            self._launched.add(place)
            self._jobs[place].admit = partial(self._admit, place)
            self._tasks[place] = asyncio.create_task(self._perform(place))

    async def _admit(self, place: int) -> bool:
        """Check the schedule again just before a step starts, as it may have waited for a slot or a person."""
        self._timer.tick()
        if self._error or self._timer.failure:
            raise asyncio.CancelledError
        asyncio.get_running_loop().call_soon(self._note, place)
        return True

    def _note(self, place: int) -> None:
        if record := self._session.state.steps.get(self._jobs[place].id):
            self._timer.note(place, record)

    async def _perform(self, place: int) -> None:
        job = self._jobs[place]
        try:
            resource = resource_of(job.tool, job.arguments) if job.tool and job.tool.effect != "read" else None
            async with self._turns[resource] if resource else nullcontext():
                outcome = self._outcomes[place] = await perform(self._session, job)
            if outcome.error:
                raise outcome.error
            self._note(place)
        except Suspended:
            self._suspended.append(place)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self._error = self._error or error
        finally:
            self._tasks.pop(place, None)
            self._wake.set()

    def _try_again(self) -> None:
        self._launched.difference_update(self._suspended)
        self._timer.released += self._suspended
        self._suspended = []
        self._wake.set()

    async def _cancel_the_rest(self) -> None:
        """Cancel the steps that are left. A change that is under way is shielded, and runs to its end."""
        if tasks := list(self._tasks.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    def _deadlock(self) -> Inconsistent:
        left = (job.name for place, job in enumerate(self._jobs) if place not in self._launched)
        return Inconsistent("These steps wait for each other", left)
