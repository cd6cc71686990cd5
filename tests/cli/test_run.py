"""`run`, `plan`, `check`, `tools` and `resume`, with their output piped."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from mock_provider import KEY, Fail, Reply

MODEL = ("--model", "openai-chat:mock-1")
TOOLS = ("--tools", "shop.py")
ORDER = "order('fig', 20)\nanswer('ordered')\n"


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        ("'two\\nlines: é \\x1b[1m'", "two\nlines: é \x1b[1m\n"),
        ("stock('pear')", "4\n"),
        ("None", "null\n"),
        ("{'a': (1, 'é\\u202e'), 2: date(2024, 1, 2)}", '{"a": [1, "é\\u202e"], "2": "2024-01-02"}\n'),
    ],
)
def test_the_answer_alone_goes_to_stdout(surefoot, value, printed):
    result = surefoot.run_plan(f"from datetime import date\nanswer({value})")
    assert (result.status, result.out) == (0, printed)
    assert "\x1b" not in result.err


def test_a_goal_costs_one_model_call_and_says_so(surefoot):
    surefoot.model("```python\n# Count pears\nanswer(stock('pear'))\n```")
    result = surefoot("run", "How many pears?", *TOOLS, *MODEL)
    assert (result.status, result.out) == (0, "4\n")
    assert "1 | # Count pears" in result.err
    assert "stock(item='pear') -> 4" in result.err
    assert "1 model call, 18 tokens" in result.err


def test_the_chosen_model_is_named_once(surefoot):
    surefoot.model()
    assert surefoot("run", "Hello").err.count("as OPENAI_API_KEY is set") == 1


def test_a_run_that_fails_for_want_of_tools_says_how_to_give_some(surefoot):
    surefoot.model("give_up('I cannot see any files')")
    result = surefoot("run", "Count the files", *MODEL)
    assert result.status == 1 and "--dir FOLDER" in result.err


def test_json_is_one_object_with_the_fields_of_a_run(surefoot):
    run = surefoot.run_plan("answer(stock('pear'))", "--json").json
    assert (run["status"], run["answer"], run["error"], run["pending"]) == ("done", 4, None, [])
    assert [step["tool"] for step in run["steps"]] == ["stock"]
    assert run == surefoot.latest


def test_a_failed_run_exits_1_with_nothing_on_stdout(surefoot):
    result = surefoot.run_plan("answer(stock('kiwi'))")
    assert (result.status, result.out) == (1, "")
    assert "error: line 1: stock failed" in result.err


def test_a_plan_with_changes_waits_and_resumes_from_anywhere(surefoot, tmp_path, monkeypatch):
    store = str(tmp_path / "my runs.db")
    result = surefoot.run_plan(ORDER, "--store", store, "--json")
    run = result.json["id"]
    assert (result.status, surefoot.ledger) == (3, [])
    assert f"surefoot approve {run} q1 --resume --store '{store}'" in result.err
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert surefoot("resume", run[:5], "--store", store).status == 3
    assert surefoot("resume", run[:5], "--store", store, "--yes").out == "ordered\n"
    assert surefoot("resume", run, "--store", store).out == "ordered\n"
    assert surefoot.ledger == ["order fig 20"]
    assert "approved by ada (--yes)" in surefoot("show", run, "--store", store).out


@pytest.mark.parametrize(
    ("plan", "flags", "kind"),
    [
        ("answer(refund(5))", (), "step"),
        ("answer(mail(to=inbox()))", (), "step"),
        ("answer(mail(to=inbox()))", ("--approve", "never"), "step"),
        ("answer(ask('Sure?'))", (), "question"),
        ("answer(wire(5))", (), "in_doubt"),
        ("answer([stock('fig'), order('fig')])", ("--budget", "steps=1"), "budget"),
    ],
)
def test_yes_settles_only_plans(surefoot, plan, flags, kind):
    run = surefoot.waiting(plan, "--yes", *flags)
    again = surefoot("resume", run, "--yes", "--json")
    assert (again.status, [request["kind"] for request in again.json["pending"]]) == (3, [kind])
    assert surefoot.ledger == []


def test_yes_leaves_a_stuck_run_waiting_and_advice_frees_it(surefoot):
    provider = surefoot.model(*["answer(stock('kiwi'))"] * 3, "answer(stock('pear'))")
    run = surefoot("run", "Count", *TOOLS, *MODEL, "--yes", "--json").json
    assert [request["kind"] for request in run["pending"]] == ["stuck"]
    assert surefoot("reply", run["id"], "Try pears", "--resume").out == "4\n"
    assert "Try pears" in provider.requests[-1].text


def test_yes_covers_the_changes_of_react_but_not_a_tool_that_asks(surefoot):
    surefoot.model(Reply(calls=[("order", {"item": "fig"})]), Reply(calls=[("refund", {"amount": 5})]))
    run = surefoot("run", "Restock", *TOOLS, *MODEL, "--strategy", "react", "--yes", "--json").json
    assert [request["tool"] for request in run["pending"]] == ["refund"]
    assert surefoot.ledger == ["order fig 1"]


def test_plan_prints_a_plan_that_runs_only_later(surefoot):
    provider = surefoot.model(f"Let me see.\n```python\nstock('fig')\n{ORDER}```")
    result = surefoot("plan", "Restock", *TOOLS, *MODEL)
    assert (result.status, result.out) == (0, f"stock('fig')\n{ORDER}")
    run = surefoot.latest
    assert (run["status"], run["steps"]) == ("waiting", [])
    assert surefoot("resume", run["id"], "--yes").out == "ordered\n"
    assert len(provider.requests) == 1


def test_a_follow_up_sees_the_earlier_answer(surefoot):
    first = surefoot.run_plan("answer(20)", "--json").json["id"]
    assert surefoot.run_plan("answer(previous + 1)", "--after", first[:6]).out == "21\n"


def test_a_dry_run_lists_every_change_in_full(surefoot):
    result = surefoot.run_plan(f"for n in range(12):\n    order('{'f' * 500}', n)\nanswer('ok')", "--dry-run")
    assert (result.status, surefoot.ledger) == (0, [])
    assert f"quantity=11)\n      | item = '{'f' * 500}'" in result.err


def test_a_long_loop_is_folded_to_a_count(surefoot):
    result = surefoot.run_plan("answer(sum([echo(n) for n in range(200)]))")
    assert result.out == "19900\n"
    assert "and 190 more steps" in result.err and len(result.err.splitlines()) < 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_plan_reads_as_people_save_it_from_a_file_or_stdin(surefoot, encoding):
    data = "# Café\r\nanswer('é')\r\n".encode(encoding)
    Path("my plan.txt").write_bytes(data)
    assert surefoot("run", "--plan", "my plan.txt").out == "é\n"
    assert surefoot("run", "--plan", "-", stdin=data).out == "é\n"


def test_the_folder_gives_tools_and_its_limits_can_be_set(surefoot):
    Path("data").mkdir()
    Path("data/a.txt").write_text("twelve bytes")
    plan = "answer(read_file('a.txt'))"
    assert surefoot.run_plan(plan, "--dir", "data").out == "twelve bytes\n"
    assert "text_bytes=5" in surefoot.run_plan(plan, "--dir", "data", "--limit", "text_bytes=5").err


def test_a_limit_is_named_and_can_be_raised(surefoot):
    plan = "answer(len(str(10**40000 > 1)))"
    result = surefoot.run_plan(plan)
    assert result.status == 1 and "digits=30,000" in result.err
    assert surefoot.run_plan(plan, "--limit", "digits=1e5").out == "4\n"


def test_an_unsound_plan_shows_all_its_problems_and_makes_no_run(surefoot):
    result = surefoot.run_plan("stok('fig')\norder(item=3)\nanswer(1)", "--json")
    assert (result.status, result.out) == (2, "")
    assert "line 1: " in result.err and "line 2: " in result.err
    checked = surefoot("check", "plan.py", *TOOLS)
    assert (checked.status, len(checked.out.splitlines())) == (1, 2)
    assert [each["line"] for each in surefoot("check", "plan.py", *TOOLS, "--json").json["problems"]] == [1, 2]
    assert not Path(".surefoot").exists()


def test_check_notes_untrusted_flows(surefoot):
    result = surefoot("check", "-", *TOOLS, stdin=b"answer(mail(to=inbox()))")
    assert result.status == 0 and result.out.startswith("note: line 1: mail's 'to' may derive from untrusted inbox")


def test_tools_lists_signatures(surefoot):
    assert "def stock(item: str) -> int" in surefoot("tools", *TOOLS, *TOOLS).out
    assert {tool["name"]: tool["effect"] for tool in surefoot("tools", *TOOLS, "--json").json}["order"] == "write"


def test_a_refused_key_ends_the_run_and_resume_goes_on(surefoot):
    surefoot.model(Fail(401, f"Bad key {KEY}"), "answer(1)")
    result = surefoot("run", "Count", *MODEL)
    run = surefoot.latest["id"]
    assert result.status == 1 and f"surefoot resume {run}" in result.err and KEY not in result.err
    assert surefoot("resume", run).out == "1\n"


def test_resume_names_a_missing_tool_and_flags_given_again_win(surefoot):
    run = surefoot.waiting(ORDER)
    Path("shop.py").rename("moved.py")
    assert surefoot("resume", run, "--yes").is_one_line_error("shop.py does not exist")
    Path("other.py").write_text("from surefoot import tool\n@tool\ndef other(): ...")
    assert surefoot("resume", run, "--yes", "--tools", "other.py").is_one_line_error("'order' is missing")
    assert surefoot.latest["pending"]
    assert surefoot("resume", run, "--yes", "--tools", "moved.py").out == "ordered\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "Give a goal"),
        (["run", " "], "Give a goal"),
        (["plan", ""], "goal is empty"),
        (["run", "--plan", "absent.py"], "absent.py"),
        (["run", "--plan", "."], "directory"),
        (["check", "absent.py"], "absent.py"),
        (["run", "Hi", "--tools", "absent.py"], "absent.py does not exist"),
        (["run", "Hi", "--tools", "raises.py"], "line 1: ZeroDivisionError"),
        (["run", "Hi", "--dir", "absent"], "absent does not exist"),
        (["run", "Hi", "--dir", ""], "must be a path"),
        (["run", "Hi", "--model", "gpt"], "needs a provider"),
        (["run", "Hi", "--model", "nobody:x"], "nobody"),
        (["run", "Hi", "--model", "anthropic:x"], "ANTHROPIC_API_KEY"),
        (["run", "Hi", "--strategy", "guess"], "plan, tasks"),
        (["run", "Hi", "--approve", "sometimes"], "never, plan, writes"),
        (["run", "Hi", "--budget", "token=5"], "Did you mean 'tokens'"),
        (["run", "Hi", "--budget", "tokens=50,000"], "tokens=50000"),
        (["run", "Hi", "--budget", "tokens=-1"], "0 or more"),
        (["run", "Hi", "--limit", "steps=nan"], "steps=100000"),
        (["run", "Hi", "--limit", "files=0"], "above zero"),
        (["run", "--plan", "fine.py", "--after", "abc"], "no run 'abc'"),
        (["run", "--plan", "fine.py", "--store", "notes.txt"], "notes.txt"),
        (["runs", "--store", "notes.txt"], "notes.txt"),
        (["resume", "abc"], "no run 'abc'"),
        (["show", "abc\x1b[2J"], "no run"),
        (["prune", "--older-than", "30"], "30d"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(surefoot, arguments, words):
    Path("raises.py").write_text("1 / 0")
    Path("fine.py").write_text("answer(1)")
    Path("notes.txt").write_text("mine " * 100)
    assert surefoot(*arguments).is_one_line_error(words)
    assert Path("notes.txt").read_text() == "mine " * 100
    assert not Path(".surefoot").exists()


def test_nothing_that_is_shown_can_steer_the_terminal(surefoot):
    plan = "# \x1b[2K\u202e [red]title\ninbox()\nmail(to=inbox())\nexplode()\nanswer(1)"
    Path("plan.py").write_text(plan, encoding="utf-8")
    results = [surefoot("run", "goal \x1b]0;x\x07\u2066", "--plan", "plan.py", *TOOLS, "--yes")]
    run = surefoot.latest["id"]
    results += [surefoot("approve", run, "--resume"), surefoot("runs")]
    results += [surefoot("show", run, *flag) for flag in ([], ["--json"], ["--jsonl"])]
    shown = "".join(result.out + result.err for result in results)
    assert not set(shown) & set("\x1b\x07\r\x9b\u202e\u2066")
    assert "\\x1b[2K\\u202e [red]title" in shown
    assert "\nRun 0 is done" not in shown
    assert json.loads(results[-2].out)["plan"] == plan


def test_a_tools_progress_is_shown(surefoot):
    Path("slow.py").write_text(
        "import asyncio\nfrom surefoot import ToolContext, tool\n"
        "@tool(effect='read')\nasync def crunch(context: ToolContext):\n"
        "    context.progress('Reading rows', 250, 1000)\n    await asyncio.sleep(0)\n"
    )
    assert "Reading rows (250 of 1,000)" in surefoot.run_plan("answer(crunch())", "--tools", "slow.py").err


def test_notes_on_a_table_stand_beside_the_answer(surefoot):
    Path("data").mkdir()
    Path("data/t.csv").write_bytes("city,n\nŁódź,1\nOslo,2\nTotal,3\n".encode("cp1250"))
    Path("surefoot.toml").write_text('encoding = "cp1250"')
    plan, note = "answer(sql('FROM t')[0]['city'])", "'t.csv': 1 row(s) of totals, first row 4, are left out"
    result = surefoot.run_plan(plan, "--dir", "data")
    assert (result.out, result.err.count(note)) == ("Łódź\n", 1)
    assert result.err.endswith(f"note: {note}\n")
    run = surefoot.run_plan(plan, "--dir", "data", "--json").json
    assert run["notes"] == [note]
    assert f"Note: {note}" in surefoot("show", run["id"]).out


NAP = "import time\ntime.sleep(3600)\nanswer('Awake')"


def test_without_a_terminal_a_long_sleep_ends_the_command_and_says_how_to_go_on(surefoot, skip):
    result, run_id = surefoot.run_plan(NAP), surefoot.latest["id"]
    assert result.status == 3 and "person" not in result.err
    assert all(part in result.err for part in ("is asleep", "It is due at", f"surefoot resume {run_id}"))
    assert "asleep" in surefoot("runs").out and "sleeps until" in surefoot("show", run_id).out
    assert surefoot("resume", run_id, "--json", typed=[]).status == 3
    skip(3600)
    assert surefoot("resume", run_id).out == "Awake\n"


def test_at_a_terminal_a_long_sleep_is_sat_out_and_ctrl_c_leaves_the_run_asleep(surefoot, skip, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("surefoot.cli.driver.time", SimpleNamespace(sleep=interrupt))
    result = surefoot.run_plan(NAP, typed=[])
    assert result.status == 130 and "sleeps until" in result.err and surefoot.latest["wakes_at"]
    monkeypatch.setattr("surefoot.cli.driver.time", SimpleNamespace(sleep=lambda _: skip(1000)))
    result = surefoot("resume", surefoot.latest["id"], typed=[])
    assert (result.status, result.out) == (0, "Awake\n")
