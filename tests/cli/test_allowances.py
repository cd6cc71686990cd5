"""What "always allow this" takes in."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _folder(surefoot):
    Path("data").mkdir()
    Path("data/link").symlink_to("a.txt")
    Path("surefoot.toml").write_text("dir = 'data'\ntoolsets.shell.sandbox = false")


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("run_command(['echo', 'a'])", "again(run_command(['echo', 'a']))", 0),
        ("run_command(['echo', 'a'])", "run_command(['echo', 'a', 'b'])", 3),
        ("run_command(['cat'])", "again(run_command(['cat'], 'other input'))", 3),
        ("write_file('a.txt', '1')", "write_file('./a.txt', '2')", 0),
        ("write_file('a.txt', '1')", "write_file('a.txt', '2')\norder('fig')", 3),
        ("order('fig', 1)", "order('fig', 2)", 3),
    ],
)
def test_only_the_same_call_or_file_is_allowed(surefoot, first, second, status):
    provider = surefoot.model(f"{first}\nreplan('More')", f"{second}\nanswer('Done')")
    result = surefoot("run", "Go", "--tools", "shop.py", "--model", provider.model, typed=["w", "y"])
    assert result.status == status and "Until this command ends" in result.err, result.err


@pytest.mark.parametrize("call", ["refund(5)", "mail(inbox())", "write_file('link', 'x')"])
def test_it_is_not_offered_for_what_a_person_must_see_each_time(surefoot, call):
    result = surefoot.run_plan(f"{call}\nanswer(0)", typed=["w", "l"])
    assert result.status == 3 and "[l] later" in result.err and "always" not in result.err


def test_it_needs_a_second_yes_and_ends_with_the_command(surefoot):
    plan = "order('fig')\nanswer(0)"
    assert (surefoot.run_plan(plan, typed=["w", "", "l"]).status, surefoot.ledger) == (3, [])
    assert surefoot.run_plan(plan, typed=["w", "y"]).status == 0
    assert surefoot.run_plan(plan).status == 3


def test_two_pictures_of_one_size_are_not_the_same_call(surefoot):
    Path("art.py").write_text(
        "from surefoot import Image, tool\n"
        "@tool(effect='read')\ndef draw(text: str) -> Image: return Image(text.encode())\n"
        "@tool\ndef post(picture: Image) -> None: pass\n"
    )
    provider = surefoot.model("post(draw('a'))\nreplan('More')", "post(draw('b'))\nanswer('Done')")
    assert surefoot("run", "Go", "--tools", "art.py", "--model", provider.model, typed=["w", "y"]).status == 3
