"""Storing a message to a conversation, apart from advancing its run. The library and the servers share this."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from surefoot import events as e
from surefoot.attachments import are_attached
from surefoot.engine import approvals
from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.hooks import Hooks
from surefoot.journal.store import KeyTaken, Summary, TurnTaken
from surefoot.protocols import Watcher
from surefoot.runtime import Runtime, checked_name, person
from surefoot.tools.result_types import Expected
from surefoot.util.blocking import in_thread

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
    plan: str | None = None  # A written plan for its turn.


@dataclass(frozen=True)
class Admitted:
    """A message that is in the store, and the run that has it."""

    run_id: str
    session: Session | None = None  # If it has begun a turn, which is now to be advanced.
    is_new: bool = True


class Mailbox:
    """Takes one conversation's messages in order, each as a new turn or as news for the last one."""

    def __init__(self, runtime: Runtime, id: str, scope: str | None) -> None:
        self.id = checked_name(id, "A conversation's id")
        self.scope = runtime.scope_for(scope)
        self._runtime = runtime

    async def admit(self, message: Message, watcher: Watcher) -> Admitted:
        """Store a message, in its order among this process's others."""
        if not isinstance(message.text, str) or not (message.text.strip() or message.attachments or message.plan):
            raise SurefootError(f"A message is text that is not empty, not {message.text!r:.80}.")
        runtime, store = self._runtime, self._runtime.store
        text = message.text if message.text.strip() or message.plan else "See the attached files."
        key = message.key and ascii([self.scope, self.id, message.key])
        async with _queues.setdefault((asyncio.get_running_loop(), store, self.scope, self.id), asyncio.Lock()):
            while True:
                if key and (run_id := await store.soon(partial(self._known, key, text, message.attachments))):
                    return Admitted(run_id, is_new=False)
                last, state = await store.soon(self._last_turn)
                if state and state.start.has_deps:
                    runtime.require_deps(message.deps, f"Conversation {self.id!r}")
                if state and (posted := self._posted(state, message, key)):
                    # If the run could not go on, as for want of deps, it must not be given the message.
                    await runtime.setup.for_run(runtime.setup, state.start, message.deps)
                    if await in_thread(approvals.post, store, state, *posted):
                        return Admitted(state.id)
                    continue
                try:
                    session = await runtime.begin(
                        text,
                        message.plan,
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

    async def missed(self, run_id: str, text: str) -> bool:
        """Whether a message came a moment too late to steer a run, so that it must be sent again."""
        state = await in_thread(approvals.load, self._runtime.store, run_id)
        text = self._runtime.setup.secrets.scrub(text)
        return state.has_ended and any(each.text == text for each in state.steering[state.heard :])

    def _known(self, key: str, text: str, attachments: Iterable[Any]) -> str | None:
        """The run that already has the message with this key. Raises if that was another message."""
        if (first := self._first_with(key)) is None:
            return None
        runtime = self._runtime
        if not (is_as_stored(runtime, text, first.goal) and are_attached(first, attachments, runtime.setup)):
            raise SurefootError("The conversation has had another message with this key. Use a new key.")
        return first.run_id

    def _first_with(self, key: str) -> e.RunStarted | None:
        """A message that began no turn is given as if it had."""
        store = self._runtime.store
        if run_id := store.keyed(key):
            return RunState(store.load(run_id, limit=1)).start
        for each in store.runs(_RECENT, scope=self.scope, conversation=self.id):
            for event in store.posted(each.id) + store.load(each.id):
                if isinstance(event, e.Steered | e.Decided) and event.message_key == key:
                    return e.RunStarted(
                        run_id=each.id, goal=event.text if isinstance(event, e.Steered) else event.value
                    )
        return None

    def _last_turn(self) -> tuple[Summary | None, RunState | None]:
        store = self._runtime.store
        if not (recent := store.runs(1, scope=self.scope, conversation=self.id)):
            return None, None
        is_over = recent[0].status not in ("running", "waiting")
        state = RunState(store.load(recent[0].id, limit=1)) if is_over else approvals.load(store, recent[0].id)
        state.finish = state.finish or (e.RunFinished(status=recent[0].status) if is_over else None)
        return recent[0], state

    def _posted(self, state: RunState, message: Message, key: str | None) -> tuple[str, e.Event] | None:
        """The event by which the last turn takes this message, if it does. No message is ever an approval."""
        if state.finish or state.cancel or message.attachments or message.plan:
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


def is_as_stored(runtime: Runtime, text: str, stored: str) -> bool:
    """Whether a request that is sent again says what it said at first. That cannot be told if a hook may rewrite it."""
    hooks = runtime.setup.part(Hooks)
    return bool(hooks and hooks.may_change("before_run")) or runtime.setup.secrets.scrub(text) == stored
