"""The commands that save, run, list and delete skills."""

from typing import Annotated

from typer import Argument, Option, Typer

from surefoot.cli import options as o
from surefoot.cli.app import app, invoked
from surefoot.cli.status import Status

skills = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(skills, name="skills", help="Keep the plans of runs, and run them again with no planner.")

Name = Annotated[str, Argument(metavar="NAME", help="The skill's name.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]


@skills.command()
def save(
    run: Annotated[str, Argument(metavar="RUN", help="A run that is done, or the id of a suggestion.")],
    name: Name,
    overwrite: Overwrite = False,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Make one plan of a run. The values from its goal become parameters."""
    from surefoot.cli import keeping

    with invoked(store=store, as_json=as_json) as invocation:
        return keeping.save(invocation, run, name, overwrite)


@skills.command()
def run(
    name: Name,
    values: Annotated[
        list[str] | None, Argument(metavar="[PARAMETER=VALUE]...", help="One for each parameter.")
    ] = None,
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
    """Run a skill on today's data, with the flags and the output of `surefoot run`."""
    from surefoot.cli import running

    with invoked(
        tools=tools, dir=folder, mcp=mcp, toolset=toolsets, model=model, store=store, yes=yes, as_json=as_json,
        strategy=strategy, critic=critic, instructions=instructions, approve=approve, undo_on_failure=undo_on_failure,
        budget=budget, limits=limits, memory=memory, scope=scope,
    ) as invocation:  # fmt: skip
        return running.run_skill(invocation, name, values or [], after, dry_run)


@skills.command("list")
def list_skills(store: o.Store = None, as_json: o.Json = False) -> Status:
    """List the skills, with their parameters."""
    from surefoot.cli import keeping

    with invoked(store=store, as_json=as_json) as invocation:
        return keeping.list_skills(invocation)


@skills.command()
def show(name: Name, store: o.Store = None, as_json: o.Json = False) -> Status:
    """Print a skill: its goal, parameters, tools and plan."""
    from surefoot.cli import keeping

    with invoked(store=store, as_json=as_json) as invocation:
        return keeping.show(invocation, name)


@skills.command()
def delete(name: Name, store: o.Store = None) -> Status:
    """Delete a skill. Its runs stay."""
    with invoked(store=store) as invocation:
        invocation.reader().skills.delete(name)
        invocation.streams.say(f"Deleted the skill {name}.")
        return Status.DONE


@skills.command()
def export(
    name: Name,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="By default NAME.skill.py.")] = None,
    overwrite: Overwrite = False,
    store: o.Store = None,
) -> Status:
    """Write a skill to a file, for version control or to edit it."""
    from surefoot.cli import keeping

    with invoked(store=store) as invocation:
        return keeping.export(invocation, name, file, overwrite)


@skills.command()
def load(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Exported skills.")],
    name: Annotated[str | None, Option(metavar="NAME", help="Save it under another name.")] = None,
    overwrite: Overwrite = False,
    store: o.Store = None,
) -> Status:
    """Save the skills in these files."""
    from surefoot.cli import keeping

    with invoked(store=store) as invocation:
        return keeping.load(invocation, files, name, overwrite)


@skills.command()
def check(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="By default all.")] = None,
    tools: o.Tools = None,
    folder: o.Folder = None,
    mcp: o.Mcp = None,
    toolsets: o.Toolsets = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Check skills against the tools as they are now."""
    from surefoot.cli import keeping

    with invoked(tools=tools, dir=folder, mcp=mcp, toolset=toolsets, store=store, as_json=as_json) as invocation:
        return keeping.check(invocation, names or [])


@skills.command()
def suggest(store: o.Store = None, as_json: o.Json = False) -> Status:
    """Find what past runs have in common, to save as skills."""
    from surefoot.cli import keeping

    with invoked(store=store, as_json=as_json) as invocation:
        return keeping.suggest(invocation)
