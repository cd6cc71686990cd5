"""Change sets at the command: seeing them, choosing among them, and the audit."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

ORDERS = "for n in range(1, 6):\n    order('fig', n)\nanswer('ordered')\n"
STOCK = """
from pathlib import Path
from surefoot import tool

@tool(effect="read")
def wanted() -> int:
    return int(Path("wanted.txt").read_text())
"""


def figs(*amounts):
    return [f"order fig {amount}" for amount in amounts]


def test_each_change_has_a_numbered_line_with_its_flags(surefoot):
    result = surefoot.run_plan("mail(order('fig', stock('pear')))\nanswer(0)")
    assert "will make 2 changes:\n  1  order(item='fig', quantity=4)\n" in result.err
    assert "  2  mail(to=<known after 1>)  (cannot be undone)\n" in result.err
    assert "--only IDS" in result.err and "--set ID.ARGUMENT=JSON" in result.err
    assert [each["unknown"] for each in surefoot.latest["pending"][0]["changes"]] == [[], ["to"]]


def test_no_change_is_lost_among_many(surefoot):
    result = surefoot.run_plan("refund(9)\nfor n in range(300):\n    order('fig', n)\nanswer(0)")
    assert all(f"quantity={n})" in result.err for n in range(300))
    assert "In all: 1 of refund, 300 of order." in result.err


def test_a_long_value_says_that_it_is_cut_and_can_be_seen_whole(surefoot):
    item = "x" * 5000 + "\x1b[2Kmiddle" + "x" * 5000
    result = surefoot.run_plan("order('x' * 5000 + '\\x1b[2K' + 'mid' + 'dle' + 'x' * 5000)\nanswer(0)")
    run = surefoot.latest["id"]
    assert f"Change 1 is not shown whole. To see it: surefoot show {run}" in result.err
    assert f"item = {item!r}" in surefoot("show", run).out
    assert repr(item) in surefoot("resume", run, typed=["v", "l"]).err.replace("\n       ", "")


def test_a_diff_is_in_colour_and_can_be_seen_whole(surefoot):
    Path("data").mkdir()
    Path("data/a.txt").write_text("old\n")
    plan = "write_file('a.txt', ''.join(f'line {n}\\r!\\n' for n in range(200)))\nanswer(0)"
    cut, whole = surefoot.run_plan(plan, "--dir", "data", typed=["v", "l"]).err.split("view whole", 1)
    assert "\x1b[31m     | -old" in cut and "\x1b[32m     | +line 0" in cut and "\r" not in cut.split("Request")[1]
    assert "not shown whole" in cut and "+line 199" not in cut and "+line 199" in whole


@pytest.mark.parametrize(
    ("typed", "made"),
    [
        (["s", "1,3-4"], figs(1, 3, 4)),
        (["s", "", "s", "9", "s", "4-2", "s", "2"], figs(2)),
        (["a", "2.quantity=20", "y"], figs(1, 20, 3, 4, 5)),
        (["a", "2.quantity=20", "a", '2.quantity="many"', "a", "3.quantity=30", "s", "1-2"], figs(1, 20)),
    ],
)
def test_a_person_chooses_at_the_prompt(surefoot, typed, made):
    result = surefoot.run_plan(ORDERS, typed=typed)
    assert (result.status, surefoot.ledger) == (0, made), result.err


def test_the_whole_view_tells_of_amendments(surefoot):
    result = surefoot.run_plan(ORDERS, typed=["a", "2.quantity=20", "v", "2", "l"])
    assert "A yes now has 2.quantity=20" in result.err.partition("Which changes")[2]


def test_an_edit_is_not_offered_once_it_would_drop_an_amendment(surefoot):
    before, _, after = surefoot.run_plan(ORDERS, typed=["a", "2.quantity=20", "l"]).err.partition("A yes now has")
    assert "[e] edit" in before and "[e] edit" not in after


def test_flags_choose_and_the_audit_tells_it(surefoot):
    run = surefoot.waiting(ORDERS)
    result = surefoot("approve", run, "--only", "1,4-5", "--set", "4.quantity=40", "--resume", "--json")
    assert (result.status, surefoot.ledger, len(result.json["notes"])) == (0, figs(1, 40, 5), 3)
    told = surefoot("show", run).out
    assert "approved by ada (only 1, 4, 5; with 4.quantity=40)" in told
    assert "left out: 2  order(item='fig', quantity=2)" in told
    assert "call:   order(item='fig', quantity=40)\n    amends: order(item='fig', quantity=4)" in told


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--only", "6"], "no change 6"),
        (["--only", "1-999999999"], "from 1 to 5"),
        (["--only", ""], "1,3-5"),
        (["--set", "quantity=1"], "ID.ARGUMENT=JSON"),
        (["--set", "1.quantity=many"], "not JSON"),
        (["--set", '1.quantity="many"'], "quantity"),
        (["--set", "1.quantiy=2"], "quantiy"),
        (["--only", "1", "--set", "2.quantity=2"], "left out"),
        (["--only", "1", "--edit"], "only one"),
    ],
)
def test_a_bad_choice_leaves_the_request_open(surefoot, flags, words):
    run = surefoot.waiting(ORDERS)
    assert surefoot("approve", run, *flags).is_one_line_error(words)
    assert (len(surefoot.latest["pending"]), surefoot.ledger) == (1, [])


def test_a_result_that_a_person_gives_is_checked_against_the_tool(surefoot):
    run = surefoot.waiting("answer(wire(5))", "--yes")
    assert surefoot("approve", run, "--happened", "--result", "[1]").is_one_line_error("not what wire returns")


@pytest.mark.parametrize(
    ("fresh_for", "now", "made", "words"),
    [
        ("0", "2", figs(2), "so the yes to q1 stood: approved by ada"),
        ("0", "9", [], "no longer: order(item='fig', quantity=2)"),
        ("false", "9", figs(2), "approved by ada"),
    ],
)
def test_old_reads_are_made_again(surefoot, fresh_for, now, made, words):
    Path("surefoot.toml").write_text(f"fresh_for = {fresh_for}")
    Path("stock.py").write_text(STOCK)
    Path("wanted.txt").write_text("2")
    run = surefoot.waiting("order('fig', wanted())\nanswer(0)", "--tools", "stock.py")
    Path("wanted.txt").write_text(now)
    surefoot("approve", run, "--resume")
    told = surefoot("show", run).out
    assert surefoot.ledger == made and words in told
    assert ("have grown old" in told) == (fresh_for == "0")


def test_a_dry_run_and_a_plan_list_changes_in_the_same_form(surefoot):
    line = "\n  5  order(item='fig', quantity=5)\n"
    assert f"{line}  Order, total quantity: 15\n" in surefoot.run_plan(ORDERS, "--dry-run").err
    assert line in surefoot("show", surefoot.latest["id"]).out
    assert line in surefoot("plan", "Order", "--tools", "shop.py", "--model", surefoot.model(ORDERS).model).err
    assert surefoot.ledger == []


def test_a_yes_in_advance_builds_no_change_set(surefoot):
    assert surefoot.run_plan(ORDERS, "--yes").status == 0
    events = [json.loads(line) for line in surefoot("show", "--jsonl").out.splitlines()]
    assert not any(event.get("changes") or event["kind"] == "run_waiting" for event in events)
    assert [event["by"] for event in events if event["kind"] == "decided"] == ["ada (--yes)"]


def test_a_fork_does_not_inherit_a_yes_in_advance(surefoot):
    surefoot.run_plan("order('fig', stock('pear'))\nanswer(0)", "--yes")
    step = surefoot.latest["steps"][0]["id"]
    assert (surefoot("fork", "last", step).status, surefoot.ledger) == (3, figs(4))


def test_a_bad_amendment_is_asked_for_again_and_no_input_is_ignored(surefoot):
    result = surefoot.run_plan(ORDERS, typed=["2.quantity=9", "a", "2.quantity=20,5", "y", "2.quantity=20", "y"])
    assert "'2.quantity=9' is not a choice" in result.err and "'y' is not an amendment" in result.err
    assert surefoot.ledger == figs(1, 20, 3, 4, 5)


COUNTED = "done = [order('fig', n) for n in (1, 2, 3)]\nrefund(len(done))\nmail(done[1])\nanswer(0)"


@pytest.mark.parametrize(
    ("typed", "warned", "made"),
    [
        (["s", "1,3-5", "n", "l"], "This change was", []),
        (["s", "1,3-5", "y"], "This change was", [*figs(1, 3), "refund 3"]),
        (["a", "1.quantity=7", "l"], "These changes were", []),
        (["s", "1,3"], None, figs(1, 3)),
    ],
)
def test_a_later_change_that_a_choice_may_outdate_is_shown_before_the_yes(surefoot, typed, warned, made):
    said = surefoot.run_plan(COUNTED, typed=typed).err
    assert surefoot.ledger == made and ("worked out" in said) == bool(warned)
    if warned:
        assert "  4  refund(amount=3" in said.partition(f"{warned} worked out before your choice")[2]


@pytest.mark.parametrize(("typed", "status", "made"), [("y", 0, [*figs(1), "refund 3"]), ("", 3, []), ("\x04", 3, [])])
def test_flags_that_may_outdate_a_later_change_ask_first(surefoot, typed, status, made):
    terminal = surefoot.terminal("approve", surefoot.waiting(COUNTED), "--only", "1,4", "--resume")
    terminal.shows("  4  refund(amount=3")
    terminal.answer("[n] decide nothing:", typed)
    assert (terminal.ends(), surefoot.ledger, bool(surefoot.latest["pending"])) == (status, made, not made)


@pytest.mark.parametrize("flags", [["--only", "1,4"], ["--set", "1.quantity=7"]])
def test_with_no_terminal_such_flags_approve_what_was_shown_and_say_so(surefoot, flags):
    result = surefoot("approve", surefoot.waiting(COUNTED), *flags, "--resume")
    assert result.status == 0 and "worked out before your choice" in result.err and "refund 3" in surefoot.ledger


def test_a_change_that_is_left_out_is_told_once_and_no_word_is_split(surefoot, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    after = surefoot.run_plan(ORDERS, typed=["s", "1"]).err.partition("such as 1,3-5:")[2]
    assert after.count("quantity=2") == 1 and "note: order(item='fig', quantity=2) was not made." in after


def test_the_story_of_a_run_has_a_yes_before_the_changes_that_it_covers(surefoot):
    Path("plan.py").write_text("for n in (1, 2):\n    order('fig', n)\nanswer(0)")
    surefoot("run", "--plan", "plan.py", "--tools", "shop.py")
    surefoot("approve", "last", "--resume")
    story = surefoot("show").out
    assert story.index("was approved") < story.index("  Step ")


def test_a_total_follows_amendments_and_never_passes_over_an_unknown_amount(surefoot):
    after = surefoot.run_plan(ORDERS, typed=["a", "2.quantity=20", "v", "1-2", "l"]).err.partition("A yes now has")[2]
    assert after.count("total quantity") == after.count("total quantity: 33") == 2
    plan = "done = [order('fig', 2), order('fig', 3)]\norder('pear', stock(done[0]))\nanswer(0)"
    assert "total quantity: 5 and 1 not counted" in surefoot.run_plan(plan, "--dry-run").err


@pytest.mark.parametrize("typed", ["20.10", "20", "1.123456789012345678"])
def test_an_amended_amount_keeps_its_digits_and_its_type_for_the_undo(surefoot, typed):
    Path("shop.py").write_text(
        "from decimal import Decimal\nfrom surefoot import tool\n"
        "def note(value): print(type(value).__name__, value, file=open('ledger.txt', 'a'))\n"
        "@tool(undo=lambda arguments, result: note(arguments['amount']))\n"
        "def credit(amount: Decimal): note(amount)\n"
    )
    run = surefoot.waiting("answer(credit(Decimal('5.00')))")
    assert surefoot("approve", run, "--set", f"1.amount={typed}", "--resume").status == 0
    assert surefoot("undo", run).status == 0
    assert [(kind, Decimal(value)) for kind, value in map(str.split, surefoot.ledger)] == [
        ("Decimal", Decimal(typed))
    ] * 2
