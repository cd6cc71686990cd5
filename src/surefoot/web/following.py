"""Following runs as they go. A follower reads the journal at its own pace, so a slow one holds up nothing."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from surefoot import events as e
from surefoot.engine.replay import without_discarded
from surefoot.journal.store import Store, Summary
from surefoot.protocols import Watcher
from surefoot.web.schemas import Refusal

MOST_FOLLOWERS = 500
_BATCH = 50
_POLL_SECONDS = 0.1  # Runs that other processes have cannot wake anyone here.
_GATHER_SECONDS = 0.02  # A busy run's events go out together.


@dataclass(frozen=True)
class Draft:
    scope: str
    text: str


class Followers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bells: dict[str, set[asyncio.Event]] = {}
        self.drafts: dict[str, Draft] = {}  # By run.
        self._closed = False

    def ring(self, run_id: str) -> None:
        for bell in self._bells.get(run_id, ()):
            bell.set()

    def close(self) -> None:
        """Each follower is given what there is, and then ends."""
        self._closed = True
        for run_id in self._bells:
            self.ring(run_id)

    def require_room(self) -> None:
        if sum(map(len, self._bells.values())) >= MOST_FOLLOWERS:
            raise Refusal(429, f"Too many listeners: the limit is {MOST_FOLLOWERS} at once. Close one, or try later.")

    async def summaries(self, run_id: str) -> AsyncIterator[Summary]:
        """How the run stands now, and again whenever it may have changed, until the server stops."""
        with self._bell(run_id) as bell:
            while True:
                bell.clear()
                is_last = self._closed
                yield self._store.summary(run_id)  # Going to a thread would cost more than these small reads do.
                if is_last:
                    return
                await asyncio.sleep(_GATHER_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS - _GATHER_SECONDS):
                        await bell.wait()

    async def news(self, run_id: str, after: int, until: Collection[e.Status] = ()) -> AsyncIterator[e.Event | Draft]:
        """The events after this one, and drafts of a plan, until the run has ended or has one of these statuses."""
        draft = None
        async for summary in self.summaries(run_id):
            is_far_behind = summary.seq - after > _BATCH
            unseen = partial(self._unseen, run_id, after, summary.seq)
            for batch in await asyncio.to_thread(unseen) if is_far_behind else unseen():
                for event in batch:
                    yield event
                    after = event.seq
                await asyncio.sleep(0)
            if draft is not (draft := self.drafts.get(run_id)) and draft:
                yield draft
            if summary.status in until or summary.status not in ("running", "waiting"):
                return

    def _unseen(self, run_id: str, after: int, last: int) -> Iterable[list[e.Event]]:
        """The events up to `last`, in batches. The journal is held whole only to blank what was discarded."""

        def batches() -> Iterator[list[e.Event]]:
            return (self._store.load(run_id, start, min(_BATCH, last - start)) for start in range(after, last, _BATCH))

        if any(isinstance(event, e.StepDropped) for batch in batches() for event in batch):
            return [without_discarded(self._store.load(run_id))[after:last]]
        return batches()

    async def until_still(self, run_id: str, seconds: float) -> None:
        """Until the run has ended or waits for a person, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for summary in self.summaries(run_id):
                    if summary.status != "running":
                        return

    @contextmanager
    def _bell(self, run_id: str) -> Iterator[asyncio.Event]:
        bells = self._bells.setdefault(run_id, set())
        bells.add(bell := asyncio.Event())
        try:
            yield bell
        finally:
            bells.discard(bell)
            if not bells:
                del self._bells[run_id]


class Ringer(Watcher):
    """Wakes the followers of one run."""

    def __init__(self, followers: Followers) -> None:
        self._followers = followers
        self._run_id = ""

    def event(self, event: e.Event) -> None:
        self._run_id = event.run_id
        if isinstance(event, e.PlanAccepted | e.PlanRejected | e.RunWaiting | e.RunFinished | e.RunResumed):
            self._followers.drafts.pop(event.run_id, None)
        self._followers.ring(event.run_id)

    def draft(self, scope: str, text: str) -> None:
        self._followers.drafts[self._run_id] = Draft(scope, text)
        self._followers.ring(self._run_id)
