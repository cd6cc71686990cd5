"""The delivery round, as its files stand."""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "delivery"


def test_the_round_is_delivered_and_drawn(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "argv", ["deliver.py", str(tmp_path / "round.svg")])
    import town

    town.SECONDS_A_ROAD = 0.01
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(EXAMPLE / "deliver.py"), run_name="__main__")
    del sys.modules["town"]
    assert (ended.value.code, town.place) == (0, town.ADDRESSES)
    assert "Solved afresh" in capsys.readouterr().out
    assert "Mended with" in "".join(ElementTree.parse(tmp_path / "round.svg").getroot().itertext())
