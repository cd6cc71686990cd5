"""The `surefoot` command."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _surefoot() -> None:
    """Plan a goal as a small program, check it, and run it."""


@app.command()
def run(
    goal: Annotated[str | None, typer.Argument()] = None,
    plan: str | None = None,
    tools: list[str] | None = None,
    folder: Annotated[str | None, typer.Option("--dir")] = None,
    model: str | None = None,
    store: str = ".surefoot/runs.db",
    yes: bool = False,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Pursue a goal, or run a written plan."""
    from surefoot import Agent, Approve, SurefootError, folder_tools
    from surefoot.text import read_text
    from surefoot.tools.loading import load_tools

    try:
        with redirect_stdout(sys.stderr):
            found = [each for file in tools or () for each in load_tools(file)]
            agent = Agent(
                [*found, *(folder_tools(folder) if folder else ())], model=model, store=store, approve="writes"
            )
            done = agent.run(goal, plan=read_text(plan) if plan else None)
            while yes and (plans := [request for request in done.pending if request.kind == "plan"]):
                agent.decide(done.id, plans[0].id, Approve())
                done = agent.resume(done.id)
    except SurefootError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    print(done.plan or "", done.error or "", sep="\n", file=sys.stderr)
    if as_json:
        print(json.dumps(done.to_dict()))
    elif done.status == "done":
        print(done.answer if isinstance(done.answer, str) else json.dumps(done.to_dict()["answer"]))
    raise typer.Exit({"done": 0, "waiting": 3}.get(done.status, 1))


def main() -> None:
    app(prog_name="surefoot")
