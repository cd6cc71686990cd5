"""Decisions made later, from the command line."""

from pathlib import Path

import pytest

ORDER = "order('fig', 20)\nanswer('ordered')\n"
EDITED = ORDER.replace("20", "5")
LOST = """
import threading

both = threading.Barrier(2)

@tool(resource="{number}")
def lost(number: int) -> None:
    both.wait(30)
    raise ConnectionResetError
"""
BOOK = """
def _lose(arguments, result):
    wire(0)

@tool(undo=_lose)
def book() -> None: ...
"""
PAY = """
from decimal import Decimal
from typing import Literal

@tool
def pay(amount: Decimal, currency: Literal["EUR", "USD"], memo: str | None, fee: float | str, extra) -> None:
    _note(f"{amount} {currency} {memo}")
"""


def test_approve_only_records_and_needs_no_tools(surefoot):
    run = surefoot.waiting(ORDER)
    Path("shop.py").rename("away.py")
    result = surefoot("approve", run[:4])
    assert (result.status, result.out, surefoot.ledger) == (0, "", [])
    assert f"surefoot resume {run}" in result.err
    assert surefoot("approve", run, "q1").is_one_line_error("already settled", "ada")
    assert surefoot("approve", run).is_one_line_error("nothing in it waits")
    Path("away.py").rename("shop.py")
    assert surefoot("resume", run).out == "ordered\n"


def test_feedback_reaches_the_planner_and_the_new_plan_needs_a_new_yes(surefoot):
    provider = surefoot.model(EDITED)
    run = surefoot.waiting(ORDER, "--model", provider.model)
    result = surefoot("deny", run, "-m", "Only five", "--resume", "--json")
    assert (result.status, result.json["pending"][0]["plan"].strip()) == (3, EDITED.strip())
    assert "Only five" in provider.requests[0].text


def test_one_of_several_requests_must_be_named(surefoot):
    Path("shop.py").write_text(Path("shop.py").read_text() + LOST)
    run = surefoot.waiting("lost(1)\nlost(2)\nanswer(0)", "--yes")
    assert surefoot("approve", run).is_one_line_error("q2, q3")
    assert surefoot("approve", run, "q9").is_one_line_error("q2, q3")
    assert surefoot("approve", run, "q2", "--happened", "--resume").status == 3
    assert surefoot("approve", run, "--happened", "--resume").status == 0


@pytest.mark.parametrize(
    ("returns", "typed", "answer"),
    [
        ("str", "42", "42"),
        ("str", '"quoted"', '"quoted"'),
        ("int", "-5", -5),
        ("bool", "Yes", True),
        ("list[int]", "[1, 2]", [1, 2]),
    ],
)
def test_a_reply_is_json_unless_text_is_wanted(surefoot, returns, typed, answer):
    run = surefoot.waiting(f"answer(ask('Well?', returns={returns}))", "--yes")
    assert surefoot("reply", run, typed, "--resume", "--json").json["answer"] == answer


def test_a_decision_that_does_not_fit_leaves_the_run_as_it_was(surefoot):
    run = surefoot.waiting("answer(ask('How many?', returns=int))", "--yes")
    before = surefoot("show", run, "--jsonl").out
    request = surefoot.latest["pending"][0]["id"]
    assert surefoot("reply", run, request, "many").is_one_line_error("must be int")
    assert surefoot("reply", run, request).is_one_line_error("Give the reply")
    assert surefoot("reply", run, request, "two", "words").is_one_line_error("quotes")
    assert surefoot("approve", run).is_one_line_error(f"surefoot reply {run}")
    assert surefoot("approve", run, "--edit").is_one_line_error(f"surefoot reply {run}")
    assert surefoot("approve", run, "--edit", "--happened").is_one_line_error("only one")
    assert surefoot("show", run, "--jsonl").out == before


@pytest.mark.parametrize("limit", ["steps=3", "3", "steps=3, tokens=50_000"])
def test_a_budget_is_raised(surefoot, limit):
    run = surefoot.waiting("answer(echo(echo(echo(1))))", "--budget", "steps=1")
    assert surefoot("reply", run, "1").is_one_line_error("higher limit")
    assert surefoot("reply", run, limit, "--resume").out == "1\n"


@pytest.mark.parametrize(
    ("flags", "answer", "ledger"),
    [
        (["--happened", "--result", '"by hand"'], "by hand\n", []),
        (["--happened", "--result", "P-acme"], "P-acme\n", []),
        (["--happened", "--result", "1.10"], "1.10\n", []),
        (["--did-not-happen"], "wired\n", ["wire 5"]),
    ],
)
def test_a_doubt_is_settled(surefoot, flags, answer, ledger):
    run = surefoot.waiting("answer(wire(5))", "--yes")
    assert surefoot("approve", run).is_one_line_error("--happened", "--did-not-happen")
    assert surefoot("approve", run, "--happened", "--result", "{oops").is_one_line_error("not JSON")
    assert surefoot("approve", run, *flags, "--resume").out == answer
    assert surefoot.ledger == ledger


def test_an_edit_from_a_file_is_checked_and_is_what_runs(surefoot):
    run = surefoot.waiting(ORDER)
    assert surefoot("approve", run, "--plan", "-", stdin=b"ordr('fig')").is_one_line_error("'order'")
    assert surefoot("approve", run, "--plan", "-", "--resume", stdin=EDITED.encode()).status == 0
    assert surefoot.ledger == ["order fig 5"]


def test_an_edit_that_fails_the_check_is_kept_for_the_next(surefoot):
    run = surefoot.waiting(ORDER)
    surefoot.editor("ordr('fig')\n", EDITED)
    assert surefoot("approve", run, "--edit").is_one_line_error("does not pass", "is kept in")
    assert surefoot("approve", run, "--edit", "--resume").status == 0
    assert Path("shown.txt").read_text() == ORDER + "ordr('fig')\n"
    assert surefoot.ledger == ["order fig 5"]
    assert not list(Path(".surefoot").glob("*.py"))


@pytest.mark.parametrize(("editor", "words"), [("true", "not changed"), ("false", "status 1"), ("no-such", "EDITOR")])
def test_leaving_the_editor_approves_nothing(surefoot, monkeypatch, editor, words):
    run = surefoot.waiting(ORDER)
    monkeypatch.setenv("EDITOR", editor)
    assert surefoot("approve", run, "--edit", "--resume").is_one_line_error(words)
    assert surefoot.latest["pending"]


def test_cancel_is_for_good(surefoot):
    run = surefoot.waiting(ORDER)
    assert surefoot("cancel", run, "--json").json["status"] == "cancelled"
    assert (surefoot("resume", run, "--yes").status, surefoot.ledger) == (1, [])
    done = surefoot.run_plan("answer(1)", "--json").json["id"]
    assert surefoot("cancel", done).is_one_line_error("already ended")


def test_undo_needs_no_flags_and_lists_what_stands(surefoot):
    Path("shipped").touch()
    run = surefoot.run_plan("order('fig')\nship('fig')\norder('pear')\nanswer(1)", "--yes", "--json").json["id"]
    result = surefoot("undo", run)
    assert surefoot.ledger[3:] == ["cancel pear", "cancel fig"]
    assert (result.status, result.out) == (1, "")
    assert "Not undone: step 1.2, ship(item='fig'): ship has no undo function." in result.err


def test_undo_on_failure(surefoot):
    result = surefoot.run_plan("order('fig')\nexplode()\nanswer(1)", "--yes", "--undo-on-failure")
    assert (result.status, surefoot.ledger) == (1, ["order fig 1", "cancel fig"])
    assert "Undid step 1.1" in result.err


@pytest.mark.parametrize(("plan", "is_used"), [("order(wire(5))\nanswer(0)", True), ("wire(5)\nanswer(0)", False)])
def test_the_hint_for_a_doubt_asks_for_the_result_if_the_plan_uses_it(surefoot, plan, is_used):
    hints = surefoot.run_plan(plan, "--yes").err, surefoot("show").out
    assert ["--happened --result JSON" in each for each in hints] == [is_used] * 2
    without = surefoot("approve", "last", "--happened")
    assert without.is_one_line_error("give that result too") if is_used else without.status == 0


def test_a_doubt_says_what_each_answer_leads_to(surefoot):
    assert "If not, it is tried again." in surefoot.run_plan("answer(wire(5))", "--yes").err
    told = " ".join(surefoot("undo", "last", typed=["n"]).err.split())
    assert "If not, there is nothing to undo." in told and "do it now" not in told and surefoot.ledger == []

    Path("wired").unlink()
    Path("shop.py").write_text(Path("shop.py").read_text() + BOOK)
    run = surefoot.run_plan("answer(book())", "--yes", "--json").json["id"]
    assert "If not, the undo is tried again." in " ".join(surefoot("undo", run, typed=["n"]).err.split())
    assert surefoot.ledger == ["wire 0"]


def test_text_needs_no_quotes_where_only_text_will_do(surefoot):
    Path("shop.py").write_text(Path("shop.py").read_text() + PAY)
    run = surefoot.waiting("answer(pay(5, 'EUR', None, 0, 0))")
    for typed in ("amount=20,50", "fee=20,50", "extra=20,50", "extra=no", 'memo="cut', "memo='a'", "memo=None"):
        assert surefoot("approve", run, "--set", f"1.{typed}").is_one_line_error("not JSON")
    assert surefoot("approve", run, "--set", "1.currency=GBP").is_one_line_error("USD")
    surefoot("approve", run, "--set", "1.currency=USD", "--set", "1.memo=12 Main St", "--resume")
    surefoot.run_plan("answer(pay(6, 'EUR', None, 0, 0))", typed=["a", "1.currency = USD", "y"])
    for memo in ("12345", "null"):
        surefoot.run_plan("answer(pay(7, 'EUR', 'old', 0, 0))", typed=["a", f"1.memo={memo}", "y"])
    assert surefoot.ledger == ["5 USD 12 Main St", "6 USD None", "7 EUR 12345", "7 EUR None"]
    assert surefoot.run_plan("answer(wire(5))", "--yes", typed=["y", "P-acme"]).out == "P-acme\n"
