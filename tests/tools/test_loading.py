import sys

import pytest

from surefoot.errors import SurefootError
from surefoot.loading import load_tools
from surefoot.tools.arguments import prepare

SOURCE = '''from __future__ import annotations
from dataclasses import dataclass
from surefoot.tools.tool import tool

@dataclass
class Seat:
    row: int

@tool
def book(seat: Seat) -> int:
    """Réserver."""
    import loading_neighbour
    return seat.row + loading_neighbour.OFFSET

def plain(): ...
def unlisted(): ...
MORE = [book, tool(plain), "other"]

if __name__ == "__main__":
    raise SystemExit
'''


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    folder = tmp_path / "my tools"
    folder.mkdir()
    (folder / "loading_neighbour.py").write_text("OFFSET = 10")
    (folder / "shop v2.py").write_text(SOURCE, encoding=encoding, newline="\r\n")
    book, plain = load_tools(folder / "shop v2.py").tools
    assert (book.description, plain.name) == ("Réserver.", "plain")
    assert prepare(book, {"seat": {"row": 1}}, None)() == 11


def test_a_file_may_share_its_name_with_a_standard_module(tmp_path):
    (tmp_path / "colorsys.py").write_text(
        "import colorsys\nfrom surefoot.tools.tool import tool\nconvert = tool(colorsys.rgb_to_hsv)"
    )
    assert [each.name for each in load_tools(str(tmp_path / "colorsys.py")).tools] == ["rgb_to_hsv"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "tools.py does not exist"),
        (b"def plain(): ...", "has no tools. Put @tool"),
        (b"def f():\n    raise KeyError('a')\nf()", "tools.py, line 2: KeyError: 'a'"),
        (b"raise ValueError('two\\nlines')", "line 1: ValueError: two lines"),
        (b"\nimport absent_module", "line 2: ModuleNotFoundError"),
        (b"x = 1\ndef f(:", "line 2: SyntaxError"),
        (b"import sys\nsys.exit(0)", r"line 2: it called sys.exit\(0\)"),
        (b"from surefoot.tools.tool import tool\ntool(lambda: 1, effect='red')", "line 2: Tool 'lambda': effect"),
        (b"\x00\x01\xff", "Cannot load tools from"),
    ],
)
def test_failures_are_one_line(tmp_path, source, message):
    if source is not None:
        (tmp_path / "tools.py").write_bytes(source)
    with pytest.raises(SurefootError, match=message) as failure:
        load_tools(tmp_path / "tools.py")
    assert "\n" not in str(failure.value)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(SurefootError, match="is not a file"):
        load_tools(tmp_path)


def test_only_its_own_code_imports_from_a_folder_that_plans_can_write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    (tmp_path / "own_rates.py").write_text("RATE = 2")
    (tmp_path / "planted_codec.py").write_text("raise SystemExit")
    source = "from surefoot import tool\n@tool\ndef rate():\n    import own_rates\n    return own_rates.RATE"
    (tmp_path / "tools.py").write_text(source)
    [rate] = load_tools(tmp_path / "tools.py", str(tmp_path)).tools
    assert rate() == 2
    with pytest.raises(ModuleNotFoundError):
        __import__("planted_codec")
