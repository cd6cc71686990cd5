"""The command that joins a cluster."""

from typing import Annotated

from typer import Option

from surefoot.cli import options as o
from surefoot.cli.app import app, invoked
from surefoot.cli.status import Status


@app.command()
def worker(
    queues: Annotated[
        list[str] | None,
        Option(
            "--queue", metavar="NAME", help="Take the steps of the tools that name it, in place of runs. Repeatable."
        ),
    ] = None,
    slots: Annotated[int, Option(metavar="N", min=1, help="Runs at once, and steps at once from each queue.")] = 100,
    metrics: Annotated[str | None, Option(metavar="[ADDRESS:]PORT", help="Serve metrics for Prometheus.")] = None,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    critic: o.Critic = None,
    instructions: o.Instructions = None,
    limits: o.Limits = None,
) -> Status:
    """Take runs from the cluster that SUREFOOT_CLUSTER or surefoot.toml names. SIGTERM drains it."""
    import signal

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, critic=critic,
        instructions=instructions, limits=limits,
    ) as invocation:  # fmt: skip
        from surefoot.cluster import Worker

        ended_by = Worker(invocation.agent(), queues=queues or (), slots=slots, metrics=metrics)._run(
            invocation.streams.say
        )
        return Status.INTERRUPTED if ended_by == signal.SIGINT else Status.DONE
