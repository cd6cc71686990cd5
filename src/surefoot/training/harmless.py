"""The user's tools, made fit for training: stand-ins take their place, or their changes are taken away."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction, isroutine
from typing import Any, NoReturn

from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.values.codec import encode, plain

_TOOL_SECONDS = 60
_KEPT = 100_000_000  # Characters of results, for all reads together.
_SHOWN = ("description", "parameters", "returns", "effect", "examples", "limits")  # What the planner is told.


def stand_ins(real: Sequence[Tool], given: Iterable[Tool]) -> list[Tool]:
    """Each looks like its real tool, which is what the examples are for. With no real tools, they are the tools."""
    by_name = {each.name: each for each in given}
    if missing := [each.name for each in real if each.name not in by_name]:
        raise SurefootError(f"The test tools lack {', '.join(missing)}. Give a stand-in for each tool, by its name.")
    barred = [_origin(each) for each in real if each.effect != "read" or each.approval or each.untrusted]
    chosen = []
    for each in real:
        stand_in = by_name[each.name]
        if fingerprint(stand_in) != fingerprint(each):
            raise SurefootError(
                f"The test tool {each.name} has other parameters than the real one. Make them the same."
            )
        if _origin(stand_in) in barred:
            raise SurefootError(
                f"The test tool {each.name} is the real one, which training must not call. Give a stand-in, or, if "
                "these tools are harmless, name them with --test-tools alone."
            )
        chosen.append(replace(stand_in, **{option: getattr(each, option) for option in _SHOWN}))
    return [_unattended(each, approval=False) for each in chosen or by_name.values()]


def _origin(function: Any) -> object:
    """Where its code is written, under any layers. That stays the same when a file is run twice."""
    if isinstance(function, Tool):
        return _origin(function.function)
    if isinstance(function, partial):
        return _origin(function.func)
    if inner := getattr(function, "__func__", None) or getattr(function, "__wrapped__", None):
        return _origin(inner)
    if not isroutine(function):
        function = getattr(function, "__init__" if isinstance(function, type) else "__call__")
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else function


def for_rehearsal(tools: Iterable[Tool]) -> list[Tool]:
    """A dry run calls no change. Its function is taken away as well, so that the promise does not rest on one rule."""
    results = _Results()
    return [
        _unattended(each, function=results.remembering(each))
        if each.effect == "read"
        else _unattended(each, function=partial(_refuse, each.name), reconcile=None, verify=None)
        for each in tools
    ]


def _refuse(name: str, /, *_: Any, **__: Any) -> NoReturn:
    raise SurefootError(f"{name} is not called during training.")


def _unattended(tool: Tool, **options: Any) -> Tool:
    return replace(tool, timeout=tool.timeout or _TOOL_SECONDS, queue=None, undo=None, **options)


class _Results:
    """What the reads have given. The oldest make room for new ones."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def remembering(self, tool: Tool) -> Callable[..., Any]:
        async def read(*positional: Any, **named: Any) -> Any:
            given = [each for each in (*enumerate(positional), *named.items()) if not isinstance(each[1], ToolContext)]
            if (key := repr((tool.name, given))) in self._kept:
                return self._kept[key][0]
            call = partial(tool.function, *positional, **named)
            result = await invoke(call, is_async=iscoroutinefunction(tool.function))
            result = await invoke(partial(plain, result))  # A generator does its work here.
            self._keep(key, result)
            return result

        return read

    def _keep(self, key: str, result: Any) -> None:
        if key not in self._kept:
            self._kept[key] = result, (size := len(key) + len(encode(result)))
            self._size += size
        while self._size > _KEPT:
            self._size -= self._kept.pop(next(iter(self._kept)))[1]
