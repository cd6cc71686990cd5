"""BFCL's gold calls as plans, one for each turn, run by `surefoot eval` with no model and judged by BFCL's checker."""

import ast
import inspect
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from benchmarks.outside.bfcl import Bfcl, BfclEpisode
from benchmarks.outside.episode import Log
from benchmarks.outside.with_surefoot import surefoot_agent
from surefoot import Agent
from surefoot.evals import Case, evaluate


@dataclass
class Outcome:
    """How the conversations ended, by number."""

    right: list[int] = field(default_factory=list)
    wrong: dict[int, str] = field(default_factory=dict)
    misfits: dict[int, str] = field(default_factory=dict)  # A gold call breaks its tool's own schema.

    def __str__(self) -> str:
        lines = [f"{number} is left out: {why}" for number, why in self.misfits.items()]
        lines += [f"{number} FAILS: {why}" for number, why in self.wrong.items()]
        return "\n".join([*lines, f"{len(self.right)} of {len(self.right) + len(self.wrong)} end in the right state."])


class _Misfit(Exception):
    """A gold call that its tool's schema does not allow."""


def run(folder: Path, numbers: list[int]) -> Outcome:
    benchmark, outcome, cases = Bfcl(folder), Outcome(), []
    for number in numbers:
        try:
            cases.append({"id": number, "turns": turns_of(benchmark.episode(number)), "data": str(folder.resolve())})
        except _Misfit as misfit:
            outcome.misfits[number] = str(misfit)
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "gold.jsonl")).write_text("\n".join(map(json.dumps, cases)))
        for result in evaluate(file, f"{__file__}:agent", setup=f"{__file__}:begin", plans=True) if cases else ():
            if result.passed:
                outcome.right.append(int(result.case))
            else:
                outcome.wrong[int(result.case)] = result.reason
    return outcome


def turns_of(episode: BfclEpisode) -> list[dict[str, Any]]:
    turns = []
    for message, calls in zip(episode.messages, episode.gold, strict=True):
        episode.begin_turn()
        plan = "\n".join([*(_statement(episode, call) for call in calls), 'answer("Done.")'])
        turns.append({"goal": message, "plan": plan, "check": f"{__file__}:check"})
    return turns


def _statement(episode: BfclEpisode, text: str) -> str:
    """A gold call with its arguments named, as those without a name follow the method's order and not the schema's."""
    call = ast.parse(text.strip(), mode="eval").body
    name = call.func.id
    named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    arguments = inspect.signature(episode.methods[name]).bind(*map(ast.literal_eval, call.args), **named).arguments
    schema = next(tool.parameters for tool in episode.tools if tool.name == name) | {"additionalProperties": False}
    if error := best_match(Draft202012Validator(schema).iter_errors(arguments)):
        raise _Misfit(f"{text:.100}: {error.message}")
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


# What runs in a case's own process


_episode: BfclEpisode


def begin(case: Case) -> None:
    global _episode
    _episode = Bfcl(Path(case.data)).episode(int(case.id))
    _episode.begin_turn()


def agent() -> Agent:
    return surefoot_agent(_episode, None, Log())


def check() -> str | None:
    fault = _episode.fault()
    _episode.begin_turn()
    return fault or None
