"""The chat's line editor. It imports nothing of the engine, so that it can take input while that loads."""

import asyncio
import textwrap
import threading
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

from surefoot.cli.streams import Streams

COMMANDS = {
    "/attach": "FILE goes with your next message",
    "/show": "the last turn's plan, steps and answer",
    "/undo": "take back the latest turn that has changes",
    "/resume": "go on with the latest turn that waits or was cut short",
    "/allowed": "list what is always allowed",
    "/revoke": "allow nothing always",
    "/new": "begin another conversation",
    "/help": "this list",
    "/exit": "leave, as does Ctrl-D",
}
KEYS = (
    "Enter sends. Alt-Enter, or \\ before Enter, adds a line. Up and Ctrl-R find earlier messages, "
    "Ctrl-X Ctrl-E opens $EDITOR, and Ctrl-C stops a turn."
)
_STYLES = {"dim": "ansibrightblack", "yellow": "ansiyellow", "red": "ansired"}


class _History(InMemoryHistory):
    """Earlier messages come from the store, so no other file holds them. They arrive after the editor has opened."""

    is_filled = False

    async def load(self) -> AsyncGenerator[str, None]:
        while not self.is_filled:
            await asyncio.sleep(0.02)
        async for message in super().load():
            yield message


class _Completer(Completer):
    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word, space, rest = document.text_before_cursor.partition(" ")
        if word == "/attach" and space:
            yield from PathCompleter(expanduser=True).get_completions(Document(rest), complete_event)
        elif word.startswith("/") and not space:
            names = (name for name in COMMANDS if name.startswith(word))
            yield from (Completion(name, -len(word)) for name in names)


def _keys() -> KeyBindings:
    keys, is_typing = KeyBindings(), has_focus("DEFAULT_BUFFER")

    @keys.add("enter", filter=is_typing)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter", filter=is_typing)
    def add_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


class Editor:
    """Reads messages. If it `opens`, the first is read on a thread, and what is said meanwhile stands above it."""

    def __init__(self, streams: Streams, opens: bool) -> None:
        self._streams = streams
        self._history = _History()
        self._above: list[tuple[str, str]] = []  # Lines, with their styles.
        self._drawn = 0  # How many of those.
        self._lock = threading.RLock()
        self._first: Future[str] | None = None
        if streams.is_terminal:
            streams.before_asking = self._set_keys_aside
            if opens:
                self._open()

    @cached_property
    def _session(self) -> PromptSession[str]:
        output = create_output(self._streams.err)
        vars(output)["enable_cpr"] = False  # Or a terminal that does not report its cursor would delay each message.
        return PromptSession(
            self._prompt,
            multiline=True,
            prompt_continuation="  ",
            history=self._history,
            completer=_Completer(),
            complete_style=CompleteStyle.READLINE_LIKE,
            complete_while_typing=False,
            enable_open_in_editor=True,
            enable_suspend=True,
            key_bindings=_keys(),
            input=create_input(),
            output=output,
        )

    def remember(self, messages: list[str]) -> None:
        """Give the history its earlier messages, oldest first."""
        self._history._storage[:0] = messages
        self._history.is_filled = True

    def read(self) -> str:
        """The next message. Raises KeyboardInterrupt at Ctrl-C, and EOFError at Ctrl-D."""
        if not self._streams.is_terminal:
            return self._streams.ask(">")
        try:
            return self._first.result() if self._first else self._session.prompt()
        except KeyboardInterrupt:
            self._session.default_buffer.append_to_history()  # Up brings back what was dropped.
            raise
        finally:
            self.close()

    def close(self) -> None:
        """End the reading on a thread, if that still goes on, so that the terminal is as it was."""
        if first := self._first:
            if loop := self._session.app.loop:
                with suppress(RuntimeError):  # It has just ended.
                    loop.call_soon_threadsafe(self._stop)
            first.exception()
        self._first = None

    def _stop(self) -> None:
        if self._session.app.is_running and not self._session.app.is_done:
            self._session.app.exit(result="")

    def _set_keys_aside(self) -> None:
        """What was typed during a turn is for the next message. It must not answer a request that is yet unseen."""
        with (source := self._session.input).raw_mode():
            while keys := source.read_keys():
                store_typeahead(source, keys)

    # The first message

    def _open(self) -> None:
        first, is_up = Future[str](), threading.Event()
        self._first, self._streams.relay = first, self._say_above
        self._session.app.after_render += lambda _: is_up.set()
        first.add_done_callback(lambda _: is_up.set())
        threading.Thread(target=self._read_into, args=[first], name="surefoot-editor", daemon=True).start()
        is_up.wait()  # Imports would slow it down.

    def _read_into(self, first: Future[str]) -> None:
        try:
            try:
                message = self._session.prompt()
            finally:
                with self._lock:
                    self._streams.relay = None
                    for line in self._above[self._drawn :]:
                        self._streams.say(*line)
                    self._above = []
            first.set_result(message)
        except BaseException as error:
            first.set_exception(error)

    def _say_above(self, line: str, style: str) -> None:
        with self._lock:
            if self._streams.relay is None:
                self._streams.say(line, style)
            else:
                self._above.append((line, style))
                self._session.app.invalidate()

    def _prompt(self) -> StyleAndTextTuples:
        """What has been said stands above it, as far as that leaves room to type. The rest is said afterwards."""
        screen, rows = self._session.output.get_size(), list[tuple[str, str]]()
        with self._lock:
            self._drawn = 0
            for line, style in self._above:
                pieces = textwrap.wrap(line, max(screen.columns, 1)) or [""]
                if len(rows) + len(pieces) > screen.rows * 2 // 3:
                    break
                rows += [(_STYLES.get(style, ""), f"{piece}\n") for piece in pieces]
                self._drawn += 1
        return [*rows, ("bold", "> ")]
