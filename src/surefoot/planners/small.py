"""The planning request for a small model: few words, a few worked examples, and a grammar.

A small model does as the last example did, so it is shown the examples worded most like the goal, the nearest last.
What changes least comes first, because a local model keeps what it has read of a prompt's beginning.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from surefoot.models.base import Message, Request
from surefoot.models.prompting import prompt
from surefoot.planners.goal_wording import only_asks, traits
from surefoot.planners.grammar import plan_grammar
from surefoot.planners.grammar_shapes import Clues
from surefoot.planners.grammar_sql import Table, tables_for
from surefoot.planners.grammar_typed import typed_grammar
from surefoot.tools.catalog import Catalog
from surefoot.tools.retrieval import ToolIndex
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool
from surefoot.util.ranking import best_first, cosines, overlaps

_FOLDER_PACKAGES = ("surefoot.toolsets.folder.", "surefoot.toolsets.tables.")  # Whose tools the examples teach.
_NEAREST_EXAMPLES = 3
_FIRST_TOOLS, _LATER_TOOLS = 6, 20  # The tool that a first try lacked may be among the next.
_STANDING_CHARACTERS = 4500
_TRAIT_WEIGHT = 2.5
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
    """Build the request, whose reply is a bare plan. This may load tables, so it blocks."""
    tables = tables_for(goal, catalog)
    built_in = [tool.name for tool in catalog if _is_built_in(tool)]
    own = [tool for tool in catalog if not _is_built_in(tool)]
    # A listing that is the same for every goal is read once. A longer one is narrowed to the goal.
    is_short = len(own) <= _LATER_TOOLS and len(signatures(catalog, own, compact=True)) <= _STANDING_CHARACTERS
    usable = _likeliest(goal, catalog, _LATER_TOOLS if is_short or progress or rejected else _FIRST_TOOLS)
    # Examples teach the folder's tools. Given a list of them too, a small model calls one after another.
    tools = f"Tools:\n{signatures(catalog, own if is_short else usable, compact=True)}" if own else ""
    catalog = catalog.only([*built_in, *(tool.name for tool in usable)])
    # A small model copies a rejected reply that it is shown, so it gets the problem alone, and some randomness.
    warnings = [f"Avoid this mistake: {problem}" for _, problem in rejected[-1:]]
    books = _books(built_in, tables)
    nearest = _nearest(goal, [example for book in books for example in book.examples])
    if own:
        clues = Clues(catalog, goal)
        alike = _most_alike(goal, _ExampleSet.read("tool").examples, clues.takes_two_reads())
        leading, other = (alike, nearest) if any(map(clues.bears_on, usable)) else (nearest, alike)
        nearest = [*leading[:2], other[0]] if built_in and nearest else alike
    # Tables that stand right before a goal get queried, whatever it is about.
    aside = briefing if tables and nearest and "sql" not in nearest[0].tools else ""
    task = _lines("" if is_short else tools, "" if aside else briefing, progress, *warnings, f"Goal: {goal}")
    turns = [
        *_turns(
            _lines(*(book.setting for book in books), tools if is_short else ""), _ExampleSet.read("first").examples
        ),
        *_turns(aside, nearest[::-1]),
        Message("user", task),
    ]
    may_guess = not (catalog and only_asks(goal))
    grammar = None
    if own and not names and ending == "any" and not built_in:
        grammar = typed_grammar(catalog, goal, _lines(goal, instructions, briefing, progress), may_guess)
    if not grammar or len(grammar) > _MOST_GRAMMAR_CHARACTERS:
        grammar = _loose_grammar(catalog, names, tables, ending, may_guess)
    return Request(
        _lines(prompt("planners", "small"), instructions),
        turns,
        grammar=grammar,
        temperature=_RETRY_TEMPERATURE if rejected else None,
        max_tokens=_REPLY_TOKENS,
    )


def _is_built_in(tool: Tool) -> bool:
    return str(getattr(tool.function, "__module__", "")).startswith(_FOLDER_PACKAGES)


def _likeliest(goal: str, catalog: Catalog, most: int) -> list[Tool]:
    """The tools that best match the goal, of those that are not built in."""
    tools = [tool for tool in catalog if not _is_built_in(tool)]
    # Asked for a price, a small model is as likely to set one. If no tool is marked as a read, any may be one.
    if only_asks(goal) and (reads := [tool for tool in tools if tool.effect == "read"]):
        tools = reads
    return ToolIndex(catalog.only(tool.name for tool in tools)).search(goal, most) if len(tools) > most else tools


def _loose_grammar(
    catalog: Catalog, names: Collection[str], tables: Sequence[Table], ending: str, may_guess: bool
) -> str | None:
    """The strictest untyped grammar that can be enforced. What it lets through is still checked."""
    if sum(len(table.columns) for table in tables) > _MOST_COLUMNS:
        tables = ()
    grammar = plan_grammar(catalog, names, tables=tables, ending=ending, may_guess=may_guess)
    return grammar if len(grammar) <= _MOST_GRAMMAR_CHARACTERS else None


@dataclass(frozen=True)
class _Example:
    goal: str
    plan: str

    @property
    def tools(self) -> set[str]:
        return set(re.findall(r"^r\d = (\w+)\(", self.plan, re.MULTILINE)) - {"think"}


@dataclass(frozen=True)
class _ExampleSet:
    """Examples, and the made-up tools or table that they are about."""

    setting: str
    examples: Sequence[_Example]

    @classmethod
    def read(cls, name: str, quoted: bool = False) -> "_ExampleSet":
        """Load a file of examples. Columns, in backticks there, are spelled as the real ones: all quoted, or none."""
        text = prompt("planners", f"small_{name}_examples")
        text = re.sub("`(.+?)`", lambda column: f'"{column[1]}"' if quoted else column[1].replace(" ", ""), text)
        parts = [example.split("\n---\n") for example in text.split("\n===\n")]
        return cls(parts[0][0] if len(parts[0]) == 1 else "", [_Example(*part) for part in parts if len(part) == 2])

    def within(self, tools: Collection[str]) -> "_ExampleSet":
        return _ExampleSet(self.setting, [example for example in self.examples if example.tools.issubset(tools)])


def _books(built_in: Collection[str], tables: Sequence[Table]) -> list[_ExampleSet]:
    books = []
    if tables and "sql" in built_in:
        quoted = tables[0].columns[0].spelling.startswith('"')
        books.append(_ExampleSet.read("table", quoted).within(built_in))
    return [*books, _ExampleSet.read("folder").within(built_in)]


def _turns(preamble: str, examples: Sequence[_Example]) -> Iterator[Message]:
    for index, example in enumerate(examples):
        yield Message("user", example.goal if index else _lines(preamble, example.goal))
        yield Message("assistant", example.plan)


def _nearest(goal: str, examples: Sequence[_Example]) -> list[_Example]:
    """The examples that share the most words and pairs of words with the goal. Rare ones count for more."""
    scores = overlaps(_terms(f"Goal: {goal}"), [_terms(example.goal) for example in examples])
    return [examples[place] for place in best_first(scores)[:_NEAREST_EXAMPLES]]


def _terms(text: str) -> set[str]:
    words = [word[:6] for word in re.findall(r"[^\W\d]+", text.casefold()) if not _FILLER.fullmatch(word)]
    return {*words, *map(" ".join, pairwise(words))}


def _most_alike(goal: str, examples: Sequence[_Example], two_reads: bool) -> list[_Example]:
    """The examples for tools of any trade. The kind of task outweighs the words, and a poor third is left out."""

    def features(text: str, follows_an_id: bool) -> dict[str, float]:
        kinds = traits(text) | ({"two reads"} if follows_an_id else set())
        worded = _terms(re.sub(r"'s\b|\b\w*\d\S*", "", text))
        return dict.fromkeys(worded, 1.0) | {f"#{kind}": _TRAIT_WEIGHT for kind in kinds}

    held = [features(each.goal.rpartition("Goal: ")[2], '_id=r1["' in each.plan) for each in examples]
    scores = cosines(features(goal, two_reads).keys(), held)
    best = best_first(scores)[:_NEAREST_EXAMPLES]
    return [examples[place] for place in best if place in best[:2] or scores[place] > 0.7 * scores[best[0]]]


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
