"""The commands that start, steer and look back at runs."""

from typing import Annotated

from typer import Argument, Option

from surefoot.cli import options as o
from surefoot.cli.app import app, invoked
from surefoot.cli.status import Status


@app.command()
def run(
    goal: Annotated[str | None, Argument(metavar="GOAL", help="What is wanted, in words.")] = None,
    plan: Annotated[str | None, Option(metavar="FILE", help="Run this written plan. - is standard input.")] = None,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    yes: o.Yes = False,
    as_json: o.Json = False,
    after: o.After = None,
    dry_run: o.DryRun = False,
    strategy: o.Strategy = None,
    critic: o.Critic = None,
    instructions: o.Instructions = None,
    approve: o.Approve = None,
    undo_on_failure: o.UndoOnFailure = None,
    budget: o.Budget = None,
    limits: o.Limits = None,
    memory: o.Memory = None,
    scope: o.Scope = None,
) -> Status:
    """Pursue a goal, or run a written plan."""
    from surefoot.cli import running

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, yes=yes, as_json=as_json,
        strategy=strategy, critic=critic, instructions=instructions, approve=approve, undo_on_failure=undo_on_failure,
        budget=budget, limits=limits, memory=memory, scope=scope,
    ) as invocation:  # fmt: skip
        return running.run(invocation, goal, plan, after, dry_run)


@app.command()
def plan(
    goal: Annotated[str, Argument(metavar="GOAL", help="What is wanted, in words.")],
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    as_json: o.Json = False,
    after: o.After = None,
    strategy: o.Strategy = None,
    critic: o.Critic = None,
    instructions: o.Instructions = None,
    undo_on_failure: o.UndoOnFailure = None,
    budget: o.Budget = None,
    limits: o.Limits = None,
    memory: o.Memory = None,
    scope: o.Scope = None,
) -> Status:
    """Write and check a plan, and print it. No step runs."""
    from surefoot.cli import running

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, as_json=as_json,
        strategy=strategy, critic=critic, instructions=instructions, approve="plan", undo_on_failure=undo_on_failure,
        budget=budget, limits=limits, memory=memory, scope=scope,
    ) as invocation:  # fmt: skip
        return running.plan(invocation, goal, after)


@app.command()
def check(
    file: Annotated[str, Argument(metavar="FILE", help="A written plan. - is standard input.")],
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    as_json: o.Json = False,
    limits: o.Limits = None,
) -> Status:
    """List all the problems of a written plan."""
    from surefoot.cli import looking

    with invoked(tools=tools, dir=folder, mcp=mcp, toolset=toolsets, as_json=as_json, limits=limits) as invocation:
        return looking.check(invocation, file)


@app.command()
def tools(
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    as_json: o.Json = False,
) -> Status:
    """List the tools as the planner sees them."""
    from surefoot.cli import looking

    with invoked(tools=tools, dir=folder, mcp=mcp, toolset=toolsets, as_json=as_json) as invocation:
        return looking.tools(invocation)


@app.command()
def runs(
    last: Annotated[int | None, Option("--last", "-n", metavar="N", min=1, max=10**9, help="Only the newest.")] = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """List the runs, newest first."""
    from surefoot.cli import looking

    with invoked(store=store, as_json=as_json) as invocation:
        return looking.runs(invocation, last)


@app.command()
def show(
    run: o.RunId,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="Where --html or --mermaid writes.")] = None,
    store: o.Store = None,
    as_json: o.Json = False,
    as_lines: Annotated[bool, Option("--jsonl", help="Export the journal as JSON Lines.")] = False,
    as_html: Annotated[bool, Option("--html", help="Write a self-contained report.")] = False,
    as_mermaid: Annotated[bool, Option("--mermaid", help="Print the graph as Mermaid text.")] = False,
) -> Status:
    """Tell why each step ran, with what, and what came of it."""
    from surefoot.cli import looking

    with invoked(store=store, as_json=as_json) as invocation:
        return looking.show(invocation, run, as_lines, as_html, as_mermaid, file)


@app.command()
def resume(
    run: o.RunId,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    yes: o.Yes = False,
    as_json: o.Json = False,
    critic: o.Critic = None,
    instructions: o.Instructions = None,
    limits: o.Limits = None,
) -> Status:
    """Go on from where a run stopped.

    It finds the tools, folder and models that it was started with. Flags given again win.
    """
    from surefoot.cli import running

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, yes=yes, as_json=as_json,
        critic=critic, instructions=instructions, limits=limits,
    ) as invocation:  # fmt: skip
        return running.resume(invocation, run)


@app.command()
def approve(
    run: o.RunId,
    request: o.RequestId = None,
    edit: Annotated[bool, Option("--edit", help="Change the plan in $EDITOR, and approve that.")] = False,
    plan: Annotated[str | None, Option(metavar="FILE", help="Approve this plan in its place.")] = None,
    happened: Annotated[bool, Option("--happened", help="The change in doubt took effect.")] = False,
    result: Annotated[str | None, Option(metavar="JSON", help="With --happened: what it returned.")] = None,
    did_not_happen: Annotated[bool, Option("--did-not-happen", help="It had no effect, so it may run.")] = False,
    resume: o.Resume = False,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Approve a plan, a step or more budget, or settle a doubt."""
    from surefoot.cli import deciding, running

    with invoked(tools=tools, dir=folder, mcp=mcp, toolset=toolsets, store=store, as_json=as_json) as invocation:
        decided = deciding.approve(
            invocation, run, request, edit=edit, plan=plan, happened=happened, result=result,
            did_not_happen=did_not_happen,
        )  # fmt: skip
        return running.after_decision(invocation, decided, resume)


@app.command()
def deny(
    run: o.RunId,
    request: o.RequestId = None,
    feedback: Annotated[str, Option("--feedback", "-m", metavar="TEXT", help="What the planner is told.")] = "",
    resume: o.Resume = False,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Say no to a request."""
    from surefoot.cli import deciding, running

    with invoked(store=store, as_json=as_json) as invocation:
        return running.after_decision(invocation, deciding.deny(invocation, run, request, feedback), resume)


@app.command(context_settings={"ignore_unknown_options": True})  # So that a value may be -5.
def reply(
    run: o.RunId,
    words: Annotated[
        list[str], Argument(metavar="[REQUEST] VALUE", help="JSON, unless text is wanted. For a budget, tokens=50000.")
    ],
    resume: o.Resume = False,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Answer a question, set a new budget, or advise a stuck run."""
    from surefoot.cli import deciding, running

    with invoked(store=store, as_json=as_json) as invocation:
        return running.after_decision(invocation, deciding.reply(invocation, run, words), resume)


@app.command()
def cancel(run: o.RunId, store: o.Store = None, as_json: o.Json = False) -> Status:
    """Stop a run for good, whichever process has it."""
    from surefoot.cli import running

    with invoked(store=store, as_json=as_json) as invocation:
        return running.cancel(invocation, run)


@app.command()
def undo(
    run: o.RunId,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Take back a run's changes, newest first."""
    from surefoot.cli import running

    with invoked(tools=tools, dir=folder, mcp=mcp, toolset=toolsets, store=store, as_json=as_json) as invocation:
        return running.undo(invocation, run)


@app.command()
def replay(run: o.RunId, store: o.Store = None, as_json: o.Json = False, limits: o.Limits = None) -> Status:
    """Evaluate a run again from its journal, with no tool or model."""
    from surefoot.cli import looking

    with invoked(store=store, as_json=as_json, limits=limits) as invocation:
        return looking.replay(invocation, run)


@app.command()
def fork(
    run: o.RunId,
    step: Annotated[str, Argument(metavar="STEP", help="A step's id, as `show` gives it.")],
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    model: o.Model = None,
    store: o.Store = None,
    yes: o.Yes = False,
    as_json: o.Json = False,
) -> Status:
    """Start a new run that does a step and the rest anew."""
    from surefoot.cli import running

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, yes=yes, as_json=as_json
    ) as invocation:
        return running.fork(invocation, run, step)


@app.command()
def copy(
    source: Annotated[str, Argument(metavar="FROM", help="A store, such as .surefoot/runs.db.")],
    target: Annotated[str, Argument(metavar="TO", help="Another, such as postgresql://USER@HOST/DATABASE.")],
) -> Status:
    """Copy all that one store holds into another."""
    from surefoot.cli import stores

    with invoked() as invocation:
        return stores.copy(invocation, source, target)


@app.command()
def prune(
    older_than: Annotated[str, Option(metavar="AGE", help="Such as 30d or 12h.")],
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Delete the runs that ended longer ago than this."""
    from surefoot.cli import looking

    with invoked(store=store, as_json=as_json) as invocation:
        return looking.prune(invocation, older_than)
