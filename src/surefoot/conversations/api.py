"""`agent.conversation`: a durable chat, whose messages any process may send."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, overload
from weakref import WeakValueDictionary

from surefoot import events as e
from surefoot.engine import approvals
from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.errors import RunBusy, SurefootError
from surefoot.journal.store import KeyTaken, Summary, TurnTaken
from surefoot.models.base import Usage
from surefoot.protocols import Watcher
from surefoot.run import Run
from surefoot.runtime import Runtime, checked_name, person
from surefoot.streams import events_of
from surefoot.tools.result_types import Expected
from surefoot.util import clock
from surefoot.util.blocking import in_thread, wait_for

T = TypeVar("T")
_RECENT = 10  # Turns among which a message that is sent again is looked for, if it began none.
_queues: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Message:
    """One message to a conversation."""

    text: str
    deps: Any = None
    attachments: Iterable[Any] = ()
    history: Iterable[Any] = ()
    expected: Expected | None = None
    by: str | None = None
    key: str | None = None  # A message with a key that the conversation has had already counts once.
    steers: bool = False


@dataclass(frozen=True)
class Admitted:
    """A message that is in the store, and the run that has it."""

    run_id: str
    session: Session | None = None  # If it has begun a turn, which is now to be advanced.
    is_new: bool = True


class Conversation:
    """A chat. Each message begins a run, which knows all that came before, or answers the last run's question."""

    def __init__(self, runtime: Runtime, id: str, scope: str | None) -> None:
        self.id = checked_name(id, "A conversation's id")
        self.scope = runtime.scope_for(scope)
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
        runtime, admitted = self._runtime, await self._admit(message, watcher)
        if admitted.session:
            return await runtime.advance(admitted.session, message.expected)
        while True:
            try:
                run = await runtime.resume(admitted.run_id, message.expected, message.deps, watcher)
                break
            except RunBusy:  # Its owner has the message.
                await clock.pause(0.05)
        state = await in_thread(approvals.load, runtime.store, run.id)
        if state.has_ended and any(each.text == message.text for each in state.steering[state.heard :]):
            return await self._take(Message(message.text, message.deps), watcher)  # It came a moment too late.
        return run

    async def _admit(self, message: Message, watcher: Watcher) -> Admitted:
        """Store a message, in its order among this process's others."""
        if not isinstance(message.text, str) or not (message.text.strip() or message.attachments):
            raise SurefootError(f"A message is text that is not empty, not {message.text!r:.80}.")
        runtime, store = self._runtime, self._runtime.store
        key = message.key and ascii([self.scope, self.id, message.key])
        async with _queues.setdefault((asyncio.get_running_loop(), store, self.scope, self.id), asyncio.Lock()):
            while True:
                known, last, state = await store.soon(partial(self._look, key))
                if known:
                    return Admitted(known, is_new=False)
                if state and state.start.has_deps:
                    runtime.require_deps(message.deps, f"Conversation {self.id!r}")
                if state and (posted := self._posted(state, message, key)):
                    if await in_thread(approvals.post, store, state, *posted):
                        return Admitted(state.id)
                    continue
                try:
                    session = await runtime.begin(
                        message.text if message.text.strip() else "See the attached files.",
                        None,
                        watcher,
                        key,
                        scope=self.scope,
                        deps=message.deps,
                        turn=(self.id, last.turn + 1 if last else 1),
                        expected=message.expected,
                        attachments=message.attachments,
                        history=() if last else message.history,
                    )
                except (TurnTaken, KeyTaken):
                    continue
                return Admitted(session.state.id, session)

    def _look(self, key: str | None) -> tuple[str | None, Summary | None, RunState | None]:
        """The run that already has the message with this key, or else the last turn."""
        store = self._runtime.store
        if key and (run_id := store.keyed(key)):
            return run_id, None, None
        recent = store.runs(_RECENT if key else 1, scope=self.scope, conversation=self.id)
        for each in recent if key else ():
            if any(getattr(event, "message_key", None) == key for event in store.load(each.id) + store.posted(each.id)):
                return each.id, None, None
        if not recent:
            return None, None, None
        is_over = recent[0].status not in ("running", "waiting")
        state = RunState(store.load(recent[0].id, limit=1)) if is_over else approvals.load(store, recent[0].id)
        state.finish = state.finish or (e.RunFinished(status=recent[0].status) if is_over else None)
        return None, recent[0], state

    def _posted(self, state: RunState, message: Message, key: str | None) -> tuple[str, e.Event] | None:
        """The event by which the last turn takes this message, if it does. No message is ever an approval."""
        if state.finish or state.cancel or message.attachments:
            return None
        text, by = self._runtime.setup.secrets.scrub(message.text), person(message.by)
        if message.steers:
            return f"steer{len(state.steering)}", e.Steered(text=text, by=by, message_key=key)
        asked = (each.asked for each in state.pending.values())
        if question := next((each for each in asked if each.key == f"ask:{each.step}"), None):
            decided = e.Decided(request=question.request, decision="reply", value=text, by=by, message_key=key)
            decided.in_words = True
            return question.request, decided
        return None


def _message(text: str, returns: Any, deps: Any, attachments: Iterable[Any], history: Iterable[Any]) -> Message:
    return Message(text, deps, attachments, history, None if returns is None else Expected.of(returns))
