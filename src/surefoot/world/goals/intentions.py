"""The goals that have not ended, and whose turn it is. There is no I/O here."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from surefoot.engine.session import Session
from surefoot.engine.state import StepRecord
from surefoot.world.goals.queue import PRIORITIES, Entry

ELSEWHERE = -1  # In place of a place in the journal: another process has the run.


@dataclass(eq=False)
class Intention:
    entry: Entry
    session: Session | None = None
    task: asyncio.Task[Any] | None = None
    held_at: int | None = None  # Its run waits for a person, and had this many events when it stopped.
    retry_at: float = 0.0  # By the loop's clock, after an outage.
    outages: int = 0
    is_foreseen: bool = False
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
    def __init__(self) -> None:
        self.begun: list[Intention] = []
        self.current: Intention | None = None  # The only one that may take steps.
        self._lines: dict[str, deque[Intention]] = {priority: deque() for priority in reversed(PRIORITIES)}

    def add(self, intention: Intention) -> None:
        (self.begun if intention.entry.begun else self._lines[intention.entry.priority]).append(intention)

    def remove(self, intention: Intention) -> None:
        (self.begun if intention in self.begun else self._lines[intention.entry.priority]).remove(intention)

    @property
    def heads(self) -> list[Intention]:
        """The oldest that has not begun at each priority, highest first."""
        return [line[0] for line in self._lines.values() if line]

    @property
    def queued(self) -> list[Intention]:
        return [each for line in self._lines.values() for each in line]

    def choose(self, now: float) -> Intention | None:
        """One that waits for a person keeps its turn against those of its own priority, unless they are pre-emptive."""
        bar = max((each.entry.rank for each in self.begun if each.held_at is not None), default=-1)
        ready = (each for each in (*self.begun, *self.heads) if each.held_at is None and each.retry_at <= now)
        allowed = (each for each in ready if each.is_preemptive or each.entry.rank > bar)
        return max(allowed, key=self._claim, default=None)

    def _claim(self, intention: Intention) -> tuple[int, ...]:
        """A step that a crash cut short is finished before all else, as a step boundary has not been reached."""
        entry, is_cut_short = intention.entry, any(step.unsettled for step in intention.cut_short)
        return is_cut_short, intention.is_preemptive, intention is self.current, entry.begun, entry.rank, -entry.id
