"""One call of a tool's functions, on whichever machine makes it, and what the tool can say to its run."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import isasyncgen, iscoroutinefunction, isgenerator
from typing import Any

from surefoot import events as e
from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.jobs import type_names
from surefoot.engine.session import Session
from surefoot.engine.threads import OwnThread, invoke
from surefoot.errors import Refused, Retry
from surefoot.protocols import Returned
from surefoot.tools.arguments import is_async
from surefoot.tools.context import Declined, Question, ToolContext, calling_run, takes_context
from surefoot.tools.failures import Effect, effect_of, failure_in, is_transient, is_unsure
from surefoot.tools.names import digest
from surefoot.tools.secrets import Secrets
from surefoot.tools.services import ServerError
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import clip, preview

Prepared = tuple[Callable[[], Any], ToolContext]
_MOST_NOTES = 50
_PROGRESS_SECONDS = 0.25


@dataclass(eq=False)
class Fault(Exception):
    """What an error means for its step. Unlike the error, it can go from one machine to another."""

    message: str
    types: list[str]
    in_doubt: bool
    transient: bool
    is_retry: bool = False
    after: float | None = None
    holder: str | None = None  # The lease of a worker that may still be inside the call.
    refused: bool = False  # It is known that nothing happened.

    @classmethod
    def of(cls, error: Exception, tool: Tool, secrets: Secrets) -> "Fault":
        if isinstance(error, Fault):
            return error
        effect = effect_of(error, tool)
        fault = cls(secrets.describe(error), type_names(error), effect is Effect.IN_DOUBT, is_transient(error))
        fault.refused = effect is Effect.REFUSED
        if isinstance(error, Retry | ServerError):
            fault.is_retry, fault.after = isinstance(error, Retry), error.after
        return fault

    def __str__(self) -> str:
        return self.message


async def call_here(
    tool: Tool, arguments: dict[str, Any], ready: Prepared, secrets: Secrets, thread: OwnThread | None = None
) -> Returned:
    """Gives the outcome as the journal will have it."""
    call, context = ready
    if is_async(tool):
        result, copy = await within_timeout(tool, partial(_copied_later, call), context, is_async=True)
    else:
        result, copy = await within_timeout(tool, partial(_copied_at_once, call), context, thread=thread)
    if isinstance(copy, Exception):
        return _unkept(tool.name, copy, secrets)
    if failure := await _failure(tool, result, copy, context):
        raise RuntimeError(failure) if is_unsure(failure) else Refused(failure)
    rejection = await _rejection(tool, arguments, copy, context, secrets, thread) if tool.verify else None
    notes = [clip(secrets.scrub(note), 1000) for note in context._notes[:_MOST_NOTES]]
    return Returned(secrets.scrub(copy), rejection, notes)


async def within_timeout(
    tool: Tool, call: Callable[[], Any], context: ToolContext, is_async: bool = False, thread: OwnThread | None = None
) -> Any:
    """Call a tool's function, or its `undo` or `reconcile`. The context is told if the call is given up."""
    token, key = calling_run.set(context._run), context.key or hook_key(context.run_id, context.step_id)
    try:
        if tool.timeout is None:
            return await invoke(call, is_async=is_async, key=key, thread=thread)
        async with asyncio.timeout(tool.timeout) as deadline:
            return await invoke(call, is_async=is_async, key=key, thread=thread)
    except Exception:
        if tool.timeout is None or not deadline.expired():
            raise
        context._cancel()  # Whatever the tool made of being cancelled, it was cut short.
        raise TimeoutError(f"{tool.name} timed out after {tool.timeout:g} s.") from None
    except asyncio.CancelledError:
        context._cancel()
        raise
    finally:
        with suppress(ValueError):  # The garbage collector may close this from another task.
            calling_run.reset(token)


def hook_key(run_id: str, step_id: str) -> str:
    """Under which a step's `undo` or `reconcile` is known to be under way."""
    return f"{run_id} {step_id}"


def _copied_at_once(call: Callable[[], Any]) -> Any:
    """On the tool's own thread, before another call can change what it has returned."""
    result = call()
    if hasattr(result, "__await__") or isasyncgen(result):
        return _copied_later(lambda: result)
    return _with_copy([plain(each) for each in result] if isgenerator(result) else result)


async def _copied_later(call: Callable[[], Any]) -> tuple[Any, Any]:
    """A generator does its work only as it is read, so its errors are the tool's."""
    result = call()
    result = await result if hasattr(result, "__await__") else result
    return _with_copy([plain(each) async for each in result] if isasyncgen(result) else result)


def _with_copy(result: Any) -> tuple[Any, Any]:
    """A result, and its copy or the error that says why there is none."""
    try:
        return result, plain(result)
    except Exception as error:
        return result, error


async def _failure(tool: Tool, result: Any, copy: Any, context: ToolContext) -> str | None:
    """The message, if the tool has returned its error as a value."""
    if tool.failure is None:
        return failure_in(copy) if tool.effect != "read" else None
    if tool.failure is False:
        return None
    message = await within_timeout(tool, partial(tool.failure, result), context, iscoroutinefunction(tool.failure))
    return (message if isinstance(message, str) else f"it returned {preview(copy)}") if message else None


async def _rejection(
    tool: Tool, arguments: dict[str, Any], result: Any, context: ToolContext, secrets: Secrets, thread: OwnThread | None
) -> str | None:
    """Why the tool's `verify` function will not have this result."""
    try:
        verdict = await _hook(tool, "verify", [arguments, result], context, thread)
    except Exception as error:
        verdict = secrets.describe(error)
    if verdict is None or (verdict and not isinstance(verdict, str)):
        return None
    reason = f": {clip(secrets.scrub(verdict), 2000)}" if verdict else "."
    return f"{tool.name} ran, but its result did not pass its check{reason}"


async def hook_here(
    tool: Tool, hook: str, operands: list[Any], context: ToolContext, secrets: Secrets, thread: OwnThread | None = None
) -> Any:
    """`undo`, which gives None, or `reconcile`: a list of the result if it happened, False if not, or else None."""
    verdict = await _hook(tool, hook, operands, context, thread)
    if hook == "undo":
        return None
    verdict = verdict() if verdict is Happened or verdict is DidNotHappen else verdict
    if isinstance(verdict, Happened):
        return [secrets.scrub(plain(verdict.result))]
    return False if isinstance(verdict, DidNotHappen) else None


async def _hook(tool: Tool, hook: str, operands: list[Any], context: ToolContext, thread: OwnThread | None) -> Any:
    function = getattr(tool, hook)
    call = partial(function, *map(plain, operands), **({"context": context} if takes_context(function) else {}))
    return await within_timeout(tool, call, context, iscoroutinefunction(function), thread)


def kept(name: str, result: Any, secrets: Secrets) -> Returned:
    """A built-in step's result, as the journal will have it."""
    copy = _with_copy(result)[1]
    return _unkept(name, copy, secrets) if isinstance(copy, Exception) else Returned(secrets.scrub(copy))


def _unkept(name: str, error: Exception, secrets: Secrets) -> Returned:
    return Returned(None, f"{name} did its work, but its result cannot be kept: {secrets.describe(error)}.")


def describe(session: Session, error: BaseException) -> str:
    return session.setup.secrets.describe(error)


def context_of(session: Session, step: str, key: str = "") -> ToolContext:
    setup = session.setup
    return ToolContext(key, session.state.id, step, setup.secrets.get, StepLine(session, step), setup.context)


class StepLine:
    """Carries one attempt's progress and questions to its run. See `Line`."""

    def __init__(self, session: Session, step: str) -> None:
        self._session = session
        self._step = step
        self._asked: list[str] = []
        self._reported_at = -math.inf
        self._held: dict[str, str] = {}  # The end of each stream, while it may be the start of a secret.
        record = session.state.steps.get(step)
        last = session.state.requests.get(record.question) if record and record.question else None
        self.resumes_held = record is not None and record.held
        self.kept = plain(last.asked.details.get("kept")) if last else None

    def progress(self, message: str, done: float | None, total: float | None) -> None:
        session, now = self._session, time.monotonic()
        if now - self._reported_at < _PROGRESS_SECONDS:
            return
        self._reported_at = now
        done, total = (None if amount is None else float(amount) for amount in (done, total))
        text = clip(session.setup.secrets.scrub(str(message)), 300)
        event = e.StepProgressed(step=self._step, message=text, done=done, total=total)
        session.record_from_thread(lambda: event if session.state.steps[self._step].status == "running" else None)

    def output(self, stream: str, text: str, is_last: bool) -> None:
        secrets = self._session.setup.secrets
        text = secrets.scrub(self._held.get(stream, "") + text)
        safe = text if is_last else secrets.scrub_start(text)
        self._held[stream] = text[len(safe) :]
        self._session.watcher.output(self._step, stream, safe)

    def ask(self, question: str, schema: dict[str, Any] | None, held: bool = False, kept: Any = None) -> Any:
        # A reply is only ever given to the very question that it answered.
        self._asked.append(name := digest(f"{question!a} {schema!a}")[:12])
        key = f"ask:{self._step}#{name}.{self._asked.count(name)}"
        request = self._session.state.requests.get(key)
        if request is None or request.decided is None:
            raise Question(key, question, schema, held, kept)
        if request.decided.decision == "deny":
            feedback = request.decided.value
            raise Declined(f"A person declined to answer{f': {feedback}' if feedback else '.'}")
        return plain(request.decided.value)
