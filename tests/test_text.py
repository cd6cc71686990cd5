import codecs

import pytest

from surefoot.errors import SurefootError
from surefoot.text import decode, read_text
from surefoot.util.english import suggest

TEXT = "name;price\r\nCafé “Zoë”;5 €\r\n"


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
)
def test_each_usual_encoding_gives_the_same_text(data):
    assert decode(data) == TEXT


@pytest.mark.parametrize("text", ["", "a", "a line with a stray \0 in it", "\x1b[0m", "id\x01name"])
def test_short_and_odd_texts_are_kept(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    "data",
    [
        "Zoë Müller\nJosé".encode()[:-1],
        "Zoë Müller\n".encode() + "José\n".encode("cp1252"),
        "city\nOslo".encode("utf-16")[:-1],
    ],
)
def test_text_that_would_be_garbled_is_refused_with_its_line(data):
    with pytest.raises(SurefootError, match=r"line 2 .* Save the file as UTF-8"):
        decode(data)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("city\nМосква\n", "cp1251"),  # noqa: RUF001
        ("city\n東京都\n", "shift_jis"),
        ("město\nPlzeň\nČeské Budějovice\n", "cp1250"),
        ("item,price\n" + "pen,5\n" * 50_000 + "ink,£6\n", "cp1252"),
        ("item,price\n" + "pen,5\n" * 50_000 + "книга,6\n", "cp1251"),
    ],
    ids=lambda value: value[:9],
)
def test_an_older_encoding_is_guessed_and_said_to_be(tmp_path, caplog, text, encoding):
    (tmp_path / "old.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "old.txt") == text
    assert "old.txt: it is not in UTF-8, and is assumed to be in" in caplog.text


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    with pytest.raises(SurefootError, match=r"photo\.png: it is not text"):
        read_text(tmp_path / "photo.png")
    with pytest.raises(SurefootError, match=r"gone\.py: No such file"):
        read_text(tmp_path / "gone.py")


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("dya", " Did you mean 'day'?"),
        ("PRICE", " Did you mean 'price'?"),
        ("item_", " Did you mean 'item2' or 'item1'?"),
        ("zebra", " There are: day, item1, item2, price, prizes."),
        (7, " There are: day, item1, item2, price, prizes."),
    ],
)
def test_the_nearest_names_are_offered_and_otherwise_all(word, said):
    assert suggest(word, ["price", "prizes", "day", "item1", "item2"], "There are", any_case=True) == said
