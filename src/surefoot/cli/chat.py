"""`surefoot chat`: each message is a turn of one conversation, and a line that starts with / is a command."""

import os
import re
import shlex
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from surefoot.attachments import LARGEST, Attachment, read_attachment
from surefoot.cli.allowances import Allowances
from surefoot.cli.app import Status
from surefoot.cli.attaching import attachments_of, standard_input
from surefoot.cli.driver import Conclusion, Driver, report_turn, report_undo, tell_story
from surefoot.cli.editor import COMMANDS, KEYS, Editor
from surefoot.cli.invocation import Invocation
from surefoot.cli.rules import SHELL_TOOLS
from surefoot.engine.runner import undoable, why_it_stays
from surefoot.engine.threads import keys_under_way
from surefoot.errors import SurefootError
from surefoot.narration import answer_title
from surefoot.run import Run
from surefoot.runtime import runtime_of
from surefoot.text import decode
from surefoot.util.english import counted, suggest
from surefoot.values.preview import clip, preview

_REMEMBERED = 500  # Earlier messages that the editor can bring back.
_COMMAND_SECONDS, _TOOL_SECONDS = 2, 0.3  # For each to stop.
_RECAP = 300  # Characters of the last turn's message and answer.


class Chat:
    """One sitting at a conversation."""

    def __init__(self, invocation: Invocation, editor: Editor, conversation: str | None, continues: bool) -> None:
        self._invocation = invocation
        self._streams = invocation.streams
        self._editor = editor
        self._allowances = Allowances("this chat")
        self._files: list[Attachment] = []  # For the next message.
        self._resumed: str | None = None  # The turn that /show and /undo are about, if it is not the last.
        store = runtime_of(invocation.reader()).store
        if continues:
            if not (found := store.conversations(invocation.own_scope, 1)):
                raise SurefootError(f"{store.name} has no conversation to continue. Begin one with: surefoot chat")
            conversation = found[0].id
        earlier = store.runs(_REMEMBERED, scope=invocation.own_scope)
        editor.remember(list(dict.fromkeys(run.goal for run in earlier if run.goal))[::-1])
        if last := None if conversation is None else invocation.last_turn(conversation):
            invocation.follow(last)
        self._agent = invocation.agent()
        runtime_of(self._agent).setup.check_models()
        self._conversation = self._agent.conversation(conversation or _new_id(), scope=invocation.scope)

    def talk(self, message: str | None, paths: list[str]) -> Status:
        """Take messages until the person leaves. With no terminal, the status is that of the worst turn."""
        streams = self._streams
        self._files = attachments_of(paths, streams, takes_piped=bool(message))
        messages = [message] if message else []
        if not (streams.can_ask or message or "-" in paths):
            messages = decode(standard_input(streams, waits=False)).splitlines()
        elif not streams.can_ask:
            streams.take_keyboard()
        if not streams.can_ask and not any(map(str.strip, messages)):
            raise SurefootError("There is no terminal and no message. Give a MESSAGE, or pipe in one to a line.")
        self._greet()
        status = Status.DONE
        with suppress(EOFError):
            for each in messages:
                if (status := max(status, self._take(each))) == Status.INTERRUPTED and not streams.can_ask:
                    break
            while streams.can_ask:
                self._take(self._read())
                streams.say()
        if self._last_turn() and self._invocation.store != ":memory:":
            streams.say(f"Go on with: {self._command_to_continue()}", "dim")
        return Status.DONE if streams.can_ask else status

    def _greet(self) -> None:
        setup, folder = runtime_of(self._agent).setup, self._invocation.settings().get("dir")
        tools = counted(len(list(setup.catalog)), "tool") + (f" in {folder}" if folder else "")
        model = setup.models.chain("planner")[0].model
        self._note(f"Chatting with {model.name}, with {tools}.{' /help lists the commands.' * self._streams.can_ask}")
        if last := self._last_turn():
            self._recap(last)
        _ = model.sees  # This imports its provider's library, which takes a second, while the person types.

    def _recap(self, last: Run) -> None:
        self._note(f"This continues after turn {last._state.start.turn}: {clip(last.goal, _RECAP)}")
        if last.status == "done":
            self._note(f"{answer_title(last._state)}: {preview(last.answer, _RECAP)}")
        elif last.status in ("waiting", "running"):
            self._note("That turn is not finished. /resume goes on with it, and /undo stops it.", "yellow")

    def _note(self, text: str, style: str = "dim") -> None:
        self._streams.quote(text, "", style=style)

    def _command_to_continue(self) -> str:
        scope = self._invocation.scope
        flags = ["--conversation", self._conversation.id, *(["--scope", scope] if scope else [])]
        return self._invocation.command_line("chat", shlex.join(flags))

    def _read(self) -> str:
        try:
            return self._editor.read()
        except KeyboardInterrupt:
            self._note("To leave, press Ctrl-D.")
            return ""

    def _take(self, line: str) -> Status:
        """Act on one message or command. An error ends neither the chat nor its conversation."""
        try:
            if line.strip() in ("exit", "quit"):
                raise EOFError
            with self._streams.holding_keys():
                if command := re.fullmatch(r"(/[a-z]+)(?:\s+(.*))?", line.strip(), re.DOTALL):
                    return self._obey(command[1], command[2] or "")
                return self._send(line) if line.strip() else Status.DONE
        except SurefootError as error:
            self._streams.say_error(error)
            return Status.BAD_INPUT
        except KeyboardInterrupt:
            return Status.INTERRUPTED

    # Turns

    def _last_turn(self, *statuses: str) -> Run | None:
        own = self._conversation
        found = runtime_of(self._agent).runs(1, scope=own.scope, conversation=own.id, statuses=statuses)
        return found[0] if found else None

    def _send(self, message: str) -> Status:
        files, self._files, self._resumed = self._files, [], None
        return self._drive(lambda: self._conversation.send(message, attachments=files), report_turn)

    def _drive(self, begin: Callable[[], Run], conclude: Conclusion) -> Status:
        """Ctrl-C cancels the turn. Were it only left, the next message would have it finished first."""
        driver, before = Driver(self._invocation, self._agent, chat=self._allowances), self._last_turn()
        try:
            run = driver.advance(begin)
        except KeyboardInterrupt:
            self._streams.say()
            last = self._last_turn()
            if run_id := last.id if last and not (before and before.id == last.id) else driver.display.run_id:
                _let_tools_stop(self._agent.get(run_id))
                stopped = self._agent.cancel(run_id)
                self._note(f"Stopped. {stopped.error or ''}", "yellow")
                if any(step.changes and step.finished for step in stopped._state.steps.values()):
                    self._note("The changes that it had made stand. /undo takes them back.", "yellow")
            return Status.INTERRUPTED
        finally:
            driver.display.close()
        status = conclude(self._invocation, run, driver.seen)
        if self._streams.can_ask and not run._state.is_over:
            self._note("Or type /resume here.")
        return status

    # Commands

    def _obey(self, name: str, rest: str) -> Status:
        if name not in COMMANDS:
            raise SurefootError(f"There is no command {name}.{suggest(name, COMMANDS, 'There are')}")
        if bool(rest) != (name == "/attach"):
            raise SurefootError(f"{name} takes {'nothing after it' if rest else 'the path of a file'}.")
        if name in ("/show", "/undo", "/resume"):
            return self._about_last_turn(name)
        match name:
            case "/exit":
                raise EOFError
            case "/attach":
                self._files.append(read_attachment(_path_in(rest), LARGEST))
                self._note(f"Your next message has: {', '.join(file.name for file in self._files)}")
            case "/new":
                runtime, self._resumed = runtime_of(self._agent), None
                instructions = self._invocation.instructions(self._invocation.settings())
                runtime.setup = replace(runtime.setup, instructions=instructions)
                self._conversation = self._agent.conversation(_new_id(), scope=self._conversation.scope)
                self._note("This is a new conversation, with the same tools.")
            case "/allowed" | "/revoke":
                if name == "/revoke":
                    self._allowances.granted.clear()
                self._note("Until this chat ends:" if self._allowances.granted else "Nothing is always allowed.", "")
                for each in self._allowances.granted:
                    self._streams.quote(each.words, "  - ")
            case "/help":
                for each_name, meaning in COMMANDS.items():
                    self._streams.quote(meaning, f"  {each_name:<10}")
                self._note(KEYS, "")
        return Status.DONE

    def _about_last_turn(self, name: str) -> Status:
        if not (last := self._last_turn()):
            raise SurefootError("This conversation has had no turn yet.")
        if name == "/resume":
            return self._resume(last)
        turn = self._agent.get(self._resumed) if self._resumed else last
        if name == "/undo":
            return self._undo(turn) if not turn._state.is_over or self._can_undo(turn) else self._offer_undo()
        tell_story(self._invocation, self._agent, turn)
        return Status.DONE

    def _undo(self, turn: Run) -> Status:
        return self._drive(lambda: self._agent.undo(turn.id), report_undo)

    def _can_undo(self, turn: Run) -> bool:
        """A change that no undo can take back counts only until an undo has said so."""
        state, catalog = turn._state, runtime_of(self._agent).setup.catalog
        return bool(state.unsettled()) or any(
            step.undo is None or not (step.undo == "done" or why_it_stays(step, catalog.named(step.call.tool)))
            for step in undoable(state)
        )

    def _offer_undo(self) -> Status:
        """The person may not have another turn in mind, so it takes a yes."""
        own = self._conversation
        turns = runtime_of(self._agent).runs(None, scope=own.scope, conversation=own.id)
        if not (turn := next(filter(self._can_undo, turns), None)):
            self._note("No turn of this conversation has a change left to undo.")
            return Status.DONE
        which = f"turn {turn._state.start.turn}: {clip(turn.goal, _RECAP)}"
        self._note(f"The last turn has nothing to undo. The latest that has is {which}", "yellow")
        if not self._streams.can_ask:
            self._note(f"To undo it: {self._invocation.command_line('undo', turn.id)}")
            return Status.DONE
        self._streams.before_asking()
        return self._undo(turn) if self._streams.confirm("undo that turn") else Status.DONE

    def _resume(self, last: Run) -> Status:
        if not (turn := self._last_turn("waiting", "running") if last._state.is_over else last):
            raise SurefootError("No turn of this conversation waits, or was cut short.")
        if turn.id != last.id:
            self._note(f"This goes on with turn {turn._state.start.turn}: {clip(turn.goal, _RECAP)}")
        self._resumed = turn.id
        return self._drive(lambda: self._agent.resume(turn.id), report_turn)


def _let_tools_stop(run: Run) -> None:
    """A command is sure to end soon, and must not be said to run still. Any other function may never notice."""
    has_command = any(step.tool in SHELL_TOOLS and step.status != "done" for step in run.steps)
    deadline = time.monotonic() + (_COMMAND_SECONDS if has_command else _TOOL_SECONDS)
    while keys_under_way() and time.monotonic() < deadline:
        time.sleep(0.02)


def _new_id() -> str:
    return f"chat-{uuid.uuid4().hex[:8]}"


def _path_in(typed: str) -> str:
    """A file that is dropped on a terminal comes quoted as for a shell."""
    with suppress(ValueError):
        if not os.path.lexists(typed) and len(words := shlex.split(typed)) == 1:
            typed = words[0]
    return os.path.expanduser(typed)
