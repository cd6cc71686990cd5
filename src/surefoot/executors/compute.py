"""`compute`: fuller Python in a sandbox, without tools."""

from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.session import Session


async def compute(session: Session, job: Job) -> Any:
    raise NotImplementedError
