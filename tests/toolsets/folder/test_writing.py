"""Writes, and their undoing, with a crash at every point where the disk changes."""

import itertools
import json
import os
import subprocess
import sys

import pytest

from surefoot.decisions import DidNotHappen, Happened
from surefoot.errors import SurefootError

OLD = "Café\r\n".encode("utf-16")
WRITES = {
    "replace": ("write_file", {"path": "old.txt", "text": "new"}),
    "create": ("write_file", {"path": "a/b c/new.txt", "text": "new"}),
    "chart": ("chart", {"rows": [{"x": "a", "y": 1}], "x": "x", "y": "y", "path": "a/chart.svg"}),
}
each_write = pytest.mark.parametrize(("name", "arguments"), WRITES.values(), ids=WRITES)


class Crash(BaseException):
    """No handler of the tools catches this, so it leaves the disk as a killed process would."""


def crashes(point, action):
    """Run an action that dies just before its nth change to the disk. False if it has fewer."""
    count = itertools.count()

    def mortal(function):
        def call(*args, **kwargs):
            if next(count) >= point:
                raise Crash
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "unlink", "mkdir", "rmdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        try:
            action()
        except Crash:
            return True
    return False


@pytest.fixture
def before(desk):
    desk.put("old.txt", OLD).chmod(0o640)
    return desk.contents()


def test_text_is_written_exactly(desk):
    result = desk.call("write_file", "my notes/a.txt", "é\r\nb\n")
    assert (result["path"], result["bytes"]) == ("my notes/a.txt", 6)
    assert desk.contents() == {"my notes": False, "my notes/a.txt": b"\xc3\xa9\r\nb\n"}


@each_write
def test_another_process_undoes_byte_for_byte(desk, before, name, arguments):
    result = desk.call(name, **arguments)
    assert desk.contents() != before
    undo = (
        "import json, sys; from surefoot.toolsets.folder import folder_tools;"
        "root, name, arguments, result = json.loads(sys.argv[1]);"
        "next(tool for tool in folder_tools(root) if tool.name == name).undo(arguments, result)"
    )
    subprocess.run([sys.executable, "-c", undo, json.dumps([str(desk.root), name, arguments, result])], check=True)
    assert desk.contents() == before
    assert (desk.root / "old.txt").stat().st_mode & 0o777 == 0o640


@each_write
def test_a_crash_in_a_write_is_settled_truly(desk, before, name, arguments):
    tool, verdicts = desk.tools[name], set()
    for point in itertools.count():
        key = f"step {point}"
        crashed = crashes(point, lambda key=key: desk.call(name, key=key, **arguments))
        verdict = tool.reconcile(arguments, key)
        verdicts.add(type(verdict))
        if isinstance(verdict, Happened):
            assert len(desk.contents()[arguments["path"]]) == verdict.result["bytes"]
            tool.undo(arguments, verdict.result)
        assert desk.contents() == before
        if not crashed:
            break
    assert verdicts == {Happened, DidNotHappen}


@each_write
def test_an_undo_that_crashed_can_be_run_again(desk, before, name, arguments):
    undo = desk.tools[name].undo
    for point in itertools.count():
        result = desk.call(name, **arguments)
        crashed = crashes(point, lambda result=result: undo(arguments, result))
        undo(arguments, result)
        assert desk.contents() == before
        if not crashed:
            break
    assert point > 5


@each_write
def test_undo_leaves_a_file_that_has_changed_since(desk, before, name, arguments):
    result = desk.call(name, **arguments)
    desk.put(arguments["path"], "edited")
    with pytest.raises(SurefootError, match="has changed since"):
        desk.tools[name].undo(arguments, result)
    assert desk.contents()[arguments["path"]] == b"edited"


def test_writes_to_one_file_are_undone_in_reverse_and_only_once(desk, before):
    undo = desk.tools["write_file"].undo
    first, second = (desk.call("write_file", "old.txt", text) for text in ("one", "two"))
    with pytest.raises(SurefootError, match="has changed since"):
        undo({}, first)
    undo({}, second)
    undo({}, first)
    assert desk.contents() == before
    desk.put("old.txt", "one")
    undo({}, first)
    assert desk.contents() == {"old.txt": b"one"}


def test_a_repeated_step_keeps_the_first_backup(desk, before):
    results = [desk.call("write_file", "old.txt", "new", key="same") for _ in range(2)]
    desk.tools["write_file"].undo({}, results[1])
    assert desk.contents() == before


def test_undo_keeps_a_new_folder_that_has_gained_other_files(desk):
    result = desk.call("write_file", "out/a.txt", "a")
    desk.put("out/mine.txt", "mine")
    desk.tools["write_file"].undo({}, result)
    assert desk.contents() == {"out": False, "out/mine.txt": b"mine"}


@pytest.mark.parametrize(("lost", "cause"), [("*.old", "lost or damaged"), ("*.json", "no record")])
def test_undo_without_its_records_changes_nothing(desk, before, lost, cause):
    result = desk.call("write_file", "old.txt", "new")
    next((desk.root / ".surefoot/undo").glob(lost)).unlink()
    with pytest.raises(SurefootError, match=cause):
        desk.tools["write_file"].undo({}, result)
    assert desk.contents() == {"old.txt": b"new"}


def test_a_crash_and_then_an_edit_is_left_to_a_person(desk, before):
    for point in itertools.count():
        crashes(point, lambda: desk.call("write_file", "old.txt", "new", key="step"))
        if desk.contents()["old.txt"] == b"new":
            break
    desk.put("old.txt", "edited")
    assert desk.tools["write_file"].reconcile({}, "step") is None


def test_a_full_disk_changes_nothing(desk, before, monkeypatch):
    replace = os.replace

    def full(draft, path):
        if path.name == "old.txt":
            raise OSError(28, "No space left on device")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", full)
    assert "No space left" in desk.refusal("write_file", "old.txt", "new", key="step")
    assert desk.contents() == before
    assert desk.tools["write_file"].reconcile({}, "step") == DidNotHappen()


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("", "a", "not a file"),
        ("new/", "a", "not a file"),
        ("old.txt/a.txt", "a", "Cannot write"),
        ("old.txt", "a", "read-only"),
        ("a.txt", "\ud800", "not valid Unicode"),
    ],
)
def test_a_bad_write_is_refused_and_leaves_nothing(desk, before, path, text, cause):
    (desk.root / "old.txt").chmod(0o444)
    assert cause in desk.refusal("write_file", path, text)
    assert desk.contents() == before
