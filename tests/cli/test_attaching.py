"""Attached files and piped input."""

import os
import subprocess
from pathlib import Path

import pytest

MODEL = ("--model", "openai-chat:mock-1")


def test_piped_input_is_bound_for_a_model_s_plan(surefoot):
    surefoot.model("```python\nanswer(stdin.split()[-1])\n```")
    assert surefoot("run", "Which line?", *MODEL, stdin=b"Failed at line 7\n").out == "7\n"
    assert "Attached: stdin, as stdin" in surefoot("show", surefoot.latest["id"]).out


def test_a_written_plan_has_files_and_piped_input_by_name(surefoot):
    Path("Last week.log").write_text("one")
    result = surefoot.run_plan("answer([last_week, stdin])", "--attach", "Last week.log", stdin="zwölf".encode())
    assert result.json == ["one", "zwölf"]
    assert surefoot("run", "--plan", "-", stdin=b"stdin = 1\nanswer(stdin)").out == "1\n"


def test_a_pipe_that_nobody_writes_to_is_given_up(surefoot):
    surefoot.model("```python\nanswer('Hello')\n```")
    process = surefoot.start("run", "Greet", *MODEL, stdin=subprocess.PIPE)
    assert process.wait(120) == 0
    assert process.stdout.read() == "Hello\n" and "--attach -" in process.stderr.read()


def test_input_that_has_begun_is_read_to_its_end(surefoot):
    Path("plan.py").write_text("answer(stdin)")
    process = surefoot.start("run", "--plan", "plan.py", stdin=subprocess.PIPE)
    print("one", file=process.stdin, flush=True)
    assert "Waiting for the end" in process.stderr.readline()
    assert process.communicate("two", timeout=120)[0] == "one\ntwo\n"


@pytest.mark.parametrize(
    ("flags", "size", "cause"),
    [
        (["--attach", "missing.txt"], 0, "missing.txt"),
        (["--attach", "."], 0, "cannot be read"),
        (["--attach", "-", "--plan", "-"], 0, "not both"),
        ([], 21_000_000, "20 MB"),
    ],
)
def test_bad_attachments_start_no_run(surefoot, flags, size, cause):
    surefoot.model()
    assert surefoot("run", "Read it", *MODEL, *flags, stdin=b"x" * size).is_one_line_error(cause)
    assert surefoot("runs", "--json").json == []


def test_input_that_a_written_plan_does_not_use_is_told_of_and_left_unread(surefoot):
    Path("plan.py").write_text("answer(1)")
    reading, writing = os.pipe()
    os.write(writing, b"unused")
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert "piped in is not used" in surefoot.start("run", "--plan", "plan.py", stdin=pipe).communicate()[1]
        assert pipe.read() == b"unused"
