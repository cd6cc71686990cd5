"""An agent's side of a cluster: leaving a run to the workers, and following it in the store."""

import asyncio
import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from surefoot import events as e
from surefoot.cluster.settings import Cluster, require_extra
from surefoot.engine.session import Session, Setup
from surefoot.engine.speech import Speech
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.journal.store import is_postgres
from surefoot.protocols import Watcher
from surefoot.util.blocking import in_thread

if TYPE_CHECKING:
    from surefoot.cluster.link import Link

log = logging.getLogger("surefoot.cluster")
_QUICKEST_LOOK, _SLOWEST_LOOK = 0.01, 0.1


class Submitter:
    """It imports and connects on first use, so that an agent which only reads or checks needs no Temporal."""

    def __init__(self, cluster: str | Cluster, setup: Setup) -> None:
        self.cluster = cluster if isinstance(cluster, Cluster) else Cluster(cluster)
        self._setup = setup
        self._store = setup.store
        if not is_postgres(setup.store.name):
            raise SurefootError(f"A cluster's workers share a postgresql:// store, and cannot use {setup.store.name}.")
        require_extra()

    @cached_property
    def _link(self) -> "Link":
        from surefoot.cluster.link import Link

        return Link(self.cluster)

    @cached_property
    def _needs(self) -> dict[str, str]:
        from surefoot.cluster.fitting import equipment

        return equipment(self._setup)

    async def announce(self, run_id: str) -> None:
        """Tell the workers of a run. One that comes at once waits until this process has let go of it."""
        await self._store.soon(partial(self._store.keyed, ""))  # If the store is down, no worker need wait for the run.
        link, needs = await in_thread(lambda: (self._link, self._needs))
        await asyncio.wrap_future(link.soon(link.wake(run_id, needs)))

    async def hand_over(self, session: Session) -> None:
        """Until the run has ended or waits. If this is cancelled or drained, the run still goes on."""
        try:
            while not await session.journal.release():
                pass
        finally:
            session.close()
            await session.journal.closed()
        await self.follow(session.state, session.watcher, lambda: session.is_draining)

    async def follow(self, state: RunState, watcher: Watcher, gives_up: Callable[[], bool] = lambda: False) -> None:
        """Brings `state` up to date as it goes. The store is all that it sees, so an answer comes in one piece."""
        speech = Speech(state.id, self._setup.secrets, watcher) if watcher.wants_words else None
        minding = None
        told: set[str] = set()
        try:
            while not gives_up():
                news = self._store.changes(state.id)
                is_owned, is_still, events = await in_thread(self._look, state.id, state.seq)
                for event in events:
                    state.apply(event)
                    if speech:
                        speech.before(event)
                    watcher.event(event)
                    if isinstance(event, e.RunDelayed):
                        told.add(event.reason)
                        if type(watcher) is Watcher:  # Nobody else would say it.
                            log.warning("Run %s: %s", state.id, event.reason)
                if is_still and state.status != "running":
                    return
                is_decided = any(isinstance(event, e.Decided) for event in events[-1:])
                if minding and (is_owned or is_decided):
                    minding.cancel()
                    minding = None
                if not (is_owned or minding):
                    minding = self._link.soon(self._mind(state.id, told, wakes=is_decided))
                pause = _QUICKEST_LOOK
                while news == self._store.changes(state.id) and not gives_up():
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.2, _SLOWEST_LOOK)
        finally:
            if minding:
                minding.cancel()

    def _look(self, run_id: str, after: int) -> tuple[bool, bool, list[e.Event]]:
        summary = self._store.summary(run_id)  # First, so that the events that it speaks of are all read.
        is_still = not summary.owned and summary.status != "running" and not self._store.posted(run_id)
        return summary.owned, is_still, self._store.load(run_id, after) if summary.seq > after else []

    async def _mind(self, run_id: str, told: set[str], wakes: bool) -> None:
        """While no worker has the run, say why. `wakes` cuts short a wait for a time, as a decision has come."""
        from surefoot.cluster.fitting import note_delay
        from surefoot.cluster.link import Gone, Unreachable, pauses, run_workflow

        link, queue = self._link, self.cluster.queue
        for pause in pauses():
            await asyncio.sleep(0 if wakes else pause)
            try:
                if wakes:
                    await link.wake(run_id, self._needs)
                reason = None if wakes else await link.delay(run_workflow(run_id), queue, queue)
                wakes = False
            except Gone:  # It was ended by hand, or Temporal has lost its data.
                reason, wakes = None, True
            except Unreachable as error:
                reason = str(error)
                await asyncio.sleep(1)
            if reason and reason not in told:
                await in_thread(note_delay, self._store, run_id, reason)
