"""What the `skills` commands do, but for running one."""

import os
import shlex
from dataclasses import asdict
from typing import Any

from surefoot.cli.invocation import Invocation
from surefoot.cli.status import Status
from surefoot.errors import SurefootError
from surefoot.formatting import lines_of
from surefoot.runtime import runtime_of
from surefoot.skills.files import text_of
from surefoot.skills.skill import Skill
from surefoot.util.english import counted
from surefoot.values.codec import readable
from surefoot.values.preview import clip


def save(invocation: Invocation, run: str, name: str, overwrite: bool) -> Status:
    streams = invocation.streams
    skills = invocation.skills(None if run.startswith("s-") else invocation.get(run))
    skill = skills.save(run, name, overwrite=overwrite)
    streams.say(f"Saved the skill {skill._signature}:")
    streams.show_plan(skill.plan)
    for caution in skill.cautions:
        streams.say(f"note: {caution}", "yellow")
    values = (shlex.quote(f"{each.name}={each._typed}") for each in skill.parameters)
    scope = [] if (own := skills._runtime.setup.scope) is None else ["--scope", shlex.quote(own)]
    streams.say(f"Run it with: {invocation.command_line('skills', 'run', name, *values, *scope)}")
    if invocation.as_json:
        streams.put_json(_data(skill))
    return Status.DONE


def list_skills(invocation: Invocation) -> Status:
    streams, reader = invocation.streams, invocation.reader()
    found = invocation.skills().list()
    if invocation.as_json:
        streams.put_json(list(map(_data, found)))
        return Status.DONE
    if not found:
        how = invocation.command_line("skills", "save", "RUN", "NAME")
        streams.say(f"There are no skills in {runtime_of(reader).store.name}. Save one with: {how}")
    for skill in found:
        streams.put(f"{skill._signature}  {clip(' '.join(skill.goal.split()), 100)}".rstrip())
    return Status.DONE


def show(invocation: Invocation, name: str) -> Status:
    skill = invocation.skills().get(name)
    if invocation.as_json:
        invocation.streams.put_json(_data(skill))
    else:
        invocation.streams.put_text(text_of(skill))
    return Status.DONE


def export(invocation: Invocation, name: str, file: str | None, overwrite: bool) -> Status:
    path = os.path.expanduser(file or "")
    path = os.path.join(path, f"{name}.skill.py") if not path or os.path.isdir(path) or path.endswith(os.sep) else path
    invocation.skills().export(name, path, overwrite=overwrite)
    invocation.streams.say(f"Wrote {path}.")
    return Status.DONE


def load(invocation: Invocation, files: list[str], name: str | None, overwrite: bool) -> Status:
    if name is not None and len(files) > 1:
        raise SurefootError("--name is for one file.")
    skills = invocation.skills()
    for file in files:
        invocation.streams.say(f"Loaded {skills.load(os.path.expanduser(file), name, overwrite=overwrite)._signature}.")
    return Status.DONE


def check(invocation: Invocation, names: list[str]) -> Status:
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


def suggest(invocation: Invocation) -> Status:
    streams, found = invocation.streams, invocation.skills().suggest()
    if invocation.as_json:
        streams.put_json([{"id": each.id, "runs": list(each.runs), "skill": _data(each.skill)} for each in found])
        return Status.DONE
    for each in found:
        streams.put(f"{each.id}  in {counted(len(each.runs), 'run')}: {clip(' '.join(each.skill.goal.split()), 100)}")
        for line in lines_of(each.skill.plan.rstrip("\n")):
            streams.put(f"    {line}")
    how = invocation.command_line("skills", "save", "ID", "NAME")
    streams.say(f"Save one with: {how}" if found else "The latest runs have nothing in common that is not yet a skill.")
    return Status.DONE


def _data(skill: Skill) -> Any:
    data = skill._data()
    data["parameters"] = [
        {key: each[key] for key in ("name", "type", "example", "only")} for each in data["parameters"]
    ]
    return readable(data)
