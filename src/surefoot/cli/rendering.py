"""Answers for a terminal: Markdown, and rows as a table. Whatever they hold stays text, and nothing is cut unsaid."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.markdown import Markdown, TableElement
from rich.table import Column, Table
from rich.text import Text

from surefoot.formatting import lines_of, visible
from surefoot.util.english import counted

_MOST_ROWS = 1000
_NARROWEST = 12  # Columns of the screen for a table's column that has to fold.


def for_terminal(answer: str | list[dict[str, Any]]) -> str:
    """Markdown or rows, with the escape codes for their styles."""
    console = Console(force_terminal=True, markup=False, emoji=False, highlight=False)
    lines = markdown_lines(answer, console.width) if isinstance(answer, str) else table_lines(answer, console.width)
    with console.capture() as captured:
        console.print(Text("\n").join(lines), soft_wrap=True, end="")
    return captured.get()


def _lines(renderable: RenderableType, width: int) -> list[Text]:
    """Escaped only now, as Markdown can spell a control character as an entity."""
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    lines = [
        Text.assemble(*((visible(part.text), part.style or "") for part in line))
        for line in console.render_lines(renderable, pad=False)
    ]
    for line in lines:
        line.rstrip()
    filled = [at for at, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


# Markdown


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Any]:
        for each in super().__rich_console__(console, options):
            yield _fitted(each, options.max_width - 2) if isinstance(each, Table) else each


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}


@lru_cache(1)  # Most frames of a live display have the words of the one before.
def markdown_lines(text: str, width: int) -> list[Text]:
    """Tags, line ends and the addresses of links are all shown."""
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    parser = MarkdownIt("default").disable(["image", "reference"])
    markdown.parsed = parser.parse("\n".join(lines_of(text)))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        token.type = "hardbreak" if token.type == "softbreak" else token.type
    return _lines(markdown, width)


# Tables


def are_rows(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, dict) and row for row in data)


def table_lines(rows: list[dict[str, Any]], width: int) -> list[Text]:
    shown = rows[:_MOST_ROWS]
    names = list(dict.fromkeys(name for row in shown for name in row))
    columns = [Column(Text(visible(name)), justify="right" if _are_numbers(shown, name) else "left") for name in names]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in shown:
        table.add_row(*(_cell(row[name]) if name in row else Text() for name in names))
    lines = _lines(_fitted(table, width), width)
    if more := len(rows) - len(shown):
        lines.append(Text(f"... and {counted(more, 'more row')}. `surefoot show --json` has them all.", "yellow"))
    return lines


def _fitted(table: Table, width: int) -> RenderableType:
    """The table with its cells folded. If it has too many columns for that, each row is a list of its fields."""
    cells = [[each for each in (column.header, *column.cells) if isinstance(each, Text)] for column in table.columns]
    if sum(min(max(each.cell_len for each in column), _NARROWEST) + 3 for column in cells) - 3 <= width:
        for column in table.columns:
            column.overflow = "fold"
        return table
    names, *rows = zip(*cells, strict=True)
    records = (
        Text("\n").join(Text.assemble(name, ": ", cell) for name, cell in zip(names, row, strict=True)) for row in rows
    )
    return Text("\n\n").join(records)


def _are_numbers(rows: list[dict[str, Any]], name: str) -> bool:
    return all(type(row.get(name)) in (int, float, type(None)) for row in rows)


def _cell(value: Any) -> Text:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Text(visible(text), "dim" if value is None else "")
