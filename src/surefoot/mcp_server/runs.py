"""The runs that clients have started. The store may hold others, which a client can neither see nor touch."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from surefoot import events as e
from surefoot import narration
from surefoot.agent import Agent
from surefoot.background import BackgroundRuns
from surefoot.conversations.turns import first_plan_problems
from surefoot.decisions import Reply
from surefoot.engine.replay import without_discarded
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.store import Summary
from surefoot.protocols import Watcher
from surefoot.runtime import runtime_of
from surefoot.util.blocking import in_thread
from surefoot.values.codec import readable

CLIENT = "an MCP client"  # Who the journal says has replied or cancelled.
_MARK = {"served": "mcp"}
_MOST_RUNS = 32
_POLL_SECONDS = 0.05
_LINES_AT_ONCE = 20  # Of a burst of steps, only the last are reported as progress.

Report = Callable[[str], Awaitable[None]]


class Runs:
    """Starts, follows, resumes and cancels runs for a client."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.runtime = runtime_of(agent)
        self._scope = self.runtime.scope_for(None)
        self.is_stopping = False
        self._background = BackgroundRuns(self.runtime)
        self._cancels: set[asyncio.Task[object]] = set()
        self.runtime.command |= _MARK

    async def own(self, run_id: str) -> str:
        """A run's whole id. Raises unless a client started it."""
        found = await in_thread(self.runtime.find, run_id)
        if not await in_thread(self._is_own, found):
            raise SurefootError(
                f"Run {found} was not started through MCP in this scope, so it cannot be used from here."
            )
        return found

    def _is_own(self, run_id: str) -> bool:
        return self._serves(RunState(self.runtime.store.load(run_id, limit=1)))

    def _serves(self, state: RunState) -> bool:
        return _MARK.items() <= state.start.command.items() and state.scope in (None, self._scope)

    def newest(self) -> Iterator[Summary]:
        before = None
        while page := self.runtime.store.runs(100, before=before):
            yield from (each for each in page if self._is_own(each.id))
            before = page[-1].number

    async def start(self, goal: str | None, plan: str | None, after: str | None, dry_run: bool) -> str:
        after = await self.own(after) if after else None
        if plan is not None and (problems := await first_plan_problems(self.runtime, plan, after)):
            raise SurefootError("\n".join(["The plan does not pass the check, so nothing ran.", *map(str, problems)]))
        self._require_room()
        return await self._background.start(self.runtime.begin(goal, plan, Watcher(), after=after, dry_run=dry_run))

    def _require_room(self) -> None:
        if self._background.under_way >= _MOST_RUNS:
            raise SurefootError(f"{_MOST_RUNS} runs are under way, which is the limit. Wait for one, or cancel one.")

    async def go_on(self, run_id: str) -> None:
        """Resume a run that was interrupted, has slept enough or has had a decision. That decides nothing."""
        if (state := await in_thread(self._resumable, run_id)) is not None:
            self._require_room()
            await self._reopen(state)

    async def keep_waking(self) -> None:
        await self._background.keep_waking(self._wake, _MOST_RUNS)

    async def _wake(self, state: RunState) -> None:
        if self._serves(state):
            await self._reopen(state)

    async def _reopen(self, state: RunState) -> None:
        # Other settings could bring a tool of the same name that asks for no approval, or works on another folder.
        if readable(state.start.command) != readable(self.runtime.setup.secrets.scrub(self.runtime.command)):
            raise SurefootError(
                f"Run {state.id} has other settings than this server. A person can `surefoot resume` it."
            )
        with suppress(RunBusy):
            await self._background.start(self.runtime.reopen(state, Watcher()))

    def _resumable(self, run_id: str) -> RunState | None:
        summary = self.runtime.store.summary(run_id)
        if summary.owned or self.runtime.still_waits(summary) or (state := self.runtime.load(run_id)).is_over:
            return None
        return state

    async def reply(self, run_id: str, request_id: str, value: object) -> int:
        """Record the answer to a question, and give the number of the last event before it."""
        state = await in_thread(self.runtime.load, run_id)
        if (request := state.pending.get(request_id)) is None:
            raise SurefootError(f"Run {run_id} has no open request {request_id!r:.80}.")
        if not is_for_client(request.asked, state):
            raise SurefootError(f"Only a person can settle request {request_id}. Tell the user.")
        await self.agent.adecide(run_id, request_id, Reply(value), by=CLIENT)
        return state.seq

    def cancel_soon(self, run_id: str) -> None:
        """Cancel a run in the background, for a caller that is itself being cancelled."""
        self._cancels.add(task := asyncio.create_task(self.agent.acancel(run_id, by=CLIENT)))
        task.add_done_callback(self._cancels.discard)

    async def watch(self, run_id: str, since: int, seconds: float, report: Report) -> tuple[RunState, list[str]]:
        """Follow a run until it is still or the time is up. Gives what happened after event `since`, in words."""
        store, state = self.runtime.store, RunState([])
        told: list[str] = []
        deadline = time.monotonic() + seconds
        while True:
            # First, so that the events that it speaks of are all read.
            summary = await store.soon(partial(store.summary, run_id))
            reported, lines = state.seq, []
            events = await in_thread(store.load, run_id, reported)
            if any(isinstance(event, e.StepDropped) for event in events):  # It may take back what is in `told`.
                events = await in_thread(lambda: without_discarded(store.load(run_id)))
                state, told = RunState([]), []
            for event in events:
                state.apply(event)
                words = _in_words(event, state) if event.seq > since else []
                told += words
                lines += words if event.seq > reported else []
            for line in lines[-_LINES_AT_ONCE:]:
                await report(line)
            if not (summary.owned or summary.queued) or time.monotonic() >= deadline:
                return state, told
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self, seconds: float) -> None:
        """Stop advancing runs, which can be resumed. Steps under way get this long."""
        self.is_stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*self._cancels, self._background.drain(), return_exceptions=True)


def is_for_client(asked: e.Requested, state: RunState) -> bool:
    """Whether a client may answer. Only a plan's question is for it, as a tool's may be asking for a yes."""
    return asked.about == "question" and state.steps[asked.step or ""].call.effect == "built-in"


def _in_words(event: e.Event, state: RunState) -> list[str]:
    match event:
        case e.RunStarted():
            return [f"Run {event.run_id} has started."]
        case e.PlanAccepted():
            return [f"{narration.heading(event)}."]
        case e.StepStarted() | e.StepFinished() | e.StepFailed() | e.StepReused() | e.StepDropped():
            return [narration.step_line(state.steps[event.step])]
        case e.StepProgressed() if event.message:
            return [f"{event.step}: {event.message}"]
        case e.Decided():
            return [f"Request {event.request} was {narration.verdict(event)}."]
    return narration.remarks(event, state)
