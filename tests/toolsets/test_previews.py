"""What a person is shown of the built-in tools' changes."""

import pytest

from surefoot import Agent, Approve
from surefoot.toolsets.code import code_tools
from surefoot.toolsets.folder import folder_tools
from surefoot.toolsets.shell import shell_tools


@pytest.fixture
def agent(folder):
    tools = [*folder_tools(folder), *code_tools(folder), *shell_tools(folder, sandbox=False)]
    return Agent(tools, approve="writes", store=":memory:")


def changes(agent, *calls):
    return agent.run(plan="\n".join([*calls, "answer(0)"])).pending[0].changes


def test_each_edit_of_a_file_is_shown_against_the_one_before_and_nothing_is_written(agent, folder):
    made, edited, rewritten = changes(
        agent,
        r'create_file("src/a.py", "a\nb\n")',
        r'replace_text("./src/a.py", "b", "c\n++d")',
        r'write_file("src/a.py", "c\n")',
    )
    assert made.summary == "create_file('src/a.py')  +2 -0  (new file)"
    assert made.diff == "--- /dev/null\n+++ b/src/a.py\n@@ -0,0 +1,2 @@\n+a\n+b\n"
    assert edited.summary == "replace_text('./src/a.py')  +2 -1"
    assert edited.diff == "--- a/src/a.py\n+++ b/src/a.py\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+++d\n"
    assert rewritten.summary == "write_file('src/a.py')  +0 -2"
    assert list(folder.iterdir()) == []


def test_the_diff_that_is_shown_is_the_one_that_is_made(agent, folder):
    (folder / "a.txt").write_text("café 1\nsame\ncafé 2\n", "utf-16")
    run = agent.run(plan='replace_text("a.txt", "café", "tea", every=True)\nanswer(show_diff())')
    [change] = run.pending[0].changes
    agent.decide(run.id, run.pending[0].id, Approve())
    assert change.summary == "replace_text('a.txt')  +2 -2  (every occurrence)"
    assert agent.resume(run.id).answer == change.diff


@pytest.mark.parametrize(
    ("content", "remark"),
    [(b"\x89PNG\0\0\0\1\xff", "a binary file"), (b"line\n" * 300_000, "1,500,000 bytes")],
    ids=["binary", "large"],
)
def test_a_file_that_is_not_compared_is_said_to_be_so(agent, folder, content, remark):
    (folder / "a").write_bytes(content)
    first, second = changes(agent, r'write_file("a", "new\n")', 'replace_text("a", "new", "newer")')
    assert remark in first.summary and first.diff.endswith("+new\n")
    assert second.summary == "replace_text('a')  +1 -1"


def test_an_edit_that_would_fail_still_shows_its_text(agent, folder):
    (folder / "a").write_text("one\n")
    [change] = changes(agent, 'replace_text("a", "two", "three")')
    assert "expected to fail: 'a' does not hold that text" in change.summary
    assert change.diff.endswith("-two\n+three\n")


@pytest.mark.parametrize("path", [".env", "../outside", "link"])
def test_a_preview_reads_nothing_that_its_tool_may_not(agent, folder, path):
    for file in (folder / ".env", folder.parent / "outside"):
        file.write_text("KEY=hush\n")
    (folder / "link").symlink_to(folder.parent / "outside")
    for change in changes(agent, f'write_file("{path}", "x")', f'replace_text("{path}", "KEY", "x")'):
        assert "expected to fail" in change.summary and "hush" not in change.summary + change.diff


def test_a_chart_says_what_it_draws_and_whether_it_replaces_a_file(agent):
    first, second, text = changes(agent, *['chart([{"a": 1, "b": 2}], "a", "b")'] * 2, 'write_file("chart.png", "")')
    assert first.summary == "chart('chart.png')  a bar chart of 'b' by 'a', from 1 row  (new file)"
    assert second.summary.endswith("(replaces the file)") and "binary" in text.summary


def test_a_command_is_shown_as_it_will_run(agent, folder):
    command, script, write = changes(
        agent, 'run_command(["ls", "a b"])', r"""run_script('cd "$1"\nls', ["x"], "in")""", 'write_file("a", "")'
    )
    assert (command.summary, command.diff) == (f"`ls 'a b'`  (in {folder}, with NO sandbox)", None)
    assert script.diff == "cd \"$1\"\nls\n# with $1='x', stdin='in'"
    assert "a command comes first" in write.summary


def test_a_long_command_hides_neither_its_end_nor_where_it_runs(agent):
    [change] = changes(agent, 'run_script("true " * 1000 + "; echo end")')
    assert change.summary.endswith("with NO sandbox)") and change.diff.endswith("; echo end")


def test_a_name_cannot_add_lines_to_its_diff(agent):
    [change] = changes(agent, r'write_file("a\n+false", "true\n")')
    assert change.diff.splitlines() == ["--- /dev/null", r"+++ b/a\n+false", "@@ -0,0 +1,1 @@", "+true"]


def test_a_write_that_changes_only_the_encoding_says_so(agent, folder):
    (folder / "a").write_text("café\n", "utf-16")
    [change] = changes(agent, r'write_file("a", "café\n")')
    assert change.summary == "write_file('a')  +0 -0  (only its encoding changes)"
