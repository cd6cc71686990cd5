"""A process that takes runs and steps from Temporal's queues."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

from temporalio import activity
from temporalio import worker as temporal
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.cluster import metrics as measuring
from surefoot.cluster.activities import CallActivity, RunActivity
from surefoot.cluster.fitting import note_delay
from surefoot.cluster.link import Link, Unreachable, runtime_with
from surefoot.cluster.settings import require_queue_name
from surefoot.cluster.submitting import Submitter
from surefoot.cluster.workflows import ADVANCE, CALL, UNFIT, CallWorkflow, Needs, RunWorkflow
from surefoot.errors import StoreError, SurefootError
from surefoot.runtime import HasRuntime, runtime_of
from surefoot.toolsets.options import texts
from surefoot.util.blocking import _shared_loop, in_thread
from surefoot.util.english import suggest

T = TypeVar("T")
log = logging.getLogger("surefoot.cluster")
logging.getLogger("temporalio").addHandler(logging.NullHandler())  # Each failure is told once, in our own words.
_BEAT_SECONDS = 1.0
_FAREWELL_SECONDS = 5.0


class Worker:
    """It takes the steps of the tools that name one of its `queues`, and runs too if one is the cluster's own.

    It has at most `slots` runs at once, and as many steps from each queue. `metrics` is an address such as
    "127.0.0.1:9464", at which Prometheus can read. Use `run`, or `with` to have it work in the background.

    Beside Temporal's own, the metrics are `surefoot_queue_delay_seconds`, `surefoot_runs_total`,
    `surefoot_steps_total`, `surefoot_doubts_total`, `surefoot_tokens_total`, `surefoot_cost_microdollars_total` and
    `surefoot_refusals_total`, which counts work that was left to another worker.
    """

    def __init__(
        self, agent: HasRuntime, *, queues: str | Iterable[str] = (), slots: int = 100, metrics: str | None = None
    ) -> None:
        runtime = runtime_of(agent, "A worker")
        if not isinstance(runtime.submitter, Submitter):
            raise SurefootError("A worker needs a cluster: set SUREFOOT_CLUSTER, [cluster] or Agent(cluster=...).")
        if type(slots) is not int or not 0 < slots <= 100_000:
            raise SurefootError(f"slots must be a whole number from 1 to 100,000, not {slots!r:.80}.")
        cluster = runtime.submitter.cluster
        self._queues = tuple(dict.fromkeys(texts("queues", queues))) or (cluster.queue,)
        self._named = {each.queue for each in runtime.setup.catalog if each.queue}
        for queue in self._queues:
            require_queue_name(queue)
            if queue not in (known := self._named | {cluster.queue}):
                raise SurefootError(f"No tool names the queue {queue!r}.{suggest(queue, sorted(known), 'There are')}")
        for each in runtime.setup.catalog:
            if each._needs_deps and (each.queue or cluster.queue) in self._queues and not runtime.makes_deps:
                raise SurefootError(
                    f"The tool {each.name} needs deps, so a worker needs Agent(deps=function_of_scope)."
                )
        self._setup = runtime.setup
        self._slots = slots
        self._name = f"Worker {os.getpid()} on {socket.gethostname()}"
        self._link = Link(cluster, None if metrics is None else _runtime_at(metrics))
        self._metrics = measuring.Metrics(self._link.runtime.metric_meter)
        self._turns = RunActivity(runtime, self._link, self._metrics, counts=metrics is not None)
        self._errands = CallActivity(runtime.setup, self._metrics, _on_engine)
        self._say_once = lru_cache(maxsize=10_000)(self._say)
        self._tasks: set[asyncio.Future[Any]] = set()
        self._leaving = asyncio.Event()
        self._serving: Future[None] | None = None

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C, when it finishes the steps under way and hands on its runs."""
        self._run(lambda _: None)

    def __enter__(self) -> Self:
        if self._serving:
            raise SurefootError("A worker can be started only once.")
        self._setup.store.runs(1)
        self._setup.check_models()
        self._serving = self._link.soon(self._serve(self._link.soon(self._pollers()).result()))
        return self

    def __exit__(self, *_: object) -> None:
        assert self._serving
        self._link.soon(self._leave())
        self._serving.result()

    def _run(self, say: Callable[[str], None]) -> int | None:
        """Gives the signal that ended it."""
        signals: list[int] = []
        wanted = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        self.__enter__()
        assert self._serving
        before = {each: signal.signal(each, lambda number, _: signals.append(number)) for each in wanted}
        say(f"{self._name} is taking work from: {', '.join(self._queues)}.")
        try:
            for heeded in range(2):
                while len(signals) == heeded and not self._serving.done():
                    with suppress(TimeoutError):
                        self._serving.result(0.1)
                if not self._serving.done():
                    say("Stopping at once." if heeded else "Finishing the steps under way. Signal again to stop now.")
                    self._link.soon(self._leave(at_once=bool(heeded)))
            self._serving.result()
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)
        return signals[0] if signals else None

    # On Temporal's loop

    async def _pollers(self) -> list[temporal.Worker]:
        link, own = self._link, self._link.cluster.queue
        await link.has_workers(own)  # A wrong namespace or key is better found now.
        poller = partial(
            temporal.Worker,
            await link.client(),
            workflow_runner=temporal.UnsandboxedWorkflowRunner(),
            max_cached_workflows=0,  # Or a workflow's next task would first wait for a worker that has died.
            max_concurrent_activities=self._slots,
            max_concurrent_activity_task_polls=min(self._slots, 2),  # A paused worker's open polls each take a task.
            max_concurrent_workflow_task_polls=2,
            max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(days=365),
        )
        runs = (
            [poller(task_queue=own, workflows=[RunWorkflow], activities=[self._advance])] if own in self._queues else []
        )
        placed = (link.steps_queue(queue) for queue in self._queues if queue in self._named)
        return runs + [poller(task_queue=each, workflows=[CallWorkflow], activities=[self._call]) for each in placed]

    async def _serve(self, pollers: list[temporal.Worker]) -> None:
        polling = [asyncio.create_task(each.run()) for each in pollers]
        others = [asyncio.create_task(self._leaving.wait()), asyncio.create_task(self._watch_temporal())]
        await asyncio.wait([*polling, *others], return_when=asyncio.FIRST_COMPLETED)
        others += [asyncio.create_task(each.shutdown()) for each in pollers]
        self._errands.is_draining = True
        await _on_engine(self._turns.drain())
        while self._tasks:
            await asyncio.wait(self._tasks)
        ended, _ = await asyncio.wait(polling, timeout=_FAREWELL_SECONDS)  # Temporal may be away.
        for task in others:
            task.cancel()
        with self._link.errors_told():
            for task in ended:
                task.result()

    async def _leave(self, at_once: bool = False) -> None:
        self._leaving.set()
        if at_once:
            await _on_engine(self._turns.stop())
            for task in self._tasks:
                task.cancel()

    async def _watch_temporal(self) -> None:
        is_away = False
        while True:
            await asyncio.sleep(5)
            try:
                await self._link.has_workers(self._link.cluster.queue)
                if is_away:
                    log.warning("Temporal is back.")
                is_away = False
            except Unreachable as error:
                if not is_away:
                    log.warning("%s The runs that are here go on.", error)
                is_away = True

    @activity.defn(name=ADVANCE)
    async def _advance(self, run_id: str, needs: Needs, due: float) -> float | None:
        return await self._attend(run_id, True, _on_engine(self._turns.take(run_id, needs, due)))

    @activity.defn(name=CALL)
    async def _call(self, name: str) -> None:
        await self._attend(name.partition("/")[0], False, asyncio.create_task(self._errands.serve(name)))

    async def _attend(self, run_id: str, is_run: bool, work: asyncio.Future[T]) -> T:
        """If Temporal gives this worker up, the work goes on: only the store can say that another has it."""
        self._tasks.add(work)
        work.add_done_callback(self._ended)
        while (await asyncio.wait([work], timeout=_BEAT_SECONDS))[1]:
            activity.heartbeat()
        try:
            return work.result()
        except Exception as error:
            is_unfit = isinstance(error, SurefootError) and not isinstance(error, StoreError)
            what, cause = "it" if is_run else "a step", self._setup.secrets.describe(error)
            reason = f"{self._name} leaves {what} to another: {cause}"
            self._metrics.refusals.add(1, {"work": "run" if is_run else "step"})
            await in_thread(self._say_once, run_id, reason, is_run and is_unfit)
            raise ApplicationError(
                reason,
                type=UNFIT,
                next_retry_delay=timedelta(seconds=min(0.2 * activity.info().attempt, 5)),
                category=ApplicationErrorCategory.BENIGN,
            ) from None

    def _ended(self, work: asyncio.Future[Any]) -> None:
        self._tasks.remove(work)
        if not work.cancelled() and not isinstance(error := work.exception(), SurefootError | None):
            log.error("A fault in the worker: %s", self._setup.secrets.describe(error), exc_info=error)

    def _say(self, run_id: str, reason: str, in_journal: bool) -> None:
        log.warning("Run %s: %s", run_id, reason)
        if in_journal:
            with suppress(SurefootError):
                note_delay(self._setup.store, run_id, reason)


def _on_engine(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    async def contained() -> T:
        try:
            return await work
        except (KeyboardInterrupt, SystemExit) as error:  # A tool's, which would stop the loop and every other run.
            raise RuntimeError(f"a tool raised {type(error).__name__}") from error

    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(contained(), _shared_loop()))


def _runtime_at(address: str) -> Any:
    host, _, port = str(address).rpartition(":")
    host = "127.0.0.1" if host in ("", "localhost") else host
    try:
        ipaddress.ip_address(host.strip("[]"))
        if not 0 < int(port) < 2**16:
            raise ValueError
    except ValueError:
        raise SurefootError(f"metrics takes a port, or an address such as 0.0.0.0:9464, not {address!r:.80}.") from None
    try:
        return runtime_with(measuring.endpoint(f"{host}:{int(port)}"))
    except (ValueError, RuntimeError, OSError) as error:
        raise SurefootError(
            f"Metrics cannot be served at {host}:{port}: {str(error).splitlines()[-1].strip()}"
        ) from None
