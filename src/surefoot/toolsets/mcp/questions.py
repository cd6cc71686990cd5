"""A server's questions to a person (elicitation), as a run's pending questions."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from surefoot.tools.context import Declined, ToolContext
from surefoot.toolsets.mcp.settings import Launch
from surefoot.util.json_schema import Schema, properties_of

_WORDS = {"yes": True, "y": True, "no": False, "n": False}
_YES_OR_NO: list[Schema] = [{"type": "boolean"}, {"enum": list(_WORDS)}]
_GUESSED = " (Several calls to this server are under way, and it does not say which of them asks.)"


class Interview:
    """The questions of one call. `earlier` holds those that were answered in its earlier attempts."""

    def __init__(self, launch: Launch, context: ToolContext, earlier: list[Any]) -> None:
        self.answered = list(earlier)
        self._launch = launch
        self._context = context
        # They are asked again because the run tells a question from its repetition by counting.
        self._replies = [self._reply(text, schema) for text, schema in earlier]
        self._reusable: list[tuple[Any, Any]] = []

    def start_again(self) -> None:
        """The server has forgotten the replies so far, and will ask for them again."""
        self._reusable = list(zip(self.answered, self._replies, strict=True))

    def ask(
        self, asked: types.ElicitRequestParams, *, held: bool = False, kept: Any = None, guessed: bool = False
    ) -> types.ElicitResult:
        """Put a server's question to a person. Raises Question until a person has decided."""
        text = f"{self._launch.name} asks: {asked.message}{_GUESSED if guessed else ''}"
        form: Schema = {"type": "object"}
        if isinstance(asked, types.ElicitRequestURLParams):
            text += f" Open {asked.url} if you trust it, and reply yes when you are done."
        else:
            form |= asked.requested_schema
        fields: dict[str, Schema] = properties_of(form)
        text, schema, kept = self._launch.secrets.scrub((text, _reply_schema(form, fields), kept))
        if known := next((each for each in self._reusable if each[0] == [text, schema]), None):
            self._reusable.remove(known)
            reply = known[1]
        else:
            self._replies.append(reply := self._reply(text, schema, held, kept))
            self.answered.append([text, schema])
        if reply is None or (not fields and not isinstance(reply, dict) and not _WORDS.get(reply, reply)):
            return types.ElicitResult(action="decline")
        if isinstance(asked, types.ElicitRequestURLParams):
            return types.ElicitResult(action="accept")
        return types.ElicitResult(action="accept", content=_content(reply, fields))

    def _reply(self, text: str, schema: Schema, held: bool = False, kept: Any = None) -> Any:
        try:
            return self._context._ask(text, schema, held, kept)
        except Declined:
            return None


def _reply_schema(form: Schema, fields: dict[str, Schema]) -> Schema:
    """The schema for a person's reply.

    A form of one field also takes that field's value alone, and one of none takes a yes or a no.
    """
    if len(fields) > 1:
        return form
    only = next(iter(fields.values()), {"type": "boolean"})
    return {"anyOf": [*(_YES_OR_NO if only.get("type") == "boolean" else [only]), form]}


def _content(reply: Any, fields: dict[str, Schema]) -> dict[str, Any]:
    if not isinstance(reply, dict):
        reply = {
            name: _WORDS.get(reply, reply) if each.get("type") == "boolean" else reply for name, each in fields.items()
        }
    defaults = {name: each["default"] for name, each in fields.items() if each.get("default") is not None}
    return defaults | {name: value for name, value in reply.items() if name in fields}


@dataclass(eq=False)
class _Open:
    asked: types.ElicitRequestParams
    answer: asyncio.Future[types.ElicitResult]


@dataclass(eq=False)
class Call:
    """A request that is under way."""

    task: asyncio.Task[Any]
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # It has ended, or has a question.
    question: _Open | None = None
    guessed: bool = False


class Switchboard:
    """Finds the call that a question is about, which the older protocol does not say.

    A question waits until every call has either ended or got one. With one call left that is certain; several are
    paired in order. A reply goes to its question, so a wrong pair shows the question beside the wrong step, no more.
    """

    def __init__(self, on_idle: Callable[[], None]) -> None:
        self.calls: list[Call] = []
        self._unclaimed: list[_Open] = []
        self._on_idle = on_idle

    def start(self, request: Coroutine[Any, Any, Any]) -> Call:
        self.calls.append(call := Call(asyncio.create_task(request)))
        call.task.add_done_callback(lambda _: self._ended(call))
        return call

    async def outcome(self, call: Call, interview: Interview) -> Any:
        """Wait for a call's result, and put its questions to a person.

        Raises Question with the call left open, to be taken up again here.
        """
        try:
            while not call.task.done():
                if question := call.question:
                    question.answer.set_result(interview.ask(question.asked, held=True, guessed=call.guessed))
                    self._forget(question)
                else:
                    call.changed.clear()
                    await call.changed.wait()
        except (Exception, asyncio.CancelledError):
            call.task.cancel()  # The SDK tells the server.
            raise
        return call.task.result()

    async def elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        self._unclaimed.append(question := _Open(params, asyncio.get_running_loop().create_future()))
        self._pair()
        try:
            return await asyncio.shield(question.answer)
        finally:
            self._forget(question)

    def _forget(self, question: _Open) -> None:
        self._unclaimed = [each for each in self._unclaimed if each is not question]
        for call in self.calls:
            if call.question is question:
                call.question = None
        self._pair()

    def _ended(self, call: Call) -> None:
        self.calls.remove(call)
        call.changed.set()
        was_answered = not call.task.cancelled() and call.task.exception() is None
        if call.question and call.guessed and was_answered:
            self._unclaimed.append(call.question)  # So it was another's.
        elif call.question:
            call.question.answer.set_result(types.ElicitResult(action="cancel"))
        call.question = None
        self._pair()
        if not self.calls:
            self._on_idle()

    def _pair(self) -> None:
        free = [call for call in self.calls if call.question is None]
        if len(self._unclaimed) >= len(free):
            for call in free:
                call.question, call.guessed = self._unclaimed.pop(0), len(free) > 1
                call.changed.set()
        while self._unclaimed and not self.calls:
            self._unclaimed.pop().answer.set_result(types.ElicitResult(action="cancel"))
