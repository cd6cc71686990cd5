"""The built-in steps that need no model of their own: `ask`, `subplan`, `timed`, `achieve`, the clock and chance."""

import secrets
from datetime import datetime, timedelta
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.plan_loop import PlanLoop
from surefoot.engine.session import Session
from surefoot.executors.typed import expected_of
from surefoot.protocols import Goal
from surefoot.util import clock


async def ask(session: Session, job: Job) -> Any:
    expected = expected_of(job)
    details = {"returns": expected.schema if expected else {"type": "string"}}
    # Had the person said no, the step would be settled, and would not have come here again.
    return session.decision(f"ask:{job.id}", "question", job.arguments["question"], step=job.id, details=details).value


async def subplan(session: Session, job: Job) -> Any:
    limit = session.setup.limits.subplan_depth
    if job.id.count(">") >= limit:
        raise RecursionError(f"Plans may be nested only {limit} deep, the limit subplan_depth. Do this part directly.")
    inputs = {f"value{number}": value for number, value in enumerate(job.arguments.get("values", []), 1)}
    aim = Goal(job.arguments["goal"], f"{job.id}>", inputs=inputs, untrusted=job.untrusted, carries=job.carries)
    return await PlanLoop(session, aim, job.inner_repeats(is_fixed=False)).answer()


async def timed(session: Session, job: Job) -> Any:
    from surefoot.world.timing.executor import run_schedule

    return await run_schedule(session, job)


async def achieve(session: Session, job: Job) -> list[str]:
    """A nested plan loop, whose planner is the world's solver. Gives the actions that took effect, in order."""
    from surefoot.world.acting import acting_of

    scope = f"{job.id}>"
    await PlanLoop(session, Goal("", scope, untrusted=job.untrusted)).answer()
    return acting_of(session).result(session, scope)


async def now(session: Session, job: Job) -> datetime:
    return clock.now().astimezone()


async def random(session: Session, job: Job) -> int:
    return secrets.randbits(128)


async def sleep(session: Session, job: Job) -> None:
    """The time counts from when the step first began, in whichever process."""
    if (started := session.state.steps[job.id].started) and not session.state.start.dry_run:
        await session.sleep_until(started + timedelta(seconds=job.arguments["seconds"]))
