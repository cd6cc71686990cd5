"""A dispatcher on a run's clock. All that it knows comes from the journal, so any process can take it up."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from surefoot.engine.state import StepRecord
from surefoot.util import clock
from surefoot.world.timing.activities import SECOND, since
from surefoot.world.timing.dispatch import Dispatcher
from surefoot.world.timing.network import Inconsistent, Network

_LONGEST_SLEEP = 60 * SECOND  # The loop's clock stops while the machine sleeps, and deadlines do not.


class Keeper:
    """`changed` is called when a step has been released, or the schedule has ended or failed."""

    def __init__(self, network: Network, origin: datetime, changed: Callable[[], None]) -> None:
        self.released: list[int] = []  # The places of the steps that may start, for the owner to take.
        self.failure: Inconsistent | None = None
        self._steps = network.steps
        self._origin = origin
        self._changed = changed
        self._dispatcher = Dispatcher(network)
        self._timer: asyncio.TimerHandle | None = None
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
        """A step may have started or ended."""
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
        if self._timer:
            self._timer.cancel()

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
        if self._timer:
            self._timer.cancel()
        self._advance(at or clock.now())
        if (times := self._times()) and not self.failure:
            wait = min(min(times) - since(self._origin, clock.now()), _LONGEST_SLEEP)
            self._timer = asyncio.get_running_loop().call_later(wait / SECOND, self.tick)
        self._changed()
