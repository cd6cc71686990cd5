"""Running the tool calls of one turn of a delegate together."""

import asyncio
from collections.abc import Sequence

from surefoot.engine.jobs import Job, overlap
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Suspended
from surefoot.engine.step_runner import perform
from surefoot.evaluator.calls import Outcome
from surefoot.tools.arguments import resource_of


class NotRun(Exception):
    """A call was held back."""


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
        outcome = await perform(session, job)
        if job.repeats and (step := session.state.steps[job.id]).has_effect:
            job.repeats.earlier.add(step)
        return outcome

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
