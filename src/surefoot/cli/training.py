"""From the flags of `surefoot train` to a training, and its report in words."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefoot.cli.invocation import Invocation, memory_of
from surefoot.errors import SurefootError
from surefoot.evals.cases import Case, read_cases, refuse
from surefoot.evals.judging import wilson
from surefoot.journal import open_store
from surefoot.models.choose import resolve
from surefoot.tools.loading import load_tools
from surefoot.training import trainer
from surefoot.training.base import Base
from surefoot.training.examples import Example
from surefoot.training.progress import Progress
from surefoot.training.runs import examples_from
from surefoot.training.stage import Stage
from surefoot.training.workspace import Workspace


@dataclass(frozen=True)
class Wanted:
    folder: str | None
    export: str | None
    base: str
    test_tools: str | None
    examples: Sequence[str]
    cases: Sequence[str]
    synthetic: int
    teacher: str | None
    steps: int | None
    reinforce: int
    held_out: int
    seed: int


def carry_out(invocation: Invocation, wanted: Wanted) -> None:
    if bool(wanted.folder) == bool(wanted.export):
        raise SurefootError("Name a FOLDER for the model, or give --export FILE.jsonl, but not both.")
    base = Base(wanted.base) if wanted.folder else None
    stage, streams = _stage(invocation, wanted.test_tools), invocation.streams
    sources, progress = _sources(invocation, wanted, stage), Progress(streams.say)
    try:
        if base and wanted.folder:
            work = trainer.Trainer(stage, sources, base, Workspace(wanted.folder), progress)
            report = work.train(wanted.steps, wanted.reinforce)
            lines = list(_in_words(report))
        else:
            file = _new_file(wanted.export or "")
            report = {"file": str(file), "examples": trainer.export(stage, sources, file, progress)}
            lines = [f"Wrote {report['examples']:,} chats to {wanted.export}."]
    except OSError as error:
        raise SurefootError(f"Cannot write {error.filename or 'the model'}: {error.strerror or error}.") from None
    if invocation.as_json:
        streams.put_json(report)
    else:
        for line in lines:
            streams.put(line)


def _stage(invocation: Invocation, test_tools: str | None) -> Stage:
    tools, settings = invocation.equipment().tools, invocation.settings()
    if not tools and not test_tools:
        raise SurefootError("There are no tools to train for. Name them with --tools FILE.py, --dir or --mcp.")
    fresh = (lambda: load_tools(test_tools).tools) if test_tools else None
    return Stage(tools, fresh, settings.get("instructions", ""), settings.get("secrets", ()))


def _sources(invocation: Invocation, wanted: Wanted, stage: Stage) -> trainer.Sources:
    has_runs = "://" in invocation.store or os.path.exists(invocation.store)
    if not has_runs and "store" in invocation.settings() and invocation.store != ":memory:":
        raise SurefootError(f"There is no store at {invocation.store}.")
    memory = memory_of(invocation.settings())
    return trainer.Sources(
        runs=examples_from(open_store(invocation.store), memory.scope if memory else None) if has_runs else (),
        given=[each for file in wanted.examples for each in _examples(file)],
        synthetic=wanted.synthetic,
        teacher=resolve(wanted.teacher) if wanted.teacher else None,
        cases={file: _cases(file, stage) for file in wanted.cases},
        held_out=wanted.held_out if wanted.folder else 0,
        seed=wanted.seed,
    )


def _examples(file: str) -> list[Example]:
    rows = read_cases(file, must_check=False)
    refuse(file, [(each.line, "an example needs a plan.") for each in rows if not each.plan])
    return [Example(each.goal, (each.plan or "").strip(), "file") for each in rows]


def _cases(file: str, stage: Stage) -> list[Case]:
    def fault(case: Case) -> str:
        if case.changes and stage.rehearses:
            return "it expects changes, which training makes only on --test-tools."
        if case.check or case.replies:
            return "a check or replies need `surefoot eval`, which can score the model afterwards."
        return ""

    cases = read_cases(file)
    refuse(file, [(each.line, why) for each in cases if (why := fault(each))])
    return cases


def _new_file(name: str) -> Path:
    file = Path(name).expanduser()
    if file.exists():
        raise SurefootError(f"{name} exists. Name a new file.")
    if not file.parent.is_dir():
        raise SurefootError(f"There is no folder {file.parent} for {file.name}.")
    return file


def _in_words(report: dict[str, Any]) -> Iterator[str]:
    titles = dict.fromkeys(title for sets in report["scores"].values() for title in sets)
    for title in titles:
        yield f"Right on {title}, with a 95% interval:"
        for name, sets in report["scores"].items():
            if score := sets.get(title):  # A resumed training may name a file of cases in another way.
                low, high = wilson(score["right"], score["of"])
                yield f"  {name:<16}{score['right']:>4} of {score['of']}  ({low:.0%} to {high:.0%})"
    yield f"Kept the {report['kept']} model. Use it with: --model {shlex.quote(report['model'])}"
