"""A worker's side of a placed step: taking the call from the store, making it once, and leaving its outcome there."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any, cast

from surefoot.cluster.metrics import Metrics
from surefoot.engine.session import Setup
from surefoot.engine.signals import Escaped
from surefoot.engine.threads import keys_under_way
from surefoot.engine.tool_call import Fault, StepLine, call_here, hook_here
from surefoot.errors import StoreError, SurefootError
from surefoot.journal.leases import Lease
from surefoot.journal.postgres.calls import Calls
from surefoot.journal.postgres.store import PostgresStore
from surefoot.tools.arguments import prepare
from surefoot.tools.context import Declined, Question, ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import clip

Outcome = dict[str, Any]
_RENEW_SECONDS = 1.0


class Errands:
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
        if (request := await asyncio.to_thread(self._calls.request, name)) is None:
            return
        tool, lease = self._tool_for(request), Lease.new()
        try:
            async with self._setup.slots_of(tool) or nullcontext():
                if self.is_draining or not await asyncio.to_thread(self._calls.take, name, request["token"], lease):
                    return
                self._metrics.taken("step", tool.queue or "", request["at"])
                outcome = await self._attend(name, tool, request, lease)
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

    async def _attend(self, name: str, tool: Tool, request: dict[str, Any], lease: Lease) -> Outcome:
        line = _Line(request, self._setup.secrets.scrub)
        context = ToolContext(request["key"], name.partition("/")[0], request["step"], self._setup.secrets.get, line)
        call = self._on_engine(self._outcome(tool, request, context, lease))
        try:
            while (await asyncio.wait([call], timeout=_RENEW_SECONDS))[1]:
                with suppress(StoreError):
                    if not await asyncio.to_thread(self._calls.renew, name, lease, line.latest):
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
                return await asyncio.to_thread(self._calls.end, name, outcome)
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
