"""Skills as tools. A call runs the skill as a nested plan, whose steps are the run's own."""

from dataclasses import replace
from typing import Any

from surefoot.engine.jobs import Job, Nested
from surefoot.engine.plan_loop import PlanLoop
from surefoot.engine.session import Session, Setup
from surefoot.errors import SurefootError
from surefoot.journal.notes import Note, skill_notes
from surefoot.plan.check import Checked
from surefoot.plan.sites import ToolScope
from surefoot.protocols import Goal
from surefoot.skills.skill import Skill
from surefoot.tools.catalog import Catalog
from surefoot.tools.result_types import Expected
from surefoot.tools.tool import Tool
from surefoot.values.preview import clip


def saved(setup: Setup) -> list[Skill]:
    """The skills that the agent's scope has."""
    return [Skill._of(note.value) for note in skill_notes(setup.store.notes, setup.scope)]


def as_tools(notes: list[Note], setup: Setup) -> tuple[Catalog, ToolScope]:
    """The catalog and scope with a tool for each skill that passes the check. One may call another, never itself."""
    waiting = [Skill._of(note.value) for note in notes if not _is_taken(note.name, setup.catalog)]
    while ready := [
        _as_tool(skill, checked, setup)
        for skill in waiting
        if not (checked := skill._checked(setup.vocabulary, setup.limits)).problems
    ]:
        catalog = Catalog([*setup.catalog, *ready], setup.catalog.reserved)
        own = catalog.only(tool.name for tool in (*setup.vocabulary.tools, *ready))
        setup = replace(setup, catalog=catalog, vocabulary=replace(setup.vocabulary, tools=own))
        waiting = [skill for skill in waiting if not catalog.named(skill.name)]
    return setup.catalog, setup.vocabulary


def _is_taken(name: str, catalog: Catalog) -> bool:
    return any(spelling.partition(".")[0] == name.replace("-", "_") for spelling in catalog.spellings)


def _as_tool(skill: Skill, checked: Checked, setup: Setup) -> Tool:
    sites = list(checked.sites.values())
    properties = {each.name: {} if each.type == "any" else {"type": each.type} for each in skill.parameters}
    goal = " ".join(skill._goal_with({name: f"<{name}>" for name in properties}).split())
    may_be_guarded = any(site.tool.guarded if site.tool else site.access.prefixes for site in sites)
    return Tool.from_schema(
        skill.name,
        f"A saved plan that does this: {clip(goal, 400)}" if goal else "A saved plan.",
        {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False},
        _SkillCall(skill),
        returns=skill.returns,
        effect="write" if any(site.access.changes for site in sites) else "read",
        approval=any(site.tool.approval if site.tool else site.name == "ask" for site in sites),
        untrusted=bool(skill.untrusted) or any(site.access.untrusted for site in sites),
        guarded=list(properties) if may_be_guarded and any(tool.guarded for tool in setup.catalog) else [],
    )


class _SkillCall(Nested[Session]):
    """Runs a skill as a nested plan."""

    def __init__(self, skill: Skill) -> None:
        self._skill = skill

    async def perform(self, session: Session, job: Job) -> Any:
        skill = self._skill
        try:
            inputs = skill._inputs(job.arguments, session.setup.vocabulary.tools)
        except SurefootError as error:
            raise ValueError(str(error)) from None
        aim = Goal(
            "",
            f"{job.id}>",
            inputs=inputs,
            expected=None if skill.returns is None else Expected(skill.returns),
            untrusted=job.untrusted.union(skill.untrusted, *job.suspect.values()),
            recalled={"by": "skill", "plan": skill.plan, "untrusted": skill.untrusted},
            carries=job.carries,
        )
        return await PlanLoop(session, aim, job.inner_repeats(is_fixed=True)).answer()
