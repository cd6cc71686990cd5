"""`compute`: heavy Python, without tools. Each step has a Monty process of its own, with no files or network."""

import ast
import asyncio
import os
import textwrap
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.limits import NESTING, LimitExceeded, Limits
from surefoot.util.blocking import in_thread
from surefoot.values.codec import plain
from surefoot.values.types import mapped

_MB = 1_000_000
_NO_LIMIT = 10**9  # Seconds or megabytes. Monty takes no infinity.
_ITEM = 32  # Bytes, as Limits.value_mb counts them.
# Left to itself, Monty hands out a range, a view or a function as the text of its repr.
# The defaults keep the built-ins that this needs, since the code may bind their names.
_PRELUDE = """
def _as_data(value, type=type, tuple=tuple, iter=iter):
    kind = type(value).__name__.split(".")[-1]
    if kind in ("NoneType", "bool", "int", "float", "Decimal", "str", "bytes", "set", "frozenset"):
        return value
    if kind in ("date", "time", "datetime", "timedelta"):
        return value
    if kind in ("dict", "Counter", "defaultdict", "OrderedDict"):
        return {key: _as_data(item) for key, item in value.items()}
    try:
        items = iter(value)
    except TypeError:
        raise TypeError(f"the result must be plain data, such as numbers, text, lists and dicts, not {kind}")
    items = [_as_data(item) for item in items]
    return tuple(items) if kind == "tuple" else items
"""
# With more sandboxes than cores, each would spend its time limit waiting.
_cores: WeakKeyDictionary[Session, asyncio.Semaphore] = WeakKeyDictionary()


async def compute(session: Session, job: Job) -> Any:
    """Run a `compute` step."""
    values, limits = job.arguments.get("values", {}), session.setup.limits
    _require_offsets(values)
    code = _keeping_its_result(textwrap.dedent(job.arguments["code"]))
    async with _cores.setdefault(session, asyncio.Semaphore(os.cpu_count() or 1)):
        result = await _in_sandbox(code, values, limits)
    if await in_thread(_weight, result) > limits.value_mb * _MB:
        raise MemoryError(_past(limits, "value_mb", "The result is too large"))
    return await in_thread(plain, result)


def _require_offsets(value: Any) -> None:
    """Refuse a named time zone. The sandbox would make it an offset, and be an hour off when the clocks change."""
    if isinstance(zone := getattr(value, "tzinfo", None), ZoneInfo) and zone.utcoffset(None) is None:
        raise TypeError(
            f"compute() cannot keep the time zone {zone.key}. Work on the time in the plan, or pass "
            "its astimezone(datetime.UTC) or its replace(tzinfo=None)."
        )
    mapped(value, _require_offsets)


def _keeping_its_result(code: str) -> str:
    """The same lines, with the last expression given a name."""
    match ast.parse(code, "code").body[-1:]:
        case [ast.Expr(ast.Call(ast.Name("print")))]:
            raise ValueError("What the code prints is lost. End it with the value itself, without print().")
        case [ast.Expr(lineno=line, col_offset=column)]:
            lines = code.encode().splitlines(keepends=True)  # A column counts bytes.
            lines[line - 1] = lines[line - 1][:column] + b"_result = " + lines[line - 1][column:]
            return b"".join(lines).decode()
    raise ValueError("The code must end with an expression, whose value is the result. Add a last line that gives it.")


async def _in_sandbox(code: str, values: dict[str, Any], limits: Limits) -> Any:
    """Run code in a Monty process. Cancelling this kills the process."""
    import pydantic_monty as monty

    bounds = monty.ResourceLimits(
        max_feed_duration_secs=min(limits.compute_seconds, _NO_LIMIT),
        max_memory=int(min(limits.compute_memory_mb, _NO_LIMIT) * _MB),
    )
    try:
        async with (
            monty.AsyncMonty(max_processes=1) as pool,
            pool.checkout(script_name="code", limits=bounds, os_policy={"sleep": "zero"}) as sandbox,
        ):
            await sandbox.feed_run(_PRELUDE)
            return await sandbox.feed_run(f"{code}\n_as_data(_result)", inputs=values, print_callback=lambda *_: None)
    except monty.MontyCrashedError as crash:
        if crash.timed_out:
            raise _out_of_time(limits) from None
        raise RuntimeError(f"The sandbox stopped: {crash}") from None
    except monty.MontyConversionError:
        raise TypeError(
            "compute() takes plain values, such as numbers, text, lists and dicts, but no images, fractions or secrets."
        ) from None
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        frames = [frame for frame in error.traceback() if frame.function_name != "_as_data"]
        lines = [frame.line for frame in frames if frame.line <= code.count("\n") + 1]
        raise _explained(error.exception(), f" (line {lines[-1]} of the code)" if lines else "", limits) from None


def _explained(error: BaseException, where: str, limits: Limits) -> Exception:
    """The sandbox's error, of the same class where that can be, so that `except` means what it would in Python."""
    if isinstance(error, TimeoutError) and "time limit" in str(error):
        return _out_of_time(limits)
    if isinstance(error, MemoryError):
        return MemoryError(_past(limits, "compute_memory_mb", "The code took too much memory"))
    hint = " The code sees only the values that it is given, and no tools." if isinstance(error, NameError) else ""
    message = f"{error}{where}.{hint}"
    for kind in type(error).__mro__:
        if issubclass(kind, Exception) and kind is not StopIteration:
            with suppress(TypeError):  # Some need more than a message.
                return kind(message)
    return RuntimeError(f"{type(error).__name__}: {message}")


def _out_of_time(limits: Limits) -> TimeoutError:
    return TimeoutError(_past(limits, "compute_seconds", "The code ran for too long"))


def _past(limits: Limits, name: str, what: str) -> str:
    return str(LimitExceeded.of(limits, name, what))


def _weight(value: Any, depth: int = 0) -> int:
    """A value's size when stored. One long text may stand in a list many times, and is stored as many times."""
    if isinstance(value, str | bytes):
        return len(value)
    if depth > NESTING or not isinstance(value, dict | list | tuple | set | frozenset):
        return 0
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    return _ITEM * len(value) + sum(_weight(part, depth + 1) for part in parts)
