"""A worker's two Temporal activities.

`RunActivity` waits until a run is free, advances it on the engine, and says when it is next due. `CallActivity` takes
a step's call from the store, makes it once, and leaves its outcome there.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from surefoot.cluster.fitting import require_fit
from surefoot.cluster.link import Link
from surefoot.cluster.metrics import Counting, Metrics
from surefoot.cluster.remote_calls import RemoteCalls
from surefoot.cluster.workflows import Needs
from surefoot.engine import runner
from surefoot.engine.session import Session, Setup
from surefoot.engine.signals import Escaped
from surefoot.engine.state import RunState
from surefoot.engine.threads import keys_under_way
from surefoot.engine.tool_call import Fault, StepLine, call_here, hook_here
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.leases import Lease
from surefoot.journal.postgres.store import Calls, PostgresStore
from surefoot.journal.store import NoSuchRun, Summary
from surefoot.protocols import Watcher
from surefoot.run_setups import RunSetups
from surefoot.runtime import Runtime
from surefoot.tools.arguments import prepare
from surefoot.tools.context import Context, Declined, Question, ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.util import clock
from surefoot.util.blocking import in_thread
from surefoot.values.codec import plain
from surefoot.values.preview import clip

NOW = 0.0
SHORTEST_REST = timedelta(seconds=6)
HEAD_START = timedelta(seconds=3)  # For the queue, and for reading the journal again.
_IDLE_SECONDS = 0.5
_STORING_SECONDS = 45  # A run is announced before it is stored, which may wait out an outage or never happen.


class RunActivity:
    """It lives on the engine's loop."""

    def __init__(self, runtime: Runtime, link: Link, metrics: Metrics, counts: bool) -> None:
        self._setup = replace(runtime.setup, transport=partial(RemoteCalls, courier=link.deliver))
        self._store = runtime.store
        self._folder = runtime.command.get("dir")
        self._link = link
        self._metrics = metrics
        self._counts = counts
        self._sessions: dict[Session, asyncio.Task[Any]] = {}
        self._is_draining = False

    async def drain(self) -> None:
        self._is_draining = True
        for session in self._sessions:
            session.drain()

    async def stop(self) -> None:
        """As with Ctrl-C, the tools are cancelled. Temporal then gives each run to another worker."""
        if tasks := [task for task in self._sessions.values() if task.cancel()]:
            await asyncio.wait(tasks, timeout=5)

    async def take(self, run_id: str, needs: Needs, due: float) -> float | None:
        """When the run is next due, as a time stamp, or None if it has ended or waits only for a person."""
        while summary := await self._once_free(run_id):
            if self._is_draining:
                return NOW
            if summary.status not in ("running", "waiting"):
                break
            state = RunState(await in_thread(self._store.load, run_id))
            require_fit(state, needs, self._setup, self._folder)
            if not (state.opened or state.cancel) and await in_thread(self._is_behind, summary):
                return time.time() + _IDLE_SECONDS  # Waiting here, it could hold the slot that the earlier turn needs.
            ready_at = max(due, state.active_at.timestamp() if state.active_at else 0)
            watcher = Counting(self._metrics, state) if self._counts else Watcher()
            try:
                session = await runner.take_over(self._setup, state, watcher, is_queued=True)
                self._metrics.taken("run", self._link.cluster.queue, ready_at)
                return await self._advance(session)
            except RunBusy:
                continue  # Another process has it now. If that one dies, this is still the run's only turn.
        return None

    def _is_behind(self, run: Summary) -> bool:
        """Whether the turn before it in its conversation is at work, or waits for a worker."""
        if run.turn <= 1:
            return False
        earlier = self._store.runs(1, before=run.number, scope=run.scope, conversation=run.conversation)
        return any(each.status == "running" and not each.interrupted for each in earlier)

    async def _once_free(self, run_id: str) -> Summary | None:
        """The owner may be its submitter, a worker that has died, or one that only Temporal took for dead."""
        began, pause = time.monotonic(), 0.005
        while True:
            try:
                summary = await in_thread(self._store.summary, run_id)
                if not summary.owned or self._is_draining:
                    return summary
            except NoSuchRun:
                if self._is_draining:
                    raise
                if time.monotonic() - began > _STORING_SECONDS:
                    return None
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)

    async def _advance(self, session: Session) -> float | None:
        if self._is_draining:
            session.drain()
        self._sessions[session] = cast(asyncio.Task[Any], asyncio.current_task())
        resting = asyncio.create_task(_rest_if_idle(session))
        try:
            await runner.advance(session)
        finally:
            del self._sessions[session]
            resting.cancel()
        if session.state.status != "running":
            return session.state.wakes_at.timestamp() if session.state.wakes_at else None
        seq, due = resting.result() if resting.done() else (0, NOW)
        return due if seq == session.state.seq else NOW  # Or else it was not idle after all.


async def _rest_if_idle(session: Session) -> tuple[int, float]:
    """Drains a run that only waits for a distant time. Gives its last event's number, and when to take it up again."""
    state = session.state
    while True:
        seq = state.seq
        await asyncio.sleep(_IDLE_SECONDS)
        if seq != state.seq or session.calling or session.changes or state.unanswered or session.is_draining:
            continue
        times = [when for alarm in session.alarms if (when := alarm())]
        if times and min(times) - clock.now() > SHORTEST_REST:
            session.drain()
            return seq, (min(times) - HEAD_START).timestamp()


Outcome = dict[str, Any]
_RENEW_SECONDS = 1.0


class CallActivity:
    """It lives on Temporal's loop, so a tool that holds up the engine's does not make its worker seem lost."""

    def __init__(
        self, setup: Setup, metrics: Metrics, on_engine: Callable[[Coroutine[Any, Any, Any]], asyncio.Future[Any]]
    ) -> None:
        self._setup = setup
        self._calls = Calls(cast(PostgresStore, setup.store))
        self._metrics = metrics
        self._on_engine = on_engine
        self.is_draining = False

    async def serve(self, name: str) -> None:
        """If it returns without the call, the run's owner has taken that back, or sends it again."""
        if (request := await in_thread(self._calls.request, name)) is None:
            return
        tool, lease = self._tool_for(request), Lease.new()
        try:
            run = await self._on_engine(self._context_of(name.partition("/")[0], tool))
            async with self._setup.slots_of(tool) or nullcontext():
                if self.is_draining or not await in_thread(self._calls.take, name, request["token"], lease):
                    return
                self._metrics.taken("step", tool.queue or "", request["at"])
                outcome = await self._attend(name, tool, request, lease, run)
            await self._leave(name, outcome)
        finally:
            lease.drop()

    def _tool_for(self, request: dict[str, Any]) -> Tool:
        name, hook = request["tool"], request.get("hook")
        if (tool := self._setup.catalog.named(name)) is None:
            raise SurefootError(f"the tool {name!r} is missing.")
        if [fingerprint(tool), tool.effect] != request["form"]:
            raise SurefootError(f"the parameters or the effect of the tool {name!r} differ.")
        if hook and getattr(tool, hook) is None:
            raise SurefootError(f"the tool {name!r} has no {hook} function.")
        return tool

    async def _context_of(self, run_id: str, tool: Tool) -> Context:
        """It is made before the call is taken, so a worker that has no deps for it leaves it to another."""
        start = RunState(await in_thread(self._setup.store.load, run_id, limit=1)).start
        start.has_deps &= tool._sees_context
        return await cast(RunSetups, self._setup.for_run).context(self._setup, start)

    async def _attend(self, name: str, tool: Tool, request: dict[str, Any], lease: Lease, run: Context) -> Outcome:
        line = _Line(request, self._setup.secrets.scrub)
        context = ToolContext(request["key"], run.run_id, request["step"], self._setup.secrets.get, line, run)
        call = self._on_engine(self._outcome(tool, request, context, lease))
        try:
            while (await asyncio.wait([call], timeout=_RENEW_SECONDS))[1]:
                with suppress(StoreError):
                    if not await in_thread(self._calls.renew, name, lease, line.latest):
                        fault = Fault("it was cancelled", ["ConnectionError"], True, True, holder=str(lease))
                        return call.result() if call.done() else {"fault": asdict(fault)}
            return cast(Outcome, call.result())
        finally:
            call.cancel()

    async def _outcome(self, tool: Tool, request: dict[str, Any], context: ToolContext, lease: Lease) -> Outcome:
        secrets = self._setup.secrets
        try:
            if hook := request.get("hook"):
                return {"result": await hook_here(tool, hook, request["operands"], context, secrets)}
            arguments = request["arguments"]
            ready = prepare(tool, plain(arguments), context), context
            return (await call_here(tool, arguments, ready, secrets))._asdict()
        except Question as question:
            return {"question": secrets.scrub(vars(question))}
        except Declined as declined:
            return {"declined": str(declined)}
        except Escaped as escaped:
            fault = Fault(f"the tool raised {type(escaped.error).__name__}", ["RuntimeError"], True, False)
        except Exception as error:
            fault = Fault.of(error, tool, secrets)
        fault.holder = str(lease) if context.key in keys_under_way() else None
        return {"fault": asdict(fault)}

    async def _leave(self, name: str, outcome: Outcome) -> None:
        """Nobody else knows what came of the call, so this waits for the store for as long as it takes."""
        while True:
            with suppress(StoreError):
                return await in_thread(self._calls.end, name, outcome)
            await asyncio.sleep(_RENEW_SECONDS)


class _Line(StepLine):
    """It has the replies that came with the call, in place of the run's state."""

    def __init__(self, request: dict[str, Any], scrub: Callable[[str], str]) -> None:
        requests = {
            key: SimpleNamespace(decided=SimpleNamespace(decision=decision, value=value))
            for key, (decision, value) in request.get("replies", {}).items()
        }
        state = SimpleNamespace(steps={}, requests=requests)
        super().__init__(cast(Any, SimpleNamespace(state=state)), request["step"])
        self.resumes_held, self.kept = request.get("resumes_held", False), request.get("kept")
        self.latest: list[Any] | None = None
        self._scrub = scrub

    def progress(self, message: str, done: float | None, total: float | None) -> None:
        amounts = (None if amount is None else float(amount) for amount in (done, total))
        self.latest = [clip(self._scrub(str(message)), 300), *amounts]

    def output(self, stream: str, text: str, is_last: bool) -> None:
        """Nobody watches on a worker."""
