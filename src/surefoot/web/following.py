"""Following runs as they go. A follower reads the journal at its own pace, so a slow one holds up nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from surefoot import events as e
from surefoot.engine.replay import without_discarded
from surefoot.engine.speech import Speech
from surefoot.journal.store import Store, Summary
from surefoot.protocols import Watcher
from surefoot.tools.secrets import Secrets
from surefoot.util.blocking import in_thread
from surefoot.web.schemas import Refusal

MOST_FOLLOWERS = 500
_BATCH = 50
_POLL_SECONDS = 0.1  # Runs that other processes have cannot wake anyone here.
_GATHER_SECONDS = 0.02  # A busy run's events go out together.


@dataclass(frozen=True)
class Draft:
    """A plan as far as it has been written."""

    scope: str
    text: str


@dataclass(frozen=True)
class Words:
    """An answer as far as it has been written."""

    text: str
    after: int  # The `seq` of the last event before them.


News = e.Event | Draft | Words


def is_still(run: Summary) -> bool:
    """Whether it has ended or needs a person. One that only sleeps will go on by itself."""
    return run.status != "running" and not run.asleep


class Followers:
    """The clients that listen to runs or wait for them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._wakeups: dict[str, set[asyncio.Event]] = {}
        self.drafts: dict[str, Draft] = {}  # By run.
        self.answers: dict[str, Words] = {}
        self._closed = False

    def notify(self, run_id: str) -> None:
        for wakeup in self._wakeups.get(run_id, ()):
            wakeup.set()

    def close(self) -> None:
        """End each follower, once it has been given what there is."""
        self._closed = True
        for run_id in self._wakeups:
            self.notify(run_id)

    def require_room(self) -> None:
        if sum(map(len, self._wakeups.values())) >= MOST_FOLLOWERS:
            raise Refusal(429, f"Too many listeners: the limit is {MOST_FOLLOWERS} at once. Close one, or try later.")

    async def _summaries(self, run_id: str, only_spoke: Callable[[], bool] | None = None) -> AsyncIterator[Summary]:
        """How the run stands now, and again whenever it may have changed, until the server stops.

        Words must not wait, so with `only_spoke` nothing is gathered, and the store is not asked while that holds.
        """
        summary = None
        with self._subscribed(run_id) as wakeup:
            while True:
                wakeup.clear()
                is_last = self._closed
                if summary is None or is_last or not (only_spoke and only_spoke()):
                    # On the store's own threads, so that in an outage the pollers do not use up the host's.
                    summary = await self._store.soon(partial(self._store.summary, run_id))
                yield summary
                if is_last:
                    return
                await asyncio.sleep(0 if only_spoke else _GATHER_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS - _GATHER_SECONDS):
                        await wakeup.wait()

    async def news(
        self, run_id: str, after: int, until: Callable[[Summary], bool], with_words: bool = False
    ) -> AsyncIterator[News]:
        """The events after this one, and drafts of a plan, until the run has ended or `until` holds."""
        draft, given = None, None

        def new_words() -> Words | None:
            words = self.answers.get(run_id)
            return words if words and words is not given and words.after <= after else None

        async for summary in self._summaries(run_id, (lambda: bool(new_words())) if with_words else None):
            async for batch in self._unseen(run_id, after, summary.seq):
                for event in batch:
                    yield event
                    after = event.seq
            if draft is not (draft := self.drafts.get(run_id)) and draft:
                yield draft
            if with_words and (words := new_words()):
                given = words
                if summary.status == "running":
                    yield words
            if until(summary) or summary.status not in ("running", "waiting"):
                return

    async def _unseen(self, run_id: str, after: int, last: int) -> AsyncIterator[list[e.Event]]:
        """The events up to `last`, in batches. The journal is held whole only to blank what was discarded."""
        starts = range(after, last, _BATCH)

        def batch(start: int) -> list[e.Event]:
            return self._store.load(run_id, start, min(_BATCH, last - start))

        def blanked() -> list[e.Event] | None:
            has_dropped = any(isinstance(event, e.StepDropped) for start in starts for event in batch(start))
            return without_discarded(self._store.load(run_id))[after:last] if has_dropped else None

        if starts and (events := await in_thread(blanked)):
            yield events
        else:
            for start in starts:
                yield await in_thread(batch, start)

    async def until_still(self, run_id: str, seconds: float) -> None:
        """Wait until the run has ended or needs a person, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for summary in self._summaries(run_id):
                    if is_still(summary):
                        return

    @contextmanager
    def _subscribed(self, run_id: str) -> Iterator[asyncio.Event]:
        wakeups = self._wakeups.setdefault(run_id, set())
        wakeups.add(wakeup := asyncio.Event())
        try:
            yield wakeup
        finally:
            wakeups.discard(wakeup)
            if not wakeups:
                del self._wakeups[run_id]


async def with_deltas(run_id: str, news: AsyncIterator[News]) -> AsyncIterator[e.Event | Draft]:
    """The words as deltas, which add up to a text answer whenever the reader came and whichever process wrote it."""
    deltas = _Deltas()
    speech = Speech(run_id, Secrets(), deltas)
    async for each in news:
        if isinstance(each, Words):
            speech.say(each.text)
        elif isinstance(each, e.Event):
            speech.before(each)
        while deltas.unsent:
            yield deltas.unsent.pop(0)
        if not isinstance(each, Words):
            yield each


class _Deltas(Watcher):
    def __init__(self) -> None:
        self.unsent: list[e.Event] = []

    def event(self, event: e.Event) -> None:
        self.unsent.append(event)


class Notifier(Watcher):
    """Wakes the followers of one run."""

    wants_words = True

    def __init__(self, followers: Followers) -> None:
        self._followers = followers
        self._run_id, self._seq = "", 0

    def event(self, event: e.Event) -> None:
        run_id, answers = event.run_id, self._followers.answers
        self._run_id, self._seq = run_id, max(self._seq, event.seq)
        if isinstance(event, e.PlanAccepted | e.PlanRejected | e.RunWaiting | e.RunFinished | e.RunResumed):
            self._followers.drafts.pop(run_id, None)
        if isinstance(event, e.AnswerDelta):
            answers[run_id] = Words((answers[run_id].text if run_id in answers else "") + event.text, self._seq)
        elif isinstance(event, e.AnswerReset | e.RunWaiting | e.RunFinished | e.RunResumed):
            answers.pop(run_id, None)
        self._followers.notify(run_id)

    def draft(self, scope: str, text: str) -> None:
        self._followers.drafts[self._run_id] = Draft(scope, text)
        self._followers.notify(self._run_id)
