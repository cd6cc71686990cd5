"""Cases of several turns."""

import json
from pathlib import Path

import pytest

from surefoot import SurefootError
from surefoot.evals import evaluate
from surefoot.evals.cases import read_cases

APP = """
from surefoot import Agent
from surefoot.testing import ScriptedModel
from app import SENT, TOOLS

def agent():
    return Agent(TOOLS, model=ScriptedModel(['cost = price()\\nanswer("Shall I?")', 'answer(send("bo", cost))']))

def sent_once(run, case):
    return len(SENT) == 1 or f"{len(SENT)} were sent by {case.goal!r}"
"""


def turn(plan, **expected):
    return {"goal": "Go on.", "plan": plan, **expected}


def test_turns_are_one_conversation_and_each_is_judged_by_its_own_changes(project):
    Path("chat.py").write_text(APP)
    first = turn('to = "ana"\nanswer(send(to))', changes=[["send", ["ana"]]], check="chat.py:sent_once")
    asking = turn('send("ana")\nanswer(send(ask("Who else?")))', changes=[["send", ["ana"]]])
    project.cases(
        names={"turns": [first, turn("answer(to)", answer="ana", changes=[])], "changes": [["send", ["ana"]]]},
        stops={"turns": [turn("answer(1)", answer=2), turn('answer(send("bo"))')]},
        whole={"turns": [first, turn('answer(send("bo"))')], "changes": [["send", ["bo"]]]},
        checked={"turns": [first, turn('answer(send("bo"))', check="chat.py:sent_once")]},
        refuses={"turns": [turn('give_up("No.")', status="failed"), turn("answer(1)")]},
        must_end={"turns": [asking | {"status": "done"}, turn("answer(1)")]},
    )
    results = {each.case: each for each in evaluate("cases.jsonl", "chat.py:agent", plans=True)}
    assert {name: each.reason for name, each in results.items()} == {
        "names": "",
        "stops": "Turn 1: Expected 2, but the answer is 1.",
        "whole": "Not expected: send(to='ana').",
        "checked": "Turn 2: The check chat.py:sent_once failed: 2 were sent by 'Go on.'",
        "refuses": "",
        "must_end": "Turn 1: The run waits for a person (question): Who else?",
    }
    assert (results["stops"].changes, len(results["whole"].changes)) == ([], 2)


def test_the_next_message_answers_a_question(project):
    plan = 'send("ana"); answer(send(ask("Who else?")))'
    turns = [{"goal": plan, "changes": [["send", ["ana"]]]}, {"goal": "bo", "answer": 2, "changes": [["send", ["bo"]]]}]
    project.cases(asks={"turns": turns}, unanswered={"turns": turns[:1]})
    results = project.eval("--agent", "app.py:agent", "--json").results
    assert results["asks"]["passed"] and len(results["asks"]["changes"]) == 2
    assert "waits for a person" in results["unanswered"]["reason"]


def test_a_conversation_is_recorded_and_played_back(project):
    Path("chat.py").write_text(APP)
    project.cases(chat={"turns": ["What would it cost?", "Yes."], "changes": [["send", ["bo", "3"]]]})
    for way in ("record", "replay"):
        [result] = evaluate("cases.jsonl", "chat.py:agent", **{way: "replies.json"})
        assert (result.reason, result.usage.model_calls, result.answer) == ("", 2, 1)
    Path("chat.py").write_text(APP.replace("TOOLS, model", "TOOLS, instructions='Be brief.', model"))
    with pytest.raises(SurefootError, match="Turn 1: The recording has no reply"):
        evaluate("cases.jsonl", "chat.py:agent", replay="replies.json")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"turns": []}, "turns must be a list"),
        ({"turns": "Hello.", "changes": []}, "turns must be a list"),
        ({"turns": ["Hello.", "Bye."]}, "checks nothing"),
        ({"turns": ["Hello."], "answer": 1}, "answer belongs in one of its turns"),
        ({"turns": ["Hello.", " "], "changes": []}, "in turn 2, goal must be text"),
        ({"turns": [{"answer": 1}]}, "in turn 1, it has no goal"),
        ({"turns": [{"goal": "Hello.", "anwser": 1}]}, "Did you mean 'answer'?"),
        ({"turns": [{"turns": ["Hello."], "answer": 1}]}, "turns belongs to the whole case"),
    ],
)
def test_malformed_turns_are_named(tmp_path, case, words):
    (file := tmp_path / "cases.jsonl").write_text(json.dumps(case))
    with pytest.raises(SurefootError) as raised:
        read_cases(file)
    assert words in str(raised.value)


def test_what_a_later_turn_lacks_is_found_before_any_run(project):
    project.cases(chat={"turns": [turn("answer(1)"), {"goal": "Send.", "changes": [["sned"]]}]})
    assert "line 1: turn 2 has no plan" in project.eval("--tools", "app.py", "--plans").err
    assert "no tool is named 'sned'" in project.eval("--agent", "app.py:agent").err
    assert project.lines("model.txt") == []


def test_a_case_runs_in_its_own_scope(project):
    Path("whose.py").write_text(
        "from surefoot import Agent, ToolContext\n"
        "def whose(context: ToolContext): return context.scope\n"
        "agent = lambda: Agent([whose])\n"
    )
    project.cases(
        run=turn("answer(whose())", scope="ana", answer="ana"),
        chat={"scope": "bo", "turns": [turn("answer(whose())", answer="bo")]},
    )
    assert [each.reason for each in evaluate("cases.jsonl", "whose.py:agent", plans=True)] == ["", ""]
