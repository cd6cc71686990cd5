"""The tools that run a command or a script."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

from typing_extensions import TypedDict

from surefoot.errors import Refused, SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.folder.options import require_variable_names, texts
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.shell.keeper import Job
from surefoot.toolsets.shell.running import holding, run
from surefoot.toolsets.shell.sandbox import Sandbox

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
_LONGEST_ARGUMENT = 131_071  # Linux's limit.


class Finished(TypedDict):
    exit_code: int
    stdout: str
    stderr: str


class Shell:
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
            made.append(tool(plain, description=plain.description + where, guarded=guarded))
        return made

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
