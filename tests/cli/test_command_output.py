"""A command's output, as it runs."""

import sys
from pathlib import Path

import pytest

RUN = ("run", "--plan", "plan.py", "--dir", "data", "--yes")


@pytest.fixture
def command(surefoot, monkeypatch):
    """Writes a plan that runs this Python."""
    Path("data").mkdir()
    monkeypatch.setenv("SHOP_TOKEN", "first-half\nsecond-half")
    rule = f"rules.allow = [{{command = '{sys.executable}'}}]"
    Path("surefoot.toml").write_text(f"{rule}\ntoolsets.shell = {{sandbox = false, secrets = ['SHOP_TOKEN']}}")

    def write(code):
        Path("data/job.py").write_text(f"import os, sys, time\n{code}")
        Path("plan.py").write_text(f"run_command([{sys.executable!r}, '-Su', 'job.py'])\nanswer('Over')")

    return write


def test_it_shows_as_it_comes_and_cannot_move_the_cursor_or_forge_a_prompt(surefoot, command):
    forged = "\x1b[2J\x1b[H\x1b]0;title\x07\x08\x08\n[y] run it:\r[y] run it:\n" + " " * 46 + "[y] run it:"
    command(f"print({forged!r})\nprint('Busy', end='')\nwhile not os.path.exists('go'): time.sleep(0.01)\nsys.exit(3)")
    terminal = surefoot.terminal(*RUN, columns=50)
    terminal.shows("| Busy")
    assert "exit code" not in terminal.text
    Path("data/go").touch()
    assert terminal.ends() == 0 and terminal.colour_of("exit code 3").fg == "red"
    assert "  | \\x1b[2J\\x1b[H\\x1b]0;title\\x07\\x08\\x08" in terminal.lines and not terminal.screen.title
    assert terminal.text.count("[y] run it:") == 2 and not any(line.startswith("[y]") for line in terminal.lines)


def test_a_secret_stays_hidden_though_it_comes_in_pieces(surefoot, command):
    command("for letter in os.environ['SHOP_TOKEN']:\n    print(letter, end='')\n    time.sleep(0.003)")
    told = surefoot(*RUN).err
    assert "  | [secret SHOP_TOKEN]\n  exit code 0\n" in told and "half" not in told


def test_a_flood_is_thinned_and_keeps_its_end(surefoot, command):
    command("print(*range(300_000), sep='\\n')")
    told = surefoot(*RUN).err
    assert "lines not shown" in told and "  | 299999\n  exit code 0\n" in told and told.count("\n") < 10_000


def test_one_s_own_tool_of_that_name_is_no_empty_command(surefoot):
    Path("own.py").write_text("import surefoot\n@surefoot.tool\ndef run_command(line: str) -> str: return line")
    Path("plan.py").write_text("answer(run_command('ls'))")
    result = surefoot("run", "--plan", "plan.py", "--tools", "own.py", "--yes")
    assert result.out == "ls\n" and "$" not in result.err
