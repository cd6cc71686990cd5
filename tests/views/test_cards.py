"""Requests in words: the table of a change set, and what came of it."""

import json
from dataclasses import replace
from datetime import date
from decimal import Decimal
from html import unescape

import pytest
from views.orchard import agent_with

from surefoot import Agent, Approve, tool
from surefoot.events import CancelAsked
from surefoot.testing import ScriptedModel
from surefoot.views import NAMES, Reading, report, requests, view
from surefoot.views.cards import consequences, find_request, outcome
from surefoot.views.wording import in_words


@tool
def refund(order_id: int, amount: float, rate: float = 0.2) -> str:
    return f"R{order_id}"


@tool(preview=lambda arguments: f"Tell {arguments['to']}")
def send_mail(to: str, text: str) -> None:
    pass


PLAN = """
receipts = [refund(1001, 880.1), refund(1002, 1250)]
send_mail("ops", f"Paid {receipts[0]}")
send_mail("all", "Done")
answer({"receipts": receipts, "text": f"First: {receipts[0]}"})
"""


def waiting(*replies):
    model = ScriptedModel(replies) if replies else None
    agent = Agent([refund, send_mail], model=model, approve="writes", store=":memory:")
    return agent, agent.run("Pay", plan=None if replies else PLAN)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "(none)"),
        (" ", '" "'),
        ([], "(empty)"),
        (Decimal("1.50"), "1.50"),
        ("a\nb\u202e", "a\nb\\u202e"),
        (["a\n• b", True], "• a\\n• b\n• Yes"),
        ({"on": date(2026, 1, 2), "lines": [{"a": 1, "b": 2}]}, "on: 2026-01-02\nlines:\n  • a: 1\n    b: 2"),
    ],
)
def test_values_are_in_words(value, words):
    assert in_words(value) == words


def test_a_change_set_is_a_table_for_each_tool():
    [card] = requests(waiting()[1]._state)
    refunds, mails = card["groups"]
    assert (card["message"], refunds["title"], mails["title"]) == ("", "Refund", "Send mail")
    columns = [(each["label"], each["is_amount"]) for each in refunds["columns"]]
    assert columns == [("Order id", False), ("Amount", True), ("Rate", False)]
    texts = [[cell["text"] for cell in row["cells"]] for group in card["groups"] for row in group["rows"]]
    assert texts[:3] == [["1001", "880.10", "0.2"], ["1002", "1,250.00", "0.2"], ["ops", "Paid [known after change 1]"]]
    assert [(row.get("needs"), row.get("words")) for row in mails["rows"]] == [(["1"], None), (None, "Tell all")]


def test_an_outcome_says_who_chose_what():
    agent, run = waiting()
    assert outcome(run._state, find_request(run._state, "q1")) is None
    agent.decide(run.id, "q1", Approve(only=[2, 4], arguments={2: {"amount": 20}}), by="ada")
    state = agent.resume(run.id)._state
    found = outcome(state, find_request(state, "q1"))
    assert (found["by"], found["count"], found["left_out"]) == ("ada", 4, ["1", "3"])
    assert found["amended"]["2"]["amount"]["text"] == "20.00"


@pytest.mark.parametrize("replies", [(), (PLAN, PLAN.splitlines()[-1])], ids=["written", "by a model"])
def test_a_change_that_was_left_out_is_called_so_wherever_its_result_would_be(replies):
    agent, run = waiting(*replies)
    agent.decide(run.id, "q1", Approve(only=[2, 3, 4]))
    run = agent.resume(run.id)
    assert run.answer == {"receipts": ["(left out)", "R1002"], "text": "First: (left out)"}
    reading = Reading(agent.events(run.id))
    shown = [view(reading, name) for name in NAMES if name not in ("step", "steps", "result")]
    shown += [view(reading, "steps", "="), *(view(reading, "step", step.id) for step in run.steps), run.notes]
    assert "<result of" not in json.dumps(shown) + unescape(report(reading).partition("<script")[0])
    agent.replay(run.id)


def test_notes_and_dry_runs_tell_calls_in_words():
    agent, run = waiting()
    agent.decide(run.id, "q1", Approve(only=[1, 3, 4], arguments={1: {"amount": 20}}))
    amended, left_out = view(Reading(agent.events(agent.resume(run.id).id)), "summary")["notes"]
    assert amended.startswith("Refund (order id: 1001, amount: 880.1) was amended, and made as Refund (order id: 1001")
    assert left_out.startswith("Refund (order id: 1002, amount: 1250) was not made.")
    dry = view(Reading(agent.events(agent.run(plan=PLAN, dry_run=True).id)), "summary")
    assert dry["rehearsed"]["lines"][2:] == ["Send mail (to: ops, text: Paid [known later])", "Tell all"]


def test_what_fresh_reads_have_changed_is_told_in_words():
    amounts = iter([10, 30])
    owed = tool(lambda: next(amounts), name="owed", effect="read")
    agent = Agent([owed, refund], approve="writes", fresh_for=0, store=":memory:")
    run = agent.run(plan="answer(refund(1, owed()))")
    agent.decide(run.id, "q1", Approve())
    [card] = requests(agent.resume(run.id)._state)
    assert card["message"].splitlines()[1:] == [
        "  no longer: Refund (order id: 1, amount: 10, rate: 0.2)",
        "  new: 1  Refund (order id: 1, amount: 30, rate: 0.2)",
    ]


def test_a_doubt_before_a_repeat_or_in_a_cancelled_run_says_what_follows():
    state = agent_with().run("Take it", plan="answer(charge(amount=84))")._state
    [doubt] = (each.asked for each in state.pending.values())
    assert "it is not made again" in consequences(state, replace(doubt, details={"before": "1.2"}))
    state.apply(CancelAsked(by="ada"))
    assert "not tried again" in requests(state)[0]["consequences"]
