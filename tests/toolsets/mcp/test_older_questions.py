"""Elicitation in the older protocol, where a call stays open while it asks."""

import pytest

from surefoot import Deny, DidNotHappen, Reply, SurefootError

NAME = {"name": {"type": "string"}}
SURE = {"sure": {"type": "boolean"}}
FORM = NAME | {"seats": {"type": "integer", "default": 1}, "note": {"type": "string"}}


def accepted(**content):
    return {"action": "accept", "content": content}


def decide(agent, run, decision):
    agent.decide(run.id, run.pending[0].id, decision)
    return agent.resume(run.id)


@pytest.mark.parametrize(
    ("fields", "decision", "received"),
    [
        (FORM, Reply({"name": "Ada"}), accepted(name="Ada", seats=1)),
        (NAME, Reply({"name": "Ada"}), accepted(name="Ada")),
        (NAME, Reply("no"), accepted(name="no")),
        (SURE, Reply("no"), accepted(sure=False)),
        ({}, Reply(True), accepted()),
        ({}, Reply("no"), {"action": "decline"}),
        (FORM, Deny(), {"action": "decline"}),
    ],
)
def test_a_question_is_pending_until_a_person_replies(shared, fields, decision, received):
    run = shared.run(plan=f"answer(plain.asking_write(questions=['Who?'], fields={fields}))")
    assert (run.status, run.pending[0].kind, run.pending[0].message) == ("waiting", "question", "plain asks: Who?")
    assert decide(shared, run, decision).answer == [received]


def test_one_call_asks_the_same_thing_three_times(plain):
    agent = plain.agent()
    run = agent.run(plan=f"answer(plain.asking_write(questions=['Who?'] * 3, fields={NAME}))")
    with pytest.raises(SurefootError):
        agent.decide(run.id, run.pending[0].id, Reply({"name": 4}))
    for name in "abc":
        run = decide(agent, run, Reply(name))
    assert run.answer == [accepted(name=name) for name in "abc"]
    assert len(plain.lines("asked")) == 1


def test_calls_that_ask_at_once_each_get_their_own_reply(shared):
    run = shared.run(plan=f"answer([plain.asking_read(questions=[each], fields={NAME}) for each in 'ABC'])")
    assert len(run.pending) == 3
    while run.pending:
        run = decide(shared, run, Reply(run.pending[0].message.split()[2].lower()))
    assert run.answer == [[accepted(name=name)] for name in "abc"]


def test_another_call_under_way_is_not_taken_for_the_one_that_asks(shared):
    run = shared.run(plan=f"answer([plain.noisy(), plain.asking_read(questions=['Who?'], fields={NAME})])")
    assert [(each.tool, each.message) for each in run.pending] == [("plain.asking_read", "plain asks: Who?")]
    assert decide(shared, run, Reply("Ada")).answer == ["heard", [accepted(name="Ada")]]


def test_without_the_open_call_a_read_is_made_again_and_a_write_is_in_doubt(plain):
    first, second = plain.agent(), plain.agent()
    run = first.run(plan=f"answer(plain.asking_read(questions=['Who?'], fields={NAME}))")
    assert decide(second, run, Reply("Ada")).answer == [accepted(name="Ada")]

    run = first.run(plan=f"answer(plain.asking_write(questions=['Who?'], fields={NAME}))")
    run = decide(second, run, Reply("Ada"))
    assert run.pending[0].kind == "in_doubt"
    assert decide(second, run, DidNotHappen()).answer == [accepted(name="Ada")]


def test_a_page_that_must_be_visited_first(shared):
    page = {"mode": "url", "url": "https://pay.example.test/1", "message": "Pay.", "elicitationId": "1"}
    error = {"code": -32042, "message": "Visit first", "data": {"elicitations": [page]}}
    run = shared.run(plan=f"answer(plain.append(error={error}))")
    assert "Pay. Open https://pay.example.test/1" in run.pending[0].message
    run = decide(shared, run, Reply("yes"))
    assert run.pending[0].id == "q2"  # It was called again, and this server is never satisfied.
    assert "declined" in decide(shared, run, Deny()).error
