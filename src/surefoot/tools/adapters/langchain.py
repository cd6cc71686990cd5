"""LangChain's tools. They are called by `invoke`, so their own validation, callbacks and injected ids all apply."""

import functools
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core import tools as lc
from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config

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
from surefoot.util.json_schema import Schema
from surefoot.values.foreign import is_model


def langchain_tools(value: lc.BaseTool | lc.BaseToolkit) -> list[Foreign]:
    return [_adapted(each) for each in (value.get_tools() if isinstance(value, lc.BaseToolkit) else [value])]


def _adapted(foreign: lc.BaseTool) -> Foreign:
    async def call_async(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        call = _Call(foreign, context, arguments)
        with call.refusals():
            message = await call.tool.ainvoke(call.request, call.config)
        return call.result(message)

    def call_sync(context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        call = _Call(foreign, context, arguments)
        try:
            with call.refusals():
                message = call.tool.invoke(call.request, call.config)
        except NotImplementedError:  # An async class must still define `_run`, and does so by raising this.
            if isinstance(foreign, lc.StructuredTool | lc.Tool) or type(foreign)._arun is lc.BaseTool._arun:
                raise
            return call_async(context, **arguments)
        return call.result(message)

    function: Any = call_async if getattr(foreign, "coroutine", None) else call_sync
    function.source = foreign
    parameters = _parameters(foreign)
    model: Any = foreign.args_schema or foreign.get_input_schema()
    function.hints = field_hints(model) if is_model(model) else {}
    hints = foreign.metadata or {}  # Where LangChain's MCP adapter leaves a server's annotations.
    effect = effect_of(hints.get("readOnlyHint"), hints.get("idempotentHint"))
    home = str(getattr(getattr(foreign, "coroutine", None), "__module__", ""))
    untrusted = is_untrusted(hints.get("openWorldHint"), is_mcp=home.startswith("langchain_mcp_adapters"))
    return Foreign(
        foreign.name,
        foreign.description,
        parameters,
        function,
        {
            "returns": _returns(foreign),
            "effect": effect,
            "untrusted": untrusted,
        },
    )


class _Call:
    """One call of a LangChain tool.

    Only a call with an id tells a handled error from a result, but LangChain then turns the result into text.

    So the call goes to a copy of the tool, which passes it on to the original and keeps the value.
    """

    def __init__(self, foreign: lc.BaseTool, context: ToolContext, arguments: dict[str, Any]) -> None:
        self.request = {"type": "tool_call", "name": foreign.name, "id": context.key or "call", "args": arguments}
        self.config = ensure_config()
        # As one object, since LangChain copies text and numbers from here into its traces.
        self.config["configurable"] = {**self.config["configurable"], "surefoot": context}
        self.tool = foreign.model_copy()
        self._values: list[Any] = []
        self._began = False
        self._error: Exception | None = None

        @functools.wraps(foreign._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            with self._watched():
                self._values.append(foreign._run(*args, **kwargs))
            return self._values[-1]

        @functools.wraps(foreign._arun)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            with self._watched():
                self._values.append(await foreign._arun(*args, **kwargs))
            return self._values[-1]

        vars(self.tool).update(_run=run, _arun=run_async)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        self._began = True
        try:
            yield
        except Exception as error:
            self._error = error
            raise

    @property
    def _was_refused(self) -> bool:
        """Whether it was refused, by LangChain before the tool began or by the tool in so many words."""
        return not self._began or (isinstance(self._error, lc.ToolException) and stands_alone(self._error))

    @contextmanager
    def refusals(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, lc.ToolException) as error:  # Pydantic's ValidationError is a ValueError.
            if self._was_refused:
                raise Refused(str(error)) from error
            raise

    def result(self, message: Any) -> Any:
        if not isinstance(message, ToolMessage):
            return message
        if message.status == "error":
            raise (Refused if self._was_refused else lc.ToolException)(message.text) from self._error
        values = [value[0] if self.tool.response_format == "content_and_artifact" else value for value in self._values]
        return values[-1] if values and not isinstance(values[-1], ToolMessage) else message.content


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
        return None if hint is ToolMessage else result_schema(hint)
    except Exception:  # A result's type is only advice.
        return None
