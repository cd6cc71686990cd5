"""What only a real process shows: descriptors, signals and a real terminal."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from mock_provider import Reply
from support import until

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")
RUN = ("run", "--plan", "plan.py", "--tools", "shop.py")


def test_help_loads_neither_the_engine_nor_rich():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "surefoot", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}
    assert "resume" in trace.stdout and "typer" in loaded
    assert not loaded & {"surefoot.agent", "rich", "asyncio", "pydantic"}


def test_what_a_tool_prints_goes_to_stderr(surefoot):
    Path("plan.py").write_text("answer(chatter())")
    out, err = surefoot.start(*RUN, "--json").communicate()
    assert json.loads(out)["answer"] == 7
    assert all(f"from {way}" in err for way in ("print", "the buffer", "the descriptor", "a child"))
    assert "\x1b" not in err


def test_a_reader_that_leaves_does_not_stop_the_run(surefoot):
    Path("plan.py").write_text("answer(order('fig'))")
    process = surefoot.start(*RUN, "--yes")
    process.stdout.close()
    process.stderr.close()
    assert (process.wait(), surefoot.latest["status"]) == (0, "done")


@posix_only
@pytest.mark.parametrize(("how", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_write_that_is_cut_short_is_never_repeated(surefoot, how, status):
    Path("plan.py").write_text("ship('fig')\nanswer(order('pear'))")
    process = surefoot.start(*RUN, "--yes")
    until(lambda: surefoot.ledger)
    run = surefoot.latest["id"]
    assert surefoot("resume", run).is_one_line_error(f"process {process.pid}")
    process.send_signal(getattr(signal, how))
    out, err = process.communicate()
    assert (process.returncode, out) == (status, "") and "Traceback" not in err
    if how == "SIGINT":
        assert f"surefoot resume {run}" in err and "--did-not-happen" in err
    assert surefoot("resume", run, "--yes").status == 3
    assert surefoot("approve", run, "--happened", "--resume").out == "ordered pear\n"
    assert surefoot.ledger == ["ship fig", "order pear 1"]


def test_cancel_reaches_another_process(surefoot):
    Path("plan.py").write_text("order('fig')\ngate('never')\nanswer(order('pear'))")
    process = surefoot.start(*RUN, "--yes")
    until(lambda: surefoot.ledger)
    assert surefoot("cancel", surefoot.latest["id"]).status == 0
    assert "Cancelled by ada" in process.communicate()[1]
    assert (process.returncode, surefoot.ledger) == (1, ["order fig 1"])


@posix_only
def test_a_terminal_shows_the_plan_as_it_is_written_and_then_asks(surefoot):
    rest = threading.Event()
    provider = surefoot.model(
        Reply("```python\nn = stock('pear')\nanswer(order('fig', n))\n```", hold=rest, hold_after=2)
    )
    screen, terminal = os.openpty()
    process = surefoot.start(
        "run", "Go", "--tools", "shop.py", "--model", provider.model, stdin=terminal, stderr=terminal
    )
    seen = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 65_536))
        return text.encode() in seen

    try:
        until(lambda: shows("being written") and shows("n = stock('pear')"))
        assert not shows("order(")
        rest.set()
        until(lambda: shows("[y] run it"))
        os.write(screen, b"y\n")
        until(lambda: shows("1 model call, 18 tokens"))
        assert (process.communicate()[0], process.returncode) == ("ordered fig\n", 0)
    finally:
        os.close(screen)
        os.close(terminal)


def test_help_groups_the_commands(surefoot):
    assert "Decide:\n  approve " in surefoot("--help").out


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("cha", "chat"), ("run --conv", "--conversation"), ("show l", "last"), ("chat --toolset sh", "shell")],
)
def test_the_shell_can_complete_a_command(surefoot, monkeypatch, typed, offered):
    monkeypatch.setenv("_SUREFOOT_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"surefoot {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert surefoot().out.split() == [offered]
