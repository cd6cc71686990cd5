"""Edits change what was asked for, and no other byte."""

import codecs
import random
import shutil
import subprocess

import pytest
from support import unavailable

from surefoot import Agent, folder_tools
from surefoot.toolsets.code import code_tools
from surefoot.toolsets.folder import FolderLimits
from surefoot.toolsets.shell import shell_tools
from surefoot.toolsets.web import web_tools


@pytest.fixture
def code(bench, folder):
    return bench(code_tools(folder))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (b"", "cp1252"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
    ],
)
def test_line_ends_and_encodings_are_kept(code, folder, mark, encoding, end):
    def saved(text):
        return mark + text.replace("\n", end).encode(encoding)

    (folder / "a.py").write_bytes(saved("# café\nx = 1\ny = 2\nlast"))
    code.call("replace_text", "a.py", "x = 1\ny = 2", "x = 'é'\r\nz = 0\ny = 3")
    assert (folder / "a.py").read_bytes() == saved("# café\nx = 'é'\nz = 0\ny = 3\nlast")
    assert code.call("read_lines", "a.py", 2, 3) == "2\tx = 'é'\n3\tz = 0"
    assert code.call("search_code", r"^z = \d$") == [{"path": "a.py", "line": 3, "text": "z = 0"}]


def test_mixed_line_ends_and_the_mode_stay(code, folder):
    (file := folder / "run.sh").write_bytes(b"a\r\nb\nc\r\nd\n")
    file.chmod(0o750)
    code.call("replace_text", "run.sh", "a\nb\nc", "A\nB\nC")
    code.call("replace_text", "run.sh", "d", "d\ne")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"A\r\nB\nC\r\nd\ne\n", 0o750)


def test_both_texts_are_taken_literally(code, folder):
    (folder / "a").write_text("axb a.b a.b")
    code.call("replace_text", "a", "a.b", r"\1\g<0>", every=True)
    assert (folder / "a").read_text() == r"axb \1\g<0> \1\g<0>"


@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        (b"x = 1\ny\nx = 1\n", "x = 1", "x = 2", "more than once (see line 1, 3)"),
        (b"aaa", "aa", "b", "more than once"),
        (b"def f():\n\treturn total\n", "def f():\n    return total", "", r"line 2 has '\treturn total'"),
        (b"x", "", "y", "is empty"),
        (b"x", "x", "x", "are the same"),
        (b"caf\xe9 x", "x", "→", "is in cp1252, which has no '→'"),
        (b"x", "x", "\ud800", "not valid Unicode"),
        (b"\x89PNG\0\xff x", "x", "y", "not text"),
    ],
)
def test_an_edit_that_is_not_exact_changes_nothing(code, folder, content, old, new, cause):
    (folder / "a").write_bytes(content)
    assert cause in code.refusal("replace_text", "a", old, new)
    assert (folder / "a").read_bytes() == content


def test_an_edit_cannot_grow_past_the_limit(bench, folder):
    (folder / "a").write_text("x" * 50)
    code = bench(code_tools(folder, limits=FolderLimits(text_bytes=100)))
    assert "text_bytes=100" in code.refusal("replace_text", "a", "x", "xxx", every=True)


def test_a_new_file_never_replaces_one(code, folder):
    code.call("create_file", "src/new.py", "x = 1\n")
    assert "exists already" in code.refusal("create_file", "src/new.py", "")
    assert "Did you mean 'src/new.py'" in code.refusal("replace_text", "src/nwe.py", "x", "y")


def test_a_search_passes_over_what_is_not_source(code, folder):
    (folder / "logo.png").write_bytes(b"\x89PNG\0\xff needle")
    (folder / "app.min.js").write_text("x" * 100_000 + "needle" + "y" * 100_000)
    [match] = code.call("search_code", "need+le")
    assert "needle" in match["text"] and len(match["text"]) < 510
    assert code.call("search_code", "needle", "*.py") == []
    assert "no regular expression" in code.refusal("search_code", "f(")


def test_a_search_names_a_file_that_is_too_large_for_it(folder):
    (folder / "data.sql").write_text("needle\n" * 100)
    agent = Agent(code_tools(folder, limits=FolderLimits(text_bytes=100)), store=":memory:")
    run = agent.run(plan='answer(search_code("needle"))')
    assert (run.answer, run.notes) == ([], ["'data.sql' is over the limit text_bytes, and was not searched"])


def test_the_toolsets_share_a_folder_a_diff_and_undo(folder):
    (folder / "a.py").write_text("x = 1\n")
    tools = [*folder_tools(folder), *code_tools(folder), *shell_tools(folder, sandbox=False), *web_tools()]
    agent = Agent(tools, store=":memory:")
    agent.run(plan='answer(create_file("earlier.py", "pass"))')
    run = agent.run(
        plan="""
replace_text("a.py", "1", "2")
replace_text("a.py", "2", "3")
write_file("doc/b.txt", "new")
answer([show_diff(), show_diff("a.py")])
"""
    )
    edited = "--- a/a.py\n+++ b/a.py\n@@ -1,1 +1,1 @@\n-x = 1\n+x = 3\n"
    made = "--- /dev/null\n+++ b/doc/b.txt\n@@ -0,0 +1,1 @@\n+new\n\\ No newline at end of file\n"
    assert run.answer == [edited + made, edited]
    assert agent.undo(run.id).not_undone == {}
    assert {path.name: path.read_text() for path in folder.glob("[!.]*")} == {"a.py": "x = 1\n", "earlier.py": "pass"}


def test_git_can_apply_the_diff(code, folder, tmp_path):
    if not shutil.which("git"):
        unavailable("git is not installed")
    chance = random.Random(5)
    for name in range(15):
        lines = [chance.choice(["", "}", f"line {at};"]) for at in range(60)]
        (folder / str(name)).write_bytes(chance.choice(["\n", "\r\n"]).join(["line;", *lines]).encode())
    before = shutil.copytree(folder, tmp_path / "before")
    for file in before.iterdir():
        for old in chance.sample([line for line in file.read_text().split("\n") if ";" in line], 3):
            code.call("replace_text", file.name, old, chance.choice(["", "}\n}", "new\n\n"]))
    subprocess.run(["git", "apply", "-"], input=code.call("show_diff").encode(), cwd=before, check=True)
    assert all(file.read_bytes() == (folder / file.name).read_bytes() for file in before.iterdir())
