"""A quick part of benchmarks/outside: BFCL's gold calls as plans, and both contenders against a mock."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from mock_provider import Fail, MockProvider, Reply
from support import unavailable

ROOT = str(Path(__file__).parents[1])
with patch("sys.path", [ROOT, *sys.path]):
    from benchmarks.outside import gold
    from benchmarks.outside.__main__ import chosen, main
    from benchmarks.outside.bfcl import Bfcl
    from benchmarks.outside.report import billed


@pytest.fixture
def bfcl(monkeypatch):
    if not (folder := os.environ.get("SUREFOOT_TEST_BFCL")):
        unavailable("set SUREFOOT_TEST_BFCL to a folder that holds the package bfcl_eval")
    monkeypatch.syspath_prepend(ROOT)  # For each case's process.
    return Path(folder)


def test_gold_calls_end_in_the_right_state(bfcl):
    numbers = Bfcl(bfcl).numbers[::8]
    outcome = gold.run(bfcl, [*numbers, 173])
    assert (outcome.right, outcome.wrong, list(outcome.misfits)) == (numbers, {}, [173])


def test_both_contenders_are_counted_judged_and_saved(bfcl, tmp_path, capsys):
    episode = Bfcl(bfcl).episode(1)
    plans = [each["plan"] for each in gold.turns_of(episode)]

    def script(received):
        """Surefoot gets the gold plans, and the loop only ever looks around."""
        if is_down:
            return Fail(400, "No such model.")
        if "tools" not in received.body:
            return plans[sum(message in received.text for message in episode.messages) - 1]
        is_told = received.body["messages"][-1]["role"] == "tool"
        return "Done." if is_told else Reply(calls=[("ls", {"a": True}), ("pwd", {})])

    with MockProvider("openai-chat", script) as provider:
        command = ["bfcl", str(bfcl), "--cases", "1", "--model", provider.model, "--url", provider.url]
        command += ["--out", str(tmp_path)]
        is_down = True
        assert main(command) == 1 and not list(tmp_path.rglob("*.json"))  # An outage is no verdict.
        is_down = False
        assert main(command) == 0
        asked = len(provider.requests)
        assert main(command) == 0 and len(provider.requests) == asked
    table = capsys.readouterr().out
    assert "| right | 0 | 1 |" in table and "| model calls | 8 | 4 | 0.50 |" in table
    assert "VERDICT: FAIL: Model instance for GorillaFileSystem" in (tmp_path / "bfcl/loop/1.txt").read_text()
    log = json.loads((tmp_path / "bfcl/surefoot/1.json").read_text())["log"]
    assert [each["purpose"].split()[0] for each in log if each["kind"] == "request"] == ["planner"] * 4


def test_a_start_that_was_sent_before_costs_a_tenth():
    requests = [{"prompt": [text], "input_tokens": len(text)} for text in ("a" * 100 + "b" * 50, "c" * 10, "a" * 100)]
    assert billed(requests) == billed(requests[::-1]) == pytest.approx(100 + (10 + 50) + 10)


def test_a_range_takes_only_the_cases_that_exist():
    assert chosen("7, 1-4", [1, 3, 5, 7]) == [1, 3, 7]
    for text in ("2", "5-1", "one"):
        with pytest.raises(ValueError, match=text):
            chosen(text, [1, 3, 5, 7])
