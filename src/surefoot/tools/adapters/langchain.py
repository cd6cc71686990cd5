"""LangChain's tools. They are called by `invoke`, so their own validation, callbacks and injected ids all apply."""

import functools
import typing
from collections.abc import Callable
from typing import Any

from langchain_core import tools as lc
from langchain_core.messages import ToolMessage
from pydantic import TypeAdapter

from surefoot.errors import SurefootError
from surefoot.tools.adapters.common import NO_RUN, as_json, effect_of
from surefoot.tools.context import ToolContext
from surefoot.tools.parameters import Schema
from surefoot.tools.tool import Tool


def langchain_tools(value: lc.BaseTool | lc.BaseToolkit) -> list[Tool]:
    return [_adapted(each) for each in (value.get_tools() if isinstance(value, lc.BaseToolkit) else [value])]


def _adapted(foreign: lc.BaseTool) -> Tool:
    async def call_async(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        call = _Call(foreign, context, arguments)
        return call.result(await call.tool.ainvoke(call.request))

    def call_sync(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        call = _Call(foreign, context, arguments)
        try:
            return call.result(call.tool.invoke(call.request))
        except NotImplementedError:  # An async class must still define `_run`, and does so by raising this.
            if isinstance(foreign, lc.StructuredTool | lc.Tool) or type(foreign)._arun is lc.BaseTool._arun:
                raise
            return call_async(context, **arguments)

    function: Any = call_async if getattr(foreign, "coroutine", None) else call_sync
    function.source = foreign
    hints = foreign.metadata or {}  # Where LangChain's MCP adapter leaves a server's annotations.
    effect = effect_of(hints.get("readOnlyHint"), hints.get("idempotentHint"))
    return Tool.from_schema(
        foreign.name, foreign.description, _parameters(foreign), function, returns=_returns(foreign), effect=effect
    )


class _Call:
    """Only a call with an id tells a handled error from a result, but LangChain then turns the result into text.

    So the call goes to a copy of the tool, which passes it on to the original and keeps the value.
    """

    def __init__(self, foreign: lc.BaseTool, context: ToolContext, arguments: dict[str, Any]) -> None:
        self.request = {"type": "tool_call", "name": foreign.name, "id": context.key or "call", "args": arguments}
        self.tool = foreign.model_copy()
        self._values: list[Any] = []

        @functools.wraps(foreign._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            self._values.append(foreign._run(*args, **kwargs))
            return self._values[-1]

        @functools.wraps(foreign._arun)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            self._values.append(await foreign._arun(*args, **kwargs))
            return self._values[-1]

        vars(self.tool).update(_run=run, _arun=run_async)

    def result(self, message: Any) -> Any:
        if not isinstance(message, ToolMessage):
            return as_json(message)
        if message.status == "error":
            raise lc.ToolException(message.text)
        values = [value[0] if self.tool.response_format == "content_and_artifact" else value for value in self._values]
        return as_json(values[-1] if values and not isinstance(values[-1], ToolMessage) else message.content)


def _parameters(foreign: lc.BaseTool) -> Schema:
    if isinstance(foreign, lc.Tool) and foreign.args_schema is None:  # The oldest kind takes one text.
        return {"type": "object", "properties": foreign.args, "required": list(foreign.args)}
    try:
        given: Any = foreign.tool_call_schema
        schema = given if isinstance(given, dict) else getattr(given, "model_json_schema", given.schema)()
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise SurefootError(f"Tool {foreign.name!r}: its parameters have no JSON Schema ({cause}).") from error
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def _returns(foreign: lc.BaseTool) -> Schema | None:
    function: Callable[..., Any] = getattr(foreign, "coroutine", None) or getattr(foreign, "func", None) or foreign._run
    try:
        hint = typing.get_type_hints(function)["return"]
        if foreign.response_format == "content_and_artifact":
            hint = typing.get_args(hint)[0]
        return None if hint is ToolMessage else TypeAdapter(hint).json_schema(mode="serialization") or None
    except Exception:  # A result's type is only advice.
        return None
