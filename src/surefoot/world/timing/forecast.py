"""When the steps of a schedule would run, how much slack each has, and what a delay would do."""

import math
from dataclasses import dataclass
from functools import cached_property

from surefoot.errors import SurefootError
from surefoot.util import clock
from surefoot.world.timing.constraints import Network, Points
from surefoot.world.timing.network import Inconsistent
from surefoot.world.timing.schedule import Activity, Schedule
from surefoot.world.timing.times import FOREVER, SECOND, Span, seconds, span, spoken
from surefoot.world.timing.waits import is_controllable


@dataclass(frozen=True)
class Window:
    """In seconds from the schedule's start, if every call takes its least time."""

    start: float
    end: float
    slack: float  # How much later it may end. Infinite if nothing limits that.


class Forecast:
    """`forecast[step]` is that step's window."""

    def __init__(self, schedule: Schedule) -> None:
        self._network = Network(schedule, clock.now())
        self._points = dict(zip(schedule._steps, self._network.steps, strict=True))
        self._earliest = self._network.earliest()
        self._latest = self._network.latest()

    def __getitem__(self, step: Activity) -> Window:
        points, earliest = self._of(step), self._earliest.values
        slack = self._slack(points.end)
        return Window(
            _rounded(earliest[points.start]),
            _rounded(earliest[points.end]),
            _rounded(slack) if slack < FOREVER // 2 else math.inf,
        )

    @property
    def end(self) -> float:
        """When the last step ends."""
        return _rounded(max(self._earliest.values))

    @cached_property
    def certain(self) -> bool:
        """Whether the schedule as written is kept however long each call takes, within what `takes` says."""
        return is_controllable(self._network)

    def delay(self, step: Activity, by: Span) -> None:
        """Have a step end so much later. Past its slack, this raises Inconsistent and changes nothing."""
        points, delay = self._of(step), span(by)
        end = self._earliest.values[points.end] + delay
        if delay > self._slack(points.end):
            raise Inconsistent(
                f"{points.label} would end at {spoken(end)}, which is too late for these to hold",
                (edge.words for edge, _ in self._latest.trail(points.end)),
            )
        self._earliest.values[points.end], self._earliest.causes[points.end] = end, None
        self._earliest.spread(points.end)

    def _slack(self, point: int) -> int:
        return -self._latest.values[point] - self._earliest.values[point]

    def _of(self, step: Activity) -> Points:
        if not isinstance(step, Activity) or step not in self._points:
            raise SurefootError(f"{step!r:.80} is not a step of this forecast. Give what add() returned.")
        return self._points[step]


def _rounded(time: int) -> float:
    """To milliseconds, which hides the instant that a call of unknown length is taken to need."""
    return seconds(round(time / (SECOND // 1000)) * (SECOND // 1000))
