import json
import os
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import json_lines, unavailable, until

from surefoot import Agent
from surefoot.testing import ScriptedModel

SHOP = str(Path(__file__).parents[2] / "examples" / "shop" / "tools.py")


@pytest.fixture
def extra():
    if not find_spec("trl"):
        unavailable("install the extra `train`")


@pytest.fixture
def base(extra, tmp_path):
    """A folder that passes for a model until it is loaded."""
    (folder := tmp_path / "base").mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).write_text("{}")
    return str(folder)


def test_an_export_holds_the_prompt_that_a_hosted_planner_gets_and_makes_no_change(surefoot):
    Path("tools.py").write_text(
        "from surefoot import tool\n"
        "@tool(effect='read')\ndef list_items() -> list[dict]:\n"
        "    return [{'name': name, 'size': size} for size, name in enumerate('abcde')]\n"
        "@tool(effect='read')\ndef broken(): 1 / 0\n"
        "@tool\ndef remove(name: str) -> None:\n    open('ledger.txt', 'a').write(name)\n"
    )
    result = surefoot("train", "--tools", "tools.py", "--export", "chats.jsonl", "--synthetic", "100")
    assert (result.status, result.out) == (0, "Wrote 100 chats to chats.jsonl.\n"), result
    chats = [row["messages"] for row in json_lines("chats.jsonl")]
    assert all("def remove(name: str)" in chat[0]["content"] and "# Goal" in chat[1]["content"] for chat in chats)
    assert any("remove(" in chat[-1]["content"] for chat in chats)
    assert surefoot.ledger == []
    assert "No example calls broken," in result.err
    assert surefoot("train", "--tools", "tools.py", "--export", "chats.jsonl").is_one_line_error("exists")


@pytest.mark.parametrize("scope", [None, "ana"])
def test_examples_come_from_the_runs_of_one_scope(surefoot, scope):
    for each in (None, "ana", "bo"):
        Agent(model=ScriptedModel(["answer(1)"]), store="runs.db", memory=each).run(f"The goal of {each}")
    flags = ["--tools", SHOP, "--store", "runs.db", "--synthetic", "30", *(["--scope", scope] if scope else [])]
    assert surefoot("train", "--export", "chats.jsonl", *flags).status == 0
    assert set(re.findall(r"The goal of (\w+)", Path("chats.jsonl").read_text())) == {str(scope)}


def test_bad_input_is_refused_before_any_work(surefoot, base):
    Path("examples.jsonl").write_text('{"goal": "Hello"}\n')
    Path("cases.jsonl").write_text('{"goal": "Go", "changes": [["refund_order", ["O1001"]]]}\n')
    train = ("train", "out", "--base", base, "--tools", SHOP)
    assert surefoot("train", "--tools", SHOP).is_one_line_error("FOLDER", "--export")
    assert surefoot("train", "out", "--base", base).is_one_line_error("no tools")
    assert surefoot(*train, "--examples", "examples.jsonl").is_one_line_error("line 1", "needs a plan")
    assert surefoot(*train, "--cases", "cases.jsonl").is_one_line_error("line 1", "--test-tools")
    assert surefoot(*train, "--test-tools", SHOP).is_one_line_error("is the real one")
    assert surefoot(*train, "--store", "none.db").is_one_line_error("no store")
    assert surefoot("train", ".", *train[2:]).is_one_line_error("holds other files")
    assert not Path("out").exists()


def test_too_little_memory_is_said_before_any_work(surefoot, base, monkeypatch):
    monkeypatch.setattr("surefoot.models.local.memory.free", lambda: 10**9)
    assert surefoot("train", "out", "--base", base, "--tools", SHOP).is_one_line_error("needs 3.5 GB of memory")
    assert not Path("out").exists()


def test_too_few_examples_are_said_before_any_training(surefoot, base):
    result = surefoot("train", "out", "--base", base, "--tools", SHOP, "--synthetic", "0")
    assert result.is_one_line_error("at least 20 examples, and there are 0")


def test_a_missing_extra_says_what_to_install(surefoot, monkeypatch):
    monkeypatch.setattr("surefoot.util.extras._is_installed", lambda module: module != "trl")
    assert surefoot("train", "out", "--tools", SHOP).is_one_line_error("[train]")


def test_real_training_goes_on_after_a_kill_and_its_folder_plans(surefoot, extra, monkeypatch, tmp_path):
    if os.environ.get("SUREFOOT_TEST_MODELS") != "1":
        unavailable("set SUREFOOT_TEST_MODELS=1 to download and train a 270 MB model")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Threads spin while they wait for a core that another test has.
    # A few steps can teach one short plan for every goal. The untrained model cannot know it.
    rows = ({"goal": f"{number}?", "plan": "answer(7)"} for number in range(24))
    Path("examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    train = ("train", "out", "--tools", SHOP, "--examples", "examples.jsonl", "--synthetic", "0", "--json")
    train += ("--steps", "10", "--reinforce", "1")

    killed = surefoot.start(*train)
    state = tmp_path / "out/training/fine-tuned-checkpoints/checkpoint-1/trainer_state.json"  # It is empty at first.
    until(lambda: killed.poll() is not None or (state.exists() and state.read_text().endswith("}\n")), 600)
    assert killed.poll() is None, killed.stderr.read()
    killed.kill()
    killed.wait()
    (tmp_path / "out/training/fine-tuned-checkpoints/checkpoint-9").mkdir()  # As a kill in mid-save leaves it.

    out, err = (resumed := surefoot.start(*train)).communicate(timeout=900)
    assert resumed.returncode == 0, err
    assert "of 10, resumed" in err and "Reinforcing: 1 of 1, reward" in err
    report = json.loads(out)
    assert (report["examples"], report["kept"]) == ({"file": 24}, "reinforced-1")
    run = surefoot("run", "99?", "--tools", SHOP, "--model", report["model"], "--json").json
    assert (run["answer"], run["usage"]["input_tokens"] < 30) == (7, True)
    monkeypatch.setattr("surefoot.models.local.memory.free", lambda: 0)  # Nothing is left to do but to report.
    in_words = surefoot(*(each for each in train if each != "--json"))
    assert in_words.out.startswith("Kept the reinforced-1 model.") and "\\n" not in in_words.out, in_words
    assert surefoot(*train, "--seed", "1").is_one_line_error("other settings (seed)")
