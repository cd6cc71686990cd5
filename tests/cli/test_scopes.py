"""Scopes and conversations, from the command."""

from pathlib import Path

import pytest


def test_a_conversation_goes_on_from_command_to_command_within_its_scope(surefoot):
    plans = ("number = 41\nanswer(number)", "answer(0)", "answer(number + 1)")
    surefoot.model(*(f"```python\n{plan}\n```" for plan in plans))
    flags = ("--model", "openai-chat:mock-1", "--conversation", "c", "--no-memory", "--json")
    first, _, second = (surefoot("run", "Count", *flags, "--scope", who).json for who in ("ann", "bob", "ann"))
    assert (second["answer"], second["scope"], second["conversation"]) == (42, "ann", "c")
    listed = surefoot("runs", "--scope", "ann", "--conversation", "c", "--json").json
    assert [run["id"] for run in listed] == [second["id"], first["id"]]
    assert surefoot("runs", "--conversation", "c", "--json").json == []
    story = surefoot("show", second["id"]).out
    assert all(line in story for line in ("Scope: ann", "Conversation: c, turn 2", f"Follows: run {first['id']}"))


def test_erase_takes_a_scope_s_runs_and_undo_records(surefoot):
    Path("data").mkdir()
    for who in ("ann", "bob"):
        surefoot.run_plan(f"answer(write_file('{who}.txt', 'Hi'))", "--dir", "data", "--yes", "--scope", who)
    [ann] = surefoot("runs", "--scope", "ann", "--json").json
    assert surefoot("erase", "--scope", "ann", "--json").json == [ann["id"]]
    assert [run["scope"] for run in surefoot("runs", "--json").json] == ["bob"]
    assert ["bob.txt" in file.read_text() for file in Path("data/.surefoot/undo").iterdir()] == [True]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["erase", "--scope", " "], "A scope"),
        (["runs", "--scope", "a\nb"], "A scope"),
        (["run", "Hi", "--conversation", ""], "conversation's id"),
        (["run", "Hi", "--conversation", "c", "--dry-run"], "--dry-run"),
    ],
)
def test_bad_names_and_flags(surefoot, words, cause):
    assert surefoot(*words).is_one_line_error(cause)
