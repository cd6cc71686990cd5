"""A delegate's tool calls: which of them are repeats, and how those of one turn run together."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from surefoot.engine.jobs import Job, overlap
from surefoot.engine.reuse import frozen
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Suspended
from surefoot.engine.steps import perform
from surefoot.evaluator.calls import Outcome
from surefoot.tools.arguments import resource_of
from surefoot.values.preview import preview


class NotRun(Exception):
    """A call was held back."""


@dataclass
class _Change:
    job: Job
    turn: int
    result: Any
    warned: int = 0  # The turn in which a repeat of it was last held back.


class Repeats:
    """Reading again is harmless, but may bring nothing new. Changing again must be meant."""

    def __init__(self) -> None:
        self._changes: dict[Hashable, _Change] = {}
        self._seen: set[int] = set()

    def objection(self, job: Job, turn: int, beside: Sequence[Job]) -> str | None:
        """Why this call is not to be run. `beside` are those before it in the same turn."""
        if job.tool and job.tool.repeatable:
            return None
        if _signature(job) in map(_signature, beside):
            return "This is the same as a call above, so it was not run again."
        if (earlier := self._changes.get(_signature(job))) is None:
            return None
        done = (
            f"You have already made this very call, so it was not run again. It gave: {preview(earlier.result, 2000)}"
        )
        if not any(later.turn > earlier.turn and _conflict(later.job, job) for later in self._changes.values()):
            return done
        if earlier.warned == turn - 1:
            return None
        earlier.warned = turn
        return f"{done}\nOther changes have been made since. If you do mean to repeat it, make the call once more."

    def is_news(self, job: Job, turn: int, outcome: Outcome) -> bool:
        """Also takes note of it."""
        if job.changes and outcome.error is None:
            self._changes[_signature(job)] = _Change(job, turn, outcome.value)
            return True
        known = len(self._seen)
        self._seen.add(hash((_signature(job), frozen(outcome.value), str(outcome.error))))
        return len(self._seen) > known


def _signature(job: Job) -> Hashable:
    return job.name, frozen(job.arguments)


def _conflict(first: Job, second: Job) -> bool:
    resources = (resource_of(job.tool, job.arguments) if job.tool else None for job in (first, second))
    return (first.changes or second.changes) and overlap(*resources)


async def perform_together(session: Session, jobs: Sequence[Job]) -> list[Outcome]:
    """Side by side, except that two which conflict keep their order. Raises Denied if a person refuses one."""

    async def in_turn(job: Job, before: Sequence[asyncio.Task[Outcome]]) -> Outcome:
        for earlier, task in zip(jobs, before, strict=False):
            error = (await asyncio.shield(task)).error if _conflict(earlier, job) else None
            if isinstance(error, Denied) or (error and earlier.changes and job.changes):
                return Outcome(error=NotRun(f"{earlier.name} failed first. Call this again if it is still right."))
        return await perform(session, job)

    tasks: list[asyncio.Task[Outcome]] = []
    for job in jobs:
        tasks.append(asyncio.create_task(in_turn(job, tasks.copy())))
    # One call that waits for a person must not cut short the others.
    ends = await asyncio.gather(*tasks, return_exceptions=True)
    if raised := [end for end in ends if isinstance(end, BaseException)]:
        raise min(raised, key=lambda each: isinstance(each, Suspended))
    outcomes = [task.result() for task in tasks]
    for outcome in outcomes:
        if isinstance(outcome.error, Denied):
            raise outcome.error
    return outcomes
