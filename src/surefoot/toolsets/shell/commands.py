"""The tools that run a command or a script. Each starts a keeper, and gathers a bounded part of the output."""

import codecs
import os
import pickle
import selectors
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from surefoot.errors import Refused, SurefootError
from surefoot.tools.context import Preview, PreviewContext, ToolContext
from surefoot.tools.faults import clipped
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.previews import AFTER_COMMAND
from surefoot.toolsets.options import require_variable_names, texts
from surefoot.toolsets.shell.keeper import Job
from surefoot.toolsets.shell.sandbox import Sandbox, holding

_INHERITED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "PATH", "HOME", "TMPDIR")
_UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",  # Cached bytecode outlives an edit of the same size made within a second.
}
_BASH = shutil.which("bash", path=os.defpath)
_LAST_WORDS = 1_500
_LONGEST_SHOWN = 400
_LONGEST_ARGUMENT = 131_071  # Linux's limit.


class Finished(TypedDict):
    exit_code: int
    stdout: str
    stderr: str


class Shell:
    """The shell tools of one folder."""

    def __init__(
        self,
        folder: Folder,
        sandbox: Sandbox | None,
        timeout: float,
        output_bytes: int,
        env: Mapping[str, str],
        secrets: Iterable[str],
    ) -> None:
        if os.name != "posix":
            raise SurefootError("The shell tools need Linux or macOS. On Windows, run Surefoot in WSL.")
        if not isinstance(env, Mapping) or not all(isinstance(v, str) and "\0" not in v for v in env.values()):
            raise SurefootError('env must be a table of texts, such as {"CI": "1"}.')
        self._folder = folder
        self._sandbox = sandbox
        self._timeout = timeout
        self._output_bytes = output_bytes
        self._env = dict(env)
        self._secrets = texts("secrets", secrets)
        require_variable_names("env", self._env)
        require_variable_names("secrets", self._secrets)

    def tools(self) -> list[Tool]:
        is_sealed = bool(self._sandbox and not self._sandbox.network)
        where = f" It runs in the folder{', with no network' if is_sealed else ''}. Failure shows only in exit_code."
        made = []
        for function, guarded in ((self.run_command, ["command"]), (self.run_script, ["script"])):
            plain = tool(function, repeatable=True, approval=self._sandbox is None, untrusted=not is_sealed)
            # What can reach the network can be steered by any of its arguments.
            guarded = guarded if is_sealed else list(plain.parameters["properties"])
            made.append(tool(plain, description=plain.description + where, guarded=guarded, preview=self._preview))
        return made

    def _preview(self, arguments: dict[str, Any], context: PreviewContext) -> Preview:
        """The command as one would type it. One that does not fit on a line is also given whole, as the diff."""
        context.notes[AFTER_COMMAND] = True
        typed = shlex.join(arguments["command"]) if "command" in arguments else arguments["script"]
        inputs = {f"${number}": word for number, word in enumerate(arguments.get("args", ()), 1)}
        inputs |= {"stdin": arguments["stdin"]} if arguments["stdin"] else {}
        given = ", ".join(f"{name}={text!r}" for name, text in inputs.items())
        line = f"`{typed}`" + f" with {given}" * bool(given)
        if self._sandbox is None:
            walls = "with NO sandbox"
        else:
            walls = f"in a sandbox with {'the' if self._sandbox.network else 'no'} network"
        is_whole = len(line) <= _LONGEST_SHOWN and "\n" not in line
        summary = f"{clipped(line, _LONGEST_SHOWN)}  (in {self._folder.root}, {walls})"
        return Preview(summary, None if is_whole else "\n".join(filter(None, [typed, given and f"# with {given}"])))

    def run_command(self, command: list[str], stdin: str = "", *, context: ToolContext) -> Finished:
        """Run a program with its arguments, which no shell reads: ["grep", "-r", "--", word]."""
        if not command or not command[0]:
            raise Refused('The command is empty. Give a program and its arguments, such as ["ls", "-l"].')
        # Through the shell's own look-up, so that a missing program reads the same in a sandbox and out of one.
        return self._run('exec -- "$@"' if _BASH else 'exec "$@"', command, stdin, context)

    def run_script(self, script: str, args: Sequence[str] = (), stdin: str = "", *, context: ToolContext) -> Finished:
        """Run a shell script. Never put a value in its text: pass it in args, and write "$1", "$2"."""
        return self._run(script, args, stdin, context)

    def _run(self, script: str, args: Sequence[str], stdin: str, context: ToolContext) -> Finished:
        for word in (script, *args):
            if b"\0" in (data := _bytes(word)) or len(data) > _LONGEST_ARGUMENT:
                raise Refused(
                    f"An argument holds a NUL, or is over {_LONGEST_ARGUMENT:,} bytes. Pass such a value as stdin."
                )
        words = [_BASH or "/bin/sh", "-c", "--", script, "sh", *args]
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        own = self._env | {name: context.secret(name) for name in self._secrets}
        with ExitStack() as files:
            if self._sandbox:
                job = self._sandbox.job(words, _UNATTENDED | inherited | self._sandbox.variables | own, files)
            else:
                job = Job(words, _UNATTENDED | inherited | own, self._folder.root)
            job.stdin = holding(_bytes(stdin), files)
            outcome = run(job, self._timeout, self._output_bytes, context)
        if outcome.exit_code is None:
            cause = "was cancelled" if context.cancelled else f"passed the limit timeout={self._timeout:g} s"
            said = (outcome.stdout[-_LAST_WORDS:] + outcome.stderr[-_LAST_WORDS:]).strip()
            raise SurefootError(f"The command {cause}, and was ended midway. Its last output: {said!r}")
        return Finished(exit_code=outcome.exit_code, stdout=outcome.stdout, stderr=outcome.stderr)


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise Refused(f"{text[error.start]!r} is not valid Unicode. Remove it from the command.") from None


# Starting a keeper, and reading its output

_GLANCE = 0.05  # Seconds between looks at the clock and at cancellation.
_START = f"""
import sys
sys.path.append(sys.argv[1])
import surefoot
sys.path.pop()
from {Job.__module__} import keep
keep(int(sys.argv[2]))
"""


@dataclass(frozen=True)
class Outcome:
    """How a command ended, and what it printed."""

    exit_code: int | None  # None if it was stopped.
    stdout: str
    stderr: str


class _Output:
    """The start and the end of a stream, as errors come last. `show` is given all of it as it comes."""

    def __init__(self, most: int, show: Callable[[str, bool], None]) -> None:
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head_size, self._tail_size = most // 2, most - most // 2
        self._head, self._tail = bytearray(), bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._tail_size or None]
        self._size += len(data)
        self._show(self._decoder.decode(data), False)

    def close(self) -> None:
        self._show(self._decoder.decode(b"", final=True), True)

    def __str__(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} bytes left out: see output_bytes]\n" if missing else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def run(job: Job, timeout: float, output_bytes: int, context: ToolContext) -> Outcome:
    """Run a job under a keeper. It returns only when every process of the command has ended."""
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as report:
        try:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, Path(__file__).parents[3], str(writing)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[writing, job.stdin, *job.handles],
                start_new_session=True,  # A signal to our whole group must leave it to clean up.
            )
        finally:
            os.close(writing)
        with process:
            stdout, stderr = (_Output(output_bytes, partial(context._output, name)) for name in ("stdout", "stderr"))
            _follow(process, job, report.fileno(), (stdout, stderr), time.monotonic() + timeout, context)
        stdout.close()
        stderr.close()
        verdict = report.read().decode()
    if not verdict:  # The engine takes this kind of error to leave the step in doubt.
        raise ConnectionAbortedError(f"The process that watched the command was lost. {str(stderr)[-300:]}".strip())
    return Outcome(int(verdict) if verdict.isdigit() else None, str(stdout), str(stderr))


def _follow(
    process: "subprocess.Popen[bytes]",
    job: Job,
    report: int,
    outputs: tuple[_Output, _Output],
    deadline: float,
    context: ToolContext,
) -> None:
    assert process.stdin and process.stdout and process.stderr
    lifeline = process.stdin.fileno()
    with suppress(BrokenPipeError), open(lifeline, "wb", closefd=False) as pipe:
        pickle.dump(job, pipe)
    with selectors.DefaultSelector() as selector:
        selector.register(report, selectors.EVENT_READ)
        for stream, output in zip((process.stdout, process.stderr), outputs, strict=True):
            selector.register(stream, selectors.EVENT_READ, output)
        is_over = is_stopping = False
        while selector.get_map():
            is_late = context.cancelled or time.monotonic() > deadline
            if is_late and not is_stopping:
                is_stopping = True
                with suppress(BrokenPipeError):
                    os.write(lifeline, b"!")
            ready = selector.select(0 if is_over else _GLANCE)
            for key, _ in ready:
                if key.data and (data := os.read(key.fd, 1 << 20)):
                    key.data.add(data)
                else:
                    selector.unregister(key.fileobj)
            if is_over and (is_late or not ready):  # Something that the keeper could not end may hold the pipes.
                return
            is_over = report not in selector.get_map()
