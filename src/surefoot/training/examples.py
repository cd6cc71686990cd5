"""Training examples: their families, the split that keeps some families out of training, and their form as chats."""

import ast
import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from surefoot.models.base import Request
from surefoot.plan.parse import dotted
from surefoot.planners.requests import trained_request_for
from surefoot.testing import ScriptedModel
from surefoot.tools.catalog import Catalog
from surefoot.training.sandbox import Sandbox

Family = frozenset[str]
_OF_ONE_FAMILY = 2  # Held-out goals.


@dataclass(frozen=True)
class Example:
    """A goal, and a plan that is right for it."""

    goal: str
    plan: str
    origin: Literal["run", "file", "teacher", "schema"]
    rejected: str = ""  # An earlier try that the checker refused, if this is its repair.


def family_of(plan: str, catalog: Catalog) -> Family:
    """The tools that a sound plan calls and the fields that it reads, whatever it then computes from them."""
    parts = set()
    for node in ast.walk(ast.parse(plan)):
        match node:
            case ast.Subscript(slice=ast.Constant(str(key))):
                parts.add(f"[{key}]")
            case ast.Call(function) if (name := dotted(function)) and catalog.get(name):
                parts.add(name)
            case ast.Call(ast.Attribute(attr="get"), [ast.Constant(str(key)), *_]):
                parts.add(f"[{key}]")
    return frozenset(parts)


def split(
    examples: Iterable[Example], catalog: Catalog, barred: Collection[Family], most: int, rng: random.Random
) -> tuple[list[Example], list[Example]]:
    """Split examples into those to train on, and up to `most` to score with.

    No family is on both sides, and `barred` ones are on neither. Whole families are held out, until they would cost a
    tenth of the examples.
    """
    families: defaultdict[Family, list[Example]] = defaultdict(list)
    for example in examples:
        if (family := family_of(example.plan, catalog)) not in barred:
            families[family].append(example)
    groups = rng.sample(list(families.values()), len(families))
    spare = sum(map(len, groups)) // 10
    training: list[Example] = []
    held_out: list[Example] = []
    for group in groups:
        if len(held_out) < most and len(group) <= spare:
            spare -= len(group)
            held_out += list({each.goal: each for each in group}.values())[: min(_OF_ONE_FAMILY, most - len(held_out))]
        else:
            training += group
    rng.shuffle(training)
    return training, held_out


def for_local(example: Example, sandbox: Sandbox) -> list[dict[str, str]]:
    """An example as chat messages, in the words that the trained planner will really be given."""
    mistake = "\n".join(sandbox.problems(example.rejected)) if example.rejected else ""
    return _messages(trained_request_for(example.goal, sandbox.scrub(sandbox.instructions), mistake), example.plan)


def for_hosted(example: Example, sandbox: Sandbox) -> list[dict[str, Any]] | None:
    """An example with a hosted model's full prompt, taken from a run that goes no further. None if it made none."""
    model = ScriptedModel([_fenced(example.rejected)] if example.rejected else [])
    sandbox.attempt(example.goal, model)
    if len(model._requests) <= (turn := bool(example.rejected)):
        return None
    messages: list[dict[str, Any]] = [*_messages(model._requests[turn], _fenced(example.plan))]
    for message in messages[:-1]:
        if message["role"] == "assistant":
            message["weight"] = 0  # The refused try is shown, and not learned.
    return messages


def _fenced(plan: str) -> str:
    return f"```python\n{plan}\n```"


def _messages(request: Request, reply: str) -> list[dict[str, str]]:
    turns = [("system", request.system), *((each.role, each.text) for each in request.messages), ("assistant", reply)]
    return [{"role": role, "content": text} for role, text in turns]
