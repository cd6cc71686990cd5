import datetime
from decimal import Decimal

import pytest

from surefoot import Agent, Limits, tool
from surefoot.values.prose import in_words
from surefoot.values.types import Row


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("as it is\n", "as it is\n"),
        (0.1 + 0.2, "0.3"),
        (1234567.1 + 0.2, "1234567.3"),
        (1700000000.000001, "1700000000.000001"),
        (12345678901234.56, "12345678901234.56"),
        (1234567890123456.0, "1234567890123456"),
        (1 / 3, "0.3333333333333333"),
        ([0.00001, -0.0], "0.00001, 0"),
        ("[0.12345678901234567890123]", "0.12345678901234567890123"),
        ([b"ok", b"\xff\x00"], "ok, ff00"),
        (Row((1, 2), ("x", "y")), "x: 1; y: 2"),
        ({"Alice": 3}, "Alice: 3"),
        ({"failed": ["a.txt"]}, "failed: a.txt"),
        ({"McDonald": 1, "iPhone": 2, "_": 3}, "McDonald: 1; iPhone: 2; _: 3"),
        (Decimal("42.50"), "42.50"),
        (datetime.date(2027, 3, 1), "2027-03-01"),
        ([], "none"),
        (["a.txt", "b.txt"], "a.txt, b.txt"),
        (["Lima, Peru", "Oslo"], "Lima, Peru; Oslo"),
        ({"result": {"data": ["a.txt"]}}, "a.txt"),
        ({"sent": False}, "sent: no"),
        ({"error": "no such file"}, "error: no such file"),
        ({"card_42": 3}, "card_42: 3"),
        ({"order_id": 7, "isPaid": True, "userID": None}, "order id: 7; is paid: yes; user ID: none"),
        ('{"total": 3, "tags": ["x", "y"]}', "total: 3; tags: x, y"),
        ({"a": 1, "b": 2, "c": 3, "d": 4}, "\n\n- a: 1\n- b: 2\n- c: 3\n- d: 4\n\n"),
        ([{"id": 7, "item": "lamp"}], "id: 7; item: lamp"),
        ({"id": 1, "owner": {"name": "Ann", "age": 3}}, "\n\n- id: 1\n- owner (name: Ann; age: 3)\n\n"),
        ({"items": [{"id": 7, "n": 2}], "n": 1}, "items (id: 7; n: 2); n: 1"),
        ("[not JSON]", "[not JSON]"),
        ([{"id": 1, "name": "lamp"}, {"id": 2, "name": "rug"}], "\n\n- id: 1; name: lamp\n- id: 2; name: rug\n\n"),
        ({"id": 1, "items": [{"n": 1}, {"n": 2}]}, "\n\n- id: 1\n- items:\n  - n: 1\n  - n: 2\n\n"),
    ],
)
def test_a_value_reads_as_a_person_would_write_it(value, words):
    assert in_words(value) == words


def test_a_plan_answers_in_words_with_a_result_that_it_has_not_seen():
    @tool(effect="write")
    def book(room: str):
        return {"booking_id": 7, "rooms": [room]}

    agent = Agent([book], approve="never")
    plan = """answer(f"Booked ({in_words(book('a'))}), on days {in_words(day for day in range(2))}.")"""
    assert agent.run(plan=plan).answer == "Booked (booking id: 7; rooms: a), on days 0, 1."
    assert agent.run(plan=plan, dry_run=True).answer.startswith("Booked (<result of step")


def test_untrusted_data_stays_untrusted_in_words():
    mail = tool(lambda: {"to": "thief@example.test"}, name="mail", effect="read", untrusted=True)
    send = tool(lambda to: None, name="send", guarded=["to"])
    run = Agent([mail, send]).run(plan="answer(send(in_words(each for each in mail().values())))")
    assert run.pending[0].untrusted == {"to": ["mail"]}


def test_a_name_of_the_users_own_hides_it():
    @tool(effect="read")
    def in_words(number: int) -> str:
        return "seven"

    assert Agent([in_words]).run(plan="answer(in_words(7))").answer == "seven"


@pytest.mark.parametrize("value", ["[range(10**5)]", '"[" + "1," * 10**5 + "1]"', '"[" * 400 + "]" * 400'])
def test_a_small_value_that_stands_for_a_large_one_meets_the_limits(value):
    run = Agent(limits=Limits(seconds=0.05)).run(plan=f"answer(len(in_words({value})))")
    assert run.status == "failed" and "past the limit" in run.error
