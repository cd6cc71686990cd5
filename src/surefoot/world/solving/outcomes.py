"""The limits of a solve, and its possible outcomes."""

import math
import threading
import time
from dataclasses import dataclass, replace
from typing import Literal

from surefoot.errors import SurefootError
from surefoot.util import supervisor
from surefoot.world.actions import Action, TimedAction

ENGINES = {"downward": "Fast Downward", "aries": "Aries", "search": "the built-in search"}
Cause = Literal["time", "memory", "cancelled", "incomplete"]
_MEMORY_POLL = 0.02
_HEADROOM = 0.9  # Memory grows between two looks, and by a leap when a hash table doubles.


@dataclass(frozen=True)
class Effort:
    """The settings of a solve: optimality, limits of time and memory, the engine, and an event that cancels it."""

    optimal: bool = False
    seconds: float = 60
    megabytes: float = 2048
    engine: str | None = None
    cancel: threading.Event | None = None
    baseline: int | None = None  # For a part of a solve: the bytes that this process held when the whole began.

    def __post_init__(self) -> None:
        for name in ("seconds", "megabytes"):
            amount = getattr(self, name)
            if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 < amount < math.inf:
                raise SurefootError(f"A solve's limit in {name} is a number above 0, not {amount!r:.80}.")
        if not isinstance(self.optimal, bool):
            raise SurefootError(f"optimal is True or False, not {self.optimal!r:.80}.")
        if self.engine not in (None, *ENGINES):
            raise SurefootError(f"There is no engine {self.engine!r:.80}. Use {', '.join(ENGINES)}.")


@dataclass(frozen=True)
class Solved:
    actions: tuple[Action, ...]
    engine: str
    times: tuple[TimedAction, ...] | None = None
    explores: bool = False  # It does not reach the goal, but senses something on which the next plan can build.


@dataclass(frozen=True)
class Impossible:
    """It is proved that no plan exists."""

    reason: str


@dataclass(frozen=True)
class Stopped:
    """No plan was found, and there may still be one."""

    reason: str
    cause: Cause


Outcome = Solved | Impossible | Stopped


class NoPlan(SurefootError):
    """A solve ended without a plan."""


class Unsolvable(NoPlan):
    """It is proved that no plan exists."""


class SolveStopped(NoPlan):
    """A solve reached a limit, so there may still be a plan. `cause` says which limit."""

    def __init__(self, reason: str, cause: Cause = "incomplete") -> None:
        super().__init__(reason)
        self.cause = cause


class Allowance:
    """The time and memory left to a solve, shared by all its attempts. Its checks raise `SolveStopped`.

    Memory is measured, not estimated: it is what this process has grown by, and all that an engine's processes hold.
    """

    def __init__(self, effort: Effort) -> None:
        self.effort = effort
        self._deadline = time.monotonic() + effort.seconds
        self._next_look = time.monotonic() + _MEMORY_POLL
        self._baseline, self._grown = effort.baseline, 0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def share(self, fraction: float) -> Effort:
        """An effort with this much of the time that is left."""
        return replace(self.effort, seconds=max(self.seconds_left * fraction, 0.001), baseline=self._baseline)

    def check(self, engine: float | None = None) -> None:
        """Raise if the solve is cancelled or past a limit. `engine` is the bytes of one that is being waited for."""
        effort = self.effort
        if effort.cancel and effort.cancel.is_set():
            raise SolveStopped("The solve was cancelled.", "cancelled")
        if self.seconds_left <= 0:
            raise SolveStopped(f"The solve reached its time limit of {effort.seconds:g} s with no plan yet.", "time")
        if engine is None and time.monotonic() > self._next_look:
            self._look()
        if self._grown + (engine or 0) > effort.megabytes * 2**20 * _HEADROOM:
            raise SolveStopped(
                f"The solve reached its memory limit of {effort.megabytes:g} MB with no plan yet.", "memory"
            )

    def _look(self) -> None:
        held = supervisor.own_memory()
        self._baseline = min(self._baseline or held, held)
        self._grown, self._next_look = held - self._baseline, time.monotonic() + _MEMORY_POLL
