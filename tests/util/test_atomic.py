import os

import pytest

from surefoot import SurefootError
from surefoot.util import atomic


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    file = tmp_path / "notes.txt"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SurefootError, match=r"Cannot write .*notes\.txt: No space left"):
        atomic.write_text(file, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    file, link = tmp_path / "notes.txt", tmp_path / "link"
    file.touch(0o640)
    link.symlink_to(file)
    atomic.write_text(link, "new")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_a_folder_is_replaced_only_when_its_successor_is_whole(tmp_path):
    with atomic.replacing_folder(tmp_path / "model") as draft:
        (draft / "first").touch()
    with pytest.raises(KeyError), atomic.replacing_folder(tmp_path / "model") as draft:
        (draft / "second").touch()
        raise KeyError
    assert [each.name for each in tmp_path.rglob("*")] == ["model", "first"]
