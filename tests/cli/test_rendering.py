"""Markdown and tables."""

import pytest

from surefoot.cli.rendering import markdown_lines, table_lines

ROWS = [{"region": "East", "total": 1300.5}, {"region": "[red]West\x1b[2J", "total": 8, "note": None}]


def plain(lines):
    return [line.plain for line in lines]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("one\ntwo", "one\ntwo"),
        ("<script>List<String></script>", "<script>List<String></script>"),
        ("[safe](https://example.test/x)", "safe (https://example.test/x)"),
        ("[a]: https://example.test", "[a]: https://example.test"),
        ("a\x1b[2J\x9b1m b&#x202e;c", "a\\x1b[2J\\x9b1m b\\u202ec"),
        ("[bold]x[/bold] :smile:", "[bold]x[/bold] :smile:"),
    ],
)
def test_markdown_hides_nothing_and_steers_nothing(text, shown):
    lines = markdown_lines(text, 80)
    assert "\n".join(plain(lines)) == shown
    assert not any(getattr(span.style, "link", None) for line in lines for span in line.spans)


@pytest.mark.parametrize("width", [20, 40, 200])
def test_no_cell_is_cut_at_any_width(width):
    row = {f"c{n}": "z" * 30 for n in range(6)}
    written = "\n".join("|" + "|".join(cells) + "|" for cells in (row, ["-"] * 6, row.values()))
    for lines in (table_lines([row], width), markdown_lines(written, width)):
        assert "".join(plain(lines)).count("z") == 180 and max(line.cell_len for line in lines) <= width


def test_a_table_has_every_column_and_its_cells_stay_text():
    head, _, east, west = plain(table_lines(ROWS, 80))
    assert (head.split(), east.split()) == (["region", "total", "note"], ["East", "1300.5"])
    assert west.split() == ["[red]West\\x1b[2J", "8", "null"]


def test_rows_are_a_table_only_at_a_terminal(surefoot):
    plan = f"answer({ROWS!r})"
    assert surefoot.run_plan(plan).json == ROWS
    assert "───" in surefoot.run_plan(plan, typed=[]).out
    assert "and 1 more row" in surefoot.run_plan("answer([{'n': n} for n in range(1001)])", typed=[]).out
