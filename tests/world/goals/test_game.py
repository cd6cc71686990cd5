"""The game example, as its files stand."""

import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "game"


def test_each_hero_takes_its_cheapest_way_and_the_picture_is_current(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "argv", ["play.py", str(tmp_path / "quest.svg")])
    runpy.run_path(str(EXAMPLE / "play.py"), run_name="__main__")
    knight, thief, ranger = capsys.readouterr().out.splitlines()
    assert "fight the guard" in knight and "climb the wall" in ranger
    assert "a wolf bites!, walk to the woods, walk to the spring, drink" in thief
    assert thief.endswith("pick the lock, take the crown") and thief.count("take the picks") == 1
    assert (tmp_path / "quest.svg").read_text("utf-8") == (EXAMPLE / "quest.svg").read_text("utf-8")
