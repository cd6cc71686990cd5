"""`surefoot train`: from flags to a training or an export, and its report in words."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli.app import TOOLS, Status, app, takes
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.evals.cases import Case
    from surefoot.training.examples import Example
    from surefoot.training.sandbox import Sandbox


_MOST = 1_000_000


def _number(help: str, least: int = 0) -> Any:
    return Option(metavar="N", min=least, max=_MOST, help=help)


@app.command()
@takes(*TOOLS, "store", "scope", "instructions", "json")
def train(
    invocation: "Invocation",
    folder: Annotated[str | None, Argument(metavar="FOLDER", help="Where the model goes.")] = None,
    base: Annotated[
        str, Option(metavar="MODEL", help="A Hugging Face repository or a folder to start from.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    test_tools: Annotated[
        str | None, Option(metavar="FILE.py", help="Harmless stand-ins for the tools, on which changes are tried.")
    ] = None,
    examples: Annotated[
        list[str] | None, Option(metavar="FILE.jsonl", help="Your own examples, each a goal and a plan. Repeatable.")
    ] = None,
    synthetic: Annotated[int, _number("How many examples to make up.")] = 1000,
    teacher: Annotated[str | None, Option(metavar="MODEL", help="A capable model to write half of those.")] = None,
    steps: Annotated[int | None, _number("Steps of fine-tuning, 8 examples each. By default, two passes.", 1)] = None,
    reinforce: Annotated[int, _number("Steps of reinforcement after that.")] = 0,
    held_out: Annotated[int, _number("How many goals to keep out of training, to score with.")] = 30,
    cases: Annotated[
        list[str] | None, Option(metavar="FILE.jsonl", help="Cases to score with too, as for eval. Repeatable.")
    ] = None,
    seed: Annotated[int, _number("For the examples and their order.")] = 0,
    export: Annotated[
        str | None, Option(metavar="FILE.jsonl", help="Train nothing: write the examples as chats for a hosted model.")
    ] = None,
) -> Status:
    """Fine-tune a small model to plan with your tools. Give the same command again to go on after a stop."""
    from surefoot.models.roles import resolve
    from surefoot.training import trainer
    from surefoot.training.progress import Progress
    from surefoot.training.trainer import PretrainedModel
    from surefoot.training.workspace import Workspace

    if bool(folder) == bool(export):
        raise SurefootError("Name a FOLDER for the model, or give --export FILE.jsonl, but not both.")
    model = PretrainedModel(base) if folder else None
    sandbox, streams = _sandbox(invocation, test_tools), invocation.streams
    sources = trainer.Sources(
        runs=_past_runs(invocation),
        given=[each for file in examples or () for each in _examples(file)],
        synthetic=synthetic,
        teacher=resolve(teacher) if teacher else None,
        cases={file: _cases(file, sandbox) for file in cases or ()},
        held_out=held_out if folder else 0,
        seed=seed,
    )
    progress = Progress(streams.say)
    try:
        if model and folder:
            work = trainer.Trainer(sandbox, sources, model, Workspace(folder), progress)
            report = work.train(steps, reinforce)
            lines = list(_in_words(report))
        else:
            file = _new_file(export or "")
            report = {"file": str(file), "examples": trainer.export(sandbox, sources, file, progress)}
            lines = [f"Wrote {report['examples']:,} chats to {export}."]
    except OSError as error:
        raise SurefootError(f"Cannot write {error.filename or 'the model'}: {error.strerror or error}.") from None
    if invocation.as_json:
        streams.put_json(report)
    else:
        for line in lines:
            streams.put(line)
    return Status.DONE


def _sandbox(invocation: "Invocation", test_tools: str | None) -> "Sandbox":
    from surefoot.loading import load_tools
    from surefoot.training.sandbox import Sandbox

    tools, settings = invocation.tool_config().tools, invocation.settings()
    if not tools and not test_tools:
        raise SurefootError("There are no tools to train for. Name them with --tools FILE.py, --dir or --mcp.")
    fresh = (lambda: load_tools(test_tools).tools) if test_tools else None
    return Sandbox(tools, fresh, settings.get("instructions", ""), settings.get("secrets", ()))


def _past_runs(invocation: "Invocation") -> "Iterable[Example]":
    from surefoot.cli.invocation import memory_of
    from surefoot.journal import open_store
    from surefoot.training.collector import examples_from

    has_runs = "://" in invocation.store or os.path.exists(invocation.store)
    if not has_runs and "store" in invocation.settings() and invocation.store != ":memory:":
        raise SurefootError(f"There is no store at {invocation.store}.")
    memory = memory_of(invocation.settings())
    return examples_from(open_store(invocation.store), memory.scope if memory else None) if has_runs else ()


def _examples(file: str) -> "list[Example]":
    from surefoot.evals.cases import read_cases, refuse
    from surefoot.training.examples import Example

    rows = read_cases(file, must_check=False)
    refuse(file, [(each.line, "an example needs a plan.") for each in rows if not each.plan])
    return [Example(each.goal, (each.plan or "").strip(), "file") for each in rows]


def _cases(file: str, sandbox: "Sandbox") -> "list[Case]":
    from surefoot.evals.cases import read_cases, refuse

    def fault(case: "Case") -> str:
        if case.changes and sandbox.rehearses:
            return "it expects changes, which training makes only on --test-tools."
        if case.check or case.replies or case.turns:
            return "turns, a check or replies need `surefoot eval`, which can score the model afterwards."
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
    from surefoot.evals.judging import wilson

    titles = dict.fromkeys(title for sets in report["scores"].values() for title in sets)
    for title in titles:
        yield f"Right on {title}, with a 95% interval:"
        for name, sets in report["scores"].items():
            if score := sets.get(title):  # A resumed training may name a file of cases in another way.
                low, high = wilson(score["right"], score["of"])
                yield f"  {name:<16}{score['right']:>4} of {score['of']}  ({low:.0%} to {high:.0%})"
    yield f"Kept the {report['kept']} model. Use it with: --model {shlex.quote(report['model'])}"
