"""The planning request for a small model: few words, and worked examples.

A CPU reads slowly, so all that is the same for every goal comes first, where a local model reads it only once.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from surefoot.engine.jobs import Nested
from surefoot.models.base import Message, Request
from surefoot.models.prompting import prompt
from surefoot.planners.grammar_sql import Table, plan_grammar, tables_for
from surefoot.planners.small_examples import Example, examples_for
from surefoot.tools.catalog import Catalog
from surefoot.tools.retrieval import ToolIndex
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool

_FOLDER_PACKAGES = ("surefoot.toolsets.folder.", "surefoot.toolsets.tables.")  # Whose tools the examples teach.
_FIRST_TOOLS, _LATER_TOOLS = 8, 20  # The tool that a first plan lacked may be among the next.
_STANDING_CHARACTERS = 4500
_REPLY_TOKENS = 400
_RETRY_TEMPERATURE = 0.7
_GREETING = Example("Good morning!", 'answer("Good morning! What can I do for you?")')
_REFUSAL = Example("Will it rain tomorrow?", 'give_up("No tool tells the weather.")')


def small_request(
    goal: str,
    catalog: Catalog,
    *,
    instructions: str,
    briefing: str,
    progress: str,
    note: str,
    mistake: str,
    share: float = 1,
) -> Request:
    """Build the request, whose reply is a bare plan, with this `share` of the examples. It may load tables."""
    tables = tables_for(goal, catalog)
    standing = list(_folder_turns([tool.name for tool in catalog if _is_built_in(tool)], tables, share))
    own = catalog.only(tool.name for tool in catalog if not _is_built_in(tool))
    narrowed: list[Message] = []
    if len(own) <= _LATER_TOOLS and len(signatures(own, compact=True)) <= _STANDING_CHARACTERS:
        # A skill is made from someone's run, and `erase` could not reach a saved prompt that held it.
        has_skills = any(isinstance(tool.function, Nested) for tool in own)
        (narrowed if has_skills else standing).extend(_tool_turns(own, share))
    else:
        likeliest = ToolIndex(own).search(goal, _LATER_TOOLS if progress or mistake else _FIRST_TOOLS)
        narrowed += _tool_turns(own.only(tool.name for tool in likeliest), share)
    # A small model copies a rejected reply that it is shown, so it gets the problem alone, and some randomness.
    task = _lines(instructions, briefing, progress, f"Goal: {goal}", note, mistake and f"Avoid this mistake: {mistake}")
    return Request(
        prompt("planners", "small"),
        [*standing, *narrowed, Message("user", task)],
        grammar=plan_grammar(catalog, tables),
        temperature=_RETRY_TEMPERATURE if mistake else None,
        max_tokens=_REPLY_TOKENS,
        standing=len(standing),
    )


def _is_built_in(tool: Tool) -> bool:
    return str(getattr(tool.function, "__module__", "")).startswith(_FOLDER_PACKAGES)


def _folder_turns(names: Collection[str], tables: Sequence[Table], share: float) -> Iterator[Message]:
    """Examples teach the folder's tools. Given a list of them too, a small model calls one after another."""

    def usable(examples: Sequence[Example]) -> list[Example]:
        called = (re.findall(r"\b(sql|chart|\w+_files?)\(", example.plan) for example in examples)
        return [example for example, tools in zip(examples, called, strict=True) if set(tools) <= set(names)]

    yield from _turns("", [_GREETING, *usable(_written("folder")[1])], share)
    if tables and "sql" in names:
        table, examples = _written("table", quoted=tables[0].columns[0].spelling.startswith('"'))
        yield from _turns(table, usable(examples), share)


def _tool_turns(tools: Catalog, share: float) -> Iterator[Message]:
    if not tools:
        yield from _turns("", [_REFUSAL], share)
        return
    listing = f"Tools:\n{signatures(tools, compact=True)}\n"
    if examples := examples_for(tools):
        yield from _turns(listing, [_REFUSAL, *examples], share)
    else:
        yield from _turns("", _written("tool")[1], share)
        yield from _turns(f"From now on there are other tools. {listing}", [_REFUSAL], share)


def _written(name: str, quoted: bool = False) -> tuple[str, list[Example]]:
    """A file's examples, after any text on what they are about. Its columns are spelled as the real ones are."""
    text = prompt("planners", f"small_{name}_examples")
    text = re.sub("`(.+?)`", lambda column: f'"{column[1]}"' if quoted else column[1].replace(" ", ""), text)
    parts = [example.removeprefix("Goal: ").split("\n---\n") for example in text.split("\n===\n")]
    return parts[0][0] if len(parts[0]) == 1 else "", [Example(*part) for part in parts if len(part) == 2]


def _turns(preamble: str, examples: Sequence[Example], share: float) -> Iterator[Message]:
    for index, example in enumerate(examples[: max(1, int(len(examples) * share))]):
        yield Message("user", _lines("" if index else preamble, f"Goal: {example.goal}"))
        yield Message("assistant", example.plan)


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
