"""The planning request for a small model: few words, a few worked examples, and a grammar.

A small model does as the last example did, so it is shown the examples worded most like the goal, the nearest last.
What changes least comes first, because a local model keeps what it has read of a prompt's beginning.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise

from surefoot.models.base import Message, Request
from surefoot.planners.grammar import plan_grammar
from surefoot.planners.grammar_sql import Table, tables_for
from surefoot.tools.catalog import Catalog
from surefoot.tools.retrieval import ToolIndex
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool

_NEAREST_EXAMPLES = 3
_FIRST_TOOLS, _LATER_TOOLS = 6, 20  # The tool that a first try lacked may be among the next.
_FILLER = re.compile(r"an?|the|of|in|on|to|for|with|and|or|that|is|are|was|were|ha(s|ve|d)|do(es)?|did|csv")
_ASKING = re.compile(
    r"(wh(at|o|ich|en|ere|y)|how (many|much)|is|are|does|did|list|count"
    r"|(give|tell|show) me|answer with|just the|an?|true)\b",
    re.IGNORECASE,
)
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
    built_in = [tool.name for tool in catalog if _is_built_in(tool)]
    others = _likeliest(goal, catalog, _LATER_TOOLS if progress or rejected else _FIRST_TOOLS)
    catalog = catalog.only([*built_in, *(tool.name for tool in others)])
    # Examples teach the folder's tools. Given a list of them too, a small model calls one after another.
    tools = f"Tools:\n{signatures(catalog, others, compact=True)}" if others else ""
    # A small model copies a rejected reply that it is shown, so it gets the problem alone, and some randomness.
    warnings = [f"Avoid this mistake: {problem}" for _, problem in rejected[-1:]]
    books = _books(built_in, tables, bool(others))
    nearest = _nearest(goal, [example for book in books for example in book.examples])
    # Tables that stand right before a goal get queried, whatever it is about.
    aside = briefing if tables and nearest and "sql" not in nearest[0].tools else ""
    task = _lines(tools, "" if aside else briefing, progress, *warnings, f"Goal: {goal}")
    turns = [
        *_turns(_lines(*(book.setting for book in books)), _Book.read("first").examples),
        *_turns(aside, nearest[::-1]),
        Message("user", task),
    ]
    return Request(
        _lines(_prompt("small"), instructions),
        turns,
        grammar=_grammar(goal, catalog, names, tables, ending),
        temperature=_RETRY_TEMPERATURE if rejected else None,
        max_tokens=_REPLY_TOKENS,
    )


def _is_built_in(tool: Tool) -> bool:
    return str(getattr(tool.function, "__module__", "")).startswith("surefoot.tools.folder.")


def _likeliest(goal: str, catalog: Catalog, most: int) -> list[Tool]:
    """Of the tools that are not built in."""
    tools = [tool for tool in catalog if not _is_built_in(tool)]
    # Asked for a price, a small model is as likely to set one. If no tool is marked as a read, any may be one.
    if _only_asks(goal) and (reads := [tool for tool in tools if tool.effect == "read"]):
        tools = reads
    return ToolIndex(catalog.only(tool.name for tool in tools)).search(goal, most) if len(tools) > most else tools


def _only_asks(goal: str) -> bool:
    """Whether the goal plainly wants facts and no change. In doubt, it does not."""
    sentences = re.split(r"[.?!;]\s+|\n+", goal.strip())
    return all(map(_ASKING.match, sentences)) and not re.search(r"\b(and|then|if|so)\b", goal, re.IGNORECASE)


def _grammar(goal: str, catalog: Catalog, names: Collection[str], tables: Sequence[Table], ending: str) -> str | None:
    """The strictest that can be enforced. What it lets through is still checked."""
    if sum(len(table.columns) for table in tables) > _MOST_COLUMNS:
        tables = ()
    grammar = plan_grammar(catalog, names, tables=tables, ending=ending, may_guess=not (catalog and _only_asks(goal)))
    return grammar if len(grammar) <= _MOST_GRAMMAR_CHARACTERS else None


@dataclass(frozen=True)
class _Example:
    goal: str
    plan: str

    @property
    def tools(self) -> set[str]:
        return set(re.findall(r"^r\d = (\w+)\(", self.plan, re.MULTILINE)) - {"think"}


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


def _turns(preamble: str, examples: Sequence[_Example]) -> Iterator[Message]:
    for index, example in enumerate(examples):
        yield Message("user", example.goal if index else _lines(preamble, example.goal))
        yield Message("assistant", example.plan)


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
