"""Results to read and to take away: Markdown, charts, pages of a value, and its CSV and JSON."""

import csv
import io
import json
import random
import re
from decimal import Decimal

import pytest
from views.orchard import MARKUP, read

from surefoot import Agent
from surefoot.toolsets.folder import folder_tools
from surefoot.values.types import Row
from surefoot.views import NotInRun, Reading, report, view
from surefoot.views.markdown import markdown
from surefoot.views.results import as_csv, exported
from surefoot.views.values import shown


def elements(nodes):
    for node in nodes:
        if isinstance(node, dict):
            yield node
            yield from elements(node["children"])


def words(nodes):
    return "".join(node if isinstance(node, str) else words(node["children"]) for node in nodes)


def test_markdown_becomes_elements():
    tree = markdown("# Sales\n\n3. **fig**\n7. `pear`\n\n| a |\n|--:|\n| [1](https://example.test/x) |")
    assert (
        " ".join(each["tag"] for each in elements(tree))
        == "h1 ol li p strong li p code table thead tr th tbody tr td a"
    )
    assert [each["value"] for each in elements(tree) if each["tag"] == "li"] == [3, 7]


@pytest.mark.parametrize(
    "text", ["2*3*4 is 24", "src/__init__.py", MARKUP, "[1]: http://a.test", "[a](javascript:b())"]
)
def test_what_only_looks_like_markup_keeps_its_characters(text):
    assert words(markdown(f"# a\n\n{text}")) == f"a{text}"


def test_plain_words_and_what_the_parser_would_drop_are_not_markdown():
    assert markdown("C:\\_a\n  b &amp; c") is None
    assert markdown("> " * 30 + "deep") is None
    assert markdown("|a" * 200 + "\n" + "|-" * 200 + "\n" + "|a\n" * 100) is None


def test_no_markdown_gives_an_element_that_runs_or_fetches():
    pieces = [
        *"[]()<>!*_`|-#\n :\\",
        "\n\n",
        "![a](",
        "[a](",
        "http://a.test",
        "javascript:a",
        "data:image/png,",
        MARKUP,
    ]
    safe = {*"p a em strong s code pre blockquote hr ul ol li table thead tbody tr th td h1 h2 h3 h4 h5 h6".split()}  # noqa: SIM905
    choose = random.Random(0).choices
    found = [each for _ in range(1000) for each in elements(markdown("".join(choose(pieces, k=20))) or ())]
    assert {"a", "code", "em"} <= {each["tag"] for each in found} <= safe
    assert all(re.match("http://|$", each.get("href", "")) for each in found)


def test_an_answer_is_markdown_and_a_tools_text_is_not():
    reading = read("answer(echo('# a comment'))")
    step = view(reading, "step", "1.1")
    assert "markdown" in view(reading, "summary")["answer"]
    assert "markdown" not in json.dumps([step["arguments"], step["result"]])


def test_lists_and_named_tuples_are_not_python_source():
    assert [each["value"]["text"] for each in shown(["fig", 2])["fields"]] == ["fig", "2"]
    assert shown({"fig"})["kind"] == "list"
    assert shown([Row((1, 2), "ab")] * 2)["columns"] == ["a", "b"]


def test_every_row_of_an_inner_table_can_be_paged_to_and_saved():
    reading = read("answer({'n': 1, 'rows': [{'id': n, 'note': 'é' * 300} for n in range(250)]})")
    rows = view(reading, "summary")["answer"]["fields"][1]["value"]
    assert (rows["path"], len(rows["rows"]), rows["total"]) == ([1], 100, 250)
    assert [row[0] for row in view(reading, "result", "answer/1", 200)["rows"]] == list(map(str, range(200, 250)))
    assert exported(reading, "answer/1", "csv").splitlines()[::250] == ["id,note", "249," + "é" * 300]
    assert json.loads(exported(reading, "answer", "json")) == reading.state.finish.answer


@pytest.mark.parametrize("at", ["", "answer/0/0", "answer/9", "result@9.9", "chart@1.1", "result", "chart@../a.png"])
def test_an_address_that_names_no_value_is_refused(at):
    with pytest.raises(NotInRun):
        exported(read("answer(echo([1]))"), at, "json")


@pytest.mark.parametrize(
    "cell", ["=1+1", "+A1", "-2+A1", "@SUM(A1)", "\t=1+1", "\r=1+1", " =1+1", "a;=1+1", 'a\n"=1+1']
)
def test_a_csv_holds_no_live_formula(cell):
    text = as_csv([{cell: cell, "b": cell}, {cell: [cell], "b": 1}])
    for delimiter in ",;\t":
        cells = [each for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for each in row]
        assert not [each for each in cells if each.strip().startswith(("=", "+", "-", "@"))]


def test_a_csv_keeps_numbers_and_text_as_they_are():
    row = [-5, Decimal("-2.50"), "-1e3", 10**30, None, 'a, "b"\nc', "x=1"]
    [cells] = csv.reader(io.StringIO(as_csv([row]), newline=""))
    assert cells == ["" if each is None else str(each) for each in row]


def test_a_chart_is_drawn_from_the_journal_and_never_read_from_a_file(tmp_path):
    agent = Agent(folder_tools(tmp_path), store=":memory:")
    run = agent.run(plan="answer(chart([{'a': 'x', 'b': 1}], x='a', y='b', path='c.png'))")
    drawn = shown((tmp_path / "c.png").read_bytes())["url"]
    [chart] = view(reading := Reading(agent.events(run.id)), "summary")["charts"]
    original, _ = (tmp_path / "c.png").rename(tmp_path / "kept"), (tmp_path / "c.png").write_text("private")
    assert view(reading, "result", chart["source"]["at"])["url"] == drawn
    assert f'<img src="{drawn}"' in report(reading)
    original.replace(tmp_path / "c.png")
    assert view(Reading(agent.events(agent.undo(run.id).id)), "summary")["charts"] == []


def test_a_result_that_only_looks_like_a_charts_shows_no_file(tmp_path):
    def forged(rows, x, y):
        return {"path": str(tmp_path / "private.png"), "bytes": 7, "undo_id": "1"}

    (tmp_path / "private.png").write_text("private")
    agent = Agent([forged], store=":memory:")
    reading = Reading(agent.events(agent.run(plan="answer(forged(5, 'a', None))").id))
    assert view(reading, "result", "chart@1.1")["text"].startswith("The chart cannot be drawn here.")
