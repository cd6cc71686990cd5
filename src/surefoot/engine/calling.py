"""One call of a tool's functions, on whichever machine makes it. Nothing here reads or writes the journal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from surefoot.decisions import DidNotHappen, Happened
from surefoot.engine.failures import is_transient, leaves_doubt, type_names
from surefoot.engine.invoking import within_timeout
from surefoot.errors import Retry
from surefoot.tools.arguments import is_async
from surefoot.tools.context import ToolContext
from surefoot.tools.secrets import Secrets
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import clip

Prepared = tuple[Callable[[], Any], ToolContext]
_MOST_NOTES = 50


class Returned(NamedTuple):
    result: Any
    rejection: str | None = None  # Why it cannot be used.
    notes: Sequence[str] = ()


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

    @classmethod
    def of(cls, error: Exception, secrets: Secrets) -> "Fault":
        if isinstance(error, Fault):
            return error
        fault = cls(secrets.describe(error), type_names(error), leaves_doubt(error), is_transient(error))
        if isinstance(error, Retry):
            fault.is_retry, fault.after = True, error.after
        return fault

    def __str__(self) -> str:
        return self.message


async def call_here(tool: Tool, arguments: dict[str, Any], ready: Prepared, secrets: Secrets) -> Returned:
    (call, context), awaits = ready, is_async(tool)
    result = await within_timeout(tool, call if awaits else partial(_to_its_end, call), context, awaits)
    rejection = await _rejection(tool, arguments, result, context, secrets) if tool.verify else None
    return Returned(result, rejection, context._notes)


def _to_its_end(call: Callable[[], Any]) -> Any:
    """A generator's work is done only as it is read, which must not be on the event loop."""
    result = call()
    return plain(result) if hasattr(result, "gi_frame") else result


async def _rejection(
    tool: Tool, arguments: dict[str, Any], result: Any, context: ToolContext, secrets: Secrets
) -> str | None:
    """Why the tool's `verify` function will not have this result."""
    try:
        verdict = await _hook(tool, "verify", [arguments, result], context)
    except Exception as error:
        verdict = secrets.describe(error)
    if verdict is None or (verdict and not isinstance(verdict, str)):
        return None
    reason = f": {clip(secrets.scrub(verdict), 2000)}" if verdict else "."
    return f"{tool.name} ran, but its result did not pass its check{reason}"


async def hook_here(tool: Tool, hook: str, operands: list[Any], context: ToolContext, secrets: Secrets) -> Any:
    """`undo`, which gives None, or `reconcile`: a list of the result if it happened, False if not, or else None."""
    verdict = await _hook(tool, hook, operands, context)
    if hook == "undo":
        return None
    verdict = verdict() if verdict is Happened or verdict is DidNotHappen else verdict
    if isinstance(verdict, Happened):
        return [secrets.scrub(plain(verdict.result))]
    return False if isinstance(verdict, DidNotHappen) else None


async def _hook(tool: Tool, hook: str, operands: list[Any], context: ToolContext) -> Any:
    function = getattr(tool, hook)
    return await within_timeout(tool, partial(function, *map(plain, operands)), context, iscoroutinefunction(function))


def kept(name: str, returned: Returned, secrets: Secrets) -> Returned:
    """As the journal will have it."""
    notes = [clip(secrets.scrub(note), 1000) for note in returned.notes[:_MOST_NOTES]]
    try:
        return Returned(secrets.scrub(plain(returned.result)), returned.rejection, notes)
    except Exception as error:
        return Returned(None, f"{name} did its work, but its result cannot be kept: {secrets.describe(error)}.")
