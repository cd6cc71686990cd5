"""The planning request for a small model: few words, worked examples, and a grammar."""

from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from string import Template

from surefoot.models.base import Message, Request
from surefoot.planners.grammar import plan_grammar
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures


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
    system = _prompt("small").substitute(tools=signatures(catalog, compact=True), instructions=f"\n{instructions}")
    task = "\n".join(filter(None, [briefing, f"Goal: {goal}", progress, *(problem for _, problem in rejected[-1:])]))
    return Request(
        system.strip(),
        [*_examples(_prompt("small_examples").template), Message("user", task)],
        grammar=plan_grammar(catalog, names, ending=ending),
        temperature=0.7 if rejected else None,
        max_tokens=400,
    )


def _examples(text: str) -> list[Message]:
    pairs = (example.split("\n---\n") for example in text.strip().split("\n===\n"))
    return [message for goal, plan in pairs for message in (Message("user", goal), Message("assistant", plan))]


@cache
def _prompt(name: str) -> Template:
    return Template(files("surefoot.planners").joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8"))
