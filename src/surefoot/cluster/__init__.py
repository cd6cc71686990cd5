"""Runs on many machines: Temporal has the queues and timers, and Postgres has the journal."""

from typing import TYPE_CHECKING, Any

from surefoot.cluster.settings import Cluster
from surefoot.util.extras import require

if TYPE_CHECKING:
    from surefoot.cluster.worker import Worker

__all__ = ["Cluster", "Worker"]


def require_extra() -> None:
    require("cluster", "temporalio", "psycopg", purpose="A cluster")


def __getattr__(name: str) -> Any:
    if name != "Worker":
        raise AttributeError(f"module 'surefoot.cluster' has no attribute {name!r}")
    require_extra()
    from surefoot.cluster.worker import Worker

    return Worker
