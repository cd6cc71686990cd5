import json
from pathlib import Path

import pytest
from mock_provider import Fail, MockProvider

from surefoot import SurefootError
from surefoot.evals import evaluate, processes
from surefoot.evals.recordings import Prompt
from surefoot.models.base import Message, Request
from surefoot.testing import ScriptedModel

TOKEN = "made-up-token-4711"


def test_every_role_is_played_back_and_nothing_else_is(project, monkeypatch, capsys):
    monkeypatch.setenv("APP_TOKEN", TOKEN)
    cases = {
        "passing": {"goal": 'answer(think(f"<<{ticket()}>>"))', "check": "app.py:quotes_its_ticket"},
        "parallel": {
            "goal": "answer([think(f\"<<{f'2025-01-0{n}'}>>\") for n in (1, 2)])",
            "answer": ["2025-01-01", "2025-01-02"],
        },
        "delegate": {"goal": f'answer(delegate("Look up the price"))  # {TOKEN}', "answer": "It costs 3."},
        "nested": {"goal": 'answer(consult("answer(5)"))', "answer": 5},
    }
    project.cases(**cases)
    live = evaluate("cases.jsonl", "app.py:with_critic", record="replies.json")
    assert [(each.reason, each.usage.model_calls) for each in live] == [("", 3), ("", 4), ("", 4), ("", 3)]
    assert "printed \x1b" not in capsys.readouterr().err
    recording = Path("replies.json").read_text()
    assert TOKEN not in recording and json.dumps(cases["nested"]["goal"]) in recording
    Path("model.txt").unlink()

    played = evaluate("cases.jsonl", "app.py:with_critic", replay="replies.json")
    assert [(each.reason, each.usage) for each in played] == [("", each.usage) for each in live]
    assert played[0].answer != live[0].answer

    monkeypatch.setenv("PRICE", "4")
    project.cases(delegate=cases["delegate"], new={"goal": "answer(1)", "status": "failed"})
    with pytest.raises(SurefootError, match=r"Case delegate and 1 more: .* the values that it shows have changed"):
        evaluate("cases.jsonl", "app.py:with_critic", replay="replies.json")
    ended = project.eval(
        "--agent", "app.py:with_critic", "--replay", "replies.json", "--loose", "--min-success", "0", "--json"
    )
    assert [each["status"] for each in ended.results.values()] == ["done", "unrecorded"] and ended.status == 2
    assert project.lines("model.txt") == []


def test_hosted_models_under_several_strategies_need_no_key_to_replay(project, monkeypatch):
    def script(received):
        if received.body["model"] == "down":
            return Fail(400, "No such model.")
        return "7" if received.body.get("tools") else "answer(7)"

    project.cases(seven={"goal": "Say seven.", "answer": 7})
    flags = ("--tools", "app.py", "--strategy", "plan", "--strategy", "react", "--json")
    Path("surefoot.toml").write_text('model = ["openai-chat:down", "openai-chat:mock-1"]')
    with MockProvider("openai-chat", script) as provider, monkeypatch.context() as patch:
        for name, value in provider.env.items():
            patch.setenv(name, value)
        live = json.loads(project.eval(*flags, "--record", "replies.json").out)
        asked = len(provider.requests)
        refused = project.eval("--model", "openai-chat:mock-1", "--model", "anthropic:other")
        assert refused.status == 2 and "ANTHROPIC_API_KEY" in refused.err and len(provider.requests) == asked
    played = json.loads(project.eval(*flags, "--replay", "replies.json").out)
    assert [(each["strategy"], each["answer"]) for each in live["results"]] == [("plan", 7), ("react", "7")]
    for report in (live, played):
        for each in report["results"]:
            del each["seconds"]
    assert played["results"] == live["results"] and live["results"][0]["usage"]["input_tokens"]


def test_an_outage_does_not_replace_a_good_recording(project, monkeypatch):
    replies, flags = ["answer(7)"], ("--model", "openai-chat:mock-1", "--record", "replies.json")
    project.cases(seven={"goal": "Say seven.", "answer": 7})
    with MockProvider("openai-chat", lambda _: replies.pop() if replies else Fail(401, "No such key.")) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        assert project.eval(*flags).status == 0
        good = Path("replies.json").read_text()
        assert project.eval(*flags).status == 1
    assert Path("replies.json").read_text() == good


def prompt(text):
    return Prompt.of(Request("system", [Message("user", text)]))


def test_what_a_prompt_is_known_by():
    first = (
        "- a gave datetime.datetime(2025, 1, 2, 3, 4, tzinfo=datetime.timezone(datetime.timedelta(0), 'UTC'))\n- b 1"
    )
    second = "- b 1\n- a gave datetime.datetime(2026, 5, 6)\n\nThese later steps had already finished:\n- c() gave 2"
    assert prompt(first).task == prompt(second).task != prompt(first.replace("b 1", "b 2")).task
    assert prompt("at 1767225600.25").task == prompt("at 1798761600.5").task
    assert prompt("total 12.50").task != prompt("total 12.51").task


def test_a_local_model_is_loaded_once_and_is_not_needed_to_replay(project, monkeypatch):
    model, loads = ScriptedModel(lambda _: "answer(7)"), []
    model.small, model.window = True, 4096
    monkeypatch.setattr(processes, "resolve", lambda name, _: loads.append(name) or model)
    project.cases(seven={"goal": "Say seven.", "answer": 7})
    assert project.eval("--repeats", "2", "--record", "replies.json").status == 0
    assert project.eval("--repeats", "2", "--replay", "replies.json").status == 0
    assert loads == ["local"] and len(model.prompts) == 5  # One to load it, and two candidates a run.


def test_a_recording_from_a_release_with_other_prompts_is_played_by_place_and_says_so(project, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", TOKEN)
    project.cases(seven={"goal": "answer(7)", "answer": 7})
    evaluate("cases.jsonl", "app.py:with_critic", record="replies.json")
    recording = json.loads(Path("replies.json").read_text())
    for run in recording["runs"]:
        del run["wording"]
        for each in run["calls"]:
            each["prompt"] = "0123456789 0123456789"
    Path("replies.json").write_text(json.dumps(recording))
    ended = project.eval("--agent", "app.py:with_critic", "--replay", "replies.json")
    assert ended.status == 0 and "played loosely" in ended.err
