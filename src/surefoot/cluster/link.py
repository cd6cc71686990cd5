"""The connection to Temporal. It has a thread of its own, so heartbeats go on while a run waits for its store."""

import asyncio
import itertools
import os
import re
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from surefoot.cluster.settings import Cluster
from surefoot.cluster.workflows import UNFIT, CallWorkflow, Needs, RunWorkflow
from surefoot.errors import StoreError, SurefootError
from surefoot.util import backoff
from surefoot.util.blocking import _start_loop

T = TypeVar("T")
PATIENCE_SECONDS = 3.0  # Work that has waited this long for a worker says why.
CONNECT_SECONDS = 10.0
_CALL_SECONDS = 20.0  # For this long a request waits for a server that has gone away.
_LONGEST_POLL = 70.0  # An idle worker asks for work once a minute.
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.CANCELLED, RPCStatusCode.DEADLINE_EXCEEDED)
_START: dict[str, Any] = {
    "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
    "task_timeout": timedelta(seconds=4),  # The usual ten would hold up a take-over.
    "rpc_timeout": timedelta(seconds=5),
}


class Unreachable(StoreError):
    """Temporal cannot be used. Like a fault of the store, it is no fault of the request."""


class Gone(Exception):
    """Temporal has no such workflow under way."""


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    return _start_loop()


@cache
def _plain_runtime(pid: int) -> Runtime:
    return runtime_with(None)


def runtime_with(metrics: PrometheusConfig | None) -> Runtime:
    """It keeps quiet, as an outage is told once, in our own words."""
    telemetry = TelemetryConfig(logging=None, metrics=metrics)
    return Runtime(telemetry=telemetry, worker_heartbeat_interval=None, disable_environment_info=True)


class Link:
    """Its coroutines run on its own loop, by `soon`."""

    def __init__(self, cluster: Cluster, runtime: Runtime | None = None) -> None:
        self.cluster = cluster
        self.runtime = runtime or _plain_runtime(os.getpid())
        self._loop = _loop(os.getpid())
        self._client: Client | None = None

    def soon(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def steps_queue(self, queue: str) -> str:
        """Apart from that of the runs, which could otherwise fill every slot while they wait for their steps."""
        return f"{self.cluster.queue}/{queue}"

    async def client(self) -> Client:
        if self._client is None:
            cluster, tls = self.cluster, _tls(self.cluster)
            with self.errors_told():
                connecting = Client.connect(
                    cluster.address,
                    namespace=cluster.namespace,
                    api_key=cluster.api_key,
                    tls=tls,
                    runtime=self.runtime,
                )
                # The SDK's own time-out does not cover a server that accepts and then says nothing.
                self._client = await asyncio.wait_for(connecting, CONNECT_SECONDS)
        return self._client

    async def wake(self, run_id: str, needs: Needs) -> None:
        """Once this returns, a worker will look at the run, whatever becomes of this process."""
        client, deadline = await self.client(), time.monotonic() + _CALL_SECONDS
        options = {"id": run_workflow(run_id), "task_queue": self.cluster.queue, **_START}
        with self.errors_told():
            while True:
                try:
                    await client.start_workflow(
                        RunWorkflow.run, args=[run_id, None], start_signal="wake", start_signal_args=[needs], **options
                    )
                    return
                except RPCError as error:
                    if error.status not in _PASSING or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(0.2)

    async def deliver(self, queue: str, name: str, tell: Callable[[str], None]) -> None:
        """See `Courier`. It starts on the caller's loop, and `tell` is called on this one."""
        await asyncio.wrap_future(self.soon(self._deliver(queue, name, tell)))

    async def _deliver(self, queue: str, name: str, tell: Callable[[str], None]) -> None:
        workflow, task_queue = f"surefoot-call-{name}", self.steps_queue(queue)
        while True:
            try:
                client = await self.client()
                with self.errors_told():
                    await client.start_workflow(CallWorkflow.run, name, id=workflow, task_queue=task_queue, **_START)
                with suppress(Gone):
                    for pause in pauses():
                        await asyncio.sleep(pause)
                        if reason := await self.delay(workflow, task_queue, queue):
                            tell(reason)
            except Unreachable as error:
                tell(str(error))
                await asyncio.sleep(1)

    async def delay(self, workflow: str, task_queue: str, queue: str) -> str | None:
        """Why no worker has this workflow's task, if one is due. Raises Gone."""
        client, timeout = await self.client(), _START["rpc_timeout"]
        with self.errors_told():
            try:
                found = await client.get_workflow_handle(workflow).describe(rpc_timeout=timeout)
            except RPCError as error:
                raise Gone if error.status == RPCStatusCode.NOT_FOUND else error from None
            if found.status != WorkflowExecutionStatus.RUNNING:
                raise Gone
            raw, scheduled = found.raw_description, PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            due = [each for each in raw.pending_activities if each.state == scheduled]
            if due and due[0].last_failure.application_failure_info.type == UNFIT:
                return due[0].last_failure.message
            if not (due or raw.HasField("pending_workflow_task")):
                return None
            if await self.has_workers(task_queue):
                return f"Waiting for a worker on the queue {queue}. Its workers are busy, or have just gone."
        flag = "" if queue == self.cluster.queue else f" --queue {queue}"
        return f"Waiting: the queue {queue} has no worker. Start one with: surefoot worker{flag}"

    async def has_workers(self, task_queue: str) -> bool:
        client = await self.client()
        request = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with self.errors_told():
            described = await client.workflow_service.describe_task_queue(request, timeout=_START["rpc_timeout"])
        return any(time.time() - each.last_access_time.seconds < _LONGEST_POLL for each in described.pollers)

    @contextmanager
    def errors_told(self) -> Iterator[None]:
        try:
            yield
        except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
            raise Unreachable(f"Temporal at {self.cluster.address} {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        text, status = " ".join(str(error).split()), getattr(error, "status", None)
        if key := self.cluster.api_key:
            text = text.replace(key, "***")
        if status == RPCStatusCode.NOT_FOUND:
            return f"has no namespace {self.cluster.namespace!r}."
        if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED) or re.search(
            "Unauthenticated|PermissionDenied", text
        ):
            return "does not let this client in. Check the API key or certificate, and the namespace."
        # The SDK's errors are nested records, and the innermost words say most.
        inner = re.findall(r'message: "([^"]+)"|\b(InvalidCertificate\(\w+|InvalidMessage|AlertReceived\(\w+)', text)
        cause = "".join(inner[-1]).replace("(", ": ") if inner else text or "it does not answer"
        return f"cannot be reached ({cause:.200}). Check that it is up, and the address and TLS settings."


def run_workflow(run_id: str) -> str:
    return f"surefoot-run-{run_id}"


def pauses() -> Iterator[float]:
    """Between looks at work that is waiting."""
    return (backoff.delay(look, PATIENCE_SECONDS, 60, factor=1.5, jitter=0) for look in itertools.count(1))


def _tls(cluster: Cluster) -> TLSConfig | bool:
    if not (cluster.ca or cluster.cert or cluster.server_name) or cluster.tls is False:
        return bool(cluster.api_key) if cluster.tls is None else cluster.tls
    files = {}
    for name in ("ca", "cert", "key"):
        try:
            files[name] = None if (path := getattr(cluster, name)) is None else Path(path).read_bytes()
        except (OSError, ValueError, TypeError) as error:  # The setting is not repeated, as it may be the key itself.
            cause = getattr(error, "strerror", None) or "It is not a path"
            raise SurefootError(f"The cluster's {name} cannot be read: {cause}. Give the path of a PEM file.") from None
    return TLSConfig(files["ca"], cluster.server_name, files["cert"], files["key"])
