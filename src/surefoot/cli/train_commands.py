"""`surefoot train`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli import options as o
from surefoot.cli.app import app, takes
from surefoot.cli.status import Status

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation

_MOST = 1_000_000


def _number(help: str, least: int = 0) -> Any:
    return Option(metavar="N", min=least, max=_MOST, help=help)


@app.command()
@takes(*o.TOOLS, "store", "scope", "instructions", "json")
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
    from surefoot.cli.training import Wanted, carry_out

    wanted = Wanted(
        folder,
        export,
        base,
        test_tools,
        examples or [],
        cases or [],
        synthetic,
        teacher,
        steps,
        reinforce,
        held_out,
        seed,
    )
    carry_out(invocation, wanted)
    return Status.DONE
