"""Runs on many machines: Temporal has the queues and timers, and Postgres has the journal."""

from typing import TYPE_CHECKING, Any

from surefoot.cluster.settings import Cluster, require_extra

if TYPE_CHECKING:
    from surefoot.cluster.worker import Worker

__all__ = ["Cluster", "Worker"]


def __getattr__(name: str) -> Any:
    if name != "Worker":
        raise AttributeError(f"module 'surefoot.cluster' has no attribute {name!r}")
    require_extra()
    from surefoot.cluster.worker import Worker

    return Worker
