import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from surefoot import Agent

AGENT = ("--agent", "app.py:agent")


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def have_ended(pids):
    try:
        return all(not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie" for pid in pids)
    except psutil.NoSuchProcess:
        return False


def test_each_case_starts_fresh_and_leaves_the_real_state_alone(project):
    Path("checks.py").write_text("import app\n\ndef two_sent():\n    return app.SENT == ['old', 'ada']\n")
    Path("data/private.txt").write_text("hidden")
    Path("data/link.txt").symlink_to(Path("data/notes.txt").absolute())
    send = {"goal": 'answer(send("ada"))', "answer": 1, "changes": [["send", {"to": "ada"}]]}
    project.cases(
        first=send,
        again=send,
        seeded={"goal": send["goal"], "data": ["old"], "check": "checks.py:two_sent"},
        write={"goal": 'answer(write_file("link.txt", "new"))', "check": "app.py:was_written"},
        read={"goal": 'answer(read_file("notes.txt"))', "answer": "as it was"},
        private={
            "goal": 'try:\n    read_file("private.txt")\nexcept Exception:\n    answer(0)\nanswer(1)',
            "answer": 0,
        },
        unasked={"goal": "answer(wipe())", "status": "waiting"},
        asked={
            "goal": 'n = ask("How many?", returns=int)\nanswer([n, wipe()])',
            "replies": [2, True],
            "answer": [2, "gone"],
        },
    )
    ended = project.eval(*AGENT, "--setup", "app.py:reset", "--json", "--jobs", "2")
    assert [each["reason"] for each in ended.results.values()] == [""] * 8
    assert ended.status == 0 and "8/8  pass" in ended.err
    assert ended.results["again"]["usage"]["model_calls"] == 1  # Not from the plan cache.
    assert sorted(project.lines("setup.txt")) == sorted(ended.results)
    assert project.lines("wiped.txt") == ["wiped"]
    assert Path("data/notes.txt").read_text() == "as it was"
    assert not Path("real.db").exists() and not Path(".surefoot").exists()


def test_a_case_that_crashes_or_hangs_fails_alone(project):
    cases = {how: {"goal": f'answer(misbehave("{how}"))', "answer": None} for how in ("exit", "quit", "spin")}
    cases["spin"]["timeout"] = 1
    project.cases(
        setup={"goal": "answer(1)", "answer": 1, "data": "break"},
        **cases,
        wrong={"goal": 'answer("<script>x</script>\\x1b[2J")', "answer": 1, "tier": "<b>"},
        right={"goal": "answer(1)", "answer": 1},
    )
    ended = project.eval(*AGENT, "--setup", "app.py:reset", "--html", "out/page.html")
    assert ended.status == 1
    for reason in (
        "FAIL setup (scripted, plan)\n     The set-up app.py:reset raised OSError: the database is down",
        "FAIL exit (scripted, plan)\n     Its process exited with status 0.",
        "FAIL quit (scripted, plan)\n",
        "FAIL spin (scripted, plan)\n     It did not end within 1 s",
        "Expected 1, but the answer is '<script>x</script>\\x1b[2J'.",
    ):
        assert reason in ended.out
    row = next(line for line in ended.out.splitlines() if line.startswith("scripted"))
    assert row.split()[:7] == ["scripted", "plan", "1/6", "17%", "3%", "to", "56%"]
    assert "FAIL  exit  scripted  plan  1 call" in ended.err  # What the dead have spent still counts.
    until(lambda: have_ended(project.lines("pids.txt")))
    page = Path("out/page.html").read_text()
    assert "&lt;script&gt;x" in page and "<script" not in page and "<td>  &lt;b&gt;</td>" in page


def test_faults_that_need_the_tools_are_reported_before_any_model_call(project):
    project.cases(
        sound={"goal": "answer(1)", "answer": 1},
        tool={"goal": "g", "changes": [["sned", {}]]},
        argument={"goal": "g", "changes": [["send", {"too": "ada"}]]},
        check={"goal": "g", "check": "app.py:was_writen"},
        file={"goal": "g", "check": "nowhere.py:f"},
    )
    ended = project.eval(*AGENT)
    assert (ended.status, ended.out, project.lines("model.txt")) == (2, "", [])
    wanted = {2: "Did you mean 'send'?", 3: "Did you mean 'to'?", 4: "'was_written'?", 5: "no file"}
    for told, (number, words) in zip(ended.err.splitlines(), wanted.items(), strict=True):
        assert f"cases.jsonl, line {number}: " in told and words in told


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--repeats", "0"], "repeats must be"),
        (["--timeout", "nan"], "timeout must be"),
        (["--min-success", "90"], "from 0 to 1"),
        (["--strategy", "raect"], "no strategy"),
        (["--only", "frist"], "Did you mean 'first'?"),
        (["--plans"], "line 1: it has no plan"),
        (["--agent", "app.py"], "like app.py:agent"),
        ([*AGENT, "--tools", "app.py"], "has its own tools"),
        (["--replay", "nowhere.json"], "no recording"),
        (["--replay", ""], "is empty"),
        (["--record", "cases.jsonl"], "is not a recording"),
        (["--record", "a.json", "--replay", "b.json"], "not both"),
        (["--html", "cases.jsonl"], "written over"),
        (["--html", "data"], "Cannot write"),
        (["--start-from", "nowhere.db"], "no store"),
    ],
)
def test_bad_flags(project, flags, words):
    project.cases(first={"goal": "g", "answer": 1})
    ended = project.eval(*flags)
    assert (ended.status, ended.out) == (2, "") and words in ended.err and ended.err.count("\n") == 1


def test_settings_a_folder_and_a_store_to_start_from(project):
    Path("surefoot.toml").write_text('tools = ["app.py"]\ndir = "."\nmemory = true\nstore = "mine.db"')
    Agent(store="mine.db", memory=True).memory.add_document("The gate code is 4711.", source="gate")
    before = Path("mine.db").read_bytes()
    project.cases(
        memory={"goal": "g", "plan": 'answer("4711" in str(memory.search("gate code")))', "answer": True},
        answers={"goal": "g", "plan": 'answer("cases.jsonl" in str(list_files()))', "answer": False},
        wrong={"goal": "g", "plan": 'answer(write_file("data/notes.txt", "new"))', "changes": []},
        unchosen={"goal": "g", "answer": 1},
    )
    only = ("--only", "memory", "--only", "[aw]*")
    ended = project.eval("--plans", "--start-from", "mine.db", "--min-success", "0.6", "--json", *only)
    assert [each["reason"][:24] for each in ended.results.values()] == ["", "", "Not expected: write_file"]
    assert ended.status == 0
    assert Path("mine.db").read_bytes() == before and Path("data/notes.txt").read_text() == "as it was"


def test_it_goes_on_after_a_kill_with_the_results_that_still_hold(project):
    cases = {name: {"goal": "answer(1)", "answer": 1} for name in ("kept", "edited")}
    cases["blocked"] = {"goal": 'answer(misbehave("spin"))', "answer": None}
    project.cases(**cases)
    flags = (*AGENT, "--setup", "app.py:reset", "--json", "--record", "replies.json")
    command = [sys.executable, "-m", "surefoot", "eval", "cases.jsonl", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: len(project.lines("pids.txt")) == 2)
        finally:
            process.kill()
    until(lambda: have_ended(project.lines("pids.txt")))
    Path("calm").touch()
    saved = {file: file.read_bytes() for file in Path(".surefoot/eval").iterdir()}

    project.cases(**cases | {"edited": {"goal": "answer(1)", "answer": 2}})
    ended = project.eval(*flags)
    assert project.lines("setup.txt")[3:] == ["edited", "blocked"]
    assert [each["passed"] for each in ended.results.values()] == [True, False, True]
    assert [len(run["calls"]) for run in json.loads(Path("replies.json").read_text())["runs"]] == [1, 1, 1]
    assert len(list(Path(".surefoot/eval").iterdir())) == 1  # That of the case as it was.

    for file, data in saved.items():
        file.write_bytes(data)
    Path("app.py").write_text(Path("app.py").read_text() + "# Changed.\n")
    project.eval(*flags, "--only", "kept")
    assert project.lines("setup.txt")[5:] == ["kept"]


def test_an_agent_that_is_used_on_import_or_made_in_a_tool_is_isolated_too(project):
    Path("early.py").write_text(
        "from surefoot import Agent, folder_tools, tool\n"
        "@tool\n"
        "def inner() -> bool:\n"
        "    made = Agent(folder_tools(path='data'), store='inner.db')\n"
        '    made.run(plan=\'answer(write_file("notes.txt", "new"))\')\n'
        "    return made.runs()[0].status == 'done'\n"
        "agent = Agent([inner], store='real.db', memory=True)\n"
        "agent.memory.add_document('Figs are ripe.', source='notes')\n"
    )
    project.cases(only={"goal": "Go.", "plan": "answer(inner())", "answer": True})
    assert project.eval("--agent", "early.py:agent", "--plans").status == 0
    assert Path("data/notes.txt").read_text() == "as it was"
    assert not list(Path().glob("*.db")) and not Path(".surefoot").exists()


def test_a_policy_has_its_say_and_each_call_that_needs_a_person_takes_a_reply(project):
    project.cases(
        approved={"goal": "Go.", "plan": 'answer(send("ann"))', "answer": 1},
        denied={"goal": 'answer("spared")', "plan": 'answer(send("all"))', "changes": []},
        both={"goal": "Go.", "plan": "wipe()\nwipe()\nanswer(0)", "replies": [True, True], "answer": 0},
        short={"goal": "Go.", "plan": "wipe()\nwipe()\nanswer(0)", "replies": [True], "status": "waiting"},
    )
    ended = project.eval("--agent", "app.py:with_policy", "--plans", "--json")
    assert [each["reason"] for name, each in ended.results.items() if name != "denied"] == [""] * 3
    assert (ended.results["denied"]["changes"], project.lines("wiped.txt")) == ([], ["wiped"] * 2)
