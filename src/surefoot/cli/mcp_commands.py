"""The command that serves an agent over MCP."""

from typing import Annotated

from typer import Option

from surefoot.cli import options as o
from surefoot.cli.app import app, invoked
from surefoot.cli.status import Status


@app.command()
def mcp(
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    yes: o.Yes = False,
    strategy: o.Strategy = None,
    critic: o.Critic = None,
    instructions: o.Instructions = None,
    approve: Annotated[
        str | None, Option(metavar="WHEN", help="Which plans wait for a person: writes (the default), plan or never.")
    ] = None,
    budget: o.Budget = None,
    limits: o.Limits = None,
) -> Status:
    """Serve this agent to an MCP client, over standard input and output.

    A client can run a goal or a plan, follow it and read the result. It cannot approve anything.
    """
    import asyncio
    from functools import partial

    from surefoot.cli.requests import ways
    from surefoot.mcp_server import serving
    from surefoot.mcp_server.runs import Runs

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, strategy=strategy, critic=critic,
        instructions=instructions, approve="never" if yes else approve, budget=budget, limits=limits,
    ) as invocation:  # fmt: skip
        serving.refuse_recursion()
        stdin = serving.reserve_stdin()
        runs = Runs(invocation.agent())
        # The person's terminal is in another folder than ours, so commands name the store. A URL may hold a key.
        invocation._store_flag = None if "://" in invocation.store else invocation.store
        asyncio.run(serving.serve(runs, partial(ways, invocation), stdin, invocation.streams._out))
        return Status.DONE
