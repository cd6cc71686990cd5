"""What a tool's error means: whether to try again, whether a change is in doubt, and how a plan sees it."""

import builtins
from collections.abc import Iterator

from surefoot.errors import Retry
from surefoot.plan.library import EXCEPTIONS

# By name, as the libraries that raise them need not be installed.
_NEVER_SENT = {
    *("ConnectionRefusedError", "gaierror", "ConnectError", "ConnectTimeout", "ConnectTimeoutError", "PoolTimeout"),
    "ClientConnectorError",
}
_CUT_SHORT = {
    *("TimeoutError", "Timeout", "TimeoutException", "TimeoutExpired", "DeadlineExceeded", "ProtocolError"),
    *("ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError", "SSLEOFError", "SMTPServerDisconnected"),
    *("ClientPayloadError", "ChunkedEncodingError", "IncompleteRead", "IncompleteReadError", "ReadError", "WriteError"),
}
_EITHER = {"ConnectionError", "TransportError", "APIConnectionError", "ClientConnectionError", "HTTPClientError"}
_LONGEST_CHAIN = 20


def is_transient(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_transient, error.exceptions))
    if isinstance(error, Retry) or _http_status(error) in (408, 429, 500, 502, 503, 504):
        return True
    return any(_names(cause) & (_NEVER_SENT | _CUT_SHORT | _EITHER) for cause in _causes(error))


def leaves_doubt(error: BaseException) -> bool:
    """Whether a change that raised this may have taken effect all the same. The outermost error that can tell does."""
    if isinstance(error, Retry):
        return False
    lost = False
    for cause in _causes(error):
        if isinstance(cause, BaseExceptionGroup):
            return any(map(leaves_doubt, cause.exceptions))
        if (names := _names(cause)) & _NEVER_SENT:
            return False
        if names & _CUT_SHORT or _http_status(cause) in (502, 504):
            return True
        lost |= bool(names & _EITHER)
    return lost


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            return
        yield error
        reason = getattr(error, "reason", None)  # As urllib has it.
        implicit = None if error.__suppress_context__ else error.__context__
        error = error.__cause__ or (reason if isinstance(reason, BaseException) else implicit)


def _names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _http_status(error: BaseException) -> object:
    response = getattr(error, "response", None)
    found = [getattr(each, name, None) for each in (error, response) for name in ("status_code", "status")]
    return next((status for status in found if isinstance(status, int)), None)


def type_names(error: BaseException) -> list[str]:
    """Its class, and those that a plan's `except` may name."""
    bases = [kind.__name__ for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind]
    named = [name for name in bases if name in EXCEPTIONS - {"Exception", "BaseException"}]
    return list(dict.fromkeys([type(error).__name__, *named]))


class StepError(Exception):
    """A failed step as a plan sees it: the same before and after a resume."""

    step: str

    def __str__(self) -> str:
        return str(self.args[0])


def step_error(step: str, message: str, types: list[str]) -> StepError:
    name, *_ = types = types or ["Exception"]
    bases: list[type] = []
    for base in (getattr(builtins, each) for each in types if each in EXCEPTIONS):
        if base is not Exception and not any(issubclass(known, base) for known in bases):
            bases.append(base)
    try:
        kind = type(name, (StepError, *bases), {"__init__": Exception.__init__})
    except TypeError:  # Some built-in exceptions cannot be combined.
        kind = type(name, (StepError, bases[0]), {"__init__": Exception.__init__})
    error: StepError = kind(message)
    error.args, error.step = (message,), step
    return error
