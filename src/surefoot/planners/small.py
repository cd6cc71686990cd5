"""The planning request for a small model: few words, a few worked examples, and a grammar.

A small model does as the last example did, so it is shown the examples worded most like the goal, the nearest last.
What changes least comes first, because a local model keeps what it has read of a prompt's beginning.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise

from surefoot.models.base import Message, Request
from surefoot.planners.grammar import plan_grammar
from surefoot.planners.grammar_sql import Table, tables_for
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool

_NEAREST_EXAMPLES = 3
_FILLER = re.compile(r"an?|the|of|in|on|to|for|with|and|or|that|is|are|was|were|ha(s|ve|d)|do(es)?|did|csv")
_REPLY_TOKENS = 400
_RETRY_TEMPERATURE = 0.7
# The engine that enforces a grammar refuses one that is not much larger.
_MOST_COLUMNS = 250
_MOST_GRAMMAR_CHARACTERS = 700_000


def small_request(
    goal: str,
    catalog: Catalog,
    *,
    instructions: str,
    briefing: str,
    progress: str,
    names: Collection[str],
    rejected: Sequence[tuple[str, str]],
    ending: str = "any",
) -> Request:
    """The reply is a bare plan. This may load tables, so it blocks."""
    tables = tables_for(goal, catalog)
    built_in = {catalog.spelling(tool): tool for tool in catalog if _is_built_in(tool)}
    others = [tool for tool in catalog if not _is_built_in(tool)]
    # The examples teach the folder's tools, which therefore need no signatures.
    outline = ", ".join(f"{name}({', '.join(tool._parameters.required)})" for name, tool in built_in.items())
    tools = f"Tools:\n{signatures(catalog, others, compact=True)}" if others else ""
    # A small model copies a rejected reply that it is shown, so it gets the problem alone, and some randomness.
    warnings = [f"Avoid this mistake: {problem}" for _, problem in rejected[-1:]]
    task = _lines(tools, briefing, progress, *warnings, f"Goal: {goal}")
    return Request(
        _lines(_prompt("small"), outline and f"Tools: {outline}", instructions),
        [*_lesson(goal, _books(built_in, tables, bool(others))), Message("user", task)],
        grammar=_grammar(catalog, names, tables, ending),
        temperature=_RETRY_TEMPERATURE if rejected else None,
        max_tokens=_REPLY_TOKENS,
    )


def _is_built_in(tool: Tool) -> bool:
    return str(getattr(tool.function, "__module__", "")).startswith("surefoot.tools.folder.")


def _grammar(catalog: Catalog, names: Collection[str], tables: Sequence[Table], ending: str) -> str | None:
    """The strictest that can be enforced. What it lets through is still checked."""
    if sum(len(table.columns) for table in tables) > _MOST_COLUMNS:
        tables = ()
    grammar = plan_grammar(catalog, names, tables=tables, ending=ending)
    return grammar if len(grammar) <= _MOST_GRAMMAR_CHARACTERS else None


@dataclass(frozen=True)
class _Example:
    goal: str
    plan: str

    @property
    def tools(self) -> set[str]:
        return set(re.findall(r"^r\d = (\w+)\(", self.plan, re.MULTILINE))


@dataclass(frozen=True)
class _Book:
    """Examples, and the made-up tools or table that they are about."""

    setting: str
    examples: Sequence[_Example]

    @classmethod
    def read(cls, name: str, quoted: bool = False) -> "_Book":
        """Columns stand in backticks in the file. They are spelled as the real ones must be: all quoted, or none."""
        text = _prompt(f"small_{name}_examples")
        text = re.sub("`(.+?)`", lambda column: f'"{column[1]}"' if quoted else column[1].replace(" ", ""), text)
        parts = [example.split("\n---\n") for example in text.split("\n===\n")]
        return cls(parts[0][0] if len(parts[0]) == 1 else "", [_Example(*part) for part in parts if len(part) == 2])

    def within(self, tools: Collection[str]) -> "_Book":
        return _Book(self.setting, [example for example in self.examples if example.tools.issubset(tools)])


def _books(built_in: Collection[str], tables: Sequence[Table], has_others: bool) -> list[_Book]:
    books = [_Book.read("tool")] if has_others else []
    if tables and "sql" in built_in:
        quoted = tables[0].columns[0].spelling.startswith('"')
        books.append(_Book.read("table", quoted).within(built_in))
    return [*books, _Book.read("folder").within(built_in)]


def _lesson(goal: str, books: Sequence[_Book]) -> list[Message]:
    nearest = _nearest(goal, [example for book in books for example in book.examples])
    setting = _lines(*(book.setting for book in books))
    messages = []
    for example in (*_Book.read("first").examples, *reversed(nearest)):
        messages += [Message("user", _lines(setting, example.goal)), Message("assistant", example.plan)]
        setting = ""
    return messages


def _nearest(goal: str, examples: Sequence[_Example]) -> list[_Example]:
    """By the words and pairs of words that they share with the goal. Rare ones count for more."""
    wanted, terms = _terms(f"Goal: {goal}"), {example: _terms(example.goal) for example in examples}
    uses = Counter(term for found in terms.values() for term in found)

    def nearness(example: _Example) -> float:
        return math.fsum(math.log(len(examples) / uses[term]) for term in terms[example] & wanted)

    return sorted(examples, key=nearness, reverse=True)[:_NEAREST_EXAMPLES]


def _terms(text: str) -> set[str]:
    words = [word[:6] for word in re.findall(r"[^\W\d]+", text.casefold()) if not _FILLER.fullmatch(word)]
    return {*words, *map(" ".join, pairwise(words))}


@cache
def _prompt(name: str) -> str:
    return files("surefoot.planners").joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8").strip()


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
