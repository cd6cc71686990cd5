"""Users' hooks: functions before and after each tool call, model call and run, and when a request opens.

An object's methods may change what they are given, or raise `Refused`. A plain function is given a copy at each of
those moments, so it can log and refuse.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, Generic, TypeVar

from surefoot import events as e
from surefoot import run
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session, yes_covers
from surefoot.engine.signals import Halt
from surefoot.engine.threads import invoke
from surefoot.errors import Refused, StoreError, SurefootError
from surefoot.models.base import Completion, Message, Request, Usage
from surefoot.protocols import Returned, RunHook
from surefoot.tools.context import Context, Deps
from surefoot.tools.secrets import Secrets
from surefoot.values.codec import plain, same
from surefoot.values.types import NotAValue

MOMENTS = ("before_run", "before_model", "after_model", "before_tool", "after_tool", "on_request", "after_run")
_TELLING_SECONDS = 30


@dataclass(kw_only=True)
class ToolCall(Generic[Deps]):
    """A tool's call, as a hook sees it. `before_tool` may change `arguments`, and `after_tool` the `result`."""

    moment: str
    context: Context[Deps]
    step: str
    tool: str
    effect: str
    arguments: dict[str, Any]
    result: Any = None
    error: str | None = None  # After a call that has failed.


@dataclass(kw_only=True)
class ModelCall(Generic[Deps]):
    """A model's call. `before_model` may change `system` and `messages`, and `after_model` the `text`."""

    moment: str
    context: Context[Deps]
    role: str  # Such as "planner" or "executor".
    system: str
    messages: list[Message]
    text: str = ""  # Of the reply.
    usage: Usage | None = None


@dataclass(kw_only=True)
class RunCall(Generic[Deps]):
    """A run, as a hook sees it. `before_run` may change the `goal`, and `after_run` the `answer`."""

    moment: str
    context: Context[Deps]
    goal: str
    status: str = "running"
    answer: Any = None
    error: str | None = None


@dataclass(kw_only=True)
class RequestCall(Generic[Deps]):
    """A request that has opened and waits for a person, as `on_request` sees it."""

    moment: str
    context: Context[Deps]
    goal: str
    request: run.Request


C = TypeVar("C", ToolCall, ModelCall, RunCall)


class HookFailed(SurefootError):
    """A hook has raised an error other than `Refused`."""


class Hooks:
    """An agent's hooks, by moment."""

    def __init__(self, given: Iterable[Any], secrets: Secrets) -> None:
        if not isinstance(given, list | tuple):
            raise SurefootError(f"hooks takes a list, not {given!r:.80}.")
        self._secrets = secrets
        self.has_standing_yes = False  # The command settles what its --yes covers, so no person is waited for.
        self.by_moment: dict[str, list[tuple[Callable[[Any], Any], bool]]] = {moment: [] for moment in MOMENTS}
        for hook in given:
            methods: dict[str, Any] = {moment: getattr(hook, moment) for moment in MOMENTS if hasattr(hook, moment)}
            if isinstance(hook, type) or not (methods or callable(hook)):
                form = f"a function, or an object with some of the methods {', '.join(MOMENTS)}"
                raise SurefootError(f"A hook is {form}, not {hook!r:.80}.")
            for moment in methods or MOMENTS:
                self.by_moment[moment].append((methods[moment] if methods else hook, bool(methods)))

    def may_change(self, *moments: str) -> bool:
        return any(may_change for moment in moments for _, may_change in self.by_moment[moment])

    async def fire(self, call: C) -> C:
        """Raises Refused as a hook does, and HookFailed for any other error."""
        for function, may_change in self.by_moment[call.moment]:
            given = call if may_change else _detached(call)
            try:
                await invoke(partial(function, given), is_async=iscoroutinefunction(function))
            except Refused:
                raise
            except Exception as error:
                raise HookFailed(self._failure(function, call.moment, error)) from error
        return call

    async def tell(self, call: RequestCall) -> None:
        """Each hook is told, whatever the others do, and its failure is only logged."""
        for function, _ in self.by_moment[call.moment]:
            try:
                async with asyncio.timeout(_TELLING_SECONDS):
                    await invoke(partial(function, copy(call)), is_async=iscoroutinefunction(function))
            except Exception as error:
                logging.getLogger("surefoot").error("%s", self._failure(function, call.moment, error))

    def _failure(self, function: object, moment: str, error: Exception) -> str:
        name, cause = getattr(function, "__qualname__", "function"), self._secrets.describe(error)
        return f"The hook {name} failed at {moment}: {type(error).__name__}: {cause}"

    async def before_run(self, context: Context, goal: str) -> str:
        try:
            call = await self.fire(RunCall(moment="before_run", context=context, goal=goal))
        except Refused as refusal:
            raise SurefootError(f"A hook has refused this run: {self._secrets.describe(refusal)}") from refusal
        if not isinstance(call.goal, str):
            raise HookFailed(f"A hook has made the goal {call.goal!r:.80}, which is not text.")
        return call.goal


def _detached(call: C) -> C:
    detached = copy(call)
    for name in vars(call).keys() & {"arguments", "result", "answer"}:
        setattr(detached, name, plain(getattr(call, name)))
    if isinstance(detached, ModelCall):
        detached.messages = list(detached.messages)
    return detached


class UserHooks(RunHook[Session]):
    """Fires them in one run. All that they decide is recorded, so a resume fires none for work that is done."""

    def __init__(self, hooks: Hooks, session: Session) -> None:
        self._hooks, self._state, self._setup = hooks, session.state, session.setup
        self._was_over = session.state.finish is not None
        self.reviews_answer = hooks.may_change("after_model", "after_run")
        self._journal = session.journal
        self._telling: list[asyncio.Task[None]] = []

    def on_event(self, event: e.Event) -> None:
        if not (isinstance(event, e.Requested) and self._hooks.by_moment["on_request"]):
            return
        if not (self._hooks.has_standing_yes and yes_covers(event)):
            self._telling.append(asyncio.create_task(self._tell(event.request)))

    async def _tell(self, request_id: str) -> None:
        """It waits for the store, so that whoever is told can decide at once."""
        with suppress(StoreError):  # The run stops for that, and says so.
            await self._journal.flush()
            if record := self._state.pending.get(request_id):  # Or else a policy or an earlier yes has settled it.
                about: dict[str, Any] = {"context": self._setup.context, "goal": self._state.start.goal}
                request = deepcopy(run.request_of(record, self._state))
                await self._hooks.tell(RequestCall(moment="on_request", request=request, **about))

    def _tool_call(self, moment: str, job: Job, **more: Any) -> ToolCall:
        assert job.tool
        about = {"step": job.id, "tool": job.name, "effect": job.tool.effect, "arguments": plain(job.arguments)}
        return ToolCall(moment=moment, context=self._setup.context, **about, **more)

    def _kept(self, value: Any) -> Any:
        try:
            return self._setup.secrets.scrub(plain(value))
        except NotAValue as error:
            raise HookFailed(f"A hook has given a value that cannot be stored: {error}.") from None

    async def before_call(self, job: Job) -> Job:
        if not self._hooks.by_moment["before_tool"]:
            return job
        try:
            arguments = self._kept((await self._hooks.fire(self._tool_call("before_tool", job))).arguments)
        except HookFailed as failure:
            raise Halt(str(failure), resumable=True) from None
        if not isinstance(arguments, dict):
            raise Halt(f"A hook has made the arguments {arguments!r:.80}, which is not a dict.", resumable=True)
        return job if same(arguments, job.arguments) else job.amended(arguments)

    async def after_call(self, job: Job, returned: Returned) -> Returned:
        """The call is recorded as made, whatever the hook does. If that fails, the result may be private."""
        if not self._hooks.by_moment["after_tool"]:
            return returned
        try:
            call = self._tool_call("after_tool", job, result=returned.result, error=returned.rejection)
            return returned._replace(result=self._kept((await self._hooks.fire(call)).result))
        except (Refused, HookFailed) as error:
            return Returned(None, f"{job.name} did its work, but its result is withheld. {self._describe(error)}")

    async def after_failure(self, job: Job, error: str) -> None:
        try:
            await self._hooks.fire(self._tool_call("after_tool", job, error=error))
        except (Refused, HookFailed) as failure:
            raise Halt(self._describe(failure), resumable=True) from None

    async def _model_call(self, moment: str, role: str, request: Request, **more: Any) -> ModelCall:
        given: dict[str, Any] = {"role": role, "system": request.system, "messages": list(request.messages)}
        try:
            call = await self._hooks.fire(ModelCall(moment=moment, context=self._setup.context, **given, **more))
        except (Refused, HookFailed) as error:
            raise Halt(self._describe(error), resumable=True) from None
        if not (isinstance(call.system, str) and isinstance(call.text, str) and _are_messages(call.messages)):
            raise Halt("A hook must leave `system` and `text` as text, and `messages` as messages.", resumable=True)
        return call

    async def before_model(self, role: str, request: Request) -> Request:
        call = await self._model_call("before_model", role, request)
        kept = request.standing  # What a hook has added there may be someone's data.
        is_kept = (call.system, call.messages[:kept]) == (request.system, list(request.messages[:kept]))
        return replace(request, system=call.system, messages=call.messages, standing=kept * is_kept)

    async def after_model(self, role: str, request: Request, reply: Completion) -> Completion:
        call = await self._model_call("after_model", role, request, text=reply.text, usage=reply.usage)
        return reply if call.text == reply.text else replace(reply, text=call.text, native=None)

    async def before_finish(self, finished: e.RunFinished) -> None:
        self._was_over = True
        try:
            finished.answer = self._kept((await self._after_run(finished)).answer)
        except (Refused, HookFailed) as error:
            finished.status, finished.answer, finished.error = "failed", None, self._describe(error)
            finished.resumable = isinstance(error, HookFailed)

    async def on_rest(self) -> None:
        await asyncio.gather(*self._telling)
        if (finish := self._state.finish) and not self._was_over:  # It was cancelled.
            try:
                await self._after_run(finish)
            except (Refused, HookFailed) as error:
                logging.getLogger("surefoot").error("%s", self._describe(error))

    def close(self) -> None:
        for task in self._telling:
            task.cancel()

    async def _after_run(self, finished: e.RunFinished) -> RunCall:
        about: dict[str, Any] = {"goal": self._state.start.goal, "status": finished.status, "error": finished.error}
        call = RunCall(moment="after_run", context=self._setup.context, answer=plain(finished.answer), **about)
        return await self._hooks.fire(call)

    def _describe(self, error: Exception) -> str:
        text = self._setup.secrets.describe(error)
        return f"A hook has refused: {text}" if isinstance(error, Refused) else text


def _are_messages(given: Any) -> bool:
    return isinstance(given, Sequence) and bool(given) and all(isinstance(each, Message) for each in given)
