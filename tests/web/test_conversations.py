"""Messages, their answers as they are written, and reading a conversation back."""

import threading
from base64 import b64encode

import pytest
from crowd import talk_through_a_kill
from support import until
from web.helpers import PATIENCE, TOKEN, Retract, serving

from surefoot import Agent
from surefoot.testing import ScriptedModel
from surefoot.views import NAMES
from surefoot.web import create_app


def file(name, data):
    return {"name": name, "data": b64encode(data).decode()}


def test_turns_share_their_names_and_a_message_answers_a_question(api):
    first = api.say("a/b", "<<n = echo(20)\nanswer(ask('Which?'))>>").json()
    assert (first["conversation"], first["pending"][0]["decisions"]) == ("a/b", ["reply", "deny"])
    reply = api.say("a/b", "The red one").json()
    assert (reply["id"], reply["answer"]) == (first["id"], "The red one")
    assert api.say("a/b", "<<answer(n + 1)>>").json()["answer"] == 21

    page = api.get("conversations/a/b", params={"limit": 1}).json()
    [older] = api.get("conversations/a/b", params={"cursor": page["next"]}).json()["turns"]
    assert page["turns"][0]["messages"][-1] == {"role": "assistant", "text": "21"}
    assert [each["text"] for each in older["messages"][1:]] == ["Which?", "The red one", "The red one"]
    listed = api.get("conversations", params={"limit": 1}).json()["conversations"][0]
    assert (listed["id"], listed["turns"], listed["status"]) == ("a/b", 2, "done")


def test_a_message_that_is_sent_again_counts_once(api, agent):
    def say(text, key):
        return api.say("again", text, headers={"Idempotency-Key": key})

    asking = "<<answer([ask('One?'), ask('Two?')])>>"
    assert [say(asking, "1").status_code for _ in range(2)] == [201, 200]
    assert [say("a", "2").status_code for _ in range(2)] == [201, 200]
    assert "another message with this key" in say("b", "2").json()["detail"]
    assert say("b", "3").json()["answer"] == ["a", "b"]
    assert len(agent.conversation("again").runs) == 1


def test_a_key_that_comes_again_with_other_files_is_refused(api):
    def say(*files):
        return api.say("files", "<<answer(1)>>", attachments=list(files), headers={"Idempotency-Key": "1"})

    notes, data = file("notes.txt", b"ab"), file("a.bin", b"\0\1")
    assert [say(notes, data).status_code for _ in range(2)] == [201, 200]
    for others in ([], [notes], [notes, file("a.bin", b"\0\2")], [file("other.txt", b"ab"), data]):
        assert "another message with this key" in say(*others).json()["detail"]


def test_a_message_steers_the_turn_that_is_under_way(api, agent, office):
    run = api.say("steered", "<<hold('steered')\nsend('too late')\nanswer(1)>>", wait=0).json()
    until(lambda: "steered" in office.entered)
    assert api.say("steered", "<<answer('stopped')>>", wait=0, steer=True).json()["id"] == run["id"]
    until(lambda: any(event.kind == "steered" for event in agent.events(run["id"])))
    office.opened.add("steered")
    assert (api.still(run)["answer"], "too late" in office.sent) == ("stopped", False)


def test_a_message_that_comes_too_late_to_steer_begins_the_next_turn(tmp_path):
    ending, may_end = threading.Event(), threading.Event()

    def hook(call):
        if call.moment == "after_run":
            ending.set()
            may_end.wait(PATIENCE)

    agent = Agent(model=ScriptedModel(["answer(1)", "answer(2)"]), store=tmp_path / "runs.db", hooks=[hook])
    with serving(create_app(agent, token=TOKEN)) as api:
        api.say("c", "First", wait=0)
        assert ending.wait(PATIENCE)
        api.say("c", "Second", wait=0, steer=True)
        may_end.set()
        until(lambda: [run.answer for run in agent.conversation("c").runs] == [1, 2])
    assert [run.goal for run in agent.conversation("c").runs] == ["First", "Second"]


def test_attachments_and_history_reach_the_planner(tmp_path):
    model = ScriptedModel(["answer(len(notes))"])
    with serving(create_app(Agent(model=model, store=tmp_path / "runs.db"), token=TOKEN)) as api:
        history = [{"role": "user", "content": "My lamp is green"}]
        run = api.say("c", "Count", attachments=[file("notes.txt", b"ab " * 500_000)], history=history).json()
    assert run["answer"] == 1_500_000 and "My lamp is green" in model.prompts[0]


def test_the_page_can_draw_turns(api):
    api.say("drawn", "<<n = echo(1)\nanswer(n)>>")
    run = api.say("drawn", "<<answer(ask(f'{n} and {len(notes)}?'))>>", attachments=[file("notes.txt", b"ab")]).json()
    assert api.say("drawn", "<<answer(echo(n))>>", steer=True).json()["answer"] == 1
    for path in ("report", *(f"views/{name}" for name in NAMES)):
        assert api.get(f"runs/{run['id']}/{path}").status_code in (200, 404), path
    assert "steered" in api.get(f"runs/{run['id']}/views/events").text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": " "}, "text that is not empty"),
        ({"attachments": [{"name": "a.txt", "data": "é!"}]}, "not base64"),
        ({"attachments": [file("a.txt", b"x" * 20_000_001)]}, "20 MB"),
        ({"text": "x", "history": [{"who": "me"}]}, "history takes"),
        ({"text": "x", "scope": "other"}, "no such field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_and_begins_nothing(api, body, cause):
    response = api.post("conversations/bad/messages", json=body)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert api.get("conversations/bad").status_code == 404


def test_an_image_that_the_model_cannot_see_is_refused(speaking):
    api, speaker = speaking
    speaker.sees = False
    assert "cannot see" in api.say("c", "Look", attachments=[file("a.png", b"\x89PNG")]).json()["detail"]


@pytest.mark.parametrize(
    ("ending", "rest"),
    [
        (" there", [("answer_delta", " there")]),
        (Retract("Sorry"), [("answer_reset", None), ("answer_delta", "Sorry")]),
    ],
)
def test_words_come_as_they_are_written_and_add_up_to_the_answer(speaking, ending, rest):
    api, speaker = speaking

    def words(events):
        return ((each["event"], each["data"].get("text")) for each in events if "id" not in each)

    speaker.pieces.put("Hel")
    run = api.say("c", "Hi", wait=0).json()
    with api.events(run, deltas=True) as events:
        assert next(words(events)) == ("answer_delta", "Hel")
    with api.events(run, deltas=True) as events:  # A reader who comes back begins with nothing.
        assert next(words(events)) == ("answer_delta", "Hel")
        speaker.pieces.put("lo")
        assert next(words(events)) == ("answer_delta", "lo")
        speaker.finish(ending)
        assert list(words(events)) == rest
    with api.events(run, deltas=True) as events:
        assert list(words(events)) == [("answer_delta", api.still(run)["answer"])]
    with api.events(run) as events:
        assert list(words(events)) == []


def test_customers_who_talk_through_a_kill_lose_nothing_and_share_nothing(tmp_path):
    outcome = talk_through_a_kill(tmp_path, customers=12, turns=3)
    assert outcome.faults == [] and outcome.turns == 36 and outcome.cut_short > 0
