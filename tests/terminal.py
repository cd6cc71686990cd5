"""The command in a real pseudo-terminal, with what it draws put on an emulated screen."""

import os
import select
import subprocess
import sys

import pyte
from support import until

# It makes the terminal its own, as a shell would, so that Ctrl-C comes as a signal.
_START = """
import fcntl, os, signal, sys, termios
os.setsid()
fcntl.ioctl(2, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.executable, [sys.executable, "-m", "surefoot", *sys.argv[1:]])
"""


class Terminal:
    def __init__(self, *arguments, columns=100, rows=200, term="xterm-256color", **streams):
        import termios

        self._outer, inner = os.openpty()
        termios.tcsetwinsize(inner, (rows, columns))
        self.screen, self._rows = pyte.Screen(columns, rows), [""] * rows
        self._stream = pyte.ByteStream(self.screen)
        env = os.environ | {"TERM": term, "COLUMNS": str(columns), "LINES": str(rows)}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner) | streams
        self.process = subprocess.Popen([sys.executable, "-S", "-c", _START, *arguments], env=env, **streams)
        self._inner = inner

    @property
    def lines(self):
        while select.select([self._outer], [], [], 0)[0]:
            self._stream.feed(os.read(self._outer, 65_536))
        while self.screen.dirty:
            row = self.screen.buffer[number := self.screen.dirty.pop()]
            self._rows[number] = "".join(row[column].data for column in range(max(row, default=-1) + 1)).rstrip()
        return "\n".join(self._rows).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    def _until(self, condition):
        try:
            until(lambda: condition() or self.process.poll() is not None, 60)
        finally:
            assert condition(), self.text

    def shows(self, words, times=1):
        self._until(lambda: self.text.count(words) >= times)

    def waits_at(self, prompt):
        self._until(lambda: self.lines[-1] == prompt or (len(prompt) > 1 and self.lines[-1].endswith(prompt)))

    def press(self, keys):
        os.write(self._outer, keys.encode())

    def answer(self, prompt, words):
        """Type a line once the prompt is up, and see it taken."""
        self.waits_at(prompt)
        before = self.lines
        self.press(f"{words}\r")
        self._until(lambda: self.lines != before)

    def say(self, words):
        self.answer(">", words)

    @property
    def echoes(self):
        import termios

        return bool(termios.tcgetattr(self._outer)[3] & termios.ECHO)

    def reset(self):
        """As a shell does when a job stops."""
        import termios

        mode = termios.tcgetattr(self._outer)
        mode[3] |= termios.ECHO | termios.ICANON
        termios.tcsetattr(self._outer, termios.TCSANOW, mode)

    def colour_of(self, words):
        row = next(number for number, line in enumerate(self.lines) if words in line)
        return self.screen.buffer[row][self.lines[row].index(words)]

    def ends(self):
        self._until(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._outer)
        os.close(self._inner)
