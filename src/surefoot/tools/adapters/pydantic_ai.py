"""Pydantic AI's tools and toolsets, called as its own agent would call them."""

import asyncio
import atexit
import inspect
import typing
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import pydantic_ai as ai
from pydantic import ValidationError
from pydantic_ai.models.function import FunctionModel

from surefoot.errors import Refused, SurefootError
from surefoot.tools.adapters.common import (
    NO_RUN,
    Foreign,
    effect_of,
    field_hints,
    is_untrusted,
    result_schema,
    stands_alone,
)
from surefoot.tools.context import ToolContext
from surefoot.util.blocking import wait_for
from surefoot.util.json_schema import FIELD_NAME, Schema
from surefoot.values.foreign import fields_of, is_model
from surefoot.values.preview import call_text
from surefoot.values.types import Image, mapped

_CLOSING_SECONDS = 5
_IDLE_SECONDS = 600  # Until a toolset that was entered for one scope or run is left.


def pydantic_ai_tools(value: Any, deps: Any) -> list[Foreign]:
    toolset = value if isinstance(value, ai.AbstractToolset) else ai.FunctionToolset([value])
    source = _Source(toolset, deps)
    try:
        offered = wait_for(source.tools())
    except Exception as error:
        raise SurefootError(f"Cannot list the tools of {toolset.label}: {error}{source.advice(error)}") from error
    # An external tool is a name alone: some other program runs it.
    return [_adapted(each, source, value) for each in offered if each.tool_def.kind != "external"]


def _adapted(foreign: ai.ToolsetTool[Any], source: "_Source", origin: Any) -> Foreign:
    definition = foreign.tool_def

    async def call(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        try:
            return await source.call(definition.name, arguments, context, approved=False)
        except ai.ApprovalRequired:
            context._ask(f"Run {call_text(definition.name, arguments)}?", None)
        return await source.call(definition.name, arguments, context, approved=True)

    async def call_approved(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        return await source.call(definition.name, arguments, context, approved=True)

    always_asks = definition.kind == "unapproved"
    function: Any = call_approved if always_asks else call
    function.source = origin
    function.hints, returns = {}, definition.return_schema or None
    parameters = definition.parameters_json_schema
    with suppress(Exception):  # Without a function's hints, its schemas serve.
        if schema := _function_schema(foreign):
            declared = typing.get_type_hints(getattr(schema.function, "func", schema.function))
            function.hints = _parameter_hints(schema, declared)
            if schema.single_arg_name and is_model(model := declared[schema.single_arg_name]):
                parameters = _with_field_names(parameters, model)
            returns = result_schema(_result_hint(declared["return"]))
    hints = definition.annotations
    is_mcp = {"meta", "annotations"} <= (
        definition.metadata or {}
    ).keys()  # As MCPToolset leaves it, under any wrapper.
    return Foreign(
        definition.name,
        definition.description or "",
        parameters,
        function,
        {
            "returns": returns,
            "effect": effect_of(hints and hints.read_only, hints and hints.idempotent),
            "untrusted": is_untrusted(hints and hints.open_world, is_mcp),
            "approval": always_asks,
            "max_parallel": 1 if definition.sequential else None,
        },
    )


def _function_schema(tool: Any) -> Any:
    """Pydantic AI's description of the Python function behind a tool, if there is one."""
    if hasattr(tool, "source_tool"):  # In a combined toolset.
        return _function_schema(tool.source_tool)
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return schema if type(schema).__name__ == "FunctionSchema" else None


def _parameter_hints(schema: Any, declared: dict[str, Any]) -> dict[str, Any]:
    if schema.single_arg_name:  # The fields of a lone model are the tool's parameters.
        model = declared[schema.single_arg_name]
        return field_hints(model) if is_model(model) else typing.get_type_hints(model)
    names = {name: schema.parameter_names.get(name, name) for name in schema.json_schema.get("properties", ())}
    return {name: declared.get(real, Any) for name, real in names.items() if real in schema.parameter_fields}


def _with_field_names(parameters: Schema, model: type) -> Schema:
    """The parameters, marked with the names of their fields.

    A plan sees a model's fields under their own names, so `place(**order)` gives those and not their aliases.
    """
    properties = dict(parameters["properties"])
    for name, field in fields_of(model).items():
        if isinstance(alias := field.validation_alias, str) and alias in properties:
            properties[alias] = properties[alias] | {FIELD_NAME: name}
    return parameters | {"properties": properties}


def _result_hint(hint: Any) -> Any:
    if typing.get_origin(hint) is ai.ToolReturn:
        return typing.get_args(hint)[0]
    return Any if hint in (ai.ToolReturn, ai.BinaryContent, ai.BinaryImage) else hint


def _copying(tool: Any) -> Any:
    """The tool, made to copy a blocking function's result in its thread, before the next call can change it."""
    if hasattr(tool, "source_tool"):
        return replace(tool, source_tool=_copying(tool.source_tool))
    if (schema := _function_schema(tool)) is None or schema.is_async:
        return tool

    def function(*args: Any, **kwargs: Any) -> Any:
        value = schema.function(*args, **kwargs)
        with suppress(RecursionError):  # The engine reports that, as work that was done.
            return _detached(value)
        return value

    return replace(tool, call_func=replace(schema, function=function).call)


def _detached(value: Any) -> Any:
    """New lists and dicts around the same objects, since a wrapping toolset may yet look at their classes."""
    return mapped(value, _detached)


def _no_model(*_: Any) -> NoReturn:
    raise SurefootError("A tool that Surefoot calls has no ctx.model. Give it a model through deps.")


@dataclass
class _Entered:
    toolset: asyncio.Future[ai.AbstractToolset[Any]]
    calls: int = 0  # Under way.
    is_used: bool = True  # Since the last look.


class _Source:
    """A toolset, which stays entered, since it may hold a connection or a session.

    It is entered once for each event loop and scope, and for each run whose deps it may be made from.
    """

    def __init__(self, toolset: ai.AbstractToolset[Any], deps: Any) -> None:
        self._toolset = toolset
        self._deps = deps
        self._model = FunctionModel(_no_model)
        self._entered: dict[tuple[object, ...], _Entered] = {}
        self._holders: set[asyncio.Task[None]] = set()

    def _context(self, step: ToolContext = NO_RUN, **fields: Any) -> ai.RunContext[Any]:
        deps = step._run.deps if self._deps is None else self._deps
        return ai.RunContext(deps=deps, model=self._model, usage=ai.RunUsage(), **fields)

    def advice(self, error: Exception, deps: Any = None) -> str:
        lacks_deps = (
            self._deps is None
            and deps is None
            and isinstance(error, AttributeError | TypeError)
            and "NoneType" in str(error)
        )
        return ". If it needs ctx.deps, give them: surefoot.adapt(tools, deps=...)." if lacks_deps else ""

    async def tools(self) -> list[ai.ToolsetTool[Any]]:
        context = self._context()
        async with await self._toolset.for_run(context) as toolset:
            tools = await (await toolset.for_run_step(context)).get_tools(context)
        return list(tools.values())

    async def call(self, name: str, arguments: dict[str, Any], step: ToolContext, approved: bool) -> Any:
        context = self._context(
            step, tool_name=name, tool_call_id=step.key, run_id=step.run_id, tool_call_approved=approved
        )
        async with self._open(step) as toolset:
            return await self._call(toolset, name, arguments, context)

    async def _call(
        self, toolset: ai.AbstractToolset[Any], name: str, arguments: dict[str, Any], context: ai.RunContext[Any]
    ) -> Any:
        if (tool := (await toolset.get_tools(context)).get(name)) is None:
            raise Refused(f"{self._toolset.label} no longer offers {name}.")
        try:
            values = tool.args_validator.validate_python(arguments)
        except ValidationError as error:
            raise Refused(str(error)) from error
        began = False
        try:
            if tool.args_validator_func and inspect.isawaitable(check := tool.args_validator_func(context, **values)):
                await check
            began = True
            return _result(await toolset.call_tool(name, values, context, _copying(tool)))
        except ai.ModelRetry as error:
            if isinstance(error.__context__, TimeoutError):  # It was cut short, so a write is in doubt.
                raise TimeoutError(str(error)) from None
            if not began or stands_alone(error):
                raise Refused(str(error)) from error
            raise
        except ai.CallDeferred:
            raise SurefootError(f"{name} deferred its result, which Surefoot cannot wait for.") from None
        except (AttributeError, TypeError) as error:
            if advice := self.advice(error, context.deps):
                raise SurefootError(f"{error}{advice}") from error
            raise

    @asynccontextmanager
    async def _open(self, step: ToolContext) -> AsyncIterator[ai.AbstractToolset[Any]]:
        if type(self._toolset) is ai.FunctionToolset:
            yield self._toolset
            return
        loop = asyncio.get_running_loop()
        key = loop, step._run.scope, step._run.run_id if self._deps is None and step._run.deps is not None else None
        if (entry := self._entered.get(key)) is None:
            entry = self._entered[key] = _Entered(loop.create_future())
            self._holders.add(holder := loop.create_task(self._hold(key, self._context(step))))
            holder.add_done_callback(self._holders.discard)
        entry.calls += 1
        try:
            yield await asyncio.shield(entry.toolset)
        finally:
            entry.calls, entry.is_used = entry.calls - 1, True

    async def _hold(self, key: tuple[object, ...], context: ai.RunContext[Any]) -> None:
        """Keep the toolset entered until the loop ends, or its scope or run no longer uses it.

        It has a task of its own, as a toolset must be left by the task that entered it.
        """
        entry, loop, holder = self._entered[key], asyncio.get_running_loop(), asyncio.current_task()
        entered = entry.toolset
        assert holder

        def close() -> None:
            if loop.is_running():  # The loop of blocking calls never ends.
                loop.call_soon_threadsafe(holder.cancel)
                asyncio.run_coroutine_threadsafe(asyncio.wait([holder], timeout=_CLOSING_SECONDS), loop).result()

        atexit.register(close)
        try:
            async with await self._toolset.for_run(context) as toolset:
                entered.set_result(await toolset.for_run_step(context))
                while entry.calls or entry.is_used or not any(key[1:]):
                    entry.is_used = False
                    await asyncio.sleep(_IDLE_SECONDS)
                del self._entered[key]  # No call may begin while it is being left.
        except Exception as error:
            if not entered.done():
                entered.set_exception(error)
        finally:
            entered.cancel()
            if self._entered.get(key) is entry:
                del self._entered[key]
            atexit.unregister(close)


def _result(value: Any) -> Any:
    if isinstance(value, ai.ToolReturn):
        value = value.return_value
    if isinstance(value, ai.BinaryContent):
        return Image(value.data, value.media_type) if value.is_image else value.data
    return value
