"""`last`, and what a follow-up keeps."""

from pathlib import Path

import pytest


def test_last_stands_for_the_newest_run(surefoot):
    assert surefoot("show").is_one_line_error("no last run")
    surefoot.run_plan("answer(1)")
    run = surefoot.waiting("answer(order('fig'))")
    assert surefoot("show").out.startswith(f"Run {run}: waiting")
    assert surefoot("approve", "last", "--resume").out == surefoot("replay", "last").out == "ordered fig\n"
    assert surefoot("undo", "last").status == 0 and surefoot.ledger == ["order fig 1", "cancel fig"]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ([], ["--after", "last"]),
        ([], ["-c"]),
        *((["--conversation", "a"], then) for then in (["-c"], ["--conversation", "a"])),
    ],
)
def test_a_follow_up_has_the_tools_folder_and_model_of_its_run(surefoot, first, then):
    Path("data").mkdir()
    Path("data/a.txt").write_text("text")
    model = surefoot.model("answer(stock('pear'))", "answer([previous, stock('fig'), read_file('a.txt')])").model
    surefoot("run", "Pears?", "--tools", "shop.py", "--dir", "data", "--model", model, *first)
    assert surefoot("run", "And figs?", *then).json == [4, 0, "text"]


def test_a_follow_up_has_the_rules_as_they_are_now(surefoot):
    Path("surefoot.toml").write_text('rules.allow = [{tool = "order"}]')
    assert surefoot.run_plan("answer(order('fig'))").status == 0
    Path("surefoot.toml").unlink()
    assert surefoot("run", "--plan", "-", "-c", stdin=b"answer(order('kiwi'))").status == 3


def test_a_follow_up_from_another_folder_keeps_all(surefoot, monkeypatch):
    Path("surefoot.toml").write_text('rules.deny = [{tool = "order"}]')
    surefoot.run_plan("answer(1)")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    flags = ("--after", "last", "--yes", "--store", "../.surefoot/runs.db")
    assert "A rule forbids" in surefoot("run", "--plan", "-", *flags, stdin=b"answer(order('kiwi'))").err
