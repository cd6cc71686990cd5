"""`runs`, `show`, `replay`, `fork` and `prune`."""

import json
import re
from pathlib import Path

from mock_provider import Reply


def test_reading_makes_no_store(surefoot):
    assert (surefoot("runs").status, surefoot("runs", "--json").json) == (0, [])
    assert surefoot("prune", "--older-than", "30d").status == 0
    assert surefoot("show", "abc").status == 2
    assert not Path(".surefoot").exists()


def test_reading_runs_none_of_the_users_code(surefoot):
    run = surefoot.run_plan("answer(order('fig'))", "--yes", "--json").json["id"]
    Path("shop.py").write_text("raise SystemExit")
    Path("surefoot.toml").write_text('tools = "shop.py"\nmodel = "anthropic:x"\nsecrets = ["UNSET"]')
    assert run in surefoot("runs").out
    assert "ordered fig" in surefoot("show", run).out
    assert surefoot("replay", run).out == "ordered fig\n"
    assert surefoot.ledger == ["order fig 1"]


def test_runs_are_newest_first(surefoot):
    ids = [surefoot.run_plan(plan, "--json").json["id"] for plan in ("answer(1)", "answer(order('fig'))")]
    assert [line.split()[:2] for line in surefoot("runs").out.splitlines()] == [[ids[1], "waiting"], [ids[0], "done"]]
    assert len(surefoot("runs", "-n", "1", "--json").json) == 1


def test_show_tells_why_each_step_ran(surefoot):
    provider = surefoot.model(
        "# Count kiwis\nanswer(stock('kiwi'))",
        "# Get help\nanswer(delegate('Pay back'))",
        Reply(calls=[("refund", {"amount": 5})]),
        "Paid",
    )
    run = surefoot("run", "Make amends", "--tools", "shop.py", "--model", provider.model, "--yes", "--json").json["id"]
    surefoot("approve", run, "--resume")
    in_order = [
        "Goal: Make amends",
        "Plan 1, by the planner",
        "Step 1.2: failed",
        "plan 1, line 2: Count kiwis",
        "stock(item='kiwi')",
        "Brought by plan 1 (failed): line 2: stock failed",
        "plan 2, line 2: Get help",
        "Step 2.2>1.1: done",
        "chosen by the executor of step 2.2",
        "q2 (step) was approved by ada at 20",
        "result: 'refunded'",
        "Answer: 'Paid'",
        "4 model calls",
    ]
    told = surefoot("show", run).out
    assert re.search(".*".join(map(re.escape, in_order)), told, re.DOTALL), told


def test_the_journal_exports_as_json_lines(surefoot):
    run = surefoot.run_plan("answer(stock('pear'))", "--json").json["id"]
    events = [json.loads(line) for line in surefoot("show", run, "--jsonl").out.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["kind"], events[-1]["kind"], events[-1]["answer"]) == ("run_started", "run_finished", 4)


def test_a_fork_does_a_step_and_the_rest_anew(surefoot):
    run = surefoot.run_plan("order('fig')\norder('pear')\nanswer(1)", "--yes", "--json").json["id"]
    assert surefoot("fork", run, "1.9").is_one_line_error("no step '1.9'")
    result = surefoot("fork", run, "1.2", "--yes", "--json")
    assert (result.status, surefoot.ledger) == (0, ["order fig 1", "order pear 1", "order pear 1"])
    assert result.json["id"] != run and "'fig'" not in result.err


def test_prune_keeps_recent_and_unfinished_runs(surefoot):
    done = surefoot.run_plan("answer(1)", "--json").json["id"]
    waiting = surefoot.waiting("answer(order('fig'))")
    assert surefoot("prune", "--older-than", "30d", "--json").json == []
    assert surefoot("prune", "--older-than", "0s", "--json").json == [done]
    assert [run["id"] for run in surefoot("runs", "--json").json] == [waiting]


def test_a_written_plan_is_listed_by_its_first_line(surefoot):
    surefoot.run_plan("# Count the figs\nanswer(stock('fig'))")
    assert surefoot("runs").out.endswith("  Count the figs\n")
    assert surefoot("runs", "--json").json[0]["title"] == "Count the figs"


def test_a_report_is_written_though_a_text_is_not_valid_unicode(surefoot):
    run = surefoot.run_plan("answer(1)", "the file caf\udce9.txt", "--json").json["id"]
    assert surefoot("show", run, "--html", "run.html").status == 0
    assert "the file caf" in Path("run.html").read_text(encoding="utf-8")
