"""What a tool's error means: whether to try again, and whether a change may have happened."""

import dis
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from inspect import unwrap
from types import FrameType, TracebackType
from typing import Any

from surefoot.errors import Refused, Retry
from surefoot.tools.arguments import ArgumentError
from surefoot.tools.tool import Tool

# By name, as the libraries that raise them need not be installed.
_NEVER_SENT = {
    *("ConnectionRefusedError", "gaierror", "ConnectError", "ConnectTimeout", "ConnectTimeoutError", "PoolTimeout"),
    *("ClientConnectorError", "SSLCertVerificationError"),
}
_CUT_SHORT = {
    *("TimeoutError", "Timeout", "TimeoutException", "TimeoutExpired", "DeadlineExceeded", "ProtocolError"),
    *("ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError", "SSLEOFError", "SMTPServerDisconnected"),
    *("ClientPayloadError", "ChunkedEncodingError", "IncompleteRead", "IncompleteReadError", "ReadError", "WriteError"),
}
_EITHER = {
    *("ConnectionError", "TransportError", "APIConnectionError", "ClientConnectionError", "HTTPClientError"),
    *("ConnectionFailure", "PostgresConnectionError"),
}
_DATABASE = {"OperationalError", "InterfaceError", "DatabaseError"}  # One class serves for many causes, by PEP 249.
_LOST = re.compile(r"(?i)(lost|closed|terminat|reset).{0,30}connection|connection.{0,30}(lost|closed|reset)|gone away")
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_WRAPPED = ("function", "func", "coroutine")  # Where partials and frameworks' tools keep their functions.
_UNSURE = re.compile(
    r"(?i)\b(http|status|code|error|said|gave|returned)\W{0,3}5\d\d\b|\b5\d\d\W{0,3}server|timed?[ -]?out|gateway"
    r"|\binternal\b|server error|upstream|disconnected|" + _LOST.pattern.removeprefix("(?i)")
)
_LONGEST_CHAIN = 50
IsOwn = Callable[[FrameType], bool]


class Effect(IntEnum):
    """What is known of a change that has raised, from the best to the worst."""

    REFUSED = 0  # Nothing happened.
    UNCERTAIN = 1  # It has failed, and may have taken effect.
    IN_DOUBT = 2  # It may as well have succeeded, or still be under way.


def is_transient(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_transient, error.exceptions))
    if isinstance(error, Refused):
        return False
    if isinstance(error, Retry) or _http_status(error) in (408, 429, 500, 502, 503, 504):
        return True
    return any(_names(cause) & (_NEVER_SENT | _EITHER) or _is_cut_short(cause) for cause in _causes(error))


def effect_of(error: BaseException, tool: Tool) -> Effect:
    """The tool may have caught earlier errors on its way to this one, and the worst of them counts."""
    is_own = _own_code(tool)
    attempts: list[list[BaseException]] = [[]]
    for cause in _causes(error, hidden=True):
        is_caught = cause.__traceback__ and is_own(cause.__traceback__.tb_frame)
        if is_caught and attempts[-1] and attempts[-1][-1].__cause__ is not cause:
            attempts.append([])
        attempts[-1].append(cause)
        if isinstance(cause, Refused | Retry | ArgumentError):
            break  # The tool's own word stands, whatever led to it.
    effects = [_effect_of_attempt(errors, tool) for errors in attempts]
    # An error that the tool raises in place of another only passes that on.
    known = [
        Effect.UNCERTAIN if effect is None else effect
        for effect, errors in zip(effects[:-1], attempts, strict=False)
        if effect is not None or not _is_raised_by(errors[0], is_own)
    ]
    is_refusal = isinstance(error, ValueError | LookupError | PermissionError) and _is_raised_by(error, is_own)
    if (last := effects[-1]) is None:
        last = (
            Effect.REFUSED if is_refusal and attempts == [[error]] and not is_unsure(str(error)) else Effect.UNCERTAIN
        )
    return max([last, *known])


def _effect_of_attempt(errors: list[BaseException], tool: Tool) -> Effect | None:
    """The outermost error that can tell does."""
    lost = None
    for error in errors:
        status = _http_status(error) or 0
        if isinstance(error, BaseExceptionGroup):  # Its other tasks may have done their part.
            return max(Effect.UNCERTAIN, *(effect_of(each, tool) for each in error.exceptions))
        if isinstance(error, Refused | Retry | ArgumentError):
            return Effect.REFUSED
        if _names(error) & _NEVER_SENT or 400 <= status < 499:
            if status and lost:  # The tool says that it was cut short all the same.
                break
            return Effect.UNCERTAIN if any(map(_is_of_a_later_request, errors)) else Effect.REFUSED
        if _is_cut_short(error) or status >= 499:
            return Effect.IN_DOUBT
        lost = Effect.IN_DOUBT if _names(error) & _EITHER else lost
    return lost


def _is_cut_short(error: BaseException) -> bool:
    names = _names(error)
    return bool(names & _CUT_SHORT or (names & _DATABASE and _LOST.search(repr(error.args)[:2000])))


def _is_of_a_later_request(error: BaseException) -> bool:
    """A request that only reads is not the change. It may have followed the change, as after a redirect."""
    for name in ("request", "request_info"):
        with suppress(RuntimeError):  # As httpx has it, where there is none.
            if getattr(getattr(error, name, None), "method", None) in ("GET", "HEAD"):
                return True
    return any(each.tb_frame.f_code.co_name.startswith("http_error_30") for each in _tracebacks(error))  # urllib's.


def _own_code(tool: Tool) -> IsOwn:
    """The tool's own package, and all else that is neither an installed library nor Surefoot."""
    function: Any = getattr(tool.function, "source", tool.function)  # What an adapter stands for.
    while inner := next(filter(callable, (getattr(function, name, None) for name in _WRAPPED)), None):
        function = inner
    package = (getattr(unwrap(function), "__module__", None) or "").partition(".")[0]

    def is_own(frame: FrameType) -> bool:
        home = str(frame.f_globals.get("__name__"))
        if home.startswith(("surefoot.engine", "surefoot.values")):
            return False
        root = home.partition(".")[0]
        is_library = (
            root == "surefoot" or root in sys.stdlib_module_names or _INSTALLED.search(frame.f_code.co_filename)
        )
        return root == package or not is_library

    return is_own


def _is_raised_by(error: BaseException, is_own: IsOwn) -> bool:
    """Whether it comes from a `raise` statement there, and not from an operation such as `reply["id"]`."""
    *_, last = None, *_tracebacks(error)
    if last is None or not is_own(last.tb_frame):
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _tracebacks(error: BaseException) -> Iterator[TracebackType]:
    traceback = error.__traceback__
    while traceback:
        yield traceback
        traceback = traceback.tb_next


def _causes(error: BaseException | None, hidden: bool = False) -> Iterator[BaseException]:
    """With `hidden`, also those behind `from None`."""
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            return
        yield error
        reason = getattr(error, "reason", None)  # As urllib has it.
        implicit = None if error.__suppress_context__ and not hidden else error.__context__
        error = error.__cause__ or (reason if isinstance(reason, BaseException) else implicit)


def _names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    found = [
        getattr(each, name, None) for each in (error, response) for name in ("status_code", "status", "http_status")
    ]
    if isinstance(response, dict) and isinstance(details := response.get("ResponseMetadata"), dict):  # botocore's.
        found.append(details.get("HTTPStatusCode"))
    return next((status for status in found if isinstance(status, int) and 100 <= status < 600), None)


def is_unsure(message: str) -> bool:
    """Whether the words of a seeming refusal tell of a server's fault, a time-out or a lost connection."""
    return bool(_UNSURE.search(message[:2000]))


def failure_in(result: Any) -> str | None:
    """The message, if a result says only that the call has failed."""
    if isinstance(result, str):
        if result.lstrip().startswith("Error:"):
            return result.strip().removeprefix("Error:").strip() or result
        with suppress(ValueError, RecursionError):
            result = json.loads(result) if re.match(r'\s*\{\s*"error"', result) else None
    if isinstance(result, dict) and len(result) == 1 and (error := result.get("error")):
        return str(error)
    return None
