"""The command's two outputs: stdout for what was asked for, and stderr for all else."""

import codecs
import io
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from surefoot.errors import Faults, SurefootError
from surefoot.formatting import json_text, lines_of, visible
from surefoot.text import decode, read_text

if TYPE_CHECKING:
    from rich.console import Console

_LONGEST_PRINT = 65_536  # Characters of a tool's output that may wait for the end of their line.
_MARGIN = re.compile(r"^ {0,12}(?:[0-9]{0,6} ?\| |[0-9]{1,6}  )?")


class Streams:
    """Writes to stdout (`put`) and stderr (`say`), with control characters escaped."""

    def __init__(self, out: TextIO, err: TextIO) -> None:
        self.out = out
        self.err = err
        self._lock = threading.RLock()
        self.is_terminal = err.isatty() and os.environ.get("TERM") != "dumb"
        self.can_ask = err.isatty() and sys.stdin is not None and sys.stdin.isatty()
        # It takes a line and its style. A live display or an open editor must be the only one to write.
        self.relay: Callable[[str, str], None] | None = None
        self.before_asking: Callable[[], None] = self._drop_keys
        self._holds_keys = False

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self.err, force_terminal=True, markup=False, emoji=False, highlight=False)

    def take_keyboard(self) -> None:
        """Read from the terminal from now on, if there is one, in place of a pipe that has been read."""
        with suppress(OSError, AttributeError), open(os.ttyname(self.err.fileno())) as terminal:
            os.dup2(terminal.fileno(), 0)
            self.can_ask = True

    @contextmanager
    def holding_keys(self, holds: bool = True) -> Iterator[None]:
        """Keep keys for the next prompt as they are typed. An echo would move a live display, and Ctrl-D would be lost.

        Within it, `holds=False` lets a person type a line.
        """
        was_held = self._holds_keys
        self._hold_keys(holds)
        try:
            yield
        finally:
            self._hold_keys(was_held)

    def _hold_keys(self, holds: bool) -> None:
        if holds == self._holds_keys or (terminal := self._own_terminal()) is None:
            return
        if not (self.out.isatty() or self.out.seekable()):
            return  # The next program in a pipe may take the keys, and would put back the mode that it found.
        import termios
        import tty

        by_lines = termios.ECHO | termios.ICANON
        with suppress(termios.error):  # The terminal is gone.
            mode = termios.tcgetattr(terminal)
            if holds and mode[tty.LFLAG] & by_lines != by_lines:
                return  # Another program has the keys.
            mode[tty.LFLAG] = mode[tty.LFLAG] & ~by_lines if holds else mode[tty.LFLAG] | by_lines
            self._holds_keys = holds
            for number in (signal.SIGTERM, signal.SIGTSTP):
                is_ours = signal.getsignal(number) in (signal.SIG_DFL, self._let_go)
                if is_ours and threading.current_thread() is threading.main_thread():
                    signal.signal(number, self._let_go if holds else signal.SIG_DFL)
            termios.tcsetattr(terminal, termios.TCSANOW, mode)

    def _let_go(self, number: int, _: object) -> None:
        """End or stop as the signal asks, with the terminal as it was. Not every shell puts it right."""
        with self.holding_keys(False):
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def _drop_keys(self) -> None:
        """What was typed before a request was shown must not answer it."""
        if (terminal := self._own_terminal()) is not None:
            import termios

            termios.tcflush(terminal, termios.TCIFLUSH)

    def _own_terminal(self) -> int | None:
        """None in the background, where changing the terminal would stop the process, and on Windows."""
        with suppress(OSError, ValueError):
            if sys.platform != "win32" and os.tcgetpgrp(self.err.fileno()) == os.getpgrp():
                return self.err.fileno()
        return None

    # Stderr

    def say(self, line: str = "", style: str = "") -> None:
        if relay := self.relay:
            relay(visible(line), style)
        else:
            self._write(visible(line), style)

    def say_error(self, error: SurefootError) -> None:
        for line in str(error).split("\n") if isinstance(error, Faults) else [error]:
            self.say(f"error: {line}", "red")

    def _write(self, text: str, style: str = "", end: str = "\n") -> None:
        """Write to stderr. A run goes on even if nobody reads its progress any more."""
        with self._lock, suppress(OSError, ValueError):
            if style and self.is_terminal:
                self.console.out(text, style=style, end=end)
            else:
                self.err.write(text + end)
                self.err.flush()

    def quote(self, text: str, margin: str, style: str = "") -> None:
        """Say a line behind a margin, folded so that no part of it can pass for a line of its own."""
        for line in self._behind(margin, text) if self.is_terminal else [margin + text]:
            self.say(line, style)

    def _behind(self, margin: str, text: str) -> list[str]:
        first, *rest = folded(visible(text), self.console.width - len(margin))
        return [margin + first, *(" " * len(margin) + piece for piece in rest)]

    def show_plan(self, text: str) -> None:
        for margin, line in numbered(text):
            self.quote(line, margin)

    def ask(self, prompt: str) -> str:
        """Prompt for a line. Raises EOFError at Ctrl-D."""
        self._write("\n".join(lines_of(prompt)), "bold", end=" ")
        if not (line := sys.stdin.readline()):
            self.say()
            raise EOFError
        return line.strip()

    def confirm(self, yes: str, no: str = "go back") -> bool:
        return self.ask(f"[y] {yes}  [n] {no}:").lower() in ("y", "yes")

    # Stdout

    def put(self, line: str = "") -> None:
        self._emit(visible(line))

    def put_folded(self, line: str) -> None:
        """At a terminal, a long line goes on below its indent, or below the start of a plan's line or of a change."""
        text = _MARGIN.sub("", line)
        for each in self._behind(line.removesuffix(text), text) if self.out.isatty() else [line]:
            self.put(each)

    def put_json(self, data: Any) -> None:
        self._emit(json_text(data))

    def put_value(self, value: Any) -> None:
        """Print as JSON a value that may hold dates, bytes and the like."""
        from surefoot.values.codec import readable

        self.put_json(readable(value))

    def put_answer(self, answer: Any, is_markdown: bool = False) -> None:
        """A program gets text as it is, and all else as JSON. A terminal gets rows as a table, and may get Markdown."""
        from surefoot.values.codec import readable

        data = answer if isinstance(answer, str) else readable(answer)
        if self.out.isatty() and os.environ.get("TERM") != "dumb":
            from surefoot.cli import rendering

            if is_markdown if isinstance(data, str) else rendering.are_rows(data):
                return self._emit(rendering.for_terminal(data))
        return self.put_text(answer) if isinstance(answer, str) else self.put_json(data)

    def put_text(self, text: str) -> None:
        """Print text. It is escaped for a terminal, and a program gets it as it is."""
        self._emit("\n".join(lines_of(text)) if self.out.isatty() else text.removesuffix("\n"))

    def _emit(self, text: str) -> None:
        try:
            self.out.write(f"{text}\n")
            self.out.flush()
        except OSError as error:
            with open(os.devnull, "w") as nowhere:  # What is left in the buffer must not fail again at exit.
                os.dup2(nowhere.fileno(), self.out.fileno())
            if not isinstance(error, BrokenPipeError):
                raise SurefootError(f"Cannot write the output: {error.strerror}. Send it elsewhere.") from None


def read_plan(source: str) -> str:
    """The text of a file, or for - of standard input."""
    if source != "-":
        return read_text(os.path.expanduser(source))
    try:
        return decode(sys.stdin.buffer.read() if sys.stdin else b"")
    except SurefootError as error:
        raise SurefootError(f"Cannot read the plan on standard input: {error}") from None


def folded(line: str, width: int) -> list[str]:
    """Broken after spaces, and within a word only if no row holds it. No character is dropped, not even a space."""
    from rich.cells import cell_len, chop_cells

    rows, width = [""], max(width, 2)
    for word in re.findall(r"[^ ]+ ?| ", line):
        if cell_len(rows[-1] + word) <= width:
            rows[-1] += word
        elif cell_len(word.rstrip(" ")) <= width and rows[-1]:
            rows += chop_cells(word, width)
        else:
            rows[-1:] = chop_cells(rows[-1] + word, width)
    return rows


def numbered(text: str) -> list[tuple[str, str]]:
    """A plan's lines, each with its margin."""
    lines = lines_of(text)
    return [(f"  {number:>{len(str(len(lines)))}} | ", line) for number, line in enumerate(lines, 1)]


class _Prints(io.RawIOBase):
    """What tools print, passed on as whole, harmless lines."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._lock = threading.RLock()
        self._unfinished = ""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        with self._lock:
            *lines, self._unfinished = (self._unfinished + self._decoder.decode(bytes(data))).split("\n")
            for line in lines:
                self._streams.say(line.removesuffix("\r").expandtabs(4))
            if len(self._unfinished) > _LONGEST_PRINT:
                self.finish()
        return len(data)

    def finish(self) -> None:
        with self._lock:
            if self._unfinished:
                self._streams.say(self._unfinished)
            self._unfinished = ""


@contextmanager
def open_streams() -> Iterator[Streams]:
    """Open the command's Streams. Inside this block, nothing else can reach stdout."""
    streams = Streams(_reserve_stdout(), sys.stderr or io.StringIO())
    prints = _Prints(streams)
    stand_in = io.TextIOWrapper(prints, "utf-8", "backslashreplace", write_through=True)  # type: ignore[type-var]
    try:
        with redirect_stdout(stand_in), redirect_stderr(stand_in):
            yield streams
    finally:
        prints.finish()


def _reserve_stdout() -> TextIO:
    """A private handle on stdout, with descriptor 1 pointed at stderr.

    Child processes and C code write to descriptor 1. It is never given back, as a tool may outlive its run.
    """
    real = sys.__stdout__
    if real is None or sys.__stderr__ is None or sys.stdout is not real:
        return sys.stdout or io.StringIO()
    encoding = real.encoding if real.isatty() else "utf-8"
    reserved = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace", newline="")
    os.dup2(2, 1)
    return reserved


class _Warnings(logging.Handler):
    def __init__(self, streams: Streams) -> None:
        super().__init__(logging.WARNING)
        self._streams = streams

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "surefoot.tables":  # Those are the run's notes, which stand beside its answer.
            self._streams.say(record.getMessage())


@contextmanager
def warnings_to(streams: Streams) -> Iterator[None]:
    """Send Surefoot's logged warnings to stderr, once each, however a tools file has set up logging."""
    logger, handler = logging.getLogger("surefoot"), _Warnings(streams)
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated
