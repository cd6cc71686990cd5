import os

import pytest

from surefoot import SurefootError


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*", ["a.txt", "data/Q3 [final].CSV", "data/old/b.txt"]),
        ("*.txt", ["a.txt", "data/old/b.txt"]),
        ("*.csv", ["data/Q3 [final].CSV"]),
        ("data", ["data/Q3 [final].CSV", "data/old/b.txt"]),
        ("data/*", ["data/Q3 [final].CSV"]),
        ("data/**/*.txt", ["data/old/b.txt"]),
        ("*[final]*", ["data/Q3 [final].CSV"]),
        (".*", [".hidden"]),
        ("nowhere/*", []),
    ],
)
def test_patterns_choose_files(desk, pattern, found):
    for name in ("a.txt", "data/Q3 [final].CSV", "data/old/b.txt", ".hidden", "node_modules/c.txt", "~$lock.xlsx"):
        desk.put(name, "")
    assert desk.call("list_files", pattern) == found


def test_search_finds_lines_in_any_case_and_encoding_and_passes_over_binaries(desk):
    desk.put("a.txt", "one\r\nCafé (new)\r\n".encode("utf-16"))
    desk.put("b.txt", "CAFÉ (NEW)".encode("cp1252"))
    desk.put("c.bin", b"\0\xff" + "café (new)".encode())
    assert desk.call("search_files", "café (") == [
        {"path": "a.txt", "line": 2, "text": "Café (new)"},
        {"path": "b.txt", "line": 1, "text": "CAFÉ (NEW)"},
    ]


def test_a_file_is_read_whole_or_by_lines(desk):
    desk.put("my notes/cafe\u0301.txt", "\ufeffone\r\ntwo\nthree")
    assert desk.call("read_file", "my notes\\café.txt") == "one\r\ntwo\nthree"
    assert desk.call("read_file", "my notes/café.txt", 2, 2) == "two\n"
    assert desk.call("read_file", "my notes/café.txt", 2, 99) == "two\nthree"
    assert "ends at line 3" in desk.refusal("read_file", "my notes/café.txt", 4)
    assert "count from 1" in desk.refusal("read_file", "my notes/café.txt", 0)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("note.txt", "Did you mean 'notes.txt'?"),
        ("photo.png", "not text"),
        (".", "not a file"),
        ("pipe", "not a file"),
        ("a\0b", "not a valid path"),
        ("x" * 5_000, "There is no file"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_cannot_be_read_is_explained(desk, path, cause):
    desk.put("notes.txt", "")
    desk.put("photo.png", b"\x89PNG\0\0\0\r")
    os.mkfifo(desk.root / "pipe")
    assert cause in desk.refusal("read_file", path)


def test_limits_refuse_and_never_cut_short(desk):
    desk.put("a.txt", "line\n" * 10)
    desk.put("b.txt", "")
    assert "files=1" in desk.limited(files=1).refusal("list_files")
    assert "matches=9" in desk.limited(matches=9).refusal("search_files", "line")
    assert "text_bytes=20" in desk.limited(text_bytes=20).refusal("read_file", "a.txt")
    assert desk.limited(text_bytes=20).call("read_file", "a.txt", 1, 2) == "line\nline\n"


def test_a_guessed_encoding_is_noted_and_a_setting_names_the_right_one(desk):
    desk.put("t.csv", "city,n\nŁódź,1\n".encode("cp1250"))
    desk.put("unicode.txt", "Łódź")
    named = desk.limited(encoding="cp1250")
    for call in [("read_file", "t.csv"), ("search_files", "ódź", "*.csv"), ("sql", "FROM t")]:
        desk.call(*call)
        assert len(desk.told) == 1 and desk.told[0].startswith("'t.csv': it is not in UTF-8, and is assumed to be in")
        assert "Łódź" in str(named.call(*call)) and named.told == []
    assert named.call("read_file", "unicode.txt") == "Łódź"
    with pytest.raises(SurefootError, match="encoding must name one"):
        desk.limited(encoding="polish")
