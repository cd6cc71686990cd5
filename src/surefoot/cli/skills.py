"""`surefoot skills`: the commands that save, run, list and delete skills."""

import os
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from surefoot.cli.app import AGENT, TOOLS, After, DryRun, Status, app, takes
from surefoot.errors import SurefootError
from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.skills.skill import Skill


group = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(group, name="skills", help="Keep the plans of runs, and run them again with no planner.")

Name = Annotated[str, Argument(metavar="NAME", help="The skill's name.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]


@group.command()
@takes("scope", "store", "json")
def save(
    invocation: "Invocation",
    run: Annotated[str, Argument(metavar="RUN", help="A run that is done, or the id of a suggestion.")],
    name: Name,
    overwrite: Overwrite = False,
) -> Status:
    """Make one plan of a run. The values from its goal become parameters."""
    streams = invocation.streams
    skills = invocation.skills(None if run.startswith("s-") else invocation.get(run))
    skill = skills.save(invocation.id_of(run), name, overwrite=overwrite)
    streams.say(f"Saved the skill {skill._signature}:")
    streams.show_plan(skill.plan)
    for caution in skill.cautions:
        streams.say(f"note: {caution}", "yellow")
    values = (shlex.quote(f"{each.name}={each._typed}") for each in skill.parameters)
    scope = [] if (own := skills._runtime.setup.scope) is None else ["--scope", shlex.quote(own)]
    streams.say(f"Run it with: {invocation.command_line('skills', 'run', name, *values, *scope)}")
    if invocation.as_json:
        streams.put_value(_data(skill))
    return Status.DONE


@group.command()
@takes(*AGENT, "yes", "json")
def run(
    invocation: "Invocation",
    name: Name,
    values: Annotated[
        list[str] | None, Argument(metavar="[PARAMETER=VALUE]...", help="One for each parameter.")
    ] = None,
    after: After = None,
    dry_run: DryRun = False,
) -> Status:
    """Run a skill on today's data, with the flags and the output of `surefoot run`."""
    from surefoot.cli.driver import Driver
    from surefoot.util.blocking import wait_for

    known = {each.name: each for each in invocation.skills().get(name).parameters}
    arguments = {}
    for key, sign, text in (each.partition("=") for each in values or ()):
        if not sign or key in arguments:
            fault = f"{key!r:.80} is given twice" if sign else f"{key!r:.80} is not a parameter and a value"
            raise SurefootError(
                f"{fault}. Write {' '.join(f'{each}=VALUE' for each in known) or 'none for this skill'}."
            )
        arguments[key] = known[key]._read(text) if key in known else text
    agent, after = invocation.agent(), after and invocation.id_of(after)
    return Driver(invocation, agent).drive(lambda: wait_for(agent.skills._run(name, arguments, None, after, dry_run)))


@group.command("list")
@takes("scope", "store", "json")
def list_skills(invocation: "Invocation") -> Status:
    """List the skills, with their parameters."""
    from surefoot.runtime import runtime_of

    streams, reader = invocation.streams, invocation.reader()
    found = invocation.skills().list()
    if invocation.as_json:
        streams.put_value(list(map(_data, found)))
        return Status.DONE
    if not found:
        how = invocation.command_line("skills", "save", "RUN", "NAME")
        streams.say(f"There are no skills in {runtime_of(reader).store.name}. Save one with: {how}")
    for skill in found:
        streams.put(f"{skill._signature}  {_short_goal(skill)}".rstrip())
    return Status.DONE


@group.command()
@takes("scope", "store", "json")
def show(invocation: "Invocation", name: Name) -> Status:
    """Print a skill: its goal, parameters, tools and plan."""
    from surefoot.skills.skill import text_of

    skill = invocation.skills().get(name)
    if invocation.as_json:
        invocation.streams.put_value(_data(skill))
    else:
        invocation.streams.put_text(text_of(skill))
    return Status.DONE


@group.command()
@takes("scope", "store")
def delete(invocation: "Invocation", name: Name) -> Status:
    """Delete a skill. Its runs stay."""
    invocation.skills().delete(name)
    invocation.streams.say(f"Deleted the skill {name}.")
    return Status.DONE


@group.command()
@takes("scope", "store")
def export(
    invocation: "Invocation",
    name: Name,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="By default NAME.skill.py.")] = None,
    overwrite: Overwrite = False,
) -> Status:
    """Write a skill to a file, for version control or to edit it."""
    path = os.path.expanduser(file or "")
    path = os.path.join(path, f"{name}.skill.py") if not path or os.path.isdir(path) or path.endswith(os.sep) else path
    invocation.skills().export(name, path, overwrite=overwrite)
    invocation.streams.say(f"Wrote {path}.")
    return Status.DONE


@group.command()
@takes("scope", "store")
def load(
    invocation: "Invocation",
    files: Annotated[list[str], Argument(metavar="FILE...", help="Exported skills.")],
    name: Annotated[str | None, Option(metavar="NAME", help="Save it under another name.")] = None,
    overwrite: Overwrite = False,
) -> Status:
    """Save the skills in these files."""
    if name is not None and len(files) > 1:
        raise SurefootError("--name is for one file.")
    skills = invocation.skills()
    for file in files:
        invocation.streams.say(f"Loaded {skills.load(os.path.expanduser(file), name, overwrite=overwrite)._signature}.")
    return Status.DONE


@group.command()
@takes(*TOOLS, "scope", "store", "json")
def check(
    invocation: "Invocation",
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="By default all.")] = None,
) -> Status:
    """Check skills against the tools as they are now."""
    streams, skills = invocation.streams, invocation.agent(acts=False).skills
    found = {name: skills.check(name) for name in names or [each.name for each in skills.list()]}
    if invocation.as_json:
        streams.put_json({name: list(map(asdict, problems)) for name, problems in found.items()})
    else:
        for line in (f"{name}: {problem}" for name, problems in found.items() for problem in problems):
            streams.put(line)
    unfit = sum(map(bool, found.values()))
    streams.say(
        f"Checked {counted(len(found), 'skill')}: {f'{unfit} cannot' if unfit else 'all can'} run with these tools."
    )
    return Status.FAILED if unfit else Status.DONE


@group.command()
@takes("scope", "store", "json")
def suggest(invocation: "Invocation") -> Status:
    """Find what past runs have in common, to save as skills."""
    from surefoot.formatting import lines_of

    streams, found = invocation.streams, invocation.skills().suggest()
    if invocation.as_json:
        streams.put_value([{"id": each.id, "runs": list(each.runs), "skill": _data(each.skill)} for each in found])
        return Status.DONE
    for each in found:
        streams.put(f"{each.id}  in {counted(len(each.runs), 'run')}: {_short_goal(each.skill)}")
        for line in lines_of(each.skill.plan.rstrip("\n")):
            streams.put(f"    {line}")
    how = invocation.command_line("skills", "save", "ID", "NAME")
    streams.say(f"Save one with: {how}" if found else "The latest runs have nothing in common that is not yet a skill.")
    return Status.DONE


def _short_goal(skill: "Skill") -> str:
    from surefoot.values.preview import clip

    return clip(" ".join(skill.goal.split()), 100)


def _data(skill: "Skill") -> Any:
    data = skill._data()
    data["parameters"] = [
        {key: each[key] for key in ("name", "type", "example", "only")} for each in data["parameters"]
    ]
    return data
