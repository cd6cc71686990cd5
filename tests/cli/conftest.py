import io
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from mock_provider import MockProvider
from terminal import Terminal

from surefoot.cli import main
from surefoot.models.providers import KEY_VARIABLES


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def is_one_line_error(self, *words):
        assert (self.status, self.out) == (2, ""), self
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        assert all(word in self.err for word in words), self.err
        return True


class _Screen(io.StringIO):
    def isatty(self):
        return True


class Shell:
    """The command, in a folder of its own that holds the tools file `shop.py`."""

    def __init__(self, monkeypatch, stack):
        self._monkeypatch = monkeypatch
        self._stack = stack

    def __call__(self, *arguments, stdin=b"", typed=None):
        """In this process. With `typed`, a list of lines, it is at a terminal."""
        out, err = (io.StringIO(), io.StringIO()) if typed is None else (_Screen(), _Screen())
        keys = io.TextIOWrapper(io.BytesIO(stdin)) if typed is None else _Screen("".join(f"{key}\n" for key in typed))
        self._monkeypatch.setattr(sys, "stdin", keys)
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main(arguments)
        return Result(ended.value.code, out.getvalue(), err.getvalue())

    def run_plan(self, text, *flags, **options):
        Path("plan.py").write_text(text, encoding="utf-8")
        return self("run", "--plan", "plan.py", "--tools", "shop.py", *flags, **options)

    def waiting(self, text, *flags):
        """The id of a run that has come to wait."""
        result = self.run_plan(text, "--json", *flags)
        assert result.status == 3, result
        return result.json["id"]

    @property
    def latest(self):
        return self("show", self("runs", "--json").json[0]["id"], "--json").json

    @property
    def ledger(self):
        return Path("ledger.txt").read_text().splitlines() if Path("ledger.txt").exists() else []

    def model(self, *script):
        """A provider with these replies, under the name `openai-chat:mock-1`."""
        provider = self._stack.enter_context(MockProvider("openai-chat", list(script)))
        for name, value in provider.env.items():
            self._monkeypatch.setenv(name, value)
        return provider

    def editor(self, *texts):
        """An editor that saves these texts in turn, and adds what it was shown to `shown.txt`."""
        Path("edits.json").write_text(json.dumps(texts))
        Path("my editor.py").write_text(
            "import json, sys\n"
            "first, *rest = json.load(open('edits.json'))\n"
            "open('edits.json', 'w').write(json.dumps(rest))\n"
            "open('shown.txt', 'a').write(open(sys.argv[1]).read())\n"
            "open(sys.argv[1], 'w').write(first)\n"
        )
        self._monkeypatch.setenv("EDITOR", f"'{sys.executable}' -S 'my editor.py'")

    def terminal(self, *arguments, **options):
        """In a process of its own, at a real terminal."""
        if os.name != "posix":
            pytest.skip("needs a pseudo-terminal")
        return self._stack.enter_context(closing(Terminal(*arguments, **options)))

    def start(self, *arguments, **streams):
        """In a process of its own, which hears Ctrl-C even if the tests run in the background."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        ignored = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            process = subprocess.Popen([sys.executable, "-m", "surefoot", *arguments], text=True, **pipes | streams)
        finally:
            signal.signal(signal.SIGINT, ignored)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def surefoot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    ours = (name for name in os.environ if name.startswith("SUREFOOT_") and not name.startswith("SUREFOOT_TEST"))
    for name in (*KEY_VARIABLES, *ours, "VISUAL", *(name for name in os.environ if "_BASE_URL" in name)):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"TERM": "xterm", "COLUMNS": "100", "LINES": "24", "LOGNAME": "ada"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    shutil.copy(Path(__file__).with_name("sample_tools.py"), "shop.py")
    with ExitStack() as stack:
        yield Shell(monkeypatch, stack)
