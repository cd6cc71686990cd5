"""Time: schedules, the temporal network that dispatches them, and a clock that tests can run ahead."""

from surefoot.world.timing.network import Inconsistent
from surefoot.world.timing.schedule import Schedule
from surefoot.world.timing.simulation import fast_forward

__all__ = ["Inconsistent", "Schedule", "fast_forward"]
