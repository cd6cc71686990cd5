"""Holding a plan's actions until their time has come."""

from collections.abc import Callable
from typing import Protocol

from surefoot.engine.session import Session
from surefoot.errors import SurefootError
from surefoot.world.acting.beliefs import Course
from surefoot.world.api import World


class Pacer(Protocol):
    """Steps are named by their places in the course."""

    async def hold(self, index: int) -> None:
        """Until this step may start. It is cancelled if the plan is given up."""

    def started(self, index: int) -> None: ...

    def ended(self, index: int, ok: bool) -> None: ...

    def close(self) -> None: ...


def pacer_for(session: Session, world: World, course: Course, fail: Callable[[str], None]) -> Pacer | None:
    """After `fail("why")` no further step of the plan starts, and the next plan is solved afresh."""
    if world._schedule is None:
        return None  # With durations alone, each action is best started once those that it follows have ended.
    from surefoot.world.acting.pacer import Pacer

    try:
        return Pacer(session, world._schedule, course, fail)
    except SurefootError as error:
        fail(str(error))
        return None
