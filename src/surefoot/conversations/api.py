"""`agent.conversation`: a durable chat, whose messages any process may send."""

from collections.abc import AsyncGenerator, Iterable
from functools import partial
from typing import Any, TypeVar, overload

from surefoot import events as e
from surefoot.conversations.mailbox import Mailbox, Message
from surefoot.errors import RunBusy
from surefoot.models.base import Usage
from surefoot.protocols import Watcher
from surefoot.run import Run
from surefoot.runtime import Runtime
from surefoot.streams import events_of
from surefoot.tools.result_types import Expected
from surefoot.util import clock
from surefoot.util.blocking import wait_for

T = TypeVar("T")


class Conversation:
    """A chat. Each message begins a run, which knows all that came before, or answers the last run's question."""

    def __init__(self, runtime: Runtime, id: str, scope: str | None) -> None:
        self._mailbox = Mailbox(runtime, id, scope)
        self.id: str = self._mailbox.id
        self.scope: str | None = self._mailbox.scope
        self._runtime = runtime

    def __repr__(self) -> str:
        return f"<Conversation {self.id!r}{f' of {self.scope!r}' if self.scope else ''}>"

    @overload
    def send(
        self,
        text: str,
        *,
        returns: type[T],
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[T]: ...
    @overload
    def send(
        self,
        text: str,
        *,
        returns: Any = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]: ...
    def send(
        self,
        text: str,
        *,
        returns: Any = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]:
        """Send a message, and give its run once that has ended or must wait. It comes after any that is at work.

        `history` has messages from another system, for a conversation's first turn.
        """
        return wait_for(self.asend(text, returns=returns, deps=deps, attachments=attachments, history=history))

    @overload
    async def asend(
        self,
        text: str,
        *,
        returns: type[T],
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[T]: ...
    @overload
    async def asend(
        self,
        text: str,
        *,
        returns: Any = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]: ...
    async def asend(
        self,
        text: str,
        *,
        returns: Any = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> Run[Any]:
        """As `send`, on your event loop."""
        return await self._take(_message(text, returns, deps, attachments, history), self._runtime.watcher)

    def stream(
        self,
        text: str,
        *,
        returns: Any = None,
        deps: Any = None,
        attachments: Iterable[Any] = (),
        history: Iterable[Any] = (),
    ) -> AsyncGenerator[e.Event, None]:
        """As `asend`, but gives the run's events and its answer's words. The turn goes on if you stop reading."""
        return events_of(partial(self._take, _message(text, returns, deps, attachments, history)), outlives_reader=True)

    def steer(self, text: str, *, deps: Any = None) -> Run[Any]:
        """Give a message to the turn that is under way, which starts no further step until its planner has seen it.

        If none is under way, this is `send`.
        """
        return wait_for(self.asteer(text, deps=deps))

    async def asteer(self, text: str, *, deps: Any = None) -> Run[Any]:
        """As `steer`, on your event loop."""
        return await self._take(Message(text, deps, steers=True), self._runtime.watcher)

    @property
    def runs(self) -> list[Run[Any]]:
        """Its turns, oldest first."""
        return self._runtime.runs(None, scope=self.scope, conversation=self.id)[::-1]

    @property
    def usage(self) -> Usage:
        """The model calls, tokens and cost of all its turns."""
        return sum((run.usage for run in self.runs), Usage())

    # Taking a message

    async def _take(self, message: Message, watcher: Watcher) -> Run[Any]:
        runtime, admitted = self._runtime, await self._mailbox.admit(message, watcher)
        if admitted.session:
            return await runtime.advance(admitted.session, message.expected)
        while True:
            try:
                run = await runtime.resume(admitted.run_id, message.expected, message.deps, watcher)
                break
            except RunBusy:  # Its owner has the message.
                await clock.pause(0.05)
        if await self._mailbox.missed(run.id, message.text):
            return await self._take(Message(message.text, message.deps), watcher)
        return run


def _message(text: str, returns: Any, deps: Any, attachments: Iterable[Any], history: Iterable[Any]) -> Message:
    return Message(text, deps, attachments, history, None if returns is None else Expected.of(returns))
