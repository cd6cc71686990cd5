"""The commands that save, run, list and delete skills."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from surefoot.cli import options as o
from surefoot.cli.app import app, takes
from surefoot.cli.status import Status

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation

skills = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(skills, name="skills", help="Keep the plans of runs, and run them again with no planner.")

Name = Annotated[str, Argument(metavar="NAME", help="The skill's name.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]


@skills.command()
@takes("scope", "store", "json")
def save(
    invocation: "Invocation",
    run: Annotated[str, Argument(metavar="RUN", help="A run that is done, or the id of a suggestion.")],
    name: Name,
    overwrite: Overwrite = False,
) -> Status:
    """Make one plan of a run. The values from its goal become parameters."""
    from surefoot.cli import keeping

    return keeping.save(invocation, run, name, overwrite)


@skills.command()
@takes(*o.AGENT, "yes", "json")
def run(
    invocation: "Invocation",
    name: Name,
    values: Annotated[
        list[str] | None, Argument(metavar="[PARAMETER=VALUE]...", help="One for each parameter.")
    ] = None,
    after: o.After = None,
    dry_run: o.DryRun = False,
) -> Status:
    """Run a skill on today's data, with the flags and the output of `surefoot run`."""
    from surefoot.cli import running

    return running.run_skill(invocation, name, values or [], after, dry_run)


@skills.command("list")
@takes("scope", "store", "json")
def list_skills(invocation: "Invocation") -> Status:
    """List the skills, with their parameters."""
    from surefoot.cli import keeping

    return keeping.list_skills(invocation)


@skills.command()
@takes("scope", "store", "json")
def show(invocation: "Invocation", name: Name) -> Status:
    """Print a skill: its goal, parameters, tools and plan."""
    from surefoot.cli import keeping

    return keeping.show(invocation, name)


@skills.command()
@takes("scope", "store")
def delete(invocation: "Invocation", name: Name) -> Status:
    """Delete a skill. Its runs stay."""
    invocation.skills().delete(name)
    invocation.streams.say(f"Deleted the skill {name}.")
    return Status.DONE


@skills.command()
@takes("scope", "store")
def export(
    invocation: "Invocation",
    name: Name,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="By default NAME.skill.py.")] = None,
    overwrite: Overwrite = False,
) -> Status:
    """Write a skill to a file, for version control or to edit it."""
    from surefoot.cli import keeping

    return keeping.export(invocation, name, file, overwrite)


@skills.command()
@takes("scope", "store")
def load(
    invocation: "Invocation",
    files: Annotated[list[str], Argument(metavar="FILE...", help="Exported skills.")],
    name: Annotated[str | None, Option(metavar="NAME", help="Save it under another name.")] = None,
    overwrite: Overwrite = False,
) -> Status:
    """Save the skills in these files."""
    from surefoot.cli import keeping

    return keeping.load(invocation, files, name, overwrite)


@skills.command()
@takes(*o.TOOLS, "scope", "store", "json")
def check(
    invocation: "Invocation",
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="By default all.")] = None,
) -> Status:
    """Check skills against the tools as they are now."""
    from surefoot.cli import keeping

    return keeping.check(invocation, names or [])


@skills.command()
@takes("scope", "store", "json")
def suggest(invocation: "Invocation") -> Status:
    """Find what past runs have in common, to save as skills."""
    from surefoot.cli import keeping

    return keeping.suggest(invocation)
