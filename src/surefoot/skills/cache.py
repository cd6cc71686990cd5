"""The plan cache: a run that went well is kept as a skill with no name, in its user's memory."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.setup import Setup
from surefoot.engine.state import RunState
from surefoot.errors import StoreError, SurefootError
from surefoot.skills import trees
from surefoot.skills.lifting import skill_of
from surefoot.skills.matching import LONGEST_GOAL, Match, match
from surefoot.skills.skill import Skill
from surefoot.skills.wording import Wording, wording_of, words_in
from surefoot.tools.names import digest
from surefoot.tools.signatures import fingerprint

_CANDIDATES = 12
_LONGEST_PLAN = 20_000  # Characters.
_NOT_KEPT = frozenset({"person", "editor", "react", "skill", "cache", "auto", "solver", "mender", "repair"})
_YEAR = re.compile(r"(?<![\w.])(?:19|20)\d\d(?![\w.])")


def find(setup: Setup, started: e.RunStarted) -> tuple[str, Skill, Match] | None:
    """The name of an entry for this goal, with its plan and the goal's values."""
    memory = setup.memory
    if memory is None or not memory._cache or len(started.goal) > LONGEST_GOAL:
        return None
    wording = wording_of(started.goal)
    for note in memory._notes.search(memory._kind("plan"), _forms(wording), _CANDIDATES):
        skill = Skill._of(note.value)
        if note.value["context"] == _context(setup, skill, started) and (found := fitting(skill, wording, setup)):
            return note.name, skill, found
    return None


def fitting(skill: Skill, wording: Wording, setup: Setup) -> Match | None:
    """If the goal is the skill's, and the skill passes the check."""
    checked = skill._checked(setup.vocabulary, setup.limits)
    changes = any(site.access.changes for site in checked.sites.values())
    return None if checked.problems else match(skill, wording, setup.vocabulary.tools, changes)


def learn(session: Session) -> None:
    """From a run that has ended: keep its plan, or forget the one that it reused and found wanting."""
    setup, state = session.setup, session.state
    memory, recalled = setup.memory_of(state), state.start.recalled
    if memory is None or not memory._cache:
        return
    kind = memory._kind("plan")
    if recalled.get("by") == "cache" and not recalled["guesses"] and not _went_well(state, 1):
        memory._notes.delete(kind, recalled["name"])
    if any(step.undo for step in state.steps.values()):
        for note in memory._notes.search(kind, [state.id], 1):
            memory._notes.delete(kind, note.name)
    elif skill := _worth_keeping(setup, state):
        wording, context = wording_of(skill.goal), _context(setup, skill, state.start)
        fixed = list(_fixed_forms(skill, wording))
        own = [each.example for each in skill.parameters if each._fixed]
        name = digest(json.dumps([context, wording.opener, fixed, own, skill.plan]))[:16]
        if earlier := memory._notes.get(kind, name):
            skill = _confirmed(skill, Skill._of(earlier.value))
        tied = [each._said.casefold() for each in skill.parameters if each._tied]
        memory._notes.put(kind, name, skill._data() | {"context": context}, words={*fixed, *tied, state.id} - {""})


def _went_well(state: RunState, most_plans: int) -> bool:
    was_undone = any(step.undo for step in state.steps.values())
    return state.status == "done" and len(state.plans[""]) <= most_plans and not was_undone


def _worth_keeping(setup: Setup, state: RunState) -> Skill | None:
    plans, start = state.plans[""], state.start
    if not _went_well(state, 20) or start.after or start.inputs or len(start.goal) > LONGEST_GOAL:
        return None
    # What a person said along the way was for that run.
    was_steered = any(
        each.decided and each.decided.decision != "approve"
        for each in state.requests.values()
        if each.asked.about != "question"
    )
    authors, size = {plan.accepted.author for plan in plans}, sum(len(plan.accepted.text) for plan in plans)
    if was_steered or authors & _NOT_KEPT or size > _LONGEST_PLAN:
        return None
    called = [setup.catalog.named(step.call.tool) for step in state.steps.values() if step.is_in("")]
    if not called or (setup.acting and any(map(setup.acting.is_action, called))):
        return None  # The answer or the actions came from what the planner was told, which may be otherwise next time.
    try:
        skill = skill_of(state, "", setup.limits, setup.vocabulary.tools)
    except StoreError:
        raise
    except SurefootError:
        return None
    return None if skill.cautions or _is_dated(skill) or _needs_manners(skill) else skill


def _texts(skill: Skill) -> Iterator[str]:
    nodes = trees.nodes_of(trees.statements_of(skill.plan))
    return (str(node.value) for node in nodes if isinstance(node, ast.Constant))


def _is_dated(skill: Skill) -> bool:
    """A year that the goal does not give stands for "today" or "last month"."""
    return any(year not in skill.goal for text in _texts(skill) for year in _YEAR.findall(text))


def _needs_manners(skill: Skill) -> bool:
    """Whether the plan holds a word of the goal that matching would pass over."""
    kept = {word.start for word in wording_of(skill.goal).words}
    dropped = {word.text.casefold() for word in words_in(skill.goal) if word.start not in kept and word.text.isalpha()}
    return any(text.casefold() in dropped for text in _texts(skill))


def _confirmed(skill: Skill, earlier: Skill) -> Skill:
    """Two goals have brought the same plan, so nothing else in it depends on the values in which they differ."""
    parameters = []
    for new, old in zip(skill.parameters, earlier.parameters, strict=False):
        known = dict.fromkeys((*new._known, *old._known, old.example) if new._known else ())
        is_tied = new._tied and old._tied and new.example == old.example
        parameters.append(replace(new, _tied=is_tied, _known=tuple(known)[:500]))
    untrusted = tuple(sorted({*skill.untrusted, *earlier.untrusted}))
    return replace(skill, parameters=(*parameters, *skill.parameters[len(parameters) :]), untrusted=untrusted)


def _forms(wording: Wording) -> list[str]:
    return [word.form.casefold()[:100] for word in wording.words] or [""]


def _fixed_forms(skill: Skill, wording: Wording) -> Iterator[str]:
    """With "" for each value."""
    spans = [span for each in skill.parameters for span in wording.find(each._said)]
    for index, form in enumerate(_forms(wording)):
        if not any(start < index < end for start, end in spans):
            yield "" if any(start == index for start, _ in spans) else form


def _context(setup: Setup, skill: Skill, started: e.RunStarted) -> str:
    """All else that the planner went by. If any of it changes, so may the plan."""
    tools = (setup.vocabulary.tools.named(name) for name in skill.tools)
    described = [tool and [fingerprint(tool), tool.description, tool.effect, tool.returns] for tool in tools]
    return digest(json.dumps([setup.instructions, started.returns, described], default=str))[:16]
